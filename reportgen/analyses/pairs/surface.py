"""Cuts the data by two features, and gives a pair's mean interaction in each cell."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd

from reportgen.analyses.pairs.job import Job
from reportgen.analyses.pairs.records import LEAST_CELL_ROWS, Bin, PairSurface
from reportgen.arrays import Floats, Ints
from reportgen.data.table import json_value
from reportgen.methods.column import numbers
from reportgen.methods.pairs.intervals import Intervals
from reportgen.results.base import Value
from reportgen.results.estimates import PredictionEstimate
from reportgen.results.numbers import magnitude
from reportgen.stats.bins import codes_of, commonest, masses, quantile_cuts

_BINS = 5  # beside that of missing values
_MOST_FURTHER_DECIMALS = 6


def surface(job: Job, pair: Ints, means: Callable[[Ints, Ints], Intervals]) -> PairSurface | None:
    """None where too few cells have enough rows to show a pattern."""
    features = job.names(pair)
    (first_bins, first), (second_bins, second) = (
        _binned(job.rows[name], job.shares, ordered=name in job.ordered) for name in features
    )
    shape = len(first_bins), len(second_bins)
    codes = np.ravel_multi_index((first, second), shape)
    shown = (np.bincount(codes, minlength=shape[0] * shape[1]) >= LEAST_CELL_ROWS).reshape(shape)
    kept_first, kept_second = (np.flatnonzero(shown.any(axis=axis)).tolist() for axis in (1, 0))
    if min(len(kept_first), len(kept_second)) < 2:
        return None
    # The rows of the small cells count towards the centre, as one further cell.
    occurring, cell_of_row = np.unique(np.where(shown.ravel()[codes], codes, shown.size), return_inverse=True)
    by_cell = means(pair, cell_of_row)

    def cell(row: int, column: int) -> PredictionEstimate | None:
        if not shown[row, column]:
            return None
        value, low, high = by_cell.at(int(np.searchsorted(occurring, row * shape[1] + column)))
        return PredictionEstimate(value=value, low=low, high=high)

    return PairSurface(
        features=features,
        bins=([first_bins[row] for row in kept_first], [second_bins[column] for column in kept_second]),
        cells=[[cell(row, column) for column in kept_second] for row in kept_first],
    )


def _binned(values: pd.Series, shares: Floats, *, ordered: bool) -> tuple[list[Bin], Ints]:
    """The bins, of which the last is for missing values, and each row's."""
    known = values.notna().to_numpy()
    cut = _ranges if ordered and values.nunique() > _BINS else _levels
    bins, known_codes = cut(values[known], shares[known])
    codes = np.full(len(values), len(bins))
    codes[known] = known_codes
    return [*bins, Bin(kind="value")], codes


def _levels(values: pd.Series, shares: Floats) -> tuple[list[Bin], Ints]:
    """The commonest levels in their own order, and one bin for the rest."""
    codes, levels = pd.factorize(values, sort=True)
    count = len(levels) if len(levels) <= _BINS + 1 else _BINS
    kept = commonest(codes, count, shares)
    bin_of_level = np.full(len(levels), len(kept))
    bin_of_level[kept] = np.arange(len(kept))
    bins = [Bin(kind="value", value=json_value(levels[level])) for level in kept]
    return [*bins, Bin(kind="other")], bin_of_level[codes]


def _ranges(values: pd.Series, shares: Floats) -> tuple[list[Bin], Ints]:
    """Of about equal weight. A number's ranges have round ends."""
    points = numbers(values)
    cuts = quantile_cuts(points, _BINS, shares)
    ends: list[Value] = [json_value(values.iloc[int(np.argmax(points == cut))]) for cut in cuts]
    if len(cuts) > 1 and not pd.api.types.is_datetime64_any_dtype(values):
        cuts = _rounded(cuts, points, masses(points, _BINS, shares))
        ends = cuts.tolist()
    bins = [Bin(kind="range", above=above, up_to=up_to) for above, up_to in pairwise([None, *ends, None])]
    return bins, codes_of(points, cuts)


def _rounded(cuts: Floats, points: Floats, alone: Floats) -> Floats:
    """With as few decimals as keep the cuts apart, and the values of `alone` in bins of their own."""
    fewest, distinct = -magnitude(float(np.diff(cuts).min()) / 2), np.unique(points)
    for decimals in range(fewest, fewest + _MOST_FURTHER_DECIMALS):
        rounded = np.array([round(float(cut), decimals) + 0.0 for cut in cuts])
        if np.isin(codes_of(distinct, rounded), codes_of(alone, rounded)).sum() == len(alone):
            return rounded
    return cuts
