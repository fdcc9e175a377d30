"""Looks for moves the wrong way along a feature, for the instances and for sampled rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.monotonicity.check import CheckMonotone
from reportgen.analyses.monotonicity.result import Monotonicity, Violation
from reportgen.arrays import Bools, Floats
from reportgen.data.table import json_value
from reportgen.errors import InputError
from reportgen.methods.packed import Packed
from reportgen.methods.profiles.curves import predict_grids
from reportgen.methods.profiles.ice import grid_on_scale
from reportgen.methods.scale import Scale
from reportgen.models.model import Model
from reportgen.planner.context import Context
from reportgen.planner.plausibility import Query
from reportgen.planner.task import Cost, Deferred, Task
from reportgen.results.base import Record
from reportgen.results.bounds import rounding_error

_SAMPLED_ROWS = 200


class Sweep(Record):
    """Predictions for rows × grid points."""

    responses: Packed
    on_scale: Packed


@dataclass(frozen=True)
class Rule:
    rising: bool
    tolerance: float  # on the explained scale
    precision: float
    usual_size: float = 0.0  # of the model's predictions


@dataclass(frozen=True)
class Violations:
    rows: int
    worst: Violation | None  # its `row` counts among the rows given


def plan_monotonicity(context: Context, name: str, check: CheckMonotone) -> Deferred[Monotonicity]:
    study, feature = context.study, check.feature
    model, output = study.models[name], study.required_output("a monotone check")
    grid = context.grids.columns[feature].grid(context.grids.dense(feature))
    if len(grid) < 2:
        raise InputError(f"'{feature}' has one value or none in the data, so it has no direction.")
    rule = Rule(check.direction == "increasing", check.tolerance, model.precision, context.probes[name].sizes[output])

    def plan(about: str, rows: pd.DataFrame, grid: pd.Series) -> Task[Sweep]:
        call = partial(sweep, model, rows, feature, grid, output, study.spec.output.scale)
        cost = Cost("grid", len(rows) * len(grid))
        return context.tasks.add("monotone", f"{name}, {feature}, {about}", cost, call, models=[model])

    def judge(task: Task[Sweep], query: Query, grid: pd.Series) -> Violations:
        violations = find_violations(task.result(), grid, rule)
        if violations.worst is None:
            return violations
        plausible = np.array([[flag is not False for flag in row] for row in query.flags(feature, grid)])
        return find_violations(task.result(), grid, rule, plausible)

    own = []
    for instance in context.instances:
        own_grid = context.grids.for_search(feature, instance)
        own.append(
            (plan(instance.name, instance.frame, own_grid), context.profiles.query(instance, [feature]), own_grid)
        )
    drawn = context.draw(_SAMPLED_ROWS, "monotone").sort_index()
    sampled = plan("sampled rows", drawn[study.features], grid), context.plausibility.ask(drawn, [feature]), grid

    def finish() -> Monotonicity:
        of_instances, of_sample = [judge(*planned) for planned in own], judge(*sampled)
        candidates = [
            violations.worst.revised(instance=instance.name, row=instance.row, id=instance.id)
            for instance, violations in zip(context.instances, of_instances, strict=True)
            if violations.worst
        ]
        if of_sample.worst:
            row = drawn.index[of_sample.worst.row]
            identifier = str(drawn.at[row, study.table.id]) if study.table.id else None
            candidates.append(of_sample.worst.revised(row=int(row), id=identifier))
        return Monotonicity(
            model=name,
            feature=feature,
            direction=check.direction,
            tolerance=check.tolerance,
            rows=len(own) + len(drawn),
            points=len(grid),
            violating_rows=sum(violations.rows for violations in (*of_instances, of_sample)),
            worst=max(candidates, key=lambda violation: violation.weight, default=None),
        )

    return finish


def sweep(model: Model, rows: pd.DataFrame, feature: str, grid: pd.Series, output: str, scale: Scale) -> Sweep:
    responses = predict_grids(model, rows, {feature: grid})[feature][:, :, model.outputs.index(output)]
    return Sweep(responses=responses, on_scale=grid_on_scale(responses, scale, model, rows, {feature: grid}))


def find_violations(swept: Sweep, grid: pd.Series, rule: Rule, plausible: Bools | None = None) -> Violations:
    """The largest move the wrong way between any two grid points, so that many small steps cannot hide one.

    Every move counts, but the worst is one between two `plausible` points (rows × points) if there is any.
    """
    sign = 1 if rule.rising else -1
    responses, curves = sign * swept.responses, sign * swept.on_scale
    # A row that is predicted near 0 may be a sum of terms as large as the usual prediction, with their rounding.
    rounding = rounding_error(rule.precision, max(rule.usual_size, float(np.abs(responses).max())))

    def falls(among: Bools) -> Floats:
        sizes = _drawdown(curves, among)
        return np.where((_drawdown(responses, among) > rounding) & (sizes > rule.tolerance), sizes, 0)

    among = np.ones(curves.shape, dtype=bool)
    sizes = falls(among)
    rows = int(sizes.any(axis=1).sum())
    if not rows:
        return Violations(rows=0, worst=None)
    is_plausible = None if plausible is None else bool(falls(plausible).any())
    if plausible is not None and is_plausible:
        among, sizes = plausible, falls(plausible)
    row, end = np.unravel_index(sizes.argmax(), sizes.shape)
    # The last peak before the fall gives the shortest stretch that shows it.
    start = end - np.where(among[row], curves[row], -np.inf)[end::-1].argmax()
    worst = Violation(
        size=sizes[row, end],
        instance=None,
        row=int(row),
        values=(json_value(grid.iloc[start]), json_value(grid.iloc[end])),
        predictions=(swept.on_scale[row, start], swept.on_scale[row, end]),
        plausible=is_plausible,
    )
    return Violations(rows, worst)


def _drawdown(curves: Floats, among: Bools) -> Floats:
    """For rows × points: how far each value lies below the highest one before it. Only those `among` count."""
    peaks = np.maximum.accumulate(np.where(among, curves, -np.inf), axis=1)
    return np.where(among, peaks - curves, 0)
