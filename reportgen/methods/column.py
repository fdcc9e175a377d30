"""Where one column's values lie, and the grids that follow from that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import Table, column_like, json_value
from reportgen.results.base import Kind, Value, is_ordered

_HISTOGRAM_BINS = 24


def numbers(values: pd.Series) -> Floats:
    """Numbers as floats and dates as days since 1970, with NaN for a missing value."""
    if pd.api.types.is_datetime64_any_dtype(values):
        # In the column's own unit, since pandas 2 would go through nanoseconds and overflow after 2262.
        moments = (values.dt.tz_convert(None) if values.dt.tz else values).to_numpy()
        values = pd.Series((moments - np.datetime64(0, "s")) / np.timedelta64(1, "D"))
    converted: Floats = values.to_numpy(dtype=np.float64, na_value=np.nan)
    return converted


@dataclass(frozen=True)
class Axis:
    """A column's type, without its data: turns numbers back into values that the column could hold."""

    like: pd.Series  # empty
    kind: Kind
    step: float  # the smallest move worth making: 1 for whole numbers and days

    def values(self, points: Iterable[float]) -> list[Any]:
        if self.kind == "date":
            return [pd.Timestamp(round(day * 86_400), unit="s", tz=self.like.dt.tz) for day in points]
        return [round(point) if self.kind == "whole" else float(point) for point in points]

    def snap(self, points: Floats) -> Floats:
        """The nearest multiples of the step, free of binary noise such as 0.30000000000000004."""
        if self.kind == "date" and self.step == 1 and (zone := self.like.dt.tz):
            # A day starts at midnight in the column's own zone, whose offset changes through the year.
            days = pd.Series(self.values(points), dtype=self.like.dtype).dt.tz_localize(None).dt.round("D")
            return numbers(days.dt.tz_localize(zone, ambiguous=np.ones(len(days), bool), nonexistent="shift_forward"))
        if self.step >= 1:
            return np.round(points / self.step) * self.step
        per_unit = round(1 / self.step)
        return np.round(points * per_unit) / per_unit


class Column:
    def __init__(self, table: Table, name: str) -> None:
        self.name = name
        self.data = table.frame[name]
        self.kind = table.kinds[name]
        self.ordered = is_ordered(self.kind)
        self.levels = list(table.levels.get(name, ()))
        self.missing = int(self.data.isna().sum())

    @cached_property
    def ascending(self) -> Floats:
        return np.sort(numbers(self.data))[: len(self.data) - self.missing]

    @cached_property
    def counts(self) -> list[int]:
        """Rows at each level, or in equal bins."""
        if not self.ordered:
            counted = dict(self.data.value_counts().items())
            return [int(counted.get(level, 0)) for level in self.levels]
        if not len(self.ascending):
            return []
        cuts = [0, *np.searchsorted(self.ascending, self.edges()[1:-1]), len(self.ascending)]
        return [int(count) for count in np.diff(cuts)]

    def edges(self, bins: int = _HISTOGRAM_BINS) -> Floats:
        low, high = self.ascending[[0, -1]]
        if self.axis.step == 1 and high - low < 4 * bins:
            # Bins that hold unequally many whole numbers would draw a comb.
            width = np.ceil((high - low + 1) / bins)
            return np.arange(low - 0.5, high + width, width)
        return np.linspace(low, high, bins + 1 if high > low else 2)

    @cached_property
    def axis(self) -> Axis:
        step = 1.0
        if self.kind == "date":
            clock = self.data.dropna().dt.tz_localize(None)
            step = 1 / 86_400 if (clock != clock.dt.normalize()).any() else step
        elif self.kind == "numeric" and len(self.ascending):
            low, high = np.quantile(np.unique(self.ascending), [0.25, 0.75])
            # An outlier must not coarsen the step, and the twelve digits that are printed must show it.
            span = min(self.ascending[-1] - self.ascending[0], 10 * (high - low)) or abs(low) or 1
            step = 10.0 ** (np.floor(np.log10(max(span, 1e-5 * abs(high)))) - 5)
        return Axis(self.data.iloc[:0].copy(), self.kind, step)

    def spaced(self, points: int, *, by_quantile: bool = False, ends: Sequence[Any] = ()) -> list[Any]:
        """Values across the data's range, or between `ends`; every level of a category."""
        if not self.ordered:
            return self.levels
        if not len(self.ascending) and not ends:
            return []
        ends = ends or (self.data.min(), self.data.max())
        low, high = numbers(column_like(self.data, ends))
        inside = self.ascending[np.searchsorted(self.ascending, low) : np.searchsorted(self.ascending, high, "right")]
        if by_quantile and len(inside):
            between = inside[np.linspace(0, len(inside) - 1, points).round().astype(int)][1:-1]
        else:
            between = np.linspace(low, high, points)[1:-1]
            # A range much narrower than the data's needs finer steps than the data's.
            if self.kind != "numeric" or self.axis.step * points * 10 < high - low:
                between = self.axis.snap(between)
        return [ends[0], *self.axis.values(between[(between > low) & (between < high)]), ends[1]]

    def grid(self, values: Iterable[Any], *, with_missing: bool = False) -> pd.Series:
        """The values in the column's type and order, without repeats; a missing point comes last."""
        typed = column_like(self.data, [*values, *([None] if with_missing else [])]).drop_duplicates()
        if self.ordered:
            return typed.sort_values(na_position="last", ignore_index=True)
        place = {level: position for position, level in enumerate(self.levels)}
        order = [len(place) + 1 if pd.isna(level) else place.get(level, len(place)) for level in typed]
        return typed.iloc[np.argsort(order, kind="stable")].reset_index(drop=True)

    def typed(self, stored: Sequence[Value]) -> pd.Series:
        """Values as results store them, back in the column's type."""
        by_text = {json_value(level): level for level in self.levels}
        dates = self.kind == "date"
        return column_like(self.data, [pd.Timestamp(cell) if dates else by_text.get(cell, cell) for cell in stored])

    def weights(self, grid: pd.Series) -> Floats:
        """The share of data rows nearest to each grid point."""
        known = grid.dropna()
        if self.ordered:
            points = numbers(known)
            cuts = np.searchsorted(self.ascending, (points[1:] + points[:-1]) / 2, "right")
            counts = list(np.diff([0, *cuts, len(self.ascending)]))[: len(known)]
        else:
            by_level = dict(zip(self.levels, self.counts, strict=True))
            counts = [by_level.get(level, 0) for level in known]
        weights = np.array([*counts, self.missing][: len(grid)], dtype=np.float64)
        return weights / max(float(weights.sum()), 1)

    def percentiles(self, values: pd.Series) -> list[float | None]:
        """The share of rows below each value, ties halved; for a level, the share at it."""
        if not self.ordered:
            shares = {level: count / len(self.data) for level, count in zip(self.levels, self.counts, strict=True)}
            return [None if pd.isna(value) else shares.get(value, 0.0) for value in values]
        return [None if np.isnan(rank) else float(rank) for rank in ranks(self.ascending, numbers(values))]


def ranks(ascending: Floats, points: Floats) -> Floats:
    """The share of `ascending` below each point, ties halved; NaN for NaN."""
    below = np.searchsorted(ascending, points, "left") + np.searchsorted(ascending, points, "right")
    return np.where(np.isnan(points) | (len(ascending) == 0), np.nan, below / max(2 * len(ascending), 1))


def position_of(value: Any, grid: pd.Series) -> int:
    found = grid.isna() if pd.isna(value) else grid.eq(value).fillna(False)
    return int(np.flatnonzero(found.to_numpy(dtype=bool))[0])
