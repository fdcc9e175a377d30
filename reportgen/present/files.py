"""Every file of a report, in memory."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from reportgen.core.errors import InputError, require, suggest
from reportgen.present import csv, pdf
from reportgen.schema import store
from reportgen.schema.results import Results

FILE_NAMES = {"html": "report.html", "pdf": "report.pdf", "docx": "report.docx", "json": store.RESULTS_FILE}
_PAGES = ("html", "pdf", "docx")
_DIGEST_LENGTH = 64
CHECKSUM_MARK = b"\n<!-- reportgen "
_CONTRIBUTIONS_FILE = "contributions.csv"
_PROFILES_FILE = "profiles.csv"
FIGURES_FILE = "figures.csv"  # comes and goes with the pages


class Rendered(NamedTuple):
    files: dict[str, bytes]
    warnings: list[str]


def usable_formats(asked: Collection[str] | None) -> tuple[list[str], list[str]]:
    """The formats to write, and any warning. A PDF that was asked for by name must be possible."""
    for name in asked or ():
        if name not in FILE_NAMES:
            raise InputError(f"Unknown format '{name}'.{suggest(name, FILE_NAMES)}")
    formats = ["html", "pdf"] if asked is None else list(asked)
    if "docx" in formats:
        for module in ("docx", "resvg_py"):
            require(module, "python-docx resvg-py", "The format docx, which comes with the extra 'word',")
    try:
        if "pdf" in formats:
            pdf.engine()
    except InputError as error:
        if asked is not None:
            raise
        return ["html"], [f"No PDF was written. {error}"]
    return formats, []


def file_names(formats: Collection[str]) -> list[str]:
    """The names of the files that `render` gives, which are checked before there are any results."""
    pages = [FILE_NAMES[name] for name in _PAGES if name in formats]
    return [*pages, store.RESULTS_FILE, _CONTRIBUTIONS_FILE, _PROFILES_FILE, *([FIGURES_FILE] if pages else [])]


def render(results: Results, formats: Collection[str], templates: Path | None = None) -> Rendered:
    stored = store.dumps(results)
    files, figures = {}, {}
    warnings: list[str] = []
    if any(name in formats for name in _PAGES):
        # These bring in matplotlib, which is slow to import.
        from reportgen.present.document import document_of
        from reportgen.present.html import fill

        document = document_of(results)
        figures[FIGURES_FILE] = csv.figures_csv(document.exhibits(), document.outline.say)
        if "html" in formats:
            files[FILE_NAMES["html"]] = with_checksum(fill(document, stored, "html", templates).encode())
        if "pdf" in formats:
            files[FILE_NAMES["pdf"]], warnings = pdf.write(fill(document, stored, "pdf", templates), results, stored)
        if "docx" in formats:
            from reportgen.present import word

            files[FILE_NAMES["docx"]] = _sealed(word.write(document), stored)
    files[store.RESULTS_FILE] = stored
    files[_CONTRIBUTIONS_FILE] = csv.as_csv(csv.CONTRIBUTION_COLUMNS, csv.contribution_rows(results))
    files[_PROFILES_FILE] = csv.as_csv(csv.PROFILE_COLUMNS, csv.profile_rows(results))
    return Rendered(files | figures, [*warnings, *csv.changed_texts(results)])


def with_checksum(text: bytes) -> bytes:
    """HTML or Markdown, with a last line by which an edit shows. Git and editors change white space unasked."""
    return text + CHECKSUM_MARK + b"%08x -->\n" % zlib.crc32(b" ".join(text.split()))


def fits_checksum(text: bytes) -> bool:
    return text.split() == with_checksum(text.rpartition(CHECKSUM_MARK)[0]).split()


def _sealed(archive: bytes, stored: bytes) -> bytes:
    """A Word file without clock times. Its closing comment holds the digests of its results and of all its bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(content, "w") as new:
        for name in old.namelist():
            new.writestr(zipfile.ZipInfo(name), old.read(name), zipfile.ZIP_DEFLATED)
        new.comment = _digest(stored) + bytes(_DIGEST_LENGTH)
    body = content.getvalue()[:-_DIGEST_LENGTH]
    return body + _digest(body)


def is_unedited(word_file: bytes, stored: bytes | None = None) -> bool:
    """Whether it is as we wrote it and, given a results.json, was written from that."""
    body, seal = word_file[:-_DIGEST_LENGTH], word_file[-_DIGEST_LENGTH:]
    return seal == _digest(body) and (stored is None or body.endswith(_digest(stored)))


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
