"""Exact Shapley values of any model, by valuing every coalition of the players that differ."""

from collections.abc import Iterator
from functools import lru_cache
from math import comb

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.game import Game


def cost(differs: Bools) -> int:
    """Model rows beyond the instance and the background themselves."""
    return sum(max(2**size - 2, 0) for size in differs.sum(axis=1).tolist())


def solve(game: Game) -> Floats:
    """Each background row's Shapley values: background × players × outputs."""
    values = np.zeros((*game.differs.shape, len(game.prediction)))
    for batch in _batches(game):
        mixed = _value_coalitions(game, batch)
        for rows, worth in zip(batch, mixed, strict=True):
            active = np.nonzero(game.differs[rows])[1].reshape(len(rows), -1)
            full = np.broadcast_to(game.prediction, (len(rows), 1, len(game.prediction)))
            values[rows[:, None], active] = _from_worths(
                np.concatenate([game.background[rows, None], worth, full], axis=1)
            )
    return values


def _from_worths(worths: Floats) -> Floats:
    """Shapley values (rows × k × outputs) from all worths (rows × 2^k × outputs); bit j marks player j."""
    rows, count, outputs = worths.shape
    size = count.bit_length() - 1
    # With the rows last, even the halves of the lowest bit are long runs of memory.
    by_coalition = np.ascontiguousarray(worths.transpose(1, 0, 2))
    gains = np.empty((count // 2, rows * outputs))
    values = np.empty((rows, size, outputs))
    for player in range(size):
        # Differences first: a player that never matters then gets exactly zero.
        halves = by_coalition.reshape(count >> player + 1, 2, -1)
        np.subtract(halves[:, 1], halves[:, 0], out=gains.reshape(len(halves), -1))
        values[:, player] = np.einsum("cr,c->r", gains, _weights(size)).reshape(rows, outputs)
    return values


def weights_by_members(size: int) -> Floats:
    """s! (k − s − 1)! / k! for joining s of the other k − 1 players."""
    return np.array([1 / (size * comb(size - 1, members)) for members in range(size)])


@lru_cache(maxsize=32)
def _weights(size: int) -> Floats:
    """For each coalition of the other players."""
    weights: Floats = weights_by_members(size)[np.bitwise_count(np.arange(2 ** (size - 1)))]
    return weights


def _batches(game: Game) -> Iterator[list[Ints]]:
    """Blocks of rows with equally many players in play, packed so that model calls are few and large."""
    sizes = game.differs.sum(axis=1)
    batch: list[Ints] = []
    held = 0
    for size in np.unique(sizes[sizes > 0]).tolist():
        rows = np.flatnonzero(sizes == size)
        step = max(1, game.batch_rows >> size)
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            if batch and held + (len(block) << size) > game.batch_rows:
                yield batch
                batch, held = [], 0
            batch.append(block)
            held += len(block) << size
    if batch:
        yield batch


def _value_coalitions(game: Game, batch: list[Ints]) -> list[Floats]:
    """For each block, the worths of all but the empty and the full coalition: rows × (2^k − 2) × outputs."""
    counts = [2 ** int(game.differs[rows[0]].sum()) - 2 for rows in batch]
    if counts[0] > game.batch_rows:
        return [_value_in_pieces(game, batch[0], counts[0])]
    coalitions = np.concatenate(
        [_coalitions(game.differs[rows], 0, count) for rows, count in zip(batch, counts, strict=True)]
    )
    sources = np.concatenate([np.repeat(rows, count) for rows, count in zip(batch, counts, strict=True)])
    ends = np.cumsum([len(rows) * count for rows, count in zip(batch, counts, strict=True)])
    parts = np.split(game.worth(sources, coalitions), ends[:-1])
    return [
        part.reshape(len(rows), count, len(game.prediction))
        for part, rows, count in zip(parts, batch, counts, strict=True)
    ]


def _value_in_pieces(game: Game, row: Ints, count: int) -> Floats:
    """For a row that fills more than a batch, and so has one to itself."""
    pieces = (
        _coalitions(game.differs[row], start, min(start + game.batch_rows, count))
        for start in range(0, count, game.batch_rows)
    )
    return np.concatenate([game.worth(np.repeat(row, len(piece)), piece) for piece in pieces])[None]


def _coalitions(differs: Bools, start: int, stop: int) -> Bools:
    """A stretch of each row's coalitions, counted from the first that is not empty."""
    numbers = np.arange(start + 1, stop + 1, dtype="<u4").view(np.uint8).reshape(-1, 4)
    bits = np.unpackbits(numbers, axis=1, bitorder="little").view(bool)
    # Players that agree read the last bit, which is never set.
    places = np.where(differs, differs.cumsum(axis=1) - 1, 31)
    return np.concatenate([bits[:, row] for row in places])
