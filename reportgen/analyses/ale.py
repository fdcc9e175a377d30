"""Accumulated local effects, beside the mean profile."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.overlays import SHOWN_FEATURES
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import Key
from reportgen.data.table import Special, column_like, json_value
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods import ale, association
from reportgen.methods.column import numbers, quantities
from reportgen.methods.profiles import curves_on_scale, predict_all
from reportgen.methods.scale import Scale, on_scale
from reportgen.models.model import Model
from reportgen.planner.context import Context, plan_comparison
from reportgen.schema.base import Record
from reportgen.schema.effects import AleCurve, AleObstacle, AleResult, CompareAle, Omission
from reportgen.schema.records import CORRELATED
from reportgen.stats.means import mean

# For a spec without `comparisons`: one row of small figures, from a sample that costs little.
_DEFAULT_TOP = 3
_DEFAULT_SAMPLE = 1_000
_MOST_DEFAULT_FEATURES = 100

_MOST_DEFAULT_BINS = 20
_ROWS_PER_BIN = 10
_LEAST_DEPENDENCE_ROWS = 100
_MOST_DEPENDENCE_ROWS = 500

_LEAST_ROWS = 30  # effective ones
_TRIAL_ROWS = 40
_TRAIT_LEVELS = 12


@plan_comparison.register
def _plan_ale(entry: CompareAle, context: Context, key: Key) -> Iterator[Deferred[AleResult]]:
    for model in context.models_named(entry.models):
        yield _plan_section(context, entry, model, context.output_for(entry, key))


def default_ale(context: Context) -> CompareAle | None:
    """For the profiled features that the `correlated` caveat will name. Finding them takes no call of a model."""
    study, plausibility = context.study, context.plausibility
    if len(study.features) > _MOST_DEFAULT_FEATURES or len(plausibility.sample) < _LEAST_ROWS:
        return None
    strengths = association.strengths(plausibility.model.frame, plausibility.kinds)
    player_of = {name: player for player, members in study.players.items() for name in members}
    pairs = [(study.features[first], study.features[second]) for first, second in np.argwhere(strengths >= CORRELATED)]
    correlated = {first for first, second in pairs if player_of[first] != player_of[second]}
    features = [name for name in study.profiled if name in correlated]
    return CompareAle(compare="ale", features=features, top=_DEFAULT_TOP, sample=_DEFAULT_SAMPLE) if features else None


def _plan_section(context: Context, entry: CompareAle, model: str, output: str) -> Deferred[AleResult]:
    study, columns = context.study, context.grids.columns
    sample = context.draw_sample(entry.sample, "ale")
    count = len(sample.frame)
    bins = entry.bins or min(_MOST_DEFAULT_BINS, max(count // _ROWS_PER_BIN, 1))
    grids, omissions = {}, []
    for name in entry.features or study.profiled:
        grid = _grid(context, name, bins)
        obstacle = _obstacle(context, grid, count)
        if obstacle is None:
            grids[name] = grid
        else:
            omissions.append(Omission(feature=name, reason=obstacle))
    if not grids:
        return lambda: AleResult(models=[model], output=output, curves=[], omissions=omissions)

    job = AleJob(
        model=study.models[model],
        output=output,
        scale=study.spec.output.scale,
        rows=sample.frame[study.features],
        weights=np.ones(count) if sample.weights is None else sample.weights.shares,
        grids=grids,
        continuous=[name for name in grids if context.grids.is_continuous(name)],
        ordered=[name for name, column in columns.items() if column.ordered and not column.coded],
        special=study.table.special,
        top=min(entry.top or len(entry.features or ()) or SHOWN_FEATURES, len(grids)),
        dependence_rows=min(max(entry.sample // 10, _LEAST_DEPENDENCE_ROWS), _MOST_DEPENDENCE_ROWS),
    )
    cost = Cost("local differences", _model_rows(job))
    task = context.tasks.add("ale", f"{model}, {count} rows", cost, partial(measure, job), models=[job.model])

    def finish() -> AleResult:
        measured = task.result()
        # A feature that nobody asked for needs no note, unless nothing else is shown.
        noted = omissions + measured.omissions if entry.features or not measured.curves else []
        return AleResult(models=[model], output=output, curves=measured.curves, omissions=noted)

    return finish


def _grid(context: Context, name: str, bins: int) -> pd.Series:
    """Quantiles of the whole table, within the range of the feature's profiles; or the levels of those profiles."""
    column, profiled = context.grids.columns[name], context.grids.values(name)
    if not context.grids.is_continuous(name):
        if column.coded or not column.ordered:
            return context.grids.through(name, ())
        return column.without_codes(column.grid(profiled))
    ends = column.positions(column_like(column.data, profiled))
    if not len(column.ascending) or np.isnan(ends).all():
        return column.grid([])
    edges = ale.bin_edges(column.positions(column.data), bins, column.row_weights)
    return column.grid(column.axis.values(np.clip(edges, np.nanmin(ends), np.nanmax(ends))))


def _obstacle(context: Context, grid: pd.Series, rows: int) -> AleObstacle | None:
    if len(context.study.features) == 1:
        return "only feature"
    if rows < _LEAST_ROWS:
        return "too few rows"
    return "constant" if len(grid) < 2 else None


@dataclass(frozen=True, eq=False)
class AleJob:
    model: Model
    output: str
    scale: Scale
    rows: pd.DataFrame  # in random order
    weights: Floats
    grids: Mapping[str, pd.Series]
    continuous: list[str]  # whose grids are the edges of bins
    ordered: list[str]  # of all the features
    special: Mapping[str, Special]
    top: int
    dependence_rows: int


def _model_rows(job: AleJob) -> int:
    """Roughly: it takes the chosen features to be like the others."""
    rows = len(job.rows)
    points = sum(len(grid) for grid in job.grids.values())
    local = sum(2 * rows if name in job.continuous else 4 * rows for name in job.grids)
    trial = _TRIAL_ROWS * points if job.top < len(job.grids) else 0
    return trial + (local + min(job.dependence_rows, rows) * points) * job.top // len(job.grids)


class MeasuredEffects(Record):
    curves: list[AleCurve]
    omissions: list[Omission]


@dataclass(frozen=True, eq=False)
class StepLayout:
    grid: pd.Series
    covered: Bools  # the rows that lie on the grid
    steps: ale.Steps  # for those rows


def measure(job: AleJob) -> MeasuredEffects:
    """The curves of the first `top` candidates that have enough rows."""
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
    return MeasuredEffects(curves=curves, omissions=omissions)


def _candidates(job: AleJob) -> list[str]:
    """Where not all are wanted, those whose profiles vary most come first."""
    if job.top >= len(job.grids):
        return list(job.grids)
    profiles = curves_on_scale(job.model, job.rows.iloc[:_TRIAL_ROWS], job.grids, job.output, job.scale)
    sizes = {name: float(mean(curves.std(axis=1), job.weights[:_TRIAL_ROWS])) for name, curves in profiles.items()}
    return sorted(sizes, key=lambda name: -sizes[name])


def _bins(job: AleJob, feature: str) -> StepLayout | None:
    grid, values = job.grids[feature], quantities(job.rows[feature], job.special.get(feature, ()))
    edges = numbers(grid)
    covered = (values >= edges[0]) & (values <= edges[-1])
    values, weights = values[covered], job.weights[covered]
    if not ale.has_enough_rows(weights, _LEAST_ROWS):
        return None
    kept = ale.well_filled_edges(edges, values, weights)
    return StepLayout(grid.iloc[kept], covered, ale.steps_across_bins(edges[kept], values, weights))


def _levels(job: AleJob, feature: str) -> StepLayout | None:
    grid, cells = job.grids[feature], job.rows[feature]
    levels = _positions(cells, grid)
    grid = grid.iloc[[level for level in range(len(grid)) if ale.has_enough_rows(job.weights[levels == level])]]
    levels = _positions(cells, grid)
    covered = levels >= 0
    levels, weights = levels[covered], job.weights[covered]
    if len(grid) < 2 or not ale.has_enough_rows(weights, _LEAST_ROWS):
        return None
    if feature not in job.ordered and len(grid) > 2:
        traits = _traits(job.rows[covered].drop(columns=feature), job.ordered, weights)
        order = ale.similarity_order(traits, levels, weights)
        grid, levels = grid.iloc[order], np.argsort(order)[levels]
    return StepLayout(grid, covered, ale.steps_between_levels(len(grid), levels, weights))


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


def _curve(job: AleJob, feature: str, layout: StepLayout) -> AleCurve:
    """Moves each row to both ends of its steps, and accumulates the mean differences (Apley and Zhu, 2020)."""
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
        **dict(ale.accumulated_effects(differences, steps, weights)),
        feature=feature,
        grid=[json_value(value) for value in grid],
        ordered=feature in job.ordered,
        shares=steps.shares.tolist(),
        rows=len(rows),
        left_out=job.weights[~layout.covered].sum() / job.weights.sum(),
        dependence=ale.centred_dependence(profiles, steps.shares, weights[:count]),
    )
