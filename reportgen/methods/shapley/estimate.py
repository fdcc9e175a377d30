"""Shapley values from random orderings, and 95% intervals for any engine's values against the whole reference.

In the formulas, the background is B of the reference's N rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from reportgen.core import limits
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.game import SteppedGame, ValueFunction, numbered_batches
from reportgen.stats.intervals import t_95
from reportgen.stats.means import mean, row_shares
from reportgen.stats.sampling import BackgroundWeights

Weights = BackgroundWeights | None  # None where the rows count alike

MIN_PAIRS = 2  # the fewest that show the spread within a row
_MIN_DEGREES_OF_FREEDOM = 30  # that blocks must leave for an interval
# A few blocks can agree by chance, so balance is never credited with a greater fall in variance than this.
_MAX_BALANCING_GAIN = 4
MIN_DRAWS = 2
# A variance that rests on fewer rows than this gives an interval that covers too rarely.
MIN_CARRYING_ROWS = 5
# An error of the orderings below this share of the value would not matter at several times its size.
_NEGLIGIBLE_ERROR = 0.02
# Eight orderings of ten players, as ranks, found by annealing. Each of any three is in the middle so evenly that
# their share varies a third as much as over eight independent orderings.
BALANCED = np.array(
    [
        [2, 5, 0, 9, 6, 1, 7, 4, 8, 3],
        [8, 9, 3, 5, 4, 7, 1, 0, 6, 2],
        [4, 2, 1, 7, 0, 8, 9, 5, 3, 6],
        [5, 3, 9, 7, 4, 1, 2, 6, 8, 0],
        [1, 5, 3, 8, 6, 7, 4, 9, 2, 0],
        [2, 7, 5, 1, 0, 6, 4, 9, 8, 3],
        [0, 1, 3, 4, 9, 8, 2, 5, 7, 6],
        [2, 9, 6, 7, 5, 3, 0, 4, 1, 8],
    ]
)
BLOCK = len(BALANCED)


@dataclass(frozen=True)
class Walks:
    """A draw is one pair of walks, or the mean of a block of them."""

    draws: Ints  # independent ones, by row
    row_means: Floats  # rows × players × outputs
    row_deviations: Floats  # the standard deviation of one draw's values, in the same shape
    # Outputs × players × players: Σ a² Cov(a row's mean), for its share a; with weights, times its inclusion π.
    covariance: Floats


def pair_cost(in_play: Bools) -> int:
    """The coalitions to value for one pair of walks at every row."""
    return int(2 * np.maximum(in_play.sum(axis=1) - 1, 0).sum())


def balanced_pairs(rows: int, max_pairs: int) -> int | None:
    """A pair to find the leading players, and whole blocks; None where too few blocks fit for an interval."""
    blocks = (max_pairs - 1) // BLOCK
    if rows * (blocks - 1) < _MIN_DEGREES_OF_FREEDOM:
        return None
    return 1 + blocks * BLOCK


def sample_orderings(
    game: ValueFunction, pairs: int, random: Generator, weights: Weights = None, balanced: bool = False, spare: int = 0
) -> Walks:
    """Gives each row `pairs` random orderings of the players, and walks each forwards and backwards.

    A walk adds the players one by one, and credits each with the change in worth. Pairing it with its reverse is
    antithetic sampling (Mitchell et al., "Sampling permutations for Shapley value estimation", 2022).

    With `weights`, the same cost and `spare` further coalitions are shared among the rows by weight.
    """
    (row_count, players), outputs = game.in_play.shape, len(game.full)
    pairs_per_draw = BLOCK if balanced else 1
    draws = np.full(row_count, pairs // pairs_per_draw)
    if weights is not None:
        # For each row the fewest draws, and a share of the remaining cost in proportion to its weight.
        remaining = (draws - MIN_PAIRS) * pairs_per_draw * pair_cost(game.in_play) + spare
        draw_costs = 2 * pairs_per_draw * np.maximum(game.in_play.sum(axis=1) - 1, 1)
        draws = MIN_PAIRS + np.floor(remaining * weights.shares / (weights.shares @ draw_costs)).astype(np.intp)
    factors = 1 / row_count**2 if weights is None else weights.inclusion * weights.shares**2
    counts, scales = draws[:, None, None], np.sqrt(factors / (draws * (draws - 1)))[:, None, None]
    importance, first_numbers = _importance(game, random) if balanced else None, np.cumsum(draws) - draws

    # Sums are taken around each row's first draw, which keeps the covariance free of cancellation.
    first_draws, sums, squares = np.zeros((3, row_count, players, outputs))
    products = np.zeros((outputs, players, players))
    unbalanced = np.zeros((players, outputs))  # the variance that blocks of independent pairs would have
    for numbers in numbered_batches(int(draws.sum()), pairs_at_once(game) // pairs_per_draw):
        rows = np.searchsorted(first_numbers, numbers, side="right") - 1
        if importance is None:
            values, _ = walk_pairs(game, rows, random.random((len(rows), players)))
        else:
            arrivals = _balanced_arrivals(importance[rows], random).reshape(-1, players)
            blocks = walk_pairs(game, rows.repeat(BLOCK), arrivals)[0].reshape(len(rows), BLOCK, players, outputs)
            values = blocks.mean(axis=1)
            unbalanced += (blocks.var(axis=1) / BLOCK * scales[rows] ** 2 * (1 - 1 / counts[rows])).sum(axis=0)
        is_first = numbers == first_numbers[rows]
        first_draws[rows[is_first]] = values[is_first]
        values -= first_draws[rows]
        row_starts = np.flatnonzero(np.diff(rows, prepend=-1))
        sums[rows[row_starts]] += np.add.reduceat(values, row_starts)
        squares[rows[row_starts]] += np.add.reduceat(values**2, row_starts)
        products += _gram(values * scales[rows])

    covariance = products - _gram(sums * scales / np.sqrt(counts))
    each = np.arange(players)
    covariance[:, each, each] = np.maximum(covariance[:, each, each], unbalanced.T / _MAX_BALANCING_GAIN)
    deviations = np.sqrt(np.maximum(squares - sums**2 / counts, 0) / (counts - 1))
    return Walks(draws, first_draws + sums / counts, deviations, covariance)


def _gram(values: Floats) -> Floats:
    """Sums of products over the first axis: n × players × outputs becomes outputs × players × players."""
    return np.stack([matrix.T @ matrix for matrix in np.ascontiguousarray(values.transpose(2, 0, 1))])


def pairs_at_once(game: ValueFunction) -> int:
    return max(1, game.batch_rows // (2 * game.in_play.shape[1]))


def _importance(game: ValueFunction, random: Generator) -> Floats:
    """How much each player's gain depends on the ordering: rows × players.

    The pair that shows this is kept out of the estimate, which it would otherwise bias.
    """
    row_count, players = game.in_play.shape
    spreads = np.empty((row_count, players))
    for rows in numbered_batches(row_count, pairs_at_once(game)):
        _, differences = walk_pairs(game, rows, random.random((len(rows), players)))
        spreads[rows] = np.abs(differences).sum(axis=2)
    # One pair says little of one row, so the player's mean over the rows counts as much.
    mean_spreads = spreads.sum(axis=0) / np.maximum(game.in_play.sum(axis=0), 1)
    importance = (spreads + mean_spreads) * game.in_play
    # Rounding error, which differs between machines, must not pick the leaders.
    return np.asarray(np.round(importance / (importance.max() or 1), 4))


def walk_pairs(game: ValueFunction, rows: Ints, arrivals: Floats) -> tuple[Floats, Floats]:
    """The mean of each ordering's gains and its reverse's, and their difference: n × players × outputs each.

    `arrivals` (n × players, in [0, 1)) orders the players for each of the n `rows`.
    """
    in_play = game.in_play[rows]
    # Players out of play sort last, so that the first k ranks order the k players in play.
    order = np.argsort(np.where(in_play, arrivals, arrivals + 1), axis=1)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(order.shape[1]), axis=1)
    if isinstance(game, SteppedGame):
        by_side = np.moveaxis(game.worths_by_step(rows, ranks), 1, 0)
    else:
        by_side = _worths_by_step(game, rows, ranks.astype(np.int16))
    positions = ranks + np.arange(0, ranks.size, ranks.shape[1])[:, None]
    changes = (np.diff(by_step, axis=1).reshape(ranks.size, -1) for by_step in by_side)
    on_joining, on_leaving = (change.take(positions, axis=0) * in_play[:, :, None] for change in changes)
    return (on_joining - on_leaving) / 2, on_joining + on_leaving


def _worths_by_step(game: ValueFunction, rows: Ints, ranks: Ints) -> Floats:
    """The worths of the players that have joined, and of all the others: 2 × n × (players + 1) × outputs."""
    steps = np.arange(ranks.shape[1] + 1)
    # Only the steps strictly between the empty and the full coalition have to be valued.
    walk, step = np.nonzero((steps > 0) & (steps < game.in_play[rows].sum(axis=1)[:, None]))
    joined = ranks[walk] < step.astype(np.int16)[:, None]
    by_side = np.empty((2, len(rows), len(steps), len(game.full)))
    by_side[0], by_side[1] = game.full, game.empty[rows, None]
    by_side[0, :, 0], by_side[1, :, 0] = game.empty[rows], game.full
    if len(walk):
        worths = game.worth(np.tile(rows[walk], 2), np.concatenate([joined, ~joined]))
        by_side[:, walk, step] = worths.reshape(2, len(walk), -1)
    return by_side


def _balanced_arrivals(importance: Floats, random: Generator) -> Floats:
    """Arrival times in [0, 1), blocks × BLOCK × players, from `importance`, which is blocks × players.

    A walk and its reverse are exact for any two players. What is left depends on which of three stands in the middle.
    The leaders take the table's columns at random, so any one ordering is as random as an independent one.
    """
    blocks, players = importance.shape
    leaders = np.argsort(-importance, axis=1, kind="stable")[:, : BALANCED.shape[1]]
    # One draw for each block in turn, so that the size of a batch changes nothing.
    uniforms = random.random((blocks, 1 + BLOCK, players))
    shuffle_keys, arrivals = uniforms[:, 0], uniforms[:, 1:]
    shuffle = np.take_along_axis(shuffle_keys, leaders, axis=1).argsort()
    leaders = np.take_along_axis(leaders, shuffle, axis=1)[:, None]
    # The leaders keep their arrival times as a set, and share them out in the order that the table gives.
    ranks = BALANCED[:, : leaders.shape[2]].argsort(axis=1).argsort(axis=1)
    leader_times = np.sort(np.take_along_axis(arrivals, leaders, axis=2), axis=2)
    np.put_along_axis(arrivals, leaders, np.take_along_axis(leader_times, ranks[None], axis=2), axis=2)
    return arrivals


def sample_draws(game: ValueFunction, draws: int, random: Generator, weights: Weights = None) -> tuple[Floats, Ints]:
    """The textbook estimator (Štrumbelj and Kononenko, 2014): each player has its own draws of a row and an ordering.

    Rows are drawn with replacement, by `weights` if given. It gives each draw's gain, v(the players before it, and
    itself) − v(the players before it), as draws × players × outputs; and the row behind each, as draws × players.
    """
    row_count, player_count = game.in_play.shape
    gains = np.zeros((draws * player_count, len(game.full)))
    drawn_rows = np.empty(len(gains), dtype=np.intp)
    for slots in numbered_batches(len(gains), game.batch_rows // 2):
        drawn_rows[slots] = random.choice(row_count, len(slots), p=None if weights is None else weights.shares)
        arrivals = random.random((len(slots), player_count), dtype=np.float32)

        in_play = game.in_play[drawn_rows[slots], slots % player_count]
        slots, arrivals = slots[in_play], arrivals[in_play]
        own_cells = (np.arange(len(slots)), slots % player_count)
        without_player = arrivals < arrivals[own_cells][:, None]
        with_player = without_player.copy()
        with_player[own_cells] = True
        worths = game.worth(np.tile(drawn_rows[slots], 2), np.concatenate([with_player, without_player]))
        gains[slots] = worths[: len(slots)] - worths[len(slots) :]
    return gains.reshape(draws, player_count, -1), drawn_rows.reshape(draws, player_count)


@dataclass(frozen=True)
class ShapleyEstimate:
    values: Floats  # players × outputs
    covariance: Floats  # against the whole reference: outputs × players × players
    ordering_variance: Floats  # given the background: players × outputs
    degrees_of_freedom: Floats  # players × outputs
    fragile: Bools  # players × outputs: whether the variance rests on too few rows

    @cached_property
    def error(self) -> Floats:
        """Standard errors: players × outputs."""
        return np.sqrt(_variances(self.covariance))

    @cached_property
    def half_width(self) -> Floats:
        """Half the width of each 95% interval: players × outputs."""
        return np.asarray(t_95(self.degrees_of_freedom) * self.error)

    def ties(self, output: int, rounding: float) -> list[tuple[int, int]]:
        """Pairs of leading players for which the interval of the paired difference in size includes 0."""
        values, covariance = self.values[:, output], self.covariance[output]
        ascending = np.argsort(values, kind="stable")
        leading = np.union1d(ascending[: limits.REASONS + 1], ascending[-limits.REASONS - 1 :])
        leading = leading[np.abs(values[leading]) > rounding]
        leading = leading[np.argsort(-np.abs(values[leading]), kind="stable")]
        larger, smaller = (leading[side] for side in np.triu_indices(len(leading), 1))
        signs = np.sign(values[larger]) * np.sign(values[smaller])
        variance = covariance[larger, larger] + covariance[smaller, smaller] - 2 * signs * covariance[larger, smaller]
        degrees = np.minimum(self.degrees_of_freedom[larger, output], self.degrees_of_freedom[smaller, output])
        half_width = t_95(degrees) * np.sqrt(np.maximum(variance, 0))
        tied = np.abs(values[larger]) - np.abs(values[smaller]) <= half_width + rounding
        return list(zip(larger[tied].tolist(), smaller[tied].tolist(), strict=True))


def from_rows(row_values: Floats, reference_rows: int, weights: Weights = None) -> ShapleyEstimate:
    """From exact values, background × players × outputs. The variance is that of the draw: (1 − B/N) s² / B."""
    background, players, outputs = row_values.shape
    values, degrees = mean(row_values, None if weights is None else weights.shares), background - 1
    covariance, fragile = np.zeros((outputs, players, players)), np.zeros(values.shape, dtype=bool)
    if background < reference_rows:
        if weights is None:
            terms = (row_values - values) * np.sqrt((1 - background / reference_rows) / (degrees * background))
        else:
            terms, degrees = weights.sampling_terms(row_values), int(weights.by_chance.sum()) - 1
        covariance, fragile = _gram(terms), _carrying_rows(terms) < MIN_CARRYING_ROWS
    return ShapleyEstimate(values, covariance, np.zeros_like(values), np.full_like(values, degrees), fragile)


def from_walks(walks: Walks, reference_rows: int, weights: Weights = None) -> ShapleyEstimate:
    """Two-stage sampling (Cochran, Sampling Techniques, chapter 10): rows, then orderings within each.

    The spread of the rows' means already holds 1 − B/N of the orderings' variance, so B/N of it is added.
    With weights that is π of each row's, which `walks` already holds. The degrees of freedom are Welch and
    Satterthwaite's, since the orderings matter far more at some rows than at others.
    """
    background, between = len(walks.row_means), from_rows(walks.row_means, reference_rows, weights)
    if weights is None:
        added, ordering_variance = background / reference_rows * walks.covariance, _variances(walks.covariance)
        if background < reference_rows:
            return replace(between, covariance=between.covariance + added, ordering_variance=ordering_variance)
        degrees = np.minimum(_carrying_rows(walks.row_deviations), background) * (walks.draws[0] - 1)
    else:
        by_row = walks.row_deviations**2 * (weights.shares**2 / walks.draws)[:, None, None]
        added, ordering_variance = walks.covariance, np.maximum(by_row.sum(axis=0), _variances(walks.covariance))
        degrees = _pooled_degrees(by_row * weights.inclusion[:, None, None], walks.draws[:, None, None] - 1)
        if background < reference_rows:
            # A few heavy rows may carry more variance in their orderings than the draw of the others does.
            variances = np.stack([between.error**2, _variances(added)])
            degrees = _pooled_degrees(variances, np.stack([between.degrees_of_freedom, degrees]))
    is_material = np.sqrt(ordering_variance) > _NEGLIGIBLE_ERROR * np.abs(between.values)
    fragile = between.fragile | ((degrees < MIN_CARRYING_ROWS) & is_material)
    return ShapleyEstimate(between.values, between.covariance + added, ordering_variance, degrees, fragile)


def from_draws(gains: Floats, rows: Ints, background: int, reference_rows: int, weights: Weights) -> ShapleyEstimate:
    """For monte-carlo, whose M draws come from the background with replacement.

    The variance is s²(draws) / M + (1 − B/N) s²(rows) / B.
    """
    count, values = len(gains), gains.mean(axis=0)
    deviations, variance = gains - values, gains.var(axis=0, ddof=1) / count
    covariance, degrees = _diagonal(variance), count - 1
    fragile = _carrying_rows(deviations) < MIN_CARRYING_ROWS
    if background < reference_rows:
        # The terms of `BackgroundWeights.sampling_terms`, for the draws that fell on rows drawn by chance.
        if weights is None:
            weights = BackgroundWeights(row_shares(background, None), np.full(background, background / reference_rows))
        exclusion = (1 - weights.inclusion)[rows][:, :, None]
        centre = (exclusion * deviations).sum(axis=0) / np.maximum(exclusion.sum(axis=0), np.finfo(float).tiny)
        between, row_sums = _between_rows((deviations - centre) * np.sqrt(exclusion), rows, weights.by_chance)
        row_degrees = int(weights.by_chance.sum()) - 1
        covariance += weights.shares[weights.by_chance].sum() ** 2 * between / row_degrees
        fragile |= _carrying_rows(row_sums) < MIN_CARRYING_ROWS
        degrees = min(degrees, row_degrees)
    return ShapleyEstimate(values, covariance, variance, np.full_like(values, degrees), fragile)


def _between_rows(deviations: Floats, rows: Ints, counted: Bools) -> tuple[Floats, Floats]:
    """The covariance of the rows' own values (outputs × players × players), and the deviations' sum at each row.

    Two draws at the same row share that row's value and nothing else, so their products show how rows vary.
    `deviations` is draws × players × outputs, and 0 at the rows that are not `counted`.
    """
    _, players, outputs = deviations.shape
    sums, counts = np.zeros((len(counted), players, outputs)), np.zeros((len(counted), players))
    np.add.at(sums, (rows, np.arange(players)), deviations)
    np.add.at(counts, (rows, np.arange(players)), counted[rows].astype(float))
    draws, squares = counts.sum(axis=0), (deviations**2).sum(axis=0)
    # A draw's product with itself is left out, of the sum and of the count.
    between = (_gram(sums) - _diagonal(squares)) / np.maximum(counts.T @ counts - np.diag(draws), 1)
    # Where few draws share a row, that estimate can stray past what a covariance can be.
    row_deviations = np.sqrt(np.clip(np.diagonal(between, axis1=1, axis2=2), 0, squares.T / np.maximum(draws - 1, 1)))
    bound = row_deviations[:, :, None] * row_deviations[:, None, :]
    return np.clip(between, -bound, bound), sums


def _pooled_degrees(variances: Floats, degrees: Floats | Ints) -> Floats:
    """Satterthwaite's degrees of freedom for a sum of variances over the first axis: (ΣV)² / Σ (V² / d)."""
    total = variances.sum(axis=0)
    shares = np.divide(variances, total, out=np.full_like(variances, 1 / len(variances)), where=total > 0)
    return np.asarray(1 / (shares**2 / degrees).sum(axis=0))


def _variances(covariance: Floats) -> Floats:
    """Outputs × players × players becomes players × outputs."""
    return np.maximum(np.diagonal(covariance, axis1=1, axis2=2).T, 0)


def _diagonal(variances: Floats) -> Floats:
    """Players × outputs becomes outputs × players × players."""
    return variances.T[:, :, None] * np.eye(len(variances))


def _carrying_rows(deviations: Floats) -> Floats:
    """How many rows a variance in effect rests on, (Σd²)² / Σd⁴ over the first axis; infinite where there is none."""
    largest = np.abs(deviations).max(axis=0)
    squares = (deviations / np.where(largest > 0, largest, 1)) ** 2
    return np.where(largest > 0, squares.sum(axis=0) ** 2 / np.maximum((squares**2).sum(axis=0), 1), np.inf)


def exact_ties(values: Floats, rounding: Floats) -> list[tuple[int, int, int]]:
    """A row and two players for each tie in exact values (rows × players), given each row's `rounding`."""
    sizes = np.sort(np.abs(values), axis=1)
    are_close = (np.diff(sizes, axis=1) <= rounding[:, None]) & (sizes[:, :-1] > rounding[:, None])
    return [
        (row, *pair)
        for row in np.flatnonzero(are_close.any(axis=1)).tolist()
        for pair in from_rows(values[[row], :, None], 1).ties(0, rounding[row])
    ]
