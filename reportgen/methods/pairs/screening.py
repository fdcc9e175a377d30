"""Chooses the players whose pairs are worth measuring, where there are too many to measure all."""

from itertools import combinations

import numpy as np

from reportgen.arrays import Floats, Ints
from reportgen.methods.pairs.predictor import Predictor

MOST_PLAYERS = 15
MOST_PAIRS = MOST_PLAYERS * (MOST_PLAYERS - 1) // 2
SCREENING_SHARE = 0.2  # of a budget
LEAST_SCREENING_DRAWS = 8


def pairs_of(players: Ints) -> Ints:
    """Pairs × 2, in ascending order."""
    return np.array(list(combinations(np.sort(players), 2)), dtype=np.intp).reshape(-1, 2)


def largest_first(sizes: Floats) -> list[int]:
    """The positions of at most `MOST_PAIRS`. Sizes that differ only by rounding keep their order."""
    relative = sizes / (sizes.max(initial=0) or 1)
    return [int(position) for position in np.argsort(-relative.round(9), kind="stable")[:MOST_PAIRS]]


def screening_draws(candidates: int, budget: int) -> int:
    """Each costs 2 + 2 × candidates model rows."""
    if candidates <= MOST_PLAYERS:
        return 0
    return max(int(SCREENING_SHARE * budget) // (2 + 2 * candidates), LEAST_SCREENING_DRAWS)


def most_interacting(predictor: Predictor, present: Ints, absent: Ints, candidates: Ints) -> Ints:
    """The candidates whose effect depends most on the other players, in ascending order.

    Player j scores the mean square of f(x) − f(z_j, x) − f(x_j, z) + f(z) over the positions of x and z, which is 0
    if it acts alone.
    """
    if len(candidates) <= MOST_PLAYERS:
        return candidates
    nobody, singles = np.zeros(len(predictor.players), dtype=bool), candidates[:, None]
    in_absent = predictor.toggled(present, absent, nobody, singles) - predictor.own(absent)
    in_present = predictor.own(present) - predictor.toggled(present, absent, ~nobody, singles)
    scores = ((in_present - in_absent) ** 2).mean(axis=1)
    scores[np.sqrt(scores) <= predictor.rounding] = 0  # so that rounding does not break the ties
    return np.sort(candidates[np.argsort(-scores, kind="stable")[:MOST_PLAYERS]])
