"""A model gets a column as it was trained on it: as the file's text, or as what reading makes of that."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from onnx_support import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import build, parts

from reportgen.core.errors import InputError
from reportgen.data.load import load_alike
from reportgen.schema import spec as schema

EFFECTS = [30.0, 10.0, 20.0]
POSTCODES = ["02116", "07030", "10001"]
SPELLINGS = [
    POSTCODES,
    ["10001", "20002", "30003"],
    ["+49", "+33", "+1"],
    ["1.10", "1.1", "1.2"],
    ["1e5", "2e5", "1e3"],
    ["TRUE", "false", "true"],
    ["True", "False"],
    ["123456789012345678901", "123456789012345678902", "5"],
    ["31/03/2026", "01/04/2026", "15/05/2026"],
    ["WD ", "New", " Old"],
]


def rows_of(levels, count=60):
    return pd.DataFrame({"code": pd.Series(np.resize(np.array(levels, dtype=object), count)), "size": range(count)})


def effects_of(levels, count=60):
    return np.resize(EFFECTS[: len(levels)], count)


def lookup(levels):
    effects = dict(zip(levels, EFFECTS, strict=False))
    return lambda rows: rows["code"].map(lambda code: effects.get(code, 4.0)).astype(float)


def catboost(levels):
    model = CatBoostRegressor(
        iterations=5, cat_features=["code"], one_hot_max_size=5, thread_count=1, allow_writing_files=False
    )
    return model.fit(rows_of(levels)[["code"]], effects_of(levels), verbose=False)


def one_hot(levels):
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression())
    return model.fit(rows_of(levels)[["code"]], effects_of(levels))


def own(model, rows):
    return model(rows) if callable(model) else model.predict(rows[["code"]])


def predicted(study, name="m"):
    return study.models[name].predict(study.table.frame)[:, 0]


@pytest.mark.parametrize("levels", SPELLINGS, ids=lambda levels: levels[0])
@pytest.mark.parametrize("train", [lookup, catboost, one_hot])
def test_a_model_trained_on_the_files_text_gets_it(study, train, levels):
    model, rows = train(levels), rows_of(levels)
    assert_allclose(predicted(study(rows, model)), own(model, rows))


@pytest.mark.parametrize("train", [lookup, catboost, one_hot])
def test_a_model_trained_on_the_numbers_keeps_them(study, train):
    model = train([2116, 7030, 10001])
    opened = study(rows_of(POSTCODES), model)
    assert_allclose(predicted(opened), own(model, rows_of([2116, 7030, 10001])))
    assert opened.table.frame["code"][0] == 2116


@pytest.mark.parametrize("train", [lookup, catboost, one_hot])
def test_each_of_two_models_gets_its_own_spelling(study, train):
    models = {"numbers": train([2116, 7030, 10001]), "texts": catboost(POSTCODES)}
    opened = study(rows_of(POSTCODES), given=models, data={"features": ["code"]})
    assert_allclose(predicted(opened, "numbers"), own(models["numbers"], rows_of([2116, 7030, 10001])))
    assert_allclose(predicted(opened, "texts"), own(models["texts"], rows_of(POSTCODES)))


def test_one_leading_zero_in_a_long_file_is_noticed(study):
    rows = rows_of(["10001", "20002"], 5_000)
    rows.loc[4_321, "code"] = "02116"
    assert predicted(study(rows, lambda rows: 1.0 * (rows["code"].astype(str) == "02116")))[4_321] == 1


@pytest.mark.parametrize(
    "model",
    [lambda rows: rows["code"].astype(str).str.len(), lambda rows: rows["code"].str.len()],
    ids=["both", "text"],
)
def test_what_cannot_be_told_is_asked_and_type_text_settles_it(study, model):
    rows = rows_of(["002116", "07030"])
    with pytest.raises(InputError, match=r"features\.code\.type: text"):
        study(rows, model)
    assert predicted(study(rows, model, features={"code": {"type": "text"}}))[:2].tolist() == [6, 5]


def test_type_numeric_settles_it_the_other_way(study):
    opened = study(
        rows_of(["002116"]), lambda rows: rows["code"].astype(str).str.len(), features={"code": {"type": "numeric"}}
    )
    assert predicted(opened)[0] == 4


def test_a_function_that_calculates_is_never_given_text(study):
    dtypes = set()

    def model(rows):
        dtypes.update(dtype.kind for dtype in rows.dtypes)
        return rows["code"] * 1000 + rows["size"]

    study(rows_of(["1.50", "2.00", "3.25"]), model)
    assert dtypes == {"f", "i"}


@pytest.fixture
def built(run, tmp_path):
    def build_files(rows, model, **keys):
        rows.to_csv(tmp_path / "d.csv", index=False)
        joblib.dump(model, tmp_path / "m.joblib")
        spec = {"data": {"path": "d.csv"}, "models": {"m": {"path": "m.joblib"}}, "comparisons": [], **keys}
        (tmp_path / "s.yaml").write_text(json.dumps(spec))
        ran = run("build", tmp_path / "s.yaml", "--out", tmp_path / "out", "--format", "html,json")
        assert ran.code == 0, ran.err
        results = json.loads((tmp_path / "out" / "results.json").read_text(encoding="utf-8"))
        return results, (tmp_path / "out" / "report.html").read_text(encoding="utf-8")

    return build_files


def test_the_page_prints_a_postcode_as_it_is_written(built):
    results, page = built(rows_of(POSTCODES), one_hot(POSTCODES), instances=[{"row": 0}])
    assert results["instances"][0]["values"]["code"] == "02116"
    assert "02116" in page and "2,116" not in page and "10,001" not in page


def test_a_further_file_that_lost_the_zeros_is_matched_with_a_note(study, tmp_path):
    opened = study(rows_of(POSTCODES), one_hot(POSTCODES))
    (tmp_path / "more.csv").write_text("code\n2116\n")
    table = load_alike(tmp_path / "more.csv", opened.table, schema.DataSpec(), {}, ["code"])
    assert table.frame["code"].tolist() == ["02116"]
    assert "'2116' were taken" in table.notes[0] and "level '02116'" in table.notes[0]


def test_trees_on_the_numbers_are_explained_rightly_beside_a_model_on_the_text(built, tmp_path):
    numbers = rows_of([2116, 7030, 10001])[["code"]].astype(int)
    trees = LGBMRegressor(n_estimators=3, verbose=-1).fit(numbers, effects_of(POSTCODES))
    joblib.dump(trees, tmp_path / "trees.joblib")
    models = {"trees": {"path": "trees.joblib"}, "m": {"path": "m.joblib"}}
    results, _ = built(rows_of(POSTCODES), one_hot(POSTCODES), models=models, instances=[{"row": 0}])
    contributions = {entry["model"]: entry["contributions"][0]["value"] for entry in results["explanations"]}
    own_trees = trees.predict(numbers)
    assert contributions == pytest.approx({"trees": own_trees[0] - own_trees.mean(), "m": 10})


def test_type_text_holds_in_further_files_and_in_the_spec(built, tmp_path):
    levels = ["1.10", "1.1", "01"]
    (tmp_path / "more.csv").write_text("code\n1.10\n")
    (tmp_path / "new.csv").write_text("code\n1.100\n")
    instances = [
        {"path": "more.csv", "row": 0, "name": "file"},
        {"path": "new.csv", "row": 0, "name": "unseen"},
        {"row": 0, "set": {"code": "1.1"}, "name": "set"},
        {"values": {"code": "01"}, "name": "values"},
        {"where": "code == 1.10", "pick": "first", "name": "where"},
        {"where": "code == '01'", "pick": "first", "name": "quoted"},
    ]
    features = {"code": {"type": "text", "grid": ["01", "1.10"]}}
    results, _ = built(rows_of(levels), one_hot(levels), instances=instances, features=features)
    assert [entry["values"]["code"] for entry in results["instances"]] == ["1.10", "1.100", "1.1", "01", "1.10", "01"]
    assert [entry["prediction"] for entry in results["explanations"]] == pytest.approx([30, 20, 10, 20, 30, 20])
    assert sorted(results["profiles"][0]["grid"]) == ["01", "1.10"]


@pytest.mark.parametrize("missing", [np.nan, None])
@pytest.mark.parametrize("file", ["d.csv", "d.parquet"])
def test_onnx_gets_a_missing_value_as_the_converter_stored_it(study, tmp_path, missing, file):
    levels = ["gas", missing, "oil"]
    model, rows = one_hot(levels), rows_of(levels)
    (tmp_path / "m.onnx").write_bytes(to_onnx(model, rows[["code"]][:1]).SerializeToString())
    opened = study(rows, {"path": "m.onnx", "features": ["code"]}, file=file)
    assert_allclose(predicted(opened), effects_of(levels), rtol=1e-5)


@pytest.mark.parametrize("placeholder", ["", "nan", "None"])
def test_catboost_gets_the_text_that_stood_for_a_missing_value(study, placeholder):
    model = catboost(["gas", placeholder, "oil"])
    opened = study(rows_of(["gas", np.nan, "oil"]), model)
    assert_allclose(predicted(opened), own(model, rows_of(["gas", placeholder, "oil"])))


REGIONS = ["NA", "EMEA", "APAC"]


def the_rest_is_america(rows):
    return np.select([rows["code"].isna(), rows["code"].isin(["EMEA", "APAC"])], [4, 10], 30)


@pytest.mark.parametrize("model", [lookup(REGIONS), the_rest_is_america])
def test_a_region_na_that_a_function_may_know_is_a_question(study, model):
    with pytest.raises(InputError, match=r"'NA' in 'code'.*features\.code\.type: text"):
        study(rows_of(REGIONS), model)
    for keys in ({"features": {"code": {"type": "text"}}}, {"data": {"missing": []}}):
        settled = study(rows_of(REGIONS), model, **keys)
        assert (predicted(settled)[0], settled.audited.assumptions) == (30, ())
    missing = study(rows_of(REGIONS), model, data={"missing": ["NA"]})
    assert (predicted(missing)[0], missing.audited.assumptions) == (4, ())


def test_a_region_na_that_catboost_knows_is_a_question(study):
    model = catboost(REGIONS)
    with pytest.raises(InputError, match=r"level 'NA' of 'code'.*features\.code\.type: text"):
        study(rows_of(REGIONS), model)
    opened = study(rows_of(REGIONS), model, features={"code": {"type": "text"}})
    assert_allclose(predicted(opened), own(model, rows_of(REGIONS)))


@pytest.mark.parametrize("levels", [["NA", "rent", "owner"], REGIONS])
def test_na_as_r_writes_a_missing_value_makes_no_noise(study, levels):
    rows = rows_of(levels).assign(size=["NA", *range(59)])
    opened = study(rows, the_rest_is_america)
    assert (predicted(opened)[0], opened.audited.assumptions) == (4, ())


@pytest.mark.parametrize("trained_on", ["loan amount", "loan_amount"])
def test_a_name_that_lightgbm_may_have_changed_is_a_question(study, trained_on):
    rows = pd.DataFrame({"loan amount": range(60), "loan_amount": range(60, 0, -1)})
    model = LGBMRegressor(n_estimators=3, verbose=-1).fit(rows[[trained_on]], rows[trained_on])
    with pytest.raises(InputError, match=r"'loan_amount' or 'loan amount'.*models\.m\.features"):
        study(rows, model)
    for keys in ({"models": {"m": {"features": [trained_on]}}}, {"data": {"features": [trained_on]}}):
        assert_allclose(predicted(study(rows, model, **keys)), model.predict(rows[[trained_on]]))


def test_so_is_one_that_onnx_may_have_changed(study, tmp_path):
    rows = pd.DataFrame({"loan-amount": range(9), "loan_amount": range(9, 0, -1), "1st": [0, 1, 5] * 3}, dtype=float)
    names = ["loan-amount", "1st"]
    model = make_pipeline(make_column_transformer(("passthrough", [0, 1])), LinearRegression())
    model.fit(rows[names], rows[names].sum(axis=1))
    (tmp_path / "m.onnx").write_bytes(to_onnx(model, rows[names][:1].astype("float32")).SerializeToString())
    with pytest.raises(InputError, match=r"models\.m\.features"):
        study(rows, {"path": "m.onnx"})
    assert_allclose(predicted(study(rows, {"path": "m.onnx", "features": names})), rows[names].sum(axis=1), atol=1e-4)


def test_scikit_learn_keeps_its_names_and_is_not_asked(study):
    rows = pd.DataFrame({"loan amount": range(60), "loan_amount": range(60, 0, -1)})
    model = make_pipeline(StandardScaler(), LGBMRegressor(n_estimators=3, verbose=-1))
    model.fit(rows[["loan_amount"]], rows["loan_amount"])
    assert_allclose(predicted(study(rows, model)), model.predict(rows[["loan_amount"]]))


@pytest.mark.parametrize("model", [lambda rows: rows[0] - rows[1], lambda rows: rows["0"] - rows["1"]])
def test_a_function_may_know_its_columns_by_number(model):
    report = build(pd.DataFrame([[5.0, 2.0], [1.0, 7.0], [3.0, 3.0]]), model)
    assert report.explanations[0].prediction == 3


def test_free_text_is_one_player(study):
    rows = pd.DataFrame({"review": [f"word{row % 7} Item{row} " for row in range(1_100)], "size": range(1_100)})
    columns = make_column_transformer((TfidfVectorizer(), "review"), remainder="passthrough")
    model = make_pipeline(columns, Ridge()).fit(rows, rows["size"] % 7)
    opened = study(rows, model)
    assert list(opened.players) == ["review", "size"]
    assert_allclose(predicted(opened), model.predict(rows))


def test_a_category_with_very_many_levels_is_one_player():
    rows = rows_of([f"n{row}" for row in range(1_100)], 1_100)
    report = build(rows, lambda rows: 1100.0 * (rows["code"] == "n0"), shapley={"background": "all"})
    assert parts(report.explanations[0]) == pytest.approx({"code": 1099, "size": 0})
