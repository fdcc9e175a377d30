"""How strongly each pair of features moves together, on one scale from 0 to 1."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.methods.column import numbers
from reportgen.results.base import Kind, Record, is_ordered

_MEASURES = ("Cramér’s V", "correlation ratio of ranks", "rank correlation")
_MIN_SHARED_ROWS = 20


class Strengths(Record):
    matrix: list[list[float]]


def measure_name(first: Kind, second: Kind) -> str:
    return _MEASURES[is_ordered(first) + is_ordered(second)]


def strengths(sample: pd.DataFrame, kinds: Mapping[str, Kind]) -> Strengths:
    """Spearman's correlation, Cramér's V or the correlation ratio of ranks, each less what chance gives.

    A pair is measured on the rows where its numbers are known. In a category, a gap is a level.
    """
    ordered = [place for place, name in enumerate(sample.columns) if is_ordered(kinds[name])]
    codes = {
        place: pd.factorize(sample[name], use_na_sentinel=False)[0]
        for place, name in enumerate(sample.columns)
        if not is_ordered(kinds[name])
    }
    ranked = pd.DataFrame({place: numbers(sample.iloc[:, place]) for place in ordered}, index=sample.index).rank()
    squared = np.zeros((sample.shape[1],) * 2)
    squared[np.ix_(ordered, ordered)] = _rank_correlations(ranked)
    for place, levels in codes.items():
        squared[place, ordered] = _correlation_ratios(levels, ranked.to_numpy(dtype=np.float64))
    for first, second in combinations(codes, 2):
        squared[first, second] = _cramers_v(codes[first], codes[second])
    np.fill_diagonal(squared, 0)
    return Strengths(matrix=np.sqrt(np.clip(np.maximum(squared, squared.T), 0, 1)).round(6).tolist())


def _rank_correlations(ranked: pd.DataFrame) -> Floats:
    known = ranked.notna().to_numpy(dtype=np.float64)
    return _beyond_chance(np.nan_to_num(ranked.corr().to_numpy()) ** 2, 1, 1, known.T @ known)


def _correlation_ratios(levels: Ints, ranked: Floats) -> Floats:
    known = ~np.isnan(ranked)
    rows = known.sum(axis=0)
    centred = np.where(known, ranked - (rows + 1) / 2, 0)
    counts, sums = np.zeros((2, levels.max() + 1, ranked.shape[1]))
    np.add.at(counts, levels, known)
    np.add.at(sums, levels, centred)
    between, total = (sums**2 / np.maximum(counts, 1)).sum(axis=0), (centred**2).sum(axis=0)
    return _beyond_chance(between / np.where(total > 0, total, 1), 1, (counts > 0).sum(axis=0) - 1, rows)


def _cramers_v(first: Ints, second: Ints) -> Floats:
    height, width = first.max() + 1, second.max() + 1
    counts = np.bincount(first * width + second, minlength=height * width).reshape(height, width)
    phi_squared = (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1
    return _beyond_chance(phi_squared, min(height, width) - 1, (height - 1) * (width - 1), len(first))


def _beyond_chance(found: Floats, most: int, freedom: int | Ints, rows: int | Ints | Floats) -> Floats:
    """A squared measure, rescaled so that independence gives 0 on average and `most` gives 1."""
    chance = freedom / np.maximum(rows - 1, 1)
    measurable = (most - chance > 1e-9) & (rows >= _MIN_SHARED_ROWS)
    return np.where(measurable, (found - chance) / np.where(measurable, most - chance, 1), 0)
