"""A model of a quantile or an expectile is judged by its own loss, and never by the mean's."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xgboost
from scipy import stats
from sklearn import ensemble, linear_model, metrics
from support import caveats, page_text, says

import reportgen

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"a": RANDOM.uniform(0, 1, 1500)})
DATA["y"] = DATA.a + RANDOM.exponential(1, 1500)
X, NINTH = DATA[["a"]], np.log(10)
CAT = {"iterations": 40, "depth": 2, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
LGBM = {"n_estimators": 30, "num_leaves": 3, "verbose": -1}
XGB = {"n_estimators": 10, "max_depth": 1}


def audit(model, data=DATA, **keys):
    entries = {"models": {"m": keys}, "comparisons": [{"compare": "performance"}], "data": {"target": "y"}}
    return reportgen.build(entries, data=data, models=None if model is None else {"m": model})


def findings(report):
    return caveats(report, "worse-than-constant") + caveats(report, "miscalibrated")


@pytest.mark.parametrize(
    ("estimator", "level"),
    [
        (linear_model.QuantileRegressor(quantile=0.9, alpha=0), 0.9),
        (ensemble.GradientBoostingRegressor(loss="quantile", alpha=0.9, **XGB), 0.9),
        (ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=0.9, max_iter=30, max_depth=1), 0.9),
        (ensemble.HistGradientBoostingRegressor(loss="absolute_error", max_iter=30, max_depth=1), 0.5),
        (xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.9, **XGB), 0.9),
        (xgboost.XGBRegressor(objective="reg:absoluteerror", n_estimators=60, max_depth=1), 0.5),
        (lightgbm.LGBMRegressor(objective="quantile", alpha=0.8, **LGBM), 0.8),
        (lightgbm.LGBMRegressor(objective="mae", **LGBM), 0.5),
        (catboost.CatBoostRegressor(loss_function="Quantile:alpha=0.9", learning_rate=0.2, **CAT), 0.9),
        (catboost.CatBoostRegressor(loss_function="MAE", learning_rate=0.2, **CAT), 0.5),
        (None, 0.9),
    ],
)
def test_a_quantile_is_read_from_the_loss_and_judged_by_it(estimator, level, tmp_path):
    fitted = smf.quantreg("y ~ a", DATA).fit(q=level) if estimator is None else estimator.fit(X, DATA.y)
    ending = {"xgboost": "json", "lightgbm": "txt", "catboost": "cbm"}.get(type(fitted).__module__.split(".")[0])
    if ending:
        getattr(fitted, "booster_", fitted).save_model(str(tmp_path / f"m.{ending}"))
    report = audit(None, path=str(tmp_path / f"m.{ending}")) if ending else audit(fitted)
    predicted = np.asarray(fitted.predict(X), dtype=float)  # or scikit-learn would sum in float32
    assert report.models[0].quantile == level
    assert findings(report) == []
    found = report.results.comparisons[0].metrics_of("m", None)
    assert found["pinball-loss"].value == pytest.approx(metrics.mean_pinball_loss(DATA.y, predicted, alpha=level))
    assert found["pinball-explained"].value == pytest.approx(metrics.d2_pinball_score(DATA.y, predicted, alpha=level))
    assert report.models[0].performance.metrics["Coverage"] == pytest.approx(np.mean(DATA.y <= predicted), abs=0.002)
    assert "the pinball loss of m is" in report.results.comparisons[0].summary


@pytest.mark.parametrize(
    "estimator",
    [ensemble.GradientBoostingRegressor(**XGB), lightgbm.LGBMRegressor(**LGBM), xgboost.XGBRegressor(**XGB)],
)
def test_a_squared_error_names_no_quantile(estimator):
    assert audit(estimator.fit(X, DATA.y)).models[0].quantile is None


def test_a_function_is_said_to_be_of_a_quantile_and_is_held_to_it():
    assert len(findings(audit(lambda rows: rows["a"] + NINTH))) == 2
    right = audit(lambda rows: rows["a"] + NINTH, quantile=0.9)
    assert findings(right) == []
    assert says(page_text(right), "For m", "0.9 quantile")
    worse, too_low = findings(audit(lambda rows: rows["a"] + 1, quantile=0.9))
    constant = np.full(1500, np.quantile(DATA.y, 0.9, method="inverted_cdf"))
    assert worse.numbers["constant"] == pytest.approx(metrics.mean_pinball_loss(DATA.y, constant, alpha=0.9))
    assert "too low" in too_low.message
    assert too_low.numbers["actual"] == pytest.approx(DATA.a.mean() + np.quantile(DATA.y - DATA.a, 0.9), abs=0.01)


def test_a_median_of_0_among_many_zeros_is_not_too_high():
    data = DATA.assign(y=DATA.y * (np.arange(1500) % 5 == 0))
    assert findings(audit(lambda rows: 0 * rows["a"], data, quantile=0.5)) == []


def test_an_expectile_is_judged_by_its_own_loss():
    fitted = catboost.CatBoostRegressor(loss_function="Expectile:alpha=0.9", learning_rate=0.5, **CAT).fit(X, DATA.y)
    report, errors = audit(fitted), DATA.y - stats.expectile(DATA.y, 0.9)
    assert (report.models[0].expectile, findings(report)) == (0.9, [])
    constant = np.mean(np.where(errors > 0, 0.9, 0.1) * errors**2)
    assert report.models[0].performance.constant == pytest.approx({"Expectile loss": constant})


def test_models_with_other_aims_have_no_winner():
    models = {"mean": lambda rows: rows["a"] + 1, "high": lambda rows: rows["a"] + NINTH}
    spec = {
        "data": {"target": "y"},
        "models": {"mean": {}, "high": {"quantile": 0.9}},
        "comparisons": [{"compare": "performance"}, {"compare": "challenger"}],
        "checks": [{"check": "performance", "metric": "coverage", "min": 0.87, "models": ["high"]}],
    }
    report = reportgen.build(spec, data=DATA, models=models)
    performance, challenger = report.results.comparisons
    assert "neither is called better" in performance.summary
    assert [group.outcome.borne_out for group in challenger.groups if group.outcome] == [None]
    assert report.results.checks[0].status == "passed"
    assert "Coverage" in report.to_html()


def test_a_classifier_has_no_quantile():
    with pytest.raises(reportgen.InputError, match="Remove quantile"):
        audit(lambda rows: rows["a"], DATA.assign(y=DATA.y > 1), quantile=0.9)
