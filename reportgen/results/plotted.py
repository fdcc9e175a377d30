"""One number that a figure draws, in the shape that every figure's CSV shares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypedDict

from reportgen.results.base import Value


@dataclass(frozen=True, kw_only=True)
class Plotted:
    quantity: str  # what `value` is
    value: float
    low: float | None = None
    high: float | None = None
    series: str = ""  # the curve, column or group
    feature: str | None = None
    at: Value = None
    up_to: Value = None  # for a bin, which starts at `at`
    second_feature: str | None = None
    second_at: Value = None
    second_up_to: Value = None
    plausible: bool | None = None


class _Estimated(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


class Bounded(TypedDict):
    value: float
    low: float
    high: float


def bounded(estimate: _Estimated, shown: Callable[[float], float] = float) -> Bounded:
    """An estimate as arguments of `Plotted`. `shown` turns a stored number into the one on the page."""
    return {"value": shown(estimate.value), "low": shown(estimate.low), "high": shown(estimate.high)}
