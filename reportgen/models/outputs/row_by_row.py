"""Refuses a model whose prediction for a row depends on the other rows of the call.

Explanations predict mixed rows in large batches, and would describe the batch and not the model.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.errors import ModelError
from reportgen.models.guard import FAILURES
from reportgen.models.model import FLOAT32, Model
from reportgen.models.quiet import quiet
from reportgen.results.bounds import rounding_error

_MOST_OTHERS = 400
_FEW_OTHERS = 8
_LEAST_SHARE_OF_RANGE = 1e-5
_ROWS_BEYOND_CHANCE = 4  # so many rows do not all lie on a tie


def check_row_by_row(model: Model, rows: pd.DataFrame, others: pd.DataFrame) -> None:
    """Raise a ModelError if any of `rows` is predicted otherwise alone than in one call with `others`.

    It costs one call, and one more for each of `rows`. A model that is random, or that fails on these
    rows, passes: the first is for a caveat to report, and the second for the call that needs the row.
    """
    columns = list(model.columns)
    others = others.iloc[:_MOST_OTHERS]
    batch = pd.concat([others[columns], rows[columns]], ignore_index=True)
    together = _predict(model, batch)
    if together is None:
        return
    tolerance = _tolerance(model, together)

    def differ(first: Floats, second: Floats) -> bool:
        return not np.isclose(first, second, rtol=0, atol=tolerance, equal_nan=True).all()

    changed = {}
    for position in range(len(others), len(batch)):
        alone = _predict_alone(model, batch, position)
        if alone is not None and differ(alone, together[position]):
            changed[position] = alone
    if not changed:
        return

    again = _predict(model, batch)
    if again is None or differ(again, together):
        return

    # The size of a call changes how matrix products round, which can break a tie between nearest neighbours
    # the other way. A call of the same size that holds only copies of the row rounds alike.
    all_changed = len(changed) == len(rows) and len(rows) >= _ROWS_BEYOND_CHANCE
    for position, alone in changed.items():
        among_copies = _predict(model, batch.iloc[[position] * len(batch)])
        if all_changed or among_copies is None or differ(among_copies[position], together[position]):
            raise _refusal(model, alone, together[position])


def telling_rows(rows: pd.DataFrame, predictions: Floats) -> Sequence[int]:
    """The positions of a few rows on which a dependence would show: spread out, extreme, or with missing values."""
    spread_out = np.linspace(0, len(rows) - 1, _ROWS_BEYOND_CHANCE).astype(int)
    order = np.argsort(predictions[:, -1], kind="stable")
    missing = rows.isna().to_numpy()
    first_missing = missing.argmax(axis=0)[missing.any(axis=0)][:3]
    return sorted({*spread_out, order[0], order[-1], *first_missing})


def _predict(model: Model, rows: pd.DataFrame) -> Floats | None:
    try:
        with quiet():
            return model.predict_unchecked(rows)
    except FAILURES:
        return None


def _predict_alone(model: Model, batch: pd.DataFrame, position: int) -> Floats | None:
    """In the least company that it takes: some models squeeze a single row, or divide by a spread of 0."""
    for company in ([], [position], list(range(min(_FEW_OTHERS, len(batch))))):
        predictions = _predict(model, batch.iloc[[position, *company]])
        if predictions is not None:
            return np.asarray(predictions[0])
    return None


def _tolerance(model: Model, predictions: Floats) -> Floats:
    """For each output: rounding at the predictions' size, and a share of their range for terms that cancel."""
    finite = predictions[np.isfinite(predictions).all(axis=1)]
    if not len(finite):
        return np.zeros(predictions.shape[1])
    # A function does not say that it computes in float32, but its answers do.
    with np.errstate(over="ignore"):
        in_float32 = (finite.astype(np.float32) == finite).all(axis=0).any()
    precision = max(model.precision, FLOAT32) if in_float32 else model.precision
    share_of_range = max(np.sqrt(precision), _LEAST_SHARE_OF_RANGE)
    return np.asarray(rounding_error(precision, np.abs(finite).max()) + share_of_range * np.ptp(finite, axis=0))


def _refusal(model: Model, alone: Floats, together: Floats) -> ModelError:
    output = np.argmax(np.abs(alone - together))
    return ModelError(
        f"Model '{model.name}': Its prediction for a row changes with the other rows in the same call: one row "
        f"gets {alone[output]:.10g} in one call and {together[output]:.10g} in another. That happens when it centres, "
        "ranks, fills or encodes by the rows that it is given. Hold those statistics and levels as in training.",
        ("models", model.name),
    )
