"""Chooses the engine and how hard it works, from sizes alone."""

from dataclasses import dataclass
from typing import Literal

from reportgen import limits
from reportgen.arrays import Bools
from reportgen.errors import InputError
from reportgen.methods.scale import Scale
from reportgen.methods.shapley import exact, monte_carlo, permutation
from reportgen.methods.shapley.game import Contrast
from reportgen.methods.shapley.shortcut import Offer, Shortcut
from reportgen.spec.schema import Method

# What a model row is taken to cost, when `auto` weighs a shortcut against spending the budget.
_NOMINAL_ROW_SECONDS = 2e-5
_MIN_SHORTCUT_SECONDS = 1.0
# With few background rows the budget would buy far more orderings than any interval needs.
_MAX_PAIRS = 20_000
# Kept for the heaviest rows of a weighted background. With two pairs each, their intervals would cover too rarely.
_RESERVED_PAIRS = 100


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
    offer: Offer | None = None  # set where the shortcut does the work
    reserve: int = 0  # of `model_rows`, those kept for orderings at heavy rows


def background_size(wanted: Literal["auto", "all"] | int, reference_rows: int, players: int, budget: int) -> int:
    """The budget goes first to background rows, since their draw is the large error."""
    if wanted == "all":
        return reference_rows
    if wanted == "auto":
        wanted = max(2, (budget - 1) // _row_cost(players))
    return min(wanted, reference_rows)


def least_budget(background: int, players: int) -> int:
    return 1 + background * _row_cost(players)


def reserve_for_weights(players: int) -> int:
    """The model rows that a weighted background needs beyond an unweighted one."""
    return _RESERVED_PAIRS * 2 * max(players - 1, 0)


def _row_cost(players: int) -> int:
    """The model rows for one background row: itself, and the fewest pairs of walks."""
    return 1 + permutation.MIN_PAIRS * 2 * (players - 1)


def choose(contrast: Contrast, settings: Settings, shortcut: Shortcut | None, *, weighted: bool = False) -> Effort:
    """The shortcut if it is quick enough or exact values are demanded, and else an engine that calls the model."""
    if shortcut and settings.method in ("auto", "exact"):
        offer = shortcut.offer(contrast, settings.scale)
        affordable_seconds = max(_MIN_SHORTCUT_SECONDS, settings.budget * _NOMINAL_ROW_SECONDS)
        if offer and (settings.method == "exact" or offer.seconds <= affordable_seconds):
            return Effort("exact", len(contrast.rows), offer=offer)
    return choose_engine(contrast.differs, settings, weighted=weighted)


def choose_engine(in_play: Bools, settings: Settings, *, weighted: bool = False) -> Effort:
    """For any value function, from its `in_play`. Each coalition that is valued counts as one model row."""
    rows, players = in_play.shape
    end_cost = rows + 1  # the empty coalitions and the full one

    most_players = int(in_play.sum(axis=1).max())
    exact_cost = end_cost + exact.cost(in_play)
    within_limits = most_players <= limits.EXACT_PLAYERS and exact_cost <= limits.EXACT_MODEL_ROWS
    if settings.method == "exact":
        if not within_limits:
            raise InputError(
                f"exact enumeration of {most_players} features is past the limit of {limits.EXACT_PLAYERS} players and "
                f"{limits.EXACT_MODEL_ROWS:,} model rows. Use method: auto, or merge features with groups.",
                ("shapley", "method"),
            )
        return Effort("exact", exact_cost)
    if settings.method == "auto" and within_limits and exact_cost <= settings.budget:
        return Effort("exact", exact_cost)

    if settings.method == "monte-carlo":
        draw_cost = 2 * players
        draws = _affordable_repeats(settings.budget, rows, end_cost, draw_cost, monte_carlo.MIN_DRAWS)
        return Effort("monte-carlo", end_cost + draws * draw_cost, draws)

    pair_cost = max(permutation.pair_cost(in_play), 1)
    reserve = reserve_for_weights(most_players) if weighted else 0
    fixed_cost = end_cost + reserve
    pairs = min(_affordable_repeats(settings.budget, rows, fixed_cost, pair_cost, permutation.MIN_PAIRS), _MAX_PAIRS)
    # Balancing adapts to the model. Whoever names the engine gets the same orderings for every model.
    balanced_pairs = permutation.balanced_pairs(rows, pairs)
    if settings.method == "auto" and balanced_pairs is not None:
        return Effort(
            "permutation", fixed_cost + balanced_pairs * pair_cost, balanced_pairs, balanced=True, reserve=reserve
        )
    return Effort("permutation", fixed_cost + pairs * pair_cost, pairs, reserve=reserve)


def _affordable_repeats(budget: int, rows: int, fixed_cost: int, repeat_cost: int, min_repeats: int) -> int:
    repeats = (budget - fixed_cost) // repeat_cost
    if repeats < min_repeats:
        raise InputError(
            f"a budget of {budget:,} is too small for {rows:,} background rows. Raise it to "
            f"{fixed_cost + min_repeats * repeat_cost:,}, or use fewer rows with shapley.background.",
            ("shapley", "budget"),
        )
    return repeats
