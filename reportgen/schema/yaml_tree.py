"""YAML text becomes plain containers, with the line of every key. Scalars stay text."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import yaml
from yaml.composer import Composer

from reportgen.core import limits
from reportgen.core.errors import InputError, Key, Problems
from reportgen.schema import messages as commas

if TYPE_CHECKING:
    _Loader = yaml.BaseLoader
else:
    _Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

_TEXT_TAG = "tag:yaml.org,2002:str"
_UNQUOTED_TAG = "unquoted"
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_NULLS = ("", "~", "null", "Null", "NULL")
_TOO_DEEP = f"the spec is past the nesting limit of {limits.SPEC_DEPTH} levels"
_WORDS = {"true": True, "false": False, ".inf": float("inf"), "-.inf": -float("inf"), ".nan": float("nan")}


class LineError(InputError):
    """A fault at a known line, found before the spec has keys."""

    def __init__(self, message: str, line: int, key: Key = ()) -> None:
        super().__init__(message, key)
        self.line = line


class _LimitedComposer(Composer):
    """PyYAML's composer, held to our limits while it reads: a few lines of aliases can stand for billions of values."""

    def __init__(self, text: str) -> None:
        super().__init__()
        loader: Any = _Loader(text)
        self.check_event, self.peek_event, self.get_event = loader.check_event, loader.peek_event, loader.get_event
        self.depth = 0
        # Of each finished node, with aliases expanded.
        self.sizes: dict[yaml.Node, int] = {}
        self.heights: dict[yaml.Node, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        line = _line_of(event)
        if isinstance(event, yaml.AliasEvent):
            anchored = self.anchors.get(str(event.anchor))
            if anchored is None or anchored not in self.sizes:
                raise LineError(f"the alias *{event.anchor} has no finished anchor before it", line)
        elif event.tag not in (None, _TEXT_TAG):
            raise LineError(f"YAML tags such as {event.tag} are not read; quote the text if it starts with !", line)
        else:
            self.anchors.pop(event.anchor, None)  # YAML lets an anchor be defined again, and PyYAML does not
        if self.depth >= limits.SPEC_DEPTH:
            raise LineError(_TOO_DEEP, line)
        self.depth += 1
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        if node not in self.sizes:
            children = _children(node)
            self.sizes[node] = 1 + sum(self.sizes[child] for child in children)
            self.heights[node] = 1 + max((self.heights[child] for child in children), default=0)
        if self.sizes[node] > limits.SPEC_VALUES:
            raise LineError(f"with aliases expanded, the spec is past the limit of {limits.SPEC_VALUES:,} values", line)
        if self.depth + self.heights[node] > limits.SPEC_DEPTH:
            raise LineError(_TOO_DEEP, line)
        return node

    def resolve(self, kind: type[yaml.Node], value: str | None, implicit: Any) -> str:
        """The only type that we take from YAML is whether a scalar is unquoted."""
        return _UNQUOTED_TAG if kind is yaml.ScalarNode and implicit[0] else _TEXT_TAG

    def descend_resolver(self, parent: yaml.Node | None, index: Any) -> None:
        """No tag depends on its place."""

    def ascend_resolver(self) -> None:
        """No tag depends on its place."""


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _line_of(item: yaml.Node | yaml.Event) -> int:
    return item.start_mark.line + 1 if item.start_mark else 1


def read(text: str, lines: dict[Key, int], problems: Problems) -> Any:
    """The document's content. Fills `lines`, and adds repeated keys and misread commas to `problems`."""
    documents: list[Any] = []
    try:
        composer = _LimitedComposer(text)
        while composer.check_node():
            documents.append(composer.get_node())
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise LineError(f"this is not YAML text ({str(error).splitlines()[0]})", 1) from error
    documents = [node for node in documents if node.value != ""]
    if not documents:
        return None
    if len(documents) > 1:
        raise LineError("a spec is one YAML document; remove the --- above this line", _line_of(documents[1]))
    return _Converter(_LINE_BREAK.split(text), lines, problems).content(documents[0], ())


@dataclass
class _Converter:
    """Turns nodes into lists, dicts and scalars, and notes the line of each."""

    source_lines: list[str]
    lines: dict[Key, int]
    problems: Problems

    def content(self, node: yaml.Node, key: Key) -> Any:
        self.lines.setdefault(key, _line_of(node))
        if isinstance(node, yaml.SequenceNode):
            self._report(commas.split_number(node), node, key)
            return [self.content(item, (*key, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            self._report(commas.split_value(node, self.source_lines), node, key)
            return self._mapping(node, key)
        if node.tag != _UNQUOTED_TAG:
            return node.value
        if node.value in _NULLS:
            return None
        is_parameter = key[:1] == ("models",) and key[2:3] == ("params",)
        return _typed(node.value) if is_parameter else node.value

    def _mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for name_node, value_node in node.value:
            name, line = name_node.value, _line_of(name_node)
            if not isinstance(name_node, yaml.ScalarNode):
                raise LineError("a key must be plain text; quote it if it starts with { or [", line, key)
            if name == "<<" and not name_node.style:
                sources = value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]
                for source in sources:
                    if not isinstance(source, yaml.MappingNode):
                        raise LineError("<< merges mappings only", line, key)
                    merged = self.content(source, key) | merged
            elif name in own:
                first_line = self.lines[*key, name]
                self._report(f"'{name}' is repeated; it first appears on line {first_line}", name_node, (*key, name))
            else:
                self.lines[*key, name] = line
                own[name] = self.content(value_node, (*key, name))
        return merged | own

    def _report(self, message: str | None, node: yaml.Node, key: Key) -> None:
        if message:
            self.problems.errors.append(LineError(message, _line_of(node), key))


def _typed(text: str) -> Any:
    """The value of an unquoted scalar by YAML 1.2's core schema, where `no` is text and `1e3` a number."""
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
