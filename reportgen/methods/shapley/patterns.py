"""Shapley values of a sum of leaves against a whole reference, in time that grows with rows plus reference rows.

On the path to a leaf each distinct player has a bit. A row's pattern sets the bits of the players whose splits it
fails. An instance and a reference row reach the leaf together when their patterns share no bit: the players in the
reference row's must then be inside the coalition, and those in the instance's outside it.

A key is a leaf's node number and a pattern in one integer, so that sorted keys are grouped by leaf.
"""

from typing import Any, NamedTuple

import numpy as np

from reportgen.core.arrays import Floats, Ints
from reportgen.methods.compiled import Forest, bit_count, compiled, forests_of, goes_left, is_below, leaf_weights, span
from reportgen.models.structure import Matrix, Nodes, TreeEnsemble

MAX_BITS = 32
MAX_ROWS = 2**15  # in one call
PATTERN_MASK = 2**MAX_BITS - 1  # its part of a key
ROUNDING = 8 * float(np.finfo(np.float64).eps)  # of the size of a sum's leaves
_RUN = 136  # patterns that are worked out together; not a power of 2, whose rows would collide in the cache
_SCRATCH = (2 * MAX_BITS + 4, _RUN)  # the shape of the arrays that `_leaf_values` writes
_LANES = 4  # sums for each pattern, which rows take in turn so that one addition need not wait for the last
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


class PatternCounts(NamedTuple):
    keys: Ints  # ascending
    totals: Floats  # the share of the reference's weight that has each


class BitLayout(NamedTuple):
    """By node."""

    players: Ints  # whom it splits on
    bits: Ints  # that player's
    widths: Ints  # the number of bits above it
    newest: Ints  # the nearest node above that brought a new bit, or −1


class PatternGames:
    """A summary of some rows is their `PatternCounts`. Their shares add up to 1 over the whole reference."""

    route = "tree patterns"

    def __init__(self, trees: TreeEnsemble, owners: Ints, players: int) -> None:
        """`owners` holds the player of each feature that the trees use."""
        self.trees, self.players, self.forests = trees, players, forests_of(trees)
        # Margins may share trees, as a forest's classes do.
        self.roots = np.unique(np.concatenate([margin.roots for margin in trees.sums]))
        self.layout = BitLayout(*_lay_out(trees.nodes, self.roots, owners))
        self.is_leaf = trees.nodes["left"] < 0

    def cost(self, reference_rows: int, rows: int) -> tuple[float, float]:
        """Nominal seconds to summarise the reference, and for each row; infinite where the counts would not fit."""
        widths = self.layout.widths[self.is_leaf]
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
        columns = self.trees.encode(features, self.trees.used)
        # The trees are counted in batches, each with room for the most keys that it could give.
        most_by_tree = np.add.reduceat(np.minimum(1 << self.layout.widths, len(shares)) * self.is_leaf, self.roots)
        batch_numbers = np.cumsum(most_by_tree) // _MAX_WRITTEN
        parts = []
        for number in np.unique(batch_numbers):
            in_batch = batch_numbers == number
            forest = self.forests[0]._replace(roots=self.roots[in_batch])
            keys, totals = _count_patterns(forest, self.layout, columns, shares, int(most_by_tree[in_batch].sum()))
            order = np.argsort(keys, kind="stable")
            parts.append((keys[order], totals[order]))
        return PatternCounts(*map(np.concatenate, zip(*parts, strict=True)))

    def merge(self, first: PatternCounts, second: PatternCounts) -> PatternCounts:
        keys, totals = np.concatenate([first.keys, second.keys]), np.concatenate([first.totals, second.totals])
        order = np.argsort(keys, kind="stable")  # which merges two sorted runs in one pass
        keys, totals = keys[order], totals[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        return PatternCounts(keys[starts], np.add.reduceat(totals, starts))

    def shapley_values(self, features: Matrix, summary: PatternCounts, margin: int) -> Floats:
        """Rows × players."""
        columns = self.trees.encode(features, self.trees.used)
        values = np.zeros((self.players, columns.shape[1]))
        _add_row_values(self.forests[margin], self.layout, columns, summary, leaf_weights(MAX_BITS), values)
        return self._without_rounding(values.T, margin)

    def mean_shapley_values(self, explained: PatternCounts, summary: PatternCounts, margin: int) -> Floats:
        """By player: the mean of `shapley_values` over the rows that `explained` summarises."""
        values = np.zeros(self.players)
        _add_mean_values(self.own_leaves(margin), self.layout, explained, summary, leaf_weights(MAX_BITS), values)
        return self._without_rounding(values, margin)

    def own_leaves(self, margin: int) -> Floats:
        """By node: the margin's leaves, and 0 at splits and in other margins' trees."""
        forest, node_counts = self.forests[margin], np.diff(self.roots, append=len(self.is_leaf))
        return np.where(np.repeat(np.isin(self.roots, forest.roots), node_counts) & self.is_leaf, forest.leaves, 0)

    def largest_sum(self, margin: int) -> float:
        """Σ over the trees of the largest leaf in size."""
        return float(np.maximum.reduceat(np.abs(self.own_leaves(margin)), self.roots).sum())

    def _without_rounding(self, values: Floats, margin: int) -> Floats:
        """Equal leaves on both sides of a split cancel only to within rounding."""
        return np.where(np.abs(values) <= ROUNDING * self.largest_sum(margin), 0, values)


@compiled
def _lay_out(nodes: Nodes, roots: Ints, owners: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    players, bits, widths = np.zeros((3, len(nodes)), np.intp)
    newest = np.full(len(nodes), -1, np.intp)
    waiting = list(roots)
    while waiting:
        index = waiting.pop()
        node = nodes[index]
        if node.left < 0:
            continue
        players[index], above = owners[node.column], newest[index]
        while above >= 0 and players[above] != players[index]:
            above = newest[above]
        is_new = above < 0
        bits[index] = widths[index] if is_new else bits[above]
        for child in (node.left, node.right):
            widths[child] = widths[index] + is_new
            newest[child] = index if is_new else newest[index]
            waiting.append(child)
    return players, bits, widths, newest


@compiled
def path_players(layout: BitLayout, leaf: int | np.intp, players: Ints) -> None:
    """Writes the player of each bit on the path to a leaf."""
    above = layout.newest[leaf]
    while above >= 0:
        players[layout.bits[above]] = layout.players[above]
        above = layout.newest[above]


@compiled
def counts_at(counts: PatternCounts, leaf: int | np.intp) -> tuple[Ints, Floats]:
    """A leaf's keys, and their totals."""
    keys, totals = counts
    first, last = np.searchsorted(keys, leaf << MAX_BITS), np.searchsorted(keys, (leaf + 1) << MAX_BITS)
    return keys[first:last], totals[first:last]


@compiled
def stacks(forest: Forest, columns: Floats) -> tuple[Any, Ints]:
    """For `descend`: the rows' patterns at each place (places × rows), and the node there."""
    return np.empty((forest.depth + 2, columns.shape[1]), np.uint32), np.empty(forest.depth + 2, np.intp)


@compiled
def descend(forest: Forest, bits: Ints, columns: Floats, patterns: Any, stack: Ints, top: int) -> tuple[int, Any, int]:
    """Goes left from the node on top of the stack. Gives the leaf, the rows' patterns there, and the next top.

    Each right child waits on the stack. `columns` is columns × rows.
    """
    while forest.nodes[stack[top]].left >= 0:
        node, flag = forest.nodes[stack[top]], np.uint32(1 << bits[stack[top]])
        values, threshold, missing_left = columns[node.column], node.threshold, node.missing_left
        right, left = patterns[top], patterns[top + 1]
        # Two loops, as the first has no branch, and so takes several rows at once.
        if node.levels == 0:
            for row in span(0, len(values)):
                fails_right = np.uint32(is_below(values[row], threshold, missing_left)) * flag
                left[row], right[row] = right[row] | (flag ^ fails_right), right[row] | fails_right
        else:
            for row in span(0, len(values)):
                fails_right = np.uint32(goes_left(node, forest.left_levels, values[row])) * flag
                left[row], right[row] = right[row] | (flag ^ fails_right), right[row] | fails_right
        stack[top], stack[top + 1] = node.right, node.left
        top += 1
    return stack[top], patterns[top], top - 1


@compiled
def numbering(rows: int) -> tuple[Any, Ints]:
    """`hash_table` and `distinct` for `number_patterns`, which leaves the table empty again."""
    return np.full(1 << _HASH_BITS, -1, np.int32), np.empty(rows, np.intp)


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
def _count_patterns(
    forest: Forest, layout: BitLayout, columns: Floats, shares: Floats, room: int
) -> tuple[Ints, Floats]:
    """Each key that occurs, in no order, and the total of its rows' `shares`, which are all above 0."""
    rows, written = len(shares), 0
    keys, totals, sums = np.empty(room, np.intp), np.empty(room), np.zeros((rows, _LANES))
    (patterns, stack), (hash_table, distinct) = stacks(forest, columns), numbering(rows)
    for root in forest.roots:
        patterns[0], stack[0], top = 0, root, 0
        while top >= 0:
            leaf, positions, top = descend(forest, layout.bits, columns, patterns, stack, top)
            count = number_patterns(positions, layout.widths[leaf], hash_table, distinct)
            for row in span(0, rows):
                sums[positions[row], np.uintp(row) % np.uintp(_LANES)] += shares[row]
            for position in range(count):
                total = 0.0
                for lane in range(_LANES):
                    total, sums[position, lane] = total + sums[position, lane], 0
                if total > 0:
                    keys[written], totals[written] = (leaf << MAX_BITS) | distinct[position], total
                    written += 1
    return keys[:written], totals[:written]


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
def _add_row_values(
    forest: Forest, layout: BitLayout, columns: Floats, counts: PatternCounts, weights: Floats, out: Floats
) -> None:
    """Adds to players × rows the Shapley values against the counted rows. Each distinct pattern is worked out once."""
    rows = columns.shape[1]
    (patterns, stack), (hash_table, distinct) = stacks(forest, columns), numbering(rows)
    occurs, listed, table = np.zeros(rows, np.bool_), np.empty(rows, np.intp), np.empty((MAX_BITS, rows))
    players, scratch, by_bit = np.empty(MAX_BITS, np.intp), np.empty(_SCRATCH), np.empty(_SCRATCH)
    for root in forest.roots:
        patterns[0], stack[0], top = 0, root, 0
        while top >= 0:
            leaf, positions, top = descend(forest, layout.bits, columns, patterns, stack, top)
            width, value, occurring = layout.widths[leaf], forest.leaves[leaf], 0
            count = number_patterns(positions, width, hash_table, distinct)
            for row in span(0, rows):
                occurs[positions[row]] = True
            for position in range(count):
                # Written in any case and kept only if it occurs, which spares a branch.
                listed[occurring], distinct[occurring] = position, distinct[position]
                occurring += occurs[position]
                occurs[position] = False
            keys, totals = counts_at(counts, leaf)
            for first in range(0, occurring, _RUN):
                last = min(first + _RUN, occurring)
                _leaf_values(distinct[first:last], width, keys, totals, weights, scratch, by_bit)
                for bit in range(width):
                    for slot in range(first, last):
                        table[bit, listed[slot]] = value * by_bit[bit, slot - first]
            path_players(layout, leaf, players)
            for bit in range(width):
                player_values, by_position = out[players[bit]], table[bit]
                for row in span(0, rows):
                    player_values[row] += by_position[positions[row]]


@compiled
def _add_mean_values(
    leaves: Floats, layout: BitLayout, explained: PatternCounts, counts: PatternCounts, weights: Floats, out: Floats
) -> None:
    """Adds, by player, the mean Shapley values of one counted set of rows against another."""
    players, scratch, by_bit = np.empty(MAX_BITS, np.intp), np.empty(_SCRATCH), np.empty(_SCRATCH)
    for leaf in np.flatnonzero(leaves):
        (own_keys, own_totals), (keys, totals) = counts_at(explained, leaf), counts_at(counts, leaf)
        path_players(layout, leaf, players)
        for first in range(0, len(own_keys), _RUN):
            run, width = slice(first, first + _RUN), layout.widths[leaf]
            _leaf_values(own_keys[run] & PATTERN_MASK, width, keys, totals, weights, scratch, by_bit)
            for bit in range(width):
                total = 0.0
                for position, share in enumerate(own_totals[run]):
                    total += share * by_bit[bit, position]
                out[players[bit]] += leaves[leaf] * total
