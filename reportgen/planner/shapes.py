"""Plans the measurement of how far a model's profiles differ from row to row."""

from functools import partial

import numpy as np
import pandas as pd

from reportgen.caveats.interaction import varied_shapes
from reportgen.methods.profiles import ice
from reportgen.methods.profiles.curves import Grids
from reportgen.methods.scale import interaction_scale
from reportgen.models.model import Model
from reportgen.planner.context import Context
from reportgen.planner.task import Cost, Task
from reportgen.results.models import LinkScale
from reportgen.stats.sampling import RowSample

_ROWS = 30
_POINTS = 9


def plan_shapes(context: Context, model: Model) -> Task[ice.Shapes]:
    call = shapes_call(context, model, with_partner=True)
    sample, grids = call.keywords["sample"], call.keywords["grids"]
    cost = Cost("grid", len(sample.frame) * sum(len(grid) for grid in grids.values()))
    return context.tasks.add("shapes", model.name, cost, call, models=[model])


def shapes_call(context: Context, model: Model, *, with_partner: bool) -> partial[ice.Shapes]:
    study = context.study
    grids = {name: _typical_values(context, name) for name in study.profiled if name in model.columns}
    explained = {instance.output for instance in context.instances} or {study.output or model.outputs[0]}
    return partial(
        measure_shapes,
        model,
        sample=context.draw_sample(_ROWS, "shapes").with_columns(study.features),
        grids={name: grid for name, grid in grids.items() if len(grid) > 1},
        scale=interaction_scale(model, study.spec.output.scale),
        outputs=sorted(explained),
        with_partner=with_partner,
    )


def measure_shapes(
    model: Model, *, sample: RowSample, grids: Grids, scale: LinkScale, outputs: list[str], with_partner: bool
) -> ice.Shapes:
    """Only the shape that the `interaction` caveat will tell of gets a partner, as each costs as much as the rest."""
    shapes = [shape for shape in ice.shapes(model, sample, grids, scale).shapes if shape.output in outputs]
    varied = varied_shapes(shapes)
    if with_partner and varied:
        first = varied[0]
        partner = ice.partner(model, sample, first.feature, grids[first.feature], first.output, scale)
        shapes[shapes.index(first)] = first.revised(partner=partner)
    return ice.Shapes(shapes=shapes)


def _typical_values(context: Context, feature: str) -> pd.Series:
    column = context.grids.columns[feature]
    if column.ordered:
        return column.grid(column.spaced(_POINTS + 2, by_quantile=True)[1:-1])
    commonest = np.argsort(column.counts, kind="stable")[-_POINTS:]
    return column.grid(column.levels[position] for position in commonest)
