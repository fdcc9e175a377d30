"""The values of one feature at which a decision changes, each confirmed by a call of the model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from reportgen.data.table import column_like, json_value
from reportgen.methods.column import Axis, numbers
from reportgen.methods.profiles.curves import Grids, predict_grids
from reportgen.models.model import Model
from reportgen.results.base import Record, Value, is_ordered

_CROSSINGS = 6  # refined for each feature, nearest first
_SECTIONS = 16


class Flipped(Record):
    """By feature: every value tried that lands on the other side of the cutoff, with its prediction."""

    by_feature: dict[str, list[tuple[Value, float]]]


def search(
    model: Model, instance: pd.DataFrame, grids: Grids, axes: Mapping[str, Axis], output: str, cutoff: float
) -> Flipped:
    column = model.outputs.index(output)
    above = model.predict(instance)[0, column] >= cutoff
    tried: dict[str, dict[Any, float]] = {feature: {} for feature in grids}
    while grids:
        for feature, predictions in predict_grids(model, instance, grids).items():
            tried[feature] |= dict(zip(grids[feature], predictions[0, :, column].tolist(), strict=True))
        finer = {
            feature: _between_crossings(tried[feature], cutoff, instance[feature], axes[feature])
            for feature in grids
            if is_ordered(axes[feature].kind)
        }
        grids = {feature: grid for feature, grid in finer.items() if len(grid)}
    return Flipped(
        by_feature={
            feature: [
                (_stated(value, axes[feature]), found) for value, found in points.items() if (found >= cutoff) != above
            ]
            for feature, points in tried.items()
        }
    )


def _stated(value: Any, axis: Axis) -> Value:
    """A single-precision number in the fewest digits that read back as the same number."""
    single = str(axis.like.dtype).lower() == "float32" and np.float32(value) == value
    return float(str(np.float32(value))) if single else json_value(value)


def _between_crossings(tried: Mapping[Any, float], cutoff: float, own: pd.Series, axis: Axis) -> pd.Series:
    """New points between neighbours that lie on different sides, down to the axis's step."""
    values = sorted(tried)
    points = numbers(column_like(axis.like, values))
    crossings = np.flatnonzero(np.diff([tried[value] >= cutoff for value in values]))
    start = np.nan_to_num(numbers(own)[0], nan=np.median(points))
    inner: list[float] = []
    for crossing in crossings[np.argsort(np.abs(points[crossings] - start), kind="stable")[:_CROSSINGS]]:
        low, high = points[crossing : crossing + 2]
        sections = axis.snap(np.linspace(low, high, _SECTIONS + 1))
        inner += sections[(sections > low) & (sections < high)].tolist()
    typed = column_like(axis.like, axis.values(inner)).drop_duplicates()
    return typed[np.array([value not in tried for value in typed], dtype=bool)]
