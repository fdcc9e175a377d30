"""How far a feature's effect moved between two reports."""

import math

from reportgen.analyses.ale.records import AleCurve, Effect
from reportgen.diff.changes import NOISE_ERRORS, ReportPair, value_text

_ERRORS_IN_HALF_WIDTH = 1.96


def widest_move(old: AleCurve, new: AleCurve, pair: ReportPair) -> tuple[float, str] | None:
    """The largest move beyond rounding and noise at a grid point of both curves: its size and its text.

    The centring depends on the rows that were drawn, so both curves are centred again over the points that they share.
    """
    shared = [value for value in new.grid if value in old.grid]
    old_points, new_points = [old.grid.index(value) for value in shared], [new.grid.index(value) for value in shared]
    shares = [new.shares[point] for point in new_points]
    if len(shared) < 2 or not sum(shares):
        return None
    # Steps between other neighbours measure another thing, whereas the partial dependence needs no order.
    is_comparable = new.ordered or old.grid == new.grid
    before, after = (old, new) if is_comparable else (old.dependence, new.dependence)
    old_values, old_errors = _centred(before, old_points, shares)
    new_values, new_errors = _centred(after, new_points, shares)
    same_rows = pair.same_draws and (old.grid, old.rows, old.shares) == (new.grid, new.rows, new.shares)

    moves = []
    for point, value in enumerate(shared):
        size = abs(new_values[point] - old_values[point])
        noise = 0.0 if same_rows else NOISE_ERRORS * math.hypot(old_errors[point], new_errors[point])
        if size > max(pair.tolerance, pair.rounding.absolute, noise):
            move = pair.contribution_move(old_values[point], new_values[point])
            name = "effect" if is_comparable else "mean profile"
            moves.append((size, f"{name} of {pair.say.feature(new.feature)} at {value_text(value)} ({move})"))
    return max(moves, default=None)


def _centred(effect: Effect, points: list[int], shares: list[float]) -> tuple[list[float], list[float]]:
    """The values at these points less their weighted mean, and standard errors that allow for that mean's."""
    values = [effect.predictions[point] for point in points]
    errors = [effect.half_widths[point] / _ERRORS_IN_HALF_WIDTH for point in points]
    centre = sum(share * value for share, value in zip(shares, values, strict=True)) / sum(shares)
    centre_error = sum(share * error for share, error in zip(shares, errors, strict=True)) / sum(shares)
    return [value - centre for value in values], [math.hypot(error, centre_error) for error in errors]
