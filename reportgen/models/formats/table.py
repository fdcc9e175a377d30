"""The table of formats. Each has a module with `read(path, folder)` for files, `wrap(fitted)` for objects."""

import importlib
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from reportgen.core.errors import InputError
from reportgen.models.model import BOOSTERS, Opened
from reportgen.models.structure import library_of, on_one_thread, parts
from reportgen.schema.spec import ModelSpec

ENDINGS = {
    "joblib": (".joblib", ".jbl", ".gz", ".bz2", ".xz", ".lzma", ".z"),
    "pickle": (".pkl", ".pickle", ".sav", ".p"),
    "skops": (".skops",),
    "xgboost": (".json", ".ubj"),
    "lightgbm": (".txt", ".lgb"),
    "catboost": (".cbm",),
    "onnx": (".onnx",),
    "mlflow": (),
}
RUNS_CODE = ("joblib", "pickle", "mlflow")
# The module for each library's fitted objects. Any other is taken to follow scikit-learn's conventions.
_LIBRARIES = {name: name for name in (*BOOSTERS, "glum", "mlflow", "statsmodels")} | {"onnxruntime": "onnx"}


def reader(name: str) -> ModuleType:
    return importlib.import_module(f"reportgen.models.formats.{'pickle' if name == 'joblib' else name}")


def reader_for(fitted: Any) -> ModuleType:
    return reader(_LIBRARIES.get(library_of(fitted), "sklearn"))


def format_name(spec: ModelSpec, path: Path) -> str:
    """By the spec or the file's name and never by its content, so that no file can pick its own reader."""
    if spec.format is not None:
        return spec.format
    if path.is_dir():
        return "mlflow"
    for name, endings in ENDINGS.items():
        if path.suffix.lower() in endings:
            return name
    choices = ", ".join(name for name, endings in ENDINGS.items() if endings)
    raise InputError(f"The ending of {path.name} does not say what it holds. Set format to one of: {choices}.")


def open_object(fitted: Any, shared: bool) -> Opened:
    """A fitted object or a function; `shared` if it is the user's own, and so must not be changed."""
    fitted = on_one_thread(fitted, shared)
    opened: Opened = reader_for(fitted).wrap(fitted)
    return replace(opened, modules=opened.modules | set(map(library_of, parts(fitted))))
