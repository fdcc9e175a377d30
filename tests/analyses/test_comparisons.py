import numpy as np
import pandas as pd
import pytest
from support import build, independent, linear, parts

DATA = independent()
X = DATA.iloc[0]


def compared(entry, data=DATA, model=linear, **spec):
    (comparison,) = build(data, model, comparisons=[entry], **spec).comparisons
    return comparison


def test_features_are_ranked_by_the_mean_distance_from_the_prediction():
    comparison = compared({"compare": "features"}, profiles={"points": 400})
    assert [curve.feature for curve in comparison.curves] == ["a", "b", "c"]
    assert comparison.numbers["sensitivity"]["a"] == pytest.approx((3 * (DATA.a - X.a)).abs().mean(), rel=0.005)
    assert "most sensitive to a" in comparison.summary


def test_models_say_where_they_part():
    models = {"m": linear, "bent": lambda rows: linear(rows) + 4 * rows["b"].between(4, 6)}
    comparison = compared({"compare": "models"}, model=models, instances=[{"values": {"a": 5, "b": 1, "c": 5}}])
    gap = comparison.numbers["curve_gap"]
    assert (gap["feature"], gap["gap"]) == ("b", pytest.approx(4))
    assert 4 <= gap["value"] <= 6
    assert comparison.numbers["contribution_gap"] == {
        "feature": "b",
        "gap": pytest.approx(4 * DATA.b.between(4, 6).mean()),
    }
    assert comparison.summary.startswith("The models all predict 15.50.")


def softmax(rows):
    scores = np.exp(rows[["a", "b", "c"]].to_numpy())
    return pd.DataFrame(scores / scores.sum(axis=1, keepdims=True), columns=["x", "y", "z"])


def test_class_curves_sum_to_one_and_contributions_to_zero():
    instances = [{"values": {"a": 6, "b": 5, "c": 1}}]
    comparison = compared({"compare": "classes", "features": ["b"]}, model=softmax, instances=instances)
    assert [curve.label for curve in comparison.curves] == ["x", "y", "z"]
    assert np.sum([curve.predictions for curve in comparison.curves], axis=0) == pytest.approx(1)
    assert sum(parts(split)["a"] for split in comparison.splits) == pytest.approx(0, abs=1e-12)
    assert comparison.numbers["takeover"]["class"] == "y"
    assert 6 < comparison.numbers["takeover"]["value"] < 6.21


def test_two_classes_draw_one_curve():
    entry = {"compare": "classes", "features": ["a"]}
    comparison = compared(entry, model=lambda rows: rows["a"] / 10, output={"class": "yes"})
    assert [curve.label for curve in comparison.curves] == ["yes"]


def test_the_gap_between_instances_is_split_over_the_features():
    comparison = compared({"compare": "instances"}, instances=[{"row": 0}, {"row": 1}])
    other = DATA.iloc[1]
    assert parts(comparison.splits[0]) == pytest.approx(
        {"a": 3 * (X.a - other.a), "b": -2 * (X.b - other.b), "c": (X.c - other.c) / 2}
    )
    assert comparison.numbers["gaps"] == {"row 1": pytest.approx(linear(X) - linear(other))}


def test_subsets_of_a_number_go_by_quantile():
    comparison = compared({"compare": "subsets", "by": "b", "bins": 2, "features": ["a"]})
    halves = DATA[DATA.b <= DATA.b.median()], DATA[DATA.b > DATA.b.median()]
    for curve, half in zip(comparison.curves, halves, strict=True):
        assert curve.label == f"{half.b.min():g} to {half.b.max():g}"
        assert curve.predictions == pytest.approx([linear(half.assign(a=value)).mean() for value in curve.grid])


def test_subsets_of_a_category_keep_its_gaps_apart():
    data = DATA.assign(kind=pd.Series(["p", "q", None] * 40))
    comparison = compared({"compare": "subsets", "by": "kind", "features": ["a"]}, data)
    assert [(curve.label, curve.rows) for curve in comparison.curves] == [("p", 40), ("q", 40), ("(missing)", 40)]


def test_interaction_is_zero_for_a_sum_and_known_for_a_product():
    entry = {"compare": "interaction", "features": ["a", "b"]}
    assert compared(entry).numbers["non_additive_share"] == 0
    product = compared(entry, model=lambda rows: rows["a"] * rows["b"])
    a, b = map(np.array, product.surface.grids)
    assert product.surface.predictions == pytest.approx(np.outer(a, b))
    assert product.numbers["non_additive_share"] == pytest.approx(a.var() * b.var() / np.outer(a, b).var())
    assert not product.curves


def test_interaction_with_a_category_draws_a_curve_for_each_level():
    data = DATA.assign(kind=["p", "q"] * 60)
    entry = {"compare": "interaction", "features": ["kind", "a"]}
    p, q = compared(entry, data, lambda rows: rows["a"] * (rows["kind"] == "q")).curves
    assert (p.label, set(p.predictions), q.label, q.predictions) == ("p", {0}, "q", q.grid)


def test_population_importance_and_a_swarm_that_keeps_no_row_order():
    data = independent(50)
    comparison = compared({"compare": "population"}, data)
    expected = 3 * (data.a - data.a.mean())
    assert parts(comparison.splits[0])["a"] == pytest.approx(expected.abs().mean())
    assert comparison.swarms[0].contributions == pytest.approx(np.sort(expected).reshape(10, 5).mean(axis=1))
    assert {curve.label for curve in comparison.curves} == {"mean", "row 0"}


def test_references_name_the_features_that_change():
    data = DATA.assign(d=independent(seed=5).a)
    entry = {"compare": "references", "references": {"alike": {"where": "a > 9.5"}}}
    instances = [{"values": {"a": 9.8, "b": 9, "c": 9, "d": 9}}]
    comparison = compared(entry, data, lambda rows: linear(rows) + 0.4 * rows["d"], instances=instances)
    assert parts(comparison.splits[1])["a"] == pytest.approx(3 * (9.8 - data.a[data.a > 9.5].mean()))
    assert comparison.numbers["changes"]["alike"] == {"dropped": ["a"], "joined": ["d"], "turned": []}


def test_a_surrogate_recovers_a_linear_model_and_admits_a_poor_fit():
    good = compared({"compare": "surrogate", "size": 3})
    assert good.numbers["slopes"] == pytest.approx({"a": 3, "b": -2, "c": 0.5})
    assert (good.numbers["fidelity"], good.numbers["agreement"]) == (pytest.approx(1), 1)
    poor = compared({"compare": "surrogate"}, model=lambda rows: np.sin(9 * rows["a"] * rows["b"]))
    assert "too little to rely on" in poor.summary


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (linear, ["features", "population"]),
        ({"m": linear, "n": linear}, ["models", "population"]),
        (softmax, ["classes", "population"]),
    ],
)
def test_a_useful_few_by_default(model, expected):
    assert [one.compare for one in build(independent(20), model, comparisons=None).comparisons] == expected


def test_constraints_make_points_implausible_and_a_plausible_range_cuts_them():
    spec = {"constraints": ["a <= b + 2"], "instances": [{"values": {"a": 3, "b": 4, "c": 5}}]}
    full = build(**spec).results.profiles[0]
    assert all(flag == (value <= 6) for value, flag in zip(full.grid, full.plausible, strict=True) if 1 < value < 9)
    cut = build(**spec, profiles={"range": "plausible"}).results.profiles[0]
    assert cut.grid == [value for value, flag in zip(full.grid, full.plausible, strict=True) if flag]
    assert cut.grid[cut.own] == 3
