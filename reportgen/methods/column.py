"""A column of the data: its axis, its ranks and its groups of rows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.core.numbers import number
from reportgen.data.table import Table, column_like, floats, is_numpy_numeric, json_value, label
from reportgen.schema.base import Kind, Value, is_ordered
from reportgen.stats.bins import MISSING, codes_of, equal_edges, has_few_values, one_spelling, quantile_cuts
from reportgen.stats.disclosure import LEAST_ROWS, RARE_LEVELS

_HISTOGRAM_BINS = 24
_TAIL = 0.005  # of the rows, at each end
# A feature with more levels than the first number is drawn and listed by its commonest, as many as the second.
_MOST_LEVELS = 60
_COMMONEST_LEVELS = 25
_LEAST_DISCRETE_ROWS = 30  # to show that a number has no values but those seen

MISSING_GROUP = "(missing)"
_RARE = -2  # the code of all the rare levels
_LEAST_DIGITS = 6
_MOST_DIGITS = 17


def numbers(values: pd.Series) -> Floats:
    """Numbers as floats and dates as days since 1970, with NaN for a missing value."""
    if is_numpy_numeric(values.dtype):  # which spares pandas a search for missing values
        return np.asarray(values.to_numpy(), dtype=np.float64)
    if pd.api.types.is_datetime64_any_dtype(values):
        # In the column's own unit, since pandas 2 would go through nanoseconds and overflow after 2262.
        moments = (values.dt.tz_convert(None) if values.dt.tz else values).to_numpy()
        values = pd.Series((moments - np.datetime64(0, "s")) / np.timedelta64(1, "D"))
    return floats(values)


def quantities(values: pd.Series, special: Collection[float]) -> Floats:
    """Like `numbers`, with NaN for a special code too."""
    points = numbers(values)
    return np.where(np.isin(points, list(special)), np.nan, points) if special else points


@dataclass(frozen=True)
class Axis:
    """A column's type, without its data: turns numbers back into values that the column could hold."""

    like: pd.Series  # empty
    kind: Kind
    step: float  # the smallest move worth making: 1 for whole numbers and days
    special: tuple[float, ...] = ()

    def values(self, points: Iterable[float]) -> list[Any]:
        """Without any that falls on a special code."""
        if self.kind == "date":
            return [pd.Timestamp(round(day * 86_400), unit="s", tz=self.like.dt.tz) for day in points]
        values = [round(point) if self.kind == "whole" else float(point) for point in points]
        if not self.special:
            return values
        return list(compress(values, ~column_like(self.like, values).isin(self.special)))

    def snap(self, points: Floats) -> Floats:
        """The nearest multiples of the step, free of binary noise such as 0.30000000000000004."""
        zone = self.like.dt.tz if self.kind == "date" else None
        if zone and self.step == 1:
            # A day starts at midnight in the column's own zone, whose offset changes through the year.
            days = pd.Series(self.values(points), dtype=self.like.dtype).dt.tz_localize(None).dt.round("D")
            return numbers(days.dt.tz_localize(zone, ambiguous=np.ones(len(days), bool), nonexistent="shift_forward"))
        if self.step >= 1:
            return np.round(points / self.step) * self.step
        per_unit = round(1 / self.step)
        return np.round(points * per_unit) / per_unit


class Column:
    """One column of the data. It is `coded` if it holds numbers or dates that a model takes as levels.

    Its levels are `declared` if the spec lists them, so that a report gives nothing away by naming them.
    Its `special` codes stand apart, as a missing value does: a number's range, ranks and bins leave them out.
    """

    def __init__(self, table: Table, name: str, *, coded: bool = False, declared: bool = False) -> None:
        self.name, self.data, self.kind = name, table.frame[name], table.kinds[name]
        self.ordered = is_ordered(self.kind)
        self.coded, self.declared = coded and self.ordered, declared
        self._has_levels = self.coded or not self.ordered
        self.levels = list(table.levels.get(name, ()))
        self.missing = int(self.data.isna().sum())
        self.row_weights = table.weights
        self.special = table.special.get(name, {})

    @cached_property
    def known(self) -> pd.Series:
        """The cells that are neither missing nor a number's special code."""
        cells = self.without_codes(self.data) if self.ordered else self.data
        return cells.dropna() if self.missing else cells  # dropna would copy a full column too

    @cached_property
    def codes(self) -> list[Any]:
        """The special codes that some row has."""
        return [code for code in self.special if self.data.isin([code]).any()]

    def without_codes(self, values: pd.Series) -> pd.Series:
        return values[~values.isin(list(self.special))] if self.special else values

    @cached_property
    def ascending(self) -> Floats:
        """The known values as numbers, from the lowest."""
        return np.sort(numbers(self.known))

    @cached_property
    def rows_by_value(self) -> dict[Any, int]:
        """The rows at each level of a category, or at each distinct number or date, in the column's order."""
        counted = self.known.value_counts(sort=False)
        if self.ordered:
            return {value: int(count) for value, count in counted.sort_index().items()}
        by_level = dict(counted.items())
        return {level: int(by_level.get(level, 0)) for level in self.levels}

    @cached_property
    def discrete(self) -> bool:
        """Whether a number or a date takes no values but those in the data.

        That holds for codes, and for a handful of values over many rows. Values that occur only once show that
        more rows would bring new ones (Good, 1953), so there may be one of those, or one in five.
        """
        if self._has_levels:
            return self.coded
        if len(self.ascending) < _LEAST_DISCRETE_ROWS or not has_few_values(self.ascending):
            return False
        _, counts = np.unique(self.ascending, return_counts=True)
        return bool((counts == 1).sum() <= max(1, len(counts) // 5))

    def is_rare(self, value: Any) -> bool:
        """Whether it is a level with too few rows to be named, except as an instance's own."""
        has_names = (self.coded or self.kind == "categorical") and not self.declared and value not in self.special
        return has_names and self.rows_by_value.get(value, 0) < LEAST_ROWS

    @cached_property
    def is_abridged(self) -> bool:
        """Whether some rows are at a level that is not listed."""
        return self._has_levels and sum(self.rows_by_value[level] for level in self.listed_values) < len(self.known)

    @cached_property
    def listed_values(self) -> list[Any]:
        """The levels or discrete values that a report draws and lists: all but the rare, or the commonest of many."""
        values = self.commonest(len(self.rows_by_value))
        return self.commonest(_COMMONEST_LEVELS) if self._has_levels and len(values) > _MOST_LEVELS else values

    def commonest(self, count: int) -> list[Any]:
        """The `count` values with the most rows, in the column's order, and none that is rare."""
        values = [value for value in self.rows_by_value if not self.is_rare(value)]
        by_frequency = np.argsort([-self.rows_by_value[value] for value in values], kind="stable")
        return [values[position] for position in np.sort(by_frequency[:count])]

    @cached_property
    def counts(self) -> list[int]:
        """Rows at each level, or in equal bins."""
        if not self.ordered:
            return list(self.rows_by_value.values())
        if not len(self.ascending):
            return []
        below = np.searchsorted(self.ascending, self.edges()[1:-1])
        return [int(count) for count in np.diff(below, prepend=0, append=len(self.ascending))]

    def edges(self, bins: int = _HISTOGRAM_BINS) -> Floats:
        """The edges of about `bins` equal bins that cover the known values."""
        return equal_edges(self.ascending[0], self.ascending[-1], bins, whole=self.axis.step == 1)

    @cached_property
    def axis(self) -> Axis:
        step = 1.0
        if self.kind == "date":
            clock = self.data.dropna().dt.tz_localize(None)
            step = 1 / 86_400 if (clock != clock.dt.normalize()).any() else step
        elif self.kind == "numeric" and len(self.ascending):
            is_new = np.append(True, self.ascending[1:] != self.ascending[:-1])
            low, high = np.quantile(self.ascending[is_new], [0.25, 0.75])
            # An outlier must not coarsen the step, and the twelve digits that are printed must show it.
            span = min(self.ascending[-1] - self.ascending[0], 10 * (high - low)) or abs(low) or 1
            step = 10.0 ** (np.floor(np.log10(max(span, 1e-5 * abs(high)))) - 5)
        return Axis(self.data.iloc[:0].copy(), self.kind, step, tuple(self.special))

    def spaced(self, points: int, *, by_quantile: bool = False, ends: Sequence[Any] = ()) -> list[Any]:
        """Values across the data's range, or between `ends`; the listed levels of a category."""
        if not self.ordered:
            return self.listed_values
        if not len(self.ascending) and not ends:
            return []
        ends = ends or (self.known.min(), self.known.max())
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
        """The values in the column's type and order, without repeats. Special codes and a missing point come last."""
        typed = column_like(self.data, [*values, *([None] if with_missing else [])]).drop_duplicates()
        if self.ordered:
            typed = typed.sort_values(na_position="last", ignore_index=True)
            if not self.special:
                return typed
            order = np.isnan(self.positions(typed)).astype(float)
        else:
            # Levels that the data lack go after those that they have.
            order = np.nan_to_num(self.positions(typed), nan=len(self.levels)) + typed.isna().to_numpy()
        return typed.iloc[np.argsort(order, kind="stable")].reset_index(drop=True)

    def positions(self, values: pd.Series) -> Floats:
        """Values in their order: a number itself, a level by its place; NaN for what has none, such as a code."""
        if self.ordered:
            return quantities(values, self.special)
        return np.array([self._level_positions.get(level, np.nan) for level in values], dtype=np.float64)

    @cached_property
    def _level_positions(self) -> dict[Any, int]:
        return {level: position for position, level in enumerate(self.levels) if level not in self.special}

    @cached_property
    def _levels_by_stored_value(self) -> dict[Value, Any]:
        return {json_value(level): level for level in self.levels}

    def typed(self, stored: Sequence[Value]) -> pd.Series:
        """Values as results store them, back in the column's type."""
        if self.kind == "date":
            return column_like(self.data, [pd.Timestamp(cell) for cell in stored])
        return column_like(self.data, [self._levels_by_stored_value.get(cell, cell) for cell in stored])

    @cached_property
    def total_weight(self) -> float:
        return float(len(self.data) if self.row_weights is None else self.row_weights.sum())

    @cached_property
    def missing_weight(self) -> float:
        return float(self.missing if self.row_weights is None else self.row_weights[self.data.isna().to_numpy()].sum())

    @cached_property
    def _weight_by_value(self) -> dict[Any, float]:
        codes, values = pd.factorize(self.data)
        return dict(zip(values, np.bincount(codes + 1, self.row_weights)[1:].tolist(), strict=True))

    @cached_property
    def _cumulative_weights(self) -> Floats:
        """At position k, the weight of the k lowest known values."""
        assert self.row_weights is not None
        order = np.argsort(self.positions(self.data), kind="stable")[: len(self.ascending)]
        return np.concatenate([[0.0], self.row_weights[order].cumsum()])

    def _weight_below(self, points: Floats | float, side: Literal["left", "right"] = "left") -> Floats:
        """That of the known values below each point, or on the right side up to it."""
        counts = np.searchsorted(self.ascending, points, side)
        return np.asarray(counts if self.row_weights is None else self._cumulative_weights[counts], dtype=np.float64)

    def _weights_between(self, edges: Floats, side: Literal["left", "right"] = "left") -> Floats:
        """The weight below the first edge, between each two, and above the last."""
        return np.diff(self._weight_below(edges, side), prepend=0, append=self._weight_below(np.inf, "right"))

    def share_at(self, value: Any) -> float:
        """Of all weight, at a level or a special code."""
        return self._weight_by_value.get(value, 0) / self.total_weight

    def shares(self, levels: Sequence[Any]) -> list[float]:
        """The share of all weight at each of these levels, or for a number in each bin of `counts`."""
        if not self.ordered:
            return [self.share_at(level) for level in levels]
        weights = self._weights_between(self.edges()[1:-1]) if len(self.ascending) else ()
        return [float(weight) / self.total_weight for weight in weights]

    def bulk(self) -> tuple[Floats, Floats] | None:
        """Edges and shares of a histogram without the tails, where those take up most of a number's range."""
        if self.kind == "date" or not self.ordered or not len(self.ascending):
            return None
        few = int(np.ceil(_TAIL * len(self.ascending)))
        low, high = self.ascending[[few, -few - 1]] if len(self.ascending) > 10 * few else self.ascending[[0, -1]]
        if not 0 < high - low < (self.ascending[-1] - self.ascending[0]) / 2:
            return None
        edges = equal_edges(low, high, _HISTOGRAM_BINS, whole=self.axis.step == 1)
        return edges, self._weights_between(edges[1:-1]) / self.total_weight

    def weights(self, grid: pd.Series) -> Floats:
        """The share of the data nearest to each grid point; for levels, of the data at one of the grid's."""
        known, nearest = grid.dropna(), []
        if not self._has_levels:
            points = numbers(self.without_codes(known))
            nearest = list(self._weights_between((points[1:] + points[:-1]) / 2, "right"))[: len(points)]
        nearest += [self._weight_by_value.get(level, 0) for level in known.iloc[len(nearest) :]]
        weights = np.array([*nearest, self.missing_weight][: len(grid)], dtype=np.float64)
        return weights / (float(weights.sum()) or 1)

    def percentiles(self, values: pd.Series) -> list[float | None]:
        """The share of the known values below each, ties halved; for a level or a code, the share at it."""
        if not self.ordered:
            return [None if pd.isna(value) else self.share_at(value) for value in values]
        points, total = numbers(values), float(self._weight_below(np.inf, "right"))
        twice_below = self._weight_below(points) + self._weight_below(points, "right")
        shares = np.where(np.isnan(points), np.nan, twice_below / (2 * total or np.nan))
        for code in self.special:
            shares[points == code] = self.share_at(code)
        return [None if np.isnan(share) else float(share) for share in shares]

    def ties(self, values: pd.Series) -> Floats:
        """For a number or a date: the share of all weight at exactly each value."""
        return (self._weight_below(numbers(values), "right") - self._weight_below(numbers(values))) / self.total_weight


def ranks(ascending: Floats, points: Floats) -> Floats:
    """The share of `ascending` (n,) below each point, ties halved, in the shape of `points`; NaN for NaN."""
    below = np.searchsorted(ascending, points, "left") + np.searchsorted(ascending, points, "right")
    return np.where(np.isnan(points) | (len(ascending) == 0), np.nan, below / max(2 * len(ascending), 1))


def position_of(value: Any, grid: pd.Series) -> int:
    matches = grid.isna() if pd.isna(value) else grid.eq(value).fillna(False)
    return int(np.flatnonzero(matches.to_numpy(dtype=bool))[0])


def group_rows(column: Column, bins: int, *, keep_codes: bool = False) -> dict[str, Ints]:
    """Row positions by level, or by quantile bin for a number with more values than `bins`. No group is empty.

    With `keep_codes`, a number that is or may be a code gets a group for each value. Rare levels share a group,
    and each special code has its own.
    """
    if not column.ordered:
        codes, values = pd.factorize(column.data)
        levels = [level for level in column.levels or sorted(values) if level in values]
        named = {values.get_loc(level): column.special.get(level) or label(level) for level in levels}
        return _members(column, codes, named, rare=[code for code in named if column.is_rare(values[code])])
    points = column.positions(column.data)
    if column.kind == "numeric":
        points = one_spelling(points)
    else:  # ranks, since a float cannot tell long codes apart
        points = np.where(np.isnan(points), np.nan, pd.factorize(column.data, sort=True)[0])
    distinct = np.unique(points[~np.isnan(points)])
    by_value = len(distinct) <= bins or (keep_codes and (column.coded or has_few_values(points)))
    codes = codes_of(points, distinct[:-1] if by_value else quantile_cuts(points, bins, column.row_weights))
    parts = {code: column.data.iloc[rows] for code, rows in _positions(codes).items() if code != MISSING}
    if not by_value:
        return _members(column, codes, dict(zip(parts, _range_names(list(parts.values())), strict=True)))
    names = {code: min(map(label, part.unique()), key=len) for code, part in parts.items()}
    rare = [code for code, part in parts.items() if column.is_rare(part.iloc[0])]
    return _members(column, codes, names, rare)


def group_rows_at(column: Column, cuts: Sequence[Any]) -> dict[str, Ints]:
    """Row positions between ascending values of a number or a date. A cut starts a group. No group is empty."""
    values, edges = numbers(column.data), numbers(pd.Series(cuts))
    if column.kind == "numeric":
        # In float32, a value of 0.7 lies just under the cut 0.7.
        edges = np.minimum(edges, np.where(edges == np.round(edges), edges, edges.astype(np.float32)))
    codes = codes_of(values, edges, cut_starts_bin=True)
    if column.kind == "date":
        texts, below, last = [label(cut) for cut in cuts], "before", "from {}"
    else:
        texts, below, last = [label(cut).replace("-", "−") for cut in cuts], "under", "{} and over"
    between = [f"{start} to {below} {end}" for start, end in pairwise(texts)]
    return _members(column, codes, dict(enumerate([f"{below} {texts[0]}", *between, last.format(texts[-1])])))


def _positions(codes: Ints) -> dict[Any, Any]:
    """By code, ascending."""
    return dict(sorted(pd.Series(codes).groupby(codes).indices.items()))


def _members(column: Column, codes: Ints, names: dict[int, str], rare: Sequence[int] = ()) -> dict[str, Ints]:
    for code, (value, name) in enumerate(column.special.items() if column.ordered else (), len(codes) + len(names)):
        codes = np.where(numbers(column.data) == value, code, codes)
        names = names | {code: f"{name} ({label(value)})" if name in names.values() else name}
    if rare:
        codes, names = np.where(np.isin(codes, rare), _RARE, codes), names | {_RARE: RARE_LEVELS}
    # A level may be spelled like the name for missing values.
    names = names | {MISSING: MISSING_GROUP if MISSING_GROUP not in names.values() else "(no value)"}
    members = _positions(codes)
    return {name: members[code] for code, name in names.items() if code in members}


def _range_names(parts: list[pd.Series]) -> list[str]:
    """Each part's ends, with enough digits that different ends read differently."""
    ranges = [(json_value(part.min()), json_value(part.max())) for part in parts]
    ends = {end for both in ranges for end in both}
    digits = _LEAST_DIGITS
    while digits < _MOST_DIGITS and len({_end_text(end, digits) for end in ends}) < len(ends):
        digits += 1
    return [" to ".join(dict.fromkeys(_end_text(end, digits) for end in both)) for both in ranges]


def _end_text(end: object, digits: int) -> str:
    if isinstance(end, int):
        return str(end).replace("-", "−")
    return number(end, digits, trim=True).replace(",", "") if isinstance(end, float) else str(end)
