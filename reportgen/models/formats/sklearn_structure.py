"""Reads the stages, coefficients and trees of scikit-learn's estimators.

Only scikit-learn's own classes count: a subclass or a user's function may combine columns, or rows.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.core.arrays import Floats, Ints
from reportgen.models.formats.sklearn import prediction_method
from reportgen.models.model import Model, library_of
from reportgen.models.structure import (
    EXP,
    IDENTITY,
    ONE_VERSUS_REST,
    SOFTMAX,
    CombinesColumns,
    InverseLink,
    LinearTerms,
    MarginModel,
    Matrix,
    Stages,
    TreeEnsemble,
    float32_columns,
    float_columns,
    import_treelite,
    is_elementwise,
    read_ensemble,
    sigmoid,
)

_OTHER_LINEAR_CLASSES = ("LinearDiscriminantAnalysis", "LinearSVC", "LinearSVR")
_LINKS = {
    "IdentityLink": IDENTITY,
    "LogLink": EXP,
    "LogitLink": sigmoid(),
    "HalfLogitLink": sigmoid(2.0),
    "MultinomialLogit": SOFTMAX,
}
_LOG_OF_BASE = {np.exp: 1.0, np.exp2: float(np.log(2))}


_ONE_TO_ONE = (
    "Binarizer", "MaxAbsScaler", "MinMaxScaler", "OrdinalEncoder", "PowerTransformer", "QuantileTransformer",
    "RobustScaler", "StandardScaler",
)  # fmt: skip

_KINDS = ("DecisionTree", "ExtraTree", "ExtraTrees", "RandomForest", "GradientBoosting", "HistGradientBoosting")
_TREE_CLASSES = [kind + role for kind in _KINDS for role in ("Classifier", "Regressor")]


def read_stages(model: Model, prepared: Matrix) -> Stages:
    """The front is the longest run of first steps that work column by column. `prepared` is a sample of input."""
    steps, target_transformers = _flatten(model.estimator)
    *transformers, estimator = steps
    sources = _input_sources(steps[0], prepared)
    front = []
    for step in transformers:
        try:
            sources = _sources_after(step, sources)
        except CombinesColumns:
            break
        front.append(step)
    return Stages(
        model,
        front=tuple(front),
        sources=sources if front else np.arange(len(model.inputs or model.columns)),
        estimator=estimator,
        call_estimator=partial(_call, estimator),
        middle=tuple(transformers[len(front) :]),
        target_transformers=tuple(target_transformers),
    )


def _call(estimator: Any, features: Matrix) -> Any:
    return prediction_method(estimator)[0](features)


def _flatten(estimator: Any) -> tuple[list[Any], list[Any]]:
    """The steps that rows pass through, and the transformers of the target."""
    name = _sklearn_name(estimator)
    if name and hasattr(estimator, "best_estimator_"):
        return _flatten(estimator.best_estimator_)
    if name == "FrozenEstimator":
        return _flatten(estimator.estimator)
    if name in ("TunedThresholdClassifierCV", "FixedThresholdClassifier"):
        return _flatten(getattr(estimator, "estimator_", estimator.estimator))
    if name == "TransformedTargetRegressor":
        steps, target_transformers = _flatten(estimator.regressor_)
        return steps, [*target_transformers, estimator.transformer_]
    if name != "Pipeline":
        return [estimator], []
    steps, target_transformers = [], []
    for _, step in estimator.steps:
        if not _is_passthrough(step):
            inner_steps, target_transformers = _flatten(step)  # only the last step has a target
            steps += inner_steps
    return steps, target_transformers


def _input_sources(step: Any, prepared: Matrix) -> Ints:
    """A ColumnTransformer finds its columns by name, and need not be shown those that it drops."""
    if _sklearn_name(step) == "ColumnTransformer" and isinstance(prepared, pd.DataFrame):
        names = getattr(step, "feature_names_in_", prepared.columns)
        return np.asarray(prepared.columns.get_indexer(names), dtype=np.intp)
    return np.arange(prepared.shape[1])


def _sklearn_name(step: Any) -> str:
    """The name of a class of scikit-learn's own, and nothing for any other."""
    return type(step).__name__ if library_of(step) == "sklearn" else ""


def _is_passthrough(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


# Which raw column each output of a fitted transformer comes from, decided from its type alone


def _sources_after(step: Any, sources: Ints) -> Ints:
    """The raw column of each of the step's outputs, given that of each input. May raise `CombinesColumns`."""
    if _is_passthrough(step):
        return sources
    if getattr(step, "n_features_in_", len(sources)) != len(sources):
        raise CombinesColumns
    if _sklearn_name(step) and hasattr(step, "get_support"):
        return np.compress(step.get_support(), sources)
    if _sklearn_name(step) not in _RULES:
        raise CombinesColumns
    return _RULES[_sklearn_name(step)](step, sources)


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
    return np.concatenate([kept, _sources_after(step.indicator_, sources)]) if step.add_indicator else kept


def _pipeline(step: Any, sources: Ints) -> Ints:
    for _, inner in step.steps:
        sources = _sources_after(inner, sources)
    return sources


def _feature_union(step: Any, sources: Ints) -> Ints:
    return np.concatenate([_sources_after(part, sources) for _, part in step.transformer_list if part != "drop"])


def _column_transformer(step: Any, sources: Ints) -> Ints:
    by_transformer = []
    for name, transformer, _ in step.transformers_:
        span = step.output_indices_[name]
        if span.stop == span.start:
            continue
        outputs = _sources_after(transformer, sources[step._transformer_to_input_indices[name]])
        if len(outputs) != span.stop - span.start:
            raise CombinesColumns
        by_transformer.append(outputs)
    return np.concatenate(by_transformer)


_RULES: dict[str, Callable[[Any, Ints], Ints]] = {
    **dict.fromkeys(_ONE_TO_ONE, lambda step, sources: sources),
    **dict.fromkeys(("SplineTransformer", "TargetEncoder"), _equally_many_each),
    **dict.fromkeys(("CountVectorizer", "PolynomialFeatures", "TfidfVectorizer"), _of_one_column),
    "ColumnTransformer": _column_transformer,
    "FeatureUnion": _feature_union,
    "FrozenEstimator": lambda step, sources: _sources_after(step.estimator, sources),
    "FunctionTransformer": _function_transformer,
    "KBinsDiscretizer": lambda step, sources: np.repeat(sources, 1 if step.encode == "ordinal" else step.n_bins_),
    "MissingIndicator": lambda step, sources: sources[step.features_],
    "OneHotEncoder": lambda step, sources: np.repeat(sources, step._n_features_outs),
    "Pipeline": _pipeline,
    "SimpleImputer": _imputer,
}


# Coefficients, trees and links


def read_margins(stages: Stages) -> MarginModel | None:
    """A linear model's terms or a tree model's trees, with the link; None for any other estimator."""
    estimator = stages.estimator
    name = _sklearn_name(estimator)
    if name in _TREE_CLASSES:
        return _read_tree_model(estimator)
    is_linear_model = type(estimator).__module__.startswith("sklearn.linear_model.") and hasattr(estimator, "coef_")
    if not is_linear_model and name not in _OTHER_LINEAR_CLASSES:
        return None
    stored = estimator.coef_.toarray() if sparse.issparse(estimator.coef_) else estimator.coef_
    terms = LinearTerms(np.atleast_2d(stored).astype(np.float64), np.asarray(estimator.intercept_, np.float64))
    link = _linear_link(estimator, len(terms.coefficients), stages.model.probabilities)
    return None if link is None else MarginModel(terms, link)


def _linear_link(estimator: Any, margin_count: int, gives_probabilities: bool) -> InverseLink | None:
    if hasattr(estimator, "_base_loss"):  # a GLM
        return _LINKS[type(estimator._base_loss.link).__name__]
    if not gives_probabilities:
        return IDENTITY
    is_sgd = _sklearn_name(estimator) == "SGDClassifier"
    if is_sgd and estimator.loss != "log_loss":
        return None
    multi_class = getattr(estimator, "multi_class", "")
    if margin_count == 1:
        return sigmoid(2.0 if multi_class == "multinomial" else 1.0)
    if is_sgd or multi_class == "ovr" or getattr(estimator, "solver", "") == "liblinear":
        return ONE_VERSUS_REST
    return SOFTMAX


def _read_tree_model(estimator: Any) -> MarginModel:
    trees = _read_trees(estimator)
    if hasattr(estimator, "_loss"):  # boosting
        return MarginModel(trees, _LINKS[type(estimator._loss.link).__name__])
    if len(trees.sums) == 2:  # the first of two probabilities follows from the second
        trees = replace(trees, sums=trees.sums[1:])
    return MarginModel(trees, IDENTITY)


def _read_trees(estimator: Any) -> TreeEnsemble:
    if hasattr(estimator, "_predictors"):
        return _read_histogram_boosting(estimator)
    treelite = import_treelite()
    ensemble = _as_forest(estimator) if hasattr(estimator, "tree_") else copy.copy(estimator)
    # Treelite trusts this number, which early stopping leaves too high.
    ensemble.n_estimators = len(ensemble.estimators_)
    return read_ensemble(treelite.sklearn.import_model(ensemble), float32_columns)


def _as_forest(tree: Any) -> Any:
    """Treelite refuses a single tree."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    forest = RandomForestClassifier() if hasattr(tree, "classes_") else RandomForestRegressor()
    vars(forest).update({name: value for name, value in vars(tree).items() if name.startswith("n_")})
    forest.estimators_ = [tree]
    return forest


def _read_histogram_boosting(estimator: Any) -> TreeEnsemble:
    """Treelite misreads its encoder of categories, so it is shown only the trees behind that."""
    treelite = import_treelite()
    without_encoder = copy.copy(estimator)
    without_encoder._preprocessor = None
    trees = read_ensemble(treelite.sklearn.import_model(without_encoder), float_columns)
    if estimator._preprocessor is None:
        return trees
    encode = partial(_encode_categories, estimator._preprocessor, trees.used)
    categories_first = np.argsort(~estimator.is_categorical_, kind="stable")  # the order of the encoder's output
    return replace(trees, used=categories_first[trees.used], encode=encode)


def _encode_categories(encoder: Any, used_after_encoder: Ints, features: Matrix, used: Ints) -> Floats:
    return float_columns(encoder.transform(features), used_after_encoder)


def undo_target_transformer(link: InverseLink, transformer: Any) -> InverseLink | None:
    """The link followed by the transformer's inverse; None unless that works value by value."""

    def apply(margins: Floats) -> Floats:
        return np.reshape(transformer.inverse_transform(link.apply(margins).reshape(-1, 1)), margins.shape)

    name = _sklearn_name(transformer)
    if name in ("MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler"):
        slope = None if link.slope is None else link.slope * _inverse_scale(transformer)
        # A factor only adds a constant to the log.
        keeps_zero = transformer.inverse_transform(np.zeros((1, 1)))[0, 0] == 0
        return InverseLink(apply, slope=slope, log_slope=link.log_slope if keeps_zero else None)
    if name in ("PowerTransformer", "QuantileTransformer"):
        return InverseLink(apply)
    if name != "FunctionTransformer" or not is_elementwise(transformer.inverse_func):
        return None
    if transformer.inverse_func is None:
        return InverseLink(apply, slope=link.slope, log_slope=link.log_slope)
    if transformer.inverse_func in _LOG_OF_BASE and link.slope is not None:
        return InverseLink(apply, log_slope=link.slope * _LOG_OF_BASE[transformer.inverse_func])
    return InverseLink(apply)


def _inverse_scale(scaler: Any) -> float:
    """The factor by which undoing the scaler multiplies."""
    if _sklearn_name(scaler) == "MinMaxScaler":
        return 1 / float(scaler.scale_[0])
    if scaler.scale_ is None or not getattr(scaler, "with_std", True):
        return 1.0
    return float(scaler.scale_[0])
