"""A file's cells before their types are settled, and where each one came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.data.table import label
from reportgen.errors import InputError

Texts: TypeAlias = pa.ChunkedArray
Raw: TypeAlias = Texts | pd.Series  # a Series where the file itself says what type the values have


@dataclass
class Sheet:
    name: str
    headers: list[str]
    columns: list[Raw]
    place: Callable[[int], str]  # of a data row, such as "line 7"; it may read the file again
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    written: dict[str, pd.Series] = field(default_factory=dict)  # as in Table
    missing_texts: dict[str, frozenset[str | None]] = field(default_factory=dict)  # likewise

    def cells(self, row: int, count: int | None = None) -> list[str]:
        """A row's first `count` cells, or all of them, as trimmed texts."""
        return [(texts_of(column[row : row + 1])[0].as_py() or "").strip() for column in self.columns[:count]]

    def first_cell(self, row: int) -> str:
        return next(filter(None, self.cells(row)), "")


@dataclass(frozen=True)
class SheetColumn:
    """One column's origin, for messages and notes."""

    name: str
    sheet: Sheet
    notes: list[str] = field(default_factory=list)

    def fault(self, row: int, value: Any, problem: str) -> InputError:
        cell = f"{self.sheet.name}, {self.sheet.place(row)}, column '{self.name}'"
        return InputError(f"{cell}: {shown(value)} {problem}")

    def fault_at(self, texts: Texts, text: str, problem: str) -> InputError:
        return self.fault(pc.index(texts, text).as_py(), text, problem)

    def note(self, choice: str) -> None:
        self.notes.append(f"Column '{self.name}' of {self.sheet.name}: {choice}")


def shown(value: Any) -> str:
    text = label(value)
    return f"'{text[:57]}...'" if len(text) > 60 else f"'{text}'"


def as_texts(cells: Sequence[str | None]) -> Texts:
    return pa.chunked_array([pa.array(cells, pa.string())])


def texts_of(raw: Raw) -> Texts:
    if not isinstance(raw, pd.Series):
        return raw
    try:
        codes, values = pd.factorize(raw)
    except TypeError:  # lists and dicts have no hash
        codes, values = pd.factorize(raw.map(str, na_action="ignore"))
    distinct = as_texts([value if isinstance(value, str) else label(value) for value in values])
    return distinct.take(pa.array(codes, mask=codes < 0))


def fitting(texts: Texts, pattern: str) -> Texts:
    """Whether each text has this form as a whole; null where it is missing."""
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def first(texts: Texts, mask: Texts) -> str | None:
    row = pc.index(mask, True).as_py()
    return None if row < 0 else str(texts[row].as_py())


def may_hold(texts: Texts, character: str) -> bool:
    """False only if no text holds the character. Searching the bytes is far quicker than cell by cell."""
    buffers = (chunk.buffers()[2] for chunk in texts.chunks)
    return any(buffer and character.encode() in buffer.to_pybytes() for buffer in buffers)
