"""The levels of a category that are plausible for a row. Missing and known count as two levels too."""

from functools import partial

import numpy as np
import pandas as pd

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.plausibility.encoding import MISSING_RANK, EncodedRows
from reportgen.methods.plausibility.forest import NEEDED_GAIN, Forest, grow
from reportgen.results.base import Record

_TARGET_COLUMNS = 12
_TELLING_ABSENCE = 8  # rows that chance would give a pair of levels, before having none rules the pair out


class LevelRule(Record):
    forest: Forest | None  # none where the column alone decides
    least_share: float

    def allowed(self, codes: Ints, queries: EncodedRows) -> Bools:
        """Queries × levels. `codes` are the sampled rows' levels, counted from 0."""
        indicators = _indicators(codes)
        if self.forest:
            leaves = self.forest.apply(queries.columns)
            shares = self.forest.summarise(partial(_shares, indicators), leaves, queries.sample_positions)
        else:
            shares = np.tile(indicators.mean(axis=0), (len(queries), 1))
        return (shares >= self.least_share) & (shares > 0)


def fit_levels(codes: Ints, sample: EncodedRows, alpha: float, random: np.random.Generator) -> LevelRule:
    """A set of likely levels that misses at most `alpha` of the real ones (Sadinle, Lei and Wasserman 2019).

    The forest is kept if its Brier score beats that of the levels' overall shares.
    """
    indicators = _indicators(codes)
    overall = indicators.mean(axis=0)
    target = indicators
    if len(overall) > _TARGET_COLUMNS:
        # A few random numbers for each level keep many levels apart at a fraction of the cost.
        target = random.normal(size=(len(overall), _TARGET_COLUMNS))[codes]
    forest, calibration = grow(sample.columns, target, random)
    real = indicators[calibration]
    shares = forest.summarise(partial(_shares, indicators), forest.leaves[calibration], calibration)
    forest_helps = np.mean((shares - real) ** 2) < (1 - NEEDED_GAIN) * np.mean((overall - real) ** 2)
    # However sure the forest usually is, a level with the share `always_enough` is plausible.
    if forest_helps:
        real_shares, always_enough = shares[real == 1], alpha * min(3, 9 / len(overall))
    else:
        real_shares, always_enough = overall[codes[calibration]], alpha * 2 / len(overall)
    least_share = min(float(np.quantile(real_shares, alpha, method="lower")), always_enough)
    return LevelRule(forest=forest if forest_helps else None, least_share=least_share)


def never_together(codes: Ints, sample: Floats, queries: Floats, sample_positions: Ints) -> Bools:
    """Queries × levels: those that no other sampled row combines with one of the query's levels, against the odds.

    `sample` and `queries` are rows × indicators of the other categories' levels.
    """
    levels = _indicators(codes)
    together = sample.T @ levels
    telling = np.outer(sample.sum(axis=0), levels.mean(axis=0)) >= _TELLING_ABSENCE
    own = (sample_positions >= 0)[:, None] & (levels[sample_positions] == 1)
    absent: Bools = np.where(own, queries @ (telling & (together == 1)), queries @ (telling & (together == 0))) > 0
    return absent


def beyond_level_range(codes: Ints, sample: Floats, queries: Floats) -> Bools:
    """Queries × levels: those whose rows all stop short of one of the query's numbers, against the odds.

    `sample` and `queries` are rows × ranks of the other numbers.
    """
    shares = np.bincount(codes) / len(codes)
    beyond = np.zeros((len(queries), len(shares)), dtype=bool)
    by_level = pd.DataFrame(sample).groupby(codes)
    least, greatest = by_level.min().to_numpy(), by_level.max().to_numpy()
    for column in range(sample.shape[1]):
        ascending, asked = np.sort(sample[:, column]), queries[:, [column]]
        # The sampled rows that lie between the query's number and each level's nearest.
        below = np.searchsorted(ascending, least[:, column]) - np.searchsorted(ascending, asked)
        above = np.searchsorted(ascending, asked, "right") - np.searchsorted(ascending, greatest[:, column], "right")
        beyond |= (np.maximum(below, above) * shares >= _TELLING_ABSENCE) & (asked != MISSING_RANK)
    return beyond


def _indicators(codes: Ints) -> Floats:
    return np.eye(codes.max() + 1)[codes]


def _shares(indicators: Floats, weights: Floats) -> Floats:
    return (weights @ indicators).round(12)
