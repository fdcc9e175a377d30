"""Tries values of one feature at a time, and narrows down where the decision changes."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from reportgen.analyses.flips.rounding import round_numbers_around
from reportgen.data.table import column_like, json_value
from reportgen.methods.column import Axis, numbers
from reportgen.methods.profiles.curves import Grids, predict_grids
from reportgen.models.model import Model
from reportgen.results.base import Record, Value

_NEAREST_CROSSINGS = 12  # narrowed for each feature, besides the first and the last
_SECTIONS = 16

Tried = dict[Any, float]  # predictions by the feature's value


class Trials(Record):
    """One feature's values in order, with the model's prediction at each."""

    values: list[Value]
    predictions: list[float]
    flipped: list[bool]


class TrialsByFeature(Record):
    by_feature: dict[str, Trials]  # only of features that change the decision somewhere


def search(
    model: Model, instance: pd.DataFrame, grids: Grids, axes: Mapping[str, Axis], output: str, cutoff: float
) -> TrialsByFeature:
    """Predicts for one row along each grid. Features in `axes` are continuous, and get values in between too."""
    column = model.outputs.index(output)
    starts_above = bool(model.predict(instance)[0, column] >= cutoff)
    tried: dict[str, Tried] = {feature: {} for feature in grids}

    def try_values(values: Grids) -> None:
        values = {feature: grid for feature, grid in values.items() if len(grid)}
        for feature, predictions in predict_grids(model, instance, values).items():
            tried[feature] |= dict(zip(values[feature], predictions[0, :, column].tolist(), strict=True))

    def flips(prediction: float) -> bool:
        return (prediction >= cutoff) != starts_above

    while grids:
        try_values(grids)
        finer = {
            feature: _between_crossings(tried[feature], cutoff, instance[feature], axes[feature])
            for feature in grids
            if feature in axes
        }
        grids = {feature: grid for feature, grid in finer.items() if len(grid)}

    # The page quotes round numbers, so the model must confirm those too.
    round_values = {}
    for feature, axis in axes.items():
        flipping = [value for value, prediction in tried[feature].items() if flips(prediction)]
        if flipping and axis.kind == "numeric":
            round_values[feature] = _round_values_near(flipping, tried[feature], axis)
    try_values(round_values)

    by_feature = {}
    for feature, predictions in tried.items():
        values = sorted(predictions) if feature in axes else list(predictions)
        flipped = [flips(predictions[value]) for value in values]
        if any(flipped):
            by_feature[feature] = Trials(
                values=[_stated(value, instance[feature]) for value in values],
                predictions=[predictions[value] for value in values],
                flipped=flipped,
            )
    return TrialsByFeature(by_feature=by_feature)


def _stated(value: Any, like: pd.Series) -> Value:
    """A single-precision number in the fewest digits that read back as the same number."""
    single = str(like.dtype).lower() == "float32" and np.float32(value) == value
    return float(str(np.float32(value))) if single else json_value(value)


def _between_crossings(tried: Tried, cutoff: float, own: pd.Series, axis: Axis) -> pd.Series:
    """New points between neighbours that lie on different sides, down to the axis's step."""
    values = sorted(tried)
    points = numbers(column_like(axis.like, values))
    crossings = np.flatnonzero(np.diff([tried[value] >= cutoff for value in values]))
    start = np.nan_to_num(numbers(own)[0], nan=np.median(points))
    nearest = crossings[np.argsort(np.abs(points[crossings] - start), kind="stable")[:_NEAREST_CROSSINGS]]
    inner: list[float] = []
    # A change that lasts begins at the first crossing or the last.
    for crossing in sorted({*nearest, *crossings[:1], *crossings[-1:]}):
        low, high = points[crossing : crossing + 2]
        sections = axis.snap(np.linspace(low, high, _SECTIONS + 1))
        inner += sections[(sections > low) & (sections < high)].tolist()
    return _untried(inner, tried, axis)


def _round_values_near(values: list[float], tried: Tried, axis: Axis) -> pd.Series:
    """The round numbers on either side of each value, within the range already searched."""
    low, high = min(tried), max(tried)
    near = [rounded for value in values for rounded in round_numbers_around(value, axis.step)]
    return _untried([value for value in near if low < value < high], tried, axis)


def _untried(points: list[float], tried: Collection[Any], axis: Axis) -> pd.Series:
    typed = column_like(axis.like, axis.values(points)).drop_duplicates()
    return typed[np.array([value not in tried for value in typed], dtype=bool)]
