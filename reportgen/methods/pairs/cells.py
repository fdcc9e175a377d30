"""A pair's interaction, F_jk − F_j − F_k less its mean, averaged over the rows in each cell of a table.

Only combinations of the two features that real rows hold enter it. `cells` numbers each row's cell from 0, and every
number occurs.
"""

import numpy as np

from reportgen.arrays import Floats, Ints
from reportgen.methods.pairs.intervals import Intervals, mean_interval
from reportgen.methods.pairs.predictor import Predictor
from reportgen.stats.sampling import draw_rows

ROWS_A_DRAW = 4
MOST_DRAWS = 1_000  # for a cell


def exact_means(interaction: Floats, shares: Floats, cells: Ints) -> Intervals:
    """By cell, from the interaction at each row."""
    centred = interaction - interaction @ shares
    return Intervals.exact(np.bincount(cells, shares * centred) / np.bincount(cells, shares))


def sampled_means(
    predictor: Predictor, pair: Ints, shares: Floats, cells: Ints, draws: int, random: np.random.Generator
) -> Intervals:
    """By cell. A draw is f(x_jk, z) − f(x_j, z) − f(x_k, z) + f(z), for an x of the cell and a z of the table."""
    members = [np.flatnonzero(cells == cell) for cell in range(cells.max() + 1)]
    present = np.concatenate([rows[draw_rows(shares[rows], draws, random)] for rows in members])
    absent = np.tile(draw_rows(shares, draws, random), len(members))  # shared, so that centring removes some noise
    nobody = np.zeros(len(predictor.players), dtype=bool)
    differences = predictor.toggled(present, absent, nobody, pair[None])[0] + predictor.own(absent)
    differences -= predictor.toggled(present, absent, nobody, pair[:, None]).sum(axis=0)
    by_draw = differences.reshape(len(members), draws).T
    return mean_interval(by_draw - (by_draw @ np.bincount(cells, shares))[:, None])
