"""Random streams that depend on the seed and on what they are for, never on order or timing."""

import hashlib
import json

import numpy as np


def stream(seed: int, *purpose: object) -> np.random.Generator:
    digest = hashlib.sha256(json.dumps([seed, *purpose]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))
