"""How far whole rows lie from the data: an instance, and the mixed rows behind its Shapley values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from reportgen.arrays import Floats
from reportgen.data.table import label
from reportgen.methods.column import numbers
from reportgen.methods.plausibility.encoding import Encoding, bounded, standardised
from reportgen.results.base import Kind, Record
from reportgen.results.data import Realism
from reportgen.seeds import stream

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
    def _whitening(self) -> tuple[Floats, Floats]:
        """The matrix V (Λ + ridge)^−½, from the covariance V Λ Vᵀ of the scores, and the sample after it."""
        real = self.scores(self.sample)
        variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(real.T)))
        whiten = directions / np.sqrt(np.maximum(variances, 0) + _RIDGE)
        return whiten, real @ whiten

    def scores(self, rows: pd.DataFrame) -> Floats:
        """Rows × encoded columns: normal scores Φ⁻¹(rank) for numbers, and indicators for the rest."""
        scores, edge = self.encoding.transform(rows), 0.5 / len(self.sample)
        for name, column in self.encoding.rank_columns.items():
            known, asked = bounded(self.encoding.known[name]), bounded(numbers(rows[name]))
            scores[:, column] = ndtri(np.clip(scores[:, column], edge, 1 - edge))
            if len(known) and known.std() > 0:
                # Ranks stop at the ends of the data; a value beyond them should keep moving away.
                scores[:, column] += standardised(asked - np.clip(asked, known.min(), known.max()), known)
        return scores

    def distances(self, scores: Floats) -> Floats:
        """For each row of scores, the whitened distance to its third nearest sampled row."""
        whiten, whitened = self._whitening
        nearest = np.sort(np.partition(cdist(scores @ whiten, whitened), _NEIGHBOUR, axis=1)[:, : _NEIGHBOUR + 1])
        # A row of the sample is not its own neighbour. Rounding keeps equal distances equal.
        return np.where(nearest[:, 0] < 1e-9, nearest[:, -1], nearest[:, -2]).round(6)


class Distances(Record):
    by_row: list[float]


def usual_distances(space: Space) -> Distances:
    return Distances(by_row=np.sort(space.distances(space.scores(space.sample))).tolist())


def own_distances(
    space: Space, instance: pd.DataFrame, background: pd.DataFrame, players: Mapping[str, tuple[str, ...]], seed: int
) -> Distances:
    """The instance's, and then its mixed rows'."""
    player_of = {column: player for player, members in enumerate(players.values()) for column in members}
    columns = np.array([player_of[name] for name in space.encoding.names])[space.encoding.feature_positions]
    random = stream(seed, "mixed rows", [label(cell) for cell in instance.iloc[0]])
    # As in the Shapley weights, every size of coalition is equally likely.
    joined = random.random((_MIXED_ROWS, len(players))) < random.random((_MIXED_ROWS, 1))
    own = space.scores(instance)
    partners = space.scores(background.iloc[random.integers(len(background), size=_MIXED_ROWS)])
    return Distances(by_row=space.distances(np.vstack([own, np.where(joined[:, columns], own, partners)])).tolist())


def realism_of(distances: Distances, usual: Distances) -> Realism:
    own, *mixed = distances.by_row
    far = np.quantile(usual.by_row, FAR, method="higher")
    return Realism(
        distance_rank=float(np.searchsorted(usual.by_row, own) / len(usual.by_row)),
        unusual=bool(own > far),
        far_mixed_rows=float(np.mean(np.array(mixed) > far)),
    )
