"""Parses the language of `where`, `constraints` and `derived` into a tree. Nothing here runs Python."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from reportgen.core import limits


@dataclass(frozen=True)
class Identifier:
    name: str


@dataclass(frozen=True)
class Constant:
    """Keeps its spelling, since the column it is compared with decides its type: 007 may be an id."""

    text: str
    kind: str  # number, text or boolean


@dataclass(frozen=True)
class Operation:
    operator: str
    operands: tuple["Node", ...]


Node = Identifier | Constant | Operation

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# The fewest and the most arguments of each function, and how it is written.
_FUNCTIONS = {
    "abs": (1, 1, "abs(x)"),
    "exp": (1, 1, "exp(x)"),
    "if": (3, 3, "if(condition, a, b)"),
    "log": (1, 1, "log(x)"),
    "max": (2, math.inf, "max(a, b, ...)"),
    "min": (2, math.inf, "min(a, b, ...)"),
    "missing": (1, 1, "missing(column)"),
    "round": (1, 2, "round(x) or round(x, 2)"),
    "sqrt": (1, 1, "sqrt(x)"),
}
_WORDS = ("and", "or", "not", "in")
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<text>\d{4}-\d\d-\d\d(?!\d))
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | '(?P<single>[^']*)' | "(?P<double>[^"]*)" | `(?P<quoted>[^`]+)`
      | (?P<name>[^\W\d][\w.]*)
      | (?P<symbol><=|>=|==|!=|\*\*|[-+*/%<>()\[\],])
    )""",
    re.VERBOSE,
)
_HINTS = {"=": "write == to compare", "&": "write and", "|": "write or", "!": "write not", "~": "write not"}
_END = ("end", "")


def _tokens(expression: str) -> Iterator[tuple[str, str]]:
    position, end = 0, len(expression.rstrip())
    while position < end:
        match = _TOKEN.match(expression, position)
        if match is None or match.lastgroup is None:
            character = expression[position:].lstrip()[0]
            fallback = "it is never closed" if character in "'\"`" else "put backticks around odd names"
            raise ValueError(f"unexpected {character} in the expression; {_HINTS.get(character, fallback)}")
        kind, text = match.lastgroup, match[match.lastgroup]
        if kind == "name" and text.lower() in _WORDS:
            yield "symbol", text.lower()
        elif kind == "name" and text.lower() in ("true", "false"):
            yield "boolean", text
        else:
            yield ("text" if kind in ("single", "double") else kind), text
        position = match.end()


class _Parser:
    def __init__(self, expression: str) -> None:
        self.ahead = [_END, *reversed(list(_tokens(expression)))]
        self.depth = 0

    def take(self, *symbols: str) -> str | None:
        kind, text = self.ahead[-1]
        return self.ahead.pop()[1] if kind == "symbol" and text in symbols else None

    def unexpected(self, wanted: str) -> ValueError:
        token = "the end" if self.ahead[-1] == _END else f"'{self.ahead[-1][1]}'"
        return ValueError(f"expected {wanted} in the expression, found {token}")

    def expect(self, symbol: str) -> None:
        if not self.take(symbol):
            raise self.unexpected(f"'{symbol}'")

    def deeper(self) -> None:
        self.depth += 1
        if self.depth > limits.EXPRESSION_DEPTH:
            raise ValueError(f"the expression is nested past the depth limit of {limits.EXPRESSION_DEPTH}")

    def nested(self, rule: Callable[[], Node]) -> Node:
        self.deeper()
        node = rule()
        self.depth -= 1
        return node

    def joined(self, word: str, rule: Callable[[], Node]) -> Node:
        operands = [rule()]
        while self.take(word):
            operands.append(rule())
        return operands[0] if len(operands) == 1 else Operation(word, tuple(operands))

    def either(self) -> Node:
        return self.joined("or", lambda: self.joined("and", self.negation))

    def negation(self) -> Node:
        return Operation("not", (self.nested(self.negation),)) if self.take("not") else self.comparison()

    def comparison(self) -> Node:
        left = self.sum()
        if self.take("not"):
            self.expect("in")
            return Operation("not", (self.membership(left),))
        if self.take("in"):
            return self.membership(left)
        links = []
        while operator := self.take(*COMPARISONS):
            right = self.sum()
            links.append(Operation(operator, (left, right)))
            left = right
        return Operation("and", tuple(links)) if links else left

    def membership(self, value: Node) -> Node:
        opening = self.take("[", "(")
        if opening is None:
            raise self.unexpected("a list such as ['a', 'b']")
        closing = "]" if opening == "[" else ")"
        options = [self.nested(self.sum)]
        while self.take(",") and self.ahead[-1] != ("symbol", closing):
            options.append(self.nested(self.sum))
        self.expect(closing)
        return Operation("or", tuple(Operation("==", (value, option)) for option in options))

    def chain(self, operators: tuple[str, ...], rule: Callable[[], Node]) -> Node:
        operands, depth = [rule()], self.depth
        previous = None
        while operator := self.take(*operators):
            # A run of one operator stays flat, so a long sum is not deep.
            if previous not in (None, operator):
                self.deeper()
                operands = [Operation(str(previous), tuple(operands))]
            operands.append(rule())
            previous = operator
        self.depth = depth
        return operands[0] if previous is None else Operation(previous, tuple(operands))

    def sum(self) -> Node:
        return self.chain(("+", "-"), lambda: self.chain(("*", "/", "%"), self.signed))

    def signed(self) -> Node:
        if self.take("+"):
            return self.nested(self.signed)
        if self.take("-"):
            operand = self.nested(self.signed)
            # A negative number stays a constant, since -1 may be a level or an id.
            if (text := _number_text(operand)) and not text.startswith("-"):
                return Constant(f"-{text}", "number")
            return Operation("-", (Constant("0", "number"), operand))
        base = self.atom()
        return Operation("**", (base, self.nested(self.signed))) if self.take("**") else base

    def atom(self) -> Node:
        if self.take("("):
            inner = self.nested(self.either)
            self.expect(")")
            return inner
        kind, text = self.ahead[-1]
        if kind in ("symbol", "end"):
            raise self.unexpected("a name or a value")
        self.ahead.pop()
        if kind == "name" and self.take("("):
            return self.call(text)
        return Identifier(text) if kind in ("name", "quoted") else Constant(text, kind)

    def call(self, name: str) -> Node:
        function = name.lower()
        if function not in _FUNCTIONS:
            raise ValueError(f"'{name}' is not a function; the functions are {', '.join(_FUNCTIONS)}")
        arguments = [self.nested(self.either)]
        while self.take(","):
            arguments.append(self.nested(self.either))
        self.expect(")")
        fewest, most, usage = _FUNCTIONS[function]
        if not fewest <= len(arguments) <= most:
            raise ValueError(f"{function} has the wrong number of arguments; write {usage}")
        if function == "missing" and not isinstance(arguments[0], Identifier):
            raise ValueError(f"expected a column in {usage}")
        if function == "round" and arguments[1:] and not re.fullmatch("-?[0-9]{1,2}", _number_text(arguments[1])):
            raise ValueError(f"the digits to round to must be a whole number from -99 to 99; write {usage}")
        return Operation(function, tuple(arguments))


def _number_text(node: Node) -> str:
    """Empty unless it is a number."""
    return node.text if isinstance(node, Constant) and node.kind == "number" else ""


@lru_cache(maxsize=256)
def parse(expression: str) -> Node:
    """The expression's tree; a ValueError says what is wrong with it."""
    if len(expression) > limits.EXPRESSION_LENGTH:
        raise ValueError(f"the expression is past the length limit of {limits.EXPRESSION_LENGTH:,} characters")
    parser = _Parser(expression)
    tree = parser.either()
    if parser.ahead[-1] != _END:
        raise parser.unexpected("an operator (quote texts, and put backticks around names with spaces)")
    return tree


def names_in(expression: str) -> list[str]:
    """The columns and models that an expression mentions, in order."""
    pairs = pairwise([*_tokens(expression), _END])
    names = (text for (kind, text), after in pairs if kind == "quoted" or (kind == "name" and after != ("symbol", "(")))
    return list(dict.fromkeys(names))


def as_name(column: str) -> str:
    """A column as an expression writes it."""
    is_plain = re.fullmatch(r"[^\W\d]\w*", column) and column.lower() not in (*_WORDS, "true", "false")
    return column if is_plain else f"`{column}`"


def as_text(level: str) -> str:
    return f'"{level}"' if "'" in level else f"'{level}'"
