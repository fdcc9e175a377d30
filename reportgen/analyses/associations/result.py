"""The records of how features move together."""

from reportgen.results.base import FeatureValue, Record, Unitless, Wording


class Association(Record):
    features: tuple[str, str]
    measure: Wording
    strength: Unitless


class Evidence(Record):
    """Binned counts of the data around the most serious implausible profile."""

    instance: str
    feature: str
    partner: str
    bins: tuple[list[FeatureValue], list[FeatureValue]]
    """For the feature and its partner: bin edges, or levels."""
    counts: list[list[int]]
    """A cell with under five rows holds 0."""


MIN_ROWS = 25  # with fewer, no association is measured
