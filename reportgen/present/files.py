"""Every file of a report, in memory."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from reportgen.core.errors import InputError, suggest
from reportgen.present import csv, pdf
from reportgen.schema import store
from reportgen.schema.results import Results

FORMATS = ("html", "pdf", "json")
FILE_NAMES = {"html": "report.html", "pdf": "report.pdf", "json": store.RESULTS_FILE}
_CONTRIBUTIONS_FILE = "contributions.csv"
_PROFILES_FILE = "profiles.csv"
FIGURES_FILE = "figures.csv"  # comes and goes with the pages


@dataclass(frozen=True)
class Rendered:
    files: dict[str, bytes]
    warnings: list[str]


def usable_formats(asked: Collection[str] | None) -> tuple[list[str], list[str]]:
    """The formats to write, and any warning. A PDF that was asked for by name must be possible."""
    for name in asked or ():
        if name not in FORMATS:
            raise InputError(f"Unknown format '{name}'.{suggest(name, FORMATS)}")
    formats = ["html", "pdf"] if asked is None else list(asked)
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
    pages = [FILE_NAMES[name] for name in ("html", "pdf") if name in formats]
    figures = [FIGURES_FILE] if pages else []
    return [*pages, store.RESULTS_FILE, _CONTRIBUTIONS_FILE, _PROFILES_FILE, *figures]


def render(results: Results, formats: Collection[str], templates: Path | None = None) -> Rendered:
    stored = store.dumps(results)
    files = {}
    figures = {}
    warnings: list[str] = []
    if "html" in formats or "pdf" in formats:
        # These bring in matplotlib, which is slow to import.
        from reportgen.present.document import document_of
        from reportgen.present.html import fill

        document = document_of(results)
        figures[FIGURES_FILE] = csv.figures_csv(document.exhibits(), document.outline.say)
        if "html" in formats:
            files[FILE_NAMES["html"]] = fill(document, stored, "html", templates).encode()
        if "pdf" in formats:
            files[FILE_NAMES["pdf"]], warnings = pdf.write(fill(document, stored, "pdf", templates), results, stored)
    files[store.RESULTS_FILE] = stored
    files[_CONTRIBUTIONS_FILE] = csv.as_csv(csv.CONTRIBUTION_COLUMNS, csv.contribution_rows(results))
    files[_PROFILES_FILE] = csv.as_csv(csv.PROFILE_COLUMNS, csv.profile_rows(results))
    return Rendered(files | figures, warnings)
