"""The scale on which a prediction is explained, and how far rounding can carry it there."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri

from reportgen.arrays import Bools, Floats
from reportgen.data.table import json_value
from reportgen.errors import ModelError
from reportgen.models.model import Model
from reportgen.results.bounds import log_odds_bound, rounding_error
from reportgen.results.models import LinkScale

Scale = Literal["prediction", "log-odds", "log"]

# Probabilities of 0 and 1 have infinite log-odds, so all are held this far from either end.
CLIP = 1e-9
MAX_LOG_ODDS = log_odds_bound(CLIP)
_SHOWN_VALUES = 80
_SCALE_OF_LINK: dict[str | None, LinkScale] = {
    "identity": "prediction",
    "log": "log",
    "logit": "log-odds",
    "probit": "probit",
    "cloglog": "complementary log-log",
}


def on_scale(
    predictions: Floats,
    scale: Scale,
    *,
    model_name: str | None = None,
    row_at: Callable[[int], pd.DataFrame] | None = None,
) -> Floats:
    """f, log(f / (1 − f)) or log f, in the shape of `predictions`.

    On the log scale a prediction of 0 or less raises a `ModelError`. It names the model and the row if it can:
    `row_at` gives the one-row frame behind a position on the first axis.
    """
    if scale == "prediction":
        return predictions
    if scale == "log":
        _require_positive(np.atleast_1d(predictions), model_name, row_at)
        return np.log(predictions)
    with np.errstate(divide="ignore"):
        probabilities = np.clip(predictions, 0, 1)
        log_odds: Floats = np.log(probabilities) - np.log1p(-probabilities)
    return np.clip(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS)


def interaction_scale(model: Model, explained: Scale) -> LinkScale:
    """The scale on which to judge interactions: that of the model's link where known, since a link makes its own."""
    return _SCALE_OF_LINK.get(model.link, explained)


def on_link(predictions: Floats, scale: LinkScale) -> Floats:
    """Like `on_scale`, but a log link's prediction may underflow to 0, which is no fault unless it is explained so."""
    if scale == "probit":
        return np.asarray(ndtri(np.clip(predictions, CLIP, 1 - CLIP)))
    if scale == "complementary log-log":
        return np.asarray(np.log(-np.log1p(-np.clip(predictions, CLIP, 1 - CLIP))))
    return on_scale(np.maximum(predictions, 1e-300) if scale == "log" else predictions, scale)


def is_saturated(predictions: Floats, scale: LinkScale, precision: float) -> Bools:
    """Which probabilities lie so near 0 or 1 that their log-odds are lost. A curve through them only seems to bend."""
    if scale in ("prediction", "log"):
        return np.zeros(predictions.shape, dtype=bool)
    return np.minimum(predictions, 1 - predictions) <= max(CLIP, 100 * precision)


def is_clipped(values: Floats, scale: Scale) -> bool:
    """Whether any of these values, already on the scale, stands at the clipping bound."""
    return scale == "log-odds" and bool((np.abs(values) >= MAX_LOG_ODDS).any())


def rounding_on_scale(precision: float, size: Any, scale: Scale) -> Any:
    """The rounding error on the scale, for a size or an array of them. A log near 0 still has its argument's."""
    return rounding_error(precision, size + 1 if scale == "log" else size)


def saturation_error(precision: float, predictions: Floats, scale: Scale) -> Floats:
    """In the shape of `predictions`. A probability near 1 keeps few digits of its log-odds, and at last none."""
    if scale != "log-odds":
        return np.zeros_like(predictions)
    errors: Floats = 4 * precision * np.exp(np.minimum(np.abs(predictions), MAX_LOG_ODDS))
    return errors


def _require_positive(
    predictions: Floats, model_name: str | None, row_at: Callable[[int], pd.DataFrame] | None
) -> None:
    not_positive = predictions <= 0
    if not not_positive.any():
        return
    index = np.unravel_index(not_positive.argmax(), predictions.shape)
    subject = "A model" if model_name is None else f"Model '{model_name}'"
    message = f"{subject} predicted {predictions[index]:.7g}, which has no logarithm"
    row = None if row_at is None else row_at(int(index[0]))
    if row is not None:
        message += f", for the row: {_describe(row)}"
    error = ModelError(
        f"{message}. The log scale needs a prediction above 0 for every row, and for every mix of rows' values. "
        "Use scale: prediction, or a model with a log link.",
        ("output", "scale"),
    )
    error.row = row
    raise error


def _describe(row: pd.DataFrame) -> str:
    cells = {name: json_value(column.iloc[0]) for name, column in row.items()}
    shown = [f"{name} = {'missing' if cell is None else repr(cell)}" for name, cell in cells.items()]
    if len(shown) > _SHOWN_VALUES:
        shown[_SHOWN_VALUES:] = ["..."]
    return ", ".join(shown)
