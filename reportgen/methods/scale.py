"""The scales on which a prediction is explained, and what rounding and clipping do on each."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from reportgen.core.arrays import Bools, Floats
from reportgen.core.errors import ModelError
from reportgen.models.model import Model, row_as_text
from reportgen.schema.base import log_odds_bound, rounding_error
from reportgen.schema.records import LinkScale
from reportgen.schema.spec import Scale

# Probabilities of 0 and 1 have infinite log-odds, so all are held this far from either end.
CLIP = 1e-9
MAX_LOG_ODDS = log_odds_bound(CLIP)
_SCALE_OF_LINK: dict[str | None, LinkScale] = {
    "identity": "prediction",
    "log": "log",
    "logit": "log-odds",
    "probit": "probit",
    "cloglog": "complementary log-log",
}

_MOST_DIGITS = 15
_CLEARLY_ROUND = 0.13  # of the last place
_TELLING_ZEROS = 4
_FLOAT32 = float(np.finfo(np.float32).eps)

_RowAt = Callable[[int], pd.DataFrame] | None  # gives the one-row frame behind a position on the first axis


def on_scale(predictions: Floats, scale: Scale, *, model_name: str | None = None, row_at: _RowAt = None) -> Floats:
    """f, log(f / (1 − f)) or log f, in the shape of `predictions`.

    On the log scale a prediction of 0 or less raises a `ModelError`. It names the model and the row if it can.
    """
    if scale == "prediction":
        return predictions
    if scale == "log-odds":
        probabilities = np.clip(predictions, 0, 1)
        with np.errstate(divide="ignore"):
            log_odds: Floats = np.log(probabilities) - np.log1p(-probabilities)
        return np.clip(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS)
    not_positive = np.atleast_1d(predictions <= 0)
    if not not_positive.any():
        return np.log(predictions)
    row = None if row_at is None else row_at(int(not_positive.nonzero()[0][0]))
    subject = "A model" if model_name is None else f"Model '{model_name}'"
    where = "" if row is None else f", for the row: {row_as_text(row)}"
    error = ModelError(
        f"{subject} predicted {np.ravel(predictions)[not_positive.argmax()]:.7g}, which has no logarithm{where}. "
        "The log scale needs a prediction above 0 for every row, and for every mix of rows' values. "
        "Use scale: prediction, or a model with a log link.",
        ("output", "scale"),
    )
    error.row = row
    raise error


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
    return 4 * precision * np.exp(np.minimum(np.abs(predictions), MAX_LOG_ODDS))


def decimal_places(values: Floats) -> int | None:
    """The fewest decimals that write all these finite values: −2 for whole hundreds, None for full precision.

    They may have been stored in single precision after rounding, or subtracted from another round number.
    """
    largest = np.abs(values).max(initial=0)
    if not largest:
        return 0
    coarsest = -int(np.floor(np.log10(largest)))
    for places in range(min(coarsest, 0), coarsest + _MOST_DIGITS - 2):
        scaled, size = values * 10.0**places, largest * 10.0**places
        # Where single precision blurs the last place, any number would seem to be round.
        noise = _FLOAT32 * size if _FLOAT32 * size < _CLEARLY_ROUND else 1e-15 * size
        is_blurred_to_zero = (np.round(scaled) == 0) & (values != 0)
        if (np.abs(scaled - np.round(scaled)) <= noise).all() and not is_blurred_to_zero.any():
            return places
    return None


def rounding_margins(values: Floats) -> Floats:
    """For each value, how far it may lie from the number that it was rounded from.

    The column may have been written with fixed decimals, with fixed significant digits, or from single precision.
    """
    places = decimal_places(values)
    half_steps = np.full(len(values), 0.0 if places is None else 0.5 * 10.0**-places)
    nonzero = values != 0
    leading = 10.0 ** np.floor(np.log10(np.abs(values[nonzero])) + _FLOAT32)
    mantissa_places = decimal_places(values[nonzero] / leading)
    if mantissa_places is not None:
        by_digits = half_steps.copy()
        by_digits[nonzero] = np.maximum(half_steps[nonzero], 0.5 * leading * 10.0**-mantissa_places)
        # If the decimals were fixed, the zeros at the ends of distinct values would be chance, as in one 1.00.
        _, firsts = np.unique(values, return_index=True)
        if places is None or round(float(np.log10(by_digits[firsts] / half_steps[firsts]).sum())) >= _TELLING_ZEROS:
            half_steps = by_digits
    return np.asarray(half_steps + _FLOAT32 * np.abs(values))
