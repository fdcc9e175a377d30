"""The levels of a category that are plausible for a row. A gap and a known value count as two levels too."""

from functools import partial

import numpy as np
import pandas as pd

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.plausibility.encoding import GAP_RANK
from reportgen.methods.plausibility.forest import NEEDED_GAIN, Forest, Peers, grow
from reportgen.results.base import Record

_TARGET_COLUMNS = 12
_TELLING_ABSENCE = 8  # rows that chance would give a pair of levels, before having none rules the pair out


class LevelRule(Record):
    forest: Forest | None  # none where the column alone decides
    cut: float

    def allowed(self, codes: Ints, queries: Peers) -> Bools:
        """Queries × levels."""
        indicators = _indicators(codes)
        if self.forest:
            leaves = self.forest.reached(queries.columns)
            shares = self.forest.summarise(partial(_shares, indicators), leaves, queries.twins)
        else:
            shares = np.tile(indicators.mean(axis=0), (len(queries.twins), 1))
        return (shares >= self.cut) & (shares > 0)


def fit_levels(codes: Ints, sample: Peers, flagged: float, random: np.random.Generator) -> LevelRule:
    indicators = _indicators(codes)
    overall = indicators.mean(axis=0)
    # A few random numbers for each level keep many levels apart at a fraction of the cost.
    many = len(overall) > _TARGET_COLUMNS
    target = random.normal(size=(len(overall), _TARGET_COLUMNS))[codes] if many else indicators
    forest, held = grow(sample.columns, target, random)
    real, shares = indicators[held], forest.summarise(partial(_shares, indicators), forest.leaves[held], held)
    helps = np.mean((shares - real) ** 2) < (1 - NEEDED_GAIN) * np.mean((overall - real) ** 2)
    # However sure the forest usually is, a level with this share is plausible.
    enough = flagged * min(3, 9 / len(overall)) if helps else flagged * 2 / len(overall)
    of_real = shares[real == 1] if helps else overall[codes[held]]
    cut = min(float(np.quantile(of_real, flagged, method="lower")), enough)
    return LevelRule(forest=forest if helps else None, cut=cut)


def never_together(codes: Ints, sample: Floats, queries: Floats, twins: Ints) -> Bools:
    """Queries × levels: those that no other sampled row combines with one of the query's levels, against the odds."""
    levels = _indicators(codes)
    together = sample.T @ levels
    telling = np.outer(sample.sum(axis=0), levels.mean(axis=0)) >= _TELLING_ABSENCE
    own = (twins >= 0)[:, None] & (levels[twins] == 1)
    absent: Bools = np.where(own, queries @ (telling & (together == 1)), queries @ (telling & (together == 0))) > 0
    return absent


def out_of_reach(codes: Ints, sample: Floats, queries: Floats) -> Bools:
    """Queries × levels: those whose rows all stop short of one of the query's numbers, against the odds."""
    shares = np.bincount(codes) / len(codes)
    found = np.zeros((len(queries), len(shares)), dtype=bool)
    by_level = pd.DataFrame(sample).groupby(codes)
    ends = by_level.min().to_numpy().T, by_level.max().to_numpy().T
    for ascending, asked, least, greatest in zip(np.sort(sample.T), queries.T[:, :, None], *ends, strict=True):
        below = np.searchsorted(ascending, least) - np.searchsorted(ascending, asked)
        above = np.searchsorted(ascending, asked, "right") - np.searchsorted(ascending, greatest, "right")
        found |= (np.maximum(below, above) * shares >= _TELLING_ABSENCE) & (asked != GAP_RANK)
    return found


def _indicators(codes: Ints) -> Floats:
    return np.eye(codes.max() + 1)[codes]


def _shares(indicators: Floats, weights: Floats) -> Floats:
    return (weights @ indicators).round(12)
