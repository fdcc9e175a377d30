"""Margins that are a sum of leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import comb

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.shortcuts import walk
from reportgen.methods.shapley.shortcuts.margins import Survey
from reportgen.methods.shapley.shortcuts.matrix import Matrix

_BLOCK_ROWS = 2_048  # walked together; their sums stay in the processor's cache
_BLOCK_CELLS = 4_000_000  # for the walk's lists of rows, one for each level of depth


@dataclass(frozen=True, eq=False)
class Sum:
    """One margin: a constant, and a leaf from each tree."""

    constant: float
    roots: Ints
    leaves: Floats  # by node


@dataclass(frozen=True, eq=False)
class Trees:
    nodes: walk.Nodes  # of all trees; their `column` is a place in `used`
    left_levels: Bools
    depth: int
    sums: tuple[Sum, ...]
    used: Ints
    # Features and `used` become the numbers that the library compares: columns × rows.
    encode: Callable[[Matrix, Ints], Floats]
    row_seconds: float
    route = "tree walk"

    @property
    def count(self) -> int:
        return len(self.sums)

    def pairs(self, features: Matrix, owners: Ints, players: int) -> "_Pairs":
        return _Pairs(self, self.encode(features, self.used), owners[self.used])

    def predict(self, features: Matrix) -> Floats:
        columns = self.encode(features, self.used)
        margins = []
        for part in self.sums:
            starts = np.repeat(part.roots[:, None], columns.shape[1], axis=1)
            ends = walk.descend(self.nodes, self.left_levels, columns, starts, self.depth)
            margins.append(part.constant + part.leaves[ends].sum(axis=0))
        return np.array(margins)

    def edges(self, features: Matrix, choices: Floats) -> tuple[Ints, Floats] | None:
        """A split on the row's own path down some tree, so that the edited row comes to it."""
        if not len(self.used):
            return None
        columns = self.encode(features, self.used)
        roots = np.concatenate([part.roots for part in self.sums])
        roots = roots[self.nodes["left"][roots] >= 0]
        tree, chance = np.divmod(choices * len(roots), 1)
        here = chosen = roots[tree.astype(np.intp)][None]
        stops = np.floor(chance * min(self.depth, 2 * np.log2(len(self.nodes) / len(roots))))
        for step in range(int(stops.max())):
            here = walk.descend(self.nodes, self.left_levels, columns, here, 1)
            chosen = np.where((step < stops) & (self.nodes["left"][here] >= 0), here, chosen)
        splits = self.nodes[chosen[0]]
        # A split on categories, or on being missing, has no threshold: it is tried with a gap.
        movable = (splits["levels"] == 0) & (np.abs(splits["threshold"]) < np.finfo(np.float32).max)
        return self.used[splits["column"]], np.where(movable, splits["threshold"], np.nan)


@dataclass(frozen=True)
class _Pairs:
    trees: Trees
    columns: Floats
    owners: Ints

    def survey(self, in_play: Bools) -> Survey:
        found = self._by_row(walk.SURVEY, np.arange(len(in_play)), in_play, in_play.shape[1] + 2)
        constants = np.array([[part.constant] for part in self.trees.sums])
        matters = found[:, :, :-2].sum(axis=0) > 0
        return Survey(matters, constants + found[:, :, -2], constants + found[:, :, -1])

    def shares(self, rows: Ints, in_play: Bools) -> Floats:
        return self._by_row(walk.SHARES, rows, in_play, in_play.shape[1])

    def tables(self, rows: Ints, in_play: Bools) -> Floats:
        marks = in_play << (in_play.cumsum(axis=1) - in_play)
        bounds = np.append(0, np.cumsum(1 << in_play.sum(axis=1)))
        tables = np.zeros((self.trees.count, 1, bounds[-1]))
        tables[:, 0, bounds[:-1]] = [[part.constant] for part in self.trees.sums]
        for block in self._blocks(len(rows)):
            self._walk(walk.TERMS, rows[block], marks[block], bounds[:-1][block], tables)
        for table in tables[:, 0]:
            walk.sum_subsets(table, bounds)
        return tables[:, 0]

    def _by_row(self, mode: int, rows: Ints, in_play: Bools, width: int) -> Floats:
        found = np.empty((self.trees.count, len(rows), width))
        for block in self._blocks(len(rows)):
            out = np.zeros((self.trees.count, width, len(rows[block]) + 1))
            self._walk(mode, rows[block], in_play[block], np.zeros_like(rows[block]), out)
            found[:, block] = out[:, :, 1:].transpose(0, 2, 1)
        return found

    def _blocks(self, rows: int) -> list[slice]:
        step = max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // (self.trees.depth + 1)))
        return [slice(start, start + step) for start in range(0, rows, step)]

    def _walk(self, mode: int, rows: Ints, marks: Ints | Bools, offsets: Ints, out: Floats) -> None:
        trees = self.trees
        columns = self.columns.take(np.append(0, rows + 1), axis=1)
        by_player = np.zeros((marks.shape[1], len(rows) + 1), dtype=np.intp)
        by_player[:, 1:] = marks.T
        weights = _weights(min(trees.depth, len(by_player)))
        for part, written in zip(trees.sums, out, strict=True):
            walk.walk(
                mode, trees.nodes, trees.left_levels, part.roots, part.leaves, trees.depth,
                columns, self.owners, by_player, np.append(0, offsets), weights, written,
            )  # fmt: skip


@lru_cache(maxsize=8)
def _weights(most: int) -> Floats:
    """With b players outside and a inside: (a − 1)! b! / (a + b)!, and a! (b − 1)! / (a + b)!."""
    outside, inside = np.indices((most + 1, most + 1))
    sides = np.stack([inside, outside], axis=2)
    weights: Floats = (sides > 0) / np.maximum(sides, 1) / comb(inside + outside, inside)[:, :, None]
    return weights
