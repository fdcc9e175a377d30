"""The scale of a model's predictions: their size, their link, and whether it is that of the target."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import ensemble, linear_model
from sklearn.pipeline import make_pipeline

from reportgen.core.errors import InputError, ModelError

NUMBERS = ["income", "age"]
XGB = {"n_estimators": 3, "n_jobs": 1}
LGB = {"n_estimators": 3, "n_jobs": 1, "verbose": -1}
CAT = {"iterations": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}


@pytest.fixture
def policies(loans):
    random = np.random.default_rng(1)
    years = random.uniform(1, 9, len(loans))
    claims = random.poisson(years * loans.loss / 1000)
    return loans.assign(years=years, claims=claims, rate=claims / years, bad=1 * (loans.status == "bad"))


@pytest.mark.parametrize("slim", [False, True])
@pytest.mark.parametrize(
    ("left", "target", "reason"),
    [
        ("np.log(loss)", "loss", "it predicts np.log(loss)"),
        ("I(loss / 1000)", "loss", "it predicts I(loss / 1000)"),
        ("rate", "claims", "it predicts rate"),
        ("Q('loss')", "loss", None),
        ("loss", "loss", None),
        ("np.log(loss)", None, None),
    ],
)
def test_a_formula_is_scored_only_against_its_left_side(left, target, reason, slim, policies, load):
    result = smf.ols(f"{left} ~ income", policies).fit()
    if slim:
        result.remove_data()
    model = load(result, data=policies, target=target)
    assert model.off_target == reason
    assert any("is not measured" in note for note in model.notes) == (reason is not None)


def test_a_target_that_is_already_transformed_is_scored(policies, load):
    data = policies.assign(log_loss=np.log(policies.loss))
    assert load(smf.ols("np.log(loss) ~ income", data).fit(), data=data, target="log_loss").off_target is None


def test_arrays_fitted_to_a_transformed_target_are_not_scored(loans, load):
    exog = sm.add_constant(loans[NUMBERS])
    assert (
        load(sm.OLS(np.log(loans.loss), exog).fit(), target="loss").off_target == "it predicts a transformation of loss"
    )
    assert load(sm.OLS(loans.loss, exog).fit(), target="loss").off_target is None


@pytest.mark.parametrize("slim", [False, True])
@pytest.mark.parametrize("term", ["exposure", "offset", None])
@pytest.mark.parametrize("generalised", [False, True])
def test_a_rate_is_not_scored_against_counts(generalised, term, slim, policies, load):
    keys = {"exposure": {"exposure": policies.years}, "offset": {"offset": np.log(policies.years)}, None: {}}[term]
    if generalised:
        result = smf.glm("claims ~ age", policies, family=sm.families.Poisson(), **keys).fit()
    else:
        result = smf.poisson("claims ~ age", policies, **keys).fit(disp=0)
    if slim:
        result.remove_data()
    model = load(result, data=policies, target="claims")
    assert (model.link, model.takes_offset, bool(model.off_target)) == ("log", bool(term), bool(term))
    assert_allclose(model.predict(policies)[:, 0], np.exp(result.params.iloc[0] + result.params.iloc[1] * policies.age))
    if term:
        assert load(result, data=policies, target="rate").off_target is None


def test_a_margin_is_not_scored_against_0_and_1(policies, load):
    rows, bad = policies[NUMBERS], policies.bad.to_numpy()

    def logistic(margins, _):
        return expit(margins) - bad, expit(margins) * expit(-margins)

    boosters = [
        xgboost.train({"nthread": 1}, xgboost.DMatrix(rows, bad), 8, obj=logistic),
        lightgbm.train({"objective": logistic, "verbose": -1, "num_threads": 1}, lightgbm.Dataset(rows, bad), 8),
    ]
    for booster in boosters:
        assert "the target is 0 or 1" in load(booster, data=policies, target="bad").off_target
    for regression in (linear_model.LinearRegression(), xgboost.XGBRegressor(**XGB)):
        assert load(regression.fit(rows, bad), data=policies, target="bad").off_target is None


def test_a_ranker_is_not_scored(policies, load):
    rows, groups = policies[NUMBERS], np.arange(len(policies)) // 10
    rankers = [
        xgboost.XGBRanker(**XGB).fit(rows, policies.bad, qid=groups),
        lightgbm.LGBMRanker(**LGB).fit(rows, policies.bad, group=np.bincount(groups)),
        catboost.CatBoostRanker(**CAT).fit(rows, policies.bad, group_id=groups),
    ]
    assert {load(ranker, data=policies, target="bad").off_target for ranker in rankers} == {
        "it gives scores for ranking"
    }


@pytest.mark.filterwarnings("ignore")
def test_random_effects_are_said_to_be_left_out(loans, load):
    result = smf.mixedlm("loss ~ age", loans, groups=loans.region).fit()
    model = load(result, target="loss")
    assert_allclose(model.predict(loans)[:, 0], result.fe_params.iloc[0] + result.fe_params.iloc[1] * loans.age)
    assert any("random effects" in note for note in model.notes)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "target", "link"),
    [
        (linear_model.Ridge(), "claims", "identity"),
        (linear_model.PoissonRegressor(), "claims", "log"),
        (linear_model.TweedieRegressor(power=0), "claims", "identity"),
        (linear_model.TweedieRegressor(power=1.5), "claims", "log"),
        (linear_model.LogisticRegression(), "bad", "logit"),
        (linear_model.LogisticRegression(), "grade", None),
        (ensemble.HistGradientBoostingRegressor(loss="gamma", max_iter=2), "loss", "log"),
        (ensemble.GradientBoostingClassifier(n_estimators=2), "bad", "logit"),
        (ensemble.RandomForestClassifier(2), "bad", None),
        (xgboost.XGBRegressor(**XGB, objective="reg:tweedie"), "claims", "log"),
        (xgboost.XGBClassifier(**XGB), "bad", "logit"),
        (lightgbm.LGBMRegressor(**LGB, objective="poisson"), "claims", "log"),
        (lightgbm.LGBMRegressor(**LGB, reg_sqrt=True), "claims", None),
        (lightgbm.LGBMClassifier(**LGB), "bad", "logit"),
        (catboost.CatBoostRegressor(**CAT, loss_function="Tweedie:variance_power=1.5"), "claims", "log"),
        (catboost.CatBoostClassifier(**CAT), "bad", "logit"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_the_link_is_the_one_that_the_library_uses(estimator, target, link, policies, load):
    fitted = estimator.fit(policies[NUMBERS], policies[target])
    for given in (fitted, make_pipeline(fitted)):
        model = load(given, data=policies, target=target)
        assert (model.link, model.takes_offset) == (link, False)


@pytest.mark.parametrize("size", [1e200, -1e200, 1e-200])
def test_sizes_that_squares_cannot_survive_are_refused(size, load):
    with pytest.raises(InputError, match="other units"):
        load(lambda rows: size * rows.age, target="loss")


def test_a_later_prediction_that_is_too_large_names_its_row(loans, load):
    model = load(lambda rows: np.exp(rows.age), target="loss")
    assert model.predict(loans.assign(age=230)).max() == np.exp(230)
    with pytest.raises(ModelError, match=r"too large to explain.*age = 231"):
        model.predict(loans.assign(age=231))


def test_a_long_table_is_predicted_once_unless_its_rows_change(load):
    sizes = []

    def double(rows):
        sizes.append(len(rows))
        return 2 * rows["x"]

    frame = pd.DataFrame({"x": np.arange(60_000.0)})
    model = load(double, data=frame, target=None)
    sizes.clear()
    for rows in (frame, frame[25_000:50_000], frame[:25_000] + 1):
        assert np.array_equal(model.predict_table(rows), 2 * rows)
    assert sum(sizes) == 60_000 + 25_000
