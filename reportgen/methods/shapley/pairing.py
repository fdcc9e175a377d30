"""Pairs of rows from two sets, and the game of each pair."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.arrays import Bools, Floats, Ints
from reportgen.data.table import take_cells
from reportgen.methods.scale import Scale, on_scale
from reportgen.methods.shapley.game import Players, batch_rows
from reportgen.methods.shapley.shortcut import PredictSteps
from reportgen.methods.shapley.stepped_game import checked_worths
from reportgen.models.model import Model


@dataclass(frozen=True)
class Pairs:
    first: Ints  # each pair's row of the first set
    second: Ints
    shares: Floats  # which add up to 1


def pair_up(first_shares: Floats, second_shares: Floats, shuffles: int, random: np.random.Generator) -> Pairs:
    """For each shuffle, at most m + n − 1 pairs in which every row has exactly its share.

    That is the north-west-corner rule: both sets are laid end to end along [0, 1], and each stretch is a pair.
    """
    firsts, seconds, shares = [], [], []
    for _ in range(shuffles):
        first_order, second_order = random.permutation(len(first_shares)), random.permutation(len(second_shares))
        first_ends, second_ends = first_shares[first_order].cumsum()[:-1], second_shares[second_order].cumsum()[:-1]
        starts = np.unique(np.concatenate([[0], first_ends, second_ends]))
        firsts.append(first_order[np.searchsorted(first_ends, starts, side="right")])
        seconds.append(second_order[np.searchsorted(second_ends, starts, side="right")])
        shares.append(np.diff(starts, append=1) / shuffles)
    return Pairs(np.concatenate(firsts), np.concatenate(seconds), np.concatenate(shares))


class PairGames:
    """A `ValueFunction` with a game for each pair: an instance and a background row, by their positions in `rows`.

    The engines expect one worth of all players together, so each game's worths are taken less its own.
    """

    def __init__(
        self,
        model: Model,
        rows: pd.DataFrame,
        responses: Floats,
        instances: Ints,
        others: Ints,
        players: Players,
        scale: Scale,
    ) -> None:
        self.model, self.scale, self.responses = model, scale, responses
        self.instances, self.others = instances, others
        self._rows, self._players = rows, players
        scaled = on_scale(responses, scale)
        self._of_instances = scaled[instances]
        self.empty = scaled[others] - self._of_instances
        self.full = np.zeros(scaled.shape[1])
        self.in_play = np.zeros((len(instances), len(players)), dtype=bool)
        for player, members in enumerate(players.values()):
            for column in members:
                codes, _ = pd.factorize(rows[column])
                self.in_play[:, player] |= codes[instances] != codes[others]
        self.batch_rows = batch_rows(rows.shape[1])
        self.model_rows = 0

    def worth(self, pairs: Ints, coalitions: Bools) -> Floats:
        columns: dict[str, Any] = {}
        for members, is_inside in zip(self._players.values(), coalitions.T, strict=True):
            sources = np.where(is_inside, self.instances[pairs], self.others[pairs])
            columns |= {column: take_cells(self._rows[column], sources) for column in members}
        mixed = pd.DataFrame(columns, copy=False)
        self.model_rows += len(mixed)
        predictions = self.model.predict(mixed)
        worths = on_scale(predictions, self.scale, model_name=self.model.name, row_at=lambda row: mixed.iloc[[row]])
        relative: Floats = worths - self._of_instances[pairs]
        return relative


class SteppedPairGames:
    """The same games, as a value function that `ValuesOrderings`."""

    def __init__(self, games: PairGames, predict_steps: PredictSteps) -> None:
        self.in_play, self.empty, self.full, self.batch_rows = games.in_play, games.empty, games.full, games.batch_rows
        self._games, self._predict_steps = games, predict_steps

    def worth(self, pairs: Ints, coalitions: Bools) -> Floats:
        return self._games.worth(pairs, coalitions)

    def worths_by_step(self, pairs: Ints, ranks: Ints) -> tuple[Floats, Floats]:
        games = self._games
        instances, others = games.instances[pairs], games.others[pairs]
        predictions = self._predict_steps(instances, others, ranks)
        worths = checked_worths(
            predictions, games.responses[instances], games.responses[others], games.model, games.scale
        )
        worths = worths - worths[:, :1, -1:]
        return worths[:, 0], worths[:, 1]


def paired_variance(deviations: Floats, pairs: Pairs, effective_sizes: tuple[float, float]) -> Floats:
    """Of the pairs' weighted mean, where both sets are samples. `deviations` from it are pairs × players × outputs.

    Pairs that share a row vary together, so this is the variance with two-way clusters (Cameron, Gelbach and Miller,
    2011): by the first set's rows, plus by the second's, less by the pairs, which both of those count.
    """
    terms = (deviations * pairs.shares[:, None, None]).reshape(len(deviations), -1)
    by_set = []
    for rows, size in zip((pairs.first, pairs.second), effective_sizes, strict=True):
        row_sums = sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows))))) @ terms
        correction = size / (size - 1) if size > 1 else 0
        by_set.append(correction * (row_sums**2).sum(axis=0))
    two_way = by_set[0] + by_set[1] - (terms**2).sum(axis=0)
    variance: Floats = np.maximum.reduce([two_way, *by_set]).reshape(deviations.shape[1:])
    return variance
