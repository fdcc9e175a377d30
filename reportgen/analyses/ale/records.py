"""What is stored of each feature's effect."""

from typing import Literal

from reportgen.results.base import FeatureValue, Prediction, Record, Unitless

Obstacle = Literal["too few rows", "constant", "only feature"]


class Effect(Record):
    predictions: list[Prediction]
    """At each grid point, on the explained scale, and centred so that the mean over the rows is 0."""
    low: list[Prediction]
    high: list[Prediction]
    """With `low`, a 95% interval at each point."""
    size: Prediction
    """The root mean square of the curve, weighted by `shares`."""
    size_half_width: Prediction

    @property
    def half_widths(self) -> list[float]:
        return [(high - low) / 2 for low, high in zip(self.low, self.high, strict=True)]


class AleCurve(Effect):
    feature: str
    grid: list[FeatureValue]
    """The ascending edges of the bins, or the levels in the order in which the steps were taken."""
    ordered: bool
    """False where the levels have no order of their own, and stand by similarity."""
    shares: list[Unitless]
    """Of the rows' weight at each grid point."""
    rows: int
    """How many rows measured it; the partial dependence may have had fewer."""
    left_out: Unitless
    """The share of the weight with a missing number, a rare level or a value outside the feature's range."""
    dependence: Effect
    """The partial dependence on the same grid, centred likewise."""


class Omission(Record):
    """A feature that has no curve."""

    feature: str
    reason: Obstacle
