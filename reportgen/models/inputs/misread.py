"""Finds the columns that a model takes as the file spells them, though reading turns 02116 into 2116."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from reportgen.data.table import Table, label
from reportgen.errors import InputError, ModelError
from reportgen.models.inputs.probes import (
    MADE_UP,
    alike,
    differing_rows,
    has_default,
    predictions,
    spread,
    usable,
    with_cells,
)
from reportgen.models.model import Model
from reportgen.models.opened import AS_IS, Binding

_SHUFFLED_ROWS = 50
_TRIED_ALONE = 5


class TakesText(InputError):
    """The model must be bound again, to a table in which these columns stay text."""

    def __init__(self, name: str, columns: list[str]) -> None:
        super().__init__(
            f"Model '{name}': It takes '{columns[0]}' as the file spells it. Set features.{columns[0]}.type: text.",
            ("models", name),
        )
        self.columns = columns


def check_recorded_spellings(binding: Binding) -> None:
    """Raise TakesText where the model records a level that reading made into a number, a date or a boolean."""
    table = binding.table
    columns = [
        column
        for column, need in binding.needs.items()
        if need.levels
        and column in table.written
        and not _holds_text(table, column)
        and not set(_respelled(table, column)).isdisjoint(need.levels)
    ]
    if columns:
        raise TakesText(binding.name, columns)


def check_spellings(model: Model, binding: Binding, declared: Collection[str]) -> None:
    """Raise TakesText where the model knows the file's spelling, and treats ours as it does a made-up level.

    If it knows both and tells them apart, the spec must choose; `declared` are the columns for which it has.
    """
    table, columns, idle = binding.table, [], {}
    for column in model.columns:
        written = _cells_in_doubt(model, binding, column)
        if written.empty:
            continue
        rows = usable(model, table.frame.loc[written.index, list(model.columns)], column)
        as_written = predictions(model, with_cells(rows, column, written))
        if as_written is None:
            continue
        as_read = predictions(model, rows)
        if as_read is None:
            if _fails_on_spelling(model, table, rows, column):
                columns.append(column)
            continue
        changed = differing_rows(as_written, as_read)
        if not changed.any() and column not in declared and not _respelled(table, column).empty:
            idle[column] = written
        if not changed.any() or not alike(as_read, predictions(model, rows)):  # a random model proves nothing
            continue
        made_up = predictions(model, with_cells(rows, column, MADE_UP))
        if made_up is not None and has_default(model, rows, column):
            knows_written = not alike(made_up[changed], as_written[changed])
            knows_read = not alike(made_up[changed], as_read[changed])
            if not knows_written:
                continue
            # An encoder of texts that knows "1.10" saw the file's spelling, whatever else it knows.
            if not knows_read or binding.needs.get(column, AS_IS) != AS_IS:
                columns.append(column)
                continue
        # A model that tells dates apart takes dates, and only misreads the file's order of day and month.
        if column not in declared and table.kinds[column] != "date":
            raise _question(table, column, rows.index[changed][0])
    if columns:
        raise TakesText(binding.name, columns)
    _check_together(model, table, pd.DataFrame(idle).dropna())


def _check_together(model: Model, table: Table, written: pd.DataFrame) -> None:
    """Spellings that make no difference one column at a time may make one together, as in a key of two codes."""
    if written.shape[1] < 2 or written.empty:
        return
    rows = table.frame.loc[written.index, list(model.columns)]
    as_read, as_written = predictions(model, rows), predictions(model, rows.assign(**dict(written.items())))
    if as_read is None or as_written is None or alike(as_read, as_written):
        return
    if alike(as_read, predictions(model, rows)):  # a random model proves nothing
        raise InputError(
            f"It predicts otherwise when it is given {', '.join(written.columns)} together as the file spells them. "
            "Under features, give each of them type: text if it was trained on that spelling, and another type if not."
        )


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
    return written if _treats_alike(model, table.frame.loc[suspects.index], column) else nothing


def _fails_on_spelling(model: Model, table: Table, rows: pd.DataFrame, column: str) -> bool:
    """Whether it fails on all values as read, or on respelled ones. Text would only hide a fault at one odd value."""
    respelled = rows[rows.index.isin(_respelled(table, column).index)]
    if len(respelled) and predictions(model, respelled) is None:
        return True
    tried = spread(rows, _TRIED_ALONE)
    return not any(model.takes(tried.iloc[[position]]) for position in range(len(tried)))


def _treats_alike(model: Model, rows: pd.DataFrame, column: str) -> bool:
    """Whether it makes no difference to the model which of these rows' values each of them has."""
    rows = usable(model, spread(rows, _SHUFFLED_ROWS), column)
    shuffled = rows.copy()
    shuffled[column] = rows[column].array.take(np.random.default_rng(0).permutation(len(rows)))
    return alike(predictions(model, rows), predictions(model, shuffled))


def _holds_text(table: Table, column: str) -> bool:
    return any(isinstance(level, str) for level in table.levels.get(column, ())[:1])


def _respelled(table: Table, column: str) -> pd.Series:
    """Those of the sampled cells that the table spells otherwise than the file."""
    written = table.written[column]
    read = [label(value) for value in table.frame[column].loc[written.index]]
    return written[written != np.array(read, dtype=object)]


def _question(table: Table, column: str, row: int) -> InputError:
    written, read = table.written[column][row], label(table.frame[column][row])
    if _holds_text(table, column):
        otherwise = f"list the levels under features.{column}.levels"
    else:
        otherwise = "set that type to " + ("categorical" if table.kinds[column] == "boolean" else "numeric")
    return InputError(
        f"The data write '{written}' in '{column}', which is read as {read}, and it predicts otherwise for the two. "
        f"If it was trained on the file's spelling, set features.{column}.type: text; if not, {otherwise}."
    )
