"""Texts that are a missing value to the data and a level to the model: "", "nan", or the region NA."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from reportgen.data.columns import MISSING
from reportgen.data.table import Table
from reportgen.errors import InputError
from reportgen.models.inputs.probes import MADE_UP, alike, has_default, predictions, spread, usable, with_cells
from reportgen.models.model import Model
from reportgen.models.opened import AS_IS, Binding, Need
from reportgen.results.base import Assumption

_TRIAL_ROWS = 200
# What a missing value becomes on its way into a library that takes only text.
_PLACEHOLDERS = ("nan", "", "None", "<NA>")


def missing_as_trained(binding: Binding, column: str, need: Need) -> str | float | None:
    """NaN, None, or the recorded level that all the column's missing values stand for."""
    if column in binding.placeholders:
        return binding.placeholders[column]
    level = _level_for_missing(binding.table, column, need)
    if level is not None:
        binding.notes.append(f"It is given a missing '{column}' as the level '{level}' that it was trained on.")
        return level
    return None if need.none_for_missing else np.nan


def find_placeholders(model: Model, binding: Binding, *, only_text: bool) -> dict[str, str]:
    """By column, the text that the model knows in place of a missing value, which it does not know.

    `only_text` is for a format whose encoders cannot record a missing value in any other way.
    """
    table, placeholders = binding.table, {}
    for column, need in binding.needs.items():
        takes_text = need.form in ("text", "hashed")
        if column not in table.missing_texts or not (takes_text or need.levels):
            continue
        # A word that the data hold, such as None, may be a true level. Nobody calls a level nan.
        in_data = {*table.levels.get(column, ()), *(_missing_words(table, column) - {"nan", ""})}
        words = [word for word in (_PLACEHOLDERS if takes_text or only_text else ("nan",)) if word not in in_data]
        words = [word for word in words if takes_text or word in (need.levels or ())]
        if not words:
            continue
        rows = _trial_rows(model, table.frame, column)
        made_up = predictions(model, with_cells(rows, column, MADE_UP))
        as_missing = predictions(model, with_cells(rows, column, np.nan))
        knows_missing = as_missing is not None and not alike(as_missing, made_up)
        if knows_missing or not has_default(model, rows, column):
            continue
        for word in words:
            as_word = predictions(model, with_cells(rows, column, word))
            if as_word is not None and not (takes_text and alike(as_word, made_up)):
                binding.notes.append(f"It is given a missing '{column}' as the level '{word}' that it was trained on.")
                placeholders[column] = word
                break
    return placeholders


def check_missing_words(model: Model, binding: Binding, declared_missing: Collection[str]) -> None:
    """Ask where a text that was read as missing may be a level to the model."""
    table = binding.table
    for column in model.columns:
        need = binding.needs.get(column, AS_IS)
        if need.levels is not None:
            words = [] if _level_for_missing(table, column, need) is not None else _lost_levels(table, column, need)
        elif table.kinds[column] == "categorical" and need.form != "number":
            words = sorted(_missing_words(table, column).intersection(MISSING).difference(declared_missing))
        else:
            continue
        if not words:
            continue
        rows = _trial_rows(model, table.frame[table.frame[column].isna()], column)
        as_missing = predictions(model, rows)
        if not alike(as_missing, predictions(model, rows)):  # a random model proves nothing
            continue
        for word in words:
            as_word = predictions(model, with_cells(rows, column, word))
            if as_word is None or alike(as_word, as_missing):
                continue
            made_up = predictions(model, with_cells(rows, column, MADE_UP))
            known = need.levels is not None or (has_default(model, rows, column) and not alike(as_word, made_up))
            if known and (need.levels is not None or as_missing is None):
                raise _refusal(column, word)
            if known or _looks_like_a_level(table, column, word):
                doubt = _assumption(column, word)
                if binding.spec.scores is None or table.frame.loc[rows.index, binding.spec.scores].isna().any():
                    raise InputError(f"{doubt.message} {doubt.advice}")
                binding.assumptions.append(doubt)  # the scores settle it, and if they differ this is a likely cause


def _trial_rows(model: Model, frame: pd.DataFrame, column: str) -> pd.DataFrame:
    return usable(model, spread(frame, _TRIAL_ROWS)[list(model.columns)], column)


def _missing_words(table: Table, column: str) -> set[str]:
    written = table.missing_texts.get(column, ())
    return {form for text in written if text is not None for form in (text, text.strip())}


def _lost_levels(table: Table, column: str, need: Need) -> list[str]:
    """The recorded levels that were read as missing."""
    words = _missing_words(table, column)
    return [level for level in need.levels or () if isinstance(level, str) and level in words]


def _level_for_missing(table: Table, column: str, need: Need) -> str | None:
    written = table.missing_texts.get(column, frozenset())
    lost = _lost_levels(table, column, need)
    # A word such as NA may be a true level, which the report must not call missing.
    if len(lost) != 1 or lost[0].strip() in MISSING or None in written:
        return None
    level = lost[0]
    if level == "" or all(text is not None and level in (text, text.strip()) for text in written):
        return level
    return None


def _looks_like_a_level(table: Table, column: str, word: str) -> bool:
    """NA among codes in capitals, in a file that does not write NA for a missing value in any other column."""
    elsewhere = any(word in texts for name, texts in table.missing_texts.items() if name != column)
    among_codes = all(re.fullmatch("[A-Z]{2,5}", str(level)) for level in table.levels[column])
    return word == "NA" and among_codes and not elsewhere


def _refusal(column: str, level: str) -> InputError:
    if level.strip():
        fix = f"Set data.missing to a list without it, such as [], or set features.{column}.type: text."
    else:
        fix = (
            "The column has other missing values too. Correct the cells, or save the data as Parquet, which keeps "
            "them apart."
        )
    return InputError(f"It was trained on the level '{level}' of '{column}', which is read as a missing value. {fix}")


def _assumption(column: str, word: str) -> Assumption:
    return Assumption(
        message=f"'{word}' in '{column}' was read as a missing value. The model predicts otherwise if it is a level.",
        advice=f"If it is a level, set features.{column}.type: text. If it is missing, list it in data.missing.",
    )
