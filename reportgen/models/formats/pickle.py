"""Files written by pickle, cloudpickle or joblib. Loading one runs whatever code it names."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from reportgen.core.errors import InputError
from reportgen.models.files import recording_mismatches
from reportgen.models.formats.table import open_object
from reportgen.models.formats.xgboost import check_serialized
from reportgen.models.model import Binding, Model, Opened, blamed
from reportgen.models.user_code import Scope, Scoped


def read(path: Path, folder: Path, load: Callable[[Path], Any] | None = None) -> Opened:
    load = load or _load
    scope = Scope(folder, path.parent)
    fix = "Check that it is a pickle or joblib file, and install the library versions that saved it."
    with blamed(f"{path.name} could not be loaded", fix), scope.entered():
        with recording_mismatches() as mismatches:
            fitted = load(path)
        opened = open_object(fitted, shared=False)
        if "xgboost" in opened.modules:
            mismatches |= check_serialized(partial(load, path))
    opened = replace(opened, version_mismatches={**mismatches, **opened.version_mismatches})
    if not scope.modules:
        return opened

    def adapt(binding: Binding) -> Model:
        with scope.entered():
            model = opened.adapt(binding)
        return replace(model, call=Scoped(scope, model.call))

    return replace(opened, adapt=adapt, self_contained=False)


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
