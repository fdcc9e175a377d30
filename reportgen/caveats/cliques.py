"""Joins pairs of features into sets, so that a caveat names each set once."""

from collections.abc import Callable, Iterable
from itertools import combinations


def cliques(
    pairs: Iterable[tuple[str, str]], related: Callable[[str, str], bool], *, linked: bool = False
) -> list[list[str]]:
    """Each set starts with its first pair. Every two in it are related: a chain would join unrelated features.

    With `linked`, a pair joins only a set that already holds one of its two.
    """
    sets: list[list[str]] = []
    for pair in pairs:
        for names in sets:
            joined = list(dict.fromkeys([*names, *pair]))
            if (not linked or set(names) & set(pair)) and all(related(*two) for two in combinations(joined, 2)):
                names[:] = joined
                break
        else:
            sets.append(list(pair))
    return sets
