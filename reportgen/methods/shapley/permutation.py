"""Sampled Shapley values: each row gets its own random orderings of the players, walked forwards and backwards.

A walk adds the players one by one, and credits each with the change in worth. Pairing it with its reverse is
antithetic sampling (Mitchell et al., "Sampling permutations for Shapley value estimation", 2022).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley import orderings
from reportgen.methods.shapley.value_function import ValueFunction, ValuesOrderings

MIN_PAIRS = 2  # the fewest that show the spread within a row
_MIN_DEGREES_OF_FREEDOM = 30  # that blocks must leave for an interval
# A few blocks can agree by chance, so balance is never credited with a greater fall in variance than this.
_MAX_BALANCING_GAIN = 4


@dataclass(frozen=True)
class Walks:
    """A draw is one pair of walks, or the mean of a block of them."""

    draws: Ints  # independent ones, by row
    row_means: Floats  # rows × players × outputs
    row_deviations: Floats  # the standard deviation of one draw's values, in the same shape
    covariance: Floats  # that the orderings give the mean over rows: outputs × players × players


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
    weights: Floats | None = None,
    variance_factors: Floats | None = None,
    reserve: int = 0,
) -> Walks:
    """Walks `pairs` pairs at each row.

    With `weights`, the same cost and `reserve` further coalitions are shared among the rows by weight.
    `Walks.covariance` is then the sum over rows of `variance_factors` times the covariance of the row's mean.
    """
    row_count, players = game.in_play.shape
    pairs_per_draw = orderings.BLOCK if balanced else 1
    even_draws = pairs // pairs_per_draw
    if weights is None:
        draws, scales = np.full(row_count, even_draws), np.ones(row_count)
    else:
        draws = _draws_by_weight(game.in_play, weights, even_draws, pairs_per_draw, reserve)
        factors = weights**2 if variance_factors is None else variance_factors
        scales = np.sqrt(factors / (draws * (draws - 1)))
    counts, scales = draws[:, None, None], scales[:, None, None]

    # Sums are taken around each row's first draw, which keeps the covariance free of cancellation.
    first_draws = np.zeros((row_count, players, len(game.full)))
    sums, squares = np.zeros_like(first_draws), np.zeros_like(first_draws)
    products = np.zeros((len(game.full), players, players))
    unbalanced = np.zeros(first_draws.shape[1:])  # the variance that blocks of independent pairs would have
    for rows, is_first, by_pair in _draw_batches(game, draws, balanced, random):
        values = by_pair.mean(axis=1)
        if balanced and weights is None:
            unbalanced += by_pair.var(axis=1).sum(axis=0) / (pairs_per_draw * row_count * even_draws)
        elif balanced:
            block_variances = by_pair.var(axis=1) / pairs_per_draw
            unbalanced += (block_variances * scales[rows] ** 2 * (1 - 1 / counts[rows])).sum(axis=0)
        first_draws[rows[is_first]] = values[is_first]
        values -= first_draws[rows]
        row_starts = np.flatnonzero(np.diff(rows, prepend=-1))
        sums[rows[row_starts]] += np.add.reduceat(values, row_starts)
        squares[rows[row_starts]] += np.add.reduceat(values**2, row_starts)
        products += gram(values * scales[rows])

    floor = unbalanced / _MAX_BALANCING_GAIN
    if weights is None:
        within_a_row = (products - gram(sums) / even_draws) / ((even_draws - 1) * row_count)
        covariance = _with_variances_at_least(within_a_row, floor) / (even_draws * row_count)
    else:
        covariance = _with_variances_at_least(products - gram(sums * scales / np.sqrt(counts)), floor)
    deviations = np.sqrt(np.maximum(squares - sums**2 / counts, 0) / (counts - 1))
    return Walks(draws, first_draws + sums / counts, deviations, covariance)


def _draws_by_weight(in_play: Bools, weights: Floats, even_draws: int, pairs_per_draw: int, reserve: int) -> Ints:
    """For each row the fewest draws, and a share of the remaining cost in proportion to its weight."""
    spare = (even_draws - MIN_PAIRS) * pairs_per_draw * pair_cost(in_play) + reserve
    draw_costs = 2 * pairs_per_draw * np.maximum(in_play.sum(axis=1) - 1, 1)
    further: Ints = np.floor(spare * weights / (weights @ draw_costs)).astype(np.intp)
    return MIN_PAIRS + further


def _draw_batches(
    game: ValueFunction, draws: Ints, balanced: bool, random: np.random.Generator
) -> Iterator[tuple[Ints, Bools, Floats]]:
    """For n draws at a time: their rows, which are a row's first, and n × pairs in a draw × players × outputs."""
    players = game.in_play.shape[1]
    pairs_per_draw = orderings.BLOCK if balanced else 1
    importance = _importance(game, random) if balanced else None
    first_numbers, total = np.cumsum(draws) - draws, int(draws.sum())
    step = max(1, pairs_at_once(game) // pairs_per_draw)
    for start in range(0, total, step):
        numbers = np.arange(start, min(start + step, total))
        rows = np.searchsorted(first_numbers, numbers, side="right") - 1
        if importance is None:
            arrivals = random.random((len(rows), players))
        else:
            arrivals = orderings.balanced(importance[rows], random).reshape(-1, players)
        by_pair, _ = walk_pairs(game, np.repeat(rows, pairs_per_draw), arrivals)
        yield rows, numbers == first_numbers[rows], by_pair.reshape(len(rows), pairs_per_draw, players, -1)


def _with_variances_at_least(covariance: Floats, floor: Floats) -> Floats:
    """Raises the diagonals of outputs × players × players, in place, to `floor`, which is players × outputs."""
    diagonal = np.arange(len(floor))
    covariance[:, diagonal, diagonal] = np.maximum(covariance[:, diagonal, diagonal], floor.T)
    return covariance


def gram(values: Floats) -> Floats:
    """Sums of products over the first axis: n × players × outputs becomes outputs × players × players."""
    return np.stack([matrix.T @ matrix for matrix in np.ascontiguousarray(values.transpose(2, 0, 1))])


def pairs_at_once(game: ValueFunction) -> int:
    return max(1, game.batch_rows // (2 * game.in_play.shape[1]))


def _importance(game: ValueFunction, random: np.random.Generator) -> Floats:
    """How much each player's gain depends on the ordering: rows × players.

    The pair that shows this is kept out of the estimate, which it would otherwise bias.
    """
    row_count, players = game.in_play.shape
    step = pairs_at_once(game)
    spreads = np.empty((row_count, players))
    for start in range(0, row_count, step):
        rows = np.arange(start, min(start + step, row_count))
        _, differences = walk_pairs(game, rows, random.random((len(rows), players)))
        spreads[rows] = np.abs(differences).sum(axis=2)
    # One pair says little of one row, so the player's mean over the rows counts as much.
    mean_spreads = spreads.sum(axis=0) / np.maximum(game.in_play.sum(axis=0), 1)
    importance = (spreads + mean_spreads) * game.in_play
    # Rounding error, which differs between machines, must not pick the leaders.
    rounded: Floats = np.round(importance / (importance.max() or 1), 4)
    return rounded


def walk_pairs(game: ValueFunction, rows: Ints, arrivals: Floats) -> tuple[Floats, Floats]:
    """The mean of each ordering's gains and its reverse's, and their difference: n × players × outputs each.

    `arrivals` (n × players, in [0, 1)) orders the players for each of the n `rows`.
    """
    in_play = game.in_play[rows]
    # Players out of play sort last, so that the first k ranks order the k players in play.
    order = np.argsort(np.where(in_play, arrivals, arrivals + 1), axis=1)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(order.shape[1]), axis=1)
    if isinstance(game, ValuesOrderings):
        of_joined, of_others = game.worths_by_step(rows, ranks)
    else:
        of_joined, of_others = _worths_by_step(game, rows, ranks.astype(np.int16))

    def change_by_player(by_step: Floats) -> Floats:
        changes = np.diff(by_step, axis=1).reshape(ranks.size, -1)
        positions = ranks + np.arange(0, ranks.size, ranks.shape[1])[:, None]
        by_player: Floats = changes.take(positions, axis=0) * in_play[:, :, None]
        return by_player

    on_joining, on_leaving = change_by_player(of_joined), change_by_player(of_others)
    return (on_joining - on_leaving) / 2, on_joining + on_leaving


def _worths_by_step(game: ValueFunction, rows: Ints, ranks: Ints) -> tuple[Floats, Floats]:
    """As `ValuesOrderings.worths_by_step`, coalition by coalition."""
    steps = np.arange(ranks.shape[1] + 1)
    # Only the steps strictly between the empty and the full coalition have to be valued.
    walk, step = np.nonzero((steps > 0) & (steps < game.in_play[rows].sum(axis=1)[:, None]))
    joined = ranks[walk] < step.astype(np.int16)[:, None]
    worths = game.worth(np.tile(rows[walk], 2), np.concatenate([joined, ~joined]))

    has_started = (steps > 0)[None, :, None]
    of_joined = np.where(has_started, game.full, game.empty[rows, None])
    of_others = np.where(has_started, game.empty[rows, None], game.full)
    of_joined[walk, step] = worths[: len(walk)]
    of_others[walk, step] = worths[len(walk) :]
    return of_joined, of_others
