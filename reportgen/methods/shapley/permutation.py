"""Sampled Shapley values: each background row gets its own orderings, walked forwards and backwards."""

from dataclasses import dataclass

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley import orderings
from reportgen.methods.shapley.game import Game

MIN_PAIRS = 2  # the fewest that show the spread within a row
_MIN_FREEDOM = 30  # blocks must leave an interval this much to rest on
# A few blocks can agree by chance, so balance is never credited with a greater fall in variance than this.
_MOST_GAIN = 4


@dataclass(frozen=True)
class Walks:
    """A draw is one pair of walks, or the mean of a block of them."""

    draws: int  # independent ones, at each row
    row_means: Floats  # background × players × outputs
    row_spreads: Floats  # the standard deviation of one draw's values, in the same shape
    within: Floats  # covariance of one draw's values within a row, averaged: outputs × players × players


def pair_cost(differs: Bools) -> int:
    """Model rows for one forward-and-backward pair at every background row."""
    return int(2 * np.maximum(differs.sum(axis=1) - 1, 0).sum())


def balanced_pairs(background: int, most: int) -> int | None:
    """A pair to find the leading players, and whole blocks; None where too few blocks fit for an interval."""
    blocks = (most - 1) // orderings.BLOCK
    return 1 + blocks * orderings.BLOCK if background * (blocks - 1) >= _MIN_FREEDOM else None


def solve(game: Game, pairs: int, random: np.random.Generator, balanced: bool = False) -> Walks:
    background, players = game.differs.shape
    outputs = len(game.prediction)
    draws, size = (pairs // orderings.BLOCK, orderings.BLOCK) if balanced else (pairs, 1)
    importance = _importance(game, random) if balanced else None
    # Sums are taken around each row's first draw, which keeps the covariance free of cancellation.
    first = np.zeros((background, players, outputs))
    sums, row_squares = np.zeros_like(first), np.zeros_like(first)
    squares, unbalanced = np.zeros((outputs, players, players)), np.zeros((players, outputs))
    step = max(1, _walks_at_once(game) // size)
    for start in range(0, background * draws, step):
        rows, draw = np.divmod(np.arange(start, min(start + step, background * draws)), draws)
        if importance is None:
            values = _walk(game, rows, random.random((len(rows), players)))[0]
        else:
            arrivals = orderings.balanced(importance[rows], random).reshape(-1, players)
            by_block = _walk(game, np.repeat(rows, size), arrivals)[0].reshape(len(rows), size, players, outputs)
            values = by_block.mean(axis=1)
            unbalanced += by_block.var(axis=1).sum(axis=0) / (size * background * draws)
        first[rows[draw == 0]] = values[draw == 0]
        values -= first[rows]
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        sums[rows[starts]] += np.add.reduceat(values, starts)
        row_squares[rows[starts]] += np.add.reduceat(values**2, starts)
        squares += gram(values)
    within = (squares - gram(sums) / draws) / ((draws - 1) * background)
    own = np.arange(players)
    within[:, own, own] = np.maximum(within[:, own, own], unbalanced.T / _MOST_GAIN)
    spreads = np.sqrt(np.maximum(row_squares - sums**2 / draws, 0) / (draws - 1))
    return Walks(draws, first + sums / draws, spreads, within)


def gram(values: Floats) -> Floats:
    """Sums of products over the first axis: n × players × outputs becomes outputs × players × players."""
    return np.stack([column.T @ column for column in np.ascontiguousarray(values.transpose(2, 0, 1))])


def _walks_at_once(game: Game) -> int:
    return max(1, game.batch_rows // (2 * game.differs.shape[1]))


def _importance(game: Game, random: np.random.Generator) -> Floats:
    """How much each player's gain depends on the ordering: background × players.

    The pair that shows this is kept out of the estimate, which it would otherwise bias.
    """
    rows, step = np.arange(len(game.differs)), _walks_at_once(game)
    batches = (rows[start : start + step] for start in range(0, len(rows), step))
    gaps = np.concatenate([_walk(game, some, random.random(game.differs[some].shape))[1] for some in batches])
    sizes = np.abs(gaps).sum(axis=2)
    # One pair says little of one row, so the player's mean over the rows counts as much.
    importance = (sizes + sizes.sum(axis=0) / np.maximum(game.differs.sum(axis=0), 1)) * game.differs
    # Rounding error, which differs between machines, must not pick the leaders.
    rounded: Floats = np.round(importance / (importance.max() or 1), 4)
    return rounded


def _walk(game: Game, rows: Ints, arrivals: Floats) -> tuple[Floats, Floats]:
    """The mean of each ordering's gains and its reverse's, and the gap between them: rows × players × outputs."""
    differs = game.differs[rows]
    sizes = differs.sum(axis=1)
    # Players that agree sort last, so that the first k places order the players in play.
    order = np.argsort(arrivals + ~differs, axis=1)
    places = np.argsort(order, axis=1).astype(np.int16)
    steps = np.arange(differs.shape[1] + 1)
    walk, step = np.nonzero((steps > 0) & (steps < sizes[:, None]))
    joined = places[walk] < step.astype(np.int16)[:, None]
    worth = game.worth(np.tile(rows[walk], 2), np.concatenate([joined, ~joined]))

    started = (steps > 0)[None, :, None]
    forwards = np.where(started, game.prediction, game.background[rows, None])
    backwards = np.where(started, game.background[rows, None], game.prediction)
    forwards[walk, step], backwards[walk, step] = worth[: len(walk)], worth[len(walk) :]
    joining, leaving = (
        np.take_along_axis(np.diff(worths, axis=1), places[:, :, None], axis=1) * differs[:, :, None]
        for worths in (forwards, backwards)
    )
    return (joining - leaving) / 2, joining + leaving
