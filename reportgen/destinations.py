"""Decides, before any work, whether a command may write where it was told to."""

import os
from collections.abc import Collection
from pathlib import Path

from reportgen import provenance
from reportgen.analyses.overview.result import PREDICTIONS_FILE
from reportgen.errors import InputError
from reportgen.render.files import FILE_NAMES, file_names
from reportgen.render.folder import check_targets, is_same_file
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
