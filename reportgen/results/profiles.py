"""Predictions along one feature."""

from reportgen.results.base import FeatureValue, Prediction, Record, Unitless


class Line(Record):
    model: str
    instance: str | None
    output: str
    feature: str
    grid: list[FeatureValue]
    """Ascending, or every level; a missing point comes last."""
    predictions: list[Prediction]
    plausible: list[bool | None]
    """Null where the data are too few to judge."""
    own: int | None
    """The position of the instance's own value in the grid."""


class Profile(Line):
    instance: str
    own: int
    sensitivity: Prediction
    """The mean distance from the prediction, weighted by where the data lie."""
    implausible_share: Unitless
    """The share of data rows whose value would be implausible for this instance."""
    implausible_swing: Prediction
    """How far the implausible points reach beyond the predictions at the plausible ones."""
    plausible_range: tuple[FeatureValue, FeatureValue] | None
    """The plausible values' ends, where a quarter or more of the data lie outside them."""

    @property
    def strays(self) -> bool:
        """Whether the other features rule out much more than the rare values at the column's ends."""
        return self.implausible_share >= 0.25


class Curve(Line):
    label: str
    low: list[Prediction] | None = None
    high: list[Prediction] | None = None
    """With `low`, a 95% interval for a mean over sampled rows."""
    rows: int | None = None
    """How many rows a mean stands for."""
    members: list[list[Prediction]] = []
    """Each is the mean curve of a small set of sampled rows whose curves are alike."""
    members_plausible: list[list[bool | None]] = []
    """For at least half of each set."""
    member_rows: int = 1
    """The fewest rows in a set."""
