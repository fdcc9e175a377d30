"""How far a model's own predictions may lie from the exact sums behind them."""

from typing import Any

import numpy as np

from reportgen.arrays import Floats
from reportgen.methods.scale import MAX_LOG_ODDS, Scale
from reportgen.results.bounds import rounding_error


def rounding_on_scale(precision: float, size: Any, scale: Scale) -> Any:
    """The rounding error on the scale, for a size or an array of them. A log near 0 still has its argument's."""
    return rounding_error(precision, size + 1 if scale == "log" else size)


def saturation_error(precision: float, predictions: Floats, scale: Scale) -> Floats:
    """In the shape of `predictions`. A probability near 1 keeps few digits of its log-odds, and at last none."""
    if scale != "log-odds":
        return np.zeros_like(predictions)
    errors: Floats = 4 * precision * np.exp(np.minimum(np.abs(predictions), MAX_LOG_ODDS))
    return errors
