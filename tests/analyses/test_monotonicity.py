"""Moves the wrong way along a feature."""

import numpy as np
import pandas as pd
import pytest
from methods.shapley.games import model_of
from support import independent

import reportgen
from reportgen.analyses.monotonicity.compute import Rule, find_violations, sweep


def direction(function, rising):
    rows, grid = pd.DataFrame({"x": 0.0, "y": [0.0, 1, 2]}), pd.Series(np.arange(11.0))
    swept = sweep(model_of(function, "xy"), rows, "x", grid, "prediction", "prediction")
    return find_violations(swept, grid, Rule(rising, tolerance=0, precision=np.finfo(float).eps))


@pytest.mark.parametrize("factor", [1, -1, 1e10, 1e-9])
def test_many_small_steps_the_wrong_way_make_one_violation(factor):
    result = direction(lambda x: factor * (x[:, 0] - x[:, 1] * np.clip(x[:, 0] - 3, 0, 4) * 1.25), factor > 0)
    assert (result.rows, result.worst.row, result.worst.values) == (2, 2, (3, 7))
    assert result.worst.size == pytest.approx(6 * abs(factor))
    assert result.worst.predictions == pytest.approx((3 * factor, -3 * factor))


def test_flat_stretches_and_rounding_are_no_violation():
    assert direction(lambda x: np.maximum(x[:, 0], 5) + (x[:, 0] * 0.1 + 7) - x[:, 0] * 0.1, True).worst is None
    assert direction(lambda x: x[:, 0], False).rows == 3


def checked(model, data, **keys):
    spec = {
        "data": {"id": "id"},
        "checks": [{"check": "monotone", "feature": "a", "direction": "increasing", **keys}],
        "comparisons": [],
    }
    return reportgen.build(spec, data=data.assign(id=[f"L-{row}" for row in range(len(data))]), models={"m": model})


@pytest.mark.parametrize(("tolerance", "status"), [(0.49, "failed"), (0.51, "passed")])
def test_a_fall_within_the_tolerance_passes(tolerance, status):
    report = checked(lambda rows: np.floor(rows["a"] / 4) - 0.5 * (rows["a"] > 6), independent(40), tolerance=tolerance)
    assert report.checks[0].status == status


def test_the_worst_case_is_a_plausible_one_and_goes_by_its_id():
    data = independent(150).assign(b=lambda rows: rows.a + rows.b / 20)

    def cliff(rows):
        return -100.0 * (rows["a"] - rows["b"] > 4)

    report = checked(lambda rows: cliff(rows) - 1.0 * (rows["a"] > 5), data)
    worst = report.monotonicity[0].worst
    assert (worst.size, worst.plausible, worst.id) == (1, True, f"L-{worst.row}")
    assert f"at plausible values is L-{worst.row}," in report.checks[0].message
    assert "only at values that are implausible" in checked(cliff, data).checks[0].message
