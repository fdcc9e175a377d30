"""The record of what a monotone check found."""

from typing import Literal

from reportgen.results.base import (
    FeatureValue,
    Prediction,
    Record,
)


class Violation(Record):
    size: Prediction
    instance: str | None
    row: int | None
    values: tuple[FeatureValue, FeatureValue]
    predictions: tuple[Prediction, Prediction]


class Monotonicity(Record):
    model: str
    feature: str
    direction: Literal["increasing", "decreasing"]
    rows: int
    points: int
    violating_rows: int
    worst: Violation | None
