"""A file's cells before their types are settled, and its numbers as people write them.

A spelling that could mean two things is refused, with the place that it came from.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.core.errors import InputError
from reportgen.data.cells import shown
from reportgen.data.table import label

Texts: TypeAlias = pa.ChunkedArray
Raw: TypeAlias = Texts | pd.Series  # a Series where the file itself says what type the values have

_THOUSANDS = "[ \u00a0\u202f\u2009'’]"
UNIT = "(?:[A-Z]{0,2}[$€£¥₹₽₩₺%]|USD|EUR|GBP|CHF|JPY|CAD|AUD)"
_SPACE = "[ \u00a0\u202f]*"
_SIGN = "[-+−–]"
# Anything that a person would take for a number. Arrow and Python read this pattern alike.
NUMBER = (
    rf"\(?{_SIGN}?{_SPACE}(?:{UNIT}{_SPACE})?{_SIGN}?\(?"
    rf"(?:[0-9]+(?:(?:[.,]|{_THOUSANDS})[0-9]{{2,3}})*(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]{{1,4}})?"
    rf"\)?(?:{_SPACE}{UNIT})?[-)]?|[-+]?(?i:inf|infinity)"
)
_SAMPLE_ROWS = 2_000
_PERIOD = r"0[0-9].*|[0-9]{1,2}[.,](?:19|20)[0-9]{2}|(?:19|20)[0-9]{2}[.,][01]?[0-9]"  # 03.2025, 2025.3, 08.30
# By decimal mark: what may stand between thousands, and the pattern of a bare number.
_GROUPING = {".": f"(?:,|{_THOUSANDS})", ",": f"(?:[.]|{_THOUSANDS})"}
_WRITTEN_WITH = {
    mark: f"-?(?:(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{_GROUPING[mark]}[0-9]{{3}})+{lakhs})(?:[{mark}][0-9]*)?"
    f"|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
    for mark, lakhs in ((".", "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"), (",", ""))
}


@dataclass
class Sheet:
    """A file's columns of cells, with what reading them has found so far."""

    name: str
    headers: list[str]
    columns: list[Raw]
    place: Callable[[int], str]  # of a data row, such as "line 7"; it may read the file again
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    written: dict[str, pd.Series] = field(default_factory=dict)  # as in Table
    missing_texts: dict[str, frozenset[str | None]] = field(default_factory=dict)  # likewise

    def cells(self, row: int) -> Iterator[str]:
        """A row's cells as trimmed texts, empty where they are missing."""
        return ((texts_of(column[row : row + 1])[0].as_py() or "").strip() for column in self.columns)

    def first_cell(self, row: int) -> str:
        return next(filter(None, self.cells(row)), "")


@dataclass(frozen=True)
class SheetColumn:
    """One column's origin, for messages and notes."""

    name: str
    sheet: Sheet
    notes: list[str] = field(default_factory=list, init=False)

    def fault(self, row: int, value: Any, problem: str) -> InputError:
        cell = f"{self.sheet.name}, {self.sheet.place(row)}, column '{self.name}'"
        return InputError(f"{cell}: {shown(value)} {problem}")

    def fault_at(self, texts: Texts, text: str | None, problem: str) -> InputError:
        return self.fault(pc.index(texts, text).as_py(), text, problem)

    def note(self, choice: str) -> None:
        self.notes.append(f"Column '{self.name}' of {self.sheet.name}: {choice}")


def as_texts(cells: Sequence[str | None]) -> Texts:
    return pa.chunked_array([pa.array(cells, pa.string())])


def texts_of(raw: Raw) -> Texts:
    """Any column as texts, with null for a missing value."""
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
    """The first text for which the mask holds."""
    row = pc.index(mask, True).as_py()
    return None if row < 0 else str(texts[row].as_py())


def may_hold(texts: Texts, character: str) -> bool:
    """False only if no text holds the character. Searching the bytes is far quicker than cell by cell."""
    buffers = (chunk.buffers()[2] for chunk in texts.chunks)
    return any(buffer and character.encode() in buffer.to_pybytes() for buffer in buffers)


def is_bare(texts: Texts) -> bool:
    """True only if the texts hold nothing but digits, signs, points, commas and slashes, so no word and no space."""
    codes = (np.frombuffer(chunk.buffers()[2] or b"", np.uint8) for chunk in texts.chunks)
    return all(part.min(initial=ord("+")) >= ord("+") and part.max(initial=0) <= ord("9") for part in codes)


# Numbers


class Notation:
    """How a file writes its numbers. The decimal mark is as declared, else as its columns prove, else as hinted."""

    def __init__(self, sheet: Sheet, declared: str | None, percent: str | None = None, hint: str | None = None) -> None:
        customary = "," if sheet.separator == ";" else "."
        marks = {_mark_shown(raw, customary) for raw in sheet.columns if not isinstance(raw, pd.Series)} - {None}
        if declared or not marks:
            usual = declared or hint
        elif sheet.separator == ",":
            # Here a quoted "1,2" may well be a list, so it says nothing about other columns.
            usual = declared = "." if "." in marks else None
        else:
            usual = next(iter(marks)) if len(marks) == 1 else None
        self.declared = declared  # the mark that every column must use
        self.usual = usual  # the one for a column that fits either
        self.point_is_safe = customary == "." and (usual == "." or not (usual or marks))  # 1.234 leaves no doubt
        self.percent = percent

    def plain_numbers(self, texts: Texts) -> pd.Series | None:
        """The quick way for a column of bare numbers; None if it needs a closer look."""
        is_open = not self.declared and not self.point_is_safe and (may_hold(texts, ".") or may_hold(texts, ","))
        if is_open and len(_marks_that_fit(_bare(texts[:_SAMPLE_ROWS]))) != 1:
            return None
        if self.usual == "," and not may_hold(texts, "."):
            texts = pc.replace_substring(texts, ",", ".")
        elif self.declared == ",":
            return None
        with suppress(pa.ArrowInvalid):
            pc.cast(texts[:100], pa.float64())  # a failing cast is slow on a long column
            return _cast(texts)
        return None

    def numbers(self, texts: Texts, column: SheetColumn) -> pd.Series:
        """A column in which every text has the form NUMBER."""
        bare = _bare(texts)
        bare = pc.replace_substring(_ungrouped(bare, self._decimal_mark(texts, bare, column)), ",", ".")
        units = pc.struct_field(pc.extract_regex(texts, f"(?P<unit>{UNIT})"), "unit")
        symbols = [unit for unit in units.unique().to_pylist() if unit]
        if len(symbols) > 1:
            other = first(texts, pc.equal(units, symbols[1]))
            raise column.fault_at(texts, other, f"is in {symbols[1]}, but others are in {symbols[0]}. Use one unit.")
        if symbols == ["%"] and (lone := first(texts, fitting(texts, "[^%]*[1-9][^%]*"))):
            raise column.fault_at(texts, lone, "has no percent sign, unlike others. Write them all alike.")
        if symbols != ["%"] or self.percent == "number":
            return _cast(bare)
        if self.percent is None:
            advice = "Set data.percent to fraction if the model takes 12% as 0.12, or to number if it takes 12."
            raise column.fault_at(texts, first(texts, fitting(texts, ".*%.*")), f"is a percentage. {advice}")
        # Dividing the float by 100 would round twice.
        return _cast(as_texts([text and str(Decimal(text).scaleb(-2)) for text in bare.to_pylist()])).astype(float)

    def _decimal_mark(self, texts: Texts, bare: Texts, column: SheetColumn) -> str:
        """The one mark that fits the column, or the file's usual one where both do."""
        fits = [mark for mark in _marks_that_fit(bare) if self.declared in (None, mark)]
        if not fits:
            misfits = {mark: pc.invert(fitting(bare, _WRITTEN_WITH[mark])) for mark in self.declared or ".,"}
            mark = min(misfits, key=lambda mark: pc.sum(misfits[mark]).as_py())
            why = "the rest of the file or data.decimal sets" if self.declared else "other rows use"
            problem = f"is not a number with the decimal mark '{mark}', which {why}."
            advice = f"Correct the cell, or set features.{column.name}.type: categorical if these are codes."
            raise column.fault_at(texts, first(texts, misfits[mark]), f"{problem} {advice}")
        doubtful = first(texts, fitting(bare, ".*[.,].*"))
        if len(fits) == 1 or doubtful is None or (self.point_is_safe and not may_hold(bare, ",")):
            return fits[0]
        if self.usual is None:
            advice = "Set data.decimal to '.' or ',', or save the file without thousands separators."
            raise column.fault_at(texts, doubtful, f"could have a decimal mark or a thousands separator. {advice}")
        column.note(f"'{doubtful}' was read with the decimal mark '{self.usual}', like the other numbers.")
        return self.usual


def loose_values(raw: Raw, mark: str) -> np.ndarray:
    """A rough reading of each cell, or NaN, good enough to tell whether they add up."""
    if isinstance(raw, pd.Series) and raw.dtype.kind in "iuf":
        numbers = raw.to_numpy(dtype=float, na_value=np.nan)
    else:
        texts, simple = texts_of(raw), f"-?[0-9]*[{mark}]?[0-9]+(?:[eE][-+]?[0-9]+)?"
        readable = fitting(texts, simple)
        if pc.any(fitting(texts.filter(pc.invert(readable)), f" *(?:{NUMBER}) *")).as_py():
            texts = _ungrouped(_bare(texts), mark)
            readable = fitting(texts, simple)
        numbers = np.asarray(pc.replace_substring(pc.if_else(readable, texts, None), ",", ".").cast(pa.float64()))
    return np.where(np.abs(numbers) < 1e100, numbers, np.nan)  # their squares must not overflow


def _mark_shown(column: Texts, customary: str) -> str | None:
    """The decimal mark that a column proves. Periods, versions and other codes cannot overrule the customary one."""
    sample = pc.utf8_trim_whitespace(column[:_SAMPLE_ROWS])
    numbers = sample.filter(fitting(sample, NUMBER))
    marks = _marks_that_fit(_bare(numbers))
    if len(marks) != 1 or 2 * len(numbers) <= len(sample.filter(pc.not_equal(sample, ""))):
        return None
    few_values = len(numbers.unique()) < min(len(numbers) / 2, 20)
    if marks[0] != customary and (few_values or pc.all(fitting(numbers, _PERIOD)).as_py()):
        return None
    return marks[0]


def _marks_that_fit(bare: Texts) -> list[str]:
    return [mark for mark in ".," if pc.all(fitting(bare, _WRITTEN_WITH[mark]), min_count=0).as_py()]


def _ungrouped(bare: Texts, mark: str) -> Texts:
    return pc.replace_substring_regex(bare, _GROUPING[mark], "")


def _bare(texts: Texts) -> Texts:
    """Without units, and with the accountant's (5) and 5- as -5."""
    for pattern, replacement in (
        (f"{_SPACE}{UNIT}{_SPACE}", ""),
        (r"^\((.*)\)$", r"-\1"),
        ("^(.*)-$", r"-\1"),
        (f"^[-−–]{_SPACE}", "-"),
        (rf"^\+{_SPACE}", ""),
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _cast(texts: Texts) -> pd.Series:
    """Bare numbers as integers where all are written so, and else as floats."""
    floats = pc.cast(texts, pa.float64())  # first, since the cast to integers also takes 0x1F
    for whole in () if texts.null_count else (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            pc.cast(pc.utf8_ltrim(texts[:100], "+"), whole)  # a failing cast is slow on a long column
            if pc.all(pc.equal(floats, pc.floor(floats))).as_py():
                return pc.cast(pc.utf8_ltrim(texts, "+"), whole).to_pandas()
    return floats.to_pandas()
