"""Which number an XGBoost model may have read as missing. Its file does not say, but its splits hint at it.

A column that had no missing values in training sends them the same way at every split, and its thresholds are
values of that column. A sparse matrix makes every absent zero a missing value.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reportgen.arrays import Bools, Floats
from reportgen.data.table import label
from reportgen.models.opened import Binding, Doubt

_MOST_MARKERS = 3
_TELLING_SPLITS = 10  # that all send a missing value one way, to show that there was none


@dataclass(frozen=True)
class _Column:
    name: str
    values: Floats  # the data's distinct ones, ascending
    has_gaps: bool
    thresholds: Floats  # of its splits: a lower value goes left
    missing_left: Bools

    def markers(self) -> Iterator[float]:
        """Zero, and an end of its values that stands apart as -1, -999 and 9999 do."""
        if 0 in self.values:
            yield 0.0
        for end, rest in ((self.values[0], self.values[1:]), (self.values[-1], self.values[:-1])):
            apart = len(rest) > 1 and np.abs(rest - end).min() > np.ptp(rest) and end % 1 == 0
            if apart or _is_nines(end) or (end < 0 and (rest >= 0).all()):
                yield float(end)

    def depends_on(self, marker: float) -> bool:
        return marker in self.values and bool(((marker < self.thresholds) != self.missing_left).any())

    def took_as_value(self, marker: float) -> bool:
        """Whether a threshold is the marker itself, or parts it from all the other values and the missing ones."""
        is_lowest = len(self.values) > 1 and self.values[0] == marker
        return marker in self.thresholds or (is_lowest and self.values[1] in self.thresholds[~self.missing_left])

    def suggests(self, marker: float) -> bool:
        """Whether the marker is the likely source of the missing values that it was trained with."""
        if _is_nines(marker) and len(self.thresholds) < _TELLING_SPLITS:
            return True
        others = self.values[self.values != marker]
        if not len(others) or (self.has_gaps and not _is_nines(marker)):
            return False
        # A split of the missing values from all others lies just past twice the largest, or below the least.
        beyond = np.unique(self.thresholds[self.thresholds > others[-1]])
        above = len(beyond) == 1 and beyond[0] > others[-1] + abs(others[-1])
        below = (self.thresholds[self.missing_left] < others[0] - abs(others[0])).any()
        return bool(above or below or len(np.unique(self.missing_left)) == 2)


def _is_nines(value: float) -> bool:
    return re.fullmatch("-99+|9999*", label(value)) is not None


def doubt_marker(binding: Binding, trees: Sequence[Any], *, only_zero: bool) -> None:
    """`trees` are as its JSON has them. A wrapper records its marker, which leaves `only_zero` open."""
    columns = list(_columns(binding, trees))
    suggested, possible = {}, {}
    for marker in sorted({marker for column in columns for marker in column.markers()}, key=abs, reverse=True):
        affected = [column for column in columns if column.depends_on(marker)]
        if not affected or (only_zero and marker != 0):
            continue
        signs = [column for column in columns if marker in column.values and column.suggests(marker)]
        was_value = any(column.took_as_value(marker) for column in columns)
        if signs and not was_value:
            suggested[marker] = affected[0].name
        elif signs or not was_value:
            possible[marker] = affected[0].name
    markers = list((suggested | possible).items())[:_MOST_MARKERS]
    if markers:
        marker, name = markers[0]
        cause = "on a sparse matrix" if marker == 0 else f"with missing={label(marker)}"
        question = (
            f"If it was trained {cause}, it reads {label(marker)} in '{name}' as a missing value and predicts "
            "otherwise. XGBoost does not record that."
        )
        binding.doubt(Doubt("missing", ("nan", *dict(markers)), question, has_default=not suggested))


def _columns(binding: Binding, trees: Sequence[Any]) -> Iterator[_Column]:
    splits = defaultdict(list)
    for tree in trees:
        fields = ("left_children", "split_type", "split_indices", "split_conditions", "default_left")
        for child, by_category, position, threshold, missing_left in zip(*map(tree.get, fields), strict=False):
            if child >= 0 and not by_category:
                splits[position].append((threshold, missing_left))
    for position, found in sorted(splits.items()):
        name = binding.columns[position]
        cells = binding.table.frame[name]
        if binding.table.kinds[name] in ("numeric", "whole", "boolean") and cells.notna().any():
            values = np.unique(np.asarray(cells.dropna().unique(), dtype=np.float32)).astype(np.float64)
            thresholds, missing_left = np.array(found, dtype=np.float32).astype(np.float64).T
            yield _Column(name, values, cells.hasnans, thresholds, missing_left.astype(bool))
