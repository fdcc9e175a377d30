"""The report as PDF/A-3u, with the spec and the results attached."""

import base64
import datetime
import io
import logging
import os
import sys
from contextlib import redirect_stdout
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path, PurePath
from typing import Any

from reportgen.core.errors import InputError
from reportgen.present import style
from reportgen.schema.results import Results
from reportgen.schema.store import RESULTS_FILE

_INSTALL = {"darwin": "brew install pango", "win32": "pacman -S mingw-w64-x86_64-pango (in MSYS2)"}
_INSTALL_ON_LINUX = "sudo apt-get install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0"
_FIRST_LINES = b"%PDF-1.7\n%\xf0\x9f\x96\xa4\n"  # as WeasyPrint writes them
_UNDATED = datetime.date(2000, 1, 1)  # attachments must have some date


def engine() -> Any:
    try:
        with redirect_stdout(io.StringIO()):
            import weasyprint
    except (OSError, ImportError) as error:
        command = _INSTALL.get(sys.platform, _INSTALL_ON_LINUX)
        raise InputError(f"A PDF needs the Pango library, which was not found. Install it: {command}") from error
    return weasyprint


def write(page: str, results: Results, stored: bytes) -> tuple[bytes, list[str]]:
    """The PDF, and what the user should know about it."""
    document = engine().HTML(string=page, url_fetcher=_fetcher(), media_type="print")
    logger, log = logging.getLogger("weasyprint"), BufferingHandler(sys.maxsize)
    log.setLevel(logging.WARNING)
    logger.addHandler(log)
    # Without HarfBuzz's subsetter, fontTools stamps each font with this variable or else the clock.
    before = os.environ.get("SOURCE_DATE_EPOCH")
    os.environ["SOURCE_DATE_EPOCH"] = "0"
    try:
        content = document.write_pdf(pdf_variant="pdf/a-3u", attachments=_attachments(results, stored))
    finally:
        logger.removeHandler(log)
        if before is None:
            del os.environ["SOURCE_DATE_EPOCH"]
        else:
            os.environ["SOURCE_DATE_EPOCH"] = before
    return content, _warnings(log.buffer)


def is_as_written(content: bytes) -> bool:
    """A program that signs or marks a PDF adds a second index of its objects, or else writes its own first lines."""
    return content.startswith(_FIRST_LINES) and content.count(b"startxref") == 1


def _attachments(results: Results, stored: bytes) -> list[Any]:
    """In the order of their names, which PDF demands so that a viewer can search them."""
    moment = datetime.datetime.combine(results.audit.date or _UNDATED, datetime.time(), datetime.UTC)
    attach = partial(engine().Attachment, url_fetcher=_fetcher(), created=moment, modified=moment)

    def attachment(name: str, content: bytes, media_type: str, description: str, relationship: str) -> Any:
        # Only a URL can state its media type. WeasyPrint guesses any other's from the host's table.
        url = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
        return attach(url=url, name=name, description=description, relationship=relationship)

    spec_path = next((file.path for file in results.provenance.inputs if file.role == "spec"), "spec")
    spec_name, spec = f"{PurePath(spec_path).stem}.yaml", results.provenance.spec.encode()
    attachments = [
        attachment(spec_name, spec, "application/yaml", "The spec that this report was built from", "Source"),
        attachment(RESULTS_FILE, stored, "application/json", "Every number in this report", "Data"),
    ]
    return sorted(attachments, key=lambda attached: attached.name.encode(errors="replace"))


def fonts() -> dict[str, tuple[str, int, Path]]:
    """By the name that the page's CSS uses: family, weight and file. As data URLs they take seconds to parse."""
    import matplotlib  # slow to import, and JSON needs none of it

    own = {f"font:{name}": ("Report", weight, style.font_file(name)) for name, weight in style.FONT_WEIGHTS.items()}
    fallback = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    return own | {"font:other-scripts": ("Report fallback", 400, fallback)}


def _fetcher() -> Any:
    """Serves our fonts and data URLs. It reads no other file and reaches no host."""
    from weasyprint.urls import URLFetcher, URLFetcherResponse

    class Fetcher(URLFetcher):  # type: ignore[misc]
        def fetch(self, url: str, headers: Any = None) -> Any:
            font = fonts().get(url)
            return URLFetcherResponse(url, font[2].read_bytes()) if font else super().fetch(url, headers)

    return Fetcher(allowed_protocols={"data"})


def _warnings(records: list[logging.LogRecord]) -> list[str]:
    glyphs = [record for record in records if str(record.msg).startswith(".notdef")]
    warnings = [f"PDF: {record.getMessage()[:200]}" for record in records if record not in glyphs]
    if glyphs:
        letters = "".join(dict.fromkeys(str(record.args[0]) for record in glyphs if isinstance(record.args, tuple)))
        warnings.append(
            f"No installed font has the characters {letters[:20]}. They are blank boxes in the PDF, which is then not "
            "valid PDF/A. Install a font for them, such as fonts-noto-cjk or fonts-noto-core."
        )
    return list(dict.fromkeys(warnings))
