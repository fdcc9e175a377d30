"""Exact Shapley values, by valuing every coalition of the k players in play.

φ_j = Σ over S without j of |S|! (k − |S| − 1)! / k! · (v(S with j) − v(S))   (Shapley, 1953)
"""

from collections.abc import Iterator
from functools import lru_cache
from math import comb

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.value_function import ValueFunction

_UNSET_BIT = 31  # of a coalition's number, as there are never so many players


def cost(in_play: Bools) -> int:
    """The coalitions to value, beyond the empty and the full ones."""
    return sum(max(2**size - 2, 0) for size in in_play.sum(axis=1).tolist())


def solve(game: ValueFunction) -> Floats:
    """Each row's Shapley values: rows × players × outputs."""
    outputs = len(game.full)
    values = np.zeros((*game.in_play.shape, outputs))
    for batch in _batches(game):
        for rows, proper in zip(batch, _proper_worths(game, batch), strict=True):
            players = np.nonzero(game.in_play[rows])[1].reshape(len(rows), -1)
            full = np.broadcast_to(game.full, (len(rows), 1, outputs))
            worths = np.concatenate([game.empty[rows, None], proper, full], axis=1)
            values[rows[:, None], players] = _values_from_worths(worths)
    return values


def _values_from_worths(worths: Floats) -> Floats:
    """Shapley values (rows × k × outputs) from all worths (rows × 2^k × outputs); bit j marks player j."""
    rows, coalitions, outputs = worths.shape
    size = coalitions.bit_length() - 1
    # With the rows last, even the halves of the lowest bit are long runs of memory.
    by_coalition = np.ascontiguousarray(worths.transpose(1, 0, 2))
    gains = np.empty((coalitions // 2, rows * outputs))
    values = np.empty((rows, size, outputs))
    for player in range(size):
        # The middle axis is the player's bit. Differences first: a player that never matters then gets exactly zero.
        halves = by_coalition.reshape(coalitions // 2 ** (player + 1), 2, -1)
        np.subtract(halves[:, 1], halves[:, 0], out=gains.reshape(len(halves), -1))
        values[:, player] = np.einsum("cr,c->r", gains, _coalition_weights(size)).reshape(rows, outputs)
    return values


def shapley_weights(size: int) -> Floats:
    """s! (k − s − 1)! / k! for joining s of the other players, for s from 0 to k − 1, where k is `size`."""
    return np.array([1 / (size * comb(size - 1, members)) for members in range(size)])


@lru_cache(maxsize=32)
def _coalition_weights(size: int) -> Floats:
    """For each of the 2^(k − 1) coalitions of the other players."""
    weights: Floats = shapley_weights(size)[np.bitwise_count(np.arange(2 ** (size - 1)))]
    return weights


def _batches(game: ValueFunction) -> Iterator[list[Ints]]:
    """Blocks of rows with equally many players in play, packed so that model calls are few and large."""
    sizes = game.in_play.sum(axis=1)
    batch: list[Ints] = []
    batch_coalitions = 0
    for size in np.unique(sizes[sizes > 0]).tolist():
        rows = np.flatnonzero(sizes == size)
        step = max(1, game.batch_rows // 2**size)
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            block_coalitions = len(block) * 2**size
            if batch and batch_coalitions + block_coalitions > game.batch_rows:
                yield batch
                batch, batch_coalitions = [], 0
            batch.append(block)
            batch_coalitions += block_coalitions
    if batch:
        yield batch


def _proper_worths(game: ValueFunction, batch: list[Ints]) -> list[Floats]:
    """For each block, the worths of all but the empty and the full coalition: rows × (2^k − 2) × outputs."""
    blocks = [(rows, 2 ** int(game.in_play[rows[0]].sum()) - 2) for rows in batch]
    if blocks[0][1] > game.batch_rows:
        return [_proper_worths_in_pieces(game, *blocks[0])]
    coalitions = np.concatenate([_coalitions(game.in_play[rows], 0, count) for rows, count in blocks])
    row_numbers = np.concatenate([np.repeat(rows, count) for rows, count in blocks])
    ends = np.cumsum([len(rows) * count for rows, count in blocks])
    parts = np.split(game.worth(row_numbers, coalitions), ends[:-1])
    return [part.reshape(len(rows), count, len(game.full)) for part, (rows, count) in zip(parts, blocks, strict=True)]


def _proper_worths_in_pieces(game: ValueFunction, row: Ints, count: int) -> Floats:
    """For a row that fills more than a batch, and so has one to itself."""
    pieces = []
    for start in range(0, count, game.batch_rows):
        coalitions = _coalitions(game.in_play[row], start, min(start + game.batch_rows, count))
        pieces.append(game.worth(np.repeat(row, len(coalitions)), coalitions))
    return np.concatenate(pieces)[None]


def _coalitions(in_play: Bools, start: int, stop: int) -> Bools:
    """A stretch of each row's coalitions, counted from the first that is not empty: (rows · stretch) × players."""
    number_bytes = np.arange(start + 1, stop + 1, dtype="<u4").view(np.uint8).reshape(-1, 4)
    bits = np.unpackbits(number_bytes, axis=1, bitorder="little").view(bool)
    bit_of_player = np.where(in_play, in_play.cumsum(axis=1) - 1, _UNSET_BIT)
    return np.concatenate([bits[:, row_bits] for row_bits in bit_of_player])
