"""Builds the class that a spec names under `fit`, and trains it behind the imputing, encoding and scaling it needs.

With weights, every statistic is the one that repeating each row by its weight would give.
"""

import difflib
import hashlib
import importlib
import inspect
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats
from reportgen.core.errors import InputError, require, suggest
from reportgen.data.cells import matches
from reportgen.data.table import label
from reportgen.models.files import ImportScope, digest
from reportgen.models.formats.sklearn import prediction_method, traits, with_rounds
from reportgen.models.inputs import Converter, Inputs, ToDays, ToLevels, ToNumbers
from reportgen.models.model import Binding, Model, Opened, blamed
from reportgen.models.outputs import assemble
from reportgen.models.structure import library_of, on_one_thread, parts
from reportgen.stats.means import lower_quantiles

_TREES = ("Tree", "Forest", "GradientBoosting", "AdaBoost", "XGB", "LGBM", "CatBoost", "Dummy")
# Their default margins, kernels and step sizes suit a target of about unit size.
_NEED_UNIT_TARGET = ("SVR", "MLPRegressor", "GaussianProcessRegressor", "KernelRidge", "SGDRegressor")
_FOLDS = 5
_TINY = 1e-4  # trees take smaller differences in the target for rounding, and never split

_MOST_DUMMIES = 100  # for one column; bounds the memory of a dense batch

_KNOWN_LIBRARIES = {"sklearn": "scikit-learn", "xgboost": "xgboost", "lightgbm": "lightgbm", "catboost": "catboost"}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "lightgbm": {"verbose": -1},
    "catboost": {"thread_count": 1, "allow_writing_files": False},
}
_ESTIMATOR_KEYS = ("estimator", "base_estimator", "final_estimator", "regressor")
_XGBOOST_FORMS: dict[str, Any] = {"monotone_constraints": tuple, "interaction_constraints": str}  # it takes no lists
_XGBOOST_NATIVE = (
    "alpha", "aft_loss_distribution", "eta", "feature_selector", "huber_slope", "lambda", "min_split_loss",
    "normalize_type", "one_drop", "quantile_alpha", "rate_drop", "sample_type", "seed", "skip_drop", "top_k",
    "tweedie_variance_power", "updater",
)  # fmt: skip

_MONOTONE = ("monotone_constraints", "monotone_constraint", "monotonic_cst", "mc")
# Each holds a value for every column. Beside it stands the value for a column that a mapping leaves out.
_BY_COLUMN: dict[str, Any] = {
    **dict.fromkeys(_MONOTONE, 0),
    **dict.fromkeys(("feature_weights", "feature_contri", "feature_contrib", "feature_penalty", "fc", "fp"), 1),
    **dict.fromkeys(("cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled"), 0),
    **dict.fromkeys(("first_feature_use_penalties", "per_object_feature_penalties"), 0),
    "max_bin_by_feature": 255,
    "feature_types": "q",
    "lower_bounds": -np.inf,
    "upper_bounds": np.inf,
}
_GROUPS = ("interaction_constraints", "interaction_cst")
_CATEGORIES = (
    "categorical_features", "categorical_feature", "categorical_column", "cat_features", "cat_feature", "cat_column",
)  # fmt: skip
_CANNOT_MOVE = (
    "text_features", "embedding_features", "per_float_feature_quantization", "input_borders", "forcedbins_filename",
    "forcedsplits_filename", "forced_splits_filename", "forced_splits_file", "forced_splits", "fs", "transformers",
    "P1", "P2", "A_ineq", "start_params",
)  # fmt: skip
_FLAGS = (["false", "true"], ["no", "yes"], ["0", "1"])
_KEYWORDS = ("from_dtype", "auto", "pairwise", "no_interactions", "identity", "")
_SEARCHES = ("param_grid", "param_distributions")
_TWEEDIE_POWERS = {"PoissonRegressor": 1, "GammaRegressor": 2, "TweedieRegressor": 0}

# For each column that the estimator gets: the position of its source, and whether it is that one's "number" or a flag
# for "missing", a "level", "yes" or "no".
Encoding = list[tuple[int, str]]


@dataclass(frozen=True)
class _Training:
    columns: Sequence[str]  # as the user counts them
    encoding: Encoding
    answers: Any
    weights: Floats | None
    notes: list[str]


def open_class(path: str, params: dict[str, Any], folder: Path) -> Opened:
    """The estimator class at `path`. It is trained when it is bound to the data."""
    scope = ImportScope(folder)
    estimator = _build(path, params, scope, seed=0)
    if not _role(estimator):
        raise InputError(f"{path} is neither a classifier nor a regressor, so it cannot predict the target.")
    modules = frozenset({"sklearn", *map(library_of, parts(estimator))})
    # The fingerprint holds the params as text, which says too little of an object or of a file's content.
    spelled_out = {library_of(part) for part in parts(params)} == {"builtins"}
    reads_files = any(word in key for key in params for word in ("file", "forced", "input_borders"))
    self_contained = spelled_out and not reads_files and not scope.modules
    return Opened(partial(_train, path, params, scope), modules=modules, self_contained=self_contained)


def _train(path: str, params: dict[str, Any], scope: ImportScope, binding: Binding) -> Model:
    from sklearn.pipeline import Pipeline

    estimator = _build(path, params, scope, binding.seed)
    name = type(estimator).__name__
    _check_weighting(binding, estimator)
    rows = _training_rows(binding)
    weights = _weights(binding, rows, in_events="poisson" in str(params).lower())
    converters = tuple(_converter(binding, rows[column], weights) for column in binding.columns)
    prepare = Inputs(binding.names, converters, "float64")
    inputs = prepare(rows[list(binding.columns)])
    classes, answers = _answers(rows[binding.training.target], estimator)
    if binding.table.exposure:
        answers = answers / rows[binding.table.exposure].to_numpy(dtype=np.float64)
    with (
        blamed(f"{name} could not be trained", "Check its params."),
        scope.entered() if scope.modules else nullcontext(),  # else a library could import the spec's files
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        preprocess, encoding = _fit_preprocessing(binding, inputs, weights, scale=not _is_trees(estimator))
        training = _Training(binding.columns, encoding, answers, weights, binding.notes)
        estimator = on_one_thread(_build(path, _suited(path, params, training), scope, binding.seed), shared=False)
        fitted = _fit(binding, estimator, preprocess.transform(inputs), answers, weights)
    pipeline = Pipeline([("preprocess", preprocess), ("model", fitted)])
    if any(warning.category.__name__ == "ConvergenceWarning" for warning in caught or ()):
        binding.notes.append("Its training stopped before it converged; a larger max_iter may help.")
    pipeline = with_rounds(pipeline, binding)
    predict, returns = prediction_method(pipeline)
    predict = partial(scope.call, predict) if scope.modules else predict
    model = assemble(binding, name, prepare, predict, returns, traits(pipeline), classes, pipeline)
    arrays = [inputs, pd.util.hash_array(answers), weights]
    content = hashlib.sha256(b"".join(array.tobytes() for array in arrays if array is not None))
    fingerprint = digest(binding.seed, content.hexdigest(), classes)
    return replace(model, trained_on=rows.index.to_numpy(dtype=np.int64), fingerprint=fingerprint)


def _role(estimator: Any) -> str:
    from sklearn.base import is_classifier, is_regressor

    with blamed(f"{type(estimator).__name__} is not a scikit-learn estimator", "Derive it from BaseEstimator."):
        return "classifier" if is_classifier(estimator) else "regressor" if is_regressor(estimator) else ""


def _is_trees(estimator: Any) -> bool:
    return any(word in type(estimator).__name__ for word in _TREES)


def _estimators_in(estimator: Any) -> list[Any]:
    return [part for part in parts(estimator) if hasattr(type(part), "get_params") and hasattr(part, "fit")]


# The rows, their weights and the target


def _training_rows(binding: Binding) -> pd.DataFrame:
    frame, target, weighing = binding.training.frame, binding.training.target, binding.table.weight_columns
    if target is None:
        raise InputError("fit needs something to predict. Set data.target.")
    if absent := [column for column in (*binding.columns, target, *weighing) if column not in frame]:
        raise binding.fault("train", f"The training rows lack the column '{absent[0]}'.")
    rows = frame[frame[target].notna()]
    left_out = [f"{len(frame) - len(rows):,} with no target"] if len(rows) < len(frame) else []
    if (weightless := (rows[weighing] == 0).any(axis=1)).any():
        rows = rows[~weightless]
        left_out.append(f"{weightless.sum():,} of weight 0")
    if binding.spec.holdout is not None:
        held = max(round(binding.spec.holdout * len(rows)), 1)
        rows = rows.iloc[np.sort(np.random.default_rng(binding.seed).permutation(len(rows))[held:])]
        left_out.append(f"{held:,} to measure it on")
    if len(rows) < 2:
        raise InputError(f"It needs two or more training rows with a target, and has {len(rows)}.")
    without = f", leaving aside {' and '.join(left_out)}" if left_out else ""
    binding.notes.append(f"It was trained for this report on {len(rows):,} rows{without}.")
    if binding.spec.holdout is None and binding.spec.train is None:
        binding.notes.append("No row of the data is left to measure it on. To keep some back, give it a holdout.")
    return rows


def _check_weighting(binding: Binding, estimator: Any) -> None:
    name, columns = type(estimator).__name__, binding.table.weight_columns
    if binding.table.exposure and _role(estimator) == "classifier":
        raise InputError(
            f"{name} is a classifier, but with data.exposure the target is a total and predictions are rates. Use a "
            "regressor, such as sklearn.linear_model.PoissonRegressor, or name the column in data.weight instead."
        )
    # Some wrappers go on without the weights where the estimator inside takes none. Bagging draws rows by them.
    for part in [estimator] if name.startswith("Bagging") else _estimators_in(estimator):
        parameters = inspect.signature(part.fit).parameters.values()
        takes_weights = any(item.name == "sample_weight" or item.kind == item.VAR_KEYWORD for item in parameters)
        if columns and hasattr(part, "predict") and not takes_weights:
            problem = f"takes no sample_weight, so it cannot be trained with '{columns[0]}' as a weight."
            advice = "Choose another class, or train it yourself and give its file."
            raise binding.fault("fit", f"{type(part).__name__} {problem} {advice}")


def _weights(binding: Binding, rows: pd.DataFrame, *, in_events: bool) -> Floats | None:
    """They average 1, since penalties and least leaf sizes are set against their sum.

    A Poisson loss goes by the number of events, whatever the unit, so `in_events` leaves the exposure as it is.
    """
    if not (columns := binding.table.weight_columns):
        return None
    weighted = "weighted by " + " times ".join(f"'{name}'" for name in columns)
    per_unit = f"It learnt '{binding.table.target}' per unit of '{columns[0]}', {weighted}."
    binding.notes.append(per_unit if binding.table.exposure else f"Its training rows were {weighted}.")
    weights: Floats = rows[columns].to_numpy(dtype=np.float64).prod(axis=1)
    if in_events and binding.table.exposure:
        return weights / float(rows[columns[1]].mean()) if columns[1:] else weights
    return weights / float(weights.mean())


def _answers(target: pd.Series, estimator: Any) -> tuple[list[Any] | None, Any]:
    """A classifier's sorted classes, and the target as the estimator takes it."""
    if _role(estimator) == "regressor":
        try:
            return None, target.astype(object).to_numpy(dtype=np.float64)
        except (TypeError, ValueError) as error:
            problem = f"is a regressor, but '{target.name}' holds values such as '{label(target.iloc[0])}'"
            raise InputError(f"{type(estimator).__name__} {problem}. Use a classifier.") from error
    values = np.array(target.tolist())
    if values.dtype.kind == "f" and (values % 1).any():
        raise InputError(f"It is a classifier, but '{target.name}' holds fractions. Use a regressor.")
    classes, codes = np.unique(values, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"Its training rows hold only the class '{label(classes[0])}'. It needs two or more.")
    # The labels themselves let class_weight name them, but these libraries want numbers.
    as_codes = {"xgboost", "catboost"} & set(map(library_of, parts(estimator)))
    labels = values.astype(object) if values.dtype.kind == "U" else values
    return classes.tolist(), codes if as_codes else labels


# Imputing, encoding and scaling


def _converter(binding: Binding, column: pd.Series, weights: Floats | None) -> Converter:
    kind = binding.table.kinds[column.name]
    if kind != "categorical":
        return ToDays() if kind == "date" else ToNumbers()
    levels = tuple(sorted({label(value) for value in column.dropna().unique()}))
    binding.known_levels[column.name] = frozenset(levels)
    to_codes = ToLevels("code", levels, unseen=-1)
    if len(levels) < _MOST_DUMMIES:
        return to_codes
    binding.notes.append(f"The rarest levels of '{column.name}' count as one, to leave {_MOST_DUMMIES}.")
    # OneHotEncoder could merge them itself, but takes no weights.
    by_row = pd.Series(np.ones(len(column)) if weights is None else weights)
    totals = by_row.groupby(_MergedLevels(to_codes)(column)).sum().round(9).sort_values(kind="stable")
    return _MergedLevels(to_codes, tuple(totals.index[: len(totals) - _MOST_DUMMIES + 1].tolist()))


@dataclass(frozen=True)
class _MergedLevels:
    """Codes in which the rare levels share one. A missing value has the code after the levels."""

    levels: ToLevels
    rare: tuple[float, ...] = ()

    def __call__(self, column: pd.Series) -> Floats:
        count = len(self.levels.levels)
        codes = np.nan_to_num(self.levels(column), nan=count)
        return np.where(np.isin(codes, self.rare), count + 1, codes)


def _fit_preprocessing(binding: Binding, inputs: Floats, weights: Floats | None, scale: bool) -> tuple[Any, Encoding]:
    """A fitted ColumnTransformer for `inputs`, rows × columns with levels as codes; and what its outputs stand for."""
    from sklearn import compose, impute, pipeline, preprocessing

    categories = [i for i, name in enumerate(binding.columns) if binding.table.kinds[name] == "categorical"]
    numbers = [i for i in range(len(binding.columns)) if i not in categories]
    if incomplete := [i for i in numbers if np.isnan(inputs[:, i]).any()]:
        names = ", ".join(binding.columns[i] for i in incomplete)
        binding.notes.append(f"It reads a missing value as the training median, with a flag for it, in: {names}.")
    median = impute.SimpleImputer(strategy="median", keep_empty_features=True, add_indicator=True)
    steps = [
        ("numbers", pipeline.make_pipeline(median, preprocessing.StandardScaler()) if scale else median, numbers),
        ("categories", preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
    ]
    preprocess = compose.ColumnTransformer([step for step in steps if step[2]]).fit(inputs)
    if weights is not None and numbers:
        # SimpleImputer takes no weights, so its medians are replaced, and what follows it is fitted again.
        fitted = preprocess.named_transformers_["numbers"]
        imputer = fitted[0] if scale else fitted
        imputer.statistics_ = np.array([_weighted_median(inputs[:, i], weights) for i in numbers])
        if scale:
            fitted[1].fit(imputer.transform(inputs[:, numbers]), sample_weight=weights)
    encoding = [(i, "number") for i in numbers] + [(i, "missing") for i in incomplete]
    for i in categories:
        levels = sorted(level.lower() for level in binding.known_levels[binding.columns[i]])
        for code in np.unique(inputs[:, i]):
            encoding.append((i, {0: "no", 1: "yes"}.get(code, "missing") if levels in _FLAGS else "level"))
    return preprocess, encoding


def _weighted_median(values: Floats, weights: Floats) -> float:
    """Halfway between the lower and the upper weighted median of the known values; 0 if there are none."""
    if np.isnan(values).all():
        return 0.0
    return float(lower_quantiles(values, [0.5], weights)[0] - lower_quantiles(-values, [0.5], weights)[0]) / 2


# Fitting


def _fit(binding: Binding, estimator: Any, features: Floats, answers: Any, weights: Floats | None) -> Any:
    """The estimator, fitted with what it lacks: probabilities, or a target of unit size."""
    options = {} if weights is None else {"sample_weight": weights}
    centre = type(estimator).__name__.endswith(_NEED_UNIT_TARGET)
    if centre or (_is_trees(estimator) and _role(estimator) == "regressor" and 0 < answers.std() < _TINY):
        from sklearn import compose, dummy, preprocessing

        binding.notes.append("Its target was standardised for training; predictions are in the target's units.")
        scaler = preprocessing.StandardScaler(with_mean=centre).fit(answers[:, None], **options)
        estimator.fit(features, scaler.transform(answers[:, None])[:, 0], **options)
        # The wrapper would fit its scaler without the weights, so it is handed parts that are fitted already.
        regressor = compose.TransformedTargetRegressor(dummy.DummyRegressor()).fit(features, answers)
        regressor.set_params(regressor=estimator, transformer=scaler)
        regressor.regressor_, regressor.transformer_ = estimator, scaler
        return regressor
    if _role(estimator) == "classifier" and not hasattr(estimator, "predict_proba"):
        from sklearn import calibration, model_selection

        folds = min(_FOLDS, int(pd.Series(answers).value_counts().min()))
        if folds < 2:
            raise InputError("It gives no probabilities, and calibrating it needs two or more rows of each class.")
        binding.notes.append(f"Its scores were calibrated to probabilities (sigmoid, {folds}-fold cross-validation).")
        split = model_selection.StratifiedKFold(folds, shuffle=True, random_state=binding.seed)
        estimator = calibration.CalibratedClassifierCV(estimator, cv=split, ensemble=False)
    return _fit_routed(estimator, features, answers, options)


def _fit_routed(estimator: Any, features: Floats, answers: Any, options: dict[str, Floats]) -> Any:
    """Calibration withholds weights from an estimator whose `fit` does not name them, as a search's, unless routed."""
    from sklearn import config_context
    from sklearn.utils.validation import has_fit_parameter

    inside = _estimators_in(estimator) if options else []
    calibrated = [part.estimator for part in inside if type(part).__name__ == "CalibratedClassifierCV"]
    withheld = any(part is not None and not has_fit_parameter(part, "sample_weight") for part in calibrated)
    with config_context(enable_metadata_routing=withheld or None):
        for part in inside if withheld else ():
            if hasattr(part, "set_fit_request") and has_fit_parameter(part, "sample_weight"):
                part.set_fit_request(sample_weight=True)
            if hasattr(part, "set_score_request"):
                part.set_score_request(sample_weight=True)
        estimator.fit(features, answers, **options)
    return estimator


# The class and its params


def _build(path: str, params: Mapping[str, Any], scope: ImportScope, seed: int) -> Any:
    """An unfitted estimator of the class at `path`, seeded unless its params do that."""
    cls = _find_class(path, scope)
    library, accepted = library_of(cls), _parameters(cls)
    # The boosters take further names through **kwargs, and ignore misspelled ones in silence.
    native = set(_XGBOOST_NATIVE if library == "xgboost" else ())
    if library == "lightgbm":
        native.update(*importlib.import_module("lightgbm.basic")._ConfigAliases._get_all_param_aliases().values())
    for key in params:
        if key not in accepted and key not in native:
            raise InputError(f"{cls.__name__} has no parameter '{key}'.{suggest(str(key), accepted)}")
    given = {key: _value(key, value, scope, seed) for key, value in params.items()}
    if library == "xgboost":
        given |= {key: form(given[key]) for key, form in _XGBOOST_FORMS.items() if isinstance(given.get(key), list)}
    seeded = "random_state" in accepted and not {"seed", "random_seed"} & set(params)
    defaults = {**_DEFAULTS.get(library, {}), **({"random_state": seed} if seeded else {})}
    with blamed(f"{cls.__name__} does not take these params"):
        return cls(**{**defaults, **given})


def _value(key: str, value: Any, scope: ImportScope, seed: int) -> Any:
    if nested := _nested_estimator(key, value):
        return _build(*nested, scope, seed)
    if isinstance(value, Mapping):
        return {inner: _value(str(inner), item, scope, seed) for inner, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_value(key, item, scope, seed) for item in value]
        # YAML has no tuples, and scikit-learn wants them for ranges and for (name, estimator).
        is_pair = len(items) == 2 and isinstance(items[0], str) and hasattr(items[1], "fit")
        return tuple(items) if is_pair or key.endswith("_range") else items
    return value


def _nested_estimator(key: str, value: Any) -> tuple[str, Mapping[str, Any]] | None:
    """An estimator among the params: {fit: class, params: ...} anywhere, or a class under `estimator`."""
    if isinstance(value, str) and key in _ESTIMATOR_KEYS:
        return value, {}
    if not isinstance(value, Mapping) or "fit" not in value:
        return None
    params = value.get("params", {})
    if set(value) - {"fit", "params"} or not isinstance(params, Mapping):
        raise InputError(f"Write the estimator under {key} as {{fit: class, params: {{...}}}}.")
    return str(value["fit"]), params


def _find_class(path: str, scope: ImportScope) -> Any:
    module_name, _, name = path.replace(":", ".").rpartition(".")
    library = module_name.split(".")[0]
    if not library:
        raise InputError(f"Name the class with its module.{_suggest_class(name)}")
    if known := library in _KNOWN_LIBRARIES:
        require(library, _KNOWN_LIBRARIES[library], f"fit: {path}")
    # A known library is imported outside the scope, so that no file beside the spec can pass for it.
    with blamed(f"{module_name} could not be imported"), nullcontext() if known else scope.entered():
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            hint = _suggest_class(name) if "learn" in library else " Install it, or put it beside the spec."
            raise InputError(f"There is no module '{error.name}'.{hint}") from error
    if (cls := getattr(module, name, None)) is None:
        others = [f"{module_name}.{key}" for key, value in vars(module).items() if _is_estimator(value)]
        hint = _suggest_class(name) if library == "sklearn" else suggest(path, others)
        raise InputError(f"{module_name} has no class '{name}'.{hint}")
    if not _is_estimator(cls):
        raise InputError(f"{path} is not an estimator class, which has the methods fit and get_params.")
    return cls


def _is_estimator(value: Any) -> bool:
    return isinstance(value, type) and hasattr(value, "fit") and hasattr(value, "get_params")


def _suggest_class(name: str) -> str:
    from sklearn.utils import all_estimators

    paths = {key: f"{cls.__module__.split('._')[0]}.{key}" for key, cls in all_estimators(["classifier", "regressor"])}
    close = difflib.get_close_matches(name, paths, n=1)
    return f" Did you mean '{paths[close[0]]}'?" if close else " An example is sklearn.linear_model.Ridge."


def _parameters(cls: type) -> list[str]:
    if hasattr(cls, "_get_param_names") and library_of(cls) not in ("xgboost", "lightgbm"):
        return list(cls._get_param_names())
    parameters = [item for base in cls.__mro__[:-1] for item in inspect.signature(base).parameters.values()]
    return sorted({item.name for item in parameters if item.kind not in (item.VAR_KEYWORD, item.VAR_POSITIONAL)})


def code_in(path: str, params: Mapping[str, Any]) -> Iterator[str]:
    """Whatever in a `fit` could run code from outside the known libraries."""
    names = path.split(".")
    if names[0] not in _KNOWN_LIBRARIES or any(name.startswith(("_", "test", "conftest")) for name in names):
        yield f"the class {path}"
    waiting = list(params.items())
    while waiting:
        key, value = waiting.pop(0)
        if str(key).split("__")[-1] == "memory" and value is not None:
            yield "the parameter memory, which loads pickles"
        elif nested := _nested_estimator(key, value):
            yield from code_in(*nested)
        elif isinstance(value, Mapping):
            waiting += value.items()
        elif isinstance(value, list | tuple):
            waiting += [(key, item) for item in value]


# Params that go by column, once encoding has moved the columns


def _suited(path: str, params: Mapping[str, Any], training: _Training) -> dict[str, Any]:
    """The params of the class at `path`, and of the estimators among them, as they apply to the encoded columns."""
    given = {key: _suited_value(key, value, training) for key, value in params.items()}
    return _light_penalty(path, params, training) | given


def _suited_value(key: str, value: Any, training: _Training) -> Any:
    if nested := _nested_estimator(key, value):
        return {"fit": nested[0], "params": _suited(*nested, training)}
    name = key.split("__")[-1]
    if value is None or (isinstance(value, str) and value in _KEYWORDS):
        return value
    if name in (*_BY_COLUMN, *_GROUPS, *_CATEGORIES, "ignored_features"):
        try:
            return _moved(name, _parsed(value) if isinstance(value, str) else value, training)
        except TypeError as error:
            raise InputError(f"{name} must go by column, as a list or a mapping, and is {value!r}.") from error
    if name in _CANNOT_MOVE and [source for source, _ in training.encoding] != [*range(len(training.columns))]:
        raise InputError(f"{name} goes by column, and encoding moves the columns. Train it yourself and give its file.")
    if isinstance(value, Mapping) and name in _SEARCHES:
        return {inner: [_suited_value(inner, item, training) for item in items] for inner, items in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_suited_value(key if name in _SEARCHES else "", item, training) for item in value)
    return value


def _parsed(text: str) -> Any:
    """The boosters also take texts: "(0, -1)", "[[0, 1], [2]]", "[0,1],[2]", "0,-1" and "income:-1,2:1"."""
    try:
        items = json.loads(f"[{text.replace('(', '[').replace(')', ']').replace(',]', ']')}]")
    except ValueError:
        items = [item.strip() for item in text.removeprefix("name:").strip("()").split(",")]
        pairs = [item.rpartition(":") for item in items]
        return {name: _parsed(value)[0] for name, _, value in pairs} if all(pair[1] for pair in pairs) else items
    return items[0] if len(items) == 1 and isinstance(items[0], list) else items


def _moved(name: str, value: Any, training: _Training) -> Any:
    """The value of a param that goes by the user's columns, as it goes by the encoded ones."""
    columns, encoding, listing = training.columns, training.encoding, ", ".join(training.columns)

    def position(column: Any) -> int:
        if isinstance(column, str) and len(found := matches(column, columns)) == 1:
            return columns.index(found[0])
        if str(column).isdecimal() and int(column) < len(columns):
            return int(column)
        raise InputError(f"{name} names {column!r}, and the columns are, counted from 0: {listing}.")

    def places(chosen: Sequence[Any]) -> list[int]:
        return [place for at in map(position, chosen) for place, (source, _) in enumerate(encoding) if source == at]

    def entry(item: Any, source: int, part: str) -> Any:
        """What a column's entry becomes for one of its encoded parts."""
        if name in _MONOTONE and item and part == "level":
            problem = f"{name} gives a direction to '{columns[source]}', whose levels have no order."
            raise InputError(f"{problem} The columns are, in order: {listing}.")
        if name in _MONOTONE and item:
            return item * {"number": 1, "yes": 1, "no": -1, "missing": 0}[part]
        is_neutral = (part != "number" and "_types" in name) or (part == "missing" and "_bounds" in name)
        return _BY_COLUMN[name] if is_neutral else item

    if name in _GROUPS:
        groups = value if all(isinstance(group, list | tuple) for group in value) else [value]
        return [places(group) for group in groups]
    is_mask = name not in _BY_COLUMN and value and all(isinstance(item, bool) for item in value)
    if (is_mask or (name in _BY_COLUMN and not isinstance(value, Mapping))) and len(value) != len(columns):
        raise InputError(f"{name} has {len(value)} entries, and needs one for each column, in order: {listing}.")
    if name in _BY_COLUMN:
        entries = value.items() if isinstance(value, Mapping) else enumerate(value)
        given = {position(column): item for column, item in entries}
        return [entry(given.get(at, _BY_COLUMN[name]), at, part) for at, part in encoding]
    listed = places([column for column, chosen in enumerate(value) if chosen] if is_mask else value)
    if name not in _CATEGORIES:
        return listed
    codes = [place for place in listed if encoding[place][1] == "number"]  # categories are one-hot encoded already
    if codes and name == "cat_features":
        column = columns[encoding[codes[0]][0]]
        raise InputError(f"{name} lists '{column}', which is read as a number. Give it type: categorical.")
    return codes or None


def _light_penalty(path: str, params: Mapping[str, Any], training: _Training) -> dict[str, Any]:
    """These classes weigh `alpha=1` against the mean loss, so that no number of rows could outweigh it.

    In its place they get a penalty that weighs as much as one row, whatever the target's unit.
    """
    name = path.replace(":", ".").rpartition(".")[2]
    if not path.startswith("sklearn.") or training.answers.dtype.kind != "f":
        return {}
    defaults: dict[str, Any] = {}
    if name in _TWEEDIE_POWERS:
        power, link = params.get("power", _TWEEDIE_POWERS[name]), params.get("link", "auto")
        if not isinstance(power, int | float):
            return {}
        mean = float(np.average(np.abs(training.answers), weights=training.weights)) or 1.0
        has_log_link = link == "log" or (link == "auto" and power > 0)
        curvature = mean ** (2 - power if has_log_link else -power)  # of a row's loss, in its margin
        # The default tolerance is absolute too: on small rates, training would stop before its first step.
        defaults = {"tol": 1e-7 * mean ** (2 - power if has_log_link else 1 - power), "max_iter": 1000}
    elif name in ("Lasso", "LassoLars", "ElasticNet"):
        curvature = min(float(training.answers.std()), 1.0)
    elif name == "QuantileRegressor":
        curvature = 1.0
    else:
        return {}
    if "alpha" not in params:
        defaults["alpha"] = curvature / len(training.answers)
        training.notes.append(f"The penalty alpha of {name} was set to {defaults['alpha']:.2g}, the weight of one row.")
    return defaults
