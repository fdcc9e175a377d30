"""Every float declares its unit, and a walk over two records allows each only what that unit does."""

from typing import Annotated, Any, get_args, get_origin

import pytest
from typing_extensions import TypedDict, is_typeddict

from reportgen.review.quantities import Tolerance, differing, field_annotations
from reportgen.schema.base import Exact, FeatureValue, Prediction, Quoted, Record, Unit, Unitless
from reportgen.schema.results import AnyComparison, Results


def without_unit(annotation, name, seen):
    """The fields at or below an annotation that can hold a float, and declare no unit."""
    arguments = get_args(annotation)
    if annotation in (float, Any, dict, list):
        return [name]
    if is_typeddict(annotation) or (isinstance(annotation, type) and issubclass(annotation, Record)):
        if annotation in seen:
            return []
        seen.add(annotation)
        fields = field_annotations(annotation).items()
        return [bare for key, inner in fields for bare in without_unit(inner, f"{annotation.__name__}.{key}", seen)]
    if get_origin(annotation) is Annotated and any(isinstance(argument, Unit) for argument in arguments):
        return []
    return [bare for argument in arguments for bare in without_unit(argument, name, seen)]


def test_every_float_in_the_results_declares_its_unit():
    seen = set()
    assert without_unit(Results, "", seen) == []
    assert set(get_args(AnyComparison)) <= seen
    assert {"Metrics", "CurveGap", "Violation"} <= {kind.__name__ for kind in seen}


class Careless(TypedDict):
    share: Unitless
    ratios: list[float] | None


class Sloppy(Record):
    size: float
    anything: dict[str, Any]
    numbers: list[Careless]


def test_a_float_without_a_unit_is_noticed():
    assert without_unit(Sloppy, "", set()) == ["Sloppy.size", "Sloppy.anything", "Careless.ratios"]


class Scores(TypedDict):
    error: Prediction
    share: Unitless


class Sample(Record):
    prediction: Prediction = 1000.0
    share: Unitless = 0.5
    value: FeatureValue = 2.5
    cutoff: Exact = 0.5
    slopes: dict[str, Quoted] = {"a": 2.0}
    scores: dict[str, list[Scores]] | None = {"a": [{"error": 0.0, "share": 0.0}]}


def paths(old, new):
    first, second = (Sample(**Sample().model_dump() | fields) for fields in (old, new))
    return [quantity.path for quantity, _ in differing(first, second, Tolerance(absolute=1.0, relative=1e-7))]


@pytest.mark.parametrize(
    ("field", "within", "beyond", "path"),
    [
        ("prediction", 1000.9, 1001.1, "prediction"),
        ("share", 0.5 + 0.9e-7, 0.5 + 1.1e-7, "share"),
        ("value", 2.5 + 1e-12, 2.5 + 1e-11, "value"),
        ("cutoff", 0.5, 0.5 + 1e-15, "cutoff"),
        ("slopes", {"a": 2.00019}, {"a": 2.00021}, "slopes.a"),
        ("scores", {"a": [{"error": 0.9, "share": 0}]}, {"a": [{"error": 0, "share": 0.9}]}, "scores.a[0].share"),
    ],
)
def test_each_unit_has_its_own_tolerance(field, within, beyond, path):
    assert paths({}, {field: within}) == []
    assert paths({}, {field: beyond}) == [path]


def test_true_is_not_one_but_one_is_one_point_zero():
    assert paths({"value": 1}, {"value": True}) == ["value"]
    assert paths({"value": 1}, {"value": 1.0}) == []
