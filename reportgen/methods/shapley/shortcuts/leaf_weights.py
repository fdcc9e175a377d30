"""The Shapley values of the game in which one leaf is reached."""

from functools import lru_cache

import numpy as np
from scipy.special import comb

from reportgen.arrays import Floats


@lru_cache(maxsize=8)
def leaf_weights(max_players: int) -> Floats:
    """For a leaf that needs a players inside the coalition and b outside, indexed [b, a, side].

    Each player inside gains (a − 1)! b! / (a + b)! of the leaf, and each outside loses a! (b − 1)! / (a + b)!.
    """
    outside, inside = np.indices((max_players + 1, max_players + 1))
    sides = np.stack([inside, outside], axis=2)
    per_player = np.where(sides > 0, 1 / np.maximum(sides, 1), 0)
    weights: Floats = per_player / comb(inside + outside, inside)[:, :, None]
    return weights
