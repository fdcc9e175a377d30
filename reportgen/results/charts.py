"""The data behind the charts that several comparisons share."""

from reportgen.results.base import FeatureValue, Prediction, Record, Unitless
from reportgen.results.explanations import Contribution


class LabelledAttribution(Record):
    """One column of contributions in a comparison."""

    label: str
    baseline: Prediction | None
    prediction: Prediction | None
    contributions: list[Contribution]


class Surface(Record):
    features: tuple[str, str]
    grids: tuple[list[FeatureValue], list[FeatureValue]]
    predictions: list[list[Prediction]]
    plausible: list[list[bool | None]]
    own: tuple[int, int]


class Swarm(Record):
    """A dot for each small set of rows that are alike in the feature's contribution and value: their means."""

    feature: str
    contributions: list[Prediction]
    ranks: list[Unitless | None]
    """Each value's quantile rank; null for a category, a group or a missing value."""
    dot_rows: int = 1
    """The fewest rows in a set."""
    rows: int | None = None
    """In all the sets; null where each dot is one row."""
