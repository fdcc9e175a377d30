"""YAML text becomes plain containers, with the line of every key. Scalars stay text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from reportgen import limits
from reportgen.errors import InputError, Key, Problems

_NULLS = ("", "~", "null", "Null", "NULL")
_TOO_DEEP = f"the spec is past the nesting limit of {limits.SPEC_DEPTH} levels"
_WORDS = {"true": True, "false": False, ".inf": float("inf"), "-.inf": -float("inf"), ".nan": float("nan")}


class LineError(InputError):
    """A fault at a known line, found before the spec has keys."""

    def __init__(self, message: str, line: int, key: Key = ()) -> None:
        super().__init__(message, key)
        self.line = line


@dataclass
class _Node:
    line: int
    content: yaml.ScalarEvent | list["_Node"] | tuple["_Node", ...]  # a tuple alternates keys and values
    size: int = 1
    depth: int = 1


def read(text: str, lines: dict[Key, int], problems: Problems) -> Any:
    """The document's content. Fills `lines`, and adds repeated keys to `problems`."""
    try:
        events = iter(yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
        documents = [_compose(next(events), events, {}, 0) for event in events if _starts_document(event)]
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise LineError(f"this is not YAML text ({str(error).splitlines()[0]})", 1) from error
    documents = [node for node in documents if getattr(node.content, "value", None) != ""]
    if len(documents) > 1:
        raise LineError("a spec is one YAML document; remove the --- above this line", documents[1].line)
    return _plain(documents[0], (), lines, problems) if documents else None


def _starts_document(event: yaml.Event) -> bool:
    return isinstance(event, yaml.DocumentStartEvent)


def _compose(event: Any, events: Iterator[Any], anchors: dict[str, _Node], depth: int) -> _Node:
    line = event.start_mark.line + 1
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise LineError(f"the alias *{event.anchor} has no finished anchor before it", line)
        node = anchors[event.anchor]
    elif event.tag not in (None, "tag:yaml.org,2002:str"):
        raise LineError(f"YAML tags such as {event.tag} are not read; quote the text if it starts with !", line)
    elif isinstance(event, yaml.ScalarEvent):
        node = _Node(line, event)
    else:
        node = _Node(line, [])
        children = []
        while depth < limits.SPEC_DEPTH and not isinstance(child := next(events), yaml.CollectionEndEvent):
            children.append(_compose(child, events, anchors, depth + 1))
            node.size += children[-1].size
            node.depth = max(node.depth, children[-1].depth + 1)
            if node.size > limits.SPEC_VALUES:
                raise LineError(
                    f"with aliases expanded, the spec is past the limit of {limits.SPEC_VALUES:,} values", line
                )
        node.content = tuple(children) if isinstance(event, yaml.MappingStartEvent) else children
    if depth + node.depth > limits.SPEC_DEPTH:
        raise LineError(_TOO_DEEP, line)
    if event.anchor:
        anchors[event.anchor] = node
    return node


def _plain(node: _Node, key: Key, lines: dict[Key, int], problems: Problems) -> Any:
    lines.setdefault(key, node.line)
    if isinstance(node.content, list):
        return [_plain(item, (*key, index), lines, problems) for index, item in enumerate(node.content)]
    if isinstance(node.content, yaml.ScalarEvent):
        return _scalar(node.content, typed=key[:1] == ("models",) and key[2:3] == ("params",))
    mapping: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for name_node, value in zip(node.content[::2], node.content[1::2], strict=True):
        if not isinstance(name_node.content, yaml.ScalarEvent):
            raise LineError("a key must be plain text; quote it if it starts with { or [", name_node.line, key)
        name = name_node.content.value
        if name == "<<" and not name_node.content.style:
            for source in value.content if isinstance(value.content, list) else [value]:
                if not isinstance(source.content, tuple):
                    raise LineError("<< merges mappings only", name_node.line, key)
                merged = _plain(source, key, lines, problems) | merged
        elif name in mapping:
            repeated = f"'{name}' is repeated; it first appears on line {lines[*key, name]}"
            problems.found.append(LineError(repeated, name_node.line, (*key, name)))
        else:
            lines[*key, name] = name_node.line
            mapping[name] = _plain(value, (*key, name), lines, problems)
    return merged | mapping


def _scalar(event: yaml.ScalarEvent, *, typed: bool) -> Any:
    """Text, or with `typed` the value by YAML 1.2's core schema."""
    text = event.value
    if event.style or event.tag:
        return text
    if text in _NULLS:
        return None
    if typed and re.fullmatch(r"[-+]?[0-9]{1,100}", text):
        return int(text)
    if typed and re.fullmatch(r"0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}", text):
        return int(text, 0)
    if typed and re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", text):
        return float(text)
    return _WORDS.get(text.lower(), text) if typed else text


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> LineError:
    number = error.problem_mark.line if error.problem_mark else 0
    if "nesting depth" in str(error.problem):  # the parser reads ahead, and may meet its own limit first
        return LineError(_TOO_DEEP, number + 1)
    source = "".join(text.split("\n")[number : number + 1])[:1000].rstrip()
    message = f"YAML cannot read this line ({error.problem})"
    if "\t" in source[: len(source) - len(source.lstrip())]:
        message += "; indent with spaces, not tabs"
    elif "\u00a0" in "".join(text.split("\n")[max(number - 1, 0) : number + 1]):
        message += "; it or the line above holds a no-break space, where YAML needs an ordinary one"
    elif source.startswith("```"):
        message += "; remove the Markdown fence"
    elif expression := _unquoted_expression(source):
        quoted = expression.replace('"', '\\"')
        message += f'; if it is an expression, put it in quotes: "{quoted}"'
    return LineError(message, number + 1)


def _unquoted_expression(line: str) -> str | None:
    if inline := re.search(r"\{.*\bwhere:\s*(.+?)\s*(?:,\s*\w+:.*|\}+)$", line):
        return inline[1]
    block = re.search(r"\bwhere:\s*(.+)", line) or re.match(r"\s*-\s+([^{].*(?:[<>]|==|!=| in ).*)", line)
    return block[1] if block else None
