"""A forest that weighs the sampled rows by how often they share a leaf with a given row, and can be stored as JSON."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from reportgen.arrays import Floats, Ints
from reportgen.methods.packed import Packed
from reportgen.results.base import Record

NEEDED_GAIN = 0.03  # how much better than the column alone a forest must score to be used
_TREES = 40
_LEAF_ROWS = 5
_CALIBRATION_ROWS = 600
_BATCH = 500

Summary = Callable[[Floats], Floats]  # of rows × weights of the sampled rows


class Forest(Record):
    roots: Packed  # each tree's first node
    columns: Packed  # by node, like the next two
    thresholds: Packed
    children: Packed  # a leaf's are itself
    leaves: Packed  # sampled rows × trees
    out_of_bag: Packed  # likewise: whether the tree was grown without the row

    def apply(self, rows: Floats) -> Ints:
        """Rows × trees: the leaf that each row falls into."""
        values = rows.astype(np.float32)
        nodes = np.tile(self.roots.astype(np.intp), len(rows))
        descending = np.arange(len(nodes))
        while True:
            at_leaf = self.children[nodes[descending], 0] == nodes[descending]
            descending = descending[~at_leaf]
            if not len(descending):
                return nodes.reshape(-1, _TREES)
            current = nodes[descending]
            goes_right = values[descending // _TREES, self.columns[current]] > self.thresholds[current]
            nodes[descending] = self.children[current, goes_right.astype(np.intp)]

    def summarise(self, summary: Summary, leaves: Ints, sample_positions: Ints) -> Floats:
        """`summary` of the weights that rows in these leaves (rows × trees) give to the sampled rows.

        Each tree spreads an equal weight over the sampled rows in the leaf, as in a quantile regression forest
        (Meinshausen 2006). A row that is itself sampled uses only its out-of-bag trees, and gives itself no weight.
        """
        leaf_sizes = np.bincount(self.leaves.ravel(), minlength=len(self.columns))
        members = self._by_leaf(self.leaves, np.ones(self.leaves.shape)).T.tocsr()

        def weights_of(leaves: Ints, positions: Ints) -> Floats:
            sampled = positions >= 0
            usable_trees = self.out_of_bag[positions] | ~sampled[:, None]
            other_rows = leaf_sizes[leaves] - sampled[:, None].astype(int)
            weights: Floats = (self._by_leaf(leaves, usable_trees / np.maximum(other_rows, 1)) @ members).toarray()
            weights[np.flatnonzero(sampled), positions[sampled]] = 0
            weights /= weights.sum(axis=1, keepdims=True)
            return weights

        batches = (slice(start, start + _BATCH) for start in range(0, len(leaves), _BATCH))
        return np.concatenate([summary(weights_of(leaves[batch], sample_positions[batch])) for batch in batches])

    def _by_leaf(self, leaves: Ints, values: Floats) -> csr_array:
        """Values of rows × trees, as a sparse matrix of rows × nodes."""
        starts = np.arange(0, leaves.size + 1, _TREES)
        return csr_array((values.ravel(), leaves.ravel(), starts), shape=(len(leaves), len(self.columns)))


def grow(sample: Floats, target: Floats, random: np.random.Generator) -> tuple[Forest, Ints]:
    """Extremely randomised trees on rows × columns, and the positions of some rows to calibrate on.

    Each tree sees half of the rows and the next one the other half, so that every row is out of bag equally often.
    """
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    rows, width = sample.shape
    values = np.ascontiguousarray(sample if width else np.zeros((rows, 1)), dtype=np.float32)
    calibration = np.sort(random.permutation(rows)[:_CALIBRATION_ROWS])
    state = np.random.RandomState(random.integers(2**32))
    model = ExtraTreeRegressor(min_samples_leaf=_LEAF_ROWS, max_features=min(values.shape[1], 30), random_state=state)
    out_of_bag = np.ones((rows, _TREES), dtype=bool)
    trees = []
    with config_context(skip_parameter_validation=True):
        for number in range(_TREES):
            if number % 2:
                out_of_bag[:, number] = ~out_of_bag[:, number - 1]
            else:
                out_of_bag[random.permutation(rows)[: rows // 2], number] = False
            seen = np.flatnonzero(~out_of_bag[:, number])
            trees.append(model.fit(values[seen], target[seen], check_input=False).tree_)
    counts = np.array([tree.node_count for tree in trees])
    roots = counts.cumsum() - counts
    children = np.concatenate([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    forest = Forest(
        roots=roots,
        columns=np.concatenate([tree.feature for tree in trees]).clip(0),
        thresholds=np.concatenate([tree.threshold for tree in trees]),
        children=np.where(children < 0, np.arange(len(children))[:, None], children + roots.repeat(counts)[:, None]),
        leaves=np.column_stack([tree.apply(values) for tree in trees]) + roots,
        out_of_bag=out_of_bag,
    )
    return forest, calibration
