"""Reads JSON Lines files."""

import json
from pathlib import Path
from typing import Any

from reportgen.data.delimited import read_lines
from reportgen.data.sheet import Sheet, shown
from reportgen.data.typed_cells import column_of
from reportgen.errors import InputError


def read_json_lines(path: Path, encoding: str) -> Sheet:
    columns: dict[str, list[Any]] = {}
    lines: list[int] = []
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, object_pairs_hook=_without_repeats)
            if not isinstance(record, dict):
                raise ValueError("JSON Lines has one {...} on each line")
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise InputError(f"{path.name}, line {number} is not a JSON object: {reason}.") from None
        for name, cell in record.items():
            cells = columns.setdefault(name, [])
            cells.extend([*[None] * (len(lines) - len(cells)), cell])
        lines.append(number)
    padded = [column_of(cells + [None] * (len(lines) - len(cells))) for cells in columns.values()]
    return Sheet(path.name, [name.strip() for name in columns], padded, lambda row: f"line {lines[row]}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"it repeats the key {shown(max(keys, key=keys.count))}")
    return record
