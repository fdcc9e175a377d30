"""Trees that read derived columns, against a loop over all coalitions with the estimator's own predictions."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from methods.shapley.games import brute_force, brute_force_rows
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import build, parts
from xgboost import XGBClassifier, XGBRegressor

import reportgen
from reportgen.core.errors import ModelError
from reportgen.methods.shapley import joint
from reportgen.methods.shapley.shortcuts import MarginShortcut

LIGHT = {"n_estimators": 12, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}
QUIET = {"profiles": {"features": []}}
DERIVED = {"ratio": "a / b", "spare": "(c - a) / d", "burden": "ratio * c", "above": "d > e"}


def with_derived(rows):
    ratio = rows.a / rows.b
    above = (rows.d > rows.e).astype(float)
    return rows.assign(ratio=ratio, spare=(rows.c - rows.a) / rows.d, burden=ratio * rows.c, above=above)


def loans(rows=120, columns="abcde"):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.integers(1, 9, (rows, len(columns))).astype(float), columns=list(columns))
    data.loc[random.random(rows) < 0.15, "b"] = np.nan
    inputs = with_derived(data)
    score = inputs.ratio.fillna(2) + inputs.spare * inputs.above - inputs.burden.fillna(0) / 9 + data.e / 4
    return data, inputs, score + random.normal(size=rows) / 4


def scaled_forest():
    steps = make_column_transformer((make_pipeline(SimpleImputer(), StandardScaler()), ["spare", "ratio", "a", "e"]))
    return make_pipeline(steps, RandomForestClassifier(4, random_state=0))


def log_odds(probabilities):
    return np.log(probabilities / (1 - probabilities))


@pytest.mark.parametrize(
    ("estimator", "scale"),
    [
        (LGBMRegressor(**LIGHT), "prediction"),
        (LGBMClassifier(**LIGHT), "prediction"),
        (LGBMClassifier(**LIGHT), "log-odds"),
        (XGBClassifier(n_estimators=8, n_jobs=1), "prediction"),
        (scaled_forest(), "prediction"),
    ],
)
@pytest.mark.parametrize("groups", [{}, {"first": ["a", "b"], "second": ["c", "e"]}])
def test_values_are_those_of_every_coalition(estimator, scale, groups):
    data, inputs, score = loans()
    is_classifier = hasattr(estimator, "predict_proba")
    estimator.fit(inputs, (score > score.median()).astype(int) if is_classifier else score)

    def predict(cells):
        rows = with_derived(pd.DataFrame(cells, columns=data.columns))
        predictions = estimator.predict_proba(rows)[:, 1] if is_classifier else estimator.predict(rows)
        return log_odds(predictions) if scale == "log-odds" else predictions

    rows = [int(data.b.notna().argmax()), int(data.b.isna().argmax())]
    instances = [{"row": row} for row in rows]
    output = {"scale": scale} | ({"class": 1} if is_classifier else {})
    report = build(data, estimator, derived=DERIVED, groups=groups, instances=instances, output=output, **QUIET)
    for row, explanation in zip(rows, report.explanations, strict=True):
        assert (explanation.route, explanation.exact, explanation.model_rows) == ("tree walk", True, 121)
        values = parts(explanation)
        members = [data.columns.get_indexer(groups.get(player, [player])) for player in values]
        expected = brute_force(predict, data.iloc[row], data, members)
        tolerance = 1e-6 if isinstance(estimator, XGBClassifier) else 1e-11
        np.testing.assert_allclose(list(values.values()), expected, rtol=0, atol=tolerance)


def with_shares(rows):
    """Two ratios with one denominator. An undefined result is a missing value."""
    return rows.assign(first=rows.a / rows.b, second=rows.c / rows.b).replace([np.inf, -np.inf], np.nan)


@pytest.mark.parametrize(
    ("estimator", "scale"),
    [
        (LGBMRegressor(**LIGHT), "prediction"),
        (LGBMClassifier(**LIGHT), "prediction"),
        (LGBMClassifier(**LIGHT), "log-odds"),
        (XGBRegressor(n_estimators=8, n_jobs=1), "prediction"),
        (XGBClassifier(n_estimators=8, n_jobs=1), "prediction"),
        (XGBClassifier(n_estimators=8, n_jobs=1), "log-odds"),
    ],
)
def test_ratios_with_zeros_and_gaps_against_a_weighted_reference(estimator, scale):
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.integers(-2, 5, (150, 4)).astype(float), columns=list("abcd"))
    data = data.mask(random.random(data.shape) < 0.1)
    data.iloc[:4] = [[3, 2, 1, 1], [3, 0, 0, 2], [np.nan, 1, 4, 0], [0, np.nan, 2, 3]]
    inputs, weights = with_shares(data), random.integers(0, 4, len(data)) / 2
    score = inputs["first"].fillna(3) - inputs["second"].fillna(-1) * data.d.fillna(1) / 2
    is_classifier = hasattr(estimator, "predict_proba")
    estimator.fit(inputs, (score > score.median()).astype(int) if is_classifier else score)

    def predict(cells):
        rows = with_shares(pd.DataFrame(cells, columns=data.columns))
        predictions = estimator.predict_proba(rows)[:, 1] if is_classifier else estimator.predict(rows)
        return log_odds(predictions.astype(float)) if scale == "log-odds" else predictions

    spec = {
        "data": {"weight": "weight"},
        "derived": {"first": "a / b", "second": "c / b"},
        "instances": [{"pick": "first", "count": 4}],
        "output": {"scale": scale} | ({"class": 1} if is_classifier else {}),
        "comparisons": [],
    }
    report = reportgen.build(spec | QUIET, data=data.assign(weight=weights), models={"m": estimator})
    assert len(report.explanations) == 4
    for row, explanation in enumerate(report.explanations):
        assert (explanation.route, explanation.exact) == ("tree walk", True)
        expected = np.average(brute_force_rows(predict, data.iloc[row], data), axis=0, weights=weights)
        tolerance = 5e-6 if isinstance(estimator, XGBClassifier | XGBRegressor) else 1e-11
        assert parts(explanation) == pytest.approx(dict(zip(data, expected, strict=True)), abs=tolerance)


def test_a_derived_category_is_followed():
    def band(rows):
        return rows.assign(band=pd.Categorical(np.where(rows.a > rows.c, "over", "under"), ["over", "under"]))

    data, _, _ = loans()
    inputs = band(data)
    estimator = LGBMRegressor(**LIGHT, min_data_per_group=3).fit(inputs, (inputs.band == "over") * data.e)
    (explanation,) = build(inputs, estimator, derived={"band": "if(a > c, 'over', 'under')"}, **QUIET).explanations
    expected = brute_force(lambda x: estimator.predict(band(pd.DataFrame(x, columns=list(data)))), data.iloc[0], data)
    assert explanation.route == "tree walk"
    assert list(parts(explanation).values()) == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize(("groups", "route"), [({}, "tree walk"), ({"loan": ["a", "b"]}, "tree patterns")])
def test_a_sum_takes_the_whole_reference_and_a_group_of_the_sources_keeps_its_summary(groups, route):
    data, inputs, score = loans(600)
    columns = [*data, "ratio"]
    estimator = LGBMRegressor(**LIGHT).fit(inputs[columns], score)
    keys = {"derived": {"ratio": "a / b"}, "groups": groups, "shapley": {"budget": 200}}
    (explanation,) = build(data, estimator, **keys, **QUIET).explanations
    members = [data.columns.get_indexer(groups.get(player, [player])) for player in parts(explanation)]

    def predict(cells):
        return estimator.predict(with_derived(pd.DataFrame(cells, columns=data.columns))[columns])

    assert (explanation.route, explanation.exact) == (route, True)
    assert list(parts(explanation).values()) == pytest.approx(brute_force(predict, data.iloc[0], data, members))


def test_orderings_that_are_read_off_the_trees_are_the_models(monkeypatch):
    data, inputs, score = loans(60, "abcdefghijklmnopqrstuvwxyz")
    estimator = LGBMClassifier(**LIGHT).fit(inputs, score > score.median())
    monkeypatch.setattr(MarginShortcut, "offer", _only_for_two_players())
    monkeypatch.setattr("reportgen.methods.shapley.effort._MAX_PAIRS", 2)
    by_trees, by_calls = (
        build(data, estimator, derived=DERIVED, shapley={"shortcuts": shortcuts}, **QUIET).explanations[0]
        for shortcuts in (True, False)
    )
    assert (by_trees.route, by_trees.method, by_calls.route) == ("tree walk", "permutation", "model calls")
    assert parts(by_trees) == pytest.approx(parts(by_calls), abs=1e-12)


def _only_for_two_players():
    """So that the check of the shortcut has its exact values, and the report has none."""
    offer = MarginShortcut.offer
    return lambda self, contrast, scale: offer(self, contrast, scale) if len(contrast.players) == 2 else None


def test_a_mix_that_the_model_refuses_is_its_error():
    data = pd.DataFrame({"a": np.arange(1.0, 401), "b": np.arange(400.0) + 0.5})
    inputs = data.assign(ratio=1 / (data.a - data.b))
    estimator = GradientBoostingRegressor(n_estimators=3).fit(inputs.assign(ratio=data.a % 7), data.a % 7)
    with pytest.raises(ModelError, match="NaN"):
        build(data, estimator, derived={"ratio": "1 / (a - b)"}, instances=[{"row": 0, "set": {"a": 7.5}}], **QUIET)


def test_states_in_the_wrong_order_are_refused(monkeypatch):
    data, inputs, score = loans()
    owners = joint.JointFeatures.owners
    monkeypatch.setattr(
        joint.JointFeatures, "owners", lambda self, players: owners(self, players)[[1, 0, *range(2, self.width)]]
    )
    estimator = LGBMRegressor(**LIGHT).fit(inputs[[*data, "ratio"]], score)
    report = build(data, estimator, derived={"ratio": "a / b"}, **QUIET)
    assert report.explanations[0].route == "model calls"
    assert "differed" in report.models[0].notes[-1]
