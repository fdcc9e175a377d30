"""The base of every record, and the units that its fields declare. Docstrings of fields go into the JSON Schema."""

from enum import Enum
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict


class Unit(Enum):
    """What a field's values are measured in. `verify` and `diff` take their tolerances from it."""

    PREDICTION = "prediction"  # the model's rounding error applies, which grows with the size of its output
    UNITLESS = "unitless"  # shares and scores, whose rounding error does not
    FEATURE = "feature value"  # the data's own values, which no model's rounding excuses
    EXACT = "exact"  # settings, counts and names; the unit of any field that declares none
    QUOTED = "quoted"  # figures of any unit that a sentence quotes, which must agree to the digits printed
    WORDING = "wording"  # sentences, which another version may put otherwise


Value = bool | int | float | str | None
Kind = Literal["numeric", "whole", "date", "categorical", "boolean"]

Prediction = Annotated[float, Unit.PREDICTION]
Unitless = Annotated[float, Unit.UNITLESS]
FeatureValue = Annotated[Value, Unit.FEATURE]
Exact = Annotated[float, Unit.EXACT]
Quoted = Annotated[float, Unit.QUOTED]
Wording = Annotated[str, Unit.WORDING]


def is_ordered(kind: Kind) -> bool:
    return kind not in ("categorical", "boolean")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True)

    def revised(self, **fields: Any) -> Self:
        """A validated copy with these fields replaced. Unlike model_copy, it leaves cached properties behind."""
        current = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self)(**current | fields)


class Assumption(Record):
    """A choice that had to be made in reading a model or the data, and that would change the numbers if wrong."""

    message: Wording
    advice: Wording
    """The key of the spec that settles it."""
