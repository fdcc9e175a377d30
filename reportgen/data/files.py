"""Reads each format of file, or a DataFrame, into a sheet of cells."""

import csv
import gzip
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pyarrow import parquet

from reportgen.core.errors import InputError, require, suggest
from reportgen.data.cells import fold, matches, shown
from reportgen.data.layout import HEAD_ROWS, Row, extent, find_header, is_lone_phrase, keep_data, trim
from reportgen.data.sheet import Raw, Sheet, Texts, as_texts, may_hold
from reportgen.data.table import label
from reportgen.schema.spec import DataSpec

_UNREAD = {".xls", ".xlsb", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".feather", ".pkl", ".pickle", ".rds"}
_STATISTICAL = {".sas7bdat", ".xpt", ".dta", ".sav", ".zsav"}
_XPORT_ZERO = 16.0**-65  # what pandas makes of a 0 in a SAS transport file
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
_BATCH_ROWS = 2_000
_NOT_TEXT = re.compile("[\udc80-\udcff]")  # a byte that could not be decoded

Page = list[list[Any]]


def read_sheet(path: Path, data: DataSpec, spellings: Collection[str]) -> Sheet:
    """The rows of data in a file. `spellings` are names that its columns may have, which help to find the header."""
    ending = ".parquet" if path.is_dir() else Path(path.name.lower().removesuffix(".gz")).suffix
    if ending in _UNREAD:
        raise InputError(f"{path.name} is in a format that is not read. Save it as CSV, .xlsx or Parquet.")
    try:
        if ending in (".xlsx", ".xlsm"):
            return _read_workbook(path, data, spellings)
        if ending in (".parquet", ".pq"):
            sheet = sheet_of_frame(_read_parquet(path), path.name, data, spellings)
        elif ending in _STATISTICAL:
            sheet = sheet_of_frame(_read_statistical(path, ending, data), path.name, data, spellings)
        elif ending in (".jsonl", ".ndjson", ".json"):
            sheet = _read_json_lines(path, data.encoding)
        else:
            return _read_delimited(path, data, spellings)
        count = max(map(len, sheet.columns), default=0)
        return keep_data(sheet, np.arange(count - (data.footer or 0)), data)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        reason = getattr(error, "strerror", None) or str(error).replace(str(path), path.name)
        raise InputError(f"{path.name} cannot be read: {reason}") from error


def sheet_of_frame(frame: pd.DataFrame, name: str, data: DataSpec, spellings: Collection[str]) -> Sheet:
    """The frame's columns, after those levels of its index that are asked for by name."""
    headers = [str(header) for header in frame.columns]
    columns = [frame.iloc[:, position].reset_index(drop=True) for position in range(len(headers))]
    for level, header in enumerate(frame.index.names):
        if header in spellings and header not in headers:
            headers.insert(0, header)
            columns.insert(0, pd.Series(frame.index.get_level_values(level)))
    return Sheet(name, headers, [_plain(column, data.encoding) for column in columns], lambda row: f"row {row}")


def as_pandas(frame: Any, name: str) -> pd.DataFrame:
    """A frame of any library that speaks Arrow, as polars does, is read as a Parquet file of it would be."""
    if isinstance(frame, pd.DataFrame):
        return frame
    try:
        return _from_arrow(pa.RecordBatchReader.from_stream(frame).read_all())
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"{name} must be a DataFrame of pandas or polars, or an Arrow table, and this {type(frame).__name__} "
            f"cannot be read as one: {error}"
        ) from error


def _plain(values: pd.Series, encoding: str) -> pd.Series:
    """Decimals as numbers, bytes as text, and Arrow's dictionaries and dates as pandas' own columns."""
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind not in "biufU":
        values = _decoded(pa.array(values)).to_pandas()
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.rename_categories(pd.Index(_plain(pd.Series(values.cat.categories), encoding)))
    inferred = pd.api.types.infer_dtype(values)
    if inferred == "decimal":
        is_whole = all(number.same_quantum(1) for number in values.dropna())
        return _column_of([None if pd.isna(cell) else int(cell) if is_whole else float(cell) for cell in values])
    if inferred in ("bytes", "mixed"):
        with suppress(UnicodeError):  # refused later, if the column is used
            return values.map(lambda cell: cell.decode(encoding) if isinstance(cell, bytes) else cell)
    return values


def _column_of(cells: Sequence[Any]) -> Raw:
    """Numbers as they are; anything else as text, to be read like a CSV column."""
    types = set(map(type, cells)) - {type(None)}
    if types and types <= {int, float}:
        exact = types == {int} and None in cells  # missing values must not round long ids
        return pd.Series(cells, dtype=object if exact else None)
    return as_texts([_csv_text(cell) for cell in cells])


def _csv_text(cell: Any) -> str:
    """A typed cell as a CSV file would hold it."""
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False)
    if isinstance(cell, float) and len(label(cell).partition(".")[2]) == 3:
        return f"{cell}0"  # a true 1.234 must never pass for 1234 with a thousands separator
    if isinstance(cell, str):
        return cell.encode(errors="replace").decode()
    return "" if pd.isna(cell) else label(cell)


# Parquet, Arrow and the files of statistical programs


def _read_parquet(path: Path) -> pd.DataFrame:
    """A file, or a folder's parts by name, with every column that any has and those of folders such as year=2026."""
    if not path.is_dir():
        return _from_arrow(parquet.read_table(path, partitioning=None))
    import pyarrow.dataset

    if any((path / log).exists() for log in ("_delta_log", ".hoodie")):
        raise InputError(f"{path.name} is a Delta or Hudi table, whose files also hold deleted rows. Export it first.")
    parts = []
    for part in pyarrow.dataset.dataset(path, format="parquet", partitioning="hive").get_fragments():
        frame, keys = _read_parquet(Path(part.path)), pyarrow.dataset.get_partition_keys(part.partition_expression)
        for name in sorted((name for name in keys if name not in frame), key=part.path.rfind):
            frame[name] = keys[name]
        parts.append(frame)
    if not any(map(len, parts)):
        raise InputError(f"{path.name} is a folder with no rows in Parquet files.")
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # on the dtype of an empty column
        frame = pd.concat(filter(len, parts))
    spelled: dict[str, str] = {}
    for name in frame.columns:
        twin = spelled.setdefault(fold(str(name)), name)
        if not any(name in part and twin in part for part in parts):
            raise InputError(f"Some parts of {path.name} have a column '{twin}', and others '{name}'. Name it alike.")
    return frame


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    """With the dtypes that pandas recorded, except Arrow's, many of which it cannot restore."""
    recorded, categories = table.schema.pandas_metadata or {}, {}
    for column in recorded.get("columns", ()):
        if str(column["numpy_type"]).endswith("[pyarrow]"):
            column["numpy_type"] = "object"
        elif column["pandas_type"] == "categorical":
            categories[column.get("field_name")] = (column.get("metadata") or {}).get("num_categories")
    columns = zip(table.column_names, table.columns, strict=True)
    plain = [column if name in categories else _decoded(column) for name, column in columns]
    metadata = {"pandas": json.dumps(recorded)} if recorded else None
    frame = pa.table(plain, table.column_names, metadata=metadata).to_pandas()
    for name, count in categories.items():
        # Parquet keeps no dictionary of numbers. Their categories can be restored if all of them occur.
        if name in frame and frame[name].dtype.kind in "iuf" and frame[name].nunique() == count:
            frame[name] = frame[name].astype("category")
    return frame


def _decoded(column: Any) -> Any:
    """An Arrow column without its dictionary, which only saves space unless it gives an order."""
    if not pa.types.is_dictionary(column.type):
        return column
    levels = column.type.value_type
    levels = pa.large_string() if pa.types.is_string_view(levels) else levels  # Arrow cannot unpack polars' own
    column = column.cast(pa.dictionary(pa.int32(), levels, column.type.ordered))
    return column if column.type.ordered else column.cast(levels)


def _read_statistical(path: Path, ending: str, data: DataSpec) -> pd.DataFrame:
    """A SAS, Stata or SPSS file. Coded values are read as their labels."""
    if ending == ".dta":
        frame = pd.read_stata(path)
    elif ending == ".xpt":
        frame = pd.read_sas(path, format="xport", encoding=data.encoding)
        frame = frame.mask(frame == _XPORT_ZERO, 0)
    elif ending == ".sas7bdat":
        encoding = data.encoding if "encoding" in data.model_fields_set else "infer"
        frame = pd.read_sas(path, format="sas7bdat", encoding=encoding)
    else:
        require("pyreadstat", "pyreadstat", "An SPSS file")
        frame = pd.read_spss(path)
    for name in frame.select_dtypes("category"):
        # An amount whose 999 has the label "refused" is no category, but a column of numbers with a word in it.
        if pd.api.types.infer_dtype(frame[name].cat.categories) != "string":
            frame[name] = frame[name].astype(object)
    return frame.mask(frame.isin([""]))  # these formats have no other missing text


# CSV


def _read_delimited(path: Path, data: DataSpec, spellings: Collection[str]) -> Sheet:
    """A CSV file as columns of text. Arrow reads a regular one, and the csv module any other and each fault's line."""
    csv.field_size_limit(2**31 - 1)
    lines = list(islice(_read_lines(path, data.encoding), HEAD_ROWS + (data.header or 0)))
    declared = re.fullmatch(r'"?sep=(.)"?[\s,;]*', lines[0], re.IGNORECASE) if lines else None
    start = max(bool(declared), (data.header or 1) - 1)
    separator = declared[1] if declared and data.separator is None else _separator(data.separator, lines[start:])
    head = list(_split(lines[start:], separator, start))
    line, headers = find_header(head, data.header, spellings, path.name)
    width = max(extent(headers), mode([len(cells) for number, cells in head if number > line and extent(cells)] or [0]))
    headers = [header.strip() for header in headers[: extent(headers)]]

    def records() -> Iterator[Row]:
        # Only a file with a space before a quoted cell needs its spaces skipped. Elsewhere they stay, to be noted.
        spaced = any(f'{separator} "' in text for text in _read_lines(path, data.encoding))
        rest = islice(_read_lines(path, data.encoding), line - 1, None)
        return (row for row in islice(_split(rest, separator, line - 1, path.name, spaced), 1, None) if row[1])

    body = next((number for number, _ in head if number > line), None)
    is_spaced = any(f'{separator} "' in text for text in lines)
    columns = _read_regular(path, data.encoding, separator, body - 1, width) if body and not is_spaced else []
    if not columns or any(any(unnamed.unique().to_pylist()) for unnamed in columns[len(headers) :]):
        columns.clear()
        rows, batches = _full_rows(records(), len(headers), data.footer, path.name), []
        while batch := list(islice(rows, _BATCH_ROWS)):
            batches.append([pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)])
        columns = [pa.chunked_array([arrays[at] for arrays in batches], pa.string()) for at in range(len(headers))]
    del columns[len(headers) :]
    if any(may_hold(column, character) for column in columns for character in "\r\n\0"):
        _refuse_swallowed_rows(records(), separator, path.name)
    sheet = Sheet(path.name, headers, columns, lambda row: f"line {next(islice(records(), row, None))[0]}", separator)
    return trim(sheet, data)


def _read_lines(path: Path, encoding: str) -> Iterator[str]:
    """The lines of a text file, gzipped or not."""
    advice = "Set data.encoding to the file's encoding, such as cp1252 or utf-16, or save it as UTF-8."
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, errors="surrogateescape", newline="") as stream:
            for number, line in enumerate(stream, 1):
                if "\0" in line or (not line.isascii() and _NOT_TEXT.search(line)):
                    raise InputError(f"{path.name}, line {number} is not {encoding} text. {advice}")
                yield line.removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"'{encoding}' is not a text encoding. {advice}", ("data", "encoding")) from None
    except UnicodeError:
        raise InputError(f"{path.name} is not {encoding} text. {advice}") from None


def _separator(given: str | None, lines: list[str]) -> str:
    """As the spec gives it, or else the one that gives the most rows the same number of cells."""

    def rows_alike(separator: str) -> int:
        lengths = Counter(len(cells) for _, cells in _split(lines, separator, 0) if extent(cells))
        return max((count for length, count in lengths.items() if length > 1), default=0)

    if given is None:
        best = max("\t;|,", key=rows_alike)  # on a tie the comma loses, since it may be a decimal mark
        return best if rows_alike(best) else ","
    separator = _SEPARATOR_NAMES.get(given.lower(), given)
    if len(separator) != 1 or separator in '"\r\n\0' or not separator.isascii():
        message = f"data.separator must be one character, such as ';', or the word tab; not '{separator}'."
        raise InputError(message, ("data", "separator"))
    return separator


def _split(lines: Iterable[str], separator: str, skipped: int, file: str = "", spaced: bool = True) -> Iterator[Row]:
    """Each record with the line that it starts on. Quotes are checked only where a file is named."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced and separator != " ", strict=bool(file))
    line = skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file}, line {line} has a quotation mark that is not closed at the end of its cell ({error}). "
            "Close it, and double any quotation mark inside a quoted cell."
        ) from None


def _read_regular(path: Path, encoding: str, separator: str, skipped: int, width: int) -> list[Texts]:
    """Arrow's quick reading, for a file whose rows are all full; else no columns."""
    names = [str(position) for position in range(width)]
    reading = pyarrow.csv.ReadOptions(skip_rows=skipped, column_names=names, encoding=encoding, block_size=2**23)
    reading.use_threads = False
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True)
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    with suppress(pa.ArrowException, UnicodeError, OSError):
        return list(pyarrow.csv.read_csv(path, reading, parsing, as_text).columns)
    return []


def _full_rows(records: Iterator[Row], width: int, footer: int | None, file: str) -> Iterator[Sequence[str | None]]:
    """Rows cut or padded with None to the header's width. Only empty rows and the footer may differ from it."""
    ragged: list[tuple[int, int, int]] = []  # a row's count, its line and its cells
    count = 0
    for line, cells in records:
        if filled := extent(cells):
            count += 1
            if filled > width or len(cells) < width:
                ragged.append((count, line, len(cells)))
            may_be_remark = footer is None and width > 2 and is_lone_phrase(cells)
            if ragged and not may_be_remark and ragged[0][0] <= count - (footer or 0):
                raise InputError(
                    f"{file}, line {ragged[0][1]} has {ragged[0][2]} cells where the header has {width}. Quote any "
                    "value that holds the separator, or check data.separator, data.header and data.footer."
                )
        yield cells if len(cells) == width else [*cells, *[None] * width][:width]


def _refuse_swallowed_rows(records: Iterator[Row], separator: str, file: str) -> None:
    """Two stray quotation marks make one cell of the rows between them, with just a row's separators for each line."""
    suspects, has_paragraphs = [], False
    for line, cells in records:
        for cell in (cell for cell in cells if "\n" in cell or "\r" in cell):
            breaks = len(re.findall(r"[\r\n]+", cell))
            # In prose, a comma is followed by a space.
            spaced = re.findall(re.escape(separator) + r"\s", cell)
            is_prose = separator != "\t" and cell.count(separator) == len(spaced)
            if cell.count(separator) == breaks * (len(cells) - 1) and not is_prose:
                suspects.append(line)
            else:
                has_paragraphs = True
    if suspects and not has_paragraphs:
        raise InputError(
            f"{file}, line {suspects[0]} has a quotation mark that makes one cell of the rows below it. "
            "Remove the mark, or quote its cell and double the mark."
        )


# Excel


def _read_workbook(path: Path, data: DataSpec, spellings: Collection[str]) -> Sheet:
    pages = _pages(path, formulas=False)
    title = _chosen_page(path.name, pages, data.sheet, spellings)
    name, rows = f"{path.name}, sheet '{title}'" if len(pages) > 1 else path.name, pages[title]
    with zipfile.ZipFile(path) as archive:  # openpyxl reports fullCalcOnLoad also where the file does not have it
        settings = b"".join(archive.read(part) for part in archive.namelist() if part.endswith("workbook.xml"))
    is_stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"|calcOnSave="(0|false)"', settings))  # saved uncalculated
    if any(None in row or (is_stale and 0 in row) for row in rows):
        _refuse_uncomputed(name, rows, _pages(path, formulas=True)[title], is_stale)
    head = [(line, list(map(_csv_text, row))) for line, row in enumerate(rows[: HEAD_ROWS + (data.header or 0)], 1)]
    line, _ = find_header(head, data.header, spellings, name)
    columns = list(zip_longest(*rows[line - 1 :]))
    headers = [_csv_text(column[0]).strip() for column in columns]
    body = [_column_of(column[1:]) for column in columns]
    sheet = Sheet(name, headers, body, lambda row: f"row {line + row + 1}")
    if data.sheet is None and sum(map(any, pages.values())) > 1:
        sheet.notes.append(f"Of the sheets in {path.name}, '{title}' was read: the others lack the columns.")
    return trim(sheet, data)


def _pages(path: Path, formulas: bool) -> dict[str, Page]:
    """Each sheet's cells, with a formula as its text or as its saved value."""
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
    """The title of the sheet that the spec names, or else of the only one with known column names."""
    if wanted is not None:
        if titles := matches(wanted, pages):
            return titles[0]
        raise InputError(f"{file} has no sheet '{wanted}'.{suggest(wanted, pages)}", ("data", "sheet"))
    filled = [title for title, rows in pages.items() if any(cell is not None for row in rows for cell in row)]
    known = set(map(fold, spellings))
    heads = {title: map(_csv_text, chain(*pages[title][:HEAD_ROWS])) for title in filled}
    candidates = [title for title in filled if known.intersection(map(fold, heads[title]))] or filled or list(pages)[:1]
    if len(candidates) > 1:
        raise InputError(f"{file} has several sheets: {', '.join(candidates)}. Name one in data.sheet.")
    return candidates[0]


def _refuse_uncomputed(name: str, values: Page, formulas: Page, is_stale: bool) -> None:
    """A library that cannot calculate stores no value for a formula, or 0 for each one of a column."""
    for saved, written in zip(zip_longest(*values), zip_longest(*formulas), strict=True):
        rows = [row for row, cell in enumerate(written) if cell is not None and cell != saved[row]]
        all_zero = is_stale and all(saved[row] == 0 for row in rows)
        for row in rows:
            if all_zero or saved[row] is None:
                formula = getattr(written[row], "text", written[row])  # an array formula is an object
                raise InputError(
                    f"{name}, row {row + 1}: the formula {shown(formula)} was never computed. "
                    "Open the workbook in a spreadsheet program, recalculate it and save it."
                )


# JSON Lines


def _read_json_lines(path: Path, encoding: str) -> Sheet:
    columns: dict[str, list[Any]] = {}
    lines: list[int] = []
    for number, line in enumerate(_read_lines(path, encoding), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, object_pairs_hook=_without_repeats)
            if not isinstance(record, dict):
                raise ValueError("JSON Lines has one {...} on each line")
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise InputError(f"{path.name}, line {number} is not a JSON object: {reason}.") from None
        for name, cell in record.items():
            cells = columns.setdefault(name, [])
            cells.extend([*[None] * (len(lines) - len(cells)), cell])
        lines.append(number)
    padded = [_column_of(cells + [None] * (len(lines) - len(cells))) for cells in columns.values()]
    return Sheet(path.name, [name.strip() for name in columns], padded, lambda row: f"line {lines[row]}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"it repeats the key {shown(mode(key for key, _ in pairs))}")
    return record
