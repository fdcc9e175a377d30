"""Turns a treelite model, which every tree library can be imported as, into a `TreeEnsemble`."""

import importlib
from types import ModuleType
from typing import Any

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.models.structure import link
from reportgen.models.structure.link import Link
from reportgen.models.structure.margins import NODE, Encode, Nodes, TreeEnsemble, TreeSum
from reportgen.models.structure.unusable import Unusable

# Optional packages. The first reads trees and the second walks them, so neither is of use alone.
TREE_PACKAGES = ("treelite", "numba")

# Treelite's codes for kinds of node and for comparisons.
_CATEGORICAL = 2
_LESS = 2
_LESS_OR_EQUAL = 3
_MAX_LEVEL_FLAGS = 200_000_000


def import_treelite() -> ModuleType:
    try:
        for package in TREE_PACKAGES:
            importlib.import_module(package)
    except ImportError as error:
        raise Unusable("it needs treelite and numba (pip install treelite numba)") from error
    return importlib.import_module("treelite")


class _Fields:
    """A field of every tree, end to end. The accessor is used since the JSON dump fails on NaN."""

    def __init__(self, model: Any) -> None:
        self._trees = [model.get_tree_accessor(tree) for tree in range(model.num_tree)]
        self._cache: dict[str, list[Any]] = {}
        self.node_counts = np.array([len(part) for part in self.by_tree("cleft")])
        self.roots: Ints = np.cumsum(self.node_counts) - self.node_counts

    def by_tree(self, name: str) -> list[Any]:
        if name not in self._cache:
            self._cache[name] = [tree.get_field(name) for tree in self._trees]
        return self._cache[name]

    def __getitem__(self, name: str) -> Any:
        return np.concatenate(self.by_tree(name))

    def positions(self, name: str, within: str) -> Ints:
        """A field of positions in each tree's own field `within`, as positions in that of all trees."""
        lengths = np.array([len(part) for part in self.by_tree(within)])
        offsets = np.cumsum(lengths) - lengths
        positions: Ints = self[name].astype(np.intp) + np.repeat(offsets, self.node_counts)
        return positions


def read_ensemble(model: Any, encode: Encode) -> TreeEnsemble:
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


def read_link(model: Any) -> Link:
    header = model.get_header_accessor()
    name = header.get_field("postprocessor")
    sigmoid = link.sigmoid(float(header.get_field("sigmoid_alpha")[0]))
    links = {
        "identity": link.IDENTITY,
        "identity_multiclass": link.IDENTITY,
        "exponential": link.EXP,
        "softmax": link.SOFTMAX,
        "sigmoid": sigmoid,
        "multiclass_ova": sigmoid,
        "signed_square": Link(lambda margins: margins * np.abs(margins)),
        "logarithm_one_plus_exp": Link(lambda margins: np.logaddexp(0, margins)),
    }
    if name not in links:
        raise Unusable(f"its output function, {name}, is not supported")
    return links[name]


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
    leaf_vectors = fields["leaf_vector"]
    if len(leaf_vectors):  # every tree adds to every margin
        begins = np.where(is_split, 0, fields.positions("leaf_vector_begin", "leaf_vector"))
        centred = [_centre_leaves(leaf_vectors[begins + margin], fields, is_split) for margin in margins]
        members = [np.ones_like(margin_of_tree, dtype=bool)] * len(margins)
    else:
        centred = [_centre_leaves(fields["leaf_value"], fields, is_split)] * len(margins)
        members = [margin_of_tree == margin for margin in margins]

    is_average = header.get_field("average_tree_output")[0]
    sums = []
    for constant, (medians, leaves), trees in zip(constants, centred, members, strict=True):
        offset = medians[trees].sum()
        if is_average:
            share = 1 / trees.sum()
            offset, leaves = offset * share, leaves * share
        sums.append(TreeSum(constant + offset, fields.roots[trees], fields.node_counts[trees], leaves))
    return tuple(sums)


def _centre_leaves(values: Floats, fields: _Fields, is_split: Bools) -> tuple[Floats, Floats]:
    """Each tree's median leaf, and the values by node less that: a large offset then costs the walk no digits."""
    leaves_so_far = np.cumsum(~is_split, dtype=np.intp)
    by_tree = np.split(values[~is_split], leaves_so_far[fields.roots[1:] - 1])
    medians = np.array([np.sort(leaves)[len(leaves) // 2] for leaves in by_tree], dtype=np.float64)
    return medians, values - np.repeat(medians, fields.node_counts)


def _depth(nodes: Nodes, roots: Ints) -> int:
    depth, layer = 0, nodes[roots]
    while (layer["left"] >= 0).any():
        splits = layer[layer["left"] >= 0]
        layer = nodes[np.concatenate([splits["left"], splits["right"]])]
        depth += 1
    return depth
