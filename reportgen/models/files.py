"""A model's files: their digest, the versions that they record, and the code that lies beside them."""

import hashlib
import importlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from reportgen.core.errors import InputError, Key, PinError, require, suggest
from reportgen.schema.spec import ModelSpec

Mismatches = dict[str, tuple[str, str]]

_lock = threading.RLock()


def model_file(spec: ModelSpec) -> Path | None:
    """The file or folder that holds the model, as written; None for `fit` and for a callable in a module."""
    if spec.path is not None:
        return Path(spec.path)
    place = (spec.callable or "").rpartition(":")[0].strip()
    return Path(place) if place.endswith(".py") else None


def verified(folder: Path, file: Path, pin: str | None, section: Key) -> str:
    """The SHA-256 of a file that a section of the spec names, if that is the one pinned there."""
    path = folder / file
    try:
        if not (path.is_file() or path.is_dir()):
            beside = sorted(entry.name for entry in path.parent.iterdir()) if path.parent.is_dir() else []
            raise InputError(f"there is no file {file}, relative to the spec.{suggest(path.name, beside)}")
        weights = _external_weights(path)
        sha256 = _sha256_of_files(path.parent, [path.name, *weights]) if weights else sha256_of(path)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {file}: {getattr(error, 'strerror', error)}.") from error
    if pin not in (None, sha256):
        what = f"{file}, with its external weights," if weights else file
        problem = f"{what} has the SHA-256 {sha256}, not the pinned {pin}, and was not opened."
        raise PinError(f"{problem} Get the approved file, or update the pin.", (*section, "sha256"))
    return sha256


def sha256_of(path: Path) -> str:
    """Of a file's bytes; for a folder, of the lines that sha256sum prints for its files in sorted order."""
    if not path.is_dir():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return _sha256_of_files(path, _files(path))


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode(errors="backslashreplace")).hexdigest()


def _sha256_of_files(folder: Path, names: Iterable[str]) -> str:
    lines = "".join(f"{sha256_of(folder / name)}  {name}\n" for name in sorted(names))
    return hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()


def _files(folder: Path) -> Iterator[str]:
    # Unlike rglob, this follows linked folders, whose files are as much part of the model.
    for entry in folder.iterdir():
        if entry.is_file():
            yield entry.name
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from (f"{entry.name}/{name}" for name in _files(entry))


def mismatch(package: str, saved: str | None, installed: str) -> Mismatches:
    """The two versions under the package's name, if the saved one is known and differs."""
    return {package: (saved, installed)} if saved and saved != installed else {}


def is_onnx(path: Path | str) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def onnx_library() -> Any:
    return require("onnx", "onnx", "An ONNX model")


def external_files(proto: Any) -> set[str]:
    """The files beside it that hold its weights."""
    helper = onnx_library().external_data_helper
    tensors = filter(helper.uses_external_data, helper._get_all_tensors(proto))
    return {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}


def _external_weights(path: Path) -> list[str]:
    """The files in which an ONNX model keeps its weights. Its reader refuses any that is absent or lies elsewhere."""
    if not (is_onnx(path) and path.is_file()) or b"location" not in (content := path.read_bytes()):
        return []
    try:
        names = external_files(onnx_library().load_model_from_string(content))
    except require("google.protobuf.message", "onnx", "An ONNX model").DecodeError:
        return []  # its reader says so
    inside = [name for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts]
    return [name for name in inside if (path.parent / name).is_file()]


# Code beside a spec, which is imported without lingering in the process


class ImportScope:
    """Folders to import from. Their modules are in sys.modules only while the scope is entered.

    Two specs may each have a helpers.py, and a file may be edited between builds in one notebook. Out of
    sys.modules, neither gets the other's code, and cloudpickle sends their classes to workers by value.
    """

    def __init__(self, *folders: Path) -> None:
        self.folders = [folder.resolve() for folder in folders]
        self.modules: dict[str, ModuleType] = {}
        importlib.invalidate_caches()

    def __reduce__(self) -> tuple[Any, ...]:
        return ImportScope, tuple(self.folders)

    @contextmanager
    def entered(self) -> Iterator[None]:
        with _lock:
            path, writes, before = sys.path, sys.dont_write_bytecode, dict(sys.modules)
            # A new list, since another thread's import may be going through the old one.
            sys.path = [*map(str, self.folders), *path]
            sys.dont_write_bytecode = True  # a .pyc can outlive an edit made in the same second
            sys.modules.update(self.modules)
            try:
                yield
            finally:
                new = sys.modules.keys() - before.keys()
                own = {name for name in new if name in self.modules or self._holds(sys.modules[name])}
                self.modules |= {name: sys.modules[name] for name in new if name.split(".")[0] in own}
                for name in self.modules:
                    sys.modules.pop(name, None)
                sys.modules.update({name: before[name] for name in self.modules if name in before})
                sys.path, sys.dont_write_bytecode = path, writes

    def call(self, function: Callable[[Any], Any], inputs: Any) -> Any:
        """For a function that may import its neighbours when it is called."""
        with self.entered():
            return function(inputs)

    def _holds(self, module: ModuleType) -> bool:
        spec = getattr(module, "__dict__", {}).get("__spec__")
        if spec is None or "." in spec.name:
            return False
        places = spec.submodule_search_locations or [spec.origin or ""]
        return any(Path(place).parent in self.folders for place in places)


class Reopened:
    """A function that may not survive pickling, so a worker opens it again from the same, unchanged file."""

    def __init__(self, opener: Callable[[], Callable[[Any], Any]], path: Path | None) -> None:
        self._opener = opener
        self._path = path.resolve() if path else None
        self._sha256 = sha256_of(path) if path else None
        self.function = opener()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "function"}

    @cached_property
    def function(self) -> Any:
        if self._path and sha256_of(self._path) != self._sha256:
            raise InputError(f"{self._path.name} changed during the build")
        return self._opener()

    def __call__(self, inputs: Any) -> Any:
        return self.function(inputs)
