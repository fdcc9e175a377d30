"""The textbook estimator: for one feature at a time, a random row and a random ordering for each draw."""

from dataclasses import dataclass

import numpy as np

from reportgen.arrays import Floats, Ints
from reportgen.methods.shapley.game import Game

MIN_DRAWS = 2


@dataclass(frozen=True)
class Draws:
    gains: Floats  # marginal contributions: draws × players × outputs
    rows: Ints  # the background row behind each: draws × players


def solve(game: Game, draws: int, random: np.random.Generator) -> Draws:
    """Players are drawn independently."""
    background, players = game.differs.shape
    gains = np.zeros((draws * players, len(game.prediction)))
    drawn = np.empty(len(gains), dtype=np.intp)
    step = game.batch_rows // 2
    for start in range(0, len(gains), step):
        slots = np.arange(start, min(start + step, len(gains)))
        drawn[slots] = rows = random.integers(background, size=len(slots))
        arrival = random.random((len(slots), players), dtype=np.float32)
        in_play = game.differs[rows, slots % players]
        slots, rows, arrival = slots[in_play], rows[in_play], arrival[in_play]
        own = (np.arange(len(slots)), slots % players)
        before = arrival < arrival[own][:, None]
        including = before.copy()
        including[own] = True
        worth = game.worth(np.tile(rows, 2), np.concatenate([including, before]))
        gains[slots] = worth[: len(slots)] - worth[len(slots) :]
    return Draws(gains.reshape(draws, players, -1), drawn.reshape(draws, players))
