"""Follows each raw column through a scikit-learn pipeline to the first step that cares what it holds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from reportgen.models.formats.table import reader_for
from reportgen.models.opened import AS_IS, NUMBER, ExactNames, Need
from reportgen.models.parts import library_of

_BOOSTERS = ("xgboost", "lightgbm", "catboost")
_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
# The parts of scikit-learn that take nothing but numbers.
_NUMERIC = (
    "cross_decomposition", "decomposition", "discriminant_analysis", "ensemble._forest", "ensemble._gb",
    "ensemble._hist", "gaussian_process", "impute._iterative", "impute._knn", "kernel_ridge", "linear_model",
    "naive_bayes", "neighbors", "neural_network", "preprocessing._data", "preprocessing._discretization",
    "preprocessing._polynomial", "svm", "tree",
)  # fmt: skip


def _is(step: Any, *names: str) -> bool:
    return type(step).__name__ in names and library_of(step) in ("sklearn", "imblearn")


def _steps(estimator: Any) -> list[Any]:
    """The steps that rows pass through, with pipelines and searches opened up."""
    if library_of(estimator) == "sklearn" and hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    if not _is(estimator, "Pipeline"):
        return [estimator]
    steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    return [inner for step in steps if not hasattr(step, "fit_resample") for inner in _steps(step)]


def final_step(estimator: Any) -> Any:
    return _steps(estimator)[-1]


def unwrapped(step: Any) -> list[Any]:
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


def bare_xgboost(estimator: Any) -> Any:
    """The XGBoost model that gets the estimator's input unchanged and alone, or None."""
    first = _steps(estimator)[0]
    inner = unwrapped(first)
    if len(inner) == 1:
        return bare_xgboost(inner[0])
    return first if library_of(first) == "xgboost" else None


def column_names(estimator: Any) -> tuple[str, ...] | None:
    first = _steps(estimator)[0]
    if inner := unwrapped(first):
        return column_names(inner[0])
    if library_of(first) in _BOOSTERS:
        names: tuple[str, ...] | None = reader_for(first).column_names(first)
        return names
    recorded = getattr(first, "feature_names_in_", None)
    return None if recorded is None else ExactNames(map(str, recorded))


def dropped_columns(estimator: Any) -> frozenset[str]:
    """Columns that a leading ColumnTransformer was shown, drops, and does not need to be shown again."""
    first = _steps(estimator)[0]
    if not _is(first, "ColumnTransformer") or not hasattr(first, "feature_names_in_"):
        return frozenset()
    kept = [columns for _, step, columns in first.transformers_ if step != "drop"]
    if any(isinstance(columns, slice) for columns in kept):
        return frozenset()
    used = {name for columns in kept for name in (columns if pd.api.types.is_list_like(columns) else [columns])}
    return frozenset(first.feature_names_in_) - used if all(isinstance(n, str) for n in used) else frozenset()


def needs_of(estimator: Any, width: int) -> list[Need]:
    return _needs(_steps(estimator), width)


def _needs(steps: Sequence[Any], width: int) -> list[Need]:
    unknown = [AS_IS] * width
    if not steps or isinstance(steps[0], str):
        return unknown
    step, rest = steps[0], steps[1:]
    if _is(step, "ColumnTransformer"):
        return _through_columns(step, rest, width)
    if inner := unwrapped(step):
        return [_agreed(needs) for needs in zip(*(needs_of(part, width) for part in inner), strict=True)]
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
            needs = needs_of(step, len(positions))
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
