"""Turns the schema's validation errors into messages in the spec's own terms."""

import re
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from reportgen.errors import InputError, Key, suggest
from reportgen.spec.fields import Section
from reportgen.spec.schema import Spec
from reportgen.unions import OneOf

_MOST_ERRORS = 100
_TAGS = {"comparisons": "compare", "checks": "check"}
_EXPECTED = {
    "model_type": "keys and values, such as {key: value}",
    "model_attributes_type": "keys and values, such as {key: value}",
    "dict_type": "keys and values, such as {key: value}",
    "list_type": "a list, such as [a, b]",
    "tuple_type": "a list, such as [a, b]",
    "string_type": "text (quote it if it holds a colon or starts with a bracket)",
    "string_pattern_mismatch": "64 hexadecimal digits",
    "float_parsing": "a number with a decimal point and no unit",
    "int_parsing": "a whole number",
    "bool_parsing": "true or false",
    "date_from_datetime_parsing": "a date as YYYY-MM-DD",
}


def explain(error: ValidationError) -> list[InputError]:
    return [_explain(details) for details in error.errors()[:_MOST_ERRORS]]


def _explain(details: ErrorDetails) -> InputError:
    location, kind = details["loc"], details["type"]
    given, context = details["input"], details.get("ctx", {})
    # Pydantic puts the kind of a comparison or check into the location, where the spec has no such key.
    key: Key = (*location[:2], *location[3:]) if location and location[0] in _TAGS else location
    if kind == "extra_forbidden":
        message = f"unknown key '{key[-1]}'.{suggest(str(key[-1]), _keys_at(location[:-1]))}"
    elif kind == "missing":
        message = "this key is required" if isinstance(key[-1], str) else "this list is too short"
    elif kind == "union_tag_not_found":
        message = f"the key '{_TAGS[str(key[0])]}' is required"
    elif kind in ("literal_error", "union_tag_invalid"):
        value = str(context.get("tag", given))
        choices = re.findall(r"'(.+?)'", context.get("expected_tags") or context["expected"])
        message = f"unknown value '{value}'.{suggest(value, choices)}"
    elif kind == "value_error":
        message = str(context["error"])
    elif kind == "too_long":
        message = f"{context['actual_length']:,} items are past the limit of {context['max_length']:,}"
    elif kind == "too_short":
        message = f"give at least {context['min_length']}"
    elif kind == "less_than_equal":
        message = f"{given} is past the limit of {context['le']:,}"
    else:
        wanted = _EXPECTED.get(kind) or details["msg"].removeprefix("Input should be ")
        message = f"expected {wanted}" + (f", not '{given[:80]}'" if isinstance(given, str) else "")
    return InputError(message, key)


def _keys_at(location: Key) -> list[str]:
    """The keys of the section at a validation error's location."""
    sections: list[type[Section]] = [Spec]
    named_entry = False
    for part in location:
        fields = sections[0].model_fields
        if named_entry or isinstance(part, int):
            named_entry = False
        elif len(sections) > 1:
            sections = [section for section in sections if part in _tags(section)]
        else:
            annotation = fields[part].annotation
            sections = list(_sections_in(annotation))
            named_entry = get_origin(annotation) is dict  # so the next part is a name of the user's choosing
    return [field.alias or name for name, field in sections[0].model_fields.items()]


def _tags(section: type[Section]) -> list[str]:
    fields = section.model_fields
    return [get_args(fields[tag].annotation)[0] for tag in _TAGS.values() if tag in fields]


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    arguments = get_args(annotation)
    if arguments and isinstance(arguments[-1], OneOf):
        arguments = tuple(arguments[-1].members())
    for argument in arguments:
        yield from _sections_in(argument)
