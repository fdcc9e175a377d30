"""What one text means: a column's name, a truth value, a number, a date or a level."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.errors import AbsentError, InputError, suggest
from reportgen.data.table import Table, label

_YES = ("true", "t", "yes", "y", "on", "1", "1.0", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si", "vero", "waar")
_NO = ("false", "f", "no", "n", "off", "0", "0.0", "falsch", "nein", "faux", "non", "falso", "onwaar", "nee")
_TRUTHS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)

_MONTHS = pd.date_range("2001-01", periods=12, freq="MS").month_name().str.lower()  # English in any locale
_MONTH_NUMBERS = {name[:end]: month for month, name in enumerate(_MONTHS, 1) for end in (3, 4, None)}
_MONTH = f"(?:{'|'.join(_MONTH_NUMBERS)})"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s?(?P<half>[ap]m)?\s?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(_WEEKDAY + form + _TIME, re.ASCII)
    for form in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<middle>\d\d?)(?P=mark){_YEAR}",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>{_MONTH})\.?,?[-/ ]?{_YEAR}",
        rf"(?P<month>{_MONTH})\.?[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ]{_YEAR}",
    )
]
_COMPACT = re.compile(r"(?P<year>\d{4})-?(?P<month>\d\d)(?P<day>\d\d)?", re.ASCII)  # only where a date is due
ORDERS = ("day-first", "month-first")
Parts = dict[str, str | None]


def fold(text: str) -> str:
    """The text without its letter case and its stray or doubled spaces."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def skeleton(name: str) -> str:
    """What is left of a name once a model library has replaced its spaces and punctuation."""
    return re.sub(r"\W", "_", fold(name))


def matches(text: str, known: Iterable[str]) -> list[str]:
    """The text itself if it is known, else every known text that differs only by case or spaces."""
    choices, folded = list(known), fold(text)
    return [text] if text in choices else [choice for choice in choices if fold(choice) == folded]


def find_column(table: Table, name: str) -> str:
    """The table's column of that name, whatever its letter case and spaces."""
    candidates = matches(name, table.frame.columns)
    if len(candidates) > 1:
        raise InputError(f"'{name}' could mean the column '{candidates[0]}' or '{candidates[1]}'. Spell it exactly.")
    if not candidates:
        raise InputError(f"The data has no column '{name}'.{suggest(name, table.frame.columns)}")
    return candidates[0]


def shown(value: Any) -> str:
    """A value in quotes, cut to fit a message."""
    text = label(value)
    return f"'{text[:57]}...'" if len(text) > 60 else f"'{text}'"


def parse_cell(table: Table, column: str, text: str | None) -> Any:
    """A spec's scalar as a value of the column. None stays None, for a missing value."""
    if text is None:
        return None
    kind = table.kinds[column]
    if kind == "date":
        return _date(text, column, getattr(table.frame[column].dtype, "tz", None))
    if kind == "boolean":
        if (value := truth(text)) is None:
            raise InputError(f"'{column}' is true or false, and {shown(text)} is neither.")
        return value
    if kind != "categorical":
        if (number := spec_number(text)) is None:
            raise InputError(f"'{column}' holds numbers, and {shown(text)} is not one. Write it like 1234.5.")
        return number
    levels = table.levels[column]
    if text in levels:
        return text
    candidates = [] if column == table.id or column in table.verbatim else LevelFinder(levels).matching(text)
    if len(candidates) > 1:
        choices = f"'{candidates[0]}' or '{candidates[1]}'"
        raise InputError(f"{shown(text)} could mean {choices} in '{column}'. Spell it exactly.")
    if not candidates:
        hint = suggest(text, map(label, levels[:10_000]))
        raise AbsentError(f"{shown(text)} is not a value of '{column}'.", hint=hint)
    return candidates[0]


def new_level(text: str, levels: Sequence[Any]) -> Any:
    """A further level, of the same type as the others."""
    if (level := spec_number(text) if are_numbers(levels) else text) is None:
        raise InputError(f"{shown(text)} is not a number, as the column's other levels are.")
    return level


def are_numbers(values: Sequence[Any] | pd.Series) -> bool:
    """Whether there are values, and all are numbers. Truth values are none."""
    return pd.api.types.infer_dtype(values) in ("integer", "floating", "mixed-integer-float")


class LevelFinder:
    """Finds the level that a text means: exactly, else by case and spaces, as a number, or as yes or no."""

    def __init__(self, levels: Sequence[Any]) -> None:
        self.levels = levels
        self.indexes: dict[Any, dict[Any, list[Any]]] = {}
        two_sided = len(levels) == 2 and {truth(level) for level in levels} == {True, False}
        self.readings = [str, fold, spec_number, *([truth] if two_sided else [])]

    def matching(self, text: str) -> list[Any]:
        for reading in self.readings:
            if reading not in self.indexes:
                index = self.indexes[reading] = {}
                for level in self.levels:
                    index.setdefault(reading(label(level)), []).append(level)
            if (key := reading(text)) is not None and key in self.indexes[reading]:
                return self.indexes[reading][key]
        return []


def truth(value: Any) -> bool | None:
    """What a usual spelling of true or false means; None for anything else."""
    return _TRUTHS.get(fold(label(value)))


def as_boolean(series: pd.Series) -> pd.Series | None:
    """A column of yes/no, Y/N, 1/0 or the like as pandas would read True/False; None if it is not one."""
    codes, values = pd.factorize(series)
    if len(values) > len(_TRUTHS) or None in (truths := [truth(value) for value in values]):
        return None
    cells = pd.Series(np.array([*truths, np.nan], dtype=object)[codes], series.index, name=series.name)
    return cells if (codes < 0).any() else cells.astype(bool)


def spec_number(text: str) -> int | float | None:
    """A number as a spec writes it: with a decimal point and nothing between the digits."""
    if re.fullmatch(r"[-+]?[0-9]{1,19}", text := text.strip()):
        return int(text)
    if re.fullmatch(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?", text) and np.isfinite(float(text)):
        return float(text)
    return None


def date_parts(text: str, due: bool = False) -> Parts | None:
    """The pieces of a text that has the form of a date."""
    lower = text.strip().lower()
    for form in [*_FORMS, _COMPACT] if due else _FORMS:
        if match := form.fullmatch(lower):
            return match.groupdict()
    return None


def moment(parts: Parts, order: str) -> datetime | None:
    """The moment that the pieces name, if there is one."""
    day, month = parts.get("day") or "1", parts.get("month")
    if month is None:
        first, middle = str(parts["first"]), str(parts["middle"])
        day, month = (first, middle) if order == "day-first" else (middle, first)
    year = str(parts["year"])
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year
    hour = int(parts.get("hour") or 0)
    if parts.get("half") and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    zone = re.sub("[a-z]+", "Z", parts.get("zone") or "")
    clock = f"{hour:02}:{parts.get('minute') or '00'}:{parts.get('second') or '00'}.{parts.get('fraction') or 0}"
    try:
        return datetime.fromisoformat(f"{year}-{_MONTH_NUMBERS.get(month, month):0>2}-{day:0>2}T{clock}{zone}")
    except ValueError:
        return None


def _date(text: str, column: str, zone: Any) -> pd.Timestamp:
    parts = date_parts(text, due=True)
    readings = {moment(parts, order) for order in ORDERS} - {None} if parts else set()
    if not parts or len(readings) != 1 or len(str(parts["year"])) == 2:
        raise InputError(f"'{column}' holds dates, and {shown(text)} is not a clear one. Write it like 2026-03-31.")
    stamp = pd.Timestamp(readings.pop())
    if stamp.tz is None:
        return stamp.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    if zone is None:
        raise InputError(f"{shown(text)} has a time zone, but the dates in '{column}' have none.")
    return stamp.tz_convert(zone)
