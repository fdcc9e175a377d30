"""Thresholds as a person would write them."""

import math

from reportgen.results.numbers import magnitude

_DIGITS = 3
# The unit of rounding lies between these many steps of the search: a thousandth to a hundredth of the column's spread.
_FINEST_STEPS = 100
_COARSEST_STEPS = 1_000


def round_numbers_around(value: float, step: float) -> tuple[float, float]:
    """The nearest round numbers at or below and at or above a value: (42.1, 42.2) for 42.1151.

    They have three significant digits, or more where the column's spread, which `step` follows, is narrow.
    """
    unit = 10.0 ** (magnitude(value) - _DIGITS + 1) if value else 0.0
    unit = min(max(unit, _FINEST_STEPS * step), _COARSEST_STEPS * step)
    # Rounding and printing remove binary noise, as in 0.3 / 0.1 and 3 * 0.1.
    units = round(value / unit, 6)
    return float(f"{math.floor(units) * unit:.12g}"), float(f"{math.ceil(units) * unit:.12g}")


def is_round(value: float, step: float) -> bool:
    return value in round_numbers_around(value, step)
