"""The record of a flip."""

from typing import Literal

from reportgen.results.base import FeatureValue, Prediction, Record

Extent = Literal["or more", "or less", "any", "between"]


class Flip(Record):
    model: str
    instance: str
    feature: str
    value: FeatureValue
    """The nearest plausible value that changes the decision, a lasting change first; null where none was found."""
    prediction: Prediction | None
    """At `value`, on the prediction scale."""
    judged: bool
    only_implausible: bool
    """The decision does change, but at no plausible value."""
    direction: Literal["up", "down"] | None = None
    """From the instance's value; null for a level, and where the instance has no value."""
    low: FeatureValue = None
    high: FeatureValue = None
    """With `low`, the plausible stretch over which the change holds, rounded inwards; null for a level."""
    extent: Extent | None = None
    """On which sides of the stretch the change also held at every value searched, plausible or not."""
    elsewhere: bool = False
    """Plausible values outside the stretch change the decision too."""
    nearer_implausible: bool = False
    """The change sets in nearer to the instance's value than the stretch does, but at implausible values."""
