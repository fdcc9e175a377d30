"""Reads a sheet of an Excel workbook."""

import warnings
from collections.abc import Collection
from itertools import zip_longest
from pathlib import Path
from typing import Any

from reportgen.data.layout import HEAD_ROWS, find_header, trim
from reportgen.data.names import fold, matches
from reportgen.data.sheet import Sheet, shown
from reportgen.data.typed_cells import cell_text, column_of
from reportgen.errors import InputError, suggest
from reportgen.spec import schema

Page = list[list[Any]]


def read_workbook(path: Path, data: schema.Data, spellings: Collection[str]) -> Sheet:
    pages = _pages(path, formulas=False)
    title = _chosen_page(path.name, pages, data.sheet, spellings)
    name, rows = f"{path.name}, sheet '{title}'" if len(pages) > 1 else path.name, pages[title]
    if any(None in row for row in rows):
        _refuse_uncomputed(name, rows, _pages(path, formulas=True)[title])
    head = [
        (line, [cell_text(cell) for cell in row]) for line, row in enumerate(rows[: HEAD_ROWS + (data.header or 0)], 1)
    ]
    line, _ = find_header(head, data.header, spellings, name)
    columns = list(zip_longest(*rows[line - 1 :]))
    headers = [cell_text(column[0]).strip() for column in columns]
    body = [column_of(column[1:]) for column in columns]
    sheet = Sheet(name, headers, body, lambda row: f"row {line + row + 1}")
    if data.sheet is None and sum(map(any, pages.values())) > 1:
        sheet.notes.append(f"Of the sheets in {path.name}, '{title}' was read: the others lack the columns.")
    return trim(sheet, data)


def _pages(path: Path, formulas: bool) -> dict[str, Page]:
    import openpyxl

    def value(cell: Any) -> Any:
        # A formula that gave the empty text has been computed, though it has no value.
        return "" if cell.value is None and cell.data_type == "str" else cell.value

    pages = {}
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        for page in openpyxl.load_workbook(stream, read_only=True, data_only=not formulas).worksheets:
            page.reset_dimensions()  # some programs record a wrong size, which would cut rows off
            pages[page.title] = [[value(cell) for cell in row] for row in page.iter_rows()]
    return pages


def _chosen_page(file: str, pages: dict[str, Page], wanted: str | None, spellings: Collection[str]) -> str:
    if wanted is not None:
        if titles := matches(wanted, pages):
            return titles[0]
        raise InputError(f"{file} has no sheet '{wanted}'.{suggest(wanted, pages)}", ("data", "sheet"))
    filled = [title for title, rows in pages.items() if any(cell is not None for row in rows for cell in row)]
    known = set(map(fold, spellings))

    def names_columns(title: str) -> bool:
        return any(fold(cell_text(cell)) in known for row in pages[title][:HEAD_ROWS] for cell in row)

    candidates = list(filter(names_columns, filled)) or filled or list(pages)[:1]
    if len(candidates) > 1:
        raise InputError(f"{file} has several sheets: {', '.join(candidates)}. Name one in data.sheet.")
    return candidates[0]


def _refuse_uncomputed(name: str, values: Page, formulas: Page) -> None:
    for line, pair in enumerate(zip(values, formulas, strict=True), 1):
        for value, formula in zip(*pair, strict=True):
            if value is None and formula is not None:
                raise InputError(
                    f"{name}, row {line}: the formula {shown(formula)} was never computed. "
                    "Open the workbook in a spreadsheet program and save it."
                )
