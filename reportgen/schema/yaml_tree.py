"""YAML text becomes plain containers, with the line of every key. Scalars stay text."""

import re
from itertools import pairwise
from typing import Any

import yaml

from reportgen.core import limits
from reportgen.core.errors import InputError, Key, Problems

_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_NULLS = ("", "~", "null", "Null", "NULL")
_TOO_DEEP = f"the spec is past the nesting limit of {limits.SPEC_DEPTH} levels"
_WORDS = {"true": True, "false": False, ".inf": float("inf"), "-.inf": -float("inf"), ".nan": float("nan")}
_NUMBER_ADVICE = "Write a number with a decimal point and no thousands separator, and put text with a comma in quotes"


class LineError(InputError):
    """A fault at a known line, found before the spec has keys."""

    def __init__(self, message: str, line: int, key: Key = ()) -> None:
        super().__init__(message, key)
        self.line = line


class _Node:
    """A scalar, a list or a mapping, by the parser's event that opens it. A mapping's keys and values alternate."""

    def __init__(self, event: Any, children: list["_Node"], end: Any) -> None:
        self.event, self.children, self.end = event, children, end
        self.line: int = event.start_mark.line + 1
        self.is_scalar = isinstance(event, yaml.ScalarEvent)
        self.is_list = isinstance(event, yaml.SequenceStartEvent)
        self.text: str = event.value if self.is_scalar else ""
        self.is_unquoted = bool(self.text) and not event.style
        # With aliases expanded: a few lines of them can stand for billions of values.
        self.size: int = 1 + sum(child.size for child in children)
        self.height: int = 1 + max((child.height for child in children), default=0)

    def pairs(self) -> list[tuple["_Node", "_Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))


def _compose(parser: Any, anchors: dict[str, _Node], depth: int) -> _Node:
    """The next node, which is held to our limits while it is read."""
    event = parser.get_event()
    line = event.start_mark.line + 1
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise LineError(f"the alias *{event.anchor} has no finished anchor before it", line)
        node = anchors[event.anchor]
    elif event.tag not in (None, "tag:yaml.org,2002:str"):
        raise LineError(f"YAML tags such as {event.tag} are not read; quote the text if it starts with !", line)
    elif depth >= limits.SPEC_DEPTH:
        raise LineError(_TOO_DEEP, line)
    else:
        anchors.pop(event.anchor, None)  # YAML lets an anchor be defined again
        children, is_scalar = [], isinstance(event, yaml.ScalarEvent)
        while not is_scalar and not parser.check_event(yaml.SequenceEndEvent, yaml.MappingEndEvent):
            children.append(_compose(parser, anchors, depth + 1))
        node = _Node(event, children, (event if is_scalar else parser.get_event()).end_mark)
        anchors.setdefault(event.anchor, node)
    if node.size > limits.SPEC_VALUES:
        raise LineError(f"with aliases expanded, the spec is past the limit of {limits.SPEC_VALUES:,} values", line)
    if depth + node.height > limits.SPEC_DEPTH:
        raise LineError(_TOO_DEEP, line)
    return node


def _documents(text: str) -> list[_Node]:
    """Those that are not empty."""
    documents = []
    try:
        parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text)
        while parser.check_event():
            if isinstance(parser.get_event(), yaml.DocumentStartEvent):
                documents.append(_compose(parser, {}, 0))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise LineError(f"this is not YAML text ({str(error).splitlines()[0]})", 1) from error
    return [node for node in documents if node.text or not node.is_scalar]


def read(text: str, lines: dict[Key, int], problems: Problems) -> Any:
    """The document's content. Fills `lines`, and adds repeated keys and misread commas to `problems`."""
    documents, source_lines = _documents(text), _LINE_BREAK.split(text)
    if len(documents) > 1:
        raise LineError("a spec is one YAML document; remove the --- above this line", documents[1].line)

    def content(node: _Node, key: Key) -> Any:
        lines.setdefault(key, node.line)
        if node.is_scalar:
            return _scalar(node, is_parameter=key[:1] == ("models",) and key[2:3] == ("params",))
        slip = _split_number(node.children) if node.is_list else _split_value(node, source_lines)
        if slip and node.event.flow_style:
            problems.errors.append(LineError(slip, node.line, key))
        if node.is_list:
            return [content(item, (*key, index)) for index, item in enumerate(node.children)]
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for name, value in node.pairs():
            inner = (*key, name.text)
            if not name.is_scalar:
                raise LineError("a key must be plain text; quote it if it starts with { or [", name.line, key)
            if name.text == "<<" and name.is_unquoted:
                for source in value.children if value.is_list else [value]:
                    if source.is_scalar or source.is_list:
                        raise LineError("<< merges mappings only", name.line, key)
                    merged = content(source, key) | merged
            elif name.text in own:
                message = f"'{name.text}' is repeated; it first appears on line {lines[inner]}"
                problems.errors.append(LineError(message, name.line, inner))
            else:
                lines[inner] = name.line
                own[name.text] = content(value, inner)
        return merged | own

    return content(documents[0], ()) if documents else None


def _scalar(node: _Node, *, is_parameter: bool) -> Any:
    """Only a model's parameters are typed. That is by YAML 1.2's core schema, where `no` is text and `1e3` a number."""
    text, is_plain = node.text, node.event.implicit[0]
    if is_plain and text in _NULLS:
        return None
    if not (is_plain and is_parameter):
        return text
    if re.fullmatch(r"[-+]?[0-9]{1,100}", text):
        return int(text)
    if re.fullmatch(r"0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}", text):
        return int(text, 0)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", text):
        return float(text)
    return _WORDS.get(text.lower(), text)


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> LineError:
    number = error.problem_mark.line if error.problem_mark else 0
    if "nesting depth" in str(error.problem):  # the parser reads ahead, and may meet its own limit first
        return LineError(_TOO_DEEP, number + 1)
    source = "".join(text.split("\n")[number : number + 1])[:1000].rstrip()
    unquoted_expression = (
        re.search(r"\{.*\bwhere:\s*(.+?)\s*(?:,\s*\w+:.*|\}+)$", source)
        or re.search(r"\bwhere:\s*(.+)", source)
        or re.match(r"\s*-\s+([^{].*(?:[<>]|==|!=| in ).*)", source)
    )
    message = f"YAML cannot read this line ({error.problem})"
    if re.match(r"\s*\t", source):
        message += "; indent with spaces, not tabs"
    elif "\u00a0" in "".join(text.split("\n")[max(number - 1, 0) : number + 1]):
        message += "; it or the line above holds a no-break space, where YAML needs an ordinary one"
    elif source.startswith("```"):
        message += "; remove the Markdown fence"
    elif unquoted_expression:
        quoted = unquoted_expression[1].replace('"', '\\"')
        message += f'; if it is an expression, put it in quotes: "{quoted}"'
    return LineError(message, number + 1)


def _split_value(mapping: _Node, source_lines: list[str]) -> str | None:
    """A message if a mapping in braces, such as {cutoff: 0,5}, has the rest of a value in place of a key."""
    for (_, value), (key, next_value) in pairwise(mapping.pairs()):
        is_alone = value.is_unquoted and key.is_unquoted and next_value.is_scalar and not next_value.text
        if is_alone and not source_lines[key.end.line][key.end.column :].lstrip().startswith(":"):
            return f"YAML ends the value {value.text} at the comma before {key.text}. {_NUMBER_ADVICE}"
    return None


def _split_number(items: list[_Node]) -> str | None:
    """A message if a list in brackets, such as [500, 1,500], seems to hold a number with a comma in it."""
    texts, has_spaces = [item.text for item in items], False
    thousands, decimals, suspects = [], [], []  # the positions of the items before such commas
    for at, (first, second) in enumerate(pairwise(items)):
        start, left, right = second.event.start_mark, first.text, second.text
        distance = start.column - first.end.column if start.line == first.end.line else 0
        has_spaces |= distance > 1
        if distance != 1 or not (first.is_unquoted and second.is_unquoted):
            continue
        if re.fullmatch(r"[-+]?\d+(\.\d{3})*", left) and re.fullmatch(r"\d+ ?%?", right):
            decimals.append(at)
        if re.search(r"(?<![\d.])[1-9]\d{0,2}$", left) and re.match(r"\d{3}(?!\d)", right):
            thousands.append(at)
            # Such zeros make sense only in a larger number. Codes such as 110,020 are equally wide.
            if right.startswith("000") or (right.startswith("0") and len(left) != len(right)) or " " in left:
                suspects.append(at)
    in_order = _is_rising(texts) or _is_rising(texts[::-1])
    if has_spaces:
        # The author puts a space after a comma that separates, so a comma without one may do something else.
        suspects += thousands if in_order else thousands + decimals
    elif not in_order:
        # Nothing tells the commas apart, but the numbers may be in order only once they are joined.
        short = {at for at in thousands if len(texts[at].lstrip("-")) < 3}
        if _is_rising("".join(text if at in short else f"{text}\n" for at, text in enumerate(texts)).splitlines()):
            suspects += short
    if not suspects:
        return None
    left, right = texts[min(suspects)], texts[min(suspects) + 1]
    advice = f"{_NUMBER_ADVICE}. If they are two values, put a space after the comma"
    return f"YAML reads {left},{right} as the two values {left} and {right}. {advice}"


def _is_rising(texts: list[str]) -> bool:
    """Whether they are all numbers, and each is larger than the one before."""
    try:
        return all(first < second for first, second in pairwise([float(text) for text in texts]))
    except ValueError:
        return False
