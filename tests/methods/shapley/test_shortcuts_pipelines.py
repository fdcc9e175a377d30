from pathlib import Path

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from methods.shapley.cases import (
    COMPLETE,
    DATA,
    GAPS,
    POSITIVE,
    SCORE,
    THREE,
    TWO,
    assert_exact,
    assert_exact_everywhere,
    found,
    random_contrast,
    singles,
)
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC, SVR
from xgboost import XGBRegressor

from reportgen.core.errors import ModelError
from reportgen.data.load import load_table
from reportgen.methods.shapley import exact
from reportgen.methods.shapley.game import MarginalGame, RowContrast
from reportgen.methods.shapley.shortcuts import Shortcut, find_shortcut
from reportgen.models import load
from reportgen.schema import spec as schema

TEXT = ["home", "job"]
LINEAR, TREES = "linear formula", "tree walk"


def usual(final, **options):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    encoder = pre.OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(make_column_transformer((encoder, TEXT), (numbers, list(GAPS)), **options), final)


def columns(*parts, **options):
    return make_column_transformer(*parts, **options)


def forest():
    return RandomForestRegressor(4, max_depth=6, random_state=0)


EXACT = {
    "logistic": (usual(LogisticRegression()), DATA, THREE, LINEAR),
    "sparse, linear": (usual(LogisticRegression(), sparse_threshold=1), DATA, TWO, LINEAR),
    "sparse, forest": (usual(forest(), sparse_threshold=1), DATA, SCORE, TREES),
    "sparse, where absent is missing": (
        usual(XGBRegressor(n_estimators=5, n_jobs=1), sparse_threshold=1),
        DATA,
        SCORE,
        TREES,
    ),
    "in a search": (GridSearchCV(usual(Ridge()), {"ridge__alpha": [1, 9]}, cv=2), DATA, SCORE, LINEAR),
    "scaled target": (usual(TransformedTargetRegressor(forest(), transformer=pre.MinMaxScaler())), DATA, SCORE, TREES),
    "log target": (
        TransformedTargetRegressor(usual(Ridge()), func=np.log, inverse_func=np.exp),
        DATA,
        POSITIVE,
        LINEAR,
    ),
    "categories passed through": (
        make_pipeline(
            columns((pre.RobustScaler(), ["debt", "income"]), ("drop", ["noise"]), remainder="passthrough").set_output(
                transform="pandas"
            ),
            LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1),
        ),
        DATA,
        TWO,
        TREES,
    ),
    "many steps": (
        make_pipeline(
            columns(
                (pre.OneHotEncoder(drop="first", max_categories=3), ["job", "home"]),
                (pre.TargetEncoder(), TEXT),
                (pre.SplineTransformer(), ["noise", "debt"]),
                (pre.KBinsDiscretizer(3, strategy="uniform"), ["years", "debt"]),
                (make_pipeline(pre.FunctionTransformer(np.log1p), pre.PolynomialFeatures()), ["income"]),
                (make_union(MissingIndicator(features="all"), SimpleImputer()), ["debt", "assets"]),
            ),
            "passthrough",
            make_pipeline(SelectKBest(k=25), LogisticRegression()),
        ),
        DATA,
        THREE,
        LINEAR,
    ),
    "words, and dropped columns": (
        make_pipeline(columns((pre.MaxAbsScaler(), ["years"]), (TfidfVectorizer(), "job")), Ridge()),
        DATA,
        SCORE,
        LINEAR,
    ),
}


@pytest.mark.filterwarnings("ignore:.*(constant|invalid value)")
@pytest.mark.parametrize("name", EXACT)
@pytest.mark.slow
def test_each_raw_column_is_one_player(name):
    pipeline, frame, target, route = EXACT[name]
    assert_exact_everywhere(pipeline.fit(frame, target), frame, route)


def test_a_model_trained_by_fit_is_exact():
    table = load_table(DATA.assign(outcome=TWO), schema.DataSpec(target="outcome"), {})
    opened = load.open_model("model", schema.ModelSpec(fit="sklearn.linear_model.LogisticRegression"), Path())
    model = load.bind(opened, table, schema.Spec(models={"model": opened.spec}), list(DATA), table, None)
    shortcut, _ = find_shortcut(model, table.frame, seed=0)
    assert_exact(model, shortcut, random_contrast(table.frame[list(DATA)], 0))


def rarely_combined(values):
    """No probe would show that this mixes columns."""
    values = np.asarray(values, dtype=float)
    return np.where(values[:, :1] > 1e6, values[:, ::-1], values)


class OwnScaler(pre.StandardScaler):
    pass


MIXED = {
    "neighbours": (usual(KNeighborsClassifier()), DATA, THREE),
    "sparse scores": (usual(SVC(), sparse_threshold=1), DATA, TWO),
    "calibrated, in a search": (
        GridSearchCV(usual(CalibratedClassifierCV(LogisticRegression(), cv=2)), {}, cv=2),
        DATA,
        TWO,
    ),
    "scaled target": (usual(TransformedTargetRegressor(SVR(), transformer=pre.StandardScaler())), DATA, SCORE),
    "components": (usual(make_pipeline(PCA(3), Ridge())), DATA, SCORE),
    "interactions": (make_pipeline(pre.PolynomialFeatures(), Ridge()), COMPLETE, SCORE),
    "imputed from neighbours": (make_pipeline(KNNImputer(), Ridge()), GAPS, SCORE),
    "a function": (make_pipeline(pre.FunctionTransformer(rarely_combined), Ridge()), COMPLETE, SCORE),
    "a subclass": (make_pipeline(OwnScaler(), Ridge()), COMPLETE, SCORE),
    "bare": (SVR(), COMPLETE, SCORE),
}


@pytest.mark.parametrize("name", MIXED)
def test_other_models_are_called_on_mixed_columns(name):
    estimator, frame, target = MIXED[name]
    model, rows, shortcut, note = found(estimator.fit(frame, target), frame)
    assert note is None
    for seed in range(2):
        contrast = random_contrast(rows, seed, background=5)
        assert type(shortcut) is Shortcut
        values = exact.solve(MarginalGame(contrast, model.predict, "prediction", shortcut.hybrids(contrast)))
        np.testing.assert_allclose(values, exact.solve(MarginalGame(contrast, model.predict, "prediction")), atol=1e-12)


def test_columns_are_transformed_once(monkeypatch):
    _, rows, shortcut, _ = found(usual(KNeighborsClassifier()).fit(DATA, TWO), DATA)
    seen, transform = [], pre.OneHotEncoder.transform
    monkeypatch.setattr(pre.OneHotEncoder, "transform", lambda self, X: seen.append(len(X)) or transform(self, X))
    predict = shortcut.hybrids(random_contrast(rows, 0, background=12))
    for _ in range(2):
        predict(np.zeros(100, dtype=int), np.ones((100, 7), dtype=bool))
    assert seen == [13]


class FailsOnAMix(Ridge):
    def predict(self, X):
        return np.where((X[:, 0] > 50) & (X[:, 1] < 50), np.nan, super().predict(X))


def test_a_failure_on_a_mixed_row_names_the_raw_values():
    _, rows, shortcut, _ = found(make_pipeline(SimpleImputer(), FailsOnAMix()).fit(COMPLETE, SCORE), COMPLETE)
    contrast = RowContrast.of(rows[:1].assign(income=99.0, debt=99.0), rows[:1], singles(rows))
    with pytest.raises(ModelError, match=r"returned NaN.*income = 99"):
        shortcut.hybrids(contrast)(np.array([0]), np.array([[True, False, False, False]]))
