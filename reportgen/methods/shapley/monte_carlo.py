"""The textbook estimator (Štrumbelj and Kononenko, 2014): for each player, draws of a row and an ordering."""

from dataclasses import dataclass

import numpy as np

from reportgen.arrays import Floats, Ints
from reportgen.methods.shapley.value_function import ValueFunction

MIN_DRAWS = 2


@dataclass(frozen=True)
class Draws:
    gains: Floats  # v(the players before it, and itself) − v(the players before it): draws × players × outputs
    rows: Ints  # the row behind each: draws × players


def solve(game: ValueFunction, draws: int, random: np.random.Generator, *, weights: Floats | None = None) -> Draws:
    """Each player has its own draws. Rows are drawn with replacement, by `weights` if given, which add up to 1."""
    row_count, player_count = game.in_play.shape
    gains = np.zeros((draws * player_count, len(game.full)))
    drawn_rows = np.empty(len(gains), dtype=np.intp)
    step = max(1, game.batch_rows // 2)
    for start in range(0, len(gains), step):
        slots = np.arange(start, min(start + step, len(gains)))
        if weights is None:
            drawn_rows[slots] = random.integers(row_count, size=len(slots))
        else:
            drawn_rows[slots] = random.choice(row_count, size=len(slots), p=weights)
        arrivals = random.random((len(slots), player_count), dtype=np.float32)

        in_play = game.in_play[drawn_rows[slots], slots % player_count]
        slots, arrivals = slots[in_play], arrivals[in_play]
        own_cells = (np.arange(len(slots)), slots % player_count)
        without_player = arrivals < arrivals[own_cells][:, None]
        with_player = without_player.copy()
        with_player[own_cells] = True
        worths = game.worth(np.tile(drawn_rows[slots], 2), np.concatenate([with_player, without_player]))
        gains[slots] = worths[: len(slots)] - worths[len(slots) :]
    return Draws(gains.reshape(draws, player_count, -1), drawn_rows.reshape(draws, player_count))
