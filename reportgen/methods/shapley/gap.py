"""Splits the gap between two sets' mean predictions over the players, as the mean of φ(x, z) over their pairs.

There are three ways: by sums, by every pair, or by some pairs. Each gives None where a shortcut differs from the model.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import InputError
from reportgen.data.table import stack, with_columns
from reportgen.methods.scale import on_scale
from reportgen.methods.shapley import exact, game
from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.estimate import pairs_at_once, walk_pairs
from reportgen.methods.shapley.game import Mixer, Players, RowContrast, SteppedGame, StepsDiffer
from reportgen.methods.shapley.rows import contributions_of
from reportgen.methods.shapley.shortcuts import MarginShortcut, ModelWithShortcut
from reportgen.methods.shapley.sums import Sums
from reportgen.models.model import Model
from reportgen.schema.base import Prediction, Record, Wording
from reportgen.schema.explanations import Contribution
from reportgen.schema.spec import Scale
from reportgen.stats import means
from reportgen.stats.intervals import t_95
from reportgen.stats.sampling import draw_by_weight, stream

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
        responses = game.in_batches(model.predict, rows)
        predictions = on_scale(responses, scale, model_name=model.name, row_at=lambda row: rows.iloc[[row]])
        return cls(rows, means.row_shares(len(rows), weights), responses, predictions)

    def variance_of_mean(self, values: Floats, shares: Floats | None = None) -> Floats:
        """s² / (m − 1) over the first axis, for the effective size m; 0 where only one row counts.

        `values` are by row, or by row of a draw that has these `shares`.
        """
        size = means.effective_size(self.shares)
        if size <= 1:
            return np.zeros(values.shape[1:])
        return means.variance(values, self.shares if shares is None else shares) / (size - 1)


@dataclass(frozen=True)
class SolvedGap:
    sets: list[RowSet]  # the two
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
        by_output = {}
        for output, name in enumerate(outputs):
            values, errors = self.values[:, output], np.sqrt(self.variances[:, output])
            by_output[name] = Gap(
                first_mean=first_mean[output],
                second_mean=second_mean[output],
                gap=gaps[output],
                low=gaps[output] - gap_half_widths[output],
                high=gaps[output] + gap_half_widths[output],
                contributions=contributions_of(players, values, _t_95(*used) * errors, errors),
                residual=gaps[output] - values.sum(),
            )
        rows_used, is_exact = (len(used[0]), len(used[1])), self.drawn_shares is None
        model_rows = len(first.rows) + len(second.rows) + self.mixed_rows
        return ExplainedGap(route=route, exact=is_exact, rows_used=rows_used, model_rows=model_rows, outputs=by_output)


def _t_95(*shares: Floats) -> float:
    """By the smaller set, which gives no more degrees of freedom than Welch's count."""
    sizes = map(means.effective_size, shares)
    return float(t_95(min((size for size in sizes if size > 1), default=1) - 1))


def by_sums(sums: Sums, sets: list[RowSet], seed: int) -> SolvedGap | None:
    """Exactly, from a summary of each set. The variance adds those of each set's values against the other."""
    sets = [replace(part, predictions=sums.on_scale(part.rows, part.responses)) for part in sets]
    summaries = [sums.summarise(part.rows, part.shares, part.responses) for part in sets]
    values = sums.mean_values(*summaries)
    variances = np.zeros_like(values)
    for part, other_summary in zip(sets, reversed(summaries), strict=True):
        positions, drawn = draw_by_weight(part.shares, VARIANCE_ROWS, stream(seed, "gap"))
        row_values = sums.values_by_output(part.rows.iloc[positions], other_summary)
        if not sums.adds_up(row_values, part.predictions[positions], other_summary).all():
            return None
        variances += part.variance_of_mean(row_values, drawn.shares)
    return SolvedGap(sets, values, variances)


def by_every_pair(subject: ModelWithShortcut, sets: list[RowSet], players: Players, scale: Scale) -> SolvedGap | None:
    """Exactly, from each row of the first set against all of the second."""
    first, second = sets
    by_first = np.empty((len(first.rows), len(players), len(subject.model.outputs)))
    by_second = np.zeros((len(second.rows), *by_first.shape[1:]))
    shortcut, model_rows = subject.margin_shortcut, 0
    for row, share in enumerate(first.shares):
        contrast = RowContrast.of(first.rows.iloc[[row]], second.rows, players)
        marginal = subject.game(contrast, scale, np.concatenate([first.responses[[row]], second.responses]))
        offer = shortcut.offer(contrast, scale) if shortcut else None
        values = shortcut.checked_values(offer, marginal) if shortcut and offer else exact.solve(marginal)
        if values is None:
            return None
        by_first[row] = means.mean(values, second.shares)
        by_second += share * values
        model_rows += marginal.model_rows - len(marginal.responses)
    variances = first.variance_of_mean(by_first) + second.variance_of_mean(by_second)
    return SolvedGap(sets, means.mean(by_first, first.shares), variances, model_rows)


def by_some_pairs(
    model: Model, trees: MarginShortcut | None, sets: list[RowSet], players: Players, settings: Settings, most: int
) -> SolvedGap | None:
    """Each of up to `most` pairs gets one ordering and its reverse, which are read off the `trees` if there are any.

    The first set is no larger than the second, which gets any room that it leaves.
    """
    (first, second), random = sets, stream(settings.seed, "gap")
    first_positions, first_drawn = draw_by_weight(first.shares, most // 2, random)
    second_positions, second_drawn = draw_by_weight(second.shares, most + 1 - len(first_positions), random)
    drawn_shares = first_drawn.shares, second_drawn.shares
    drawn = first.rows.iloc[first_positions], second.rows.iloc[second_positions]
    rows = stack([with_columns(part, game.columns_of(players)) for part in drawn])
    responses = np.concatenate([first.responses[first_positions], second.responses[second_positions]])
    instances, others, shares = pair_up(*drawn_shares, most // (len(rows) - 1), random)
    others += len(first_positions)

    mixer = Mixer(rows, players, model.predict, slice(None), settings.scale, model.name)
    games = _PairGames(mixer, on_scale(responses, settings.scale), instances, others)
    walked: _PairGames | SteppedGame = games
    if trees:
        by_step = trees.worths_by_step(rows, responses, players, settings.scale)
        walked = SteppedGame(games, lambda pairs, ranks: by_step(instances[pairs], others[pairs], ranks))
    by_pair = np.empty((len(shares), len(players), len(model.outputs)))
    try:
        for pairs in game.numbered_batches(len(shares), pairs_at_once(walked)):
            by_pair[pairs], _ = walk_pairs(walked, pairs, random.random((len(pairs), len(players))))
    except StepsDiffer:
        return None

    values = np.tensordot(shares, by_pair, axes=1)
    variances = _paired_variance((by_pair - values) * shares[:, None, None], (instances, others), drawn_shares)
    return SolvedGap(sets, values, variances, games.model_rows, drawn_shares)


def pair_up(
    first_shares: Floats, second_shares: Floats, shuffles: int, random: np.random.Generator
) -> tuple[Ints, Ints, Floats]:
    """Each pair's row of the first set, its row of the second, and its share. Every row has exactly its own share.

    That is the north-west-corner rule: in each shuffle both sets are laid end to end along [0, 1], and each of at most
    m + n − 1 stretches is a pair.
    """
    firsts, seconds, shares = [], [], []
    for _ in range(shuffles):
        first_order, second_order = random.permutation(len(first_shares)), random.permutation(len(second_shares))
        first_ends, second_ends = first_shares[first_order].cumsum()[:-1], second_shares[second_order].cumsum()[:-1]
        starts = np.unique(np.concatenate([[0], first_ends, second_ends]))
        firsts.append(first_order[np.searchsorted(first_ends, starts, side="right")])
        seconds.append(second_order[np.searchsorted(second_ends, starts, side="right")])
        shares.append(np.diff(starts, append=1) / shuffles)
    return np.concatenate(firsts), np.concatenate(seconds), np.concatenate(shares)


class _PairGames:
    """A `ValueFunction` with a game for each pair: an instance and a background row, by their positions in the mixer.

    The engines expect one worth of all players together, so each game's worths are taken less its own.
    """

    def __init__(self, mixer: Mixer, predictions: Floats, instances: Ints, others: Ints) -> None:
        self._mixer, self._instances, self._others, self._own = mixer, instances, others, predictions[instances]
        self.in_play = game.differences_among(mixer.rows, mixer.players)(instances, others)
        self.empty, self.full = predictions[others] - self._own, np.zeros(predictions.shape[1])
        self.batch_rows, self.model_rows = game.batch_rows(mixer.rows.shape[1]), 0

    def worth(self, pairs: Ints, coalitions: Bools) -> Floats:
        self.model_rows += len(pairs)
        return np.asarray(self._mixer.mixed(self._instances[pairs], self._others[pairs], coalitions) - self._own[pairs])


def _paired_variance(terms: Floats, rows_by_set: tuple[Ints, Ints], shares_by_set: tuple[Floats, Floats]) -> Floats:
    """Of the pairs' weighted mean, from their weighted deviations: pairs × players × outputs.

    Each set is a sample, given as each pair's row of it and its rows' shares. Pairs that share a row vary together, so
    this is the variance with two-way clusters (Cameron, Gelbach and Miller, 2011): by the first set's rows, plus by the
    second's, less by the pairs, which both of those count.
    """
    flat, by_set = terms.reshape(len(terms), -1), []
    for rows, shares in zip(rows_by_set, shares_by_set, strict=True):
        row_sums = sparse.csr_array((np.ones(len(rows)), (rows - rows.min(), np.arange(len(rows))))) @ flat
        size = means.effective_size(shares)
        by_set.append((size / (size - 1) if size > 1 else 0) * (row_sums**2).sum(axis=0))
    two_way = by_set[0] + by_set[1] - (flat**2).sum(axis=0)
    return np.asarray(np.maximum.reduce([two_way, *by_set]).reshape(terms.shape[1:]))
