"""Hands scikit-learn's trees to treelite in a form that it reads rightly."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from reportgen.arrays import Floats, Ints
from reportgen.models.structure import from_treelite
from reportgen.models.structure.margins import TreeEnsemble
from reportgen.models.structure.matrix import Matrix, float32_columns, float_columns

_KINDS = ("DecisionTree", "ExtraTree", "ExtraTrees", "RandomForest", "GradientBoosting", "HistGradientBoosting")
TREE_CLASSES = [kind + role for kind in _KINDS for role in ("Classifier", "Regressor")]


def read_trees(estimator: Any) -> TreeEnsemble:
    if hasattr(estimator, "_predictors"):
        return _read_histogram_boosting(estimator)
    treelite = from_treelite.import_treelite()
    ensemble = _as_forest(estimator) if hasattr(estimator, "tree_") else copy.copy(estimator)
    # Treelite trusts this number, which early stopping leaves too high.
    ensemble.n_estimators = len(ensemble.estimators_)
    return from_treelite.read_ensemble(treelite.sklearn.import_model(ensemble), float32_columns)


def _as_forest(tree: Any) -> Any:
    """Treelite refuses a single tree."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    forest = RandomForestClassifier() if hasattr(tree, "classes_") else RandomForestRegressor()
    vars(forest).update({name: value for name, value in vars(tree).items() if name.startswith("n_")})
    forest.estimators_ = [tree]
    return forest


def _read_histogram_boosting(estimator: Any) -> TreeEnsemble:
    """Treelite misreads its encoder of categories, so it is shown only the trees behind that."""
    treelite = from_treelite.import_treelite()
    without_encoder = copy.copy(estimator)
    without_encoder._preprocessor = None
    trees = from_treelite.read_ensemble(treelite.sklearn.import_model(without_encoder), float_columns)
    if estimator._preprocessor is None:
        return trees
    encode = partial(_encode_categories, estimator._preprocessor, trees.used)
    categories_first = np.argsort(~estimator.is_categorical_, kind="stable")  # the order of the encoder's output
    return replace(trees, used=categories_first[trees.used], encode=encode)


def _encode_categories(encoder: Any, used_after_encoder: Ints, features: Matrix, used: Ints) -> Floats:
    return float_columns(encoder.transform(features), used_after_encoder)
