"""Selects rows from the data or a further file, and checks their weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from reportgen.core import errors
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import Absences, AbsentError, InputError, Key, ModelError, belonging_to, suggest
from reportgen.data.evaluate import evaluate
from reportgen.data.load import load_alike
from reportgen.data.table import Table, stack
from reportgen.planner.derived import with_derived_like
from reportgen.schema.document import Document
from reportgen.schema.fields import Selector

_LARGEST = 1e50  # a weight times an exposure times a squared error must neither overflow nor vanish
_MOST_SUGGESTED_IDS = 20_000


@dataclass(frozen=True)
class Selected:
    """Some rows of a table."""

    table: Table
    positions: Ints
    description: str
    path: str | None  # None for the data itself

    @property
    def frame(self) -> pd.DataFrame:
        return self.table.frame.iloc[self.positions]

    @property
    def weights(self) -> Floats | None:
        weights = self.table.weights
        return None if weights is None else weights[self.positions]

    def column(self, name: str) -> pd.Series:
        """Without copying the other columns."""
        return self.table.frame[name].iloc[self.positions]

    def at(self, rows: Ints | Bools) -> Self:
        """Some of them: `rows` count within the selected ones."""
        return replace(self, positions=self.positions[rows])

    def counted(self) -> Self:
        """Without the rows of weight 0."""
        return self if self.weights is None else self.at(self.weights > 0)


@dataclass
class RowFinder:
    document: Document
    table: Table
    needed: Sequence[str]  # the columns that another file must have
    # What a model's name means in an expression.
    predictors: Mapping[str, Callable[[Selected], Floats]] = field(default_factory=dict)
    absences: Absences = field(default_factory=Absences)
    files: dict[str, Table] = field(default_factory=dict)  # the further ones read so far, by their shown paths
    _samples: dict[str, Selected] = field(default_factory=dict)

    @property
    def data(self) -> Selected:
        return Selected(self.table, np.arange(len(self.table.frame)), "the data", None)

    def select(self, selector: Selector, key: Key, outer_samples: tuple[str, ...] = ()) -> Selected:
        source = self.data
        if selector.sample is not None:
            source = self.sample(selector.sample, key, outer_samples)
        elif selector.path is not None:
            with belonging_to(*key, "path"):
                source = self._file(selector.path)
        part = next((name for name in ("where", "id", "row") if getattr(selector, name) is not None), None)
        if part is None:
            return replace(source, description=f"all rows of {source.description}")
        with belonging_to(*key, part):
            return self._narrowed(selector, source, key)

    def select_weighted(self, selector: Selector, key: Key) -> Selected:
        """Rows to take means over. Where the data have weights, a further file must have them too."""
        selected = self.select(selector, key)
        for name in (self.table.weight, self.table.exposure):
            if name is not None and name not in selected.table.kinds and len(selected.positions) > 1:
                raise InputError(f"{selected.path} has no column '{name}', which every mean is weighted by.", key)
        return selected

    def sample(self, name: str, key: Key = (), outer_samples: tuple[str, ...] = ()) -> Selected:
        samples = self.document.spec.samples
        if name not in samples:
            hint = suggest(name, samples) or " Define it under samples."
            raise InputError(f"unknown sample '{name}'.{hint}", (*key, "sample"))
        if name in outer_samples:
            circle = " → ".join([*outer_samples, name])
            raise InputError(f"samples are defined by each other: {circle}.", (*key, "sample"))
        if name not in self._samples:
            self._samples[name] = self.select(samples[name], ("samples", name), (*outer_samples, name))
        return replace(self._samples[name], description=f"the sample “{name}”")

    def _file(self, path: str) -> Selected:
        shown = self.document.relative(path)
        if shown not in self.files:
            spec = self.document.spec
            source = self.document.frames.get(path, self.document.folder / path)
            table = load_alike(source, self.table, spec.data, spec.features, self.needed)
            try:
                table = with_derived_like(table, self.table)
                check_weights(table)
            except InputError as error:
                raise InputError(f"in {shown}, {error}") from error
            self.files[shown] = table
        return Selected(self.files[shown], np.arange(len(self.files[shown].frame)), shown, shown)

    def _narrowed(self, selector: Selector, source: Selected, key: Key) -> Selected:
        table, place = source.table, source.description
        if selector.row is not None:
            if selector.row >= len(source.positions):
                raise AbsentError(f"there is no row {selector.row}; rows run from 0 to {len(source.positions) - 1}.")
            return replace(source.at(np.array([selector.row])), description=f"row {selector.row} of {place}")
        if selector.id is not None:
            if table.id is None:
                raise InputError("selecting by id needs an id column; name it in data.id, or select by row.")
            ids = source.column(table.id)
            matching = (ids == selector.id.strip()).to_numpy(dtype=bool)
            if not matching.any():
                hint = suggest(selector.id, ids[:_MOST_SUGGESTED_IDS])
                raise AbsentError(f"no row has the id '{selector.id}'.", hint=hint)
            return replace(source.at(matching), description=f"{table.id} {selector.id} in {place}")
        whole = replace(source, positions=np.arange(len(table.frame)))
        predictions = {name: partial(predict, whole) for name, predict in self.predictors.items()}
        truths = evaluate(selector.where or "", table, predictions, partial(self.absences.note, key))
        matching = truths.fillna(False).to_numpy(dtype=bool)[source.positions]
        if not matching.any():
            raise AbsentError(f"no rows match {selector.where}.")
        origin = f" of {place}" if selector.path or selector.sample else ""
        return replace(source.at(matching), description=f"the rows{origin} where {selector.where}")


class CheckedRows:
    """What a check on every row judges: the data, and then each row of a further sample that is like none before."""

    def __init__(self, data: Selected, further: Mapping[str, Selected], columns: list[str]) -> None:
        self.frame = data.table.frame
        self.parts: dict[str | None, Selected] = {None: data}  # by sample, with None for the data
        if further:
            frame = stack([rows.frame.reindex(columns=columns) for rows in (data, *further.values())])
            is_new, start = ~frame.duplicated().to_numpy(), len(data.positions)
            is_new[:start] = True
            self.frame = frame[is_new].reset_index(drop=True)
            for name, rows in further.items():
                self.parts[name] = rows.at(is_new[start : start + len(rows.positions)])
                start += len(rows.positions)
        self.further_rows = len(self.frame) - len(data.positions)

    def whole_row(self, position: int) -> pd.DataFrame:
        _, table, row = self._origin(position)
        return table.frame.iloc[[row]]

    def place(self, position: int) -> dict[str, Any]:
        """The fields by which a record names the row."""
        sample, table, row = self._origin(position)
        own_id = str(table.frame[table.id].iloc[row]) if table.id in table.kinds else None
        return {"in_sample": sample, "row": row, "id": own_id}

    def _origin(self, position: int) -> tuple[str | None, Table, int]:
        for sample, rows in self.parts.items():
            if position < len(rows.positions):
                return sample, rows.table, int(rows.positions[position])
            position -= len(rows.positions)
        raise IndexError(position)


@contextmanager
def naming_rows(table: Table, files: Mapping[str, Table] | None = None) -> Iterator[None]:
    """Where a model fails on a row that the data or one of the further `files` hold, say which one it is."""
    try:
        yield
    except InputError as error:
        for problem in errors.each_problem(error):
            if isinstance(problem, ModelError) and problem.row is not None:
                problem.message += _place_of(problem.row, [("the data", table), *(files or {}).items()])
                problem.row = None
        raise


def _place_of(row: pd.DataFrame, tables: Sequence[tuple[str, Table]]) -> str:
    for place, table in tables:
        same = table.frame
        if not set(row.columns).issubset(same.columns):
            continue
        for name in row.columns:
            same = same[same[name].isna() if row[name].isna().all() else same[name].isin(row[name].tolist())]
        if len(same):
            known_as = f" ({table.id} {same[table.id].iloc[0]})" if table.id else ""
            return f" That is row {same.index[0]}{known_as} of {place}."
    return " No row of the data has these values."


def check_weights(table: Table) -> None:
    """Every row needs a usable weight and exposure, where the spec names them."""
    for key, name in (("exposure", table.exposure), ("weight", table.weight)):
        if name is None:
            continue
        if table.kinds[name] not in ("numeric", "whole"):
            raise InputError(f"'{name}' must hold numbers.", ("data", key))
        values = table.frame[name].to_numpy(dtype=float, na_value=np.nan)
        _refuse(table, key, np.isnan(values), f"has no '{name}'. Every row needs one; 0 leaves a row out.")
        _refuse(table, key, values < 0, f"has a negative '{name}'.")
        if not values.any():
            raise InputError(f"'{name}' is 0 in every row, so there is nothing to take a mean of.", ("data", key))
        # A weight beside far larger ones counts for nothing, but an exposure also divides the target.
        least = values.max() if key == "weight" else values[values > 0].min()
        unusable = (values > _LARGEST) | ((values == least) & (least < 1 / _LARGEST))
        _refuse(table, key, unusable, f"has a '{name}' outside {1 / _LARGEST:.0e} to {_LARGEST:.0e}. Use another unit.")
    if table.weights is not None and not table.weights.any():
        raise InputError(f"no row has both a '{table.weight}' and a '{table.exposure}' above 0.", ("data", "weight"))
    if table.exposure and table.target and table.kinds[table.target] in ("numeric", "whole"):
        claimed = table.frame[table.target].to_numpy(dtype=float, na_value=0) != 0
        unexposed = table.frame[table.exposure].to_numpy(dtype=float) == 0
        problem = f"has a '{table.exposure}' of 0 but a '{table.target}' that is not, which is no rate."
        _refuse(table, "exposure", claimed & unexposed, problem)


def _refuse(table: Table, key: str, faulty: Bools, problem: str) -> None:
    if faulty.any():
        count = f" There are {faulty.sum():,} such rows." if faulty.sum() > 1 else ""
        raise InputError(f"{table.row_name(int(faulty.argmax()))} {problem}{count}", ("data", key))
