"""Every file that a command writes: whether it may go there, decided before any work, and putting it in place."""

import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from reportgen import provenance
from reportgen.analyses.overview.result import PREDICTIONS_FILE
from reportgen.errors import InputError
from reportgen.render.downloads import is_figures_csv
from reportgen.render.files import FIGURES_FILE, FILE_NAMES, file_names
from reportgen.results import store
from reportgen.spec.document import Document


def check_build(document: Document, out: Path, formats: Collection[str], junit: Path | None) -> None:
    """A report may replace the approved one that a `baseline` check names, since that is how a change is approved."""
    inputs = _inputs_of(document, out, junit)
    report_files = [out / name for name in file_names(formats)]
    if document.spec.report.predictions:
        report_files.append(out / PREDICTIONS_FILE)
    approved = dict.fromkeys(baselines_of(document), "the approved report")
    check_targets(report_files, inputs, "--out")
    check_targets([path for path in report_files if path.name not in FILE_NAMES.values()], approved, "--out")
    if junit:
        check_targets([junit], inputs | approved, "--junit")
        _check_junit(junit, out)


def check_explain(document: Document, rows: Path | None, targets: Collection[Path], folder: Path) -> None:
    inputs = _inputs_of(document, folder, None) | dict.fromkeys(baselines_of(document), "the approved report")
    if rows:
        inputs[rows] = "the rows to explain"
    check_targets(targets, inputs, "--out")


def check_render(report: Path, templates: Path | None, out: Path, formats: Collection[str]) -> None:
    """A results.json may be drawn into its own folder, where it stays as it is."""
    inputs = _template_files(templates, out, None) if templates else {}
    if not is_same_file(report, out / store.RESULTS_FILE):
        inputs[report] = "the report that is to be drawn"
    check_targets([out / name for name in file_names(formats)], inputs, "--out")


def check_new_spec(path: Path) -> None:
    if os.path.exists(os.path.realpath(path)):
        raise InputError(f"{path} already exists. Remove it, or name another file with --out.")
    check_targets([path], {}, "--out")


def baselines_of(document: Document) -> list[Path]:
    return [document.folder / file.path for file in provenance.named_files(document) if file.role == "baseline"]


def _inputs_of(document: Document, out: Path, junit: Path | None) -> dict[Path, str]:
    """Every file that a build reads, apart from approved reports, with what it is."""
    inputs = {document.source.path: "the spec"} if document.source.path else {}
    for file in provenance.named_files(document):
        path = document.folder / file.path
        if file.role == "templates":
            inputs |= _template_files(path, out, junit)
        elif os.path.isdir(path):
            inputs |= dict.fromkeys(_files_in(path, out, junit), f"a file of the {file.role}")
        elif file.role != "baseline" and os.path.isfile(path):
            inputs[path] = f"the {file.role}"
    return inputs


def _template_files(folder: Path, out: Path, junit: Path | None) -> dict[Path, str]:
    # The page has the name of the main template, and would be read as that even where there is none yet.
    return dict.fromkeys([folder / FILE_NAMES["html"], *_files_in(folder, out, junit)], "a template")


def _files_in(folder: Path, out: Path, junit: Path | None) -> list[Path]:
    """The files of an input folder, less those that an earlier build put there."""
    earlier_outputs = [out / name for name in file_names(FILE_NAMES)] if _holds_report(out) else []
    if junit and _is_xml(junit):
        earlier_outputs.append(junit)
    excluded = {os.path.realpath(path) for path in earlier_outputs}
    return [path for path in folder.rglob("*") if os.path.isfile(path) and os.path.realpath(path) not in excluded]


def _holds_report(folder: Path) -> bool:
    try:
        store.read(folder / store.RESULTS_FILE)
    except InputError:
        return False
    return True


def _is_xml(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(5) == b"<?xml"
    except OSError:
        return False


def _check_junit(junit: Path, out: Path) -> None:
    # These may not exist yet, so the disk cannot say whether it ignores letter case.
    place, folder = (Path(os.path.realpath(path).casefold()) for path in (junit, out))
    if folder.is_relative_to(place):
        raise InputError(f"Cannot write the file {junit}: the report needs it as a folder. Give --junit a file name.")
    if any(place.is_relative_to(folder / name) for name in file_names(FILE_NAMES)):
        raise InputError(f"Writing {junit} would overwrite a file of the report. Choose another place with --junit.")
    # A model's code may read files that the spec does not name.
    real_junit = Path(os.path.realpath(junit))
    has_content = real_junit.is_file() and real_junit.stat().st_size > 0
    if has_content and junit.suffix.lower() != ".xml" and not _is_xml(real_junit):
        raise InputError(f"Writing {junit} would overwrite a file that is not XML. Choose another place with --junit.")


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
