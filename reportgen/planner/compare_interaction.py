"""Two features of one instance, varied together."""

from functools import partial

import numpy as np
import pandas as pd

from reportgen.data.table import json_value, label
from reportgen.errors import InputError, Key
from reportgen.methods.column import position_of
from reportgen.methods.profiles.curves import responses, what_if
from reportgen.methods.scale import on_scale
from reportgen.planner.compare_instance import Drafts, each
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.task import Cost, Deferred
from reportgen.results.bounds import rounding_error
from reportgen.results.records import Comparison, Curve, Surface, Value
from reportgen.spec import schema

_SIDE_POINTS = 25
_MOST_CURVES = 12  # past this many levels, a heat map reads better


def interaction(context: Context, entry: schema.CompareInteraction, key: Key) -> Drafts:
    if len(set(entry.features)) < 2:
        raise InputError("name two different features.", (*key, "features"))
    # Where one feature has few levels, each level gets a curve along the other.
    along, across = sorted(entry.features, key=lambda name: _has_few_levels(context, name))
    for model, instance in each(context, entry, key):
        yield _plan(context, model, instance, along, across)


def _has_few_levels(context: Context, feature: str) -> bool:
    most = 4 if context.grids.columns[feature].ordered else _MOST_CURVES
    return len(set(context.grids.values(feature))) <= most


def _plan(context: Context, model: str, instance: Instance, along: str, across: str) -> Deferred[Comparison]:
    study, as_curves = context.study, _has_few_levels(context, across)
    first = context.grids.through(along, instance.frame[along], None if as_curves else _SIDE_POINTS)
    second = context.grids.through(across, instance.frame[across], _SIDE_POINTS)
    by_second = context.judging.ask(what_if(instance.full_row, {across: second}), [along])
    by_first = context.judging.ask(what_if(instance.full_row, {along: first}), [across])
    task = context.tasks.add(
        "interaction",
        f"{model}, {instance.name}, {along} by {across}",
        Cost("grid", len(first) * len(second)),
        partial(responses, study.models[model], by_second.rows[study.features], {along: first}),
        models=[study.models[model]],
    )

    def finish() -> Comparison:
        column = study.models[model].outputs.index(instance.output)
        values = on_scale(np.array(task.result().by_feature[along])[:, :, column], study.spec.output.scale)
        one_way, other_way = by_second.flags(along, first), by_first.flags(across, second)
        plausible = [
            [_both(one_way[row][point], other_way[point][row]) for point in range(len(first))]
            for row in range(len(second))
        ]
        own = position_of(instance.frame[along].iloc[0], first), position_of(instance.frame[across].iloc[0], second)
        beyond = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()
        largest = float(np.abs(beyond).max())
        additive = largest <= rounding_error(study.models[model].precision, float(np.abs(values).max()))
        surface = Surface(
            features=(along, across),
            grids=(_plain(first), _plain(second)),
            predictions=values.T.tolist(),
            plausible=[list(flags) for flags in zip(*plausible, strict=True)],
            own=own,
        )
        curves = [
            Curve(
                label="missing" if pd.isna(level) else label(level),
                model=model,
                instance=instance.name,
                output=instance.output,
                feature=along,
                grid=surface.grids[0],
                predictions=values[row].tolist(),
                plausible=plausible[row],
                own=own[0] if row == own[1] else None,
            )
            for row, level in enumerate(second if as_curves else ())
        ]
        return Comparison(
            compare="interaction",
            models=[model],
            instance=instance.name,
            output=instance.output,
            by=across,
            curves=curves,
            surface=surface,
            numbers={
                "non_additive_share": 0.0 if additive else float(beyond.var() / values.var()),
                "largest_gap": 0.0 if additive else largest,
            },
        )

    return finish


def _both(first: bool | None, second: bool | None) -> bool | None:
    return False if False in (first, second) else first or second


def _plain(grid: pd.Series) -> list[Value]:
    return [json_value(value) for value in grid]
