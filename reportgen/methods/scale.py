"""The scale on which a prediction is explained."""

import numpy as np

from reportgen.arrays import Floats
from reportgen.results.bounds import log_odds_bound
from reportgen.spec.schema import Scale

# Probabilities of 0 and 1 have infinite log-odds, so all are held this far from either end.
CLIP = 1e-9
MAX_LOG_ODDS = log_odds_bound(CLIP)


def on_scale(predictions: Floats, scale: Scale) -> Floats:
    if scale == "prediction":
        return predictions
    with np.errstate(divide="ignore"):
        probabilities = np.clip(predictions, 0, 1)
        log_odds: Floats = np.log(probabilities) - np.log1p(-probabilities)
    return np.clip(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS)


def is_clipped(values: Floats, scale: Scale) -> bool:
    """Whether any of these values, already on the scale, stands at the clipping bound."""
    return scale == "log-odds" and bool((np.abs(values) >= MAX_LOG_ODDS).any())
