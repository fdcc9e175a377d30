"""Plans the search for flips, and picks the one to report for each feature."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.flips.result import Flip
from reportgen.analyses.flips.rounding import is_round
from reportgen.analyses.flips.search import Trials, search
from reportgen.analyses.flips.stretches import best_stretch, rounded_ends
from reportgen.arrays import Bools
from reportgen.methods.column import Column, numbers
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.task import Cost
from reportgen.spec import schema


def plan_flips(context: Context, model: str, instance: Instance, cutoff: float) -> Callable[[], list[Flip]]:
    study = context.study
    fixed = {name for name, feature in study.spec.features.items() if feature.fixed}
    free = [name for name in study.features if name not in fixed]
    grids = {name: _values_to_try(context, instance, name) for name in free}
    grids = {name: grid for name, grid in grids.items() if len(grid)}
    axes = {name: context.grids.columns[name].axis for name in grids if context.grids.is_continuous(name)}
    query = context.profiles.query(instance, free)
    task = context.tasks.add(
        "flips",
        f"{model}, {instance.name}",
        Cost("grid, then bisection", sum(len(grid) for grid in grids.values())),
        partial(search, study.models[model], instance.frame, grids, axes, instance.output, cutoff),
        models=[study.models[model]],
    )

    def flip(feature: str) -> Flip:
        trials = task.result().by_feature.get(feature)
        no_flip = Flip(
            model=model,
            instance=instance.name,
            feature=feature,
            value=None,
            prediction=None,
            judged=query.judged(feature),
            only_implausible=trials is not None,
        )
        if trials is None:
            return no_flip
        column = context.grids.columns[feature]
        (flags,) = query.flags(feature, column.typed(trials.values))
        if column.ordered and not column.coded:
            allowed = np.array([flag is not False for flag in flags])
            return _number_flip(no_flip, trials, allowed, column, numbers(instance.frame[feature])[0])
        return _level_flip(no_flip, trials, flags, column)

    return lambda: [flip(feature) for feature in free]


def _values_to_try(context: Context, instance: Instance, feature: str) -> pd.Series:
    """The search grid, on the side of the instance's value that `change` allows. A missing value has no sides."""
    grid, column = context.grids.for_search(feature, instance), context.grids.columns[feature]
    change = context.study.spec.features.get(feature, schema.Feature()).change
    if change is None:
        return grid
    own = column.positions(instance.frame[feature])[0]
    if np.isnan(own):
        return grid
    positions = column.positions(grid)
    return grid[positions >= own if change == "up" else positions <= own].reset_index(drop=True)


def _level_flip(no_flip: Flip, trials: Trials, flags: list[bool | None], column: Column) -> Flip:
    """The commonest level that changes the decision and is not implausible."""
    candidates = [point for point, flag in enumerate(flags) if trials.flipped[point] and flag is not False]
    if not candidates:
        return no_flip
    shares = column.weights(column.typed(trials.values))
    best = max(candidates, key=lambda point: shares[point])
    return no_flip.revised(
        value=trials.values[best],
        prediction=trials.predictions[best],
        judged=flags[best] is not None,
        only_implausible=False,
    )


def _number_flip(no_flip: Flip, trials: Trials, allowed: Bools, column: Column, own: float) -> Flip:
    """The best stretch of a number or a date. Where `own` is NaN, nearness is to the median."""
    points = numbers(column.typed(trials.values))
    start = own
    if np.isnan(own):
        start = float(np.median(column.ascending if len(column.ascending) else points))
    stretch = best_stretch(points, np.array(trials.flipped), allowed, start, column.ascending)
    if stretch is None:
        return no_flip
    low, high = stretch.first, stretch.last
    if column.kind == "numeric" and not column.discrete:
        round_points = [isinstance(value, float) and is_round(value, column.axis.step) for value in trials.values]
        low, high = rounded_ends(stretch, points, np.array(round_points))

    nearest, direction = stretch.nearest, None
    if not np.isnan(own):
        direction = "up" if points[nearest] > own else "down"
    elif stretch.extent != "any":
        # With no value to start from, the one to report is where the curve crosses.
        nearest = stretch.last if stretch.extent == "or less" else stretch.first
    outside = np.delete(np.array(trials.flipped) & allowed, slice(stretch.first, stretch.last + 1))
    before = stretch.first - 1 if direction == "up" else stretch.last + 1
    return no_flip.revised(
        elsewhere=bool(outside.any()),
        nearer_implausible=direction is not None and 0 <= before < len(points) and trials.flipped[before],
        value=trials.values[nearest],
        prediction=trials.predictions[nearest],
        only_implausible=False,
        direction=direction,
        low=trials.values[low],
        high=trials.values[high],
        extent=stretch.extent,
    )
