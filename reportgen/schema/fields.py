"""The value types that the keys of a spec take, and the bases of its sections and entries."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.json_schema import WithJsonSchema

from reportgen.core.errors import Key
from reportgen.schema.expression import parse


def _as_text(value: Any) -> Any:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple | dict | set):
        return value  # for validation to refuse
    return str(value)


def _parses(expression: str) -> str:
    parse(expression)
    return expression


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


# A scalar stays text until the column that it belongs to decides its type.
Text = Annotated[str, BeforeValidator(_as_text), WithJsonSchema({"type": ["string", "number", "boolean"]})]
Texts = Annotated[list[Text], BeforeValidator(as_list)]
Names = Annotated[list[Text], BeforeValidator(as_list), Field(min_length=1)]
Expression = Annotated[str, AfterValidator(_parses)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$"), BeforeValidator(_lower)]
AnyCase = BeforeValidator(_lower)
OneOrMore = BeforeValidator(as_list)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    def _given(self, *keys: str) -> list[str]:
        return [key for key in keys if getattr(self, key) is not None]

    def _at_most_one(self, *keys: str) -> None:
        given = self._given(*keys)
        if len(given) > 1:
            raise ValueError(f"give only one of {' and '.join(given)}")


class Selector(Section):
    where: Expression | None = None
    """The rows for which this expression is true."""
    id: Text | None = None
    """The row with this id."""
    row: Annotated[int, Field(ge=0)] | None = None
    """The row at this position, from 0."""
    path: Text | None = None
    """Take the rows from this file rather than the data."""
    sample: Text | None = None
    """Take the rows from this entry of `samples`."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        self._at_most_one("where", "id", "row")
        self._at_most_one("path", "sample")
        return self


class Entry(Section):
    def columns(self) -> list[str]:
        """The columns of the data that it names, so that they are read, and spelled its way."""
        return []

    def bookkeeping_columns(self) -> list[str]:
        """Those of its columns that are no features unless a model names them."""
        return []

    def selectors(self) -> Iterator[tuple[str, Selector, Key]]:
        """Its selectors of rows, each with what the rows are for and its key within the entry."""
        return iter(())


class ComparisonSpec(Entry):
    compare: str
    title: Text | None = None
    """The heading."""
    text: Text | None = None
    """Your own remarks, in Markdown."""
    models: Names | None = None
    """The models to show."""
    instances: Names | None = None
    """The instances to show, by name; by default all."""
    features: Names | None = None
    """The features to show."""

    def columns(self) -> list[str]:
        return list(self.features or ())


class CheckSpec(Entry):
    check: str
    models: Names | None = None
    """The models to check; by default all."""

    def reports(self) -> list[str]:
        """The paths of the stored reports that it reads."""
        return []

    def comparisons(self) -> list[ComparisonSpec]:
        """Those whose results it reads. The report gets each, unless one of its own `includes` it."""
        return []
