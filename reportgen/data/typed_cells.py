"""Columns from cells that each have a type of their own, as in Excel and JSON."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from reportgen.data.sheet import Raw, as_texts
from reportgen.data.table import label


def column_of(cells: Sequence[Any]) -> Raw:
    """Numbers as they are; anything else as text, to be read like a CSV column."""
    types = set(map(type, cells)) - {type(None)}
    if types and types <= {int, float}:
        exact = types == {int} and None in cells  # missing values must not round long ids
        return pd.Series(cells, dtype=object if exact else None)
    return as_texts([cell_text(cell) for cell in cells])


def cell_text(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False)
    if isinstance(cell, float) and len(label(cell).partition(".")[2]) == 3:
        return f"{cell}0"  # a true 1.234 must never pass for 1234 with a thousands separator
    if isinstance(cell, str):
        return cell.encode(errors="replace").decode()
    return "" if pd.isna(cell) else label(cell)
