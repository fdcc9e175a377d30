"""Trains the class that a spec names under `fit`, behind the imputing, encoding and scaling that it needs.

With weights, every statistic is the one that repeating each row by its weight would give.
"""

import hashlib
import inspect
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats
from reportgen.core.errors import InputError
from reportgen.data.table import label
from reportgen.models.estimator import Encoded, Training, build, suited
from reportgen.models.files import ImportScope, Scoped
from reportgen.models.formats.sklearn import prediction_method, traits, with_rounds
from reportgen.models.inputs import Converter, Inputs, ToDays, ToLevels, ToNumbers
from reportgen.models.model import Binding, Model, Opened, blamed, library_of, on_one_thread, parts
from reportgen.models.outputs import assemble
from reportgen.models.readings import digest

_TREES = ("Tree", "Forest", "GradientBoosting", "AdaBoost", "XGB", "LGBM", "CatBoost", "Dummy")
# Their default margins, kernels and step sizes suit a target of about unit size.
_NEED_UNIT_TARGET = ("SVR", "MLPRegressor", "GaussianProcessRegressor", "KernelRidge", "SGDRegressor")
_FOLDS = 5
_TINY = 1e-4  # trees take smaller differences in the target for rounding, and never split

_MOST_DUMMIES = 100  # for one column; bounds the memory of a dense batch


def open_class(path: str, params: dict[str, Any], folder: Path) -> Opened:
    """The estimator class at `path`. It is trained when it is bound to the data."""
    scope = ImportScope(folder)
    estimator = build(path, params, scope, seed=0)
    if _role(estimator) not in ("classifier", "regressor"):
        raise InputError(f"{path} is neither a classifier nor a regressor, so it cannot predict the target.")
    modules = frozenset({"sklearn", *map(library_of, parts(estimator))})
    # The fingerprint holds the params as text, which says too little of an object or of a file's content.
    spelled_out = {library_of(part) for part in parts(params)} == {"builtins"}
    reads_files = any(word in key for key in params for word in ("file", "forced", "input_borders"))
    self_contained = spelled_out and not reads_files and not scope.modules
    return Opened(partial(_train, path, params, scope), modules=modules, self_contained=self_contained)


def _train(path: str, params: dict[str, Any], scope: ImportScope, binding: Binding) -> Model:
    from sklearn.pipeline import Pipeline

    estimator = build(path, params, scope, binding.seed)
    name, is_classifier = type(estimator).__name__, _role(estimator) == "classifier"
    _check_weighting(binding, estimator)
    rows = _training_rows(binding)
    weights = _weights(binding, rows, in_events="poisson" in str(params).lower())
    converters = tuple(_converter(binding, rows[column], weights) for column in binding.columns)
    prepare = Inputs(binding.names, converters, "float64")
    inputs = prepare(rows[list(binding.columns)])
    target = rows[binding.training.target]
    classes, answers = _classes(target, estimator) if is_classifier else (None, _numbers(target, name))
    if binding.table.exposure:
        answers = answers / rows[binding.table.exposure].to_numpy(dtype=np.float64)
    with (
        blamed(f"{name} could not be trained", "Check its params."),
        scope.entered() if scope.modules else nullcontext(),  # else a library could import the spec's files
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        preprocess = _fit_preprocessing(binding, inputs, weights, scale=not _is_trees(estimator))
        training = Training(binding.columns, _encoded_columns(binding, preprocess), answers, weights, binding.notes)
        estimator = on_one_thread(build(path, suited(path, params, training), scope, binding.seed), shared=False)
        fitted = _fit(binding, estimator, preprocess.transform(inputs), answers, weights)
    pipeline = Pipeline([("preprocess", preprocess), ("model", fitted)])
    if any(warning.category.__name__ == "ConvergenceWarning" for warning in caught or ()):
        binding.notes.append("Its training stopped before it converged; a larger max_iter may help.")
    pipeline = with_rounds(pipeline, binding)
    predict, returns = prediction_method(pipeline)
    if scope.modules:
        predict = Scoped(scope, predict)
    model = assemble(binding, name, prepare, predict, returns, traits(pipeline), classes, pipeline)
    content = hashlib.sha256(inputs.tobytes() + pd.util.hash_array(answers).tobytes())
    if weights is not None:
        content.update(weights.tobytes())
    fingerprint = digest(binding.seed, content.hexdigest(), classes)
    return replace(model, trained_on=rows.index.to_numpy(dtype=np.int64), fingerprint=fingerprint)


def _role(estimator: Any) -> str:
    from sklearn.base import is_classifier, is_regressor

    with blamed(f"{type(estimator).__name__} is not a scikit-learn estimator", "Derive it from BaseEstimator."):
        if is_classifier(estimator):
            return "classifier"
        return "regressor" if is_regressor(estimator) else ""


def _is_trees(estimator: Any) -> bool:
    return any(word in type(estimator).__name__ for word in _TREES)


def _estimators_in(estimator: Any) -> list[Any]:
    return [part for part in parts(estimator) if hasattr(type(part), "get_params") and hasattr(part, "fit")]


# The rows, their weights and the target


def _training_rows(binding: Binding) -> pd.DataFrame:
    frame, target = binding.training.frame, binding.training.target
    if target is None:
        raise InputError("fit needs something to predict. Set data.target.")
    if absent := [column for column in (*binding.columns, target, *_weight_columns(binding)) if column not in frame]:
        raise binding.fault("train", f"The training rows lack the column '{absent[0]}'.")
    rows = frame[frame[target].notna()]
    left_out = [f"{len(frame) - len(rows):,} with no target"] if len(rows) < len(frame) else []
    weightless = (rows[_weight_columns(binding)] == 0).any(axis=1)
    if weightless.any():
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


def _weight_columns(binding: Binding) -> list[str]:
    """Their product weights a row in training."""
    return [name for name in (binding.table.exposure, binding.table.total_weight) if name is not None]


def _check_weighting(binding: Binding, estimator: Any) -> None:
    name = type(estimator).__name__
    if binding.table.exposure and _role(estimator) == "classifier":
        raise InputError(
            f"{name} is a classifier, but with data.exposure the target is a total and predictions are rates. Use a "
            "regressor, such as sklearn.linear_model.PoissonRegressor, or name the column in data.weight instead."
        )
    # Some wrappers go on without the weights where the estimator inside takes none. Bagging draws rows by them.
    for part in [estimator] if name.startswith("Bagging") else _estimators_in(estimator):
        parameters = inspect.signature(part.fit).parameters.values()
        takes_weights = any(item.name == "sample_weight" or item.kind == item.VAR_KEYWORD for item in parameters)
        if _weight_columns(binding) and hasattr(part, "predict") and not takes_weights:
            raise binding.fault(
                "fit",
                f"{type(part).__name__} takes no sample_weight, so it cannot be trained with "
                f"'{_weight_columns(binding)[0]}' as a weight. Choose another class, or train it yourself and give "
                "its file.",
            )


def _weights(binding: Binding, rows: pd.DataFrame, *, in_events: bool) -> Floats | None:
    """They average 1, since penalties and least leaf sizes are set against their sum.

    A Poisson loss goes by the number of events, whatever the unit, so `in_events` leaves the exposure as it is.
    """
    columns = _weight_columns(binding)
    if not columns:
        return None
    weighted = "weighted by " + " times ".join(f"'{name}'" for name in columns)
    if binding.table.exposure:
        binding.notes.append(f"It learnt '{binding.table.target}' per unit of '{columns[0]}', {weighted}.")
    else:
        binding.notes.append(f"Its training rows were {weighted}.")
    weights: Floats = rows[columns].to_numpy(dtype=np.float64).prod(axis=1)
    if in_events and binding.table.exposure:
        return weights / float(rows[columns[1]].mean()) if columns[1:] else weights
    return weights / float(weights.mean())


def _classes(target: pd.Series, estimator: Any) -> tuple[list[Any], Any]:
    """The sorted classes, and the target as the estimator takes it."""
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


def _numbers(target: pd.Series, name: str) -> Any:
    try:
        return target.astype(object).to_numpy(dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is a regressor, but '{target.name}' holds values such as '{label(target.iloc[0])}'. "
            "Use a classifier."
        ) from error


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
    if weights is None:
        return to_codes
    # OneHotEncoder merges the rarest levels itself, but counts rows.
    totals = pd.Series(weights).groupby(_MergedLevels(to_codes)(column)).sum().round(9).sort_values(kind="stable")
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


def _fit_preprocessing(binding: Binding, inputs: Floats, weights: Floats | None, *, scale: bool) -> Any:
    """A fitted ColumnTransformer, for `inputs` of shape (rows, columns) in which levels are codes."""
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    categories = [i for i, name in enumerate(binding.columns) if binding.table.kinds[name] == "categorical"]
    numbers = [i for i in range(len(binding.columns)) if i not in categories]
    incomplete = [binding.columns[i] for i in numbers if np.isnan(inputs[:, i]).any()]
    if incomplete:
        binding.notes.append(
            f"It reads a missing value as the training median, with a flag for it, in: {', '.join(incomplete)}."
        )
    impute = SimpleImputer(strategy="median", keep_empty_features=True, add_indicator=True)
    merges = weights is None and any(len(levels) >= _MOST_DUMMIES for levels in binding.known_levels.values())
    most_dummies = _MOST_DUMMIES if merges else None
    encode = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=most_dummies)
    steps = [
        ("numbers", make_pipeline(impute, StandardScaler()) if scale else impute, numbers),
        ("categories", encode, categories),
    ]
    preprocess = ColumnTransformer([step for step in steps if step[2]]).fit(inputs)
    if weights is not None and numbers:
        # SimpleImputer takes no weights, so its medians are replaced, and what follows it is fitted again.
        fitted = preprocess.named_transformers_["numbers"]
        imputer = fitted[0] if scale else fitted
        imputer.statistics_ = np.array([_weighted_median(inputs[:, i], weights) for i in numbers])
        if scale:
            fitted[1].fit(imputer.transform(inputs[:, numbers]), sample_weight=weights)
    return preprocess


def _weighted_median(values: Floats, weights: Floats) -> float:
    """Halfway between the lower and the upper weighted median of the known values; 0 if there are none."""
    known = ~np.isnan(values)
    if not known.any():
        return 0.0
    values, weights = values[known], weights[known]
    half = 0.5 - 1e-12  # so that rounding in the sum of the weights cannot settle a tie
    lower = np.quantile(values, half, weights=weights, method="inverted_cdf")
    upper = -np.quantile(-values, half, weights=weights, method="inverted_cdf")
    return float((lower + upper) / 2)


def _encoded_columns(binding: Binding, preprocess: Any) -> list[Encoded]:
    """What each column of the fitted `preprocess`'s output stands for."""
    encoded = []
    for name in preprocess.get_feature_names_out():  # such as numbers__x1 and categories__x0_2.0
        step, _, name = name.partition("__")
        source, _, code = name.removeprefix("missingindicator_").removeprefix("x").partition("_")
        part: Any = "missing" if name.startswith("missing") else "number"
        if step == "categories":
            levels = sorted(level.lower() for level in binding.known_levels[binding.columns[int(source)]])
            is_flag = levels in (["false", "true"], ["no", "yes"], ["0", "1"])
            part = {"0.0": "no", "1.0": "yes"}.get(code, "missing") if is_flag else "level"
        encoded.append(Encoded(int(source), part))
    return encoded


# Fitting


def _fit(binding: Binding, estimator: Any, features: Floats, answers: Any, weights: Floats | None) -> Any:
    """The estimator, fitted with what it lacks: probabilities, or a target of unit size."""
    options = {} if weights is None else {"sample_weight": weights}
    centre = type(estimator).__name__.endswith(_NEED_UNIT_TARGET)
    if centre or (_is_trees(estimator) and _role(estimator) == "regressor" and 0 < answers.std() < _TINY):
        from sklearn.compose import TransformedTargetRegressor
        from sklearn.dummy import DummyRegressor
        from sklearn.preprocessing import StandardScaler

        binding.notes.append("Its target was standardised for training; predictions are in the target's units.")
        scaler = StandardScaler(with_mean=centre).fit(answers[:, None], **options)
        estimator.fit(features, scaler.transform(answers[:, None])[:, 0], **options)
        # The wrapper would fit its scaler without the weights, so it is handed parts that are fitted already.
        regressor = TransformedTargetRegressor(DummyRegressor()).fit(features, answers)
        regressor.set_params(regressor=estimator, transformer=scaler)
        regressor.regressor_, regressor.transformer_ = estimator, scaler
        return regressor
    if _role(estimator) == "classifier" and not hasattr(estimator, "predict_proba"):
        estimator = _calibrated(binding, estimator, answers)
    with nullcontext() if weights is None else _routing_weights(estimator):
        estimator.fit(features, answers, **options)
    return estimator


def _routing_weights(estimator: Any) -> AbstractContextManager[Any]:
    """Calibration withholds weights from an estimator whose `fit` does not name them, as a search's, unless routed."""
    from sklearn import config_context
    from sklearn.utils.validation import has_fit_parameter

    inside = _estimators_in(estimator)
    calibrated = [part.estimator for part in inside if type(part).__name__ == "CalibratedClassifierCV"]
    if all(part is None or has_fit_parameter(part, "sample_weight") for part in calibrated):
        return nullcontext()
    with config_context(enable_metadata_routing=True):
        for part in inside:
            if hasattr(part, "set_fit_request") and has_fit_parameter(part, "sample_weight"):
                part.set_fit_request(sample_weight=True)
            if hasattr(part, "set_score_request"):
                part.set_score_request(sample_weight=True)
    routing: AbstractContextManager[Any] = config_context(enable_metadata_routing=True)
    return routing


def _calibrated(binding: Binding, estimator: Any, answers: Any) -> Any:
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.model_selection import StratifiedKFold

    folds = min(_FOLDS, int(pd.Series(answers).value_counts().min()))
    if folds < 2:
        raise InputError("It gives no probabilities, and calibrating it needs two or more rows of each class.")
    binding.notes.append(f"Its scores were calibrated to probabilities (sigmoid, {folds}-fold cross-validation).")
    split = StratifiedKFold(folds, shuffle=True, random_state=binding.seed)
    return CalibratedClassifierCV(estimator, cv=split, ensemble=False)
