"""The compiled walk down a tree with the instance and many background rows together.

The walk forks only where a row parts from the instance: on one side the split's player is held at
the instance's value, on the other at the row's. Each leaf is so reached with some players inside
the coalition and some outside it. Arrays by row have the instance at 0.
"""

from typing import Any

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.shortcuts.compiled import compiled, goes_left, is_below, span
from reportgen.models.structure.margins import Nodes

# What the walk writes.
VALUES = 0  # players × rows: Shapley values of the sum of leaves
TERMS = 1  # 1 × the rows' tables of 2^k, end to end: terms whose subset sums value the coalitions
BOUNDS = 2  # (players + 2) × rows: 1 where a player can matter; the lowest and highest possible sums

# The steps on the stack. A fork first takes the rows' side, with its player outside the coalition.
_VISIT = 0  # go down from a node with a list of rows
_SWITCH = 1  # back at a fork: take the instance's side, with the player inside
_RELEASE = 2  # back at a fork again: both sides are done, and the player is free
_ROUNDING = 8 * float(np.finfo(np.float64).eps)


@compiled
def descend(nodes: Nodes, left_levels: Bools, columns: Floats, starts: Ints, steps: int) -> Ints:
    """Where each row stands at most `steps` below each of its nodes in `starts`: trees × rows."""
    ends = starts.copy()
    for tree in range(ends.shape[0]):
        for row in range(ends.shape[1]):
            for _ in range(steps):
                node = nodes[ends[tree, row]]
                if node.left < 0:
                    break
                left = goes_left(node, left_levels, columns[node.column, row])
                ends[tree, row] = node.left if left else node.right
    return ends


@compiled
def _push(stack: Ints, stack_size: int, work: tuple[Any, ...]) -> int:
    for field in range(len(work)):
        stack[stack_size, field] = work[field]
    return stack_size + 1


@compiled
def _has_odd_parity(bits: int) -> int:
    """Whether an odd number of the lowest 32 bits is set."""
    bits ^= bits >> 16
    bits ^= bits >> 8
    bits ^= bits >> 4
    return (0x6996 >> (bits & 15)) & 1  # bit i of the constant is the parity of i


@compiled
def _sum_eights(table: Floats) -> None:
    """The three lowest bits in one pass, since their runs are too short for a loop."""
    for cells in table.reshape(-1, 8):
        for bit in (1, 2, 4):
            for cell in range(8):
                if cell & bit:
                    cells[cell] += cells[cell ^ bit]


@compiled
def sum_subsets(tables: Floats, edges: Ints) -> None:
    """Each cell of each table of 2^k becomes the sum of the cells whose bits are among its own."""
    for row in range(len(edges) - 1):
        bit = 1
        if edges[row + 1] - edges[row] >= 8:
            _sum_eights(tables[edges[row] : edges[row + 1]])
            bit = 8
        while bit < edges[row + 1] - edges[row]:
            for start in range(edges[row], edges[row + 1], 2 * bit):
                without, holding = tables[start : start + bit], tables[start + bit : start + 2 * bit]
                for cell in range(bit):
                    holding[cell] += without[cell]
            bit *= 2


@compiled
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
    weights: Floats,  # for VALUES, by the numbers outside and inside: a leaf's share to each side
    out: Floats,
) -> None:
    """Adds what `mode` names to `out`, depth first over the trees at `roots`.

    The rows at a node are `row_lists[first:last]`. Those that parted from the instance at a fork are
    `row_lists[forked:top]`, and the space from `top` on is free.
    """
    players, count = marks.shape
    free = marks != 0  # in play, and not held at the instance
    outside = np.zeros(players, np.bool_)  # held at the row: the same for all rows that reach a node
    outsiders = 0
    inside_marks, outside_marks, subsets = offsets.copy(), np.zeros(count, np.intp), np.zeros(count, np.intp)
    # For VALUES, running sums over leaves: what they give to each player inside, what they take from
    # each player outside, and their sizes. A fork's player gets the change over each of its sides.
    gains, losses, sizes = np.zeros(count), np.zeros(count), np.zeros(count)
    lowest, highest = np.full(count, np.inf), np.full(count, -np.inf)
    # Lists of rows, one above another, and the steps still to take. Neither outgrows the depth.
    row_lists = np.empty((depth + 2) * count, np.uint32)
    stack = np.empty((depth + 2, 6), np.intp)
    for slot in span(0, count):
        row_lists[slot] = slot

    for root in roots:
        stack_size = _push(stack, 0, (_VISIT, root, 1, count, 0, count))
        while stack_size:
            stack_size -= 1
            step, node_index, first, last, forked, top = stack[stack_size]
            if step != _VISIT:
                node = nodes[node_index]
                player = np.uintp(owners[node.column])
                if step == _RELEASE:
                    for slot in span(forked, top):
                        row = row_lists[slot]
                        free[player, row] = True
                        inside_marks[row] -= 1 if mode == VALUES else marks[player, row]
                        if mode == VALUES:
                            out[player, row] += gains[row]
                    continue
                outside[player] = False
                outsiders -= 1
                for slot in span(forked, top):
                    row = row_lists[slot]
                    free[player, row] = False
                    inside_marks[row] += 1 if mode == VALUES else marks[player, row]
                    if mode == VALUES:
                        out[player, row] -= gains[row] + losses[row]
                    else:
                        outside_marks[row] -= marks[player, row]
                stack_size = _push(stack, stack_size, (_RELEASE, node_index, first, last, forked, top))
                node_index = node.left if goes_left(node, left_levels, columns[node.column, 0]) else node.right

            while nodes[node_index].left >= 0:
                node = nodes[node_index]
                column, player = np.uintp(node.column), np.uintp(owners[node.column])
                # Read once: the loops below are most of the time, and have no branch that depends on the row.
                is_numeric, threshold, missing_left = node.levels == 0, node.threshold, node.missing_left
                if outside[player]:
                    # Each row goes its own way: those going left to the front, the rest to the back.
                    middle, end = top, top + last - first
                    back = end - 1
                    for slot in span(first, last):
                        row = row_lists[slot]
                        value = columns[column, row]
                        left = (
                            is_below(value, threshold, missing_left)
                            if is_numeric
                            else goes_left(node, left_levels, value)
                        )
                        row_lists[np.uintp(middle)] = row_lists[np.uintp(back)] = row
                        middle += left  # written at both ends and kept at one, which spares a branch
                        back -= not left
                    if top < middle < end:
                        stack_size = _push(stack, stack_size, (_VISIT, np.intp(node.right), middle, end, 0, end))
                    if middle > top:
                        node_index, first, last = node.left, top, middle
                    else:
                        node_index, first, last = node.right, top, end
                    top = end
                    continue
                left = goes_left(node, left_levels, columns[node.column, 0])
                # List the rows that part from the instance here.
                end = top
                for slot in span(first, last):
                    row = row_lists[np.uintp(end)] = row_lists[slot]
                    value = columns[column, row]
                    row_left = (
                        is_below(value, threshold, missing_left) if is_numeric else goes_left(node, left_levels, value)
                    )
                    end += (row_left != left) & free[player, row]
                if end == top:
                    node_index = node.left if left else node.right
                    continue
                for slot in span(top, end):
                    row = row_lists[slot]
                    if mode == VALUES:
                        out[player, row] += losses[row]
                    else:
                        outside_marks[row] += marks[player, row]
                        if mode == BOUNDS:
                            out[player, row] = 1
                outside[player] = True
                outsiders += 1
                stack_size = _push(stack, stack_size, (_SWITCH, node_index, first, last, top, end))
                node_index = node.right if left else node.left
                first, last, top = top, end, end

            leaf = leaves[node_index]
            if mode == VALUES:
                for slot in span(first, last):
                    row = row_lists[slot]
                    insiders = np.uintp(inside_marks[row])
                    gains[row] += leaf * weights[outsiders, insiders, 0]
                    losses[row] += leaf * weights[outsiders, insiders, 1]
                    sizes[row] += abs(leaf)
            elif mode == TERMS:
                # Inclusion and exclusion over the players outside: after subset sums, the leaf is
                # in just the coalitions that reach it.
                for subset in range(1 << outsiders):
                    term = -leaf if _has_odd_parity(subset) else leaf
                    for slot in span(first, last):
                        row = row_lists[slot]
                        out[0, np.uintp(inside_marks[row] + subsets[row])] += term
                        # The next subset of the players outside.
                        subsets[row] = (subsets[row] - outside_marks[row]) & outside_marks[row]
            else:
                for slot in span(first, last):
                    row = row_lists[slot]
                    lowest[row], highest[row] = min(lowest[row], leaf), max(highest[row], leaf)

        if mode == BOUNDS:
            for slot in span(1, count):
                out[players, slot] += lowest[slot]
                out[players + 1, slot] += highest[slot]
                lowest[slot], highest[slot] = np.inf, -np.inf

    if mode == VALUES:
        # Equal leaves on both sides of a fork cancel only to within rounding.
        for player_values in out:
            for slot in span(0, count):
                if abs(player_values[slot]) <= _ROUNDING * sizes[slot]:
                    player_values[slot] = 0
