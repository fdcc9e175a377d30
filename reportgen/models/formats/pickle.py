"""Files written by pickle, cloudpickle or joblib. Loading one runs whatever code it names."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from reportgen.core.errors import InputError
from reportgen.models.files import ImportScope, Mismatches, mismatch
from reportgen.models.formats.table import open_object, reader
from reportgen.models.model import Binding, Model, Opened, blamed


def read(path: Path, folder: Path, load: Callable[[Path], Any] | None = None) -> Opened:
    """Modules beside the spec or the file may be imported while it loads and predicts."""
    scope = ImportScope(folder, path.parent)
    fix = "Check that it is a pickle or joblib file, and install the library versions that saved it."
    with blamed(f"{path.name} could not be loaded", fix), scope.entered():
        opened = open_saved(partial(load or _load, path))
    if not scope.modules:
        return opened

    def adapt(binding: Binding) -> Model:
        with scope.entered():
            model = opened.adapt(binding)
        return replace(model, call=partial(scope.call, model.call))

    return replace(opened, adapt=adapt, self_contained=False)


def open_saved(load: Callable[[], Any]) -> Opened:
    """The object that `load` gives, with the versions of the libraries that saved it."""
    # scikit-learn tells the saved version only in a warning while it loads.
    with warnings.catch_warnings(record=True, action="always") as caught:
        fitted = load()
    mismatches: Mismatches = {}
    for warning in caught or ():
        saved = getattr(warning.message, "original_sklearn_version", None)
        mismatches |= mismatch("scikit-learn", saved, getattr(warning.message, "current_sklearn_version", ""))
    opened = open_object(fitted, shared=False)
    if "xgboost" in opened.modules:
        mismatches |= reader("xgboost").check_serialized(load)
    return replace(opened, version_mismatches={**mismatches, **opened.version_mismatches})


def _load(path: Path) -> Any:
    import joblib

    try:
        return joblib.load(path)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{path.name} needs the module '{error.name}'. Install the package that provides it, in the "
            "version that saved the model, or put your own module beside the spec."
        ) from error
    except AttributeError as error:
        if "__main__" not in str(error):
            raise
        raise InputError(
            f"{path.name} refers to code that was defined in the training script itself "
            f"({str(error).split(' on <')[0]}). Move that code to a module beside the spec, import it from "
            "there and save the model again; or save it with cloudpickle."
        ) from error
