"""Grids and the predictions along them, through whole builds."""

import dalex
import numpy as np
import pandas as pd
import pytest
from methods.profiles.cases import by_feature, every_type, normal
from methods.shapley.games import model_of
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.inspection import partial_dependence
from support import build

from reportgen.methods.profiles import predict_grids

DATA = every_type()
DATES = ["day", "moment", "zoned day", "zoned moment"]


def score(rows):
    """Responds to every column, and differently to a missing value."""
    total = rows.select_dtypes(["number", "bool", "boolean"]).astype(float).fillna(-7).sum(axis=1) / 100
    total += (rows["grade"] == "high") + 2 * (rows["text"] == "own") + 3 * (rows["object"] == "a")
    return total + sum(rows[name].dt.day_of_year / 50 + rows[name].dt.hour / 10 for name in DATES)


def changed(name, stored):
    """The first row with one value as results.json states it."""
    row = DATA.iloc[[0]].reset_index(drop=True)
    row[name] = pd.Series([pd.Timestamp(stored) if name in DATES else stored], dtype=object).astype(DATA[name].dtype)
    return row


@pytest.fixture(scope="module")
def profiles():
    return by_feature(
        build(DATA, score, profiles={"points": 15}, shapley={"background": 5, "budget": 300}).to_dict()["profiles"]
    )


@pytest.mark.parametrize("name", DATA.columns)
def test_each_point_is_the_models_prediction_for_the_stated_value(profiles, name):
    profile = profiles[name]
    rows = pd.concat([changed(name, value) for value in profile["grid"]], ignore_index=True)
    assert profile["predictions"] == pytest.approx(score(rows).tolist())
    assert len(set(profile["grid"])) == len(profile["grid"])
    assert rows.iloc[[profile["own"]]].reset_index(drop=True).equals(DATA.iloc[[0]])
    assert (profile["grid"][-1] is None) == DATA[name].isna().any()


@pytest.mark.parametrize("name", ["float", "single", "small", "nullable", "partial", *DATES])
def test_ordered_grids_run_evenly_from_end_to_end(profiles, name):
    values = pd.concat([changed(name, value)[name] for value in profiles[name]["grid"] if value is not None])
    assert values.is_monotonic_increasing
    assert (values.iloc[0], values.iloc[-1]) == (DATA[name].min(), DATA[name].max())
    assert len(values) in (15, 16)
    assert values.diff().max() < 1.15 * (values.iloc[-1] - values.iloc[0]) / 14


def test_whole_numbers_levels_and_days_keep_their_kind(profiles):
    assert profiles["year"]["grid"] == list(range(2001, 2012))
    assert {type(value) for value in profiles["nullable"]["grid"][:-1]} == {int}
    assert profiles["flag"]["grid"] == [False, True]
    assert profiles["maybe"]["grid"] == [False, True, None]
    assert profiles["grade"]["grid"] == ["low", "high"]  # a level that no row has is too rare to name
    assert profiles["text"]["grid"] == ["other", "own", "rent"]
    assert {len(day) for name in ("day", "zoned day") for day in profiles[name]["grid"]} == {len("2021-01-01")}


def test_whole_numbers_with_missing_values_stay_whole():
    frame = pd.DataFrame({"year": [np.nan, *range(1990, 2020)]})

    def refuses_fractions(rows):
        assert (rows["year"].dropna() % 1 == 0).all()
        return rows["year"].fillna(0)

    (profile,) = build(frame, refuses_fractions).to_dict()["profiles"]
    assert profile["grid"] == [*range(1990, 2020), None]
    assert profile["own"] == 30


def test_dates_far_in_the_future():
    frame = pd.DataFrame({"ends": np.array(["2020-01-01", "2024-05-05", "9999-12-31"], dtype="datetime64[s]")})
    (profile,) = build(frame, lambda rows: rows["ends"].dt.year).to_dict()["profiles"]
    assert profile["predictions"] == [int(day[:4]) for day in profile["grid"]]
    assert len(profile["grid"]) == 51


@pytest.mark.parametrize("size", [1e-25, 1e-9, 1e10, 1e25])
def test_tiny_and_huge_features_get_even_grids(size):
    frame = pd.DataFrame({"x": np.array([1, 1.25, 2]) * size})
    (profile,) = build(frame, lambda rows: rows["x"], profiles={"points": 11}).to_dict()["profiles"]
    assert np.array(profile["grid"]) / size == pytest.approx(np.linspace(1, 2, 11))


def test_empty_and_constant_columns_have_one_point_and_a_note():
    results = build(normal(60, "x").assign(empty=np.nan, constant=2.5), lambda rows: rows["x"]).to_dict()
    profiles = by_feature(results["profiles"])
    assert (profiles["empty"]["grid"], profiles["constant"]["grid"]) == ([None], [2.5])
    noted = {name for caveat in results["caveats"] if caveat["code"] == "no-variation" for name in caveat["features"]}
    assert noted == {"empty", "constant"}


def test_curves_pass_through_an_instance_past_a_step_or_outside_the_data():
    instances = [{"name": "past", "values": {"x": 0.1230001}}, {"name": "outside", "values": {"x": 40}}]
    results = build(normal(80, "x"), lambda rows: (rows["x"] > 0.123) * rows["x"], instances=instances).to_dict()
    for profile, value in zip(results["profiles"], [0.1230001, 40], strict=True):
        assert profile["grid"][profile["own"]] == profile["predictions"][profile["own"]] == value
    assert [caveat["instance"] for caveat in results["caveats"] if caveat["code"] == "out-of-range"] == ["outside"]


def test_declared_and_quantile_grids():
    frame = pd.DataFrame({"a": np.arange(101.0) ** 2 + 0.5, "b": np.arange(101), "c": np.arange(101)})
    spec = {
        "features": {"b": {"grid": [9, 3]}, "c": {"range": [20, 60]}},
        "profiles": {"points": 5, "grid": "quantile"},
    }
    profiles = by_feature(build(frame, lambda rows: rows.sum(axis=1), **spec).to_dict()["profiles"])
    assert profiles["a"]["grid"] == frame["a"].quantile([0, 0.25, 0.5, 0.75, 1]).tolist()
    assert profiles["b"]["grid"] == [0, 3, 9]
    assert profiles["c"]["grid"] == [0, 20, 30, 40, 50, 60]


def test_sensitivity_is_the_mean_distance_over_the_data():
    frame = DATA[["year", "text", "maybe"]]

    def model(rows):
        return (rows["year"] - 2005) ** 2 + 3 * (rows["text"] == "own") + rows["maybe"].astype(float).fillna(5)

    for name, profile in by_feature(build(frame, model).to_dict()["profiles"]).items():
        moved = frame.iloc[[0] * len(frame)].reset_index(drop=True).assign(**{name: frame[name]})
        assert profile["sensitivity"] == pytest.approx((model(moved) - model(frame)[0]).abs().mean())


@pytest.fixture(scope="module")
def boosted():
    frame = normal(150, "abc")
    target = frame["a"] * frame["b"] + frame["c"].abs()
    model = GradientBoostingRegressor(n_estimators=20, random_state=0).fit(frame, target)
    comparisons = [{"compare": "population", "features": ["a", "c"], "sample": 10}]
    return frame, target, model, build(frame, model, comparisons=comparisons, shapley={"shortcuts": False}).to_dict()


def test_dalex_draws_the_same_profiles(boosted):
    frame, target, model, results = boosted
    grids = {profile["feature"]: np.array(profile["grid"]) for profile in results["profiles"]}
    theirs = dalex.Explainer(model, frame, target, verbose=False).predict_profile(
        frame.iloc[[0]], variable_splits=grids, verbose=False
    )
    for profile in results["profiles"]:
        expected = theirs.result[theirs.result["_vname_"] == profile["feature"]]["_yhat_"]
        assert profile["predictions"] == pytest.approx(expected.tolist())


def test_the_mean_curve_is_scikit_learns_partial_dependence(boosted):
    frame, _, model, results = boosted
    means = [curve for curve in results["comparisons"][0]["curves"] if curve["label"] == "mean"]
    assert len(means) == 2
    for curve in means:
        name = curve["feature"]
        theirs = partial_dependence(model, frame, [name], custom_values={name: curve["grid"]}, method="brute")
        assert curve["predictions"] == pytest.approx(theirs["average"][0])
        assert curve["low"] is None


@pytest.mark.parametrize("method", ["auto", "monte-carlo"])
def test_every_call_of_every_task_gets_the_original_types(method):
    seen = []

    def spy(rows):
        seen.append(rows.dtypes.to_dict())
        return score(rows)

    comparisons = [
        {"compare": "instances"},
        {"compare": "subsets", "by": "flag", "features": ["nullable", "grade"]},
        {"compare": "interaction", "features": ["zoned day", "maybe"]},
        {"compare": "interaction", "features": ["small", "object"]},
        {"compare": "population", "features": ["single", "text"], "sample": 10},
        {"compare": "references", "references": {"flagged": {"where": "flag"}}},
        {"compare": "surrogate"},
    ]
    build(
        DATA,
        spy,
        instances=[{"row": 0}, {"name": "changed", "row": 1, "set": {"year": 2030, "grade": "unused", "single": 0.1}}],
        shapley={"method": method, "background": 4, "budget": 400},
        profiles={"points": 5},
        decision={"cutoff": float(score(DATA).iloc[0]) + 0.3},
        checks=[{"check": "monotone", "feature": "moment", "direction": "increasing"}],
        comparisons=comparisons if method == "auto" else [],
    ).to_dict()
    assert len(seen) > 10
    assert [dtypes for dtypes in seen if dtypes != DATA.dtypes.to_dict()] == []


def test_calls_on_300_columns_are_bounded():
    frame, cells = normal(150, [f"x{place}" for place in range(300)]), []

    def model(rows):
        cells.append(rows.size)
        return rows @ np.arange(300)

    grid = pd.Series(np.linspace(-1, 1, 51))
    results = predict_grids(model_of(model, frame), frame, {"x7": grid, "x299": grid[:3]})
    for place, points in ((7, grid), (299, grid[:3])):
        moves = place * (points.to_numpy() - frame[[f"x{place}"]].to_numpy())
        assert results[f"x{place}"][:, :, 0] == pytest.approx((frame.to_numpy() @ np.arange(300))[:, None] + moves)
    assert max(cells) <= 2_000_000


@pytest.mark.parametrize("zone", ["Pacific/Auckland", "Pacific/Kiritimati", "America/Los_Angeles"])
def test_every_day_is_reached_across_a_change_of_the_clocks(zone):
    days = pd.date_range("2021-03-05", "2021-04-10", tz=zone)
    (profile,) = build(pd.DataFrame({"day": days[[0, -1]]}), lambda rows: rows["day"].dt.day).to_dict()["profiles"]
    assert profile["grid"] == days.strftime("%Y-%m-%d").tolist()
