"""Random streams that depend on the seed and on what they are for, never on order or timing."""

import hashlib
import json

import numpy as np

from reportgen.arrays import Ints


def stream(seed: int, *purpose: object) -> np.random.Generator:
    digest = hashlib.sha256(json.dumps([seed, *purpose]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def draw(population: int, size: int, seed: int, *purpose: object) -> Ints:
    """Up to `size` positions without replacement, in random order, so that any first few are a fair sample too."""
    return stream(seed, *purpose).choice(population, min(size, population), replace=False)


def sample(population: int, size: int, seed: int, *purpose: object) -> Ints:
    """The positions of `draw`, ascending."""
    if size >= population:
        return np.arange(population)
    return np.sort(draw(population, size, seed, *purpose))
