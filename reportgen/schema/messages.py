"""Validation errors in the words of the spec, with the slips of YAML that cause them."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, get_args, get_origin

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from reportgen.core.errors import InputError, Key, suggest
from reportgen.schema.fields import Section
from reportgen.schema.spec import Spec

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

_LEADING_GROUP = re.compile(r"(?<![\d.])[1-9]\d{0,2}$")
_FOLLOWING_GROUP = re.compile(r"\d{3}(?!\d)")
_NUMBER_ADVICE = "Write a number with a decimal point and no thousands separator, and put text with a comma in quotes"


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
    for argument in get_args(annotation):
        yield from _sections_in(argument)


def split_number(sequence: yaml.SequenceNode) -> str | None:
    """A message if a list in brackets, such as [500, 1,500], seems to hold a number with a comma in it."""
    if not sequence.flow_style:
        return None
    items: list[yaml.Node] = sequence.value
    spaces_between = [_spaces_between(left, right) for left, right in pairwise(items)]
    unspaced = [(index, items[index].value, items[index + 1].value) for index in _unspaced_commas(items)]
    thousands = [(index, left, right) for index, left, right in unspaced if _could_be_thousands(left, right)]
    decimals = [(index, left, right) for index, left, right in unspaced if _could_be_decimal(left, right)]
    texts = [item.value if isinstance(item, yaml.ScalarNode) else "" for item in items]

    suspects = [(index, left, right) for index, left, right in thousands if _is_padded(left, right) or " " in left]
    if any(spaces_between):
        # The author puts a space after a comma that separates, so a comma without one may do something else.
        suspects += thousands
        if not _is_sorted(texts) and not _is_sorted(texts[::-1]):
            suspects += decimals
    elif not _is_sorted(texts) and not _is_sorted(texts[::-1]):
        # Nothing tells the commas apart, but the numbers may be in order only once they are joined.
        short = [(index, left, right) for index, left, right in thousands if len(left.lstrip("-")) < 3]
        if _is_sorted(_joined(texts, {index for index, _, _ in short})):
            suspects += short
    if not suspects:
        return None
    _, left, right = min(suspects)
    return (
        f"YAML reads {left},{right} as the two values {left} and {right}. {_NUMBER_ADVICE}. "
        "If they are two values, put a space after the comma"
    )


def split_value(mapping: yaml.MappingNode, source_lines: list[str]) -> str | None:
    """A message if a mapping in braces, such as {cutoff: 0,5}, has the rest of a value in place of a key."""
    if not mapping.flow_style:
        return None
    for (_, value), (next_key, next_value) in pairwise(mapping.value):
        if _is_unquoted(value) and _is_unquoted(next_key) and next_value.value == "":
            after_key = source_lines[next_key.end_mark.line][next_key.end_mark.column :]
            if not after_key.lstrip().startswith(":"):
                return f"YAML ends the value {value.value} at the comma before {next_key.value}. {_NUMBER_ADVICE}"
    return None


def _is_unquoted(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value != ""


def _spaces_between(left: yaml.Node, right: yaml.Node) -> int | None:
    """How many characters besides the comma lie between two items. None unless they follow on one line."""
    distance = right.start_mark.column - left.end_mark.column
    if left.end_mark.line != right.start_mark.line or distance < 1:
        return None
    return int(distance) - 1


def _unspaced_commas(items: list[yaml.Node]) -> list[int]:
    """The positions of the unquoted items that only a comma parts from the next."""
    return [
        index
        for index, (left, right) in enumerate(pairwise(items))
        if _is_unquoted(left) and _is_unquoted(right) and _spaces_between(left, right) == 0
    ]


def _could_be_thousands(left: str, right: str) -> bool:
    return bool(_LEADING_GROUP.search(left) and _FOLLOWING_GROUP.match(right))


def _could_be_decimal(left: str, right: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+(\.\d{3})*", left) and re.fullmatch(r"\d+ ?%?", right))


def _is_padded(left: str, right: str) -> bool:
    """Whether the zeros of `right` make sense only in a larger number. Codes such as 110,020 are equally wide."""
    return right.startswith("000") or (right.startswith("0") and len(left) != len(right))


def _joined(texts: list[str], positions: set[int]) -> list[str]:
    """The texts, with each one at these positions joined to the next."""
    joined: list[str] = []
    for index, text in enumerate(texts):
        if index - 1 in positions:
            joined[-1] += text
        else:
            joined.append(text)
    return joined


def _is_sorted(texts: list[str]) -> bool:
    """Whether they are all numbers, and each is larger than the one before."""
    try:
        numbers = [float(text) for text in texts]
    except ValueError:
        return False
    return all(first < second for first, second in pairwise(numbers))
