"""Rows of mixed types as a matrix of numbers, for the statistics that judge the data."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.methods.column import numbers, ranks
from reportgen.results.base import Kind, is_ordered

GAP_RANK = 0.5
_HUGE = 1e100


def bounded(values: Floats) -> Floats:
    """So that sums of squares stay finite, whatever stands in for "unknown" or "no limit" in the data."""
    return np.clip(values, -_HUGE, _HUGE)


def standardised(gaps: Floats, known: Floats) -> Floats:
    """In standard deviations of the known values; 0 for NaN."""
    return bounded(np.nan_to_num(bounded(gaps)) / (bounded(known).std() or 1))


class Encoding:
    """Numbers and dates as ranks in a sample; its gaps and each category's commonest `levels` as indicators."""

    def __init__(self, sample: pd.DataFrame, kinds: Mapping[str, Kind], levels: int) -> None:
        self.names = list(sample.columns)
        self.known = {name: numbers(sample[name].dropna()) for name in self.names if is_ordered(kinds[name])}
        self._ascending = {name: np.sort(known) for name, known in self.known.items()}
        self._gappy = {name for name, known in self.known.items() if len(known) < len(sample)}
        self._levels: dict[str, tuple[pd.Index, Ints]] = {}
        for name in self.names:
            if name not in self.known:
                codes, found = pd.factorize(sample[name].astype(object))
                counts = np.bincount(codes + 1)
                common = np.argsort(-counts, kind="stable")[:levels]
                self._levels[name] = found, common[counts[common] > 0] - 1
        blocks = [self._block(name, sample[name]) for name in self.names]
        self.sample = np.hstack(blocks)
        self.owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        self.ranked = {  # the matrix column that holds each number's or date's ranks
            name: int(np.searchsorted(self.owners, owner))
            for owner, name in enumerate(self.names)
            if name in self.known
        }

    def of(self, rows: pd.DataFrame) -> Floats:
        return np.hstack([self._block(name, rows[name]) for name in self.names])

    def _block(self, name: str, values: pd.Series) -> Floats:
        if name in self._levels:
            found, common = self._levels[name]
            codes = pd.factorize(np.concatenate([found.astype(object), values.astype(object)]))[0][len(found) :]
            return np.asarray(codes[:, None] == common, dtype=np.float64)
        points = numbers(values)
        rank = np.nan_to_num(ranks(self._ascending[name], points), nan=GAP_RANK)
        return np.column_stack([rank, np.isnan(points)] if name in self._gappy else [rank])
