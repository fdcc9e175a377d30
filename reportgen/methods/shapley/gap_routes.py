"""The three ways to the mean of φ(x, z) over two sets of rows: by sums, by every pair, or by some pairs."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Literal

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.data.table import stack, with_columns
from reportgen.methods.shapley import exact
from reportgen.methods.shapley.effort import Settings, affordable_seconds
from reportgen.methods.shapley.explain import ModelWithShortcut, adds_up
from reportgen.methods.shapley.game import Contrast, Players
from reportgen.methods.shapley.pairing import PairGames, SteppedPairGames, pair_up, paired_variance
from reportgen.methods.shapley.permutation import pairs_at_once, walk_pairs
from reportgen.methods.shapley.routes import is_always_exact
from reportgen.methods.shapley.shortcut import OffersSteps
from reportgen.methods.shapley.shortcuts.margin_shortcut import MarginShortcut
from reportgen.methods.shapley.stepped_game import StepsDiffer
from reportgen.methods.shapley.sums import Sums
from reportgen.methods.shapley.value_function import ValueFunction
from reportgen.seeds import stream
from reportgen.stats import means
from reportgen.stats.sampling import draw_by_weight

_VARIANCE_ROWS = 16_000  # of a larger set, these many show how its rows' values vary
_MAX_CELLS = 8_000_000  # pairs × players × outputs
_MAX_SINGLE_ROWS = 1_000  # that are explained one by one
_MIN_PAIRS = 60
# Further shuffles than this would hardly narrow an interval, which the draw of the sets themselves then governs.
_ENOUGH_SHUFFLES = 10


@dataclass(frozen=True, eq=False)
class RowSet:
    rows: pd.DataFrame
    shares: Floats  # all above 0, and adding up to 1
    responses: Floats  # rows × outputs
    predictions: Floats  # the same, on the explained scale

    @property
    def sort_key(self) -> tuple[int, float]:
        return len(self.rows), float(self.shares @ self.predictions[:, -1])

    @cached_property
    def effective_size(self) -> float:
        return means.effective_size(self.shares)

    def draw(self, size: int, random: np.random.Generator) -> tuple[Ints, Floats]:
        """The positions and shares of at most `size` rows that stand for the set."""
        positions, weights = draw_by_weight(self.shares, size, random)
        return positions, weights.shares


@dataclass(frozen=True)
class GapRoute:
    """Costs are nominal, for a task's plan."""

    kind: Literal["sums", "every pair", "some pairs"]
    description: str
    model_rows: int
    seconds: float = 0.0
    packages: tuple[str, ...] = ()
    pairs: int = 0  # the most that "some pairs" may take
    by_steps: bool = False  # whether their orderings are read off the trees


@dataclass(frozen=True)
class SolvedGap:
    values: Floats  # players × outputs
    variances: Floats
    first_predictions: Floats  # rows × outputs, on the explained scale
    second_predictions: Floats
    route: str
    exact: bool
    mixed_rows: int  # that the model was called on
    rows_used: tuple[int, int]
    effective_sizes: tuple[float, float]  # of the rows used

    def swapped(self) -> "SolvedGap":
        return replace(
            self,
            values=-self.values,
            first_predictions=self.second_predictions,
            second_predictions=self.first_predictions,
            rows_used=(self.rows_used[1], self.rows_used[0]),
            effective_sizes=(self.effective_sizes[1], self.effective_sizes[0]),
        )


def choose_gap_route(
    subject: ModelWithShortcut, first_rows: int, second_rows: int, players: Players, settings: Settings
) -> GapRoute:
    """From the sizes of the two sets."""
    shortcut, rows = subject.shortcut, first_rows + second_rows
    packages = shortcut.margins.packages if isinstance(shortcut, MarginShortcut) else ()
    sums = Sums.of(subject, None, players, settings)
    cost = None if sums is None else sums.cost(max(first_rows, second_rows), _VARIANCE_ROWS)
    if sums is not None and cost is not None:
        seconds = 2 * cost.setup_seconds + min(rows, 2 * _VARIANCE_ROWS) * cost.seconds_a_row
        return GapRoute("sums", f"exact, {sums.games.route}", rows, seconds, packages)

    all_pairs, fewer_rows = first_rows * second_rows, min(first_rows, second_rows)
    may_be_exact = settings.method in ("auto", "exact") and all_pairs * len(players) <= _MAX_CELLS
    if (
        may_be_exact
        and fewer_rows <= _MAX_SINGLE_ROWS
        and is_always_exact(subject, all_pairs, len(players), replace(settings, method="auto"))
    ):
        if isinstance(shortcut, MarginShortcut):
            return GapRoute(
                "every pair", f"exact, {shortcut.margins.route}", rows, affordable_seconds(settings.budget), packages
            )
        return GapRoute("every pair", "exact, model calls", rows + all_pairs * 2 ** len(players))

    most_pairs = min(_MAX_CELLS // (len(players) * len(subject.model.outputs)), _ENOUGH_SHUFFLES * max(rows, 1_000))
    step_seconds = shortcut.step_seconds(len(players)) if isinstance(shortcut, OffersSteps) else None
    if step_seconds is not None and settings.method in ("auto", "exact"):
        pairs = max(min(int(affordable_seconds(settings.budget) / sum(step_seconds)), most_pairs), _MIN_PAIRS)
        return GapRoute("some pairs", "paired rows, tree walk", rows, pairs * sum(step_seconds), packages, pairs, True)
    pair_cost = 2 * max(len(players) - 1, 1)
    pairs = max(min(settings.budget // pair_cost, most_pairs), _MIN_PAIRS)
    return GapRoute("some pairs", "paired rows, model calls", rows + pairs * pair_cost, pairs=pairs)


def solve_gap(
    subject: ModelWithShortcut, first: RowSet, second: RowSet, players: Players, settings: Settings
) -> SolvedGap:
    """Where a shortcut differs from the model, the model is called instead."""
    # The sets are taken in an order of their own, so that swapping them changes only the signs.
    if second.sort_key < first.sort_key:
        return solve_gap(subject, second, first, players, settings).swapped()
    route = choose_gap_route(subject, len(first.rows), len(second.rows), players, settings)
    sums = Sums.of(subject, None, players, settings) if route.kind == "sums" else None
    if sums is not None:
        solved = _by_sums(sums, first, second, settings.seed, route)
    elif route.kind == "every pair":
        solved = _by_every_pair(subject, first, second, players, settings, route)
    else:
        solved = _by_some_pairs(subject, first, second, players, settings, route)
    return solved or solve_gap(ModelWithShortcut(subject.model), first, second, players, settings)


def mean_variance(values: Floats, shares: Floats, effective_size: float) -> Floats:
    """Of a weighted mean over the first axis, as in `means.standard_error`; 0 where only one row counts."""
    if effective_size <= 1:
        return np.zeros(values.shape[1:])
    variance: Floats = means.mean((values - means.mean(values, shares)) ** 2, shares) / (effective_size - 1)
    return variance


def _by_sums(sums: Sums, first: RowSet, second: RowSet, seed: int, route: GapRoute) -> SolvedGap | None:
    sets = (first, second)
    summaries = [sums.summarise(row_set.rows, row_set.shares, row_set.responses) for row_set in sets]
    predictions = [sums.on_scale(row_set.rows, row_set.responses) for row_set in sets]
    values = sums.mean_values(*summaries)
    variances = np.zeros_like(values)
    for row_set, own_predictions, other_summary in zip(sets, predictions, reversed(summaries), strict=True):
        positions, shares = row_set.draw(_VARIANCE_ROWS, stream(seed, "gap"))
        row_values = sums.values_by_output(row_set.rows.iloc[positions], other_summary)
        if not sums.all_add_up(row_values, own_predictions[positions], other_summary):
            return None
        variances += mean_variance(row_values, shares, row_set.effective_size)
    return replace(
        _exactly(values, variances, first, second, route),
        first_predictions=predictions[0],
        second_predictions=predictions[1],
    )


def _by_every_pair(
    subject: ModelWithShortcut, first: RowSet, second: RowSet, players: Players, settings: Settings, route: GapRoute
) -> SolvedGap | None:
    by_first = np.empty((len(first.rows), len(players), len(subject.model.outputs)))
    by_second = np.zeros((len(second.rows), *by_first.shape[1:]))
    model_rows = 0
    for row, share in enumerate(first.shares):
        contrast = Contrast.of(first.rows.iloc[[row]], second.rows, players)
        game = subject.game(contrast, settings.scale, np.concatenate([first.responses[[row]], second.responses]))
        offer = subject.shortcut.offer(contrast, settings.scale) if subject.shortcut else None
        values = offer.solve().values if offer else exact.solve(game)
        if offer and not adds_up(values, game, subject.model.precision):
            return None
        by_first[row] = means.mean(values, second.shares)
        by_second += share * values
        model_rows += game.model_rows - len(game.responses)
    variances = mean_variance(by_first, first.shares, first.effective_size)
    variances += mean_variance(by_second, second.shares, second.effective_size)
    return replace(_exactly(means.mean(by_first, first.shares), variances, first, second, route), mixed_rows=model_rows)


def _exactly(values: Floats, variances: Floats, first: RowSet, second: RowSet, route: GapRoute) -> SolvedGap:
    return SolvedGap(
        values=values,
        variances=variances,
        first_predictions=first.predictions,
        second_predictions=second.predictions,
        route=route.description,
        exact=True,
        mixed_rows=0,
        rows_used=(len(first.rows), len(second.rows)),
        effective_sizes=(first.effective_size, second.effective_size),
    )


def _by_some_pairs(
    subject: ModelWithShortcut, first: RowSet, second: RowSet, players: Players, settings: Settings, route: GapRoute
) -> SolvedGap | None:
    """`first` is no larger than `second`, which gets any room that it leaves."""
    random = stream(settings.seed, "gap")
    first_positions, first_shares = first.draw(route.pairs // 2, random)
    second_positions, second_shares = second.draw(route.pairs + 1 - len(first_positions), random)
    sizes = len(first_positions), len(second_positions)
    pairs = pair_up(first_shares, second_shares, route.pairs // (sum(sizes) - 1), random)

    columns = [column for members in players.values() for column in members]
    drawn = (first.rows.iloc[first_positions], second.rows.iloc[second_positions])
    rows = stack([with_columns(part, columns) for part in drawn])
    responses = np.concatenate([first.responses[first_positions], second.responses[second_positions]])
    games = PairGames(subject.model, rows, responses, pairs.first, sizes[0] + pairs.second, players, settings.scale)
    game: ValueFunction = games
    if route.by_steps and isinstance(subject.shortcut, OffersSteps):
        game = SteppedPairGames(games, subject.shortcut.step_predictor(rows, players))
    try:
        batches = np.array_split(np.arange(len(pairs.shares)), ceil(len(pairs.shares) / pairs_at_once(game)))
        by_pair = np.concatenate(
            [walk_pairs(game, batch, random.random((len(batch), len(players))))[0] for batch in batches]
        )
    except StepsDiffer:
        return None

    effective_sizes = means.effective_size(first_shares), means.effective_size(second_shares)
    values = np.tensordot(pairs.shares, by_pair, axes=1)
    return SolvedGap(
        values=values,
        variances=paired_variance(by_pair - values, pairs, effective_sizes),
        first_predictions=first.predictions,
        second_predictions=second.predictions,
        route=route.description,
        exact=False,
        mixed_rows=games.model_rows,
        rows_used=sizes,
        effective_sizes=effective_sizes,
    )
