"""The record of what a monotone check found."""

from typing import Literal

from reportgen.results.base import Exact, FeatureValue, Prediction, Record


class Violation(Record):
    size: Prediction
    instance: str | None
    row: int | None
    values: tuple[FeatureValue, FeatureValue]
    predictions: tuple[Prediction, Prediction]
    id: str | None = None
    plausible: bool | None = None
    """Whether both values are plausible for the row. It is false only if no violation's are."""

    @property
    def weight(self) -> tuple[bool, float]:
        """For choosing the worst: a plausible one first, and then the largest."""
        return self.plausible is not False, self.size


class Monotonicity(Record):
    model: str
    feature: str
    direction: Literal["increasing", "decreasing"]
    tolerance: Exact = 0.0
    rows: int
    """Those tried, with the instances."""
    points: int
    violating_rows: int
    worst: Violation | None
    unsampled_rows: int = 0
    """Rows of the data that were left out to save time."""
    refused_rows: int = 0
    """Rows of the data for which the model gives no prediction."""
    fine_rows: int = 0
    fine_points: int = 0
    """Some of the rows were also tried at this many values."""
