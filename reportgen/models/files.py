"""What identifies a model's file: its digest, and the library versions that it records."""

import hashlib
from pathlib import Path
from typing import Any

from reportgen.core.errors import InputError, Key, PinError, require, suggest
from reportgen.schema.spec import ModelSpec

Mismatches = dict[str, tuple[str, str]]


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
        raise PinError(
            f"{what} has the SHA-256 {sha256}, not the pinned {pin}, and was not opened. "
            "Get the approved file, or update the pin.",
            (*section, "sha256"),
        )
    return sha256


def sha256_of(path: Path) -> str:
    """Of a file's bytes; for a folder, of the lines that sha256sum prints for its files in sorted order."""
    if not path.is_dir():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return _sha256_of_files(path, _files(path))


def _sha256_of_files(folder: Path, names: list[str]) -> str:
    lines = "".join(f"{sha256_of(folder / name)}  {name}\n" for name in sorted(names))
    return hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()


def _files(folder: Path) -> list[str]:
    # Unlike rglob, this follows linked folders, whose files are as much part of the model.
    names = []
    for entry in folder.iterdir():
        if entry.is_file():
            names.append(entry.name)
        elif entry.is_dir() and entry.name != "__pycache__":
            names += [f"{entry.name}/{name}" for name in _files(entry)]
    return names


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
