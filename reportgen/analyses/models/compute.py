"""Each model's profiles as a rating table: a relativity for each level or band, against the one of most weight."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reportgen.analyses.models.analysis import Relativity
from reportgen.arrays import Ints
from reportgen.data.table import column_like, json_value
from reportgen.methods.column import Column, numbers
from reportgen.methods.grouping import group_rows
from reportgen.methods.profiles.curves import responses
from reportgen.methods.scale import on_scale
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.task import Cost

_BANDS = 6
_MOST_DISCRETE_BANDS = 12
_MOST_LEVELS = 25


@dataclass(frozen=True)
class _Band:
    low: Any
    high: Any
    value: Any  # at which the models are asked
    share: float


def plan_relativities(
    context: Context, models: list[str], instance: Instance, features: list[str]
) -> Callable[[], list[Relativity]]:
    study = context.study
    bands = {feature: _bands(context.grids.columns[feature]) for feature in features}
    bands = {feature: own for feature, own in bands.items() if len(own) > 1}
    if not bands:
        return list
    grids = {
        feature: column_like(context.grids.columns[feature].data, [band.value for band in own])
        for feature, own in bands.items()
    }
    query = context.profiles.query(instance, bands)
    tasks = {
        name: context.tasks.add(
            "relativities",
            f"{name}, {instance.name}",
            Cost("grid", sum(len(grid) for grid in grids.values())),
            partial(responses, study.models[name], instance.frame, grids),
            models=[study.models[name]],
        )
        for name in models
    }

    def table(feature: str) -> list[Relativity]:
        base = int(np.argmax([band.share for band in bands[feature]]))
        logs = {}
        for name, task in tasks.items():
            raw = np.array(task.result().by_feature[feature])[0, :, study.models[name].outputs.index(instance.output)]
            logs[name] = on_scale(raw, "log", model_name=name)
        (flags,) = query.flags(feature, grids[feature])
        return [
            Relativity(
                feature=feature,
                low=json_value(band.low),
                high=json_value(band.high),
                value=json_value(band.value),
                share=band.share,
                base=position == base,
                plausible=flags[position],
                relativities={name: np.exp(curve[position] - curve[base]) for name, curve in logs.items()},
            )
            for position, band in enumerate(bands[feature])
        ]

    return lambda: [row for feature in bands for row in table(feature)]


def _bands(column: Column) -> list[_Band]:
    """Levels, or bands of about equal weight. Of many levels, those with the most weight."""
    weights = np.ones(len(column.data)) if column.row_weights is None else column.row_weights
    one_for_each_value = column.coded or (column.discrete and len(column.rows_by_value) <= _MOST_DISCRETE_BANDS)
    groups = group_rows(column, len(column.data) if one_for_each_value else _BANDS).values()
    kept = [rows for rows in groups if weights[rows].any()]
    heaviest = np.sort(np.argsort([-weights[rows].sum() for rows in kept], kind="stable")[:_MOST_LEVELS])
    return [_band(column, kept[position], weights) for position in heaviest]


def _band(column: Column, rows: Ints, weights: Any) -> _Band:
    values, share = column.data.iloc[rows], float(weights[rows].sum() / weights.sum())
    if not column.ordered or pd.isna(values.iloc[0]):
        return _Band(values.iloc[0], values.iloc[0], values.iloc[0], share)
    # The weighted median, as a value that the data hold.
    order = np.argsort(numbers(values), kind="stable")
    cumulative = weights[rows][order].cumsum()
    median = values.iloc[order[np.searchsorted(cumulative, cumulative[-1] / 2)]]
    return _Band(values.min(), values.max(), median, share)
