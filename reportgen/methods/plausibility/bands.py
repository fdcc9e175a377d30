"""The range of a number or a date that is plausible for a row. Works on ranks, so that skew does not matter."""

from functools import partial

import numpy as np

from reportgen.arrays import Floats, Ints
from reportgen.methods.column import ranks
from reportgen.methods.plausibility.encoding import EncodedRows
from reportgen.methods.plausibility.forest import NEEDED_GAIN, Forest, grow
from reportgen.methods.plausibility.linear_predictor import LinearPredictor, fit_linear_predictor
from reportgen.results.base import Record


class BandRule(Record):
    alpha: float  # the share of real values that may fall outside
    forest: Forest | None = None  # none where the column alone decides
    linear: LinearPredictor | None = None
    margin: float = 0.0  # in ranks, added at both ends

    def bands(self, ascending: Floats, queries: EncodedRows) -> Floats:
        """Queries × 2: the lowest and the highest plausible value. `ascending` are the sample's known values."""
        rank = ranks(ascending, ascending)
        if self.forest:
            leaves = self.forest.apply(_forest_inputs(self.linear, queries))
            interval = partial(_weighted_interval, rank, self.alpha)
            bands = self.forest.summarise(interval, leaves, queries.sample_positions)
        else:
            bands = np.repeat(_marginal_interval(rank, self.alpha), len(queries), axis=0)
        distinct, first = np.unique(rank, return_index=True)
        ends: Floats = np.interp(bands + np.array([-self.margin, self.margin]), distinct, ascending[first])
        return ends


def fit_bands(ascending: Floats, sample: EncodedRows, alpha: float, random: np.random.Generator) -> BandRule:
    """Conformalised quantile regression (Romano, Patterson and Candès 2019) of a feature's ranks on the others.

    The forest is kept if it beats the column alone by the interval score (Gneiting and Raftery 2007): the mean of
    the interval's width, plus 2 / alpha times the distance by which the real value falls outside.
    """
    rank, linear = ranks(ascending, ascending), fit_linear_predictor(sample.terms, ascending)
    forest, calibration = grow(_forest_inputs(linear, sample), rank, random)

    def overshoot(bands: Floats) -> Floats:
        beyond: Floats = np.maximum(bands[:, 0] - rank[calibration], rank[calibration] - bands[:, 1])
        return beyond

    def interval_score(bands: Floats) -> float:
        return float(np.mean(bands[:, 1] - bands[:, 0] + 2 / alpha * np.maximum(overshoot(bands), 0)))

    bands = forest.summarise(partial(_weighted_interval, rank, alpha), forest.leaves[calibration], calibration)
    if interval_score(bands) >= (1 - NEEDED_GAIN) * interval_score(_marginal_interval(rank, alpha)):
        return BandRule(alpha=alpha)
    margin = max(float(np.quantile(overshoot(bands), 1 - alpha, method="higher")), 0)
    return BandRule(alpha=alpha, forest=forest, linear=linear, margin=margin)


def _forest_inputs(linear: LinearPredictor | None, rows: EncodedRows) -> Floats:
    """With the linear prediction among the columns, often enough that most splits consider it."""
    if linear is None:
        return rows.columns
    predicted = ranks(np.array(linear.fitted), linear.predict(rows.terms))
    return np.hstack([rows.columns, np.tile(predicted[:, None], 1 + rows.columns.shape[1] // 8)])


def _weighted_interval(rank: Floats, alpha: float, weights: Floats) -> Floats:
    """Queries × 2: the alpha / 2 and 1 − alpha / 2 quantiles of `rank`, under weights of queries × sampled rows."""
    below = weights.cumsum(axis=1)
    edges: Ints = np.column_stack([(below >= share).argmax(axis=1) for share in (alpha / 2, 1 - alpha / 2)])
    return rank[edges]


def _marginal_interval(rank: Floats, alpha: float) -> Floats:
    """1 × 2: the central ranks of the column alone."""
    # A little wider than 95%, since a sample's own quantiles wander into the central 90% of the population.
    expected = alpha / 2 * len(rank)
    tail = int(expected * (1 - 2 / np.sqrt(expected + 4)))
    return np.array([[rank[tail], rank[-1 - tail]]])
