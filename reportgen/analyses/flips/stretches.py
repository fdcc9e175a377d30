"""Picks, among the values tried along a number or a date, the stretch that a flip reports."""

from dataclasses import dataclass

import numpy as np

from reportgen.analyses.flips.result import Extent
from reportgen.arrays import Bools, Floats

# A stretch with ends that holds less than this share of the data's rows is narrow.
_WIDE_SHARE = 0.25
# Rounding may move an end by at most this share of the range searched.
_MOST_ROUNDING = 0.02


@dataclass(frozen=True)
class Stretch:
    """Consecutive points that all change the decision, by their positions among the points tried."""

    first: int
    last: int
    nearest: int
    extent: Extent


def best_stretch(points: Floats, flipped: Bools, allowed: Bools, start: float, data: Floats) -> Stretch | None:
    """The stretch nearest to `start` that is open-ended or wide; failing that, the nearest narrow one.

    `points` ascend, and `flipped` and `allowed` have an entry for each. `data` are the column's values, ascending.
    """
    edges = np.flatnonzero(np.diff(flipped & allowed, prepend=False, append=False))
    stretches = []
    for first, stop in zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True):
        nearest = first + int(np.abs(points[first:stop] - start).argmin())
        stretches.append(Stretch(first, stop - 1, nearest, _extent(flipped[:first], flipped[stop:])))

    def preference(stretch: Stretch) -> tuple[bool, float]:
        rows = np.searchsorted(data, points[stretch.last], "right") - np.searchsorted(data, points[stretch.first])
        narrow = stretch.extent == "between" and bool(rows < _WIDE_SHARE * len(data))
        return narrow, abs(points[stretch.nearest] - start)

    return min(stretches, key=preference, default=None)


def _extent(flipped_below: Bools, flipped_above: Bools) -> Extent:
    if flipped_below.all() and flipped_above.all():
        return "any"
    if flipped_above.all():
        return "or more"
    return "or less" if flipped_below.all() else "between"


def rounded_ends(stretch: Stretch, points: Floats, round_points: Bools) -> tuple[int, int]:
    """The positions of the outermost round points in the stretch. An end that has none close by stays as it is."""
    first, last = stretch.first, stretch.last
    inside = first + np.flatnonzero(round_points[first : last + 1])
    if not len(inside):
        return first, last
    most = _MOST_ROUNDING * (points[-1] - points[0])
    low = inside[0] if points[inside[0]] - points[first] <= most else first
    high = inside[-1] if points[last] - points[inside[-1]] <= most else last
    return int(low), int(high)
