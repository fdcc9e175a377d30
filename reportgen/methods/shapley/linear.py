"""Shapley values of a linear model's margins. Against a row z, a player gets Σ β_j (x_j − z_j) over its features.

These classes have the same members as their counterparts for trees, in `trees` and `patterns`.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.game import RowContrast
from reportgen.models.structure import LinearTerms, Matrix, float_columns

# The share of the reference that some rows hold, and their mean by feature.
FeatureMeans = tuple[float, Floats]


class LinearMargins:
    route = "linear formula"
    packages = ()

    def __init__(self, terms: LinearTerms) -> None:
        self.terms = terms
        self.count = len(terms.coefficients)
        self.used = np.flatnonzero(terms.coefficients.any(axis=0))
        self.length = len(self.used)
        self.row_seconds = 1e-8 * min(terms.coefficients.size, 10_000)

    def predict(self, features: Matrix) -> Floats:
        return np.asarray(_as_numbers(features) @ self.terms.coefficients.T + self.terms.intercepts).T

    def games(self, contrast: RowContrast, features: Matrix, owners: Ints) -> "LinearGames":
        cells, players = _as_numbers(features), len(contrast.players)
        background = cells[1:]
        instance = cells[np.zeros(background.shape[0], dtype=np.intp)]  # repeated, as sparse rows do not broadcast
        # Differences first: large values, such as dates, would otherwise lose their digits.
        gains = _dense((instance - background) @ self._by_margin_and_player(owners, players))
        return LinearGames(self.predict(background), gains.reshape(-1, self.count, players).transpose(1, 0, 2))

    def mean_games(self, owners: Ints, players: int) -> "LinearMeans":
        return LinearMeans(self._by_margin_and_player(owners, players), players, self.row_seconds)

    def _by_margin_and_player(self, owners: Ints, players: int) -> Matrix:
        """The coefficients as features × (margins · players), each in the column of its margin and its owner."""
        margin, feature = np.indices(self.terms.coefficients.shape).reshape(2, -1)
        cells = (feature, margin * players + owners[feature])
        return sparse.csr_array((self.terms.coefficients.ravel(), cells), shape=(len(owners), self.count * players))


@dataclass(frozen=True)
class LinearGames:
    empty: Floats  # margins × rows: the margins of the background rows
    gains: Floats  # margins × rows × players: what each player adds on joining

    def bounds(self, in_play: Bools) -> tuple[Bools, Floats]:
        empty, gains = self.empty[:, : len(in_play)], self.gains[:, : len(in_play)]
        lowest, highest = empty + np.minimum(gains, 0).sum(axis=2), empty + np.maximum(gains, 0).sum(axis=2)
        return in_play & gains.any(axis=0), np.maximum(-lowest, highest).max(axis=0)

    def shapley_values(self, rows: Ints, in_play: Bools) -> Floats:
        return self.gains[:, rows] * in_play

    def tables(self, rows: Ints, in_play: Bools) -> Floats:
        margins, sizes = len(self.gains), in_play.sum(axis=1)
        runs_of_equal_size = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(sizes)) + 1)
        tables = []
        for run in runs_of_equal_size:
            size = int(sizes[run[0]])
            gains = self.gains[:, rows[run]][:, in_play[run]].reshape(margins, len(run), size)
            table = np.empty((margins, len(run), 2**size))
            table[:, :, 0] = self.empty[:, rows[run]]
            for player in range(size):
                # Each player doubles the table: the coalitions so far, then the same with its gain.
                filled = 2**player
                np.add(table[:, :, :filled], gains[:, :, player, None], out=table[:, :, filled : 2 * filled])
            tables.append(table.reshape(margins, -1))
        return np.concatenate(tables, axis=1)


@dataclass(frozen=True, eq=False)
class LinearMeans:
    """Against a whole reference, z is its mean."""

    coefficients: Matrix  # features × (margins · players)
    players: int
    row_seconds: float
    route = LinearMargins.route

    def cost(self, reference_rows: int, rows: int) -> tuple[float, float]:
        return reference_rows * self.row_seconds, self.row_seconds

    def summarise(self, features: Matrix, shares: Floats) -> FeatureMeans:
        cells = _as_numbers(features)
        # Around the first row, so that a constant column's mean is exactly its value.
        first = cells[np.zeros(len(shares), dtype=np.intp)]
        offsets = sparse.csr_array(shares[None] / shares.sum()) @ (cells - first)
        return float(shares.sum()), (_dense(cells[:1]) + _dense(offsets))[0]

    def merge(self, first: FeatureMeans, second: FeatureMeans) -> FeatureMeans:
        (first_share, first_means), (second_share, second_means) = first, second
        share = first_share + second_share
        return share, first_means + (second_means - first_means) * (second_share / share)

    def shapley_values(self, features: Matrix, summary: FeatureMeans, margin: int) -> Floats:
        coefficients = self.coefficients[:, margin * self.players : (margin + 1) * self.players]
        cells, (_, means) = _as_numbers(features), summary
        if sparse.issparse(cells):
            return _dense(cells @ coefficients) - _dense(sparse.csr_array(means[None]) @ coefficients)
        return _dense((cells - means) @ coefficients)

    def mean_shapley_values(self, explained: FeatureMeans, summary: FeatureMeans, margin: int) -> Floats:
        _, means = explained
        return self.shapley_values(means[None], summary, margin).ravel()


def _as_numbers(features: Matrix) -> Matrix:
    if sparse.issparse(features):
        return features.astype(np.float64)
    return float_columns(features, np.arange(features.shape[1])).T


def _dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
