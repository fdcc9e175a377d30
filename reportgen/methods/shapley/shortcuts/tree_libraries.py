"""Hands each library's trees to treelite in a form that it reads rightly, and encodes as the library does."""

import copy
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import treelite

from reportgen.arrays import Floats, Ints
from reportgen.methods.shapley.shortcuts import link
from reportgen.methods.shapley.shortcuts.link import Link
from reportgen.methods.shapley.shortcuts.matrix import Matrix, float_columns
from reportgen.methods.shapley.shortcuts.tree_import import link_of, trees_of
from reportgen.methods.shapley.shortcuts.trees import Trees
from reportgen.methods.shapley.shortcuts.unusable import Unusable

_LIGHTGBM_ZERO = float(np.float32(1e-35))


def read_sklearn(estimator: Any) -> tuple[Trees, Link]:
    if hasattr(estimator, "_predictors"):
        return _read_histogram_boosting(estimator)
    ensemble = _forest_of(estimator) if hasattr(estimator, "tree_") else copy.copy(estimator)
    # Treelite trusts this number, which early stopping leaves too high.
    ensemble.n_estimators = len(ensemble.estimators_)
    trees = trees_of(treelite.sklearn.import_model(ensemble), _as_float32)
    if hasattr(estimator, "_loss"):
        return trees, link.of_loss(estimator._loss)
    if trees.count == 2:  # the first of two probabilities follows from the second
        trees = replace(trees, sums=trees.sums[1:], row_seconds=trees.row_seconds / 2)
    return trees, link.IDENTITY


def _forest_of(tree: Any) -> Any:
    """Treelite refuses a single tree."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    forest = RandomForestClassifier() if hasattr(tree, "classes_") else RandomForestRegressor()
    vars(forest).update({name: value for name, value in vars(tree).items() if name.startswith("n_")})
    forest.estimators_ = [tree]
    return forest


def _read_histogram_boosting(estimator: Any) -> tuple[Trees, Link]:
    """Treelite misreads its encoder of categories, so it is shown only the trees behind that."""
    bare = copy.copy(estimator)
    bare._preprocessor = None
    trees = trees_of(treelite.sklearn.import_model(bare), float_columns)
    if estimator._preprocessor is not None:
        encode = partial(_as_histogram_boosting, estimator._preprocessor, trees.used)
        categories_first = np.argsort(~estimator.is_categorical_, kind="stable")
        trees = replace(trees, used=categories_first[trees.used], encode=encode)
    return trees, link.of_loss(estimator._loss)


def _as_histogram_boosting(encoder: Any, places: Ints, features: Matrix, used: Ints) -> Floats:
    return float_columns(encoder.transform(features), places)


def _as_float32(features: Matrix, used: Ints, absent: float = 0.0) -> Floats:
    with np.errstate(over="ignore"):
        return float_columns(features, used, absent).astype(np.float32).astype(np.float64)


def read_xgboost(estimator: Any) -> tuple[Trees, Link]:
    booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
    levels = _xgboost_levels(booster)
    # Treelite would use the rounds after the best one.
    if (best := booster.attr("best_iteration")) is not None:
        booster = booster[: int(best) + 1]
    saved = json.loads(booster.save_raw("json"))
    learner = saved["learner"]["gradient_booster"]
    if learner["name"] == "gblinear":
        raise Unusable("it is a linear booster")
    learner.get("gbtree", learner)["model"].pop("cats", None)  # which treelite refuses
    if saved["learner"]["objective"]["name"] == "multi:softmax":  # whose predict_proba is that of softprob
        saved["learner"]["objective"]["name"] = "multi:softprob"
    imported = treelite.frontend.from_xgboost_json(json.dumps(saved), allow_unknown_field=True)
    marker = getattr(estimator, "missing", None)
    encode = partial(_as_xgboost, levels, np.nan if marker is None else float(np.float32(marker)))
    return trees_of(imported, encode), link_of(imported)


def _xgboost_levels(booster: Any) -> list[Any] | None:
    """The training levels of its categorical columns, which it records from version 3.1."""
    if "c" not in (booster.feature_types or ()) or not hasattr(booster, "get_categories"):
        return None
    try:
        found = booster.get_categories(export_to_arrow=True).to_arrow()
        return [levels.to_pylist() for _, levels in found if levels is not None] or None
    except ValueError:  # none were recorded, or not as whole characters: the columns' own codes count
        return None


def _as_xgboost(levels: Sequence[Any] | None, marker: float, features: Matrix, used: Ints) -> Floats:
    columns = _as_float32(_coded(features, levels), used, absent=np.nan)
    columns[columns == marker] = np.nan
    return columns


def read_lightgbm(estimator: Any) -> tuple[Trees, Link]:
    booster = getattr(estimator, "booster_", estimator)
    text = booster.model_to_string()
    if "\nis_linear=1" in text:
        raise Unusable("its leaves are linear models")
    # Bits 2 and 3 of a split's type say what counts as missing; treelite overlooks that it can be zero.
    types = " ".join(re.findall(r"^decision_type=(.*)$", text, flags=re.MULTILINE)).split()
    if any(int(kind) >> 2 == 1 for kind in set(types)):
        raise Unusable("it reads zero as missing")
    imported = treelite.frontend.from_lightgbm(booster)
    return trees_of(imported, partial(_as_lightgbm, booster.pandas_categorical or None)), link_of(imported)


def _as_lightgbm(levels: Sequence[Any] | None, features: Matrix, used: Ints) -> Floats:
    columns = float_columns(_coded(features, levels), used)
    columns[np.abs(columns) <= _LIGHTGBM_ZERO] = 0
    return columns


def _coded(features: Matrix, levels: Sequence[Any] | None) -> Matrix:
    """Categorical columns as their codes among the training levels, which are listed in the same order."""
    if not isinstance(features, pd.DataFrame):
        return features
    places = [place for place, dtype in enumerate(features.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    coded = features.copy(deep=False)
    for number, place in enumerate(places):
        column = features.iloc[:, place].array
        known = pd.Index(levels[number]) if levels else column.categories
        codes = np.append(known.get_indexer(column.categories), -1)[column.codes]
        coded.isetitem(place, np.where(codes < 0, np.nan, codes))
    return coded
