"""The comparison of performance, overall and by segment, band, cutoff and grade."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from reportgen.analyses.evaluation import LEAST_ROWS, Evaluation, Sample, evaluate, outcomes_of, select_counted
from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import InputError, Key
from reportgen.core.numbers import magnitude
from reportgen.engine.tasks import Cost, Deferred
from reportgen.planner.context import Addition, Context, includes, plan_comparison
from reportgen.planner.segments import Segments, among_kept, split
from reportgen.planner.study import Study
from reportgen.schema import performance as records
from reportgen.schema.base import PredictionEstimate
from reportgen.schema.checks import CheckPerformance
from reportgen.schema.fields import ComparisonSpec
from reportgen.schema.performance import LEAST_GROUP, CompareOnEverySample, ComparePerformance, PerformanceResult, Split
from reportgen.schema.records import Decision, Grade
from reportgen.stats import disclosure, metrics
from reportgen.stats.bins import bands, grade_codes
from reportgen.stats.influence import Actuals, Quantile, Statistic, estimate_fields, unpaired_interval, weighted_mean
from reportgen.stats.intervals import ALPHA, Interval, difference
from reportgen.stats.means import effective_size, mean, quantiles, variance
from reportgen.stats.metrics import METRICS, Form, Scored

BANDS = 10
_FALSE_ALARMS = 0.01  # for each kind of finding, over all the tests of a section
# What is large enough to matter. `Actuals.yardstick` says what the first two are shares of.
_MATERIAL_OVERALL = 0.1
_MATERIAL_IN_BAND = 0.25
_MATERIAL_DROP = 0.05  # of what the model gains over a constant
_MOST_CONFUSED_CLASSES = 12
_ROC_POINTS = 40
_OTHER_ODDS = np.array([1 / 4, 1 / 2, 2, 4])  # of an adverse outcome, as multiples of those at the real cutoff
_MOST_DISPERSION = 1.5  # up to this, whole numbers are taken for Poisson counts
# Rows that all have one outcome can be neither ranked nor held to a rate, but each is still hit or missed.
_FOR_EQUAL_OUTCOMES = (
    *("accuracy", "precision", "recall", "specificity", "brier", "log-loss"),
    *("rmse", "mae", "poisson-deviance", "pinball-loss", "expectile-loss", "coverage"),
)


@plan_comparison.register
def _plan_performance(entry: ComparePerformance, context: Context, key: Key) -> Iterator[Deferred[PerformanceResult]]:
    study = context.study
    try:
        yield _plan_section(entry, evaluate(study, *_meant(entry, study), key), context, key)
    except InputError as error:
        if isinstance(entry, CompareOnEverySample) and study.spec.samples and error.key == key:
            error.message += " Without the key sample, this check holds on every sample."
        raise


def default_performance(study: Study) -> list[ComparisonSpec]:
    """For a report without explanations, wherever it can be measured."""
    entry = ComparePerformance(compare="performance", samples=list(study.spec.samples) or None)
    with suppress(InputError):
        evaluate(study, *_meant(entry, study), ())
        return [entry]
    return []


def plan_performance_by_sample(context: Context) -> Addition | None:
    """For the first page: on every sample that allows it, or else on the rows that a `fit` was trained on."""
    study, spec, model = context.study, context.study.spec, context.study.audited.name
    entry, needed = spec.models[model], CompareOnEverySample(compare="performance", models=[model])
    listed = [*(spec.comparisons or ()), *(one for check in spec.checks for one in check.comparisons())]
    has_headline = not entry.fit or entry.holdout or entry.train
    if (has_headline and not spec.samples) or any(includes(one, needed, context) for one in listed):
        return None
    samples: dict[str | None, Sample] = {}
    for sample in _meant(needed, study)[1]:
        with suppress(InputError):  # such as a sample whose outcomes are not known yet
            samples |= evaluate(study, [model], [sample], ()).samples
    if not samples:
        return None
    deferred = _plan_section(needed, Evaluation(samples), context, ())
    return lambda results: results.revised(performance=deferred())


@includes.register
def _performance_includes(entry: ComparePerformance, needed: ComparisonSpec, context: Context) -> bool:
    if not isinstance(needed, ComparePerformance) or Split.of(needed) not in (None, Split.of(entry)):
        return False
    (models, samples), (needed_models, needed_samples) = _meant(entry, context.study), _meant(needed, context.study)
    return set(needed_models) <= set(models) and set(needed_samples) <= set(samples)


def _meant(entry: ComparePerformance, study: Study) -> tuple[list[str], list[str | None]]:
    """Its models and its samples."""
    samples = study.spec.samples if isinstance(entry, CompareOnEverySample) else entry.samples
    return list(dict.fromkeys(entry.models or study.models)), [*dict.fromkeys(samples or ())] or [None]


def _plan_section(
    entry: ComparePerformance, evaluation: Evaluation, context: Context, key: Key
) -> Deferred[PerformanceResult]:
    study, (models, _), segments = context.study, _meant(entry, context.study), {}
    for name, sample in evaluation.samples.items() if entry.by else ():
        # All the sample's rows settle the segments, so that a period whose outcomes are not in yet is there, and empty.
        rows = select_counted(study, name, key)
        segments[name] = among_kept(split(study, rows, entry, key), np.isin(rows.positions, sample.positions))
    decisions = {name: study.decision_of(name) for name in models}
    grades = {name: study.grades_of(name) for name in models}
    call = partial(compare, evaluation, decisions, grades, segments, in_order=bool(entry.samples))
    task = context.tasks.add("metrics", ", ".join(models), Cost("from predictions"), call)
    checks = [check for check in study.spec.checks if isinstance(check, CheckPerformance)]
    checks.sort(key=lambda check: check.by is None)
    checked = [check.metric for check in checks if includes(entry, check.comparisons()[0], context)]
    samples, checked = list(evaluation.samples), list(dict.fromkeys(checked))
    section = partial(PerformanceResult, models=models, output=study.output, samples=samples, split=Split.of(entry))
    is_every = set(samples) >= set(study.spec.samples or [None])
    return lambda: section(every_sample=is_every, checked=checked, **dict(task.result()))


def compare(
    evaluation: Evaluation,
    decisions: Mapping[str, Decision | None],
    grades: Mapping[str, list[Grade]],
    segments: Mapping[str | None, Segments],
    *,
    in_order: bool,
) -> records.Measurements:
    """Decisions and grades are by model, and segments by sample. Samples `in_order` are also set against the first."""
    found = records.Measurements(metrics=[], measurements=[], contrasts=[], sample_changes=[])
    skills: dict[str, dict[str, tuple[str, Statistic]]] = {}
    alpha = _FALSE_ALARMS / ((BANDS + 1) * sum(len(sample.models) for sample in evaluation.samples.values()))
    for name, sample in evaluation.samples.items():
        first = next(iter(sample.models))
        for model, entry in sample.models.items():
            statistics = evaluation.metrics(model, name)
            listed, in_segments = by_segment(evaluation, model, name, segments.get(name, {}))
            found.segments.extend(listed)
            found.metrics.extend(_metrics(statistics, model=model, sample=name, rows=int(entry.measured.sum())))
            found.metrics.extend(in_segments)
            found.measurements.append(_measurement(evaluation, model, name, decisions[model], alpha))
            if grades.get(model):
                (rows,) = evaluation.rows([model], name)
                found.grades.extend(back_test(rows, grades[model], decisions[model], model, name))
            if model != first and (contrast := _contrast(evaluation, model, first, name)):
                found.contrasts.append(contrast)
            skill = _skill_name(entry.scored.form)
            if in_order and name is not None and skill in statistics and not entry.trained_rows:
                skills.setdefault(model, {})[name] = skill, statistics[skill]
    return found.revised(sample_changes=list(_sample_changes(skills)))


def _metrics(statistics: Mapping[str, Statistic], among: int = 0, **place: Any) -> Iterator[records.Metric]:
    """`among` is the number of segments that are measured side by side."""
    for name, statistic in statistics.items():
        kind: Any = records.ErrorMetric if METRICS[name].in_target_units else records.UnitlessMetric
        joint = estimate_fields(statistic, ALPHA / among) if among else None
        yield kind(metric=name, joint=joint, **place, **estimate_fields(statistic))


def by_segment(
    evaluation: Evaluation, model: str, sample: str | None, segments: Segments
) -> tuple[list[records.Segment], list[records.Metric]]:
    """Every segment, with any obstacle to measuring it, and the metrics that its rows allow."""
    entry, listed = evaluation.samples[sample].models[model], []
    for name, positions in segments.items():
        truth = entry.scored.truth[positions[entry.measured[positions]]]
        obstacle: records.Obstacle | None = None
        if len(truth) < LEAST_GROUP:
            obstacle = "few rows" if len(truth) else "no rows"
        elif not np.ptp(truth, axis=0).any():  # such as no claim at all, whose spread says nothing
            obstacle = "one class" if entry.scored.form.classes else "one value"
        listed.append(records.Segment(model=model, sample=sample, segment=name, rows=len(truth), obstacle=obstacle))
    measured = [segment for segment in listed if segment.rows >= LEAST_GROUP]
    found: list[records.Metric] = []
    for segment in measured:
        names = _FOR_EQUAL_OUTCOMES if segment.obstacle else None
        statistics = evaluation.metrics(model, sample, segments[segment.segment], names)
        found += _metrics(statistics, len(measured), **segment.model_dump(exclude={"obstacle"}))
    return listed, found


def _measurement(
    evaluation: Evaluation, model: str, sample: str | None, decision: Decision | None, alpha: float
) -> records.Measurement:
    """What happened against what was predicted, overall and in bands. `alpha` is the level of each band's test."""
    entry, (scored,) = evaluation.samples[sample].models[model], evaluation.rows([model], sample)
    outcomes, predicted = outcomes_of(scored)
    form, weights = scored.form, outcomes.weights
    on_target_scale = form.probabilities or not form.classes
    is_mean = not (form.quantile or form.expectile)
    overall_mean = float(mean(outcomes.values, weights))
    has_lift = is_mean and form.column is not None and overall_mean > 0 and outcomes.values.min() >= 0
    yardstick, errors = outcomes.yardstick(overall_mean), outcomes.values - predicted
    if not is_mean:  # a shift that is small beside the target's spread can still spoil the coverage
        yardstick = min(yardstick, float(np.sqrt(variance(errors, weights))))

    def band(rows: Ints, material: float) -> records.Band:
        mean_prediction = float(mean(predicted[rows], weights[rows]))
        if is_mean:
            actual = outcomes.mean(rows, predicted if on_target_scale else None)
        else:
            actual = _actual_at_level(form, errors, weights, rows, mean_prediction)
        is_large = abs(actual.value - mean_prediction) >= material * yardstick
        return records.Band(
            rows=len(rows),
            share=weights[rows].sum() / weights.sum(),
            predicted=form.sign * mean_prediction,
            actual=PredictionEstimate(**estimate_fields(actual)),
            lift=actual.value / overall_mean if has_lift else None,
            miscalibrated=on_target_scale and is_large and actual.rules_out(mean_prediction, alpha),
        )

    without_score = int(np.isnan(entry.scored.predictions[:, 0]).sum())
    return records.Measurement(
        model=model,
        sample=sample,
        rows=len(predicted),
        without_target=evaluation.samples[sample].without_target,
        without_score=without_score,
        trained_rows=entry.trained_rows,
        left_out=int((~entry.measured).sum()) - without_score,
        overall=band(np.arange(len(predicted)), _MATERIAL_OVERALL),
        bands=[band(rows, _MATERIAL_IN_BAND) for rows in bands(form.sign * predicted, BANDS, weights, LEAST_GROUP)],
        confusion=_confusion(scored, decision),
        roc=_roc_curve(scored),
        cutoffs=_cutoffs(outcomes, form.sign * predicted, decision) if decision and form.column is not None else [],
    )


def _actual_at_level(form: Form, errors: Floats, weights: Floats, rows: Ints, mean_prediction: float) -> Statistic:
    """The band's mean prediction, moved by the quantile or the expectile of its errors that the model aims at."""
    if level := form.quantile:
        values, own_weights = mean_prediction + errors[rows], weights[rows]
        extremes = mean_prediction + errors.min(), mean_prediction + errors.max()
        return Quantile(metrics.quantile(values, own_weights, level), np.zeros(0), values, own_weights, level, extremes)
    assert form.expectile
    own = metrics.expectile(errors[rows], weights[rows], form.expectile)
    # Few rows can miss the tail that sets an expectile, so all the rows give a floor to its error.
    overall = metrics.expectile(errors, weights, form.expectile)
    floor = overall.influence * np.sqrt(effective_size(weights) / effective_size(weights[rows]))
    return Statistic(mean_prediction + own.value, max(own.influence, floor, key=lambda each: float(each @ each)))


def _confusion(scored: Scored, decision: Decision | None) -> records.Confusion | None:
    """None where there is no accuracy, as for a rate, since one row's own rate is mostly chance."""
    form = scored.form
    if not METRICS["accuracy"].applies.test(form):
        return None
    names = predicted_names = list(form.classes)
    if decision is not None and form.column is not None:
        names, predicted_names = ["at the cutoff or above", "below the cutoff"], [decision.above, decision.below]
        predicted_names = predicted_names[:: form.sign]
        if form.classes:
            explained = form.classes[form.column]
            names = [explained, form.classes[1 - form.column] if len(form.classes) == 2 else f"not {explained}"]
    size = len(names)
    if size > _MOST_CONFUSED_CLASSES:
        return None
    actual, predicted = scored.classified()
    cells = actual * size + predicted
    shares = np.bincount(cells, scored.weights, minlength=size**2) / scored.weights.sum()
    rows, shares = np.bincount(cells, minlength=size**2).reshape(size, size), shares.reshape(size, size)
    return records.Confusion(actual=names, predicted=predicted_names, rows=rows.tolist(), shares=shares.tolist())


def _roc_curve(rows: Scored) -> list[tuple[float, float]]:
    """False and true positive rates at the ends of bands, since a point for every row would tell its outcome."""
    if not METRICS["ks"].applies.test(rows.form) or not np.ptp(rows.actual):
        return []
    parts = bands(rows.expected, _ROC_POINTS, rows.weights, disclosure.LEAST_ROWS)[::-1]
    both = np.column_stack([1 - rows.actual, rows.actual]) * rows.weights[:, None]
    totals = np.cumsum([np.zeros(2), *(both[part].sum(axis=0) for part in parts)], axis=0)
    return [(false, true) for false, true in (totals / totals[-1]).tolist()]


def _cutoffs(outcomes: Actuals, predicted: Floats, decision: Decision) -> list[records.Cutoff]:
    """The real cutoff and round ones on both sides of it, from the fewest adverse outcomes to the most."""
    weights = outcomes.weights
    above = float(np.clip(np.average(predicted >= decision.cutoff, weights=weights), 0.01, 0.99))
    odds = _OTHER_ODDS * (1 - above) / above
    points = quantiles(predicted, odds / (1 + odds), weights).tolist()
    gaps = [high - low for low, high in pairwise(sorted({*points, decision.cutoff})) if high - low > 1e-9 * abs(high)]
    digits = -magnitude(min(gaps, default=1) / 2)
    kept: list[records.Cutoff] = []
    for cutoff in [decision.cutoff, *(round(point, digits) for point in points)]:
        is_adverse = decision.revised(cutoff=cutoff).is_adverse(predicted)
        count = int(is_adverse.sum())
        # Two cutoffs that part only a few rows would tell those rows' outcomes.
        if all(abs(count - other.rows) >= disclosure.LEAST_ROWS for other in kept):
            adverse, favourable = (_actual(outcomes, np.flatnonzero(side)) for side in (is_adverse, ~is_adverse))
            share = np.average(is_adverse, weights=weights)
            kept.append(records.Cutoff(cutoff=cutoff, rows=count, share=share, adverse=adverse, favourable=favourable))
    return sorted(kept, key=lambda entry: entry.rows)


def _actual(outcomes: Actuals, rows: Ints) -> PredictionEstimate | None:
    return PredictionEstimate(**estimate_fields(outcomes.mean(rows))) if len(rows) >= LEAST_GROUP else None


def _contrast(evaluation: Evaluation, model: str, against: str, sample: str | None) -> records.Contrast | None:
    """None if they share too few rows."""
    differences = evaluation.differences(model, against, sample)
    if not differences:
        return None
    scored, other = evaluation.rows([model, against], sample)
    place: dict[str, Any] = {"model": model, "sample": sample, "rows": len(scored.truth)}
    found = list(_metrics(differences, **place))
    return records.Contrast(against=against, metrics=found, double_lift=_double_lift(scored, other), **place)


def _double_lift(scored: Scored, against: Scored) -> list[records.DoubleLiftBand]:
    """For rates: what happened in bands of the ratio of the two models' predictions."""
    forms = scored.form, against.form
    if any(not form.rates or form.quantile or form.expectile for form in forms) or (against.predictions <= 0).any():
        return []
    outcomes, predicted = outcomes_of(scored)
    weights, predicted_against = outcomes.weights, against.predictions[:, 0]
    # Rounded, so that a constant ratio is not cut into bands by its rounding errors.
    ratios = np.round(predicted / predicted_against, 6)
    return [
        records.DoubleLiftBand(
            rows=len(rows),
            share=weights[rows].sum() / weights.sum(),
            predicted=np.average(predicted[rows], weights=weights[rows]),
            against=np.average(predicted_against[rows], weights=weights[rows]),
            actual=PredictionEstimate(**estimate_fields(outcomes.mean(rows, predicted_against))),
        )
        for rows in bands(ratios, BANDS, weights, LEAST_GROUP)
    ]


def _skill_name(form: Form) -> str:
    """The metric to follow from sample to sample. A plain error would move with the target's own spread."""
    if form.classes:
        return "auc"
    if form.quantile or form.expectile:
        return "pinball-explained" if form.quantile else "expectile-explained"
    return "deviance-explained" if form.rates else "r2"


def _sample_changes(skills: Mapping[str, Mapping[str, tuple[str, Statistic]]]) -> Iterator[records.SampleChange]:
    """`skills` holds a metric's name and statistic by model, then sample."""
    tests = sum(len(by_sample) - 1 for by_sample in skills.values())
    for model, by_sample in skills.items():
        (first, (name, before)), *later = by_sample.items()
        gain = abs(before.value - 0.5) if name == "auc" else abs(before.value)
        for sample, (_, after) in later:
            change, (low, high) = after.value - before.value, unpaired_interval(after, before)
            _, strict_high = unpaired_interval(after, before, _FALSE_ALARMS / tests)
            fields: dict[str, Any] = {"metric": name, "value": change, "low": low, "high": high}
            dropped = strict_high < 0 and -change >= _MATERIAL_DROP * gain
            yield records.SampleChange(model=model, sample=sample, against=first, dropped=dropped, **fields)


def back_test(
    rows: Scored, grades: Sequence[Grade], decision: Decision | None, model: str, sample: str | None
) -> list[records.GradeTest]:
    """Each grade's mean prediction against what happened in it, and whether the grades are in order."""
    form, (outcomes, rising) = rows.form, outcomes_of(rows)
    predicted = form.sign * rising
    codes = grade_codes(predicted, [grade.start for grade in grades])
    members = {grade.name: np.flatnonzero(codes == code) for code, grade in enumerate(grades)}
    judged = {name: own for name, own in members.items() if len(own) >= LEAST_ROWS}
    predicts_means = METRICS["calibration-slope"].applies.test(form)
    actuals = {name: outcomes.mean(own, predicted if predicts_means else None) for name, own in judged.items()}
    by_risk = [grade.name for grade in sorted(grades, key=lambda grade: form.sign * grade.start)]
    disorder = _out_of_order({name: actuals[name] for name in by_risk if name in actuals})
    dispersion = _dispersion(rows, list(judged.values())) if form.rates and predicts_means else None

    def tested(name: str, own: Ints) -> records.GradeTest:
        share = outcomes.weights[own].sum() / outcomes.weights.sum()
        record = records.GradeTest(model=model, sample=sample, grade=name, rows=len(own), share=share)
        if name not in judged:
            return record
        p_value = _p_value(rows.at(own), dispersion) if predicts_means else None
        if p_value is not None and decision and decision.adverse == "below":
            p_value = 1 - p_value
        low, high = actuals[name].interval()
        level = mean(predicted[own], outcomes.weights[own])
        figures = {"predicted": level, "actual": actuals[name].value, "low": low, "high": high, "p_value": p_value}
        return record.revised(**figures, **disorder.get(name, {}))

    return [tested(name, own) for name, own in members.items()]


def _p_value(rows: Scored, dispersion: float | None) -> float:
    """Small where the outcomes lie above the predictions. It is Jeffreys' posterior chance that they lie below.

    For d events in n rows that is the distribution function of Beta(d + ½, n − d + ½) at the mean prediction, and for
    a rate that of Gamma(d + ½) at the expected count. Weights scale these to counts that are as precise. Any other
    target gets Student's test of the errors.
    """
    weights, total = rows.weights, rows.weights.sum()
    actual, expected = float(weights @ rows.actual), float(weights @ rows.expected)
    if rows.form.classes:
        size = effective_size(weights)
        events = size * min(actual / total, 1)
        return float(special.betainc(events + 0.5, size - events + 0.5, np.clip(expected / total, 0, 1)))
    if dispersion is not None and expected > 0:
        event = dispersion * float(weights**2 @ np.abs(rows.expected)) / expected
        return float(special.gammainc(actual / event + 0.5, expected / event))
    error = weighted_mean(rows.actual - rows.expected, weights)
    if np.allclose(rows.actual, rows.expected, rtol=1e-9, atol=0):
        return 0.5
    if not error.standard_error:
        return float(error.value < 0)
    return float(special.stdtr(error.degrees_of_freedom, -error.value / error.standard_error))


def _dispersion(rows: Scored, members: list[Ints]) -> float | None:
    """The totals' variance over their mean, about each grade's own level: 1 for counts, and more for amounts."""
    if rows.actual.min() < 0 or rows.expected.min() <= 0:
        return None
    squares = total = 0.0
    for own in members:
        actual, expected = rows.actual[own], rows.expected[own]
        squares += float(((actual - expected * actual.sum() / expected.sum()) ** 2).sum())
        total += float(actual.sum())
    is_count = squares <= _MOST_DISPERSION * total and not (rows.actual % 1).any()
    return 1.0 if is_count else squares / total if squares else None


def _out_of_order(actuals: Mapping[str, Statistic]) -> dict[str, dict[str, Any]]:
    """`actuals` should rise. A grade is out of order below the one before it, or clearly below any earlier one."""
    names = list(actuals)
    alpha = 2 * ALPHA / max(len(names) * (len(names) - 1), 1)
    strict = {name: Interval(actual.value, *actual.interval(alpha)) for name, actual in actuals.items()}
    found: dict[str, dict[str, Any]] = {}
    for place, (before, name) in enumerate(pairwise(names), 1):
        clear = [other for other in names[:place] if difference(strict[name], strict[other]).high < 0]
        if clear or actuals[name].value < actuals[before].value - 1e-12 * abs(actuals[before].value):
            found[name] = {"out_of_order_with": (clear or [before])[-1], "clearly_out_of_order": bool(clear)}
    return found
