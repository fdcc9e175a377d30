"""Shapley values of a sum of leaves against each background row: interventional TreeSHAP (Lundberg et al., 2020).

A walk goes down a tree with the instance and many background rows together. It forks only where a row parts from the
instance: on one side the split's player is held at the instance's value, on the other at the row's. Each leaf is so
reached with some players inside the coalition and some outside it. Arrays by row have the instance at 0.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.compiled import Forest, bit_count, compiled, forests_of, goes_left, is_below, leaf_weights, span
from reportgen.methods.shapley.exact import player_bits, table_edges
from reportgen.methods.shapley.game import Players, RowContrast, WorthsByStep, batches
from reportgen.methods.shapley.joint import JointFeatures, with_forks
from reportgen.methods.shapley.patterns import ROUNDING, PatternGames
from reportgen.models.structure import TREE_PACKAGES, Matrix, TreeEnsemble

_BLOCK_ROWS = 2_048  # walked together; their sums stay in the processor's cache
_BLOCK_CELLS = 4_000_000  # for the walk's lists of rows, one for each level of depth
_NODE_SECONDS = 2e-9
_FORK_COST = 6  # of a split on a joint feature, for each of its sources, against that of a plain one
_STATE_SECONDS = 1e-7  # for a row, in one state of joint features
_INSIDE, _OUTSIDE, _FREE = 0, 1, 2

# What the walk writes.
_VALUES = 0  # players × rows: Shapley values of the sum of leaves
_TERMS = 1  # 1 × the rows' tables of 2^k, end to end: terms whose subset sums value the coalitions
_BOUNDS = 2  # (players + 2) × rows: 1 where a player can matter; the lowest and highest possible sums

# The steps on the stack. A fork first takes the rows' side, with its player outside the coalition.
_VISIT = 0  # go down from a node with a list of rows
_SWITCH = 1  # back at a fork: take the instance's side, with the player inside
_RELEASE = 2  # back at a fork again: both sides are done, and the player is free


class TreeMargins:
    """A model's margins, each a sum of leaves. In the methods, `owners` holds the player of each of the `features`."""

    route = "tree walk"  # its name in the report
    packages = TREE_PACKAGES

    def __init__(self, trees: TreeEnsemble, joint: list[JointFeatures]) -> None:
        self.trees, self.joint, self.forked = trees, joint, with_forks(trees, joint)
        self.count, self.used = len(trees.sums), trees.used
        self.length = max(len(margin.roots) for margin in trees.sums)  # the most terms that one margin adds up
        # A row and the instance together come to about 3 n^0.6 of a tree's n nodes.
        visits = sum(3 * (margin.node_counts**0.6).sum() for margin in trees.sums)
        self.row_seconds = float(_NODE_SECONDS * visits)  # nominal, for a background row in one pass
        columns = trees.nodes["column"][trees.nodes["left"] >= 0]
        for features in joint:
            share, sources = np.isin(columns, features.features).mean(), len(features.sources)
            self.row_seconds += _NODE_SECONDS * visits * share * sources * _FORK_COST + 2**sources * _STATE_SECONDS

    def games(self, contrast: RowContrast, features: Matrix, owners: Ints) -> "TreeGames":
        """Of the instance against each background row."""
        columns, players = self.trees.encode(features, self.used), contrast.players
        rows = np.arange(len(contrast.rows))
        for joint in self.joint:
            further = joint.columns(contrast.rows, players, np.zeros_like(rows), rows)
            further[:, 0] = 1
            columns = np.vstack([columns, further])
        return TreeGames(self.forked, columns, self._column_owners(owners, players))

    def mean_games(self, owners: Ints, players: int) -> PatternGames:
        """Against all rows of a reference at once. No joint feature may have sources in two players."""
        return PatternGames(self.trees, owners[self.used], players)

    def steps(self, rows: pd.DataFrame, players: Players, features: Matrix, owners: Ints) -> WorthsByStep:
        """For any two of these rows, but giving the margins: margins × n × 2 × (players + 1)."""
        cells = np.ascontiguousarray(self.trees.encode(features, self.used).T)
        owners = self._column_owners(owners, players)

        def margins_by_step(instances: Ints, others: Ints, ranks: Ints) -> Floats:
            # All orderings of the same two rows stand together, and share one walk.
            firsts = np.flatnonzero(np.diff(instances, prepend=-1) | np.diff(others, prepend=-1))
            instances, others, edges = instances[firsts], others[firsts], np.append(firsts, len(ranks))
            further = [joint.columns(rows, players, instances, others).T for joint in self.joint]
            of_instances = np.hstack([cells[instances], *map(np.ones_like, further)])
            of_others = np.hstack([cells[others], *further])
            changes = np.zeros((self.count, len(ranks), 2, len(players) + 2))
            for margin, forest, out in zip(self.trees.sums, forests_of(self.forked), changes, strict=True):
                out[:, :, 0] = margin.constant
                _add_changes(forest, owners, of_instances, of_others, edges, ranks, out)
            return changes[..., :-1].cumsum(axis=-1)

        return margins_by_step

    def _column_owners(self, owners: Ints, players: Players) -> Ints:
        return np.concatenate([owners[self.used], *(joint.owners(players) for joint in self.joint)])

    def predict(self, features: Matrix) -> Floats:
        """Margins × rows."""
        columns = self.trees.encode(features, self.used)
        margins = []
        for margin, forest in zip(self.trees.sums, forests_of(self.trees), strict=True):
            starts = np.repeat(margin.roots[:, None], columns.shape[1], axis=1)
            margins.append(margin.constant + margin.leaves[_descend(forest, columns, starts, forest.depth)].sum(axis=0))
        return np.array(margins)

    def thresholds(self, features: Matrix, choices: Floats) -> tuple[Ints, Floats]:
        """For each row, the feature and the value of a split on its own path, picked by `choices` in [0, 1)."""
        trees, forest = self.trees, forests_of(self.trees)[0]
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
            current = _descend(forest, columns, current, 1)
            chosen = np.where((step < steps) & is_split[current], current, chosen)
        splits = trees.nodes[chosen[0]]
        # A split on categories, or on being missing, has no threshold: it is tried with a missing value.
        has_threshold = (splits["levels"] == 0) & (np.abs(splits["threshold"]) < np.finfo(np.float32).max)
        return trees.used[splits["column"]], np.where(has_threshold, splits["threshold"], np.nan)


@dataclass(frozen=True)
class TreeGames:
    """`rows` are positions in the background, and `in_play` is rows × players."""

    trees: TreeEnsemble
    columns: Floats  # those that the trees read × rows, the instance first
    owners: Ints  # the player of each

    def bounds(self, in_play: Bools) -> tuple[Bools, Floats]:
        """For as many rows as `in_play` has: the players that can change a margin, and a bound on any margin's size."""
        rows, players = in_play.shape
        written = self._walk_by_row(_BOUNDS, np.arange(rows), in_play, players + 2)
        ends = written[:, :, players:] + [[[margin.constant]] for margin in self.trees.sums]
        return np.asarray(written[:, :, :players].any(axis=0)), np.abs(ends).max(axis=(0, 2))

    def shapley_values(self, rows: Ints, in_play: Bools) -> Floats:
        """Margins × rows × players."""
        return self._walk_by_row(_VALUES, rows, in_play, in_play.shape[1])

    def tables(self, rows: Ints, in_play: Bools) -> Floats:
        """Every coalition's margins: margins × the rows' tables, end to end. See `exact`."""
        bits, edges = player_bits(in_play), table_edges(in_play)
        starts = edges[:-1]
        tables = np.zeros((len(self.trees.sums), 1, edges[-1]))
        tables[:, 0, starts] = [[margin.constant] for margin in self.trees.sums]
        for block in self._blocks(len(rows)):
            self._walk(_TERMS, rows[block], bits[block], starts[block], tables)
        for table in tables[:, 0]:
            _sum_subsets(table, edges)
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
        return batches(rows, max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // (self.trees.depth + 1))))

    def _walk(self, mode: int, rows: Ints, marks: Ints | Bools, offsets: Ints, out: Floats) -> None:
        """Puts the instance before the rows, and walks each margin's trees."""
        columns = self.columns.take(np.append(0, rows + 1), axis=1)
        by_player = np.zeros((marks.shape[1], len(rows) + 1), dtype=np.intp)
        by_player[:, 1:] = marks.T
        weights = leaf_weights(min(self.trees.depth, len(by_player)))
        for forest, margin_out in zip(forests_of(self.trees), out, strict=True):
            _walk_trees(mode, forest, columns, self.owners, by_player, np.append(0, offsets), weights, margin_out)


@compiled
def _walk_trees(
    mode: int,
    forest: Forest,
    columns: Floats,  # columns × rows
    owners: Ints,  # each column's player
    marks: Ints,  # players × rows: 0 where the player is out of play; else 1, or for _TERMS its bit
    offsets: Ints,  # by row: for _TERMS, where its table begins; else 0
    weights: Floats,  # for _VALUES, by the numbers outside and inside: a leaf's share to each side
    out: Floats,
) -> None:
    """Adds what `mode` names to `out`, depth first.

    The rows at a node are `row_lists[first:last]`. Those that parted from the instance at a fork are
    `row_lists[forked:top]`, and the space from `top` on is free.
    """
    nodes, left_levels, roots, leaves, depth = forest
    players, count = marks.shape
    free = marks != 0  # in play, and not held at the instance
    # Held at the row, which is the same for all rows that reach a node. The values of joint features always are.
    outside = np.arange(players + 1) == players
    outsiders = 0
    inside_marks, outside_marks, subsets = offsets.copy(), np.zeros(count, np.intp), np.zeros(count, np.intp)
    # For _VALUES, running sums over leaves: what they give to each player inside, what they take from
    # each player outside, and their sizes. A fork's player gets the change over each of its sides.
    gains, losses, sizes = np.zeros(count), np.zeros(count), np.zeros(count)
    lowest, highest = np.full(count, np.inf), np.full(count, -np.inf)
    # Lists of rows, one above another, which do not outgrow the depth.
    row_lists = np.empty((depth + 2) * count, np.uint32)
    row_lists[:count] = np.arange(count)

    for root in roots:
        stack: list[tuple[Any, ...]] = [(np.intp(_VISIT), root, np.intp(1), count, np.intp(0), count)]
        while stack:
            step, node_index, first, last, forked, top = stack.pop()
            if step != _VISIT:
                node = nodes[node_index]
                player = np.uintp(owners[node.column])
                if step == _RELEASE:
                    for slot in span(forked, top):
                        row = row_lists[slot]
                        free[player, row] = True
                        inside_marks[row] -= 1 if mode == _VALUES else marks[player, row]
                        if mode == _VALUES:
                            out[player, row] += gains[row]
                    continue
                outside[player] = False
                outsiders -= 1
                for slot in span(forked, top):
                    row = row_lists[slot]
                    free[player, row] = False
                    inside_marks[row] += 1 if mode == _VALUES else marks[player, row]
                    if mode == _VALUES:
                        out[player, row] -= gains[row] + losses[row]
                    else:
                        outside_marks[row] -= marks[player, row]
                stack.append((_RELEASE, node_index, first, last, forked, top))
                node_index = node.left if goes_left(node, left_levels, columns[node.column, 0]) else node.right

            while nodes[node_index].left >= 0:
                node = nodes[node_index]
                column, player = np.uintp(node.column), np.uintp(owners[node.column])
                # Read once: the loops below are most of the time, and have no branch that depends on the row.
                numeric, cut, missing_left = node.levels == 0, node.threshold, node.missing_left
                if outside[player]:
                    # Each row goes its own way: those going left to the front, the rest to the back.
                    middle, end = top, top + last - first
                    back = end - 1
                    for slot in span(first, last):
                        row = row_lists[slot]
                        value = columns[column, row]
                        left = is_below(value, cut, missing_left) if numeric else goes_left(node, left_levels, value)
                        row_lists[np.uintp(middle)] = row_lists[np.uintp(back)] = row
                        middle += left  # written at both ends and kept at one, which spares a branch
                        back -= not left
                    if top < middle < end:
                        stack.append((_VISIT, np.intp(node.right), middle, end, 0, end))
                    if middle > top:
                        node_index, first, last = node.left, top, middle
                    else:
                        node_index, first, last = node.right, top, end
                    top = end
                    continue
                left = goes_left(node, left_levels, columns[node.column, 0])
                # List the rows that part from the instance here.
                end = top
                for slot in span(first, last):
                    row = row_lists[np.uintp(end)] = row_lists[slot]
                    value = columns[column, row]
                    row_left = is_below(value, cut, missing_left) if numeric else goes_left(node, left_levels, value)
                    end += (row_left != left) & free[player, row]
                if end == top:
                    node_index = node.left if left else node.right
                    continue
                for slot in span(top, end):
                    row = row_lists[slot]
                    if mode == _VALUES:
                        out[player, row] += losses[row]
                    else:
                        outside_marks[row] += marks[player, row]
                        if mode == _BOUNDS:
                            out[player, row] = 1
                outside[player] = True
                outsiders += 1
                stack.append((_SWITCH, node_index, first, last, top, end))
                node_index = node.right if left else node.left
                first, last, top = top, end, end

            leaf = leaves[node_index]
            if mode == _VALUES:
                for slot in span(first, last):
                    row = row_lists[slot]
                    insiders = np.uintp(inside_marks[row])
                    gains[row] += leaf * weights[outsiders, insiders, 0]
                    losses[row] += leaf * weights[outsiders, insiders, 1]
                    sizes[row] += abs(leaf)
            elif mode == _TERMS:
                # Inclusion and exclusion over the players outside: after subset sums, the leaf is
                # in just the coalitions that reach it.
                for subset in range(1 << outsiders):
                    term = -leaf if bit_count(subset) & 1 else leaf
                    for slot in span(first, last):
                        row = row_lists[slot]
                        out[0, np.uintp(inside_marks[row] + subsets[row])] += term
                        # The next subset of the players outside.
                        subsets[row] = (subsets[row] - outside_marks[row]) & outside_marks[row]
            else:
                for slot in span(first, last):
                    row = row_lists[slot]
                    lowest[row], highest[row] = min(lowest[row], leaf), max(highest[row], leaf)

        if mode == _BOUNDS:
            for slot in span(1, count):
                out[players, slot] += lowest[slot]
                out[players + 1, slot] += highest[slot]
                lowest[slot], highest[slot] = np.inf, -np.inf

    if mode == _VALUES:
        # Equal leaves on both sides of a fork cancel only to within rounding.
        for player_values in out:
            for slot in span(0, count):
                if abs(player_values[slot]) <= ROUNDING * sizes[slot]:
                    player_values[slot] = 0


@compiled
def _sum_subsets(tables: Floats, edges: Ints) -> None:
    """Each cell of each table of 2^k becomes the sum of the cells whose bits are among its own."""
    for row in range(len(edges) - 1):
        bit = 1
        if edges[row + 1] - edges[row] >= 8:
            _sum_eights(tables[edges[row] : edges[row + 1]])
            bit = 8
        while bit < edges[row + 1] - edges[row]:
            for start in range(edges[row], edges[row + 1], 2 * bit):
                without, holding = tables[start : start + bit], tables[start + bit : start + 2 * bit]
                for cell in range(bit):
                    holding[cell] += without[cell]
            bit *= 2


@compiled
def _sum_eights(table: Floats) -> None:
    """The three lowest bits in one pass, since their runs are too short for a loop."""
    for cells in table.reshape(-1, 8):
        for bit in (1, 2, 4):
            for cell in range(8):
                if cell & bit:
                    cells[cell] += cells[cell ^ bit]


@compiled
def _descend(forest: Forest, columns: Floats, starts: Ints, steps: int) -> Ints:
    """Where each row stands at most `steps` below each of its nodes in `starts`: trees × rows."""
    nodes, left_levels, ends = forest.nodes, forest.left_levels, starts.copy()
    for tree in range(ends.shape[0]):
        for row in range(ends.shape[1]):
            for _ in range(steps):
                node = nodes[ends[tree, row]]
                if node.left < 0:
                    break
                left = goes_left(node, left_levels, columns[node.column, row])
                ends[tree, row] = node.left if left else node.right
    return ends


@compiled
def _add_changes(
    forest: Forest, owners: Ints, instances: Floats, others: Floats, edges: Ints, ranks: Any, out: Floats
) -> None:
    """For `instances` and `others`, which are pairs × columns. `edges` says where each pair's orderings begin."""
    for pair in range(len(instances)):
        first, last = edges[pair], edges[pair + 1]
        joins = np.ascontiguousarray(ranks[first:last].T + 1).astype(np.uint16)
        _add_pair(forest, owners, instances[pair], others[pair], joins, out[first:last])


@compiled
def _add_pair(forest: Forest, owners: Ints, instance: Floats, background_row: Floats, joins: Any, out: Floats) -> None:
    """Adds the changes in the sum from step to step: for the players that have joined, and for all the others.

    `joins` is players × orderings, the step at which each joins, and `out` is orderings × 2 × (players + 2). A leaf
    counts from the step at which the last player that must be inside joins, until the first that must be outside does.
    """
    nodes, left_levels, roots, leaves, depth = forest
    players, orderings = joins.shape
    sides = np.full(players + 1, _FREE, np.uint8)
    sides[players] = _OUTSIDE  # the values of joint features
    held = np.empty(depth + 1, np.intp)  # the player of each fork above
    # By side and by the number of players held on it: the earliest and the latest step at which one of them joins.
    earliest, latest = np.empty((2, depth + 1, orderings), np.uint16), np.empty((2, depth + 1, orderings), np.uint16)
    earliest[:, 0], latest[:, 0] = players + 1, 0
    counts = np.zeros(2, np.intp)
    # A fork's branch: its node, the forks above, its player and its side. With a list, the walk takes much longer.
    stack = np.empty((depth + 2, 4), np.intp)

    for root in roots:
        index, forks, size = root, 0, 0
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
                    stack[size, 0], stack[size, 1], stack[size, 2], stack[size, 3] = child, forks, player, child_side
                    size += 1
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
            forks_above = stack[size - 1, 1] if size else 0
            while forks > forks_above:
                forks -= 1
                counts[sides[held[forks]]] -= 1
                sides[held[forks]] = _FREE
            if not size:
                break
            size -= 1
            index, player, new_side = stack[size, 0], np.uintp(stack[size, 2]), np.uintp(stack[size, 3])
            before, after = np.uintp(counts[new_side]), np.uintp(counts[new_side] + 1)
            for ordering in span(0, orderings):
                earliest[new_side, after, ordering] = min(earliest[new_side, before, ordering], joins[player, ordering])
                latest[new_side, after, ordering] = max(latest[new_side, before, ordering], joins[player, ordering])
            sides[player], held[forks] = new_side, player
            counts[new_side] += 1
            forks += 1
