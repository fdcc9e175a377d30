"""How far whole rows lie from the data: the instances, and the mixed rows behind their Shapley values."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from reportgen.arrays import Floats, Ints
from reportgen.data.table import label, stack
from reportgen.profiles.column import numbers
from reportgen.profiles.encoding import encode
from reportgen.results.records import Kind, Realism, Record
from reportgen.seeds import stream

FAR = 0.99  # farther from its neighbours than this share of real rows
_NEIGHBOUR = 3
_MIXED_ROWS = 200
_LEVELS = 12
# Keeps directions in which the data hardly vary from counting without bound.
_RIDGE = 0.02


class Realisms(Record):
    by_instance: list[Realism]


def measure(
    sample: pd.DataFrame,
    instances: pd.DataFrame,
    background: pd.DataFrame,
    kinds: Mapping[str, Kind],
    players: Mapping[str, tuple[str, ...]],
    seed: int,
) -> Realisms:
    """Distances are to the third nearest row, after whitening, so that breaking a correlation counts as far."""
    queries = stack([instances, background])
    real, others, owners = _scores(sample, queries, kinds)
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(real.T)))
    whiten = directions / np.sqrt(np.maximum(variances, 0) + _RIDGE)
    whitened = real @ whiten

    def distances(rows: Floats) -> Floats:
        nearest = np.sort(np.partition(cdist(rows @ whiten, whitened), _NEIGHBOUR, axis=1)[:, : _NEIGHBOUR + 1])
        # A row of the sample is not its own neighbour. Rounding keeps equal distances equal.
        return np.where(nearest[:, 0] < 1e-9, nearest[:, -1], nearest[:, -2]).round(6)

    usual = np.sort(distances(real))
    far = np.quantile(usual, FAR, method="higher")
    player_of = {column: player for player, members in enumerate(players.values()) for column in members}
    columns = np.array([player_of[name] for name in sample.columns])[owners]
    found = []
    for row, instance in enumerate(others[: len(instances)]):
        # As labels, since another instance's gap can turn a column of whole numbers into floats.
        random = stream(seed, "mixed rows", [label(cell) for cell in instances.iloc[row]])
        # As in the Shapley weights, every size of coalition is equally likely.
        joined = random.random((_MIXED_ROWS, len(players))) < random.random((_MIXED_ROWS, 1))
        partners = others[len(instances) + random.integers(len(background), size=_MIXED_ROWS)]
        own, *mixed = distances(np.vstack([instance, np.where(joined[:, columns], instance, partners)]))
        found.append(
            Realism(
                distance_rank=float(np.searchsorted(usual, own) / len(usual)),
                unusual=bool(own > far),
                far_mixed_rows=float(np.mean(np.array(mixed) > far)),
            )
        )
    return Realisms(by_instance=found)


def _scores(sample: pd.DataFrame, queries: pd.DataFrame, kinds: Mapping[str, Kind]) -> tuple[Floats, Floats, Ints]:
    """Normal scores and indicators, for the sample and the queries."""
    encoded = encode(sample, queries, kinds, _LEVELS)
    real, others = encoded.sample.copy(), encoded.queries.copy()
    edge = 0.5 / len(sample)
    for column in encoded.ranked:
        name = sample.columns[encoded.owners[column]]
        known, asked = numbers(sample[name].dropna()), numbers(queries[name])
        real[:, column] = ndtri(np.clip(real[:, column], edge, 1 - edge))
        others[:, column] = ndtri(np.clip(others[:, column], edge, 1 - edge))
        if len(known) and known.std() > 0:
            # Ranks stop at the ends of the data; a value beyond them should keep moving away.
            others[:, column] += np.nan_to_num(asked - np.clip(asked, known.min(), known.max())) / known.std()
    return real, others, encoded.owners
