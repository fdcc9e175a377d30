"""How a spec chooses rows."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from reportgen.spec.fields import Expression, Section, Text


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
