"""Looks for moves the wrong way along a feature, for the instances and for sampled rows."""

from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.monotonicity.check import CheckMonotone
from reportgen.analyses.monotonicity.result import Monotonicity, Violation
from reportgen.arrays import Floats
from reportgen.data.table import json_value
from reportgen.errors import InputError
from reportgen.methods.profiles.curves import predict_grids
from reportgen.methods.profiles.ice import grid_on_scale
from reportgen.methods.scale import Scale
from reportgen.models.model import Model
from reportgen.planner.context import Context
from reportgen.planner.task import Cost, Deferred, Task
from reportgen.results.base import Record
from reportgen.results.bounds import rounding_error

_SAMPLED_ROWS = 200


class Violations(Record):
    rows: int
    worst: Violation | None  # its `row` counts among the rows given


def plan_monotonicity(context: Context, name: str, check: CheckMonotone) -> Deferred[Monotonicity]:
    study, feature = context.study, check.feature
    model, output = study.models[name], study.required_output("a monotone check")
    grid = context.grids.columns[feature].grid(context.grids.dense(feature))
    if len(grid) < 2:
        raise InputError(f"'{feature}' has one value or none in the data, so it has no direction.")

    def plan(about: str, rows: pd.DataFrame, grid: pd.Series) -> Task[Violations]:
        call = partial(
            find_violations,
            model,
            rows,
            feature,
            grid,
            rising=check.direction == "increasing",
            output=output,
            scale=study.spec.output.scale,
            usual_size=context.probes[name].sizes[output],
        )
        cost = Cost("grid", len(rows) * len(grid))
        return context.tasks.add("monotone", f"{name}, {feature}, {about}", cost, call, models=[model])

    own_tasks = [
        plan(instance.name, instance.frame, context.grids.for_search(feature, instance))
        for instance in context.instances
    ]
    drawn = context.draw(_SAMPLED_ROWS, "monotone").sort_index()[study.features]
    sampled_task = plan("sampled rows", drawn, grid)

    def finish() -> Monotonicity:
        violations = []
        for instance, task in zip(context.instances, own_tasks, strict=True):
            worst = task.result().worst
            if worst:
                violations.append(worst.revised(instance=instance.name, row=instance.row))
        worst = sampled_task.result().worst
        if worst:
            violations.append(worst.revised(row=int(drawn.index[worst.row])))
        return Monotonicity(
            model=name,
            feature=feature,
            direction=check.direction,
            rows=len(own_tasks) + len(drawn),
            points=len(grid),
            violating_rows=sum(task.result().rows for task in (*own_tasks, sampled_task)),
            worst=max(violations, key=lambda violation: violation.size, default=None),
        )

    return finish


def find_violations(
    model: Model,
    rows: pd.DataFrame,
    feature: str,
    grid: pd.Series,
    *,
    rising: bool,
    output: str,
    scale: Scale,
    usual_size: float = 0.0,
) -> Violations:
    """The largest move the wrong way between any two grid points, so that many small steps cannot hide one."""
    responses = predict_grids(model, rows, {feature: grid})[feature][:, :, model.outputs.index(output)]
    curves = grid_on_scale(responses, scale, model, rows, {feature: grid})
    sign = 1 if rising else -1
    # A row that is predicted near 0 may be a sum of terms as large as the usual prediction, with their rounding.
    rounding = rounding_error(model.precision, max(usual_size, float(np.abs(responses).max())))
    real = _drawdown(sign * responses) > rounding
    if not real.any():
        return Violations(rows=0, worst=None)
    sizes = np.where(real, _drawdown(sign * curves), -1)
    row, end = np.unravel_index(sizes.argmax(), sizes.shape)
    # The last peak before the fall gives the shortest stretch that shows it.
    start = end - (sign * curves[row, end::-1]).argmax()
    worst = Violation(
        size=sizes[row, end],
        instance=None,
        row=int(row),
        values=(json_value(grid.iloc[start]), json_value(grid.iloc[end])),
        predictions=(curves[row, start], curves[row, end]),
    )
    return Violations(rows=int(real.any(axis=1).sum()), worst=worst)


def _drawdown(curves: Floats) -> Floats:
    """For rows × points: how far each value lies below the highest one before it in its row."""
    return np.maximum.accumulate(curves, axis=1) - curves
