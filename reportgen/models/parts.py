"""Looks through a fitted object: what it is made of, and how to keep it on one thread."""

import copy
import gc
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

_CODE = (type, FunctionType, BuiltinFunctionType, ModuleType)
_ATOMS = frozenset({str, bytes, int, float, bool, type(None)})


def parts(whole: Any) -> list[Any]:
    """Every object that `whole` holds, however deep. Classes and functions are listed but not entered."""
    seen = {id(whole): whole}
    waiting = [whole]
    while waiting:
        item = waiting.pop()
        if issubclass(type(item), _CODE):
            continue
        inside = list(item.flat) if type(item) is np.ndarray and item.dtype == object else gc.get_referents(item)
        for part in inside:
            if type(part) not in _ATOMS and id(part) not in seen:
                seen[id(part)] = part
                waiting.append(part)
    return list(seen.values())


def library_of(item: Any) -> str:
    """The top-level module that defines a class, a function or an object's class."""
    if isinstance(item, ModuleType):
        return item.__name__.split(".")[0]
    owner = item if isinstance(item, _CODE) else type(item)
    return str(getattr(owner, "__module__", None) or "builtins").split(".")[0]


def on_one_thread(estimator: Any, shared: bool) -> Any:
    """The estimator with every part on one thread; a copy if it is `shared` with the user and must change."""
    if shared and _threaded(estimator):
        estimator = copy.deepcopy(estimator)
    for part in _threaded(estimator):
        if library_of(part) == "xgboost":
            part.set_params(n_jobs=1)  # which also tells its booster
        else:
            part.n_jobs = 1
    return estimator


def _threaded(estimator: Any) -> list[Any]:
    return [part for part in parts(estimator) if hasattr(type(part), "get_params") and _uses_threads(part)]


def _uses_threads(estimator: Any) -> bool:
    jobs = getattr(estimator, "n_jobs", 1)
    if jobs is None:
        # To scikit-learn None means one thread; to the boosting libraries, every core.
        return library_of(estimator) in ("xgboost", "lightgbm")
    return bool(jobs != 1)
