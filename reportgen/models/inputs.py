"""Matches a model's columns to the data's, and converts each to the form that the model needs."""

import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats
from reportgen.core.errors import InputError, suggest
from reportgen.data.cells import are_numbers, fold, skeleton
from reportgen.data.table import Table, floats, label
from reportgen.models.model import Binding, Doubt, Need, Opened
from reportgen.models.spelling import by_meaning, check_recorded_spellings, meaning, missing_as_trained, sort_of

Converter = Callable[[pd.Series], Any]


class ExactNames(tuple[str, ...]):
    """Column names that were recorded as they stood in training, with their spaces and punctuation."""


def match_columns(opened: Opened, table: Table, features: Sequence[str]) -> dict[str, str]:
    """The model's names by the table's names, in the model's order."""
    available = list(table.frame.columns)
    names = tuple(features) if opened.columns is None else opened.columns
    if opened.width not in (None, len(names)):
        raise InputError(
            f"It takes {opened.width} columns and does not name them, but {len(names)} were offered "
            f"({', '.join(names)}). List its columns, in training order, under models.{opened.name}.features."
        )
    roles = {table.id: "id", table.target: "target"}
    matched: dict[str, str] = {}
    absent = []
    for name in names:
        column = _column_for(name, opened, available, features)
        if name in opened.ignored and (column is None or column in roles):
            continue
        if column is None:
            absent.append(name)
        elif column in matched:
            raise InputError(f"Its columns '{matched[column]}' and '{name}' are both '{column}' in the data.")
        elif column in roles:
            raise InputError(
                f"It takes the {roles[column]} column '{column}' as a feature, which is usually a leak. "
                f"Train it without that column or, to explain it as it is, remove data.{roles[column]}."
            )
        else:
            matched[column] = name
    if absent:
        hint = suggest(absent[0], [column for column in available if column not in matched])
        advice = " A column that is computed from others goes under derived."
        raise InputError(f"It needs columns that the data lacks: {', '.join(map(repr, absent))}.{hint}{advice}")
    if not matched:
        raise InputError("It has no columns to explain. The data needs more than an id and a target.")
    return matched


def _column_for(name: str, opened: Opened, available: Sequence[str], features: Sequence[str]) -> str | None:
    """The table's column for one of the model's names. Where several could be it, the spec must choose."""
    candidates = closest(name, available)
    # LightGBM writes `loan amount` as `loan_amount`, and the converters to ONNX do so with all punctuation.
    may_be_renamed = opened.modules & {"lightgbm", "onnxruntime"} and not isinstance(opened.columns, ExactNames)
    if may_be_renamed and opened.columns and "_" in name and name in available:
        renamed = [column for column in available if re.sub(r"\W", "_", column) == name]
        candidates += [column for column in renamed if column not in opened.columns]
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    for listed in (opened.spec.features or (), features):
        if len(chosen := [column for column in candidates if column in listed]) == 1:
            return chosen[0]
    raise InputError(
        f"Its column '{name}' could be '{candidates[0]}' or '{candidates[1]}' in the data, since names lose their "
        f"spaces and punctuation when some models are saved. List its columns as the data spell them under "
        f"models.{opened.name}.features."
    )


def closest(name: str, available: Sequence[str]) -> list[str]:
    """The column of that name, or else those that differ only by case, spaces or punctuation."""
    if name in available:
        return [name]
    # skl2onnx also puts an underscore before a name that starts with a digit.
    for simplify in (fold, skeleton, lambda text: skeleton(text).removeprefix("_")):
        if candidates := [column for column in available if simplify(column) == simplify(name)]:
            return candidates
    return []


# Converters. They are dataclasses, so that their repr says what they do


@dataclass(frozen=True)
class Inputs:
    """A model's `prepare`. Its repr, which spells out every conversion, is part of the fingerprint."""

    names: tuple[str | int, ...]
    converters: tuple[Converter | None, ...]
    container: str  # "frame", or the dtype of an array

    def __call__(self, rows: pd.DataFrame) -> Any:
        if self.container == "frame" and not any(self.converters):
            return rows if tuple(rows.columns) == self.names else rows.set_axis(list(self.names), axis=1)
        if self.container != "object" and not any(self.converters):
            return np.array(rows.to_numpy(dtype=self.container), order="F")
        pairs = zip(self.converters, rows.items(), strict=True)
        columns = [convert(column) if convert else column for convert, (_, column) in pairs]
        if self.container == "frame":
            return pd.DataFrame(dict(zip(self.names, columns, strict=True)), index=rows.index, copy=False)
        array = np.empty((len(columns), len(rows)), dtype=self.container)
        for position, column in enumerate(columns):
            array[position] = column
        return array.T


@dataclass(frozen=True)
class ToNumbers:
    """A column as numbers, with NaN for the `missing` marker."""

    missing: float | None = None
    dtype: str | None = None  # for a model that takes no other

    def __call__(self, column: pd.Series) -> Any:
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
            values = column.to_numpy()
        elif pd.api.types.is_numeric_dtype(column.dtype):
            values = floats(column)
        else:
            values = each_level(column, lambda level: float(meaning(level)), np.nan, np.float64)
        if self.missing is None:
            return cast(values, self.dtype) if self.dtype else values
        return np.where(values.astype(np.float32) == np.float32(self.missing), np.nan, values)


@dataclass(frozen=True)
class ToDays:
    """Dates as days since 1970."""

    def __call__(self, column: pd.Series) -> Floats:
        days = (pd.to_datetime(column, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
        return np.asarray(days, dtype=np.float64) / 86_400


@dataclass(frozen=True)
class ToLevels:
    """Looks values up among the training levels, by label or, where their types differ, by meaning."""

    form: str
    levels: tuple[Any, ...]
    respell: bool = False
    unseen: float = np.nan  # the code of a level that is not among them
    missing: str | float | None = np.nan  # what a missing value becomes: NaN, None or one of the levels
    objects: bool = False  # as in Need

    @cached_property
    def tidied(self) -> dict[str, str]:
        """The training levels that reading a file would trim or recompose, by the text that they then have."""
        texts = {level: unicodedata.normalize("NFC", level.strip()) for level in self.levels if isinstance(level, str)}
        counts = Counter(texts.values())
        return {text: level for level, text in texts.items() if text != level and counts[text] == 1}

    @cached_property
    def _codes(self) -> dict[str, int]:
        codes = {self._key(level): code for code, level in enumerate(self.levels)}
        return {text: codes[self._key(level)] for text, level in self.tidied.items()} | codes

    @cached_property
    def _dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(list(self.levels))

    def __call__(self, column: pd.Series) -> Any:
        missing = self.levels.index(self.missing) if isinstance(self.missing, str) else np.nan
        if self.form != "level":
            codes = each_level(column, lambda value: self._codes.get(self._key(value), self.unseen), missing, float)
            if self.form == "code":
                return codes
            return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), dtype=self._dtype)
        cells = pd.Series(each_level(column, self._as_trained, self.missing, object), index=column.index, dtype=object)
        # Inferring would turn None into NaN, and make numbers of texts that are all missing, which encoders refuse.
        return cells if self.objects or self._textual or not isinstance(self.missing, float) else cells.infer_objects()

    @property
    def _textual(self) -> bool:
        return bool(self.levels) and isinstance(self.levels[0], str)

    def _key(self, value: Any) -> str:
        return meaning(value) if self.respell else label(value)

    def _as_trained(self, value: Any) -> Any:
        if self._key(value) in self._codes:
            return self.levels[self._codes[self._key(value)]]
        return label(value) if self.respell and self._textual else value


@dataclass(frozen=True)
class ToTexts:
    truth_as_number: bool = False
    missing: str | float | None = np.nan
    codes: ToLevels | None = None  # for a model that was given the levels' positions

    def __call__(self, column: pd.Series) -> pd.Series:
        if self.codes:
            column = pd.Series(self.codes(column), index=column.index)
        spell = meaning if self.truth_as_number else label
        texts = each_level(column, lambda cell: cell if isinstance(cell, str) else spell(cell), self.missing, object)
        return pd.Series(texts, index=column.index, dtype=object)


def cast(values: Any, dtype: str) -> Any:
    """Like astype, which would make up a whole number for a fraction or a missing value."""
    converted = values.astype(dtype, copy=False)
    if converted.dtype.kind != "f" and (converted != values).any():
        raise ValueError(f"an input of type {dtype} cannot hold {values[converted != values][0]}")
    return converted


def each_level(column: pd.Series, convert: Callable[[Any], Any], missing: Any, dtype: Any) -> Any:
    """Convert each distinct value once."""
    if isinstance(column.dtype, pd.CategoricalDtype) and len(column.dtype.categories) <= len(column):
        codes, levels = column.array.codes, column.dtype.categories
    else:
        codes, levels = pd.factorize(column)
    return np.array([*map(convert, levels), missing], dtype=dtype)[codes]


# Choosing each column's converter


def inputs_for(binding: Binding, needs: Sequence[Need], container: str) -> Inputs:
    """The `prepare` that gives each column the form that it needs. The binding keeps the needs."""
    binding.needs.update(zip(binding.columns, needs, strict=True))
    check_recorded_spellings(binding)
    return Inputs(binding.names, tuple(map(partial(_converter, binding), binding.columns, needs)), container)


def _converter(binding: Binding, column: str, need: Need) -> Converter | None:
    """None where the column can go in as it is."""
    if need.form == "as-is":
        return None
    if need.maybe_garbled and not set(binding.table.frame[column].dropna().unique()) <= set(need.levels or ()):
        need = binding.needs[column] = replace(need, levels=None)
    reading = _reading_of_codes(binding, column, need)
    if reading == "positions":
        positions = _to_declared(binding, column, "category" if need.form == "category" else "code")
        return ToTexts(codes=positions) if need.form in ("text", "hashed") else positions
    if need.form == "number" or (reading == "values" and need.form in ("code", "category")):
        return _to_numbers(binding, column, need)
    if need.form in ("text", "hashed"):
        truth_as_number = need.form == "hashed" and binding.table.kinds[column] == "boolean"
        return ToTexts(truth_as_number, missing_as_trained(binding, column, need))
    if need.levels is not None:
        convert = _to_levels(binding, column, need.form, need.levels)
        convert = replace(convert, missing=missing_as_trained(binding, column, need), objects=need.objects)
        # Parquet gives None for a missing value among texts, which an encoder that was trained on NaN does not know.
        holds_none = None in binding.table.missing_texts.get(column, ()) and binding.table.frame[column].dtype == object
        changes = need.form != "level" or need.objects or convert.respell or convert.tidied or holds_none
        return convert if changes or not isinstance(convert.missing, float) else None
    if column not in binding.declared_levels:
        raise InputError(
            f"It takes '{column}' as a category but does not record the levels that it was trained on. "
            f"List them all, in training order, under features.{column}.levels; or, if the data hold the very codes "
            f"that it was given, set models.{binding.name}.codes: values."
        )
    return _to_declared(binding, column, need.form)


def _reading_of_codes(binding: Binding, column: str, need: Need) -> str | None:
    """Whether levels that are numbers go in as "values" or as "positions". None where the question does not arise."""
    if need.levels is not None or binding.spec.fit is not None:
        return None
    if column not in binding.declared_levels:
        is_whole = binding.table.kinds[column] == "whole" or are_numbers(binding.table.levels.get(column, ()))
        return "values" if is_whole and binding.spec.codes == "values" else None
    levels = binding.table.levels[column]
    if not are_numbers(levels) or list(levels) == list(range(len(levels))):
        return None
    if binding.spec.codes and need.codes is None:
        return binding.spec.codes
    if need.codes is not None:
        if any(level < 0 or level % 1 for level in levels) and need.form != "number":
            return "positions"
        may_be_values = all(not codes.isdisjoint(levels) for codes in need.codes)
        may_be_positions = all(max(codes) < len(levels) for codes in need.codes)
        if may_be_values != may_be_positions:
            return "values" if may_be_values else "positions"
    question = (
        f"It does not record whether it was trained on the values of '{column}', such as {label(levels[-1])}, or on "
        "their positions among the levels, counted from 0."
    )
    binding.doubt(Doubt("codes", ("values", "positions"), question, has_default=need.codes is None))
    return binding.spec.codes or "values"


def _to_numbers(binding: Binding, column: str, need: Need) -> Converter | None:
    kind, dtype = binding.table.kinds[column], binding.table.frame[column].dtype
    if kind in ("numeric", "whole") and isinstance(dtype, np.dtype) and dtype.kind in "fiu" and need.missing is None:
        return None
    if kind == "date":
        raise InputError(
            f"It takes '{column}' as a number, but the data holds dates, and it does not record how they "
            "were counted. Put the numbers that it was trained on in the data, or wrap it in a callable."
        )
    levels = binding.table.levels[column] if kind == "categorical" else ()
    labels = pd.Series([label(level) for level in levels], dtype=object)
    words = labels[pd.to_numeric(labels, errors="coerce").isna()].tolist()
    if words and column in binding.declared_levels:
        return _to_declared(binding, column, "code")
    if words and not {meaning(level) for level in levels} <= {"0", "1"}:
        raise InputError(
            f"It takes '{column}' as a number, but the data holds text such as '{words[0]}'. If it was "
            f"trained on codes 0, 1, 2 and so on, list the levels in that order under features.{column}.levels; "
            "otherwise save it together with its preprocessing, or wrap it in a callable."
        )
    if words:
        pairs = ", ".join(f"{label(level)} as {meaning(level)}" for level in levels)
        binding.notes.append(f"It takes '{column}' as a number and is given {pairs}.")
    return ToNumbers(need.missing)


def _to_declared(binding: Binding, column: str, form: str) -> ToLevels:
    binding.notes.append(f"The codes of '{column}' count from 0 in the order of the levels in the spec.")
    return _to_levels(binding, column, form, binding.table.levels[column])


def _to_levels(binding: Binding, column: str, form: str, levels: tuple[Any, ...]) -> ToLevels:
    present = binding.table.levels.get(column) or tuple(binding.table.frame[column].dropna().unique()[:1000])
    if not levels or not present:
        return ToLevels(form, levels)
    ours, theirs = sort_of(present[0]), sort_of(levels[0])
    meanings = by_meaning(levels) if ours != theirs else {}
    respelled = {label(value) for value in present if meaning(value) in meanings}
    if ours != theirs and not respelled:
        if column in binding.declared_levels and list(levels) == list(range(len(levels))) and form == "code":
            return _to_declared(binding, column, form)
        fix = "Give it the data as it was trained on"
        if ours is datetime.date:
            fix = f"Set features.{column}.type: text, so that the dates stay text"
        raise InputError(
            f"It was trained on levels of '{column}' such as '{label(levels[0])}', and the data holds none "
            f"of them, but values such as '{label(present[0])}'. {fix}."
        )
    if changed := sorted(respelled - set(map(label, levels))):
        shown = binding.table.first_common(column, changed)
        example = f", such as {shown} as {label(meanings[meaning(shown)])}" if shown else ""
        binding.notes.append(f"It is given '{column}' as spelled in training{example}.")
    convert = ToLevels(form, levels, respell=ours != theirs)
    binding.known_levels[column] = frozenset(map(label, levels)) | respelled | set(convert.tidied)
    return convert
