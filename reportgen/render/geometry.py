"""From stored values to positions, for sparklines and figures alike."""

import datetime
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from reportgen.results.base import Value

_EPOCH = datetime.datetime(1970, 1, 1)

Point = tuple[float, float]


def position(value: Value) -> float:
    """A number as itself, and a date as days since 1970."""
    if isinstance(value, str):
        return (datetime.datetime.fromisoformat(value).replace(tzinfo=None) - _EPOCH) / datetime.timedelta(days=1)
    return float(value or 0)


def date_at(days: float) -> datetime.datetime:
    return _EPOCH + datetime.timedelta(days=days)


@dataclass(frozen=True)
class Span:
    low: float
    high: float

    @classmethod
    def of(cls, values: Iterable[float]) -> "Span":
        """Never empty, so that a flat line is drawn in the middle rather than its rounding error magnified."""
        every = list(values) or [0.0]
        low, high = min(every), max(every)
        if high - low > 1e-9 * max(abs(low), abs(high)):
            return cls(low, high)
        reach = abs(low) / 10 or 1.0
        return cls(low - reach, high + reach)

    @property
    def size(self) -> float:
        return self.high - self.low

    def padded(self, share: float) -> "Span":
        return Span(self.low - share * self.size, self.high + share * self.size)

    def place(self, value: float, start: float, end: float) -> float:
        return start + (value - self.low) / self.size * (end - start)


def stretches(points: Sequence[Point], plausible: Sequence[bool | None]) -> Iterator[tuple[bool, list[Point]]]:
    """A line in runs that can and cannot be believed. Runs meet halfway between grid points."""
    joints = [*points[:1], *(((a[0] + b[0]) / 2, (a[1] + b[1]) / 2) for a, b in pairwise(points)), *points[-1:]]
    for believed, run in groupby(range(len(points)), key=lambda point: plausible[point] is not False):
        first, *rest = run
        last = rest[-1] if rest else first
        yield believed, [joints[first], *points[first : last + 1], joints[last + 1]]
