"""A spec with its source: validated, and with each error in the words of the spec and placed at its line."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from reportgen.core import limits
from reportgen.core.errors import InputError, Key, Problems, SpecError, suggest
from reportgen.schema import yaml_tree
from reportgen.schema.fields import Selector, SpecSection
from reportgen.schema.spec import Spec

_MOST_ERRORS = 100
_TAGS = {"comparisons": "compare", "checks": "check"}
_EXPECTED = {
    **dict.fromkeys(["model_type", "model_attributes_type", "dict_type"], "keys and values, such as {key: value}"),
    **dict.fromkeys(["list_type", "tuple_type"], "a list, such as [a, b]"),
    "string_type": "text (quote it if it holds a colon or starts with a bracket)",
    "string_pattern_mismatch": "64 hexadecimal digits",
    "float_parsing": "a number with a decimal point and no unit",
    "int_parsing": "a whole number",
    "bool_parsing": "true or false",
    "date_from_datetime_parsing": "a date as YYYY-MM-DD",
}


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
    problems = Problems()
    if isinstance(spec, Mapping):
        try:
            plain = json.loads(json.dumps(dict(spec), default=str))
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"The spec must hold plain keys and values: {error}.") from error
        source = Source(None, yaml.safe_dump(plain, sort_keys=False, allow_unicode=True).encode())
        return _validate(spec, source, given_models, problems)
    path = Path(spec)
    try:
        with path.open("rb") as file:
            source = Source(path, file.read(limits.SPEC_BYTES + 1))
    except OSError as error:
        raise InputError(f"Cannot read the spec {path}: {error.strerror}.") from error
    if len(source.content) > limits.SPEC_BYTES:
        raise InputError(f"{path} is past the spec size limit of {limits.SPEC_BYTES:,} bytes.")
    with source.locating():
        try:
            content = yaml_tree.read(source.content.decode("utf-8-sig"), source.lines, problems)
        except UnicodeDecodeError as error:
            line = source.content.count(b"\n", 0, error.start) + 1
            raise yaml_tree.LineError("the spec is not UTF-8 text; save it as UTF-8", line) from error
    return _validate(content, source, given_models, problems)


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
            problems.errors += map(_explain, error.errors()[:_MOST_ERRORS])
        problems.raise_any()
    return Document(spec, source)


def _explain(details: ErrorDetails) -> InputError:
    location, kind = details["loc"], details["type"]
    given, context = details["input"], details.get("ctx", {})
    # Pydantic puts the kind of a comparison or check into the location, where the spec has no such key.
    key: Key = (*location[:2], *location[3:]) if location and location[0] in _TAGS else location
    if kind == "extra_forbidden":
        message = f"unknown key '{key[-1]}'.{suggest(str(key[-1]), _keys_at(location[:-1]))}"
    elif kind == "missing":
        message = "this key is required" if isinstance(key[-1], str) else "this list is too short"
    elif kind == "union_tag_not_found":
        message = f"the key '{_TAGS[str(key[0])]}' is required"
    elif kind in ("literal_error", "union_tag_invalid"):
        value = str(context.get("tag", given))
        choices = re.findall(r"'(.+?)'", context.get("expected_tags") or context["expected"])
        message = f"unknown value '{value}'.{suggest(value, choices)}"
    elif kind == "value_error":
        message = str(context["error"])
    elif kind == "too_long":
        message = f"{context['actual_length']:,} items are past the limit of {context['max_length']:,}"
    elif kind == "too_short":
        message = f"give at least {context['min_length']}"
    elif kind == "less_than_equal":
        message = f"{given} is past the limit of {context['le']:,}"
    else:
        wanted = _EXPECTED.get(kind) or details["msg"].removeprefix("Input should be ")
        message = f"expected {wanted}" + (f", not '{given[:80]}'" if isinstance(given, str) else "")
    return InputError(message, key)


def _keys_at(location: Key) -> list[str]:
    """The keys of the section at a validation error's location."""
    sections: list[type[SpecSection]] = [Spec]
    named_entry = False
    for part in location:
        if named_entry or isinstance(part, int):
            named_entry = False
        elif len(sections) > 1:
            tag = _TAGS[str(location[0])]
            sections = [section for section in sections if part in get_args(section.model_fields[tag].annotation)]
        else:
            annotation = sections[0].model_fields[part].annotation
            sections = _sections_in(annotation)
            named_entry = get_origin(annotation) is dict  # so the next part is a name of the user's choosing
    return [field.alias or name for name, field in sections[0].model_fields.items()]


def _sections_in(annotation: Any) -> list[type[SpecSection]]:
    if isinstance(annotation, type) and issubclass(annotation, SpecSection):
        return [annotation]
    return [section for argument in get_args(annotation) for section in _sections_in(argument)]
