"""Models are trained on levels that reading trims ("WD ") or takes for a missing value ("", "None", "NA")."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBRegressor


def encoded(*first):
    return make_pipeline(*first, OneHotEncoder(handle_unknown="ignore"), LinearRegression())


MODELS = {
    "one-hot": (encoded, object),
    "xgboost": (lambda: XGBRegressor(n_estimators=5, enable_categorical=True), "category"),
    "lightgbm": (lambda: LGBMRegressor(n_estimators=5, verbose=-1), "category"),
}
LEVELS = ["WD ", "New", " Old"]
PADDED = pd.DataFrame({"sale": LEVELS * 40})


def rows_of(*cells):
    return pd.DataFrame({"veneer": [*cells, "brick", "stone"] * 40}, dtype=object)


def train(model, rows):
    """The model's own predictions for the first three rows."""
    return model.fit(rows, np.resize([30.0, 10.0, 20.0, 25.0][: len(rows) // 40], len(rows))).predict(rows)[:3]


@pytest.fixture
def explain(run, tmp_path):
    """The report's predictions for the first three rows, or its error."""

    def build(model, rows, file="d.csv", features=None, **keys):
        joblib.dump(model, tmp_path / "m.joblib")
        write = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}[file.partition(".")[2]]
        getattr(rows.assign(rooms=np.arange(len(rows)) % 7), write)(tmp_path / file, index=False)
        spec = {
            "data": {"path": file, **keys},
            "models": {"m": {"path": "m.joblib"}},
            "instances": [{"pick": "first", "count": 3}],
            "comparisons": [],
            "features": features or {},
        }
        (tmp_path / "s.yaml").write_text(json.dumps(spec))
        ran = run("build", tmp_path / "s.yaml", "--out", tmp_path, "--format", "json")
        if ran.code:
            return ran.err
        results = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))
        assert not results["models"][0]["unseen_levels"]
        return [one["prediction"] for one in results["explanations"]]

    return build


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_that_records_its_levels_gets_its_own_spelling(explain, kind):
    make, dtype = MODELS[kind]
    expected = train(model := make(), PADDED.astype(dtype))
    assert len(set(expected)) == 3
    assert explain(model, PADDED) == pytest.approx(expected)


def test_a_model_that_records_none_gets_the_spelling_that_it_knows(explain):
    model = CatBoostRegressor(iterations=20, cat_features=["sale"], verbose=False, allow_writing_files=False)
    expected = train(model, PADDED)
    assert explain(model, PADDED) == pytest.approx(expected)
    assert explain(model, PADDED, features={"sale": {"levels": LEVELS}}) == pytest.approx(expected)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(("level", "keys"), [("", {}), (" ", {}), ("?", {"missing": ["?"]})])
def test_gaps_go_to_the_model_as_the_level_that_it_learned(explain, kind, level, keys):
    make, dtype = MODELS[kind]
    expected = train(model := make(), rows_of(level).astype(dtype))
    assert explain(model, rows_of(level), **keys) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("file", "level", "keys"), [("d.xlsx", "", {}), ("d.parquet", "", {}), ("d.parquet", "?", {"missing": ["?"]})]
)
def test_in_other_kinds_of_file_too(explain, file, level, keys):
    expected = train(model := encoded(), rows_of(level))
    assert explain(model, rows_of(level), file, **keys) == pytest.approx(expected)


def test_a_model_trained_after_filling_every_gap_with_the_empty_text(explain):
    expected = train(model := encoded(), rows_of("", ""))
    assert explain(model, rows_of("", "NA")) == pytest.approx(expected)


def test_an_imputer_gets_the_marker_that_it_looks_for(explain):
    model = encoded(SimpleImputer(missing_values="", strategy="constant", fill_value="unknown"))
    expected = train(model, rows_of(""))
    assert explain(model, rows_of("")) == pytest.approx(expected)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("word", ["None", "NA"])
def test_a_usual_word_for_a_gap_that_the_model_knows_as_a_level_stops_the_build(explain, kind, word):
    make, dtype = MODELS[kind]
    expected = train(model := make(), rows_of(word).astype(dtype))
    error = explain(model, rows_of(word))
    assert f"'{word}'" in error and "data.missing" in error
    assert explain(model, rows_of(word), missing=[]) == pytest.approx(expected)


def test_but_not_if_the_model_makes_that_word_of_a_gap_itself(explain):
    model = encoded(SimpleImputer(strategy="constant", fill_value="None"))
    expected = train(model, rows_of(np.nan))
    assert explain(model, rows_of("None")) == pytest.approx(expected)


def test_a_space_beside_true_gaps_stops_the_build(explain):
    rows = rows_of(" ", np.nan)
    expected = train(model := encoded(), rows)
    assert "Parquet" in explain(model, rows)
    assert explain(model, rows, "d.parquet") == pytest.approx(expected)


@pytest.mark.parametrize(("level", "file"), [("None", "d.csv"), (" ", "d.csv"), ("", "d.parquet")])
def test_true_gaps_stay_gaps(explain, level, file):
    train(model := encoded(), rows_of(level, np.nan))
    assert explain(model, rows_of(np.nan), file) == pytest.approx(model.predict(rows_of(np.nan))[:3])


@pytest.mark.parametrize("file", ["d.csv", "d.parquet"])
@pytest.mark.parametrize("gap", [np.nan, None])
@pytest.mark.parametrize("imputed", [False, True])
def test_a_gap_is_nan_or_none_as_in_training(explain, file, gap, imputed):
    imputer = [SimpleImputer(missing_values=gap, strategy="constant", fill_value="unknown")] * imputed
    expected = train(model := encoded(*imputer), rows_of(gap))
    assert explain(model, rows_of(gap), file) == pytest.approx(expected)
