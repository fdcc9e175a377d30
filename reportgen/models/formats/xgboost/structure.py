"""XGBoost's trees, and the numbers that their splits compare."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from reportgen.arrays import Floats, Ints
from reportgen.models.structure import from_treelite
from reportgen.models.structure.margins import MarginModel
from reportgen.models.structure.matrix import Matrix, float32_columns, with_category_codes
from reportgen.models.structure.stages import Stages
from reportgen.models.structure.unusable import Unusable

_CLASSES = ("Booster", "XGBClassifier", "XGBRegressor", "XGBRanker", "XGBRFClassifier", "XGBRFRegressor")


def read_margins(stages: Stages) -> MarginModel | None:
    estimator = stages.estimator
    if type(estimator).__name__ not in _CLASSES:
        return None
    treelite = from_treelite.import_treelite()
    booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
    training_levels = _training_levels(booster)
    imported = treelite.frontend.from_xgboost_json(_json_for_treelite(booster), allow_unknown_field=True)
    missing = getattr(estimator, "missing", None)
    missing_marker = np.nan if missing is None else float(np.float32(missing))
    encode = partial(_encode, training_levels, missing_marker)
    return MarginModel(from_treelite.read_ensemble(imported, encode), from_treelite.read_link(imported))


def _json_for_treelite(booster: Any) -> str:
    best_iteration = booster.attr("best_iteration")
    if best_iteration is not None:  # treelite would use the later rounds too
        booster = booster[: int(best_iteration) + 1]
    saved = json.loads(booster.save_raw("json"))
    gradient_booster, objective = saved["learner"]["gradient_booster"], saved["learner"]["objective"]
    if gradient_booster["name"] == "gblinear":
        raise Unusable("it is a linear booster")
    gradient_booster.get("gbtree", gradient_booster)["model"].pop("cats", None)  # which treelite refuses
    if objective["name"] == "multi:softmax":  # whose predict_proba is that of softprob
        objective["name"] = "multi:softprob"
    return json.dumps(saved)


def _training_levels(booster: Any) -> list[Any] | None:
    """The levels of its categorical columns, which it records from version 3.1."""
    if "c" not in (booster.feature_types or ()) or not hasattr(booster, "get_categories"):
        return None
    try:
        by_column = booster.get_categories(export_to_arrow=True).to_arrow()
        return [levels.to_pylist() for _, levels in by_column if levels is not None] or None
    except ValueError:  # none were recorded, or not as whole characters: the columns' own codes count
        return None


def _encode(training_levels: Sequence[Any] | None, missing_marker: float, features: Matrix, used: Ints) -> Floats:
    columns = float32_columns(with_category_codes(features, training_levels), used, absent=np.nan)
    columns[columns == missing_marker] = np.nan
    return columns
