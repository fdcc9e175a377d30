"""Puts files into a folder, all of them or none, and never over an input."""

import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from reportgen.errors import InputError
from reportgen.render.downloads import is_figures_csv
from reportgen.render.files import FIGURES_FILE, FILE_NAMES
from reportgen.results import store


def check_targets(targets: Collection[Path], inputs: Mapping[Path, str], option: str) -> None:
    """Refuse files that cannot be written or must not be, without creating anything.

    `inputs` says what each input is, such as "the data". `option` is the one that chose the targets.
    """
    for target in targets:
        for path, description in inputs.items():
            if is_same_file(target, path):
                raise InputError(
                    f"Writing {target} would overwrite {description} ({path}). Choose another place with {option}."
                )
        _check_writable(target, option)


def is_same_file(first: Path, second: Path) -> bool:
    """By any route: links, `..`, or another letter case on a disk that ignores it."""
    first_real, second_real = os.path.realpath(first), os.path.realpath(second)
    try:
        return os.path.samefile(first_real, second_real)
    except OSError:
        return first_real == second_real


def _check_writable(target: Path, option: str) -> None:
    real_target = os.path.realpath(target)
    if os.path.exists(real_target) and not os.path.isfile(real_target):
        kind = "a folder" if os.path.isdir(real_target) else "not an ordinary file"
        raise InputError(f"Cannot write the file {target}: it is {kind}. Choose another place with {option}.")
    nearest = next(place for place in target.absolute().parents if os.path.lexists(place))
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {target.parent}: {nearest} is not a folder that can be written to.")


def write_file(path: Path, content: bytes) -> None:
    with _staged(path.parent, {path.name: content}) as staging:
        os.replace(staging / path.name, path)


def write_files(folder: Path, files: Mapping[str, bytes | IO[bytes]]) -> None:
    """Files that belong together. A large one may be given as a stream."""
    with _staged(folder, files) as staging, _locked(folder):
        _swap(folder, staging, list(files))


def publish(folder: Path, files: Mapping[str, bytes], spared: Collection[Path] = ()) -> None:
    """Write a report. A page of an earlier one goes, since it would contradict this one, unless it is `spared`."""
    with _staged(folder, files) as staging, _locked(folder):
        outdated = [
            name
            for name in FILE_NAMES.values()
            if name not in files
            and _is_page_of_other_results(folder / name, files[store.RESULTS_FILE])
            and not any(is_same_file(folder / name, path) for path in spared)
        ]
        if outdated and FIGURES_FILE not in files and _holds_figures(folder / FIGURES_FILE):
            outdated.append(FIGURES_FILE)
        _swap(folder, staging, [*files, *outdated])


@contextmanager
def _staged(folder: Path, files: Mapping[str, bytes | IO[bytes]]) -> Iterator[Path]:
    """A temporary folder that holds the files, on the same disk so that each can be moved in one step."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".reportgen-") as staging:
            for name, content in files.items():
                if isinstance(content, bytes):
                    Path(staging, name).write_bytes(content)
                else:
                    with Path(staging, name).open("wb") as file:
                        shutil.copyfileobj(content, file)
            yield Path(staging)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}. It is as it was.") from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One build at a time. A lock on the folder itself leaves no file, and ends with a process that is killed."""
    if sys.platform == "win32":
        yield
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with suppress(OSError):  # some network disks cannot lock a folder
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _is_page_of_other_results(path: Path, results_json: bytes) -> bool:
    try:
        content = path.read_bytes()
        return store.kind_of(content) != "json" and store.embedded_json(content) != results_json
    except (OSError, ValueError):
        return False


def _holds_figures(path: Path) -> bool:
    """A user's own file may have the same name."""
    return path.is_file() and is_figures_csv(path.read_bytes())


def _swap(folder: Path, staging: Path, names: list[str]) -> None:
    backup = staging / "previous"
    backup.mkdir()
    for name in names:
        if (folder / name).exists():
            shutil.copy2(folder / name, backup / name)
    try:
        for name in names:
            if (staging / name).exists():
                os.replace(staging / name, folder / name)
            else:
                (folder / name).unlink()
    except BaseException:
        for name in names:
            if (backup / name).exists():
                shutil.move(backup / name, folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
        raise
