"""The values that a counterfactual may give a feature, and how far each is from the row's own."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.methods.column import Column, numbers

_DAYS_FOR_WHOLE_DAYS = 30  # times that span more are rounded to days


def round_values(column: Column, values: list[Any], digits: int) -> list[Any]:
    """The round numbers or the days next to each value, within the values' range.

    Numbers get `digits` significant digits; more where the column's spread is narrow, and fewer near 0.
    """
    points = numbers(column.grid(values))
    points = points[np.isfinite(points)]
    if len(points) < 2:
        return values
    if column.kind == "date":
        if points[-1] - points[0] <= _DAYS_FOR_WHOLE_DAYS:
            return values
        rounded = replace(column.axis, step=1.0).snap(points)
    else:
        lower_quartile, upper_quartile = np.quantile(points, [0.25, 0.75])
        spread = min(points[-1] - points[0], 10 * (upper_quartile - lower_quartile))
        coarsest = np.floor(np.log10(spread)) - digits + 1
        with np.errstate(divide="ignore"):
            exponents = np.clip(np.floor(np.log10(np.abs(points))) - digits + 1, coarsest - 1, coarsest)
        units = 10.0 ** (np.maximum(exponents, 0) if column.kind == "whole" else exponents)
        # Rounding and printing remove binary noise, as in 0.3 / 0.1 and 3 * 0.1.
        multiples = (points / units).round(6)
        neighbours = np.concatenate([np.floor(multiples) * units, np.ceil(multiples) * units])
        rounded = np.array([float(f"{point:.12g}") for point in neighbours]) + 0.0  # which also turns −0 into 0
    return column.axis.values(np.unique(rounded[(rounded >= points[0]) & (rounded <= points[-1])]))


@dataclass(frozen=True)
class Options:
    """One feature's values, apart from the row's own."""

    values: pd.Series
    distances: Floats


@dataclass(frozen=True)
class ValueGrid:
    column: Column
    values: pd.Series
    percentiles: Floats  # for a category, each level's share of the data

    @classmethod
    def of(cls, column: Column, values: list[Any]) -> "ValueGrid":
        grid = column.grid(values).dropna()
        percentiles = column.weights(grid) if column.coded else np.array(column.percentiles(grid), dtype=np.float64)
        return cls(column, grid, np.nan_to_num(percentiles))

    def options(self, own: pd.Series, change: Literal["up", "down"] | None) -> Options:
        """For a row with this value, which has no sides if it is missing.

        A number's distance is the share of the data that it moves past. A missing number starts half the data away
        from the median, and a level's distance is the share of the data at other levels.
        """
        positions, own_position = self.column.positions(self.values), self.column.positions(own)[0]
        kept = positions != own_position
        if np.isnan(own_position):
            kept = np.array([value not in own.dropna().tolist() for value in self.values], dtype=bool)
        elif change == "up":
            kept = positions > own_position
        elif change == "down":
            kept = positions < own_position

        if not self.column.ordered or self.column.coded:
            distances = 1 - self.percentiles
        elif np.isnan(own_position):
            distances = 0.5 + np.abs(self.percentiles - 0.5)
        else:
            # Where no data lie between two values, the nearer must still come first.
            steps = np.abs(np.arange(len(positions)) + 0.5 - np.searchsorted(positions, own_position))
            distances = np.abs(self.percentiles - (self.column.percentiles(own)[0] or 0)) + 1e-9 * steps
        return Options(self.values[kept].reset_index(drop=True), distances[kept])
