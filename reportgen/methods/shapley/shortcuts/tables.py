"""Shapley values from tables of every coalition's worth, in a few passes however many players there are.

The plain exact engine takes a pass for each player, to keep its zeros exact; here that would be most of the time.
"""

from functools import lru_cache

import numpy as np

from reportgen.arrays import Bools, Floats
from reportgen.methods.shapley.exact import weights_by_members

_ROUNDING = 64 * float(np.finfo(np.float64).eps)


def from_tables(worths: Floats, in_play: Bools) -> Floats:
    """Rows × players × outputs, from outputs × the rows' tables, smallest first. The tables are overwritten."""
    values = np.zeros((*in_play.shape, len(worths)))
    sizes, start = in_play.sum(axis=1), 0
    for size, count in zip(*np.unique(sizes, return_counts=True), strict=True):
        for output, tables in enumerate(worths[:, start : start + (count << size)] if size else ()):
            values[:, :, output][in_play & (sizes == size)[:, None]] = _shares(tables.reshape(count, -1)).ravel()
        start += count << size
    return values


def _shares(tables: Floats) -> Floats:
    """Rows × k from rows × 2^k. Every player loses the same sum over all coalitions, and gains from its own."""
    size = tables.shape[1].bit_length() - 1
    outside, both, low_bits, high_bits = _weights(size)
    empty = tables[:, :1].copy()
    tables -= empty
    lost = tables @ outside
    tables *= both
    grid = tables.reshape(len(tables), len(high_bits), len(low_bits))
    by_low, by_high = np.ones(len(high_bits)) @ grid, grid @ np.ones(len(low_bits))
    found = np.hstack([by_low @ low_bits, by_high @ high_bits]) - lost[:, None]
    # Terms that cancel leave rounding error, where the model itself would give no difference.
    scale = np.abs(empty) + np.abs(by_low).sum(axis=1, keepdims=True) + np.abs(found).sum(axis=1, keepdims=True)
    shares: Floats = np.where(np.abs(found) < _ROUNDING * scale, 0, found)
    return shares


@lru_cache(maxsize=32)
def _weights(size: int) -> tuple[Floats, Floats, Floats, Floats]:
    """By coalition: its weight for a player outside, and that plus its weight for one inside. Then who is inside."""
    joining, members = weights_by_members(size), np.bitwise_count(np.arange(2**size))
    outside, inside = np.append(joining, 0)[members], np.append(0, joining)[members]
    low, high = (np.arange(2**bits)[:, None] >> np.arange(bits) & 1 for bits in (size // 2, size - size // 2))
    return outside, outside + inside, low.astype(np.float64), high.astype(np.float64)
