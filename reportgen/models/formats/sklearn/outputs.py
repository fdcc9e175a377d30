"""What a scikit-learn estimator or pipeline tells of its predictions: their link, precision, labels and rounds."""

import copy
from functools import partial
from typing import Any

import numpy as np

from reportgen.models.formats.rounds import refuse_rounds
from reportgen.models.formats.sklearn.pipelines import final_step, unwrapped
from reportgen.models.formats.table import reader_for
from reportgen.models.model import FLOAT32, FLOAT64, Link
from reportgen.models.opened import Binding
from reportgen.models.outputs.own_labels import OwnLabels
from reportgen.models.parts import library_of, parts

_BOOSTERS = ("xgboost", "lightgbm", "catboost")
# By the name of the class that scikit-learn, and glum too, has for it.
LINK_CLASSES: dict[str, Link] = {"IdentityLink": "identity", "LogLink": "log", "LogitLink": "logit"}
_SAME_SCORES = ("FixedThresholdClassifier", "FrozenEstimator", "TunedThresholdClassifierCV")


def with_rounds(estimator: Any, binding: Binding) -> Any:
    """The estimator, or a copy whose last step predicts with the rounds and the offset that the spec asks for."""
    library = library_of(final_step(estimator))
    if library not in _BOOSTERS:
        refuse_rounds(binding)
    if binding.spec.rounds is None and not (binding.spec.offset and library == "xgboost"):
        return estimator
    # A Booster is replaced and never edited, so it is shared; a copy of LightGBM's would forget its best round.
    shared = {id(part): part for part in parts(estimator) if type(part).__name__ == "Booster"}
    estimator = copy.deepcopy(estimator, shared)
    booster = final_step(estimator)
    reader_for(booster).keep_rounds(booster, binding)
    return estimator


def link(estimator: Any) -> Link | None:
    last = final_step(estimator)
    name = type(last).__name__
    if library_of(last) in (*_BOOSTERS, "glum"):
        library_link: Link | None = reader_for(last).link(last)
        return library_link
    if library_of(last) != "sklearn":
        return None
    if name in _SAME_SCORES:
        return link(unwrapped(last)[0])
    if name == "TransformedTargetRegressor":
        return "log" if last.inverse_func is np.exp and link(last.regressor_) == "identity" else None
    # Generalised linear models and gradient boosting keep their loss, which keeps its link.
    loss = getattr(last, "_base_loss", None) or getattr(last, "_loss", None)
    if loss is not None and hasattr(loss, "link"):
        return LINK_CLASSES.get(type(loss.link).__name__)
    if not type(last).__module__.startswith("sklearn.linear_model"):
        return None
    if name.startswith("LogisticRegression") or getattr(last, "loss", None) == "log_loss":
        return "logit"
    return None if hasattr(last, "predict_proba") else "identity"


def off_target_reason(estimator: Any) -> str | None:
    last = final_step(estimator)
    return reader_for(last).off_target_reason(last) if library_of(last) in _BOOSTERS else None


def precision(estimator: Any) -> float:
    """That of float32 if any of its arithmetic is."""
    weights = getattr(final_step(estimator), "coef_", None)
    single = getattr(weights, "dtype", None) == "float32" or "xgboost" in map(library_of, parts(estimator))
    return FLOAT32 if single else FLOAT64


def own_labels(estimator: Any) -> OwnLabels | None:
    if getattr(estimator, "classes_", None) is None or not hasattr(estimator, "predict"):
        return None
    svms = [part for part in parts(estimator) if library_of(part) == "sklearn" and hasattr(type(part), "probA_")]
    platt_scaled = any(getattr(svm, "probability", False) is True for svm in svms)
    return OwnLabels(partial(estimator.predict, **thread_options(estimator)), platt_scaled=platt_scaled)


def thread_options(estimator: Any) -> dict[str, int]:
    """CatBoost takes its thread count with each call, which a pipeline passes on and a search does not."""
    ends_in_catboost = library_of(final_step(estimator)) == "catboost"
    return {"thread_count": 1} if ends_in_catboost and not hasattr(estimator, "best_estimator_") else {}
