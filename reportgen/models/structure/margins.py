"""A model as link(margins), where each margin is a sum of linear terms or of leaves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reportgen.arrays import Bools, Floats, Ints
from reportgen.models.structure.link import Link
from reportgen.models.structure.matrix import Matrix

# A leaf has `left` below 0. A split on categories has `levels` above 0: its flags in `left_levels`, one for each code
# and a last for all other codes, begin at `first_level`. Any other split sends values up to `threshold` left.
NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("left", "i4"),
        ("right", "i4"),
        ("column", "i4"),
        ("first_level", "i4"),
        ("levels", "i4"),
        ("missing_left", "?"),
    ],
    align=True,
)
Nodes = NDArray[np.void]

# Features and the positions of some of them become the numbers that the library's splits compare: columns × rows.
Encode = Callable[[Matrix, Ints], Floats]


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


@dataclass(frozen=True)
class MarginModel:
    """For two classes there may be one margin only, which gives the second."""

    terms: LinearTerms | TreeEnsemble
    link: Link
