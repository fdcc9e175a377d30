"""When a gap between groups or samples is large and clear, how it is told, and the checks on it."""

import math
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Literal, NamedTuple

from reportgen.core.numbers import counted, listing, number
from reportgen.review.rules import Scope, UnmeasuredError, Verdict, check_title, run_check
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
    GapPart,
    GapSplit,
    GapTests,
    Group,
    Proxies,
    Stability,
    TestedComparison,
    best_group,
    find_group,
)
from reportgen.schema.records import Status
from reportgen.schema.results import Results

_FALSE_ALARMS = 0.05  # the share of reports that may have a finding where nothing differs
_LARGE_RATE_GAP = 0.05
_LEAST_RATE_GAP = 0.01
_LARGE_RATE_RATIO = 0.8
_LARGE_MEAN_GAP = 0.2  # in standard deviations of the predictions
_LARGE_FACTOR = 1.1


_LARGE_PART = 0.05  # of the shift, in standard deviations of the predictions

Effect = Literal["large", "unclear", "small"]

_TOLD_SHIFTS = 3  # in a summary, besides that of the prediction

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


def _mean_name(say: Phrasing) -> str:
    return "geometric mean prediction" if say.in_factors else f"mean {say.quantity}"


def leading_parts(split: GapSplit, estimate: Estimate, say: Phrasing) -> str:
    """A sentence on the two largest parts that go a gap's way, after a space; empty if it or they may be 0."""
    gap = estimate.value
    along = [part for part in split.ranked() if part.value * gap > 0]
    if estimate.covers(0) or not along or along[0].covers(0):
        return ""
    named = [part for part in along[:2] if not part.covers(0)]
    text = gap_format([gap, *(part.value for part in split.contributions)], say)
    parts = listing(f"{say.feature(part.feature)} makes {text(part.value)}" for part in named)
    sentence = f" Of the gap in the {_mean_name(say)}, {text(gap)}, {parts}"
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
    """Those whose gap is significant and large: in their outcomes, or without a decision in their mean.

    Those that fare worse than `against` come first, and then the clearest.
    """

    def stands_out(tests: GapTests) -> bool:
        if tests.adverse_gap is None:
            return mean_stands_out(tests, level)
        return rate_stands_out(tests, result.base.adverse_rate, level)

    return [group for group in worse_first(result) if group.tests and stands_out(group.tests)]


def _fares_better(group: Group, base: Group) -> bool:
    return (group.adverse_rate or 0) < (base.adverse_rate or 0)


def worse_first(result: DisparityResult) -> list[Group]:
    return sorted(result.compared(), key=lambda group: _fares_better(group, result.base))


def gap_sentence(result: DisparityResult, group: Group, say: Phrasing) -> str:
    """It leads with whichever of the group and `against` fares worse."""
    base, decision = result.base, say.results.decision
    if _fares_better(group, base):
        group, base = base, group
    is_one = len(result.by_columns) == 1
    if decision and group.adverse_rate is not None and base.adverse_rate is not None:
        figure = f"The share {isolated(decision.adverse_outcome)}"
        own, other = rate(group.adverse_rate), rate(base.adverse_rate)
    else:
        means = [group.mean or 0.0, base.mean or 0.0]
        figure = "The mean prediction"
        own, other = map(column_format(means, resolving=means[0] - means[1]), means)
    return (
        f"{figure} is {own} where {isolated(result.by_label)} {'is' if is_one else 'are'} {isolated(group.group)}, "
        f"against {other} where {'it is' if is_one else 'they are'} {isolated(base.group)}."
    )


@heading.register
def _disparity_heading(result: DisparityResult, say: Phrasing) -> str:
    return f"{'Outcomes' if say.results.decision else 'Predictions'} by {isolated(result.by_label)}"


@summarised.register
def _summarise_disparity(result: DisparityResult, say: Phrasing) -> DisparityResult:
    compared, clear = worse_first(result), standing_out(result, significance_level(say.results))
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


def _part_of(result: DriftResult, feature: str, say: Phrasing) -> GapPart:
    return next(part for part in result.contributions if feature in say.results.members(part.feature))


def effect_of_move(result: DriftResult, feature: str, say: Phrasing) -> Effect:
    """Of a feature's move on the mean prediction. A group's member has that of its group."""
    if not result.contributions:
        return "unclear"
    part = _part_of(result, feature, say)
    least = max(_LARGE_PART * result.tests.spread, say.results.usual_rounding(result.model))
    if abs(part.value) > least:
        return "unclear" if part.covers(0) else "large"
    return "small" if max(-part.low, part.high) <= 2 * least else "unclear"


def moved_features(result: DriftResult, say: Phrasing, effect: Effect | None = None) -> list[str]:
    """Those whose PSI is significant and large, the largest first."""
    level = significance_level(say.results)
    moved = [psi.feature for psi in sorted(result.whole_psi, key=lambda psi: -psi.value) if psi.has_moved(level)]
    return [name for name in moved if effect is None or effect_of_move(result, name, say) == effect]


def pushes_sentence(result: DriftResult, features: list[str], say: Phrasing) -> str:
    """The parts of these features in the change of the mean, which may run against the whole."""
    parts = {part.feature: part.value for part in (_part_of(result, name, say) for name in features[:3])}
    text = gap_format([result.gap, *parts.values()], say)
    pushes = listing(f"{say.feature(name)} makes {text(value)}" for name, value in parts.items())
    return f"Of the change in the {_mean_name(say)}, {pushes}, and all features together {text(result.gap)}."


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


def is_first_of_its_samples(result: DriftResult, results: Results) -> bool:
    """A later section on the same samples and model leaves the shift as a whole to the first."""
    pair = result.model, result.from_, result.to
    drifts = (other for other in results.comparisons if isinstance(other, DriftResult))
    first = next(other for other in drifts if (other.model, other.from_, other.to) == pair)
    return not result.segments or first.identity() == result.identity()


def moved_segments(result: DriftResult) -> dict[str | None, list[str]]:
    """By feature, where None is the prediction: the segments whose PSI is large, and clear given all the table's.

    Only features that have such a segment are listed: the first to move in a period, or else the furthest, first.
    """
    table, order = result.segment_psi(), [part.segment for part in result.segments]
    level = _FALSE_ALARMS / max(sum(map(len, table.values())), 1)
    moved = {name: [part for part, psi in own.items() if psi.has_moved(level)] for name, own in table.items()}

    def rank(name: str | None) -> tuple[bool, int, float]:
        start = order.index(moved[name][0]) if is_timeline(result) else 0
        return name is not None, start, -max(table[name][part].value for part in moved[name])

    return {name: moved[name] for name in sorted((name for name in moved if moved[name]), key=rank)}


def is_timeline(result: DriftResult) -> bool:
    return result.period is not None and len(result.by_columns) == 1


def when_moved(result: DriftResult, moved: list[str]) -> str:
    """Such as "from 2026-03 on", or "in east and west"."""
    measured = [part.segment for part in result.segments if part.prediction_psi]
    if len(moved) > 1 and moved == measured:
        return f"in every {result.period if is_timeline(result) else 'segment'} measured"
    if not is_timeline(result):
        return f"in {listing(map(isolated, moved), 3)}"
    periods = [name for name in measured if name[0].isdecimal()]  # rows without a date make a segment too
    runs = [list(run) for has_moved, run in groupby(periods, moved.__contains__) if has_moved]
    runs += [[name] for name in moved if name not in periods]
    if len(runs) > 3:
        return f"in {len(moved)} {result.period}s, first in {moved[0]}"
    return listing(
        f"in {first}"
        if not rest
        else f"from {first} on"
        if rest[-1] == periods[-1]
        else f"in each {result.period} from {first} to {rest[-1]}"
        for first, *rest in runs
    )


def _segments_sentence(result: DriftResult, say: Phrasing) -> str:
    noun, moved = result.period if is_timeline(result) else "segment", moved_segments(result)
    if not any(part.prediction_psi for part in result.segments):
        return f"No {noun} has the {LEAST_ROWS} rows that a shift score needs."
    if not moved:
        return f"No single {noun} shows a large and clear shift."
    clauses = [
        f"{'the prediction' if name is None else say.feature(name)} moved {when_moved(result, parts)}"
        for name, parts in moved.items()
    ]
    told = _TOLD_SHIFTS + (None in moved)
    more = f"; and {counted(len(clauses) - told, 'more feature')} moved" if len(clauses) > told else ""
    return f"By {_split_name(result)}, {'; '.join(clauses[:told])}{more}."


def _split_name(result: DriftResult) -> str:
    return str(result.period) if is_timeline(result) else isolated(result.by_label)


@heading.register
def _drift_heading(result: DriftResult, say: Phrasing) -> str:
    by = f", by {_split_name(result)}" if result.by else ""
    return f"Drift from {isolated(result.from_)} to {isolated(result.to)}{by}"


@summarised.register
def _summarise_drift(result: DriftResult, say: Phrasing) -> DriftResult:
    sentences = [_whole_summary(result, say)] if is_first_of_its_samples(result, say.results) else []
    sentences += [_segments_sentence(result, say)] if result.segments else []
    return result.revised(summary=" ".join(sentences))


def _whole_summary(result: DriftResult, say: Phrasing) -> str:
    summary = shift_sentence(result, say)
    if prediction_has_moved(result, significance_level(say.results)):
        summary += leading_parts(result, result.tests.gap, say)
    else:
        summary = f"The predictions{' as a whole' if result.segments else ''} show no large and clear shift. {summary}"
    large, small = moved_features(result, say, "large"), moved_features(result, say, "small")
    unclear = moved_features(result, say, "unclear")
    for sign in sorted((1, -1), key=lambda sign: -sign * result.gap):
        if pushing := [name for name in large if sign * _part_of(result, name, say).value > 0]:
            summary += f" {say.features(pushing, 3)} moved, pushing the mean prediction {'up' if sign > 0 else 'down'}."
    if unclear:
        effect = ", and the effect on the mean prediction is unclear" if result.contributions else ""
        summary += f" {say.features(unclear, 3)} moved{effect}."
    if small:
        summary += f" {say.features(small, 3)} moved, but with little effect on the mean prediction."
    return summary


def _result(check: CheckDisparity, say: Phrasing, model: str) -> DisparityResult:
    def is_meant(result: DisparityResult) -> bool:
        if result.sample != check.sample or not result.splits_like(check):
            return False
        wanted = check.against or best_group(result.groups) or result.largest
        against = find_group(wanted, [group.group for group in result.groups])
        return result.model == model and result.against == against

    for result in say.results.comparisons:
        if isinstance(result, DisparityResult) and is_meant(result):
            return result
    raise UnmeasuredError


@check_title.register
def _disparity_title(check: CheckDisparity, say: Phrasing) -> str:
    samples = [check.sample] if check.sample else say.results.data.checked_samples
    first = check.model_copy(update={"sample": samples[0]})
    result = _result(first, say, (check.models or list(say.results.model_named))[0])
    share = f"share {favourable_outcome(say)}" if say.results.decision else "share of favourable outcomes"
    against, least = "the group that fares best", number(check.min, 6, trim=True)
    if check.against:
        against = f"“{isolated(result.against)}”, which must itself reach {least} of the highest"
    ends = [listing(own) for name in check.by if (own := check.cuts_of(name))]
    cuts = f" (cut at {'; '.join(ends)})" if ends else ""
    sample = ", in " + listing((isolated(name) if name else "all the data" for name in samples), 4)
    return (
        f"By {isolated(result.by_label)}{cuts}, each group’s {share} must be at least "
        f"{least} of that of {against}{sample}"
    )


@run_check.register
def _run_disparity(check: CheckDisparity, scope: Scope) -> Verdict:
    say, limit = scope.say, f"at least {number(check.min, 6, trim=True)}"
    if scope.results.decision is None:
        return Verdict("not run", "The spec has no decision, so no outcome is favourable.", limit)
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
            return Verdict(
                "failed", f"{none}, so its ratio to “{isolated(favoured)}” is 0.{unjudged}", limit, "0", result
            )
        if not below:
            return Verdict("not run", f"{none}, so there is no ratio.{unjudged}", limit, shown_in=result)
    if not below and not results[0].compared():
        message = f"There is no group to compare with {isolated(results[0].against)}.{unjudged}"
        return Verdict("not run", message, limit, shown_in=results[0])

    lowest = ratios[0]
    figure = beside_limit(lowest.ratio, check.min, 2)
    message = f"The lowest ratio to “{isolated(lowest.against)}” is {figure}, for {lowest.name}."
    if len(below) > 1:
        message += f" Also below the limit: {listing(below[1:], 3)}."
    unsure = [entry.name for entry in ratios if entry.ratio.covers(check.min)]
    if unsure:
        message += f" The limit lies inside the interval for {listing(unsure, 3)}."
    return Verdict("failed" if below else "passed", message + unjudged, limit, figure.split()[0], lowest.result)


class _Ratio(NamedTuple):
    ratio: Estimate
    name: str  # of the group and its model, for a sentence
    against: str
    result: DisparityResult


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
        yield _Ratio(ratio, f"“{isolated(group.group)}”{where}", result.against, result)
        if group.group == best:
            inverse = Estimate(value=1 / ratio.value, low=1 / ratio.high, high=1 / ratio.low)
            yield _Ratio(inverse, f"“{isolated(result.against)}”{where}", group.group, result)


def _unjudged(results: list[DisparityResult], limit: float) -> str:
    """A sentence, after a space, on the groups that are too small to tell for some model."""
    small = {group.group: group.rows for result in results for group in result.groups if not _is_judged(group, limit)}
    names = listing((f"{isolated(name)} ({counted(rows, 'row')})" for name, rows in small.items()), 10)
    return f" Not judged, with under {LEAST_ROWS} rows: {names}." if small else ""


def _drift_of(check: CheckDrift, results: Results, model: str) -> DriftResult:
    return next(
        result
        for result in results.comparisons
        if isinstance(result, DriftResult)
        and (result.model, result.from_, result.to) == (model, check.from_, check.to)
        and (not check.by or result.splits_like(check))
    )


@check_title.register
def _drift_title(check: CheckDrift, say: Phrasing) -> str:
    subjects = listing(["the prediction", *map(say.feature, check.features or ())])
    result = _drift_of(check, say.results, (check.models or list(say.results.model_named))[0])
    return (
        f"From {isolated(check.from_)} to {isolated(check.to)}, the shift score (PSI) of {subjects} "
        f"must be at most {number(check.max, 6, trim=True)}"
    ) + (f", as a whole and by {_split_name(result)}" if check.by else "")


class _Score(NamedTuple):
    psi: Stability
    name: str  # of the feature or the prediction, and its segment, for a sentence
    result: DriftResult
    in_segment: bool


def _scores(check: CheckDrift, results: list[DriftResult], scope: Scope) -> Iterator[_Score]:
    for result in results:
        subjects: dict[str | None, Stability] = {None: result.prediction_psi}
        if result is results[0]:
            subjects |= {psi.feature: psi for psi in result.whole_psi if psi.feature in (check.features or ())}
        table: Mapping[str | None, dict[str, Stability]] = result.segment_psi() if check.by else {}
        for feature, whole in subjects.items():
            name = f"the prediction{scope.in_model(result.model)}" if feature is None else scope.say.feature(feature)
            yield _Score(whole, name, result, False)
            for segment, psi in table.get(feature, {}).items():
                yield _Score(psi, f"{name} in {isolated(segment)}", result, True)


@run_check.register
def _run_drift(check: CheckDrift, scope: Scope) -> Verdict:
    """A segment counts against the limit only beyond chance, by Bonferroni's bound over all that the check holds."""
    results = [_drift_of(check, scope.results, model) for model in scope.models]
    scores = sorted(_scores(check, results, scope), key=lambda score: -score.psi.value)
    level = _FALSE_ALARMS / max(sum(score.in_segment for score in scores), 1)
    excused = [one for one in scores if one.in_segment and one.psi.value > check.max and one.psi.p_value >= level]
    largest, *others = scores = [score for score in scores if not any(score is one for one in excused)]
    above = [score.name for score in scores if score.psi.value > check.max]

    figure = beside_limit(largest.psi, check.max, 3)
    which = "The largest" if above or not excused else "Apart from chance, the largest"
    message = f"{which} is {figure}, for {largest.name}." if others or excused else f"It is {figure}."
    if len(above) > 1:
        message += f" Also above the limit: {listing(above[1:], 3)}."
    if excused:
        message += f" Above the limit, but within chance for their rows: {listing((one.name for one in excused), 3)}."
    if unsure := [score.name for score in scores if score.psi.covers(check.max) and not score.in_segment]:
        message += f" The limit lies inside the interval for {listing(unsure, 3)}."
    if largest.psi.critical > check.max and not largest.in_segment:
        message += f" With so few rows, chance alone gives up to {largest.psi.critical:.3f}."
    unmeasured = [
        psi.feature for psi in results[0].whole_psi if psi.feature in (check.features or ()) and not psi.measurable
    ]
    if unmeasured:
        message += f" Not judged, since most rows are at rare levels: {scope.say.features(unmeasured)}."
    parts = [part for result in results if check.by for part in result.segments]
    if small := dict.fromkeys(isolated(part.segment) for part in parts if not part.prediction_psi):
        message += f" Not judged, with under {LEAST_ROWS} rows to compare: {listing(small, 5)}."
    is_open = unmeasured or (check.by and not any(part.prediction_psi for part in parts))
    status: Status = "failed" if above else "not run" if is_open else "passed"
    return Verdict(status, message, f"at most {number(check.max, 6, trim=True)}", figure.split()[0], largest.result)
