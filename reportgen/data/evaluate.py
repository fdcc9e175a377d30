"""Evaluates an expression over a table. Whatever involves a missing value is unknown."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core import limits
from reportgen.core.arrays import Floats
from reportgen.core.errors import AbsentError, InputError, suggest
from reportgen.data.cells import LevelFinder, as_boolean, find_column, matches, parse_cell, spec_number, truth
from reportgen.data.sheet import texts_of
from reportgen.data.table import Table
from reportgen.schema.base import Kind
from reportgen.schema.expression import Constant, Name, Node, Operation, parse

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
    expression: str, table: Table, predictions: Predictions = MappingProxyType({}), on_absent: OnAbsent | None = None
) -> pd.Series:
    """True, false or unknown for each row, in the nullable boolean dtype.

    A level that the column lacks is an error. With `on_absent`, which is told of it, it equals no row's.
    """
    return _condition(_Evaluator(table, predictions, on_absent).run(expression)).rename(None)


@dataclass(frozen=True)
class CompiledFormula:
    """A derived column: an expression, with the kind and the levels of each column that it reads."""

    expression: str
    sources: tuple[str, ...]
    kinds: tuple[Kind, ...]
    levels: tuple[tuple[Any, ...], ...]

    def __call__(self, rows: pd.DataFrame) -> pd.Series:
        """Floats, truth values or texts, with NaN where the result is unknown."""
        kinds = dict(zip(self.sources, self.kinds, strict=True))
        levels = dict(zip(self.sources, self.levels, strict=True))
        evaluator = _Evaluator(Table(rows[list(self.sources)], kinds, levels), {})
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
    evaluator = _Evaluator(table, {})
    evaluator.run(expression)
    sources = tuple(dict.fromkeys(str(value.column) for value in evaluator.names.values()))
    kinds = tuple(table.kinds[name] for name in sources)
    levels = tuple(table.levels.get(name, ()) for name in sources)
    formula = CompiledFormula(expression, sources, kinds, levels)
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


class _Evaluator:
    def __init__(self, table: Table, predictions: Predictions, on_absent: OnAbsent | None = None) -> None:
        self.table = table
        self.predictions = predictions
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
        if isinstance(node, Name):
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
            flags = reduce(_LOGIC[symbol], map(_condition, operands))
        elif symbol == "not":
            flags = ~_condition(next(operands))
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
        coded = value.type == "text" and LevelFinder(self.table.levels.get(value.column or "", ())).numeric
        cells = value.cells if value.type == "number" or coded else _flags(value)
        if cells is None:
            raise InputError(f"Expected a number, but {value}.")
        if cells.dtype == object:
            cells = cells.astype(float)
        return np.asarray(cells.to_numpy(dtype=float, na_value=np.nan))

    def finite(self, numbers: Floats) -> _Value:
        return _Value(self.series(np.where(np.isfinite(numbers), numbers, np.nan)), "number", "a calculation")

    def calculate(self, symbol: str, left: _Value, right: _Value) -> _Value:
        if symbol == "-" and left.type == right.type == "date":
            _refuse_mixed_zones(left, right)
            elapsed = left.cells.dt.as_unit("ms") - right.cells.dt.as_unit("ms")
            return self.finite(elapsed.to_numpy() / np.timedelta64(1, "D"))
        a, b = self.numbers(left), self.numbers(right)
        unknown = np.isnan(a) | np.isnan(b)  # NumPy has nan ** 0 == 1
        return self.finite(np.where(unknown, np.nan, _FOLDED[symbol](a, b)))

    def choose(self, condition: _Value, then: _Value, otherwise: _Value) -> _Value:
        if then.type == otherwise.type == "text":
            kind, a, b = "text", then.cells.astype(object), otherwise.cells.astype(object)
        elif "boolean" in (then.type, otherwise.type) and "number" not in (then.type, otherwise.type):
            kind, a, b = "boolean", _condition(then), _condition(otherwise)
        else:
            kind, a, b = "number", self.series(self.numbers(then)), self.series(self.numbers(otherwise))
        flags = _condition(condition)
        chosen = a.where(flags.to_numpy(dtype=bool, na_value=False), b.array)
        return _Value(chosen.mask(flags.isna().to_numpy()), kind, "the result of if")

    def side(self, node: Node) -> _Value:
        """`a < b < c` and `b in [...]` use b more than once, which nesting would make exponential."""
        if not isinstance(node, Operation):
            return self.value(node)
        if id(node) not in self.sides:
            self.sides[id(node)] = self.value(node)
        return self.sides[id(node)]

    def compare(self, symbol: str, first: Node, second: Node) -> pd.Series:
        if isinstance(first, Constant) and isinstance(second, Name):
            return self.compare(_MIRRORED.get(symbol, symbol), second, first)
        test, left = getattr(operator, _COMPARISONS[symbol]), self.side(first)
        if isinstance(second, Constant) and left.column:
            return self.known(test(*self.against(left, second.text, ordering=symbol in _MIRRORED)), [left])
        right = self.side(second)
        if left.type == right.type == "date":
            _refuse_mixed_zones(left, right)
            a, b = left.cells, right.cells
        elif left.type == right.type == "text" and symbol not in _MIRRORED:
            a, b = texts_of(left.cells).to_numpy(), texts_of(right.cells).to_numpy()
        elif "date" in (left.type, right.type):
            raise InputError(f"Cannot compare the two sides of {symbol}: {left}, and {right}.")
        else:
            a, b = self.numbers(left), self.numbers(right)
        return self.known(test(a, b), [left, right])

    def against(self, value: _Value, text: str, ordering: bool) -> tuple[Any, Any]:
        """A column and a constant, in forms that can be compared. The constant takes the column's type."""
        column, cells = str(value.column), value.cells
        if value.type == "text" and ordering:
            if getattr(cells.dtype, "ordered", False):
                return cells.cat.codes, cells.cat.categories.get_loc(parse_cell(self.table, column, text))
            if not LevelFinder(self.table.levels[column]).numeric or spec_number(text) is None:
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

    def known(self, flags: Any, sides: Sequence[_Value]) -> pd.Series:
        unknown = np.logical_or.reduce([side.cells.isna().to_numpy() for side in sides])
        return self.series(flags, "boolean").mask(unknown)


def _flags(value: _Value) -> pd.Series | None:
    """The cells as true or false, if they are booleans or a column of texts such as yes and no."""
    if value.type == "text" and value.column:
        return as_boolean(value.cells)
    return value.cells if value.type == "boolean" else None


def _condition(value: _Value) -> pd.Series:
    flags = _flags(value)
    if flags is None:
        raise InputError(f"Expected a condition that is true or false, but {value}. Compare it to a value.")
    return flags.astype("boolean")


def _refuse_mixed_zones(left: _Value, right: _Value) -> None:
    if (left.cells.dt.tz is None) != (right.cells.dt.tz is None):
        raise InputError(f"Only one of {left.source} and {right.source} has a time zone.")
