"""The compiled walk that gives a sum of leaves at every step of many orderings.

One walk with the instance and a background row comes to each leaf that a mix of the two can reach, with the players
that must be inside the coalition and those that must be outside. Along an ordering the leaf counts from the step at
which the last of the first kind joins, until the first of the second kind does. All orderings share the walk.
"""

from typing import Any

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.shortcuts.compiled import compiled, goes_left, span
from reportgen.models.structure.margins import Nodes

_INSIDE, _OUTSIDE, _FREE = 0, 1, 2


@compiled
def add_changes(
    nodes: Nodes,
    left_levels: Bools,
    roots: Ints,
    leaves: Floats,
    depth: int,
    cells: Floats,  # rows × columns
    owners: Ints,  # each column's player
    instances: Ints,  # by ordering: its instance's row of `cells`
    others: Ints,  # and its background row's; orderings of the same two rows stand together
    ranks: Any,  # orderings × players
    out: Floats,  # orderings × 2 × (players + 2)
) -> None:
    """Adds the changes in the sum from step to step: for the players that have joined, and for all the others."""
    orderings, players = ranks.shape
    first = 0
    while first < orderings:
        last = first + 1
        while last < orderings and instances[last] == instances[first] and others[last] == others[first]:
            last += 1
        joins = np.empty((players, last - first), np.uint16)
        for ordering in range(first, last):
            for player in range(players):
                joins[player, ordering - first] = ranks[ordering, player] + 1
        instance, background_row = cells[instances[first]], cells[others[first]]
        _add_row(nodes, left_levels, roots, leaves, depth, instance, background_row, owners, joins, out[first:last])
        first = last


@compiled
def _add_row(
    nodes: Nodes,
    left_levels: Bools,
    roots: Ints,
    leaves: Floats,
    depth: int,
    instance: Floats,
    background_row: Floats,
    owners: Ints,
    joins: Any,  # players × orderings: the step at which each joins
    out: Floats,
) -> None:
    players, orderings = joins.shape
    sides = np.full(players, _FREE, np.uint8)
    held = np.empty(depth + 1, np.intp)  # the player of each fork above
    # By side and by the number of players held on it: the earliest and the latest step at which one of them joins.
    earliest, latest = np.empty((2, depth + 1, orderings), np.uint16), np.empty((2, depth + 1, orderings), np.uint16)
    earliest[:, 0], latest[:, 0] = players + 1, 0
    counts = np.zeros(2, np.intp)
    stack = np.empty((depth + 2, 4), np.intp)  # a fork's branch: its node, the forks above, its player and its side

    for root in roots:
        index, forks, stack_size = root, 0, 0
        while True:
            node = nodes[np.uintp(index)]
            if node.left >= 0:
                column = np.uintp(node.column)
                player = owners[column]
                instance_child = node.left if goes_left(node, left_levels, instance[column]) else node.right
                row_child = node.left if goes_left(node, left_levels, background_row[column]) else node.right
                side = sides[np.uintp(player)]
                if side != _FREE or instance_child == row_child:
                    index = row_child if side == _OUTSIDE else instance_child
                    continue
                for child, child_side in ((instance_child, _INSIDE), (row_child, _OUTSIDE)):
                    stack[stack_size, 0], stack[stack_size, 1] = child, forks
                    stack[stack_size, 2], stack[stack_size, 3] = player, child_side
                    stack_size += 1
            else:
                leaf, inside, outside = leaves[index], np.uintp(counts[_INSIDE]), np.uintp(counts[_OUTSIDE])
                for ordering in span(0, orderings):
                    start, stop = latest[_INSIDE, inside, ordering], earliest[_OUTSIDE, outside, ordering]
                    value = leaf * (start < stop)
                    out[ordering, 0, start] += value
                    out[ordering, 0, stop] -= value
                    start, stop = latest[_OUTSIDE, outside, ordering], earliest[_INSIDE, inside, ordering]
                    value = leaf * (start < stop)
                    out[ordering, 1, start] += value
                    out[ordering, 1, stop] -= value

            # Take the next branch, having freed the players of the forks that are done.
            forks_above = stack[stack_size - 1, 1] if stack_size else 0
            while forks > forks_above:
                forks -= 1
                counts[sides[held[forks]]] -= 1
                sides[held[forks]] = _FREE
            if not stack_size:
                break
            stack_size -= 1
            index, player, new_side = (
                stack[stack_size, 0],
                np.uintp(stack[stack_size, 2]),
                np.uintp(stack[stack_size, 3]),
            )
            before, after = np.uintp(counts[new_side]), np.uintp(counts[new_side] + 1)
            for ordering in span(0, orderings):
                earliest[new_side, after, ordering] = min(earliest[new_side, before, ordering], joins[player, ordering])
                latest[new_side, after, ordering] = max(latest[new_side, before, ordering], joins[player, ordering])
            sides[player], held[forks] = new_side, player
            counts[new_side] += 1
            forks += 1
