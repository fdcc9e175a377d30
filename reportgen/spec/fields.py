"""The value types that the keys of a spec take, and the base of every section."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.json_schema import WithJsonSchema

from reportgen.spec.expression import parse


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
