"""Sound models that record their columns, classes or parts in ways of their own."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import statsmodels.api as sm
import xgboost
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LinearRegression, TweedieRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer

from reportgen.core.errors import InputError

NUMBERS = ["income", "age"]
CAT = {"iterations": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
pytestmark = pytest.mark.filterwarnings("ignore")  # these small fits need not converge


class LogLink:
    pass


class GeneralizedLinearRegressor:
    """As glum's: it counts each level as a feature, has no feature_names_in_, and takes columns by position."""

    __module__ = "glum._glm"
    n_features_in_ = 4
    link_instance = LogLink()

    def __init__(self):
        self._feature_dtypes_ = {"region": pd.CategoricalDtype(["west", "east", "north"]), "age": np.dtype(int)}
        self.coef_ = np.array([0.3, 0.2, 0.1, 0.01])

    def predict(self, rows):
        return np.exp(self.coef_[rows.iloc[:, 0].cat.codes] + self.coef_[3] * rows.iloc[:, 1])


def test_a_glum_model_gets_its_columns_and_categories(loans, load):
    model = load(GeneralizedLinearRegressor(), target="loss")
    expected = np.exp(loans.region.map({"west": 0.3, "east": 0.2, "north": 0.1}) + 0.01 * loans.age)
    assert_allclose(model.predict(loans)[:, 0], expected)
    assert (model.columns, model.link) == (("region", "age"), "log")


@pytest.fixture
def claims(loans):
    random = np.random.default_rng(1)
    counts = random.poisson(loans.loss / 500) * (random.random(len(loans)) > loans.age / 150)
    return loans.assign(income=loans.income / 100, age=loans.age / 50, loss=counts)


@pytest.mark.parametrize("inflation", [None, ["const", "income"], ["const", "age"]])
@pytest.mark.parametrize("formula", [False, True])
def test_a_zero_inflated_model_predicts_its_mean(formula, inflation, claims, load, dump):
    design = sm.add_constant(claims[NUMBERS])
    keys = {"exog_infl": design[inflation]} if inflation else {}
    if formula:
        result = sm.ZeroInflatedPoisson.from_formula("loss ~ income + region", claims, **keys).fit(disp=0)
    else:
        result = sm.ZeroInflatedPoisson(claims.loss, design[["const", "income"]], **keys).fit(disp=0)
    model = load(path=dump(result), data=claims, target="loss")
    assert_allclose(model.predict(claims[5:9])[:, 0], result.predict()[5:9])


def test_a_zero_inflated_model_on_arrays_finds_its_columns_by_their_values(claims, load):
    design = sm.add_constant(claims[NUMBERS].to_numpy())
    result = sm.ZeroInflatedNegativeBinomialP(claims.loss.to_numpy(), design, exog_infl=design[:, [2, 0]]).fit(disp=0)
    assert_allclose(load(result, data=claims, target="loss", features=NUMBERS).predict(claims)[:, 0], result.predict())
    result = sm.ZeroInflatedPoisson(claims.loss.to_numpy(), design, exog_infl=design[:, [2]] ** 2).fit(disp=0)
    with pytest.raises(InputError, match="exog_infl"):
        load(result, data=claims, target="loss", features=NUMBERS)


def test_a_hurdle_model_finds_its_columns(claims, load):
    from statsmodels.discrete.truncated_model import HurdleCountModel

    result = HurdleCountModel(claims.loss, sm.add_constant(claims[NUMBERS])).fit(disp=0)
    assert_allclose(load(result, data=claims, target="loss").predict(claims)[:, 0], result.predict())


@pytest.mark.parametrize(
    ("loss", "target", "kind"),
    [("RMSE", "loss", "RawFormulaVal"), ("Poisson", "age", "Exponent"), ("Logloss", "status", "Probability")],
)
def test_a_sum_of_catboost_models(loss, target, kind, loans, load, tmp_path):
    rows = loans[["income"]]
    models = [
        catboost.CatBoost({**CAT, "loss_function": loss, "depth": depth}).fit(rows, loans[target]) for depth in (1, 2)
    ]
    summed = catboost.sum_models(models, [0.5, 0.5])
    summed.save_model(str(tmp_path / "m.cbm"))
    expected = summed.predict(rows, prediction_type=kind).reshape(len(rows), -1)
    for model in (load(summed, target=target), load(path="m.cbm", target=target)):
        assert_allclose(model.predict(loans), expected)


@pytest.mark.parametrize(
    "estimator",
    [
        xgboost.XGBRegressor(n_estimators=3, n_jobs=1, objective="binary:logistic"),
        lightgbm.LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1, objective="binary"),
    ],
    ids=["xgboost", "lightgbm"],
)
def test_a_logistic_regressor_predicts_a_share(estimator, loans, load):
    data = loans.assign(loss=(loans.loss / loans.loss.max() - 0.2).clip(0))
    fitted = estimator.fit(data[NUMBERS], data.loss)
    for given in (fitted, getattr(fitted, "booster_", None) or fitted.get_booster()):
        model = load(given, data=data, target="loss")
        assert (model.classifier, model.link) == (False, "logit")
        assert_allclose(model.predict(data)[:, 0], fitted.predict(data[NUMBERS]))


@pytest.mark.parametrize(
    "estimator",
    [
        TweedieRegressor(power=0),
        TweedieRegressor(power=1.5),
        HistGradientBoostingRegressor(max_iter=2, categorical_features=["age"]),
        GaussianProcessRegressor(kernels.Matern() + kernels.WhiteKernel(), optimizer=None),
        KNeighborsRegressor(p=3),
        make_pipeline(SplineTransformer(), LinearRegression()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_stock_estimators_load_from_skops(estimator, loans, load, tmp_path):
    skops.io.dump(estimator.fit(loans[NUMBERS], loans.loss), tmp_path / "m.skops")
    assert_allclose(load(path="m.skops", target="loss").predict(loans)[:, 0], estimator.predict(loans[NUMBERS]))


def test_skops_still_checks_the_function_inside_a_partial(load, tmp_path):
    import pickle
    from functools import partial

    skops.io.dump(FunctionTransformer(partial(pickle.loads)), tmp_path / "m.skops")
    with pytest.raises(InputError, match=r"not known to be safe: _pickle\.loads"):
        load(path="m.skops")
