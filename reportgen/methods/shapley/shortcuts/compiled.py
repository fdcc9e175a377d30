"""What the compiled passes over trees share."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from reportgen.arrays import Bools

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, nogil=True)(function))
    except RuntimeError:  # numba found no folder that it may write to
        return cast(Function, numba.njit(nogil=True)(function))


@compiled
def is_below(value: float, threshold: float, missing_left: bool) -> Any:
    """Free of branches. Only NaN differs from itself."""
    return (value <= threshold) | (missing_left & (value != value))


@compiled
def goes_left(node: Any, left_levels: Bools, value: float) -> Any:
    if node.levels == 0 or np.isnan(value):
        return is_below(value, node.threshold, node.missing_left)
    code = int(value) if -1 < value < node.levels else node.levels
    return left_levels[node.first_level + code]


@compiled
def span(first: int, last: int) -> range:
    """Unsigned, which spares every look-up a test for a negative index."""
    return range(np.uintp(first), np.uintp(last))
