"""Splits the rows of a table by one column."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.data.table import json_value, label
from reportgen.methods.column import Column, numbers
from reportgen.results.numbers import number
from reportgen.stats.bins import MISSING, codes_of, has_few_values, one_spelling, quantile_cuts
from reportgen.stats.disclosure import RARE_LEVELS

MISSING_GROUP = "(missing)"
_RARE = -2  # the code of all the rare levels
_LEAST_DIGITS = 6
_MOST_DIGITS = 17


def group_rows(column: Column, bins: int, *, keep_codes: bool = False) -> dict[str, Ints]:
    """Row positions by level, or by quantile bin for a number with more values than `bins`. No group is empty.

    With `keep_codes`, a number that is or may be a code gets a group for each value. Rare levels share a group.
    """
    if not column.ordered:
        codes, values = pd.factorize(column.data)
        levels = column.levels or sorted(values)
        named = {values.get_loc(level): label(level) for level in levels if level in values}
        return _members(codes, named, rare=[code for code in named if column.is_rare(values[code])])
    points = _points(column)
    distinct = np.unique(points[~np.isnan(points)])
    by_value = len(distinct) <= bins or (keep_codes and (column.coded or has_few_values(points)))
    codes = codes_of(points, distinct[:-1] if by_value else quantile_cuts(points, bins, column.row_weights))
    parts = {code: column.data.iloc[rows] for code, rows in _positions(codes).items() if code != MISSING}
    if not by_value:
        return _members(codes, dict(zip(parts, _range_names(list(parts.values())), strict=True)))
    names = {code: min(map(label, part.unique()), key=len) for code, part in parts.items()}
    return _members(codes, names, rare=[code for code, part in parts.items() if column.is_rare(part.iloc[0])])


def group_rows_at(column: Column, cuts: Sequence[Any]) -> dict[str, Ints]:
    """Row positions between ascending values of a number or a date. A cut starts a group. No group is empty."""
    values, edges = numbers(column.data), numbers(pd.Series(cuts))
    if column.kind == "numeric":
        # In float32, a value of 0.7 lies just under the cut 0.7.
        edges = np.minimum(edges, np.where(edges == np.round(edges), edges, edges.astype(np.float32)))
    codes = codes_of(values, edges, cut_starts_bin=True)
    texts = [label(cut).replace("-", "−") if column.kind != "date" else label(cut) for cut in cuts]
    if column.kind == "date":
        first, last = f"before {texts[0]}", f"from {texts[-1]}"
        between = [f"{start} to before {end}" for start, end in pairwise(texts)]
    else:
        first, last = f"under {texts[0]}", f"{texts[-1]} and over"
        between = [f"{start} to under {end}" for start, end in pairwise(texts)]
    return _members(codes, dict(enumerate([first, *between, last])))


def _points(column: Column) -> Floats:
    if column.kind == "numeric":
        return one_spelling(numbers(column.data))
    # Ranks, since a float cannot tell long codes apart.
    ranks = pd.factorize(column.data, sort=True)[0]
    return np.where(ranks < 0, np.nan, ranks)


def _positions(codes: Ints) -> dict[Any, Any]:
    """By code, ascending."""
    return dict(sorted(pd.Series(codes).groupby(codes).indices.items()))


def _members(codes: Ints, names: dict[int, str], rare: Sequence[int] = ()) -> dict[str, Ints]:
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
