"""Colours, pens and typefaces, and the way from stored values to positions, for marks and figures alike.

The colours are safe for colour-blind readers and tell apart in grey.
"""

import datetime
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from reportgen.schema.base import Value

_EPOCH = datetime.datetime(1970, 1, 1)
_EXTREME_SHARE = 0.01  # of the values, at each end
_FEWEST_TO_TRIM = 20

INK = "#1c2430"
MUTED = "#59626e"
RULE = "#d5d9de"
ACCENT = "#1d4f80"
RAISES = "#de8a2f"
LOWERS = ACCENT
IMPLAUSIBLE = "#a9aeb5"
SHADE = "#eeeff1"
DATA = "#b9c6d4"
PAD = 4.0  # points of room around a plot and between its labels
FONT = "Source Sans 3"
FONT_WEIGHTS = {"Regular": 400, "Semibold": 600}


def font_file(weight: str, ending: str = "ttf") -> Path:
    return Path(str(resources.files("reportgen.templates") / "fonts" / f"SourceSans3-{weight}.{ending}"))


@dataclass(frozen=True)
class Pen:
    colour: str
    dashes: tuple[float, ...] = ()  # in line widths
    marker: str = "o"
    width: float = 1.5


PENS = (
    Pen(ACCENT),
    Pen("#d97706", (4, 1.5), "s"),
    Pen("#a8467f", (1, 1.2), "^"),
    Pen("#3d9fd1", (5, 1.2, 1, 1.2), "D"),
    Pen("#6b5b1e", (2.2, 2.2), "v"),
    Pen("#0f8a78", (8, 1.5), "P"),
)
MEAN_PEN = Pen(INK, marker="_", width=2.4)
Point = tuple[float, float]


def position(value: Value) -> float:
    """A number as itself, and a date as days since 1970."""
    if isinstance(value, str):
        return (datetime.datetime.fromisoformat(value).replace(tzinfo=None) - _EPOCH) / datetime.timedelta(days=1)
    return float(value or 0)


def date_at(days: float) -> datetime.datetime:
    """The inverse of `position`, in UTC. An axis may run a little past the calendar, and then gets its end."""
    within = min(max(days, position("0001-01-01")), position("9999-12-31"))
    return (_EPOCH + datetime.timedelta(days=within)).replace(tzinfo=datetime.UTC)


class Span(NamedTuple):
    low: float
    high: float

    @classmethod
    def of(cls, values: Iterable[float]) -> "Span":
        """Never empty, so that a flat line is drawn in the middle rather than its rounding error magnified."""
        numbers = list(values) or [0.0]
        low, high = min(numbers), max(numbers)
        if high - low > 1e-9 * max(abs(low), abs(high)):
            return cls(low, high)
        margin = abs(low) / 10 or 1.0
        return cls(low - margin, high + margin)

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    @property
    def size(self) -> float:
        return self.high - self.low

    def padded(self, share: float) -> "Span":
        return Span(self.low - share * self.size, self.high + share * self.size)

    def place(self, value: float, start: float, end: float) -> float:
        """Where the value lies on a line that runs from `start`, at `low`, to `end`, at `high`."""
        return start + (value - self.low) / self.size * (end - start)


def span_without_extremes(crowds: Iterable[Sequence[float]], kept: Sequence[float]) -> Span:
    """The span of all values, less any few of a crowd that lie more than twice the others' width beyond them.

    Such values would flatten the rest. Those in `kept` are always within it.
    """
    every, inner = list(kept), list(kept)
    for crowd in crowds:
        ascending = sorted(crowd)
        few = math.ceil(_EXTREME_SHARE * len(crowd)) if len(crowd) >= _FEWEST_TO_TRIM else 0
        every += ascending
        inner += ascending[few : len(crowd) - few]
    if max(inner) == min(inner):
        return Span.of(every)
    reach = Span.of(inner).padded(2)
    return Span.of(value for value in every if reach.holds(value))


def stretches(
    points: Sequence[Point], plausible: Sequence[bool | None], gaps: Sequence[int] = ()
) -> Iterator[tuple[bool, list[Point]]]:
    """A line in runs, each with whether it is plausible. Runs meet halfway between grid points, but not in `gaps`."""
    for first, last in _pieces(len(points), gaps):
        piece, flags = points[first:last], plausible[first:last]
        midpoints = [((x0 + x1) / 2, (y0 + y1) / 2) for (x0, y0), (x1, y1) in pairwise(piece)]
        joints, start = [*piece[:1], *midpoints, *piece[-1:]], 0
        for is_plausible, run in groupby(flag is not False for flag in flags):
            stop = start + len(list(run))
            yield is_plausible, [joints[start], *piece[start:stop], joints[stop]]
            start = stop


def unjoined(count: int, joined: int, gaps: Sequence[int]) -> list[int]:
    """Which of `count` points need a dot: those after the `joined` first, and those that no line reaches."""
    return [*(first for first, last in _pieces(joined, gaps) if last - first == 1), *range(joined, count)]


def _pieces(count: int, gaps: Sequence[int]) -> Iterator[tuple[int, int]]:
    return pairwise([0, *(gap for gap in gaps if gap < count), count])
