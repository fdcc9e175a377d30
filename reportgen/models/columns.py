"""Finds a model's columns in the table."""

from collections.abc import Sequence

from reportgen.data.names import fold, skeleton
from reportgen.data.table import Table
from reportgen.errors import InputError, suggest
from reportgen.models.opened import Opened


def column_meant(name: str, available: Sequence[str]) -> str | None:
    """The column of that name, or else the only one that differs by case, spaces or punctuation."""
    if name in available:
        return name
    for simplify in (fold, skeleton):
        if len(found := [column for column in available if simplify(column) == simplify(name)]) == 1:
            return found[0]
    return None


def match_columns(opened: Opened, table: Table, features: Sequence[str]) -> dict[str, str]:
    """The model's names by the table's names, in the model's order."""
    available = list(table.frame.columns)
    names = tuple(features) if opened.columns is None else opened.columns
    if opened.width not in (None, len(names)):
        raise InputError(
            f"It takes {opened.width} columns and does not name them, but {len(names)} were offered "
            f"({', '.join(names)}). List its columns, in training order, under models.{opened.name}.features."
        )
    roles = {table.id: "id", table.target: "target"}
    matched: dict[str, str] = {}
    absent = []
    for name in names:
        column = column_meant(name, available)
        if name in opened.ignored and (column is None or column in roles):
            continue
        if column is None:
            absent.append(name)
        elif column in matched:
            raise InputError(f"Its columns '{matched[column]}' and '{name}' are both '{column}' in the data.")
        elif column in roles:
            raise InputError(
                f"It takes the {roles[column]} column '{column}' as a feature, which is usually a leak. "
                f"Train it without that column or, to explain it as it is, remove data.{roles[column]}."
            )
        else:
            matched[column] = name
    if absent:
        hint = suggest(absent[0], [column for column in available if column not in matched])
        raise InputError(f"It needs columns that the data lacks: {', '.join(map(repr, absent))}.{hint}")
    if not matched:
        raise InputError("It has no columns to explain. The data needs more than an id and a target.")
    return matched
