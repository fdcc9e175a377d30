"""The compiled passes that count rows' patterns at each leaf, and turn the counts into Shapley values.

On the path to a leaf each distinct player has a bit. A row's pattern sets the bits of the players whose splits it
fails. An instance and a reference row reach the leaf together when their patterns share no bit: the players in the
reference row's must then be inside the coalition, and those in the instance's outside it.

A key is a leaf's node number and a pattern in one integer, so that sorted keys are grouped by leaf.
"""

from typing import Any

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.shortcuts.compiled import compiled, goes_left, is_below, span
from reportgen.models.structure.margins import Nodes

MAX_BITS = 32
MAX_ROWS = 2**15  # in one call
_PATTERN = 2**MAX_BITS - 1  # its part of a key
_HASH_BITS = 16  # the table is never more than half full
_GOLDEN_RATIO = 2654435769  # times 2^32, for Knuth's multiplicative hash


@compiled
def lay_out(nodes: Nodes, roots: Ints, owners: Ints) -> tuple[Ints, Ints, Ints]:
    """By node: its player's bit; the number of bits above it; and the nearest node above that brought a new bit."""
    bits, widths = np.zeros(len(nodes), np.intp), np.zeros(len(nodes), np.intp)
    newest = np.full(len(nodes), -1, np.intp)
    stack = np.empty(len(nodes), np.intp)
    for root in roots:
        stack[0], stack_size = root, 1
        while stack_size:
            stack_size -= 1
            index = stack[stack_size]
            node = nodes[index]
            if node.left < 0:
                continue
            above = newest[index]
            while above >= 0 and owners[nodes[above].column] != owners[node.column]:
                above = newest[above]
            is_new = above < 0
            bits[index] = widths[index] if is_new else bits[above]
            for child in (node.left, node.right):
                widths[child] = widths[index] + is_new
                newest[child] = index if is_new else newest[index]
                stack[stack_size] = child
                stack_size += 1
    return bits, widths, newest


@compiled
def _split(node: Any, left_levels: Bools, values: Floats, bit: int, patterns: Any, left_patterns: Any) -> None:
    """The node's `patterns` become its right child's, and `left_patterns` its left child's."""
    flag, threshold, missing_left = np.uint32(1 << bit), node.threshold, node.missing_left
    if node.levels == 0:
        for row in span(0, len(patterns)):
            fails_right = np.uint32(is_below(values[row], threshold, missing_left)) * flag
            left_patterns[row] = patterns[row] | (flag ^ fails_right)
            patterns[row] |= fails_right
    else:
        for row in span(0, len(patterns)):
            fails_right = np.uint32(goes_left(node, left_levels, values[row])) * flag
            left_patterns[row] = patterns[row] | (flag ^ fails_right)
            patterns[row] |= fails_right


@compiled
def _number(patterns: Any, width: int, hash_table: Any, distinct: Ints) -> int:
    """Replaces each pattern by its position in `distinct`, and gives how many positions there are.

    Where there are fewer possible patterns than rows, all are listed, and each is its own position.
    """
    if 1 << width <= len(patterns):
        for position in range(1 << width):
            distinct[position] = position
        return 1 << width
    count, last_slot = 0, len(hash_table) - 1
    for row in span(0, len(patterns)):
        pattern: Any = np.intp(patterns[row])
        slot = _slot(pattern)
        while hash_table[slot] >= 0 and distinct[np.uintp(hash_table[slot])] != pattern:
            slot = np.uintp((np.intp(slot) + 1) & last_slot)
        if hash_table[slot] < 0:
            hash_table[slot], distinct[count] = count, pattern
            count += 1
        patterns[row] = hash_table[slot]
    for position in range(count):
        slot = _slot(distinct[position])
        while hash_table[slot] != position:
            slot = np.uintp((np.intp(slot) + 1) & last_slot)
        hash_table[slot] = -1
    return count


@compiled
def _slot(pattern: Any) -> Any:
    return np.uintp(((pattern * _GOLDEN_RATIO) & _PATTERN) >> (MAX_BITS - _HASH_BITS))


@compiled
def count_patterns(
    nodes: Nodes,
    left_levels: Bools,
    roots: Ints,
    depth: int,
    bits: Ints,
    widths: Ints,
    columns: Floats,  # columns × rows
    shares: Floats,  # by row, all above 0
    keys: Ints,
    totals: Floats,
) -> int:
    """Writes each key that occurs and the total share of its rows, in no order. Gives how many it wrote."""
    rows, written = len(shares), 0
    patterns, stack = np.empty((depth + 2, rows), np.uint32), np.empty(depth + 2, np.intp)
    hash_table, distinct, sums = np.full(1 << _HASH_BITS, -1, np.int32), np.empty(rows, np.intp), np.zeros(rows)
    for root in roots:
        patterns[0], stack[0], top = 0, root, 0
        while top >= 0:
            index = stack[top]
            node = nodes[index]
            if node.left >= 0:
                _split(node, left_levels, columns[node.column], bits[index], patterns[top], patterns[top + 1])
                stack[top], stack[top + 1] = node.right, node.left
                top += 1
                continue
            positions = patterns[top]
            top -= 1
            count = _number(positions, widths[index], hash_table, distinct)
            for row in span(0, rows):
                sums[positions[row]] += shares[row]
            for position in range(count):
                if sums[position] > 0:
                    keys[written], totals[written] = (index << MAX_BITS) | distinct[position], sums[position]
                    sums[position] = 0
                    written += 1
    return written


@compiled
def _bit_count(pattern: int) -> int:
    count = 0
    while pattern:
        pattern &= pattern - 1
        count += 1
    return count


@compiled
def _leaf_shares(
    pattern: int, width: int, keys: Ints, sizes: Any, totals: Floats, weights: Floats, matches: Ints, out: Floats
) -> None:
    """By bit: the Shapley values of a leaf of 1, for this pattern against the reference's keys at that leaf."""
    count = 0
    for entry in span(0, len(keys)):
        matches[np.uintp(count)] = entry
        count += (keys[entry] & pattern) == 0
    by_size = weights[_bit_count(pattern)]
    loss = 0.0
    for bit in span(0, width):
        out[bit] = 0
    for match in span(0, count):
        matched = np.uintp(matches[match])
        gain, key = totals[matched] * by_size[sizes[matched], 0], keys[matched]
        loss += totals[matched] * by_size[sizes[matched], 1]
        for bit in range(width):
            out[np.uintp(bit)] += gain * ((key >> bit) & 1)
    for bit in range(width):
        if (pattern >> bit) & 1:
            out[bit] = -loss


@compiled
def add_row_values(
    nodes: Nodes,
    left_levels: Bools,
    roots: Ints,
    leaves: Floats,
    depth: int,
    bits: Ints,
    widths: Ints,
    newest: Ints,
    owners: Ints,  # each column's player
    columns: Floats,  # columns × rows
    starts: Ints,  # by node, and one more: where its keys begin
    keys: Ints,
    sizes: Any,  # by key: the bits set in its pattern
    totals: Floats,
    weights: Floats,
    out: Floats,  # players × rows
) -> None:
    """Adds each row's Shapley values against the counted reference. Each distinct pattern is worked out once."""
    rows = columns.shape[1]
    patterns, stack = np.empty((depth + 2, rows), np.uint32), np.empty(depth + 2, np.intp)
    hash_table, distinct = np.full(1 << _HASH_BITS, -1, np.int32), np.empty(rows, np.intp)
    occurs, matches = np.zeros(rows, np.bool_), np.empty(len(keys) + 1, np.intp)
    by_bit, table = np.empty(MAX_BITS), np.empty((MAX_BITS, rows))
    for root in roots:
        patterns[0], stack[0], top = 0, root, 0
        while top >= 0:
            index = stack[top]
            node = nodes[index]
            if node.left >= 0:
                _split(node, left_levels, columns[node.column], bits[index], patterns[top], patterns[top + 1])
                stack[top], stack[top + 1] = node.right, node.left
                top += 1
                continue
            positions, width = patterns[top], widths[index]
            top -= 1
            count = _number(positions, width, hash_table, distinct)
            for row in span(0, rows):
                occurs[positions[row]] = True
            first, last = starts[index], starts[index + 1]
            leaf_keys, leaf_sizes, leaf_totals = keys[first:last], sizes[first:last], totals[first:last]
            for position in range(count):
                if occurs[position]:
                    occurs[position] = False
                    _leaf_shares(
                        distinct[position], width, leaf_keys, leaf_sizes, leaf_totals, weights, matches, by_bit
                    )
                    for bit in range(width):
                        table[bit, position] = leaves[index] * by_bit[bit]
            above = newest[index]
            while above >= 0:
                player_values, by_position = out[owners[nodes[above].column]], table[bits[above]]
                for row in span(0, rows):
                    player_values[row] += by_position[positions[row]]
                above = newest[above]


@compiled
def add_mean_values(
    nodes: Nodes,
    leaves: Floats,
    bits: Ints,
    widths: Ints,
    newest: Ints,
    owners: Ints,
    explained_keys: Ints,
    explained_totals: Floats,
    starts: Ints,
    keys: Ints,
    sizes: Any,
    totals: Floats,
    weights: Floats,
    out: Floats,  # by player
) -> None:
    """Adds the mean Shapley values of one counted set of rows against another."""
    matches, by_bit = np.empty(len(keys) + 1, np.intp), np.empty(MAX_BITS)
    for entry in range(len(explained_keys)):
        index, pattern = explained_keys[entry] >> MAX_BITS, explained_keys[entry] & _PATTERN
        if leaves[index] == 0:
            continue
        first, last = starts[index], starts[index + 1]
        leaf_keys, leaf_sizes, leaf_totals = keys[first:last], sizes[first:last], totals[first:last]
        _leaf_shares(pattern, widths[index], leaf_keys, leaf_sizes, leaf_totals, weights, matches, by_bit)
        above = newest[index]
        while above >= 0:
            out[owners[nodes[above].column]] += explained_totals[entry] * leaves[index] * by_bit[bits[above]]
            above = newest[above]
