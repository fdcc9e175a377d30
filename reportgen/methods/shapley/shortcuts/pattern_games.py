"""Shapley values of a sum of leaves against a whole reference, in time that grows with rows plus reference rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.shortcuts import patterns
from reportgen.methods.shapley.shortcuts.leaf_weights import leaf_weights
from reportgen.methods.shapley.shortcuts.margins import SummaryCost
from reportgen.models.structure.margins import TreeEnsemble
from reportgen.models.structure.matrix import Matrix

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
    keys: Ints  # ascending; see `patterns`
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
        return patterns.lay_out(self.trees.nodes, self._roots, self.owners)

    @cached_property
    def _is_leaf(self) -> Bools:
        return self.trees.nodes["left"] < 0

    def cost(self, reference_rows: int, rows: int) -> SummaryCost | None:
        widths = self._layout[1][self._is_leaf]
        if widths.max() > patterns.MAX_BITS:
            return None
        expected = np.exp2(np.minimum(widths, _DOUBLING_BITS)) * _LATER_GROWTH ** np.maximum(widths - _DOUBLING_BITS, 0)
        in_reference = np.minimum(expected, reference_rows)
        if in_reference.sum() > _MAX_PATTERNS:
            return None
        block_rows = min(max(rows, 1), patterns.MAX_ROWS)
        pairs_a_row = in_reference @ np.minimum(expected, block_rows) / block_rows
        count_seconds = len(widths) * _COUNT_SECONDS
        seconds_a_row = count_seconds + widths.sum() * _BIT_SECONDS + pairs_a_row * _PAIR_SECONDS
        return SummaryCost(reference_rows * count_seconds, float(seconds_a_row))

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
            written = patterns.count_patterns(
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
        patterns.add_row_values(
            trees.nodes, trees.left_levels, tree_sum.roots, tree_sum.leaves, trees.depth, bits, widths, newest,
            self.owners, columns, *self._by_leaf(summary), leaf_weights(patterns.MAX_BITS), values,
        )  # fmt: skip
        return self._without_rounding(values.T, margin)

    def mean_shapley_values(self, explained: PatternCounts, summary: PatternCounts, margin: int) -> Floats:
        bits, widths, newest = self._layout
        values = np.zeros(self.players)
        patterns.add_mean_values(
            self.trees.nodes, self._own_leaves(margin), bits, widths, newest, self.owners,
            *self._by_leaf(explained), *self._by_leaf(summary), leaf_weights(patterns.MAX_BITS), values,
        )  # fmt: skip
        return self._without_rounding(values, margin)

    def _by_leaf(self, counts: PatternCounts) -> tuple[Ints, Ints, Floats]:
        """Where each node's keys begin, the keys, and their totals."""
        starts = np.searchsorted(counts.keys, np.arange(len(self.trees.nodes) + 1) << patterns.MAX_BITS)
        return starts, counts.keys, counts.totals

    def _own_leaves(self, margin: int) -> Floats:
        """By node: the margin's leaves, and 0 at splits and in other margins' trees."""
        tree_sum = self.trees.sums[margin]
        node_counts = np.diff(self._roots, append=len(self.trees.nodes))
        is_own = np.repeat(np.isin(self._roots, tree_sum.roots), node_counts)
        return np.where(is_own & self._is_leaf, tree_sum.leaves, 0)

    def _without_rounding(self, values: Floats, margin: int) -> Floats:
        """Equal leaves on both sides of a split cancel only to within rounding."""
        largest_sum = np.maximum.reduceat(np.abs(self._own_leaves(margin)), self._roots).sum()
        return np.where(np.abs(values) <= _ROUNDING * largest_sum, 0, values)
