"""A forest that weighs the sampled rows by how often they share a leaf with a given row, and can be stored as JSON."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator
from scipy.sparse import csr_array

from reportgen.arrays import Bools, Floats, Ints
from reportgen.results.base import Record

NEEDED_GAIN = 0.03  # how much better than the column alone a forest must score to be used
_TREES = 40
_LEAF_ROWS = 5
_CALIBRATION_ROWS = 600
_BATCH = 500

Summary = Callable[[Floats], Floats]  # of rows × weights of the sampled rows


def _pack(array: NDArray[Any]) -> str:
    file = io.BytesIO()
    np.save(file, array.astype(np.min_scalar_type(array.max())) if array.dtype.kind == "i" else array)
    return base64.b64encode(file.getvalue()).decode()


def _unpack(value: Any) -> Any:
    return np.load(io.BytesIO(base64.b64decode(value)), allow_pickle=False) if isinstance(value, str) else value


_Packed = Annotated[NDArray[Any], PlainValidator(_unpack), PlainSerializer(_pack)]  # no whole number is negative


@dataclass(frozen=True)
class Peers:
    """Encoded rows, from whose other features one feature is judged."""

    columns: Floats
    terms: Floats  # the same columns, for a linear fit
    twins: Ints  # each row's place among the sampled rows, or −1

    def __getitem__(self, rows: Ints) -> "Peers":
        return Peers(self.columns[rows], self.terms[rows], self.twins[rows])

    def narrowed(self, columns: Bools) -> "Peers":
        return Peers(self.columns[:, columns], self.terms[:, columns], self.twins)


class Forest(Record):
    roots: _Packed
    columns: _Packed  # by node, like the next two
    thresholds: _Packed
    children: _Packed  # a leaf's are itself
    leaves: _Packed  # sampled rows × trees
    unseen: _Packed  # likewise

    def reached(self, rows: Floats) -> Ints:
        """Rows × trees: the leaf that each row falls into."""
        values = rows.astype(np.float32)
        nodes = np.tile(self.roots.astype(np.intp), len(rows))
        moving = np.arange(len(nodes))
        while len(moving := moving[self.children[nodes[moving], 0] != nodes[moving]]):
            at = nodes[moving]
            right = values[moving // _TREES, self.columns[at]] > self.thresholds[at]
            nodes[moving] = self.children[at, right.astype(np.intp)]
        return nodes.reshape(-1, _TREES)

    def summarise(self, summary: Summary, leaves: Ints, twins: Ints) -> Floats:
        """A row that is itself a sampled one is weighed by the trees that never saw it, and not against itself."""
        sizes = np.bincount(self.leaves.ravel(), minlength=len(self.columns))
        members = self._by_leaf(self.leaves, np.ones(self.leaves.shape)).T.tocsr()

        def weights(leaves: Ints, twins: Ints) -> Floats:
            sampled = (twins >= 0)[:, None]
            shares = (self.unseen[twins] | ~sampled) / np.maximum(sizes[leaves] - sampled, 1)
            found: Floats = (self._by_leaf(leaves, shares) @ members).toarray()
            found[np.flatnonzero(sampled), twins[twins >= 0]] = 0
            found /= found.sum(axis=1, keepdims=True)
            return found

        batches = (slice(start, start + _BATCH) for start in range(0, len(twins), _BATCH))
        return np.concatenate([summary(weights(leaves[batch], twins[batch])) for batch in batches])

    def _by_leaf(self, leaves: Ints, values: Floats) -> csr_array:
        starts = np.arange(0, leaves.size + 1, _TREES)
        return csr_array((values.ravel(), leaves.ravel(), starts), shape=(len(leaves), len(self.columns)))


def grow(sample: Floats, target: Floats, random: np.random.Generator) -> tuple[Forest, Ints]:
    """Each tree sees half of the rows, and the next one the other half. Also draws the rows to calibrate on."""
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    rows, width = sample.shape
    values = np.ascontiguousarray(sample if width else np.zeros((rows, 1)), dtype=np.float32)
    calibration = np.sort(random.permutation(rows)[:_CALIBRATION_ROWS])
    state = np.random.RandomState(random.integers(2**32))
    model = ExtraTreeRegressor(min_samples_leaf=_LEAF_ROWS, max_features=min(values.shape[1], 30), random_state=state)
    unseen = np.ones((rows, _TREES), dtype=bool)
    trees = []
    with config_context(skip_parameter_validation=True):
        for number in range(_TREES):
            if number % 2:
                unseen[:, number] = ~unseen[:, number - 1]
            else:
                unseen[random.permutation(rows)[: rows // 2], number] = False
            seen = np.flatnonzero(~unseen[:, number])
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
        unseen=unseen,
    )
    return forest, calibration
