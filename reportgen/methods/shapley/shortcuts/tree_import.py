"""Lays a treelite model out for the walk."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.shortcuts import link
from reportgen.methods.shapley.shortcuts.link import Link
from reportgen.methods.shapley.shortcuts.matrix import Matrix
from reportgen.methods.shapley.shortcuts.trees import Sum, Trees
from reportgen.methods.shapley.shortcuts.unusable import Unusable
from reportgen.methods.shapley.shortcuts.walk import NODE, Nodes

# Treelite's codes for kinds of node and for comparisons.
_CATEGORICAL = 2
_LESS, _LESS_OR_EQUAL = 2, 3
_MOST_LEVEL_FLAGS = 200_000_000


class _Fields:
    """A field of every tree, end to end. The accessor is used since the JSON dump fails on NaN."""

    def __init__(self, model: Any) -> None:
        self._trees = [model.get_tree_accessor(tree) for tree in range(model.num_tree)]
        self._read: dict[str, list[Any]] = {}
        self.sizes = np.array([len(part) for part in self.by_tree("cleft")])
        self.roots: Ints = np.cumsum(self.sizes) - self.sizes

    def by_tree(self, name: str) -> list[Any]:
        if name not in self._read:
            self._read[name] = [tree.get_field(name) for tree in self._trees]
        return self._read[name]

    def __getitem__(self, name: str) -> Any:
        return np.concatenate(self.by_tree(name))

    def places(self, name: str, within: str) -> Ints:
        """Places in each tree's own field `within`, as places in all of them."""
        lengths = np.array([len(part) for part in self.by_tree(within)])
        places: Ints = self[name].astype(np.intp) + np.repeat(np.cumsum(lengths) - lengths, self.sizes)
        return places


def trees_of(model: Any, encode: Callable[[Matrix, Ints], Floats]) -> Trees:
    fields = _Fields(model)
    is_split = fields["cleft"] >= 0
    nodes = np.zeros(len(is_split), dtype=NODE)
    nodes["left"] = np.where(is_split, fields.places("cleft", "cleft"), -1)
    nodes["right"] = fields.places("cright", "cleft")
    nodes["missing_left"] = fields["default_left"]
    used, nodes["column"][is_split] = np.unique(fields["split_index"][is_split], return_inverse=True)
    by_level, comparison = fields["node_type"] == _CATEGORICAL, fields["cmp"]
    if not np.isin(comparison[is_split & ~by_level], (_LESS, _LESS_OR_EQUAL)).all():
        raise Unusable("its splits compare values in an unknown way")
    thresholds = fields["threshold"].astype(np.float64)
    nodes["threshold"] = np.where(comparison == _LESS, np.nextafter(thresholds, -np.inf), thresholds)
    left_levels = _left_levels(fields, nodes, np.flatnonzero(by_level))
    sums = _sums(model.get_header_accessor(), fields, is_split)
    # A row and the instance together come to about 3 n^0.6 of a tree's n nodes.
    visits = sum(3 * (fields.sizes[np.searchsorted(fields.roots, part.roots)] ** 0.6).sum() for part in sums)
    return Trees(nodes, left_levels, _depth(nodes, fields.roots), sums, used.astype(np.intp), encode, 2e-9 * visits)


def link_of(model: Any) -> Link:
    header = model.get_header_accessor()
    name, sigmoid = (header.get_field("postprocessor"), link.sigmoid(float(header.get_field("sigmoid_alpha")[0])))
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


def _left_levels(fields: _Fields, nodes: Nodes, splits: Ints) -> Bools:
    """Each categorical split's flags. Fills in where the nodes find them."""
    if not len(splits):
        return np.zeros(1, dtype=bool)
    listed = fields["category_list"].astype(np.intp)
    begins, ends = (fields.places(f"category_list_{end}", "category_list")[splits] for end in ("begin", "end"))
    lists = [listed[begin:end] for begin, end in zip(begins, ends, strict=True)]
    widths = np.array([codes.max(initial=0) + 2 for codes in lists])
    if widths.sum() > _MOST_LEVEL_FLAGS:
        raise Unusable("its category codes are too large")
    firsts = np.cumsum(widths) - widths
    nodes["first_level"][splits], nodes["levels"][splits] = firsts, widths - 1
    flags = np.repeat(fields["category_list_right_child"][splits].astype(bool), widths)
    flags[np.concatenate(lists) + np.repeat(firsts, ends - begins)] ^= True
    return flags


def _sums(header: Any, fields: _Fields, is_split: Bools) -> tuple[Sum, ...]:
    constants, classes = header.get_field("base_scores").tolist(), header.get_field("class_id")
    if len(vectors := fields["leaf_vector"]):
        begins = fields.places("leaf_vector_begin", "leaf_vector") * ~is_split
        values = [_centred(vectors[begins + place], fields, is_split) for place in range(len(constants))]
        members = [np.ones_like(classes, dtype=bool)] * len(constants)
    else:
        values = [_centred(fields["leaf_value"], fields, is_split)] * len(constants)
        members = [classes == place for place in range(len(constants))]
    averages = header.get_field("average_tree_output")[0]
    sums = []
    for constant, (centres, leaves), trees in zip(constants, values, members, strict=True):
        share = 1 / trees.sum() if averages else 1
        scaled = leaves * share if averages else leaves
        sums.append(Sum(constant + centres[trees].sum() * share, fields.roots[trees], scaled))
    return tuple(sums)


def _centred(values: Floats, fields: _Fields, is_split: Bools) -> tuple[Floats, Floats]:
    """Each tree's median leaf, and the leaves less that: a large offset then costs the walk no digits."""
    trees = np.split(values[~is_split], np.cumsum(~is_split, dtype=np.intp)[fields.roots[1:] - 1])
    centres = np.array([np.sort(leaves)[len(leaves) // 2] for leaves in trees], dtype=np.float64)
    return centres, values - np.repeat(centres, fields.sizes)


def _depth(nodes: Nodes, roots: Ints) -> int:
    depth, level = 0, nodes[roots]
    while len(level := level[level["left"] >= 0]):
        depth, level = depth + 1, nodes[np.concatenate([level["left"], level["right"]])]
    return depth
