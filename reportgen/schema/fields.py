"""The value types that the keys of a spec take, and the bases of its sections and entries."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.json_schema import WithJsonSchema

from reportgen.schema.expression import parse


def _as_text(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return json.dumps(value)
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


def as_columns(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


# A scalar stays text until the column that it belongs to decides its type.
Text = Annotated[str, BeforeValidator(_as_text), WithJsonSchema({"type": ["string", "number", "boolean"]})]
Texts = Annotated[list[Text], BeforeValidator(as_list)]
Names = Annotated[list[Text], BeforeValidator(as_list), Field(min_length=1)]
Expression = Annotated[str, AfterValidator(_parses)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$"), BeforeValidator(_lower)]
AnyCase = BeforeValidator(_lower)
OneOrMore = BeforeValidator(as_list)
Columns = Annotated[list[Text], BeforeValidator(as_columns), Field(min_length=1)]
Period = Literal["month", "quarter", "year"]


class SpecSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def _given(self, *keys: str) -> list[str]:
        return [key for key in keys if getattr(self, key) is not None]

    def _at_most_one(self, *keys: str) -> None:
        if len(given := self._given(*keys)) > 1:
            raise ValueError(f"give only one of {' and '.join(given)}")


class Selector(SpecSection):
    """Chooses rows by one of `where`, `id` and `row`, or else takes them all."""

    where: Expression | None = None
    """The rows for which this expression is true."""
    id: Text | None = None
    """The row with this id."""
    row: Annotated[int, Field(ge=0)] | None = None
    """The row at this position, from 0."""
    path: Text | None = None
    """Another file to choose from."""
    sample: Text | None = None
    """An entry of `samples` to choose from."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        self._at_most_one("where", "id", "row")
        self._at_most_one("path", "sample")
        return self


class Entry(SpecSection):
    def columns(self) -> list[str]:
        """The columns of the data that it names, so that they are read, and spelled its way."""
        given = (getattr(self, key, None) for key in ("by", "feature", "features"))
        return [column for names in given if names is not None for column in as_list(names)]

    def bookkeeping_columns(self) -> list[str]:
        """Those of its columns that are no features unless a model names them."""
        return []


class Segmented(Entry):  # it goes first among a class's bases
    """These keys split the rows of `performance`, `disparity`, `drift` and `no-worse`."""

    by: Columns | None = None
    """The column, or the columns, that split the rows."""
    bins: Annotated[int, Field(ge=2, le=10)] = 3
    """Quantile groups for a number. Unless it is given, codes get a group each."""
    cuts: Names | dict[Text, Names] | None = None
    """The values at which its groups start instead. With several columns, give them by column."""
    period: Annotated[Period, AnyCase] | None = None
    """Splits a column of dates by the calendar."""

    @model_validator(mode="after")
    def _keys_fit_the_columns(self) -> Self:
        by, has_bins = self.by or [], self.bins != Segmented.model_fields["bins"].default
        if not by and (given := self._given("cuts", "period") + ["bins"] * has_bins):
            raise ValueError(f"{given[0]} needs by, the column to split")
        if len(set(by)) < len(by):
            raise ValueError("by names a column twice")
        if isinstance(self.cuts, list) and len(by) > 1:
            raise ValueError(f"with several columns, give cuts by column, such as {{{by[-1]}: [25, 62]}}")
        if isinstance(self.cuts, dict) and (strays := [name for name in self.cuts if name not in by]):
            raise ValueError(f"cuts names '{strays[0]}', which by does not")
        if len(by) == 1 and len(given := ["bins"] * has_bins + self._given("cuts", "period")) > 1:
            raise ValueError(f"give only one of {' and '.join(given)}")
        return self

    def cuts_of(self, column: str) -> list[str] | None:
        return self.cuts.get(column) if isinstance(self.cuts, dict) else self.cuts

    @property
    def bins_given(self) -> bool:
        return "bins" in self.model_fields_set and not all(map(self.cuts_of, self.by or ()))


class ComparisonSpec(Entry):
    compare: str
    title: Text | None = None
    """The heading."""
    text: Text | None = None
    """Your own remarks, in Markdown."""
    models: Names | None = None
    """The models to show; by default the first, but all for `models`, `performance` and `challenger`."""
    instances: Names | None = None
    """The instances to show, by name; by default all."""
    features: Names | None = None
    """The features to draw; by default the four that move the prediction most, but all for `features`."""


class CheckSpec(Entry):
    check: str
    models: Names | None = None
    """The models to check; by default all, but the first for `no-worse`."""

    @property
    def key(self) -> str:
        """What it asks, whatever the order of its keys and however a release words its title."""
        return json.dumps(self.model_dump(mode="json", by_alias=True, exclude_defaults=True), sort_keys=True)

    def reports(self) -> list[str]:
        """The paths of the stored reports that it reads."""
        return []

    def comparisons(self) -> list[ComparisonSpec]:
        """Those whose results it reads. The report gets each, unless one of its own `includes` it."""
        return []
