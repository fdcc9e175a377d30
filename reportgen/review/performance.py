"""What performance shows as a whole, by segment, by grade and for a challenger, and the checks on it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from reportgen.core.numbers import counted, listing, number, percent
from reportgen.review.rules import FALSE_ALARMS, Scope, UnmeasuredError, Verdict, check_title, combined, run_check
from reportgen.review.wording import Phrasing, Precision, exact_text, isolated, summarised, with_interval
from reportgen.schema import performance
from reportgen.schema.checks import CheckGrades, CheckPerformance, CheckSwaps
from reportgen.schema.performance import ChallengerResult, GradeTest, Measurement, Metric, PerformanceResult, Split
from reportgen.schema.records import ModelRecord, Status
from reportgen.schema.results import Results
from reportgen.stats.metrics import METRICS

_NEGLIGIBLE = 1e-6  # of a metric; single precision moves it by about as much

# They stand beside the ROC curve. Another cutoff trades one for another, so they call no model better.
OF_THE_CLASS = ("recall", "specificity", "precision", "average-precision")
# For a table of segments: how well it ranks, whether its level is right, and what happens at the cutoff.
_BY_SEGMENT = ("coverage", "actual-over-expected", "ks", "recall", "precision", "mae")
_MOST_BY_SEGMENT = 5

_OBSTACLES = {
    "no rows": "no rows to measure",
    "few rows": f"under {performance.LEAST_GROUP} rows",
    "one class": "only one class",
    "one value": "the same outcome in every row",
}
_INSIDE = "; the limit lies inside the interval, so other rows could give another answer"


def split_text(split: Split, say: Phrasing) -> str:
    """To follow "by" or "every"."""
    columns = listing(map(say.feature, split.by))
    if split.period is None:
        return columns
    return f"{split.period} of {columns}" if split.is_timeline else f"{columns}, by {split.period}"


def is_period(segment: str) -> bool:
    """In a split by period. The one other segment there holds the rows without a date."""
    return segment[:1].isdigit()


def shortfall(metric: Metric, say: Phrasing) -> float:
    """Rises as the metric gets worse."""
    best = METRICS[metric.metric].best
    if best.startswith("near"):
        return abs(metric.value - (1 if best == "near 1" else say.results.model_named[metric.model].quantile or 0))
    return metric.value if best == "lower" else -metric.value


def is_clearly_worse(metric: Metric, whole: Metric | None, say: Phrasing) -> bool:
    """Whether a segment does worse than all the rows, beyond what chance gives among so many segments."""
    if metric.joint is None or whole is None or metric.joint.covers(whole.value):
        return False
    is_near = METRICS[metric.metric].best == "near 1" and metric.joint.covers(1)
    return not is_near and shortfall(metric, say) > shortfall(whole, say)


def unmeasured(segments: Sequence[performance.Segment], measured: Sequence[Metric]) -> str:
    """Those without a figure among `measured`, by their reason. Empty if there are none."""
    names: dict[str, list[str]] = {}
    having = {metric.segment for metric in measured}
    for segment in (segment for segment in segments if segment.segment not in having):
        names.setdefault(obstacle_text(segment), []).append(isolated(segment.segment))
    return "; ".join(f"{listing(own)} ({reason})" for reason, own in names.items())


def _segment(metric: Metric) -> str:
    return isolated(metric.segment or "")


def obstacle_text(segment: performance.Segment) -> str:
    return _OBSTACLES[segment.obstacle] if segment.obstacle else "its rows do not allow this metric"


def _worst_segment_sentence(result: PerformanceResult, name: str, say: Phrasing) -> str:
    assert result.split is not None
    model, sample, label = result.models[0], result.samples[-1], METRICS[name].label
    measured, whole = result.in_segments(model, sample, name), result.metrics_of(model, sample).get(name)
    are_periods = result.split.is_timeline and all(is_period(metric.segment or "") for metric in measured)
    noun = result.split.period if are_periods else "segment"
    if len(measured) < 2 or whole is None:
        return f"{'Only one' if measured else 'No'} {noun} has a figure for its {label}, so none is called the worst."
    clear = [metric for metric in measured if is_clearly_worse(metric, whole, say)]
    worst = max(measured, key=lambda metric: shortfall(metric, say))
    precision = Precision.of([worst, whole])
    figures = f"{precision.with_interval(worst)}, against {precision.text(whole.value)} for all the rows"
    sentence = f"Of {len(measured):,} {noun}s, its {label} is worst in {_segment(worst)}: {figures}."
    if not clear:
        return f"{sentence} Among so many {noun}s, that could be chance."
    if clear == [worst]:
        return f"{sentence} That is more than chance would give."
    return f"{sentence} It is worse beyond chance in {listing(map(_segment, clear))}."


def understated(grades: Sequence[GradeTest], tests: int | None = None) -> list[GradeTest]:
    """Those that fare clearly worse than predicted, the clearest first. `tests` is by default their own number."""
    tested = [grade for grade in grades if grade.p_value is not None]
    level = FALSE_ALARMS / (tests or len(tested) or 1)
    return sorted((grade for grade in tested if (grade.p_value or 0) < level), key=lambda grade: grade.p_value or 0)


def _grade_sentences(grades: Sequence[GradeTest], say: Phrasing, tests: int | None = None) -> Iterator[str]:
    """For one model on one sample."""
    decision = say.results.decision
    side = "below" if decision and decision.adverse == "below" else "above"
    if worse := understated(grades, tests):
        precision = Precision.of(value or 0 for grade in worse for value in (grade.actual, grade.predicted))
        figures = {one.grade: [precision.text(value or 0) for value in (one.actual, one.predicted)] for one in worse}
        named = listing((f"{isolated(name)} ({' against '.join(both)})" for name, both in figures.items()), 3)
        yield f"What happened lies clearly {side} the prediction in grade {named}."
    elif any(grade.p_value is not None for grade in grades):
        yield f"In no grade does what happened lie clearly {side} the prediction."
    for is_clear, words in ((True, "clearly out of order"), (False, "out of order, which could be chance,")):
        own = [grade for grade in grades if grade.out_of_order_with and grade.clearly_out_of_order == is_clear]
        if pairs := [f"{isolated(one.out_of_order_with or '')} and {isolated(one.grade)}" for one in own]:
            yield f"The outcomes are {words} between grades {listing(pairs, 3, 'and between')}."
    if sum(grade.actual is not None for grade in grades) > 1 and all(g.out_of_order_with is None for g in grades):
        yield "The grades’ outcomes are in order."


def _leading_metric(result: PerformanceResult, results: Results) -> str:
    """The one that the summary speaks of, and that models are told apart by."""
    own = result.metrics_of(result.models[0], result.samples[-1])
    names: list[str] = [name for name in ("pinball-loss", "expectile-loss") if name in own]
    for name in ["auc", "poisson-deviance"] if results.data.exposure else ["auc"]:
        if all(name in result.metrics_of(model, result.samples[-1]) for model in result.models):
            names.append(name)
    return names[0] if names else "rmse"


def shown_metrics(result: PerformanceResult, say: Phrasing) -> list[str]:
    """A deviance is only looked for with rates and factors. For counts of events, MAE and R² mislead."""
    shown: set[str] = {metric.metric for metric in result.metrics} - set(OF_THE_CLASS)
    if not (say.results.data.exposure or say.in_factors):
        shown -= {"poisson-deviance", "deviance-explained"}
    if _leading_metric(result, say.results) == "poisson-deviance":
        shown -= {"mae", "r2"}
    if all(aim_text(say.results.model_named[model]) != "mean" for model in result.models):
        shown -= {"poisson-deviance", "deviance-explained", "rmse", "r2", "actual-over-expected"}
    shown |= {metric.metric for metric in result.metrics if metric.metric in result.checked}
    return [name for name in METRICS if name in shown]


def segment_metrics(result: PerformanceResult, say: Phrasing) -> list[str]:
    """Those that checks hold come first, and then those by which a segment is clearly worse than the whole."""
    model, sample = result.models[0], result.samples[-1]
    whole, shown = result.metrics_of(model, sample), [*shown_metrics(result, say), *OF_THE_CLASS]
    leading = _leading_metric(result, say.results)
    names = [leading, *(name for name in _BY_SEGMENT if name in whole and name in shown)]

    def stands_out(name: str) -> bool:
        # A loss follows the level of a segment's target, and precision the share of its class, under any model.
        tells = name in ("auc", "coverage", "actual-over-expected", "recall", "rmse")
        return tells and any(is_clearly_worse(own, whole[name], say) for own in result.in_segments(model, sample, name))

    checked = [name for name in result.checked if name in shown]
    names = list(dict.fromkeys([*checked, *sorted(names, key=lambda name: not stands_out(name))]))
    return names[: max(_MOST_BY_SEGMENT, len(checked))]


def tells_of_grades(result: PerformanceResult, results: Results) -> bool:
    """A section by segment leaves them to one about the whole sample, or else to the first with the same ones."""
    sections = sorted(results.comparisons_of(PerformanceResult), key=lambda other: other.split is not None)
    holders = [other for other in sections if all(grade in other.grades for grade in result.grades)]
    return bool(result.grades) and (result.split is None or holders[0].identity() == result.identity())


@summarised.register
def _summarise_performance(result: PerformanceResult, say: Phrasing) -> PerformanceResult:
    model, sample, name = result.models[0], result.samples[-1], _leading_metric(result, say.results)
    metrics, rows = result.metrics_of(model, sample), rows_text(result.measurement(model, sample))
    sentences = [f"On {rows}, the {METRICS[name].label} of {say.model(model)} is {with_interval(metrics[name])}."]
    if change := next((one for one in result.sample_changes if (one.model, one.sample) == (model, sample)), None):
        both = [result.metrics_of(model, change.against)[change.metric], metrics[change.metric]]
        before, after = (Precision.of(both).text(metric.value) for metric in both)
        verdict = "a change that could be chance" if change.covers(0) else "a clear change"
        label = METRICS[change.metric].label
        sentences.append(f"Its {label} goes from {before} on {isolated(change.against)} to {after}, {verdict}.")
    if result.split:
        sentences.append(_worst_segment_sentence(result, segment_metrics(result, say)[0], say))
    if tells_of_grades(result, say.results):
        sentences += _grade_sentences(result.grades_of(model, sample), say)
    if not result.split:
        sentences += [_verdict(result, each, name, say) for each in result.contrasts if each.sample == sample]
    return result.revised(summary=" ".join(sentences))


def _verdict(result: PerformanceResult, contrast: performance.Contrast, name: str, say: Phrasing) -> str:
    """By the leading metric, and then by any other that tells another story."""
    other, first = say.model(contrast.model), say.model(contrast.against)
    differences: dict[str, Metric] = {metric.metric: metric for metric in contrast.metrics}
    aim, first_aim = (aim_text(say.results.model_named[model]) for model in (contrast.model, contrast.against))
    if aim != first_aim:
        return f"{other} predicts the {aim} and {first} the {first_aim}, so neither is called better."
    if name not in differences:
        return f"{other} and {first} share too few rows to be compared."
    difference, models = differences[name], [contrast.model, contrast.against]
    own, rounding = result.metrics_of(contrast.against, contrast.sample), max(map(say.results.usual_rounding, models))
    standings = {
        each: _standing(differences[each], own[each], rounding)
        for each in [name, *shown_metrics(result, say)]
        if each in differences and each in own and each not in OF_THE_CLASS
    }
    leading, precision = standings[name], Precision.of([own[name]])
    if leading:
        precision = precision.apart_from(0, [difference.low, difference.high])
    figure = f"the difference is {precision.with_interval(difference, signed=True)}"
    if leading and not round(difference.value, precision.decimals):
        figure = f"the difference is {number(difference.value)} ({number(difference.low)} to {number(difference.high)})"
    if any(result.measurement(model, contrast.sample).rows != contrast.rows for model in models):
        figure += f" on the {counted(contrast.rows, 'row')} that both were measured on"
    standing = leading or "not clearly better or worse"
    sentences = [f"By {METRICS[name].label}, {other} is {standing} than {first}: {figure}."]
    for word in ("better", "worse"):
        labels = [METRICS[each].label for each, standing in standings.items() if standing == word]
        if labels and word != leading:
            sentences.append(f"{other} is {word} by {listing(labels)}.")
    was_trained = any(result.measurement(model, contrast.sample).trained_rows for model in models)
    if was_trained and any(standings.values()):
        sentences.append("Rows used in training cannot show which is better on new ones.")
    return " ".join(sentences)


def _standing(difference: Metric, own: Metric, rounding: float) -> str | None:
    """ "better" or "worse", where the interval supports it and the predictions' `rounding` cannot be the cause."""
    best = METRICS[difference.metric].best
    floor = rounding if isinstance(own, performance.ErrorMetric) else _NEGLIGIBLE
    negligible = max(_NEGLIGIBLE * abs(own.value), floor)
    if best.startswith("near") or difference.covers(0) or abs(difference.value) <= negligible:
        return None
    return "better" if (difference.value > 0) == (best == "higher") else "worse"


def aim_text(model: ModelRecord) -> str:
    """What of the target it predicts, to follow "the"."""
    if model.quantile:
        return "median" if model.quantile == 0.5 else f"{model.quantile:g} quantile"
    return f"{model.expectile:g} expectile" if model.expectile else "mean"


def rows_text(measurement: Measurement) -> str:
    """The rows of a measurement, to follow "on", with what is known of their use in training."""
    rows = counted(measurement.rows, "row")
    if measurement.sample is None and measurement.trained_rows == 0:
        return f"{rows} held out from training"
    text = f"the {rows} of {isolated(measurement.sample or 'the data')}"
    if not measurement.trained_rows:
        return f"{text} held out from training" if measurement.left_out else text
    trained = "all" if measurement.trained_rows == measurement.rows else f"{measurement.trained_rows:,}"
    return f"{text} ({trained} of them used in training)"


def cutoffs_text(models: Sequence[str], say: Phrasing) -> str:
    """To follow "at", where the spec has a decision."""
    results = say.results
    assert results.decision is not None
    text = f"the cutoff of {exact_text(results.decision.cutoff)}"
    for model in (results.model_named[name] for name in models if results.model_named[name].own_scale):
        own = "has no cutoff" if model.cutoff is None else f"has its own, {exact_text(model.cutoff)}"
        text += f"; {say.model(model.name)} is on another scale and {own}"
    return text


def group_label(result: ChallengerResult, name: performance.GroupName, say: Phrasing) -> str:
    if say.results.decision is None:
        return f"{say.model(result.model)} furthest {'above' if name == 'higher' else 'below'}"
    before = say.adverse if name in ("from_adverse", "both_adverse") else say.favourable
    after = say.adverse if name in ("to_adverse", "both_adverse") else say.favourable
    return f"{before} becomes {after}" if name in ("to_adverse", "from_adverse") else f"{after} by both"


@summarised.register
def _summarise_challenger(result: ChallengerResult, say: Phrasing) -> ChallengerResult:
    sentences = [_departures_sentence(result, say)]
    steps = [(abs(to - start), rows) for start, line in enumerate(result.grade_moves) for to, rows in enumerate(line)]
    moved, far = (sum(rows for step, rows in steps if step > least) for least in (0, 1))
    if moved:
        further = f", and for {far:,} by more than one" if far else ""
        sentences.append(f"The grade changes for {moved:,} of the {counted(result.rows, 'row')}{further}.")
    elif steps:
        sentences.append("Every row keeps its grade.")
    sentences += filter(None, [_challenger_verdict(result, say), _drivers_sentence(result, say)])
    return result.revised(summary=" ".join(sentences))


def _departures_sentence(result: ChallengerResult, say: Phrasing) -> str:
    challenger, decisions, rows = say.model(result.model), counted(result.rows, "decision"), counted(result.rows, "row")
    if swaps := result.swaps:
        if not (swapped := swaps.to_adverse + swaps.from_adverse):
            return f"{challenger} changes none of the {decisions}."
        ways = (f"{group_label(result, group.name, say)} for {group.rows:,}" for group in result.groups[:2])
        share = percent(swaps.share.value) + _of_weight(say)
        return f"{challenger} changes {swapped:,} of the {decisions} ({share}): {', and '.join(ways)}."
    assert result.sizes is not None
    if not any(group.rows for group in result.groups):
        return f"The two models predict the same for all {rows}."
    median, high = say.size(result.sizes.median_absolute), say.size(result.sizes.high_absolute)
    sizes = f"by at most {median} for half of the {say.weight_name}, and by at most {high} for 95%"
    return f"Over {rows}, the two models’ {'log-odds' if say.in_log_odds else 'predictions'} differ {sizes}."


def _of_weight(say: Phrasing) -> str:
    return "" if say.weight_name == "rows" else f" of the {say.weight_name}"


def _challenger_verdict(result: ChallengerResult, say: Phrasing) -> str:
    departing = result.groups[:2]
    if result.judged is None or not any(group.rows for group in departing):
        return ""
    if result.judged.trained_rows:
        return "These rows were used in training, so they cannot show which model is right."
    outcomes = {group.name: group.outcome for group in departing if group.outcome}
    if not outcomes:
        return "Where they part, too few rows can be judged to tell which model was right."
    unknown = [say.model(name) for name in result.judged.unknown_training]
    proviso = f", unless {listing(unknown, last='or')} was trained on these rows" if unknown else ""
    if winners := {name: outcome.borne_out for name, outcome in outcomes.items() if outcome.borne_out}:
        clauses = (f"{say.model(winner)} for “{group_label(result, name, say)}”" for name, winner in winners.items())
        return f"What happened bears out {listing(clauses)}{proviso}."
    advantage, decision = result.swap_advantage, say.results.decision
    if advantage and decision and not advantage.covers(0):
        class_is_adverse = (decision.adverse == "above") != (say.results.models[0].ranking == "descending")
        side = "better" if (advantage.value > 0) == class_is_adverse else "worse"
        gain = f"Actual for the first group less that for the second is {with_interval(advantage, signed=True)}"
        return f"The exchange is for the {side}: {gain}{proviso}."
    return "What happened to the rows on which they differ does not show which model was right."


def _drivers_sentence(result: ChallengerResult, say: Phrasing) -> str:
    """A feature is named only where its interval clears those of all the others."""
    clauses = []
    for drivers in result.drivers:
        sign = math.copysign(1, drivers.total)
        leader, *others = sorted(drivers.contributions, key=lambda part: -sign * part.value)
        rivals = [0, *(max(sign * part.low, sign * part.high) for part in (drivers.baselines, *others))]
        if min(sign * leader.low, sign * leader.high) > max(rivals) + say.results.usual_rounding(result.model):
            clauses.append((say.feature(leader.feature), group_label(result, drivers.group, say)))
    if len(clauses) == 2 and clauses[0][0] == clauses[1][0]:
        return f"The largest part of the difference, either way, comes from {clauses[0][0]}."
    named = listing(f"{feature} for “{group}”" for feature, group in clauses)
    return f"The largest part of the difference comes from {named}." if clauses else ""


def _on(sample: str | None) -> str:
    return f" on {isolated(sample)}" if sample else ""


def _exceeds(value: float, limit: float) -> bool:
    """A share that equals its limit must not fail by a rounding error in its sum."""
    return value > limit and not math.isclose(value, limit, rel_tol=1e-12)


@check_title.register
def _swaps_title(check: CheckSwaps, say: Phrasing) -> str:
    return f"The models may differ on at most {exact_text(100 * check.max, 10)}% of decisions{_on(check.sample)}"


@run_check.register
def _run_swaps(check: CheckSwaps, scope: Scope) -> Verdict:
    say, verdicts = scope.say, []
    sections = [result for result in scope.results.comparisons_of(ChallengerResult) if result.sample == check.sample]
    for result in {result.model: result for result in sections if result.model in scope.models}.values():
        if result.swaps is None:
            return Verdict("not run", "The spec has no decision.")
        share, swapped = result.swaps.share, result.swaps.to_adverse + result.swaps.from_adverse
        percentages = [100 * value for value in (share.value, share.low, share.high)]
        value, low, high = map(Precision(1).apart_from(100 * check.max, percentages).text, percentages)
        sentence = f"{say.model(result.model)} changes {swapped:,} of {counted(result.rows, 'decision')}: "
        sentence += f"{value}% ({low}% to {high}%){_of_weight(say)}"
        if failed := _exceeds(share.value, check.max):
            sentence += ", which is too many"
        if share.low < check.max < share.high:
            sentence += _INSIDE
        status: Status = "failed" if failed else "passed"
        verdicts.append(Verdict(status, f"{sentence}.", value=f"{value}%", shown_in=result, size=share.value))
    if not verdicts:
        raise UnmeasuredError
    return replace(combined(verdicts), limit=f"at most {exact_text(100 * check.max, 10)}%")


def _limits(check: CheckPerformance) -> dict[str, float]:
    return {words: limit for words, limit in (("at least", check.min), ("at most", check.max)) if limit is not None}


def _limits_text(check: CheckPerformance) -> str:
    return " and ".join(f"{words} {exact_text(limit)}" for words, limit in _limits(check).items())


def _breach(check: CheckPerformance, low: float, high: float) -> str | None:
    """The side on which all values from `low` to `high` lie past a limit."""
    if check.min is not None and _exceeds(check.min, high):
        return "low"
    return "high" if check.max is not None and _exceeds(low, check.max) else None


def _excess(check: CheckPerformance, value: float) -> float:
    """How far it lies past a limit; under 0 within them."""
    return max(limit - value if words == "at least" else value - limit for words, limit in _limits(check).items())


@check_title.register
def _performance_title(check: CheckPerformance, say: Phrasing) -> str:
    within = f", also by {split_text(split, say)}" if (split := Split.of(check)) else ""
    return f"{METRICS[check.metric].heading}{_on(check.sample)} must be {_limits_text(check)}{within}"


def _measured_for(sample: str | None, split: Split | None, scope: Scope) -> tuple[PerformanceResult, list[Measurement]]:
    """The section that a check reads, and what it judges there."""
    sections = [one for one in scope.results.comparisons_of(PerformanceResult) if set(scope.models) <= set(one.models)]
    on_sample = [result for result in sections if (sample in result.samples if sample else result.every_sample)]
    fitting = [result for result in on_sample if split in (None, result.split)]
    result, judged = min(fitting, key=lambda result: result.split != split), []
    for model in scope.models:
        entries = [result.measurement(model, name) for name in ([sample] if sample else result.samples)]
        # A sample that is the model's training set is passed over, as long as another one judges it.
        judged += [entry for entry in entries if entry.trained_rows != entry.rows] or entries[:1]
    return result, judged


def _trained_on(entry: Measurement, say: Phrasing) -> Verdict:
    remedy = "Give it a holdout, or let train select other rows."
    return Verdict("not run", f"{say.model(entry.model)} cannot be judged on {rows_text(entry)}. {remedy}")


@run_check.register
def _run_performance(check: CheckPerformance, scope: Scope) -> Verdict:
    result, entries = _measured_for(check.sample, Split.of(check), scope)
    verdicts = [_held_to_limits(check, result, entry, scope.say) for entry in entries]
    verdicts.sort(key=lambda verdict: -verdict.size if check.by else 0)
    return replace(combined(verdicts), limit=_limits_text(check), shown_in=result)


def _held_to_limits(check: CheckPerformance, result: PerformanceResult, entry: Measurement, say: Phrasing) -> Verdict:
    """For one model on one sample, and its segments."""
    if entry.trained_rows:
        return _trained_on(entry, say)
    name, limits = say.model(entry.model), _limits(check).values()
    verdict = Verdict("not run", f"{name} has none, as it is for {METRICS[check.metric].applies.text}.")
    if metric := result.metrics_of(entry.model, entry.sample).get(check.metric):
        precision, side = Precision.of([metric]), _breach(check, metric.value, metric.value)
        for limit in limits:
            precision = precision.apart_from(limit, [metric.value, metric.low, metric.high])
        sentence = f"{name} has {precision.with_interval(metric)} on {rows_text(entry)}"
        sentence += f", which is too {side}" if side else ""
        sentence += _INSIDE if any(metric.low < limit < metric.high for limit in limits) else ""
        value, size = precision.text(metric.value), _excess(check, metric.value)
        verdict = Verdict("failed" if side else "passed", f"{sentence}.", value=value, size=size)
    if not check.by:
        return verdict
    parts = _segments_verdict(check, result, entry, say)
    return replace(combined([parts, verdict]), message=f"{verdict.message} {parts.message}")


def _segments_verdict(check: CheckPerformance, result: PerformanceResult, entry: Measurement, say: Phrasing) -> Verdict:
    """A segment past a limit fails if it is clearly so, or clearly worse than the whole, given so many segments."""
    model, sample = entry.model, entry.sample
    whole = result.metrics_of(model, sample).get(check.metric)
    measured = sorted(result.in_segments(model, sample, check.metric), key=lambda metric: -_excess(check, metric.value))
    past = [metric for metric in measured if _breach(check, metric.value, metric.value)]
    clearly_past = [metric for metric in past if metric.joint and _breach(check, metric.joint.low, metric.joint.high)]
    failing = [metric for metric in past if metric in clearly_past or is_clearly_worse(metric, whole, say)]
    precision = Precision.of(measured)
    for limit in _limits(check).values():
        precision = precision.apart_from(limit, [metric.value for metric in past])

    def named(metrics: list[Metric]) -> str:
        return listing((f"{_segment(metric)} at {precision.with_interval(metric)}" for metric in metrics), 3)

    sentences, count = [], counted(len(measured), "segment")
    if failing:
        sentences.append(f"It fails in {len(failing):,} of {count}: {named(failing)}.")
    if doubtful := [metric for metric in past if metric not in failing]:
        sentences.append(f"Past the limit, but within what chance gives among {count}: {named(doubtful)}.")
    if measured and not past:
        sentences.append(f"It is within the limit in each of the {count} judged.")
    if skipped := unmeasured(result.segments_of(model, sample), measured):
        sentences.append(f"Not judged: {skipped}.")
    if not measured:
        return Verdict("not run", " ".join(sentences))
    worst = (failing or measured)[0]
    value = f"{precision.text(worst.value)} in {_segment(worst)}{', within chance' if past and not failing else ''}"
    size = _excess(check, worst.value)
    return Verdict("failed" if failing else "passed", " ".join(sentences), value=value, size=size)


@check_title.register
def _grades_title(check: CheckGrades, say: Phrasing) -> str:
    if say.results.output.kind == "score":
        return f"No grade’s outcomes may be clearly out of order{_on(check.sample)}"
    return f"No grade may fare clearly worse than predicted{_on(check.sample)}"


@run_check.register
def _run_grades(check: CheckGrades, scope: Scope) -> Verdict:
    (result, entries), say = _measured_for(check.sample, None, scope), scope.say
    graded = [(entry, result.grades_of(entry.model, entry.sample)) for entry in entries]
    tests = sum(grade.p_value is not None for entry, grades in graded if not entry.trained_rows for grade in grades)
    verdicts = []
    for entry, grades in graded:
        name = say.model(entry.model)
        if grades and entry.trained_rows:
            verdicts.append(_trained_on(entry, say))
        elif grades:
            verdicts.append(_grades_verdict(grades, tests, f"{name} is judged on {rows_text(entry)}.", say))
        elif check.models:
            verdicts.append(Verdict("not run", f"{name} is on another scale than the grades."))
    return replace(combined(verdicts), limit="0 grades", shown_in=result)


def _grades_verdict(grades: Sequence[GradeTest], tests: int, lead: str, say: Phrasing) -> Verdict:
    """Scores that predict no level are judged by the order of their grades' outcomes."""
    judged = [grade for grade in grades if grade.actual is not None]
    sentences = [lead, *_grade_sentences(grades, say, tests)]
    if any(grade.p_value is not None for grade in grades):
        failing, can_fail = understated(grades, tests), True
    else:
        failing, can_fail = [grade for grade in grades if grade.clearly_out_of_order], len(judged) > 1
        sentences += ["It predicts no mean, so only that order is judged."] if can_fail else []
    if skipped := [f"{isolated(one.grade)} ({counted(one.rows, 'row')})" for one in grades if one not in judged]:
        sentences.append(f"Too few rows to judge: {listing(skipped)}.")
    value = f"{len(failing)} of {counted(len(judged), 'grade')}" if can_fail else ""
    value += f" ({listing((isolated(grade.grade) for grade in failing), 3)})" if failing else ""
    return Verdict("failed" if failing else "passed" if can_fail else "not run", " ".join(sentences), value=value)
