"""How a model's margins, which are sums, become its predictions. In the terms of a GLM these are inverse links."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from reportgen.arrays import Floats


@dataclass(frozen=True)
class Link:
    """A slope is set where the prediction, on that scale, is a straight line in the margin."""

    apply: Callable[[Floats], Floats]  # margins first, then any axes; the shape is kept
    slope: float | None = None
    log_odds_slope: float | None = None
    log_slope: float | None = None


def _expit(slope: float, margins: Floats) -> Floats:
    """1 / (1 + exp(−slope × margins)), in place after the first step, as the arrays can be large."""
    values = -slope * margins
    with np.errstate(over="ignore"):
        np.exp(values, out=values)
    values += 1
    return np.reciprocal(values, out=values)


def _normalise(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum(axis=0)
    return shares


def _softmax(margins: Floats) -> Floats:
    return _normalise(np.exp(margins - margins.max(axis=0)))


def _one_versus_rest(margins: Floats) -> Floats:
    return _normalise(_expit(1.0, margins))


def sigmoid(slope: float = 1.0) -> Link:
    return Link(partial(_expit, slope), log_odds_slope=slope)


IDENTITY = Link(np.asarray, slope=1.0)
EXP = Link(np.exp, log_slope=1.0)
SOFTMAX = Link(_softmax)
ONE_VERSUS_REST = Link(_one_versus_rest)
