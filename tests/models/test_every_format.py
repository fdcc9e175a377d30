"""Every model format, with each kind of column that it can take, predicts as its library does on the training frame."""

import os
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
import statsmodels.formula.api as smf
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from onnx_support import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder
from xgboost import XGBRegressor

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # these tests import MLflow themselves, to save models

ROWS = 240
NUMBERS = ["share", "count", "income", "owner"]
CATEGORIES = ["region", "heating", "postcode", "branch"]
UNDATED = [*NUMBERS, *CATEGORIES]
EVERY = [*UNDATED, "opened"]


def training_frame():
    random = np.random.default_rng(0)

    def drawn(*levels):
        return pd.Series(np.array(levels, dtype=object)[random.integers(len(levels), size=ROWS)], dtype=object)

    return pd.DataFrame(
        {
            "share": random.integers(0, 64, ROWS) / 64,
            "count": random.integers(0, 9, ROWS),
            "income": drawn(1.5, 2.25, 4.0, np.nan).astype(float),
            "owner": drawn(True, False).astype(bool),
            "region": drawn("east", "north", "west"),
            "heating": drawn("gas", "oil", np.nan),
            "postcode": drawn("02116", "07030", "10001"),
            "branch": drawn(20, 30, 120).astype("int64"),
            "opened": pd.to_datetime(drawn("2024-01-05", "2024-06-30", "2025-03-02")),
        }
    )


def rules(rows):
    """Each column matters, and a value of another type or spelling changes the answer."""
    return (
        4 * rows["share"]
        + rows["count"] / 2
        + rows["income"].fillna(6)
        + 3 * rows["owner"]
        + 3 * (rows["region"] == "west")
        + 4 * rows["heating"].isna()
        + 2 * (rows["heating"] == "oil")
        + 4 * (rows["postcode"] == "02116")
        + 2 * (rows["postcode"] == "07030")
        + 3 * (rows["branch"] == 120)
        + 2 * (rows["branch"] == 30)
        + rows["opened"].dt.month / 2
    )


FRAME = training_frame()
TARGET = rules(FRAME)


def months(dates):
    return dates.apply(lambda column: column.dt.month)


def pipeline(columns, encoder=None):
    steps = [
        (SimpleImputer(), ["share", "income"]),
        ("passthrough", ["count", "owner"]),
        (encoder or OneHotEncoder(handle_unknown="ignore", sparse_output=False), CATEGORIES),
    ]
    if "opened" in columns:
        steps.append((FunctionTransformer(months), ["opened"]))
    return make_pipeline(make_column_transformer(*steps), LinearRegression()).fit(FRAME[columns], TARGET)


# Each of these saves a model in the folder, and returns its entry in the spec and its own predictions.


def with_joblib(folder):
    joblib.dump(model := pipeline(EVERY), folder / "m.joblib")
    return {"path": "m.joblib"}, model.predict(FRAME)


def with_pickle(folder):
    model = pipeline(EVERY, OrdinalEncoder(encoded_missing_value=-2))
    (folder / "m.pkl").write_bytes(pickle.dumps(model))
    return {"path": "m.pkl"}, model.predict(FRAME)


def with_skops(folder):
    skops.io.dump(model := pipeline(UNDATED), folder / "m.skops")
    return {"path": "m.skops"}, model.predict(FRAME[UNDATED])


def native_categories():
    return FRAME[UNDATED].astype(dict.fromkeys(CATEGORIES, "category"))


def with_xgboost(folder, name="m.json"):
    model = XGBRegressor(n_estimators=20, enable_categorical=True, n_jobs=1).fit(native_categories(), TARGET)
    model.save_model(folder / name)
    return {"path": name}, model.predict(native_categories())


def with_xgboost_ubj(folder):
    return with_xgboost(folder, "m.ubj")


def with_lightgbm(folder):
    model = LGBMRegressor(n_estimators=20, learning_rate=0.5, min_child_samples=5, n_jobs=1, verbose=-1)
    model.fit(native_categories(), TARGET).booster_.save_model(folder / "m.txt")
    return {"path": "m.txt"}, model.predict(native_categories())


def with_catboost(folder):
    rows = FRAME[UNDATED].fillna({"heating": "nan"})  # it takes no missing category; astype(str) used to give this
    model = CatBoostRegressor(
        iterations=30, cat_features=CATEGORIES, one_hot_max_size=5, thread_count=1, allow_writing_files=False
    )
    model.fit(rows, TARGET, verbose=False).save_model(folder / "m.cbm")
    return {"path": "m.cbm"}, model.predict(rows)


def with_onnx(folder, encoder=None):
    """The library is scikit-learn, since the converter must not change what the model predicts."""
    rows = FRAME[UNDATED].astype(dict.fromkeys(NUMBERS, "float32"))
    columns = make_column_transformer(
        (SimpleImputer(), NUMBERS),
        (encoder or OneHotEncoder(handle_unknown="ignore"), ["region", "heating", "postcode"]),
        (OneHotEncoder(handle_unknown="ignore"), ["branch"]),
    )
    model = make_pipeline(columns, LinearRegression()).fit(rows, TARGET)
    (folder / "m.onnx").write_bytes(to_onnx(model, rows[:1]).SerializeToString())
    return {"path": "m.onnx"}, model.predict(rows)


def with_onnx_ordinal(folder):
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2)
    return with_onnx(folder, encoder)


def with_mlflow_flavor(folder):
    import mlflow.sklearn

    model = pipeline(EVERY)
    mlflow.sklearn.save_model(model, str(folder / "m"), pip_requirements=[], serialization_format="cloudpickle")
    return {"path": "m"}, model.predict(FRAME)


def with_mlflow_python(folder):
    import mlflow.pyfunc

    class Rules(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return rules(model_input)

    signature = mlflow.models.infer_signature(FRAME.dropna())
    mlflow.pyfunc.save_model(str(folder / "m"), python_model=Rules(), signature=signature, pip_requirements=[])
    return {"path": "m"}, mlflow.pyfunc.load_model(str(folder / "m")).predict(FRAME)


def with_statsmodels(folder):
    terms = "share + count + income.fillna(0) + owner + region + heating.fillna('none') + postcode + C(branch)"
    result = smf.ols(f"target ~ {terms} + opened.dt.month", FRAME.assign(target=TARGET)).fit()
    result.save(folder / "m.pickle")
    return {"path": "m.pickle"}, result.predict(FRAME)


def with_callable(folder):
    return {"callable": f"{__name__}:rules"}, TARGET


def with_fit(folder):
    """Least squares on the documented columns: numbers, a missing flag, days, and a dummy for each level."""
    numbers = FRAME[NUMBERS].astype(float).assign(days=(FRAME.opened - FRAME.opened.min()).dt.days, constant=1)
    dummies = pd.get_dummies(FRAME[CATEGORIES].astype(object), dummy_na=True)
    design = np.column_stack([numbers.fillna(numbers.median()), FRAME.income.isna(), dummies]).astype(float)
    weights = np.linalg.lstsq(design, TARGET, rcond=None)[0]
    return {"fit": "sklearn.linear_model.LinearRegression"}, design @ weights


FORMATS = [
    *(with_joblib, with_pickle, with_skops, with_xgboost, with_xgboost_ubj, with_lightgbm, with_catboost, with_onnx),
    *(with_onnx_ordinal, with_mlflow_flavor, with_mlflow_python, with_statsmodels, with_callable, with_fit),
]


@pytest.mark.filterwarnings("ignore")  # the libraries' own, as they train and save
@pytest.mark.parametrize("save", FORMATS)
def test_every_row_gets_the_librarys_own_prediction(save, study, tmp_path):
    entry, own = save(tmp_path)
    for column in UNDATED:  # else a wrong value there would go unseen
        assert np.ptp(pd.Series(own).groupby(FRAME[column], dropna=False).mean()) > 0.5
    # Nothing but the spec can tell `fit` that digits are codes.
    features = {"postcode": {"type": "text"}, "branch": {"type": "categorical"}} if "fit" in entry else {}
    for file in ("d.csv", "d.parquet"):
        opened = study(FRAME.assign(target=TARGET), entry, file=file, data={"target": "target"}, features=features)
        assert_allclose(opened.audited.predict(opened.table.frame)[:, 0], own, rtol=1e-5, err_msg=file)
        assert opened.table.levels["postcode"] == ("02116", "07030", "10001")
        assert not opened.audited.assumptions
        if save in (with_xgboost, with_lightgbm, with_catboost):  # the cache goes by their versions
            assert opened.audited.packages[0].startswith(save.__name__.removeprefix("with_"))
