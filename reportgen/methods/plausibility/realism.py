"""How far whole rows lie from the data: an instance, and the mixed rows behind its Shapley values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from reportgen.core.arrays import Floats, Packed
from reportgen.data.table import label
from reportgen.methods.column import numbers
from reportgen.methods.plausibility.encoding import Encoding, bounded, standardised
from reportgen.methods.shapley.game import Players, owners_of
from reportgen.schema.base import Kind
from reportgen.schema.records import Realism
from reportgen.stats.sampling import stream

FAR = 0.99  # farther from its neighbours than this share of real rows
_NEIGHBOUR = 3
_MIXED_ROWS = 200
_LEVELS = 12
# Keeps directions in which the data hardly vary from counting without bound.
_RIDGE = 0.02


@dataclass(frozen=True)
class Space:
    """Distances are to the third nearest row, after whitening, so that breaking a correlation counts as far."""

    sample: pd.DataFrame
    kinds: Mapping[str, Kind]

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.sample, self.kinds, _LEVELS)

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats, Floats]:
        """V (Λ + ridge)^−½, from the covariance V Λ Vᵀ of the scores; the sample after it; and its squared lengths."""
        real = self.scores(self.sample)
        variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(real.T)))
        whiten = directions / np.sqrt(np.maximum(variances, 0) + _RIDGE)
        whitened = real @ whiten
        return whiten, whitened, (whitened**2).sum(axis=1)

    def scores(self, rows: pd.DataFrame) -> Floats:
        """Rows × encoded columns: normal scores Φ⁻¹(rank) for numbers, and indicators for the rest."""
        scores, edge = self.encoding.transform(rows), 0.5 / len(self.sample)
        ranked = list(self.encoding.rank_columns.values())
        scores[:, ranked] = ndtri(np.clip(scores[:, ranked], edge, 1 - edge))
        # Ranks stop at the ends of the data; a value beyond them should keep moving away.
        for name, (lowest, highest) in self._ends.items():
            asked = bounded(numbers(rows[name]))
            if ((asked < lowest) | (asked > highest)).any():
                beyond = asked - np.clip(asked, lowest, highest)
                scores[:, self.encoding.rank_columns[name]] += standardised(beyond, self.encoding.known[name])
        return scores

    @cached_property
    def _ends(self) -> dict[str, tuple[float, float]]:
        """Of each number or date that varies."""
        columns = {name: bounded(known) for name, known in self.encoding.known.items()}
        return {name: (known.min(), known.max()) for name, known in columns.items() if len(known) and known.std() > 0}

    def distances(self, scores: Floats) -> Floats:
        """For each row of scores, the whitened distance to its third nearest sampled row."""
        whiten, whitened, squared_lengths = self._whitening
        points = scores @ whiten
        # |a − b|² less |a|², by one matrix product. That is quick but loses digits, so it only picks the neighbours.
        rough = -2 * points @ whitened.T
        rough += squared_lengths
        nearest = np.empty((len(points), _NEIGHBOUR + 1))
        for rank in range(_NEIGHBOUR + 1):
            neighbours = rough.argmin(axis=1)
            rough[np.arange(len(points)), neighbours] = np.inf
            nearest[:, rank] = np.linalg.norm(points - whitened[neighbours], axis=1)
        nearest.sort(axis=1)
        # A row of the sample is not its own neighbour. Rounding keeps equal distances equal.
        return np.where(nearest[:, 0] < 1e-9, nearest[:, -1], nearest[:, -2]).round(6)


@dataclass(frozen=True, eq=False)
class Partners:
    """The background rows that every instance is mixed with."""

    space: Space
    rows: pd.DataFrame

    @cached_property
    def scores(self) -> Floats:
        return self.space.scores(self.rows)


def usual_distances(space: Space) -> Packed:
    """The sample's own, ascending."""
    return np.sort(space.distances(space.scores(space.sample)))


def own_distances(partners: Partners, instance: pd.DataFrame, players: Players, seed: int) -> Packed:
    """The instance's, and then its mixed rows'."""
    space = partners.space
    columns = owners_of(players, space.encoding.names)[space.encoding.feature_positions]
    random = stream(seed, "mixed rows", [label(cell) for cell in instance.iloc[0]])
    # As in the Shapley weights, every size of coalition is equally likely.
    joined = random.random((_MIXED_ROWS, len(players))) < random.random((_MIXED_ROWS, 1))
    own = space.scores(instance)
    drawn = partners.scores[random.integers(len(partners.rows), size=_MIXED_ROWS)]
    return space.distances(np.vstack([own, np.where(joined[:, columns], own, drawn)]))


def realism_of(distances: Floats, usual: Floats) -> Realism:
    """From `own_distances` and `usual_distances`."""
    own, far = distances[0], usual[math.ceil(FAR * (len(usual) - 1))]
    rank = float(np.searchsorted(usual, own) / len(usual))
    return Realism(distance_rank=rank, unusual=bool(own > far), far_mixed_rows=float(np.mean(distances[1:] > far)))
