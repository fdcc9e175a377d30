"""Exact Shapley values, by valuing every coalition of the k players in play.

φ_j = Σ over S without j of w(|S|) (v(S with j) − v(S)), where w(s) = s! (k − s − 1)! / k!   (Shapley, 1953)

A row's table holds the worths of its 2^k coalitions. Bit j of a position in it is set for the j-th player in play.
"""

from collections.abc import Callable
from functools import lru_cache
from math import comb

import numpy as np

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.game import ValueFunction, numbered_batches

_ROUNDING = 64 * float(np.finfo(np.float64).eps)


def cost(in_play: Bools) -> int:
    """The coalitions to value, beyond the empty and the full ones."""
    rows_by_size = np.bincount(in_play.sum(axis=1)).tolist()
    return sum(rows * max(2**size - 2, 0) for size, rows in enumerate(rows_by_size))


def solve(game: ValueFunction) -> Floats:
    """Each row's Shapley values: rows × players × outputs."""
    values = np.zeros((*game.in_play.shape, len(game.full)))
    for rows in runs(np.flatnonzero(game.in_play.any(axis=1)), game.in_play, game.batch_rows):
        in_play = game.in_play[rows]
        edges, bits = table_edges(in_play), player_bits(in_play)
        worths = np.empty((len(game.full), edges[-1]))
        worths[:, edges[:-1]], worths[:, edges[1:] - 1] = game.empty[rows].T, game.full[:, None]
        # The cells between each table's first and last.
        tables = np.repeat(np.arange(len(rows)), np.diff(edges) - 2)
        for batch in numbered_batches(len(tables), game.batch_rows):
            table = tables[batch]
            cells = batch + 2 * table + 1
            worths[:, cells] = game.worth(rows[table], coalitions_at(cells, table, edges, bits)).T
        values[rows] = values_from_tables(worths, in_play, _by_differences)
    return values


def runs(rows: Ints, in_play: Bools, cells: int) -> list[Ints]:
    """These rows of `in_play`, smallest table first, in runs whose tables have about this many cells."""
    sizes = in_play[rows].sum(axis=1)
    order = np.argsort(sizes, kind="stable")
    run_numbers = np.cumsum(1 << sizes[order]) // cells
    return np.split(rows[order], np.flatnonzero(np.diff(run_numbers)) + 1) if len(rows) else []


def table_edges(in_play: Bools) -> Ints:
    """Where each row's table begins when they are laid end to end, and where the last one ends."""
    return np.append(0, np.cumsum(1 << in_play.sum(axis=1)))


def player_bits(in_play: Bools) -> Ints:
    """Rows × players: each player's bit in the row's table, or 0."""
    return np.where(in_play, 1 << (in_play.cumsum(axis=1) - in_play), 0).astype(np.int32)


def coalitions_at(cells: Ints, tables: Ints, edges: Ints, bits: Ints) -> Bools:
    """n × players, for n ascending positions in the tables laid end to end, and the table that each lies in."""
    members = np.repeat(bits.T, np.bincount(tables, minlength=len(bits)), axis=1)
    members &= (cells - edges[tables]).astype(np.int32)
    return (members > 0).T


def values_from_tables(worths: Floats, in_play: Bools, method: Callable[[Floats, int], Floats]) -> Floats:
    """Rows × players × outputs, from outputs × the rows' tables end to end, smallest first. It may overwrite them.

    `method` turns outputs × rows × 2^k, and k, into outputs × rows × k.
    """
    values = np.zeros((*in_play.shape, len(worths)))
    sizes, edges = in_play.sum(axis=1), table_edges(in_play)
    for size in np.unique(sizes[sizes > 0]).tolist():
        first, last = np.searchsorted(sizes, [size, size + 1])
        tables = worths[:, edges[first] : edges[last]].reshape(len(worths), last - first, -1)
        values[first:last][in_play[first:last]] = method(tables, size).reshape(len(worths), -1).T
    return values


def _by_differences(tables: Floats, size: int) -> Floats:
    """A pass for each player, which is little beside the model's calls. One that never matters gets exactly zero."""
    # With the rows last, even the halves of the lowest bit are long runs of memory.
    by_coalition = np.ascontiguousarray(tables.reshape(-1, 2**size).T)
    gains = np.empty((2 ** (size - 1), by_coalition.shape[1]))
    values = np.empty((by_coalition.shape[1], size))
    weights, _ = _weights(size)
    for player in range(size):
        halves = by_coalition.reshape(2 ** (size - player - 1), 2, -1)  # the middle axis is the player's bit
        np.subtract(halves[:, 1], halves[:, 0], out=gains.reshape(len(halves), -1))
        values[:, player] = np.einsum("cr,c->r", gains, weights[: len(gains)])
    return values.reshape(len(tables), -1, size)


def in_few_passes(tables: Floats, size: int) -> Floats:
    """However many players there are, as φ_j = Σ_{S ∋ j} (w(|S| − 1) + w(|S|)) v(S) − Σ_S w(|S|) v(S).

    The last sum is the same for all players. For the first, the table is summed over the high half of the bits,
    which serves every player in the low half, and the other way round.
    """
    common_weights, member_weights = _weights(size)
    low_members, high_members = _members(size // 2), _members(size - size // 2)
    empty = tables[..., :1].copy()
    tables -= empty
    common = tables @ common_weights
    tables *= member_weights
    grid = tables.reshape(len(tables), -1, len(high_members), len(low_members))
    by_low_bits = np.ones(len(high_members)) @ grid
    by_high_bits = grid @ np.ones(len(low_members))
    values = np.concatenate([by_low_bits @ low_members, by_high_bits @ high_members], axis=2) - common[..., None]
    # Terms that cancel leave rounding error, where the model itself would give no difference.
    magnitude = np.abs(empty) + np.abs(by_low_bits).sum(axis=2, keepdims=True)
    magnitude += np.abs(values).sum(axis=2, keepdims=True)
    return np.where(np.abs(values) < _ROUNDING * magnitude, 0, values)


@lru_cache(maxsize=32)
def _weights(size: int) -> tuple[Floats, Floats]:
    """w(|S|) and w(|S| − 1) + w(|S|), for each of the 2^size coalitions."""
    weights = [1 / (size * comb(size - 1, members)) for members in range(size)]
    member_counts = np.bitwise_count(np.arange(2**size))
    outside, inside = np.append(weights, 0)[member_counts], np.append(0, weights)[member_counts]
    return outside, outside + inside


@lru_cache(maxsize=32)
def _members(size: int) -> Floats:
    """2^size × size: 1 where the coalition holds the player."""
    return np.asarray((np.arange(2**size)[:, None] >> np.arange(size)) & 1, dtype=np.float64)
