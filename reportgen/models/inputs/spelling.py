"""Recognises one value in two spellings: True and yes, 1 and "1.0", a date and its text."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from reportgen.data.cells import fold, truth
from reportgen.data.table import label


def meaning(value: Any) -> str:
    """The same text for every spelling of a value; truth values are "1" and "0"."""
    text = label(value).strip()
    if re.match(r"[-+.\d]", text):  # else it is a word, and three failed conversions would be slow
        with suppress(ValueError):
            return str(int(text))
        with suppress(ValueError):
            return label(float(text))
        with suppress(ValueError):
            return label(pd.Timestamp(datetime.datetime.fromisoformat(text)))
    is_true = truth(text)
    return fold(text) if is_true is None else str(int(is_true))


def by_meaning(values: Sequence[Any]) -> dict[str, Any]:
    """The values by their meaning; empty if two of them mean the same."""
    meanings = {meaning(value): value for value in values}
    return meanings if len(meanings) == len(values) else {}


def sort_of(value: Any) -> type:
    if isinstance(value, bool | np.bool_):
        return bool
    if isinstance(value, datetime.date | np.datetime64):
        return datetime.date
    return str if isinstance(value, str) else float
