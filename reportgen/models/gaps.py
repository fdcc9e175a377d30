"""Levels that a model learned and that reading takes for missing values, such as "" or "None"."""

from collections.abc import Sequence
from typing import Any

from reportgen.data.columns import MISSING
from reportgen.models.opened import Binding


def level_for_gaps(binding: Binding, column: str, levels: Sequence[Any]) -> str | None:
    """The training level that all the column's gaps stand for. Those in doubt go to `binding.lost_levels`."""
    written = binding.table.gaps.get(column, frozenset())
    texts = {form for text in written if text is not None for form in (text, text.strip())}
    lost = [level for level in levels if isinstance(level, str) and level in texts]
    # A word such as NA may be a true level, which the report must not call missing.
    if len(lost) == 1 and lost[0].strip() not in MISSING and None not in written:
        level = lost[0]
        if level == "" or all(text is not None and level in (text, text.strip()) for text in written):
            binding.notes.append(f"It is given a gap in '{column}' as the level '{level}' that it was trained on.")
            return level
    binding.lost_levels[column] = lost
    return None


def lost_level_message(column: str, level: str) -> str:
    fix = (
        f"Set data.missing to a list without it, such as [], or list it under features.{column}.levels."
        if level.strip()
        else "The column has other gaps too. Correct the cells, or save the data as Parquet, which keeps them apart."
    )
    return f"It was trained on the level '{level}' of '{column}', which is read as a missing value. {fix}"
