"""Finds the table on a page of cells: its header, and the empty rows, totals and remarks around it."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from reportgen.data.names import fold
from reportgen.data.numbers import NUMBER, loose_values
from reportgen.data.sheet import Raw, Sheet, as_texts, shown, texts_of
from reportgen.data.subtotals import subtotal_rows
from reportgen.errors import InputError

HEAD_ROWS = 200
Row = tuple[int, list[str]]  # a line number and its cells
_TOTAL = re.compile(r"(grand |sub)?(totals?|totaal|totale|sum|summe|gesamt\w*|average|mean) ?(:|\(.*\))?")


def extent(cells: Sequence[str]) -> int:
    """How many cells a row has, up to its last filled one."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1].strip()), 0)


def find_header(head: Sequence[Row], line: int | None, spellings: Collection[str], file: str) -> Row:
    """The row with the most known names, else the first that is too full to be a title."""
    rows = [row for row in head if extent(row[1]) and line in (None, row[0])]
    if not rows:
        raise InputError(
            f"{file} has no column names on line {line}. Check data.header." if line else f"{file} is empty."
        )
    known = {fold(spelling) for spelling in spellings}
    filled = [[fold(cell) for cell in cells if cell.strip()] for _, cells in rows]
    fullest = max(map(len, filled))
    full = [2 * len(cells) > fullest for cells in filled]

    def merit(row: int) -> tuple[int, bool]:
        # A data row may hold a known name by chance, but then it usually holds a number too.
        is_data = row > full.index(True) and any(re.fullmatch(NUMBER, cell) for cell in filled[row])
        return 0 if is_data else len(known.intersection(filled[row])), full[row]

    best = max(range(len(rows)), key=merit)
    names = filled[best]
    numbers = [name for name in names if re.fullmatch(NUMBER, name)]
    counted = numbers == [str(position) for position in range(len(numbers))]
    if line is None and 2 * len(numbers) >= len(names) and not counted and known.isdisjoint(names):
        raise InputError(
            f"{file}, line {rows[best][0]} holds numbers such as {shown(numbers[0])} where the column names "
            f"should be. Add a line of names, or set data.header: {rows[best][0]} if these are the names."
        )
    return rows[best]


def trim(sheet: Sheet, footer: int | None) -> Sheet:
    """The sheet without its empty rows, its subtotals and its footer."""
    empty = np.ones(len(sheet.columns[0]), dtype=bool)
    for column in sheet.columns:
        if empty.any():
            empty &= _blank(column)
    rows = np.flatnonzero(~empty)
    rows = _above_footer(sheet, rows, _remark) if footer is None else rows[: max(len(rows) - footer, 0)]
    if footer != 0 and len(subtotals := subtotal_rows(sheet, rows)):
        first = sheet.place(subtotals[0])
        sheet.notes.append(f"Totals in {len(subtotals):,} rows of {sheet.name}, the first on {first}, were left out.")
        rows = np.setdiff1d(rows, subtotals)
    if footer is None:
        rows = _above_footer(sheet, rows, lambda *last: _remark(*last) or _totals(*last))
    if len(rows) < len(empty):
        # In place, so that a large file is never held twice.
        for position, column in enumerate(sheet.columns):
            sheet.columns[position] = _take(column, rows)
    origin = sheet.place
    return replace(sheet, place=lambda row: origin(int(rows[row])))


def is_remark(cells: Sequence[str]) -> bool:
    """A lone phrase where a row of several cells should be."""
    return extent(cells) == 1 and bool(re.search(r"^#|[^\W\d]\S* +\S|\S +[^\W\d]", cells[0].strip()))


def _blank(column: Raw) -> np.ndarray:
    if isinstance(column, pd.Series):
        return np.asarray(column.isna())
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True))


def _take(column: Raw, rows: np.ndarray) -> Raw:
    return column.iloc[rows].reset_index(drop=True) if isinstance(column, pd.Series) else column.take(rows)


def _cells(sheet: Sheet, row: int) -> list[str]:
    return [texts_of(column[row : row + 1])[0].as_py() or "" for column in sheet.columns]


def _above_footer(sheet: Sheet, rows: np.ndarray, holds: Callable[[Sheet, np.ndarray], str | None]) -> np.ndarray:
    """`holds` says what the last of some rows holds, if that is not data."""
    while len(rows) > 1 and (what := holds(sheet, rows)):
        rows = rows[:-1]
        sheet.notes.append(f"A row at the end of {sheet.name} holds {what} and was left out.")
    return rows


def _remark(sheet: Sheet, rows: np.ndarray) -> str | None:
    cells = _cells(sheet, rows[-1])
    return f"only the remark {shown(cells[0])}" if len(cells) > 2 and is_remark(cells) else None


def _totals(sheet: Sheet, rows: np.ndarray) -> str | None:
    last, above = int(rows[-1]), rows[:-1]
    cells = _cells(sheet, last)
    lead = next(position for position, cell in enumerate(cells) if cell.strip())
    labelled = bool(_TOTAL.fullmatch(fold(cells[lead])))
    if labelled:
        labelled = pc.index(texts_of(sheet.columns[lead]), cells[lead]).as_py() == last
    gaps = (column for column, cell in zip(sheet.columns, cells, strict=True) if not cell.strip())
    if not labelled and (len(above) < 3 or all(_blank(column)[above].any() for column in gaps)):
        return None
    sums = [
        _is_sum(cell, _take(column, above))
        for column, cell in zip(sheet.columns, cells, strict=True)
        if re.fullmatch(NUMBER, cell.strip())
    ]
    if labelled and any(sums):
        return "totals"
    if labelled or sum(sums) > 1 or sums == [True]:
        raise InputError(
            f"{sheet.name}, {sheet.place(last)}, which starts with {shown(cells[lead])}, looks like a row of "
            "totals. Set data.footer to the number of rows to leave out at the end, or to 0 to keep them."
        )
    return None


def _is_sum(cell: str, above: Raw) -> bool:
    for mark in ".,":
        parts, total = loose_values(texts_of(above), mark), loose_values(as_texts([cell]), mark).sum()
        if np.count_nonzero(parts) > 1 and math.isclose(parts.sum(), total, rel_tol=1e-4):
            return True
    return False
