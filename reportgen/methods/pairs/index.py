"""The Shapley interaction index (Grabisch and Roubens, 1999) of one instance, from calls to the model.

With Δ(S) = v(S + j + k) − v(S + j) − v(S + k) + v(S), it is Σ |S|! (p − |S| − 2)! / (p − 1)! Δ(S) over the coalitions
S without j and k. In the predictor's rows, the instance is row 0 and the reference follows.
"""

import numpy as np
from scipy.special import beta

from reportgen.arrays import Floats, Ints
from reportgen.methods.pairs.intervals import Intervals, mean_interval
from reportgen.methods.pairs.predictor import Predictor
from reportgen.methods.pairs.screening import MOST_PLAYERS, screening_draws
from reportgen.stats.sampling import draw_rows

LEAST_DRAWS = 40


def draws_within(budget: int, candidates: int) -> int:
    """How many draws `sampled` can have for a budget of model rows, after screening."""
    kept = min(candidates, MOST_PLAYERS)
    left = budget - screening_draws(candidates, budget) * (2 + 2 * candidates)
    return left // (2 * (1 + kept + kept * (kept - 1) // 2))


def enumerated(predictor: Predictor, shares: Floats, players: Ints, pairs: Ints) -> Intervals:
    """By pair, from every coalition of `players` against every reference row."""
    count, rows = len(players), len(shares)
    codes = np.arange(2**count)
    coalitions = np.zeros((len(codes), len(predictor.players)), dtype=bool)
    coalitions[:, players] = (codes[:, None] >> np.arange(count)) & 1
    absent = np.tile(np.arange(1, rows + 1), len(codes))
    worths = predictor.mixed(np.zeros_like(absent), absent, coalitions.repeat(rows, axis=0)).reshape(-1, rows) @ shares
    sizes, values = coalitions.sum(axis=1), []
    for first, second in 1 << np.searchsorted(players, pairs):
        rest = codes[codes & (first | second) == 0]
        differences = worths[rest | first | second] - worths[rest | first] - worths[rest | second] + worths[rest]
        values.append(beta(sizes[rest] + 1, count - sizes[rest] - 1) @ differences)
    return Intervals.exact(np.where(np.abs(values) > predictor.rounding, values, 0))


def sampled(predictor: Predictor, shares: Floats, pairs: Ints, draws: int, random: np.random.Generator) -> Intervals:
    """By pair. A draw takes a reference row, a uniform t, and each player with chance t, which gives S its weight.

    One S serves all pairs, since toggling j and k gives the four corners of Δ. It is used with its complement.
    """
    absent = np.tile(1 + draw_rows(shares, draws, random), 2)
    present = np.zeros_like(absent)
    drawn = random.random((draws, len(predictor.players))) < random.random((draws, 1))
    coalitions = np.concatenate([drawn, ~drawn])
    players = np.unique(pairs)
    singles = predictor.toggled(present, absent, coalitions, players[:, None])
    differences = predictor.toggled(present, absent, coalitions, pairs) + predictor.mixed(present, absent, coalitions)
    differences -= singles[np.searchsorted(players, pairs)].sum(axis=1)
    differences *= np.where(coalitions.T[pairs[:, 0]] == coalitions.T[pairs[:, 1]], 1, -1)
    differences[np.sqrt((differences**2).mean(axis=1)) <= predictor.rounding] = 0
    return mean_interval(differences.reshape(len(pairs), 2, draws).mean(axis=1).T)
