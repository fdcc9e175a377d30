"""Every file that a command writes: whether it may go there, decided before any work, and putting it in place.

We never write over an input, and we replace or remove only what we wrote. That is told by a file's content, so a
folder needs no list of its files, and those of earlier releases are known too.
"""

import io
import json
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from reportgen import provenance
from reportgen.core.errors import InputError
from reportgen.models.files import sha256_of
from reportgen.present import pdf, pictures
from reportgen.present.files import CHECKSUM_MARK, FILE_NAMES, file_names, fits_checksum, is_unedited, with_checksum
from reportgen.schema import store
from reportgen.schema.document import Document
from reportgen.schema.records import PREDICTIONS_FILE

if sys.platform != "win32":
    import fcntl

Content = bytes | IO[bytes]  # a large file may be given as a stream
FileTest = Callable[[Path], bool]  # may raise where the file is damaged or of another kind

_CSV_HEADERS = {
    "contributions.csv": rb"model,instance,output,reference,feature,feature_value,contribution,low,high"
    rb"(,model_label,feature_label)?\r?\n",
    "profiles.csv": rb"model,instance,output,feature,feature_value,prediction,plausible"
    rb"(,model_label,feature_label)?\r?\n",
    "figures.csv": rb"figure,section,title,quantity,.*,plausible\r?\n",
}
_PREDICTIONS_MARK = b"reportgen-overview"  # a key of the file's metadata
_WORD_FILE = FILE_NAMES["docx"]
_PAGES = (_WORD_FILE, "report.pdf", "report.html")
# In the order in which they are put in place. Those that carry the results come last.
_REPORT_FILES = (*_CSV_HEADERS, PREDICTIONS_FILE, *_PAGES, store.RESULTS_FILE)


# Before any work


def check_build(
    document: Document, out: Path, formats: Collection[str], junit: Path | None, summary: Path | None, approve: bool
) -> None:
    """Refuse a build whose files would overwrite an input, an approved report or a file of the user's."""
    inputs, approved = inputs_of(document, out, junit), provenance.approved_reports(document)
    names = [*file_names(formats), *([PREDICTIONS_FILE] if document.spec.report.predictions else [])]
    _check_targets([out / name for name in names if name not in FILE_NAMES.values()], approved)
    _check_targets([out / name for name in names], inputs, _is_report_file)
    for path in approved_in(document, out):
        if approve and path.name not in names:
            raise InputError(f"--approve cannot replace {path}, which this build does not write. Add its format.")
    inputs |= approved
    for file, option, is_ours in ((junit, "--junit", _is_junit), (summary, "--summary", _is_summary)):
        if file:
            _check_place(file, out, option)
            _check_targets([file], inputs, is_ours, option)
            inputs[file] = "the JUnit file"  # which the summary must not replace


def approved_in(document: Document, out: Path) -> list[Path]:
    """The places of a report in `out` that a `baseline` check reads, whether or not they are filled yet."""
    places = [out / name for name in FILE_NAMES.values()]
    return [place for place in places if _is_among(place, provenance.approved_reports(document))]


def check_explain(document: Document, rows: Path | None, table: Path) -> None:
    inputs = inputs_of(document, table.parent) | provenance.approved_reports(document)
    if rows:
        inputs[rows] = "the rows to explain"
    _check_targets([table], inputs, lambda path: _recorded_sha256(record_beside(path)) == sha256_of(path))
    _check_targets([record_beside(table)], inputs, lambda path: bool(_recorded_sha256(path)))


def record_beside(table: Path) -> Path:
    """Where the record of how a table of explanations was made is kept."""
    return table.with_name(f"{table.name}.json")


def check_render(report: Path, templates: Path | None, out: Path, formats: Collection[str]) -> None:
    """A results.json may be drawn into its own folder, where it stays as it is."""
    inputs = _template_files(templates, out, None) if templates else {}
    if not _is_same_file(report, out / store.RESULTS_FILE):
        inputs[report] = "the report that is to be drawn"
    _check_targets([out / name for name in file_names(formats)], inputs, _is_report_file)


def check_figure(path: Path) -> None:
    _check_targets([path], {}, lambda place: pictures.SIGNATURE.encode() in place.read_bytes()[:200], "the path")


def check_new_spec(path: Path) -> None:
    if os.path.exists(os.path.realpath(path)):
        raise InputError(f"{path} already exists. Remove it, or name another file with --out.")
    _check_targets([path], {})


def _check_targets(
    targets: Collection[Path], inputs: Mapping[Path, str], is_ours: FileTest | None = None, option: str = "--out"
) -> None:
    """Refuse files that cannot be written or must not be, without creating anything.

    `inputs` says what each input is, such as "the data". `option` is the one that chose the targets.
    """
    advice = f"Choose another place with {option}."
    for target in targets:
        for path, description in inputs.items():
            if _is_same_file(target, path):
                raise InputError(f"Writing {target} would overwrite {description} ({path}). {advice}")
        real_target = os.path.realpath(target)
        if os.path.exists(real_target) and not os.path.isfile(real_target):
            kind = "a folder" if os.path.isdir(real_target) else "not an ordinary file"
            raise InputError(f"Cannot write the file {target}: it is {kind}. {advice}")
        nearest = next(place for place in target.absolute().parents if os.path.lexists(place))
        if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK):
            raise InputError(f"Cannot write to {target.parent}: {nearest} is not a folder that can be written to.")
    for target in targets:
        place = Path(os.path.realpath(target.parent), target.name)
        if is_ours and os.path.isfile(place) and os.path.getsize(place) and not _passes(place, is_ours):
            raise InputError(
                f"Writing {target} would overwrite a file that reportgen did not write, or that was changed since. "
                f"Move that file, or choose another place with {option}."
            )


def _check_place(file: Path, out: Path, option: str) -> None:
    # These may not exist yet, so the disk cannot say whether it ignores letter case.
    place, folder = (Path(os.path.realpath(path).casefold()) for path in (file, out))
    if folder.is_relative_to(place):
        raise InputError(f"Cannot write the file {file}: the report needs it as a folder. Give {option} a file name.")
    if any(place.is_relative_to(folder / name) for name in _REPORT_FILES):
        raise InputError(f"Writing {file} would overwrite a file of the report. Choose another place with {option}.")


def inputs_of(document: Document, out: Path, junit: Path | None = None) -> dict[Path, str]:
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
    files = {os.path.realpath(path): path for path in folder.rglob("*") if os.path.isfile(path)}
    written = [(out / name, _is_report_file) for name in _REPORT_FILES] + ([(junit, _is_junit)] if junit else [])
    for path, is_ours in written:
        if os.path.realpath(path) in files and _passes(path, is_ours):
            del files[os.path.realpath(path)]
    return list(files.values())


def _is_same_file(first: Path, second: Path) -> bool:
    """By any route: links, `..`, or another letter case on a disk that ignores it."""
    first_real, second_real = os.path.realpath(first), os.path.realpath(second)
    try:
        return os.path.samefile(first_real, second_real)
    except OSError:
        return first_real == second_real


def _is_among(path: Path, others: Collection[Path]) -> bool:
    return any(_is_same_file(path, other) for other in others)


# Telling our files from the user's


def _passes(path: Path, test: FileTest) -> bool:
    try:
        return os.path.isfile(path) and test(path)
    except (OSError, ValueError, LookupError, TypeError, RecursionError, ElementTree.ParseError):
        return False


def _is_report_file(path: Path) -> bool:
    if path.name in _CSV_HEADERS:
        with path.open("rb") as file:
            return re.fullmatch(_CSV_HEADERS[path.name], file.readline(1_000)) is not None
    if path.name == PREDICTIONS_FILE:
        import pyarrow.parquet

        return _PREDICTIONS_MARK in (pyarrow.parquet.read_schema(path).metadata or {})
    content = path.read_bytes()
    if path.name == _WORD_FILE:
        return is_unedited(content)
    if path.suffix == ".pdf" and not pdf.is_as_written(content):
        return False
    if path.suffix == ".html" and CHECKSUM_MARK in content and not fits_checksum(content):
        return False
    stored = json.loads(store.embedded_json(content))
    return isinstance(stored, dict) and {"format", "provenance", "explanations"} <= stored.keys()


def _is_junit(path: Path) -> bool:
    root = ElementTree.parse(path).getroot()
    is_our_root = root.tag == "testsuites" and root.keys() == ["tests", "failures", "errors"]
    return is_our_root and all(case.get("classname", "").startswith("reportgen.") for case in root.iter("testcase"))


def _is_job_summary(path: Path) -> bool:
    """Every command of a CI step adds to this file."""
    named = os.environ.get("GITHUB_STEP_SUMMARY", "")
    return bool(named) and _is_same_file(path, Path(named))


def _is_summary(path: Path) -> bool:
    return _is_job_summary(path) or fits_checksum(path.read_bytes())


def _recorded_sha256(record: Path) -> str:
    return str(json.loads(record.read_bytes())["table"]["sha256"])


# Writing


def publish(
    folder: Path, files: Mapping[str, bytes], inputs: Collection[Path] = (), others: Mapping[Path, bytes] | None = None
) -> list[Path]:
    """Write a report's files and any `others`, remove what is left of another report, and give the report's paths.

    An input that lies in the folder stays as it is.
    """
    with _locked(folder):
        # Someone may have saved their edits or their signature while we computed.
        _check_targets([folder / name for name in _PAGES if name in files], {}, _is_report_file)
        kept = [name for name in _REPORT_FILES if _is_among(folder / name, inputs)]
        changes: dict[Path, Content | None] = dict(others or {})
        changes |= {folder / name: None for name in _outdated(folder, files, kept)}
        in_order = [name for name in files if name not in _REPORT_FILES] + list(_REPORT_FILES)
        changes |= {folder / name: files[name] for name in in_order if name in files and name not in kept}
        _change(changes)
    return [folder / name for name in files if name not in kept]


def _outdated(folder: Path, files: Mapping[str, bytes], kept: Collection[str]) -> list[str]:
    """Our files that would be left beside other results than their own. Tables go by the report that they lie with."""
    left = [name for name in _REPORT_FILES if name not in files and name not in kept]
    left = [name for name in left if _passes(folder / name, _is_report_file)]
    if not left:
        return []

    def is_current(path: Path) -> bool:
        content, stored = path.read_bytes(), files[store.RESULTS_FILE]
        return is_unedited(content, stored) if path.name == _WORD_FILE else store.embedded_json(content) == stored

    current = [name for name in FILE_NAMES.values() if name in kept or _passes(folder / name, is_current)]
    return [name for name in left if name not in current and (name in FILE_NAMES.values() or not current)]


def write(files: Mapping[Path, Content]) -> None:
    """Files that belong together. The last is there only while all the others are."""
    with _locked(next(reversed(list(files))).parent):
        _change(files)


def write_summary(path: Path, summary: bytes) -> None:
    """A CI job's summary is added to. Any other is replaced, with a checksum by which we know it again."""
    if not _is_job_summary(path):
        write({path: with_checksum(summary)})
        return
    with writing_to(path), path.open("ab") as file:
        file.write(b"\n\n" + summary if file.tell() else summary)


@contextmanager
def scratch_file(target: Path) -> Iterator[io.BufferedRandom]:
    """On the disk that `target` is to be on. The system removes it however the process ends."""
    with writing_to(target):
        folder = next(place for place in target.absolute().parents if place.is_dir())
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            file.close()


@contextmanager
def writing_to(target: Path) -> Iterator[None]:
    """Turns a full disk and its like into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}. Earlier output is as it was.") from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One writer at a time. A lock on the folder itself leaves no file, and ends with a process that is killed."""
    with writing_to(folder), ExitStack() as stack:
        folder.mkdir(parents=True, exist_ok=True)
        if sys.platform != "win32":
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            with suppress(OSError):  # some network disks cannot lock a folder
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _change(files: Mapping[Path, Content | None]) -> None:
    """Give each path its content, or remove it for None: all of them, or after a failure none.

    Every old file is moved out, the last first, before any new one is moved in. So even a kill, which nothing can
    undo, leaves no files of two runs side by side, and leaves the last file only with all the others.
    """
    with ExitStack() as stack:
        moves_out, moves_in = [], []
        for path, content in files.items():
            with writing_to(path):
                # Beside the file, so that each move is one step.
                path.parent.mkdir(parents=True, exist_ok=True)
                staging = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=path.parent, prefix=_prefix(path))))
                if os.path.lexists(path):
                    moves_out.append((path, staging / "old"))
                if content is not None:
                    _stage(staging / "new", content, like=path)
                    moves_in.append((staging / "new", path))
        _move_all([*reversed(moves_out), *moves_in])
    for path in files:
        for left_by_a_kill in path.parent.glob(f"{_prefix(path)}*"):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)


def _prefix(path: Path) -> str:
    return f".reportgen-{zlib.crc32(os.fsencode(path.name)):08x}-"


def _stage(path: Path, content: Content, like: Path) -> None:
    """The new file is open to the same people as the one that it replaces."""
    with path.open("wb") as file:
        shutil.copyfileobj(io.BytesIO(content) if isinstance(content, bytes) else content, file)
    if like.exists():
        with suppress(OSError):  # some disks keep no modes
            shutil.copystat(like, path)  # with its access list, where it has one
            os.utime(path)
        if sys.platform != "win32":
            with suppress(OSError):
                os.chown(path, -1, like.stat().st_gid)
                os.chown(path, like.stat().st_uid, -1)  # only root may


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    try:
        for source, target in moves:
            os.replace(source, target)
    except BaseException:
        for source, target in reversed(moves):
            if os.path.lexists(target) and not os.path.lexists(source):  # this one was made
                os.rename(target, source)
        raise
