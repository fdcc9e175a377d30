"""A spec with its source: validated, and with each error placed at its line."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from reportgen.core import limits
from reportgen.core.errors import InputError, Key, Problems, SpecError
from reportgen.schema import yaml_tree
from reportgen.schema.fields import Selector
from reportgen.schema.messages import explain
from reportgen.schema.spec import Spec


@dataclass(frozen=True)
class Source:
    """A spec's text, before validation."""

    path: Path | None
    content: bytes = b""
    lines: dict[Key, int] = field(default_factory=dict)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Put the file, line and key before the message of any input error from the block."""
        try:
            yield
        except SpecError as error:
            located = {self._describe(problem): problem for problem in sorted(error.problems, key=self._line)}
            for text, problem in located.items():
                problem.message = text
            raise SpecError(located.values()) from None
        except InputError as error:
            error.message, error.key = self._describe(error), ()
            raise

    def _line(self, problem: InputError) -> int:
        if isinstance(problem, yaml_tree.LineError):
            return problem.line
        prefixes = (problem.key[:length] for length in range(len(problem.key), 0, -1))
        return next((self.lines[prefix] for prefix in prefixes if prefix in self.lines), 1)

    def _describe(self, problem: InputError) -> str:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem.key).lstrip(".")
        has_line = bool(key) or isinstance(problem, yaml_tree.LineError)
        place = f"{self.path}:{self._line(problem)}" if self.path and has_line else ""
        return ": ".join(part for part in (place, key, problem.message) if part)


@dataclass(frozen=True)
class Document:
    spec: Spec
    source: Source
    frames: Mapping[str, Any] = field(default_factory=dict)  # samples in memory, by what stands for their path
    working_folder: Path = Path()

    @property
    def folder(self) -> Path:
        return self.working_folder / self.source.path.parent if self.source.path else self.working_folder

    def with_samples(self, frames: Mapping[str, Any]) -> "Document":
        """Each DataFrame is the whole sample of its name, in place of the spec's or after those."""
        paths = {name: f"{name} (in memory)" for name in frames}
        samples = self.spec.samples | {name: Selector(path=path) for name, path in paths.items()}
        spec = self.spec.model_copy(update={"samples": samples})
        return replace(self, spec=spec, frames={paths[name]: frame for name, frame in frames.items()})

    @property
    def name(self) -> str:
        return self.source.path.name if self.source.path else "spec.yaml"

    @property
    def templates(self) -> Path | None:
        return self.folder / self.spec.report.templates if self.spec.report.templates else None

    def relative(self, path: str | Path) -> str:
        """A path from the spec as the report shows it: never absolute."""
        return Path(os.path.relpath(path, self.folder) if Path(path).is_absolute() else path).as_posix()


def load(spec: str | os.PathLike[str] | Mapping[str, Any], given_models: Sequence[str] = ()) -> Document:
    """A spec may leave its `models` out where they are given in memory."""
    if isinstance(spec, Mapping):
        return _validate(spec, Source(None, _as_yaml(spec)), given_models, Problems())
    path = Path(spec)
    source = Source(path, _read(path))
    problems = Problems()
    with source.locating():
        content = yaml_tree.read(_decode(source.content), source.lines, problems)
    return _validate(content, source, given_models, problems)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limits.SPEC_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the spec {path}: {error.strerror}.") from error
    if len(content) > limits.SPEC_BYTES:
        raise InputError(f"{path} is past the spec size limit of {limits.SPEC_BYTES:,} bytes.")
    return content


def _decode(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise yaml_tree.LineError("the spec is not UTF-8 text; save it as UTF-8", line) from error


def _as_yaml(spec: Mapping[str, Any]) -> bytes:
    try:
        content = json.loads(json.dumps(dict(spec), default=str))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The spec must hold plain keys and values: {error}.") from error
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True).encode()


def _without_empty_keys(value: Any, key: Key) -> Any:
    """A section left empty counts as not given. Under the keys where null is a value, it stays."""
    if len(key) > 2 and key[2] in ("params", "set", "values") and key[0] in ("models", "instances"):
        return value
    if isinstance(value, list):
        return [_without_empty_keys(item, (*key, index)) for index, item in enumerate(value)]
    if not isinstance(value, Mapping):
        return value
    if key in (("models",), ("features",)) or key[-1:] == ("references",):
        return {name: _without_empty_keys({} if item is None else item, (*key, name)) for name, item in value.items()}
    return {name: _without_empty_keys(item, (*key, name)) for name, item in value.items() if item is not None}


def _validate(content: Any, source: Source, given_models: Sequence[str], problems: Problems) -> Document:
    with source.locating():
        if not isinstance(content, Mapping):
            raise yaml_tree.LineError("a spec is a mapping with the keys data, models and instances", 1)
        try:
            defaults: dict[str, Any] = {"models": {name: {} for name in given_models}} if given_models else {}
            spec = Spec.model_validate(defaults | _without_empty_keys(content, ()))
        except ValidationError as error:
            problems.errors += explain(error)
        problems.raise_any()
    return Document(spec, source)
