"""Splits the gap between two sets' mean predictions over the players, as the mean of φ(x, z) over their pairs.

There are three ways: by sums, by every pair, or by some pairs. Each gives None where a shortcut differs from the model.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import InputError
from reportgen.core.seeds import stream
from reportgen.data.table import stack, with_columns
from reportgen.methods.scale import Scale, on_scale
from reportgen.methods.shapley import exact
from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.estimate import pairs_at_once, walk_pairs
from reportgen.methods.shapley.game import (
    Players,
    RowContrast,
    StepsDiffer,
    ValueFunction,
    WorthsByStep,
    batch_rows,
    columns_of,
    in_batches,
    mixed_rows,
)
from reportgen.methods.shapley.rows import contributions_of
from reportgen.methods.shapley.shortcuts import MarginShortcut, ModelWithShortcut
from reportgen.methods.shapley.sums import Sums
from reportgen.models.model import Model
from reportgen.schema.base import Prediction, Record, Wording
from reportgen.schema.explanations import Contribution
from reportgen.stats import means
from reportgen.stats.intervals import t_95
from reportgen.stats.sampling import draw_by_weight

VARIANCE_ROWS = 16_000  # of a larger set, these many show how its rows' values vary


class Gap(Record):
    """For one output, on the explained scale. Intervals are 95% ones that treat both sets as samples."""

    first_mean: Prediction
    second_mean: Prediction
    gap: Prediction
    """The first mean less the second, from every row."""
    low: Prediction
    high: Prediction
    contributions: list[Contribution]
    residual: Prediction
    """The gap less all contributions. It is more than rounding only where rows were sampled."""


class ExplainedGap(Record):
    route: Wording
    exact: bool
    """Whether the contributions are those of every pair of rows and every coalition."""
    rows_used: tuple[int, int]
    model_rows: int
    outputs: dict[str, Gap]


@dataclass(frozen=True, eq=False)
class RowSet:
    rows: pd.DataFrame
    shares: Floats  # all above 0, and adding up to 1
    responses: Floats  # rows × outputs
    predictions: Floats  # the same, on the explained scale

    @classmethod
    def of(cls, model: Model, rows: pd.DataFrame, weights: Floats | None, scale: Scale) -> "RowSet":
        """Any weights are above 0."""
        if not len(rows):
            raise InputError("one of the two sets has no rows with a weight above 0, so there is nothing to compare.")
        responses = in_batches(model.predict, rows)
        predictions = on_scale(responses, scale, model_name=model.name, row_at=lambda row: rows.iloc[[row]])
        return cls(rows, means.row_shares(len(rows), weights), responses, predictions)

    @property
    def sort_key(self) -> tuple[int, float]:
        return len(self.rows), float(self.shares @ self.predictions[:, -1])

    @cached_property
    def effective_size(self) -> float:
        return means.effective_size(self.shares)

    def variance_of_mean(self, values: Floats, shares: Floats | None = None) -> Floats:
        """s² / (m − 1) over the first axis, for the effective size m; 0 where only one row counts.

        `values` are by row, or by row of a draw that has these `shares`.
        """
        if self.effective_size <= 1:
            return np.zeros(values.shape[1:])
        shares = self.shares if shares is None else shares
        return means.mean((values - means.mean(values, shares)) ** 2, shares) / (self.effective_size - 1)

    def draw(self, size: int, random: np.random.Generator) -> tuple[Ints, Floats]:
        """The positions and shares of at most `size` rows that stand for the set."""
        positions, weights = draw_by_weight(self.shares, size, random)
        return positions, weights.shares


@dataclass(frozen=True)
class SolvedGap:
    sets: tuple[RowSet, RowSet]
    values: Floats  # players × outputs
    variances: Floats
    mixed_rows: int = 0  # that the model was called on
    drawn_shares: tuple[Floats, Floats] | None = None  # where some rows stood for each set

    def swapped(self) -> "SolvedGap":
        drawn_shares = self.drawn_shares and self.drawn_shares[::-1]
        return replace(self, sets=self.sets[::-1], values=-self.values, drawn_shares=drawn_shares)

    def recorded(self, outputs: tuple[str, ...], players: Players, route: str) -> ExplainedGap:
        """With Student's intervals. A set of one row counts as fixed, and adds nothing to them."""
        first, second = self.sets
        used = self.drawn_shares or (first.shares, second.shares)
        first_mean, second_mean = first.shares @ first.predictions, second.shares @ second.predictions
        gaps = first_mean - second_mean
        gap_variances = first.variance_of_mean(first.predictions) + second.variance_of_mean(second.predictions)
        gap_half_widths = _t_95(first.shares, second.shares) * np.sqrt(gap_variances)
        errors = np.sqrt(self.variances)
        half_widths = _t_95(*used) * errors
        by_output = {
            name: Gap(
                first_mean=first_mean[output],
                second_mean=second_mean[output],
                gap=gaps[output],
                low=gaps[output] - gap_half_widths[output],
                high=gaps[output] + gap_half_widths[output],
                contributions=contributions_of(
                    players, self.values[:, output], half_widths[:, output], errors[:, output]
                ),
                residual=gaps[output] - self.values[:, output].sum(),
            )
            for output, name in enumerate(outputs)
        }
        return ExplainedGap(
            route=route,
            exact=self.drawn_shares is None,
            rows_used=(len(used[0]), len(used[1])),
            model_rows=len(first.rows) + len(second.rows) + self.mixed_rows,
            outputs=by_output,
        )


def _t_95(*shares: Floats) -> float:
    """By the smaller set, which gives no more degrees of freedom than Welch's count."""
    sizes = map(means.effective_size, shares)
    return float(t_95(min((size for size in sizes if size > 1), default=1) - 1))


def by_sums(sums: Sums, first: RowSet, second: RowSet, seed: int) -> SolvedGap | None:
    """Exactly, from a summary of each set. The variance adds those of each set's values against the other."""
    first, second = (replace(part, predictions=sums.on_scale(part.rows, part.responses)) for part in (first, second))
    summaries = [sums.summarise(part.rows, part.shares, part.responses) for part in (first, second)]
    values = sums.mean_values(*summaries)
    variances = np.zeros_like(values)
    for part, other_summary in zip((first, second), reversed(summaries), strict=True):
        positions, shares = part.draw(VARIANCE_ROWS, stream(seed, "gap"))
        row_values = sums.values_by_output(part.rows.iloc[positions], other_summary)
        if not sums.all_add_up(row_values, part.predictions[positions], other_summary):
            return None
        variances += part.variance_of_mean(row_values, shares)
    return SolvedGap((first, second), values, variances)


def by_every_pair(
    subject: ModelWithShortcut, first: RowSet, second: RowSet, players: Players, scale: Scale
) -> SolvedGap | None:
    """Exactly, from each row of the first set against all of the second."""
    by_first = np.empty((len(first.rows), len(players), len(subject.model.outputs)))
    by_second = np.zeros((len(second.rows), *by_first.shape[1:]))
    shortcut, model_rows = subject.margin_shortcut, 0
    for row, share in enumerate(first.shares):
        contrast = RowContrast.of(first.rows.iloc[[row]], second.rows, players)
        game = subject.game(contrast, scale, np.concatenate([first.responses[[row]], second.responses]))
        if shortcut and (offer := shortcut.offer(contrast, scale)):
            values = offer.solve().values
            if not shortcut.adds_up(values, game):
                return None
        else:
            values = exact.solve(game)
        by_first[row] = means.mean(values, second.shares)
        by_second += share * values
        model_rows += game.model_rows - len(game.responses)
    variances = first.variance_of_mean(by_first) + second.variance_of_mean(by_second)
    return SolvedGap((first, second), means.mean(by_first, first.shares), variances, model_rows)


def by_some_pairs(
    model: Model,
    trees: MarginShortcut | None,
    first: RowSet,
    second: RowSet,
    players: Players,
    settings: Settings,
    most_pairs: int,
) -> SolvedGap | None:
    """Each pair gets one ordering and its reverse, which are read off the `trees` if there are any.

    `first` is no larger than `second`, which gets any room that it leaves.
    """
    random = stream(settings.seed, "gap")
    first_positions, first_shares = first.draw(most_pairs // 2, random)
    second_positions, second_shares = second.draw(most_pairs + 1 - len(first_positions), random)
    drawn = (first.rows.iloc[first_positions], second.rows.iloc[second_positions])
    rows = stack([with_columns(part, columns_of(players)) for part in drawn])
    responses = np.concatenate([first.responses[first_positions], second.responses[second_positions]])
    pairs = pair_up(first_shares, second_shares, most_pairs // (len(rows) - 1), random)

    others = len(first_positions) + pairs.second
    games = _PairGames(model, rows, responses, pairs.first, others, players, settings.scale)
    game: ValueFunction = games
    if trees:
        game = _SteppedPairGames(games, trees.worths_by_step(rows, responses, players, settings.scale))
    batches = np.array_split(np.arange(len(pairs.shares)), ceil(len(pairs.shares) / pairs_at_once(game)))
    try:
        by_pair = np.concatenate(
            [walk_pairs(game, batch, random.random((len(batch), len(players))))[0] for batch in batches]
        )
    except StepsDiffer:
        return None

    values = np.tensordot(pairs.shares, by_pair, axes=1)
    effective_sizes = means.effective_size(first_shares), means.effective_size(second_shares)
    variances = _paired_variance(by_pair - values, pairs, effective_sizes)
    return SolvedGap((first, second), values, variances, games.model_rows, (first_shares, second_shares))


@dataclass(frozen=True)
class RowPairs:
    first: Ints  # each pair's row of the first set
    second: Ints
    shares: Floats  # which add up to 1


def pair_up(first_shares: Floats, second_shares: Floats, shuffles: int, random: np.random.Generator) -> RowPairs:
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
    return RowPairs(np.concatenate(firsts), np.concatenate(seconds), np.concatenate(shares))


class _PairGames:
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
        self._model, self._scale = model, scale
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
        mixed = mixed_rows(self._rows, self._players, self.instances[pairs], self.others[pairs], coalitions)
        self.model_rows += len(mixed)
        predictions = self._model.predict(mixed)
        worths = on_scale(predictions, self._scale, model_name=self._model.name, row_at=lambda row: mixed.iloc[[row]])
        relative: Floats = worths - self._of_instances[pairs]
        return relative


class _SteppedPairGames:
    """The same games, as a value function that `ValuesOrderings`."""

    def __init__(self, games: _PairGames, by_step: WorthsByStep) -> None:
        self.in_play, self.empty, self.full, self.batch_rows = games.in_play, games.empty, games.full, games.batch_rows
        self._games, self._by_step = games, by_step

    def worth(self, pairs: Ints, coalitions: Bools) -> Floats:
        return self._games.worth(pairs, coalitions)

    def worths_by_step(self, pairs: Ints, ranks: Ints) -> tuple[Floats, Floats]:
        worths = self._by_step(self._games.instances[pairs], self._games.others[pairs], ranks)
        worths = worths - worths[:, :1, -1:]
        return worths[:, 0], worths[:, 1]


def _paired_variance(deviations: Floats, pairs: RowPairs, effective_sizes: tuple[float, float]) -> Floats:
    """Of the pairs' weighted mean, where both sets are samples. `deviations` from it are pairs × players × outputs.

    RowPairs that share a row vary together, so this is the variance with two-way clusters (Cameron, Gelbach and Miller,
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
