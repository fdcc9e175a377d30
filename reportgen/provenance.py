"""Stamps results with what they were built from, and with the spec's choices of presentation."""

import base64
import datetime
import hashlib
import io
import os
import platform
import re
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from reportgen.core import limits
from reportgen.core.errors import InputError, Problems
from reportgen.planner.files import NamedFile, computed_from, fingerprinted
from reportgen.schema.document import Document
from reportgen.schema.records import Audit, Chapter, Input, Layout, Provenance
from reportgen.schema.results import DISTRIBUTION

_ALWAYS = (
    DISTRIBUTION,
    "numpy",
    "pandas",
    "scipy",
    "scikit-learn",
    "jinja2",
    "markdown-it-py",
    "matplotlib",
    "weasyprint",
)
_LOGO_TYPES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".svg": "svg+xml"}
_PICTURE_IN_SVG = re.compile(rb"(?:(?<=data:image/jpeg;base64,)|(?<=data:image/jpg;base64,))[^\"')]+")


def computed_inputs(document: Document, data_in_memory: bool, models_in_memory: Collection[str]) -> list[Input]:
    """What the numbers depend on, with pins checked."""
    replaced = ["data"] if data_in_memory else []
    replaced += [f"model {name}" for name in models_in_memory]
    replaced += [file.role for file in computed_from(document.spec) if file.path in map(Path, document.frames)]
    problems = Problems()
    if data_in_memory and document.spec.data.sha256:
        problems.add("a DataFrame cannot match a sha256. Remove the pin, or use the file.", ("data", "sha256"))
    inputs = fingerprinted(
        document, [file for file in computed_from(document.spec) if file.role not in replaced], problems
    )
    problems.raise_any()
    return [*(Input(role=role, path="(in memory)", sha256=None) for role in replaced), *inputs]


def named_files(document: Document) -> list[NamedFile]:
    """Every file and folder that the spec names."""
    return [*computed_from(document.spec), *_other_files(document)]


def approved_reports(document: Document) -> list[Path]:
    """Those that the `baseline` checks name, whether or not they exist yet."""
    return [document.folder / path for check in document.spec.checks for path in check.reports()]


def _other_files(document: Document) -> list[NamedFile]:
    spec, files = document.spec, []
    if spec.report.logo:
        files.append(NamedFile("logo", Path(spec.report.logo), ("report", "logo")))
    if spec.report.templates:
        files.append(NamedFile("templates", Path(spec.report.templates), ("report", "templates")))
    for position, section in enumerate(spec.audit.sections):
        if section.path:
            files.append(NamedFile("section", Path(section.path), ("audit", "sections", position, "path")))
    for position, check in enumerate(spec.checks):
        # An absent baseline is a check that cannot run, not a fault in the spec.
        for path in check.reports():
            if (document.folder / path).is_file():
                files.append(NamedFile("baseline", Path(path), ("checks", position, "path")))
    return files


def provenance_of(document: Document, computed: list[Input]) -> Provenance:
    problems = Problems()
    spec_file = Input(role="spec", path=document.name, sha256=hashlib.sha256(document.source.content).hexdigest())
    others = fingerprinted(document, _other_files(document), problems)
    problems.raise_any()
    if document.source.path and all(file.sha256 for file in computed):
        command = rebuild_command(document.name)
    else:
        has_samples = any(file.role.startswith("sample ") and not file.sha256 for file in computed)
        command = f"reportgen.build(spec, data=..., {'samples=..., ' if has_samples else ''}models=...)"
    return Provenance(
        inputs=[spec_file, *computed, *others],
        platform=f"{platform.system()} {platform.machine()}",
        seed=document.spec.seed,
        command=command,
        spec=_text_with_relative_paths(document),
    )


def rebuild_command(spec_name: str) -> str:
    return f"reportgen build {shlex.quote(spec_name)}"


def _text_with_relative_paths(document: Document) -> str:
    text = document.source.content.decode("utf-8")
    paths = [str(file.path) for file in named_files(document)]
    paths += [path for check in document.spec.checks for path in check.reports()]
    for path in sorted(paths, key=len, reverse=True):
        if Path(path).is_absolute():
            text = text.replace(path, document.relative(path))
    return text


_version = cache(metadata.version)  # each call parses the package's whole description


def package_versions(also: Iterable[str] = ()) -> dict[str, str]:
    """Of Python, of what every report depends on, and of `also`, as far as they are installed."""
    versions = {"python": platform.python_version()}
    for name in dict.fromkeys([*_ALWAYS, *sorted(also)]):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = _version(name)
    return versions


def audit_of(document: Document) -> Audit:
    """The spec's `audit`, with its date settled and its sections read from their files."""
    audit = document.spec.audit
    date, epoch = audit.date, os.environ.get("SOURCE_DATE_EPOCH")
    if date is None and epoch:
        try:
            date = datetime.datetime.fromtimestamp(int(epoch), datetime.UTC).date()
        except (ValueError, OverflowError, OSError) as error:
            raise InputError(f"SOURCE_DATE_EPOCH must be seconds since 1970, not '{epoch}'.") from error
    sections = [_chapter(document, position) for position in range(len(audit.sections))]
    return Audit.model_validate(audit.model_dump() | {"date": date, "sections": sections})


def _chapter(document: Document, position: int) -> Chapter:
    section, key = document.spec.audit.sections[position], ("audit", "sections", position, "path")
    if section.path is None:
        return Chapter(title=section.title, text=section.text or "")
    path = document.folder / section.path
    if path.stat().st_size > limits.SECTION_BYTES:
        raise InputError(f"the file is past the limit of {limits.SECTION_BYTES:,} bytes.", key)
    try:
        return Chapter(title=section.title, text=path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError("this must be a file of Markdown text, saved as UTF-8.", key) from error


def layout_of(document: Document) -> Layout:
    """The spec's choices for the page, with the logo embedded."""
    report, logo = document.spec.report, None
    if report.logo:
        path = document.folder / report.logo
        if path.suffix.lower() not in _LOGO_TYPES or not path.is_file():
            raise InputError("the logo must be a .png, .jpg or .svg file.", ("report", "logo"))
        if path.stat().st_size > limits.LOGO_BYTES:
            raise InputError(f"the logo is past the limit of {limits.LOGO_BYTES:,} bytes.", ("report", "logo"))
        kind, content = _LOGO_TYPES[path.suffix.lower()], path.read_bytes()
        is_svg = kind == "svg+xml"
        try:
            content = _PICTURE_IN_SVG.sub(_encoded_without_cmyk, content) if is_svg else _without_cmyk(content)
        except (OSError, ValueError) as error:
            raise InputError("the logo cannot be read as a picture.", ("report", "logo")) from error
        logo = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return Layout(top=report.top, paper=report.paper, logo=logo)


def _without_cmyk(picture: bytes) -> bytes:
    """The PDF declares sRGB, and PDF/A then forbids a picture in printers' colours."""
    from PIL import Image, ImageCms

    try:
        with Image.open(io.BytesIO(picture)) as image:
            if image.mode != "CMYK":
                return picture
            converted, profile = image.convert("RGB"), image.info.get("icc_profile")
            if profile:
                srgb = ImageCms.createProfile("sRGB")
                converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or converted
            file = io.BytesIO()
            converted.save(file, "JPEG", quality=95, subsampling=0, exif=image.getexif())
    except (Image.DecompressionBombError, ImageCms.PyCMSError) as error:
        raise ValueError(error) from error
    return file.getvalue()


def _encoded_without_cmyk(match: re.Match[bytes]) -> bytes:
    return base64.b64encode(_without_cmyk(base64.b64decode(re.sub(rb"&#\w+;", b"", match[0]))))
