"""The task that measures a model's pairs over the data."""

from collections.abc import Callable

import numpy as np

from reportgen.analyses.pairs.job import Job
from reportgen.analyses.pairs.records import Measured, Pair, Route
from reportgen.analyses.pairs.surface import surface
from reportgen.arrays import Ints
from reportgen.methods.pairs.calls import (
    MOST_CELL_DRAWS,
    MOST_PLAYERS,
    ROWS_A_CELL_DRAW,
    Blocks,
    PairStatistics,
    enumerated_statistics,
    exact_cell_means,
    largest_first,
    most_interacting,
    pairs_of,
    sampled_cell_means,
    sampled_statistics,
    screening_draws,
    variance,
)
from reportgen.methods.pairs.intervals import Intervals
from reportgen.results.estimates import Estimate
from reportgen.seeds import stream
from reportgen.stats.sampling import draw_rows

# A pair, and the cell of each row, become the mean interaction in each cell.
CellMeans = Callable[[Ints, Ints], Intervals]


def measure(job: Job, route: Route) -> Measured:
    routes = {"linear terms": _linear, "tree patterns": _from_trees, "every row": _enumerated, "sampled": _sampled}
    return routes[route](job).revised(route=route)


def _linear(job: Job) -> Measured:
    predictor = job.predictor(job.rows)
    total = float(variance(predictor.own(np.arange(len(job.rows))), job.shares))
    pairs = pairs_of(job.candidates[:MOST_PLAYERS])
    zeros = np.zeros(len(pairs))
    return _recorded(job, PairStatistics.exact(pairs, zeros, zeros, 0.0, total, predictor.rounding), None)


def _from_trees(job: Job) -> Measured:
    trees = job.trees()
    assert trees is not None
    counts = trees.count(job.rows, job.shares)

    def means(pair: Ints, cell_of_row: Ints) -> Intervals:
        return exact_cell_means(trees.interaction(job.rows, counts, pair), job.shares, cell_of_row)

    return _recorded(job, trees.statistics(job.rows, job.shares, counts, trees.pairs_among(job.candidates)), means)


def _enumerated(job: Job) -> Measured:
    predictor = job.predictor(job.rows)
    statistics, by_row = enumerated_statistics(predictor, job.shares, job.varying, job.candidates)

    def means(pair: Ints, cell_of_row: Ints) -> Intervals:
        return exact_cell_means(by_row[(statistics.pairs == pair).all(axis=1)][0], job.shares, cell_of_row)

    return _recorded(job, statistics, means).revised(saturated=predictor.saturated)


def _sampled(job: Job) -> Measured:
    # No name is in the seed, so that models are compared on the same rows.
    predictor, random = job.predictor(job.rows), stream(job.seed, "pairs")
    draws = screening_draws(len(job.candidates), job.budget)
    present, absent = draw_rows(job.shares, 2 * draws, random).reshape(2, draws)
    kept = most_interacting(predictor, present, absent, job.candidates)
    blocks = Blocks.within(job.budget, len(job.varying), len(job.candidates))
    assert blocks is not None
    statistics = sampled_statistics(predictor, job.shares, job.varying, kept, blocks, random)

    def means(pair: Ints, cell_of_row: Ints) -> Intervals:
        draws = min(job.side_budget // (ROWS_A_CELL_DRAW * (int(cell_of_row.max()) + 1)), MOST_CELL_DRAWS)
        return sampled_cell_means(predictor, pair, job.shares, cell_of_row, draws, random)

    measured = _recorded(job, statistics, means)
    return measured.revised(saturated=predictor.saturated, screened=len(kept) < len(job.candidates))


def _recorded(job: Job, statistics: PairStatistics, means: CellMeans | None) -> Measured:
    share, strength, h2 = statistics.share, statistics.strength, statistics.h2
    has_share = not np.isnan(share.value[0])
    if not has_share and not strength.high.any():
        return Measured(obstacle="constant prediction")
    order = largest_first(strength.value)
    pairs = []
    for position in order:
        value, low, high = strength.at(position)
        h2_value, h2_low, h2_high = (None if np.isnan(end) else end for end in h2.at(position))
        features = job.names(statistics.pairs[position])
        pairs.append(
            Pair(features=features, strength=value, low=low, high=high, h2=h2_value, h2_low=h2_low, h2_high=h2_high)
        )
    value, low, high = share.at(0)
    measured = Measured(share=Estimate(value=value, low=low, high=high) if has_share else None, pairs=pairs)
    for position, pair in zip(order, pairs, strict=True):
        # A group has no axis to draw.
        if means and pair.low > 0 and all(job.players[name] == (name,) for name in pair.features):
            return measured.revised(surface=surface(job, statistics.pairs[position], means))
    return measured
