"""Moves the wrong way along a feature."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from support import build, independent

import reportgen
from reportgen.analyses import monotone as compute


def checked(model, data, **keys):
    spec = {
        "data": {"id": "id"},
        "checks": [{"check": "monotone", "feature": "a", "direction": "increasing", **keys}],
        "comparisons": [],
    }
    return reportgen.build(spec, data=data.assign(id=[f"L-{row}" for row in range(len(data))]), models={"m": model})


@pytest.mark.parametrize("factor", [1, -1, 1e10, 1e-9])
def test_many_small_steps_the_wrong_way_make_one_violation(factor):
    data = pd.DataFrame([(a, b) for a in range(11) for b in range(3)] * 4, columns=["a", "b"])

    def sagging(rows):
        return factor * (rows["a"] - rows["b"] * np.clip(rows["a"] - 3, 0, 4) * 1.25)

    (found,) = checked(sagging, data, direction="increasing" if factor > 0 else "decreasing").monotonicity
    assert (found.violating_rows, data.b[found.worst.row], found.worst.values) == (88, 2, (3, 7))
    assert found.worst.size == pytest.approx(6 * abs(factor))
    assert found.worst.predictions == pytest.approx((3 * factor, -3 * factor))


def test_flat_stretches_and_rounding_are_no_violation():
    report = checked(lambda rows: np.maximum(rows.a, 5) + (rows.a * 0.1 + 7) - rows.a * 0.1, independent(40))
    assert report.passed
    assert "all 40 rows" in report.checks[0].message


@pytest.mark.parametrize("budget", [2_000_000, 40_000], ids=["every row", "a sample"])
@pytest.mark.parametrize("rare", ["level", "far value", "missing value"])
def test_five_rows_of_two_thousand_are_found(rare, budget, monkeypatch):
    monkeypatch.setattr(compute, "_CHEAP_MODEL_ROWS", budget)
    data = independent(2_000).assign(kind="usual")
    column, value = {"level": ("kind", "odd"), "far value": ("b", 50), "missing value": ("b", np.nan)}[rare]
    data.loc[1_500:1_504, column] = value
    (found,) = checked(lambda rows: rows.a * np.where((rows.b <= 10) & (rows.kind != "odd"), 1, -1), data).monotonicity
    assert 1_500 <= found.worst.row <= 1_504
    assert (found.rows, found.violating_rows) == (2_000, 5) if budget > 40_000 else found.rows < 400


def test_a_sample_says_its_size_and_what_it_would_miss(monkeypatch):
    monkeypatch.setattr(compute, "_CHEAP_MODEL_ROWS", 10_000)
    report = checked(lambda rows: rows.a, independent(300))
    (found,) = report.monotonicity
    assert (found.rows, found.unsampled_rows) == (10_000 // found.points, 300 - found.rows)
    assert f"{found.rows} of the 300 rows" in report.checks[0].message
    assert "would miss" in report.checks[0].message


@pytest.mark.parametrize(
    "model",
    [
        lambda rows: rows.a - 0.004 * (rows.a > 5.005),
        lambda rows: rows.a - rows.a.between(5.002, 5.008),
        lambda rows: rows.a - 2 * (rows.a > 9),
        lambda rows: rows.a - ((rows.a == 4.00001) & (rows.b == 4.00001)),
    ],
    ids=["a step smaller than the rise between values", "a dip between values", "outside the range", "one row's value"],
)
def test_a_break_off_the_drawn_grid_is_found(model, monkeypatch):
    monkeypatch.setattr(compute, "_CHEAP_MODEL_ROWS", 80_000)  # every row, but not at every value
    data = independent(300)
    data.loc[200, ["a", "b"]] = 4.00001
    check = {"check": "monotone", "feature": "a", "direction": "increasing"}
    assert build(data, model, checks=[check], features={"a": {"range": [2, 3]}}).checks[0].status == "failed"


def test_a_rare_level_is_tried_but_not_named():
    grades = pd.Categorical(["A"] * 20 + ["B"] + ["C"] * 19, ordered=True)
    (found,) = checked(lambda rows: 1.0 * (rows.a == "B"), independent(40).assign(a=grades)).monotonicity
    assert (found.violating_rows, found.worst.values) == (40, ("(rare levels)", "C"))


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


@pytest.mark.parametrize("categorical", [[], ["a"]], ids=["thresholds", "codes"])
def test_trees_are_called_once_between_thresholds_and_give_what_every_point_does(categorical):
    data = independent(600).round({"a": 0 if categorical else 2})
    trees = LGBMRegressor(n_estimators=10, min_data_per_group=5, verbose=-1)
    trees.fit(data, data.a + np.sin(2 * data.a) * data.b, categorical_feature=categorical)
    (read,), (opaque,) = (checked(model, data).monotonicity for model in (trees, lambda rows: trees.predict(rows)))
    assert read.violating_rows == opaque.violating_rows > 0
    assert (read.worst.size, read.worst.curve) == (opaque.worst.size, opaque.worst.curve)


@pytest.mark.parametrize(("formula", "skips_points"), [("a / b", False), ("a * a", True), ("b / c", True)])
def test_trees_skip_points_unless_a_derived_column_joins_the_feature_with_another(formula, skips_points, monkeypatch):
    data = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (300, 3)).round(2), columns=list("abc"))
    inputs = data.assign(made=data.eval(formula))
    trees = LGBMRegressor(n_estimators=5, verbose=-1).fit(inputs, np.sin(3 * inputs.made) - (data.a > 2))
    called, predict_grids = [], compute.predict_grids

    def counting(model, rows, grids):
        called.append(len(grids["a"]))
        return predict_grids(model, rows, grids)

    monkeypatch.setattr(compute, "predict_grids", counting)
    check = {"check": "monotone", "feature": "a", "direction": "increasing"}
    (read,), (opaque,) = (
        build(data, model, derived={"made": formula}, checks=[check]).monotonicity
        for model in (trees, lambda rows: trees.predict(rows[list(inputs)]))
    )
    assert (called[0] < read.points) == skips_points
    assert read.violating_rows == opaque.violating_rows > 0
    assert (read.worst.size, read.worst.curve) == (opaque.worst.size, opaque.worst.curve)
