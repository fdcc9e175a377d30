"""Measures models on samples, from their predictions alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from reportgen.analyses.performance.comparison.metrics import METRICS, ErrorName
from reportgen.analyses.performance.comparison.records import (
    LEAST_GROUP,
    Band,
    Confusion,
    Contrast,
    DoubleLiftBand,
    ErrorMetric,
    Measured,
    Measurement,
    Metric,
    SampleChange,
    UnitlessMetric,
)
from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods import scoring
from reportgen.methods.calibration import BANDS, Outcomes, split_into_bands
from reportgen.methods.influence import Statistic, estimate_fields, paired_difference, unpaired_interval
from reportgen.results.estimates import PredictionEstimate
from reportgen.results.models import Decision

LEAST_ROWS = 10
_FALSE_ALARMS = 0.01  # for each kind of finding, over all the tests of a section
# What is large enough to matter. `_yardstick` says what the first two are shares of.
_MATERIAL_OVERALL = 0.1
_MATERIAL_IN_BAND = 0.25
_MATERIAL_DROP = 0.05  # of what the model gains over a constant
_MOST_CONFUSED_CLASSES = 12


@dataclass(frozen=True, eq=False)
class Scored:
    """One model's predictions beside the target. All rows count and have a target."""

    predictions: Floats  # rows × outputs
    truth: Floats  # in the same shape: the target, or an indicator for each class
    weights: Floats  # of totals
    exposures: Floats | None
    classes: tuple[str, ...]  # none for a regression
    column: int | None  # of the explained output; None where several classes have none
    probabilities: bool

    def at(self, rows: Bools) -> "Scored":
        if rows.all():
            return self
        return replace(
            self,
            predictions=self.predictions[rows],
            truth=self.truth[rows],
            weights=self.weights[rows],
            exposures=None if self.exposures is None else self.exposures[rows],
        )

    def outcomes(self) -> tuple[Outcomes, Floats]:
        """What happened and what was predicted. Without an explained class, that is for each row's leading one."""
        columns = self.predictions.argmax(axis=1) if self.column is None else self.column
        rows = np.arange(len(self.truth))
        actual, predicted = self.truth[rows, columns], self.predictions[rows, columns]
        if self.exposures is not None:
            return Outcomes(actual / self.exposures, self.weights * self.exposures, "rate"), predicted
        return Outcomes(actual, self.weights, "indicator" if self.classes else "value"), predicted


@dataclass(frozen=True, eq=False)
class ModelOnSample:
    scored: Scored
    measured: Bools  # which of the sample's rows it is measured on
    without_target: int
    trained_rows: int | None


Samples = Mapping[str | None, Mapping[str, ModelOnSample]]  # by sample, then model


def measure(samples: Samples, decision: Decision | None) -> Measured:
    metrics: list[Metric] = []
    measurements, contrasts = [], []
    skills: dict[str, dict[str, tuple[str, Statistic]]] = {}
    alpha = _FALSE_ALARMS / ((BANDS + 1) * sum(len(models) for models in samples.values()))
    for sample, models in samples.items():
        first, first_statistics = next(iter(models)), {}
        for model, judged in models.items():
            statistics = _statistics(judged.scored.at(judged.measured), decision)
            metrics += _records(statistics, model, sample)
            measurements.append(_measurement(model, sample, judged, decision, alpha))
            if sample is not None and (skill := _skill_name(judged.scored)) in statistics:
                skills.setdefault(model, {})[sample] = skill, statistics[skill]
            if model == first:
                first_statistics = statistics
                continue
            pair = {first: (models[first], first_statistics), model: (judged, statistics)}
            if contrast := _contrast(sample, pair, decision):
                contrasts.append(contrast)
    return Measured(
        metrics=metrics, measurements=measurements, contrasts=contrasts, sample_changes=_sample_changes(skills)
    )


def _statistics(scored: Scored, decision: Decision | None) -> dict[str, Statistic]:
    truth, predictions, weights = scored.truth, scored.predictions, scored.weights
    if scored.classes:
        ranked: Any = [scored.column] if len(scored.classes) == 2 else slice(None)
        statistics = scoring.ranking_statistics(truth[:, ranked], predictions[:, ranked], weights)
        if scored.probabilities:
            statistics |= scoring.probability_statistics(truth, predictions, weights)
        if scored.probabilities and scored.column is not None:
            statistics |= scoring.total_statistics(truth[:, scored.column], predictions[:, scored.column], weights)
    else:
        exposures = np.ones(len(truth)) if scored.exposures is None else scored.exposures
        actual, expected = truth[:, 0], predictions[:, 0] * exposures
        statistics = scoring.error_statistics(actual, expected, weights)
        statistics |= scoring.deviance_statistics(actual, expected, exposures, weights)
        statistics |= scoring.total_statistics(actual, expected, weights)
    if classified := _classified(scored, decision):
        statistics["accuracy"] = scoring.accuracy(classified.actual == classified.predicted, weights)
    return statistics


def _records(statistics: Mapping[str, Statistic], model: str, sample: str | None) -> list[Metric]:
    records = []
    for name in filter(statistics.__contains__, METRICS):
        kind: Any = ErrorMetric if name in get_args(ErrorName) else UnitlessMetric
        records.append(kind(model=model, sample=sample, metric=name, **estimate_fields(statistics[name])))
    return records


@dataclass(frozen=True, eq=False)
class _Classified:
    """Each row's actual and predicted class, as positions in the names."""

    actual: Ints
    predicted: Ints
    actual_names: Sequence[str]
    predicted_names: Sequence[str]


def _classified(scored: Scored, decision: Decision | None) -> _Classified | None:
    """None for a rate, as one row's own rate is mostly chance, and for a regression without a decision."""
    if scored.exposures is not None:
        return None
    if decision is None or scored.column is None:
        if not scored.classes:
            return None
        return _Classified(
            scored.truth.argmax(axis=1), scored.predictions.argmax(axis=1), scored.classes, scored.classes
        )
    truth = scored.truth[:, scored.column]
    if scored.classes:
        explained = scored.classes[scored.column]
        other = scored.classes[1 - scored.column] if len(scored.classes) == 2 else f"not {explained}"
        is_below, names = truth == 0, [explained, other]
    else:
        is_below, names = truth < decision.cutoff, ["at the cutoff or above", "below the cutoff"]
    predicted_below = scored.predictions[:, scored.column] < decision.cutoff
    return _Classified(
        is_below.astype(np.int64), predicted_below.astype(np.int64), names, [decision.above, decision.below]
    )


def _confusion(scored: Scored, decision: Decision | None) -> Confusion | None:
    classified = _classified(scored, decision)
    if classified is None or len(classified.actual_names) > _MOST_CONFUSED_CLASSES:
        return None
    size = len(classified.actual_names)
    cells = classified.actual * size + classified.predicted
    shares = np.bincount(cells, scored.weights, minlength=size**2) / scored.weights.sum()
    return Confusion(
        actual=list(classified.actual_names),
        predicted=list(classified.predicted_names),
        rows=np.bincount(cells, minlength=size**2).reshape(size, size).tolist(),
        shares=shares.reshape(size, size).tolist(),
    )


def _measurement(
    model: str, sample: str | None, judged: ModelOnSample, decision: Decision | None, alpha: float
) -> Measurement:
    scored = judged.scored.at(judged.measured)
    outcomes, predicted = scored.outcomes()
    weights = outcomes.weights
    on_target_scale = scored.probabilities or not scored.classes
    overall_mean = float(np.average(outcomes.values, weights=weights))
    has_lift = scored.column is not None and overall_mean > 0 and outcomes.values.min() >= 0
    yardstick = _yardstick(outcomes, overall_mean)

    def band(rows: Ints, material: float) -> Band:
        actual = outcomes.mean(rows, predicted if on_target_scale else None)
        mean_prediction = float(np.average(predicted[rows], weights=weights[rows]))
        low, high = actual.interval(alpha)
        is_large = abs(actual.value - mean_prediction) >= material * yardstick
        return Band(
            rows=len(rows),
            share=weights[rows].sum() / weights.sum(),
            predicted=mean_prediction,
            actual=PredictionEstimate(**estimate_fields(actual)),
            lift=actual.value / overall_mean if has_lift else None,
            miscalibrated=on_target_scale and is_large and not low <= mean_prediction <= high,
        )

    return Measurement(
        model=model,
        sample=sample,
        rows=len(predicted),
        without_target=judged.without_target,
        trained_rows=judged.trained_rows,
        overall=band(np.arange(len(predicted)), _MATERIAL_OVERALL),
        bands=[band(rows, _MATERIAL_IN_BAND) for rows in split_into_bands(predicted, weights, LEAST_GROUP)],
        confusion=_confusion(scored, decision),
    )


def _yardstick(outcomes: Outcomes, mean: float) -> float:
    """The share of the rarer outcome, the overall rate, or the smaller of a plain target's spread and its mean."""
    if outcomes.kind == "indicator":
        return min(mean, 1 - mean)
    if outcomes.kind == "rate":
        return abs(mean)
    spread = float(np.sqrt(np.average((outcomes.values - mean) ** 2, weights=outcomes.weights)))
    return min(spread, mean) if outcomes.values.min() >= 0 else spread


def _contrast(
    sample: str | None, pair: Mapping[str, tuple[ModelOnSample, dict[str, Statistic]]], decision: Decision | None
) -> Contrast | None:
    """`pair` holds the first model and then the other, each with its statistics. None if they share too few rows."""
    against, model = pair
    (first, of_first), (other, of_other) = pair.values()
    shared = first.measured & other.measured
    if shared.sum() < LEAST_ROWS:
        return None
    first_scored, other_scored = first.scored.at(shared), other.scored.at(shared)
    if not np.array_equal(first.measured, other.measured):
        of_first, of_other = _statistics(first_scored, decision), _statistics(other_scored, decision)
    differences = {name: paired_difference(of_other[name], of_first[name]) for name in of_other if name in of_first}
    return Contrast(
        model=model,
        against=against,
        sample=sample,
        rows=int(shared.sum()),
        metrics=_records(differences, model, sample),
        double_lift=_double_lift(other_scored, first_scored),
    )


def _double_lift(scored: Scored, against: Scored) -> list[DoubleLiftBand]:
    if scored.exposures is None or (against.predictions <= 0).any():
        return []
    outcomes, predicted = scored.outcomes()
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
        for rows in split_into_bands(ratios, weights, LEAST_GROUP)
    ]


def _skill_name(scored: Scored) -> str:
    """The metric to follow from sample to sample. A plain error would move with the target's own spread."""
    if scored.classes:
        return "auc"
    return "r2" if scored.exposures is None else "deviance-explained"


def _sample_changes(skills: Mapping[str, Mapping[str, tuple[str, Any]]]) -> list[SampleChange]:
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
