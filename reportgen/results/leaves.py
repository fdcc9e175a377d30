"""Walks two records side by side, and finds the values that differ by more than their units allow."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args, get_type_hints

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
            absolute=max(results.rounding(explanation) for explanation in results.explanations),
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


def differing_leaves(old: Record, new: Record, tolerance: Tolerance) -> Iterator[Leaf]:
    return _walk(old, new, type(new), "", tolerance)


def _walk(old: Any, new: Any, annotation: Any, path: str, tolerance: Tolerance) -> Iterator[Leaf]:
    if isinstance(new, Record) and type(old) is type(new):
        for name, field in type(new).model_fields.items():
            inner = f"{path}.{name}".lstrip(".")
            before, after = getattr(old, name), getattr(new, name)
            if name in old.model_fields_set:
                yield from _walk(before, after, field.rebuild_annotation(), inner, tolerance)
            elif before != after:
                yield Leaf(inner, before, after, Unit.EXACT, recorded=False)
    elif isinstance(old, Mapping) and isinstance(new, Mapping):
        typed_keys = _typed_keys(annotation)
        for key in {**new, **old}:
            if key in old and key in new:
                yield from _walk(old[key], new[key], typed_keys.get(key, annotation), f"{path}.{key}", tolerance)
            else:
                yield Leaf(f"{path}.{key}", old.get(key), new.get(key), Unit.EXACT)
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        for position, (before, after) in enumerate(zip(old, new, strict=True)):
            if before != after or isinstance(after, Record | list | tuple | bool) or isinstance(before, bool):
                yield from _walk(before, after, annotation, f"{path}[{_name(after) or position}]", tolerance)
    else:
        unit = declared_unit(annotation) or Unit.EXACT
        if not _agree(old, new, unit, tolerance):
            yield Leaf(path, old, new, unit)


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


def _typed_keys(annotation: Any) -> dict[str, Any]:
    return _hints(annotation) if is_typeddict(annotation) else {}


@cache
def _hints(typed_dict: type) -> dict[str, Any]:
    return get_type_hints(typed_dict, include_extras=True)


def _name(item: Any) -> str:
    if not isinstance(item, Record):
        return ""
    names = [getattr(item, field) for field in _NAMING_FIELDS if field in type(item).model_fields]
    return ", ".join(dict.fromkeys(str(name) for name in names if name))
