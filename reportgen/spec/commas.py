"""Finds commas that the author meant as part of a value, and that YAML read as the end of one."""

import re
from itertools import pairwise

import yaml

_LEADING_GROUP = re.compile(r"(?<![\d.])[1-9]\d{0,2}$")
_FOLLOWING_GROUP = re.compile(r"\d{3}(?!\d)")
_NUMBER_ADVICE = "Write a number with a decimal point and no thousands separator, and put text with a comma in quotes"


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
