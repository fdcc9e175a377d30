import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from methods.shapley.cases import (
    COMPLETE,
    DATA,
    POSITIVE,
    SCORE,
    THREE,
    TWO,
    assert_exact,
    assert_exact_everywhere,
    found,
    singles,
    solution,
)
from sklearn import linear_model, svm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from reportgen.core.errors import ModelError
from reportgen.methods.shapley.game import RowContrast
from reportgen.methods.shapley.shortcuts import Shortcut

MODELS = {
    "least squares": (linear_model.LinearRegression(), SCORE),
    "lasso": (linear_model.Lasso(alpha=0.2), SCORE),
    "no intercept": (linear_model.Ridge(fit_intercept=False), SCORE[:, None]),
    "poisson": (linear_model.PoissonRegressor(), POSITIVE),
    "tweedie, identity link": (linear_model.TweedieRegressor(power=0), SCORE),
    "logistic": (linear_model.LogisticRegression(), TWO),
    "multinomial": (linear_model.LogisticRegression(), THREE),
    "one against the rest": (linear_model.SGDClassifier("log_loss", alpha=0.1, random_state=0), THREE),
    "discriminant": (LinearDiscriminantAnalysis(), THREE),
    "scores, two classes": (svm.LinearSVC(), TWO),
    "scores, three classes": (linear_model.RidgeClassifier(), THREE),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_formula_equals_the_plain_exact_engine(name):
    estimator, target = MODELS[name]
    assert_exact_everywhere(estimator.fit(COMPLETE, target), COMPLETE, "linear formula")


FORMULA = "y ~ np.log(income) + debt + I(debt ** 2) + C(years) + job + bs(Q('noise'), df=4)"
PLAIN = DATA[[*COMPLETE, "job"]]
REGRESSIONS = {
    "least squares": (lambda: sm.OLS(SCORE, sm.add_constant(COMPLETE, prepend=False)).fit(), COMPLETE),
    "probit": (lambda: sm.Probit(TWO, COMPLETE).fit(disp=0), COMPLETE),
    "logit formula": (lambda: smf.logit(FORMULA, PLAIN.assign(y=TWO)).fit(disp=0), PLAIN),
    "poisson formula": (lambda: smf.glm(FORMULA, PLAIN.assign(y=POSITIVE), family=sm.families.Poisson()).fit(), PLAIN),
}


@pytest.mark.parametrize("name", REGRESSIONS)
def test_statsmodels_regressions_equal_the_plain_exact_engine(name):
    fit, frame = REGRESSIONS[name]
    assert_exact_everywhere(fit(), frame, "linear formula")


@pytest.mark.parametrize("right_side", ["debt * noise", "I(debt + noise)", "debt + noise.clip(0)"])
def test_a_formula_that_may_combine_values_is_not_taken_for_a_sum(right_side):
    frame = COMPLETE[["debt", "noise"]]
    _, _, shortcut, note = found(smf.ols(f"y ~ {right_side}", frame.assign(y=SCORE)).fit(), frame)
    assert (type(shortcut), note) == (Shortcut, None)


def with_weights(estimator, weights):
    frame = pd.DataFrame(np.outer([1.0, 0.0], np.ones(len(weights)))).add_prefix("x")
    estimator.fit(frame, [1, 0])
    estimator.coef_[...], estimator.intercept_ = weights, estimator.intercept_ * 0
    model, rows, shortcut, _ = found(estimator, frame)
    return model, shortcut, RowContrast.of(rows[:1], rows[1:], singles(rows))


def test_the_sum_of_thirty_features_gives_thirty_ones():
    _, shortcut, contrast = with_weights(linear_model.LinearRegression(), np.ones(30))
    assert solution(shortcut, contrast, "prediction").values.ravel().tolist() == [1] * 30


def test_log_odds_are_the_weights_until_a_mixed_row_is_clipped():
    _, shortcut, contrast = with_weights(linear_model.LogisticRegression(), np.tile([1, -1], 15))
    assert solution(shortcut, contrast, "log-odds").values[0, :, 1].tolist() == [1, -1] * 15
    assert shortcut.offer(contrast, "prediction") is None

    _, shortcut, contrast = with_weights(linear_model.LogisticRegression(), np.tile([2, -2], 15))
    assert shortcut.offer(contrast, "log-odds") is None

    assert assert_exact(*with_weights(linear_model.LogisticRegression(), [30, -29, 1]), "log-odds").clipped


def test_players_with_no_weight_stay_out_of_the_table():
    _, shortcut, contrast = with_weights(linear_model.LogisticRegression(), [np.log(3), *[0] * 60])
    values = solution(shortcut, contrast, "prediction").values[0, :, 1]
    np.testing.assert_allclose(values, [0.75 - 0.5, *[0] * 60], rtol=1e-14, atol=0)


def test_a_mixed_row_that_overflows_is_the_models_error():
    _, shortcut, contrast = with_weights(linear_model.PoissonRegressor(), [1, -1])
    with pytest.raises(ModelError, match="no finite prediction"):
        solution(shortcut, RowContrast.of(contrast.rows[:1] * 800, contrast.rows[1:], contrast.players))
