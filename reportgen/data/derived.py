"""Columns that formulas compute from other columns, in the form in which the data record them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from reportgen.arrays import Floats

if TYPE_CHECKING:
    from reportgen.data.evaluate import Formula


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
        rounded: Floats = whole * down / up
        return rounded


@dataclass(frozen=True)
class DerivedColumn:
    formula: "Formula"
    rounding: Rounding | None = None
    # The results that the data record otherwise, with what they record: a tie that was rounded the other way, or
    # "yes" for true.
    recorded_as: Mapping[Any, Any] = field(default_factory=dict)
    dtype: Any = None  # of categories or whole numbers, where the data or the spec have those

    def __call__(self, rows: pd.DataFrame) -> pd.Series:
        exact = self.formula(rows)
        values = exact
        if self.rounding is not None:
            values = pd.Series(self.rounding(exact.to_numpy()), index=exact.index)
        if self.recorded_as and exact.dtype.kind == "f":
            values = exact.map(self.recorded_as).fillna(values)
        elif self.recorded_as:
            values = exact.map(lambda result: self.recorded_as.get(result, result))
        if isinstance(self.dtype, pd.CategoricalDtype):
            new_levels = [level for level in values.dropna().unique() if level not in self.dtype.categories]
            return values.astype(pd.CategoricalDtype([*self.dtype.categories, *new_levels], self.dtype.ordered))
        if self.dtype is not None and _are_integers(values.to_numpy(dtype=np.float64)):
            return values.astype(np.int64)
        return values


def _are_integers(values: Floats) -> bool:
    return bool(((values == np.rint(values)) & (np.abs(values) < 2**53)).all())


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
        known = set(available)
        computable = []
        for name, column in self.columns.items():
            if known.issuperset(column.formula.sources):
                known.add(name)
                computable.append(name)
        return computable

    def apply(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows, with every derived column whose sources they hold computed anew."""
        if not self.columns:
            return rows
        rows = rows.copy(deep=False)
        for name in self.computable_from(rows.columns):
            rows[name] = self.columns[name](rows)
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
            name = waiting.pop()
            if name not in seen:
                seen[name] = None
                waiting += reversed(self.columns[name].formula.sources) if name in self.columns else ()
        return seen
