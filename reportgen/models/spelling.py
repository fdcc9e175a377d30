"""Finds the form in which a model was trained on each column: its spelling, and its marker for a missing value."""

import datetime
import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats
from reportgen.core.errors import InputError, ModelError
from reportgen.data.cells import fold, truth
from reportgen.data.columns import MISSING
from reportgen.data.table import Table, label, with_column
from reportgen.models.model import AS_IS, Binding, Model, Need
from reportgen.schema.base import Assumption

_MADE_UP = "qzxj"  # a level that no model has seen
_ALSO_MADE_UP = "J7 kvwqzxjp"
_TOLERANCE = 1e-6

_SHUFFLED_ROWS = 50
_TRIED_ALONE = 5

_TRIAL_ROWS = 200
# What a missing value becomes on its way into a library that takes only text.
_PLACEHOLDERS = ("nan", "", "None", "<NA>")
_KEEP_BLANKS_APART = (
    "The column has other missing values too. Correct the cells, or save the data as Parquet, which keeps them apart."
)


def meaning(value: Any) -> str:
    """The same text for every spelling of a value; truth values are "1" and "0"."""
    text = label(value).strip()
    if re.match(r"[-+.\d]", text):  # else it is a word, and three failed conversions would be slow
        with suppress(ValueError):
            return str(int(text))
        with suppress(ValueError):
            return label(float(text))
        with suppress(ValueError):
            return label(pd.Timestamp(datetime.datetime.fromisoformat(text)))
    is_true = truth(text)
    return fold(text) if is_true is None else str(int(is_true))


def by_meaning(values: Sequence[Any]) -> dict[str, Any]:
    """The values by their meaning; empty if two of them mean the same."""
    meanings = {meaning(value): value for value in values}
    return meanings if len(meanings) == len(values) else {}


def sort_of(value: Any) -> type:
    """Whether a value is a truth value, a date, a text or a number."""
    if isinstance(value, bool | np.bool_):
        return bool
    if isinstance(value, datetime.date | np.datetime64):
        return datetime.date
    return str if isinstance(value, str) else float


# Trying a model on changed rows


def spread(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    """At most `count` rows, from all over the frame."""
    return rows.iloc[:: max(math.ceil(len(rows) / count), 1)]


def alike(first: Floats | None, second: Floats | None) -> bool:
    """Whether the model gave the same predictions twice, or failed twice."""
    if first is None or second is None:
        return first is None and second is None
    return not _differing_rows(first, second).any()


def _differing_rows(first: Floats, second: Floats) -> np.ndarray:
    return np.asarray(~np.isclose(first, second, rtol=_TOLERANCE, atol=0).all(axis=1))


def _predict_with(model: Model, rows: pd.DataFrame, column: str, cells: pd.Series | str | float) -> Floats | None:
    """For the rows with other cells, or one value throughout, in a column of Python objects."""
    return model.try_predict(with_column(rows, column, pd.Series(cells, index=rows.index, dtype=object)))


def _has_default(model: Model, rows: pd.DataFrame, column: str) -> bool:
    """Whether it treats all unknown levels alike. An encoder does; code that hashes or measures text does not."""
    return alike(_predict_with(model, rows, column, _MADE_UP), _predict_with(model, rows, column, _ALSO_MADE_UP))


def _usable(model: Model, rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The rows, without those whose other missing values may be why the model fails on them."""
    complete = rows.dropna(subset=[name for name in model.columns if name != column])
    return rows if len(complete) in (0, len(rows)) or model.takes(rows) else complete


# Values that reading spells otherwise than the file


class TakesText(InputError):
    """The model must be bound again, to a table in which these columns stay text."""

    def __init__(self, name: str, columns: list[str]) -> None:
        problem = f"It takes '{columns[0]}' as the file spells it. Set features.{columns[0]}.type: text."
        super().__init__(f"Model '{name}': {problem}", ("models", name))
        self.columns = columns


def check_recorded_spellings(binding: Binding) -> None:
    """Raise TakesText where the model records a level that reading made into a number, a date or a boolean."""
    table, needs = binding.table, binding.needs
    parsed = [name for name in needs if needs[name].levels and name in table.written and not _holds_text(table, name)]
    if columns := [name for name in parsed if set(_respelled(table, name)).intersection(needs[name].levels or ())]:
        raise TakesText(binding.name, columns)


def check_spellings(model: Model, binding: Binding, declared: Collection[str]) -> None:
    """Raise TakesText where the model knows the file's spelling, and treats ours as it does a made-up level.

    If it knows both and tells them apart, the spec must choose; `declared` are the columns for which it has.
    """
    table, columns, idle = binding.table, [], {}
    for column in model.columns:
        if (written := _cells_in_doubt(model, binding, column)).empty:
            continue
        rows = _usable(model, table.frame.loc[written.index, list(model.columns)], column)
        if (as_written := _predict_with(model, rows, column, written)) is None:
            continue
        if (as_read := model.try_predict(rows)) is None:
            if _fails_on_spelling(model, table, rows, column):
                columns.append(column)
            continue
        changed = _differing_rows(as_written, as_read)
        if not changed.any() and column not in declared and not _respelled(table, column).empty:
            idle[column] = written
        if not changed.any() or not alike(as_read, model.try_predict(rows)):  # a random model proves nothing
            continue
        made_up = _predict_with(model, rows, column, _MADE_UP)
        if made_up is not None and _has_default(model, rows, column):
            if alike(made_up[changed], as_written[changed]):  # it does not know the file's spelling
                continue
            # An encoder of texts that knows "1.10" saw the file's spelling, whatever else it knows.
            if alike(made_up[changed], as_read[changed]) or binding.needs.get(column, AS_IS) != AS_IS:
                columns.append(column)
                continue
        # A model that tells dates apart takes dates, and only misreads the file's order of day and month.
        if column not in declared and table.kinds[column] != "date":
            row, kind = rows.index[changed][0], "categorical" if table.kinds[column] == "boolean" else "numeric"
            levels = f"list the levels under features.{column}.levels"
            raise InputError(
                f"The data write '{written[row]}' in '{column}', which is read as {label(rows[column][row])}, and it "
                f"predicts otherwise for the two. If it was trained on the file's spelling, set features.{column}"
                f".type: text; if not, {levels if _holds_text(table, column) else f'set that type to {kind}'}."
            )
    if columns:
        raise TakesText(binding.name, columns)
    _check_together(model, table, pd.DataFrame(idle).dropna())


@contextmanager
def advising_text(binding: Binding) -> Iterator[None]:
    """Where a model fails on every row, name the columns that it may take as text."""
    try:
        yield
    except ModelError as error:
        table = binding.table
        wanted_text = "str" in error.message.replace(".", " ").replace("'", " ").split()
        for column in binding.columns:
            if column not in table.written or binding.needs.get(column, AS_IS).form not in ("as-is", "text"):
                continue
            cells = _respelled(table, column)
            if cells.empty and wanted_text and table.kinds[column] in ("whole", "boolean"):
                cells = table.written[column]
            if not cells.empty and table.kinds[column] != "numeric":
                error.message += f" If it takes '{cells.iloc[0]}' as text, set features.{column}.type: text."
        raise


def _check_together(model: Model, table: Table, written: pd.DataFrame) -> None:
    """Spellings that make no difference one column at a time may make one together, as in a key of two codes."""
    if written.shape[1] < 2 or written.empty:
        return
    rows = table.frame.loc[written.index, list(model.columns)]
    as_read = model.try_predict(rows)
    as_written = model.try_predict(pd.DataFrame(dict(rows.items()) | dict(written.items())))
    if as_read is None or as_written is None or alike(as_read, as_written):
        return
    if alike(as_read, model.try_predict(rows)):  # a random model proves nothing
        raise InputError(
            f"It predicts otherwise when it is given {', '.join(written.columns)} together as the file spells them. "
            "Under features, give each of them type: text if it was trained on that spelling, and another type if not."
        )


def _cells_in_doubt(model: Model, binding: Binding, column: str) -> pd.Series:
    """Cells as the file spells them, if it is worth giving them to the model so."""
    table, need = binding.table, binding.needs.get(column, AS_IS)
    nothing = pd.Series(dtype=object)
    if column not in table.written or need.form == "number":
        return nothing
    if _holds_text(table, column):
        return nothing if column in binding.declared_levels else _respelled(table, column)
    if need.form in ("text", "hashed"):
        return table.written[column]
    if need != AS_IS:
        return nothing  # its recorded levels have settled it
    # Code that we cannot look into mostly calculates with its numbers, and is given text only with cause.
    written, respelled = table.written[column], _respelled(table, column)
    values = table.frame[column].loc[written.index]
    merged = values.nunique() < written.nunique()
    only_notation = table.kinds[column] == "numeric" or respelled.str.contains(".", regex=False).all()
    if merged or not only_notation:
        return written
    suspects = written if respelled.empty else respelled
    rows = _usable(model, spread(table.frame.loc[suspects.index], _SHUFFLED_ROWS), column)
    shuffled = with_column(rows, column, rows[column].array.take(np.random.default_rng(0).permutation(len(rows))))
    # The cause is that it makes no difference to the model which of these values a row has.
    return written if alike(model.try_predict(rows), model.try_predict(shuffled)) else nothing


def _fails_on_spelling(model: Model, table: Table, rows: pd.DataFrame, column: str) -> bool:
    """Whether it fails on all values as read, or on respelled ones. Text would only hide a fault at one odd value."""
    respelled = rows[rows.index.isin(_respelled(table, column).index)]
    if len(respelled) and not model.takes(respelled):
        return True
    tried = spread(rows, _TRIED_ALONE)
    return not any(model.takes(tried.iloc[[position]]) for position in range(len(tried)))


def _holds_text(table: Table, column: str) -> bool:
    return any(isinstance(level, str) for level in table.levels.get(column, ())[:1])


def _respelled(table: Table, column: str) -> pd.Series:
    """Those of the sampled cells that the table spells otherwise than the file."""
    written = table.written[column]
    read = [label(value) for value in table.frame[column].loc[written.index]]
    return written[written != np.array(read, dtype=object)]


# Missing values


def missing_as_trained(binding: Binding, column: str, need: Need) -> str | float | None:
    """NaN, None, or the recorded level that all the column's missing values stand for."""
    level = binding.placeholders.get(column, _lost_levels(binding.table, column, need)[1])
    if level is None:
        return None if need.none_for_missing else np.nan
    binding.notes.append(f"It is given a missing '{column}' as the level '{level}' that it was trained on.")
    return level


def find_placeholders(model: Model, binding: Binding, *, only_text: bool) -> bool:
    """Whether the model knows a text in place of a missing value, which it does not know. The binding keeps those.

    `only_text` is for a format whose encoders cannot record a missing value in any other way.
    """
    table = binding.table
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
        rows = _usable(model, spread(table.frame, _TRIAL_ROWS), column)
        made_up = _predict_with(model, rows, column, _MADE_UP)
        as_missing = _predict_with(model, rows, column, np.nan)
        knows_missing = as_missing is not None and not alike(as_missing, made_up)
        if knows_missing or not _has_default(model, rows, column):
            continue
        for word in words:
            as_word = _predict_with(model, rows, column, word)
            if as_word is not None and not (takes_text and alike(as_word, made_up)):
                binding.placeholders[column] = word
                break
    return bool(binding.placeholders)


def check_missing_words(model: Model, binding: Binding, declared_missing: Collection[str]) -> None:
    """Ask where a text that was read as missing may be a level to the model."""
    table = binding.table
    for column in model.columns:
        need = binding.needs.get(column, AS_IS)
        words, level = _lost_levels(table, column, need)
        if need.levels is None and table.kinds[column] == "categorical" and need.form != "number":
            words = sorted(_missing_words(table, column).intersection(MISSING).difference(declared_missing))
        if not words or level is not None:
            continue
        rows = _usable(model, spread(table.frame[table.frame[column].isna()], _TRIAL_ROWS), column)
        as_missing = model.try_predict(rows)
        if not alike(as_missing, model.try_predict(rows)):  # a random model proves nothing
            continue
        for word in words:
            as_word = _predict_with(model, rows, column, word)
            if as_word is None or alike(as_word, as_missing):
                continue
            made_up = _predict_with(model, rows, column, _MADE_UP)
            known = need.levels is not None or (_has_default(model, rows, column) and not alike(as_word, made_up))
            if known and (need.levels is not None or as_missing is None):
                fix = f"Set data.missing to a list without it, such as [], or set features.{column}.type: text."
                raise InputError(
                    f"It was trained on the level '{word}' of '{column}', which is read as a missing value. "
                    + (fix if word.strip() else _KEEP_BLANKS_APART)
                )
            if known or (word == "NA" and _may_be_a_code(table, column)):
                doubt = f"'{word}' in '{column}' was read as a missing value. "
                doubt += "The model predicts otherwise if it is a level."
                advice = f"If it is a level, set features.{column}.type: text. "
                advice += "If it is missing, list it in data.missing."
                if binding.spec.scores is None or rows[binding.spec.scores].isna().any():
                    raise InputError(f"{doubt} {advice}")
                # The scores settle it, and if they differ this is a likely cause.
                binding.assumptions.append(Assumption(message=doubt, advice=advice))


def _missing_words(table: Table, column: str) -> set[str]:
    written = table.missing_texts.get(column, ())
    return {form for text in written if text is not None for form in (text, text.strip())}


def _lost_levels(table: Table, column: str, need: Need) -> tuple[list[str], str | None]:
    """The recorded levels that were read as missing; and the one, if any, that all the missing values stand for."""
    written, words = table.missing_texts.get(column, frozenset()), _missing_words(table, column)
    lost = [level for level in need.levels or () if isinstance(level, str) and level in words]
    # A word such as NA may be a true level, which the report must not call missing.
    if len(lost) != 1 or lost[0].strip() in MISSING or None in written:
        return lost, None
    is_only = lost[0] == "" or all(text is not None and lost[0] in (text, text.strip()) for text in written)
    return lost, lost[0] if is_only else None


def _may_be_a_code(table: Table, column: str) -> bool:
    """Whether NA stands among codes in capitals, in a file that writes it for a missing value in no other column."""
    elsewhere = any("NA" in texts for name, texts in table.missing_texts.items() if name != column)
    return not elsewhere and all(re.fullmatch("[A-Z]{2,5}", str(level)) for level in table.levels[column])
