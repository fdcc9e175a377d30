"""Contributions to log f, by the engines and by the shortcuts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lightgbm import LGBMRegressor
from methods.shapley.cases import COMPLETE, POSITIVE, THREE, TWO, found, singles
from methods.shapley.games import ENGINES, assert_agrees, brute_force, draw, explain, explained, field, tangled
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import GammaRegressor, LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

from reportgen.core.errors import ModelError
from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.shortcuts import ModelWithShortcut
from reportgen.stats.sampling import BackgroundWeights

SETTINGS = Settings("exact", 0, "log", 0)
# Too many players for a table of coalitions, so that only the margin itself can give exact values.
WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 30))).add_prefix("x")
RATES = np.exp(WIDE.sum(axis=1) / 8)
WEIGHTS = np.arange(1.0, 21)


def by_shortcut(estimator, frame, weights=None):
    """The first row against the next twenty."""
    model, rows, shortcut, note = found(estimator, frame)
    assert note is None
    return explain(
        ModelWithShortcut(model, shortcut), rows[:1], rows[1:21], 20, singles(rows), SETTINGS, weights=weights
    )


@pytest.mark.parametrize("method", ENGINES)
def test_the_engines_explain_the_log(method):
    log, (instance, background) = tangled(0), draw(0)
    result = explained(lambda x: np.exp(log(x)), instance, background, method, budget=160_000, scale="log")
    assert_agrees(result.outputs["prediction"], brute_force(log, instance, background))
    assert result.outputs["prediction"].baseline == pytest.approx(log(background).mean())
    assert result.outputs["prediction"].mean_response == pytest.approx(np.exp(log(background)).mean())


def on_target(regressor, **options):
    return TransformedTargetRegressor(regressor, **options).fit(WIDE, RATES)


GLMS = {
    "poisson": lambda: PoissonRegressor(alpha=0).fit(WIDE, RATES),
    "gamma": lambda: GammaRegressor(alpha=0).fit(WIDE, RATES),
    "scaled target": lambda: on_target(GammaRegressor(alpha=0), transformer=StandardScaler(with_mean=False)),
    "log target": lambda: on_target(LinearRegression(), func=np.log, inverse_func=np.exp),
    "log2 target": lambda: on_target(LinearRegression(), func=np.log2, inverse_func=np.exp2),
    "statsmodels": lambda: smf.glm(f"y ~ {'+'.join(WIDE)}", WIDE.assign(y=RATES), family=sm.families.Poisson()).fit(),
}


@pytest.mark.filterwarnings("ignore:Perfect separation")
@pytest.mark.parametrize("name", GLMS)
def test_a_glm_gives_its_coefficient_times_the_distance_from_the_weighted_mean(name):
    result = by_shortcut(GLMS[name](), WIDE, BackgroundWeights.whole(WEIGHTS))
    expected = (WIDE.iloc[0] - np.average(WIDE[1:21], axis=0, weights=WEIGHTS)) / 8
    assert (result.route, result.exact) == ("linear formula", True)
    # The fits find the coefficients of 1/8 only to within their own tolerance.
    assert field(result.outputs["prediction"]) == pytest.approx(expected.to_numpy(), abs=1e-3)
    assert result.outputs["prediction"].mean_response == pytest.approx(
        np.average(RATES[1:21], weights=WEIGHTS), rel=1e-3
    )


BOOSTERS = [
    *(XGBRegressor(n_estimators=40, objective=name) for name in ("count:poisson", "reg:gamma", "reg:tweedie")),
    *(LGBMRegressor(n_estimators=40, objective=name, verbose=-1) for name in ("poisson", "gamma", "tweedie")),
    *(HistGradientBoostingRegressor(max_iter=40, loss=name) for name in ("poisson", "gamma")),
]


@pytest.mark.parametrize("booster", BOOSTERS)
def test_a_log_link_booster_needs_no_tables(booster, monkeypatch):
    model, rows, shortcut, _ = found(booster.fit(COMPLETE, POSITIVE), COMPLETE)
    monkeypatch.delattr("reportgen.methods.shapley.trees.TreeGames.tables")
    result = explain(ModelWithShortcut(model, shortcut), rows[:1], rows[1:21], 20, singles(rows), SETTINGS)
    cells = COMPLETE.to_numpy()
    expected = brute_force(
        lambda x: np.log(booster.predict(pd.DataFrame(x, columns=list(rows)))), cells[0], cells[1:21]
    )
    assert result.route == "tree walk"
    assert field(result.outputs["prediction"]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (RandomForestRegressor(3, random_state=0), POSITIVE),
        (TransformedTargetRegressor(LinearRegression(), func=np.log1p, inverse_func=np.expm1), POSITIVE + 5),
        (LogisticRegression(), TWO),
        (LogisticRegression(), THREE),
    ],
)
def test_other_links_go_through_tables(estimator, target):
    result = by_shortcut(estimator.fit(COMPLETE, target), COMPLETE)
    predict, cells = getattr(estimator, "predict_proba", estimator.predict), COMPLETE.to_numpy()
    assert result.route in ("tree walk", "linear formula")
    for output, values in enumerate(result.outputs.values()):

        def log(x, output=output):
            return np.log(predict(pd.DataFrame(x, columns=list(COMPLETE)))).reshape(len(x), -1)[:, output]

        assert field(values) == pytest.approx(brute_force(log, cells[0], cells[1:21]))


@pytest.mark.parametrize(("route", "method"), [("shortcut", "exact"), *(("calls", method) for method in ENGINES)])
@pytest.mark.parametrize(
    ("rows", "culprit"),
    [
        ([[-9, 0], [1, 1], [2, 2]], [-9, 0]),
        ([[5, 1], [1, 1], [0, 7]], [0, 7]),
        ([[1, 1], [1, 0], [2, 2], [6, 6]], [1, 6]),  # only a mix
    ],
)
def test_a_prediction_of_0_or_less_names_the_model_and_the_row(route, method, rows, culprit):
    training = pd.DataFrame([[0, 0], [1, 0], [0, 1.0]], columns=["a", "b"])
    estimator = LinearRegression().fit(training, 2 + training["a"] - training["b"])
    model, _, shortcut, _ = found(estimator, training)
    frame = pd.DataFrame(rows, columns=["a", "b"], dtype=float)
    subject, settings = (
        ModelWithShortcut(model, shortcut if route == "shortcut" else None),
        Settings(method, 900, "log", 0),
    )
    with pytest.raises(
        ModelError, match=rf"Model 'model' predicted -.* a = {culprit[0]}.0, b = {culprit[1]}.0"
    ) as error:
        explain(subject, frame[:1], frame[1:], len(frame) - 1, singles(frame), settings)
    assert error.value.row.to_numpy().tolist() == [culprit]
