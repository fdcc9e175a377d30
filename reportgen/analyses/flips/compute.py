"""Plans the search for flips, and picks the nearest plausible one for each feature."""

from collections.abc import Callable
from functools import partial

import numpy as np

from reportgen.analyses.flips.result import Flip
from reportgen.analyses.flips.search import search
from reportgen.methods.column import numbers
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.plausibility import Query
from reportgen.planner.task import Cost
from reportgen.results.base import Value


def plan_flips(context: Context, model: str, instance: Instance, cutoff: float) -> Callable[[], list[Flip]]:
    study = context.study
    fixed = {name for name, feature in study.spec.features.items() if feature.fixed}
    free = [name for name in study.features if name not in fixed]
    grids = {name: context.grids.for_search(name, instance) for name in free}
    grids = {name: grid for name, grid in grids.items() if len(grid)}
    axes = {name: context.grids.columns[name].axis for name in grids}
    query = context.profiles.query(instance, free)
    task = context.tasks.add(
        "flips",
        f"{model}, {instance.name}",
        Cost("grid, then bisection", sum(len(grid) for grid in grids.values())),
        partial(search, study.models[model], instance.frame, grids, axes, instance.output, cutoff),
        models=[study.models[model]],
    )

    def flip(feature: str) -> Flip:
        candidates = task.result().by_feature.get(feature, [])
        value, prediction = _nearest(context, query, instance, feature, candidates)
        return Flip(
            model=model,
            instance=instance.name,
            feature=feature,
            value=value,
            prediction=prediction,
            judged=query.judged(feature),
            only_implausible=bool(candidates) and value is None,
        )

    return lambda: [flip(feature) for feature in free]


def _nearest(
    context: Context, query: Query, instance: Instance, feature: str, candidates: list[tuple[Value, float]]
) -> tuple[Value, float | None]:
    """The plausible candidate that is nearest to the instance's value; of a category, the commonest."""
    if not candidates:
        return None, None
    column = context.grids.columns[feature]
    values = column.typed([value for value, _ in candidates])
    allowed = np.array([flag is not False for flag in query.flags(feature, values)[0]])
    if not allowed.any():
        return None, None
    if column.ordered:
        own = numbers(instance.frame[feature])[0]
        start = np.median(column.ascending) if np.isnan(own) else own
        distances = np.abs(numbers(values) - start)
    else:
        distances = -column.weights(values)
    return candidates[int(np.where(allowed, distances, np.inf).argmin())]
