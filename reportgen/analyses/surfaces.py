"""The prediction for an instance as two features vary together."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats
from reportgen.core.errors import InputError, Key
from reportgen.data.table import json_value, label
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods.column import position_of
from reportgen.methods.profiles import grid_on_scale, predict_grids, what_if
from reportgen.methods.scale import interaction_scale, is_saturated, on_link
from reportgen.planner.context import Context, plan_comparison
from reportgen.planner.instances import Instance
from reportgen.schema.base import rounding_error
from reportgen.schema.explanations import Curve
from reportgen.schema.overlays import CompareInteraction, InteractionResult, Numbers, Surface

_SIDE_POINTS = 25
_LINK_DIGITS = 10  # taking a prediction back through its link magnifies its rounding
# With up to this many values, one feature's values each get a curve along the other. Past it, a heat map reads better.
_MOST_LEVEL_CURVES = 12
_MOST_NUMBER_CURVES = 4


@plan_comparison.register
def _plan_interaction(entry: CompareInteraction, context: Context, key: Key) -> Iterator[Deferred[InteractionResult]]:
    if len(set(entry.features)) < 2:
        raise InputError("name two different features.", (*key, "features"))
    for model, instance in context.models_and_instances(entry, key):
        yield _plan_surface(context, model, instance, entry.features)


def _plan_surface(context: Context, name: str, instance: Instance, features: list[str]) -> Deferred[InteractionResult]:
    study, model = context.study, context.study.models[name]
    along, across = sorted(features, key=lambda feature: _has_few_values(context, feature))
    as_curves = _has_few_values(context, across)
    along_grid = context.grids.through(along, instance.frame[along], None if as_curves else _SIDE_POINTS)
    across_grid = context.grids.through(across, instance.frame[across], _SIDE_POINTS)
    along_query = context.plausibility.ask(what_if(instance.full_row, {across: across_grid}), [along])
    across_query = context.plausibility.ask(what_if(instance.full_row, {along: along_grid}), [across])
    rows, cost = along_query.rows[study.features], Cost("grid", len(along_grid) * len(across_grid))
    call = partial(predict_grids, model, rows, {along: along_grid})
    task = context.tasks.add("interaction", f"{name}, {instance.name}, {along} by {across}", cost, call, models=[model])

    def finish() -> InteractionResult:
        # Rows go across and columns along.
        raw = task.result()[along][:, :, model.outputs.index(instance.output)]
        scale = study.spec.output.scale
        values = grid_on_scale(raw, scale, model, rows, {along: along_grid})
        link_scale, link_share = interaction_scale(model, scale), None
        usable = _without_saturated(raw, is_saturated(raw, link_scale, model.precision))
        if link_scale != scale and min(usable.shape) > 1:
            on_its_link = _non_additivity(on_link(usable, link_scale), _LINK_DIGITS * model.precision)
            link_share = on_its_link["non_additive_share"]
        along_flags, across_flags = along_query.flags(along, along_grid), across_query.flags(across, across_grid)
        plausible = [
            [_both(along_flags[row][point], across_flags[point][row]) for point in range(len(along_grid))]
            for row in range(len(across_grid))
        ]
        own_point = position_of(instance.frame[along].iloc[0], along_grid)
        own_row = position_of(instance.frame[across].iloc[0], across_grid)
        surface = Surface(
            features=(along, across),
            grids=([json_value(value) for value in along_grid], [json_value(value) for value in across_grid]),
            predictions=values.T.tolist(),
            plausible=[list(flags) for flags in zip(*plausible, strict=True)],
            own=(own_point, own_row),
        )
        curves = [
            Curve(
                label="missing" if pd.isna(level) else label(level),
                model=name,
                instance=instance.name,
                output=instance.output,
                feature=along,
                grid=surface.grids[0],
                predictions=values[row].tolist(),
                plausible=plausible[row],
                own=own_point if row == own_row else None,
            )
            for row, level in enumerate(across_grid if as_curves else ())
        ]
        return InteractionResult(
            models=[name],
            instance=instance.name,
            output=instance.output,
            by=across,
            curves=curves,
            surface=surface,
            numbers=_non_additivity(values, model.precision),
            link_scale=None if link_share is None else link_scale,
            link_share=link_share,
        )

    return finish


def _has_few_values(context: Context, feature: str) -> bool:
    most = _MOST_NUMBER_CURVES if context.grids.columns[feature].ordered else _MOST_LEVEL_CURVES
    return len(set(context.grids.values(feature))) <= most


def _both(first: bool | None, second: bool | None) -> bool | None:
    return False if False in (first, second) else first or second


def _without_saturated(surface: Floats, saturated: Bools) -> Floats:
    """The surface less the rows and columns, the worst first, on which the link cannot be undone."""
    while saturated.any():
        by_row, by_column = saturated.mean(axis=1), saturated.mean(axis=0)
        axis, worst = (0, by_row.argmax()) if by_row.max() >= by_column.max() else (1, by_column.argmax())
        surface, saturated = np.delete(surface, worst, axis), np.delete(saturated, worst, axis)
    return surface


def _non_additivity(values: Floats, precision: float) -> Numbers:
    """From the residuals of a two-way layout: each value, less its row's and its column's mean, plus the grand mean."""
    residuals = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()
    largest = float(np.abs(residuals).max())
    if largest <= rounding_error(precision, float(np.abs(values).max())):
        return {"non_additive_share": 0.0, "largest_gap": 0.0}
    return {"non_additive_share": float(residuals.var() / values.var()), "largest_gap": largest}
