"""The formats of the table. Each encodes lines on a worker, and writes them in order in the main process."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from reportgen.errors import InputError
from reportgen.present.csv import as_text_if_formula

_ROW_GROUP_ROWS = 65_536


@dataclass(frozen=True)
class Format:
    encode: Callable[[pa.Table, bool], Any]
    write: Callable[[Iterable[Any], IO[bytes]], None]


def format_of(path: Path) -> Format:
    formats = {".csv": Format(_as_csv, _write_csv), ".parquet": Format(as_table, _write_parquet)}
    if path.suffix.lower() not in formats:
        raise InputError(f"--out must name a file that ends in .csv or .parquet, not {path}.")
    return formats[path.suffix.lower()]


def as_table(lines: pa.Table, is_first: bool) -> pa.Table:
    return lines


def _as_csv(lines: pa.Table, is_first: bool) -> bytes:
    """Every header starts with a word of ours, so only the cells could be taken for formulas."""
    columns = [_inert_texts(column) if pa.types.is_string(column.type) else column for column in lines.columns]
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(
        pa.table(columns, lines.column_names), sink, pyarrow.csv.WriteOptions(include_header=is_first)
    )
    return bytes(sink.getvalue())


def _inert_texts(column: pa.ChunkedArray) -> pa.Array:
    encoded = column.combine_chunks().dictionary_encode()
    return pa.array([as_text_if_formula(text) for text in encoded.dictionary.to_pylist()], pa.string()).take(
        encoded.indices
    )


def _write_csv(parts: Iterable[bytes], file: IO[bytes]) -> None:
    for part in parts:
        file.write(part)


def _write_parquet(parts: Iterable[pa.Table], file: IO[bytes]) -> None:
    groups = _row_groups(parts)
    first = next(groups)
    # Seeking repeats among contributions would take most of the writing time, and find few.
    repeating = [name for name in first.column_names if not name.startswith(("contribution_", "error_"))]
    with pyarrow.parquet.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


def _row_groups(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Of one size and in one piece each, so that the file's bytes show nothing of the chunks."""
    waiting: list[pa.Table] = []
    rows = 0
    for part in parts:
        waiting.append(part)
        rows += len(part)
        while rows >= _ROW_GROUP_ROWS:
            joined = pa.concat_tables(waiting)
            yield joined.slice(0, _ROW_GROUP_ROWS).combine_chunks()
            waiting, rows = [joined.slice(_ROW_GROUP_ROWS)], rows - _ROW_GROUP_ROWS
    if rows:
        yield pa.concat_tables(waiting).combine_chunks()
