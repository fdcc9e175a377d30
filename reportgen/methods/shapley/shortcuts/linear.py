"""Margins that are a weighted sum of features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.shortcuts import link
from reportgen.methods.shapley.shortcuts.columnwise import own_name
from reportgen.methods.shapley.shortcuts.link import Link
from reportgen.methods.shapley.shortcuts.margins import Survey
from reportgen.methods.shapley.shortcuts.matrix import Matrix, float_columns
from reportgen.models.model import Model


@dataclass(frozen=True, eq=False)
class Linear:
    weights: Floats  # margins × features
    intercepts: Floats
    route = "linear formula"

    @property
    def count(self) -> int:
        return len(self.weights)

    @property
    def used(self) -> Ints:
        return np.flatnonzero(self.weights.any(axis=0))

    @property
    def row_seconds(self) -> float:
        return 1e-8 * min(self.weights.size, 10_000)

    def _cells(self, features: Matrix) -> Matrix:
        return features if sparse.issparse(features) else float_columns(features, np.arange(features.shape[1])).T

    def predict(self, features: Matrix) -> Floats:
        return np.asarray(self._cells(features) @ self.weights.T + self.intercepts).T

    def pairs(self, features: Matrix, owners: Ints, players: int) -> "_Pairs":
        cells = self._cells(features).astype(np.float64)
        # Differences first: large values, such as dates, would otherwise lose their digits.
        gaps = cells[np.zeros(cells.shape[0] - 1, dtype=np.intp)] - cells[1:]
        places = (np.arange(len(owners)), owners)
        terms = [gaps @ sparse.csr_array((row, places), shape=(len(owners), players)) for row in self.weights]
        dense = np.stack([term.toarray() if sparse.issparse(term) else term for term in terms])
        return _Pairs(self.predict(cells[1:]), dense)

    def edges(self, features: Matrix, choices: Floats) -> None:
        return None


@dataclass(frozen=True)
class _Pairs:
    starts: Floats  # margins × rows
    terms: Floats  # margins × rows × players: what each player adds on joining

    def survey(self, in_play: Bools) -> Survey:
        down, up = np.minimum(self.terms, 0).sum(axis=2), np.maximum(self.terms, 0).sum(axis=2)
        return Survey(in_play & self.terms.any(axis=0), self.starts + down, self.starts + up)

    def shares(self, rows: Ints, in_play: Bools) -> Floats:
        return self.terms[:, rows] * in_play

    def tables(self, rows: Ints, in_play: Bools) -> Floats:
        sizes = in_play.sum(axis=1)
        tables = []
        for run in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(sizes)) + 1):
            terms = self.terms[:, rows[run]][:, in_play[run]].reshape(len(self.terms), len(run), -1)
            table = np.empty((*terms.shape[:2], 2 ** terms.shape[2]))
            table[:, :, 0] = self.starts[:, rows[run]]
            for bit in range(terms.shape[2]):
                np.add(table[:, :, : 2**bit], terms[:, :, bit, None], out=table[:, :, 2**bit : 2 ** (bit + 1)])
            tables.append(table.reshape(len(table), -1))
        return np.concatenate(tables, axis=1)


def read(estimator: Any, model: Model) -> tuple[Linear, Link] | None:
    """The formula of one of scikit-learn's linear models, or None for any other estimator."""
    name = own_name(estimator)
    is_linear = type(estimator).__module__.startswith("sklearn.linear_model.") and hasattr(estimator, "coef_")
    if not is_linear and name not in ("LinearDiscriminantAnalysis", "LinearSVC", "LinearSVR"):
        return None
    weights = estimator.coef_.toarray() if sparse.issparse(estimator.coef_) else estimator.coef_
    linear = Linear(np.atleast_2d(weights).astype(np.float64), np.asarray(estimator.intercept_, np.float64))
    if hasattr(estimator, "_base_loss"):
        return linear, link.of_loss(estimator._base_loss)
    if not model.probabilities:
        return linear, link.IDENTITY
    if name == "SGDClassifier" and estimator.loss != "log_loss":
        return None
    if linear.count == 1:
        return linear, link.sigmoid(2.0 if getattr(estimator, "multi_class", "") == "multinomial" else 1.0)
    separate = name == "SGDClassifier" or getattr(estimator, "multi_class", "") == "ovr"
    separate |= getattr(estimator, "solver", "") == "liblinear"
    return linear, link.ONE_VERSUS_REST if separate else link.SOFTMAX
