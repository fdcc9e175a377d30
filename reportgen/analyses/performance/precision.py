"""One precision for a column of estimates, so that their decimal points align."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from reportgen.results.estimates import Estimate
from reportgen.results.numbers import magnitude

_MOST_DECIMALS = 12
_MOST_EXTRA_DECIMALS = 2


@dataclass(frozen=True)
class Precision:
    decimals: int

    @classmethod
    def of(cls, column: Iterable[Estimate | float]) -> Self:
        """Three digits of the largest number, and up to two more if the narrowest interval would not show."""
        entries = list(column)
        largest = max((abs(entry.value if isinstance(entry, Estimate) else entry) for entry in entries), default=0)
        decimals = 2 - magnitude(largest)
        widths = [entry.high - entry.low for entry in entries if isinstance(entry, Estimate)]
        if narrowest := min(filter(None, widths), default=0):
            decimals = min(max(decimals, -magnitude(narrowest / 2)), decimals + _MOST_EXTRA_DECIMALS)
        return cls(min(max(decimals, 0), _MOST_DECIMALS))

    def apart_from(self, limit: float, values: Iterable[float]) -> "Precision":
        """With enough decimals that each value is printed on its own side of the limit."""
        decimals = self.decimals
        for value in values:
            while decimals < _MOST_DECIMALS and value != limit and round(value, decimals) == round(limit, decimals):
                decimals += 1
        return Precision(decimals)

    def text(self, value: float, *, signed: bool = False) -> str:
        if not round(value, self.decimals):
            return f"{0:.{self.decimals}f}"
        return f"{value:{'+' if signed else ''},.{self.decimals}f}".replace("-", "−")

    def interval(self, estimate: Estimate, *, signed: bool = False) -> str:
        return f"{self.text(estimate.low, signed=signed)} to {self.text(estimate.high, signed=signed)}"

    def with_interval(self, estimate: Estimate, *, signed: bool = False) -> str:
        return f"{self.text(estimate.value, signed=signed)} ({self.interval(estimate, signed=signed)})"


def with_interval(estimate: Estimate, *, signed: bool = False) -> str:
    """For a sentence, with enough decimals to see on which side of 0 a signed interval ends."""
    precision = Precision.of([estimate, estimate.low, estimate.high])
    if signed and not estimate.covers(0):
        precision = precision.apart_from(0, [estimate.low, estimate.high])
    return precision.with_interval(estimate, signed=signed)
