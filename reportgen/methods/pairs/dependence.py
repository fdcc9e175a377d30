"""Friedman and Popescu's (2008) statistics, from calls to the model.

F_S(x) is the mean of f(x_S, z) over the rows z. A pair's interaction is F_jk − F_j − F_k, its strength the standard
deviation of that over the rows x, and H² its variance over that of F_jk. The model's share of interaction is
Var(f − Σ F_j) / Var f. Every mean and variance is weighted.
"""

from dataclasses import dataclass

import numpy as np

from reportgen.arrays import Floats, Ints
from reportgen.methods.pairs.intervals import Intervals, mean_interval, ratio_interval
from reportgen.methods.pairs.predictor import Predictor
from reportgen.methods.pairs.screening import MOST_PLAYERS, pairs_of, screening_draws
from reportgen.stats.sampling import draw_rows

_SIDES = (8, 4, 2)  # of a block
_LEAST_BLOCKS = 60


@dataclass(frozen=True)
class Statistics:
    pairs: Ints  # pairs × 2
    strength: Intervals  # by pair
    h2: Intervals  # by pair; NaN where the pair's joint effect cannot be told from 0
    share: Intervals  # of one element; NaN where the prediction cannot be told from a constant

    @classmethod
    def exact(
        cls, pairs: Ints, interaction: Floats, joint: Floats, residual: float, total: float, rounding: float
    ) -> "Statistics":
        """From the variances of F_jk − F_j − F_k and of F_jk by pair, and those of f − Σ F_j and of f."""
        interaction = np.where(interaction > rounding**2, interaction, 0)
        h2 = np.where(interaction > 0, interaction / np.where(joint > rounding**2, joint, np.nan), 0)
        share = np.nan if total <= rounding**2 else residual / total if residual > rounding**2 else 0.0
        return cls(pairs, *map(Intervals.exact, (np.sqrt(interaction), h2, np.array([share]))))


@dataclass(frozen=True)
class Blocks:
    """Each block crosses `side` rows x with `side` rows z."""

    count: int
    side: int

    @classmethod
    def within(cls, budget: int, players: int, candidates: int) -> "Blocks | None":
        """None if the budget of model rows does not reach."""
        left = budget - screening_draws(candidates, budget) * (2 + 2 * candidates)
        kept = min(candidates, MOST_PLAYERS)
        for side in _SIDES:
            count = left // (side**2 * (players + kept * (kept - 1) // 2) + side)
            if count >= _LEAST_BLOCKS:
                return cls(count, side)
        return None


def variance(values: Floats, shares: Floats) -> Floats:
    """Over the last axis, with shares that add up to 1."""
    return np.asarray((values - (values @ shares)[..., None]) ** 2 @ shares)


def enumerated(predictor: Predictor, shares: Floats, players: Ints, candidates: Ints) -> tuple[Statistics, Floats]:
    """From every row against every row. Also gives each pair's interaction at each row: pairs × rows."""
    rows, pairs = len(shares), pairs_of(candidates)
    present, absent = np.divmod(np.arange(rows**2), rows)
    nobody = np.zeros(len(predictor.players), dtype=bool)

    def dependence(members: Ints) -> Floats:
        return predictor.toggled(present, absent, nobody, members[None]).reshape(rows, rows) @ shares

    singles = np.array([dependence(player) for player in players[:, None]])
    joint = np.array([dependence(pair) for pair in pairs])
    interaction = joint - singles[np.searchsorted(players, pairs)].sum(axis=1)
    own = predictor.own(np.arange(rows))
    residual, total = variance(np.array([own - singles.sum(axis=0), own]), shares)
    statistics = Statistics.exact(
        pairs, variance(interaction, shares), variance(joint, shares), residual, total, predictor.rounding
    )
    return statistics, interaction


def sampled(
    predictor: Predictor, shares: Floats, players: Ints, candidates: Ints, blocks: Blocks, random: np.random.Generator
) -> Statistics:
    """Each block estimates each variance without bias, so the intervals come from their spread."""
    shape, pairs = (blocks.count, blocks.side, blocks.side), pairs_of(candidates)
    x = draw_rows(shares, blocks.count * blocks.side, random).reshape(-1, blocks.side, 1)
    z = draw_rows(shares, blocks.count * blocks.side, random).reshape(-1, 1, blocks.side)
    present, absent = np.broadcast_to(x, shape).ravel(), np.broadcast_to(z, shape).ravel()
    nobody = np.zeros(len(predictor.players), dtype=bool)
    singles = predictor.toggled(present, absent, nobody, players[:, None]).reshape(-1, *shape)
    joint = predictor.toggled(present, absent, nobody, pairs).reshape(-1, *shape)
    own = np.broadcast_to(predictor.own(x.ravel()).reshape(x.shape), (1, *shape))

    def by_block(values: Floats) -> Floats:
        return _variance_of_row_means(values, predictor.rounding).T

    interaction = by_block(joint - singles[np.searchsorted(players, pairs)].sum(axis=1))
    squares = mean_interval(interaction).not_negative()
    strength = Intervals(np.sqrt(squares.value), np.sqrt(squares.low), np.sqrt(squares.high))
    h2 = ratio_interval(interaction, by_block(joint)).not_negative()
    h2 = Intervals(*(np.where(strength.high > 0, end, 0) for end in (h2.value, h2.low, h2.high)))
    share = ratio_interval(by_block(own - singles.sum(axis=0)), by_block(own)).not_negative()
    return Statistics(pairs, strength, h2, share)


def _variance_of_row_means(values: Floats, rounding: float) -> Floats:
    """Var_x(E_z g), from g at m rows x by m rows z: (sets, blocks, m, m) gives (sets, blocks).

    It is the mean covariance over x between two different columns z. A column with itself would add the noise of
    the sampled z. A set that varies by no more than rounding gets 0.
    """
    side = values.shape[-1]
    centred = values - values.mean(axis=-2, keepdims=True)
    squares = (centred**2).sum(axis=-1)
    covariances = (centred.sum(axis=-1) ** 2 - squares).sum(axis=-1) / (side * (side - 1) ** 2)
    varies = squares.mean(axis=(1, 2)) / side > rounding**2
    return np.where(varies[:, None], covariances, 0)
