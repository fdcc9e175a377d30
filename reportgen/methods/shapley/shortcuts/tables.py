"""Shapley values from tables of every coalition's worth, in a few passes however many players there are.

The exact engine takes a pass for each player, to keep its zeros exact; here that would be most of the time.
"""

from functools import lru_cache

import numpy as np

from reportgen.arrays import Bools, Floats
from reportgen.methods.shapley.exact import shapley_weights

_ROUNDING = 64 * float(np.finfo(np.float64).eps)


def values_from_tables(worths: Floats, in_play: Bools) -> Floats:
    """Rows × players × outputs, from outputs × the rows' tables end to end, smallest first. Overwrites `worths`."""
    values = np.zeros((*in_play.shape, len(worths)))
    sizes = in_play.sum(axis=1)
    start = 0
    for size, row_count in zip(*np.unique(sizes, return_counts=True), strict=True):
        stop = start + row_count * 2**size
        if size:
            cells = in_play & (sizes == size)[:, None]
            for output, tables in enumerate(worths[:, start:stop]):
                values[:, :, output][cells] = _shapley_values(tables.reshape(row_count, -1)).ravel()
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


def _shapley_values(tables: Floats) -> Floats:
    """Rows × k from rows × 2^k.

    With w(s) the weight of joining s others, φ_j = Σ_{S ∋ j} (w(|S| − 1) + w(|S|)) v(S) − Σ_S w(|S|) v(S).
    The last sum is the same for all players. For the first, the table is summed over the high half of the bits,
    which serves every player in the low half, and the other way round.
    """
    size = tables.shape[1].bit_length() - 1
    common_weights, member_weights = _coalition_weights(size)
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
def _coalition_weights(size: int) -> tuple[Floats, Floats]:
    """w(|S|) and w(|S| − 1) + w(|S|), for each of the 2^size coalitions."""
    weights = shapley_weights(size)
    member_counts = np.bitwise_count(np.arange(2**size))
    outside = np.append(weights, 0)[member_counts]
    inside = np.append(0, weights)[member_counts]
    return outside, outside + inside


@lru_cache(maxsize=32)
def _members(size: int) -> Floats:
    """2^size × size: 1 where the coalition holds the player."""
    bits = (np.arange(2**size)[:, None] >> np.arange(size)) & 1
    return bits.astype(np.float64)
