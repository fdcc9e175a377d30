"""Finds rows of subtotals among the data. The word "total" may also be a level, so the numbers must bear it out."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from reportgen.arrays import Bools, Floats, Ints
from reportgen.data.numbers import loose_values
from reportgen.data.sheet import Raw, Sheet, texts_of
from reportgen.errors import InputError

_LABEL = r"(?i)total|totaal|summe\b|ergebnis\b"
_LABEL_COLUMNS = 3
_SURVEYED_ROWS = 5_000
_DISPLAY_ROUNDING = 1e-3


def subtotal_rows(sheet: Sheet, rows: Ints) -> Ints:
    """Those of `rows` that sum the ones above them, with any grand total. Raises where only some are clear."""
    labelled = np.zeros(len(sheet.columns[0]), dtype=bool)
    for column in sheet.columns[:_LABEL_COLUMNS]:
        if not isinstance(column, pd.Series):
            labelled |= np.asarray(pc.match_substring_regex(column, _LABEL).fill_null(False))
    labelled = labelled[rows]
    if not labelled[:-1].any():  # a last row alone is the footer's business
        return rows[:0]
    first = rows[:_SURVEYED_ROWS]
    suspect = None
    for column in sheet.columns:
        for mark in ".,":
            values = _values(column, first, mark)
            above = _sums(values, labelled[: len(first)])
            below = _sums(values[::-1], labelled[: len(first)][::-1])
            if _convincing(*above) and _all_clear(_values(column, rows, mark), labelled):
                return rows[labelled]
            if suspect is None and (_convincing(*above) or _convincing(*below)):
                found = above[0] & above[1] if _convincing(*above) else (below[0] & below[1])[::-1]
                suspect = first[labelled[: len(first)]][found][0]
    if suspect is not None:
        raise InputError(
            f"{sheet.name}, {sheet.place(suspect)} looks like a row of subtotals, and it is not clear which others "
            "are. Remove them from the file, or set data.footer: 0 to keep every row."
        )
    return rows[:0]


def _values(column: Raw, rows: Ints, mark: str) -> Floats:
    values: Floats = loose_values(texts_of(column[: rows[-1] + 1]), mark)[rows]
    return values


def _sums(values: Floats, labelled: Bools) -> tuple[Bools, Bools]:
    """For each labelled row: whether it sums the rows since the last, and whether those are enough to tell."""
    places = np.flatnonzero(labelled)
    groups, parts = np.searchsorted(places, np.arange(len(values))), np.where(labelled, 0, values)
    totals, filled = (np.bincount(groups, weights, len(places))[: len(places)] for weights in (parts, parts != 0))
    return np.isclose(totals, values[places], rtol=_DISPLAY_ROUNDING, atol=0), filled > 1


def _convincing(summed: Bools, telling: Bools) -> bool:
    return bool(telling.any() and summed[telling].mean() > 0.5)


def _all_clear(values: Floats, labelled: Bools) -> bool:
    summed, telling = _sums(values, labelled)
    summed[-1] |= labelled[-1] and np.isclose(values[~labelled].sum(), values[-1], rtol=_DISPLAY_ROUNDING, atol=0)
    return bool(summed.all() and telling.sum() > 1)
