"""Settles the type of one column."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.core import limits
from reportgen.core.errors import InputError, suggest
from reportgen.data.cells import ORDERS, LevelFinder, are_numbers, date_parts, fold, moment, shown, spec_number, truth
from reportgen.data.sheet import (
    NUMBER,
    UNIT,
    Notation,
    Raw,
    SheetColumn,
    Texts,
    as_texts,
    first,
    fitting,
    is_bare,
    texts_of,
)
from reportgen.data.table import floats, label
from reportgen.schema.base import Kind
from reportgen.schema.spec import DataSpec, FeatureSpec
from reportgen.stats.disclosure import LEAST_ROWS

# Those of pandas.read_csv, which is how most models saw their data.
MISSING = (
    *("NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "NULL", "null", "None"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
_MANY_MEASURES = 20
_WRITTEN_ROWS = 200


@dataclass(frozen=True)
class ColumnReader(SheetColumn):
    """Reads one column, by the spec and by its file's notation."""

    data: DataSpec
    notation: Notation

    def read(self, raw: Raw, feature: FeatureSpec, *, keep_text: bool = False) -> pd.Series:
        """`keep_text` is `type: text`, except that the usual words for a missing value still mean one."""
        if textual := keep_text or feature.type == "text":
            markers = self._markers() if keep_text else ["", *(self.data.missing or ())]
            texts, markers = texts_of(raw), [text for text in markers if text not in (feature.levels or ())]
            values = text_series(pc.if_else(pc.is_in(pc.utf8_trim_whitespace(texts), as_texts(markers)), None, texts))
        elif isinstance(raw, pd.Series):
            values = self._typed(raw, feature)
        else:
            values = self._parsed(raw, feature)
            if feature.type not in ("numeric", "date"):
                self.sheet.written[self.name] = _sample_as_written(raw, values)
        if pd.api.types.is_float_dtype(values) and (infinite := np.isinf(floats(values))).any():
            row = int(infinite.argmax())
            text = texts_of(raw[row : row + 1])[0].as_py()
            raise self.fault(row, text, "is infinite. Correct the cell, or list it in data.missing.")
        if values.hasnans:
            is_missing = values.isna().to_numpy()
            texts = texts_of(raw[is_missing]) if isinstance(raw, pd.Series) else raw.filter(is_missing).fill_null("")
            self.sheet.missing_texts[self.name] = frozenset(texts.unique().to_pylist())
        return self._with_levels(values, feature.levels, textual) if feature.levels else values

    def as_text(self, raw: Raw, levels: Collection[str] = ()) -> pd.Series:
        """With no attempt to find a type."""
        return raw if isinstance(raw, pd.Series) else text_series(self._known(raw, levels))

    def _markers(self) -> list[str]:
        return ["", *(MISSING if self.data.missing is None else map(str.strip, self.data.missing))]

    def _known(self, raw: Texts, levels: Collection[str]) -> Texts:
        """Trimmed texts, null where missing. A declared level is never missing."""
        if is_bare(raw) and self.data.missing is None and pc.min(pc.binary_length(raw)).as_py():
            return raw  # which spares a full column of numbers the search
        texts = pc.utf8_trim_whitespace(raw)
        is_missing = pc.is_in(texts, as_texts([text for text in self._markers() if text not in levels]))
        return pc.if_else(is_missing, None, texts) if pc.any(is_missing).as_py() else texts

    def _without_markers(self, values: pd.Series) -> pd.Series:
        """data.missing also holds for values that are no longer texts: -999 is -999.0."""
        markers: list[Any] = list(self.data.missing or ())
        if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
            markers = [float(text) if fold(text).lstrip("+-") == "inf" else spec_number(text) for text in markers]
        markers = [marker for marker in markers if marker is not None]
        if not markers or kind_of(values) == "date" or not (is_missing := values.isin(markers)).any():
            return values
        if isinstance(values.dtype, pd.CategoricalDtype):
            return values.cat.remove_categories(values[is_missing].unique().tolist())
        return values.mask(is_missing)

    def _typed(self, values: pd.Series, feature: FeatureSpec) -> pd.Series:
        """A column that has a type already, which it keeps unless the spec says otherwise."""
        if values.dtype == object:
            values = self._from_objects(values)
        categorical = feature.type == "categorical" or bool(feature.levels)
        if not categorical and pd.api.types.infer_dtype(values).startswith("mixed"):
            return self._parsed(texts_of(values), feature)
        values = self._without_markers(values)
        kind = kind_of(values)
        if feature.type == "numeric" and kind == "boolean":
            return values.astype(float if values.hasnans else int)
        if feature.type in ("numeric", "date") and feature.type != kind.replace("whole", "numeric"):
            return self._parsed(texts_of(values), feature)
        if not categorical and pd.api.types.infer_dtype(values) == "string":
            self._note_doubts(texts_of(values))
        return values

    def _from_objects(self, values: pd.Series) -> pd.Series:
        """Numbers and dates that are Python objects get a dtype."""
        inferred = pd.api.types.infer_dtype(values)
        if are_numbers(values):
            return pd.to_numeric(values)
        if inferred in ("date", "datetime", "datetime64"):
            return self._dates(texts_of(values), None)
        if inferred == "bytes":
            advice = "Set data.encoding, or leave the column out."
            raise InputError(f"Column '{self.name}' of {self.sheet.name} holds bytes that are not text. {advice}")
        for row, cell in values.items() if inferred.startswith("mixed") else ():
            if not pd.api.types.is_scalar(cell):
                raise self.fault(row, str(cell), "is not a single value. Leave the column out.")
        return values.where(values.notna(), np.nan) if inferred == "boolean" else values

    def _note_doubts(self, texts: Texts) -> None:
        """A column typed as text stays as it is, though it may have become text by accident."""
        distinct = texts.unique().drop_null()
        if len(distinct) and _mostly(texts, distinct, fitting(distinct, NUMBER)):
            advice = f"Set features.{self.name}.type to numeric or categorical."
            self.note(f"it holds mostly numbers but is stored as text, so it counts as a category. {advice}")
        elif twins := _near_twins(distinct[: limits.LEVELS].to_pylist()):
            common = [shown(twin) for twin in twins if pc.sum(pc.equal(texts, twin)).as_py() >= LEAST_ROWS]
            pair = " and ".join([*common, "a rare level"][:2]) if common else "two rare levels"
            self.note(f"{pair} differ only in case, spaces or a final point, and count as two levels.")

    def _parsed(self, raw: Texts, feature: FeatureSpec) -> pd.Series:
        """A column of texts as the first type that fits: numbers, booleans, dates or levels."""
        texts = self._known(raw, feature.levels or ())
        if feature.type == "date":
            return self._dates(texts, self.data.dates)
        if texts.null_count == len(texts):
            return pd.Series(np.full(len(texts), np.nan))
        levels = [spec_number(level) for level in feature.levels or ()]
        categorical = feature.type == "categorical" or bool(levels)
        may_be_numbers = None not in levels and len(set(levels)) == len(levels)
        if may_be_numbers and (numbers := self._numbers(texts, categorical, feature.type == "numeric")) is not None:
            if categorical and numbers.nunique() < pc.count_distinct(texts).as_py():
                self.note("codes that are equal as numbers, such as 7 and 007, count as one level.")
            return self._without_markers(numbers)
        distinct = texts.unique().drop_null()
        sample: list[str] = distinct[: limits.LEVELS].to_pylist()
        if {text.lower() for text in [*sample, *(feature.levels or ())]} <= {"true", "false"}:
            flags = pc.equal(pc.utf8_lower(texts), "true").to_pandas()
            return flags.where(flags.notna(), np.nan)
        if not categorical:
            if _mostly(texts, as_texts(sample), [date_parts(text) is not None for text in sample]):
                return self._dates(texts, self.data.dates)
            self._refuse_disguised(texts, sample)
        if levels or len(distinct) > limits.LEVELS:  # that many are free text, where near twins are usual
            return text_series(texts)
        composed = [unicodedata.normalize("NFC", text) for text in sample]  # macOS splits accents off
        if composed != sample:
            texts = as_texts(composed).take(pc.index_in(texts, distinct))
        if twins := _near_twins(composed):
            advice = (
                f"Correct it, or list the levels in features.{self.name}.levels: both spellings to keep them apart, "
                "or one to merge those that differ only by letter case or spaces. For free text, set type: text."
            )
            raise self.fault_at(texts, twins[1], f"is nearly the same as {shown(twins[0])}. {advice}")
        written = raw.unique()
        if pc.any(fitting(written, r"\s+\S.*|.*\S\s+")).as_py():
            self.note("spaces around some values were removed.")
        for word in ("None", "NA") if pc.all(fitting(distinct, "[A-Z]{2}")).as_py() else ("None",):
            if self.data.missing is None and pc.index(written, word).as_py() >= 0:
                self.note(f"'{word}' was read as a missing value. If it is a level, set data.missing.")
        return text_series(texts)

    def _numbers(self, texts: Texts, categorical: bool, required: bool) -> pd.Series | None:
        """None if these are not numbers. A word among what are mostly numbers is an error."""
        if (numbers := self.notation.plain_numbers(texts)) is not None:
            return numbers
        distinct = texts.unique().drop_null()
        fits = fitting(distinct, NUMBER)
        stray = first(distinct, pc.invert(fits))
        if categorical:
            has_unit = pc.any(pc.match_substring_regex(distinct, UNIT)).as_py()
            with suppress(InputError):
                return None if stray or has_unit else self.notation.numbers(texts, self)
            return None
        dated = all(date_parts(text) for text in distinct[:3].to_pylist())  # 31.03.26 has a number's form
        if stray is None and not dated:
            return self.notation.numbers(texts, self)
        if required or (not dated and _mostly(texts, distinct, fits)):
            remedy = f"list it in data.missing if it means no value, or set features.{self.name}.type: categorical."
            problem = f"is not a number, in a column of numbers. Correct the cell, {remedy}"
            raise self.fault_at(texts, stray or distinct[0].as_py(), problem)
        return None

    def _refuse_disguised(self, texts: Texts, sample: list[str]) -> None:
        """Measures and booleans that a unit or a stray spelling would turn into a category."""
        remedy = f"or set features.{self.name}.type: categorical."
        measures = [text for text in sample if re.fullmatch(r"-?[0-9][0-9.,]* ?[^0-9 ]{1,8}", text)]
        if len(measures) >= _MANY_MEASURES and 2 * len(measures) > len(sample):
            raise self.fault_at(texts, measures[0], f"is a number with a unit. Remove the units, {remedy}")
        is_flag = [text.lower() in ("true", "false") for text in sample]
        if any(is_flag) and _mostly(texts, as_texts(sample), is_flag):
            problem = f"is not True or False, like the rest. Correct the cell, list it in data.missing, {remedy}"
            raise self.fault_at(texts, sample[is_flag.index(False)], problem)
        truths = [truth(text) for text in sample]
        if None not in truths and len({fold(text) for text in sample}) > 2:
            twins = [text for text, side in zip(sample, truths, strict=True) if side == max(truths, key=truths.count)]
            raise self.fault_at(texts, twins[-1], f"means the same as '{twins[0]}'. Write them alike, {remedy}")

    def _dates(self, texts: Texts, order: str | None) -> pd.Series:
        """Without an `order`, the day comes first or second, whichever makes every text a date."""
        distinct = texts.unique().drop_null()
        spellings: list[str] = distinct.to_pylist()
        codes = f"set features.{self.name}.type: categorical if these are not dates."
        remedy = f"Correct the cell, list it in data.missing, or {codes}"
        set_order = "Set data.dates to day-first or month-first."
        readings: dict[str, list[datetime | None]] = {each: [] for each in ([order] if order else ORDERS)}
        short_year = None
        for text in spellings:
            if (parts := date_parts(text, due=True)) is None:
                raise self.fault_at(texts, text, f"is not a date such as 2026-03-31. {remedy}")
            if len(str(parts["year"])) == 2:
                short_year = text
                if order is None and "first" in parts:  # even 31/03/26 might start with the year
                    raise self.fault_at(texts, text, f"could be read in several ways. {set_order} Or else {codes}")
            for each, reading in readings.items():
                reading.append(moment(parts, each))
        best, *others = sorted(readings.values(), key=lambda reading: reading.count(None))
        if None in best:
            how = f"when read {order}, as data.dates says" if order else "in the order of the rest of the column"
            raise self.fault_at(texts, spellings[best.index(None)], f"is not a date {how}. {remedy}")
        if others and None not in others[0] and others[0] != best:
            text = next(text for text, a, b in zip(spellings, best, others[0], strict=True) if a != b)
            raise self.fault_at(texts, text, f"could have the day or the month first. {set_order}")
        if short_year:
            self.note(f"two-digit years, as in '{short_year}', were read as 1969 to 2068.")
        zones = [each.tzinfo for each in best if each]
        if not any(zones):
            values = pd.Series(best, dtype="datetime64[us]")
        elif None in zones:
            raise self.fault_at(texts, spellings[zones.index(None)], "has no time zone, unlike others. Add it.")
        else:
            instants = pa.array(best, pa.timestamp("us", "UTC")).to_pandas()
            values = instants.dt.tz_convert(zones[0] if len(set(zones)) == 1 else UTC)
        return pd.Series(values.array.take(pc.index_in(texts, distinct).fill_null(-1).to_numpy(), allow_fill=True))

    def _with_levels(self, values: pd.Series, declared: list[str], textual: bool) -> pd.Series:
        """The column as a category with the declared levels, which must cover its values."""
        key = ("features", self.name, "levels")
        codes, distinct = pd.factorize(values)
        levels: list[Any] = list(declared)
        numbers, truths = [spec_number(text) for text in declared], [truth(text) for text in declared]
        texts = {fold(value) for value in distinct if isinstance(value, str)}
        if not textual and texts.isdisjoint(map(fold, declared)):  # else the model knows them as texts
            if None not in numbers and len(set(numbers)) == len(numbers):
                levels = numbers
            elif set(map(fold, declared)) <= {"true", "false"}:
                levels = truths
        if len(set(levels)) < len(levels):
            raise InputError(f"The level '{max(levels, key=levels.count)}' is listed twice.", key)
        lookup, positions = LevelFinder(levels), []
        for code, value in enumerate(distinct):
            meant = lookup.matching(label(value))
            if len(meant) != 1:
                problem = f"is not one of features.{self.name}.levels.{suggest(label(value), declared)}"
                raise InputError(self.fault(int((codes == code).argmax()), value, problem).message, key)
            positions.append(levels.index(meant[0]))
        ordered = getattr(values.dtype, "ordered", False)
        return pd.Series(pd.Categorical.from_codes(np.array([*positions, -1])[codes], levels, ordered))


def text_series(texts: Texts) -> pd.Series:
    """The dtype that pandas.read_csv gives text, in this version of pandas."""
    values = texts.to_pandas()
    return values.where(values.notna(), np.nan) if texts.null_count else values


def kind_of(values: pd.Series) -> Kind:
    """Floats that are all whole numbers count as whole."""
    if pd.api.types.is_datetime64_any_dtype(values):
        return "date"
    if pd.api.types.infer_dtype(values) == "boolean":
        return "boolean"
    if pd.api.types.is_integer_dtype(values):
        return "whole"
    if not pd.api.types.is_float_dtype(values):
        return "categorical"
    numbers = floats(values)
    has_fractions = any((part > np.floor(part)).any() for part in (numbers[:100], numbers))  # the start mostly tells
    return "numeric" if has_fractions or np.isnan(numbers).all() else "whole"


def levels_of(values: pd.Series) -> tuple[Any, ...]:
    """A category's own levels, or else the distinct values, sorted."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return tuple(values.cat.categories.tolist())
    try:
        distinct = values.dropna().unique().tolist()
    except TypeError:  # lists or dicts, in a column that nobody uses
        return ()
    with suppress(TypeError):
        return tuple(sorted(distinct))
    return tuple(sorted(distinct, key=label))


def _mostly(texts: Texts, distinct: Texts, fits: Any) -> bool:
    """Whether the fitting texts make up most of the distinct ones, or half of the cells."""
    chosen = distinct.filter(fits)
    cells = pc.sum(pc.is_in(texts, chosen)).as_py() if len(chosen) else 0
    return bool(2 * len(chosen) > len(distinct) or 2 * cells >= len(texts) - texts.null_count)


def _near_twins(levels: list[str]) -> tuple[str, str] | None:
    """Two levels that differ only by letter case, spaces or a final point."""
    seen: dict[str, str] = {}
    for text in levels:
        if (twin := seen.setdefault(fold(unicodedata.normalize("NFKC", text)).removesuffix("."), text)) != text:
            return twin, text
    return None


def _sample_as_written(raw: Texts, values: pd.Series) -> pd.Series:
    """Known cells from all over the column and, however rare, those with a leading zero, a plus or spaces."""
    known = np.flatnonzero(values.notna()) if values.hasnans else range(len(values))
    rows = np.array(known[:: max(len(known) // _WRITTEN_ROWS, 1)], dtype=np.intp)  # a view would keep all of `known`
    if kind_of(values) != "numeric":
        # Zero, plus and space sort before 1, which spares most cells the pattern.
        distinct = raw.filter(pc.or_(pc.less(raw, "1"), pc.not_equal(raw, pc.utf8_rtrim_whitespace(raw)))).unique()
        unusual = distinct.filter(fitting(distinct, r"0[0-9]+|[+\s].*|.*\s"))[:_WRITTEN_ROWS]
        if len(unusual):
            first_rows = pc.index_in(unusual, raw).to_numpy()
            rows = np.union1d(rows, first_rows[values.iloc[first_rows].notna()])
    return pd.Series(raw.take(rows).to_pylist(), index=rows, dtype=object)
