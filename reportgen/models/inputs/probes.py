"""Asks a model about a few rows, to learn which values of a column it knows."""

import math

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.errors import ModelError
from reportgen.models.model import Model

MADE_UP = "qzxj"  # a level that no model has seen
_ALSO_MADE_UP = "J7 kvwqzxjp"
_TOLERANCE = 1e-6


def predictions(model: Model, rows: pd.DataFrame) -> Floats | None:
    """Rows × outputs, or None if the model cannot take the rows."""
    if not model.takes(rows.iloc[:1]):
        return None
    try:
        return model.predict(rows)
    except ModelError:
        return None


def with_cells(rows: pd.DataFrame, column: str, cells: pd.Series | str | float) -> pd.DataFrame:
    """The rows with other cells, or one value throughout, in a column of Python objects."""
    changed = rows.copy()
    changed[column] = pd.Series(cells, index=rows.index, dtype=object)
    return changed


def differing_rows(first: Floats, second: Floats) -> np.ndarray:
    return np.asarray(~np.isclose(first, second, rtol=_TOLERANCE, atol=0).all(axis=1))


def alike(first: Floats | None, second: Floats | None) -> bool:
    """Whether the model gave the same predictions twice, or failed twice."""
    if first is None or second is None:
        return first is None and second is None
    return not differing_rows(first, second).any()


def has_default(model: Model, rows: pd.DataFrame, column: str) -> bool:
    """Whether it treats all unknown levels alike. An encoder does; code that hashes or measures text does not."""
    first, second = (predictions(model, with_cells(rows, column, text)) for text in (MADE_UP, _ALSO_MADE_UP))
    return alike(first, second)


def spread(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    """At most `count` rows, from all over the frame."""
    return rows.iloc[:: max(math.ceil(len(rows) / count), 1)]


def usable(model: Model, rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The rows, without those whose other missing values may be why the model fails on them."""
    others = [name for name in model.columns if name != column]
    complete = rows.dropna(subset=others)
    if len(complete) in (0, len(rows)) or model.takes(rows):
        return rows
    return complete
