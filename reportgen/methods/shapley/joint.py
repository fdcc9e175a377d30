"""Lets a walk down the trees follow a joint feature: one that is derived from several columns, such as a ratio.

In a mixed row each of its k sources is the instance's or the background row's, so it has one of 2^k states. Its
value in each is computed for every pair of rows. A split on it becomes a fork on each source in turn, and below those
the same split on the value in that state. All copies keep the split's children, so no subtree is repeated.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.methods.shapley.game import Players, batch_rows, mixed_rows, numbered_batches, owners_of
from reportgen.models.structure import NODE, Nodes, Stages, TreeEnsemble


@dataclass(frozen=True, eq=False)
class JointFeatures:
    """The m features that have the same k sources. They add k + (2 + 2^k) m columns to those that the trees read.

    Those are a flag for each source, which is 1 for the instance and 0 for a background row; the lowest and the
    highest values over the states; and the values in each state, whose bit j is set where source j is the instance's.
    """

    stages: Stages
    trees: TreeEnsemble
    sources: tuple[str, ...]
    features: Ints  # ascending positions in `trees.used`

    @property
    def width(self) -> int:
        return int(len(self.sources) + (2 + 2 ** len(self.sources)) * len(self.features))

    def owners(self, players: Players) -> Ints:
        """By column. The values belong to one further player, whom the walks always hold at the background row."""
        return np.append(owners_of(players, self.sources), np.full(self.width - len(self.sources), len(players)))

    def columns(self, rows: pd.DataFrame, players: Players, instances: Ints, others: Ints) -> Floats:
        """Columns × n, for the background rows at `others` against the instances at `instances` (n each)."""
        count, states = len(others), 2 ** len(self.sources)
        coalitions = np.zeros((states, len(players)), dtype=bool)
        for bit, player in enumerate(owners_of(players, self.sources)):
            coalitions[:, player] = (np.arange(states) >> bit) & 1
        parts = []
        for batch in numbered_batches(states * count, batch_rows(rows.shape[1])):
            state, pair = np.divmod(batch, count)
            parts.append(self._values(mixed_rows(rows, players, instances[pair], others[pair], coalitions[state])))
        by_state = np.hstack(parts).reshape(-1, states, count).transpose(1, 0, 2)
        return np.vstack([np.zeros((len(self.sources), count)), by_state.min(axis=0), by_state.max(axis=0), *by_state])

    def _values(self, rows: pd.DataFrame) -> Floats:
        """Features × rows."""
        values = self.trees.encode(self.stages.features(rows), self.trees.used[self.features])
        # A mix may divide by zero. Any value goes down the trees, so the model must say whether it takes such a row.
        is_odd = np.vstack([np.isnan(values), np.isinf(values)])
        self.stages.model.predict(rows.iloc[is_odd.argmax(axis=1)[is_odd.any(axis=1)]])
        return values

    def fork(self, nodes: Nodes, first_column: int) -> Nodes:
        """The nodes, with each split on these features reading the columns from `first_column` on instead."""
        nodes, count = nodes.copy(), len(self.features)
        places = np.flatnonzero((nodes["left"] >= 0) & np.isin(nodes["column"], self.features))
        splits = nodes[places]
        lowest = first_column + len(self.sources) + np.searchsorted(self.features, splits["column"])
        splits["column"] = lowest + 2 * count

        # A row that goes one way in every state needs no fork. Missing values and categories always take it.
        is_numeric = splits["levels"] == 0
        unsure, forks = len(nodes) + np.arange(2 * len(places)).reshape(2, -1)
        all_left_up_to, all_right_above = (np.where(is_numeric, splits["threshold"], end) for end in (np.nan, np.inf))
        nodes[places] = _splits(lowest + count, all_left_up_to, splits["left"], unsure)
        unless_all_right = _splits(lowest, all_right_above, forks, splits["right"], missing_left=True)
        nodes = np.concatenate([nodes, unless_all_right, splits], dtype=NODE)

        for bit in range(len(self.sources)):
            of_row, of_instance = nodes[forks], nodes[forks]
            of_instance["column"] += count << bit
            left, right = len(nodes) + np.arange(2 * len(forks)).reshape(2, -1)
            nodes[forks] = _splits(first_column + bit, 0.5, left, right)
            nodes, forks = np.concatenate([nodes, of_row, of_instance], dtype=NODE), np.append(left, right)
        return nodes


def with_forks(trees: TreeEnsemble, joint: list[JointFeatures]) -> TreeEnsemble:
    """Trees that read the columns of `used`, and then those of each of `joint`."""
    nodes, columns = trees.nodes, len(trees.used)
    for features in joint:
        nodes, columns = features.fork(nodes, columns), columns + features.width
    steps_a_split = max((3 + len(features.sources) for features in joint), default=1)
    return replace(trees, nodes=nodes, depth=trees.depth * steps_a_split)


def _splits(column: Ints | int, cut: Floats | float, left: Ints, right: Ints, missing_left: bool = False) -> Nodes:
    nodes = np.zeros(len(left), dtype=NODE)
    nodes["column"], nodes["threshold"], nodes["missing_left"] = column, cut, missing_left
    nodes["left"], nodes["right"] = left, right
    return nodes
