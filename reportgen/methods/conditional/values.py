"""Conditional Shapley values of one row, as the mean over independent repeats.

A repeat values each coalition S by one tree: v(S) is the mean of f(x_S, z) over the reference rows z in x's leaf.
It takes every coalition where the budget allows, and else one random ordering and its reverse.
"""

from dataclasses import dataclass

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.conditional.mixing import Mixer
from reportgen.methods.conditional.neighbours import NeighbourFinder, WeightedRows
from reportgen.methods.shapley import exact
from reportgen.methods.shapley.estimate import pairs_at_once, walk_pairs
from reportgen.stats.intervals import t_95

MIN_REPEATS = 10
_MAX_EXACT_REPEATS = 100
_GROUPS = 20  # of reference rows, for the jackknife
_COALITIONS_AT_ONCE = 1_000


@dataclass(frozen=True)
class Effort:
    every_coalition: bool
    repeats: int
    trees: int


def choose_effort(players: int, budget: int) -> Effort | None:
    """For two or more players in play and a budget of trees. None where it allows too few repeats for an interval."""
    coalitions = 2**players - 2
    if budget // coalitions >= MIN_REPEATS:
        repeats = min(budget // coalitions, _MAX_EXACT_REPEATS)
        return Effort(True, repeats, repeats * coalitions)
    steps = 2 * (players - 1)
    repeats = budget // steps
    return Effort(False, repeats, repeats * steps) if repeats >= MIN_REPEATS else None


@dataclass(frozen=True)
class ConditionalValues:
    prediction: float
    baseline: float
    values: Floats  # by player, as are the rest
    error: Floats  # the standard error from the repeats and from the reference's being a sample, without any bias
    repeat_error: Floats  # the first of those alone
    half_width: Floats  # of a 95% interval


class ConditionalGame:
    """A `ValueFunction` with a game for each repeat.

    Its first output is the worth. Each further one is the worth without one group of the reference's rows. The
    engines are linear, so they turn those into the jackknife's replicates of the Shapley values.
    """

    batch_rows = _COALITIONS_AT_ONCE

    def __init__(
        self,
        mixer: Mixer,
        finder: NeighbourFinder,
        instance: int,
        reference: WeightedRows,
        in_play: Bools,
        repeats: int,
        random: np.random.Generator,
        own_row: int | None = None,
    ) -> None:
        """`own_row` is the instance's position as a reference row. It counts in the baseline, but is no neighbour."""
        self._mixer, self._finder, self._random = mixer, finder, random
        self._instance = np.array([instance])
        self._groups = random.permutation(len(mixer.rows)) % _GROUPS
        others = reference if own_row is None else reference.where(reference.positions != own_row)
        self._tree_rows = [others.for_a_tree(random) for _ in range(repeats)]
        self.in_play = np.tile(in_play, (repeats, 1))
        self.empty = np.tile(self._means(reference, mixer.unmixed(reference.positions)), (repeats, 1))
        self.full = np.repeat(mixer.unmixed(self._instance), 1 + _GROUPS)

    def worth(self, repeats: Ints, coalitions: Bools) -> Floats:
        leaves = [
            self._finder.find(self._instance, coalition, self._tree_rows[repeat], self._random)[0]
            for repeat, coalition in zip(repeats, coalitions, strict=True)
        ]
        sizes = [len(leaf.positions) for leaf in leaves]
        neighbours = np.concatenate([leaf.positions for leaf in leaves])
        predictions = self._mixer.mixed(
            np.repeat(self._instance, len(neighbours)), neighbours, np.repeat(coalitions, sizes, axis=0)
        )
        by_leaf = np.split(predictions, np.cumsum(sizes)[:-1])
        return np.array([self._means(leaf, values) for leaf, values in zip(leaves, by_leaf, strict=True)])

    def _means(self, rows: WeightedRows, values: Floats) -> Floats:
        """The weighted mean, and then the same without each group. A group that holds every row changes nothing."""
        mean = (rows.shares * values).sum()
        groups = self._groups[rows.positions]
        deviations = np.bincount(groups, rows.shares * (values - mean), _GROUPS)
        remaining = 1 - np.bincount(groups, rows.shares, _GROUPS)
        changes = np.divide(-deviations, remaining, out=np.zeros(_GROUPS), where=remaining > 1e-9)
        return np.concatenate([[mean], mean + changes])


def solve(game: ConditionalGame, every_coalition: bool, random: np.random.Generator) -> ConditionalValues:
    """The variance is s²(repeats) / R, and a delete-a-group jackknife's (Kott, 2001) for the reference's rows."""
    repeats = len(game.in_play)
    if every_coalition:
        by_repeat = exact.solve(game)
    else:
        arrivals = random.random(game.in_play.shape)
        batches = np.array_split(np.arange(repeats), 1 + repeats // pairs_at_once(game))
        by_repeat = np.concatenate([walk_pairs(game, batch, arrivals[batch])[0] for batch in batches if len(batch)])
    values = by_repeat[:, :, 0]
    repeat_variance = values.var(axis=0, ddof=1) / repeats

    # This holds some of the repeats' noise again. The trees are not regrown without each group, so the jackknife
    # misses how the rows shape them, and intervals with that noise taken out cover too rarely.
    changes = (by_repeat[:, :, 1:] - by_repeat[:, :, :1]).mean(axis=0)
    row_variance = (changes**2).sum(axis=1) * (_GROUPS - 1) / _GROUPS

    error = np.sqrt(repeat_variance + row_variance)
    degrees_of_freedom = np.full_like(error, min(repeats, _GROUPS) - 1)
    return ConditionalValues(
        prediction=float(game.full[0]),
        baseline=float(game.empty[0, 0]),
        values=values.mean(axis=0),
        error=error,
        repeat_error=np.sqrt(repeat_variance),
        half_width=t_95(degrees_of_freedom) * error,
    )
