"""A local MLflow model folder. The model inside is opened directly, since MLflow would predict labels."""

import json
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from reportgen.core.errors import InputError, require
from reportgen.models.files import ImportScope, Reopened, mismatch
from reportgen.models.formats import pickle, skops
from reportgen.models.formats.table import reader
from reportgen.models.inputs import Converter, Inputs, ToNumbers, ToTexts
from reportgen.models.model import Binding, Model, Opened
from reportgen.models.outputs import assemble

_FLAVORS = ("sklearn", "xgboost", "lightgbm", "catboost", "onnx", "statsmodels")
_SIGNATURE_TYPES: dict[str, Converter] = {
    "double": ToNumbers(dtype="float64"),
    "float": ToNumbers(dtype="float32"),
    "integer": ToNumbers(dtype="int32"),
    "long": ToNumbers(dtype="int64"),
    "string": ToTexts(),
}


def read(path: Path, folder: Path) -> Opened:
    if not (path / "MLmodel").is_file():
        raise InputError(f"{path.name} has no MLmodel file. Give a model file, or the folder that holds MLmodel.")
    described = yaml.safe_load((path / "MLmodel").read_bytes())
    flavors = described["flavors"]
    signature = json.loads((described.get("signature") or {}).get("inputs") or "[]")
    types = {entry["name"]: entry["type"] for entry in signature if isinstance(entry.get("name"), str)}
    types = {name: kind for name, kind in types.items() if kind != "tensor"}
    name = next((name for name in _FLAVORS if name in flavors), None)
    code = flavors.get(name or "python_function", {}).get("code")
    folder = _inside(path, code) if code else folder
    if name is not None:
        opened = _native(name, flavors[name], path, folder)
        return replace(opened, columns=opened.columns or tuple(types) or None)
    predict = Reopened(partial(_load, path.resolve(), folder.resolve()), path)

    def adapt(binding: Binding) -> Model:
        # MLflow refuses whole numbers where its signature says double, and the like.
        converters = tuple(_SIGNATURE_TYPES.get(types.get(name, "")) for name in binding.names)
        return assemble(binding, "MLflow Python model", Inputs(binding.names, converters, "frame"), predict, "unknown")

    return Opened(adapt, tuple(types) or None, modules=frozenset({"mlflow"}), self_contained=False)


def wrap(model: Any) -> Opened:
    raise InputError("Give the MLflow model's folder as path, or the model inside it (get_raw_model()).")


def _inside(path: Path, name: str) -> Path:
    if os.path.isabs(name) or ".." in Path(name).parts:
        raise InputError(f"Its MLmodel file points outside the folder, to {name}. Save the model again.")
    return path / name


def _native(name: str, flavor: dict[str, Any], path: Path, folder: Path) -> Opened:
    file = _inside(path, flavor.get("pickled_model") or flavor["data"])
    if file.suffix == ".skops":
        # The folder may run code in any case, so the types that it vouches for are taken on its word.
        trusted = flavor.get("skops_trusted_types") or ()
        return pickle.read(file, folder, partial(skops.load, also_trusted=trusted))
    options = {
        # MLflow loads the class that was saved. A Booster predicts with all its rounds, a wrapper with the best.
        "xgboost": {"usual_rounds": "all" if str(flavor.get("model_class", "Booster")).endswith("Booster") else "best"},
        "catboost": {"saved_as": flavor.get("save_format", "cbm")},
    }
    kind = "pickle" if name in ("sklearn", "statsmodels") or file.suffix == ".pkl" else name
    opened: Opened = reader(kind).read(file, folder, **options.get(kind, {}))
    if name not in ("lightgbm", "statsmodels"):  # the others record their version in the file itself
        return opened
    saved = flavor.get("lgb_version") or flavor.get("statsmodels_version")
    differs = mismatch(name, saved, require(name, name, "This MLflow model").__version__)
    return replace(opened, version_mismatches={**opened.version_mismatches, **differs})


def _load(path: Path, folder: Path) -> Callable[[Any], Any]:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # read when the library is imported, and on each event
    pyfunc = require("mlflow.pyfunc", "mlflow-skinny", "An MLflow Python model")
    scope = ImportScope(folder)
    with scope.entered():
        return partial(scope.call, pyfunc.load_model(str(path), suppress_warnings=True).predict)
