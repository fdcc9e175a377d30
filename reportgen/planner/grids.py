"""The grid of values along which each feature is profiled."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from reportgen.data.cells import parse_cell
from reportgen.errors import InputError, Problems
from reportgen.methods.column import Column
from reportgen.planner.instances import Instance
from reportgen.planner.study import Study
from reportgen.spec import schema

SEARCH_POINTS = 200


class Grids:
    def __init__(self, study: Study, problems: Problems) -> None:
        self.study = study
        self.columns = {name: Column(study.table, name) for name in study.features}
        self._declared: dict[str, list[Any]] = {}
        self._dense: dict[str, list[Any]] = {}
        self._for_search: dict[tuple[str, str], pd.Series] = {}
        self._values: dict[tuple[str, int], list[Any]] = {}
        for name, feature in study.spec.features.items():
            with problems.at("features", name, "grid" if feature.grid else "range"):
                if name in self.columns and (texts := feature.grid or feature.range):
                    self._declared[name] = values = [parse_cell(study.table, name, text) for text in texts]
                    if feature.range and not self.columns[name].ordered:
                        raise InputError(f"'{name}' is a category and has no range; list its levels under grid.")
                    if feature.range and not values[0] < values[1]:
                        raise InputError("give the lower end of the range first.")

    def values(self, name: str, most: int | None = None) -> list[Any]:
        settings = self.study.spec.profiles
        points = min(most or settings.points, settings.points)
        if self.study.spec.features.get(name, schema.Feature()).grid:
            return self._declared[name]
        if (name, points) not in self._values:
            self._values[name, points] = self.columns[name].spaced(
                points, by_quantile=settings.grid == "quantile", ends=self._declared.get(name, ())
            )
        return self._values[name, points]

    def dense(self, name: str) -> list[Any]:
        """For searching: the drawn values, and finer ones over all the data, closest together where the data are."""
        if name not in self._dense:
            column, half = self.columns[name], SEARCH_POINTS // 2
            self._dense[name] = [*column.spaced(half), *column.spaced(half, by_quantile=True), *self.values(name)]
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
