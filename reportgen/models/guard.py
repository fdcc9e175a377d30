"""Turns whatever a model does wrong into an error that names the model and the row."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import json_value
from reportgen.errors import InputError, ModelError
from reportgen.models.quiet import quiet

T = TypeVar("T")
FAILURES = (Exception, SystemExit)  # a model that calls sys.exit has failed too
ROUNDING = 1e-6  # how far float32 arithmetic may carry a probability past 0 or 1
LARGEST = 1e100  # of a prediction, so that sums of squares stay far from overflow
_SHOWN_VALUES = 80


class BadOutput(Exception):
    """The rest of a sentence that starts with the model's name; `row` is a position, where known."""

    def __init__(self, problem: str, row: int | None = None) -> None:
        super().__init__(problem)
        self.row = row


def cause(error: BaseException) -> str:
    """An exception in one line, without the stack traces that native libraries append."""
    text = " ".join(str(error).split("Stack trace:")[0].split())
    return f"{type(error).__name__}: {text[:400]}".removesuffix(": ").rstrip(".")


@contextmanager
def blamed(problem: str, fix: str = "") -> Iterator[None]:
    """Run a library's or a user's code quietly, and report its failure as the input's fault."""
    try:
        with quiet():
            yield
    except InputError:
        raise
    except FAILURES as error:
        raise InputError(f"{problem} ({cause(error)}). {fix}".strip()) from error


def as_matrix(raw: Any, rows: int, width: int | None = None) -> Floats:
    """What a model returned, as rows × width numbers."""
    if raw is None:
        raise BadOutput("returned nothing")
    if isinstance(raw, pd.Series | pd.DataFrame):
        in_order = pd.RangeIndex(rows)
        if not raw.index.equals(in_order) and set(raw.index) == set(in_order):
            raw = raw.sort_index()  # it sorted or grouped the rows, and the index says how
        raw = raw.to_numpy(na_value=np.nan) if raw.isna().any(axis=None) else raw.to_numpy()
    cells = np.asarray(raw)
    if cells.dtype.kind not in "fiub":
        for cell in cells.flat:
            if not isinstance(cell, Real | Decimal | np.bool_ | None):
                raise BadOutput(f"returned '{str(cell)[:60]}' instead of a number or class probabilities")
    values = cells.astype(np.float64, copy=False)
    if values.ndim < 2:
        values = values.reshape((1, -1) if rows == 1 else (-1, 1))
    if values.ndim > 2 or len(values) != rows or not values.size or width not in (None, values.shape[1]):
        wanted = f"({rows}, {width})" if width else f"({rows},) or ({rows}, classes)"
        raise BadOutput(f"returned the shape {cells.shape} instead of {wanted}")
    return values


def checked(values: Floats, probabilities: bool) -> Floats:
    """The values, if all can be explained; probabilities are clipped where rounding took them past 0 or 1."""
    low, high = values.min(), values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise BadOutput(f"returned {'NaN' if np.isnan(values[row, column]) else 'infinity'}", int(row))
    if max(-low, high) > LARGEST:
        row, column = np.argwhere(np.abs(values) > LARGEST)[0]
        raise BadOutput(
            f"returned {values[row, column]:.3g}, which is too large to explain (over {LARGEST:.0e})", int(row)
        )
    if probabilities and (low < 0 or high > 1):
        excess = np.maximum(-values, values - 1).max(axis=1)
        row = np.argmax(excess)
        if excess[row] > ROUNDING:
            shown = ", ".join(f"{value:.7g}" for value in values[row])
            raise BadOutput(f"returned probabilities outside 0 to 1 ({shown})", int(row))
        return np.clip(values, 0, 1)
    return values


def guarded(name: str, run: Callable[[pd.DataFrame], T], rows: pd.DataFrame) -> T:
    with quiet():
        try:
            return run(rows)
        except FAILURES as error:
            culprits, failure = _narrow(run, rows, error)
    problem = str(failure) if isinstance(failure, BadOutput) else f"raised {cause(failure)}"
    where = "for the row" if len(culprits) == 1 else f"for {len(culprits)} rows together, the first of them"
    message = f"Model '{name}' {problem}, {where}: {_values(culprits)}.{_advice(culprits.iloc[:1], failure)}"
    blame = ModelError(message, ("models", name))
    blame.row = culprits if len(culprits) == 1 else None
    raise blame from failure


def _narrow(
    run: Callable[[pd.DataFrame], object], rows: pd.DataFrame, error: BaseException
) -> tuple[pd.DataFrame, BaseException]:
    """The fewest rows, found by halving, on which the model still fails."""
    if isinstance(error, BadOutput) and error.row is not None:
        return rows.iloc[[error.row]], error
    middle = len(rows) // 2
    if middle == 0:
        return rows, error
    for half in (rows.iloc[:middle], rows.iloc[middle:]):
        try:
            run(half)
        except FAILURES as again:
            return _narrow(run, half, again)
    return rows, error


def _values(rows: pd.DataFrame) -> str:
    cells = {name: json_value(column.iloc[0]) for name, column in rows.items()}
    shown = [f"{name} = {'missing' if cell is None else repr(cell)}" for name, cell in cells.items()]
    return ", ".join(shown[:_SHOWN_VALUES]) + (", ..." if len(shown) > _SHOWN_VALUES else "")


def _advice(row: pd.DataFrame, failure: BaseException) -> str:
    dates = row.select_dtypes("datetime").columns
    if ".str accessor" in str(failure) and len(dates):
        return f" If it takes '{dates[0]}' as text, set features.{dates[0]}.type to categorical."
    missing = [str(name) for name in row.columns[row.isna().any()]]
    if missing:
        return f" If it cannot take a missing {' or '.join(missing[:5])}, fill in those values or leave those rows out."
    return " Explanations mix values from several rows, so a model must predict for any such mix."
