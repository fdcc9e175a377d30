"""What a fitted model is made of, in terms that belong to no library: stages, sums of trees or terms, and a link."""

import copy
import gc
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.data.table import with_columns
from reportgen.models.model import BOOSTERS, FAILURES, Model, as_matrix, checked, private_copy, quiet

Matrix = Any
Step = Callable[[Matrix], Matrix]

# A leaf has `left` below 0. A split on categories has `levels` above 0: its flags in `left_levels`, one for each code
# and a last for all other codes, begin at `first_level`. Any other split sends values up to `threshold` left.
_WHOLE_FIELDS = [(name, "i4") for name in ("left", "right", "column", "first_level", "levels")]
NODE = np.dtype([("threshold", "f8"), *_WHOLE_FIELDS, ("missing_left", "?")], align=True)
Nodes = NDArray[np.void]

# Features and the positions of some of them become the numbers that the library's splits compare: columns × rows.
Encode = Callable[[Matrix, Ints], Floats]

# Optional packages. The first reads trees and the second walks them, so neither is of use alone.
TREE_PACKAGES = ("treelite", "numba")

# Treelite's codes for kinds of node and for comparisons.
_CATEGORICAL = 2
_LESS = 2
_LESS_OR_EQUAL = 3
_MAX_LEVEL_FLAGS = 200_000_000

_CODE = (type, FunctionType, BuiltinFunctionType, ModuleType)
_ATOMS = frozenset({str, bytes, int, float, bool, type(None)})


class Unusable(Exception):
    """The reason, as a clause for the report."""


@dataclass(frozen=True, eq=False)
class Stages:
    """Rows pass `model.prepare`, `front`, `middle` and `estimator`; then each of `target_transformers` is undone.

    What comes out of the front is called the features. Each depends on one of the model's inputs only.
    """

    model: Model
    front: Sequence[Step]  # transformers that work column by column
    sources: Ints  # for each feature, the position of its input in `model.inputs`, or else in `model.columns`
    estimator: Any
    call_estimator: Step
    middle: Sequence[Step] = ()  # transformers from the first that may combine columns
    target_transformers: Sequence[Any] = ()  # the innermost first

    def features(self, rows: pd.DataFrame) -> Matrix:
        """The rows after the front."""
        try:
            with quiet():
                steps = [private_copy, self.model.prepare, *self.front]
                features = _through(steps, with_columns(rows, self.model.columns))
        except FAILURES:
            self.model.predict(rows)  # which names the row at fault
            raise
        return features.tocsr() if sparse.issparse(features) else features

    def predict(self, features: Matrix) -> Floats:
        """The library's own predictions from features, rows × outputs."""
        with quiet():
            raw = self._call_rest(features) if self.front else self.model.call(features)
        return checked(as_matrix(raw, features.shape[0], len(self.model.outputs)), self.model.probabilities)

    def _call_rest(self, features: Matrix) -> Floats:
        values = as_matrix(self.call_estimator(_through(self.middle, features)), features.shape[0])
        return both_classes(_through([part.inverse_transform for part in self.target_transformers], values), self.model)


def _through(steps: Sequence[Step], features: Matrix) -> Matrix:
    return reduce(lambda passed, step: step(passed), steps, features)


def both_classes(values: Floats, model: Model) -> Floats:
    """Where one value (the last axis) stands for the second of two classes, the first is put before it."""
    if values.shape[-1] == len(model.outputs):
        return values
    return np.concatenate([(1.0 if model.probabilities else 0.0) - values, values], axis=-1)


def is_elementwise(function: Any) -> bool:
    """Whether it is known to work value by value. None stands for the identity."""
    return function is None or (isinstance(function, np.ufunc) and function.nin == 1 and function.nout == 1)


@dataclass(frozen=True, eq=False)
class LinearTerms:
    coefficients: Floats  # margins × features
    intercepts: Floats  # by margin


@dataclass(frozen=True, eq=False)
class TreeSum:
    """One margin: a constant, and a leaf from each tree."""

    constant: float
    roots: Ints  # by tree
    node_counts: Ints  # by tree
    leaves: Floats  # by node of the whole ensemble


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    nodes: Nodes  # of all trees, end to end; their `column` is a position in `used`
    left_levels: Bools  # whether a category goes left; see NODE
    depth: int
    sums: tuple[TreeSum, ...]  # by margin
    used: Ints  # the features that some split reads
    encode: Encode

    def first_alike(self, features: Matrix) -> Ints:
        """For each row, the position of the first that every split sends the same way."""
        columns, splits = self.encode(features, self.used), self.nodes[self.nodes["left"] >= 0]
        sides = np.zeros((1 + len(columns), columns.shape[1]))
        for position in np.flatnonzero((columns != columns[:, :1]).any(axis=1)):
            own, values = splits[splits["column"] == position], columns[position]
            stretches = values if own["levels"].any() else np.searchsorted(np.sort(own["threshold"]), values)
            sides[position] = np.where(np.isnan(values), -np.inf, stretches)
        _, firsts, groups = np.unique(sides, axis=1, return_index=True, return_inverse=True)
        return firsts[groups.ravel()]


@dataclass(frozen=True)
class InverseLink:
    """A slope is set where the prediction, on that scale, is a straight line in the margin."""

    apply: Callable[[Floats], Floats]  # margins first, then any axes; the shape is kept
    slope: float | None = None
    log_odds_slope: float | None = None
    log_slope: float | None = None


@dataclass(frozen=True)
class MarginModel:
    """For two classes there may be one margin only, which gives the second."""

    terms: LinearTerms | TreeEnsemble
    link: InverseLink


# Links


def sigmoid(slope: float = 1.0) -> InverseLink:
    return InverseLink(partial(_expit, slope), log_odds_slope=slope)


def _expit(slope: float, margins: Floats) -> Floats:
    """1 / (1 + exp(−slope × margins)), in place after the first step, as the arrays can be large."""
    values = -slope * margins
    with np.errstate(over="ignore"):
        np.exp(values, out=values)
    values += 1
    return np.reciprocal(values, out=values)


def _normalise(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=0))


IDENTITY = InverseLink(np.asarray, slope=1.0)
EXP = InverseLink(np.exp, log_slope=1.0)
SOFTMAX = InverseLink(lambda margins: _normalise(np.exp(margins - margins.max(axis=0))))
ONE_VERSUS_REST = InverseLink(lambda margins: _normalise(_expit(1.0, margins)))


# Features as a library's splits see them


def float_columns(matrix: Matrix, columns: Ints, absent: float = 0.0) -> Floats:
    """A copy of some columns, as columns × rows. `absent` stands for what a sparse matrix leaves out."""
    if isinstance(matrix, pd.DataFrame):
        selected = matrix if len(columns) == matrix.shape[1] else matrix.iloc[:, columns]
        return np.array(selected.to_numpy(dtype=np.float64, na_value=np.nan).T, order="C")
    if not sparse.issparse(matrix):
        return np.ascontiguousarray(np.asarray(matrix).T[columns], dtype=np.float64)
    cells = matrix.tocsc()[:, columns].tocoo()
    values = np.full(cells.shape[::-1], absent)
    values[cells.col, cells.row] = cells.data
    return values


def float32_columns(matrix: Matrix, columns: Ints, absent: float = 0.0) -> Floats:
    """As `float_columns`, with each value rounded to the nearest float32."""
    with np.errstate(over="ignore"):
        return float_columns(matrix, columns, absent).astype(np.float32).astype(np.float64)


def with_category_codes(matrix: Matrix, training_levels: Sequence[Any] | None) -> Matrix:
    """Each categorical column as its codes among the training levels, or its own; NaN for any other level.

    `training_levels` has one list for each categorical column, in the columns' order.
    """
    if not isinstance(matrix, pd.DataFrame):
        return matrix
    positions = [position for position, dtype in enumerate(matrix.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    coded = matrix.copy(deep=False)
    for number, position in enumerate(positions):
        column = matrix.iloc[:, position].array
        levels = pd.Index(training_levels[number]) if training_levels else column.categories
        codes = np.append(levels.get_indexer(column.categories), -1)[column.codes]
        coded.isetitem(position, np.where(codes < 0, np.nan, codes))
    return coded


# Trees, read through Treelite


def import_treelite() -> ModuleType:
    """Treelite, or `Unusable` if it or Numba is not installed."""
    try:
        treelite, _ = map(importlib.import_module, TREE_PACKAGES)
    except ImportError as error:
        raise Unusable("it needs treelite and numba (pip install treelite numba)") from error
    return treelite


class _Fields:
    """A field of every tree, end to end. The accessor is used since the JSON dump fails on NaN."""

    def __init__(self, model: Any) -> None:
        trees = [model.get_tree_accessor(tree) for tree in range(model.num_tree)]
        self.by_tree = cache(lambda name: [tree.get_field(name) for tree in trees])
        self.node_counts = np.array([len(part) for part in self.by_tree("cleft")])
        self.roots: Ints = np.cumsum(self.node_counts) - self.node_counts

    def __getitem__(self, name: str) -> Any:
        return np.concatenate(self.by_tree(name))

    def positions(self, name: str, within: str) -> Ints:
        """A field of positions in each tree's own field `within`, as positions in that of all trees."""
        lengths = np.array([len(part) for part in self.by_tree(within)])
        offsets = np.cumsum(lengths) - lengths
        return np.asarray(self[name].astype(np.intp) + np.repeat(offsets, self.node_counts))


def read_ensemble(model: Any, encode: Encode) -> TreeEnsemble:
    """The trees of a Treelite model."""
    fields = _Fields(model)
    is_split = fields["cleft"] >= 0
    is_categorical = fields["node_type"] == _CATEGORICAL
    comparison = fields["cmp"]
    if not np.isin(comparison[is_split & ~is_categorical], (_LESS, _LESS_OR_EQUAL)).all():
        raise Unusable("its splits compare values in an unknown way")

    nodes = np.zeros(len(is_split), dtype=NODE)
    nodes["left"] = np.where(is_split, fields.positions("cleft", "cleft"), -1)
    nodes["right"] = fields.positions("cright", "cleft")
    nodes["missing_left"] = fields["default_left"]
    used, nodes["column"][is_split] = np.unique(fields["split_index"][is_split], return_inverse=True)
    thresholds = fields["threshold"].astype(np.float64)
    nodes["threshold"] = np.where(comparison == _LESS, np.nextafter(thresholds, -np.inf), thresholds)
    left_levels = _lay_out_levels(fields, nodes, np.flatnonzero(is_categorical))
    sums = _read_sums(model.get_header_accessor(), fields, is_split)
    return TreeEnsemble(nodes, left_levels, _depth(nodes, fields.roots), sums, used.astype(np.intp), encode)


def read_trees(model: Any, encode: Encode) -> MarginModel:
    """The trees of a Treelite model, with its output function."""
    header = model.get_header_accessor()
    name = header.get_field("postprocessor")
    links = {
        **dict.fromkeys(("identity", "identity_multiclass"), IDENTITY),
        **dict.fromkeys(("sigmoid", "multiclass_ova"), sigmoid(float(header.get_field("sigmoid_alpha")[0]))),
        "exponential": EXP,
        "softmax": SOFTMAX,
        "signed_square": InverseLink(lambda margins: margins * np.abs(margins)),
        "logarithm_one_plus_exp": InverseLink(lambda margins: np.logaddexp(0, margins)),
    }
    if name not in links:
        raise Unusable(f"its output function, {name}, is not supported")
    return MarginModel(read_ensemble(model, encode), links[name])


def _lay_out_levels(fields: _Fields, nodes: Nodes, splits: Ints) -> Bools:
    """The flags of all categorical splits, end to end. Fills in where each of these nodes finds its own."""
    if not len(splits):
        return np.zeros(1, dtype=bool)
    all_codes = fields["category_list"].astype(np.intp)
    begins = fields.positions("category_list_begin", "category_list")[splits]
    ends = fields.positions("category_list_end", "category_list")[splits]
    codes_by_split = [all_codes[begin:end] for begin, end in zip(begins, ends, strict=True)]
    widths = np.array([codes.max(initial=0) + 2 for codes in codes_by_split])
    if widths.sum() > _MAX_LEVEL_FLAGS:
        raise Unusable("its category codes are too large")
    firsts = np.cumsum(widths) - widths
    nodes["first_level"][splits] = firsts
    nodes["levels"][splits] = widths - 1
    # Where the listed codes go right, all others go left.
    flags = np.repeat(fields["category_list_right_child"][splits].astype(bool), widths)
    flags[np.concatenate(codes_by_split) + np.repeat(firsts, ends - begins)] ^= True
    return flags


def _read_sums(header: Any, fields: _Fields, is_split: Bools) -> tuple[TreeSum, ...]:
    constants = header.get_field("base_scores").tolist()
    margin_of_tree = header.get_field("class_id")
    margins = range(len(constants))
    if len(leaf_vectors := fields["leaf_vector"]):  # every tree adds to every margin
        begins = np.where(is_split, 0, fields.positions("leaf_vector_begin", "leaf_vector"))
        centred = [_centre_leaves(leaf_vectors[begins + margin], fields, is_split) for margin in margins]
        members = [np.ones_like(margin_of_tree, dtype=bool)] * len(margins)
    else:
        centred = [_centre_leaves(fields["leaf_value"], fields, is_split)] * len(margins)
        members = [margin_of_tree == margin for margin in margins]

    sums = []
    for constant, (medians, leaves), trees in zip(constants, centred, members, strict=True):
        offset = medians[trees].sum()
        if header.get_field("average_tree_output")[0]:
            share = 1 / trees.sum()
            offset, leaves = offset * share, leaves * share
        sums.append(TreeSum(constant + offset, fields.roots[trees], fields.node_counts[trees], leaves))
    return tuple(sums)


def _centre_leaves(values: Floats, fields: _Fields, is_split: Bools) -> tuple[Floats, Floats]:
    """Each tree's median leaf, and the values by node less that: a large offset then costs the walk no digits."""
    by_tree = np.split(values[~is_split], np.cumsum(~is_split, dtype=np.intp)[fields.roots[1:] - 1])
    medians = np.array([np.sort(leaves)[len(leaves) // 2] for leaves in by_tree], dtype=np.float64)
    return medians, values - np.repeat(medians, fields.node_counts)


def _depth(nodes: Nodes, roots: Ints) -> int:
    depth, layer = 0, nodes[roots]
    while len(splits := layer[layer["left"] >= 0]):
        depth, layer = depth + 1, nodes[np.concatenate([splits["left"], splits["right"]])]
    return depth


# Looking into a fitted object


def parts(whole: Any) -> list[Any]:
    """Every object that `whole` holds, however deep. Classes and functions are listed but not entered."""
    seen = {id(whole): whole}
    waiting = [whole]
    while waiting:
        item = waiting.pop()
        if issubclass(type(item), _CODE):
            continue
        inside = list(item.flat) if type(item) is np.ndarray and item.dtype == object else gc.get_referents(item)
        for part in inside:
            if type(part) not in _ATOMS and id(part) not in seen:
                seen[id(part)] = part
                waiting.append(part)
    return list(seen.values())


def library_of(item: Any) -> str:
    """The top-level module that defines a class, a function or an object's class."""
    if isinstance(item, ModuleType):
        return item.__name__.split(".")[0]
    owner = item if isinstance(item, _CODE) else type(item)
    return str(getattr(owner, "__module__", None) or "builtins").split(".")[0]


def on_one_thread(estimator: Any, shared: bool) -> Any:
    """The estimator with every part on one thread; a copy if it is `shared` with the user and must change."""
    for part in parts(estimator):
        # To scikit-learn None means one thread; to the boosting libraries, every core.
        threads = getattr(part, "n_jobs", 1) if hasattr(type(part), "get_params") else 1
        if threads == 1 or (threads is None and library_of(part) not in BOOSTERS):
            continue
        if shared:
            return on_one_thread(copy.deepcopy(estimator), shared=False)
        if library_of(part) == "xgboost":
            part.set_params(n_jobs=1)  # which also tells its booster
        else:
            part.n_jobs = 1
    return estimator
