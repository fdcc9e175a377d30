"""Results as named quantities, and the one walk that finds those which differ between two reports.

Nothing here knows a kind of result. Units come from the fields' annotations, an item's name from its naming fields, and
a standard error from the interval that stands beside a figure.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

from reportgen.schema.base import ERRORS_IN_INTERVAL, Comparison, Record, Unit, rounding_error
from reportgen.schema.results import Results

_NAMING_FIELDS = (
    *("model", "instance", "name", "check", "code", "output", "reference", "column", "by", "sample", "period"),
    *("segment", "group", "grade", "feature", "metric"),
)
_GRID_FIELDS = ("grid", "at")  # the lists beside one of these hold a value for each of its points

_FLOAT64_ROUNDING = 1e-12
_PRINTED_DIGITS = 1e-3

ItemName = tuple[tuple[str, str], ...]  # of an item: its naming fields, each with its text


class Step(NamedTuple):
    """One step into the results: to a field, or else to an item of a list or a mapping."""

    field: str = ""
    name: ItemName = ()

    def __str__(self) -> str:
        if self.field or self.name[0][0] == "entry":
            return f".{self.field or self.name[0][1]}"
        return f"[{', '.join(dict.fromkeys(text for _, text in self.name))}]"


@dataclass(frozen=True)
class Quantity:
    key: tuple[Step, ...]
    value: Any  # None where a report lacks it
    error: float | None = None  # its standard error, if it declares one
    recorded: bool = True  # False for a field that the file lacks, whose value is then the default
    annotation: Any = None
    grids: tuple[Sequence[Any], ...] = ()  # that name the items of a list, and of the lists within it

    @property
    def unit(self) -> Unit:
        return declared_unit(self.annotation) or Unit.EXACT

    @property
    def path(self) -> str:
        """Such as explanations[champion, A-1, default].baseline."""
        return "".join(map(str, self.key)).lstrip(".")

    @property
    def fields(self) -> str:
        """The path without its items, such as explanations.baseline."""
        return ".".join(step.field for step in self.key if step.field)


@dataclass(frozen=True)
class Tolerance:
    absolute: float  # in the prediction's units
    relative: float

    @classmethod
    def of(cls, *reports: Results) -> "Tolerance":
        """What the rounding of their models can do to the numbers of these reports."""
        models = [(results, model) for results in reports for model in results.models]
        absolute = max(results.usual_rounding(model.name) for results, model in models)
        return cls(absolute, relative=max(rounding_error(model.precision, 1) for _, model in models))

    def allows(self, first: Any, second: Any, unit: Unit) -> bool:
        if not (isinstance(first, float) and isinstance(second, float)):
            # To Python, True is equal to 1.
            return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)
        relative, absolute = {
            Unit.PREDICTION: (self.relative, self.absolute),
            Unit.UNITLESS: (self.relative, self.relative),
            Unit.QUOTED: (min(1_000 * self.relative, _PRINTED_DIGITS), 0),
            Unit.FEATURE: (_FLOAT64_ROUNDING, 0),
        }.get(unit, (0, 0))
        return math.isclose(first, second, rel_tol=relative, abs_tol=absolute)


def differing(old: Record, new: Record, tolerance: Tolerance) -> Iterator[tuple[Quantity, Quantity]]:
    """Every quantity that differs by more than rounding. What only one side has is given whole."""
    return _walk(Quantity((), old), Quantity((), new), tolerance)


def _walk(old: Quantity, new: Quantity, tolerance: Tolerance) -> Iterator[tuple[Quantity, Quantity]]:
    before, after = old.value, new.value
    if not old.recorded:
        if before != after:
            yield old, new
        return
    if isinstance(after, Record) and type(before) is type(after):
        # Most records are the same, and their JSON is much quicker to compare than their quantities.
        if new.key and before.model_dump_json() == after.model_dump_json():
            return
        earlier, later = _fields(old), _fields(new)
    elif isinstance(before, Mapping) and isinstance(after, Mapping):
        earlier, later = _entries(old), _entries(new)
    elif isinstance(before, list | tuple) and isinstance(after, list | tuple):
        naming = _naming_fields(before, after)
        earlier, later = _items(old, naming), _items(new, naming)
        if earlier.keys() == later.keys() and list(earlier) != list(later):
            key = (*new.key, Step("order"))
            yield Quantity(key, list(map(str, earlier))), Quantity(key, list(map(str, later)))
    else:
        if not tolerance.allows(before, after, new.unit):
            yield old, new
        return
    for step, either in (earlier | later).items():
        if step in earlier and step in later:
            yield from _walk(earlier[step], later[step], tolerance)
        else:
            lacking = replace(either, value=None)
            yield earlier.get(step, lacking), later.get(step, lacking)


def _fields(whole: Quantity) -> dict[Step, Quantity]:
    record: Record = whole.value
    own_grids = [getattr(record, name) for name in _GRID_FIELDS if isinstance(getattr(record, name, None), list)]
    grids, errors = tuple(getattr(record, "grids", own_grids)) or whole.grids, _standard_errors(record)
    key, parts = whole.key, {}
    for name, annotation in field_annotations(type(record)).items():
        step, is_recorded, own = Step(name), name in record.model_fields_set, () if name == "grids" else grids
        parts[step] = Quantity((*key, step), getattr(record, name), errors.get(name), is_recorded, annotation, own)
    return parts


def _entries(whole: Quantity) -> dict[Step, Quantity]:
    parts = {}
    for key, value in whole.value.items():
        step, annotation = Step(name=(("entry", key),)), _annotation_of_key(whole.annotation, key)
        parts[step] = replace(whole, key=(*whole.key, step), value=value, annotation=annotation)
    return parts


def _items(whole: Quantity, naming: Sequence[str]) -> dict[Step, Quantity]:
    items = whole.value
    on_grid = whole.grids and len(whole.grids[0]) == len(items) and not any(isinstance(item, Record) for item in items)
    grid, *inner = whole.grids if on_grid else [()]
    steps = named(items, naming, grid)
    return {step: replace(whole, key=(*whole.key, step), value=steps[step], grids=tuple(inner)) for step in steps}


def named(items: Sequence[Any], naming: Sequence[str] = _NAMING_FIELDS, grid: Sequence[Any] = ()) -> dict[Step, Any]:
    """By grid point, by name or else by position. Of items with one name, the later ones are numbered."""
    steps = {}
    seen: Counter[ItemName] = Counter()
    for position, item in enumerate(items):
        name = (("at", value_text(grid[position])),) if grid else _name(item, naming)
        steps[Step(name=(*name, ("position", str(seen[name]))) if seen[name] or not name else name)] = item
        seen[name] += 1
    return steps


def _naming_fields(*lists: Sequence[Any]) -> Sequence[str]:
    """The usual ones, and where those do not tell the items apart, every other text or value of a feature too."""
    records = [[item for item in items if isinstance(item, Record)] for items in lists]
    if all(len({_name(item, _NAMING_FIELDS) for item in items}) == len(items) for items in records):
        return _NAMING_FIELDS
    further = (
        name
        for items in records
        for item in items
        for name, annotation in field_annotations(type(item)).items()
        if (unit := declared_unit(annotation)) is Unit.FEATURE or (unit is None and _is_text(getattr(item, name)))
        if not isinstance(getattr(item, name), list | dict) and not isinstance(item, Comparison)
    )
    return list(dict.fromkeys([*_NAMING_FIELDS, *further]))


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, tuple) and all(isinstance(part, str) for part in value))


def _name(item: Any, naming: Sequence[str]) -> ItemName:
    if not isinstance(item, Record):
        return ()
    annotations = field_annotations(type(item))
    values = {name: getattr(item, name) for name in naming if name in annotations}
    if "name" in values and declared_unit(annotations["name"]) is None:
        return (("name", values["name"]),)
    if isinstance(pair := getattr(item, "features", None), tuple):
        values["features"] = pair
    name = [
        (field, value_text(part))
        for field, value in values.items()
        if value is not None and declared_unit(annotations[field]) is not Unit.WORDING
        for part in (value if isinstance(value, list | tuple) else [value])
    ]
    if isinstance(item, Comparison):
        name[:0] = [("identity", value_text(part)) for part in item.identity() if part]
    return tuple(name)


def value_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(value_text, value))
    return "none" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def _standard_errors(record: Record) -> dict[str, float]:
    """By field x: its x_error, or else from x_low and x_high, or the low and high that follow it.

    A curve takes its widest interval, since centring it spreads the error of one point to all.
    """
    units = {name: declared_unit(annotation) for name, annotation in field_annotations(type(record)).items()}
    errors: dict[str, float] = {}
    last_of_unit: dict[Unit | None, str] = {}
    for name, unit in units.items():
        stem, _, suffix = name.rpartition("_")
        if suffix == "low" and unit in (Unit.PREDICTION, Unit.UNITLESS):
            low, high = getattr(record, name), getattr(record, name.removesuffix("low") + "high", None)
            ends = zip(low, high or (), strict=False) if isinstance(low, list) else [(low, high)]
            widths = [top - bottom for bottom, top in ends if isinstance(bottom, float) and isinstance(top, float)]
            errors[stem or last_of_unit.get(unit, name)] = max(widths, default=0.0) / ERRORS_IN_INTERVAL
        last_of_unit[unit] = name
    declared = {name: getattr(record, f"{name}_error", None) for name in units}
    return errors | {name: error for name, error in declared.items() if isinstance(error, float)}


@cache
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
