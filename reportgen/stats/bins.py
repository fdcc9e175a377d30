"""Puts rows into bins: numbers by quantile or in equal widths, and categories by level.

Bins of a number are given by their `cuts`, which ascend. A row's bin is its *code*, which is −1 for a missing value.
Equal values always share a bin. `weights=None` counts every row once.
"""

import math
from collections.abc import Sequence

import numpy as np

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.numbers import magnitude
from reportgen.stats.means import in_order, is_counted, lower_quantiles

MISSING = -1
FEW_VALUES = 20
_ROWS_PER_FEW_VALUE = 10
_MASS_SHARES = (0.1, 0.2)  # a mass fills a whole bin, but needs at least the first share and no more than the second
_SPELLING_GAP = 1e-6  # relative: a few roundings to float32
_MOST_SPELLINGS = 8
_LEAST_ERRORS = 3  # by which the levels that a sample lacks must pass chance
_LEAST_TILT_ERRORS = 4  # more, since χ² is skewed


def codes_of(values: Floats, cuts: Floats, *, cut_starts_bin: bool = False) -> Ints:
    """Each value's bin, from 0 to len(cuts). A bin holds the cut at its upper end, or else that at its lower end."""
    codes = np.searchsorted(cuts, values, "right" if cut_starts_bin else "left")
    return np.where(np.isnan(values), MISSING, codes)


def grade_codes(values: Floats, starts: Sequence[float]) -> Ints:
    """Each value's place among bins with these lower ends, in any order. The lowest also takes what lies below it."""
    order = np.argsort(starts)
    codes = codes_of(values, np.sort(starts)[1:], cut_starts_bin=True)
    return np.where(codes == MISSING, MISSING, order[codes])


def shares_of(codes: Ints, weights: Floats | None, count: int) -> Floats:
    """The share of the weight in each of `count` bins, and then that of the missing values: shape (count + 1,)."""
    totals = np.bincount(np.where(codes == MISSING, count, codes), weights, minlength=count + 1)
    return np.asarray(totals / totals.sum())


def one_spelling(values: Floats, scale: float = 0.0) -> Floats:
    """The values (n,), with those that differ only as 0.1 in float32 and in float64 do set to the lowest of them.

    That takes a short run of neighbours, some of them repeated. Two whole numbers are never one. `scale` is the size
    of the terms behind computed values, whose rounding errors do not shrink with the result.
    """
    distinct, rows = np.unique(values[np.isfinite(values)], return_counts=True)
    is_whole = distinct == np.round(distinct)
    is_near = np.diff(distinct) <= _SPELLING_GAP * np.maximum(np.abs(distinct[1:]), scale)
    is_near &= ~(is_whole[1:] & is_whole[:-1])
    if not is_near.any():  # which spares a long column the rest
        return values
    starts = np.flatnonzero(np.append(True, ~is_near))
    lengths = np.diff(starts, append=len(distinct))
    merged = (lengths > 1) & (lengths <= _MOST_SPELLINGS) & (np.add.reduceat(rows, starts) > lengths)
    if not merged.any():
        return values
    lowest, highest = distinct[starts[merged]], distinct[(starts + lengths - 1)[merged]]
    run = np.searchsorted(lowest, values, "right") - 1
    return np.where((run >= 0) & (values <= highest[run]), lowest[run], values)


def has_few_values(values: Floats) -> bool:
    """Whether a number takes so few values, and each so often, that they may well be codes."""
    if len(np.unique(values[:: len(values) // 1_000 + 1])) > FEW_VALUES + 1:  # which spares a long column the sort
        return False
    known = values[~np.isnan(values)]
    return len(np.unique(known)) <= min(FEW_VALUES, len(known) // _ROWS_PER_FEW_VALUE)


def quantile_cuts(values: Floats, count: int, weights: Floats | None = None, *, least_rows: int = 1) -> Floats:
    """The largest value in each but the last of about `count` bins of equal weight. Shapes are (n,).

    With no more values than bins, each gets its own. A value that holds a mass of the weight gets its own too, and
    the stretches beside it share the other bins, as far as they have `least_rows` for each.
    """
    distinct, totals, rows = _tally(values, weights)
    return distinct[_last_positions(totals, rows, count, _mass_share(count), least_rows)[:-1]]


def masses(values: Floats, count: int, weights: Floats | None = None) -> Floats:
    """The values that hold so much of the weight that `quantile_cuts` gives them a bin of their own."""
    distinct, totals, _ = _tally(values, weights)
    return np.asarray(distinct[_is_mass(totals, _mass_share(count))])


def rounded_cuts(cuts: Floats, values: Floats, alone: Floats) -> Floats:
    """Two or more cuts, with as few decimals as keep them apart and each value of `alone` in its own bin."""
    fewest, distinct = -magnitude(float(np.diff(cuts).min()) / 2), np.unique(values)
    for decimals in range(fewest, fewest + 6):
        rounded = np.array([round(float(cut), decimals) + 0.0 for cut in cuts])
        if np.isin(codes_of(distinct, rounded), codes_of(alone, rounded)).sum() == len(alone):
            return rounded
    return cuts


def _tally(values: Floats, weights: Floats | None) -> tuple[Floats, Floats, Ints]:
    """The distinct values that count, with the weight and the rows of each."""
    counted = is_counted(values, weights)
    if weights is None:
        ascending = in_order(values[counted])
        starts = np.flatnonzero(np.append(len(ascending) > 0, ascending[1:] != ascending[:-1]))
        rows = np.diff(starts, append=len(ascending))
        return ascending[starts], rows.astype(float), rows
    distinct, codes, rows = np.unique(values[counted], return_inverse=True, return_counts=True)
    return distinct, np.bincount(codes, weights[counted]).astype(float), rows


def _mass_share(count: int) -> float:
    return float(np.clip(1 / count, *_MASS_SHARES)) if count > 1 else 1.0


def _is_mass(totals: Floats, share: float) -> Bools:
    # The slack keeps rounding from deciding about a share that is reached exactly.
    return np.asarray(totals > share * totals.sum() * (1 + 1e-9))


def _last_positions(totals: Floats, rows: Ints, count: int, mass_share: float, least_rows: int) -> Ints:
    """Among ascending values with these weights and rows, the position of the last one in each bin."""
    positions = np.arange(len(totals))
    if len(totals) <= count:
        return positions
    is_mass = _is_mass(totals, mass_share)
    if not is_mass.any():
        ends = lower_quantiles(positions.astype(float), np.arange(1, count) / count, totals).astype(np.intp)
        return np.union1d(ends, positions[-1:])
    last = [positions[is_mass]]
    bins_left, weight_left = count - int(is_mass.sum()), totals[~is_mass].sum()
    for stretch in np.split(positions, positions[is_mass]):
        rest = stretch[~is_mass[stretch]]
        if len(rest):
            own = max(min(round(bins_left * totals[rest].sum() / weight_left), int(rows[rest].sum()) // least_rows), 1)
            last.append(rest[_last_positions(totals[rest], rows[rest], own, max(1 / own, mass_share), least_rows)])
    return np.sort(np.concatenate(last))


def _tail_side(values: Floats) -> int:
    """1 if the longer tail is the upper one, and else −1.

    Values times their side fall into the same bins as their mirror image does, such as the other class's probability.
    """
    deviations = values[np.isfinite(values)]
    if not len(deviations) or deviations.min() == deviations.max():
        return 1
    deviations = deviations - deviations.mean()
    deviations /= np.abs(deviations).max()
    skew = float((deviations**2 * deviations).mean())
    if abs(skew) < 1e-12:  # symmetric, so the first row off the centre settles it
        skew = -deviations[np.argmax(np.abs(deviations) > 1e-6)]
    return 1 if skew > 0 else -1


def bands(values: Floats, count: int, weights: Floats, least_rows: int) -> list[Ints]:
    """The positions in about `count` bins of equal weight, by rising value. Shapes are (n,), and nothing is missing.

    A band of fewer than `least_rows` joins its neighbour. Too few rows give no band.
    """
    count = min(count, len(values) // least_rows)
    if not count:
        return []
    side = _tail_side(values)
    keys = side * one_spelling(values)
    order = np.argsort(keys, kind="stable")
    starts = [0]
    cuts = quantile_cuts(keys, count, weights, least_rows=least_rows)
    for start in np.searchsorted(keys[order], cuts, side="right").tolist():
        if start - starts[-1] >= least_rows and len(keys) - start >= least_rows:
            starts.append(start)
    return np.split(order, starts[1:])[::side]


def by_frequency(codes: Ints, least_rows: int = 1) -> Ints:
    """The distinct `codes` (n,) that have enough rows, the commonest first. None is negative."""
    counts = np.bincount(codes)
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= least_rows)]


def commonest(codes: Ints, count: int, weights: Floats | None = None) -> Ints:
    """The `count` codes with the most weight, ascending. None of the rows' `codes` (n,) is missing."""
    totals = np.bincount(codes, weights)
    return np.sort(np.argsort(-(totals / totals.sum()).round(9), kind="stable")[:count])


def lacking_levels(rows: Ints, shares: Floats) -> tuple[Floats, Floats]:
    """A bin for the rare levels that one of two samples lacks, from the rows and shares of each: (2, levels).

    A sample lacks some levels by chance, and those hold about as much of the other sample as its own levels with a
    single row hold of it (Good, 1953). So that is its share in the bin, and only an excess counts as a shift. Of the
    two directions, the one with the greater excess gets the bin. Returns each sample's share at the lacking levels,
    and its share in the bin. All are 0 where chance could give the excess.
    """
    is_lacking = rows[::-1] == 0  # in the other sample
    lacking = (shares * is_lacking).sum(axis=1)
    by_chance = (shares * (rows == 1)).sum(axis=1)[::-1]
    # The levels that chance leaves out have a row or two, which come and go together.
    variance = (shares**2 * is_lacking * 2 / np.maximum(rows, 2)).sum(axis=1)
    variance += (shares**2 * (rows == 1)).sum(axis=1)[::-1]
    excess = np.where(lacking - by_chance > _LEAST_ERRORS * np.sqrt(variance), lacking - by_chance, 0)
    if not excess.any():
        return np.zeros(2), np.zeros(2)
    holds_them = np.arange(2) == int(excess[1] >= excess[0] - 1e-9)
    return lacking * holds_them, np.where(holds_them, lacking, by_chance[::-1])


def level_tilt(rows: Floats) -> float:
    """How far two samples differ over many small levels, from the rows of each (2, levels); 0 within chance.

    It is the d, from 0 to 1, at which two bins with the shares (1 ± d) / 2, in reverse in the other sample, give the
    same excess of Pearson's χ² over its degrees of freedom. The variance of χ² at small counts is Haldane's (1939).
    """
    rows = rows[:, rows.any(axis=0)]
    totals, freedom = rows.sum(axis=0), rows.shape[1] - 1
    if freedom < 1 or not rows.any(axis=1).all():
        return 0.0
    later = rows[1].sum() / totals.sum()
    spread = later * (1 - later)
    excess = ((rows[1] - later * totals) ** 2 / (spread * totals)).sum() - freedom
    variance = (2 + max(1 / spread - 6, 0) / np.maximum(totals, 1)).sum()
    if excess <= _LEAST_TILT_ERRORS * math.sqrt(variance):
        return 0.0
    correlation = excess / max(totals.sum() - freedom, excess)
    return math.sqrt(correlation / (4 * spread + correlation * (1 - 4 * spread)))


def equal_edges(low: float, high: float, count: int, *, whole: bool = False) -> Floats:
    """The edges, with both ends, of about `count` bins of one width. `whole` is for whole numbers and days."""
    if whole and high - low < 4 * count:
        # Bins that hold unequally many whole numbers would draw a comb.
        width = np.ceil((high - low + 1) / count)
        return np.arange(low - 0.5, high + width, width)
    return np.linspace(low, high, count + 1 if high > low else 2)


def round_edges(low: float, high: float, count: int, *, whole: bool = False) -> Floats:
    """Like `equal_edges`, at multiples of 1, 2 or 5 times a power of ten. The last lies above `high`."""
    least = (high - low or abs(low) or 1) / count
    power = 10.0 ** math.floor(math.log10(least))
    width = next(step * power for step in (1, 2, 5, 10, 20) if step * power >= least)
    width = max(width, 1) if whole else width
    multiples = range(math.floor(low / width), math.floor(high / width) + 2)
    return np.array([float(f"{multiple * width:.15g}") for multiple in multiples])
