"""Exact interactions of a sum of leaves, in time that grows with rows plus reference rows.

The compiled passes work from the counts of patterns at each leaf: see `shapley.patterns`. Their
`slots` is players × players: the row of the output that a pair is written to, or −1 for a pair that is not wanted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import beta

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.compiled import compiled, span
from reportgen.methods.pairs.calls import MOST_PLAYERS, PairStatistics, pairs_of
from reportgen.methods.shapley.game import Players
from reportgen.methods.shapley.patterns import (
    MAX_BITS,
    MAX_ROWS,
    PATTERN_MASK,
    PatternCounts,
    PatternGames,
    bit_count,
    descend,
    empty_hash_table,
    lowest_bit,
    number_patterns,
)
from reportgen.methods.shapley.shortcuts import MarginShortcut
from reportgen.methods.shapley.trees import TreeMargins
from reportgen.models.model import quiet
from reportgen.models.structure import Nodes, Stages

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


@dataclass(frozen=True, eq=False)
class TreePairs(PatternGames):
    """Of `slope` times one margin. Shares are by row, above 0, and add up to 1."""

    stages: Stages
    margin: int
    slope: float

    @classmethod
    def of(cls, shortcut: MarginShortcut, slope: float, players: Players, output: int) -> Self:
        """`slope` is that of the wanted scale against the margin."""
        margins, stages = shortcut.margins, shortcut.stages
        assert isinstance(margins, TreeMargins)
        margin, sign = shortcut.margin_of(output)
        return cls(margins.trees, shortcut.owners(players)[margins.used], len(players), stages, margin, sign * slope)

    def seconds(self, reference_rows: int, rows: int) -> tuple[float, float] | None:
        """Nominal times for `statistics` of the reference and for `indices`; None where the counts would not fit."""
        setup_seconds, seconds_a_row = self.cost(reference_rows, rows)
        if np.isinf(setup_seconds):
            return None
        widths = self._layout[1][self._own_leaves(self.margin) != 0]
        passes = float((widths * (widths + 3) / 2).sum())
        of_statistics = 3 * setup_seconds + reference_rows * passes * _PAIR_SECONDS
        return of_statistics, setup_seconds + rows * seconds_a_row * float(widths.sum() / max(len(widths), 1))

    def pairs_among(self, candidates: Ints) -> Ints:
        """Pairs × 2: all of a few candidates, and of many only those that share a path in some tree."""
        if len(candidates) <= MOST_PLAYERS:
            return pairs_of(candidates)
        met = np.zeros((self.players, self.players), dtype=bool)
        leaves = np.flatnonzero(self._own_leaves(self.margin))
        _mark_pairs(self.trees.nodes, leaves, *self._layout, self.owners, met)
        return np.asarray(candidates[np.argwhere(np.triu(met[np.ix_(candidates, candidates)], 1))])

    def count(self, rows: pd.DataFrame, shares: Floats) -> PatternCounts:
        blocks = [slice(start, start + MAX_ROWS) for start in range(0, len(rows), MAX_ROWS)]
        with quiet():
            parts = (self.summarise(self.stages.features(rows.iloc[block]), shares[block]) for block in blocks)
            return reduce(self.merge, parts)

    def statistics(self, rows: pd.DataFrame, shares: Floats, counts: PatternCounts, pairs: Ints) -> PairStatistics:
        """`counts` are those of the same rows. Blocks are merged as by Chan, Golub and LeVeque (1979)."""
        size, seen = 2 * len(pairs) + 2, 0.0
        means, squares = np.zeros(size), np.zeros(size)
        for block, margins, singles, interactions in self._dependences(rows, counts, pairs):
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
        return PairStatistics.exact(pairs, interaction, joint, variances[-2], variances[-1], self._rounding)

    def interaction(self, rows: pd.DataFrame, counts: PatternCounts, pair: Ints) -> Floats:
        """By row: F_jk − F_j − F_k, up to a constant."""
        parts = [values[0] for *_, values in self._dependences(rows, counts, pair[None])]
        return np.asarray(self.slope * np.concatenate(parts))

    def indices(self, rows: pd.DataFrame, counts: PatternCounts, pairs: Ints) -> Floats:
        """Rows × pairs: the Shapley interaction index against the counted reference."""
        parts = []
        for _, count, arguments in self._blocks(rows, counts, pairs):
            parts.append(np.zeros((len(pairs), count)))
            arguments += [index_weights(), parts[-1]]
            _add_indices(*arguments)
        values = self.slope * np.concatenate(parts, axis=1).T
        return np.where(np.abs(values) > self._rounding, values, 0)

    @property
    def _rounding(self) -> float:
        return _ROUNDING * abs(self.slope) * self._largest_sum(self.margin)

    def _dependences(
        self, rows: pd.DataFrame, counts: PatternCounts, pairs: Ints
    ) -> Iterator[tuple[slice, Floats, Floats, Floats]]:
        for block, count, arguments in self._blocks(rows, counts, pairs):
            outputs = np.zeros(count), np.zeros((self.players, count)), np.zeros((len(pairs), count))
            arguments += outputs
            _add_dependences(*arguments)
            yield block, *outputs

    def _blocks(self, rows: pd.DataFrame, counts: PatternCounts, pairs: Ints) -> Iterator[tuple[slice, int, list[Any]]]:
        """For each block of rows: where it lies, its length, and the arguments that both passes begin with."""
        trees, tree_sum, by_leaf = self.trees, self.trees.sums[self.margin], self._by_leaf(counts)
        slots = np.full((self.players, self.players), -1, dtype=np.int32)
        slots[pairs[:, 0], pairs[:, 1]] = slots[pairs[:, 1], pairs[:, 0]] = np.arange(len(pairs))
        model = [trees.nodes, trees.left_levels, tree_sum.roots, tree_sum.leaves, trees.depth, *self._layout]
        step = min(_BLOCK_ROWS, _BLOCK_CELLS // (len(pairs) + 1) + 1)
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            with quiet():
                columns = trees.encode(self.stages.features(rows.iloc[block]), trees.used)
            yield block, columns.shape[1], [*model, self.owners, columns, *by_leaf, slots]


@compiled
def _path_players(nodes: Nodes, leaf: int, bits: Ints, newest: Ints, owners: Ints, players: Ints) -> None:
    """Writes the player of each bit on the path to a leaf."""
    above = newest[leaf]
    while above >= 0:
        players[bits[above]] = owners[nodes[above].column]
        above = newest[above]


@compiled
def _mark_pairs(nodes: Nodes, leaves: Ints, bits: Ints, widths: Ints, newest: Ints, owners: Ints, met: Bools) -> None:
    """Marks the players (players × players) that meet on the path to one of the leaves. No others can interact."""
    players = np.empty(MAX_BITS, np.intp)
    for leaf in leaves:
        _path_players(nodes, leaf, bits, newest, owners, players)
        for first in players[: widths[leaf]]:
            for second in players[: widths[leaf]]:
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
            shares[lowest_bit(pattern), lowest_bit(rest if rest else pattern)] = totals[entry]
    return none


@compiled
def _add_dependences(
    nodes: Nodes,
    left_levels: Bools,
    roots: Ints,
    leaves: Floats,
    depth: int,
    bits: Ints,
    widths: Ints,
    newest: Ints,
    owners: Ints,
    columns: Floats,  # columns × rows
    starts: Ints,
    keys: Ints,
    totals: Floats,
    slots: Ints,
    margins: Floats,  # by row: f
    singles: Floats,  # players × rows: F_j
    interactions: Floats,  # slots × rows: F_jk − F_j − F_k
) -> None:
    """Adds each up to a constant. F_S holds a leaf if the row passes S, times the share that fails nothing else."""
    rows = columns.shape[1]
    patterns, stack = np.empty((depth + 2, rows), np.uint32), np.empty(depth + 2, np.intp)
    players, shares, passes = np.empty(MAX_BITS, np.intp), np.empty((MAX_BITS, MAX_BITS)), np.empty((MAX_BITS, rows))
    for root in roots:
        patterns[0], stack[0], top = 0, root, 0
        while top >= 0:
            top = descend(nodes, left_levels, columns, bits, patterns, stack, top)
            index = stack[top]
            failed, width, leaf = patterns[top], widths[index], leaves[index]
            top -= 1
            _path_players(nodes, index, bits, newest, owners, players)
            entries = slice(starts[index], starts[index + 1])
            none = _small_patterns(keys[entries], totals[entries], width, shares)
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
            a = lowest_bit(pattern)
            out[a, a] += one_inside
            pattern &= pattern - 1
            later = pattern
            while later:
                out[a, lowest_bit(later)] += both_inside
                later &= later - 1
    for b in range(width):
        for a in range(b):
            if (explained >> a) & 1:
                out[a, b] = both_outside if (explained >> b) & 1 else out[b, b]
            elif (explained >> b) & 1:
                out[a, b] = out[a, a]


@compiled
def _add_indices(
    nodes: Nodes,
    left_levels: Bools,
    roots: Ints,
    leaves: Floats,
    depth: int,
    bits: Ints,
    widths: Ints,
    newest: Ints,
    owners: Ints,
    columns: Floats,  # columns × rows
    starts: Ints,
    keys: Ints,
    totals: Floats,
    slots: Ints,
    weights: Floats,
    out: Floats,  # slots × rows
) -> None:
    """Adds each row's interaction indices against the counted reference. Each distinct pattern is worked out once."""
    rows = columns.shape[1]
    patterns, stack = np.empty((depth + 2, rows), np.uint32), np.empty(depth + 2, np.intp)
    hash_table, distinct = empty_hash_table(), np.empty(rows, np.intp)
    players, by_bits = np.empty(MAX_BITS, np.intp), np.empty((MAX_BITS, MAX_BITS))
    occurs, table = np.zeros(rows, np.bool_), np.empty((MAX_BITS * MAX_BITS // 2, rows))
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
            leaf_keys, leaf_totals = keys[starts[index] : starts[index + 1]], totals[starts[index] : starts[index + 1]]
            for position in range(count):
                if occurs[position]:
                    occurs[position] = False
                    _leaf_indices(distinct[position], width, leaf_keys, leaf_totals, weights, by_bits)
                    for b in range(width):
                        for a in range(b):
                            table[b * (b - 1) // 2 + a, position] = leaves[index] * by_bits[a, b]
            _path_players(nodes, index, bits, newest, owners, players)
            for b in range(width):
                for a in range(b):
                    slot = slots[players[a], players[b]]
                    if slot >= 0:
                        values, by_position = out[slot], table[b * (b - 1) // 2 + a]
                        for row in span(0, rows):
                            values[row] += by_position[positions[row]]
