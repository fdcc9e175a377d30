"""The population stability index (PSI) between an earlier and a later sample of one column, and their histograms."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtr, chdtrc, chdtri, chndtrinc

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.data.table import label
from reportgen.methods.column import quantities
from reportgen.schema.gaps import Stability
from reportgen.stats import bins
from reportgen.stats.means import effective_size, lower_quantiles, variance

_DECILES = 10
_DRAWN_RANGE = (0.01, 0.99)
_DRAWN_BINS = 20
_LEAST_BIN_ROWS = 10  # beside a value that holds a mass of the rows
_LEAST_LEVEL_ROWS = 10
_LEAST_LEVEL_SHARE = 0.005
_LARGE_STATISTIC = 1_000  # past this the noncentral chi-squared is as good as normal

Weights = tuple[Floats | None, Floats | None]  # of the earlier and of the later sample


@dataclass(frozen=True)
class Tally:
    """Some rows of one sample, by bin."""

    rows: Ints
    shares: Floats
    size: float  # the effective number of rows


@dataclass(frozen=True)
class Binning:
    """The bin of each row of both samples, from which any part of them is only counted."""

    codes: Sequence[Ints]  # of the earlier and of the later sample
    count: int  # of bins, without that of the missing values
    weights: Weights

    def tally(self, sample: int, among: Ints | slice = slice(None)) -> Tally:
        codes, weights = self.codes[sample][among], self.weights[sample]
        weights = None if weights is None else weights[among]
        rows = np.bincount(codes + 1, minlength=self.count + 1)[1:]
        size = len(codes) if weights is None else effective_size(weights)
        return Tally(rows, bins.shares_of(codes, weights, self.count), size)

    @cached_property
    def whole(self) -> tuple[Tally, Tally]:
        return self.tally(0), self.tally(1)

    def binned(self, earlier: Tally, later: Tally) -> Floats:
        """2 × bins: the share of each sample in each. The last holds the missing values."""
        return np.array([earlier.shares, later.shares])

    def psi(self, earlier_rows: Ints | None = None, later_rows: Ints | None = None) -> Stability:
        """Between the rows at these positions; by default all."""
        earlier = self.whole[0] if earlier_rows is None else self.tally(0, earlier_rows)
        later = self.whole[1] if later_rows is None else self.tally(1, later_rows)
        return psi(self.binned(earlier, later), earlier.size, later.size)


def psi(shares: Floats, earlier_size: float, later_size: float) -> Stability:
    """Σ (q − p) ln(q / p) over the bins that either sample fills, with half a count added to each.

    With no shift, PSI / (1/n + 1/m) is chi-squared with bins − 1 degrees of freedom (Yurdakul and Naranjo, 2020).
    """
    filled = shares.any(axis=0)
    count = int(filled.sum())
    if count < 2:
        return Stability(value=0, low=0, high=0, critical=0, p_value=1)
    p = (shares[0, filled] * earlier_size + 0.5) / (earlier_size + count / 2)
    q = (shares[1, filled] * later_size + 0.5) / (later_size + count / 2)
    log_ratios = np.log(q / p)
    value = float(((q - p) * log_ratios).sum())
    unit = 1 / earlier_size + 1 / later_size
    # By the delta method. A large shift varies more than the 4 × unit × PSI of a small one.
    spread = float(variance(log_ratios + q / p, p) / earlier_size + variance(log_ratios - p / q, q) / later_size)
    interval_unit = max(unit, spread / (4 * value)) if value > 0 else unit
    low, high = _noncentrality_interval(value / interval_unit, count - 1)
    low, high = min(low * interval_unit, value), max(high * interval_unit, value)
    critical, p_value = unit * float(chdtri(count - 1, 0.05)), float(chdtrc(count - 1, value / unit))
    return Stability(value=value, low=low, high=high, critical=critical, p_value=p_value)


def _noncentrality_interval(statistic: float, degrees_of_freedom: int) -> tuple[float, float]:
    """The noncentralities under which a chi-squared statistic lies in the middle 95%."""
    if statistic > _LARGE_STATISTIC:
        root = math.sqrt(statistic - degrees_of_freedom + 1)
        return (root - 1.96) ** 2, (root + 1.96) ** 2
    low = chndtrinc(statistic, degrees_of_freedom, 0.975) if chdtr(degrees_of_freedom, statistic) > 0.975 else 0
    # A statistic that is lower than chance usually gives would shrink the interval to nothing, however few the rows.
    high = chndtrinc(max(statistic, degrees_of_freedom), degrees_of_freedom, 0.025)
    return float(low), float(high)


def decile_bins(earlier: Floats, later: Floats, weights: Weights, special: Collection[float] = ()) -> Binning:
    """Between the earlier sample's deciles, with open ends.

    A value that holds a mass of either sample gets its own bin, and so does each of an earlier sample's few values
    and each special code.
    """
    samples = earlier, later
    earlier, later = (quantities(pd.Series(values, copy=False), special) for values in samples)
    if bins.has_few_values(earlier):
        cuts, alone = np.empty(0), np.unique(earlier[~np.isnan(earlier)])
    else:
        cuts = bins.quantile_cuts(earlier, _DECILES, weights[0], least_rows=_LEAST_BIN_ROWS)
        alone = bins.masses(earlier, _DECILES, weights[0])
    masses = [mass for mass in bins.masses(later, _DECILES, weights[1]) if (later == mass).sum() >= _LEAST_BIN_ROWS]
    # With a cut on either side, a value stays alone in its bin whatever other values arrive.
    alone = np.append(alone, masses)
    return _binning(samples, weights, np.unique(np.concatenate([cuts, alone, np.nextafter(alone, -np.inf)])), special)


def even_bins(
    earlier: Floats, later: Floats, weights: Weights, special: Collection[float] = (), *, whole: bool
) -> tuple[Binning, float, float]:
    """For drawing: bins of one round width, and where they start and end. The end bins also take the outer 1%."""
    finite = [quantities(pd.Series(values, copy=False), [-np.inf, np.inf, *special]) for values in (earlier, later)]
    ends = np.concatenate([lower_quantiles(finite[sample], _DRAWN_RANGE, weights[sample]) for sample in (0, 1)])
    low, high = (float(ends.min()), float(ends.max())) if len(ends) else (0.0, 0.0)
    edges = bins.round_edges(low, high, _DRAWN_BINS, whole=whole)
    end = edges[-2] if whole and edges[1] - edges[0] == 1 else edges[-1]
    return _binning((earlier, later), weights, edges[1:-1], special, cut_starts_bin=True), float(edges[0]), float(end)


def _binning(
    samples: Sequence[Floats], weights: Weights, cuts: Floats, special: Collection[float], cut_starts_bin: bool = False
) -> Binning:
    """The bins of the special codes follow those between the cuts."""
    codes = [bins.codes_of(values, cuts, cut_starts_bin=cut_starts_bin) for values in samples]
    for values, own in zip(samples, codes, strict=True):
        for code, value in enumerate(special, len(cuts) + 1):
            own[values == value] = code
    return Binning(codes, len(cuts) + 1 + len(special), weights)


@dataclass(frozen=True)
class LevelBinning(Binning):
    """A bin for each common level, the commonest first, one for the lacking levels, and up to three for the rest."""

    names: list[str]

    @cached_property
    def common(self) -> Ints:
        earlier, later = self.whole
        largest = np.maximum(earlier.shares, later.shares)[:-1]
        is_common = (earlier.rows + later.rows >= _LEAST_LEVEL_ROWS) & (largest >= _LEAST_LEVEL_SHARE)
        order = np.argsort(-largest, kind="stable")
        return order[is_common[order]]

    @cached_property
    def _is_rare(self) -> Bools:
        return ~np.isin(np.arange(self.count), self.common)

    def lacking(self, *tallies: Tally) -> tuple[Floats, Floats]:
        """As `bins.lacking_levels` gives it."""
        rows = np.array([tally.rows[self._is_rare] for tally in tallies])
        return bins.lacking_levels(rows, np.array([tally.shares[:-1][self._is_rare] for tally in tallies]))

    def binned(self, earlier: Tally, later: Tally) -> Floats:
        shares, in_bin = super().binned(earlier, later), self.lacking(earlier, later)[1]
        rows = np.array([earlier.rows, later.rows], dtype=float)
        among = self._is_rare & (rows.all(axis=0) if in_bin.any() else rows.sum(axis=0) > 1)
        rare = np.ascontiguousarray(shares[:, :-1][:, among])
        # Weights may undo a shift of the rows, and a few heavy rows may feign one.
        tilt = min(bins.level_tilt(rows[:, among]), bins.level_tilt(rare * [[earlier.size], [later.size]]))
        # Each sample's share at the rare levels that shrank and at those that grew, unless that is chance.
        halves = (1 + tilt * np.array([[1, -1], [-1, 1]])) / 2 if tilt else np.zeros((2, 0))
        tilted = rare.sum(axis=1, keepdims=True) * halves
        rest = np.maximum(shares[:, :-1][:, self._is_rare].sum(axis=1) - in_bin - tilted.sum(axis=1), 0).round(15)
        return np.column_stack([shares[:, self.common], in_bin, tilted, rest, shares[:, -1]])


def level_bins(earlier: pd.Series, later: pd.Series, weights: Weights) -> LevelBinning:
    """By the levels of both samples, in the order of their names."""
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
    codes = [np.append(own[0], bins.MISSING)[before], np.append(own[1], bins.MISSING)[after]]
    return LevelBinning(codes, len(names), weights, list(names))
