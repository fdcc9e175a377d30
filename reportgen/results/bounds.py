"""How far rounding, clipping and sampling can carry a number. The engines and the pages must agree on these."""

import math
from typing import Any


def rounding_error(precision: float, size: float) -> float:
    """What rounding can do to a model's output of this size, summed over many trees or terms."""
    return max(32 * precision, 1e-12) * size


def log_odds_bound(clip: float) -> float:
    """The log-odds of a probability that is held `clip` away from 1."""
    return math.log1p(-clip) - math.log(clip)


def t_95(degrees_of_freedom: Any) -> Any:
    """Standard errors in half a 95% interval, by Student's t; for a number or an array."""
    # Slow to import, and a report of exact values is drawn without them.
    import numpy as np
    from scipy.special import stdtrit

    return stdtrit(np.maximum(degrees_of_freedom, 1), 0.975)
