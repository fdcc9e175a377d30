"""The compiled walk down a tree with the instance and many background rows together.

The walk forks only where a row parts from the instance: on one side the split's player is held at
the instance's value, on the other at the row's. Each leaf is so reached with some players inside
the coalition and some outside it. Arrays by row have the instance at 0.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from reportgen.arrays import Bools, Floats, Ints

Nodes = NDArray[np.void]
Function = TypeVar("Function", bound=Callable[..., Any])

# A leaf has `left` below 0. A split on categories has `levels` above 0: its flags, one for each code and
# a last for all other codes, begin at `first_level`. Any other split sends values up to `threshold` left.
NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("left", "i4"),
        ("right", "i4"),
        ("column", "i4"),
        ("first_level", "i4"),
        ("levels", "i4"),
        ("missing_left", "?"),
    ],
    align=True,
)

# What the walk writes.
SHARES = 0  # players × rows: Shapley values of the sum of leaves
TERMS = 1  # 1 × the rows' tables of 2^k, end to end: terms whose subset sums value the coalitions
SURVEY = 2  # (players + 2) × rows: 1 where a player can matter; the least and greatest possible sums

_VISIT, _SWITCH, _RELEASE = range(3)
_ROUNDING = 8 * float(np.finfo(np.float64).eps)


def _compiled(function: Function) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, nogil=True)(function))
    except RuntimeError:  # numba found no folder that it may write to
        return cast(Function, numba.njit(nogil=True)(function))


@_compiled
def _is_below(value: float, threshold: float, missing_left: bool) -> Any:
    return (value <= threshold) | (missing_left & (value != value))


@_compiled
def _goes_left(node: Any, left_levels: Bools, value: float) -> Any:
    if node.levels == 0 or np.isnan(value):
        return _is_below(value, node.threshold, node.missing_left)
    return left_levels[node.first_level + (int(value) if -1 < value < node.levels else node.levels)]


@_compiled
def descend(nodes: Nodes, left_levels: Bools, columns: Floats, starts: Ints, steps: int) -> Ints:
    """Where each row stands at most `steps` below each of its nodes in `starts`: trees × rows."""
    ends = starts.copy()
    for tree in range(ends.shape[0]):
        for row in range(ends.shape[1]):
            for _ in range(steps):
                node = nodes[ends[tree, row]]
                if node.left < 0:
                    break
                left = _goes_left(node, left_levels, columns[node.column, row])
                ends[tree, row] = node.left if left else node.right
    return ends


@_compiled
def _span(first: int, last: int) -> range:
    """Unsigned, which spares every look-up a test for a negative index."""
    return range(np.uintp(first), np.uintp(last))


@_compiled
def _put_off(pending: Ints, waiting: int, work: tuple[Any, ...]) -> int:
    for field in range(len(work)):
        pending[waiting, field] = work[field]
    return waiting + 1


@_compiled
def _is_odd(bits: int) -> int:
    """Whether an odd number of the lowest 32 bits is set."""
    bits ^= bits >> 16
    bits ^= bits >> 8
    bits ^= bits >> 4
    return 0x6996 >> (bits & 15) & 1


@_compiled
def _sum_eights(table: Floats) -> None:
    """The three lowest bits in one pass, since their runs are too short for a loop."""
    for cells in table.reshape(-1, 8):
        for bit in (1, 2, 4):
            for cell in range(8):
                if cell & bit:
                    cells[cell] += cells[cell ^ bit]


@_compiled
def sum_subsets(tables: Floats, bounds: Ints) -> None:
    """Each cell of each table of 2^k becomes the sum of the cells whose bits are among its own."""
    for row in range(len(bounds) - 1):
        bit = 1
        if bounds[row + 1] - bounds[row] >= 8:
            _sum_eights(tables[bounds[row] : bounds[row + 1]])
            bit = 8
        while bit < bounds[row + 1] - bounds[row]:
            for start in range(bounds[row], bounds[row + 1], 2 * bit):
                without, holding = tables[start : start + bit], tables[start + bit : start + 2 * bit]
                for cell in range(bit):
                    holding[cell] += without[cell]
            bit *= 2


@_compiled
def walk(
    mode: int,
    nodes: Nodes,
    left_levels: Bools,
    roots: Ints,
    leaves: Floats,
    depth: int,
    columns: Floats,  # columns × rows
    owners: Ints,  # each column's player
    marks: Ints,  # players × rows: 0 where the player is out of play; else 1, or for TERMS its bit
    offsets: Ints,  # by row: for TERMS, where its table begins; else 0
    weights: Floats,  # for SHARES, by the numbers outside and inside: a leaf's share to each side
    out: Floats,
) -> None:
    players, count = marks.shape
    free = marks != 0  # in play, and not held at the instance
    outside = np.zeros(players, np.bool_)  # held at the row: the same for all rows that reach a node
    outsiders = 0
    inside_marks, outside_marks, subsets = offsets.copy(), np.zeros(count, np.intp), np.zeros(count, np.intp)
    # For SHARES, running sums over leaves: what they give to each player inside, what they take from
    # each player outside, and their sizes. A fork's player gets the change over each of its sides.
    gains, losses, sizes = np.zeros(count), np.zeros(count), np.zeros(count)
    least, greatest = np.full(count, np.inf), np.full(count, -np.inf)
    # Lists of rows, one above another, and the work put off. Neither outgrows the depth.
    lists = np.empty((depth + 2) * count, np.uint32)
    pending = np.empty((depth + 2, 6), np.intp)
    for place in _span(0, count):
        lists[place] = place

    for root in roots:
        waiting = _put_off(pending, 0, (_VISIT, root, 1, count, 0, count))
        while waiting:
            waiting -= 1
            step, at, first, last, forked, top = pending[waiting]
            if step != _VISIT:
                node = nodes[at]
                player = np.uintp(owners[node.column])
                if step == _RELEASE:
                    for place in _span(forked, top):
                        row = lists[place]
                        free[player, row] = True
                        inside_marks[row] -= 1 if mode == SHARES else marks[player, row]
                        if mode == SHARES:
                            out[player, row] += gains[row]
                    continue
                outside[player] = False
                outsiders -= 1
                for place in _span(forked, top):
                    row = lists[place]
                    free[player, row] = False
                    inside_marks[row] += 1 if mode == SHARES else marks[player, row]
                    if mode == SHARES:
                        out[player, row] -= gains[row] + losses[row]
                    else:
                        outside_marks[row] -= marks[player, row]
                waiting = _put_off(pending, waiting, (_RELEASE, at, first, last, forked, top))
                at = node.left if _goes_left(node, left_levels, columns[node.column, 0]) else node.right

            while nodes[at].left >= 0:
                node = nodes[at]
                column, player = np.uintp(node.column), np.uintp(owners[node.column])
                # Read once: the loops below are most of the time, and have no branch that depends on the row.
                plain, threshold, missing_left = node.levels == 0, node.threshold, node.missing_left
                if outside[player]:
                    # Each row goes its own way: those going left to the front, the rest to the back.
                    middle, end = top, top + last - first
                    back = end - 1
                    for place in _span(first, last):
                        row = lists[place]
                        value = columns[column, row]
                        left = (
                            _is_below(value, threshold, missing_left) if plain else _goes_left(node, left_levels, value)
                        )
                        lists[np.uintp(middle)] = lists[np.uintp(back)] = row
                        middle, back = middle + left, back - (not left)
                    if top < middle < end:
                        waiting = _put_off(pending, waiting, (_VISIT, np.intp(node.right), middle, end, 0, end))
                    at, first, last = (node.left, top, middle) if middle > top else (node.right, top, end)
                    top = end
                    continue
                left = _goes_left(node, left_levels, columns[node.column, 0])
                end = top
                for place in _span(first, last):
                    row = lists[np.uintp(end)] = lists[place]
                    value = columns[column, row]
                    goes = _is_below(value, threshold, missing_left) if plain else _goes_left(node, left_levels, value)
                    end += (goes != left) & free[player, row]
                if end == top:
                    at = node.left if left else node.right
                    continue
                for place in _span(top, end):
                    row = lists[place]
                    if mode == SHARES:
                        out[player, row] += losses[row]
                    else:
                        outside_marks[row] += marks[player, row]
                        if mode == SURVEY:
                            out[player, row] = 1
                outside[player] = True
                outsiders += 1
                waiting = _put_off(pending, waiting, (_SWITCH, at, first, last, top, end))
                at, first, last, top = node.right if left else node.left, top, end, end

            leaf = leaves[at]
            if mode == SHARES:
                for place in _span(first, last):
                    row = lists[place]
                    insiders = np.uintp(inside_marks[row])
                    gains[row] += leaf * weights[outsiders, insiders, 0]
                    losses[row] += leaf * weights[outsiders, insiders, 1]
                    sizes[row] += abs(leaf)
            elif mode == TERMS:
                # Inclusion and exclusion over the players outside: after subset sums, the leaf is
                # in just the coalitions that reach it.
                for subset in range(1 << outsiders):
                    term = -leaf if _is_odd(subset) else leaf
                    for place in _span(first, last):
                        row = lists[place]
                        out[0, np.uintp(inside_marks[row] + subsets[row])] += term
                        subsets[row] = (subsets[row] - outside_marks[row]) & outside_marks[row]
            else:
                for place in _span(first, last):
                    row = lists[place]
                    least[row], greatest[row] = min(least[row], leaf), max(greatest[row], leaf)

        if mode == SURVEY:
            for place in _span(1, count):
                out[players, place] += least[place]
                out[players + 1, place] += greatest[place]
                least[place], greatest[place] = np.inf, -np.inf

    if mode == SHARES:
        # Equal leaves on both sides of a fork cancel only to within rounding.
        for shares in out:
            for place in _span(0, count):
                if abs(shares[place]) <= _ROUNDING * sizes[place]:
                    shares[place] = 0
