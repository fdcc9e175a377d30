"""The grid of values along which each feature is profiled."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from reportgen.data.cells import parse_cell
from reportgen.errors import InputError, Problems
from reportgen.methods.column import Column
from reportgen.planner.instances import Instance
from reportgen.planner.names import NameChecker
from reportgen.planner.study import Study

SEARCH_POINTS = 200
_SEARCH_LEVELS = 1_000


class Grids:
    def __init__(self, study: Study, problems: Problems) -> None:
        self.study = study
        declared = {name for name, feature in study.spec.features.items() if feature.levels}
        self.columns = {
            name: Column(study.table, name, coded=name in study.coded, declared=name in declared)
            for name in study.features
        }
        self._declared_grids: dict[str, list[Any]] = {}
        self._declared_ranges: dict[str, list[Any]] = {}
        self._dense: dict[str, list[Any]] = {}
        self._for_search: dict[tuple[str, str], pd.Series] = {}
        self._values: dict[tuple[str, int], list[Any]] = {}
        for name, feature in study.spec.features.items():
            if name not in self.columns:
                continue
            if feature.grid:
                with problems.at("features", name, "grid"):
                    self._declared_grids[name] = [parse_cell(study.table, name, text) for text in feature.grid]
            if feature.range:
                with problems.at("features", name, "range"):
                    self._declared_ranges[name] = self._parse_range(name, feature.range)
            if feature.change:
                NameChecker(study, problems, ("features", name, "change")).require_order(name)

    def _parse_range(self, name: str, texts: Iterable[str]) -> list[Any]:
        column = self.columns[name]
        low, high = (parse_cell(self.study.table, name, text) for text in texts)
        if not column.ordered:
            raise InputError(f"'{name}' is a category and has no range; list its levels under grid.")
        if not low < high:
            raise InputError("give the lower end of the range first.")
        if column.coded and not any(low <= value <= high for value in column.rows_by_value):
            raise InputError(f"a model takes '{name}' as levels, and the range holds none; list them under grid.")
        return [low, high]

    def is_continuous(self, name: str) -> bool:
        """Whether values between the data's own may be tried. A declared range says so, unless they are codes."""
        column = self.columns[name]
        if not column.ordered or column.coded:
            return False
        return name in self._declared_ranges or not column.discrete

    def values(self, name: str, most: int | None = None) -> list[Any]:
        """The values that are drawn. `most` lowers the number of points for a number or a date."""
        if name in self._declared_grids:
            return self._declared_grids[name]
        points = self.study.spec.profiles.points
        points = min(most or points, points)
        if (name, points) not in self._values:
            self._values[name, points] = self._default_values(name, points)
        return self._values[name, points]

    def _default_values(self, name: str, points: int) -> list[Any]:
        column, ends = self.columns[name], self._declared_ranges.get(name, ())
        if self.is_continuous(name):
            return column.spaced(points, by_quantile=self.study.spec.profiles.grid == "quantile", ends=ends)
        values = column.listed_values
        if ends:
            return [value for value in values if ends[0] <= value <= ends[1]]
        if column.ordered and not column.coded and len(values) > points:
            return [values[position] for position in np.linspace(0, len(values) - 1, points).round().astype(int)]
        return values

    def dense(self, name: str) -> list[Any]:
        """For searching: the drawn values, and more of them over all the data, closest together where the data are."""
        if name not in self._dense:
            column, half = self.columns[name], SEARCH_POINTS // 2
            if self.is_continuous(name):
                searched = [*column.spaced(half), *column.spaced(half, by_quantile=True)]
            else:
                searched = column.commonest(_SEARCH_LEVELS)
            self._dense[name] = [*searched, *self.values(name)]
        return self._dense[name]

    def for_search(self, name: str, instance: Instance) -> pd.Series:
        """The dense values, and the instance's own."""
        if (name, instance.name) not in self._for_search:
            values = [*self.dense(name), *instance.frame[name].dropna()]
            self._for_search[name, instance.name] = self.columns[name].grid(values)
        return self._for_search[name, instance.name]

    def through(self, name: str, own: Iterable[Any], most: int | None = None) -> pd.Series:
        """The feature's grid, passing through these values too."""
        column = self.columns[name]
        return column.grid([*self.values(name, most), *own], with_missing=column.missing > 0)
