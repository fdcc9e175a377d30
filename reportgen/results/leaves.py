"""Walks two records side by side, and finds the values that differ by more than their units allow."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

from reportgen.results.base import Record, Unit
from reportgen.results.bounds import rounding_error
from reportgen.results.report import Results

_NAMING_FIELDS = ("model", "instance", "name", "compare", "check", "code", "label", "feature")
_FLOAT64_ROUNDING = 1e-12
_PRINTED_DIGITS = 1e-3


@dataclass(frozen=True)
class Tolerance:
    absolute: float  # in the prediction's units
    relative: float

    @classmethod
    def of(cls, results: Results) -> "Tolerance":
        """What the rounding of these models can do to the numbers of this report."""
        return cls(
            absolute=max(results.usual_rounding(model.name) for model in results.models),
            relative=max(rounding_error(model.precision, 1) for model in results.models),
        )

    def allows(self, first: float, second: float, unit: Unit) -> bool:
        if unit is Unit.PREDICTION:
            return math.isclose(first, second, rel_tol=self.relative, abs_tol=self.absolute)
        if unit is Unit.UNITLESS:
            return math.isclose(first, second, rel_tol=self.relative, abs_tol=self.relative)
        if unit is Unit.QUOTED:
            return math.isclose(first, second, rel_tol=min(1_000 * self.relative, _PRINTED_DIGITS))
        if unit is Unit.FEATURE:
            return math.isclose(first, second, rel_tol=_FLOAT64_ROUNDING)
        return first == second


@dataclass(frozen=True)
class Leaf:
    """A value that differs."""

    path: str  # such as explanations[champion, A-1].baseline
    old: Any
    new: Any
    unit: Unit
    recorded: bool = True  # False for a field that the old file lacks


@dataclass(frozen=True)
class _Place:
    """Where the walk stands."""

    path: str = ""
    annotation: Any = None

    def field(self, name: str, annotation: Any) -> "_Place":
        return _Place(f"{self.path}.{name}".lstrip("."), annotation)

    def key(self, key: str) -> "_Place":
        return _Place(f"{self.path}.{key}", _annotation_of_key(self.annotation, key))

    def item(self, name: str | int) -> "_Place":
        return replace(self, path=f"{self.path}[{name}]")


def differing_leaves(old: Record, new: Record, tolerance: Tolerance) -> Iterator[Leaf]:
    return _walk(old, new, _Place(), tolerance)


def _walk(old: Any, new: Any, place: _Place, tolerance: Tolerance) -> Iterator[Leaf]:
    if isinstance(new, Record) and type(old) is type(new):
        yield from _walk_record(old, new, place, tolerance)
    elif isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**new, **old}:
            if key in old and key in new:
                yield from _walk(old[key], new[key], place.key(key), tolerance)
            else:
                yield Leaf(place.key(key).path, old.get(key), new.get(key), Unit.EXACT)
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        for position, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from _walk(before, after, place.item(_name(after) or position), tolerance)
    elif type(old) is not type(new) or old != new:
        unit = declared_unit(place.annotation) or Unit.EXACT
        if not _agree(old, new, unit, tolerance):
            yield Leaf(place.path, old, new, unit)


def _walk_record(old: Record, new: Record, place: _Place, tolerance: Tolerance) -> Iterator[Leaf]:
    # Most records are the same, and their JSON is much quicker to compare than their leaves.
    if place.path and old.model_dump_json() == new.model_dump_json():
        return
    for name, annotation in field_annotations(type(new)).items():
        inner = place.field(name, annotation)
        before, after = getattr(old, name), getattr(new, name)
        if name in old.model_fields_set:
            yield from _walk(before, after, inner, tolerance)
        elif before != after:
            yield Leaf(inner.path, before, after, Unit.EXACT, recorded=False)


def _agree(old: Any, new: Any, unit: Unit, tolerance: Tolerance) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        return tolerance.allows(old, new, unit)
    # To Python, True is equal to 1.
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def declared_unit(annotation: Any) -> Unit | None:
    """The unit in a field's annotation, however deep in lists, dicts and unions."""
    if isinstance(annotation, Unit):
        return annotation
    units = (declared_unit(argument) for argument in get_args(annotation))
    return next((unit for unit in units if unit is not None), None)


def _annotation_of_key(annotation: Any, key: str) -> Any:
    """A TypedDict gives each key its own, and may itself stand in a list, a dict or a union."""
    if is_typeddict(annotation):
        return field_annotations(annotation).get(key)
    if get_origin(annotation) is dict:
        return get_args(annotation)[1]
    inner = (_annotation_of_key(argument, key) for argument in get_args(annotation))
    return next((candidate for candidate in inner if candidate is not None), None)


@cache
def field_annotations(kind: type) -> dict[str, Any]:
    """Of a record or a TypedDict, with their units."""
    if issubclass(kind, Record):
        return {name: field.rebuild_annotation() for name, field in kind.model_fields.items()}
    return get_type_hints(kind, include_extras=True)


def _name(item: Any) -> str:
    if not isinstance(item, Record):
        return ""
    names = [getattr(item, field) for field in _NAMING_FIELDS if field in type(item).model_fields]
    return ", ".join(dict.fromkeys(str(name) for name in names if name))
