"""Solves one row's game: chooses the engine and how hard it works from sizes alone, and runs it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from reportgen.core import limits
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import InputError
from reportgen.core.numbers import counted
from reportgen.data.table import json_value
from reportgen.methods.scale import is_clipped
from reportgen.methods.shapley import estimate, exact
from reportgen.methods.shapley.estimate import MIN_DRAWS, MIN_PAIRS, ShapleyEstimate, Weights, balanced_pairs
from reportgen.methods.shapley.game import MarginalGame, RowContrast, SteppedGame, StepsDiffer, ValueFunction
from reportgen.methods.shapley.shortcuts import MarginShortcut, Offer
from reportgen.schema.spec import Method, Scale
from reportgen.stats.sampling import stream

# What a model row is taken to cost. Times are nominal and never from a clock, so that every run chooses alike.
MODEL_ROW_SECONDS = 2e-5
_MIN_SHORTCUT_SECONDS = 1.0
# With few background rows the budget would buy far more orderings than any interval needs.
_MAX_PAIRS = 20_000
# Kept for the heaviest rows of a weighted background. With two pairs each, their intervals would cover too rarely.
_RESERVED_PAIRS = 100
# Orderings that are read off the trees get this share of the time that the budget's model rows would take.
_STEPS_SHARE = 0.2
# Against a sample of the reference, the draw of its rows is the error that further orderings cannot lessen.
_SAMPLED_STEP_PAIRS = 8


@dataclass(frozen=True)
class Settings:
    method: Method
    budget: int  # in model rows
    scale: Scale
    seed: int


@dataclass(frozen=True)
class Effort:
    method: Literal["exact", "permutation", "monte-carlo"]
    model_rows: int  # at most
    repeats: int = 0  # pairs of orderings for each background row, or draws for each player
    balanced: bool = False
    reserve: int = 0  # of `model_rows`, those kept for orderings at heavy rows
    shortcut: MarginShortcut | None = None  # set where it does the work in place of model calls
    offer: Offer | None = None  # the shortcut's exact values; without these it values the orderings
    seconds: float = 0.0  # nominal, apart from model calls

    def in_words(self, *, weighted: bool) -> str:
        if self.method == "exact":
            return "every coalition"
        if self.method == "monte-carlo":
            return f"{counted(self.repeats, 'draw')} a feature"
        pairs = "ordering pairs by each row's weight" if weighted else f"{counted(self.repeats, 'ordering pair')} a row"
        return f"{pairs}, balanced" if self.balanced else pairs


def background_size(wanted: Literal["auto", "all"] | int, reference_rows: int, players: int, budget: int) -> int:
    """The budget goes first to background rows, since their draw is the large error."""
    if wanted == "auto":
        wanted = max(2, (budget - 1) // _row_cost(players))
    return reference_rows if wanted == "all" else min(wanted, reference_rows)


def least_budget(background: int, players: int) -> int:
    return 1 + background * _row_cost(players)


def reserve_for_weights(players: int) -> int:
    """The model rows that a weighted background needs beyond an unweighted one."""
    return _RESERVED_PAIRS * 2 * max(players - 1, 0)


def _row_cost(players: int) -> int:
    """The model rows for one background row: itself, and the fewest pairs of walks."""
    return 1 + MIN_PAIRS * 2 * (players - 1)


def affordable_seconds(budget: int) -> float:
    """What an exact shortcut may take, before spending the budget on an estimate is preferred."""
    return max(_MIN_SHORTCUT_SECONDS, budget * MODEL_ROW_SECONDS)


def affordable_step_pairs(shortcut: MarginShortcut, rows: int, players: int, budget: int) -> int:
    """How many pairs of orderings each background row can have, where they are read off the trees."""
    row_seconds, pair_seconds = shortcut.step_seconds(players)
    seconds = _STEPS_SHARE * budget * MODEL_ROW_SECONDS
    return min(int((seconds / rows - row_seconds) / pair_seconds), _MAX_PAIRS)


def choose_effort(
    contrast: RowContrast, settings: Settings, shortcut: MarginShortcut | None, *, weighted: bool, sampled: bool
) -> Effort:
    """The shortcut if it is quick enough or exact values are demanded, and else an engine.

    `sampled` says that the background is only a part of the reference.
    """
    if shortcut and settings.method in ("auto", "exact"):
        offer = shortcut.offer(contrast, settings.scale)
        if offer and (settings.method == "exact" or offer.seconds <= affordable_seconds(settings.budget)):
            return Effort("exact", len(contrast.rows), shortcut=shortcut, offer=offer, seconds=offer.seconds)
        if settings.method == "auto" and shortcut.has_trees and not fits_exactly(contrast.differs, settings.budget):
            return choose_steps(shortcut, contrast.differs, settings.budget, weighted=weighted, sampled=sampled)
    return choose_engine(contrast.differs, settings, weighted=weighted)


def fits_exactly(in_play: Bools, budget: int) -> bool:
    """Whether the budget pays for calling the model on every coalition."""
    if in_play.sum(axis=1).max() > limits.EXACT_PLAYERS:
        return False
    return len(in_play) + 1 + exact.cost(in_play) <= min(budget, limits.EXACT_MODEL_ROWS)


def choose_steps(shortcut: MarginShortcut, in_play: Bools, budget: int, *, weighted: bool, sampled: bool) -> Effort:
    """Orderings that are read off the trees."""
    rows, players = in_play.shape
    row_seconds, pair_seconds = shortcut.step_seconds(players)
    most_pairs = _SAMPLED_STEP_PAIRS if sampled else _MAX_PAIRS
    pairs = max(min(affordable_step_pairs(shortcut, rows, players, budget), most_pairs), MIN_PAIRS)
    in_blocks, reserve = balanced_pairs(rows, pairs), reserve_for_weights(players) if weighted else 0
    pairs = in_blocks or pairs
    seconds = (rows + 1) * (row_seconds + pairs * pair_seconds)
    return Effort("permutation", rows + 1, pairs, in_blocks is not None, reserve, shortcut, seconds=seconds)


def choose_engine(in_play: Bools, settings: Settings, *, weighted: bool = False) -> Effort:
    """For any value function, from its `in_play`. Each coalition that is valued counts as one model row."""
    rows, players = in_play.shape
    end_cost = rows + 1  # the empty coalitions and the full one

    most_players = int(in_play.sum(axis=1).max())
    if settings.method == "exact" and not fits_exactly(in_play, limits.EXACT_MODEL_ROWS):
        raise InputError(
            f"exact enumeration of {most_players} features is past the limit of {limits.EXACT_PLAYERS} players and "
            f"{limits.EXACT_MODEL_ROWS:,} model rows. Use method: auto, or merge features with groups.",
            ("shapley", "method"),
        )
    if settings.method == "exact" or (settings.method == "auto" and fits_exactly(in_play, settings.budget)):
        return Effort("exact", end_cost + exact.cost(in_play))

    if settings.method == "monte-carlo":
        draw_cost = 2 * players
        draws = _affordable_repeats(settings.budget, rows, end_cost, draw_cost, MIN_DRAWS)
        return Effort("monte-carlo", end_cost + draws * draw_cost, draws)

    cost = max(estimate.pair_cost(in_play), 1)
    reserve = reserve_for_weights(most_players) if weighted else 0
    fixed_cost = end_cost + reserve
    pairs = min(_affordable_repeats(settings.budget, rows, fixed_cost, cost, MIN_PAIRS), _MAX_PAIRS)
    # Balancing adapts to the model. Whoever names the engine gets the same orderings for every model.
    in_blocks = balanced_pairs(rows, pairs) if settings.method == "auto" else None
    pairs = in_blocks or pairs
    return Effort("permutation", fixed_cost + pairs * cost, pairs, balanced=in_blocks is not None, reserve=reserve)


def _affordable_repeats(budget: int, rows: int, fixed_cost: int, repeat_cost: int, min_repeats: int) -> int:
    repeats = (budget - fixed_cost) // repeat_cost
    if repeats < min_repeats:
        raise InputError(
            f"a budget of {budget:,} is too small for {rows:,} background rows. Raise it to "
            f"{fixed_cost + min_repeats * repeat_cost:,}, or use fewer rows with shapley.background.",
            ("shapley", "budget"),
        )
    return repeats


def run_engine(
    game: ValueFunction, effort: Effort, random: np.random.Generator, reference_rows: int, weights: Weights = None
) -> ShapleyEstimate:
    """The mean of the rows' Shapley values. The rows are a sample of `reference_rows`."""
    if effort.method == "exact":
        return estimate.from_rows(exact.solve(game), reference_rows, weights)
    if effort.method == "permutation":
        walks = estimate.sample_orderings(game, effort.repeats, random, weights, effort.balanced, effort.reserve)
        return estimate.from_walks(walks, reference_rows, weights)
    gains, rows = estimate.sample_draws(game, effort.repeats, random, weights)
    return estimate.from_draws(gains, rows, len(game.in_play), reference_rows, weights)


class SolvedGame(NamedTuple):
    game: MarginalGame
    shares: Floats | None  # of its background rows, where they have weights
    estimate: ShapleyEstimate
    effort: Effort
    route: str


def solve_game(
    game: MarginalGame, effort: Effort, reference_rows: int, settings: Settings, weights: Weights, *, intervals: bool
) -> SolvedGame:
    """Takes the shortcut's values if they agree with the model's own predictions, and else calls the model."""
    shortcut, shares = effort.shortcut, None if weights is None else weights.shares

    def run(value_function: ValueFunction, effort: Effort, route: str) -> SolvedGame:
        # Neither the model nor any name is in the seed, so that models are compared on the same draws.
        random = stream(settings.seed, "shapley", [json_value(cell) for cell in game.contrast.rows.iloc[0]])
        values = run_engine(value_function, effort, random, reference_rows, weights)
        return SolvedGame(game, shares, values, effort, route)

    if shortcut is None:
        return run(game, effort, "model calls, columns transformed once" if game.predict_hybrids else "model calls")
    if effort.offer is None:
        with suppress(StepsDiffer):
            return run(stepped(game, shortcut), effort, shortcut.margins.route)
    elif (values := shortcut.checked_values(effort.offer, game)) is not None:
        found = estimate.from_rows(values, reference_rows, weights)
        return SolvedGame(game, shares, found, effort, shortcut.margins.route)

    # The shortcut may have been given more background rows than the budget pays model calls for.
    rows, players = game.in_play.shape
    budget = max(settings.budget, least_budget(rows, players) + reserve_for_weights(players))
    weighted = weights is not None and intervals
    effort = choose_engine(game.in_play, replace(settings, budget=budget), weighted=weighted)
    game.predict_hybrids = None
    return run(game, effort, "model calls, as the shortcut differed from the model")


def stepped(game: MarginalGame, shortcut: MarginShortcut) -> SteppedGame:
    """The game, with its orderings read off the trees."""
    by_step = shortcut.worths_by_step(game.contrast.rows, game.responses, game.contrast.players, game.scale)

    def worths_by_step(rows: Ints, ranks: Ints) -> Floats:
        worths = by_step(np.zeros_like(rows), rows + 1, ranks)
        game.clipped |= is_clipped(worths, game.scale)
        return worths

    return SteppedGame(game, worths_by_step)
