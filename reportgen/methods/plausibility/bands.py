"""The range of a number or a date that is plausible for a row. Works on ranks, so that skew does not matter."""

from functools import partial

import numpy as np

from reportgen.arrays import Floats, Ints
from reportgen.methods.column import ranks
from reportgen.methods.plausibility.forest import NEEDED_GAIN, Forest, Peers, grow
from reportgen.methods.plausibility.linear_guide import Guide, fit_guide
from reportgen.results.base import Record


class BandRule(Record):
    flagged: float
    forest: Forest | None = None  # none where the column alone decides
    guide: Guide | None = None
    margin: float = 0.0

    def bands(self, ascending: Floats, queries: Peers) -> Floats:
        """Each query's lowest and highest plausible value."""
        rank = ranks(ascending, ascending)
        if self.forest:
            leaves = self.forest.reached(_guided(self.guide, queries))
            bands = self.forest.summarise(partial(_central, rank, self.flagged), leaves, queries.twins)
        else:
            bands = np.repeat(_alone(rank, self.flagged), len(queries.twins), axis=0)
        distinct, first = np.unique(rank, return_index=True)
        ends: Floats = np.interp(bands + np.array([-self.margin, self.margin]), distinct, ascending[first])
        return ends


def fit_bands(ascending: Floats, sample: Peers, flagged: float, random: np.random.Generator) -> BandRule:
    rank, guide = ranks(ascending, ascending), fit_guide(sample.terms, ascending)
    forest, held = grow(_guided(guide, sample), rank, random)

    def overshoot(bands: Floats) -> Floats:
        beyond: Floats = np.maximum(bands[:, 0] - rank[held], rank[held] - bands[:, 1])
        return beyond

    def interval_score(bands: Floats) -> float:
        return float(np.mean(bands[:, 1] - bands[:, 0] + 2 / flagged * np.maximum(overshoot(bands), 0)))

    bands = forest.summarise(partial(_central, rank, flagged), forest.leaves[held], held)
    if interval_score(bands) >= (1 - NEEDED_GAIN) * interval_score(_alone(rank, flagged)):
        return BandRule(flagged=flagged)
    margin = max(float(np.quantile(overshoot(bands), 1 - flagged, method="higher")), 0)
    return BandRule(flagged=flagged, forest=forest, guide=guide, margin=margin)


def _guided(guide: Guide | None, rows: Peers) -> Floats:
    """With the linear prediction among the columns, often enough that most splits consider it."""
    if guide is None:
        return rows.columns
    predicted = ranks(np.array(guide.fitted), guide.predict(rows.terms))
    return np.hstack([rows.columns, np.tile(predicted[:, None], 1 + rows.columns.shape[1] // 8)])


def _central(rank: Floats, flagged: float, weights: Floats) -> Floats:
    below = weights.cumsum(axis=1)
    edges: Ints = np.column_stack([(below >= share).argmax(axis=1) for share in (flagged / 2, 1 - flagged / 2)])
    return rank[edges]


def _alone(rank: Floats, flagged: float) -> Floats:
    # A little wider than 95%, since a sample's own quantiles wander into the central 90% of the population.
    tail = int(flagged / 2 * len(rank) * (1 - 2 / np.sqrt(flagged / 2 * len(rank) + 4)))
    return rank[[[tail, -1 - tail]]]
