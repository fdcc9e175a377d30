"""Estimators and pipelines that follow scikit-learn's conventions, and the structure of the library's own."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import InputError
from reportgen.models import structure
from reportgen.models.formats.callable import open_function
from reportgen.models.formats.table import reader, reader_for
from reportgen.models.inputs import ExactNames, inputs_for
from reportgen.models.model import AS_IS, BOOSTERS, FLOAT32, FLOAT64, NUMBER, Binding, Link, Model, Need, Opened, Traits
from reportgen.models.outputs import NOT_FITTED, SEVERAL_LABELS, OwnLabels, Returns, assemble, first_that_works
from reportgen.models.structure import InverseLink, MarginModel, Matrix, Stages, TreeEnsemble, library_of, parts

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

_OTHER_LINEAR_CLASSES = ("LinearDiscriminantAnalysis", "LinearSVC", "LinearSVR")
_INVERSE_LINKS = {
    "IdentityLink": structure.IDENTITY,
    "LogLink": structure.EXP,
    "LogitLink": structure.sigmoid(),
    "HalfLogitLink": structure.sigmoid(2.0),
    "MultinomialLogit": structure.SOFTMAX,
}
_LOG_OF_BASE = {np.exp: 1.0, np.exp2: float(np.log(2))}
_ONE_TO_ONE = (
    "Binarizer", "MaxAbsScaler", "MinMaxScaler", "OrdinalEncoder", "PowerTransformer", "QuantileTransformer",
    "RobustScaler", "StandardScaler",
)  # fmt: skip

_KINDS = ("DecisionTree", "ExtraTree", "ExtraTrees", "RandomForest", "GradientBoosting", "HistGradientBoosting")
_TREE_CLASSES = [kind + role for kind in _KINDS for role in ("Classifier", "Regressor")]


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
    if library_of(final_step(estimator)) == "sklearn":
        from sklearn.utils.validation import NotFittedError, check_is_fitted

        try:
            check_is_fitted(final_step(estimator))
        except NotFittedError as error:
            raise InputError(NOT_FITTED) from error
    names = column_names(estimator)
    width = None if names else getattr(estimator, "n_features_in_", None) or None
    return Opened(partial(_adapt, estimator, names, width), names, width, ignored=_dropped_columns(estimator))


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
    last = final_step(estimator)
    classes = estimator.classes_ if returns in ("probabilities", "scores") and library_of(last) != "xgboost" else None
    inner = _unwrapped(last)
    name = type(last).__name__ + (f" of {type(final_step(inner[0])).__name__}" if len(inner) == 1 else "")
    description = name if last is estimator else f"{name} in a {type(estimator).__name__}"
    own, labels = traits(estimator), _own_labels(estimator)

    def attempt(container: str) -> Model:
        prepare = inputs_for(binding, needs, container)
        return assemble(binding, description, prepare, predict, returns, own, classes, estimator, labels)

    # A user's own class does not say whether it takes a frame or an array.
    as_array = width is not None and all(need.form != "category" for need in needs)
    return first_that_works(attempt, ["frame"] if names else [array, "frame"] if as_array else ["frame", array])


def prediction_method(estimator: Any) -> tuple[Callable[[Any], Any], Returns]:
    """The method whose result is explained, and what that returns."""
    last, options = final_step(estimator), _thread_options(estimator)
    is_classifier = getattr(estimator, "classes_", None) is not None and len(estimator.classes_) > 0
    if is_classifier and getattr(last, "multilabel_", False):
        raise InputError(SEVERAL_LABELS)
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
    try:
        role = estimator.__sklearn_tags__().estimator_type
    except AttributeError:
        role = getattr(estimator, "_estimator_type", None)
    if role in ("clusterer", "outlier_detector"):
        raise InputError("It predicts cluster or outlier labels. Write a callable that returns its score.")
    is_regressor = role == "regressor" or library_of(last) == "catboost"
    return partial(estimator.predict, **options), "values" if is_regressor else "unknown"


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


def with_rounds(estimator: Any, binding: Binding) -> Any:
    """The estimator, or a copy whose last step predicts with the rounds and the offset that the spec asks for."""
    library = library_of(final_step(estimator))
    if library not in BOOSTERS or not (binding.spec.rounds or (binding.spec.offset and library == "xgboost")):
        return estimator
    # A Booster is replaced and never edited, so it is shared; a copy of LightGBM's would forget its best round.
    shared = {id(part): part for part in parts(estimator) if type(part).__name__ == "Booster"}
    estimator = copy.deepcopy(estimator, shared)
    reader(library).keep_rounds(final_step(estimator), binding)
    return estimator


def traits(estimator: Any) -> Traits:
    """Those of its last step, in single precision if any of its arithmetic is."""
    last = final_step(estimator)
    library, name = library_of(last), _name(last)
    if library in (*BOOSTERS, "glum"):
        own: Traits = reader_for(last).traits(last)
    elif name in _SAME_SCORES:
        own = traits(_unwrapped(last)[0])
    elif name == "TransformedTargetRegressor":  # a rising transform keeps a quantile
        own = traits(last.regressor_)
        own = replace(own, link="log" if last.inverse_func is np.exp and own.link == "identity" else None)
    elif library == "sklearn":
        params = last.get_params(deep=False)
        loss = params.get("loss") or params.get("criterion") or params.get("strategy") or name.lower()
        level = params.get("alpha" if name == "GradientBoostingRegressor" else "quantile")
        own = Traits(link=_link(last), loss=str(loss), level=level)
    else:
        own = Traits()
    weights = getattr(last, "coef_", None)
    single = getattr(weights, "dtype", None) == "float32" or "xgboost" in map(library_of, parts(estimator))
    return replace(own, library=library, precision=FLOAT32 if single else FLOAT64)


def _link(estimator: Any) -> Link | None:
    # Generalised linear models and gradient boosting keep their loss, which keeps its link.
    loss = getattr(estimator, "_base_loss", None) or getattr(estimator, "_loss", None)
    if loss is not None and hasattr(loss, "link"):
        return LINK_CLASSES.get(type(loss.link).__name__)
    if not type(estimator).__module__.startswith("sklearn.linear_model"):
        return None
    if _name(estimator).startswith("LogisticRegression") or getattr(estimator, "loss", None) == "log_loss":
        return "logit"
    return None if hasattr(estimator, "predict_proba") else "identity"


# Opening up pipelines and wrappers


def final_step(estimator: Any) -> Any:
    return _steps(estimator)[-1]


def bare_xgboost(estimator: Any) -> Any:
    """The XGBoost model that gets the estimator's input unchanged and alone, or None."""
    first = _steps(estimator)[0]
    if len(inner := _unwrapped(first)) == 1:
        return bare_xgboost(inner[0])
    return first if library_of(first) == "xgboost" else None


def _steps(estimator: Any) -> list[Any]:
    """The steps that rows pass through, with pipelines and searches opened up."""
    if library_of(estimator) == "sklearn" and hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    if _name(estimator) != "Pipeline":
        return [estimator]
    steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    return [inner for step in steps if not hasattr(step, "fit_resample") for inner in _steps(step)]


def _unwrapped(step: Any) -> list[Any]:
    """The fitted estimators to which a wrapper hands its input unchanged."""
    name = _name(step)
    if name == "CalibratedClassifierCV":
        return [step.calibrated_classifiers_[0].estimator]
    if name == "TransformedTargetRegressor":
        return [step.regressor_]
    if name in _SAME_SCORES:
        return [vars(step).get("estimator_", step.estimator)]
    if name in ("OneVsRestClassifier", "AdaBoostClassifier", "AdaBoostRegressor"):
        return list(step.estimators_[:1])
    if name in ("VotingClassifier", "VotingRegressor", "StackingClassifier", "StackingRegressor"):
        return list(step.estimators_)
    return [part for _, part in step.transformer_list if not isinstance(part, str)] if name == "FeatureUnion" else []


def _name(step: Any) -> str:
    """The name of one of the library's own classes. Any other has none, since a subclass may work in its own way."""
    return type(step).__name__ if library_of(step) in ("sklearn", "imblearn") else ""


# The columns that it takes


def column_names(estimator: Any) -> tuple[str, ...] | None:
    first = _steps(estimator)[0]
    if inner := _unwrapped(first):
        return column_names(inner[0])
    if library_of(first) in BOOSTERS:
        return cast(tuple[str, ...] | None, reader_for(first).column_names(first))
    recorded = getattr(first, "feature_names_in_", None)
    return None if recorded is None else ExactNames(map(str, recorded))


def _dropped_columns(estimator: Any) -> frozenset[str]:
    """Columns that a leading ColumnTransformer was shown, drops, and does not need to be shown again."""
    first = _steps(estimator)[0]
    if _name(first) != "ColumnTransformer" or not hasattr(first, "feature_names_in_"):
        return frozenset()
    kept = [columns for _, step, columns in first.transformers_ if step != "drop"]
    used = [name for columns in kept for name in (columns if pd.api.types.is_list_like(columns) else [columns])]
    by_name = all(isinstance(name, str) for name in used)  # and not by position, mask or slice
    return frozenset(first.feature_names_in_).difference(used) if by_name else frozenset()


def _needs(steps: Sequence[Any], width: int) -> list[Need]:
    """The form in which these steps, in a row, take each of `width` columns."""
    unknown = [AS_IS] * width
    if not steps or isinstance(steps[0], str):
        return unknown
    step, rest = steps[0], steps[1:]
    if _name(step) == "ColumnTransformer":
        return _through_columns(step, rest, width)
    if inner := _unwrapped(step):
        return [_agreed(needs) for needs in zip(*(_needs(_steps(part), width) for part in inner), strict=True)]
    if _name(step) in ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"):
        return [_encoded(categories) for categories in step.categories_]
    if _name(step) == "SimpleImputer":
        if step.strategy in ("mean", "median"):
            return [NUMBER] * width
        drops = pd.isna(step.statistics_).any() and not step.keep_empty_features
        if drops or step.add_indicator:
            return unknown
        return [_with_marker(need, step.missing_values) for need in _needs(rest, width)]
    if library_of(step) in BOOSTERS:
        return [replace(one, form="category") if one.form == "code" else one for one in reader_for(step).needs(step)]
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
        if step == "passthrough" or (_name(step) == "FunctionTransformer" and step.func is None):
            needs = _needs(rest, max(span.stop for span in outputs.values()))[outputs[name]]
        else:
            needs = _needs(_steps(step), len(positions))
        for position, need in zip(positions, needs, strict=True):
            wanted[position].append(need)
    return [_agreed(needs) for needs in wanted]


def _agreed(needs: Sequence[Need]) -> Need:
    """What to do for a column that several steps take: an encoder knows best what it held."""
    encoded = [need for form in ("category", "level") for need in needs if need.form == form]
    return encoded[0] if encoded else needs[0] if len(set(needs)) == 1 else AS_IS


# Its stages, for the shortcuts


def read_stages(model: Model, prepared: Matrix) -> Stages:
    """The front is the longest run of first steps that work column by column. `prepared` is a sample of input."""
    steps, undone = _flatten(model.estimator)
    *transformers, estimator = steps
    sources, front = np.arange(prepared.shape[1]), []
    if _name(steps[0]) == "ColumnTransformer" and isinstance(prepared, pd.DataFrame):
        # It finds its columns by name, and need not be shown those that it drops.
        sources = prepared.columns.get_indexer(getattr(steps[0], "feature_names_in_", prepared.columns))
    with suppress(structure.Unusable):
        for step in transformers:
            sources = _sources_after(step, sources)
            front.append(step.transform)
    sources = sources if front else np.arange(len(model.inputs or model.columns))
    middle = [step.transform for step in transformers[len(front) :]]
    return Stages(model, front, sources, estimator, lambda x: prediction_method(estimator)[0](x), middle, undone)


def _flatten(estimator: Any) -> tuple[list[Any], list[Any]]:
    """The steps that rows pass through, also inside wrappers, and the transformers of the target."""
    steps: list[Any] = []
    target_transformers: list[Any] = []
    for step in _steps(estimator):
        inner = [step]
        if _name(step) in (*_SAME_SCORES, "TransformedTargetRegressor"):
            inner, target_transformers = _flatten(_unwrapped(step)[0])
        if _name(step) == "TransformedTargetRegressor":
            target_transformers.append(step.transformer_)
        steps += inner
    return steps, target_transformers


# Which raw column each output of a fitted transformer comes from, decided from its type alone


def _sources_after(step: Any, sources: Ints) -> Ints:
    """The raw column of each of the step's outputs, given that of each input. `Unusable` if it may combine them."""
    name = _name(step)
    if getattr(step, "n_features_in_", len(sources)) != len(sources):
        raise structure.Unusable("it combines columns")
    if step in (None, "passthrough") or name in _ONE_TO_ONE:
        return sources
    if name == "FunctionTransformer" and structure.is_elementwise(step.func) and not step.kw_args:
        return sources
    if name and hasattr(step, "get_support"):
        return np.compress(step.get_support(), sources)
    takes_one = name in ("CountVectorizer", "PolynomialFeatures", "TfidfVectorizer") and len(set(sources)) == 1
    if takes_one or name in ("SplineTransformer", "TargetEncoder"):  # equally many for each
        sources = sources[:1] if takes_one else sources
        return np.repeat(sources, len(step.get_feature_names_out()) // len(sources))
    if name == "SimpleImputer":
        kept = sources if step.keep_empty_features else sources[~pd.isna(step.statistics_)]
        return np.concatenate([kept, _sources_after(step.indicator_, sources)]) if step.add_indicator else kept
    if name == "FeatureUnion":
        return np.concatenate([_sources_after(part, sources) for _, part in step.transformer_list if part != "drop"])
    if name not in _RULES:
        raise structure.Unusable("it combines columns")
    return _RULES[name](step, sources)


def _column_transformer(step: Any, sources: Ints) -> Ints:
    by_transformer = []
    for name, transformer, _ in step.transformers_:
        if width := step.output_indices_[name].stop - step.output_indices_[name].start:
            by_transformer.append(_sources_after(transformer, sources[step._transformer_to_input_indices[name]]))
            if len(by_transformer[-1]) != width:
                raise structure.Unusable("it combines columns")
    return np.concatenate(by_transformer)


_RULES: dict[str, Callable[[Any, Ints], Ints]] = {
    "ColumnTransformer": _column_transformer,
    "FrozenEstimator": lambda step, sources: _sources_after(step.estimator, sources),
    "KBinsDiscretizer": lambda step, sources: np.repeat(sources, 1 if step.encode == "ordinal" else step.n_bins_),
    "MissingIndicator": lambda step, sources: sources[step.features_],
    "OneHotEncoder": lambda step, sources: np.repeat(sources, step._n_features_outs),
    "Pipeline": lambda step, sources: reduce(lambda own, named: _sources_after(named[1], own), step.steps, sources),
}


# Coefficients, trees and links


def read_margins(stages: Stages) -> MarginModel | None:
    """A linear model's terms or a tree model's trees, with the link; None for any other estimator."""
    estimator = stages.estimator
    name = _name(estimator)
    if name in _TREE_CLASSES:
        trees = _read_trees(estimator)
        if hasattr(estimator, "_loss"):  # boosting
            return MarginModel(trees, _INVERSE_LINKS[type(estimator._loss.link).__name__])
        # The first of two probabilities follows from the second.
        return MarginModel(replace(trees, sums=trees.sums[1:]) if len(trees.sums) == 2 else trees, structure.IDENTITY)
    is_linear_model = type(estimator).__module__.startswith("sklearn.linear_model.") and hasattr(estimator, "coef_")
    if not is_linear_model and name not in _OTHER_LINEAR_CLASSES:
        return None
    stored = estimator.coef_.toarray() if sparse.issparse(estimator.coef_) else estimator.coef_
    terms = structure.LinearTerms(np.array(stored, float, ndmin=2), np.asarray(estimator.intercept_, float))
    link = _linear_link(estimator, len(terms.coefficients), stages.model.probabilities)
    return None if link is None else MarginModel(terms, link)


def _linear_link(estimator: Any, margin_count: int, gives_probabilities: bool) -> InverseLink | None:
    if hasattr(estimator, "_base_loss"):  # a GLM
        return _INVERSE_LINKS[type(estimator._base_loss.link).__name__]
    if not gives_probabilities:
        return structure.IDENTITY
    is_sgd = _name(estimator) == "SGDClassifier"
    if is_sgd and estimator.loss != "log_loss":
        return None
    multi_class = getattr(estimator, "multi_class", "")
    if margin_count == 1:
        return structure.sigmoid(2.0 if multi_class == "multinomial" else 1.0)
    if is_sgd or multi_class == "ovr" or getattr(estimator, "solver", "") == "liblinear":
        return structure.ONE_VERSUS_REST
    return structure.SOFTMAX


def _read_trees(estimator: Any) -> TreeEnsemble:
    import_model, ensemble = structure.import_treelite().sklearn.import_model, copy.copy(estimator)
    if hasattr(estimator, "_predictors"):
        # Treelite misreads histogram boosting's encoder of categories, so it is shown only the trees behind that.
        encoder, ensemble._preprocessor = estimator._preprocessor, None
        trees = structure.read_ensemble(import_model(ensemble), structure.float_columns)
        if encoder is None:
            return trees
        behind = trees.used  # positions after the encoder, which puts categories first
        used = np.argsort(~estimator.is_categorical_, kind="stable")[behind]
        return replace(trees, used=used, encode=lambda x, _: structure.float_columns(encoder.transform(x), behind))
    if hasattr(estimator, "tree_"):  # Treelite refuses a single tree
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        ensemble = RandomForestClassifier() if hasattr(estimator, "classes_") else RandomForestRegressor()
        vars(ensemble).update({name: value for name, value in vars(estimator).items() if name.startswith("n_")})
        ensemble.estimators_ = [estimator]
    # Treelite trusts this number, which early stopping leaves too high.
    ensemble.n_estimators = len(ensemble.estimators_)
    return structure.read_ensemble(import_model(ensemble), structure.float32_columns)


def undo_target_transformer(link: InverseLink, transformer: Any) -> InverseLink | None:
    """The link followed by the transformer's inverse; None unless that works value by value."""

    def apply(margins: Floats) -> Floats:
        return np.reshape(transformer.inverse_transform(link.apply(margins).reshape(-1, 1)), margins.shape)

    name = _name(transformer)
    if name in ("MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler"):
        is_scaled = transformer.scale_ is not None and getattr(transformer, "with_std", True)
        scale = float(transformer.scale_[0]) if is_scaled else 1.0
        slope = link.slope and link.slope * (1 / scale if name == "MinMaxScaler" else scale)
        # A factor only adds a constant to the log.
        keeps_zero = transformer.inverse_transform(np.zeros((1, 1)))[0, 0] == 0
        return InverseLink(apply, slope=slope, log_slope=link.log_slope if keeps_zero else None)
    if name in ("PowerTransformer", "QuantileTransformer"):
        return InverseLink(apply)
    if name != "FunctionTransformer" or not structure.is_elementwise(transformer.inverse_func):
        return None
    if transformer.inverse_func is None:
        return InverseLink(apply, slope=link.slope, log_slope=link.log_slope)
    log_of_base = _LOG_OF_BASE.get(transformer.inverse_func)
    return InverseLink(apply, log_slope=link.slope and log_of_base and link.slope * log_of_base)
