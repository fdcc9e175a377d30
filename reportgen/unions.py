"""Tagged unions whose members come from a table."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any

from pydantic import BaseModel, Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema


@dataclass(frozen=True)
class OneOf:
    """`Annotated[Base, OneOf(tag, members)]` validates as the subclass whose `tag` field has the given value.

    The members are asked for at the first validation, since their modules import the one that holds the union.
    """

    tag: str
    members: Callable[[], Sequence[type[BaseModel]]]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        union: Any = reduce(operator.or_, self.members())
        return handler.generate_schema(Annotated[union, Field(discriminator=self.tag)])
