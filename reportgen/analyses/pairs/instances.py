"""The tasks that give instances their Shapley interaction indices. The job's rows are the reference."""

import numpy as np
import pandas as pd

from reportgen.analyses.pairs.job import Job
from reportgen.analyses.pairs.records import Indices, Interaction, Route
from reportgen.arrays import Ints
from reportgen.data.table import stack
from reportgen.methods.pairs.calls import (
    LEAST_INDEX_DRAWS,
    MOST_PLAYERS,
    enumerated_indices,
    index_draws_within,
    largest_first,
    most_interacting,
    pairs_of,
    sampled_indices,
    screening_draws,
)
from reportgen.methods.pairs.intervals import Intervals
from reportgen.methods.shapley.game import Contrast
from reportgen.seeds import stream
from reportgen.stats.sampling import draw_rows


def from_trees(job: Job, instances: dict[str, pd.DataFrame]) -> Indices:
    trees = job.trees()
    assert trees is not None
    pairs = trees.pairs_among(job.candidates)
    values = trees.indices(stack(list(instances.values())), trees.count(job.rows, job.shares), pairs)
    by_instance = zip(instances, map(Intervals.exact, values), strict=True)
    return Indices(interactions=[record for name, row in by_instance for record in _recorded(job, name, pairs, row)])


def effort(job: Job, instance: pd.DataFrame) -> tuple[Route, int] | None:
    """The route for `from_calls`, and its model rows. None if the budget does not reach."""
    if job.is_linear:
        return "linear terms", 0
    in_play = _in_play(job, Contrast.of(instance, job.rows, job.players))
    every_row = 2 ** len(in_play) * len(job.rows)
    if len(job.candidates) <= MOST_PLAYERS and every_row <= job.side_budget:
        return "every row", every_row
    enough = index_draws_within(job.side_budget, len(job.candidates)) >= LEAST_INDEX_DRAWS
    return ("sampled", job.side_budget) if enough else None


def from_calls(job: Job, name: str, instance: pd.DataFrame, route: Route) -> Indices:
    if route == "linear terms":
        pairs = pairs_of(job.candidates[:MOST_PLAYERS])
        return Indices(interactions=_recorded(job, name, pairs, Intervals.exact(np.zeros(len(pairs)))))
    contrast = Contrast.of(instance, job.rows, job.players)
    predictor = job.predictor(contrast.rows)
    if route == "every row":
        pairs = pairs_of(job.candidates)
        values = enumerated_indices(predictor, job.shares, _in_play(job, contrast), pairs)
    else:
        random = stream(job.seed, "pairs of an instance")
        draws = screening_draws(len(job.candidates), job.side_budget)
        absent = 1 + draw_rows(job.shares, draws, random)
        pairs = pairs_of(most_interacting(predictor, np.zeros_like(absent), absent, job.candidates))
        draws = index_draws_within(job.side_budget, len(job.candidates))
        values = sampled_indices(predictor, job.shares, pairs, draws, random)
    return Indices(interactions=_recorded(job, name, pairs, values))


def _in_play(job: Job, contrast: Contrast) -> Ints:
    """The players of the pairs, and the others that can change a mixed row. The rest change no index."""
    taken = [not set(members).isdisjoint(job.model.columns) for members in job.players.values()]
    return np.union1d(job.candidates, np.flatnonzero(contrast.differs.any(axis=0) & np.array(taken)))


def _recorded(job: Job, instance: str, pairs: Ints, values: Intervals) -> list[Interaction]:
    records = []
    for position in largest_first(np.abs(values.value)):
        value, low, high = values.at(position)
        features = job.names(pairs[position])
        records.append(Interaction(instance=instance, features=features, value=value, low=low, high=high))
    return records
