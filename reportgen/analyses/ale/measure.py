"""The task: calls the model for each feature's local effects and partial dependence."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reportgen.analyses.ale.records import AleCurve, Effect, Omission
from reportgen.arrays import Bools, Floats, Ints
from reportgen.data.table import json_value
from reportgen.methods import ale
from reportgen.methods.column import numbers
from reportgen.methods.profiles.curves import predict_all
from reportgen.methods.profiles.ice import curves_on_scale
from reportgen.methods.scale import Scale, on_scale
from reportgen.models.model import Model
from reportgen.results.base import Record
from reportgen.stats.means import effective_size, mean

LEAST_ROWS = 30  # effective ones
TRIAL_ROWS = 40
_TRAIT_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Job:
    model: Model
    output: str
    scale: Scale
    rows: pd.DataFrame  # in random order
    weights: Floats
    grids: Mapping[str, pd.Series]
    continuous: list[str]  # whose grids are the edges of bins
    ordered: list[str]  # of all the features
    top: int
    dependence_rows: int


class Measured(Record):
    curves: list[AleCurve]
    omissions: list[Omission]


@dataclass(frozen=True, eq=False)
class Layout:
    grid: pd.Series
    covered: Bools  # the rows that lie on the grid
    steps: ale.Steps  # for those rows


def measure(job: Job) -> Measured:
    curves: list[AleCurve] = []
    omissions = []
    for feature in _candidates(job):
        layout = _bins(job, feature) if feature in job.continuous else _levels(job, feature)
        if layout is None:
            omissions.append(Omission(feature=feature, reason="too few rows"))
        else:
            curves.append(_curve(job, feature, layout))
        if len(curves) == job.top:
            break
    return Measured(curves=curves, omissions=omissions)


def _candidates(job: Job) -> list[str]:
    """Where not all are wanted, those whose profiles vary most come first."""
    if job.top >= len(job.grids):
        return list(job.grids)
    profiles = curves_on_scale(job.model, job.rows.iloc[:TRIAL_ROWS], job.grids, job.output, job.scale)
    sizes = {name: float(mean(curves.std(axis=1), job.weights[:TRIAL_ROWS])) for name, curves in profiles.items()}
    return sorted(sizes, key=lambda name: -sizes[name])


def _is_enough(weights: Floats) -> bool:
    return len(weights) > 0 and round(effective_size(weights), 6) >= LEAST_ROWS


def _bins(job: Job, feature: str) -> Layout | None:
    grid, values = job.grids[feature], numbers(job.rows[feature])
    edges = numbers(grid)
    covered = (values >= edges[0]) & (values <= edges[-1])
    values, weights = values[covered], job.weights[covered]
    if not _is_enough(weights):
        return None
    kept = ale.well_filled_edges(edges, values, weights)
    return Layout(grid.iloc[kept], covered, ale.steps_across_bins(edges[kept], values, weights))


def _levels(job: Job, feature: str) -> Layout | None:
    grid, cells = job.grids[feature], job.rows[feature]
    levels = _positions(cells, grid)
    grid = grid.iloc[[level for level in range(len(grid)) if ale.has_enough_rows(job.weights[levels == level])]]
    levels = _positions(cells, grid)
    covered = levels >= 0
    levels, weights = levels[covered], job.weights[covered]
    if len(grid) < 2 or not _is_enough(weights):
        return None
    if feature not in job.ordered and len(grid) > 2:
        traits = _traits(job.rows[covered].drop(columns=feature), job.ordered, weights)
        order = ale.similarity_order(traits, levels, weights)
        grid, levels = grid.iloc[order], np.argsort(order)[levels]
    return Layout(grid, covered, ale.steps_between_levels(len(grid), levels, weights))


def _positions(cells: pd.Series, grid: pd.Series) -> Ints:
    """Each cell's place in the grid, which may hold a missing value; −1 for none."""
    places = {json_value(level): place for place, level in enumerate(grid)}
    return np.array([places.get(json_value(cell), -1) for cell in cells], dtype=np.int64)


def _traits(rows: pd.DataFrame, ordered: list[str], weights: Floats) -> Floats:
    """Rows × numbers from 0 to 1: the percentile of each ordered feature, and a flag for each common level."""
    shares = weights / weights.sum()
    traits: list[Floats] = []
    for name, cells in rows.items():
        if name in ordered:
            _, codes = np.unique(numbers(cells), return_inverse=True)  # missing values come last
            at_value = np.bincount(codes, shares)
            traits.append((at_value.cumsum() - at_value / 2)[codes])
        else:
            codes, _ = pd.factorize(cells, use_na_sentinel=False)
            commonest = np.argsort(-np.bincount(codes, shares), kind="stable")[:_TRAIT_LEVELS]
            # Halved, so that a category of two levels varies about as much as a percentile.
            traits += [(codes == level) / 2 for level in commonest]
    return np.column_stack(traits)


def _curve(job: Job, feature: str, layout: Layout) -> AleCurve:
    rows, weights, steps = job.rows[layout.covered], job.weights[layout.covered], layout.steps
    grid = layout.grid.reset_index(drop=True)
    row_positions, step_positions = np.nonzero(steps.measured_by)
    moved = rows.iloc[np.tile(row_positions, 2)].reset_index(drop=True)
    moved[feature] = grid.iloc[np.concatenate([step_positions, step_positions + 1])].reset_index(drop=True)
    responses = predict_all(job.model, moved)[:, job.model.outputs.index(job.output)]
    scaled = on_scale(responses, job.scale, model_name=job.model.name, row_at=lambda row: moved.iloc[[row]])
    lower, upper = scaled.reshape(2, -1)
    differences = np.zeros(steps.measured_by.shape)
    differences[row_positions, step_positions] = upper - lower

    count = job.dependence_rows
    profiles = curves_on_scale(job.model, rows.iloc[:count], {feature: grid}, job.output, job.scale)[feature]
    return AleCurve(
        **dict(_effect(ale.accumulated_effects(differences, steps, weights))),
        feature=feature,
        grid=[json_value(value) for value in grid],
        ordered=feature in job.ordered,
        shares=steps.shares.tolist(),
        rows=len(rows),
        left_out=job.weights[~layout.covered].sum() / job.weights.sum(),
        dependence=_effect(ale.centred_dependence(profiles, steps.shares, weights[:count])),
    )


def _effect(curve: ale.CentredCurve) -> Effect:
    return Effect(
        predictions=curve.values,
        low=np.subtract(curve.values, curve.half_widths).tolist(),
        high=np.add(curve.values, curve.half_widths).tolist(),
        size=curve.size,
        size_half_width=curve.size_half_width,
    )
