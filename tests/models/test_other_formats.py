import os
import socket
import subprocess
import sys

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from onnx_support import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from reportgen.core.errors import InputError, ModelError

NUMBERS = ["income", "age"]
ALL = [*NUMBERS, "region"]
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # these tests import MLflow themselves, to save models


@pytest.fixture
def export(tmp_path):
    def run(fitted, example, **options):
        proto = to_onnx(fitted, example[:1], options=options or None)
        (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
        return "m.onnx"

    return run


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("target", ["status", "grade"])
def test_onnx_with_one_tensor(target, zipmap, loans, load, export):
    array = loans[NUMBERS].to_numpy(np.float32)
    fitted = LogisticRegression(max_iter=500).fit(array, loans[target])
    model = load(path=export(fitted, array, zipmap=zipmap), target=None, features=NUMBERS)
    assert model.outputs == tuple(fitted.classes_)
    assert model.precision == np.finfo(np.float32).eps
    assert_allclose(model.predict(loans), fitted.predict_proba(array), atol=1e-5)


def test_onnx_with_an_input_for_each_column(loans, load, export):
    data = loans.rename(columns={"income": "net income"}).assign(age=loans.age // 10)
    training = data[["region", "age", "net income"]]
    encode = make_column_transformer((OneHotEncoder(), ["region"]), (OneHotEncoder(), ["age"]), remainder="passthrough")
    fitted = make_pipeline(encode, LinearRegression()).fit(training, loans.loss)
    example = training.astype({"net income": "float32", "region": object})
    model = load(path=export(fitted, example), data=data, explain="bad")
    assert not model.classifier
    assert model.known_levels["region"] == {"east", "north", "west"}
    assert_allclose(model.predict(data)[:, 0], fitted.predict(training), rtol=1e-4)
    with pytest.raises(ModelError, match=r"cannot hold 2\.5"):
        model.predict(data.assign(age=2.5))


def test_onnx_scores_are_not_taken_for_probabilities(loans, load, export):
    array = loans[NUMBERS].to_numpy(np.float32)
    fitted = LinearSVC().fit(array, loans.status)
    model = load(path=export(fitted, array), features=NUMBERS)
    assert not model.probabilities
    assert_allclose(model.predict(loans)[:, 1], fitted.decision_function(array), atol=1e-5)


def test_a_statsmodels_formula(loans, load, tmp_path):
    data = loans.rename(columns={"age": "age now"}).assign(status=1 * (loans.status == "bad"))
    result = smf.logit("status ~ np.log(income) + Q('age now') + C(region)", data).fit(disp=0)
    result.save(tmp_path / "m.pickle")
    model = load(path="m.pickle", data=data)
    assert (model.columns, model.outputs) == (("income", "age now", "region"), ("0", "1"))
    assert model.known_levels == {"region": {"east", "north", "west"}}
    assert_allclose(model.predict(data)[:, 1], result.predict(data))
    assert_allclose(cloudpickle.loads(cloudpickle.dumps(model)).predict(data)[:, 1], result.predict(data))


def test_a_binomial_formula_on_text_predicts_its_first_level(loans, load):
    result = smf.glm("status ~ income", loans, family=sm.families.Binomial()).fit()
    model = load(result)
    bad = model.predict(loans)[:, model.outputs.index("bad")]
    assert_allclose(bad, result.predict(loans))
    assert bad.mean() == pytest.approx((loans.status == "bad").mean())


def test_a_multinomial_result_names_its_classes(loans, load):
    exog = sm.add_constant(loans[NUMBERS])
    result = sm.MNLogit(loans.grade, exog).fit(disp=0)
    model = load(result, target="grade")
    assert model.outputs == ("high", "low", "mid")
    assert_allclose(model.predict(loans), result.predict(exog))


@pytest.mark.parametrize("prepend", [True, False])
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("slim", [True, False])
def test_statsmodels_arrays_get_their_constant(slim, named, prepend, loans, load, tmp_path):
    exog = sm.add_constant(loans[NUMBERS] if named else loans[NUMBERS].to_numpy(), prepend=prepend)
    result = sm.OLS(loans.loss.to_numpy(), exog).fit()
    expected = result.predict(exog)
    result.save(tmp_path / "m.pickle", remove_data=slim)
    model = load(path="m.pickle", features=None if named and not slim else NUMBERS)
    assert_allclose(model.predict(loans)[:, 0], expected)


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """Records, and prevents, every attempt to reach the network."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network in this test")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.chdir(tmp_path)
    return attempts


@pytest.mark.parametrize("flavor", ["sklearn", "xgboost", "lightgbm", "catboost"])
def test_an_mlflow_folder_gives_probabilities(flavor, loans, load, tmp_path, offline):
    import catboost
    import lightgbm
    import mlflow
    import xgboost

    fitted = {
        "sklearn": LogisticRegression(),
        "xgboost": xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
        "lightgbm": lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1),
        "catboost": catboost.CatBoostClassifier(3, thread_count=1, verbose=0, allow_writing_files=False),
    }[flavor].fit(loans[NUMBERS], 1 * (loans.status == "good"))
    getattr(mlflow, flavor).save_model(fitted, str(tmp_path / "m"), pip_requirements=[])
    model = load(path="m")
    assert model.outputs == ("bad", "good")
    assert_allclose(model.predict(loans), fitted.predict_proba(loans[NUMBERS]), atol=1e-7)
    assert offline == []


SHAPES = """
from sklearn.base import BaseEstimator, RegressorMixin

class Doubler(RegressorMixin, BaseEstimator):
    def fit(self, x, y):
        self.factor_ = 2
        return self

    def predict(self, x):
        import numpy, rates
        return self.factor_ * rates.RATE * numpy.asarray(x)[:, 0]
"""
RULES = """
import threading
from rates import RATE

LOCK = threading.Lock()

def score(rows):
    with LOCK:
        return RATE * rows.income
"""
WORKER = """
import pickle, sys
models, rows = pickle.load(sys.stdin.buffer)
pickle.dump([model.predict(rows)[:, 0] for model in models], sys.stdout.buffer)
"""


@pytest.mark.slow
def test_models_survive_the_trip_to_a_fresh_process(loans, load, dump, export, tmp_path, offline):
    import mlflow.pyfunc

    for name, text in {"shapes": SHAPES, "rules": RULES, "rates": "RATE = 3"}.items():
        (tmp_path / f"{name}.py").write_text(text)
    fitted = load(fit="shapes.Doubler", target="loss", features=["income"])
    (tmp_path / "own.pkl").write_bytes(b"cshapes\nDoubler\n)R}Vfactor_\nI2\nsb.")

    class Python(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return model_input.age / 2

    signature = mlflow.models.infer_signature(pd.DataFrame({"age": [1.5]}))
    mlflow.pyfunc.save_model(str(tmp_path / "m"), python_model=Python(), signature=signature, pip_requirements=[])
    array = loans[NUMBERS].to_numpy(np.float32)
    line = LinearRegression().fit(array, loans.loss)
    expected = {
        fitted: 6 * (loans.income - loans.income.mean()) / loans.income.std(ddof=0),
        load(path="own.pkl", features=["income"]): 6 * loans.income,
        load(callable="rules.py:score"): 3 * loans.income,
        load(path="m"): loans.age / 2,
    }
    assert [model.fingerprint for model in expected] == [None] * 4
    expected[load(path=export(line, array), features=NUMBERS)] = line.predict(array)
    sent = cloudpickle.dumps((list(expected), loans))
    done = subprocess.run([sys.executable, "-c", WORKER], input=sent, capture_output=True, cwd=tmp_path.parent)
    assert done.returncode == 0, done.stderr.decode()
    assert_allclose(cloudpickle.loads(done.stdout), list(expected.values()), rtol=1e-5)
    assert offline == []


def test_a_folder_without_an_mlmodel_file_is_refused(load, tmp_path):
    (tmp_path / "m").mkdir()
    with pytest.raises(InputError, match="no MLmodel file"):
        load(path="m")
