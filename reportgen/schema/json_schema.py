"""The JSON Schemas of a spec and of the results."""

import ast
import inspect
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from reportgen.schema.fields import as_columns, as_list
from reportgen.schema.results import Results
from reportgen.schema.spec import Spec


def _text_in_any_case(words: list[str]) -> JsonSchemaValue:
    # The patterns of JSON Schema have no flag for letter case.
    letters = (f"[{letter.lower()}{letter.upper()}]" if letter.isalpha() else letter for letter in "|".join(words))
    return {"type": "string", "pattern": f"^({''.join(letters)})$"}


_EMPTY = {"type": "null"}
_TRUTH_WORDS = ["true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0"]
# By type: what a spec may write in its place.
_SPELLINGS: dict[str, list[JsonSchemaValue]] = {
    "int": [{"type": "string", "pattern": r"^[-+]?[0-9][0-9_]*(\.0+)?$"}],
    "float": [{"type": "string", "pattern": r"^[-+]?([0-9][0-9_]*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"}],
    "bool": [{"enum": [0, 1]}, _text_in_any_case(_TRUTH_WORDS)],
}


def json_schema(*, of_results: bool = False) -> JsonSchemaValue:
    if of_results:
        return Results.model_json_schema(mode="serialization", schema_generator=_Described)
    return Spec.model_json_schema(schema_generator=_AsWritten)


def descriptions(model: type) -> dict[str, str]:
    """The docstring under each field, by its key. Pydantic can read them too, but would do so in every command."""
    if model is BaseModel or not issubclass(model, BaseModel):
        return {}
    inherited = (pair for base in reversed(model.__bases__) for pair in descriptions(base).items())
    texts = {key: text for key, text in inherited if key not in inspect.get_annotations(model)}
    definition: Any = ast.parse(inspect.getsource(model)).body[0]
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                texts[model.model_fields[name].alias or name] = inspect.cleandoc(text)
    return texts


class _Described(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        for key, text in descriptions(schema["cls"]).items():
            described["properties"][key]["description"] = text
        return described


class _AsWritten(_Described):
    """A spec as people write it, for editors. Pydantic describes values as they are after validation.

    A spec may also leave a key empty, give one value for a list, quote a number, and write most words in any case.
    """

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        described = super().generate_inner(schema)
        if spellings := _SPELLINGS.get(schema["type"]):
            return self.get_flattened_anyof([described, *spellings])
        if schema["type"] != "function-before":
            return described
        convert = schema["function"]["function"]
        if convert in (as_list, as_columns):
            return self.get_flattened_anyof([described, described["items"]])
        return self._in_any_case(described, convert)

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        described = super().default_schema(schema)
        default = {"default": described.pop("default")} if "default" in described else {}
        return self.get_flattened_anyof([described, _EMPTY]) | default

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        described = super().dict_schema(schema)
        entry = described.get("additionalProperties")
        if isinstance(entry, dict) and "$ref" in entry:  # a named section, which may be empty
            described["additionalProperties"] = self.get_flattened_anyof([entry, _EMPTY])
        return described

    def _in_any_case(self, described: JsonSchemaValue, convert: Callable[[Any], Any]) -> JsonSchemaValue:
        """Adds the other spellings of the words that `convert` folds. The words stay listed, for editors to offer."""
        if "anyOf" in described:
            return self.get_flattened_anyof([self._in_any_case(choice, convert) for choice in described["anyOf"]])
        if "pattern" in described and "a-f" in described["pattern"] and convert("A") == "a":
            return described | {"pattern": described["pattern"].replace("a-f", "a-fA-F")}
        words = [word for word in described.get("enum", []) if convert(word.upper()) == convert(word.lower())]
        return self.get_flattened_anyof([described, _text_in_any_case(words)]) if words else described
