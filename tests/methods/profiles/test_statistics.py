"""Association, realism, direction, shape, the surrogate and performance."""

import numpy as np
import pandas as pd
import pytest
from methods.profiles.cases import built, every_type, kinds_of, normal, sample_features
from methods.shapley.games import model_of
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

from reportgen.analyses.monotonicity.compute import find_violations
from reportgen.methods import association, surrogate
from reportgen.methods.plausibility import realism
from reportgen.methods.profiles import ice
from reportgen.methods.row_sample import RowSample


def strength(first, second):
    frame = pd.DataFrame({"a": first, "b": second})
    matrix = association.strengths(frame, kinds_of(frame)).matrix
    assert matrix[0][1] == matrix[1][0]
    return matrix[0][1]


@pytest.mark.parametrize("missing", [0, 0.6])
def test_two_numbers_have_spearmans_correlation(missing):
    frame = normal(2_000, "abc")
    first, second = np.exp(frame["a"]), (frame["b"] - 2 * frame["a"]).round().mask(stats.norm.cdf(frame["c"]) < missing)
    expected = abs(stats.spearmanr(first, second, nan_policy="omit").statistic)
    assert strength(first, second) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("levels", [2, 5, 30])
def test_two_categories_have_cramers_v(levels):
    random = np.random.default_rng(0)
    first = random.integers(levels, size=20_000)
    second = np.where(random.random(20_000) < 0.7, first, random.integers(levels + 1, size=20_000))
    expected = stats.contingency.association(pd.crosstab(first, second), correction=False)
    assert strength(first.astype(str), second.astype(str)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("levels", "missing"), [(3, 0), (30, 0), (3, 0.5)])
def test_a_number_and_a_category_have_the_kruskal_wallis_effect_size(levels, missing):
    random = np.random.default_rng(0)
    codes = random.integers(levels, size=5_000)
    values = pd.Series(codes % 3 + random.normal(size=5_000)).mask(random.random(5_000) < missing)
    statistic = stats.kruskal(*(group.dropna() for _, group in values.groupby(codes))).statistic
    expected = np.sqrt((statistic - levels + 1) / (values.count() - levels))
    assert strength(codes.astype(str), values) == pytest.approx(expected, abs=1e-6)


def test_unrelated_constant_empty_and_unique_columns_are_not_associated():
    frame = every_type(400).drop(columns=["moment", "zoned day", "zoned moment"])
    frame = frame.assign(constant=1.5, level="one", empty=np.nan, name=np.arange(400).astype(str))
    assert np.max(association.strengths(frame, kinds_of(frame)).matrix) < 0.2


def realisms(sample, instances, players=None):
    players = players or {name: (name,) for name in sample}
    space = realism.Space(sample, kinds_of(sample))
    usual, rows = realism.usual_distances(space), (instances.iloc[[row]] for row in range(len(instances)))
    return [realism.realism_of(realism.own_distances(space, row, sample, players, 0), usual) for row in rows]


def test_about_one_ordinary_row_in_a_hundred_is_unusual():
    frame = sample_features("credit").sample(1_400, random_state=0)
    space = realism.Space(frame[:700], kinds_of(frame))
    usual, distances = realism.usual_distances(space), space.distances(space.scores(frame[700:]))
    found = [realism.realism_of(realism.Distances(by_row=[own, own]), usual) for own in distances]
    assert 0.002 <= np.mean([one.unusual for one in found]) <= 0.025
    assert np.mean([one.distance_rank for one in found]) == pytest.approx(0.5, abs=0.05)


def test_a_broken_correlation_is_unusual_and_a_group_keeps_mixed_rows_real():
    frame = normal(600, "abc").assign(b=lambda rows: rows["a"] + 0.1 * rows["b"])
    instances = pd.DataFrame({"a": [1, 1, 0], "b": [1, -1, 0], "c": [0, 0, 9]}, dtype=float)
    found = realisms(frame, instances)
    assert [one.unusual for one in found] == [False, True, True]
    assert found[0].far_mixed_rows > 0.1
    assert realisms(frame, instances, {"both": ("a", "b"), "c": ("c",)})[0].far_mixed_rows < 0.03


def test_realism_does_not_depend_on_whether_whole_numbers_are_held_as_floats():
    frame = (normal(300, "ab") * 50).assign(b=lambda rows: rows["a"] + 0.1 * rows["b"]).astype(int)
    batch = pd.concat([pd.DataFrame({"a": [np.nan], "b": [1]}), frame[:2]])
    assert realisms(frame, batch)[1:] == realisms(frame, frame[:2])


def direction(function, rising):
    rows, grid = pd.DataFrame({"x": 0.0, "y": [0.0, 1, 2]}), pd.Series(np.arange(11.0))
    return find_violations(
        model_of(function, "xy"), rows, "x", grid, rising=rising, output="prediction", scale="prediction"
    )


@pytest.mark.parametrize("factor", [1, -1, 1e10, 1e-9])
def test_many_small_steps_the_wrong_way_make_one_violation(factor):
    found = direction(lambda x: factor * (x[:, 0] - x[:, 1] * np.clip(x[:, 0] - 3, 0, 4) * 1.25), factor > 0)
    assert (found.rows, found.worst.row, found.worst.values) == (2, 2, (3, 7))
    assert found.worst.size == pytest.approx(6 * abs(factor))
    assert found.worst.predictions == pytest.approx((3 * factor, -3 * factor))


def test_flat_stretches_and_rounding_are_no_violation():
    assert direction(lambda x: np.maximum(x[:, 0], 5) + (x[:, 0] * 0.1 + 7) - x[:, 0] * 0.1, True).worst is None
    assert direction(lambda x: x[:, 0], False).rows == 3


def test_shapes_tell_additive_from_interacting_and_idle_features():
    rows = normal(40, "abcd").assign(c=[1.0, 3.0] * 20)
    grids = dict.fromkeys("abd", pd.Series([-1.0, 1.0]))
    found = ice.shapes(
        model_of(lambda x: 3 * x[:, 0] + x[:, 1] * x[:, 2], "abcd"), RowSample(rows, len(rows)), grids, "prediction"
    ).shapes
    assert [shape.size for shape in found] == pytest.approx([3, np.sqrt(5), 0])
    assert [shape.unshared for shape in found] == pytest.approx([0, 1 / 5, 0])


def test_a_sampled_mean_curve_has_students_interval():
    rows, model = normal(30, "ab"), model_of(lambda x: x[:, 0] * x[:, 1], "ab")
    found = ice.ice_curves(
        model, [RowSample(rows, 120)], {"a": pd.Series([2.0])}, 1, "prediction", "prediction"
    ).by_feature["a"]
    assert found[0].mean == pytest.approx([2 * rows["b"].mean()])
    assert found[0].half_width == pytest.approx([stats.t.ppf(0.975, 29) * stats.sem(2 * rows["b"]) * np.sqrt(0.75)])


def fitted_surrogate(frame, function, size):
    return surrogate.fit(
        model_of(function, frame), frame[:1], frame, kinds_of(frame), size, "prediction", "prediction", 0
    )


@pytest.mark.parametrize("factor", [1, 1e10, 1e-9])
def test_the_surrogate_of_a_linear_model_is_that_model(factor):
    frame = (normal(200, "abc") * [1, 100, 1]).assign(own=[True, False, False, False] * 50)
    slopes = factor * np.array([2, -0.05, 0, 3])
    found = fitted_surrogate(frame, lambda x: factor + x.astype(float) @ slopes, 4)
    effects = slopes * (frame.astype(float).iloc[0] - frame.mean())
    terms = sorted(found.terms, key=lambda term: term.feature)
    assert [term.feature for term in terms] == ["a", "b", "own"]
    assert [term.slope / factor for term in terms] == pytest.approx([2, -0.05, 3])
    assert [term.effect / factor for term in terms] == pytest.approx((effects / factor).drop("c").tolist())
    assert found.fidelity == pytest.approx(1)
    assert found.prediction / factor == pytest.approx(1 + frame.astype(float).iloc[0] @ slopes / factor)


def test_a_short_surrogate_keeps_the_largest_term_and_admits_the_rest():
    frame = normal(2_000, "ab")
    frame.loc[0] = 0
    found = fitted_surrogate(frame, lambda x: x @ [1, 2], 1)
    assert [term.feature for term in found.terms] == ["b"]
    assert found.fidelity == pytest.approx(4 / 5, abs=0.05)


def performance(frame, model):
    return built(frame, model, data={"target": "y"})["models"][0]["performance"]["metrics"]


def test_regression_metrics():
    frame = normal(90, "aby").assign(y=lambda rows: rows["y"] + rows["a"])
    model = LinearRegression().fit(frame[["a", "b"]][:30], frame["y"][:30])
    pair = frame["y"][5:], model.predict(frame[["a", "b"]][5:])
    frame.loc[:4, "y"] = np.nan
    assert performance(frame, model) == pytest.approx(
        {
            "RMSE": metrics.root_mean_squared_error(*pair),
            "MAE": metrics.mean_absolute_error(*pair),
            "R²": metrics.r2_score(*pair),
        }
    )


@pytest.mark.parametrize("classes", [["good", "bad"], ["low", "mid", "high"], [1, 2, 3]])
def test_classification_metrics(classes):
    frame = normal(150, "aby").round()
    frame["y"] = np.array(classes)[pd.qcut((frame["y"] + frame["a"]).rank(method="first"), len(classes), labels=False)]
    model = LogisticRegression().fit(frame[["a", "b"]], frame["y"])
    shares = model.predict_proba(frame[["a", "b"]])
    scores = shares[:, 1] if len(classes) == 2 else shares
    assert performance(frame, model) == pytest.approx(
        {
            "Accuracy": model.score(frame[["a", "b"]], frame["y"]),
            "AUC": metrics.roc_auc_score(frame["y"], scores, multi_class="ovr"),
            "Brier score": metrics.brier_score_loss(frame["y"], shares),
        }
    )
