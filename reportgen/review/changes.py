"""A change between two reports, and the tolerances that decide whether a number moved."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, singledispatch
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

from reportgen.core.numbers import listing, told_apart
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Comparison, Record, Unit, Value, rounding_error
from reportgen.schema.explanations import DEFAULT_REFERENCE
from reportgen.schema.records import InstanceRecord
from reportgen.schema.results import Results

_NAMING_FIELDS = ("model", "instance", "name", "compare", "check", "code", "label", "feature")
_FLOAT64_ROUNDING = 1e-12
_PRINTED_DIGITS = 1e-3

# A diff makes hundreds of comparisons, so the usual 2 standard errors would raise false alarms.
NOISE_ERRORS = 4.0
TABLE_SECTION = "Whole table"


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


@dataclass(frozen=True)
class Change:
    section: str
    text: str
    # A detail is listed only beside a difference. A cause, such as another input, is no difference in itself, and
    # neither is context, which says what stayed the same.
    role: Literal["difference", "detail", "cause", "context"] = "difference"
    headline: bool = False  # it may stand in the first lines, which say whether to worry

    @property
    def counts(self) -> bool:
        return self.role in ("difference", "detail")


def value_text(value: Value) -> str:
    if value is None:
        return "missing"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def move_text(before: float, after: float, *, signed: bool = False) -> str:
    return " → ".join(told_apart(before, after, signed=signed))


def share_move(before: float, after: float) -> str:
    """In per cent, with enough decimals to differ."""
    if before == after:
        return f"stays at {after:.1%}"
    decimals = next((places for places in range(1, 9) if f"{before:.{places}%}" != f"{after:.{places}%}"), 9)
    return f"{before:.{decimals}%} → {after:.{decimals}%}"


@dataclass(frozen=True)
class ReportPair:
    old: Results
    new: Results
    tolerance: float = 0.0  # changes up to this size are ignored
    only_models: list[str] | None = None
    # Where the reports lie, for the files that a build may write beside one.
    old_folder: Path | None = None
    new_folder: Path | None = None

    @cached_property
    def say(self) -> Phrasing:
        return Phrasing(self.new)

    @cached_property
    def models(self) -> list[str]:
        """Those to compare."""
        return [name for name in self.only_models or self.new.model_named if name in self.old.model_named]

    @property
    def same_scale(self) -> bool:
        return self.old.output.scale == self.new.output.scale

    @property
    def same_draws(self) -> bool:
        """Whether both builds drew the same random rows, so that an estimate without an error can be compared."""
        old, new = self.old, self.new
        same_data = old.data.rows == new.data.rows and old.features == new.features
        same_reference = old.references[DEFAULT_REFERENCE].background == new.references[DEFAULT_REFERENCE].background
        return old.provenance.seed == new.provenance.seed and same_data and same_reference

    @property
    def scale_suffix(self) -> str:
        return f", in {self.say.quantity}" if self.say.in_log_odds else ""

    @cached_property
    def rounding(self) -> Tolerance:
        old, new = Tolerance.of(self.old), Tolerance.of(self.new)
        return Tolerance(max(old.absolute, new.absolute), max(old.relative, new.relative))

    @cached_property
    def instances(self) -> list[tuple[InstanceRecord, InstanceRecord]]:
        """Matched by id, or else by row. A name only tells apart several versions of one row."""
        pairs = []
        unmatched_old, unmatched_new = list(self.old.instances), list(self.new.instances)
        for same_name in (True, False):
            for before in list(unmatched_old):
                for after in unmatched_new:
                    if _identity(after) == _identity(before) and (after.name == before.name or not same_name):
                        pairs.append((before, after))
                        unmatched_old.remove(before)
                        unmatched_new.remove(after)
                        break
        return pairs

    def level_move(self, before: float, after: float) -> str:
        """From one stored prediction to another, as the pages show them."""
        return move_text(self.say.scale.shown(before), self.say.scale.shown(after))

    def contribution_move(self, before: float, after: float) -> str:
        if self.say.in_factors:
            return "× " + self.level_move(before, after).replace("→", "→ ×")
        return move_text(before, after, signed=True)

    def subject(self, model: str, instance: str) -> str:
        return instance if model == self.new.models[0].name else f"{instance} ({self.say.model(model)})"

    def field_changes(self, old: Comparison, new: Comparison) -> Iterator[Change]:
        """One change that lists the numbers which moved by more than their rounding and the tolerance."""
        moves = []
        for leaf in differing_leaves(old, new, self.rounding):
            if not leaf.recorded or leaf.unit is Unit.WORDING or leaf.path == "text":
                continue
            if isinstance(leaf.old, float) and isinstance(leaf.new, float):
                if abs(leaf.new - leaf.old) > self.tolerance:
                    moves.append(f"{leaf.path} {move_text(leaf.old, leaf.new)}")
            else:
                moves.append(f"{leaf.path} changed")
        if moves:
            yield Change("Comparisons", f"{self.comparison_name(new)}: {listing(moves, 3)}")

    def comparison_name(self, comparison: Comparison) -> str:
        return ", ".join([comparison.title or comparison.compare, *self.say.subject(comparison)])


def _identity(instance: InstanceRecord) -> object:
    if instance.row is None:
        return instance.name
    return instance.id or (instance.path, instance.row), tuple(instance.changed)


@singledispatch
def comparison_differences(result: Comparison, old: Comparison, pair: ReportPair) -> Iterator[Change]:
    """By default, every field that moved by more than its unit allows."""
    return pair.field_changes(old, result)
