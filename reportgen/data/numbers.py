"""Reads numbers as people write them, and refuses those that could mean two things."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.data.sheet import Raw, Sheet, SheetColumn, Texts, as_texts, first, fitting, may_hold, texts_of

_THOUSANDS = "[ \u00a0\u202f\u2009'’]"
_UNIT = "(?:[A-Z]{0,2}[$€£¥₹₽₩₺%]|USD|EUR|GBP|CHF|JPY|CAD|AUD)"
_SPACE = "[ \u00a0\u202f]*"
_SIGN = "[-+−–]"
# Anything that a person would take for a number. Arrow and Python read this pattern alike.
NUMBER = (
    rf"\(?{_SIGN}?{_SPACE}(?:{_UNIT}{_SPACE})?{_SIGN}?\(?"
    rf"(?:[0-9]+(?:(?:[.,]|{_THOUSANDS})[0-9]{{2,3}})*(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]{{1,4}})?"
    rf"\)?(?:{_SPACE}{_UNIT})?[-)]?|[-+]?(?i:inf|infinity)"
)
_SAMPLE_ROWS = 2_000
_PERIOD = r"0[0-9].*|[0-9]{1,2}[.,](?:19|20)[0-9]{2}|(?:19|20)[0-9]{2}[.,][01]?[0-9]"  # 03.2025, 2025.3, 08.30
_OTHER = {".": ",", ",": "."}


def _written_with(mark: str) -> str:
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:(?:[{_OTHER[mark]}]|{_THOUSANDS})[0-9]{{3}})+"
    if mark == ".":
        whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
    return f"-?(?:(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"


@dataclass(frozen=True)
class Notation:
    """What is known of a file's numbers before any one column is read."""

    declared: str | None  # the decimal mark that every column must use
    usual: str | None  # the one for a column that fits either
    point_is_safe: bool  # whether 1.234 needs no second thought
    percent: str | None


def notation_of(sheet: Sheet, declared: str | None, percent: str | None, hint: str | None = None) -> Notation:
    customary = "," if sheet.separator == ";" else "."
    marks = {_mark_shown(column, customary) for column in sheet.columns if not isinstance(column, pd.Series)} - {None}
    usual = declared or (None if marks else hint)
    if len(marks) == 1 and not declared:
        usual = next(iter(marks))
    if sheet.separator == "," and not declared and marks:
        # Here a quoted "1,2" may well be a list, so it says nothing about other columns.
        usual = declared = "." if "." in marks else None
    point_is_safe = customary == "." and (usual == "." or (usual is None and not marks))
    return Notation(declared, usual, point_is_safe, percent)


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


def plain_numbers(texts: Texts, notation: Notation) -> pd.Series | None:
    """The quick way for a column of bare numbers; None if it needs a closer look."""
    if not notation.declared and not notation.point_is_safe and _doubtful(texts):
        return None
    if notation.usual == "," and not may_hold(texts, "."):
        texts = pc.replace_substring(texts, ",", ".")
    elif notation.declared == ",":
        return None
    try:
        pc.cast(texts[:100], pa.float64())  # a failing cast is slow on a long column
        return _cast(texts)
    except pa.ArrowInvalid:
        return None


def read_numbers(texts: Texts, column: SheetColumn, notation: Notation) -> pd.Series:
    """A column in which every text has the form NUMBER."""
    bare = _bare(texts)
    mark = _decimal_mark(texts, bare, column, notation)
    bare = pc.replace_substring(pc.replace_substring_regex(bare, f"[{_OTHER[mark]}]|{_THOUSANDS}", ""), ",", ".")
    if _unit(texts, column) != "%":
        return _cast(bare)
    row = pc.index(fitting(texts, ".*%.*"), True).as_py()
    if (lone := first(texts, fitting(texts, "[^%]*[1-9][^%]*"))) is not None:
        raise column.fault_at(texts, lone, "has no percent sign, unlike others. Write them all alike.")
    if notation.percent is None:
        raise column.fault(
            row,
            texts[row].as_py(),
            "is a percentage. Set data.percent to fraction if the model takes 12% as 0.12, "
            "or to number if it takes 12.",
        )
    if notation.percent == "number":
        return _cast(bare)
    # Dividing the float by 100 would round twice.
    return _cast(as_texts([text and str(Decimal(text).scaleb(-2)) for text in bare.to_pylist()])).astype(float)


def has_unit(texts: Texts) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, _UNIT)).as_py())


def loose_values(raw: Raw, mark: str) -> np.ndarray:
    """A rough reading of each cell, or NaN, good enough to tell whether they add up."""
    if isinstance(raw, pd.Series) and raw.dtype.kind in "iuf":
        numbers = raw.to_numpy(dtype=float, na_value=np.nan)
    else:
        texts, simple = texts_of(raw), f"-?[0-9]*[{mark}]?[0-9]+(?:[eE][-+]?[0-9]+)?"
        readable = fitting(texts, simple)
        if pc.any(fitting(texts.filter(pc.invert(readable)), f" *(?:{NUMBER}) *")).as_py():
            texts = pc.replace_substring_regex(_bare(texts), f"[{_OTHER[mark]}]|{_THOUSANDS}", "")
            readable = fitting(texts, simple)
        numbers = np.asarray(pc.replace_substring(pc.if_else(readable, texts, None), ",", ".").cast(pa.float64()))
    return np.where(np.abs(numbers) < 1e100, numbers, np.nan)  # their squares must not overflow


def _cast(texts: Texts) -> pd.Series:
    floats = pc.cast(texts, pa.float64())  # first, since the cast to integers also takes 0x1F
    if not texts.null_count and pc.all(pc.equal(floats, pc.floor(floats))).as_py():
        for whole in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                pc.cast(pc.utf8_ltrim(texts[:100], "+"), whole)
                return pc.cast(pc.utf8_ltrim(texts, "+"), whole).to_pandas()
    return floats.to_pandas()


def _bare(texts: Texts) -> Texts:
    """Without units, and with the accountant's (5) and 5- as -5."""
    for pattern, replacement in (
        (f"{_SPACE}{_UNIT}{_SPACE}", ""),
        (r"^\((.*)\)$", r"-\1"),
        ("^(.*)-$", r"-\1"),
        (f"^[-−–]{_SPACE}", "-"),
        (rf"^\+{_SPACE}", ""),
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _marks_that_fit(bare: Texts) -> list[str]:
    return [mark for mark in ".," if pc.all(fitting(bare, _written_with(mark)), min_count=0).as_py()]


def _doubtful(texts: Texts) -> bool:
    sample = texts[:_SAMPLE_ROWS]
    return len(_marks_that_fit(_bare(sample))) != 1 and (may_hold(texts, ".") or may_hold(texts, ","))


def _decimal_mark(texts: Texts, bare: Texts, column: SheetColumn, notation: Notation) -> str:
    fits = [mark for mark in _marks_that_fit(bare) if notation.declared in (None, mark)]
    if not fits:
        misfits = {mark: pc.invert(fitting(bare, _written_with(mark))) for mark in notation.declared or ".,"}
        mark = min(misfits, key=lambda mark: pc.sum(misfits[mark]).as_py())
        why = "the rest of the file or data.decimal sets" if notation.declared else "other rows use"
        raise column.fault_at(
            texts,
            str(first(texts, misfits[mark])),
            f"is not a number with the decimal mark '{mark}', which {why}. Correct the cell, "
            f"or set features.{column.name}.type: categorical if these are codes.",
        )
    doubtful = first(texts, fitting(bare, ".*[.,].*"))
    if len(fits) == 1 or doubtful is None:
        return fits[0]
    if notation.point_is_safe and not may_hold(bare, ","):
        return "."
    if notation.usual is None:
        raise column.fault_at(
            texts,
            doubtful,
            "could have a decimal mark or a thousands separator. Set data.decimal to '.' or ',', "
            "or save the file without thousands separators.",
        )
    column.note(f"'{doubtful}' was read with the decimal mark '{notation.usual}', like the other numbers.")
    return notation.usual


def _unit(texts: Texts, column: SheetColumn) -> str | None:
    units = pc.struct_field(pc.extract_regex(texts, f"(?P<unit>{_UNIT})"), "unit")
    symbols = [unit for unit in units.unique().to_pylist() if unit]
    if len(symbols) > 1:
        other = str(first(texts, pc.equal(units, symbols[1])))
        raise column.fault_at(texts, other, f"is in {symbols[1]}, but others are in {symbols[0]}. Use one unit.")
    return str(symbols[0]) if symbols else None


def spec_number(text: str) -> int | float | None:
    """A number as a spec writes it: with a decimal point and nothing between the digits."""
    if re.fullmatch(r"[-+]?[0-9]{1,19}", text := text.strip()):
        return int(text)
    if re.fullmatch(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?", text) and np.isfinite(float(text)):
        return float(text)
    return None
