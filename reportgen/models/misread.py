"""Levels that a model learned and that reading changes: it trims "WD ", and takes "" or "None" for a gap."""

import numpy as np
import pandas as pd

from reportgen.data.columns import MISSING
from reportgen.errors import InputError, ModelError
from reportgen.models.model import Model
from reportgen.models.opened import Binding, Need

_TRIAL_ROWS = 200


def gap_as_trained(binding: Binding, column: str, need: Need) -> str | float | None:
    """NaN, None, or the level that all the column's gaps stand for. Levels in doubt go to `binding.lost_levels`."""
    written = binding.table.gaps.get(column, frozenset())
    texts = {form for text in written if text is not None for form in (text, text.strip())}
    lost = [level for level in need.levels or () if isinstance(level, str) and level in texts]
    # A word such as NA may be a true level, which the report must not call missing.
    if len(lost) == 1 and lost[0].strip() not in MISSING and None not in written:
        level = lost[0]
        if level == "" or all(text is not None and level in (text, text.strip()) for text in written):
            binding.notes.append(f"It is given a gap in '{column}' as the level '{level}' that it was trained on.")
            return level
    binding.lost_levels[column] = lost
    return None if need.none_for_missing else np.nan


def check_trimmed(model: Model, binding: Binding) -> None:
    """Reading trims the spaces around a level. That must not change a prediction unnoticed."""
    frame = binding.table.frame
    for column in (name for name in model.columns if name not in binding.declared_levels):
        known = binding.known_levels.get(column)
        for written, level in binding.table.trimmed.get(column, {}).items():
            if known is not None and written not in known:
                continue
            if _predicts_otherwise(model, frame[frame[column] == level], column, written):
                raise InputError(
                    f"The data write '{written}' in '{column}' with spaces around it, and the model predicts otherwise "
                    f"for '{level}'. List the levels as it was trained on them, in "
                    f"quotes, under features.{column}.levels."
                )


def check_lost_levels(model: Model, binding: Binding) -> None:
    frame = binding.table.frame
    for column, levels in binding.lost_levels.items():
        for level in levels:
            if _predicts_otherwise(model, frame[frame[column].isna()], column, level):
                fix = (
                    f"Set data.missing to a list without it, such as [], or list it under features.{column}.levels."
                    if level.strip()
                    else "The column has other gaps too. Correct the cells, or save the data as Parquet, which keeps "
                    "them apart."
                )
                raise InputError(
                    f"It was trained on the level '{level}' of '{column}', which is read as a missing value. {fix}"
                )


def _predicts_otherwise(model: Model, rows: pd.DataFrame, column: str, written: str) -> bool:
    """Whether the text as the file writes it gives other predictions than the rows as they were read."""
    if not len(rows := rows.iloc[:_TRIAL_ROWS]):
        return False
    try:
        as_written, as_read, again = map(model.predict, (rows.assign(**{column: written}), rows, rows))
    except ModelError:
        return False  # it knows one spelling at most, and will say so if that is not ours
    return bool((as_read == again).all() and (as_written != as_read).any())
