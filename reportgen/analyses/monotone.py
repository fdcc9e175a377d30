"""Whether every row's prediction moves one way with a feature, and the worst move where it does not."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints, Packed
from reportgen.core.errors import InputError, ModelError, Problems
from reportgen.data.table import json_value, stack
from reportgen.engine.tasks import Cost, Deferred, Task
from reportgen.methods.column import Column
from reportgen.methods.profiles import grid_on_scale, predict_grids, what_if
from reportgen.methods.scale import on_scale
from reportgen.models.model import Model
from reportgen.planner.context import Addition, Context, predict_possible
from reportgen.schema.base import Record, Value, picked, rounding_error
from reportgen.schema.checks import CheckMonotone, Monotonicity, Violation
from reportgen.schema.spec import Scale
from reportgen.stats.bins import codes_of
from reportgen.stats.disclosure import LEAST_ROWS, RARE_LEVELS
from reportgen.stats.sampling import draw

_CHEAP_MODEL_ROWS = 2_000_000  # for one check of one model
_MOST_LEVELS = 1_000  # at which every row is tried
_FINE_ROWS = 20
_FINE_POINTS = 5_000  # evenly spaced, and as many again of the data's own values
_CURVE_POINTS = 40
_KEPT_ROWS = 200  # among which the worst is sought
_RARITY_BINS = 50


def plan_monotone_checks(context: Context) -> Addition:
    planned, problems = [], Problems()
    for position, check in enumerate(context.study.spec.checks):
        if isinstance(check, CheckMonotone):
            with problems.at("checks", position):
                planned += [_plan_monotonicity(context, name, check) for name in context.explained_among(check.models)]
    problems.raise_any()
    return lambda results: results.revised(monotonicity=[deferred() for deferred in planned])


@dataclass(frozen=True)
class MonotoneRule:
    feature: str
    output: str
    scale: Scale
    rising: bool
    tolerance: float  # on the explained scale
    precision: float
    usual_size: float  # of the model's predictions


def _plan_monotonicity(context: Context, name: str, check: CheckMonotone) -> Deferred[Monotonicity]:
    study, feature, instances = context.study, check.feature, context.instances
    model, output = study.models[name], study.required_output("a monotone check")
    frame, column = context.checked.frame, context.grids.columns[feature]
    grid, fine_grid = _grids(context, column)
    if len(grid) < 2:
        raise InputError(f"'{feature}' has one value or none in the data, so it has no direction.")
    rising, usual_size = check.direction == "increasing", context.probes[name].sizes[output]
    rule = MonotoneRule(feature, output, study.spec.output.scale, rising, check.tolerance, model.precision, usual_size)
    positions = _rare_rows_first(context, feature, _CHEAP_MODEL_ROWS // len(grid))
    rows = stack([*(instance.frame for instance in instances), frame.iloc[positions][study.features]])
    context.plausibility.plan_rule(feature)

    def plan(rows: pd.DataFrame, grid: pd.Series, stand_ins: Ints) -> tuple[Task[Sweep], pd.Series]:
        call = partial(sweep, model, rows, grid, stand_ins, _places(column, rows[feature], grid), rule)
        about = f"{name}, {feature}, {len(rows):,} rows at {len(grid):,} values"
        cost = Cost("grid", len(rows) * (len(np.unique(stand_ins)) + 1))
        return context.tasks.add("monotone", about, cost, call), grid

    sweeps = [plan(rows, grid, _stand_ins(context, name, rows.iloc[:1], feature, grid))]
    if len(fine_grid) > len(grid):
        sweeps.append(plan(rows.iloc[:_FINE_ROWS], fine_grid, np.arange(len(fine_grid))))

    def whole_row(row: int) -> pd.DataFrame:
        place = row - len(instances)
        return instances[row].full_row if place < 0 else context.checked.whole_row(positions[place])

    def worst_of(swept: Sweep, grid: pd.Series) -> Violation:
        kept = swept.violating[: len(swept.responses)]
        whole_rows = list(map(whole_row, kept))
        shared = [name for name in whole_rows[0] if all(name in row for row in whole_rows)]
        query = context.plausibility.ask(stack([row[shared] for row in whole_rows]), [feature])
        plausible = np.column_stack([query.allowed(feature, grid), np.ones(len(kept), dtype=bool)])
        own = rows[feature].iloc[kept]
        row, start, end, is_plausible = _worst_move(swept, _places(column, own, grid), rule, plausible)
        low, high = (own.iloc[row] if point == len(grid) else grid.iloc[point] for point in (start, end))
        violation = Violation(
            size=abs(swept.on_scale[row, end] - swept.on_scale[row, start]),
            instance=None,
            row=None,
            values=(_stated(context, column, low), _stated(context, column, high)),
            predictions=(swept.on_scale[row, start], swept.on_scale[row, end]),
            # A row that was not kept may have a plausible one.
            plausible=is_plausible or (False if len(kept) == len(swept.violating) else None),
            curve=_mean_curve(swept, grid, column, rule),
        )
        if kept[row] < len(instances):
            return violation.revised(instance=instances[kept[row]].name, **picked(instances[kept[row]], "row", "id"))
        return violation.revised(**context.checked.place(positions[kept[row] - len(instances)]))

    def finish() -> Monotonicity:
        swept = [task.result() for task, _ in sweeps]
        candidates = [worst_of(task.result(), grid) for task, grid in sweeps if task.result().violating]
        return Monotonicity(
            model=name,
            **picked(check, "feature", "direction", "tolerance"),
            rows=swept[0].tried,
            points=len(grid),
            violating_rows=len({row for one in swept for row in one.violating}),
            worst=max(candidates, key=lambda violation: (bool(violation.plausible), *violation.weight), default=None),
            unsampled_rows=len(frame) - len(positions),
            further_rows=context.checked.further_rows,
            refused_rows=len(rows) - swept[0].tried,
            fine_rows=sum(one.tried for one in swept[1:]),
            fine_points=len(fine_grid) if swept[1:] else 0,
        )

    return finish


def _grids(context: Context, column: Column) -> tuple[pd.Series, pd.Series]:
    """For every row, and for a few. Both span the data, whatever range is drawn, and take in rare values."""
    searched = context.grids.dense(column.name)
    seen = [value for value in column.rows_by_value if value not in column.special]

    def spread(count: int) -> list[object]:
        return [seen[position] for position in np.linspace(0, len(seen) - 1, min(count, len(seen))).astype(int)]

    if not context.grids.is_continuous(column.name):
        # A model that takes levels may refuse one that no row has.
        seen = [value for value in seen if column.rows_by_value[value]]
        return column.grid([*searched, *spread(_MOST_LEVELS)]), column.grid([*searched, *spread(_FINE_POINTS)])
    all_are_cheap = len(column.data) * (len(searched) + len(seen)) <= _CHEAP_MODEL_ROWS
    grid = column.grid([*searched, *(seen if all_are_cheap else ())])
    if len(grid) < 2:
        return grid, grid
    between = column.spaced(_FINE_POINTS, ends=(grid.iloc[0], grid.iloc[-1]))
    return grid, column.grid([*grid, *between, *spread(_FINE_POINTS)])


def _stand_ins(context: Context, model: str, row: pd.DataFrame, feature: str, grid: pd.Series) -> Ints:
    """For each point, the first that has the same prediction in every row, as trees have between two thresholds."""
    shortcut = context.probes[model].subject.margin_shortcut
    if shortcut:
        with suppress(ModelError):  # a row that the model refuses is for the sweep to count
            return shortcut.first_alike(what_if(row, {feature: grid}), feature)
    return np.arange(len(grid))


def _rare_rows_first(context: Context, feature: str, size: int) -> Ints:
    """Up to `size` rows. The first half go round the other features' levels and bins, so that rare ones are in it."""
    frame = context.checked.frame
    shuffled = draw(len(frame), len(frame), context.study.spec.seed, "monotone")
    turns = np.full(len(shuffled), np.inf)
    for name, column in context.grids.columns.items():
        if name == feature:
            continue
        cells = pd.factorize(frame[name])[0]
        if column.ordered and not column.coded and len(column.ascending):
            bins = codes_of(column.positions(frame[name]), column.edges(_RARITY_BINS)[1:-1])
            cells = np.where(frame[name].isin(column.codes), -2 - cells, bins)
        by_cell = pd.Series(shuffled).groupby(cells[shuffled])
        # The features take turns. Each offers a row from every cell, the smallest first, and then a second.
        offered = np.lexsort((by_cell.transform("size"), by_cell.cumcount()))
        turns = np.minimum(turns, np.argsort(offered))
    rare = shuffled[np.argsort(turns, kind="stable")[: size // 2]]
    return np.asarray(pd.unique(np.concatenate([rare, shuffled]))[:size])


def _places(column: Column, own: pd.Series, grid: pd.Series) -> Floats:
    """Where each row's own value comes among the grid's points 0, 1, 2 and so on; NaN where it has no place."""
    positions = column.positions(own)
    return np.where(np.isnan(positions), np.nan, np.searchsorted(column.positions(grid), positions) - 0.5)


def _stated(context: Context, column: Column, value: object) -> Value:
    is_own = any(instance.frame[column.name].isin([value]).any() for instance in context.instances)
    return RARE_LEVELS if column.is_rare(value) and not is_own else json_value(value)


class Sweep(Record):
    """Rows go by their positions among those given."""

    tried: int
    violating: list[int]  # the largest move first
    # Of the first few of those: rows × points, and then a column for each row as it is.
    responses: Packed
    on_scale: Packed


def sweep(
    model: Model, rows: pd.DataFrame, grid: pd.Series, stand_ins: Ints, places: Floats, rule: MonotoneRule
) -> Sweep:
    """Predicts for every row along the grid, and finds the rows whose curves move the wrong way."""
    output, grids = model.outputs.index(rule.output), {rule.feature: grid}
    own = predict_possible(model, rows)[:, output]
    taken = np.flatnonzero(~np.isnan(own))
    if not len(taken):
        return Sweep(tried=0, violating=[], responses=np.empty(0), on_scale=np.empty(0))
    rows, own = rows.iloc[taken], own[taken]
    points, inverse = np.unique(stand_ins, return_inverse=True)
    along = predict_grids(model, rows, {rule.feature: grid.iloc[points]})[rule.feature][:, inverse, output]
    own_on_scale = on_scale(own, rule.scale, model_name=model.name, row_at=lambda row: rows.iloc[[row]])
    responses = np.column_stack([along, own])
    curves = np.column_stack([grid_on_scale(along, rule.scale, model, rows, grids), own_on_scale])
    sizes = _wrong_moves(responses, curves, places[taken], rule)[0].max(axis=1)
    violating = np.argsort(-(sizes / (sizes.max() or 1)).round(9), kind="stable")
    violating = violating[sizes[violating] > 0]
    kept = violating[:_KEPT_ROWS]
    return Sweep(tried=len(rows), violating=taken[violating].tolist(), responses=responses[kept], on_scale=curves[kept])


def _wrong_moves(
    responses: Floats, curves: Floats, places: Floats, rule: MonotoneRule, among: Bools | bool = True
) -> tuple[Floats, Floats, Ints]:
    """The move the wrong way to each point from any earlier one `among` them, so that small steps add up.

    All are rows × points, with each row's own point put in its place: those moves; the curves, turned so that they
    should rise, with −∞ where a point does not count; and that order of the points.
    """
    ranks = np.tile(np.arange(curves.shape[1], dtype=float), (len(curves), 1))
    ranks[:, -1] = places
    order = np.argsort(ranks, axis=1, kind="stable")
    counted = np.take_along_axis(among & ~np.isnan(ranks), order, axis=1)

    def drawdown(values: Floats) -> tuple[Floats, Floats]:
        rising = np.take_along_axis(values if rule.rising else -values, order, axis=1)
        peaks = np.where(counted, rising, -np.inf)
        return np.where(counted, np.maximum.accumulate(peaks, axis=1) - rising, 0), peaks

    # A row that is predicted near 0 may be a sum of terms as large as the usual prediction, with their rounding.
    rounding = rounding_error(rule.precision, 1) * np.maximum(np.abs(responses).max(axis=1), rule.usual_size)
    sizes, rising = drawdown(curves)
    return np.where((drawdown(responses)[0] > rounding[:, None]) & (sizes > rule.tolerance), sizes, 0), rising, order


def _worst_move(swept: Sweep, places: Floats, rule: MonotoneRule, plausible: Bools) -> tuple[int, int, int, bool]:
    """Its row and two points, and whether both are `plausible`. Such a move goes before any other."""
    sizes, rising, order = _wrong_moves(swept.responses, swept.on_scale, places, rule, plausible)
    is_plausible = bool(sizes.any())
    if not is_plausible:
        sizes, rising, order = _wrong_moves(swept.responses, swept.on_scale, places, rule)
    row, end = np.unravel_index((sizes / sizes.max()).round(9).argmax(), sizes.shape)
    # The last peak before the fall gives the shortest stretch that shows it.
    start = end - rising[row, end::-1].argmax()
    return int(row), int(order[row, start]), int(order[row, end]), is_plausible


def _mean_curve(swept: Sweep, grid: pd.Series, column: Column, rule: MonotoneRule) -> list[tuple[Value, float]]:
    """Of the few worst rows, since no figure may be of one row alone. It is thinned, but keeps its worst move."""
    common = [point for point, value in enumerate(grid) if not (pd.isna(value) or column.is_rare(value))]
    if len(swept.on_scale) < LEAST_ROWS or not common:
        return []
    means = swept.on_scale[:LEAST_ROWS, common].mean(axis=0)
    oriented = means if rule.rising else -means
    moves = np.maximum.accumulate(oriented) - oriented
    end = int(moves.argmax())
    if moves[end] <= rule.tolerance:
        return []
    kept = {*np.linspace(0, len(common) - 1, _CURVE_POINTS).astype(int), int(oriented[:end].argmax()), end}
    return [(json_value(grid.iloc[common[point]]), float(means[point])) for point in sorted(kept)]
