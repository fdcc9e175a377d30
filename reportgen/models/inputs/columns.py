"""Finds a model's columns in the table."""

import re
from collections.abc import Sequence

from reportgen.data.cells import fold, skeleton
from reportgen.data.table import Table
from reportgen.errors import InputError, suggest
from reportgen.models.opened import ExactNames, Opened

# LightGBM writes `loan amount` as `loan_amount`, and the converters to ONNX do so with all punctuation.
_RENAMING_LIBRARIES = frozenset({"lightgbm", "onnxruntime"})


def column_meant(name: str, available: Sequence[str]) -> str | None:
    """The column of that name, or else the only one that differs by case, spaces or punctuation."""
    candidates = _closest(name, available)
    return candidates[0] if len(candidates) == 1 else None


def _closest(name: str, available: Sequence[str]) -> list[str]:
    if name in available:
        return [name]
    for simplify in (fold, skeleton, _stem):
        if candidates := [column for column in available if simplify(column) == simplify(name)]:
            return candidates
    return []


def _stem(name: str) -> str:
    """skl2onnx also puts an underscore before a name that starts with a digit."""
    return skeleton(name).removeprefix("_")


def _column_for(name: str, opened: Opened, available: Sequence[str], features: Sequence[str]) -> str | None:
    """The table's column for one of the model's names. Where several could be it, the spec must choose."""
    candidates = _closest(name, available)
    may_be_renamed = opened.modules & _RENAMING_LIBRARIES and not isinstance(opened.columns, ExactNames)
    if may_be_renamed and opened.columns and "_" in name and name in available:
        renamed = [column for column in available if re.sub(r"\W", "_", column) == name]
        candidates += [column for column in renamed if column not in opened.columns]
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    for listed in (opened.spec.features or (), features):
        chosen = [column for column in candidates if column in listed]
        if len(chosen) == 1:
            return chosen[0]
    raise InputError(
        f"Its column '{name}' could be '{candidates[0]}' or '{candidates[1]}' in the data, since names lose their "
        f"spaces and punctuation when some models are saved. List its columns as the data spell them under "
        f"models.{opened.name}.features."
    )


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
        column = _column_for(name, opened, available, features)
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
