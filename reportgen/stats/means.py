"""Means and quantiles over rows. `weights=None` counts every row once, and a row of weight 0 counts for nothing."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from reportgen.core.arrays import Bools, Floats


def mean(values: Floats, weights: Floats | None = None) -> Floats:
    """Σ wᵢ xᵢ / Σ wᵢ over the first axis: values (n, ...) and weights (n,) give shape (...)."""
    if weights is None:
        return cast(Floats, values.mean(axis=0))
    return cast(Floats, np.average(values[weights > 0], axis=0, weights=weights[weights > 0]))


def variance(values: Floats, weights: Floats | None = None) -> Floats:
    """Σ wᵢ (xᵢ − mean)² / Σ wᵢ, in the shape of `mean`."""
    return mean((values - mean(values, weights)) ** 2, weights)


def deviation(values: Floats, weights: Floats) -> float:
    """The weighted standard deviation of values (n,), without a correction for the sample's size."""
    return float(np.sqrt(variance(values, weights)))


def is_counted(values: Floats, weights: Floats | None) -> Bools:
    """Which rows (n,) have a value and some weight."""
    return ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)


def in_order(values: Floats) -> Floats:
    """Values (n,), none missing, from the lowest. A long column that is in order already is spared the sort."""
    return values if (values[:-1] <= values[1:]).all() else np.sort(values)


def row_shares(rows: int, weights: Floats | None) -> Floats:
    """By row, adding up to 1."""
    return np.full(rows, 1 / rows) if weights is None else weights / weights.sum()


def effective_size(weights: Floats) -> float:
    """(Σw)² / Σw², the number of equally weighted rows whose mean is as precise (Kish, Survey Sampling, 1965)."""
    relative = weights / weights.max()  # so that the squares neither overflow nor vanish
    return float(relative.sum() ** 2 / (relative**2).sum())


def standard_error(values: Floats, weights: Floats | None = None, population: int | None = None) -> Floats:
    """The standard error of `mean`: values (n, ...) and weights (n,) give shape (...).

    It is s √((1 − n / N) / m), where m is the effective size and s² the weighted variance times m / (m − 1). The n
    rows were drawn with equal chances and without replacement from `population` rows, N; None is an endless one.
    The error is 0 for the whole population, and otherwise NaN where only one row counts.
    """
    rows = len(values)
    if population is not None and rows >= population:
        return np.zeros(values.shape[1:])
    correction = 1.0 if population is None else 1 - rows / population
    size = rows if weights is None else effective_size(weights)
    if size <= 1:
        return np.full(values.shape[1:], np.nan)
    spread = values.std(axis=0, ddof=1) if weights is None else np.sqrt(variance(values, weights) * size / (size - 1))
    return cast(Floats, spread * np.sqrt(correction / size))


def quantiles(values: Floats, shares: ArrayLike, weights: Floats | None = None) -> Floats:
    """Quantiles of values (n,), in the shape of `shares`, interpolated as `numpy.quantile` does by default.

    Whole-number weights give the quantiles of repeated rows. Weights that average less than 1 are first scaled to
    average 1, so that they need not be counts.
    """
    levels = np.asarray(shares, dtype=float)
    if weights is None:
        return np.asarray(np.quantile(values, levels))
    counted = np.flatnonzero(weights > 0)
    order = counted[np.argsort(values[counted], kind="stable")]
    ascending, counts = values[order], weights[order].astype(float)
    counts /= min(counts.mean(), 1)
    counts /= max(counts.sum() / 1e12, 1)  # beyond that, a window of length 1 is lost in rounding
    # Laid end to end, each row is as long as its weight. A quantile is the mean over a window of length 1.
    ends = np.cumsum(counts)
    result = np.empty(levels.shape)
    for index, share in np.ndenumerate(levels):
        start = share * (ends[-1] - 1)
        first = np.searchsorted(ends, start, side="right")
        overlaps = np.diff(np.minimum(ends[first:] - start, 1), prepend=0)
        inside = overlaps > 0
        # Summing differences keeps a quantile among equal values exactly at that value.
        result[index] = ascending[first] + overlaps[inside] @ (ascending[first:][inside] - ascending[first])
    return result


def lower_quantiles(values: Floats, shares: ArrayLike, weights: Floats | None = None) -> Floats:
    """Quantiles that the data hold: for each share, the least of values (n,) with that much of the weight up to it.

    Missing values are left out, and the result is empty if all are.
    """
    counted = is_counted(values, weights)
    if not counted.any():
        return np.empty(0)
    if weights is None:
        ascending, cumulative = in_order(values[counted]), np.arange(1.0, counted.sum() + 1)
    else:
        order = np.argsort(values[counted], kind="stable")
        ascending, cumulative = values[counted][order], np.cumsum(weights[counted][order])
    # The slack keeps rounding from passing over a share that is reached exactly.
    return np.asarray(ascending[np.searchsorted(cumulative, np.asarray(shares) * cumulative[-1] * (1 - 1e-12))])
