"""The record of a derived column."""

from reportgen.results.base import FeatureValue, Record, Wording


class Derived(Record):
    name: str
    label: str
    unit: str | None = None
    missing_label: str | None = None
    formula: str
    sources: list[str]
    """The ordinary columns that it comes from, through any other derived ones."""
    rounded_to: Wording | None = None
    """How its results are rounded, to match the data."""
    values: dict[str, FeatureValue] = {}
    """By instance; empty unless all its sources are features."""
