"""Fitted objects that follow scikit-learn's conventions: pipelines, searches and users' own classes."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from reportgen.errors import InputError, ModelError
from reportgen.models.formats.callable import open_function
from reportgen.models.formats.sklearn.outputs import (
    link,
    off_target_reason,
    own_labels,
    precision,
    thread_options,
    with_rounds,
)
from reportgen.models.formats.sklearn.pipelines import (
    bare_xgboost,
    column_names,
    dropped_columns,
    final_step,
    needs_of,
    unwrapped,
)
from reportgen.models.formats.table import reader_for
from reportgen.models.inputs.converters import inputs_for
from reportgen.models.model import Model
from reportgen.models.opened import Binding, Opened
from reportgen.models.outputs.assemble import Returns, assemble
from reportgen.models.outputs.own_labels import several_labels
from reportgen.models.parts import library_of


def wrap(estimator: Any) -> Opened:
    if isinstance(estimator, type) or not any(hasattr(estimator, name) for name in ("predict", "predict_proba")):
        if callable(estimator) and not isinstance(estimator, type):
            name = getattr(estimator, "__name__", type(estimator).__name__)
            return open_function(estimator, f"Python function {name}")
        raise InputError(
            f"It is a {type(estimator).__name__} with no predict method, not a fitted model. Save the model "
            "alone, or write a callable that takes it out and predicts."
        )
    _require_fitted(estimator)
    names = column_names(estimator)
    width = None if names else getattr(estimator, "n_features_in_", None) or None
    adapt = partial(_adapt, estimator, names, width)
    return Opened(adapt, names, width, ignored=dropped_columns(estimator))


def _require_fitted(estimator: Any) -> None:
    last = final_step(estimator)
    if library_of(last) == "sklearn":
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(last)
        except NotFittedError as error:
            raise InputError("It has not been fitted. Fit it first, or name its class under fit.") from error


def _adapt(estimator: Any, names: tuple[str, ...] | None, width: int | None, binding: Binding) -> Model:
    by_name = dict(zip(names or binding.names, needs_of(estimator, len(names or binding.names)), strict=True))
    needs = [by_name[name] for name in binding.names]
    if (booster := bare_xgboost(estimator)) is not None and binding.spec.fit is None:
        marker = reader_for(booster).missing_marker(booster, binding)
        needs = needs if math.isnan(marker) else [replace(need, missing=marker) for need in needs]
    array = "float64" if all(need.form == "number" for need in needs) else "object"
    estimator = with_rounds(estimator, binding)
    predict, returns = prediction_method(estimator)
    # XGBoost's classes are always codes, whatever they stood for.
    labelled = returns in ("probabilities", "scores") and library_of(final_step(estimator)) != "xgboost"
    classes = estimator.classes_ if labelled else None

    def attempt(container: str) -> Model:
        model = assemble(
            binding,
            describe(estimator),
            inputs_for(binding, needs, container),
            predict,
            returns,
            classes,
            own_labels=own_labels(estimator),
            precision=precision(estimator),
            link=link(estimator),
            has_rounds=True,  # or `with_rounds` has refused them
            off_target=off_target_reason(estimator),
        )
        return replace(model, estimator=estimator)

    if names:
        return attempt("frame")
    # A user's own class does not say whether it takes a frame or an array.
    as_array = width is not None and all(need.form != "category" for need in needs)
    try:
        return attempt(array if as_array else "frame")
    except ModelError as first:
        try:
            return attempt("frame" if as_array else array)
        except ModelError:
            raise first from first.__cause__


def prediction_method(estimator: Any) -> tuple[Callable[[Any], Any], Returns]:
    last = final_step(estimator)
    options = thread_options(estimator)
    is_classifier = getattr(estimator, "classes_", None) is not None and len(estimator.classes_) > 0
    if is_classifier and getattr(last, "multilabel_", False):
        raise several_labels()
    if hasattr(estimator, "predict_proba"):
        if getattr(last, "objective", None) in ("binary:logitraw", "binary:hinge"):
            raise InputError("Its objective gives no probabilities. Wrap its score in a callable.")
        return partial(estimator.predict_proba, **options), "probabilities" if is_classifier else "unknown"
    if is_classifier:
        if getattr(last, "decision_function_shape", None) == "ovo" and len(estimator.classes_) > 2:
            raise InputError("It scores pairs of classes. Save it with decision_function_shape='ovr'.")
        if not hasattr(estimator, "decision_function"):
            raise InputError(
                "It gives only labels, with no probability or score to explain. Calibrate it, use soft "
                "voting, or write a callable that returns 1 for the class of interest and 0 otherwise."
            )
        return estimator.decision_function, "scores"
    role = _role(estimator)
    if role in ("clusterer", "outlier_detector"):
        raise InputError("It predicts cluster or outlier labels. Write a callable that returns its score.")
    is_regressor = role == "regressor" or library_of(last) == "catboost"
    return partial(estimator.predict, **options), "values" if is_regressor else "unknown"


def _role(estimator: Any) -> str | None:
    try:
        return str(estimator.__sklearn_tags__().estimator_type)
    except AttributeError:
        return getattr(estimator, "_estimator_type", None)


def describe(estimator: Any) -> str:
    last = final_step(estimator)
    inner = unwrapped(last)
    name = type(last).__name__ + (f" of {type(final_step(inner[0])).__name__}" if len(inner) == 1 else "")
    return name if last is estimator else f"{name} in a {type(estimator).__name__}"
