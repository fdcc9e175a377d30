"""How far a group's predictions and outcomes are from its targets."""

from dataclasses import dataclass

import numpy as np

from reportgen.analyses.disparity.result import Errors
from reportgen.analyses.gap.compute import Scored, column_of
from reportgen.analyses.gap.result import LEAST_ROWS
from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.column import numbers
from reportgen.models.outputs.target import is_comparable, observed
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.results.estimates import Estimate, PredictionEstimate
from reportgen.stats.intervals import SampleMean, exposure_rate_interval, mean_interval, rate_interval
from reportgen.stats.means import mean

_LEAST_ROWS_OF_A_CLASS = 10


@dataclass(frozen=True)
class Targets:
    values: Floats  # in the prediction's units; NaN where unknown
    weights: Floats | None
    is_class: bool  # whether the values are 0 and 1
    adverse_class: int  # the value for which the adverse outcome is the right one
    is_rate: bool = False  # whether the values are totals over an exposure, which the weights then hold


def targets_of(study: Study, name: str, output: str, rows: Selected) -> Targets | None:
    """None where the rows have no target that the model speaks of."""
    table, model, decision = rows.table, study.models[name], study.spec.decision
    if table.target is None or table.target not in table.kinds:
        return None
    target = column_of(rows, table.target)
    if target.isna().all() or not is_comparable(model, target):
        return None
    values, weights = observed(model, target)[:, model.outputs.index(output)], rows.weights
    adverse_class = 0 if decision and decision.adverse == "below" else 1
    if table.exposure is None:
        is_class = bool(np.isin(values[~np.isnan(values)], (0, 1)).all())
        return Targets(values, weights, is_class, adverse_class)
    # The mean of the rows' rates, weighted by their exposures, is the total over the total exposure.
    exposures = numbers(column_of(rows, table.exposure))
    rates = np.divide(values, exposures, out=np.full(len(values), np.nan), where=exposures > 0)
    weights = exposures * numbers(column_of(rows, table.total_weight)) if table.total_weight else exposures
    return Targets(rates, weights, False, adverse_class, is_rate=True)


def group_errors(scored: Scored, targets: Targets, members: Ints) -> Errors | None:
    """None if too few of the group's rows have a target."""
    known = members[~np.isnan(targets.values[members])]
    if len(known) < LEAST_ROWS:
        return None
    values, responses = targets.values[known], scored.responses[known]
    weights = None if targets.weights is None else targets.weights[known]
    observed = SampleMean.of(values, weights)
    errors = Errors(
        rows=len(known),
        observed=PredictionEstimate.of(mean_interval(observed)),
        predicted=float(mean(responses, weights)),
    )
    if targets.is_rate and weights is not None:
        return errors.revised(observed=PredictionEstimate.of(exposure_rate_interval(values, weights)))
    if not targets.is_class:
        return errors.revised(mean_absolute_error=float(mean(np.abs(responses - values), weights)))
    errors = errors.revised(observed=PredictionEstimate.of(rate_interval(observed)))
    if scored.adverse is None:
        return errors

    def rate_among(events: Bools, rows: Bools) -> Estimate | None:
        if rows.sum() < _LEAST_ROWS_OF_A_CLASS:
            return None
        return Estimate.of(rate_interval(SampleMean.of(events[rows], None if weights is None else weights[rows])))

    adverse, truly_adverse = scored.adverse[known], values == targets.adverse_class
    return errors.revised(
        false_adverse_rate=rate_among(adverse, ~truly_adverse),
        false_favourable_rate=rate_among(~adverse, truly_adverse),
    )
