"""Which of a booster's rounds predict, and which version of XGBoost may read it."""

import os
import pickle

import catboost
import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import reportgen
from reportgen.core.errors import InputError

NUMBERS = ["income", "age"]
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def early_stopped(library, loans):
    """A model with rounds beyond its best, that count, and the library's own prediction with so many rounds."""
    rows, target = loans[NUMBERS], loans.loss
    training, validation = (rows[:150], target[:150]), [(rows[150:], target[150:])]
    if library == "xgboost":
        fitted = xgboost.XGBRegressor(n_jobs=1, early_stopping_rounds=3, learning_rate=0.6)
        fitted.fit(*training, eval_set=validation, verbose=False)
        booster = fitted.get_booster()
        return fitted, fitted.best_iteration + 1, lambda count: booster.inplace_predict(rows, (0, count))
    if library == "lightgbm":
        fitted = lightgbm.LGBMRegressor(n_estimators=9, n_jobs=1, verbose=-1).fit(*training)
        fitted.booster_.best_iteration = 4  # as keep_training_booster leaves it
        return fitted, 4, lambda count: fitted.predict(rows, num_iteration=count or -1)
    fitted = catboost.CatBoostRegressor(30, 1.0, thread_count=1, verbose=0, allow_writing_files=False)
    fitted.fit(*training, eval_set=validation, use_best_model=False)
    return fitted, fitted.best_iteration_ + 1, lambda count: fitted.predict(rows, ntree_end=count)


@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_the_spec_chooses_the_rounds(library, in_pipeline, loans, load):
    fitted, best, own = early_stopped(library, loans)
    assert not np.allclose(own(best), own(0))
    usual = fitted.predict(loans[NUMBERS])
    given = make_pipeline(fitted) if in_pipeline else fitted
    for rounds, expected in {None: usual, "best": own(best), "all": own(0), 2: own(2)}.items():
        model = load(given, target="loss", rounds=rounds)
        assert_allclose(model.predict(loans)[:, 0], expected, rtol=1e-6)
        assert model.assumptions == ()
    assert_allclose(fitted.predict(loans[NUMBERS]), usual)
    with pytest.raises(InputError, match="cannot be 999") as caught:
        load(given, target="loss", rounds=999)
    assert caught.value.key == ("models", "m", "rounds")


def test_the_shortcut_sees_the_same_trees(loans):
    fitted, _, own = early_stopped("xgboost", loans)
    spec = {"data": {}, "instances": [{"row": 0}], "comparisons": [], "models": {"m": {"rounds": "all"}}}
    results = reportgen.build(spec, data=loans[NUMBERS], models={"m": fitted}).results
    assert results.explanations[0].prediction == pytest.approx(own(0)[0])
    assert not any("was not used" in note for note in results.models[0].notes)


def test_a_bare_xgboost_model_predicts_as_what_was_saved_or_asks(loans, load, dump, tmp_path):
    fitted, best, own = early_stopped("xgboost", loans)
    fitted.save_model(tmp_path / "wrapper.json")
    fitted.get_booster().save_model(tmp_path / "booster.json")
    assert_allclose(load(path="wrapper.json", target="loss").predict(loans)[:, 0], fitted.predict(loans[NUMBERS]))
    unpickled = load(path=dump(fitted.get_booster()), target="loss")
    assert_allclose(unpickled.predict(loans)[:, 0], fitted.get_booster().predict(xgboost.DMatrix(loans[NUMBERS])))
    with pytest.raises(InputError, match=r"models\.m\.rounds to all or best"):
        load(path="booster.json", target="loss")
    for name in ("booster.json", "model.joblib"):
        for rounds, expected in {"best": own(best), "all": own(0)}.items():
            assert_allclose(load(path=name, target="loss", rounds=rounds).predict(loans)[:, 0], expected)
            scored = load(path=name, data=loans.assign(s=expected), target="loss", scores="s")
            assert_allclose(scored.predict(loans)[:, 0], expected)


@pytest.mark.parametrize("bare", [True, False])
def test_an_mlflow_folder_predicts_as_pyfunc_does(bare, loans, load, tmp_path, monkeypatch):
    import mlflow

    monkeypatch.chdir(tmp_path)
    fitted, _, own = early_stopped("xgboost", loans)
    mlflow.xgboost.save_model(fitted.get_booster() if bare else fitted, "m", pip_requirements=[])
    model = load(path="m", target="loss")
    assert_allclose(model.predict(loans)[:, 0], mlflow.pyfunc.load_model("m").predict(loans[NUMBERS]))
    assert model.assumptions == ()
    assert_allclose(load(path="m", target="loss", rounds=2).predict(loans)[:, 0], own(2))


def test_rounds_is_refused_where_there_are_none_to_choose(loans, load):
    linear_booster = xgboost.XGBRegressor(n_estimators=3, booster="gblinear", n_jobs=1)
    for given in (LinearRegression(), linear_booster):
        with pytest.raises(InputError, match="Remove") as caught:
            load(given.fit(loans[NUMBERS], loans.loss), target="loss", rounds=2)
        assert caught.value.key == ("models", "m", "rounds")
    with pytest.raises(InputError, match="rounds is for"):
        load(lambda rows: rows.age, rounds="all")


@pytest.mark.parametrize("name", ["m.json", "m.ubj", "m.pkl", "m.skops"])
def test_a_model_from_a_newer_xgboost_is_refused(name, loans, load, tmp_path, monkeypatch):
    fitted = xgboost.XGBRegressor(n_estimators=2, n_jobs=1).fit(loans[NUMBERS], loans.loss)
    if name == "m.pkl":
        (tmp_path / name).write_bytes(pickle.dumps(make_pipeline(fitted)))
    elif name == "m.skops":
        skops.io.dump(fitted, tmp_path / name)
    else:
        fitted.save_model(tmp_path / name)
    saved = xgboost.__version__
    assert load(path=name, target="loss").version_mismatches == {}
    monkeypatch.setattr(xgboost, "__version__", "1.7.6")
    with pytest.raises(InputError, match=f"XGBoost {saved},.* 1.7.6 is older"):
        load(path=name, target="loss")
