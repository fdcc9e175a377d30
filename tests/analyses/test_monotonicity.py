"""Moves the wrong way along a feature."""

import numpy as np
import pandas as pd
import pytest
from methods.shapley.games import model_of

from reportgen.analyses.monotonicity.compute import find_violations


def direction(function, rising):
    rows, grid = pd.DataFrame({"x": 0.0, "y": [0.0, 1, 2]}), pd.Series(np.arange(11.0))
    return find_violations(
        model_of(function, "xy"), rows, "x", grid, rising=rising, output="prediction", scale="prediction"
    )


@pytest.mark.parametrize("factor", [1, -1, 1e10, 1e-9])
def test_many_small_steps_the_wrong_way_make_one_violation(factor):
    result = direction(lambda x: factor * (x[:, 0] - x[:, 1] * np.clip(x[:, 0] - 3, 0, 4) * 1.25), factor > 0)
    assert (result.rows, result.worst.row, result.worst.values) == (2, 2, (3, 7))
    assert result.worst.size == pytest.approx(6 * abs(factor))
    assert result.worst.predictions == pytest.approx((3 * factor, -3 * factor))


def test_flat_stretches_and_rounding_are_no_violation():
    assert direction(lambda x: np.maximum(x[:, 0], 5) + (x[:, 0] * 0.1 + 7) - x[:, 0] * 0.1, True).worst is None
    assert direction(lambda x: x[:, 0], False).rows == 3
