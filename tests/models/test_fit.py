import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import PoissonRegressor
from support import predictions_of

from reportgen.core.errors import InputError

LINEAR = "sklearn.linear_model.LinearRegression"
FOREST = {"fit": "sklearn.ensemble.RandomForestClassifier", "params": {"n_estimators": 3}}


def test_a_linear_fit_recovers_an_exact_rule_over_every_kind_of_column(loans, load):
    data = loans.assign(owner=loans.index % 2 == 0, opened=pd.date_range("2020", periods=240))
    data["loss"] = 2 * data.income + 7 * (data.region == "west") + 5 * data.owner + data.index
    model = load(fit=LINEAR, data=data, target="loss")
    assert_allclose(model.predict(data)[:, 0], data.loss)
    gap = model.predict(data.assign(income=np.nan))[:, 0]
    assert_allclose(gap, data.loss + 2 * (data.income.median() - data.income))
    assert model.known_levels == {"region": {"east", "north", "west"}}


@pytest.mark.parametrize("scale", [1e10, 1, 1e-9])
@pytest.mark.parametrize("fit", ["sklearn.svm.SVR", "sklearn.tree.DecisionTreeRegressor"])
def test_a_regressor_predicts_well_as_typed_at_any_scale(fit, scale, loans, load):
    data = loans.assign(loss=loans.loss * scale)
    errors = load(fit=fit, data=data, target="loss").predict(data)[:, 0] - data.loss
    assert (errors**2).mean() < 0.15 * data.loss.var()


@pytest.mark.parametrize(
    ("fit", "params"),
    [
        ("sklearn.svm.SVC", {}),
        ("sklearn.linear_model.LogisticRegression", {"class_weight": {"mid": 1.5}}),
        ("sklearn.ensemble.BaggingClassifier", {"estimator": "sklearn.tree.DecisionTreeClassifier"}),
        ("sklearn.ensemble.VotingClassifier", {"voting": "soft", "estimators": [["forest", FOREST]]}),
        ("xgboost.XGBClassifier", {"n_estimators": 5, "max_depth": 4}),
        ("lightgbm.LGBMClassifier", {"n_estimators": 20, "min_data_in_leaf": 5}),
        ("catboost.CatBoostClassifier", {"iterations": 10}),
    ],
)
def test_classifiers_give_probabilities_by_label(fit, params, loans, load):
    model = load(fit=fit, params=params, target="grade")
    found = model.predict(loans)
    assert_allclose(found.sum(axis=1), 1, atol=1e-6)
    assert (np.array(model.outputs)[found.argmax(axis=1)] == loans.grade).mean() > 0.75


def test_the_seed_settles_the_fit(loans, load):
    first, again, other = (load(**FOREST, seed=seed).predict(loans).tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_held_out_rows_and_rows_without_a_target_are_not_trained_on(loans, load):
    loans.loc[:39, "loss"] = np.nan
    tree = load(fit="sklearn.tree.DecisionTreeRegressor", target="loss", holdout=0.25)
    learnt = np.flatnonzero(np.isclose(tree.predict(loans)[:, 0], loans.loss, rtol=1e-12))
    assert len(learnt) == 150
    assert learnt.tolist() == tree.trained_on.tolist()
    assert learnt.tolist() == load(fit=LINEAR, target="loss", holdout=0.25).trained_on.tolist()
    assert "40 with no target" in tree.notes[0] and "50 to measure" in tree.notes[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fit": "subprocess.Popen"}, "not an estimator class"),
        ({"fit": "os.getcwd"}, "not an estimator class"),
        ({"fit": "sklearn.preprocessing.StandardScaler"}, "neither a classifier nor a regressor"),
        ({"fit": "sklearn.svm.LogisticRegresion"}, "sklearn.linear_model.LogisticRegression"),
        ({"fit": "sklearn.svm.SVC", "params": {"kernal": "rbf"}}, "Did you mean 'kernel'"),
        ({"fit": "xgboost.XGBClassifier", "params": {"max_dept": 2}}, "Did you mean 'max_depth'"),
        ({"fit": "sklearn.svm.SVC", "params": {"C": -1}}, "'C' parameter"),
        ({"fit": "sklearn.svm.SVC", "target": "loss"}, "Use a regressor"),
        ({"fit": LINEAR}, "Use a classifier"),
        ({"fit": LINEAR, "target": None}, "data.target"),
    ],
)
def test_a_wrong_fit_is_explained(keys, message, load):
    with pytest.raises(InputError, match=message):
        load(**keys)


def towns(rows=600):
    """The target rises with both numbers, so a falling constraint flattens the one that it reaches."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({"town": random.choice([*"abc"], rows), "income": random.random(rows)})
    data["debt"] = random.random(rows)
    data["y"] = data.income + data.debt + (data.town == "b") + 2 * data.income * (data.town == "c")
    data.loc[::9, "debt"] = np.nan
    return data


def effect(model, data, column):
    return (model.predict(data.assign(**{column: 0.9})) - model.predict(data.assign(**{column: 0.1})))[:, 0]


XGB, LGBM, CAT = "xgboost.XGBRegressor", "lightgbm.LGBMRegressor", "catboost.CatBoostRegressor"
HIST = "sklearn.ensemble.HistGradientBoostingRegressor"
QUICK = {
    XGB: {"n_estimators": 15},
    LGBM: {"n_estimators": 15, "learning_rate": 0.3},
    CAT: {"iterations": 15, "learning_rate": 0.3},
    HIST: {"max_iter": 15, "learning_rate": 0.3},
}


@pytest.mark.parametrize(
    ("fit", "params"),
    [
        (XGB, {"monotone_constraints": "(0, -1, 0)"}),
        (XGB, {"monotone_constraints": [0, -1, 0]}),
        (XGB, {"monotone_constraints": {"income": -1}}),
        (LGBM, {"mc": "0,-1,0"}),
        (LGBM, {"feature_contri": [1, 0, 1]}),
        (LGBM, {"interaction_constraints": [["town", "debt"]]}),
        (CAT, {"monotone_constraints": [0, -1, 0]}),
        (CAT, {"monotone_constraints": "1:-1", "cat_features": ["town"]}),
        (CAT, {"ignored_features": [1]}),
        (HIST, {"monotonic_cst": {"income": -1}, "categorical_features": [True, False, False]}),
        (
            "sklearn.ensemble.BaggingRegressor",
            {"estimator": {"fit": XGB, "params": {"monotone_constraints": "(0,-1,0)"}}},
        ),
        (
            "sklearn.model_selection.GridSearchCV",
            {"estimator": HIST, "cv": 2, "param_grid": {"monotonic_cst": [[0, -1, 0]]}},
        ),
    ],
)
def test_params_that_go_by_column_reach_that_column(fit, params, study):
    data = towns()
    model = study(data, {"fit": fit, "params": QUICK.get(fit, {}) | params}, data={"target": "y"}).audited
    assert effect(model, data, "income").max() <= 1e-6
    assert effect(model, data, "debt").mean() > 0.5


@pytest.mark.parametrize(("fit", "key"), [(XGB, "interaction_constraints"), (HIST, "interaction_cst")])
def test_an_interaction_is_allowed_between_the_columns_meant(fit, key, study):
    data = towns()
    model = study(data, {"fit": fit, "params": QUICK[fit] | {key: [[0, 1], [2]]}}, data={"target": "y"}).audited
    assert np.ptp(effect(model, data, "debt")) < 1e-5
    assert np.ptp(effect(model, data, "income")) > 1


def test_a_flag_can_be_given_a_direction(study):
    data = towns().assign(town=lambda rows: rows.town == "b")
    params = QUICK[HIST] | {"monotonic_cst": [-1, 0, 0]}
    model = study(data, {"fit": HIST, "params": params}, data={"target": "y"}).audited
    assert (model.predict(data.assign(town=True)) <= model.predict(data.assign(town=False))).all()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": [0, -1]}, "in order: town, income, debt"),
        ({"monotone_constraints": [1, 0, 0]}, "'town', whose levels have no order"),
        ({"monotone_constraints": {"wage": 1}}, "names 'wage'"),
        ({"monotone_constraints": 1}, "must go by column"),
        ({"forcedsplits_filename": "splits.json"}, "encoding moves the columns"),
    ],
)
def test_params_that_fit_no_column_are_refused(params, message, study):
    with pytest.raises(InputError, match=message):
        study(towns(), {"fit": LGBM, "params": params}, data={"target": "y"})


@pytest.mark.parametrize("fit", ["sklearn.linear_model.LogisticRegression", "sklearn.svm.LinearSVC", XGB])
def test_the_unit_of_the_weights_changes_nothing(fit, study):
    data = towns().assign(y=lambda rows: (rows.y > 1.5).astype(int), w=1 + np.arange(600) % 3)
    plain, *others = (
        predictions_of(study(data.assign(w=data.w * unit), {"fit": fit}, data={"target": "y", "weight": "w"}))
        for unit in (1, 1e-4, 1e9)
    )
    assert np.ptp(plain) > 0.9
    assert_allclose(others, [plain, plain], atol=1e-5)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
@pytest.mark.parametrize(
    "name", ["PoissonRegressor", "GammaRegressor", "TweedieRegressor", "Lasso", "ElasticNet", "QuantileRegressor"]
)
def test_a_default_penalty_does_not_flatten_the_rates(name, unit, study):
    data = pd.DataFrame({"kind": ["a", "b"] * 200, "y": np.tile([0.05, 0.15], 200) * unit})
    found = predictions_of(study(data, {"fit": f"sklearn.linear_model.{name}"}, data={"target": "y"}))
    assert_allclose(found[:, 0], data.y, rtol=0.02)


def test_a_penalty_that_is_given_stands(study):
    data = pd.DataFrame({"x": [-1, 1] * 200, "y": [0.05, 0.15] * 200})
    found = study(data, {"fit": "sklearn.linear_model.PoissonRegressor", "params": {"alpha": 1}}, data={"target": "y"})
    own = PoissonRegressor(alpha=1, tol=1e-9).fit(data[["x"]], data.y)
    assert_allclose(predictions_of(found)[:, 0], own.predict(data[["x"]]), rtol=1e-5)


RIDGE = "sklearn.linear_model.RidgeClassifier"
SEARCH = {"fit": "sklearn.model_selection.GridSearchCV", "params": {"estimator": RIDGE, "param_grid": {"alpha": [1]}}}
CALIBRATED = "sklearn.calibration.CalibratedClassifierCV"


@pytest.mark.parametrize("model", [{"fit": RIDGE}, SEARCH, {"fit": CALIBRATED, "params": {"estimator": SEARCH}}])
def test_the_weights_reach_an_estimator_that_is_calibrated(model, study):
    """The rows that count follow `a`, and the many that hardly count follow `b`."""
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["a", "b"])
    counts = data.index % 4 == 0
    data = data.assign(y=np.where(counts, data.a, data.b) > 0, w=np.where(counts, 1000, 1))
    found = predictions_of(study(data, model, data={"target": "y", "weight": "w"}))[:, 1]
    assert ((found > 0.5) == data.y)[counts].mean() > 0.9


def test_calibration_does_not_hide_an_estimator_that_takes_no_weights(study):
    model = {"fit": CALIBRATED, "params": {"estimator": "sklearn.neighbors.KNeighborsClassifier"}}
    with pytest.raises(InputError, match="KNeighborsClassifier takes no sample_weight"):
        study(towns().assign(y=lambda rows: rows.y > 1), model, data={"target": "y", "weight": "income"})
