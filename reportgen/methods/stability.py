"""The population stability index (PSI) between an earlier and a later sample of one column, and their histograms."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.data.table import label
from reportgen.results.estimates import Estimate
from reportgen.stats.means import effective_size

_DECILES = np.arange(1, 10) / 10
_DRAWN_RANGE = (0.01, 0.99)
_DRAWN_BINS = 20
_LEAST_TAIL_ROWS = 30
_LEAST_LEVEL_ROWS = 10
_LEAST_LEVEL_SHARE = 0.005
_LARGE_STATISTIC = 1_000  # past this the noncentral chi-squared is as good as normal

Weights = tuple[Floats | None, Floats | None]  # of the earlier and of the later sample


@dataclass(frozen=True)
class Binned:
    """The share of each sample in each bin. The last bin holds the missing values."""

    earlier: Floats
    later: Floats


@dataclass(frozen=True)
class Psi:
    estimate: Estimate
    critical: float  # which it passes one time in twenty when nothing has shifted
    p_value: float
    bins: int


def sample_size(rows: int, weights: Floats | None) -> float:
    return rows if weights is None else effective_size(weights)


def psi(binned: Binned, earlier_size: float, later_size: float) -> Psi:
    """Σ (q − p) ln(q / p) over the bins that either sample fills, with half a count added to each.

    With no shift, PSI / (1/n + 1/m) is chi-squared with bins − 1 degrees of freedom (Yurdakul and Naranjo, 2020).
    """
    from scipy.special import chdtrc, chdtri

    filled = (binned.earlier > 0) | (binned.later > 0)
    bins = int(filled.sum())
    if bins < 2:
        return Psi(Estimate(value=0, low=0, high=0), 0.0, 1.0, bins)
    p = (binned.earlier[filled] * earlier_size + 0.5) / (earlier_size + bins / 2)
    q = (binned.later[filled] * later_size + 0.5) / (later_size + bins / 2)
    log_ratios = np.log(q / p)
    value = float(((q - p) * log_ratios).sum())
    unit = 1 / earlier_size + 1 / later_size
    # By the delta method. A large shift varies more than the 4 × unit × PSI of a small one.
    variance = _variance(log_ratios + q / p, p) / earlier_size + _variance(log_ratios - p / q, q) / later_size
    interval_unit = max(unit, variance / (4 * value)) if value > 0 else unit
    low, high = _noncentrality_interval(value / interval_unit, bins - 1)
    return Psi(
        Estimate(value=value, low=min(low * interval_unit, value), high=max(high * interval_unit, value)),
        critical=unit * float(chdtri(bins - 1, 0.05)),
        p_value=float(chdtrc(bins - 1, value / unit)),
        bins=bins,
    )


def _variance(values: Floats, shares: Floats) -> float:
    return float((shares * (values - (shares * values).sum()) ** 2).sum())


def _noncentrality_interval(statistic: float, degrees_of_freedom: int) -> tuple[float, float]:
    """The noncentralities under which a chi-squared statistic lies in the middle 95%."""
    from scipy.special import chdtr, chndtrinc

    if statistic > _LARGE_STATISTIC:
        root = math.sqrt(statistic - degrees_of_freedom + 1)
        return (root - 1.96) ** 2, (root + 1.96) ** 2
    low = chndtrinc(statistic, degrees_of_freedom, 0.975) if chdtr(degrees_of_freedom, statistic) > 0.975 else 0
    # A statistic that is lower than chance usually gives would shrink the interval to nothing, however few the rows.
    high = chndtrinc(max(statistic, degrees_of_freedom), degrees_of_freedom, 0.025)
    return float(low), float(high)


def decile_bins(earlier: Floats, later: Floats, weights: Weights) -> Binned:
    """Between the earlier sample's deciles, with open ends. A value that is several deciles gets its own bin."""
    deciles = _lower_quantiles(earlier, weights[0], _DECILES)
    edges, repeats = np.unique(deciles, return_counts=True)
    is_rest = np.isfinite(earlier) & ~np.isin(earlier, edges)
    edges_of_rest = np.empty(0)
    if len(edges) <= 2 and is_rest.sum() >= _LEAST_TAIL_ROWS:
        # A count of arrears is mostly 0, and all that matters about it lies past the last decile.
        rest_weights = None if weights[0] is None else weights[0][is_rest]
        edges_of_rest = _lower_quantiles(earlier[is_rest], rest_weights, (1 / 3, 2 / 3))
    edges = np.unique([*edges, *np.nextafter(edges[repeats > 1], -np.inf), *edges_of_rest])

    def shares(values: Floats, row_weights: Floats | None) -> Floats:
        codes = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
        return _shares(codes, row_weights, len(edges) + 2)

    return Binned(shares(earlier, weights[0]), shares(later, weights[1]))


def even_bins(earlier: Floats, later: Floats, weights: Weights, *, whole: bool) -> tuple[Binned, float, float]:
    """For drawing: bins of one round width, and where they start and end. The end bins also take the outer 1%."""
    ends = np.concatenate(
        [_lower_quantiles(earlier, weights[0], _DRAWN_RANGE), _lower_quantiles(later, weights[1], _DRAWN_RANGE)]
    )
    low, high = (float(ends.min()), float(ends.max())) if len(ends) else (0.0, 0.0)
    width = _round_width((high - low or abs(low) or 1) / _DRAWN_BINS)
    width = max(width, 1) if whole else width
    first, last = math.floor(low / width), math.floor(high / width)
    count = last - first + 1

    def shares(values: Floats, row_weights: Floats | None) -> Floats:
        codes = np.nan_to_num(np.clip(np.floor(values / width) - first, 0, count - 1), nan=count)
        return _shares(codes.astype(np.intp), row_weights, count + 1)

    end = last if whole and width == 1 else (last + 1) * width
    return Binned(shares(earlier, weights[0]), shares(later, weights[1])), first * width, end


def level_bins(earlier: pd.Series, later: pd.Series, weights: Weights) -> tuple[Binned, list[str]]:
    """A bin for each common level, the commonest first, with their names; then one for all the rare levels."""
    before, after = _level_shares(earlier, weights[0]), _level_shares(later, weights[1])
    both = before.add_suffix("_earlier").join(after.add_suffix("_later"), how="outer").fillna(0).sort_index()
    largest_share = both[["share_earlier", "share_later"]].max(axis=1)
    is_common = (both["rows_earlier"] + both["rows_later"] >= _LEAST_LEVEL_ROWS) & (largest_share >= _LEAST_LEVEL_SHARE)
    common = largest_share[is_common].sort_values(ascending=False, kind="stable").index

    def shares(column: str, values: pd.Series, row_weights: Floats | None) -> Floats:
        missing = _shares(values.isna().to_numpy(dtype=np.intp), row_weights, 2)[1]
        return np.array([*both.loc[common, column], both.loc[~is_common, column].sum(), missing], dtype=np.float64)

    binned = Binned(shares("share_earlier", earlier, weights[0]), shares("share_later", later, weights[1]))
    return binned, list(common)


def _level_shares(values: pd.Series, weights: Floats | None) -> pd.DataFrame:
    """By the level's name: its rows, and its share of the sample."""
    codes, levels = pd.factorize(values)
    rows = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
    shares = _shares(codes + 1, weights, len(levels) + 1)[1:]
    names = pd.Index([label(level) for level in levels], dtype=object)
    return pd.DataFrame({"rows": rows, "share": shares}, index=names).groupby(level=0).sum()


def _shares(codes: Ints, weights: Floats | None, bins: int) -> Floats:
    totals = np.bincount(codes, weights, minlength=bins)
    return np.asarray(totals / totals.sum())


def _lower_quantiles(values: Floats, weights: Floats | None, shares: Floats | tuple[float, ...]) -> Floats:
    """The least known values at which the cumulative weight reaches each share. Empty if none is known."""
    known = np.isfinite(values)
    if not known.any():
        return np.empty(0)
    if weights is None:
        ascending, cumulative = np.sort(values[known]), np.arange(1.0, known.sum() + 1)
    else:
        order = np.argsort(values[known])
        ascending, cumulative = values[known][order], np.cumsum(weights[known][order])
    # The slack keeps rounding from passing over a share that is reached exactly.
    return np.asarray(ascending[np.searchsorted(cumulative, np.asarray(shares) * cumulative[-1] * (1 - 1e-12))])


def _round_width(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10, 20) if step * power >= least)
