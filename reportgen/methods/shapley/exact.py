"""Exact Shapley values, by valuing every coalition of the k players in play.

φ_j = Σ over S without j of |S|! (k − |S| − 1)! / k! · (v(S with j) − v(S))   (Shapley, 1953)
"""

from collections.abc import Iterator
from functools import lru_cache
from math import comb

import numpy as np

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.game import ValueFunction

_UNSET_BIT = 31  # of a coalition's number, as there are never so many players
_ROUNDING = 64 * float(np.finfo(np.float64).eps)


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


def _shapley_weights(size: int) -> Floats:
    """s! (k − s − 1)! / k! for joining s of the other players, for s from 0 to k − 1, where k is `size`."""
    return np.array([1 / (size * comb(size - 1, members)) for members in range(size)])


@lru_cache(maxsize=32)
def _coalition_weights(size: int) -> Floats:
    """For each of the 2^(k − 1) coalitions of the other players."""
    weights: Floats = _shapley_weights(size)[np.bitwise_count(np.arange(2 ** (size - 1)))]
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


def values_from_tables(worths: Floats, in_play: Bools) -> Floats:
    """Rows × players × outputs, from outputs × the rows' tables end to end, smallest first. Overwrites `worths`.

    It takes a few passes however many players there are. `solve` takes one for each player, to keep its zeros exact,
    which is little beside the model's calls but would be most of a shortcut's time.
    """
    values = np.zeros((*in_play.shape, len(worths)))
    sizes = in_play.sum(axis=1)
    start = 0
    for size, row_count in zip(*np.unique(sizes, return_counts=True), strict=True):
        stop = start + row_count * 2**size
        if size:
            cells = in_play & (sizes == size)[:, None]
            for output, tables in enumerate(worths[:, start:stop]):
                values[:, :, output][cells] = _values_in_few_passes(tables.reshape(row_count, -1)).ravel()
        start = stop
    return values


def coalition_at(cell: int, in_play: Bools) -> tuple[int, Bools]:
    """The row and the coalition (by player) that a position in the rows' tables stands for."""
    lengths = 2 ** in_play.sum(axis=1)
    row = int(np.searchsorted(np.cumsum(lengths), cell, side="right"))
    number = cell - lengths[:row].sum()
    players = np.flatnonzero(in_play[row])
    coalition = np.zeros(in_play.shape[1], dtype=bool)
    coalition[players] = (number >> np.arange(len(players))) & 1
    return row, coalition


def _values_in_few_passes(tables: Floats) -> Floats:
    """Rows × k from rows × 2^k.

    With w(s) the weight of joining s others, φ_j = Σ_{S ∋ j} (w(|S| − 1) + w(|S|)) v(S) − Σ_S w(|S|) v(S).
    The last sum is the same for all players. For the first, the table is summed over the high half of the bits,
    which serves every player in the low half, and the other way round.
    """
    size = tables.shape[1].bit_length() - 1
    common_weights, member_weights = _table_weights(size)
    low_members, high_members = _members(size // 2), _members(size - size // 2)
    empty = tables[:, :1].copy()
    tables -= empty
    common = tables @ common_weights
    tables *= member_weights
    grid = tables.reshape(len(tables), len(high_members), len(low_members))
    by_low_bits = np.ones(len(high_members)) @ grid
    by_high_bits = grid @ np.ones(len(low_members))
    values = np.hstack([by_low_bits @ low_members, by_high_bits @ high_members]) - common[:, None]
    # Terms that cancel leave rounding error, where the model itself would give no difference.
    magnitude = np.abs(empty) + np.abs(by_low_bits).sum(axis=1, keepdims=True)
    magnitude += np.abs(values).sum(axis=1, keepdims=True)
    return np.where(np.abs(values) < _ROUNDING * magnitude, 0, values)


@lru_cache(maxsize=32)
def _table_weights(size: int) -> tuple[Floats, Floats]:
    """w(|S|) and w(|S| − 1) + w(|S|), for each of the 2^size coalitions."""
    weights = _shapley_weights(size)
    member_counts = np.bitwise_count(np.arange(2**size))
    outside = np.append(weights, 0)[member_counts]
    inside = np.append(0, weights)[member_counts]
    return outside, outside + inside


@lru_cache(maxsize=32)
def _members(size: int) -> Floats:
    """2^size × size: 1 where the coalition holds the player."""
    bits = (np.arange(2**size)[:, None] >> np.arange(size)) & 1
    return bits.astype(np.float64)
