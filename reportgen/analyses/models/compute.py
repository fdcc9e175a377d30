"""Each model's profiles as a rating table: a relativity for each level or band, against the one of most weight."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reportgen.analyses.models.analysis import Relativity
from reportgen.arrays import Floats, Ints
from reportgen.data.table import column_like, json_value
from reportgen.methods.column import Column, numbers
from reportgen.methods.grouping import group_rows
from reportgen.methods.profiles.curves import responses
from reportgen.methods.scale import on_scale
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.task import Cost
from reportgen.stats.means import lower_quantiles

_BANDS = 6
_MOST_DISCRETE_BANDS = 12
_MOST_LEVELS = 25
_MOST_SEARCHED_VALUES = 2_000
_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Band:
    low: Any
    high: Any
    value: Any  # at which the models are asked
    share: float


def plan_relativities(
    context: Context, models: list[str], instance: Instance, features: list[str]
) -> Callable[[], list[Relativity]]:
    study, columns = context.study, context.grids.columns
    usual_bands = {feature: _bands(columns[feature]) for feature in features}
    usual_bands = {feature: own for feature, own in usual_bands.items() if len(own) > 1}
    if not usual_bands:
        return list
    grids = {feature: _values_to_ask(columns[feature], own) for feature, own in usual_bands.items()}
    query = context.profiles.query(instance, usual_bands)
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
        grid, logs = grids[feature], {}
        for name, task in tasks.items():
            raw = np.array(task.result().by_feature[feature])[0, :, study.models[name].outputs.index(instance.output)]
            logs[name] = on_scale(raw, "log", model_name=name)
        bands = _model_bands(columns[feature], grid, logs[models[0]]) or usual_bands[feature]
        values = column_like(columns[feature].data, [band.value for band in bands])
        points = pd.Index(grid).get_indexer(pd.Index(values))
        base = int(np.argmax([band.share for band in bands]))
        (flags,) = query.flags(feature, values)
        return [
            Relativity(
                feature=feature,
                low=json_value(band.low),
                high=json_value(band.high),
                value=json_value(band.value),
                share=band.share,
                base=position == base,
                plausible=flags[position],
                relativities={
                    name: np.exp(curve[points[position]] - curve[points[base]]) for name, curve in logs.items()
                },
            )
            for position, band in enumerate(bands)
        ]

    return lambda: [row for feature in usual_bands for row in table(feature)]


def _may_step(column: Column) -> bool:
    """Whether its values are too many to list, and few enough to ask the models about each."""
    return column.ordered and _MOST_DISCRETE_BANDS < column.data.nunique() <= _MOST_SEARCHED_VALUES


def _values_to_ask(column: Column, bands: list[_Band]) -> pd.Series:
    if _may_step(column):
        return column.data.drop_duplicates().sort_values(na_position="last").reset_index(drop=True)
    return column_like(column.data, [band.value for band in bands])


def _model_bands(column: Column, grid: pd.Series, logs: Floats) -> list[_Band]:
    """The stretches on which a model is constant, if they are few. Other bands would hide some of its factors."""
    if not _may_step(column):
        return []
    known = grid.notna().to_numpy()
    starts = numbers(grid[known])[1:][np.abs(np.diff(logs[known])) > _ROUNDING]
    if not 0 < len(starts) < _MOST_DISCRETE_BANDS:
        return []
    points = numbers(column.data)
    stretches = np.where(np.isnan(points), len(starts) + 1, np.searchsorted(starts, points, side="right"))
    weights = np.ones(len(points)) if column.row_weights is None else column.row_weights
    groups = (np.flatnonzero(stretches == stretch) for stretch in np.unique(stretches))
    return [_band(column, rows, weights) for rows in groups if weights[rows].any()]


def _bands(column: Column) -> list[_Band]:
    """Levels, or bands of about equal weight. Of many levels, those with the most weight."""
    weights = np.ones(len(column.data)) if column.row_weights is None else column.row_weights
    one_for_each_value = column.coded or (column.discrete and len(column.rows_by_value) <= _MOST_DISCRETE_BANDS)
    groups = group_rows(column, len(column.data) if one_for_each_value else _BANDS).values()
    kept = [rows for rows in groups if weights[rows].any() and not _is_rare(column, rows)]
    heaviest = np.sort(np.argsort([-weights[rows].sum() for rows in kept], kind="stable")[:_MOST_LEVELS])
    return [_band(column, kept[position], weights) for position in heaviest]


def _is_rare(column: Column, rows: Ints) -> bool:
    value = column.data.iloc[rows[0]]
    return not pd.isna(value) and column.is_rare(value)


def _band(column: Column, rows: Ints, weights: Any) -> _Band:
    values, share = column.data.iloc[rows], float(weights[rows].sum() / weights.sum())
    if not column.ordered or pd.isna(values.iloc[0]):
        return _Band(values.iloc[0], values.iloc[0], values.iloc[0], share)
    # The weighted median, as a value that the data hold.
    points = numbers(values)
    median = values.iloc[int(np.argmax(points == lower_quantiles(points, 0.5, weights[rows])))]
    return _Band(values.min(), values.max(), median, share)
