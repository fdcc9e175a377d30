"""Where a model can be read in two ways, it gives its library's own prediction or the build stops."""

import json
from hashlib import sha256

import catboost
import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xgboost
from numpy.testing import assert_allclose
from scipy import sparse
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.tree import DecisionTreeRegressor
from support import build, caveats, independent, linear, predictions_of

import reportgen
from reportgen.core.errors import InputError

X = ["shop", "size"]
Y = {"target": "y"}
LGB = {"n_estimators": 20, "n_jobs": 1, "verbose": -1, "min_data_per_group": 2, "min_child_samples": 2}
CAT = {"iterations": 8, "thread_count": 1, "verbose": 0, "allow_writing_files": False}


def shops(codes, rows=300):
    random = np.random.default_rng(0)
    place = random.integers(0, len(codes), rows)
    frame = pd.DataFrame({"shop": np.array(codes)[place], "size": random.uniform(1, 2, rows).round(2)})
    return frame.assign(y=10 * (place % 2) + frame["size"])


def behind(encoder):
    front = make_column_transformer((encoder, ["shop"]), remainder="passthrough")
    return lambda data: make_pipeline(front, LinearRegression()).fit(data[X], data.y)


TAKING_CODES = {
    "lightgbm": lambda data: lightgbm.LGBMRegressor(**LGB).fit(data[X], data.y, categorical_feature=["shop"]),
    "lightgbm pipeline": lambda data: make_pipeline(TAKING_CODES["lightgbm"](data)),
    "catboost": lambda data: catboost.CatBoostRegressor(**CAT, cat_features=["shop"]).fit(data[X], data.y),
    "one-hot": behind(OneHotEncoder()),
    "ordinal": behind(OrdinalEncoder()),
    "target": behind(TargetEncoder()),
    "statsmodels": lambda data: smf.ols("y ~ C(shop) + size", data).fit(),
}


@pytest.mark.parametrize("name", TAKING_CODES)
def test_numbers_that_a_model_takes_as_levels_are_a_category(name, study):
    data = shops(range(7, 211, 7))
    fitted = TAKING_CODES[name](data)
    opened = study(data, fitted, data=Y)
    assert opened.kinds == {"shop": "categorical", "size": "numeric"}
    assert_allclose(predictions_of(opened)[:, 0], fitted.predict(data[X]))
    assert study(data, fitted, data=Y, features={"shop": {"type": "numeric"}}).kinds["shop"] == "whole"


def test_only_the_codes_are_tried():
    data = shops(range(7, 211, 7))
    spec = {"data": Y, "instances": [{"where": "shop < 10"}], "decision": {"cutoff": 5, "adverse": "below"}}
    spec["comparisons"] = [{"compare": "ale"}, {"compare": "surrogate"}]
    results = reportgen.build(spec, data=data, models={"m": TAKING_CODES["lightgbm"](data)}).results
    (profile,) = (profile for profile in results.profiles if profile.feature == "shop")
    assert profile.grid == list(range(7, 211, 7))
    proposed = [flip.value for flip in results.flips if flip.feature == "shop"]
    proposed += [found.changes["shop"] for found in results.counterfactuals]
    assert proposed
    assert all(code % 14 == 0 for code in proposed)


def own(opened):
    return predictions_of(opened)[:, 0]


def train(inputs, target, rounds=20, params=None, **options):
    matrix = xgboost.DMatrix(inputs, target, **options)
    booster = xgboost.train({"nthread": 1, **(params or {})}, matrix, rounds)
    return booster, booster.predict(matrix)


def on_codes(library, data, codes, folder):
    """A model that was trained on an array with these codes in its first column, and its own predictions."""
    inputs = np.c_[codes, data["size"]]
    if library == "xgboost":
        return train(inputs, data.y, feature_types=["c", "q"], enable_categorical=True)
    if library == "onnx":
        fitted = DecisionTreeRegressor(max_depth=5).fit(inputs, data.y)
        (folder / "m.onnx").write_bytes(to_onnx(fitted, inputs[:1].astype("float32")).SerializeToString())
        return {"path": "m.onnx"}, fitted.predict(inputs)
    if library == "pipeline":
        fitted = xgboost.XGBRegressor(n_estimators=9, n_jobs=1, feature_types=["c", "q"], enable_categorical=True)
        fitted = make_pipeline(fitted).fit(inputs, data.y)
    elif library == "lightgbm":
        fitted = lightgbm.LGBMRegressor(**LGB).fit(inputs, data.y, categorical_feature=[0])
    else:
        inputs = data[X].assign(shop=codes)
        fitted = catboost.CatBoostRegressor(**CAT, cat_features=[0], one_hot_max_size=9).fit(inputs, data.y)
    return fitted, fitted.predict(inputs)


@pytest.mark.parametrize("codes", ["values", "positions"])
@pytest.mark.parametrize("library", ["xgboost", "pipeline", "lightgbm", "catboost", "onnx"])
def test_levels_that_are_numbers_go_in_as_they_did_in_training(library, codes, study, dump, tmp_path):
    data = shops([1, 2, 3, 4, 5])
    model, expected = on_codes(library, data, data.shop - (codes == "positions"), tmp_path)
    model = model if isinstance(model, dict) else {"path": dump(model)}
    keys = {"data": Y, "features": {"shop": {"levels": [1, 2, 3, 4, 5]}}}
    if codes == "positions" and library in ("catboost", "onnx"):
        with pytest.raises(InputError, match=r"models\.m\.codes"):
            study(data, model, **keys)
    else:
        assert_allclose(own(study(data, model, **keys)), expected, rtol=1e-5)
    assert_allclose(own(study(data, {**model, "codes": codes}, **keys)), expected, rtol=1e-5)


def test_codes_that_nothing_settles_are_asked_about(study, dump):
    data = shops([2, 0, 1])
    booster, expected = on_codes("xgboost", data, data.shop, None)
    model, levels = {"path": dump(booster)}, {"shop": {"levels": [2, 0, 1]}}
    with pytest.raises(InputError, match=r"models\.m\.codes to values or positions"):
        study(data[X], model, features=levels)
    assert_allclose(own(study(data[X].assign(s=expected), {**model, "scores": "s"}, features=levels)), expected)
    assert_allclose(own(study(data[X], {**model, "codes": "values"})), expected)


def with_marker(marker, kind):
    random = np.random.default_rng(0)
    values = np.ones(300) if kind == "flag" else random.uniform(1, 5, 300).round(2)
    frame = pd.DataFrame({"a": np.where(random.random(300) < 0.3, marker, values), "b": random.integers(1, 9, 300)})
    return frame.assign(y=np.where(frame.a == marker, 10, frame.a) + frame.b / 10)


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("kind", ["flag", "amount"])
@pytest.mark.parametrize("marker", [0, -999, -1, 9999])
@pytest.mark.slow
def test_what_xgboost_read_as_missing_is_found_or_asked_for(marker, kind, method, study, tmp_path):
    data = with_marker(marker, kind)
    inputs = data[["a", "b"]].to_numpy()
    trained_on, options = (sparse.csr_matrix(inputs), {}) if marker == 0 else (inputs, {"missing": marker})
    booster, expected = train(trained_on, data.y, params={"tree_method": method}, **options)
    booster.save_model(tmp_path / "m.json")
    model, bare = {"path": "m.json"}, data[["a", "b"]]
    assert_allclose(own(study(data, model, data=Y)), expected)
    assert_allclose(own(study(bare.assign(s=expected), {**model, "scores": "s"})), expected)
    assert_allclose(own(study(bare, {**model, "missing": marker})), expected)
    if np.allclose(booster.inplace_predict(inputs), expected):
        assert_allclose(own(study(bare, model)), expected)
    else:
        with pytest.raises(InputError, match=rf"models\.m\.missing to nan or {marker}"):
            study(bare, model)


@pytest.mark.parametrize("in_search", [False, True])
def test_a_wrapper_that_was_trained_on_a_sparse_matrix_is_explained_on_its_own_prediction(in_search):
    data = with_marker(0, "flag")
    inputs = sparse.csr_matrix(data[["a", "b"]].to_numpy())
    fitted = xgboost.XGBRegressor(n_estimators=9, n_jobs=1)
    fitted = (GridSearchCV(fitted, {"max_depth": [3]}, cv=2) if in_search else fitted).fit(inputs, data.y)
    results = build(data, fitted, "y", instances=[{"where": "a == 0"}]).results
    assert results.explanations[0].prediction == pytest.approx(fitted.predict(inputs)[(data.a == 0).argmax()])


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("gaps", [False, True])
def test_a_dense_xgboost_model_needs_no_key(gaps, method, load):
    random = np.random.default_rng(1)
    data = pd.DataFrame({"flag": random.integers(0, 2, 600), "count": random.poisson(1, 600)})
    data["change"] = random.normal(size=600).round(1)
    data["days"] = np.where(random.random(600) < 0.2, -999, random.exponential(9, 600))
    data["debt"] = random.exponential(5, 600) * (random.random(600) < 0.97)
    target = data.flag + data["count"] + data.change + data.debt / 5 + random.normal(size=600)
    data = data.mask(random.random(data.shape) < 0.1 * gaps).assign(days=data.days)
    booster, expected = train(data, target, params={"tree_method": method})
    for rows in (data, data[:25], data[data["count"] < 2], data[:1], data.dropna()):
        model = load(booster, data=rows.reset_index(drop=True), target=None)
        assert_allclose(model.predict(rows)[:, 0], expected[rows.index])


def test_two_columns_that_matter_only_together_as_text_are_asked_about(study):
    data = pd.DataFrame({"area": ["01", "02"] * 30, "branch": ["07", "08", "09"] * 20})

    def model(rows):
        return 1 + 9 * ((rows.area == "01") & (rows.branch == "07"))

    with pytest.raises(InputError, match="area, branch together"):
        study(data, model)
    assert_allclose(own(study(data, model, features={name: {"type": "text"} for name in data})), model(data))


def test_missing_is_refused_where_it_would_do_nothing(loans, load):
    with pytest.raises(InputError, match="missing is for"):
        load(LinearRegression().fit(loans[["age"]], loans.loss), target="loss", missing=0)


def test_columns_in_another_order_than_in_training_are_noticed(study, dump):
    data = independent().assign(y=linear)
    fitted = LinearRegression().fit(data[["b", "a", "c"]].to_numpy(), data.y)
    with pytest.raises(InputError, match=r"'a' and 'b' swapped.*models\.m\.features"):
        study(data, fitted, data=Y)
    assert_allclose(own(study(data[["b", "a", "c", "y"]], fitted, data=Y)), data.y)


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("no", "yes"), ("bad", "good")])
def test_a_model_of_the_other_class_is_noticed(labels, study, dump):
    data = independent()
    booster, first = train(data, data.a > 5, 3, {"objective": "binary:logistic"})
    data["y"] = np.where(data.a > 5, *labels)
    for model in ({"path": dump(booster)}, lambda rows: rows.a / 10):
        with pytest.raises(InputError, match=r"models\.m\.classes"):
            study(data, model, data=Y)
    opened = study(data, {"path": "model.joblib", "classes": [str(labels[1]), str(labels[0])]}, data=Y)
    assert_allclose(predictions_of(opened)[:, opened.audited.outputs.index(str(labels[0]))], first)


@pytest.mark.parametrize("order", [["plain", "band", "size"], ["band", "plain", "size"]])
def test_lightgbms_levels_go_to_the_column_that_had_them(order, study):
    data = shops([1, 2, 3]).rename(columns={"shop": "band"})
    data["plain"] = np.random.default_rng(1).integers(1, 4, len(data))
    training = data[order].assign(band=pd.Categorical(data.band, ordered=True))
    fitted = lightgbm.LGBMRegressor(**LGB).fit(training, data.y + data.plain, categorical_feature=["plain"])
    assert_allclose(own(study(data[order], fitted)), fitted.predict(training))


def test_xgboosts_levels_outside_ascii_are_read_where_they_are_whole(study, tmp_path):
    levels = ["nörd", "west", "east"]
    data = shops(levels)
    training = data[X].assign(shop=pd.Categorical(data.shop, levels))
    booster, expected = train(training, data.y, enable_categorical=True)
    saved = json.loads(booster.save_raw("json"))
    stored = saved["learner"]["gradient_booster"]["model"]["cats"]["enc"][0]
    # As XGBoost 3.4 writes them: signed bytes, with offsets that count bytes.
    stored |= {"offsets": [0, 5, 9, 13], "values": np.frombuffer("".join(levels).encode(), np.int8).tolist()}
    (tmp_path / "m.json").write_text(json.dumps(saved))
    assert_allclose(own(study(data, {"path": "m.json"}, data=Y)), expected)


def test_levels_that_catboost_never_saw_are_reported():
    data = shops(["a", "b", "c", "d", "e", "nörd"])
    fitted = TAKING_CODES["catboost"](data)
    assert not caveats(build(data, fitted, "y"), "unseen-level")
    data.loc[5:15, "shop"] = "new"
    report = build(data, fitted, "y")
    assert report.results.models[0].unseen_levels == {"shop": ["new"]}
    assert caveats(report, "unseen-level")


def test_catboost_saved_as_json_in_an_mlflow_folder(study, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    import mlflow

    data = shops(["a", "b", "c"])
    fitted = TAKING_CODES["catboost"](data)
    mlflow.catboost.save_model(fitted, "m", pip_requirements=[], format="json")
    assert_allclose(own(study(data, {"path": "m"}, data=Y)), fitted.predict(data[X]))


def save_graph(path, batch, weights, **options):
    tensors = [onnx.helper.make_tensor_value_info(name, 1, [batch, width]) for name, width in (("x", 3), ("y", 1))]
    stored = onnx.numpy_helper.from_array(np.array(weights, "float32")[:, None], "w")
    nodes = [onnx.helper.make_node("MatMul", ["x", "w"], ["y"])]
    graph = onnx.helper.make_graph(nodes, "g", tensors[:1], tensors[1:], [stored])
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 13)])
    onnx.save(model, path, **options)


@pytest.mark.parametrize("batch", [1, 7, 500])
def test_onnx_with_a_fixed_batch_size(batch, study, tmp_path):
    save_graph(tmp_path / "m.onnx", batch, [3, -2, 0.5])
    assert_allclose(own(study(independent(), {"path": "m.onnx"})), linear(independent()), atol=1e-5)


def test_a_pin_covers_the_external_weights_of_onnx(study, tmp_path):
    save_graph(tmp_path / "m.onnx", None, [3, -2, 0.5], save_as_external_data=True, location="w", size_threshold=0)
    lines = "".join(f"{sha256((tmp_path / name).read_bytes()).hexdigest()}  {name}\n" for name in ("m.onnx", "w"))
    model = {"path": "m.onnx", "sha256": sha256(lines.encode()).hexdigest()}
    assert_allclose(own(study(independent(), model)), linear(independent()), atol=1e-5)
    (tmp_path / "w").write_bytes(np.ones(3, "float32").tobytes())
    with pytest.raises(InputError, match="not the pinned"):
        study(independent(), model)
