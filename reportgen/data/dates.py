"""Reads dates as people write them, and refuses those that could mean two days."""

import re
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.data.sheet import SheetColumn, Texts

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
_SET_ORDER = "Set data.dates to day-first or month-first."
Parts = dict[str, str | None]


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


def read_dates(texts: Texts, column: SheetColumn, order: str | None) -> pd.Series:
    distinct = texts.unique().drop_null()
    spellings: list[str] = distinct.to_pylist()
    codes = f"set features.{column.name}.type: categorical if these are not dates."
    remedy = f"Correct the cell, list it in data.missing, or {codes}"
    readings: dict[str, list[datetime | None]] = {each: [] for each in ([order] if order else ORDERS)}
    short_year = None
    for text in spellings:
        if (parts := date_parts(text, due=True)) is None:
            raise column.fault_at(texts, text, f"is not a date such as 2026-03-31. {remedy}")
        if len(str(parts["year"])) == 2:
            short_year = text
            if order is None and "first" in parts:  # even 31/03/26 might start with the year
                raise column.fault_at(texts, text, f"could be read in several ways. {_SET_ORDER} Or else {codes}")
        for each, reading in readings.items():
            reading.append(moment(parts, each))
    best, *others = sorted(readings.values(), key=lambda reading: reading.count(None))
    if None in best:
        how = f"when read {order}, as data.dates says" if order else "in the order of the rest of the column"
        raise column.fault_at(texts, spellings[best.index(None)], f"is not a date {how}. {remedy}")
    if others and None not in others[0] and others[0] != best:
        text = next(text for text, a, b in zip(spellings, best, others[0], strict=True) if a != b)
        raise column.fault_at(texts, text, f"could have the day or the month first. {_SET_ORDER}")
    if short_year:
        column.note(f"two-digit years, as in '{short_year}', were read as 1969 to 2068.")
    values = _in_one_zone(list(filter(None, best)), spellings, texts, column)
    return pd.Series(values.array.take(pc.index_in(texts, distinct).fill_null(-1).to_numpy(), allow_fill=True))


def _in_one_zone(moments: list[datetime], spellings: list[str], texts: Texts, column: SheetColumn) -> pd.Series:
    zones = [each.tzinfo for each in moments]
    if not any(zones):
        return pd.Series(moments, dtype="datetime64[us]")
    if None in zones:
        raise column.fault_at(texts, spellings[zones.index(None)], "has no time zone, unlike others. Add it.")
    zone = zones[0] if len(set(zones)) == 1 else UTC
    instants = pa.array(moments, pa.timestamp("us", "UTC")).to_pandas()
    return instants.dt.tz_convert(zone)
