"""How finely a column of numbers was rounded when it was recorded."""

import numpy as np

from reportgen.arrays import Floats

_MOST_DIGITS = 15
_FLOAT32 = float(np.finfo(np.float32).eps)


def decimal_places(values: Floats) -> int | None:
    """The fewest decimals that write all these finite values: −2 for whole hundreds, None for full precision."""
    largest = np.abs(values).max(initial=0)
    if not largest:
        return 0
    coarsest = -int(np.floor(np.log10(largest)))
    for places in range(min(coarsest, 0), coarsest + _MOST_DIGITS - 2):
        if _are_whole(values * 10.0**places):
            return places
    return None


def rounding_margins(values: Floats) -> Floats:
    """For each value, how far it may lie from the number that it was rounded from.

    The column may have been written with fixed decimals, with fixed significant digits, or from single precision.
    """
    margins = _FLOAT32 * np.abs(values)
    places = decimal_places(values)
    if places is not None:
        margins = margins + 0.5 * 10.0**-places
    nonzero = values != 0
    leading = 10.0 ** np.floor(np.log10(np.abs(values[nonzero])))
    mantissa_places = decimal_places(values[nonzero] / leading)
    if mantissa_places is not None:
        margins[nonzero] = np.maximum(margins[nonzero], 0.5 * leading * 10.0**-mantissa_places)
    return margins


def _are_whole(values: Floats) -> bool:
    return bool((np.abs(values - np.round(values)) <= 1e-15 * np.abs(values)).all())
