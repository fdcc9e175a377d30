"""What is stored of the pairs. Every size is on the result's `scale`."""

from typing import Literal

from reportgen.results.base import FeatureValue, Prediction, Record, Unitless
from reportgen.results.estimates import Estimate, PredictionEstimate

LEAST_ROWS = 20
LEAST_CELL_ROWS = 5

Obstacle = Literal["few rows", "one feature", "constant prediction", "unrepeatable", "budget"]
Route = Literal["linear terms", "tree patterns", "every row", "sampled"]


class Pair(Record):
    features: tuple[str, str]
    """Two players: features, or groups of them."""
    strength: Prediction
    """The standard deviation over the rows of the pair's joint effect less its two separate effects."""
    low: Prediction
    high: Prediction
    """With `low`, a 95% interval for the strength."""
    h2: Unitless | None
    """Friedman's H²: the squared strength over the joint effect's variance. Null if that cannot be told from 0."""
    h2_low: Unitless | None
    h2_high: Unitless | None

    @property
    def estimate(self) -> PredictionEstimate:
        return PredictionEstimate(value=self.strength, low=self.low, high=self.high)


class Interaction(PredictionEstimate):
    """The whole Shapley interaction index of a pair, for an instance against the reference."""

    instance: str
    features: tuple[str, str]


class Bin(Record):
    """Some of a feature's values."""

    kind: Literal["value", "range", "other"]
    value: FeatureValue = None
    """Of the first kind; null is a missing value."""
    above: FeatureValue = None
    up_to: FeatureValue = None
    """With `above`, the ends of a range; null is an open end."""


class PairSurface(Record):
    features: tuple[str, str]
    bins: tuple[list[Bin], list[Bin]]
    cells: list[list[PredictionEstimate | None]]
    """By the first feature's bin, then the second's: the rows' mean interaction. Null where there are too few."""


class Measured(Record):
    """The model as a whole."""

    route: Route | None = None
    """All but `sampled` are exact."""
    obstacle: Obstacle | None = None
    """Why there are no numbers."""
    share: Estimate | None = None
    """The variance of the prediction less the sum of its single effects, over that of the prediction."""
    pairs: list[Pair] = []
    """The strongest first, and at most 105."""
    screened: bool = False
    """Whether only the pairs among the 15 players that interact most were measured."""
    saturated: bool = False
    """Whether some probability was too near 0 or 1 to be taken back through the link."""
    surface: PairSurface | None = None


class Indices(Record):
    interactions: list[Interaction]


def is_clear(estimate: Estimate) -> bool:
    return not estimate.covers(0)
