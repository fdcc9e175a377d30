"""Finds the subgroup of rows, of one or two conditions, whose values lie most clearly off 0."""

import heapq
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.data.table import label
from reportgen.methods.column import quantities
from reportgen.schema.expression import as_name, as_text
from reportgen.stats.bins import by_frequency, quantile_cuts
from reportgen.stats.sampling import stream

LEAST_SEARCHED_ROWS = 30  # of a subgroup, among those that are searched
MOST_SEARCHED_ROWS = 20_000
_MOST_CONDITIONS = 300  # those that do best alone are tried in pairs
_MOST_LEVELS = 50
_BINS = 10
_CUT_SLACK = 0.015  # the share of the rows by which a cut may move, to be a round number
_SECOND_CONDITION = 0.5  # what it must add to z, since one can always trim a few rows by chance


@dataclass(frozen=True, eq=False)
class Subgroup:
    expression: str  # as `where` accepts it
    columns: list[str]
    mask: Bools  # over all rows of the frame


@dataclass(frozen=True)
class _Condition:
    column: str
    operator: str  # <, >=, == or missing
    value: Any = None
    codes: tuple[float, ...] = ()  # the special codes that a range must leave out

    def holds(self, cells: pd.Series) -> Bools:
        """Compared in the column's own type, as `where` does."""
        if self.operator == "missing":
            flags = cells.isna()
        elif self.operator == "==":
            flags = cells.isin([self.value])
        else:
            flags = (cells < self.value if self.operator == "<" else cells >= self.value) & ~cells.isin(self.codes)
        return np.asarray(flags.to_numpy(dtype=bool, na_value=False))

    def __str__(self) -> str:
        name = as_name(self.column)
        if self.operator == "missing":
            return f"missing({name})"
        text = label(self.value)
        if isinstance(self.value, bool | np.bool_):
            text = text.lower()
        elif not isinstance(self.value, int | float | np.number):
            text = as_text(text)
        return f"{name} {self.operator} {text}" + "".join(f" and {name} != {label(code)}" for code in self.codes)


def halves(rows: int, seed: int) -> tuple[Ints, Ints]:
    """The positions to search, and those to confirm on.

    The best of many subgroups always looks striking on the outcomes that chose it. On the others it is a single test.
    """
    searched, held_out = np.split(stream(seed, "subgroups").permutation(rows), [min(rows // 2, MOST_SEARCHED_ROWS)])
    return np.sort(searched), np.sort(held_out)


def find_subgroup(
    frame: pd.DataFrame,
    values: Floats,
    variances: Floats,
    weights: Floats,
    searched: Ints,
    *,
    categorical: Collection[str] = (),
    special: Mapping[str, Collection[float]] = MappingProxyType({}),
    positive: bool = False,
) -> Subgroup | None:
    """The one or two conditions on the frame's columns with the largest |z|, or with `positive` the largest z.

    z = Σ w x / √(Σ w² variance) over the subgroup's `searched` rows. Values x, variances and weights w have shape
    (rows,). Numbers and dates give ranges, unless they are `categorical`. None if no subgroup has enough rows.
    """
    weights = weights / weights.max()
    terms = np.stack([np.ones(len(frame)), weights * values, weights**2 * variances])[:, searched]

    def scores(sums: Floats) -> Floats:
        rows, total, variance = sums
        is_usable = (rows >= LEAST_SEARCHED_ROWS) & (rows < len(searched)) & (variance > 0)
        z = total / np.sqrt(np.where(is_usable, variance, 1))
        # Rounded, so that the order of a sum cannot choose between equal subgroups.
        return np.where(is_usable, z if positive else np.abs(z), -np.inf).round(8)

    def candidates() -> Iterator[tuple[float, _Condition, Bools]]:
        for name, cells in frame.iloc[searched].items():
            for condition in _conditions(str(name), cells, name in categorical, special.get(str(name), ())):
                flags = condition.holds(cells)
                if np.isfinite(score := float(scores(terms @ flags))):
                    yield score, condition, flags

    best = heapq.nlargest(_MOST_CONDITIONS, candidates(), key=lambda candidate: candidate[0])
    if not best:
        return None
    _, conditions, flags = zip(*best, strict=True)
    members = np.array(flags, dtype=float)  # conditions × rows
    # Entry (i, j) sums over the rows that meet both conditions, so the diagonal holds each alone.
    paired = scores(np.stack([(members * term) @ members.T for term in terms]))
    paired -= _SECOND_CONDITION * (1 - np.eye(len(best)))
    chosen = [conditions[position] for position in dict.fromkeys(divmod(int(paired.argmax()), len(best)))]
    chosen.sort(key=lambda condition: (frame.columns.get_loc(condition.column), condition.operator == "<"))
    mask = np.logical_and.reduce([condition.holds(frame[condition.column]) for condition in chosen])
    return Subgroup(" and ".join(map(str, chosen)), list(dict.fromkeys(each.column for each in chosen)), mask)


def _conditions(name: str, cells: pd.Series, is_categorical: bool, special: Collection[float]) -> Iterator[_Condition]:
    """The language has no escapes, so a name with a backtick, or a level with both quotes, gives none."""
    if not name or "`" in name:
        return
    yield _Condition(name, "missing")
    if is_categorical or cells.dtype.kind not in "iufM":
        codes, levels = pd.factorize(cells)
        for code in by_frequency(codes[codes >= 0])[:_MOST_LEVELS]:
            if not {"'", '"'} <= set(label(levels[code])):
                yield _Condition(name, "==", levels[code])
        return
    yield from (_Condition(name, "==", code) for code in special)
    points = quantities(cells, special)
    ascending = np.sort(points[np.isfinite(points)])
    if len(ascending) < LEAST_SEARCHED_ROWS:
        return
    slack = int(_CUT_SLACK * len(ascending))
    cuts = []
    for rank in np.searchsorted(ascending, quantile_cuts(ascending, _BINS), "right"):
        low, high = ascending[np.clip([rank - 1 - slack, rank + slack], 0, len(ascending) - 1)].tolist()
        cuts.append(_moment(low, high, cells.dt.tz) if cells.dtype.kind == "M" else _roundest(low, high))
    for cut in dict.fromkeys(cuts):
        yield _Condition(name, "<", cut, tuple(code for code in special if code < cut))
        yield _Condition(name, ">=", cut, tuple(code for code in special if code >= cut))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    first = math.ceil(math.log10(max(abs(low), abs(high)))) + 1
    for place in range(first, max(first - 17, -300), -1):
        cut = float(f"{math.floor(high / 10.0**place + 1e-9)}e{place}")
        if low < cut <= high:
            return int(cut) if cut.is_integer() else cut
    return high


def _moment(low: float, high: float, zone: Any) -> pd.Timestamp:
    """Likewise for days since 1970: the start of a month or a day if one lies between them."""
    earliest, latest = (pd.Timestamp(round(day * 86_400), unit="s", tz=zone).tz_localize(None) for day in (low, high))
    starts = (latest.normalize().replace(day=1), latest.normalize())
    cut = next((start for start in starts if start > earliest), latest)
    return cut.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
