"""Splits the rows of a table by one column."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Ints
from reportgen.data.table import json_value, label
from reportgen.methods.column import Column, numbers
from reportgen.results.numbers import number

MISSING_GROUP = "(missing)"
_LEAST_DIGITS = 6
_MOST_DIGITS = 17


def group_rows(column: Column, bins: int) -> dict[str, Ints]:
    """Row positions by level, or by quantile bin for a number with more values than `bins`. No group is empty."""
    codes, values = pd.factorize(column.data)
    if column.ordered and len(values) > bins:
        cuts = _quantile_cuts(column, bins)
        codes = np.where(codes < 0, -1, np.searchsorted(cuts, numbers(column.data)))
        names = dict(enumerate(_range_names([column.data[codes == code] for code in range(len(cuts) + 1)])))
    else:
        levels = column.levels or sorted(values)
        names = {values.get_loc(level): label(level) for level in levels if level in values}
    return _members(codes, names)


def group_rows_at(column: Column, cuts: Sequence[Any]) -> dict[str, Ints]:
    """Row positions between ascending values of a number or a date. A cut starts a group. No group is empty."""
    values, edges = numbers(column.data), numbers(pd.Series(cuts))
    codes = np.where(np.isnan(values), -1, np.searchsorted(edges, values, side="right"))
    texts = [label(cut).replace("-", "−") if column.kind != "date" else label(cut) for cut in cuts]
    if column.kind == "date":
        first, last = f"before {texts[0]}", f"from {texts[-1]}"
        between = [f"{start} to before {end}" for start, end in pairwise(texts)]
    else:
        first, last = f"under {texts[0]}", f"{texts[-1]} and over"
        between = [f"{start} to under {end}" for start, end in pairwise(texts)]
    return _members(codes, dict(enumerate([first, *between, last])))


def _members(codes: Ints, names: dict[int, str]) -> dict[str, Ints]:
    """The code −1 is a missing value."""
    # A level may be spelled like the name for missing values.
    names = names | {-1: MISSING_GROUP if MISSING_GROUP not in names.values() else "(no value)"}
    members = pd.Series(codes).groupby(codes).indices
    return {name: members[code] for code, name in names.items() if code in members}


def _quantile_cuts(column: Column, bins: int) -> Any:
    """The largest value of each bin but the last. Ties may leave fewer bins, but never fewer than two."""
    shares = np.arange(1, bins) / bins
    if column.row_weights is None:
        cuts = np.unique(np.quantile(column.ascending, shares, method="lower"))
    else:
        cuts = np.unique(column.quantiles(shares))
    if len(cuts) > 1:
        return cuts[cuts < column.ascending[-1]]
    return np.minimum(cuts, np.unique(column.ascending)[-2])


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
