"""Evaluates an expression over a table. Whatever involves a missing value is unknown."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core import limits
from reportgen.core.arrays import Floats
from reportgen.core.errors import AbsentError, InputError, suggest
from reportgen.data.cells import are_numbers, as_boolean, find_column, matches, parse_cell, spec_number, truth
from reportgen.data.sheet import texts_of
from reportgen.data.table import Formula, Table, floats
from reportgen.schema.base import Kind
from reportgen.schema.expression import Constant, Identifier, Node, Operation, parse

OnAbsent = Callable[[AbsentError], None]
Predictions = Mapping[str, Callable[[], Floats]]
Binary = Callable[[Any, Any], Any]
_LOGIC: dict[str, Binary] = {"and": operator.and_, "or": operator.or_}
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.mod, "**": np.power}
_FOLDED: dict[str, Binary] = {**_ARITHMETIC, "min": np.minimum, "max": np.maximum}  # over two or more operands
_UNARY = {"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}  # in the module operator
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_TYPES = {"numeric": "number", "whole": "number", "date": "date", "categorical": "text", "boolean": "boolean"}
_IN_WORDS = {"number": "a number", "date": "a date", "text": "a text", "boolean": "true or false"}


def evaluate(
    expression: str, table: Table, predictions: Predictions | None = None, on_absent: OnAbsent | None = None
) -> pd.Series:
    """True, false or unknown for each row, in the nullable boolean dtype.

    A level that the column lacks is an error. With `on_absent`, which is told of it, it equals no row's.
    """
    return _Evaluator(table, predictions, on_absent).run(expression).condition().rename(None)


@dataclass(frozen=True)
class CompiledFormula(Formula):
    """A derived column: an expression, with the kind and the levels of each column that it reads."""

    kinds: tuple[tuple[str, Kind], ...]
    levels: tuple[tuple[str, tuple[Any, ...]], ...]

    def __call__(self, rows: pd.DataFrame) -> pd.Series:
        """Floats, truth values or texts, with NaN where the result is unknown."""
        evaluator = _Evaluator(Table(rows[list(self.sources)], dict(self.kinds), dict(self.levels)))
        value = evaluator.run(self.expression)
        if value.type == "date":
            raise InputError(f"A formula gives a number, a text, or true or false, but {value}.")
        if value.type == "number":
            return evaluator.series(evaluator.numbers(value))
        if value.type == "boolean" and not value.cells.hasnans:
            return evaluator.series(value.cells.to_numpy(dtype=bool))
        return evaluator.series(value.cells.astype(object).where(value.cells.notna(), np.nan).to_numpy(), object)


def compile_formula(expression: str, table: Table) -> CompiledFormula:
    """Tries the expression on the table, so that any fault in it is raised here."""
    evaluator = _Evaluator(table)
    evaluator.run(expression)
    kinds = {str(value.column): table.kinds[str(value.column)] for value in evaluator.names.values()}
    levels = tuple((name, table.levels.get(name, ())) for name in kinds)
    formula = CompiledFormula(expression, tuple(kinds), tuple(kinds.items()), levels)
    formula(table.frame.head(1))
    return formula


@dataclass(frozen=True)
class _Value:
    cells: pd.Series
    type: str  # number, date, text or boolean
    source: str  # for messages
    column: str | None = None

    def __str__(self) -> str:
        return f"{self.source} is {_IN_WORDS[self.type]}"

    def flags(self) -> pd.Series | None:
        """The cells as true or false, if they are booleans or a column of texts such as yes and no."""
        if self.type == "text" and self.column:
            return as_boolean(self.cells)
        return self.cells if self.type == "boolean" else None

    def condition(self) -> pd.Series:
        if (flags := self.flags()) is None:
            raise InputError(f"Expected a condition that is true or false, but {self}. Compare it to a value.")
        return flags.astype("boolean")

    def check_zones(self, other: "_Value") -> None:
        if (self.cells.dt.tz is None) != (other.cells.dt.tz is None):
            raise InputError(f"Only one of {self.source} and {other.source} has a time zone.")


class _Evaluator:
    def __init__(self, table: Table, predictions: Predictions | None = None, on_absent: OnAbsent | None = None) -> None:
        self.table = table
        self.predictions = predictions or {}
        self.on_absent = on_absent
        self.names: dict[str, _Value] = {}
        self.sides: dict[int, _Value] = {}

    def run(self, expression: str) -> _Value:
        try:
            tree = parse(expression)
        except ValueError as error:
            raise InputError(str(error)) from None
        try:
            with np.errstate(all="ignore"):
                return self.value(tree)
        except RecursionError:
            raise InputError(f"the expression is nested past the depth limit of {limits.EXPRESSION_DEPTH}") from None

    def series(self, cells: Any, dtype: Any = None) -> pd.Series:
        return pd.Series(cells, index=self.table.frame.index, dtype=dtype)

    def value(self, node: Node) -> _Value:
        if isinstance(node, Identifier):
            if node.name not in self.names:
                self.names[node.name] = self.named(node.name)
            return self.names[node.name]
        if isinstance(node, Constant):
            readers: dict[str, Callable[[str], Any]] = {"number": spec_number, "boolean": truth, "text": str}
            cell = readers[node.kind](node.text)  # None for a number that overflows
            return _Value(self.series(np.nan if cell is None else cell), node.kind, f"'{node.text}'")
        symbol, operands = node.operator, map(self.value, node.operands)
        if symbol in _FOLDED:
            return reduce(lambda left, right: self.calculate(symbol, left, right), operands)
        if symbol in _UNARY:
            return self.finite(_UNARY[symbol](self.numbers(next(operands))))
        if symbol == "round":
            digits = [int(operand.text) for operand in node.operands[1:] if isinstance(operand, Constant)]
            return self.finite(self.numbers(next(operands)).round(digits[0] if digits else 0))
        if symbol == "if":
            return self.choose(*operands)
        if symbol in _LOGIC:
            flags = reduce(_LOGIC[symbol], map(_Value.condition, operands))
        elif symbol == "not":
            flags = ~next(operands).condition()
        elif symbol == "missing":
            flags = next(operands).cells.isna()
        else:
            flags = self.compare(symbol, *node.operands)
        return _Value(flags, "boolean", "a condition")

    def named(self, name: str) -> _Value:
        columns = self.table.frame.columns
        if name in self.predictions:
            if name in columns:
                raise InputError(f"'{name}' is both a model and a column. Rename the model.")
            return _Value(self.series(np.asarray(self.predictions[name](), dtype=float)), "number", f"'{name}'")
        if not matches(name, columns):
            raise InputError(
                f"'{name}' is not a column{' or a model' if self.predictions else ''}."
                f"{suggest(name, [*columns, *self.predictions])} If it is a text, put it in quotes."
            )
        column = find_column(self.table, name)
        return _Value(self.table.frame[column], _TYPES[self.table.kinds[column]], f"'{column}'", column)

    def numbers(self, value: _Value) -> Floats:
        coded = value.type == "text" and are_numbers(self.table.levels.get(value.column or "", ()))
        if (cells := value.cells if value.type == "number" or coded else value.flags()) is None:
            raise InputError(f"Expected a number, but {value}.")
        return floats(cells.astype(float) if cells.dtype == object else cells)

    def finite(self, numbers: Floats) -> _Value:
        return _Value(self.series(np.where(np.isfinite(numbers), numbers, np.nan)), "number", "a calculation")

    def calculate(self, symbol: str, left: _Value, right: _Value) -> _Value:
        if symbol == "-" and left.type == right.type == "date":
            left.check_zones(right)
            elapsed = left.cells.dt.as_unit("ms") - right.cells.dt.as_unit("ms")
            return self.finite(elapsed.to_numpy() / np.timedelta64(1, "D"))
        a, b = self.numbers(left), self.numbers(right)
        unknown = np.isnan(a) | np.isnan(b)  # NumPy has nan ** 0 == 1
        return self.finite(np.where(unknown, np.nan, _FOLDED[symbol](a, b)))

    def choose(self, condition: _Value, then: _Value, otherwise: _Value) -> _Value:
        if then.type == otherwise.type == "text":
            kind, a, b = "text", then.cells.astype(object), otherwise.cells.astype(object)
        elif "boolean" in (then.type, otherwise.type) and "number" not in (then.type, otherwise.type):
            kind, a, b = "boolean", then.condition(), otherwise.condition()
        else:
            kind, a, b = "number", self.series(self.numbers(then)), self.series(self.numbers(otherwise))
        flags = condition.condition()
        chosen = a.where(flags.to_numpy(dtype=bool, na_value=False), b.array)
        return _Value(chosen.mask(flags.isna().to_numpy()), kind, "the result of if")

    def side(self, node: Node) -> _Value:
        """`a < b < c` and `b in [...]` use b more than once, which nesting would make exponential."""
        if isinstance(node, Operation) and id(node) not in self.sides:
            self.sides[id(node)] = self.value(node)
        return self.sides.get(id(node)) or self.value(node)

    def compare(self, symbol: str, first: Node, second: Node) -> pd.Series:
        if isinstance(first, Constant) and isinstance(second, Identifier):
            return self.compare(_MIRRORED.get(symbol, symbol), second, first)
        test, left = getattr(operator, _COMPARISONS[symbol]), self.side(first)
        unknown = left.cells.isna()
        if isinstance(second, Constant) and left.column:
            a, b = self.against(left, second.text, ordering=symbol in _MIRRORED)
        else:
            right = self.side(second)
            a, b = self.comparable(symbol, left, right)
            unknown |= right.cells.isna()
        return self.series(test(a, b), "boolean").mask(unknown.to_numpy())

    def comparable(self, symbol: str, left: _Value, right: _Value) -> tuple[Any, Any]:
        if left.type == right.type == "date":
            left.check_zones(right)
            return left.cells, right.cells
        if left.type == right.type == "text" and symbol not in _MIRRORED:
            return texts_of(left.cells).to_numpy(), texts_of(right.cells).to_numpy()
        if "date" in (left.type, right.type):
            raise InputError(f"Cannot compare the two sides of {symbol}: {left}, and {right}.")
        return self.numbers(left), self.numbers(right)

    def against(self, value: _Value, text: str, ordering: bool) -> tuple[Any, Any]:
        """A column and a constant, in forms that can be compared. The constant takes the column's type."""
        column, cells = str(value.column), value.cells
        if value.type == "text" and ordering:
            if getattr(cells.dtype, "ordered", False):
                return cells.cat.codes, cells.cat.categories.get_loc(parse_cell(self.table, column, text))
            if not are_numbers(self.table.levels[column]) or spec_number(text) is None:
                raise InputError(f"The levels of '{column}' have no order. Use ==, != or in [...].")
            return self.numbers(value), spec_number(text)
        try:
            cell = parse_cell(self.table, column, text)
        except AbsentError as error:
            if self.on_absent is None:
                raise
            self.on_absent(error)
            cell = text
        if value.type == "text":
            return cells.isin([cell]), True
        # The column's own dtype compares, so that a float32 0.1 equals 0.1 and long integers stay exact.
        return self.numbers(value) if value.type == "boolean" else cells, cell
