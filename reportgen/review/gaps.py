"""When a gap between groups or samples is large and clear, how it is told, and the checks on it."""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from reportgen.core.numbers import agreeing, counted, listing
from reportgen.review import wording
from reportgen.review.rules import FALSE_ALARMS, Scope, UnmeasuredError, Verdict, check_title, run_check
from reportgen.review.wording import Phrasing, exact_text, isolated, rate, summarised
from reportgen.schema import gaps
from reportgen.schema.base import Estimate
from reportgen.schema.checks import CheckDisparity, CheckDrift
from reportgen.schema.gaps import LEAST_ROWS, DisparityResult, DriftResult, GapTests, Group, Stability, best_group
from reportgen.schema.records import Status
from reportgen.schema.results import Results

_LARGE_RATE_GAP = 0.05
_LEAST_RATE_GAP = 0.01
_LARGE_RATE_RATIO = 0.8
_LARGE_FACTOR = 1.1
# In standard deviations of the predictions.
_LARGE_MEAN_GAP = 0.2
_LARGE_PART = 0.05

Effect = Literal["large", "unclear", "small"]


def _mean_stands_out(tests: GapTests, level: float) -> bool:
    size = abs(tests.gap.value)
    is_large = size >= _LARGE_MEAN_GAP * tests.spread or (tests.in_logs and size >= math.log(_LARGE_FACTOR))
    return tests.gap_p_value < level and is_large


def _rate_stands_out(tests: GapTests, base_rate: float | None, level: float) -> bool:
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
    tests = sum(result.test_count() for result in results.comparisons_of(gaps.TestedComparison))
    return FALSE_ALARMS / max(tests, 1)


def _mean_name(say: Phrasing) -> str:
    return "geometric mean prediction" if say.in_factors else f"mean {say.quantity}"


def _leading_parts(split: Group | DriftResult, say: Phrasing) -> str:
    """A sentence on the two largest parts that go a gap's way, after a space; empty if it or they may be 0."""
    assert split.tests is not None
    gap = split.tests.gap.value
    along = [part for part in split.ranked() if part.value * gap > 0]
    if split.tests.gap.covers(0) or not along or along[0].covers(0):
        return ""
    named = [part for part in along[:2] if not part.covers(0)]
    text = wording.gap_format([gap, *(part.value for part in split.contributions)], say)
    parts = listing(f"{say.feature(part.feature)} makes {text(part.value)}" for part in named)
    sentence = f" Of the gap in the {_mean_name(say)}, {text(gap)}, {parts}"
    total = sum(part.value for part in named)
    if abs(total) > abs(gap) and text(total) != text(gap) and any(part.value * gap < 0 for part in split.contributions):
        sentence += "; other features pull the other way"
    return f"{sentence}."


def proxy_sentence(proxies: gaps.Proxies, group: str, against: str, say: Phrasing) -> str:
    score = wording.auc_text(proxies.auc)
    sentence = f"At telling “{group}” from “{against}”, the model’s other features together score {score}."
    if not proxies.features:
        return f"{sentence} None clearly does so alone."
    named = [f"{say.feature(proxy.feature)} ({proxy.value:.2f})" for proxy in proxies.features[:3]]
    return f"{sentence} The best alone {agreeing(named, 'is', 'are')} {listing(named)}."


def standing_out(result: DisparityResult, level: float) -> list[Group]:
    """Those whose gap is significant and large: in their outcomes, or without a decision in their mean.

    Those that fare worse than `against` come first, and then the clearest.
    """
    clear, base_rate = [], result.base.adverse_rate
    for group, tests in ((group, group.tests) for group in _worse_first(result) if group.tests):
        if _rate_stands_out(tests, base_rate, level) if tests.adverse_gap else _mean_stands_out(tests, level):
            clear.append(group)
    return clear


def _worse_first(result: DisparityResult) -> list[Group]:
    base_rate = result.base.adverse_rate or 0
    return sorted(result.compared(), key=lambda group: (group.adverse_rate or 0) < base_rate)


def _means(first: gaps.Outcomes, second: gaps.Outcomes) -> list[str]:
    means = [first.mean or 0.0, second.mean or 0.0]
    return list(map(wording.column_format(means, resolving=means[0] - means[1]), means))


def gap_sentence(result: DisparityResult, group: Group, say: Phrasing) -> str:
    """It leads with whichever of the group and `against` fares worse."""
    base, decision = result.base, say.results.decision
    if (group.adverse_rate or 0) < (base.adverse_rate or 0):
        group, base = base, group
    figure, (own, other) = "mean prediction", _means(group, base)
    if decision and group.adverse_rate is not None and base.adverse_rate is not None:
        figure, own, other = f"share {say.adverse}", rate(group.adverse_rate), rate(base.adverse_rate)
    columns = f"{isolated(result.by_label)} {agreeing(result.by_columns, 'is', 'are')}"
    where = f"where {agreeing(result.by_columns, 'it is', 'they are')} {isolated(base.group)}"
    return f"The {figure} is {own} where {columns} {isolated(group.group)}, against {other} {where}."


@summarised.register
def _summarise_disparity(result: DisparityResult, say: Phrasing) -> DisparityResult:
    compared, clear = _worse_first(result), standing_out(result, significance_level(say.results))
    against = isolated(result.against)
    if not compared:
        summary = f"No group but {against} has {LEAST_ROWS} rows, so none can be compared with it."
    elif clear:
        summary = gap_sentence(result, clear[0], say) + _leading_parts(clear[0], say)
        if others := listing((f"“{isolated(group.group)}”" for group in clear[1:]), 3):
            summary += f" There is also a clear gap to “{against}” for {others}."
    else:
        judged = f" of {LEAST_ROWS} rows or more" if result.too_small() else ""
        summary = f"No group{judged} shows a large and clear gap to {against}. {gap_sentence(result, compared[0], say)}"
    return result.revised(summary=summary)


def prediction_has_moved(result: DriftResult, level: float) -> bool:
    rate_has_moved = _rate_stands_out(result.tests, result.earlier.adverse_rate, level)
    return rate_has_moved or _mean_stands_out(result.tests, level) or result.prediction_psi.has_moved(level)


def _part_of(result: DriftResult, feature: str, say: Phrasing) -> gaps.GapPart:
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
    text = wording.gap_format([result.gap, *parts.values()], say)
    first, *others = parts
    pushes = [f"{say.feature(first)} moves the {_mean_name(say)} by {text(parts[first])}"]
    pushes += [f"{say.feature(name)} by {text(parts[name])}" for name in others]
    return f"{listing(pushes)}. All features together move it by {text(result.gap)}."


def shift_sentence(result: DriftResult, say: Phrasing) -> str:
    """The outcomes and the mean, and the spread if only that moved."""
    earlier, later, decision = result.earlier, result.later, say.results.decision
    means = " to ".join(_means(earlier, later))
    change = f"the mean prediction goes from {means}"
    if decision and earlier.adverse_rate is not None and later.adverse_rate is not None:
        rates = f"{rate(earlier.adverse_rate)} to {rate(later.adverse_rate)}"
        change = f"the share {say.adverse} goes from {rates}, and the mean prediction from {means}"
    sentence = f"From {isolated(result.from_)} to {isolated(result.to)}, {change}."
    level = significance_level(say.results)
    if result.prediction_psi.has_moved(level) and not _mean_stands_out(result.tests, level):
        sentence += f" The predictions are spread differently, with a shift score of {result.prediction_psi.value:.3f}."
    return sentence


def is_first_of_its_samples(result: DriftResult, results: Results) -> bool:
    """A later section on the same samples and model leaves the shift as a whole to the first."""
    pair = result.model, result.from_, result.to
    first = next(other for other in results.comparisons_of(DriftResult) if (other.model, other.from_, other.to) == pair)
    return not result.segments or first.identity() == result.identity()


def moved_segments(result: DriftResult) -> dict[str | None, list[str]]:
    """By feature, where None is the prediction: the segments whose PSI is large, and clear given all the table's.

    Only features that have such a segment are listed: the first to move in a period, or else the furthest, first.
    """
    table, order = result.segment_psi(), [part.segment for part in result.segments]
    level = FALSE_ALARMS / max(sum(map(len, table.values())), 1)
    moved = {name: [part for part, psi in own.items() if psi.has_moved(level)] for name, own in table.items()}

    def rank(name: str | None) -> tuple[bool, int, float]:
        start = order.index(moved[name][0]) if result.is_timeline else 0
        return name is not None, start, -max(table[name][part].value for part in moved[name])

    return {name: moved[name] for name in sorted((name for name in moved if moved[name]), key=rank)}


def when_moved(result: DriftResult, moved: list[str]) -> str:
    """Such as "from 2026-03 on", or "in east and west"."""
    measured = [part.segment for part in result.segments if part.prediction_psi]
    if len(moved) > 1 and moved == measured:
        return f"in every {result.period if result.is_timeline else 'segment'} measured"
    if not result.is_timeline:
        return f"in {listing(map(isolated, moved), 3)}"
    periods = [name for name in measured if name[0].isdecimal()]  # rows without a date make a segment too
    runs = [list(run) for has_moved, run in groupby(periods, moved.__contains__) if has_moved]
    runs += [[name] for name in moved if name not in periods]
    if len(runs) > 3:
        return f"in {len(moved)} {result.period}s, first in {moved[0]}"
    spans = []
    for first, *rest in runs:
        if rest and rest[-1] != periods[-1]:
            spans.append(f"in each {result.period} from {first} to {rest[-1]}")
        else:
            spans.append(f"from {first} on" if rest else f"in {first}")
    return listing(spans)


def _segments_sentence(result: DriftResult, say: Phrasing) -> str:
    noun, moved = result.period if result.is_timeline else "segment", moved_segments(result)
    if not any(part.prediction_psi for part in result.segments):
        return f"No {noun} has the {LEAST_ROWS} rows that a shift score needs."
    if not moved:
        return f"No single {noun} shows a large and clear shift."
    subjects = {name: "the prediction" if name is None else say.feature(name) for name in moved}
    clauses = [f"{subjects[name]} moved {when_moved(result, parts)}" for name, parts in moved.items()]
    told = 3 + (None in moved)
    more = f"; and {counted(len(clauses) - told, 'more feature')} moved" if len(clauses) > told else ""
    return f"By {split_name(result)}, {'; '.join(clauses[:told])}{more}."


def split_name(result: DriftResult) -> str:
    return str(result.period) if result.is_timeline else isolated(result.by_label)


@summarised.register
def _summarise_drift(result: DriftResult, say: Phrasing) -> DriftResult:
    if not is_first_of_its_samples(result, say.results):
        return result.revised(summary=_segments_sentence(result, say))
    summary = shift_sentence(result, say)
    if prediction_has_moved(result, significance_level(say.results)):
        summary += _leading_parts(result, say)
    else:
        summary = f"The predictions{' as a whole' if result.segments else ''} show no large and clear shift. {summary}"
    large = moved_features(result, say, "large")
    for sign in sorted((1, -1), key=lambda sign: -sign * result.gap):
        if pushing := [name for name in large if sign * _part_of(result, name, say).value > 0]:
            summary += f" {say.features(pushing, 3)} moved, pushing the mean prediction {'up' if sign > 0 else 'down'}."
    if unclear := moved_features(result, say, "unclear"):
        effect = ", and the effect on the mean prediction is unclear" if result.contributions else ""
        summary += f" {say.features(unclear, 3)} moved{effect}."
    if small := moved_features(result, say, "small"):
        summary += f" {say.features(small, 3)} moved, but with little effect on the mean prediction."
    return result.revised(summary=f"{summary} {_segments_sentence(result, say)}" if result.segments else summary)


def _result(check: CheckDisparity, say: Phrasing, model: str) -> DisparityResult:
    for result in say.results.comparisons_of(DisparityResult):
        if (result.model, result.sample) == (model, check.sample) and result.splits_like(check):
            wanted = check.against or best_group(result.groups) or result.largest
            if result.against == gaps.find_group(wanted, [group.group for group in result.groups]):
                return result
    raise UnmeasuredError


@check_title.register
def _disparity_title(check: CheckDisparity, say: Phrasing) -> str:
    samples = [check.sample] if check.sample else say.results.data.checked_samples
    first = check.model_copy(update={"sample": samples[0]})
    result = _result(first, say, (check.models or list(say.results.model_named))[0])
    share = f"share {say.favourable}" if say.results.decision else "share of favourable outcomes"
    against, least = "the group that fares best", exact_text(check.min, 6)
    if check.against:
        against = f"“{isolated(result.against)}”, which must itself reach {least} of the highest"
    ends = [listing(own) for name in check.by if (own := check.cuts_of(name))]
    cuts = f" (cut at {'; '.join(ends)})" if ends else ""
    sample = ", in " + listing((isolated(name) if name else "all the data" for name in samples), 4)
    by = isolated(result.by_label) + cuts
    return f"By {by}, each group’s {share} must be at least {least} of that of {against}{sample}"


@run_check.register
def _run_disparity(check: CheckDisparity, scope: Scope) -> Verdict:
    say, limit = scope.say, f"at least {exact_text(check.min, 6)}"
    if scope.results.decision is None:
        return Verdict("not run", "The spec has no decision, so no outcome is favourable.", limit)
    results = [_result(check, say, model) for model in scope.models]
    ratios = [entry for result in results for entry in _ratios(result, check, scope)]
    ratios.sort(key=lambda entry: entry.ratio.value)
    # A ratio that is exactly the limit meets it.
    below = [entry.name for entry in ratios if entry.ratio.value < check.min - 1e-12]
    small = {group.group: group.rows for result in results for group in result.groups if not _is_judged(group, check)}
    names = listing((f"{isolated(name)} ({counted(rows, 'row')})" for name, rows in small.items()), 10)
    unjudged = f" Not judged, with under {LEAST_ROWS} rows: {names}." if small else ""
    for result in (result for result in results if result.base.adverse_rate == 1):
        none = f"No row of {isolated(result.against)} is {say.favourable}{scope.in_model(result.model)}"
        if (best := best_group(group for group in result.groups if group.adverse_rate != 1)) is not None:
            message = f"{none}, so its ratio to “{isolated(best)}” is 0.{unjudged}"
            return Verdict("failed", message, limit, "0", result, size=0)
        if not below:
            return Verdict("not run", f"{none}, so there is no ratio.{unjudged}", limit, shown_in=result)
    if not below and not results[0].compared():
        message = f"There is no group to compare with {isolated(results[0].against)}.{unjudged}"
        return Verdict("not run", message, limit, shown_in=results[0])

    lowest = ratios[0]
    figure = wording.beside_limit(lowest.ratio, check.min, 2)
    message = f"The lowest ratio to “{isolated(lowest.against)}” is {figure}, for {lowest.name}."
    if len(below) > 1:
        message += f" Also below the limit: {listing(below[1:], 3)}."
    if unsure := [entry.name for entry in ratios if entry.ratio.covers(check.min)]:
        message += f" The limit lies inside the interval for {listing(unsure, 3)}."
    status: Status = "failed" if below else "passed"
    return Verdict(status, message + unjudged, limit, figure.split()[0], lowest.result, size=-lowest.ratio.value)


class _Ratio(NamedTuple):
    ratio: Estimate
    name: str  # of the group and its model, for a sentence
    against: str
    result: DisparityResult


def _is_judged(group: Group, check: CheckDisparity) -> bool:
    """A small group is judged only where its whole interval lies under the limit."""
    return group.rows >= LEAST_ROWS or (group.ratio is not None and group.ratio.high < check.min)


def _ratios(result: DisparityResult, check: CheckDisparity, scope: Scope) -> Iterator[_Ratio]:
    """Each group's to `against`, and that of `against` to the group that fares best."""
    where, best = scope.in_model(result.model), best_group(result.groups)
    for group in result.groups:
        if (ratio := group.ratio) and _is_judged(group, check):
            yield _Ratio(ratio, f"“{isolated(group.group)}”{where}", result.against, result)
            if group.group == best:
                inverse = Estimate(value=1 / ratio.value, low=1 / ratio.high, high=1 / ratio.low)
                yield _Ratio(inverse, f"“{isolated(result.against)}”{where}", group.group, result)


def _drift_of(check: CheckDrift, results: Results, model: str) -> DriftResult:
    fitting = (result for result in results.comparisons_of(DriftResult) if not check.by or result.splits_like(check))
    return next(one for one in fitting if (one.model, one.from_, one.to) == (model, check.from_, check.to))


@check_title.register
def _drift_title(check: CheckDrift, say: Phrasing) -> str:
    subjects = listing(["the prediction", *map(say.feature, check.features or ())])
    result = _drift_of(check, say.results, (check.models or list(say.results.model_named))[0])
    samples = f"From {isolated(check.from_)} to {isolated(check.to)}"
    by = f", as a whole and by {split_name(result)}" if check.by else ""
    return f"{samples}, the shift score (PSI) of {subjects} must be at most {exact_text(check.max, 6)}{by}"


class _Score(NamedTuple):
    psi: Stability
    name: str  # of the feature or the prediction, and its segment, for a sentence
    result: DriftResult
    in_segment: bool


@run_check.register
def _run_drift(check: CheckDrift, scope: Scope) -> Verdict:
    """A segment counts against the limit only beyond chance, by Bonferroni's bound over all that the check holds."""
    results = [_drift_of(check, scope.results, model) for model in scope.models]
    asked = {psi.feature: psi for psi in results[0].whole_psi if psi.feature in (check.features or ())}
    scores = []
    for result in results:
        table = result.segment_psi() if check.by else {}
        for feature, whole in [(None, result.prediction_psi), *(asked.items() if result is results[0] else ())]:
            name = f"the prediction{scope.in_model(result.model)}" if feature is None else scope.say.feature(feature)
            scores.append(_Score(whole, name, result, in_segment=False))
            for segment, psi in table.get(feature, {}).items():
                scores.append(_Score(psi, f"{name} in {isolated(segment)}", result, in_segment=True))
    scores.sort(key=lambda score: -score.psi.value)
    level = FALSE_ALARMS / max(sum(score.in_segment for score in scores), 1)
    excused = [one for one in scores if one.in_segment and one.psi.value > check.max and one.psi.p_value >= level]
    largest, *others = scores = [score for score in scores if not any(score is one for one in excused)]
    above = [score.name for score in scores if score.psi.value > check.max]

    figure = wording.beside_limit(largest.psi, check.max, 3)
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
    if unmeasured := [name for name, psi in asked.items() if not psi.measurable]:
        message += f" Not judged, since most rows are at rare levels: {scope.say.features(unmeasured)}."
    parts = [part for result in results if check.by for part in result.segments]
    if small := dict.fromkeys(isolated(part.segment) for part in parts if not part.prediction_psi):
        message += f" Not judged, with under {LEAST_ROWS} rows to compare: {listing(small, 5)}."
    is_open = unmeasured or (check.by and not any(part.prediction_psi for part in parts))
    status: Status = "failed" if above else "not run" if is_open else "passed"
    return Verdict(status, message, f"at most {exact_text(check.max, 6)}", figure.split()[0], largest.result)
