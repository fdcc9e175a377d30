"""A number with its 95% interval."""

from collections.abc import Iterable
from typing import Self

from reportgen.results.base import Prediction, Record, Unitless

_ERRORS_IN_INTERVAL = 3.92  # standard errors from one end of a 95% interval to the other


class Estimate(Record):
    """Of a share, a ratio or a score."""

    value: Unitless
    low: Unitless
    high: Unitless

    @classmethod
    def of(cls, interval: Iterable[float]) -> Self:
        value, low, high = interval
        return cls(value=value, low=low, high=high)

    @property
    def standard_error(self) -> float:
        return (self.high - self.low) / _ERRORS_IN_INTERVAL

    def covers(self, value: float) -> bool:
        return self.low <= value <= self.high


class PredictionEstimate(Estimate):
    """In the prediction's units."""

    value: Prediction
    low: Prediction
    high: Prediction
