"""How finely a column of numbers was rounded when it was recorded."""

import numpy as np

from reportgen.arrays import Floats

_MOST_DIGITS = 15
_CLEARLY_ROUND = 0.13  # of the last place
_TELLING_ZEROS = 4
_FLOAT32 = float(np.finfo(np.float32).eps)


def decimal_places(values: Floats) -> int | None:
    """The fewest decimals that write all these finite values: −2 for whole hundreds, None for full precision.

    They may have been stored in single precision after rounding, or subtracted from another round number.
    """
    largest = np.abs(values).max(initial=0)
    if not largest:
        return 0
    coarsest = -int(np.floor(np.log10(largest)))
    for places in range(min(coarsest, 0), coarsest + _MOST_DIGITS - 2):
        scaled, size = values * 10.0**places, largest * 10.0**places
        # Where single precision blurs the last place, any number would seem to be round.
        noise = _FLOAT32 * size if _FLOAT32 * size < _CLEARLY_ROUND else 1e-15 * size
        is_blurred_to_zero = (np.round(scaled) == 0) & (values != 0)
        if (np.abs(scaled - np.round(scaled)) <= noise).all() and not is_blurred_to_zero.any():
            return places
    return None


def rounding_margins(values: Floats) -> Floats:
    """For each value, how far it may lie from the number that it was rounded from.

    The column may have been written with fixed decimals, with fixed significant digits, or from single precision.
    """
    places = decimal_places(values)
    half_steps = np.full(len(values), 0.0 if places is None else 0.5 * 10.0**-places)
    nonzero = values != 0
    leading = 10.0 ** np.floor(np.log10(np.abs(values[nonzero])) + _FLOAT32)
    mantissa_places = decimal_places(values[nonzero] / leading)
    if mantissa_places is not None:
        by_digits = half_steps.copy()
        by_digits[nonzero] = np.maximum(half_steps[nonzero], 0.5 * leading * 10.0**-mantissa_places)
        if places is None or _trailing_zeros(values, by_digits / half_steps) >= _TELLING_ZEROS:
            half_steps = by_digits
    margins: Floats = half_steps + _FLOAT32 * np.abs(values)
    return margins


def _trailing_zeros(values: Floats, coarser_by: Floats) -> int:
    """How many zeros at the ends of distinct values would be chance if the decimals were fixed, as in one 1.00."""
    _, firsts = np.unique(values, return_index=True)
    return round(float(np.log10(coarser_by[firsts]).sum()))
