"""How far rounding, clipping and sampling can carry a number. The engines and the pages must agree on these."""

import math


def rounding_error(precision: float, size: float) -> float:
    """What rounding can do to a model's output of this size, summed over many trees or terms."""
    return max(32 * precision, 1e-12) * size


def log_odds_bound(clip: float) -> float:
    """The log-odds of a probability that is held `clip` away from 1."""
    return math.log1p(-clip) - math.log(clip)
