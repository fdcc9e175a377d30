"""Builds the estimator that `fit` and `params` describe."""

import difflib
import importlib
import inspect
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any

from reportgen.errors import InputError, require, suggest
from reportgen.models.guard import blamed
from reportgen.models.parts import library_of
from reportgen.models.user_code import Scope

KNOWN_LIBRARIES = {"sklearn": "scikit-learn", "xgboost": "xgboost", "lightgbm": "lightgbm", "catboost": "catboost"}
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


def nested_estimator(key: str, value: Any) -> tuple[str, Mapping[str, Any]] | None:
    """An estimator among the params: {fit: class, params: ...} anywhere, or a class under `estimator`."""
    if isinstance(value, str) and key in _ESTIMATOR_KEYS:
        return value, {}
    if not isinstance(value, Mapping) or "fit" not in value:
        return None
    params = value.get("params", {})
    if set(value) - {"fit", "params"} or not isinstance(params, Mapping):
        raise InputError(f"Write the estimator under {key} as {{fit: class, params: {{...}}}}.")
    return str(value["fit"]), params


def code_in(path: str, params: Mapping[str, Any]) -> Iterator[str]:
    """Whatever in a `fit` could run code from outside the known libraries."""
    names = path.split(".")
    if names[0] not in KNOWN_LIBRARIES or any(name.startswith(("_", "test", "conftest")) for name in names):
        yield f"the class {path}"
    for key, value in params.items():
        yield from _code_in_value(str(key), value)


def _code_in_value(key: str, value: Any) -> Iterator[str]:
    if key.split("__")[-1] == "memory" and value is not None:
        yield "the parameter memory, which loads pickles"
    elif nested := nested_estimator(key, value):
        yield from code_in(*nested)
    elif isinstance(value, Mapping):
        for inner, item in value.items():
            yield from _code_in_value(str(inner), item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _code_in_value(key, item)


def build(path: str, params: Mapping[str, Any], scope: Scope, seed: int) -> Any:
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


def _value(key: str, value: Any, scope: Scope, seed: int) -> Any:
    if nested := nested_estimator(key, value):
        return build(*nested, scope, seed)
    if isinstance(value, Mapping):
        return {inner: _value(str(inner), item, scope, seed) for inner, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_value(key, item, scope, seed) for item in value]
        # YAML has no tuples, and scikit-learn wants them for ranges and for (name, estimator).
        is_pair = len(items) == 2 and isinstance(items[0], str) and hasattr(items[1], "fit")
        return tuple(items) if is_pair or key.endswith("_range") else items
    return value


def _find_class(path: str, scope: Scope) -> type:
    module_name, _, name = path.replace(":", ".").rpartition(".")
    library = module_name.split(".")[0]
    if not library:
        raise InputError(f"Name the class with its module.{_suggest_class(name)}")
    known = library in KNOWN_LIBRARIES
    if known:
        require(library, KNOWN_LIBRARIES[library], f"fit: {path}")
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
