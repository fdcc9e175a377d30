"""When a gap between groups or samples is large and clear, how it is told, and the checks on it."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from reportgen.core.numbers import counted, listing, number
from reportgen.review.rules import Scope, Verdict, check_title, run_check
from reportgen.review.wording import (
    NAMED_PROXIES,
    Phrasing,
    beside_limit,
    column_format,
    fixed,
    gap_format,
    heading,
    interval,
    isolated,
    rate,
    summarised,
)
from reportgen.schema.base import Estimate
from reportgen.schema.checks import CheckDisparity, CheckDrift
from reportgen.schema.gaps import (
    LEAST_ROWS,
    DisparityResult,
    DriftResult,
    GapSplit,
    GapTests,
    Group,
    Proxies,
    Stability,
    TestedComparison,
    best_group,
    find_group,
)
from reportgen.schema.results import Results

_FALSE_ALARMS = 0.05  # the share of reports that may have a finding where nothing differs
_LARGE_RATE_GAP = 0.05
_LEAST_RATE_GAP = 0.01
_LARGE_RATE_RATIO = 0.8
_LARGE_MEAN_GAP = 0.2  # in standard deviations of the predictions
_LARGE_FACTOR = 1.1

GAP_CAVEAT = "group-gap"

CAVEAT = "drift"
_LARGE_PART = 0.05  # of the shift, in standard deviations of the predictions

Effect = Literal["large", "unclear", "small"]

_ROUNDING = 1e-12  # a ratio that is exactly the limit meets it


def mean_stands_out(tests: GapTests, level: float) -> bool:
    size = abs(tests.gap.value)
    is_large = size >= _LARGE_MEAN_GAP * tests.spread or (tests.in_logs and size >= math.log(_LARGE_FACTOR))
    return tests.gap_p_value < level and is_large


def rate_stands_out(tests: GapTests, base_rate: float | None, level: float) -> bool:
    """`base_rate` is the adverse rate of the set that it is compared with."""
    if tests.adverse_gap is None or tests.adverse_p_value is None or base_rate is None:
        return False
    size = abs(tests.adverse_gap.value)
    lower, higher = sorted([base_rate, base_rate + tests.adverse_gap.value])
    is_lopsided = lower < _LARGE_RATE_RATIO * higher or 1 - higher < _LARGE_RATE_RATIO * (1 - lower)
    is_large = size >= _LARGE_RATE_GAP or (size >= _LEAST_RATE_GAP and is_lopsided)
    return tests.adverse_p_value < level and is_large


def significance_level(results: Results) -> float:
    """The p-value under which a test counts: Bonferroni's, over every such test in the report."""
    tests = sum(result.test_count() for result in results.comparisons if isinstance(result, TestedComparison))
    return _FALSE_ALARMS / max(tests, 1)


def leading_parts(split: GapSplit, estimate: Estimate, say: Phrasing) -> str:
    """A sentence on the two largest parts that go a gap's way, after a space; empty if it or they may be 0."""
    gap = estimate.value
    along = [part for part in split.ranked() if part.value * gap > 0]
    if estimate.covers(0) or not along or along[0].covers(0):
        return ""
    named = [part for part in along[:2] if not part.covers(0)]
    text = gap_format([gap, *(part.value for part in split.contributions)], say)
    parts = listing(f"{say.feature(part.feature)} makes {text(part.value)}" for part in named)
    quantity = "geometric mean prediction" if say.in_factors else f"mean {say.quantity}"
    sentence = f" Of the gap in the {quantity}, {text(gap)}, {parts}"
    total = sum(part.value for part in named)
    if abs(total) > abs(gap) and text(total) != text(gap) and any(part.value * gap < 0 for part in split.contributions):
        sentence += "; other features pull the other way"
    return f"{sentence}."


def proxy_sentence(proxies: Proxies, group: str, against: str, say: Phrasing) -> str:
    score = f"{proxies.auc.value:.2f} (95% interval {interval(proxies.auc, fixed(2))})"
    sentence = (
        f"At telling “{group}” from “{against}”, the model’s other features together score {score}, "
        "where 0.5 is chance and 1 is certainty."
    )
    if not proxies.features:
        return f"{sentence} None clearly does so alone."
    named = [f"{say.feature(proxy.feature)} ({proxy.value:.2f})" for proxy in proxies.features[:NAMED_PROXIES]]
    return f"{sentence} The best alone {'are' if len(named) > 1 else 'is'} {listing(named)}."


def standing_out(result: DisparityResult, level: float) -> list[Group]:
    """Those whose gap is significant and large: in their outcomes, or without a decision in their mean."""

    def stands_out(tests: GapTests) -> bool:
        if tests.adverse_gap is None:
            return mean_stands_out(tests, level)
        return rate_stands_out(tests, result.base.adverse_rate, level)

    return [group for group in result.compared() if group.tests and stands_out(group.tests)]


def gap_sentence(result: DisparityResult, group: Group, say: Phrasing) -> str:
    base, decision = result.base, say.results.decision
    if decision and group.adverse_rate is not None and base.adverse_rate is not None:
        figure = f"The share {isolated(decision.adverse_outcome)}"
        own, other = rate(group.adverse_rate), rate(base.adverse_rate)
    else:
        means = [group.mean or 0.0, base.mean or 0.0]
        figure = "The mean prediction"
        own, other = map(column_format(means, resolving=means[0] - means[1]), means)
    return (
        f"{figure} is {own} where {isolated(result.by_label)} is {isolated(group.group)}, "
        f"against {other} where it is {isolated(base.group)}."
    )


@heading.register
def _disparity_heading(result: DisparityResult, say: Phrasing) -> str:
    return f"{'Outcomes' if say.results.decision else 'Predictions'} by {isolated(result.by_label)}"


@summarised.register
def _summarise_disparity(result: DisparityResult, say: Phrasing) -> DisparityResult:
    compared, clear = result.compared(), standing_out(result, significance_level(say.results))
    against = isolated(result.against)
    if not compared:
        summary = f"No group but {against} has {LEAST_ROWS} rows, so none can be compared with it."
    elif not clear:
        judged = f" of {LEAST_ROWS} rows or more" if result.too_small() else ""
        summary = f"No group{judged} shows a large and clear gap to {against}. "
        summary += gap_sentence(result, compared[0], say)
    else:
        first, *others = clear
        assert first.tests is not None
        summary = gap_sentence(result, first, say) + leading_parts(first, first.tests.gap, say)
        if others:
            names = listing((f"“{isolated(group.group)}”" for group in others), 3)
            summary += f" There is also a clear gap between “{against}” and {names}."
    return result.revised(summary=summary)


def favourable_outcome(say: Phrasing) -> str:
    decision = say.results.decision
    if decision is None:
        return ""
    return isolated(decision.below if decision.adverse == "above" else decision.above)


def prediction_has_moved(result: DriftResult, level: float) -> bool:
    return (
        rate_stands_out(result.tests, result.earlier.adverse_rate, level)
        or mean_stands_out(result.tests, level)
        or result.prediction_psi.has_moved(level)
    )


def effect_of_move(result: DriftResult, feature: str, say: Phrasing) -> Effect:
    """Of a feature's move on the mean prediction. A group's member has that of its group."""
    if not result.contributions:
        return "unclear"
    part = next(part for part in result.contributions if feature in say.results.members(part.feature))
    least = max(_LARGE_PART * result.tests.spread, say.results.usual_rounding(result.model))
    if abs(part.value) > least:
        return "unclear" if part.covers(0) else "large"
    return "small" if max(-part.low, part.high) <= 2 * least else "unclear"


def moved_features(result: DriftResult, say: Phrasing, effect: Effect | None = None) -> list[str]:
    """Those whose PSI is significant and large, the largest first."""
    level = significance_level(say.results)
    moved = [psi.feature for psi in sorted(result.psi, key=lambda psi: -psi.value) if psi.has_moved(level)]
    return [name for name in moved if effect is None or effect_of_move(result, name, say) == effect]


def shift_sentence(result: DriftResult, say: Phrasing) -> str:
    """The outcomes and the mean, and the spread if only that moved."""
    earlier, later, decision = result.earlier, result.later, say.results.decision
    means = [earlier.mean or 0.0, later.mean or 0.0]
    before, after = map(column_format(means, resolving=means[1] - means[0]), means)
    sentence = f"From {isolated(result.from_)} to {isolated(result.to)}, "
    if decision and earlier.adverse_rate is not None and later.adverse_rate is not None:
        sentence += (
            f"the share {isolated(decision.adverse_outcome)} goes from {rate(earlier.adverse_rate)} to "
            f"{rate(later.adverse_rate)}, and the mean prediction from {before} to {after}."
        )
    else:
        sentence += f"the mean prediction goes from {before} to {after}."
    level = significance_level(say.results)
    if result.prediction_psi.has_moved(level) and not mean_stands_out(result.tests, level):
        sentence += f" The predictions are spread differently, with a shift score of {result.prediction_psi.value:.3f}."
    return sentence


@heading.register
def _drift_heading(result: DriftResult, say: Phrasing) -> str:
    return f"Drift from {isolated(result.from_)} to {isolated(result.to)}"


@summarised.register
def _summarise_drift(result: DriftResult, say: Phrasing) -> DriftResult:
    summary = shift_sentence(result, say)
    if prediction_has_moved(result, significance_level(say.results)):
        summary += leading_parts(result, result.tests.gap, say)
    else:
        summary = f"The predictions show no large and clear shift. {summary}"
    large, small = moved_features(result, say, "large"), moved_features(result, say, "small")
    unclear = moved_features(result, say, "unclear")
    if large:
        summary += f" {say.features(large, 3)} moved, with a clear effect on the mean prediction."
    if unclear:
        effect = ", and the effect on the mean prediction is unclear" if result.contributions else ""
        summary += f" {say.features(unclear, 3)} moved{effect}."
    if small:
        summary += f" {say.features(small, 3)} moved, but with little effect on the mean prediction."
    return result.revised(summary=summary)


def _result(check: CheckDisparity, say: Phrasing, model: str) -> DisparityResult:
    def is_meant(result: DisparityResult) -> bool:
        if (result.by, result.sample, result.bins, result.bins_given, result.cuts) != check.comparison().grouping():
            return False
        wanted = check.against or best_group(result.groups) or result.largest
        against = find_group(wanted, [group.group for group in result.groups])
        return result.model == model and result.against == against

    return next(
        result for result in say.results.comparisons if isinstance(result, DisparityResult) and is_meant(result)
    )


@check_title.register
def _disparity_title(check: CheckDisparity, say: Phrasing) -> str:
    result = _result(check, say, (check.models or list(say.results.model_named))[0])
    share = f"share {favourable_outcome(say)}" if say.results.decision else "share of favourable outcomes"
    against = "the group that fares best"
    if check.against:
        against = f"{isolated(result.against)} (and its own, of that of {against})"
    cuts = f" (cut at {listing(check.cuts)})" if check.cuts else ""
    sample = f", in {isolated(check.sample)}" if check.sample else ", in all the data"
    return (
        f"By {isolated(result.by_label)}{cuts}, each group’s {share} must be at least "
        f"{number(check.min, 6, trim=True)} of that of {against}{sample}"
    )


@run_check.register
def _run_disparity(check: CheckDisparity, scope: Scope) -> Verdict:
    say = scope.say
    if scope.results.decision is None:
        return Verdict("not run", "The spec has no decision, so no outcome is favourable.")
    results = [_result(check, say, model) for model in scope.models]
    ratios = [entry for result in results for entry in _ratios(result, check.min, scope)]
    ratios.sort(key=lambda entry: entry.ratio.value)
    below = [entry.name for entry in ratios if entry.ratio.value < check.min - _ROUNDING]
    unjudged = _unjudged(results, check.min)
    for result in results:
        if result.base.adverse_rate != 1:
            continue
        none = f"No row of {isolated(result.against)} is {favourable_outcome(say)}{scope.in_model(result.model)}"
        favoured = best_group(group for group in result.groups if group.adverse_rate != 1)
        if favoured is not None:
            return Verdict("failed", f"{none}, so its ratio to “{isolated(favoured)}” is 0.{unjudged}")
        if not below:
            return Verdict("not run", f"{none}, so there is no ratio.{unjudged}")
    if not below and not results[0].compared():
        return Verdict("not run", f"There is no group to compare with {isolated(results[0].against)}.{unjudged}")

    lowest = ratios[0]
    figure = beside_limit(lowest.ratio, check.min, 2)
    message = f"The lowest ratio to “{isolated(lowest.against)}” is {figure}, for {lowest.name}."
    if len(below) > 1:
        message += f" Also below the limit: {listing(below[1:], 3)}."
    unsure = [entry.name for entry in ratios if entry.ratio.covers(check.min)]
    if unsure:
        message += f" The limit lies inside the interval for {listing(unsure, 3)}."
    return Verdict("failed" if below else "passed", message + unjudged)


class _Ratio(NamedTuple):
    ratio: Estimate
    name: str  # of the group and its model, for a sentence
    against: str


def _is_judged(group: Group, limit: float) -> bool:
    """A small group is judged only where its whole interval lies under the limit."""
    return group.rows >= LEAST_ROWS or (group.ratio is not None and group.ratio.high < limit)


def _ratios(result: DisparityResult, limit: float, scope: Scope) -> Iterator[_Ratio]:
    """Each group's to `against`, and that of `against` to the group that fares best."""
    where, best = scope.in_model(result.model), best_group(result.groups)
    for group in result.groups:
        ratio = group.ratio
        if ratio is None or not _is_judged(group, limit):
            continue
        yield _Ratio(ratio, f"“{isolated(group.group)}”{where}", result.against)
        if group.group == best:
            inverse = Estimate(value=1 / ratio.value, low=1 / ratio.high, high=1 / ratio.low)
            yield _Ratio(inverse, f"“{isolated(result.against)}”{where}", group.group)


def _unjudged(results: list[DisparityResult], limit: float) -> str:
    """A sentence, after a space, on the groups that are too small to tell for some model."""
    small = {group.group: group.rows for result in results for group in result.groups if not _is_judged(group, limit)}
    names = listing((f"{isolated(name)} ({counted(rows, 'row')})" for name, rows in small.items()), 10)
    return f" Not judged, with under {LEAST_ROWS} rows: {names}." if small else ""


@check_title.register
def _drift_title(check: CheckDrift, say: Phrasing) -> str:
    subjects = listing(["the prediction", *map(say.feature, check.features or ())])
    return (
        f"From {isolated(check.from_)} to {isolated(check.to)}, the shift score (PSI) of {subjects} "
        f"must be at most {number(check.max, 6, trim=True)}"
    )


@run_check.register
def _run_drift(check: CheckDrift, scope: Scope) -> Verdict:
    results = {
        result.model: result
        for result in scope.results.comparisons
        if isinstance(result, DriftResult) and (result.from_, result.to) == (check.from_, check.to)
    }
    scores: list[tuple[str, Stability]] = [
        (f"the prediction{scope.in_model(model)}", results[model].prediction_psi) for model in scope.models
    ]
    features = [psi for psi in results[scope.models[0]].psi if psi.feature in (check.features or ())]
    scores += [(scope.say.feature(psi.feature), psi) for psi in features]
    scores.sort(key=lambda score: -score[1].value)
    above = [name for name, psi in scores if psi.value > check.max]

    name, largest = scores[0]
    figure = beside_limit(largest, check.max, 3)
    message = f"The largest is {figure}, for {name}." if len(scores) > 1 else f"It is {figure}."
    if len(above) > 1:
        message += f" Also above the limit: {listing(above[1:], 3)}."
    unsure = [name for name, psi in scores if psi.covers(check.max)]
    if unsure:
        message += f" The limit lies inside the interval for {listing(unsure, 3)}."
    if largest.critical > check.max:
        message += f" With so few rows, chance alone gives up to {largest.critical:.3f}."
    unmeasured = [psi.feature for psi in features if not psi.measurable]
    if unmeasured:
        message += f" Not judged, since most rows are at rare levels: {scope.say.features(unmeasured)}."
    if above:
        return Verdict("failed", message)
    return Verdict("not run" if unmeasured else "passed", message)
