"""The files that a spec names. Light to import, since an unchanged rebuild needs no more of the planner."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from reportgen.core.errors import Key, Problems
from reportgen.models.files import model_file, verified
from reportgen.schema.document import Document
from reportgen.schema.fields import Selector
from reportgen.schema.records import Input
from reportgen.schema.spec import Spec


@dataclass(frozen=True)
class NamedFile:
    role: str
    path: Path  # as written: relative to the spec, or absolute
    key: Key
    pin: str | None = None


def selectors(spec: Spec) -> Iterator[tuple[str, Selector, Key]]:
    """Every place where the spec selects rows, with what they are for."""
    for name, model in spec.models.items():
        if model.train:
            yield "training rows", model.train, ("models", name, "train")
    for position, instance in enumerate(spec.instances):
        yield "instances", instance, ("instances", position)
    yield from spec.reference_selectors()


def computed_from(spec: Spec) -> list[NamedFile]:
    """The files that the numbers depend on."""
    files = [NamedFile("data", Path(spec.data.path), ("data", "path"), spec.data.sha256)] if spec.data.path else []
    for name, model in spec.models.items():
        if path := model_file(model):
            key = ("models", name, "path" if model.path else "callable")
            files.append(NamedFile(f"model {name}", path, key, model.sha256))
    for role, selector, place in selectors(spec):
        if selector.path:
            files.append(NamedFile(role, Path(selector.path), (*place, "path")))
    return files


def fingerprinted(document: Document, files: list[NamedFile], problems: Problems) -> list[Input]:
    """Each file's SHA-256, checked against its pin."""
    inputs = []
    for file in files:
        with problems.at(*file.key):
            digest = verified(document.folder, file.path, file.pin, file.key[:-1])
            inputs.append(Input(role=file.role, path=document.relative(file.path), sha256=digest))
    return list(dict.fromkeys(inputs))
