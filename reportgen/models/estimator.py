"""The class and the parameters that a spec names under `fit`."""

import difflib
import importlib
import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from reportgen.core.arrays import Floats
from reportgen.core.errors import InputError, require, suggest
from reportgen.data.cells import matches
from reportgen.models.files import ImportScope
from reportgen.models.model import blamed, library_of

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
_KEYWORDS = ("from_dtype", "auto", "pairwise", "no_interactions", "identity", "")
_SEARCHES = ("param_grid", "param_distributions")
_TWEEDIE_POWERS = {"PoissonRegressor": 1, "GammaRegressor": 2, "TweedieRegressor": 0}


def build(path: str, params: Mapping[str, Any], scope: ImportScope, seed: int) -> Any:
    """An unfitted estimator of the class at `path`, seeded unless its params do that."""
    cls = _find_class(path, scope)
    accepted = _parameters(cls)
    for key in params:
        if key not in accepted and not _is_native_parameter(cls, key):
            raise InputError(f"{cls.__name__} has no parameter '{key}'.{suggest(str(key), accepted)}")
    given = {key: _value(key, value, scope, seed) for key, value in params.items()}
    if library_of(cls) == "xgboost":
        given |= {key: form(given[key]) for key, form in _XGBOOST_FORMS.items() if isinstance(given.get(key), list)}
    seeded = "random_state" in accepted and not {"seed", "random_seed"} & set(params)
    defaults = {**_DEFAULTS.get(library_of(cls), {}), **({"random_state": seed} if seeded else {})}
    with blamed(f"{cls.__name__} does not take these params"):
        return cls(**{**defaults, **given})


def _value(key: str, value: Any, scope: ImportScope, seed: int) -> Any:
    if nested := _nested_estimator(key, value):
        return build(*nested, scope, seed)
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


def _find_class(path: str, scope: ImportScope) -> type:
    module_name, _, name = path.replace(":", ".").rpartition(".")
    library = module_name.split(".")[0]
    if not library:
        raise InputError(f"Name the class with its module.{_suggest_class(name)}")
    known = library in _KNOWN_LIBRARIES
    if known:
        require(library, _KNOWN_LIBRARIES[library], f"fit: {path}")
    # A known library is imported outside the scope, so that no file beside the spec can pass for it.
    with blamed(f"{module_name} could not be imported"), nullcontext() if known else scope.entered():
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            hint = _suggest_class(name) if "learn" in library else " Install it, or put it beside the spec."
            raise InputError(f"There is no module '{error.name}'.{hint}") from error
    cls = getattr(module, name, None)
    if cls is None:
        others = [f"{module_name}.{key}" for key, value in vars(module).items() if _is_estimator(value)]
        hint = _suggest_class(name) if library == "sklearn" else suggest(path, others)
        raise InputError(f"{module_name} has no class '{name}'.{hint}")
    if not isinstance(cls, type) or not _is_estimator(cls):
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


def _is_native_parameter(cls: type, key: str) -> bool:
    """The boosting libraries take further names through **kwargs, and ignore misspelled ones in silence."""
    if library_of(cls) == "lightgbm":
        aliases = importlib.import_module("lightgbm.basic")._ConfigAliases._get_all_param_aliases()
        return any(key in names for names in aliases.values())
    return library_of(cls) == "xgboost" and key in _XGBOOST_NATIVE


def code_in(path: str, params: Mapping[str, Any]) -> Iterator[str]:
    """Whatever in a `fit` could run code from outside the known libraries."""
    names = path.split(".")
    if names[0] not in _KNOWN_LIBRARIES or any(name.startswith(("_", "test", "conftest")) for name in names):
        yield f"the class {path}"
    for key, value in params.items():
        yield from _code_in_value(str(key), value)


def _code_in_value(key: str, value: Any) -> Iterator[str]:
    if key.split("__")[-1] == "memory" and value is not None:
        yield "the parameter memory, which loads pickles"
    elif nested := _nested_estimator(key, value):
        yield from code_in(*nested)
    elif isinstance(value, Mapping):
        for inner, item in value.items():
            yield from _code_in_value(str(inner), item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _code_in_value(key, item)


# Params that go by column, once encoding has moved the columns


@dataclass(frozen=True)
class Encoded:
    """One of the columns that the estimator gets."""

    source: int  # the position of the column that it comes from
    part: Literal["number", "missing", "level", "yes", "no"]  # all but the first are flags


@dataclass(frozen=True)
class Training:
    columns: Sequence[str]  # as the user counts them
    encoded: Sequence[Encoded]  # as the estimator gets them
    answers: Any
    weights: Floats | None
    notes: list[str]

    def places(self, column: int) -> list[int]:
        return [place for place, encoded in enumerate(self.encoded) if encoded.source == column]


def suited(path: str, params: Mapping[str, Any], training: Training) -> dict[str, Any]:
    """The params of the class at `path`, and of the estimators among them, as they apply to the encoded columns."""
    given = {key: _suited_value(key, value, training) for key, value in params.items()}
    return _light_penalty(path, params, training) | given


def _suited_value(key: str, value: Any, training: Training) -> Any:
    if nested := _nested_estimator(key, value):
        return {"fit": nested[0], "params": suited(*nested, training)}
    name = key.split("__")[-1]
    if value is None or (isinstance(value, str) and value in _KEYWORDS):
        return value
    if name in (*_BY_COLUMN, *_GROUPS, *_CATEGORIES, "ignored_features"):
        try:
            return _moved(name, _parsed(value) if isinstance(value, str) else value, training)
        except TypeError as error:
            raise InputError(f"{name} must go by column, as a list or a mapping, and is {value!r}.") from error
    if name in _CANNOT_MOVE and [encoded.source for encoded in training.encoded] != [*range(len(training.columns))]:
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


def _moved(name: str, value: Any, training: Training) -> Any:
    def places(columns: Sequence[Any]) -> list[int]:
        return [place for column in columns for place in training.places(_position(name, column, training))]

    if name in _BY_COLUMN:
        return _for_each_place(name, value, training)
    if name in _GROUPS:
        groups = value if all(isinstance(group, list | tuple) for group in value) else [value]
        return [places(group) for group in groups]
    if value and all(isinstance(item, bool) for item in value):
        value = [column for column, chosen in enumerate(_one_each(name, value, training)) if chosen]
    if name not in _CATEGORIES:
        return places(value)
    # The data's own categories are one-hot encoded already.
    codes = [place for place in places(value) if training.encoded[place].part == "number"]
    if codes and name == "cat_features":
        column = training.columns[training.encoded[codes[0]].source]
        raise InputError(f"{name} lists '{column}', which is read as a number. Give it type: categorical.")
    return codes or None


def _for_each_place(name: str, value: Any, training: Training) -> Any:
    neutral = _BY_COLUMN[name]
    if isinstance(value, Mapping):
        given = {_position(name, column, training): item for column, item in value.items()}
    else:
        given = dict(enumerate(_one_each(name, value, training)))
    moved = []
    for encoded in training.encoded:
        item = given.get(encoded.source, neutral)
        if name in _MONOTONE and item and encoded.part != "number":
            if encoded.part == "level":
                column = training.columns[encoded.source]
                raise InputError(
                    f"{name} gives a direction to '{column}', whose levels have no order. "
                    f"The columns are, in order: {', '.join(training.columns)}."
                )
            item *= {"yes": 1, "no": -1, "missing": 0}[encoded.part]
        elif encoded.part != "number" and name == "feature_types":
            item = neutral
        if encoded.part == "missing" and name.endswith("_bounds"):
            item = neutral
        moved.append(item)
    return moved


def _one_each(name: str, values: Sequence[Any], training: Training) -> Sequence[Any]:
    if len(values) != len(training.columns):
        raise InputError(
            f"{name} has {len(values)} entries, and needs one for each column, in order: {', '.join(training.columns)}."
        )
    return values


def _position(name: str, column: Any, training: Training) -> int:
    if isinstance(column, str) and len(found := matches(column, training.columns)) == 1:
        return training.columns.index(found[0])
    if str(column).isdecimal() and int(column) < len(training.columns):
        return int(column)
    raise InputError(f"{name} names {column!r}, and the columns are, counted from 0: {', '.join(training.columns)}.")


def _light_penalty(path: str, params: Mapping[str, Any], training: Training) -> dict[str, Any]:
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
