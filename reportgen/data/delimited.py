"""Reads CSV and TSV files as columns of text."""

import codecs
import csv
import gzip
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from reportgen.data.layout import HEAD_ROWS, Row, extent, find_header, is_remark, trim
from reportgen.data.sheet import Sheet, Texts, may_hold
from reportgen.errors import InputError
from reportgen.spec import schema

_SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
_BATCH_ROWS = 2_000


@dataclass(frozen=True)
class _File:
    path: Path
    encoding: str

    def open(self, mode: str, **options: Any) -> IO[Any]:
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        stream: IO[Any] = opener(self.path, mode, **options)
        return stream


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """The lines of a text file, gzipped or not."""
    file = _File(path, encoding)
    advice = "Set data.encoding to the file's encoding, such as cp1252 or utf-16, or save it as UTF-8."
    try:
        with file.open("rt", encoding=encoding, newline="") as stream:
            for number, line in enumerate(stream, 1):
                if "\0" in line:
                    raise InputError(f"{path.name}, line {number} is not {encoding} text. {advice}")
                yield line.removeprefix("\ufeff")
    except LookupError:
        message = f"'{encoding}' is not a text encoding. {advice}"
        raise InputError(message, ("data", "encoding")) from None
    except UnicodeError:
        raise InputError(f"{path.name}, line {_bad_line(file)} is not {encoding} text. {advice}") from None


def _bad_line(file: _File) -> int:
    # A stream decodes ahead of the line that it hands out, so the place takes a second look.
    with file.open("rb") as stream:
        content = stream.read()
    try:
        content.decode(file.encoding)
    except UnicodeDecodeError as error:
        return len(re.findall(rb"\r\0?\n|\r|\n", content[: error.start])) + 1
    return 1


def read_delimited(path: Path, data: schema.Data, spellings: Collection[str]) -> Sheet:
    csv.field_size_limit(2**31 - 1)
    lines = list(islice(read_lines(path, data.encoding), HEAD_ROWS + (data.header or 0)))
    declared = re.fullmatch(r'"?sep=(.)"?[\s,;]*', lines[0], re.IGNORECASE) if lines else None
    start = max(bool(declared), (data.header or 1) - 1)
    separator = _given_separator(data) or (declared[1] if declared else _likely_separator(lines[start:]))
    head = list(_split(lines[start:], separator, start))
    line, headers = find_header(head, data.header, spellings, path.name)
    lengths = Counter(len(cells) for number, cells in head if number > line and extent(cells))
    width = max(extent(headers), min(lengths.most_common(1) or [(0, 0)])[0])
    headers = [header.strip() for header in headers[: extent(headers)]]

    @cache
    def spaced() -> bool:
        """Only such a file needs its spaces skipped. In any other they stay, to be noted as in a regular file."""
        return any(f'{separator} "' in text for text in read_lines(path, data.encoding))

    def records() -> Iterator[Row]:
        rest = islice(read_lines(path, data.encoding), line - 1, None)
        return (row for row in islice(_split(rest, separator, line - 1, path.name, spaced()), 1, None) if row[1])

    body = next((number for number, _ in head if number > line), None)
    columns = None
    if body and not any(f'{separator} "' in text for text in lines):
        columns = _read_regular(_File(path, data.encoding), separator, body - 1, width, len(headers))
    if columns and any(may_hold(column, character) for column in columns for character in "\r\n\0"):
        deque(records(), maxlen=0)  # checks the quotes: Arrow lets an unclosed one swallow the lines after it
    if columns is None:
        columns = _read_irregular(records(), len(headers), data.footer, f"{path.name}, line")
    sheet = Sheet(path.name, headers, columns, lambda row: f"line {next(islice(records(), row, None))[0]}")
    sheet.separator = separator
    return trim(sheet, data.footer)


def _given_separator(data: schema.Data) -> str | None:
    if data.separator is None:
        return None
    separator = _SEPARATOR_NAMES.get(data.separator.lower(), data.separator)
    if len(separator) != 1 or separator in '"\r\n\0' or not separator.isascii():
        message = f"data.separator must be one character, such as ';', or the word tab; not '{separator}'."
        raise InputError(message, ("data", "separator"))
    return separator


def _likely_separator(lines: list[str]) -> str:
    def rows_alike(separator: str) -> int:
        lengths = Counter(len(cells) for _, cells in _split(lines, separator, 0) if extent(cells))
        return max((count for length, count in lengths.items() if length > 1), default=0)

    best = max(_SEPARATORS, key=rows_alike)
    return best if rows_alike(best) else ","


def _split(
    lines: Iterable[str], separator: str, skipped: int, file: str | None = None, spaced: bool = True
) -> Iterator[Row]:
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


def _read_regular(file: _File, separator: str, skipped: int, width: int, named: int) -> list[Texts] | None:
    """Arrow's quick reading, for a file whose rows are all full; else None."""
    names = [str(position) for position in range(width)]
    encoding = codecs.lookup(file.encoding).name
    try:
        with file.open("rb") as stream:
            columns: list[Texts] = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=names, skip_rows=skipped, encoding=encoding, block_size=2**23, use_threads=False
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ).columns
    except (pa.ArrowException, UnicodeError):
        return None
    return None if any(any(column.unique().to_pylist()) for column in columns[named:]) else columns[:named]


def _read_irregular(records: Iterator[Row], width: int, footer: int | None, where: str) -> list[Texts]:
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    rows = _full_rows(records, width, footer, where)
    while batch := list(islice(rows, _BATCH_ROWS)):
        for chunk, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            chunk.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks]


def _full_rows(records: Iterator[Row], width: int, footer: int | None, where: str) -> Iterator[list[str]]:
    """Rows cut or padded to the header's width. Only empty rows and the footer may differ from it."""
    ragged: deque[tuple[int, InputError]] = deque()
    count = 0
    for line, cells in records:
        if filled := extent(cells):
            count += 1
            remark = footer is None and width > 2 and is_remark(cells)
            if not filled <= width <= len(cells):
                message = (
                    f"{where} {line} has {len(cells)} cells where the header has {width}. Quote any value "
                    "that holds the separator, or check data.separator, data.header and data.footer."
                )
                ragged.append((count, InputError(message)))
            if ragged and not remark and ragged[0][0] <= count - (footer or 0):
                raise ragged[0][1]
        yield cells if len(cells) == width else (cells + [""] * width)[:width]
