"""Evaluates an expression over a table. Whatever involves a missing value is unknown."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from reportgen import limits
from reportgen.arrays import Floats
from reportgen.data.cells import LevelFinder, as_boolean, find_column, parse_cell, truth
from reportgen.data.names import matches
from reportgen.data.numbers import spec_number
from reportgen.data.table import Table, label
from reportgen.errors import InputError, suggest
from reportgen.spec.expression import Constant, Name, Node, Operation, parse

Predictions = Mapping[str, Callable[[], Floats]]
Binary = Callable[[Any, Any], Any]
_LOGIC: dict[str, Binary] = {"and": operator.and_, "or": operator.or_}
_ARITHMETIC: dict[str, Binary] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "**": np.power,
}
_COMPARISONS: dict[str, Binary] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_TYPES = {"numeric": "number", "whole": "number", "date": "date", "categorical": "text", "boolean": "boolean"}
_IN_WORDS = {"number": "a number", "date": "a date", "text": "a text", "boolean": "true or false"}


@dataclass(frozen=True)
class _Value:
    cells: pd.Series
    type: str  # number, date, text or boolean
    source: str  # for messages
    column: str | None = None

    def __str__(self) -> str:
        return f"{self.source} is {_IN_WORDS[self.type]}"


def evaluate(expression: str, table: Table, predictions: Predictions = MappingProxyType({})) -> pd.Series:
    """True, false or unknown for each row, in the nullable boolean dtype."""
    try:
        tree = parse(expression)
    except ValueError as error:
        raise InputError(str(error)) from None
    try:
        with np.errstate(all="ignore"):
            return _Walk(table, predictions).condition(tree).rename(None)
    except RecursionError:
        raise InputError(f"the expression is nested past the depth limit of {limits.EXPRESSION_DEPTH}") from None


class _Walk:
    def __init__(self, table: Table, predictions: Predictions) -> None:
        self.table = table
        self.predictions = predictions
        self.names: dict[str, _Value] = {}
        self.sides: dict[int, _Value] = {}

    def series(self, cells: Any, dtype: Any = None) -> pd.Series:
        return pd.Series(cells, index=self.table.frame.index, dtype=dtype)

    def condition(self, node: Node) -> pd.Series:
        value = self.value(node)
        flags = _flags(value)
        if flags is None:
            raise InputError(f"Expected a condition that is true or false, but {value}. Compare it to a value.")
        return flags.astype("boolean")

    def value(self, node: Node) -> _Value:
        if isinstance(node, Name):
            if node.name not in self.names:
                self.names[node.name] = self.named(node.name)
            return self.names[node.name]
        if isinstance(node, Constant):
            return self.constant(node)
        if node.operator in _ARITHMETIC:
            return reduce(
                lambda left, right: self.calculate(node.operator, left, right), map(self.value, node.operands)
            )
        if node.operator in _LOGIC:
            flags = reduce(_LOGIC[node.operator], map(self.condition, node.operands))
        elif node.operator == "not":
            flags = ~self.condition(node.operands[0])
        elif node.operator == "missing":
            flags = self.value(node.operands[0]).cells.isna().astype("boolean")
        else:
            flags = self.compare(node.operator, *node.operands)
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

    def constant(self, node: Constant) -> _Value:
        cell: Any = node.text
        if node.kind == "boolean":
            cell = truth(node.text)
        elif node.kind == "number" and (cell := spec_number(node.text)) is None:
            cell = np.nan  # too large, like any other overflow
        return _Value(self.series(cell), node.kind, f"'{node.text}'")

    def numbers(self, value: _Value) -> Floats:
        coded = value.type == "text" and LevelFinder(self.table.levels.get(value.column or "", ())).numeric
        cells = value.cells if value.type == "number" or coded else _flags(value)
        if cells is None:
            raise InputError(f"Expected a number, but {value}.")
        if cells.dtype == object:
            cells = cells.astype(float)
        return np.asarray(cells.to_numpy(dtype=float, na_value=np.nan))

    def side(self, node: Node) -> _Value:
        """`a < b < c` and `b in [...]` use b more than once, which nesting would make exponential."""
        if not isinstance(node, Operation):
            return self.value(node)
        if id(node) not in self.sides:
            self.sides[id(node)] = self.value(node)
        return self.sides[id(node)]

    def calculate(self, symbol: str, left: _Value, right: _Value) -> _Value:
        if symbol == "-" and left.type == right.type == "date":
            _refuse_mixed_zones(left, right)
            days = (left.cells.dt.as_unit("ms") - right.cells.dt.as_unit("ms")) / pd.Timedelta(days=1)
            return _Value(days, "number", "a number of days")
        one, two = self.numbers(left), self.numbers(right)
        result = _ARITHMETIC[symbol](one, two)
        known = np.isfinite(result) & ~np.isnan(one) & ~np.isnan(two)  # NumPy has nan ** 0 == 1
        return _Value(self.series(np.where(known, result, np.nan)), "number", "a calculation")

    def compare(self, symbol: str, first: Node, second: Node) -> pd.Series:
        test, ordering = _COMPARISONS[symbol], symbol not in ("==", "!=")
        first, second = _signed(first), _signed(second)
        if isinstance(second, Constant) and (left := self.side(first)).column:
            return self.against(left, test, second.text, ordering)
        if isinstance(first, Constant) and (right := self.side(second)).column:
            return self.against(right, lambda cells, cell: test(cell, cells), first.text, ordering)
        left, right = self.side(first), self.side(second)
        if left.type == right.type == "date":
            _refuse_mixed_zones(left, right)
            one, two = left.cells, right.cells
        elif left.type == right.type == "text" and not ordering:
            one, two = (side.cells.astype(object).map(label) for side in (left, right))
        elif "date" in (left.type, right.type):
            raise InputError(f"Cannot compare the two sides of {symbol}: {left}, and {right}.")
        else:
            one, two = self.numbers(left), self.numbers(right)
        return self.known(test(one, two), left, right)

    def against(self, value: _Value, test: Binary, text: str, ordering: bool) -> pd.Series:
        """A column against a constant, which takes the column's type."""
        column, cells = str(value.column), value.cells
        if value.type == "text" and ordering:
            if getattr(cells.dtype, "ordered", False):
                level = cells.cat.categories.get_loc(parse_cell(self.table, column, text))
                return self.known(test(cells.cat.codes, level), value)
            if not LevelFinder(self.table.levels[column]).numeric or spec_number(text) is None:
                raise InputError(f"The levels of '{column}' have no order. Use ==, != or in [...].")
            return self.known(test(self.numbers(value), spec_number(text)), value)
        cell = parse_cell(self.table, column, text)
        if value.type == "text":
            return self.known(test(cells.isin([cell]), True), value)
        if value.type == "boolean":
            return self.known(test(self.numbers(value), cell), value)
        # The column's own dtype compares, so that a float32 0.1 equals 0.1 and long integers stay exact.
        return self.known(test(cells, cell).fillna(False), value)

    def known(self, flags: Any, *sides: _Value) -> pd.Series:
        unknown = np.logical_or.reduce([side.cells.isna().to_numpy() for side in sides])
        return self.series(pd.arrays.BooleanArray(np.asarray(flags, dtype=bool), unknown))


def _flags(value: _Value) -> pd.Series | None:
    """The cells as true or false, if they are booleans or a column of texts such as yes and no."""
    if value.type == "text" and value.column:
        return as_boolean(value.cells)
    return value.cells if value.type == "boolean" else None


def _signed(node: Node) -> Node:
    """The parser writes -1 as 0 - 1, but it may be a level or an id."""
    match node:
        case Operation("-", (Constant("0", "number"), Constant(text, "number"))):
            return Constant(f"-{text}", "number")
    return node


def _refuse_mixed_zones(left: _Value, right: _Value) -> None:
    if (left.cells.dt.tz is None) != (right.cells.dt.tz is None):
        raise InputError(f"Only one of {left.source} and {right.source} has a time zone.")
