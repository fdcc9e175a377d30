"""The base of every record, and the units that its fields declare. Docstrings of fields go into the JSON Schema."""

import math
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict

Value = bool | int | float | str | None
Kind = Literal["numeric", "whole", "date", "categorical", "boolean"]

ERRORS_IN_INTERVAL = 3.92  # standard errors from one end of a 95% interval to the other


class Unit(Enum):
    """What a field's values are measured in. `verify` and `diff` take their tolerances from it."""

    PREDICTION = "prediction"  # the model's rounding error applies, which grows with the size of its output
    UNITLESS = "unitless"  # shares and scores, whose rounding error does not
    FEATURE = "feature value"  # the data's own values, which no model's rounding excuses
    EXACT = "exact"  # settings, counts and names; the unit of any field that declares none
    QUOTED = "quoted"  # figures of any unit that a sentence quotes, which must agree to the digits printed
    WORDING = "wording"  # sentences, which another version may put otherwise


Prediction = Annotated[float, Unit.PREDICTION]
Unitless = Annotated[float, Unit.UNITLESS]
FeatureValue = Annotated[Value, Unit.FEATURE]
Exact = Annotated[float, Unit.EXACT]
Quoted = Annotated[float, Unit.QUOTED]
Wording = Annotated[str, Unit.WORDING]


def is_ordered(kind: Kind) -> bool:
    return kind not in ("categorical", "boolean")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    def revised(self, **fields: Any) -> Self:
        """A validated copy with these fields replaced. Unlike model_copy, it leaves cached properties behind."""
        current = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self)(**current | fields)


def picked(source: object, *names: str) -> dict[str, Any]:
    """Some attributes, for a record that has fields of the same names."""
    return {name: getattr(source, name) for name in names}


class Assumption(Record):
    """A choice that had to be made in reading a model or the data, and that would change the numbers if wrong."""

    message: Wording
    advice: Wording
    """The key of the spec that settles it."""


def rounding_error(precision: float, size: float) -> float:
    """What rounding can do to a model's output of this size, summed over many trees or terms."""
    return max(32 * precision, 1e-12) * size


def log_odds_bound(clip: float) -> float:
    """The log-odds of a probability that is held `clip` away from 1."""
    return math.log1p(-clip) - math.log(clip)


class Estimate(Record):
    """Of a share, a ratio or a score."""

    value: Unitless
    low: Unitless
    high: Unitless

    @classmethod
    def of(cls, interval: Iterable[float]) -> Self:
        value, low, high = interval
        return cls(value=value, low=low, high=high)

    @property
    def standard_error(self) -> float:
        return (self.high - self.low) / ERRORS_IN_INTERVAL

    def covers(self, value: float) -> bool:
        return self.low <= value <= self.high


class PredictionEstimate(Estimate):
    """In the prediction's units."""

    value: Prediction
    low: Prediction
    high: Prediction


class Comparison(Record):
    compare: str
    title: Wording | None = None
    text: str | None = None
    summary: Wording = ""
    models: list[str]
    instance: str | None = None
    output: str | None
    """Null where several classes are shown."""

    def instance_predictions(self) -> Iterator[tuple[str, str, str, float]]:
        """Model, instance, output and value of each unchanged instance that it shows, on the explained scale."""
        return iter(())

    def identity(self) -> tuple[Any, ...]:
        """What tells it from others of its kind, so that `diff` finds it in another report."""
        return self.compare, tuple(self.models), self.instance, self.output

    def is_comparable(self, models: list[str]) -> bool:
        """Whether `diff` may look at it when it compares only these models."""
        return set(self.models) <= set(models)
