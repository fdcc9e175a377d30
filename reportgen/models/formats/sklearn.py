"""Estimators and pipelines that follow scikit-learn's conventions."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.errors import InputError, ModelError
from reportgen.models.classes import OwnLabels, several_labels
from reportgen.models.formats.callable import open_function
from reportgen.models.formats.table import reader_for
from reportgen.models.inputs import inputs_for
from reportgen.models.model import (
    AS_IS,
    FLOAT32,
    FLOAT64,
    NOT_FITTED,
    NUMBER,
    Binding,
    ExactNames,
    Link,
    Model,
    Need,
    Opened,
    library_of,
    parts,
)
from reportgen.models.outputs import Returns, assemble, refuse_rounds

_BOOSTERS = ("xgboost", "lightgbm", "catboost")
_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
# The parts of scikit-learn that take nothing but numbers.
_NUMERIC = (
    "cross_decomposition", "decomposition", "discriminant_analysis", "ensemble._forest", "ensemble._gb",
    "ensemble._hist", "gaussian_process", "impute._iterative", "impute._knn", "kernel_ridge", "linear_model",
    "naive_bayes", "neighbors", "neural_network", "preprocessing._data", "preprocessing._discretization",
    "preprocessing._polynomial", "svm", "tree",
)  # fmt: skip
# By the name of the class that scikit-learn, and glum too, has for it.
LINK_CLASSES: dict[str, Link] = {"IdentityLink": "identity", "LogLink": "log", "LogitLink": "logit"}
_SAME_SCORES = ("FixedThresholdClassifier", "FrozenEstimator", "TunedThresholdClassifierCV")


def wrap(estimator: Any) -> Opened:
    """A fitted estimator, or else a plain function."""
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
    return Opened(adapt, names, width, ignored=_dropped_columns(estimator))


def _require_fitted(estimator: Any) -> None:
    last = final_step(estimator)
    if library_of(last) == "sklearn":
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(last)
        except NotFittedError as error:
            raise InputError(NOT_FITTED) from error


def _adapt(estimator: Any, names: tuple[str, ...] | None, width: int | None, binding: Binding) -> Model:
    by_name = dict(zip(names or binding.names, _needs(_steps(estimator), len(names or binding.names)), strict=True))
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
        return assemble(
            binding,
            _describe(estimator),
            inputs_for(binding, needs, container),
            predict,
            returns,
            classes,
            estimator=estimator,
            own_labels=_own_labels(estimator),
            precision=precision(estimator),
            link=link(estimator),
            has_rounds=True,  # or `with_rounds` has refused them
            off_target=off_target_reason(estimator),
        )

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
    """The method whose result is explained, and what that returns."""
    last = final_step(estimator)
    options = _thread_options(estimator)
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


def _own_labels(estimator: Any) -> OwnLabels | None:
    if getattr(estimator, "classes_", None) is None or not hasattr(estimator, "predict"):
        return None
    svms = [part for part in parts(estimator) if library_of(part) == "sklearn" and hasattr(type(part), "probA_")]
    platt_scaled = any(getattr(svm, "probability", False) is True for svm in svms)
    return OwnLabels(partial(estimator.predict, **_thread_options(estimator)), platt_scaled=platt_scaled)


def _thread_options(estimator: Any) -> dict[str, int]:
    """CatBoost takes its thread count with each call, which a pipeline passes on and a search does not."""
    ends_in_catboost = library_of(final_step(estimator)) == "catboost"
    return {"thread_count": 1} if ends_in_catboost and not hasattr(estimator, "best_estimator_") else {}


def _describe(estimator: Any) -> str:
    last = final_step(estimator)
    inner = _unwrapped(last)
    name = type(last).__name__ + (f" of {type(final_step(inner[0])).__name__}" if len(inner) == 1 else "")
    return name if last is estimator else f"{name} in a {type(estimator).__name__}"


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
    """The link of its last step, where that is known."""
    last = final_step(estimator)
    name = type(last).__name__
    if library_of(last) in (*_BOOSTERS, "glum"):
        library_link: Link | None = reader_for(last).link(last)
        return library_link
    if library_of(last) != "sklearn":
        return None
    if name in _SAME_SCORES:
        return link(_unwrapped(last)[0])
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


# Opening up pipelines and wrappers


def final_step(estimator: Any) -> Any:
    return _steps(estimator)[-1]


def bare_xgboost(estimator: Any) -> Any:
    """The XGBoost model that gets the estimator's input unchanged and alone, or None."""
    first = _steps(estimator)[0]
    inner = _unwrapped(first)
    if len(inner) == 1:
        return bare_xgboost(inner[0])
    return first if library_of(first) == "xgboost" else None


def _steps(estimator: Any) -> list[Any]:
    """The steps that rows pass through, with pipelines and searches opened up."""
    if library_of(estimator) == "sklearn" and hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    if not _is(estimator, "Pipeline"):
        return [estimator]
    steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    return [inner for step in steps if not hasattr(step, "fit_resample") for inner in _steps(step)]


def _unwrapped(step: Any) -> list[Any]:
    """The fitted estimators to which a wrapper hands its input unchanged."""
    if _is(step, "CalibratedClassifierCV"):
        return [step.calibrated_classifiers_[0].estimator]
    if _is(step, "TransformedTargetRegressor"):
        return [step.regressor_]
    if _is(step, "FrozenEstimator"):
        return [step.estimator]
    if _is(step, "TunedThresholdClassifierCV", "FixedThresholdClassifier"):
        return [getattr(step, "estimator_", step.estimator)]
    if _is(step, "OneVsRestClassifier", "AdaBoostClassifier", "AdaBoostRegressor"):
        return list(step.estimators_[:1])
    if _is(step, "VotingClassifier", "VotingRegressor", "StackingClassifier", "StackingRegressor"):
        return list(step.estimators_)
    if _is(step, "FeatureUnion"):
        return [part for _, part in step.transformer_list if not isinstance(part, str)]
    return []


def _is(step: Any, *names: str) -> bool:
    return type(step).__name__ in names and library_of(step) in ("sklearn", "imblearn")


# The columns that it takes


def column_names(estimator: Any) -> tuple[str, ...] | None:
    first = _steps(estimator)[0]
    if inner := _unwrapped(first):
        return column_names(inner[0])
    if library_of(first) in _BOOSTERS:
        names: tuple[str, ...] | None = reader_for(first).column_names(first)
        return names
    recorded = getattr(first, "feature_names_in_", None)
    return None if recorded is None else ExactNames(map(str, recorded))


def _dropped_columns(estimator: Any) -> frozenset[str]:
    """Columns that a leading ColumnTransformer was shown, drops, and does not need to be shown again."""
    first = _steps(estimator)[0]
    if not _is(first, "ColumnTransformer") or not hasattr(first, "feature_names_in_"):
        return frozenset()
    kept = [columns for _, step, columns in first.transformers_ if step != "drop"]
    if any(isinstance(columns, slice) for columns in kept):
        return frozenset()
    used = {name for columns in kept for name in (columns if pd.api.types.is_list_like(columns) else [columns])}
    return frozenset(first.feature_names_in_) - used if all(isinstance(n, str) for n in used) else frozenset()


def _needs(steps: Sequence[Any], width: int) -> list[Need]:
    """The form in which these steps, in a row, take each of `width` columns."""
    unknown = [AS_IS] * width
    if not steps or isinstance(steps[0], str):
        return unknown
    step, rest = steps[0], steps[1:]
    if _is(step, "ColumnTransformer"):
        return _through_columns(step, rest, width)
    if inner := _unwrapped(step):
        return [_agreed(needs) for needs in zip(*(_needs(_steps(part), width) for part in inner), strict=True)]
    if _is(step, *_ENCODERS):
        return [_encoded(categories) for categories in step.categories_]
    if _is(step, "SimpleImputer"):
        if step.strategy in ("mean", "median"):
            return [NUMBER] * width
        drops = pd.isna(step.statistics_).any() and not step.keep_empty_features
        if drops or step.add_indicator:
            return unknown
        return [_with_marker(need, step.missing_values) for need in _needs(rest, width)]
    if library_of(step) in _BOOSTERS:
        booster_needs: list[Need] = reader_for(step).needs(step)
        return [replace(need, form="category") if need.form == "code" else need for need in booster_needs]
    if getattr(step, "_preprocessor", None) is not None and library_of(step) == "sklearn":
        own = _through_columns(step._preprocessor, [], width)  # histogram boosting with native categories
        return [NUMBER if need == AS_IS else need for need in own]
    numeric = type(step).__module__.startswith(tuple(f"sklearn.{module}" for module in _NUMERIC))
    return [NUMBER] * width if numeric else unknown


def _with_marker(need: Need, marker: Any) -> Need:
    """The pipeline takes an imputer's marker for a missing value, though no later step has seen it."""
    if need.form == "level" and marker is None:
        return replace(need, none_for_missing=True)
    if need.form == "level" and need.levels and isinstance(marker, str) and marker not in need.levels:
        return replace(need, levels=(*need.levels, marker))
    return need


def _encoded(categories: Any) -> Need:
    missing = [level for level in categories if pd.isna(level)]
    levels = tuple(level for level in categories if not pd.isna(level))
    none_for_missing = len(missing) == 1 and missing[0] is None
    objects = categories.dtype == object and not any(isinstance(level, str) for level in levels)
    return Need("level", levels, none_for_missing=none_for_missing, objects=objects)


def _through_columns(transformer: Any, rest: Sequence[Any], width: int) -> list[Need]:
    wanted: list[list[Need]] = [[] for _ in range(width)]
    for name, step, _ in transformer.transformers_:
        positions = transformer._transformer_to_input_indices.get(name, ())
        if step == "drop" or not len(positions):
            continue
        outputs = transformer.output_indices_
        if step == "passthrough" or (_is(step, "FunctionTransformer") and step.func is None):
            needs = _needs(rest, max(span.stop for span in outputs.values()))[outputs[name]]
        else:
            needs = _needs(_steps(step), len(positions))
        for position, need in zip(positions, needs, strict=True):
            wanted[position].append(need)
    return [_agreed(needs) for needs in wanted]


def _agreed(needs: Sequence[Need]) -> Need:
    """What to do for a column that several steps take: an encoder knows best what it held."""
    for form in ("category", "level"):
        for need in needs:
            if need.form == form:
                return need
    return needs[0] if len(set(needs)) == 1 else AS_IS
