"""The table of formats. Each has a module with `read(path, folder)` for files, `wrap(fitted)` for objects."""

import importlib
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from reportgen.core.errors import InputError
from reportgen.models.model import Opened, library_of, on_one_thread, parts
from reportgen.schema.spec import ModelSpec


@dataclass(frozen=True)
class ModelFormat:
    module: str
    endings: tuple[str, ...] = ()
    runs_code: bool = False
    library: str | None = None  # whose fitted objects the module wraps

    def reader(self) -> ModuleType:
        return importlib.import_module(f"reportgen.models.formats.{self.module}")


_COMPRESSED = (".gz", ".bz2", ".xz", ".lzma", ".z")
FORMATS = {
    "joblib": ModelFormat("pickle", (".joblib", ".jbl", *_COMPRESSED), runs_code=True),
    "pickle": ModelFormat("pickle", (".pkl", ".pickle", ".sav", ".p"), runs_code=True),
    "skops": ModelFormat("skops", (".skops",)),
    "xgboost": ModelFormat("xgboost", (".json", ".ubj"), library="xgboost"),
    "lightgbm": ModelFormat("lightgbm", (".txt", ".lgb"), library="lightgbm"),
    "catboost": ModelFormat("catboost", (".cbm",), library="catboost"),
    "onnx": ModelFormat("onnx", (".onnx",), library="onnxruntime"),
    "mlflow": ModelFormat("mlflow", runs_code=True, library="mlflow"),
    "statsmodels": ModelFormat("statsmodels", runs_code=True, library="statsmodels"),
    "glum": ModelFormat("glum", runs_code=True, library="glum"),
    "sklearn": ModelFormat("sklearn", runs_code=True),
}


def format_name(spec: ModelSpec, path: Path) -> str:
    """By the spec or the file's name and never by its content, so that no file can pick its own reader."""
    if spec.format is not None:
        return spec.format
    if path.is_dir():
        return "mlflow"
    for name, entry in FORMATS.items():
        if path.suffix.lower() in entry.endings:
            return name
    choices = ", ".join(name for name, entry in FORMATS.items() if entry.endings)
    raise InputError(f"The ending of {path.name} does not say what it holds. Set format to one of: {choices}.")


def reader_for(fitted: Any) -> ModuleType:
    """Anything from no library of its own is taken to follow scikit-learn's conventions."""
    own = (entry for entry in FORMATS.values() if entry.library == library_of(fitted))
    return next(own, FORMATS["sklearn"]).reader()


def open_object(fitted: Any, shared: bool) -> Opened:
    """A fitted object or a function; `shared` if it is the user's own, and so must not be changed."""
    fitted = on_one_thread(fitted, shared)
    opened: Opened = reader_for(fitted).wrap(fitted)
    return replace(opened, modules=opened.modules | set(map(library_of, parts(fitted))))
