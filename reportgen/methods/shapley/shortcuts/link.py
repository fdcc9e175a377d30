"""How a model's margins, which are sums, become its predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from reportgen.arrays import Floats
from reportgen.methods.shapley.shortcuts.columnwise import is_elementwise, own_name


@dataclass(frozen=True)
class Link:
    apply: Callable[[Floats], Floats]  # margins first, then any axes; the shape is kept
    slope: float | None = None  # of the prediction against the margin, where that is a line
    log_odds_slope: float | None = None  # likewise, of the prediction's log-odds


def _expit(slope: float, margins: Floats) -> Floats:
    values = -slope * margins  # the rest is in place, as tables are large
    with np.errstate(over="ignore"):
        np.exp(values, out=values)
    values += 1
    return np.reciprocal(values, out=values)


def _normalised(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum(axis=0)
    return shares


def sigmoid(slope: float = 1.0) -> Link:
    return Link(partial(_expit, slope), log_odds_slope=slope)


IDENTITY = Link(np.asarray, slope=1.0)
EXP = Link(np.exp)
SOFTMAX = Link(lambda margins: _normalised(np.exp(margins - margins.max(axis=0))))
ONE_VERSUS_REST = Link(lambda margins: _normalised(_expit(1.0, margins)))


def of_loss(loss: Any) -> Link:
    """The link of one of scikit-learn's loss objects."""
    return {
        "IdentityLink": IDENTITY,
        "LogLink": EXP,
        "LogitLink": sigmoid(),
        "HalfLogitLink": sigmoid(2.0),
        "MultinomialLogit": SOFTMAX,
    }[type(loss.link).__name__]


def undoing(link: Link, target: Any) -> Link | None:
    """The link followed by the inverse of a target's transformer, if that works value by value."""
    name, stretch = own_name(target), None
    if name in ("MaxAbsScaler", "RobustScaler", "StandardScaler"):
        scales = target.scale_ is not None and getattr(target, "with_std", True)
        stretch = float(target.scale_[0]) if scales else 1.0
    elif name == "MinMaxScaler":
        stretch = 1 / float(target.scale_[0])
    elif name == "FunctionTransformer" and is_elementwise(target.inverse_func):
        stretch = 1.0 if target.inverse_func is None else None
    elif name not in ("PowerTransformer", "QuantileTransformer"):
        return None

    def apply(margins: Floats) -> Floats:
        return np.reshape(target.inverse_transform(link.apply(margins).reshape(-1, 1)), margins.shape)

    return Link(apply, link.slope * stretch if link.slope and stretch else None)
