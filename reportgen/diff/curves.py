"""Changes in an instance's profiles, and in the curves and surfaces that comparisons draw."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from reportgen.diff.changes import NOISE_ERRORS, Change, ReportPair, move_text, value_text
from reportgen.results.base import Value
from reportgen.results.charts import Surface
from reportgen.results.numbers import listing
from reportgen.results.profiles import Curve, Line

if TYPE_CHECKING:
    from reportgen.analyses.charted import Charted

_ERRORS_IN_INTERVAL = 3.92  # standard errors from one end of a 95% interval to the other


def widest_move(before: Line, after: Line, allowed: float, pair: ReportPair) -> tuple[float, str] | None:
    """The largest move at a grid point of both lines that is beyond `allowed` and the noise: its size and its text."""
    earlier = {value: point for point, value in enumerate(before.grid)}
    moves = []
    for point, value in enumerate(after.grid):
        if value in earlier:
            old, new = before.predictions[earlier[value]], after.predictions[point]
            noise = NOISE_ERRORS * math.hypot(_error(before, earlier[value]), _error(after, point))
            if abs(new - old) > max(allowed, noise):
                moves.append((value, old, new))
    if not moves:
        return None
    value, old, new = max(moves, key=lambda move: abs(move[2] - move[1]))
    return abs(new - old), f"{pair.say.feature(after.feature)} at {value_text(value)} ({pair.level_move(old, new)})"


def _error(line: Line, point: int) -> float:
    if isinstance(line, Curve) and line.low and line.high:
        return (line.high[point] - line.low[point]) / _ERRORS_IN_INTERVAL
    return 0.0


def curve_changes(old: "Charted", new: "Charted", pair: ReportPair) -> Iterator[Change]:
    """Of the curves that are not an instance's own profile, which is compared anyway; or else of the surface."""
    allowed = max(pair.tolerance, pair.rounding.absolute)
    if old.surface and new.surface and not new.curves:
        texts = _surface_moves(old.surface, new.surface, allowed)
    else:
        texts = _curve_moves(old, new, pair, allowed)
    if texts:
        yield Change("Comparisons", f"{pair.comparison_name(new)}: {listing(texts, 3)}{pair.scale_suffix}")


def _curve_moves(old: "Charted", new: "Charted", pair: ReportPair, allowed: float) -> list[str]:
    """Each curve's largest move, the largest first."""
    earlier = {(curve.label, curve.feature): curve for curve in old.curves}
    moves = []
    for curve in new.curves:
        before = earlier.get((curve.label, curve.feature))
        if before is None or _is_own_profile(curve, pair):
            continue
        move = widest_move(before, curve, allowed, pair)
        if move:
            size, text = move
            moves.append((size, f"{text} on the curve “{curve.label}”"))
    return [text for _, text in sorted(moves, reverse=True)]


def _surface_moves(before: Surface, after: Surface, allowed: float) -> list[str]:
    """The largest move at a grid point of both surfaces, if it is beyond `allowed`."""
    old, new = _by_grid_point(before), _by_grid_point(after)
    moved = [point for point in new if point in old and abs(new[point] - old[point]) > allowed]
    if not moved:
        return []
    point = max(moved, key=lambda point: abs(new[point] - old[point]))
    where = " and ".join(f"{name} at {value_text(value)}" for name, value in zip(after.features, point, strict=True))
    return [f"{where} ({move_text(old[point], new[point])})"]


def _by_grid_point(surface: Surface) -> dict[tuple[Value, Value], float]:
    return {
        (first, second): prediction
        for first, row in zip(surface.grids[0], surface.predictions, strict=True)
        for second, prediction in zip(surface.grids[1], row, strict=True)
    }


def _is_own_profile(curve: Curve, pair: ReportPair) -> bool:
    if curve.instance is None or curve.own is None:
        return False
    profile = pair.new.profiles_of[curve.model, curve.instance].get(curve.feature)
    return profile is not None and profile.output == curve.output
