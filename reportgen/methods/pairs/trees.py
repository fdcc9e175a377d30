"""Exact interactions of a sum of leaves, in time that grows with rows plus reference rows.

The compiled passes work from the counts of patterns at each leaf: see `shapley.patterns`. Their
`slots` is players × players: the row of the output that a pair is written to, or −1 for a pair that is not wanted.
"""

from collections.abc import Iterator
from functools import cache, reduce

import numpy as np
import pandas as pd
from scipy.special import beta

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.compiled import Forest, bit_count, compiled, span
from reportgen.methods.pairs.calls import MOST_PLAYERS, PairStatistics, pairs_of
from reportgen.methods.shapley import patterns
from reportgen.methods.shapley.game import Players, batches
from reportgen.methods.shapley.patterns import MAX_BITS, MAX_ROWS, PATTERN_MASK, BitLayout, PatternCounts, PatternGames
from reportgen.methods.shapley.shortcuts import MarginShortcut
from reportgen.methods.shapley.trees import TreeMargins
from reportgen.models.model import quiet

_BLOCK_ROWS = 2_048
_BLOCK_CELLS = 8_000_000  # pairs × rows
_PAIR_SECONDS = 0.5e-9  # for a row and two bits of a leaf
_ROUNDING = 1e-13  # of the largest sum of leaves


@cache
def index_weights() -> Floats:
    """For a leaf that needs a players inside the coalition and b outside, indexed [b, a, i].

    A pair with i of its players among the a has the index (−1)^i (a − i)! (b − 2 + i)! / (a + b − 1)!.
    """
    outside, inside, own = np.indices((MAX_BITS + 1, MAX_BITS + 1, 3))
    possible = (inside >= own) & (outside >= 2 - own)
    sizes = beta(np.maximum(inside - own + 1, 1), np.maximum(outside - 1 + own, 1))
    return np.where(possible, (-1.0) ** own * sizes, 0)


class TreePairs(PatternGames):
    """Of one output, on a scale that has this `slope` against the margin. Shares are above 0, and add up to 1."""

    def __init__(self, shortcut: MarginShortcut, slope: float, players: Players, output: int) -> None:
        assert isinstance(shortcut.margins, TreeMargins)
        trees, (margin, sign) = shortcut.margins.trees, shortcut.margin_of(output)
        super().__init__(trees, shortcut.owners(players)[trees.used], len(players))
        self.features, self.forest, self.slope = shortcut.stages.features, self.forests[margin], sign * slope
        self.leaves = np.flatnonzero(self.own_leaves(margin))
        self.rounding = _ROUNDING * abs(slope) * self.largest_sum(margin)

    def seconds(self, reference_rows: int, rows: int) -> tuple[float, float] | None:
        """Nominal times for `statistics` of the reference and for `indices`; None where the counts would not fit."""
        setup_seconds, seconds_a_row = self.cost(reference_rows, rows)
        if np.isinf(setup_seconds):
            return None
        widths = self.layout.widths[self.leaves]
        passes = float((widths * (widths + 3) / 2).sum())
        of_statistics = 3 * setup_seconds + reference_rows * passes * _PAIR_SECONDS
        return of_statistics, setup_seconds + rows * seconds_a_row * float(widths.sum() / max(len(widths), 1))

    def pairs_among(self, candidates: Ints) -> Ints:
        """Pairs × 2: all of a few candidates, and of many only those that share a path in some tree."""
        if len(candidates) <= MOST_PLAYERS:
            return pairs_of(candidates)
        met = np.zeros((self.players, self.players), dtype=bool)
        _mark_pairs(self.leaves, self.layout, met)
        return np.asarray(candidates[np.argwhere(np.triu(met[np.ix_(candidates, candidates)], 1))])

    def count(self, rows: pd.DataFrame, shares: Floats) -> PatternCounts:
        blocks = batches(len(rows), MAX_ROWS)
        with quiet():
            return reduce(self.merge, (self.summarise(self.features(rows.iloc[at]), shares[at]) for at in blocks))

    def statistics(self, rows: pd.DataFrame, shares: Floats, counts: PatternCounts, pairs: Ints) -> PairStatistics:
        """`counts` are those of the same rows. Blocks are merged as by Chan, Golub and LeVeque (1979)."""
        slots, seen = self._slots(pairs), 0.0
        means, squares = np.zeros((2, 2 * len(pairs) + 2))
        for block, columns in self._blocks(rows, pairs):
            margins, singles, interactions = _dependences(self.forest, self.layout, columns, counts, slots, len(pairs))
            joint = interactions + singles[pairs[:, 0]] + singles[pairs[:, 1]]
            values = np.vstack([interactions, joint, margins - singles.sum(axis=0), margins])
            weight = shares[block].sum()
            block_means = values @ shares[block] / weight
            values -= block_means[:, None]
            squares += values**2 @ shares[block] + (block_means - means) ** 2 * seen * weight / (seen + weight)
            seen += weight
            means += (block_means - means) * weight / seen
        variances = self.slope**2 * squares
        interaction, joint = variances[:-2].reshape(2, -1)
        return PairStatistics.exact(pairs, interaction, joint, variances[-2], variances[-1], self.rounding)

    def interaction(self, rows: pd.DataFrame, counts: PatternCounts, pair: Ints) -> Floats:
        """By row: F_jk − F_j − F_k, up to a constant."""
        slots, blocks = self._slots(pair[None]), self._blocks(rows, pair[None])
        parts = [_dependences(self.forest, self.layout, columns, counts, slots, 1)[2][0] for _, columns in blocks]
        return np.asarray(self.slope * np.concatenate(parts))

    def indices(self, rows: pd.DataFrame, counts: PatternCounts, pairs: Ints) -> Floats:
        """Rows × pairs: the Shapley interaction index against the counted reference."""
        values, slots = np.zeros((len(rows), len(pairs))), self._slots(pairs)
        for block, columns in self._blocks(rows, pairs):
            out = np.zeros((len(pairs), columns.shape[1]))
            _add_indices(self.forest, self.layout, columns, counts, slots, index_weights(), out)
            values[block] = self.slope * out.T
        return np.where(np.abs(values) > self.rounding, values, 0)

    def _slots(self, pairs: Ints) -> Ints:
        slots = np.full((self.players, self.players), -1, dtype=np.intp)
        slots[pairs[:, 0], pairs[:, 1]] = slots[pairs[:, 1], pairs[:, 0]] = np.arange(len(pairs))
        return slots

    def _blocks(self, rows: pd.DataFrame, pairs: Ints) -> Iterator[tuple[slice, Floats]]:
        """Where each block of rows lies, and its columns × rows."""
        for block in batches(len(rows), min(_BLOCK_ROWS, _BLOCK_CELLS // (len(pairs) + 1) + 1)):
            with quiet():
                columns = self.trees.encode(self.features(rows.iloc[block]), self.trees.used)
            yield block, columns


@compiled
def _mark_pairs(leaves: Ints, layout: BitLayout, met: Bools) -> None:
    """Marks the players (players × players) that meet on the path to one of the leaves. No others can interact."""
    players = np.empty(MAX_BITS, np.intp)
    for leaf in leaves:
        patterns.path_players(layout, leaf, players)
        for first in players[: layout.widths[leaf]]:
            for second in players[: layout.widths[leaf]]:
                met[first, second] = True


@compiled
def _small_patterns(keys: Ints, totals: Floats, width: int, shares: Floats) -> float:
    """Gives the share that fails no player. Writes at [a, a] that which fails only a, and at [a, b] only a < b."""
    shares[:width, :width] = 0
    none = 0.0
    for entry in span(0, len(keys)):
        pattern = keys[entry] & PATTERN_MASK
        rest = pattern & (pattern - 1)
        if pattern == 0:
            none = totals[entry]
        elif rest & (rest - 1) == 0:
            shares[patterns.lowest_bit(pattern), patterns.lowest_bit(rest if rest else pattern)] = totals[entry]
    return none


@compiled
def _dependences(
    forest: Forest, layout: BitLayout, columns: Floats, counts: PatternCounts, slots: Ints, pairs: int
) -> tuple[Floats, Floats, Floats]:
    """f by row, F_j (players × rows) and F_jk − F_j − F_k (pairs × rows), each up to a constant.

    F_S holds a leaf if the row passes S, times the share of the counted rows that fail nothing else.
    """
    rows, (stacked, stack) = columns.shape[1], patterns.stacks(forest, columns)
    margins, singles, interactions = np.zeros(rows), np.zeros((len(slots), rows)), np.zeros((pairs, rows))
    players, shares, passes = np.empty(MAX_BITS, np.intp), np.empty((MAX_BITS, MAX_BITS)), np.empty((MAX_BITS, rows))
    for root in forest.roots:
        stacked[0], stack[0], top = 0, root, 0
        while top >= 0:
            index, failed, top = patterns.descend(forest, layout.bits, columns, stacked, stack, top)
            width, leaf, (keys, totals) = layout.widths[index], forest.leaves[index], patterns.counts_at(counts, index)
            patterns.path_players(layout, index, players)
            none = _small_patterns(keys, totals, width, shares)
            for row in span(0, rows):
                margins[row] += leaf if failed[row] == 0 else 0.0
            for b in range(width):
                passes_b, single, only_b = passes[b], singles[players[b]], leaf * (none + shares[b, b])
                for row in span(0, rows):
                    passes_b[row] = 0.0 if (failed[row] >> b) & 1 else 1.0
                    single[row] += only_b * passes_b[row]
                for a in range(b):
                    slot = slots[players[a], players[b]]
                    if slot < 0:
                        continue
                    passes_a, interaction, only_a = passes[a], interactions[slot], leaf * (none + shares[a, a])
                    both = only_a + leaf * (shares[b, b] + shares[a, b])
                    for row in span(0, rows):
                        interaction[row] += passes_a[row] * (both * passes_b[row] - only_a) - only_b * passes_b[row]
    return margins, singles, interactions


@compiled
def _leaf_indices(explained: int, width: int, keys: Ints, totals: Floats, weights: Floats, out: Floats) -> None:
    """Writes at [a, b], for a < b, the index of two bits for a leaf of 1 and one pattern against the reference's."""
    out[:width, :width] = 0
    outside, both_outside = bit_count(explained), 0.0
    for entry in span(0, len(keys)):
        pattern = keys[entry] & PATTERN_MASK
        if pattern & explained:
            continue
        by_side, total = weights[outside, bit_count(pattern)], totals[entry]
        both_outside += total * by_side[0]
        one_inside, both_inside = total * by_side[1], total * by_side[2]
        while pattern:
            a = patterns.lowest_bit(pattern)
            out[a, a] += one_inside
            pattern &= pattern - 1
            later = pattern
            while later:
                out[a, patterns.lowest_bit(later)] += both_inside
                later &= later - 1
    for b in range(width):
        for a in range(b):
            if (explained >> a) & 1:
                out[a, b] = both_outside if (explained >> b) & 1 else out[b, b]
            elif (explained >> b) & 1:
                out[a, b] = out[a, a]


@compiled
def _add_indices(
    forest: Forest, layout: BitLayout, columns: Floats, counts: PatternCounts, slots: Ints, weights: Floats, out: Floats
) -> None:
    """Adds to pairs × rows the indices against the counted rows. Each distinct pattern is worked out once."""
    rows = columns.shape[1]
    (stacked, stack), (hash_table, distinct) = patterns.stacks(forest, columns), patterns.numbering(rows)
    players, by_bits = np.empty(MAX_BITS, np.intp), np.empty((MAX_BITS, MAX_BITS))
    occurs, table = np.zeros(rows, np.bool_), np.empty((MAX_BITS * MAX_BITS // 2, rows))
    for root in forest.roots:
        stacked[0], stack[0], top = 0, root, 0
        while top >= 0:
            leaf, positions, top = patterns.descend(forest, layout.bits, columns, stacked, stack, top)
            width, value, (keys, totals) = layout.widths[leaf], forest.leaves[leaf], patterns.counts_at(counts, leaf)
            count = patterns.number_patterns(positions, width, hash_table, distinct)
            for row in span(0, rows):
                occurs[positions[row]] = True
            for position in range(count):
                if occurs[position]:
                    occurs[position] = False
                    _leaf_indices(distinct[position], width, keys, totals, weights, by_bits)
                    for b in range(width):
                        for a in range(b):
                            table[b * (b - 1) // 2 + a, position] = value * by_bits[a, b]
            patterns.path_players(layout, leaf, players)
            for b in range(width):
                for a in range(b):
                    slot = slots[players[a], players[b]]
                    if slot >= 0:
                        values, by_position = out[slot], table[b * (b - 1) // 2 + a]
                        for row in span(0, rows):
                            values[row] += by_position[positions[row]]
