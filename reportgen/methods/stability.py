"""The population stability index (PSI) between an earlier and a later sample of one column, and their histograms."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.data.table import label
from reportgen.schema.base import Estimate
from reportgen.stats import bins
from reportgen.stats.means import effective_size, lower_quantiles

_DECILES = 10
_DRAWN_RANGE = (0.01, 0.99)
_DRAWN_BINS = 20
_LEAST_BIN_ROWS = 10  # beside a value that holds a mass of the rows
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
    count = int(filled.sum())
    if count < 2:
        return Psi(Estimate(value=0, low=0, high=0), 0.0, 1.0, count)
    p = (binned.earlier[filled] * earlier_size + 0.5) / (earlier_size + count / 2)
    q = (binned.later[filled] * later_size + 0.5) / (later_size + count / 2)
    log_ratios = np.log(q / p)
    value = float(((q - p) * log_ratios).sum())
    unit = 1 / earlier_size + 1 / later_size
    # By the delta method. A large shift varies more than the 4 × unit × PSI of a small one.
    variance = _variance(log_ratios + q / p, p) / earlier_size + _variance(log_ratios - p / q, q) / later_size
    interval_unit = max(unit, variance / (4 * value)) if value > 0 else unit
    low, high = _noncentrality_interval(value / interval_unit, count - 1)
    return Psi(
        Estimate(value=value, low=min(low * interval_unit, value), high=max(high * interval_unit, value)),
        critical=unit * float(chdtri(count - 1, 0.05)),
        p_value=float(chdtrc(count - 1, value / unit)),
        bins=count,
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
    """Between the earlier sample's deciles, with open ends.

    A value that holds a mass of either sample gets its own bin, and so does each of an earlier sample's few values.
    """
    if bins.has_few_values(earlier):
        cuts, alone = np.empty(0), np.unique(earlier[~np.isnan(earlier)])
    else:
        cuts = bins.quantile_cuts(earlier, _DECILES, weights[0], least_rows=_LEAST_BIN_ROWS)
        alone = bins.masses(earlier, _DECILES, weights[0])
    later_masses = [
        mass for mass in bins.masses(later, _DECILES, weights[1]) if (later == mass).sum() >= _LEAST_BIN_ROWS
    ]
    return _binned(earlier, later, weights, bins.isolating(cuts, np.append(alone, later_masses)))


def even_bins(earlier: Floats, later: Floats, weights: Weights, *, whole: bool) -> tuple[Binned, float, float]:
    """For drawing: bins of one round width, and where they start and end. The end bins also take the outer 1%."""
    ends = np.concatenate(
        [
            lower_quantiles(np.where(np.isinf(values), np.nan, values), _DRAWN_RANGE, own)
            for values, own in zip((earlier, later), weights, strict=True)
        ]
    )
    low, high = (float(ends.min()), float(ends.max())) if len(ends) else (0.0, 0.0)
    edges = bins.round_edges(low, high, _DRAWN_BINS, whole=whole)
    end = edges[-2] if whole and edges[1] - edges[0] == 1 else edges[-1]
    return _binned(earlier, later, weights, edges[1:-1], cut_starts_bin=True), float(edges[0]), float(end)


def _binned(earlier: Floats, later: Floats, weights: Weights, cuts: Floats, *, cut_starts_bin: bool = False) -> Binned:
    before, after = (
        bins.shares_of(bins.codes_of(values, cuts, cut_starts_bin=cut_starts_bin), own, len(cuts) + 1)
        for values, own in zip((earlier, later), weights, strict=True)
    )
    return Binned(before, after)


@dataclass(frozen=True)
class Levels:
    common: list[str]  # the commonest first
    binned: Binned  # a bin for each common level, one for the lacking levels, and one for the other rare ones
    lacking: tuple[float, ...]  # each sample's share at the rare levels that came or went; one of the two is 0


def level_bins(earlier: pd.Series, later: pd.Series, weights: Weights) -> Levels:
    names, codes = _level_codes(earlier, later)
    rows = np.array([np.bincount(own + 1, minlength=len(names) + 1)[1:] for own in codes])
    with_missing = np.array([bins.shares_of(*sample, len(names)) for sample in zip(codes, weights, strict=True)])
    shares, missing = with_missing[:, :-1], with_missing[:, -1]
    is_common = (rows.sum(axis=0) >= _LEAST_LEVEL_ROWS) & (shares.max(axis=0) >= _LEAST_LEVEL_SHARE)
    common = [level for level in np.argsort(-shares.max(axis=0), kind="stable") if is_common[level]]
    lacking, in_bin = bins.lacking_levels(rows[:, ~is_common], shares[:, ~is_common])
    rest = np.maximum(shares[:, ~is_common].sum(axis=1) - in_bin, 0).round(15)
    binned = Binned(*np.column_stack([shares[:, common], in_bin, rest, missing]))
    return Levels([names[level] for level in common], binned, tuple(lacking.round(12).tolist()))


def _level_codes(earlier: pd.Series, later: pd.Series) -> tuple[list[str], list[Ints]]:
    """The names of both samples' levels, sorted, and each sample's rows as positions among them."""
    (before, earlier_levels), (after, later_levels) = pd.factorize(earlier), pd.factorize(later)
    levels = [*earlier_levels, *later_levels]
    labels = pd.Series([label(level) for level in levels], dtype=object)
    if all(isinstance(level, float | np.floating) for level in levels):
        # Twice over, since only values that repeat are taken for spellings of one.
        spelled = bins.one_spelling(np.repeat(np.array(levels, dtype=np.float64), 2))[::2]
        labels = labels.groupby(spelled).transform(lambda spellings: min(spellings, key=len))
    positions, names = pd.factorize(labels, sort=True)
    # A missing value's code picks the last entry.
    own = np.split(positions, [len(earlier_levels)])
    return list(names), [np.append(own[0], bins.MISSING)[before], np.append(own[1], bins.MISSING)[after]]
