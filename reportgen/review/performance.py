"""What the comparisons of performance and of a challenger show, and the checks on them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from reportgen.core.numbers import counted, listing, number, percent
from reportgen.review.breakdown import (
    exact_text,
    excess,
    grade_sentences,
    grades_verdict,
    is_clearly_worse,
    segments_verdict,
    split_text,
    worst_segment_sentence,
)
from reportgen.review.rules import Scope, UnmeasuredError, Verdict, check_title, combined, exceeds, run_check
from reportgen.review.wording import Phrasing, Precision, heading, isolated, summarised, with_interval
from reportgen.schema.checks import CheckGrades, CheckPerformance, CheckSwaps
from reportgen.schema.performance import (
    ChallengerResult,
    Contrast,
    ErrorMetric,
    GroupName,
    Measurement,
    Metric,
    PerformanceResult,
    Split,
    Swaps,
)
from reportgen.schema.records import ModelRecord
from reportgen.schema.results import Results
from reportgen.stats.metrics import METRICS

_NEGLIGIBLE = 1e-6  # of a metric; single precision moves it by about as much

# They stand beside the ROC curve. Another cutoff trades one for another, so they call no model better.
OF_THE_CLASS = ("recall", "specificity", "precision", "average-precision")
# For a table of segments: how well it ranks, whether its level is right, and what happens at the cutoff.
_BY_SEGMENT = ("coverage", "actual-over-expected", "ks", "recall", "precision", "mae")
_MOST_BY_SEGMENT = 5


def leading_metric(result: PerformanceResult, results: Results) -> str:
    """The one that the summary speaks of, and that models are told apart by."""
    own = result.metrics_of(result.models[0], result.samples[-1])
    if tilted := [name for name in ("pinball-loss", "expectile-loss") if name in own]:
        return tilted[0]
    preferred = ["auc", "poisson-deviance"] if results.data.exposure else ["auc"]
    for name in preferred:
        if all(name in result.metrics_of(model, result.samples[-1]) for model in result.models):
            return name
    return "rmse"


def shown_metrics(result: PerformanceResult, say: Phrasing) -> list[str]:
    """A deviance is only looked for with rates and factors. For counts of events, MAE and R² mislead."""
    shown: set[str] = {metric.metric for metric in result.metrics} - set(OF_THE_CLASS)
    if not (say.results.data.exposure or say.in_factors):
        shown -= {"poisson-deviance", "deviance-explained"}
    if leading_metric(result, say.results) == "poisson-deviance":
        shown -= {"mae", "r2"}
    if all(aim_text(say.results.model_named[model]) != "mean" for model in result.models):
        shown -= {"poisson-deviance", "deviance-explained", "rmse", "r2", "actual-over-expected"}
    shown |= {metric.metric for metric in result.metrics if metric.metric in result.checked}
    return [name for name in METRICS if name in shown]


def segment_metrics(result: PerformanceResult, say: Phrasing) -> list[str]:
    """Those that checks hold come first, and then those by which a segment is clearly worse than the whole."""
    model, sample = result.models[0], result.samples[-1]
    whole, shown = result.metrics_of(model, sample), [*shown_metrics(result, say), *OF_THE_CLASS]
    leading = leading_metric(result, say.results)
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
    holders = [other for other in results_in(results) if all(grade in other.grades for grade in result.grades)]
    holders.sort(key=lambda other: other.split is not None)
    return bool(result.grades) and (result.split is None or holders[0].identity() == result.identity())


@heading.register
def _performance_heading(result: PerformanceResult, say: Phrasing) -> str:
    return f"Performance by {split_text(result.split, say)}" if result.split else "Performance"


@summarised.register
def _summarise_performance(result: PerformanceResult, say: Phrasing) -> PerformanceResult:
    model, sample, name = result.models[0], result.samples[-1], leading_metric(result, say.results)
    sentence = (
        f"On {rows_text(result.measurement(model, sample))}, the {METRICS[name].label} of {say.model(model)} is "
        f"{with_interval(result.metrics_of(model, sample)[name])}"
    )
    sentences = [sentence + _change_clause(result, model, sample) + "."]
    if result.split:
        sentences.append(worst_segment_sentence(result, segment_metrics(result, say)[0], say))
    if tells_of_grades(result, say.results):
        sentences += grade_sentences(result.grades_of(model, sample), say)
    if not result.split:
        sentences += [_verdict(result, each, name, say) for each in result.contrasts if each.sample == sample]
    return result.revised(summary=" ".join(sentences))


def _change_clause(result: PerformanceResult, model: str, sample: str | None) -> str:
    for change in result.sample_changes:
        if (change.model, change.sample) == (model, sample):
            before, after = (result.metrics_of(model, name)[change.metric] for name in (change.against, sample))
            precision = Precision.of([before, after])
            clause = f". Its {METRICS[change.metric].label} goes from {precision.text(before.value)} on "
            clause += f"{isolated(change.against)} to {precision.text(after.value)}"
            return clause + (", a change that could be chance" if change.covers(0) else ", a clear change")
    return ""


def _verdict(result: PerformanceResult, contrast: Contrast, name: str, say: Phrasing) -> str:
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
    negligible = max(_NEGLIGIBLE * abs(own.value), rounding if isinstance(own, ErrorMetric) else _NEGLIGIBLE)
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


def actual_meaning(output: str | None, say: Phrasing) -> str:
    data = say.results.data
    target = isolated(data.target_label or "")
    if output is None:
        return "Predicted is for each row’s leading class, and Actual is how often that class was right."
    if say.results.output.kind != "value":
        return f"Actual is the share of {say.weight_name} whose {target} is {isolated(output)}."
    if data.exposure:
        return f"Actual is {target} per unit of exposure."
    return f"Actual is the mean of {target}."


def cutoffs_text(models: Sequence[str], say: Phrasing) -> str:
    """To follow "at", where the spec has a decision."""
    results = say.results
    assert results.decision is not None
    text = f"the cutoff of {number(results.decision.cutoff, 12, trim=True)}"
    for model in (results.model_named[name] for name in models if results.model_named[name].own_scale):
        own = "has no cutoff" if model.cutoff is None else f"has its own, {number(model.cutoff, 12, trim=True)}"
        text += f"; {say.model(model.name)} is on another scale and {own}"
    return text


def results_in(results: Results) -> list[PerformanceResult]:
    return [comparison for comparison in results.comparisons if isinstance(comparison, PerformanceResult)]


def group_label(result: ChallengerResult, name: GroupName, say: Phrasing) -> str:
    challenger, decision = say.model(result.model), say.results.decision
    if decision is None:
        return f"{challenger} furthest {'above' if name == 'higher' else 'below'}"
    adverse = isolated(decision.adverse_outcome)
    favourable = isolated(decision.below if decision.adverse == "above" else decision.above)
    labels = {
        "to_adverse": f"{favourable} becomes {adverse}",
        "from_adverse": f"{adverse} becomes {favourable}",
        "both_adverse": f"{adverse} by both",
        "neither_adverse": f"{favourable} by both",
    }
    return labels[name]


@heading.register
def _challenger_heading(result: ChallengerResult, say: Phrasing) -> str:
    return f"{say.model(result.model)} in place of {say.model(result.models[0])}"


@summarised.register
def _summarise_challenger(result: ChallengerResult, say: Phrasing) -> ChallengerResult:
    sentences = [_swaps_sentence(result, result.swaps, say) if result.swaps else _sizes_sentence(result, say)]
    sentences += [_moves_sentence(result, say), _challenger_verdict(result, say), _drivers_sentence(result, say)]
    return result.revised(summary=" ".join(filter(None, sentences)))


def _swaps_sentence(result: ChallengerResult, swaps: Swaps, say: Phrasing) -> str:
    challenger, swapped = say.model(result.model), swaps.to_adverse + swaps.from_adverse
    if not swapped:
        return f"{challenger} changes none of the {counted(result.rows, 'decision')}."
    share = percent(swaps.share.value) + ("" if say.weight_name == "rows" else f" of the {say.weight_name}")
    return (
        f"{challenger} changes {swapped:,} of the {counted(result.rows, 'decision')} ({share}): "
        f"{group_label(result, 'to_adverse', say)} for {swaps.to_adverse:,}, and "
        f"{group_label(result, 'from_adverse', say)} for {swaps.from_adverse:,}."
    )


def _moves_sentence(result: ChallengerResult, say: Phrasing) -> str:
    if not result.grade_moves:
        return ""
    steps = [(abs(to - start), rows) for start, line in enumerate(result.grade_moves) for to, rows in enumerate(line)]
    moved, far = (sum(rows for step, rows in steps if step > least) for least in (0, 1))
    if not moved:
        return "Every row keeps its grade."
    further = f", and for {far:,} by more than one" if far else ""
    return f"The grade changes for {moved:,} of the {counted(result.rows, 'row')}{further}."


def _sizes_sentence(result: ChallengerResult, say: Phrasing) -> str:
    assert result.sizes is not None
    if not any(group.rows for group in result.groups):
        return f"The two models predict the same for all {counted(result.rows, 'row')}."
    return (
        f"Over {counted(result.rows, 'row')}, the two models’ {'log-odds' if say.in_log_odds else 'predictions'} "
        f"differ by at most {say.size(result.sizes.median_absolute)} for half of the {say.weight_name}, "
        f"and by at most {say.size(result.sizes.high_absolute)} for 95%."
    )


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
    winners = {name: outcome.borne_out for name, outcome in outcomes.items() if outcome.borne_out}
    if winners:
        clauses = (f"{say.model(winner)} for “{group_label(result, name, say)}”" for name, winner in winners.items())
        return f"What happened bears out {listing(clauses)}{proviso}."
    advantage, decision = result.swap_advantage, say.results.decision
    if advantage and decision and not advantage.covers(0):
        class_is_adverse = (decision.adverse == "above") != (say.results.models[0].ranking == "descending")
        is_better = (advantage.value > 0) == class_is_adverse
        return (
            f"The exchange is for the {'better' if is_better else 'worse'}: Actual for the first group less that "
            f"for the second is {with_interval(advantage, signed=True)}{proviso}."
        )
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


@check_title.register
def _swaps_title(check: CheckSwaps, say: Phrasing) -> str:
    where = f" on {isolated(check.sample)}" if check.sample else ""
    return f"The models may differ on at most {number(100 * check.max, 10, trim=True)}% of decisions{where}"


@run_check.register
def _run_swaps(check: CheckSwaps, scope: Scope) -> Verdict:
    say = scope.say
    results = {
        result.model: result
        for result in scope.results.comparisons
        if isinstance(result, ChallengerResult) and result.sample == check.sample and result.model in scope.models
    }
    if not results:
        raise UnmeasuredError
    verdicts = []
    for result in results.values():
        if result.swaps is None:
            return Verdict("not run", "The spec has no decision.")
        share = result.swaps.share
        percentages = [100 * value for value in (share.value, share.low, share.high)]
        value, low, high = map(Precision(1).apart_from(100 * check.max, percentages).text, percentages)
        sentence = (
            f"{say.model(result.model)} changes {result.swaps.to_adverse + result.swaps.from_adverse:,} of "
            f"{counted(result.rows, 'decision')}: {value}% ({low}% to {high}%)"
        )
        if say.weight_name != "rows":
            sentence += f" of the {say.weight_name}"
        if failed := exceeds(share.value, check.max):
            sentence += ", which is too many"
        if share.low < check.max < share.high:
            sentence += "; the limit lies inside the interval, so other rows could give another answer"
        verdicts.append(Verdict("failed" if failed else "passed", f"{sentence}.", value=f"{value}%", shown_in=result))
    return _as_one(verdicts, f"at most {number(100 * check.max, 10, trim=True)}%")


def _as_one(verdicts: Sequence[Verdict], limit: str) -> Verdict:
    """With the value and the section of the first that settles the status."""
    verdict = combined(verdicts)
    settling = next(each for each in verdicts if each.status == verdict.status)
    return replace(settling, message=verdict.message, limit=limit)


def _limits_text(check: CheckPerformance) -> str:
    limits = {"at least": check.min, "at most": check.max}
    return " and ".join(f"{words} {exact_text(limit)}" for words, limit in limits.items() if limit is not None)


@check_title.register
def _performance_title(check: CheckPerformance, say: Phrasing) -> str:
    where, split = f" on {isolated(check.sample)}" if check.sample else "", Split.of(check)
    within = f", also by {split_text(split, say)}" if split else ""
    return f"{METRICS[check.metric].heading}{where} must be {_limits_text(check)}{within}"


def _measured_for(sample: str | None, split: Split | None, scope: Scope) -> tuple[PerformanceResult, list[Measurement]]:
    """The section that a check reads, and what it judges there."""
    fitting = [
        result
        for result in results_in(scope.results)
        if (sample in result.samples if sample else result.every_sample)
        and set(scope.models) <= set(result.models)
        and split in (None, result.split)
    ]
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

    def worst(entry: Measurement) -> float:
        own = result.in_segments(entry.model, entry.sample, check.metric) if check.by else []
        return max((excess(check, metric.value) for metric in own), default=-math.inf)

    verdicts = []
    for entry in sorted(entries, key=worst, reverse=True):
        if entry.trained_rows:
            verdicts.append(_trained_on(entry, scope.say))
            continue
        verdict = _held_to_limits(check, result, entry, scope.say)
        if check.by:
            parts = segments_verdict(check, result, entry.model, entry.sample, scope.say)
            verdict = replace(combined([parts, verdict]), message=f"{verdict.message} {parts.message}")
        verdicts.append(verdict)
    return replace(_as_one(verdicts, _limits_text(check)), shown_in=result)


@check_title.register
def _grades_title(check: CheckGrades, say: Phrasing) -> str:
    where = f" on {isolated(check.sample)}" if check.sample else ""
    if say.results.output.kind == "score":
        return f"No grade’s outcomes may be clearly out of order{where}"
    return f"No grade may fare clearly worse than predicted{where}"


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
            verdicts.append(grades_verdict(grades, tests, f"{name} is judged on {rows_text(entry)}.", say))
        elif check.models:
            verdicts.append(Verdict("not run", f"{name} is on another scale than the grades."))
    return replace(_as_one(verdicts, "chance"), shown_in=result)


def _held_to_limits(check: CheckPerformance, result: PerformanceResult, entry: Measurement, say: Phrasing) -> Verdict:
    """For one model on one sample."""
    name, metric = say.model(entry.model), result.metrics_of(entry.model, entry.sample).get(check.metric)
    if metric is None:
        return Verdict("not run", f"{name} has none, as it is for {METRICS[check.metric].applies.text}.")
    limits = [limit for limit in (check.min, check.max) if limit is not None]
    precision = Precision.of([metric])
    for limit in limits:
        precision = precision.apart_from(limit, [metric.value, metric.low, metric.high])
    sentence = f"{name} has {precision.with_interval(metric)} on {rows_text(entry)}"
    too_low = check.min is not None and exceeds(check.min, metric.value)
    too_high = check.max is not None and exceeds(metric.value, check.max)
    if too_low or too_high:
        sentence += f", which is too {'low' if too_low else 'high'}"
    if any(metric.low < limit < metric.high for limit in limits):
        sentence += "; the limit lies inside the interval, so other rows could give another answer"
    return Verdict("failed" if too_low or too_high else "passed", f"{sentence}.", value=precision.text(metric.value))
