"""Turns a file or a DataFrame into a table with settled names and types."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.core.errors import InputError, Key, Problems, SpecError, suggest
from reportgen.data.cells import LevelFinder, are_numbers, fold, new_level, skeleton, spec_number, truth
from reportgen.data.columns import ColumnReader, kind_of, levels_of, text_series
from reportgen.data.files import read_sheet, sheet_of_frame
from reportgen.data.sheet import Notation, Raw, Sheet, texts_of
from reportgen.data.table import Special, Table, column_by_codes, column_like, label
from reportgen.schema.base import Kind
from reportgen.schema.spec import DataSpec, FeatureSpec
from reportgen.stats.disclosure import LEAST_ROWS

_ROLES = ("id", "target", "weight", "exposure")
Source: TypeAlias = Path | pd.DataFrame
Features = Mapping[str, FeatureSpec]
Columns: TypeAlias = dict[str, pd.Series]


@dataclass(frozen=True)
class Wanted:
    """What the spec and its models ask of the data's columns."""

    spellings: Sequence[str] = ()  # names as the spec and then the models spell them; not all are columns
    everything: bool = True  # else a column that no spelling names may stay text
    texts: Collection[str] = ()  # columns that a model takes as the file spells them


def load_table(source: Source, data: DataSpec, features: Features, wanted: Wanted = Wanted()) -> Table:
    """The main data. The faults of all its columns are raised together."""
    named: list[tuple[str, Key]] = [(name, ("data", role)) for role in _ROLES if (name := getattr(data, role))]
    named += [(name, ("data", "features", position)) for position, name in enumerate(data.features or ())]
    named += [(name, ("features", name)) for name in features]
    spellings = [*(name for name, _ in named), *wanted.spellings]
    with _collected("data", "path") as problems:
        is_frame = isinstance(source, pd.DataFrame)
        sheet = sheet_of_frame(source, "The data", data, spellings) if is_frame else read_sheet(source, data, spellings)
        notation = Notation(sheet, data.decimal, data.percent)
        raws = _by_name(sheet, spellings, wanted.everything)
        headers = {fold(name): name for name in raws}
        for name, key in named:
            if name not in raws:
                twin = f" The spec also spells it '{headers[fold(name)]}'." if fold(name) in headers else ""
                problems.add(f"{sheet.name} has no column '{name}'.{twin or suggest(name, raws)}", key)
        skeletons, values = set(map(skeleton, spellings)), {}
        for name in list(raws):
            column, feature = ColumnReader(name, sheet, data, notation), features.get(name, FeatureSpec())
            used = wanted.everything or skeleton(name) in skeletons
            with problems.at("data", "id" if name == data.id else "path"):
                try:
                    if name == data.id:
                        values[name] = _ids(raws[name], column)
                    else:
                        values[name] = column.read(raws[name], feature, keep_text=name in wanted.texts)
                except InputError:
                    if used:
                        raise
                    values[name] = column.as_text(raws[name])
            del raws[name]  # even one column of texts would keep the memory of all from being returned
            sheet.notes += column.notes if used else []
    return _table(values, sheet, data, features)


def load_alike(source: Source, like: Table, data: DataSpec, features: Features, columns: Sequence[str]) -> Table:
    """Another table with the names and types of `like`. Errors have no key, since the caller knows it."""
    spellings, values = list(like.frame.columns), {}
    with _collected() as problems:
        sheet = _read_other(source, data, spellings)
        # data.decimal describes the main file, so here it only breaks a tie, and not against the separator.
        hint = None if (sheet.separator, data.decimal) in ((",", ","), (";", ".")) else data.decimal
        notation = Notation(sheet, None, data.percent, hint)
        raws = _by_name(sheet, spellings, everything=False)
        for name in columns:
            if name not in raws:
                problems.add(f"{sheet.name} has no column '{name}'.{suggest(name, sorted({*raws} - {*columns}))}")
        for name in filter(raws.__contains__, spellings):
            column, raw = ColumnReader(name, sheet, data, notation), raws.pop(name)
            is_needed = name in (*columns, like.id, like.target, like.weight, like.exposure)
            with problems.at() if is_needed else suppress(InputError):
                values[name] = _ids(raw, column) if name == like.id else _alike(raw, column, like)
                sheet.notes += column.notes
    return _table(values, sheet, data, features, like)


@contextmanager
def _collected(*key: str) -> Iterator[Problems]:
    problems = Problems()
    with problems.at(*key):
        yield problems
    if problems.errors:
        error = SpecError(problems.errors)
        error.key = problems.errors[0].key
        raise error


def _read_other(path: Source, data: DataSpec, spellings: Sequence[str]) -> Sheet:
    """The main file's layout need not be this one's: its separator and sheet are only a second try."""
    if isinstance(path, pd.DataFrame):
        return sheet_of_frame(path, "The table of rows", data, spellings)
    own = data.model_copy(update={"header": None, "footer": 0 if data.footer == 0 else None})
    try:
        sheet = read_sheet(path, own.model_copy(update={"separator": None, "sheet": None}), spellings)
        if data.separator is None or not set(map(fold, sheet.headers)).isdisjoint(map(fold, spellings)):
            return sheet
    except InputError:
        if data.separator is None and data.sheet is None:
            raise
    return read_sheet(path, own, spellings)


def _by_name(sheet: Sheet, spellings: Sequence[str], everything: bool) -> dict[str, Raw]:
    """Takes the sheet's columns over, so that each can be freed as soon as it is typed."""
    if not sheet.columns or not len(sheet.columns[0]):
        raise InputError(f"{sheet.name} has no data rows.")
    headers = [header or f"Unnamed: {position}" for position, header in enumerate(sheet.headers)]
    names = _respelled(headers, spellings, sheet.name)
    counts, skeletons = Counter(names), set(map(skeleton, spellings))
    raws: dict[str, Raw] = {}
    for position, (name, raw) in enumerate(zip(names, sheet.columns, strict=True)):
        spelled = skeleton(name) in skeletons
        if counts[name] > 1 and (spelled or everything):
            raise InputError(f"{sheet.name} has {counts[name]} columns named '{name}'. Rename or remove one.")
        if re.fullmatch(r"Unnamed: \d+(\.\d+)?", name) and not spelled:
            cells = set(texts_of(raw).unique().to_pylist()) - {None, ""}
            if not cells or (not raws and len(cells) == len(raw)):  # padding, or the index that was saved
                continue
            if everything:
                raise InputError(
                    f"Column {position + 1} of {sheet.name} has values but no name. Name or remove it, "
                    "list the columns to use in data.features, or check data.header."
                )
        if counts[name] == 1:
            raws[name] = raw
    sheet.columns.clear()
    return raws


def _respelled(headers: Sequence[str], spellings: Iterable[str], file: str) -> list[str]:
    """Each header in the first spelling that matches it. Names that match nothing stay as they are."""
    groups: dict[str, list[str]] = {}
    for header in dict.fromkeys(headers):
        groups.setdefault(fold(header), []).append(header)
    renamed: dict[str, str] = {}
    for spelling in spellings:
        candidates = groups.get(fold(spelling), [])
        if len(candidates) == 1:
            renamed.setdefault(candidates[0], spelling)
        elif candidates and spelling not in candidates:
            raise InputError(
                f"{file} has both '{candidates[0]}' and '{candidates[1]}', so '{spelling}' could mean either. "
                "Spell it exactly as the file does."
            )
    return [renamed.get(header, header) for header in headers]


def _ids(raw: Raw, column: ColumnReader) -> pd.Series:
    texts = pc.utf8_trim_whitespace(texts_of(raw)).fill_null("")
    if (row := pc.index(texts, "").as_py()) >= 0:
        raise column.fault(row, "", "is empty, but data.id needs a value in every row.")
    ids = text_series(texts)
    if (repeats := ids.duplicated()).any():
        row = int(repeats.argmax())
        earlier = column.sheet.place(pc.index(texts, ids[row]).as_py())
        raise column.fault(row, ids[row], f"repeats the id on {earlier}. data.id must name a unique column.")
    return ids


def _alike(raw: Raw, column: ColumnReader, like: Table) -> pd.Series:
    """A column in the dtype of its namesake in `like`, with levels spelled as they are there."""
    model, kind, levels = like.frame[column.name], like.kinds[column.name], like.levels.get(column.name, ())
    if column.name in like.verbatim:
        return column_like(model, column.read(raw, FeatureSpec(type="text")).tolist())
    if kind == "date":
        values = column.read(raw, FeatureSpec(type="date"))
        if values.notna().any() and (values.dt.tz is None) != (model.dt.tz is None):
            row = values.first_valid_index()
            raise column.fault(row, values[row], "and the main data must both have a time zone, or neither.")
        return values.astype(model.dtype) if values.notna().any() else column_like(model, values.tolist())
    if kind in ("numeric", "whole") or are_numbers(levels):
        values = column.read(raw, FeatureSpec(type="numeric"))
        if pd.api.types.is_float_dtype(model):
            return values.astype(model.dtype)
    else:
        values = column.as_text(raw, [label(level) for level in levels])
    codes, distinct = pd.factorize(values)
    cells, finder = distinct.tolist(), LevelFinder(levels)
    for code, cell in enumerate(cells if kind in ("boolean", "categorical") else ()):
        text = label(cell)
        meant = [truth(cell)] if kind == "boolean" else finder.matching(text) or [new_level(text, levels)]
        if len(meant) > 1 or meant[0] is None:
            problem = "could mean several levels of the data" if len(meant) > 1 else "is not true or false"
            raise column.fault(int((codes == code).argmax()), cell, f"{problem}. Correct the cell.")
        if isinstance(meant[0], str) and fold(meant[0]) != fold(text) and not column.notes:
            if (model == meant[0]).sum() >= LEAST_ROWS:
                column.note(f"values such as '{text}' were taken for the data's level '{meant[0]}'.")
            else:
                column.note("some values were taken for levels that the data spell a little otherwise.")
        cells[code] = meant[0]
    return column_by_codes(model, cells, codes)


def _table(values: Columns, sheet: Sheet, data: DataSpec, features: Features, like: Table | None = None) -> Table:
    """With `like`, the columns have its kinds, and its levels come first."""
    declared: dict[str, Kind] = {name: "categorical" for name in features if features[name].type == "categorical"}
    kinds = {name: (like.kinds if like else declared).get(name) or kind_of(values[name]) for name in values}
    levels: dict[str, tuple[Any, ...]] = {}
    for name, kind in kinds.items():
        if kind in ("boolean", "categorical"):
            own = (False, True) if kind == "boolean" else levels_of(values[name])
            known = like.levels.get(name) if like and name != like.id else None
            levels[name] = tuple(dict.fromkeys([*known, *own])) if known else own
    pa.default_memory_pool().release_unused()
    roles: dict[str, Any] = {role: getattr(data, role) for role in _ROLES if getattr(data, role) in values}
    coded = {name: feature.special for name, feature in features.items() if feature.special and name in values}
    return Table(
        pd.DataFrame(values, copy=False),
        kinds,
        levels,
        notes=tuple(sheet.notes),
        written=sheet.written,
        missing_texts=sheet.missing_texts,
        verbatim=frozenset(name for name, feature in features.items() if feature.type == "text"),
        special={name: _special(name, values[name], labels) for name, labels in coded.items()},
        **roles,
    )


def _special(name: str, values: pd.Series, labels: Mapping[str, str]) -> Special:
    """The codes as the column holds them, which in single precision is not quite as the spec writes them."""
    key = ("features", name, "special")
    dtype = values.cat.categories.dtype if isinstance(values.dtype, pd.CategoricalDtype) else values.dtype
    if dtype.kind not in "iuf":
        raise InputError(f"special codes are for a column of numbers, which '{name}' is not.", key)
    codes = [spec_number(text) for text in labels]
    if None in codes:
        raise InputError(f"the code '{list(labels)[codes.index(None)]}' is not a number. Write code: label.", key)
    if len(set(codes)) < len(codes) or len(set(labels.values())) < len(labels):
        raise InputError("give each code once, and a label of its own.", key)
    return dict(zip(column_like(pd.Series(dtype=dtype), codes).tolist(), labels.values(), strict=True))
