"""Shapley values of a sum of leaves against each background row: interventional TreeSHAP (Lundberg et al., 2020).

A walk goes down a tree with the instance and many background rows together. It forks only where a row parts from the
instance: on one side the split's player is held at the instance's value, on the other at the row's. Each leaf is so
reached with some players inside the coalition and some outside it. Arrays by row have the instance at 0.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.compiled import compiled, goes_left, is_below, leaf_weights, span
from reportgen.methods.shapley.game import WorthsByStep
from reportgen.methods.shapley.margins import Bounds
from reportgen.methods.shapley.patterns import PatternGames
from reportgen.models.structure import TREE_PACKAGES, Matrix, Nodes, TreeEnsemble

_BLOCK_ROWS = 2_048  # walked together; their sums stay in the processor's cache
_BLOCK_CELLS = 4_000_000  # for the walk's lists of rows, one for each level of depth
_NODE_SECONDS = 2e-9
# Against the walk for exact values, which shares its work among many rows: a row's own walk, and a pair of orderings.
_STEP_WALK_COST = 3.0
_STEP_PAIR_COST = 0.4
_INSIDE, _OUTSIDE, _FREE = 0, 1, 2

# What the walk writes.
_VALUES = 0  # players × rows: Shapley values of the sum of leaves
_TERMS = 1  # 1 × the rows' tables of 2^k, end to end: terms whose subset sums value the coalitions
_BOUNDS = 2  # (players + 2) × rows: 1 where a player can matter; the lowest and highest possible sums

# The steps on the stack. A fork first takes the rows' side, with its player outside the coalition.
_VISIT = 0  # go down from a node with a list of rows
_SWITCH = 1  # back at a fork: take the instance's side, with the player inside
_RELEASE = 2  # back at a fork again: both sides are done, and the player is free
_ROUNDING = 8 * float(np.finfo(np.float64).eps)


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

    @property
    def length(self) -> int:
        return max(len(margin.roots) for margin in self.trees.sums)

    def games(self, features: Matrix, owners: Ints, players: int) -> "_TreeGames":
        return _TreeGames(self.trees, self.trees.encode(features, self.used), owners[self.used])

    @property
    def step_seconds(self) -> tuple[float, float]:
        return _STEP_WALK_COST * self.row_seconds, _STEP_PAIR_COST * self.row_seconds

    def steps(self, features: Matrix, owners: Ints) -> WorthsByStep:
        cells = np.ascontiguousarray(self.trees.encode(features, self.used).T)
        return partial(self._margins_by_step, cells, owners[self.used])

    def _margins_by_step(self, cells: Floats, owners: Ints, instances: Ints, others: Ints, ranks: Ints) -> Floats:
        trees = self.trees
        changes = np.zeros((self.count, len(ranks), 2, ranks.shape[1] + 2))
        for margin, out in zip(trees.sums, changes, strict=True):
            out[:, :, 0] = margin.constant
            _add_changes(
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
            leaves = _descend(trees.nodes, trees.left_levels, columns, starts, trees.depth)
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
            current = _descend(trees.nodes, trees.left_levels, columns, current, 1)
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
        written = self._walk_by_row(_BOUNDS, np.arange(rows), in_play, players + 2)
        constants = np.array([[margin.constant] for margin in self.trees.sums])
        return Bounds(
            matters=written[:, :, :players].sum(axis=0) > 0,
            lowest=constants + written[:, :, players],
            highest=constants + written[:, :, players + 1],
        )

    def shapley_values(self, rows: Ints, in_play: Bools) -> Floats:
        return self._walk_by_row(_VALUES, rows, in_play, in_play.shape[1])

    def tables(self, rows: Ints, in_play: Bools) -> Floats:
        earlier_players = in_play.cumsum(axis=1) - in_play
        bits = np.where(in_play, 1 << earlier_players, 0)
        edges = np.append(0, np.cumsum(1 << in_play.sum(axis=1)))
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
            _walk_trees(
                mode, trees.nodes, trees.left_levels, margin.roots, margin.leaves, trees.depth,
                columns, self.owners, by_player, np.append(0, offsets), weights, margin_out,
            )  # fmt: skip


@compiled
def _walk_trees(
    mode: int,
    nodes: Nodes,
    left_levels: Bools,
    roots: Ints,
    leaves: Floats,
    depth: int,
    columns: Floats,  # columns × rows
    owners: Ints,  # each column's player
    marks: Ints,  # players × rows: 0 where the player is out of play; else 1, or for _TERMS its bit
    offsets: Ints,  # by row: for _TERMS, where its table begins; else 0
    weights: Floats,  # for _VALUES, by the numbers outside and inside: a leaf's share to each side
    out: Floats,
) -> None:
    """Adds what `mode` names to `out`, depth first over the trees at `roots`.

    The rows at a node are `row_lists[first:last]`. Those that parted from the instance at a fork are
    `row_lists[forked:top]`, and the space from `top` on is free.
    """
    players, count = marks.shape
    free = marks != 0  # in play, and not held at the instance
    outside = np.zeros(players, np.bool_)  # held at the row: the same for all rows that reach a node
    outsiders = 0
    inside_marks, outside_marks, subsets = offsets.copy(), np.zeros(count, np.intp), np.zeros(count, np.intp)
    # For _VALUES, running sums over leaves: what they give to each player inside, what they take from
    # each player outside, and their sizes. A fork's player gets the change over each of its sides.
    gains, losses, sizes = np.zeros(count), np.zeros(count), np.zeros(count)
    lowest, highest = np.full(count, np.inf), np.full(count, -np.inf)
    # Lists of rows, one above another, and the steps still to take. Neither outgrows the depth.
    row_lists = np.empty((depth + 2) * count, np.uint32)
    stack = np.empty((depth + 2, 6), np.intp)
    for slot in span(0, count):
        row_lists[slot] = slot

    for root in roots:
        stack_size = _push(stack, 0, (_VISIT, root, 1, count, 0, count))
        while stack_size:
            stack_size -= 1
            step, node_index, first, last, forked, top = stack[stack_size]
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
                stack_size = _push(stack, stack_size, (_RELEASE, node_index, first, last, forked, top))
                node_index = node.left if goes_left(node, left_levels, columns[node.column, 0]) else node.right

            while nodes[node_index].left >= 0:
                node = nodes[node_index]
                column, player = np.uintp(node.column), np.uintp(owners[node.column])
                # Read once: the loops below are most of the time, and have no branch that depends on the row.
                is_numeric, threshold, missing_left = node.levels == 0, node.threshold, node.missing_left
                if outside[player]:
                    # Each row goes its own way: those going left to the front, the rest to the back.
                    middle, end = top, top + last - first
                    back = end - 1
                    for slot in span(first, last):
                        row = row_lists[slot]
                        value = columns[column, row]
                        left = (
                            is_below(value, threshold, missing_left)
                            if is_numeric
                            else goes_left(node, left_levels, value)
                        )
                        row_lists[np.uintp(middle)] = row_lists[np.uintp(back)] = row
                        middle += left  # written at both ends and kept at one, which spares a branch
                        back -= not left
                    if top < middle < end:
                        stack_size = _push(stack, stack_size, (_VISIT, np.intp(node.right), middle, end, 0, end))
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
                    row_left = (
                        is_below(value, threshold, missing_left) if is_numeric else goes_left(node, left_levels, value)
                    )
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
                stack_size = _push(stack, stack_size, (_SWITCH, node_index, first, last, top, end))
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
                    term = -leaf if _has_odd_parity(subset) else leaf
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
                if abs(player_values[slot]) <= _ROUNDING * sizes[slot]:
                    player_values[slot] = 0


@compiled
def _push(stack: Ints, stack_size: int, work: tuple[Any, ...]) -> int:
    for field in range(len(work)):
        stack[stack_size, field] = work[field]
    return stack_size + 1


@compiled
def _has_odd_parity(bits: int) -> int:
    """Whether an odd number of the lowest 32 bits is set."""
    bits ^= bits >> 16
    bits ^= bits >> 8
    bits ^= bits >> 4
    return (0x6996 >> (bits & 15)) & 1  # bit i of the constant is the parity of i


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
def _descend(nodes: Nodes, left_levels: Bools, columns: Floats, starts: Ints, steps: int) -> Ints:
    """Where each row stands at most `steps` below each of its nodes in `starts`: trees × rows."""
    ends = starts.copy()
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
    nodes: Nodes,
    left_levels: Bools,
    roots: Ints,
    leaves: Floats,
    depth: int,
    cells: Floats,  # rows × columns
    owners: Ints,  # each column's player
    instances: Ints,  # by ordering: its instance's row of `cells`
    others: Ints,  # and its background row's; orderings of the same two rows stand together
    ranks: Any,  # orderings × players
    out: Floats,  # orderings × 2 × (players + 2)
) -> None:
    """Adds the changes in the sum from step to step: for the players that have joined, and for all the others.

    Along an ordering a leaf counts from the step at which the last player that must be inside joins, until the first
    that must be outside does. All orderings of two rows share one walk.
    """
    orderings, players = ranks.shape
    first = 0
    while first < orderings:
        last = first + 1
        while last < orderings and instances[last] == instances[first] and others[last] == others[first]:
            last += 1
        joins = np.empty((players, last - first), np.uint16)
        for ordering in range(first, last):
            for player in range(players):
                joins[player, ordering - first] = ranks[ordering, player] + 1
        instance, background_row = cells[instances[first]], cells[others[first]]
        _add_row(nodes, left_levels, roots, leaves, depth, instance, background_row, owners, joins, out[first:last])
        first = last


@compiled
def _add_row(
    nodes: Nodes,
    left_levels: Bools,
    roots: Ints,
    leaves: Floats,
    depth: int,
    instance: Floats,
    background_row: Floats,
    owners: Ints,
    joins: Any,  # players × orderings: the step at which each joins
    out: Floats,
) -> None:
    players, orderings = joins.shape
    sides = np.full(players, _FREE, np.uint8)
    held = np.empty(depth + 1, np.intp)  # the player of each fork above
    # By side and by the number of players held on it: the earliest and the latest step at which one of them joins.
    earliest, latest = np.empty((2, depth + 1, orderings), np.uint16), np.empty((2, depth + 1, orderings), np.uint16)
    earliest[:, 0], latest[:, 0] = players + 1, 0
    counts = np.zeros(2, np.intp)
    stack = np.empty((depth + 2, 4), np.intp)  # a fork's branch: its node, the forks above, its player and its side

    for root in roots:
        index, forks, stack_size = root, 0, 0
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
                    stack[stack_size, 0], stack[stack_size, 1] = child, forks
                    stack[stack_size, 2], stack[stack_size, 3] = player, child_side
                    stack_size += 1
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
            forks_above = stack[stack_size - 1, 1] if stack_size else 0
            while forks > forks_above:
                forks -= 1
                counts[sides[held[forks]]] -= 1
                sides[held[forks]] = _FREE
            if not stack_size:
                break
            stack_size -= 1
            index, player, new_side = (
                stack[stack_size, 0],
                np.uintp(stack[stack_size, 2]),
                np.uintp(stack[stack_size, 3]),
            )
            before, after = np.uintp(counts[new_side]), np.uintp(counts[new_side] + 1)
            for ordering in span(0, orderings):
                earliest[new_side, after, ordering] = min(earliest[new_side, before, ordering], joins[player, ordering])
                latest[new_side, after, ordering] = max(latest[new_side, before, ordering], joins[player, ordering])
            sides[player], held[forks] = new_side, player
            counts[new_side] += 1
            forks += 1
