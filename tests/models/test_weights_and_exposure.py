import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import PoissonRegressor, RidgeClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import predictions_of

from reportgen.core.errors import InputError
from reportgen.methods.shapley.shortcuts import MarginShortcut, find_shortcut

RATES = {"target": "claims", "exposure": "years"}
X = ["age", "power"]
GLM = {"fit": "sklearn.linear_model.PoissonRegressor", "params": {"alpha": 0, "tol": 1e-10}}


@pytest.fixture
def policies():
    rng = np.random.default_rng(0)
    rows = 400
    frame = pd.DataFrame({"age": rng.integers(18, 80, rows), "power": rng.normal(size=rows).round(2)})
    frame["years"] = rng.uniform(0.5, 6, rows).round(2)
    frame["claims"] = rng.poisson(frame.years * np.exp(-0.01 * frame.age + 0.3 * frame.power - 0.4))
    return frame


def rates(opened):
    return predictions_of(opened)[:, 0]


def has_exact_shortcut(opened):
    shortcut, note = find_shortcut(opened.audited, opened.table.frame[opened.features], 0)
    return isinstance(shortcut, MarginShortcut) and note is None


@pytest.mark.parametrize(
    ("fit", "params"),
    [("sklearn.linear_model.Ridge", {"alpha": 30}), ("sklearn.kernel_ridge.KernelRidge", {"kernel": "rbf"})],
)
def test_whole_weights_give_the_model_of_repeated_rows(fit, params, policies, study):
    rng = np.random.default_rng(1)
    data = policies.assign(w=rng.integers(0, 3, 400) * (1 + (policies.power > 0)), town=rng.integers(0, 130, 400))
    data["town"] = ("T" + data.town.astype(str)).mask(data.index % 50 == 0)
    data.loc[::7, "power"] = np.nan
    assert data[data.w > 0].town.nunique() > 100
    model = {"fit": fit, "params": params}
    # The weights are scaled to average 1, so the penalty counts for more than it does among the repeated rows.
    heavier = {"fit": fit, "params": params | {"alpha": params.get("alpha", 1) * float(data.w[data.w > 0].mean())}}
    weighted = study(data, model, data={"target": "claims", "weight": "w"})
    repeated = study(data.loc[data.index.repeat(data.w)].drop(columns="w"), heavier, data={"target": "claims"})
    assert "w" not in weighted.features
    assert_allclose(rates(weighted), repeated.audited.predict(weighted.table.frame)[:, 0], atol=1e-8)
    assert weighted.audited.trained_on.tolist() == np.flatnonzero(data.w).tolist()


def test_weights_reach_the_calibration(policies, study):
    data = policies.assign(claims=policies.claims > 1)
    opened = study(data, {"fit": "sklearn.linear_model.RidgeClassifier"}, data={"target": "claims", "weight": "years"})
    scaled = StandardScaler().fit(data[X], sample_weight=data.years).transform(data[X])
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    own = CalibratedClassifierCV(RidgeClassifier(), cv=folds, ensemble=False)
    own.fit(scaled, data.claims, data.years / data.years.mean())
    assert_allclose(predictions_of(opened), own.predict_proba(scaled), atol=1e-7)


def test_a_fit_with_an_exposure_is_the_poisson_glm_with_that_offset(policies, study):
    data = policies.assign(w=1 + policies.index % 3)
    opened = study(data, GLM, data={**RATES, "weight": "w"})
    own = smf.glm("claims ~ age + power", data, family=sm.families.Poisson(), exposure=data.years, freq_weights=data.w)
    assert_allclose(rates(opened), own.fit().predict(data), rtol=1e-6)
    assert any("'claims' per unit of 'years'" in note and "'years' times 'w'" in note for note in opened.audited.notes)
    assert opened.features == X
    assert has_exact_shortcut(opened)
    other_weights = study(data.assign(w=data.w + 1), GLM, data={**RATES, "weight": "w"})
    assert opened.audited.fingerprint != other_weights.audited.fingerprint


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ({"fit": "sklearn.neighbors.KNeighborsRegressor"}, RATES, "takes no sample_weight"),
        ({"fit": "sklearn.linear_model.LogisticRegression"}, RATES, "is a classifier, but with data.exposure"),
        ({**GLM, "offset": True}, RATES, "needs no offset"),
    ],
)
def test_a_fit_that_cannot_be_weighted_is_refused(model, data, message, policies, study):
    with pytest.raises(InputError, match=message):
        study(policies, model, data=data)


@pytest.mark.parametrize("estimator", [PoissonRegressor(), lightgbm.LGBMRegressor(n_estimators=5, verbose=-1)])
def test_a_model_that_reads_the_exposure_gets_1_and_keeps_its_shortcut(estimator, policies, study):
    columns = ["years", *X]
    estimator.fit(policies[columns], policies.claims)
    opened = study(policies, estimator, data=RATES)
    assert opened.features == X
    assert_allclose(rates(opened), estimator.predict(policies[columns].assign(years=1.0)))
    assert has_exact_shortcut(opened)


def test_a_function_of_rates_is_no_classifier_though_claims_are_0_or_1(policies, study):
    opened = study(policies.assign(claims=policies.claims.clip(0, 1)), lambda rows: rows.age / 200, data=RATES)
    assert not opened.audited.classifier


@pytest.mark.parametrize("formula", [True, False])
@pytest.mark.parametrize("term", ["offset", "exposure"])
def test_statsmodels_is_scored_only_if_its_offset_is_the_exposure(formula, term, policies, study):
    def fitted(years):
        rows = policies.iloc[50:]
        options = {"family": sm.families.Poisson(), term: (np.log(years) if term == "offset" else years).iloc[50:]}
        if formula:
            return smf.glm("claims ~ age + power", rows, **options).fit()
        return sm.GLM(rows.claims, sm.add_constant(rows[X]), **options).fit()

    result = fitted(policies.years)
    opened = study(policies, result, data=RATES)
    assert opened.audited.off_target is None
    assert_allclose(rates(opened)[50:] * policies.years[50:], result.fittedvalues)
    assert "does not match the exposure" in study(policies, fitted(12 * policies.years), data=RATES).audited.off_target


def test_statsmodels_fitted_to_the_rate_is_scored(policies, study):
    result = smf.wls("I(claims / years) ~ age", policies, weights=policies.years).fit()
    assert study(policies, result, data=RATES).audited.off_target is None


def xgboost_with_margin(policies):
    booster = xgboost.XGBRegressor(objective="count:poisson", n_estimators=20, max_depth=2, base_score=0.3, n_jobs=1)
    return booster.fit(policies[X], policies.claims, base_margin=np.log(policies.years))


@pytest.mark.parametrize("form", ["file", "wrapper", "pipeline"])
def test_xgboost_with_an_offset_adds_no_base_score(form, policies, study, dump, tmp_path):
    booster = xgboost_with_margin(policies)
    booster.save_model(tmp_path / "m.json")
    path = "m.json" if form == "file" else dump(booster if form == "wrapper" else make_pipeline(booster))
    opened = study(policies, {"path": path, "offset": True}, data=RATES)
    assert_allclose(rates(opened), booster.predict(policies[X], base_margin=np.zeros(400)), rtol=1e-6)
    assert has_exact_shortcut(opened)
    assert not opened.audited.assumptions
    assert any("log of 'years' as an offset" in note for note in opened.audited.notes)


def test_lightgbm_with_an_offset_predicts_rates(policies, study, dump):
    booster = lightgbm.LGBMRegressor(objective="poisson", n_estimators=10, verbose=-1, n_jobs=1)
    booster.fit(policies[X], policies.claims, init_score=np.log(policies.years))
    opened = study(policies, {"path": dump(booster), "offset": True}, data=RATES)
    assert_allclose(rates(opened), np.exp(booster.predict(policies[X], raw_score=True)))
    assert has_exact_shortcut(opened)


def test_catboost_with_an_offset_predicts_rates(policies, study, dump):
    import catboost

    booster = catboost.CatBoostRegressor(10, loss_function="Poisson", verbose=0, allow_writing_files=False)
    booster.fit(policies[X], policies.claims, baseline=np.log(policies.years))
    opened = study(policies, {"path": dump(booster), "offset": True}, data=RATES)
    assert_allclose(rates(opened), booster.predict(catboost.Pool(policies[X], baseline=np.zeros(400))))


def test_glum_with_an_offset_predicts_rates(policies, study, dump):
    glm = pytest.importorskip("glum").GeneralizedLinearRegressor(family="poisson", alpha=0)
    glm.fit(policies[X], policies.claims, offset=np.log(policies.years))
    opened = study(policies, {"path": dump(glm), "offset": True}, data=RATES)
    assert_allclose(rates(opened) * policies.years, glm.predict(policies[X], offset=np.log(policies.years)))


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_forgotten_offset_is_asked_about_unless_scores_settle_it(in_pipeline, policies, study, dump):
    booster = xgboost_with_margin(policies)
    model = {"path": dump(make_pipeline(booster) if in_pipeline else booster)}
    with pytest.raises(InputError, match=r"base margin.*models\.m\.offset to false or true"):
        study(policies, model, data=RATES)
    for offset, margin in {True: np.zeros(400), False: None}.items():
        own = booster.predict(policies[X], base_margin=margin)
        assert_allclose(rates(study(policies, {**model, "offset": offset}, data=RATES)), own, rtol=1e-6)
        assert_allclose(rates(study(policies.assign(s=own), {**model, "scores": "s"}, data=RATES)), own, rtol=1e-6)


def test_a_model_of_totals_is_asked_about(policies, study, dump):
    totals = PoissonRegressor().fit(policies[X], policies.claims)
    with pytest.raises(InputError, match=r"1\.00 if they are totals.*models\.m\.offset"):
        study(policies, totals, data=RATES)
    confirmed = study(policies, {"path": dump(totals), "offset": False}, data=RATES)
    assert_allclose(rates(confirmed), totals.predict(policies[X]))


@pytest.mark.parametrize(
    ("estimator", "data", "message"),
    [
        (PoissonRegressor(), RATES, "offset is for an XGBoost"),
        (xgboost.XGBRegressor(n_estimators=2), RATES, "only under a log link"),
        (xgboost.XGBRegressor(n_estimators=2, objective="count:poisson"), {"target": "claims"}, "data.exposure"),
    ],
)
def test_an_offset_that_cannot_be_is_refused(estimator, data, message, policies, study, dump):
    with pytest.raises(InputError, match=message) as caught:
        study(policies, {"path": dump(estimator.fit(policies[X], policies.claims)), "offset": True}, data=data)
    assert caught.value.problems[0].key == ("models", "m", "offset")
