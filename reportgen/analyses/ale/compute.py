"""Chooses the rows and the grids, and plans the task."""

from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.ale.analysis import AleResult, CompareAle
from reportgen.analyses.ale.measure import LEAST_ROWS, TRIAL_ROWS, Job, measure
from reportgen.analyses.ale.records import Obstacle, Omission
from reportgen.analyses.charted import SHOWN_FEATURES
from reportgen.caveats.correlated import CORRELATED
from reportgen.data.table import column_like
from reportgen.methods import association
from reportgen.methods.ale import bin_edges
from reportgen.methods.column import numbers
from reportgen.planner.context import Context
from reportgen.planner.task import Cost, Deferred

_MOST_DEFAULT_BINS = 20
_ROWS_PER_BIN = 10
_LEAST_DEPENDENCE_ROWS = 100
_MOST_DEPENDENCE_ROWS = 500


def correlated_features(context: Context) -> list[str]:
    """The profiled features that the `correlated` caveat will name. It takes no call of a model."""
    study, plausibility = context.study, context.plausibility
    if len(plausibility.sample) < LEAST_ROWS:
        return []
    strengths = np.array(association.strengths(plausibility.sample, plausibility.kinds).matrix)
    player_of = {name: player for player, members in study.players.items() for name in members}
    pairs = [(study.features[first], study.features[second]) for first, second in np.argwhere(strengths >= CORRELATED)]
    correlated = {first for first, second in pairs if player_of[first] != player_of[second]}
    return [name for name in study.profiled if name in correlated]


def plan_ale(context: Context, entry: CompareAle, model: str, output: str) -> Deferred[AleResult]:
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

    job = Job(
        model=study.models[model],
        output=output,
        scale=study.spec.output.scale,
        rows=sample.frame[study.features],
        weights=np.ones(count) if sample.weights is None else sample.weights.shares,
        grids=grids,
        continuous=[name for name in grids if context.grids.is_continuous(name)],
        ordered=[name for name, column in columns.items() if column.ordered and not column.coded],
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
        is_category = column.coded or not column.ordered
        return column.grid(profiled, with_missing=is_category and column.missing > 0)
    ends = numbers(column_like(column.data, profiled))
    if not len(column.ascending) or np.isnan(ends).all():
        return column.grid([])
    edges = bin_edges(numbers(column.data), bins, column.row_weights)
    return column.grid(column.axis.values(np.clip(edges, np.nanmin(ends), np.nanmax(ends))))


def _obstacle(context: Context, grid: pd.Series, rows: int) -> Obstacle | None:
    if len(context.study.features) == 1:
        return "only feature"
    if rows < LEAST_ROWS:
        return "too few rows"
    return "constant" if len(grid) < 2 else None


def _model_rows(job: Job) -> int:
    """Roughly: it takes the chosen features to be like the others."""
    rows = len(job.rows)
    points = sum(len(grid) for grid in job.grids.values())
    local = sum(2 * rows if name in job.continuous else 4 * rows for name in job.grids)
    trial = TRIAL_ROWS * points if job.top < len(job.grids) else 0
    return trial + (local + min(job.dependence_rows, rows) * points) * job.top // len(job.grids)
