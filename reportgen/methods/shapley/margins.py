"""What an exact shortcut asks of a model's margins (sums of leaves or of linear terms), and the linear case."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.game import WorthsByStep
from reportgen.models.structure import LinearTerms, Matrix, float_columns


@dataclass(frozen=True)
class Bounds:
    """What the coalitions of each background row can do to the margins."""

    matters: Bools  # rows × players: False where a player changes no coalition's margins
    lowest: Floats  # margins × rows: no coalition's margin is below it
    highest: Floats


class MarginGames(Protocol):
    """The margins' games of the instance against each background row. `in_play` is rows × players."""

    def bounds(self, in_play: Bools) -> Bounds:
        """For as many of the first rows as `in_play` has."""

    def shapley_values(self, rows: Ints, in_play: Bools) -> Floats:
        """Margins × rows × players."""

    def tables(self, rows: Ints, in_play: Bools) -> Floats:
        """Every coalition's margins: margins × each row's 2^k cells, end to end. Bit j is its j-th player in play."""


@dataclass(frozen=True)
class SummaryCost:
    """Nominal times, from sizes alone."""

    setup_seconds: float  # to summarise the reference
    seconds_a_row: float


class MeanGames(Protocol):
    """The margins' Shapley values against all rows of a reference at once, from a summary of those rows."""

    @property
    def route(self) -> str:
        """Its name in the report."""

    def cost(self, reference_rows: int, rows: int) -> SummaryCost | None:
        """None where the summary would be too large, which does not depend on the `rows` to explain."""

    def summarise(self, features: Matrix, shares: Floats) -> Any:
        """Of some of the reference's rows. The shares are above 0, and add up to 1 over the whole reference."""

    def merge(self, first: Any, second: Any) -> Any:
        """The summary of both sets of rows."""

    def shapley_values(self, features: Matrix, summary: Any, margin: int) -> Floats:
        """Rows × players."""

    def mean_shapley_values(self, explained: Any, summary: Any, margin: int) -> Floats:
        """By player: the mean of `shapley_values` over the rows that `explained` summarises."""


class Margins(Protocol):
    @property
    def route(self) -> str:
        """Its name in the report."""

    @property
    def packages(self) -> tuple[str, ...]:
        """The optional packages that it needs."""

    @property
    def count(self) -> int:
        """The number of margins."""

    @property
    def used(self) -> Ints:
        """The features that it reads."""

    @property
    def row_seconds(self) -> float:
        """The nominal time of one pass for one background row."""

    @property
    def length(self) -> int:
        """The most terms that one margin adds up."""

    def games(self, features: Matrix, owners: Ints, players: int) -> MarginGames:
        """`features` has the instance first; `owners` holds each feature's player."""

    def mean_games(self, owners: Ints, players: int) -> MeanGames: ...

    def predict(self, features: Matrix) -> Floats:
        """Margins × rows."""

    def thresholds(self, features: Matrix, choices: Floats) -> tuple[Ints, Floats] | None:
        """For each row, a feature and a value at which its margin jumps, picked by `choices` in [0, 1)."""


@runtime_checkable
class SteppedMargins(Protocol):
    """Margins that are far quicker to follow along an ordering than to predict at each step."""

    @property
    def step_seconds(self) -> tuple[float, float]:
        """The nominal times for a background row, and for each pair of orderings there."""

    def steps(self, features: Matrix, owners: Ints) -> WorthsByStep:
        """For these rows, but giving the margins: margins × n × 2 × (players + 1)."""


@dataclass(frozen=True, eq=False)
class LinearMargins:
    """`Margins` of a linear model. Against a row z, a player's value is Σ β_j (x_j − z_j) over its features."""

    terms: LinearTerms
    route = "linear formula"
    packages = ()

    @property
    def count(self) -> int:
        return len(self.terms.coefficients)

    @property
    def used(self) -> Ints:
        return np.flatnonzero(self.terms.coefficients.any(axis=0))

    @property
    def row_seconds(self) -> float:
        return 1e-8 * min(self.terms.coefficients.size, 10_000)

    @property
    def length(self) -> int:
        return len(self.used)

    def predict(self, features: Matrix) -> Floats:
        return np.asarray(_as_numbers(features) @ self.terms.coefficients.T + self.terms.intercepts).T

    def games(self, features: Matrix, owners: Ints, players: int) -> "_LinearGames":
        cells = _as_numbers(features).astype(np.float64)
        background = cells[1:]
        instance = cells[np.zeros(background.shape[0], dtype=np.intp)]  # repeated, as sparse rows do not broadcast
        # Differences first: large values, such as dates, would otherwise lose their digits.
        differences = instance - background
        gains = differences @ self._by_margin_and_player(owners, players)
        if sparse.issparse(gains):
            gains = gains.toarray()
        by_margin = gains.reshape(len(gains), self.count, players).transpose(1, 0, 2)
        return _LinearGames(self.predict(background), by_margin)

    def mean_games(self, owners: Ints, players: int) -> "_LinearMeanGames":
        return _LinearMeanGames(self._by_margin_and_player(owners, players), players, self.row_seconds)

    def _by_margin_and_player(self, owners: Ints, players: int) -> Matrix:
        """The coefficients as features × (margins · players), each in the column of its margin and its owner."""
        margin, feature = np.indices(self.terms.coefficients.shape).reshape(2, -1)
        cells = (feature, margin * players + owners[feature])
        return sparse.csr_array((self.terms.coefficients.ravel(), cells), shape=(len(owners), self.count * players))

    def thresholds(self, features: Matrix, choices: Floats) -> None:
        return None


def _as_numbers(features: Matrix) -> Matrix:
    return features if sparse.issparse(features) else float_columns(features, np.arange(features.shape[1])).T


@dataclass(frozen=True)
class _LinearGames:
    empty: Floats  # margins × rows: the margins of the background rows
    gains: Floats  # margins × rows × players: what each player adds on joining

    def bounds(self, in_play: Bools) -> Bounds:
        empty, gains = self.empty[:, : len(in_play)], self.gains[:, : len(in_play)]
        return Bounds(
            matters=in_play & gains.any(axis=0),
            lowest=empty + np.minimum(gains, 0).sum(axis=2),
            highest=empty + np.maximum(gains, 0).sum(axis=2),
        )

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


@dataclass(frozen=True)
class _FeatureMeans:
    share: float  # of the reference, in the rows behind them
    means: Floats  # by feature


@dataclass(frozen=True, eq=False)
class _LinearMeanGames:
    """Implements `MeanGames`. A player's value is Σ β_j (x_j − the mean of X_j) over its features."""

    coefficients: Matrix  # features × (margins · players)
    players: int
    row_seconds: float
    route = LinearMargins.route

    def cost(self, reference_rows: int, rows: int) -> SummaryCost:
        return SummaryCost(reference_rows * self.row_seconds, self.row_seconds)

    def summarise(self, features: Matrix, shares: Floats) -> _FeatureMeans:
        cells = _as_numbers(features).astype(np.float64)
        # Around the first row, so that a constant column's mean is exactly its value.
        first = cells[np.zeros(len(shares), dtype=np.intp)]
        offsets = sparse.csr_array(shares[None] / shares.sum()) @ (cells - first)
        return _FeatureMeans(float(shares.sum()), (_dense(cells[:1]) + _dense(offsets))[0])

    def merge(self, first: _FeatureMeans, second: _FeatureMeans) -> _FeatureMeans:
        share = first.share + second.share
        return _FeatureMeans(share, first.means + (second.means - first.means) * (second.share / share))

    def shapley_values(self, features: Matrix, summary: _FeatureMeans, margin: int) -> Floats:
        coefficients = self.coefficients[:, margin * self.players : (margin + 1) * self.players]
        cells = _as_numbers(features).astype(np.float64)
        if sparse.issparse(cells):
            return _dense(cells @ coefficients) - _dense(sparse.csr_array(summary.means[None]) @ coefficients)
        return _dense((cells - summary.means) @ coefficients)

    def mean_shapley_values(self, explained: _FeatureMeans, summary: _FeatureMeans, margin: int) -> Floats:
        values: Floats = self.shapley_values(explained.means[None], summary, margin)[0]
        return values


def _dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
