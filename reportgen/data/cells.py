"""Turns the names and scalars of a spec into columns and values of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from reportgen.data.dates import ORDERS, date_parts, moment
from reportgen.data.names import fold, matches
from reportgen.data.numbers import spec_number
from reportgen.data.sheet import shown
from reportgen.data.table import Table, label
from reportgen.errors import InputError, suggest

_YES = ("true", "t", "yes", "y", "on", "1", "1.0", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si", "vero", "waar")
_NO = ("false", "f", "no", "n", "off", "0", "0.0", "falsch", "nein", "faux", "non", "falso", "onwaar", "nee")
_TRUTHS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)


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


def find_column(table: Table, name: str) -> str:
    candidates = matches(name, table.frame.columns)
    if len(candidates) > 1:
        raise InputError(f"'{name}' could mean the column '{candidates[0]}' or '{candidates[1]}'. Spell it exactly.")
    if not candidates:
        raise InputError(f"The data has no column '{name}'.{suggest(name, table.frame.columns)}")
    return candidates[0]


def parse_cell(table: Table, column: str, text: str | None, *, new_levels: bool = False) -> Any:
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
    exact_only = column == table.id or column in table.verbatim
    candidates = [] if exact_only else LevelFinder(levels).matching(text)
    if len(candidates) > 1:
        raise InputError(
            f"{shown(text)} could mean '{candidates[0]}' or '{candidates[1]}' in '{column}'. Spell it exactly."
        )
    if candidates:
        return candidates[0]
    if new_levels:
        return LevelFinder(levels).new(text)
    known = map(label, levels[:10_000])
    raise InputError(f"{shown(text)} is not a value of '{column}'.{suggest(text, known)}")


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

    @property
    def numeric(self) -> bool:
        return pd.api.types.infer_dtype(self.levels) in ("integer", "floating", "mixed-integer-float")

    def new(self, text: str) -> Any:
        """A further level, of the same type as the others."""
        if not self.numeric:
            return text
        if (number := spec_number(text)) is None:
            raise InputError(f"{shown(text)} is not a number, as the column's other levels are.")
        return number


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
