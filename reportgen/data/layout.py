"""Finds the table on a page of cells: its header, and the empty rows, totals and remarks around it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from reportgen.arrays import Ints
from reportgen.data.dates import date_parts
from reportgen.data.names import fold
from reportgen.data.numbers import NUMBER, notation_of
from reportgen.data.sheet import Raw, Sheet, shown, texts_of
from reportgen.data.subtotals import without_totals
from reportgen.errors import InputError
from reportgen.spec import schema

HEAD_ROWS = 200
Row = tuple[int, list[str]]  # a line number and its cells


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
    if line is None and known.isdisjoint(filled[best]) and _is_data(rows[best][1], rows[best + 1 :]):
        raise InputError(
            f"{file} seems to have no header: line {rows[best][0]} holds the values {shown(', '.join(rows[best][1]))} "
            f"where the column names should be. Add a line of names, or set data.header: {rows[best][0]} "
            "if these are the names."
        )
    return rows[best]


def _is_value(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell.strip()) or date_parts(cell))


def _is_data(cells: list[str], below: Sequence[Row]) -> bool:
    """Whether a supposed header is mostly numbers, or is more like the rows below it than unlike them."""
    names = [cell.strip() for cell in cells if cell.strip()]
    numbers = [name for name in names if re.fullmatch(NUMBER, name)]
    if numbers and numbers == [str(position) for position in range(len(numbers))]:  # as pandas names columns
        return False
    alike = unlike = 0
    for cell, *column in zip_longest(cells, *(row for _, row in below if row != cells), fillvalue=""):
        if cell.strip() and not re.fullmatch(r"(19|20)\d\d", cell):  # a year may well be a name
            holds_values = any(map(_is_value, column[:5]))
            alike += (holds_values and _is_value(cell)) or column.count(cell) > 1
            unlike += holds_values and not _is_value(cell)
    return 2 * len(numbers) >= len(names) or (alike > unlike and (alike > 1 or bool(numbers)))


def trim(sheet: Sheet, data: schema.Data) -> Sheet:
    """The sheet without its empty rows, its footer and its totals."""
    empty = np.ones(len(sheet.columns[0]), dtype=bool)
    for column in sheet.columns:
        if empty.any():
            empty &= _blank(column)
    rows = np.flatnonzero(~empty)
    footer = _count_remarks(sheet, rows) if data.footer is None else data.footer
    return keep_data(sheet, rows[: max(len(rows) - footer, 0)], data)


def keep_data(sheet: Sheet, rows: Ints, data: schema.Data) -> Sheet:
    """The sheet with only those of `rows` that are not totals."""
    rows = without_totals(sheet, rows, notation_of(sheet, data.decimal, None).usual or ".", data.footer)
    for position, column in enumerate(sheet.columns):  # in place, so that a large file is never held twice
        if len(rows) < len(column):
            kept = column.take(rows)
            sheet.columns[position] = kept.reset_index(drop=True) if isinstance(kept, pd.Series) else kept
    origin = sheet.place
    return replace(sheet, place=lambda row: origin(int(rows[row])))


def is_lone_phrase(cells: Sequence[str]) -> bool:
    return extent(cells) == 1 and bool(re.search(r"^#|[^\W\d]\S* +\S|\S +[^\W\d]", cells[0].strip()))


def _blank(column: Raw) -> np.ndarray:
    if isinstance(column, pd.Series):
        return np.asarray(column.isna())
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True))


def _count_remarks(sheet: Sheet, rows: Ints) -> int:
    """How many rows at the end are remarks. A lone phrase that could be a value of its column is a row of data."""
    start = len(rows)
    while start > 1 and len(sheet.columns) > 2 and is_lone_phrase(sheet.cells(rows[start - 1])):
        start -= 1
    values = texts_of(sheet.columns[0].take(rows[: min(start, 2_000)])).drop_null().to_pylist()
    most_words = max((len(value.split()) for value in values), default=0)
    holds_names = any(re.fullmatch(r"\D+|.*[^\W\d]{3} .*", value) for value in values)
    for position, row in enumerate(rows[start:], start):
        phrase, last_column = sheet.first_cell(row), sheet.columns[-1]
        short_line = sheet.separator is not None and not last_column[row].is_valid
        set_apart = row > rows[position - 1] + 1
        is_prose = re.search(r"^[#*(©]|: ", phrase) or len(phrase.split()) > max(most_words, 3)
        if short_line or (phrase not in values and (set_apart or is_prose or not holds_names)):
            sheet.notes.append(f"The end of {sheet.name}, from the remark {shown(phrase)} on, was left out.")
            return len(rows) - position
        if row == rows[-1] and phrase not in values:
            sheet.notes.append(f"The last row of {sheet.name} holds only {shown(phrase)}, and was kept as data.")
    return 0
