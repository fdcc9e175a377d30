"""The record of a flip."""

from reportgen.results.base import (
    FeatureValue,
    Prediction,
    Record,
)


class Flip(Record):
    model: str
    instance: str
    feature: str
    value: FeatureValue
    """The nearest plausible value that changes the decision; null where none was found."""
    prediction: Prediction | None
    """On the prediction scale."""
    judged: bool
    only_implausible: bool
    """The decision does change, but at no plausible value."""
