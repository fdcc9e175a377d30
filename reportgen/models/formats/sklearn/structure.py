"""scikit-learn's pipelines as stages, and its linear models and trees as a link of sums."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.arrays import Floats, Ints
from reportgen.models.formats.sklearn.columnwise import is_passthrough, sklearn_name, sources_after
from reportgen.models.formats.sklearn.load import prediction_method
from reportgen.models.formats.sklearn.tree_structure import TREE_CLASSES, read_trees
from reportgen.models.model import Model
from reportgen.models.structure.link import EXP, IDENTITY, ONE_VERSUS_REST, SOFTMAX, Link, sigmoid
from reportgen.models.structure.margins import LinearTerms, MarginModel
from reportgen.models.structure.matrix import Matrix
from reportgen.models.structure.stages import CombinesColumns, Stages, is_elementwise

_OTHER_LINEAR_CLASSES = ("LinearDiscriminantAnalysis", "LinearSVC", "LinearSVR")
_LINKS = {
    "IdentityLink": IDENTITY,
    "LogLink": EXP,
    "LogitLink": sigmoid(),
    "HalfLogitLink": sigmoid(2.0),
    "MultinomialLogit": SOFTMAX,
}
_LOG_OF_BASE = {np.exp: 1.0, np.exp2: float(np.log(2))}


def read_stages(model: Model, prepared: Matrix) -> Stages:
    """The front is the longest run of first steps that work column by column. `prepared` is a sample of input."""
    steps, target_transformers = _flatten(model.estimator)
    *transformers, estimator = steps
    sources = _input_sources(steps[0], prepared)
    front = []
    for step in transformers:
        try:
            sources = sources_after(step, sources)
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
    name = sklearn_name(estimator)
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
        if not is_passthrough(step):
            inner_steps, target_transformers = _flatten(step)  # only the last step has a target
            steps += inner_steps
    return steps, target_transformers


def _input_sources(step: Any, prepared: Matrix) -> Ints:
    """A ColumnTransformer finds its columns by name, and need not be shown those that it drops."""
    if sklearn_name(step) == "ColumnTransformer" and isinstance(prepared, pd.DataFrame):
        names = getattr(step, "feature_names_in_", prepared.columns)
        return np.asarray(prepared.columns.get_indexer(names), dtype=np.intp)
    return np.arange(prepared.shape[1])


def read_margins(stages: Stages) -> MarginModel | None:
    estimator = stages.estimator
    name = sklearn_name(estimator)
    if name in TREE_CLASSES:
        return _read_tree_model(estimator)
    is_linear_model = type(estimator).__module__.startswith("sklearn.linear_model.") and hasattr(estimator, "coef_")
    if not is_linear_model and name not in _OTHER_LINEAR_CLASSES:
        return None
    stored = estimator.coef_.toarray() if sparse.issparse(estimator.coef_) else estimator.coef_
    terms = LinearTerms(np.atleast_2d(stored).astype(np.float64), np.asarray(estimator.intercept_, np.float64))
    link = _linear_link(estimator, len(terms.coefficients), stages.model.probabilities)
    return None if link is None else MarginModel(terms, link)


def _read_tree_model(estimator: Any) -> MarginModel:
    trees = read_trees(estimator)
    if hasattr(estimator, "_loss"):  # boosting
        return MarginModel(trees, _link_of_loss(estimator._loss))
    if len(trees.sums) == 2:  # the first of two probabilities follows from the second
        trees = replace(trees, sums=trees.sums[1:])
    return MarginModel(trees, IDENTITY)


def _linear_link(estimator: Any, margin_count: int, gives_probabilities: bool) -> Link | None:
    if hasattr(estimator, "_base_loss"):  # a GLM
        return _link_of_loss(estimator._base_loss)
    if not gives_probabilities:
        return IDENTITY
    is_sgd = sklearn_name(estimator) == "SGDClassifier"
    if is_sgd and estimator.loss != "log_loss":
        return None
    multi_class = getattr(estimator, "multi_class", "")
    if margin_count == 1:
        return sigmoid(2.0 if multi_class == "multinomial" else 1.0)
    if is_sgd or multi_class == "ovr" or getattr(estimator, "solver", "") == "liblinear":
        return ONE_VERSUS_REST
    return SOFTMAX


def _link_of_loss(loss: Any) -> Link:
    return _LINKS[type(loss.link).__name__]


def undo_target_transformer(link: Link, transformer: Any) -> Link | None:
    """The link followed by the transformer's inverse; None unless that works value by value."""

    def apply(margins: Floats) -> Floats:
        return np.reshape(transformer.inverse_transform(link.apply(margins).reshape(-1, 1)), margins.shape)

    name = sklearn_name(transformer)
    if name in ("MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler"):
        slope = None if link.slope is None else link.slope * _inverse_scale(transformer)
        # A factor only adds a constant to the log.
        keeps_zero = transformer.inverse_transform(np.zeros((1, 1)))[0, 0] == 0
        return Link(apply, slope=slope, log_slope=link.log_slope if keeps_zero else None)
    if name in ("PowerTransformer", "QuantileTransformer"):
        return Link(apply)
    if name != "FunctionTransformer" or not is_elementwise(transformer.inverse_func):
        return None
    if transformer.inverse_func is None:
        return Link(apply, slope=link.slope, log_slope=link.log_slope)
    if transformer.inverse_func in _LOG_OF_BASE and link.slope is not None:
        return Link(apply, log_slope=link.slope * _LOG_OF_BASE[transformer.inverse_func])
    return Link(apply)


def _inverse_scale(scaler: Any) -> float:
    """The factor by which undoing the scaler multiplies."""
    if sklearn_name(scaler) == "MinMaxScaler":
        return 1 / float(scaler.scale_[0])
    if scaler.scale_ is None or not getattr(scaler, "with_std", True):
        return 1.0
    return float(scaler.scale_[0])
