import json

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from reportgen.core.errors import InputError

NUMBERS = ["income", "age"]
XGB = {"n_estimators": 8, "n_jobs": 1, "enable_categorical": True}
LGB = {"n_estimators": 8, "n_jobs": 1, "verbose": -1, "min_data_per_group": 5}
CAT = {"iterations": 8, "thread_count": 1, "verbose": 0, "allow_writing_files": False}


@pytest.fixture
def training(loans):
    """With gaps, and with categories in an order that sorting would not give."""
    region = pd.Categorical(loans.region, ["north", "west", "east"])
    return loans[NUMBERS].assign(income=loans.income.mask(loans.index % 9 == 0), region=region)


@pytest.fixture
def saved(tmp_path, dump):
    def run(fitted, form):
        native = getattr(fitted, "booster_", fitted)
        if form == "booster":
            return dump(native if native is not fitted else fitted.get_booster())
        if form in ("wrapper", "pipeline"):
            return dump(fitted if form == "wrapper" else make_pipeline(fitted))
        native.save_model(str(tmp_path / f"model.{form}"))
        return f"model.{form}"

    return run


CLASSIFIERS = {
    "xgboost": lambda: xgboost.XGBClassifier(**XGB),
    "lightgbm": lambda: lightgbm.LGBMClassifier(**LGB),
    "catboost": lambda: catboost.CatBoostClassifier(**CAT, cat_features=["region"]),
}
FORMS = [
    *[("xgboost", form) for form in ("json", "ubj", "wrapper", "booster", "pipeline")],
    *[("lightgbm", form) for form in ("txt", "wrapper", "booster", "pipeline")],
    *[("catboost", form) for form in ("cbm", "wrapper", "pipeline")],
]


@pytest.mark.parametrize("target", ["status", "grade"])
@pytest.mark.parametrize(("library", "form"), FORMS)
def test_native_categories_keep_their_training_codes(library, form, target, loans, training, load, saved):
    labels, codes = np.unique(loans[target], return_inverse=True)
    fitted = CLASSIFIERS[library]().fit(training, codes)
    west = loans.assign(income=training.income)[loans.region == "west"]
    model = load(path=saved(fitted, form), data=west, target=target)
    assert model.outputs == tuple(labels)
    assert any("come from the target" in note for note in model.notes)
    assert_allclose(model.predict(west), fitted.predict_proba(training.loc[west.index]), atol=1e-7)
    assert model.version_mismatches == {}
    assert model.fingerprint is not None
    if library != "catboost":
        assert model.known_levels == {"region": {"east", "north", "west"}}


@pytest.mark.parametrize(
    ("fitted", "form"),
    [
        (xgboost.XGBRegressor(**XGB, objective="count:poisson"), "json"),
        (xgboost.XGBRegressor(**XGB, booster="dart"), "json"),
        (xgboost.XGBRegressor(n_estimators=3, n_jobs=1, booster="gblinear"), "ubj"),
        (xgboost.XGBRegressor(**XGB, missing=30), "wrapper"),
        (lightgbm.LGBMRegressor(**LGB, objective="poisson"), "txt"),
        (lightgbm.LGBMRegressor(**LGB, min_child_samples=1000), "txt"),
        (catboost.CatBoostRegressor(**CAT, loss_function="Poisson"), "cbm"),
    ],
)
def test_regressors_predict_the_mean(fitted, form, loans, load, saved):
    fitted.fit(loans[NUMBERS], loans.loss / 1000)
    model = load(path=saved(fitted, form), target="loss")
    assert not model.classifier
    assert_allclose(model.predict(loans)[:, 0], fitted.predict(loans[NUMBERS]), rtol=1e-6)


@pytest.mark.parametrize("form", ["json", "wrapper"])
def test_xgboost_stops_at_its_best_round(form, loans, training, load, saved):
    fitted = xgboost.XGBRegressor(n_jobs=1, enable_categorical=True, early_stopping_rounds=3, learning_rate=0.9)
    fitted.fit(training[:150], loans.loss[:150], eval_set=[(training[150:], loans.loss[150:])], verbose=False)
    model = load(path=saved(fitted, form), target="loss")
    used = fitted.best_iteration + 1
    assert_allclose(model.predict(training)[:, 0], fitted.predict(training))
    assert f"first {used} of its {used + 3} rounds" in " ".join(model.notes)
    assert model.estimator.num_boosted_rounds() == used


def test_lightgbm_stops_at_its_best_round(loans, training, load):
    sets = [lightgbm.Dataset(training[rows], loans.loss[rows]) for rows in (slice(150), slice(150, None))]
    params = {"verbose": -1, "num_threads": 1, "learning_rate": 0.9, "early_stopping_round": 3}
    fitted = lightgbm.train(params, sets[0], valid_sets=sets[1:], keep_training_booster=True)
    model = load(fitted, target="loss")
    assert_allclose(model.predict(training)[:, 0], fitted.predict(training))
    assert f"first {fitted.best_iteration} of" in " ".join(model.notes)


def test_rows_on_and_beside_a_split_get_the_librarys_prediction(loans, load, saved):
    fitted = xgboost.XGBRegressor(**XGB).fit(loans[["income"]], loans.loss)
    split = np.float32(json.loads(fitted.get_booster().get_dump(dump_format="json")[0])["split_condition"])
    rows = pd.DataFrame({"income": [np.nextafter(split, 0), split, np.nextafter(split, 1000)]}, dtype=float)
    found = load(path=saved(fitted, "json")).predict(rows)[:, 0]
    assert found.tolist() == fitted.predict(rows).tolist()
    assert found[0] != found[1]


def test_softmax_labels_become_probabilities(loans, load, saved):
    codes = np.unique(loans.grade, return_inverse=True)[1]
    fitted = xgboost.XGBClassifier(**XGB, objective="multi:softmax").fit(loans[NUMBERS], codes)
    found = load(path=saved(fitted, "json"), target="grade").predict(loans)
    assert_allclose(found, fitted.predict_proba(loans[NUMBERS]), atol=1e-6)


def test_lost_labels_are_asked_for_when_the_target_does_not_settle_them(loans, load, saved):
    name = saved(xgboost.XGBClassifier(**XGB).fit(loans[NUMBERS], loans.status == "bad"), "json")
    for data in (loans, loans[loans.status == "bad"]):
        with pytest.raises(InputError, match=r"models\.m\.classes"):
            load(path=name, data=data)
    assert load(path=name, classes=["good", "bad"]).outputs == ("good", "bad")
    assert load(path=name, target=None).outputs == ("0", "1")


def test_levels_that_xgboost_garbles_are_asked_for(loans, training, load, saved):
    training["region"] = training.region.cat.rename_categories({"north": "nörd"})
    fitted = xgboost.XGBRegressor(**XGB).fit(training, loans.loss)
    data = training.astype({"region": str})
    name, own = saved(fitted, "json"), fitted.predict(training.assign(region=training.region.cat.codes).to_numpy())
    if tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 4):
        with pytest.raises(InputError, match=r"features\.region\.levels"):
            load(path=name, data=data, target=None)
    else:  # it stores them whole
        assert_allclose(load(path=name, data=data, target=None).predict(data)[:, 0], own)
    model = load(path=name, data=data, target=None, levels={"region": ["nörd", "west", "east"]})
    assert_allclose(model.predict(data)[:, 0], own)


@pytest.mark.parametrize("form", ["json", "ubj"])
def test_the_xgboost_version_in_a_file_is_compared(form, loans, load, saved, monkeypatch):
    name, version = (saved(xgboost.XGBRegressor(**XGB).fit(loans[NUMBERS], loans.loss), form), xgboost.__version__)
    monkeypatch.setattr(xgboost, "__version__", "99.0.0")
    assert load(path=name).version_mismatches == {"xgboost": (version, "99.0.0")}


def test_lightgbm_finds_spaced_names_and_ordered_and_numeric_categories(loans, load, saved):
    data = loans.rename(columns={"income": "loan amount"}).assign(age=loans.age // 10 * 10)
    training = data[["loan amount", "age", "region"]].astype({"age": "category"})
    training["region"] = pd.Categorical(data.region, ["west", "east", "north"], ordered=True)
    fitted = lightgbm.LGBMRegressor(**LGB).fit(training, loans.loss)
    model = load(path=saved(fitted, "txt"), data=data)
    assert model.columns == ("loan amount", "age", "region")
    assert_allclose(model.predict(data)[:, 0], fitted.predict(training))


def test_lightgbm_tells_a_category_of_numbers_from_a_yes_no_column(loans, load):
    training = pd.DataFrame({"west": loans.region == "west", "band": pd.Categorical(loans.age // 25, [2, 0, 1])})
    fitted = lightgbm.LGBMRegressor(**LGB).fit(training, loans.loss)
    data = pd.DataFrame({"west": np.where(training.west, "yes", "no"), "band": loans.age // 25})
    assert_allclose(load(fitted, data=data, target=None).predict(data)[:, 0], fitted.predict(training))


def test_a_lightgbm_file_survives_windows_line_ends_but_not_a_cut(loans, load, saved, tmp_path):
    fitted = lightgbm.LGBMRegressor(**LGB).fit(loans[NUMBERS].to_numpy(), loans.loss)
    file = tmp_path / saved(fitted, "txt")
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    found = load(path=file.name, features=NUMBERS).predict(loans)[:, 0]
    assert_allclose(found, fitted.booster_.predict(loans[NUMBERS].to_numpy()))
    file.write_bytes(file.read_bytes()[:1500])
    with pytest.raises(InputError, match="not a whole LightGBM model"):
        load(path=file.name)


def test_catboost_takes_boolean_and_whole_categories(loans, load, saved):
    data = loans.assign(west=loans.region == "west", age=loans.age // 10)
    training = data[["income", "age", "west"]]
    fitted = catboost.CatBoostClassifier(**CAT, cat_features=["age", "west"]).fit(training, loans.status)
    found = load(path=saved(fitted, "cbm"), data=data).predict(data.astype({"age": float}))
    assert_allclose(found, fitted.predict_proba(training))
