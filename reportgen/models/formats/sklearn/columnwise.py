"""Which raw column each output of a fitted transformer comes from, decided from its type alone.

Only scikit-learn's own classes count: a subclass or a user's function may combine columns, or rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Ints
from reportgen.models.parts import library_of
from reportgen.models.structure.stages import CombinesColumns, is_elementwise


def sklearn_name(step: Any) -> str:
    """The name of a class of scikit-learn's own, and nothing for any other."""
    return type(step).__name__ if library_of(step) == "sklearn" else ""


def is_passthrough(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def sources_after(step: Any, sources: Ints) -> Ints:
    """The raw column of each of the step's outputs, given that of each input. May raise `CombinesColumns`."""
    if is_passthrough(step):
        return sources
    if getattr(step, "n_features_in_", len(sources)) != len(sources):
        raise CombinesColumns
    if sklearn_name(step) and hasattr(step, "get_support"):
        return np.compress(step.get_support(), sources)
    if sklearn_name(step) not in _RULES:
        raise CombinesColumns
    return _RULES[sklearn_name(step)](step, sources)


def _one_to_one(step: Any, sources: Ints) -> Ints:
    return sources


def _equally_many_each(step: Any, sources: Ints) -> Ints:
    return np.repeat(sources, len(step.get_feature_names_out()) // len(sources))


def _of_one_column(step: Any, sources: Ints) -> Ints:
    if len(set(sources.tolist())) > 1:
        raise CombinesColumns
    return np.repeat(sources[:1], len(step.get_feature_names_out()))


def _function_transformer(step: Any, sources: Ints) -> Ints:
    if not is_elementwise(step.func) or step.kw_args:
        raise CombinesColumns
    return sources


def _imputer(step: Any, sources: Ints) -> Ints:
    kept = sources if step.keep_empty_features else sources[~pd.isna(step.statistics_)]
    return np.concatenate([kept, sources_after(step.indicator_, sources)]) if step.add_indicator else kept


def _pipeline(step: Any, sources: Ints) -> Ints:
    for _, inner in step.steps:
        sources = sources_after(inner, sources)
    return sources


def _feature_union(step: Any, sources: Ints) -> Ints:
    return np.concatenate([sources_after(part, sources) for _, part in step.transformer_list if part != "drop"])


def _column_transformer(step: Any, sources: Ints) -> Ints:
    by_transformer = []
    for name, transformer, _ in step.transformers_:
        span = step.output_indices_[name]
        if span.stop == span.start:
            continue
        outputs = sources_after(transformer, sources[step._transformer_to_input_indices[name]])
        if len(outputs) != span.stop - span.start:
            raise CombinesColumns
        by_transformer.append(outputs)
    return np.concatenate(by_transformer)


_ONE_TO_ONE = (
    "Binarizer", "MaxAbsScaler", "MinMaxScaler", "OrdinalEncoder", "PowerTransformer", "QuantileTransformer",
    "RobustScaler", "StandardScaler",
)  # fmt: skip
_RULES: dict[str, Callable[[Any, Ints], Ints]] = {
    **dict.fromkeys(_ONE_TO_ONE, _one_to_one),
    **dict.fromkeys(("SplineTransformer", "TargetEncoder"), _equally_many_each),
    **dict.fromkeys(("CountVectorizer", "PolynomialFeatures", "TfidfVectorizer"), _of_one_column),
    "ColumnTransformer": _column_transformer,
    "FeatureUnion": _feature_union,
    "FrozenEstimator": lambda step, sources: sources_after(step.estimator, sources),
    "FunctionTransformer": _function_transformer,
    "KBinsDiscretizer": lambda step, sources: np.repeat(sources, 1 if step.encode == "ordinal" else step.n_bins_),
    "MissingIndicator": lambda step, sources: sources[step.features_],
    "OneHotEncoder": lambda step, sources: np.repeat(sources, step._n_features_outs),
    "Pipeline": _pipeline,
    "SimpleImputer": _imputer,
}
