"""Conditional Shapley values of one row, whose worths are v(S) = E[f(X) | X_S = x_S], and a test of those worths.

The values are a mean over independent repeats. A repeat values each coalition S by one tree: v(S) is the mean of
f(x_S, z) over the reference rows z in x's leaf. It takes every coalition where the budget allows, and else one random
ordering and its reverse.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.plausibility.encoding import Encoding
from reportgen.methods.shapley import exact
from reportgen.methods.shapley.estimate import pairs_at_once, walk_pairs
from reportgen.methods.shapley.game import Mixer, RowContrast, owners_of
from reportgen.schema.base import Kind
from reportgen.stats.intervals import Interval, t_95
from reportgen.stats.sampling import draw_by_weight

LEAF_ROWS = 5  # the fewest
MAX_NEIGHBOURS = 40  # a larger leaf is sampled
_LEVELS = 16  # of a category, that the trees tell apart
# These three bound a tree's cost, however large the table.
_TREE_ROWS = 1_000
_SPLIT_CANDIDATES = 12
_TARGETS = 8
# Targets are whole multiples of 1 / this. Their sums are then exact, and rounding cannot choose between tied splits.
_TARGET_STEPS = 256

MIN_REPEATS = 10
_MAX_EXACT_REPEATS = 100
_GROUPS = 20  # of reference rows, for the jackknife
_COALITIONS_AT_ONCE = 1_000

# For the test on held-out rows.
COALITIONS = 48
TREES = 16  # for each coalition
HELD_OUT = 10  # rows for each coalition
MARGINAL_ROWS = 200  # sampling them adds at most a 200th to the marginal error


@dataclass(frozen=True)
class WeightedRows:
    positions: Ints
    shares: Floats  # they add up to 1

    def sample(self, size: int, random: Generator) -> Self:
        """At most `size` of them, whose weighted mean is unbiased for that of all."""
        if len(self.positions) <= size:
            return self
        drawn, weights = draw_by_weight(self.shares, size, random)
        return type(self)(self.positions[drawn], weights.shares)

    def where(self, kept: Bools) -> Self:
        return type(self)(self.positions[kept], self.shares[kept] / self.shares[kept].sum())


class NeighbourFinder:
    """Finds the reference rows that resemble a row on some features: those that share its leaf of a random tree.

    The tree predicts the absent features from the present ones, so it splits only on what tells of them. A mean over
    many such leaves estimates a conditional mean (Meinshausen, "Quantile regression forests", 2006).
    """

    def __init__(self, mixer: Mixer, kinds: Mapping[str, Kind], shares: Floats) -> None:
        """The mixer's rows are any instance, and then the reference, which has these `shares`."""
        self.mixer, rows, players = mixer, mixer.rows, mixer.players
        self.reference = WeightedRows(np.arange(len(rows) - len(shares), len(rows)), shares)
        self.in_play = np.asarray(RowContrast.of(rows.iloc[:1], rows, players).differs.any(axis=0))  # by player
        encoding = Encoding(rows, kinds, _LEVELS)
        features = encoding.feature_positions
        self._owners = owners_of(players, encoding.names)[features]
        self._inputs = encoding.sample.astype(np.float32)
        # Each feature gets a variance of 1, however many columns encode it.
        spreads = np.sqrt(np.bincount(features, encoding.sample.var(axis=0)))[features]
        self._targets = np.round(encoding.sample / np.where(spreads > 1e-9, spreads, 1) * _TARGET_STEPS)

    def find(self, queries: Ints, coalition: Bools, among: WeightedRows, random: Generator) -> list[WeightedRows]:
        """Grows one tree on the rows `among`, and gives those in the leaf of each row of `queries`."""
        from sklearn import config_context  # slow to import, and most reports grow no such tree
        from sklearn.tree import ExtraTreeRegressor

        is_present = coalition[self._owners]
        inputs = self._inputs.take(np.concatenate([queries, among.positions]), axis=0).compress(is_present, axis=1)
        targets = self._targets.take(among.positions, axis=0).compress(~is_present, axis=1)
        if targets.shape[1] > _TARGETS:
            # Random sums keep distances on average (Joly, Geurts and Wehenkel, 2014).
            targets = targets @ random.choice([-1.0, 1.0], (targets.shape[1], _TARGETS))
        tree = ExtraTreeRegressor(
            min_samples_leaf=LEAF_ROWS,
            max_features=min(inputs.shape[1], _SPLIT_CANDIDATES),
            random_state=np.random.RandomState(random.bit_generator),
        )
        is_weighted = np.ptp(among.shares) > 0
        weights = np.ceil(among.shares * len(among.shares) * _TARGET_STEPS) if is_weighted else None
        with config_context(skip_parameter_validation=True):
            tree.fit(inputs[len(queries) :], targets, sample_weight=weights, check_input=False)
        query_leaves, leaves = np.split(tree.tree_.apply(inputs), [len(queries)])
        return [among.where(leaves == leaf).sample(MAX_NEIGHBOURS, random) for leaf in query_leaves]


@dataclass(frozen=True)
class TreeEffort:
    every_coalition: bool
    repeats: int
    trees: int


def choose_tree_effort(players: int, budget: int) -> TreeEffort | None:
    """For two or more players in play and a budget of trees. None where it allows too few repeats for an interval."""
    every_coalition = budget // (2**players - 2) >= MIN_REPEATS
    trees = 2**players - 2 if every_coalition else 2 * (players - 1)  # of one repeat
    repeats = min(budget // trees, _MAX_EXACT_REPEATS) if every_coalition else budget // trees
    return TreeEffort(every_coalition, repeats, repeats * trees) if repeats >= MIN_REPEATS else None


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

    def __init__(self, finder: NeighbourFinder, repeats: int, random: Generator, own_row: int | None) -> None:
        """`own_row` is the instance's position as a reference row. It counts in the baseline, but is no neighbour."""
        mixer, reference = finder.mixer, finder.reference
        self._finder, self._random, self._instance = finder, random, np.array([0])
        self._groups = random.permutation(len(mixer.rows)) % _GROUPS
        others = reference if own_row is None else reference.where(reference.positions != own_row)
        self._tree_rows = [others.sample(_TREE_ROWS, random) for _ in range(repeats)]
        self.in_play = np.tile(finder.in_play, (repeats, 1))
        self.empty = np.tile(self._means(reference, mixer.unmixed(reference.positions)), (repeats, 1))
        self.full = np.repeat(mixer.unmixed(self._instance), 1 + _GROUPS)

    def worth(self, repeats: Ints, coalitions: Bools) -> Floats:
        """n × (1 + groups): each coalition's mean over the instance's leaf, in a tree on its repeat's rows."""
        leaves = [
            self._finder.find(self._instance, coalition, self._tree_rows[repeat], self._random)[0]
            for repeat, coalition in zip(repeats, coalitions, strict=True)
        ]
        sizes = [len(leaf.positions) for leaf in leaves]
        neighbours = np.concatenate([leaf.positions for leaf in leaves])
        instances = self._instance.repeat(len(neighbours))
        predictions = self._finder.mixer.mixed(instances, neighbours, coalitions.repeat(sizes, axis=0))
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


def solve_conditional(game: ConditionalGame, every_coalition: bool, random: Generator) -> ConditionalValues:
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

    error, prediction, baseline = np.sqrt(repeat_variance + row_variance), float(game.full[0]), float(game.empty[0, 0])
    half_width = t_95(min(repeats, _GROUPS) - 1) * error
    return ConditionalValues(prediction, baseline, values.mean(axis=0), error, np.sqrt(repeat_variance), half_width)


def error_ratio(finder: NeighbourFinder, random: Generator, precision: float) -> Interval | None:
    """The conditional MSEv over the marginal one. None where the marginal one is only the model's rounding.

    MSEv is the mean of (f(x) − v(S))² over rows x and proper coalitions S, and the true conditional mean makes it least
    (Frye et al., "Shapley explainability on the data manifold", 2021).
    """
    mixer, reference, in_play = finder.mixer, finder.reference, finder.in_play

    def worths(queries: Ints, coalition: Bools, others: WeightedRows) -> Floats:
        """The conditional and the marginal worth: 2 × queries."""
        weights = np.zeros((2, len(queries), len(mixer.rows)))
        for _ in range(TREES):
            for query, leaf in enumerate(finder.find(queries, coalition, others.sample(_TREE_ROWS, random), random)):
                weights[0, query, leaf.positions] += leaf.shares / TREES
        background = others.sample(MARGINAL_ROWS, random)
        weights[1][:, background.positions] = background.shares
        asked, neighbours = np.nonzero(weights.any(axis=0))
        mixed = mixer.mixed(queries[asked], neighbours, np.tile(coalition, (len(neighbours), 1)))
        return np.array([np.bincount(asked, part[asked, neighbours] * mixed) for part in weights])

    rows, errors, largest = list[Ints](), [], 0.0
    while len(rows) < COALITIONS:
        coalition = in_play & (random.random(len(in_play)) < 0.5)
        if 0 < coalition.sum() < in_play.sum():
            held_out = reference.sample(HELD_OUT, random)
            others = reference.where(~np.isin(reference.positions, held_out.positions))
            predictions = mixer.unmixed(held_out.positions)
            rows.append(held_out.positions)
            errors.append((worths(held_out.positions, coalition, others) - predictions) ** 2 * held_out.shares)
            largest = max(largest, np.abs(predictions).max())
    conditional, marginal = (np.array(errors) / COALITIONS).transpose(1, 0, 2)
    is_rounding = np.sqrt(marginal.sum()) <= 100 * precision * largest
    return None if is_rounding else _ratio(conditional, marginal, np.array(rows))


def _ratio(conditional: Floats, marginal: Floats, rows: Ints) -> Interval:
    """From weighted squared errors and their rows, each coalitions × held-out rows.

    The interval is the delta method's for the ratio's logarithm. Errors that share a coalition or a row are
    related, so the variance adds both clusterings (Cameron, Gelbach and Miller, 2011), which errs on the wide side.
    """
    if conditional.sum() == 0:
        return Interval(0.0, 0.0, 0.0)
    ratio = float(conditional.sum() / marginal.sum())
    influence = conditional / conditional.sum() - marginal / marginal.sum()
    variance = (influence.sum(axis=1) ** 2).sum() + (np.bincount(rows.ravel(), influence.ravel()) ** 2).sum()
    factor = float(np.exp(t_95(COALITIONS - 1) * np.sqrt(variance)))
    return Interval(ratio, ratio / factor, ratio * factor)
