"""Shapley values of a sum of leaves against a whole reference, in time that grows with rows plus reference rows.

On the path to a leaf each distinct player has a bit. A row's pattern sets the bits of the players whose splits it
fails. An instance and a reference row reach the leaf together when their patterns share no bit: the players in the
reference row's must then be inside the coalition, and those in the instance's outside it.

A key is a leaf's node number and a pattern in one integer, so that sorted keys are grouped by leaf.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.compiled import compiled, goes_left, is_below, leaf_weights, span
from reportgen.models.structure import Matrix, Nodes, TreeEnsemble

MAX_BITS = 32
MAX_ROWS = 2**15  # in one call
PATTERN_MASK = 2**MAX_BITS - 1  # its part of a key
_RUN = 136  # patterns that are worked out together; not a power of 2, whose rows would collide in the cache
_HASH_BITS = 16  # the table is never more than half full
_GOLDEN_RATIO = 2654435769  # times 2^32, for Knuth's multiplicative hash
_MAX_PATTERNS = 20_000_000  # expected, over all leaves, at 16 bytes each
_MAX_WRITTEN = 8_000_000  # keys that one pass has room for
# Deep paths come from uneven splits, so past this many bits a further one does not double a leaf's patterns.
_DOUBLING_BITS = 6
_LATER_GROWTH = 1.6
_COUNT_SECONDS = 2e-9  # for a row at a leaf
_BIT_SECONDS = 1e-9  # for a row and a bit of a leaf
_PAIR_SECONDS = 1e-9  # for two patterns
_ROUNDING = 8 * float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class PatternCounts:
    keys: Ints  # ascending
    totals: Floats  # the share of the reference's weight that has each


@dataclass(frozen=True, eq=False)
class PatternGames:
    """Implements `MeanGames`."""

    trees: TreeEnsemble
    owners: Ints  # the player of each feature that the trees use
    players: int
    route = "tree patterns"

    @cached_property
    def _roots(self) -> Ints:
        """Margins may share trees, as a forest's classes do."""
        return np.unique(np.concatenate([margin.roots for margin in self.trees.sums]))

    @cached_property
    def _layout(self) -> tuple[Ints, Ints, Ints]:
        return lay_out(self.trees.nodes, self._roots, self.owners)

    @cached_property
    def _is_leaf(self) -> Bools:
        return self.trees.nodes["left"] < 0

    def cost(self, reference_rows: int, rows: int) -> tuple[float, float]:
        """Nominal seconds to summarise the reference, and for each row; infinite where the counts would not fit."""
        widths = self._layout[1][self._is_leaf]
        if widths.max() > MAX_BITS:
            return np.inf, np.inf
        expected = np.exp2(np.minimum(widths, _DOUBLING_BITS)) * _LATER_GROWTH ** np.maximum(widths - _DOUBLING_BITS, 0)
        in_reference = np.minimum(expected, reference_rows)
        if in_reference.sum() > _MAX_PATTERNS:
            return np.inf, np.inf
        block_rows = min(max(rows, 1), MAX_ROWS)
        pairs_a_row = in_reference @ np.minimum(expected, block_rows) / block_rows
        count_seconds = len(widths) * _COUNT_SECONDS
        seconds_a_row = count_seconds + widths.sum() * _BIT_SECONDS + pairs_a_row * _PAIR_SECONDS
        return reference_rows * count_seconds, float(seconds_a_row)

    def summarise(self, features: Matrix, shares: Floats) -> PatternCounts:
        trees, (bits, widths, _) = self.trees, self._layout
        columns = trees.encode(features, trees.used)
        # The trees are counted in batches, each with room for the most keys that it could give.
        most_by_node = np.minimum(1 << widths, len(shares)) * self._is_leaf
        most_by_tree = np.add.reduceat(most_by_node, self._roots)
        batch_numbers = np.cumsum(most_by_tree) // _MAX_WRITTEN
        all_keys, all_totals = [], []
        for number in np.unique(batch_numbers):
            in_batch = batch_numbers == number
            room = int(most_by_tree[in_batch].sum())
            keys, totals = np.empty(room, dtype=np.intp), np.empty(room)
            written = count_patterns(
                trees.nodes, trees.left_levels, self._roots[in_batch], trees.depth, bits, widths,
                columns, shares, keys, totals,
            )  # fmt: skip
            order = np.argsort(keys[:written], kind="stable")
            all_keys.append(keys[order])
            all_totals.append(totals[order])
        return PatternCounts(np.concatenate(all_keys), np.concatenate(all_totals))

    def merge(self, first: PatternCounts, second: PatternCounts) -> PatternCounts:
        keys, totals = np.concatenate([first.keys, second.keys]), np.concatenate([first.totals, second.totals])
        order = np.argsort(keys, kind="stable")  # which merges two sorted runs in one pass
        keys, totals = keys[order], totals[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        return PatternCounts(keys[starts], np.add.reduceat(totals, starts))

    def shapley_values(self, features: Matrix, summary: PatternCounts, margin: int) -> Floats:
        trees, tree_sum = self.trees, self.trees.sums[margin]
        columns = trees.encode(features, trees.used)
        bits, widths, newest = self._layout
        values = np.zeros((self.players, columns.shape[1]))
        add_row_values(
            trees.nodes, trees.left_levels, tree_sum.roots, tree_sum.leaves, trees.depth, bits, widths, newest,
            self.owners, columns, *self._by_leaf(summary), leaf_weights(MAX_BITS), values,
        )  # fmt: skip
        return self._without_rounding(values.T, margin)

    def mean_shapley_values(self, explained: PatternCounts, summary: PatternCounts, margin: int) -> Floats:
        bits, widths, newest = self._layout
        values = np.zeros(self.players)
        add_mean_values(
            self.trees.nodes, self._own_leaves(margin), bits, widths, newest, self.owners,
            *self._by_leaf(explained), *self._by_leaf(summary), leaf_weights(MAX_BITS), values,
        )  # fmt: skip
        return self._without_rounding(values, margin)

    def _by_leaf(self, counts: PatternCounts) -> tuple[Ints, Ints, Floats]:
        """Where each node's keys begin, the keys, and their totals."""
        starts = np.searchsorted(counts.keys, np.arange(len(self.trees.nodes) + 1) << MAX_BITS)
        return starts, counts.keys, counts.totals

    def _own_leaves(self, margin: int) -> Floats:
        """By node: the margin's leaves, and 0 at splits and in other margins' trees."""
        tree_sum = self.trees.sums[margin]
        node_counts = np.diff(self._roots, append=len(self.trees.nodes))
        is_own = np.repeat(np.isin(self._roots, tree_sum.roots), node_counts)
        return np.where(is_own & self._is_leaf, tree_sum.leaves, 0)

    def _without_rounding(self, values: Floats, margin: int) -> Floats:
        """Equal leaves on both sides of a split cancel only to within rounding."""
        return np.where(np.abs(values) <= _ROUNDING * self._largest_sum(margin), 0, values)

    def _largest_sum(self, margin: int) -> float:
        """Σ over the trees of the largest leaf in size."""
        return float(np.maximum.reduceat(np.abs(self._own_leaves(margin)), self._roots).sum())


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
def descend(nodes: Nodes, left_levels: Bools, columns: Floats, bits: Ints, patterns: Any, stack: Ints, top: int) -> int:
    """Goes left from the node on top of the stack until a leaf is on top, and gives that place.

    Each right child waits on the stack. `patterns` is places × rows: the rows' patterns for the node at each place.
    """
    while nodes[stack[top]].left >= 0:
        index = stack[top]
        node = nodes[index]
        _split(node, left_levels, columns[node.column], bits[index], patterns[top], patterns[top + 1])
        stack[top], stack[top + 1] = node.right, node.left
        top += 1
    return top


@compiled
def empty_hash_table() -> Any:
    """For `number_patterns`, which leaves it empty again."""
    return np.full(1 << _HASH_BITS, -1, np.int32)


@compiled
def number_patterns(patterns: Any, width: int, hash_table: Any, distinct: Ints) -> int:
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
    return np.uintp(((pattern * _GOLDEN_RATIO) & PATTERN_MASK) >> (MAX_BITS - _HASH_BITS))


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
    hash_table, distinct, sums = empty_hash_table(), np.empty(rows, np.intp), np.zeros(rows)
    for root in roots:
        patterns[0], stack[0], top = 0, root, 0
        while top >= 0:
            top = descend(nodes, left_levels, columns, bits, patterns, stack, top)
            index = stack[top]
            positions = patterns[top]
            top -= 1
            count = number_patterns(positions, widths[index], hash_table, distinct)
            for row in span(0, rows):
                sums[positions[row]] += shares[row]
            for position in range(count):
                if sums[position] > 0:
                    keys[written], totals[written] = (index << MAX_BITS) | distinct[position], sums[position]
                    sums[position] = 0
                    written += 1
    return written


@compiled
def bit_count(pattern: int) -> int:
    """By sums of neighbouring bits (Warren, Hacker's Delight, chapter 5), which takes no branch."""
    pairs = pattern - ((pattern >> 1) & 0x55555555)
    nibbles = (pairs & 0x33333333) + ((pairs >> 2) & 0x33333333)
    return ((((nibbles + (nibbles >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24) & 0xFF


@compiled
def lowest_bit(pattern: int) -> Any:
    return np.uintp(bit_count((pattern - 1) & ~pattern))


@compiled
def _leaf_values(
    explained: Ints, width: int, keys: Ints, totals: Floats, weights: Floats, scratch: Floats, out: Floats
) -> None:
    """Bits × patterns: the Shapley values of a leaf of 1, for the `explained` patterns against the reference's keys.

    The inner loops run along the explained patterns with no branch, so that the processor takes several at once.
    """
    count = len(explained)
    # Rows of `scratch`, by the number of players inside: each one's gain, and then the loss of each one outside.
    gains, losses = scratch[2 * MAX_BITS + 2], scratch[2 * MAX_BITS + 3]
    for position in span(0, count):
        outside = bit_count(explained[position])
        losses[position] = 0
        for inside in range(width + 1):
            scratch[2 * inside, position] = weights[outside, inside, 0]
            scratch[2 * inside + 1, position] = weights[outside, inside, 1]
            out[inside, position] = 0
    for entry in span(0, len(keys)):
        pattern, total = keys[entry] & PATTERN_MASK, totals[entry]
        inside = bit_count(pattern)
        for position in span(0, count):
            share = total if (explained[position] & pattern) == 0 else 0.0
            gains[position] = share * scratch[np.uintp(2 * inside), position]
            losses[position] += share * scratch[np.uintp(2 * inside + 1), position]
        while pattern:
            lowest = lowest_bit(pattern)
            pattern &= pattern - 1
            for position in span(0, count):
                out[lowest, position] += gains[position]
    for bit in range(width):
        for position in span(0, count):
            if (explained[position] >> bit) & 1:
                out[bit, position] = -losses[position]


@compiled
def _workspace() -> tuple[Floats, Floats]:
    """`scratch` and `out` for `_leaf_values`."""
    return np.empty((2 * MAX_BITS + 4, _RUN)), np.empty((MAX_BITS + 1, _RUN))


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
    totals: Floats,
    weights: Floats,
    out: Floats,  # players × rows
) -> None:
    """Adds each row's Shapley values against the counted reference. Each distinct pattern is worked out once."""
    rows = columns.shape[1]
    patterns, stack = np.empty((depth + 2, rows), np.uint32), np.empty(depth + 2, np.intp)
    hash_table, distinct = empty_hash_table(), np.empty(rows, np.intp)
    occurs, listed, table = np.zeros(rows, np.bool_), np.empty(rows, np.intp), np.empty((MAX_BITS, rows))
    scratch, by_bit = _workspace()
    for root in roots:
        patterns[0], stack[0], top = 0, root, 0
        while top >= 0:
            top = descend(nodes, left_levels, columns, bits, patterns, stack, top)
            index = stack[top]
            positions, width = patterns[top], widths[index]
            top -= 1
            count = number_patterns(positions, width, hash_table, distinct)
            for row in span(0, rows):
                occurs[positions[row]] = True
            occurring = 0
            for position in range(count):
                # Written in any case and kept only if it occurs, which spares a branch.
                listed[occurring], distinct[occurring] = position, distinct[position]
                occurring += occurs[position]
                occurs[position] = False
            leaf_keys, leaf_totals = keys[starts[index] : starts[index + 1]], totals[starts[index] : starts[index + 1]]
            for first in range(0, occurring, _RUN):
                last = min(first + _RUN, occurring)
                _leaf_values(distinct[first:last], width, leaf_keys, leaf_totals, weights, scratch, by_bit)
                for bit in range(width):
                    for slot in range(first, last):
                        table[bit, listed[slot]] = leaves[index] * by_bit[bit, slot - first]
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
    explained_starts: Ints,
    explained_keys: Ints,
    explained_totals: Floats,
    starts: Ints,
    keys: Ints,
    totals: Floats,
    weights: Floats,
    out: Floats,  # by player
) -> None:
    """Adds the mean Shapley values of one counted set of rows against another."""
    scratch, by_bit = _workspace()
    for index in np.flatnonzero(leaves):
        leaf_keys, leaf_totals = keys[starts[index] : starts[index + 1]], totals[starts[index] : starts[index + 1]]
        for first in range(explained_starts[index], explained_starts[index + 1], _RUN):
            last = min(first + _RUN, explained_starts[index + 1])
            explained = explained_keys[first:last] & PATTERN_MASK
            _leaf_values(explained, widths[index], leaf_keys, leaf_totals, weights, scratch, by_bit)
            above = newest[index]
            while above >= 0:
                total = 0.0
                for entry in range(first, last):
                    total += explained_totals[entry] * by_bit[bits[above], entry - first]
                out[owners[nodes[above].column]] += leaves[index] * total
                above = newest[above]
