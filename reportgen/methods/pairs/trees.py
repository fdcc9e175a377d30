"""Exact interactions of a sum of leaves, in time that grows with rows plus reference rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import beta

from reportgen.arrays import Floats, Ints
from reportgen.methods.pairs import tree_passes
from reportgen.methods.pairs.dependence import Statistics
from reportgen.methods.pairs.screening import MOST_PLAYERS, pairs_of
from reportgen.methods.shapley.game import Players
from reportgen.methods.shapley.patterns import MAX_BITS, MAX_ROWS, PatternCounts, PatternGames
from reportgen.methods.shapley.shortcuts import MarginShortcut
from reportgen.methods.shapley.trees import TreeMargins
from reportgen.models.quiet import quiet
from reportgen.models.structure.stages import Stages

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
    def of(cls, shortcut: MarginShortcut, slope: float, players: Players, output: int) -> "TreePairs":
        """`slope` is that of the wanted scale against the margin."""
        margins, stages = shortcut.margins, shortcut.stages
        assert isinstance(margins, TreeMargins)
        margin, sign = shortcut.margin_of(output)
        return cls(margins.trees, shortcut.owners(players)[margins.used], len(players), stages, margin, sign * slope)

    def seconds(self, reference_rows: int, rows: int) -> tuple[float, float] | None:
        """Nominal times for `statistics` of the reference and for `indices`; None where the counts would not fit."""
        cost = self.cost(reference_rows, rows)
        if cost is None:
            return None
        widths = self._layout[1][self._own_leaves(self.margin) != 0]
        passes = float((widths * (widths + 3) / 2).sum())
        of_statistics = 3 * cost.setup_seconds + reference_rows * passes * _PAIR_SECONDS
        return of_statistics, cost.setup_seconds + rows * cost.seconds_a_row * float(widths.sum() / max(len(widths), 1))

    def pairs_among(self, candidates: Ints) -> Ints:
        """Pairs × 2: all of a few candidates, and of many only those that share a path in some tree."""
        if len(candidates) <= MOST_PLAYERS:
            return pairs_of(candidates)
        met = np.zeros((self.players, self.players), dtype=bool)
        leaves = np.flatnonzero(self._own_leaves(self.margin))
        tree_passes.mark_pairs(self.trees.nodes, leaves, *self._layout, self.owners, met)
        return np.asarray(candidates[np.argwhere(np.triu(met[np.ix_(candidates, candidates)], 1))])

    def count(self, rows: pd.DataFrame, shares: Floats) -> PatternCounts:
        blocks = [slice(start, start + MAX_ROWS) for start in range(0, len(rows), MAX_ROWS)]
        with quiet():
            parts = (self.summarise(self.stages.features(rows.iloc[block]), shares[block]) for block in blocks)
            return reduce(self.merge, parts)

    def statistics(self, rows: pd.DataFrame, shares: Floats, counts: PatternCounts, pairs: Ints) -> Statistics:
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
        return Statistics.exact(pairs, interaction, joint, variances[-2], variances[-1], self._rounding)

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
            tree_passes.add_indices(*arguments)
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
            tree_passes.add_dependences(*arguments)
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
