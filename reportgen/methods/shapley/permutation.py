"""Sampled Shapley values: each row gets its own random orderings of the players, walked forwards and backwards.

A walk adds the players one by one, and credits each with the change in worth. Pairing it with its reverse is
antithetic sampling (Mitchell et al., "Sampling permutations for Shapley value estimation", 2022).
"""

from dataclasses import dataclass

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley import orderings
from reportgen.methods.shapley.value_function import ValueFunction

MIN_PAIRS = 2  # the fewest that show the spread within a row
_MIN_DEGREES_OF_FREEDOM = 30  # that blocks must leave for an interval
# A few blocks can agree by chance, so balance is never credited with a greater fall in variance than this.
_MAX_BALANCING_GAIN = 4


@dataclass(frozen=True)
class Walks:
    """A draw is one pair of walks, or the mean of a block of them."""

    draws: int  # independent ones, at each row
    row_means: Floats  # rows × players × outputs
    row_deviations: Floats  # the standard deviation of one draw's values, in the same shape
    within: Floats  # the covariance of one draw's values within a row, averaged over rows: outputs × players × players


def pair_cost(in_play: Bools) -> int:
    """The coalitions to value for one pair of walks at every row."""
    return int(2 * np.maximum(in_play.sum(axis=1) - 1, 0).sum())


def balanced_pairs(rows: int, max_pairs: int) -> int | None:
    """A pair to find the leading players, and whole blocks; None where too few blocks fit for an interval."""
    blocks = (max_pairs - 1) // orderings.BLOCK
    if rows * (blocks - 1) < _MIN_DEGREES_OF_FREEDOM:
        return None
    return 1 + blocks * orderings.BLOCK


def solve(
    game: ValueFunction,
    pairs: int,
    random: np.random.Generator,
    balanced: bool = False,
    *,
    variance_factors: Floats | None = None,
) -> Walks:
    """`variance_factors`, one for each row, multiply the rows' covariances before they are averaged into `within`."""
    row_count, players = game.in_play.shape
    outputs = len(game.full)
    pairs_per_draw = orderings.BLOCK if balanced else 1
    draws = pairs // pairs_per_draw
    importance = _importance(game, random) if balanced else None

    def scaled(values: Floats, rows: Ints) -> Floats:
        if variance_factors is None:
            return values
        return values * np.sqrt(variance_factors[rows]).reshape(-1, *[1] * (values.ndim - 1))

    # Sums are taken around each row's first draw, which keeps the covariance free of cancellation.
    first_draws = np.zeros((row_count, players, outputs))
    sums, squares = np.zeros_like(first_draws), np.zeros_like(first_draws)
    products = np.zeros((outputs, players, players))
    unbalanced_variance = np.zeros((players, outputs))  # that a block of independent pairs would have
    step = max(1, _pairs_at_once(game) // pairs_per_draw)
    for start in range(0, row_count * draws, step):
        rows, draw_numbers = np.divmod(np.arange(start, min(start + step, row_count * draws)), draws)
        if importance is None:
            values, _ = _walk(game, rows, random.random((len(rows), players)))
        else:
            arrivals = orderings.balanced(importance[rows], random).reshape(-1, players)
            by_pair, _ = _walk(game, np.repeat(rows, pairs_per_draw), arrivals)
            by_block = by_pair.reshape(len(rows), pairs_per_draw, players, outputs)
            values = by_block.mean(axis=1)
            unbalanced_variance += scaled(by_block, rows).var(axis=1).sum(axis=0) / (pairs_per_draw * row_count * draws)
        first_draws[rows[draw_numbers == 0]] = values[draw_numbers == 0]
        values -= first_draws[rows]
        row_starts = np.flatnonzero(np.diff(rows, prepend=-1))
        sums[rows[row_starts]] += np.add.reduceat(values, row_starts)
        squares[rows[row_starts]] += np.add.reduceat(values**2, row_starts)
        products += gram(scaled(values, rows))

    within = (products - gram(scaled(sums, np.arange(row_count))) / draws) / ((draws - 1) * row_count)
    diagonal = np.arange(players)
    floor = unbalanced_variance.T / _MAX_BALANCING_GAIN
    within[:, diagonal, diagonal] = np.maximum(within[:, diagonal, diagonal], floor)
    deviations = np.sqrt(np.maximum(squares - sums**2 / draws, 0) / (draws - 1))
    return Walks(draws, first_draws + sums / draws, deviations, within)


def gram(values: Floats) -> Floats:
    """Sums of products over the first axis: n × players × outputs becomes outputs × players × players."""
    return np.stack([matrix.T @ matrix for matrix in np.ascontiguousarray(values.transpose(2, 0, 1))])


def _pairs_at_once(game: ValueFunction) -> int:
    return max(1, game.batch_rows // (2 * game.in_play.shape[1]))


def _importance(game: ValueFunction, random: np.random.Generator) -> Floats:
    """How much each player's gain depends on the ordering: rows × players.

    The pair that shows this is kept out of the estimate, which it would otherwise bias.
    """
    row_count, players = game.in_play.shape
    step = _pairs_at_once(game)
    spreads = np.empty((row_count, players))
    for start in range(0, row_count, step):
        rows = np.arange(start, min(start + step, row_count))
        _, differences = _walk(game, rows, random.random((len(rows), players)))
        spreads[rows] = np.abs(differences).sum(axis=2)
    # One pair says little of one row, so the player's mean over the rows counts as much.
    mean_spreads = spreads.sum(axis=0) / np.maximum(game.in_play.sum(axis=0), 1)
    importance = (spreads + mean_spreads) * game.in_play
    # Rounding error, which differs between machines, must not pick the leaders.
    rounded: Floats = np.round(importance / (importance.max() or 1), 4)
    return rounded


def _walk(game: ValueFunction, rows: Ints, arrivals: Floats) -> tuple[Floats, Floats]:
    """The mean of each ordering's gains and its reverse's, and their difference: n × players × outputs each.

    `arrivals` (n × players, in [0, 1)) orders the players for each of the n `rows`.
    """
    in_play = game.in_play[rows]
    # Players out of play sort last, so that the first k ranks order the k players in play.
    order = np.argsort(np.where(in_play, arrivals, arrivals + 1), axis=1)
    ranks = np.argsort(order, axis=1).astype(np.int16)
    steps = np.arange(in_play.shape[1] + 1)
    # Only the steps strictly between the empty and the full coalition have to be valued.
    walk, step = np.nonzero((steps > 0) & (steps < in_play.sum(axis=1)[:, None]))
    joined = ranks[walk] < step.astype(np.int16)[:, None]
    worths = game.worth(np.tile(rows[walk], 2), np.concatenate([joined, ~joined]))

    # By step, the worth of the players that have joined, and of those that have not.
    has_started = (steps > 0)[None, :, None]
    of_joined = np.where(has_started, game.full, game.empty[rows, None])
    of_others = np.where(has_started, game.empty[rows, None], game.full)
    of_joined[walk, step] = worths[: len(walk)]
    of_others[walk, step] = worths[len(walk) :]

    def change_by_player(by_step: Floats) -> Floats:
        changes: Floats = np.take_along_axis(np.diff(by_step, axis=1), ranks[:, :, None], axis=1)
        return changes * in_play[:, :, None]

    on_joining, on_leaving = change_by_player(of_joined), change_by_player(of_others)
    return (on_joining - on_leaving) / 2, on_joining + on_leaving
