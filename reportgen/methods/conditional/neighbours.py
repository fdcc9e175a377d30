"""Finds the reference rows that resemble a row on some of its features: those that share its leaf of a random tree.

The tree predicts the absent features from the present ones, so it splits only on what tells of them. A mean over
many such leaves estimates a conditional mean (Meinshausen, "Quantile regression forests", 2006).
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.plausibility.encoding import Encoding
from reportgen.methods.shapley.game import Players
from reportgen.results.base import Kind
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


@dataclass(frozen=True)
class WeightedRows:
    positions: Ints
    shares: Floats  # they add up to 1

    def sample(self, size: int, random: np.random.Generator) -> "WeightedRows":
        """At most `size` of them, whose weighted mean is unbiased for that of all."""
        if len(self.positions) <= size:
            return self
        drawn, weights = draw_by_weight(self.shares, size, random)
        return WeightedRows(self.positions[drawn], weights.shares)

    def where(self, kept: Bools) -> "WeightedRows":
        return WeightedRows(self.positions[kept], self.shares[kept] / self.shares[kept].sum())

    def for_a_tree(self, random: np.random.Generator) -> "WeightedRows":
        return self.sample(_TREE_ROWS, random)


class NeighbourFinder:
    def __init__(self, rows: pd.DataFrame, kinds: Mapping[str, Kind], players: Players) -> None:
        """`rows` holds the players' columns, for the reference and for any other row that will be asked about."""
        encoding = Encoding(rows, kinds, _LEVELS)
        player_of = {column: player for player, members in enumerate(players.values()) for column in members}
        features = encoding.feature_positions
        self._owners = np.array([player_of[name] for name in encoding.names])[features]
        self._inputs = encoding.sample.astype(np.float32)
        # Each feature gets a variance of 1, however many columns encode it.
        spreads = np.sqrt(np.bincount(features, encoding.sample.var(axis=0)))[features]
        self._targets = np.round(encoding.sample / np.where(spreads > 1e-9, spreads, 1) * _TARGET_STEPS)

    def find(
        self, queries: Ints, coalition: Bools, among: WeightedRows, random: np.random.Generator
    ) -> list[WeightedRows]:
        """Grows one tree on the rows `among`, and gives those in the leaf of each row of `queries`."""
        is_present = coalition[self._owners]
        inputs = np.ascontiguousarray(self._inputs[np.concatenate([queries, among.positions])][:, is_present])
        targets = self._targets[among.positions][:, ~is_present]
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
