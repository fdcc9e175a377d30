"""One table for models that differ on whether a column is text: "02116" to one, 2116 to another."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from reportgen.data.cells import spec_number
from reportgen.data.table import Table, column_like, label
from reportgen.models.identity.fingerprint import digest
from reportgen.models.inputs.misread import TakesText
from reportgen.models.model import Model


class Readings:
    """The data as read, and read again with the columns that models take as text."""

    def __init__(self, read: Callable[[Collection[str]], Table]) -> None:
        self._read = read
        self.table = read(())
        self._tables = {frozenset[str](): self.table}
        self._texts: dict[str, frozenset[str]] = {}  # by model

    def bind(self, bind_to: Callable[[Table], Model]) -> Model:
        texts = frozenset[str]()
        while True:
            try:
                model = bind_to(self._with_texts(texts))
            except TakesText as takes:
                texts = texts.union(takes.columns)  # a column that stays text is never asked for again
            else:
                self._texts[model.name] = texts
                notes = [f"It takes '{column}' as text, spelled as in the file." for column in sorted(texts)]
                return replace(model, notes=(*model.notes, *notes))

    def shared(self, models: Mapping[str, Model]) -> tuple[Table, dict[str, Model]]:
        """The table that keeps as text what any model takes so, and the models made to take that table."""
        texts = frozenset[str]().union(*self._texts.values())
        table = self._with_texts(texts)
        return table, {name: self._rereading(model, table, texts - self._texts[name]) for name, model in models.items()}

    def _with_texts(self, texts: frozenset[str]) -> Table:
        if texts not in self._tables:
            self._tables[texts] = self._read(texts)
        return self._tables[texts]

    def _rereading(self, model: Model, table: Table, texts: frozenset[str]) -> Model:
        columns = [column for column in model.columns if column in texts]
        if not columns:
            return model
        values, known_levels = {}, dict(model.known_levels)
        for column in columns:
            cells = table.frame[column].dropna().drop_duplicates()
            values[column] = self.table.frame[column].loc[cells.index].set_axis(pd.Index(cells.tolist(), dtype=object))
            if known := known_levels.get(column):
                known_levels[column] = known | {text for text, value in values[column].items() if label(value) in known}
        lookups = [(column, list(values[column].items())) for column in columns]
        return replace(
            model,
            prepare=_Reread(values, model.prepare),
            known_levels=known_levels,
            fingerprint=model.fingerprint and digest(model.fingerprint, lookups),
        )


@dataclass(frozen=True)
class _Reread:
    """A model's `prepare`, after turning texts into the values that reading makes of them."""

    values: Mapping[str, pd.Series]  # by column, indexed by the file's spelling
    prepare: Callable[[pd.DataFrame], Any]

    def __call__(self, rows: pd.DataFrame) -> Any:
        rows = rows.copy()
        for column, values in self.values.items():
            codes, texts = pd.factorize(rows[column])
            cells = [values[text] if text in values.index else _new_value(text, values) for text in texts]
            if (codes < 0).any():
                cells.append(None)
            rows[column] = column_like(values, cells).iloc[codes].set_axis(rows.index)
        return self.prepare(rows)


def _new_value(text: str, values: pd.Series) -> Any:
    """For a text that only a further file holds."""
    if isinstance(values.iloc[0], str):
        return text.strip()
    number = spec_number(text)
    if number is None or values.dtype.kind in "bM":
        raise ValueError(f"'{text}' is not among the data's values of '{values.name}', nor a number")
    return number
