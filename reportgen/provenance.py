"""Stamps results with what they were built from, and with the spec's choices of presentation."""

import base64
import datetime
import hashlib
import io
import os
import platform
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from reportgen.core import limits
from reportgen.core.errors import InputError, Key, Problems
from reportgen.models.files import model_file, verified
from reportgen.schema.document import Document
from reportgen.schema.records import Audit, Chapter, Input, Layout, Provenance
from reportgen.schema.results import DISTRIBUTION

_COMPUTING = ("numpy", "pandas", "scipy", "scikit-learn")
_DRAWING = ("jinja2", "markdown-it-py", "matplotlib", "weasyprint")
_LOGO_TYPES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".svg": "svg+xml"}
_PICTURE_IN_SVG = re.compile(rb"(?:(?<=data:image/jpeg;base64,)|(?<=data:image/jpg;base64,))[^\"')]+")
_version = cache(metadata.version)  # each call parses the package's whole description


class NamedFile(NamedTuple):
    role: str
    path: Path  # as written: relative to the spec, or absolute
    key: Key
    pin: str | None = None


def named_files(document: Document) -> list[NamedFile]:
    """Every file and folder that the spec names."""
    return [*_computed_from(document), *_other_files(document)]


def _computed_from(document: Document) -> Iterator[NamedFile]:
    spec = document.spec
    if spec.data.path:
        yield NamedFile("data", Path(spec.data.path), ("data", "path"), spec.data.sha256)
    for name, model in spec.models.items():
        if path := model_file(model):
            yield NamedFile(f"model {name}", path, ("models", name, "path" if model.path else "callable"), model.sha256)
    for role, selector, key in spec.selectors():
        if selector.path:
            yield NamedFile(role, Path(selector.path), (*key, "path"))


def _other_files(document: Document) -> Iterator[NamedFile]:
    spec = document.spec
    for role in ("logo", "templates"):
        if path := getattr(spec.report, role):
            yield NamedFile(role, Path(path), ("report", role))
    for position, section in enumerate(spec.audit.sections):
        if section.path:
            yield NamedFile("section", Path(section.path), ("audit", "sections", position, "path"))
    for position, check in enumerate(spec.checks):
        # An absent baseline is a check that cannot run, not a fault in the spec.
        for path in check.reports():
            if (document.folder / path).is_file():
                yield NamedFile("baseline", Path(path), ("checks", position, "path"))


def approved_reports(document: Document) -> dict[Path, str]:
    """Those that the `baseline` checks name, whether or not they exist yet, with what a message calls them."""
    return {document.folder / path: "the approved report" for check in document.spec.checks for path in check.reports()}


def _fingerprinted(document: Document, files: Iterable[NamedFile], problems: Problems) -> list[Input]:
    """Each file's SHA-256, checked against its pin. Any fault is raised with those already in `problems`."""
    inputs = []
    for role, path, key, pin in files:
        with problems.at(*key):
            digest = verified(document.folder, path, pin, key[:-1])
            inputs.append(Input(role=role, path=document.relative(path), sha256=digest))
    problems.raise_any()
    return list(dict.fromkeys(inputs))


def computed_inputs(document: Document, data_in_memory: bool, models_in_memory: Collection[str]) -> list[Input]:
    """What the numbers depend on, with pins checked."""
    files, problems = list(_computed_from(document)), Problems()
    replaced = ["data"] if data_in_memory else []
    replaced += [f"model {name}" for name in models_in_memory]
    replaced += [file.role for file in files if file.path in map(Path, document.frames)]
    if data_in_memory and document.spec.data.sha256:
        problems.add("a DataFrame cannot match a sha256. Remove the pin, or use the file.", ("data", "sha256"))
    inputs = _fingerprinted(document, [file for file in files if file.role not in replaced], problems)
    return [*(Input(role=role, path="(in memory)", sha256=None) for role in replaced), *inputs]


def spec_input(document: Document) -> Input:
    return Input(role="spec", path=document.name, sha256=hashlib.sha256(document.source.content).hexdigest())


def provenance_of(document: Document, computed: list[Input]) -> Provenance:
    if document.source.path and all(file.sha256 for file in computed):
        command = rebuild_command(document.name)
    else:
        has_samples = any(file.role.startswith("sample ") and not file.sha256 for file in computed)
        command = f"reportgen.build(spec, data=..., {'samples=..., ' if has_samples else ''}models=...)"
    return Provenance(
        inputs=[spec_input(document), *computed, *_fingerprinted(document, _other_files(document), Problems())],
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


def package_versions(also: Iterable[str] = ()) -> dict[str, str]:
    """Of Python, of what every report depends on, and of `also`, as far as they are installed."""
    versions = {"python": platform.python_version()}
    for name in dict.fromkeys([DISTRIBUTION, *_COMPUTING, *_DRAWING, *sorted(also)]):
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
    report = document.spec.report
    logo = _embedded_logo(document.folder / report.logo) if report.logo else None
    return Layout(top=report.top, paper=report.paper, logo=logo)


def _embedded_logo(path: Path) -> str:
    kind, key = _LOGO_TYPES.get(path.suffix.lower()), ("report", "logo")
    if not kind or not path.is_file():
        raise InputError("the logo must be a .png, .jpg or .svg file.", key)
    if path.stat().st_size > limits.LOGO_BYTES:
        raise InputError(f"the logo is past the limit of {limits.LOGO_BYTES:,} bytes.", key)
    content = path.read_bytes()
    try:
        content = _PICTURE_IN_SVG.sub(_encoded_without_cmyk, content) if kind == "svg+xml" else _without_cmyk(content)
    except (OSError, ValueError) as error:
        raise InputError("the logo cannot be read as a picture.", key) from error
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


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
