"""Compiles the passes over trees, and holds the steps that they share. It needs numba, which is optional."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from scipy.special import comb

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.models.structure import Nodes, TreeEnsemble

Function = TypeVar("Function", bound=Callable[..., Any])


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Keeps a checksum with the machine code, since running a damaged copy would crash the process."""

    def save(self, key: Any, data: Any) -> None:
        content = self._dump(data)
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        checksum, content = super().load(key) or (None, b"")
        return pickle.loads(content) if zlib.crc32(content) == checksum else None


class _DispensableCache(FunctionCache):  # type: ignore[misc]
    """numba's own raises whatever a damaged file or a full disk does, though compiling again would serve."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)


def compiled(function: Function) -> Function:
    dispatcher = numba.njit(nogil=True)(function)
    with suppress(RuntimeError):  # numba found no folder that it may write to
        dispatcher._cache = _DispensableCache(function)
    return cast(Function, dispatcher)


class Forest(NamedTuple):
    """One margin's trees, as a compiled pass takes them. See `TreeEnsemble`."""

    nodes: Nodes
    left_levels: Bools
    roots: Ints
    leaves: Floats
    depth: int


def forests_of(trees: TreeEnsemble) -> list[Forest]:
    """By margin."""
    return [Forest(trees.nodes, trees.left_levels, margin.roots, margin.leaves, trees.depth) for margin in trees.sums]


@compiled
def is_below(value: float, threshold: float, missing_left: bool) -> Any:
    """Free of branches. Only NaN differs from itself."""
    return (value <= threshold) | (missing_left & (value != value))


@compiled
def goes_left(node: Any, left_levels: Bools, value: float) -> Any:
    if node.levels == 0 or np.isnan(value):
        return is_below(value, node.threshold, node.missing_left)
    code = int(value) if -1 < value < node.levels else node.levels
    return left_levels[node.first_level + code]


@compiled
def span(first: int, last: int) -> range:
    """Unsigned, which spares every look-up a test for a negative index."""
    return range(np.uintp(first), np.uintp(last))


@compiled
def bit_count(pattern: int) -> int:
    """Of the lowest 32, by sums of neighbouring bits (Warren, Hacker's Delight, chapter 5), which takes no branch."""
    pairs = pattern - ((pattern >> 1) & 0x55555555)
    nibbles = (pairs & 0x33333333) + ((pairs >> 2) & 0x33333333)
    return ((((nibbles + (nibbles >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24) & 0xFF


@lru_cache(maxsize=8)
def leaf_weights(max_players: int) -> Floats:
    """For a leaf that needs a players inside the coalition and b outside, indexed [b, a, side].

    Each player inside gains (a − 1)! b! / (a + b)! of the leaf, and each outside loses a! (b − 1)! / (a + b)!.
    """
    outside, inside = np.indices((max_players + 1, max_players + 1))
    sides = np.stack([inside, outside], axis=2)
    per_player = np.where(sides > 0, 1 / np.maximum(sides, 1), 0)
    return np.asarray(per_player / comb(inside + outside, inside)[:, :, None])
