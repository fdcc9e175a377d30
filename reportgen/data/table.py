"""The typed table that everything else reads, its derived columns, and frames of its rows."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from reportgen.core.arrays import Floats, Ints
from reportgen.schema.base import Assumption, Kind, Value
from reportgen.stats.disclosure import LEAST_ROWS

_LONG_ROWS = 2**15  # from here on, a copy of a frame is worth avoiding
Special = Mapping[float, str]  # a column's special codes, such as −9, each with its label


@dataclass(frozen=True)
class Formula(ABC):
    """An expression that computes one column from others. `evaluate.compile_formula` makes one."""

    expression: str
    sources: tuple[str, ...]

    @abstractmethod
    def __call__(self, rows: pd.DataFrame) -> pd.Series: ...


@dataclass(frozen=True)
class Rounding:
    """How the data round a formula's result."""

    to: Literal["decimals", "significant digits", "single precision"]
    digits: int = 0
    halves_up: bool = False  # away from zero, as spreadsheets do; else to the even digit

    def __call__(self, values: Floats) -> Floats:
        if self.to == "single precision":
            return values.astype(np.float32).astype(np.float64)
        places = np.full(len(values), float(self.digits))
        if self.to == "significant digits":
            places -= 1 + np.floor(np.log10(np.abs(np.where(values == 0, 1, values))))
        # Whole powers of ten are exact and their inverses are not.
        up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
        scaled = values * up / down
        whole = np.copysign(np.floor(np.abs(scaled) + 0.5), scaled) if self.halves_up else np.rint(scaled)
        return np.asarray(whole * down / up)


@dataclass(frozen=True)
class DerivedColumn:
    formula: Formula
    rounding: Rounding | None = None
    # The results that the data record otherwise, with what they record: a tie that was rounded the other way, or
    # "yes" for true.
    recorded_as: Mapping[Any, Any] = field(default_factory=dict)
    dtype: Any = None  # of categories or whole numbers, where the data or the spec have those

    def __call__(self, rows: pd.DataFrame) -> pd.Series:
        values = exact = self.formula(rows)
        if self.rounding is not None:
            values = pd.Series(self.rounding(exact.to_numpy()), index=exact.index)
        if self.recorded_as and exact.dtype.kind == "f":
            values = exact.map(self.recorded_as).fillna(values)
        elif self.recorded_as:
            values = exact.map(lambda result: self.recorded_as.get(result, result))
        if isinstance(self.dtype, pd.CategoricalDtype):
            return values.astype(_with_new_levels(self.dtype, values.dropna().unique()))
        numbers = None if self.dtype is None else values.to_numpy(dtype=np.float64)
        if numbers is not None and ((numbers == np.rint(numbers)) & (np.abs(numbers) < 2**53)).all():
            return values.astype(np.int64)
        return values


@dataclass(frozen=True)
class Derivation:
    """The derived columns, each after those that its formula reads."""

    columns: Mapping[str, DerivedColumn] = field(default_factory=dict)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def sources(self, names: Iterable[str]) -> list[str]:
        """The names, with each derived column replaced by the ordinary columns that it comes from."""
        return [name for name in self._behind(names) if name not in self.columns]

    def only_for(self, names: Iterable[str]) -> "Derivation":
        """The part that computes these columns."""
        needed = self._behind(names)
        return Derivation({name: column for name, column in self.columns.items() if name in needed})

    def without(self, name: str | None) -> "Derivation":
        """With that column taken as given."""
        return Derivation({other: column for other, column in self.columns.items() if other != name})

    def computable_from(self, available: Collection[str]) -> list[str]:
        """The derived columns that these columns settle, in order."""
        known = set(available)
        computable = []
        for name, column in self.columns.items():
            if known.issuperset(column.formula.sources):
                known.add(name)
                computable.append(name)
        return computable

    def apply(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows, with every derived column whose sources they hold computed anew."""
        for name in self.computable_from(rows.columns):
            rows = with_column(rows, name, self.columns[name](rows))
        return rows

    def explain(self, name: str) -> str:
        """The start of a message for a spec that uses a derived column as a feature."""
        sources = " and ".join(f"'{source}'" for source in self.sources([name]))
        return f"'{name}' is derived from {sources}"

    def _behind(self, names: Iterable[str]) -> dict[str, None]:
        """The names and all that they are computed from, as an ordered set."""
        seen: dict[str, None] = {}
        waiting = list(names)[::-1]
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen[name] = None
                waiting += reversed(self.columns[name].formula.sources) if name in self.columns else ()
        return seen


@dataclass(frozen=True)
class Table:
    """Rows with settled types. The frame's index is each row's position in its file, from 0."""

    frame: pd.DataFrame
    kinds: Mapping[str, Kind]
    levels: Mapping[str, tuple[Any, ...]]  # of categorical and boolean columns: as declared, else sorted
    id: str | None = None
    target: str | None = None
    notes: tuple[str, ...] = ()  # choices made in reading that an auditor should know of
    # By column of a text file: some cells as the file spells them, under their rows' positions.
    written: Mapping[str, pd.Series] = field(default_factory=dict)
    # By column: how the file writes its missing values. None is the null of a typed file, which is no text.
    missing_texts: Mapping[str, frozenset[str | None]] = field(default_factory=dict)
    verbatim: frozenset[str] = frozenset()  # columns of `type: text`, whose levels match only exactly
    assumptions: tuple[Assumption, ...] = ()  # choices that could be wrong, for the first page
    special: Mapping[str, Special] = field(default_factory=dict)  # by column
    weight: str | None = None
    exposure: str | None = None
    derivation: Derivation = field(default_factory=Derivation)  # how the derived ones among its columns are computed

    @property
    def weight_columns(self) -> list[str]:
        """Their product is what each row counts for in a mean."""
        return [name for name in (self.exposure, self.total_weight) if name]

    @property
    def weights(self) -> Floats | None:
        """Each row's weight times its exposure. None where all count alike."""
        columns = [self.frame[name].to_numpy(dtype=np.float64) for name in self.weight_columns]
        return reduce(np.multiply, columns) if columns else None

    @property
    def total_weight(self) -> str | None:
        """The column that weights totals, such as a row's error. The exposure does not, as a total holds it already."""
        return None if self.weight == self.exposure else self.weight

    def first_common(self, column: str, levels: Iterable[str]) -> str | None:
        """The first of these labels that enough rows have for a report to quote it."""
        counts = self.frame[column].value_counts()
        common = set(map(label, counts.index[counts >= LEAST_ROWS]))
        return next((level for level in levels if level in common), None)

    def row_name(self, position: int) -> str:
        """For a message: by id, or else by the position in its file."""
        return f"{self.id} {self.frame[self.id].iloc[position]}" if self.id else f"row {self.frame.index[position]}"


def json_value(value: Any) -> Value:
    """A cell as it stands in results.json: dates in ISO form, anything missing as None."""
    if pd.isna(value):
        return None
    if isinstance(value, np.datetime64 | pd.Timestamp):
        stamp = pd.Timestamp(value)
        return str(stamp.date() if stamp == stamp.normalize() else stamp.isoformat())
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, bool | int | float | str) else str(value)


def label(value: Any) -> str:
    """A class or level as text. 1 and 1.0 are the same class."""
    cell = json_value(value)
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


# Frames of rows


def floats(column: pd.Series) -> Floats:
    """Numbers or truth values of any dtype, with NaN for a missing one."""
    return np.asarray(column.to_numpy(dtype=np.float64, na_value=np.nan))


def column_like(model: pd.Series, values: Sequence[Any]) -> pd.Series:
    """The values (None for missing) in the dtype of `model`, widened only where they do not fit it."""
    dtype = model.dtype
    known = [value for value in values if not pd.isna(value)]
    has_missing = len(known) < len(values)
    takes_no_text = dtype.kind in "iufcmM" or isinstance(dtype, pd.PeriodDtype)
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = _with_new_levels(dtype, known)
    elif takes_no_text and any(isinstance(value, str) for value in known):
        dtype = np.dtype(object)
    elif pd.api.types.is_integer_dtype(dtype):
        bounds = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        if any(value != int(value) for value in known) or (has_missing and isinstance(dtype, np.dtype)):
            dtype = np.dtype("float64")
        elif any(not bounds.min <= value <= bounds.max for value in known):
            dtype = np.dtype("float64") if has_missing or max(map(abs, known)) >= 2**63 else np.dtype("int64")
    elif dtype == np.dtype(bool) and has_missing:
        dtype = np.dtype(object)
    cells = pd.Series([np.nan if pd.isna(value) else value for value in values], dtype=object, name=model.name)
    return cells.astype(dtype)


def column_by_codes(model: pd.Series, distinct: list[Any], codes: Ints) -> pd.Series:
    """As `column_like`, for values that were factorized: −1 is missing."""
    return column_like(model, [*distinct, None] if (codes < 0).any() else distinct).iloc[codes].reset_index(drop=True)


def _with_new_levels(dtype: pd.CategoricalDtype, values: Iterable[Any]) -> pd.CategoricalDtype:
    new = [value for value in dict.fromkeys(values) if value not in dtype.categories]
    return pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered) if new else dtype


def with_column(rows: pd.DataFrame, name: str, values: pd.Series | ExtensionArray) -> pd.DataFrame:
    """A frame that shares the rows' other columns, and has this one added or replaced."""
    rows = rows.copy(deep=False)
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):  # past 100 columns
        rows[name] = values
    return rows


def without_codes(rows: pd.DataFrame, special: Mapping[str, Special]) -> pd.DataFrame:
    """With each special code as a missing value. It is for measuring quantities, and never for a model."""
    for name in special.keys() & set(rows.columns):
        rows = with_column(rows, name, rows[name].mask(rows[name].isin(list(special[name]))))
    return rows


def with_columns(rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """These columns in this order; the frame itself if it has just those."""
    if rows.columns.tolist() == list(columns):
        return rows
    if len(rows) < _LONG_ROWS:
        return rows[list(columns)]
    return pd.DataFrame({name: rows[name] for name in columns}, rows.index, copy=False)  # pandas 2 would copy them


def consolidate(rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """For rows that are used often: a copy has one block for each dtype, which pandas handles far faster."""
    return with_columns(rows, columns).copy()


def take_cells(column: pd.Series, positions: Ints) -> Any:
    """The cells at these positions, as a column for a new frame. A bare array is far quicker, where it is safe."""
    if is_numpy_numeric(column.dtype):
        return column.to_numpy()[positions]
    return pd.Series(column.array.take(positions), dtype=column.dtype, copy=False)


def is_numpy_numeric(dtype: Any) -> bool:
    """Whether NumPy alone holds such numbers or truth values."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Frames with the same columns, one under another. Categories stay categories, with the same codes."""
    first = frames[0]
    dtypes = first.dtypes.tolist()
    if all(frame.columns.equals(first.columns) and frame.dtypes.tolist() == dtypes for frame in frames[1:]):
        return pd.concat(frames, ignore_index=True)  # far quicker than column by column
    columns = {}
    for name in first.columns:
        parts = [frame[name] for frame in frames]
        if any(part.dtype != parts[0].dtype for part in parts):
            widest = max(parts, key=lambda part: (len(getattr(part.dtype, "categories", ())), len(part)))
            columns[name] = column_like(widest, [value for part in parts for value in part])
        else:
            columns[name] = pd.concat(parts, ignore_index=True)
    return pd.DataFrame(columns)
