"""Views of the evaluation that break a model's performance down: by segment or group, by grade and by cutoff."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from reportgen.analyses.evaluation import LEAST_ROWS, Evaluation, actual_outcomes, among_kept, outcomes_of, with_target
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.numbers import magnitude
from reportgen.methods.calibration import Actuals
from reportgen.planner.rows import Selected
from reportgen.planner.segments import Segments
from reportgen.planner.study import Study
from reportgen.schema.base import Estimate, PredictionEstimate
from reportgen.schema.gaps import Errors
from reportgen.schema.performance import (
    LEAST_GROUP,
    Cutoff,
    ErrorMetric,
    GradeTest,
    Metric,
    Obstacle,
    Segment,
    UnitlessMetric,
)
from reportgen.schema.records import Decision, Grade
from reportgen.stats import disclosure, intervals
from reportgen.stats.bins import bands, grade_codes
from reportgen.stats.influence import Statistic, estimate_fields, share_among, weighted_mean
from reportgen.stats.intervals import ALPHA, Interval
from reportgen.stats.means import effective_size, mean, quantiles
from reportgen.stats.metrics import METRICS, Scored

_ROC_POINTS = 40
_OTHER_ODDS = np.array([1 / 4, 1 / 2, 2, 4])  # of an adverse outcome, as multiples of those at the real cutoff
_MOST_DISPERSION = 1.5  # up to this, whole numbers are taken for Poisson counts
# Rows that all have one outcome can be neither ranked nor held to a rate, but each is still hit or missed.
_FOR_EQUAL_OUTCOMES = (
    *("accuracy", "precision", "recall", "specificity", "brier", "log-loss"),
    *("rmse", "mae", "poisson-deviance", "pinball-loss", "expectile-loss", "coverage"),
)


def metric_records(statistics: Mapping[str, Statistic], among: int = 0, **place: Any) -> Iterator[Metric]:
    """`among` is the number of segments that are measured side by side."""
    for name, statistic in statistics.items():
        kind: Any = ErrorMetric if METRICS[name].in_target_units else UnitlessMetric
        joint = estimate_fields(statistic, ALPHA / among) if among else None
        yield kind(metric=name, joint=joint, **place, **estimate_fields(statistic))


def by_segment(
    evaluation: Evaluation, model: str, sample: str | None, segments: Segments
) -> tuple[list[Segment], list[Metric]]:
    """Every segment, with any obstacle to measuring it, and the metrics that its rows allow."""
    entry, listed = evaluation.samples[sample].models[model], []
    for name, positions in segments.items():
        truth = entry.scored.truth[positions[entry.measured[positions]]]
        obstacle = _obstacle(truth, has_classes=bool(entry.scored.form.classes))
        listed.append(Segment(model=model, sample=sample, segment=name, rows=len(truth), obstacle=obstacle))
    measured = [segment for segment in listed if segment.rows >= LEAST_GROUP]
    records: list[Metric] = []
    for segment in measured:
        names = _FOR_EQUAL_OUTCOMES if segment.obstacle else None
        statistics = evaluation.metrics(model, sample, segments[segment.segment], names)
        records += metric_records(statistics, len(measured), **segment.model_dump(exclude={"obstacle"}))
    return listed, records


def _obstacle(truth: Floats, *, has_classes: bool) -> Obstacle | None:
    if len(truth) < LEAST_GROUP:
        return "few rows" if len(truth) else "no rows"
    if np.ptp(truth, axis=0).any():
        return None
    return "one class" if has_classes else "one value"  # such as no claim at all, whose spread says nothing


def group_errors(
    study: Study, model: str, output: str, rows: Selected, responses: Floats, groups: Segments
) -> dict[str, Errors]:
    """For each group with enough rows that have a target. `responses` are the rows' own, and training rows stay in."""
    known, decision = with_target(study, [model], rows), study.decision_of(model)
    if known is None:
        return {}
    outcomes, predicted = actual_outcomes(study, study.models[model], rows.at(known), output), responses[known]
    if outcomes.kind == "value" and np.isin(outcomes.values, (0, 1)).all():
        outcomes = replace(outcomes, kind="indicator")

    def rate_among(events: Bools, among: Bools, weights: Floats) -> Estimate | None:
        return Estimate(**estimate_fields(share_among(events, among, weights))) if among.sum() >= LEAST_ROWS else None

    def errors(own: Ints) -> Errors:
        actual, weights = outcomes.values[own], outcomes.weights[own]
        found = Errors(rows=len(own), observed=_actual(outcomes, own), predicted=mean(predicted[own], weights))
        if outcomes.kind == "value":
            return found.revised(mean_absolute_error=mean(np.abs(predicted[own] - actual), weights))
        if outcomes.kind == "rate" or decision is None:
            return found
        adverse = decision.is_adverse(predicted[own])
        truly_adverse = (actual == 1) == ((decision.adverse == "above") == (study.models[model].sign > 0))
        return found.revised(
            false_adverse_rate=rate_among(adverse, ~truly_adverse, weights),
            false_favourable_rate=rate_among(~adverse, truly_adverse, weights),
        )

    return {name: errors(own) for name, own in among_kept(groups, known).items() if len(own) >= LEAST_GROUP}


def back_test(
    rows: Scored, grades: Sequence[Grade], decision: Decision | None, model: str, sample: str | None
) -> list[GradeTest]:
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

    def tested(name: str, own: Ints) -> GradeTest:
        share = outcomes.weights[own].sum() / outcomes.weights.sum()
        record = GradeTest(model=model, sample=sample, grade=name, rows=len(own), share=share)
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
        clear = [other for other in names[:place] if intervals.difference(strict[name], strict[other]).high < 0]
        if clear or actuals[name].value < actuals[before].value - 1e-12 * abs(actuals[before].value):
            found[name] = {"out_of_order_with": (clear or [before])[-1], "clearly_out_of_order": bool(clear)}
    return found


def roc_curve(rows: Scored) -> list[tuple[float, float]]:
    """False and true positive rates at the ends of bands, since a point for every row would tell its outcome."""
    if not METRICS["ks"].applies.test(rows.form) or not np.ptp(rows.actual):
        return []
    parts = bands(rows.expected, _ROC_POINTS, rows.weights, disclosure.LEAST_ROWS)[::-1]
    both = np.column_stack([1 - rows.actual, rows.actual]) * rows.weights[:, None]
    totals = np.cumsum([np.zeros(2), *(both[part].sum(axis=0) for part in parts)], axis=0)
    return [(false, true) for false, true in (totals / totals[-1]).tolist()]


def other_cutoffs(rows: Scored, decision: Decision | None) -> list[Cutoff]:
    """The real cutoff and round ones on both sides of it, from the fewest adverse outcomes to the most."""
    if decision is None or rows.form.column is None:
        return []
    outcomes, rising = outcomes_of(rows)
    predicted, weights = rows.form.sign * rising, outcomes.weights
    above = float(np.clip(np.average(predicted >= decision.cutoff, weights=weights), 0.01, 0.99))
    odds = _OTHER_ODDS * (1 - above) / above
    points = quantiles(predicted, odds / (1 + odds), weights).tolist()
    gaps = [high - low for low, high in pairwise(sorted({*points, decision.cutoff})) if high - low > 1e-9 * abs(high)]
    digits = -magnitude(min(gaps, default=1) / 2)
    kept: list[Cutoff] = []
    for cutoff in [decision.cutoff, *(round(point, digits) for point in points)]:
        is_adverse = decision.revised(cutoff=cutoff).is_adverse(predicted)
        count = int(is_adverse.sum())
        # Two cutoffs that part only a few rows would tell those rows' outcomes.
        if all(abs(count - other.rows) >= disclosure.LEAST_ROWS for other in kept):
            adverse, favourable = (_actual(outcomes, np.flatnonzero(side)) for side in (is_adverse, ~is_adverse))
            share = np.average(is_adverse, weights=weights)
            kept.append(Cutoff(cutoff=cutoff, rows=count, share=share, adverse=adverse, favourable=favourable))
    return sorted(kept, key=lambda entry: entry.rows)


def _actual(outcomes: Actuals, rows: Ints) -> PredictionEstimate | None:
    return PredictionEstimate(**estimate_fields(outcomes.mean(rows))) if len(rows) >= LEAST_GROUP else None
