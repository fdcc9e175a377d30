"""Rows of mixed types as a matrix of numbers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.column import numbers, ranks
from reportgen.schema.base import Kind, is_ordered
from reportgen.stats.bins import by_frequency

MISSING_RANK = 0.5
_HUGE = 1e100


def bounded(values: Floats) -> Floats:
    """So that sums of squares stay finite, whatever stands in for "unknown" or "no limit" in the data."""
    return np.clip(values, -_HUGE, _HUGE)


def standardised(differences: Floats, known: Floats) -> Floats:
    """In standard deviations of the known values; 0 for NaN."""
    return bounded(np.nan_to_num(bounded(differences)) / (bounded(known).std() or 1))


@dataclass(frozen=True)
class EncodedRows:
    columns: Floats  # rows × encoded columns
    terms: Floats  # the same with standardised numbers in place of ranks, for a linear fit
    sample_positions: Ints  # where each row stands in the sample; −1 if it is not in it

    def __len__(self) -> int:
        return len(self.sample_positions)

    def take_rows(self, rows: Ints) -> "EncodedRows":
        return EncodedRows(self.columns[rows], self.terms[rows], self.sample_positions[rows])

    def take_columns(self, columns: Bools) -> "EncodedRows":
        return EncodedRows(self.columns[:, columns], self.terms[:, columns], self.sample_positions)


class Encoding:
    """Numbers and dates as ranks in a sample; their missing values and the commonest `levels` as indicators."""

    def __init__(self, sample: pd.DataFrame, kinds: Mapping[str, Kind], levels: int) -> None:
        self.names = list(sample.columns)
        self.known = {name: numbers(sample[name].dropna()) for name in self.names if is_ordered(kinds[name])}
        self._ascending = {name: np.sort(known) for name, known in self.known.items()}
        self._sample_size = len(sample)
        # For each category: the sample's levels, and the codes that get an indicator, where −1 is missing.
        self._levels: dict[str, tuple[pd.Index, Ints]] = {}
        for name in sample.columns.difference(list(self.known), sort=False):
            codes, distinct = pd.factorize(sample[name].astype(object))
            self._levels[name] = distinct.astype(object), by_frequency(codes + 1)[:levels] - 1
        blocks = [self._encode_column(name, sample[name]) for name in self.names]
        self.sample = np.hstack(blocks)
        # For each encoded column, the position of the feature that it comes from.
        self.feature_positions = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        self.rank_columns = {name: int(self.columns_of(name).argmax()) for name in self.known}

    def columns_of(self, feature: str) -> Bools:
        """Which encoded columns come from it."""
        return np.asarray(self.feature_positions == self.names.index(feature))

    def transform(self, rows: pd.DataFrame) -> Floats:
        """Rows × encoded columns."""
        return np.hstack([self._encode_column(name, rows[name]) for name in self.names])

    def _encode_column(self, name: str, values: pd.Series) -> Floats:
        """Rows × the feature's encoded columns."""
        if name in self._levels:
            distinct, commonest = self._levels[name]
            # With the sample's levels in front, they keep their codes.
            codes = pd.factorize(np.concatenate([distinct, values.astype(object)]))[0][len(distinct) :]
            return np.asarray(codes[:, None] == commonest, dtype=np.float64)
        points = numbers(values)
        rank = np.nan_to_num(ranks(self._ascending[name], points), nan=MISSING_RANK)
        return np.column_stack([rank, np.isnan(points)] if len(self.known[name]) < self._sample_size else [rank])
