"""The comparison of performance, and then each model's headline metrics."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from reportgen.analyses.breakdown import back_test, by_segment, metric_records, other_cutoffs, roc_curve
from reportgen.analyses.evaluation import (
    Evaluation,
    evaluate,
    outcomes_of,
    scored_rows,
    seen_in_training,
    segments_in,
    select_counted,
    with_target,
)
from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import InputError, Key
from reportgen.core.numbers import counted
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods.calibration import BANDS, Actuals
from reportgen.methods.profiles import predict_all
from reportgen.models.model import Model
from reportgen.planner.context import Addition, Context, includes, plan_comparison
from reportgen.planner.segments import Segments
from reportgen.schema.base import PredictionEstimate, Record
from reportgen.schema.checks import CheckPerformance
from reportgen.schema.fields import ComparisonSpec
from reportgen.schema.performance import (
    LEAST_GROUP,
    Band,
    CompareOnEverySample,
    ComparePerformance,
    Confusion,
    Contrast,
    DoubleLiftBand,
    GradeTest,
    Measurement,
    Measurements,
    Metric,
    PerformanceResult,
    SampleChange,
    Segment,
    Split,
)
from reportgen.schema.records import Decision, Grade, Metrics, Performance
from reportgen.schema.results import Results
from reportgen.stats import metrics, sampling
from reportgen.stats.bins import bands
from reportgen.stats.influence import Quantile, Statistic, estimate_fields, unpaired_interval
from reportgen.stats.means import effective_size
from reportgen.stats.metrics import METRICS, Form, Scored, measure

_FALSE_ALARMS = 0.01  # for each kind of finding, over all the tests of a section
# What is large enough to matter. `_yardstick` says what the first two are shares of.
_MATERIAL_OVERALL = 0.1
_MATERIAL_IN_BAND = 0.25
_MATERIAL_DROP = 0.05  # of what the model gains over a constant
_MOST_CONFUSED_CLASSES = 12
_HEADLINE_ROWS = 20_000


@plan_comparison.register
def _plan_performance(entry: ComparePerformance, context: Context, key: Key) -> Iterator[Deferred[PerformanceResult]]:
    try:
        yield _plan_comparison(entry, _models_meant(entry, context), _samples_meant(entry, context), context, key)
    except InputError as error:
        if isinstance(entry, CompareOnEverySample) and context.study.spec.samples and error.key == key:
            error.message += " Without the key sample, this check holds on every sample."
        raise


def default_performance(context: Context) -> list[ComparisonSpec]:
    """For a report without explanations, wherever it can be measured."""
    entry = ComparePerformance(compare="performance", samples=list(context.study.spec.samples) or None)
    try:
        evaluate(context.study, _models_meant(entry, context), _samples_meant(entry, context), ())
    except InputError:
        return []
    return [entry]


def plan_performance_by_sample(context: Context) -> Addition | None:
    """For the first page: on every sample that allows it, or else on the rows that a `fit` was trained on."""
    spec, model = context.study.spec, context.study.audited.name
    entry, needed = spec.models[model], CompareOnEverySample(compare="performance", models=[model])
    listed = [*(spec.comparisons or ()), *(one for check in spec.checks for one in check.comparisons())]
    has_headline = not entry.fit or entry.holdout or entry.train
    if (has_headline and not spec.samples) or any(includes(one, needed, context) for one in listed):
        return None
    samples = []
    for sample in _samples_meant(needed, context):
        with suppress(InputError):  # such as a sample whose outcomes are not known yet
            evaluate(context.study, [model], [sample], ())
            samples.append(sample)
    if not samples:
        return None
    deferred = _plan_comparison(needed, [model], samples, context, ())
    return lambda results: results.revised(performance=deferred())


@includes.register
def _performance_includes(entry: ComparePerformance, needed: ComparisonSpec, context: Context) -> bool:
    if not isinstance(needed, ComparePerformance) or Split.of(needed) not in (None, Split.of(entry)):
        return False
    has_models = set(_models_meant(needed, context)) <= set(_models_meant(entry, context))
    return has_models and set(_samples_meant(needed, context)) <= set(_samples_meant(entry, context))


def _models_meant(entry: ComparePerformance, context: Context) -> list[str]:
    return list(dict.fromkeys(entry.models or context.study.models))


def _samples_meant(entry: ComparePerformance, context: Context) -> list[str | None]:
    names = context.study.spec.samples if isinstance(entry, CompareOnEverySample) else entry.samples
    return [*dict.fromkeys(names or ())] or [None]


def _plan_comparison(
    entry: ComparePerformance, models: list[str], samples: list[str | None], context: Context, key: Key
) -> Deferred[PerformanceResult]:
    study, split = context.study, Split.of(entry)
    evaluation = evaluate(study, models, samples, key)
    call = partial(
        compare,
        evaluation,
        {name: study.decision_of(name) for name in models},
        in_order=bool(entry.samples),
        grades={name: study.grades_of(name) for name in models},
        segments={sample: segments_in(study, evaluation, sample, entry, key) for sample in samples if split},
    )
    task = context.tasks.add("metrics", ", ".join(models), Cost("from predictions"), call)
    checks = [check for check in study.spec.checks if isinstance(check, CheckPerformance)]
    checks.sort(key=lambda check: check.by is None)
    checked = [check.metric for check in checks if includes(entry, check.comparisons()[0], context)]
    return lambda: PerformanceResult(
        models=models,
        output=study.output,
        samples=samples,
        every_sample=set(samples) >= set(study.spec.samples or [None]),
        split=split,
        checked=list(dict.fromkeys(checked)),
        **dict(task.result()),
    )


def compare(
    evaluation: Evaluation,
    decisions: Mapping[str, Decision | None],
    *,
    in_order: bool,
    grades: Mapping[str, list[Grade]] = MappingProxyType({}),
    segments: Mapping[str | None, Segments] = MappingProxyType({}),
) -> Measurements:
    """Decisions and grades are by model, and segments by sample. Samples `in_order` are also set against the first."""
    records: list[Metric] = []
    listed: list[Segment] = []
    tests: list[GradeTest] = []
    measurements, contrasts = [], []
    skills: dict[str, dict[str, tuple[str, Statistic]]] = {}
    alpha = _FALSE_ALARMS / ((BANDS + 1) * sum(len(sample.models) for sample in evaluation.samples.values()))
    for name, sample in evaluation.samples.items():
        first = next(iter(sample.models))
        for model, entry in sample.models.items():
            statistics = evaluation.metrics(model, name)
            records += metric_records(statistics, model=model, sample=name, rows=int(entry.measured.sum()))
            own_segments, in_segments = by_segment(evaluation, model, name, segments.get(name, {}))
            listed += own_segments
            records += in_segments
            if grades.get(model):
                tests += back_test(evaluation.rows([model], name)[0], grades[model], decisions[model], model, name)
            measurements.append(_measurement(evaluation, model, name, decisions[model], alpha))
            skill = _skill_name(entry.scored.form)
            if in_order and name is not None and skill in statistics and not entry.trained_rows:
                skills.setdefault(model, {})[name] = skill, statistics[skill]
            if model != first and (contrast := _contrast(evaluation, model, first, name)):
                contrasts.append(contrast)
    return Measurements(
        metrics=records,
        measurements=measurements,
        contrasts=contrasts,
        sample_changes=_sample_changes(skills),
        segments=listed,
        grades=tests,
    )


def _measurement(
    evaluation: Evaluation, model: str, sample: str | None, decision: Decision | None, alpha: float
) -> Measurement:
    """What happened against what was predicted, overall and in bands. `alpha` is the level of each band's test."""
    entry, (scored,) = evaluation.samples[sample].models[model], evaluation.rows([model], sample)
    outcomes, predicted = outcomes_of(scored)
    form, weights = scored.form, outcomes.weights
    on_target_scale = form.probabilities or not form.classes
    is_mean = not (form.quantile or form.expectile)
    overall_mean = float(np.average(outcomes.values, weights=weights))
    has_lift = is_mean and form.column is not None and overall_mean > 0 and outcomes.values.min() >= 0
    yardstick = _yardstick(outcomes, overall_mean)
    errors = outcomes.values - predicted
    if not is_mean:  # a shift that is small beside the target's spread can still spoil the coverage
        yardstick = min(yardstick, float(np.sqrt(np.cov(errors, aweights=weights, ddof=0))))

    def band(rows: Ints, material: float) -> Band:
        mean_prediction = float(np.average(predicted[rows], weights=weights[rows]))
        if form.quantile:
            actual = _actual_quantile(errors, weights, rows, form.quantile, mean_prediction)
        elif form.expectile:
            actual = _actual_expectile(errors, weights, rows, form.expectile, mean_prediction)
        else:
            actual = outcomes.mean(rows, predicted if on_target_scale else None)
        is_large = abs(actual.value - mean_prediction) >= material * yardstick
        return Band(
            rows=len(rows),
            share=weights[rows].sum() / weights.sum(),
            predicted=form.sign * mean_prediction,
            actual=PredictionEstimate(**estimate_fields(actual)),
            lift=actual.value / overall_mean if has_lift else None,
            miscalibrated=on_target_scale and is_large and actual.rules_out(mean_prediction, alpha),
        )

    return Measurement(
        model=model,
        sample=sample,
        rows=len(predicted),
        without_target=evaluation.samples[sample].without_target,
        without_score=entry.without_score,
        trained_rows=entry.trained_rows,
        left_out=int((~entry.measured).sum()) - entry.without_score,
        overall=band(np.arange(len(predicted)), _MATERIAL_OVERALL),
        bands=[band(rows, _MATERIAL_IN_BAND) for rows in bands(form.sign * predicted, BANDS, weights, LEAST_GROUP)],
        confusion=_confusion(scored, decision),
        roc=roc_curve(scored),
        cutoffs=other_cutoffs(scored, decision),
    )


def _actual_quantile(errors: Floats, weights: Floats, rows: Ints, level: float, mean_prediction: float) -> Statistic:
    """The band's mean prediction, moved by as much as would give the band the right coverage."""
    values = mean_prediction + errors[rows]
    value = metrics.quantile(values, weights[rows], level)
    extremes = mean_prediction + errors.min(), mean_prediction + errors.max()
    return Quantile(value, np.zeros(0), values, weights[rows], level, extremes)


def _actual_expectile(errors: Floats, weights: Floats, rows: Ints, level: float, mean_prediction: float) -> Statistic:
    """The same for an expectile. Few rows can miss the tail that sets it, so all the rows give a floor to its error."""
    own, overall = metrics.expectile(errors[rows], weights[rows], level), metrics.expectile(errors, weights, level)
    floor = overall.influence * np.sqrt(effective_size(weights) / effective_size(weights[rows]))
    return Statistic(mean_prediction + own.value, max(own.influence, floor, key=lambda each: float(each @ each)))


def _yardstick(outcomes: Actuals, mean: float) -> float:
    """The share of the rarer outcome, the overall rate, or the smaller of a plain target's spread and its mean."""
    if outcomes.kind == "indicator":
        return min(mean, 1 - mean)
    if outcomes.kind == "rate":
        return abs(mean)
    spread = float(np.sqrt(np.average((outcomes.values - mean) ** 2, weights=outcomes.weights)))
    return min(spread, mean) if outcomes.values.min() >= 0 else spread


def _confusion(scored: Scored, decision: Decision | None) -> Confusion | None:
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
    return Confusion(
        actual=names,
        predicted=predicted_names,
        rows=np.bincount(cells, minlength=size**2).reshape(size, size).tolist(),
        shares=shares.reshape(size, size).tolist(),
    )


def _contrast(evaluation: Evaluation, model: str, against: str, sample: str | None) -> Contrast | None:
    """None if they share too few rows."""
    differences = evaluation.differences(model, against, sample)
    if not differences:
        return None
    scored, other = evaluation.rows([model, against], sample)
    return Contrast(
        model=model,
        against=against,
        sample=sample,
        rows=len(scored.truth),
        metrics=list(metric_records(differences, model=model, sample=sample, rows=len(scored.truth))),
        double_lift=_double_lift(scored, other),
    )


def _double_lift(scored: Scored, against: Scored) -> list[DoubleLiftBand]:
    """For rates: what happened in bands of the ratio of the two models' predictions."""
    forms = scored.form, against.form
    if any(not form.rates or form.quantile or form.expectile for form in forms) or (against.predictions <= 0).any():
        return []
    outcomes, predicted = outcomes_of(scored)
    weights, predicted_against = outcomes.weights, against.predictions[:, 0]
    # Rounded, so that a constant ratio is not cut into bands by its rounding errors.
    ratios = np.round(predicted / predicted_against, 6)
    return [
        DoubleLiftBand(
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


def _sample_changes(skills: Mapping[str, Mapping[str, tuple[str, Statistic]]]) -> list[SampleChange]:
    """`skills` holds a metric's name and statistic by model, then sample."""
    changes = []
    tests = sum(len(by_sample) - 1 for by_sample in skills.values())
    for model, by_sample in skills.items():
        first, *later = by_sample
        name, before = by_sample[first]
        gain = abs(before.value - 0.5) if name == "auc" else abs(before.value)
        for sample in later:
            after = by_sample[sample][1]
            low, high = unpaired_interval(after, before)
            _, strict_high = unpaired_interval(after, before, _FALSE_ALARMS / tests)
            change = after.value - before.value
            fields: dict[str, Any] = {"metric": name, "value": change, "low": low, "high": high}
            dropped = strict_high < 0 and -change >= _MATERIAL_DROP * gain
            changes.append(SampleChange(model=model, sample=sample, against=first, dropped=dropped, **fields))
    return changes


def plan_headline_performance(context: Context) -> Addition:
    """A few metrics for each model, beside those of a constant, on rows that it was not trained on."""
    planned = {name: _plan_headline(context, model) for name, model in context.study.models.items()}

    def add(results: Results) -> Results:
        measured = {name: deferred() for name, deferred in planned.items() if deferred}
        return results.revised(models=[model.revised(performance=measured.get(model.name)) for model in results.models])

    return add


def _plan_headline(context: Context, model: Model) -> Deferred[Performance] | None:
    study = context.study
    selected = study.with_scores([model.name], select_counted(study, None, ("data",)))
    known = with_target(study, [model.name], selected)
    if known is None:
        return None
    seen = seen_in_training(study, model, selected)
    candidates = selected.at(known & (True if seen is None else ~seen)).positions
    if not len(candidates):
        return None
    drawn = sampling.sample(len(candidates), _HEADLINE_ROWS, study.spec.seed, "performance")
    selected = replace(selected, positions=candidates[drawn])
    described = "of the data; the model may have been trained on them" if seen is None else "held out from training"
    measured_on = f"{counted(len(candidates), 'row')} {described}"
    if len(drawn) < len(candidates):
        measured_on = f"{len(drawn):,} of the {measured_on}"

    decision = study.decision_of(model.name)
    unpredicted = scored_rows(study, model, selected, np.empty((0, len(model.outputs))))
    form = unpredicted.form if len(model.outputs) == 2 else replace(unpredicted.form, cutoff=None)
    call = partial(predict_and_measure, model, selected.frame[list(model.columns)], replace(unpredicted, form=form))
    task = context.tasks.add("performance", model.name, Cost("predict", len(drawn)), call, models=[model])
    return lambda: Performance(
        rows=len(drawn),
        measured_on=measured_on,
        held_out=None if seen is None else True,
        metrics=task.result().model,
        constant=task.result().constant,
        cutoff=decision.cutoff if decision and form.cutoff is not None else None,
    )


class MeasuredHeadline(Record):
    model: Metrics
    constant: Metrics


def predict_and_measure(model: Model, rows: pd.DataFrame, unpredicted: Scored) -> MeasuredHeadline:
    headings = _headings(unpredicted.form)

    def values(scored: Scored) -> Any:
        found = measure(scored, headings.keys() - {"auc"})
        # The mean over all classes, so that ties which rounding breaks in one column do not hang on `output.class`.
        found |= measure(replace(scored, form=replace(scored.form, column=None)), ["auc"])
        return {heading: found[name].value for name, heading in headings.items() if name in found}

    scored = replace(unpredicted, predictions=model.sign * predict_all(model, rows))
    return MeasuredHeadline(model=values(scored), constant=values(scored.constant))


def _headings(form: Form) -> dict[str, str]:
    """The few metrics that the headline holds, each with its key in the record."""
    if form.classes:
        return {"accuracy": "Accuracy", "auc": "AUC", "brier": "Brier score"}
    if form.quantile:
        return {"mae": "MAE", "pinball-loss": "Pinball loss", "coverage": "Coverage"}
    if form.expectile:
        return {"expectile-loss": "Expectile loss"}
    of_rates = {"poisson-deviance": "Poisson deviance", "actual-over-expected": "Actual / expected"}
    return {"rmse": "RMSE", "mae": "MAE", "r2": "R²"} | (of_rates if form.rates else {})
