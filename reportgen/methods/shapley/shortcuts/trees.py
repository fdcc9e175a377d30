"""Margins that are a sum of leaves. The method is interventional TreeSHAP (Lundberg et al., 2020), see `walk`."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.shortcut import PredictSteps
from reportgen.methods.shapley.shortcuts import steps, walk
from reportgen.methods.shapley.shortcuts.leaf_weights import leaf_weights
from reportgen.methods.shapley.shortcuts.margins import Bounds
from reportgen.methods.shapley.shortcuts.pattern_games import PatternGames
from reportgen.models.structure.from_treelite import TREE_PACKAGES
from reportgen.models.structure.margins import TreeEnsemble
from reportgen.models.structure.matrix import Matrix

_BLOCK_ROWS = 2_048  # walked together; their sums stay in the processor's cache
_BLOCK_CELLS = 4_000_000  # for the walk's lists of rows, one for each level of depth
_NODE_SECONDS = 2e-9
# Against the walk for exact values, which shares its work among many rows: a row's own walk, and a pair of orderings.
_STEP_WALK_COST = 3.0
_STEP_PAIR_COST = 0.4


@dataclass(frozen=True, eq=False)
class TreeMargins:
    """Implements `Margins`."""

    trees: TreeEnsemble
    route = "tree walk"
    packages = TREE_PACKAGES

    @property
    def count(self) -> int:
        return len(self.trees.sums)

    @property
    def used(self) -> Ints:
        return self.trees.used

    @cached_property
    def row_seconds(self) -> float:
        # A row and the instance together come to about 3 n^0.6 of a tree's n nodes.
        visits = sum(3 * (margin.node_counts**0.6).sum() for margin in self.trees.sums)
        return float(_NODE_SECONDS * visits)

    def games(self, features: Matrix, owners: Ints, players: int) -> "_TreeGames":
        return _TreeGames(self.trees, self.trees.encode(features, self.used), owners[self.used])

    @property
    def step_seconds(self) -> tuple[float, float]:
        return _STEP_WALK_COST * self.row_seconds, _STEP_PAIR_COST * self.row_seconds

    def steps(self, features: Matrix, owners: Ints) -> PredictSteps:
        cells = np.ascontiguousarray(self.trees.encode(features, self.used).T)
        return partial(self._margins_by_step, cells, owners[self.used])

    def _margins_by_step(self, cells: Floats, owners: Ints, instances: Ints, others: Ints, ranks: Ints) -> Floats:
        trees = self.trees
        changes = np.zeros((self.count, len(ranks), 2, ranks.shape[1] + 2))
        for margin, out in zip(trees.sums, changes, strict=True):
            out[:, :, 0] = margin.constant
            steps.add_changes(
                trees.nodes, trees.left_levels, margin.roots, margin.leaves, trees.depth,
                cells, owners, instances, others, ranks, out,
            )  # fmt: skip
        return changes[..., :-1].cumsum(axis=-1)

    def mean_games(self, owners: Ints, players: int) -> PatternGames:
        return PatternGames(self.trees, owners[self.used], players)

    def predict(self, features: Matrix) -> Floats:
        trees = self.trees
        columns = trees.encode(features, trees.used)
        margins = []
        for margin in trees.sums:
            starts = np.repeat(margin.roots[:, None], columns.shape[1], axis=1)
            leaves = walk.descend(trees.nodes, trees.left_levels, columns, starts, trees.depth)
            margins.append(margin.constant + margin.leaves[leaves].sum(axis=0))
        return np.array(margins)

    def thresholds(self, features: Matrix, choices: Floats) -> tuple[Ints, Floats] | None:
        """A split on the row's own path down some tree, so that the edited row comes to it."""
        trees = self.trees
        if not len(trees.used):
            return None
        columns = trees.encode(features, trees.used)
        is_split = trees.nodes["left"] >= 0
        roots = np.concatenate([margin.roots for margin in trees.sums])
        roots = roots[is_split[roots]]
        # The whole part picks the tree, and the fraction how far down it to go.
        tree, fraction = np.divmod(choices * len(roots), 1)
        usual_depth = min(trees.depth, 2 * np.log2(len(trees.nodes) / len(roots)))
        steps = np.floor(fraction * usual_depth)
        current = chosen = roots[tree.astype(np.intp)][None]
        for step in range(int(steps.max())):
            current = walk.descend(trees.nodes, trees.left_levels, columns, current, 1)
            chosen = np.where((step < steps) & is_split[current], current, chosen)
        splits = trees.nodes[chosen[0]]
        # A split on categories, or on being missing, has no threshold: it is tried with a missing value.
        has_threshold = (splits["levels"] == 0) & (np.abs(splits["threshold"]) < np.finfo(np.float32).max)
        return trees.used[splits["column"]], np.where(has_threshold, splits["threshold"], np.nan)


@dataclass(frozen=True)
class _TreeGames:
    trees: TreeEnsemble
    columns: Floats  # the used features × rows, the instance first
    owners: Ints  # the player of each

    def bounds(self, in_play: Bools) -> Bounds:
        rows, players = in_play.shape
        written = self._walk_by_row(walk.BOUNDS, np.arange(rows), in_play, players + 2)
        constants = np.array([[margin.constant] for margin in self.trees.sums])
        return Bounds(
            matters=written[:, :, :players].sum(axis=0) > 0,
            lowest=constants + written[:, :, players],
            highest=constants + written[:, :, players + 1],
        )

    def shapley_values(self, rows: Ints, in_play: Bools) -> Floats:
        return self._walk_by_row(walk.VALUES, rows, in_play, in_play.shape[1])

    def tables(self, rows: Ints, in_play: Bools) -> Floats:
        earlier_players = in_play.cumsum(axis=1) - in_play
        bits = np.where(in_play, 1 << earlier_players, 0)
        edges = np.append(0, np.cumsum(1 << in_play.sum(axis=1)))
        starts = edges[:-1]
        tables = np.zeros((len(self.trees.sums), 1, edges[-1]))
        tables[:, 0, starts] = [[margin.constant] for margin in self.trees.sums]
        for block in self._blocks(len(rows)):
            self._walk(walk.TERMS, rows[block], bits[block], starts[block], tables)
        for table in tables[:, 0]:
            walk.sum_subsets(table, edges)
        return tables[:, 0]

    def _walk_by_row(self, mode: int, rows: Ints, in_play: Bools, width: int) -> Floats:
        """Margins × rows × width, for a mode that writes `width` numbers for each row."""
        margins = len(self.trees.sums)
        result = np.empty((margins, len(rows), width))
        for block in self._blocks(len(rows)):
            out = np.zeros((margins, width, len(rows[block]) + 1))
            self._walk(mode, rows[block], in_play[block], np.zeros_like(rows[block]), out)
            result[:, block] = out[:, :, 1:].transpose(0, 2, 1)
        return result

    def _blocks(self, rows: int) -> list[slice]:
        step = max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // (self.trees.depth + 1)))
        return [slice(start, start + step) for start in range(0, rows, step)]

    def _walk(self, mode: int, rows: Ints, marks: Ints | Bools, offsets: Ints, out: Floats) -> None:
        """Puts the instance before the rows, and walks each margin's trees."""
        trees = self.trees
        columns = self.columns.take(np.append(0, rows + 1), axis=1)
        by_player = np.zeros((marks.shape[1], len(rows) + 1), dtype=np.intp)
        by_player[:, 1:] = marks.T
        weights = leaf_weights(min(trees.depth, len(by_player)))
        for margin, margin_out in zip(trees.sums, out, strict=True):
            walk.walk(
                mode, trees.nodes, trees.left_levels, margin.roots, margin.leaves, trees.depth,
                columns, self.owners, by_player, np.append(0, offsets), weights, margin_out,
            )  # fmt: skip
