"""Chooses the engine and how hard it works, from sizes alone."""

from dataclasses import dataclass, replace
from typing import Literal

from reportgen import limits
from reportgen.arrays import Bools
from reportgen.errors import InputError
from reportgen.methods.scale import Scale
from reportgen.methods.shapley import exact, monte_carlo, permutation
from reportgen.methods.shapley.game import Contrast
from reportgen.methods.shapley.shortcut import Offer, OffersSteps, Shortcut, StepsOffer
from reportgen.spec.schema import Method

# What a model row is taken to cost, when `auto` weighs a shortcut against spending the budget.
_NOMINAL_ROW_SECONDS = 2e-5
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
    offer: Offer | None = None  # set where the shortcut does the work
    reserve: int = 0  # of `model_rows`, those kept for orderings at heavy rows
    steps: StepsOffer | None = None  # set where the shortcut values the orderings

    @property
    def by_shortcut(self) -> Offer | StepsOffer | None:
        """What does the work in place of model calls."""
        return self.offer or self.steps

    @property
    def seconds(self) -> float:
        """Nominal, apart from model calls."""
        if self.steps:
            return self.model_rows * (self.steps.row_seconds + self.repeats * self.steps.pair_seconds)
        return self.offer.seconds if self.offer else 0.0

    @property
    def description(self) -> str:
        return f"{self.method}, {self.by_shortcut.route}" if self.by_shortcut else self.method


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


def affordable_seconds(budget: int) -> float:
    """What an exact shortcut may take, before spending the budget on an estimate is preferred."""
    return max(_MIN_SHORTCUT_SECONDS, budget * _NOMINAL_ROW_SECONDS)


def affordable_step_pairs(rows: int, row_seconds: float, pair_seconds: float, budget: int) -> int:
    """How many pairs of orderings each background row can have, where they are read off the trees."""
    seconds = _STEPS_SHARE * budget * _NOMINAL_ROW_SECONDS
    return min(int((seconds / rows - row_seconds) / pair_seconds), _MAX_PAIRS)


def choose(
    contrast: Contrast, settings: Settings, shortcut: Shortcut | None, *, weighted: bool = False, sampled: bool = False
) -> Effort:
    """The shortcut if it is quick enough or exact values are demanded, and else an engine.

    `sampled` says that the background is only a part of the reference.
    """
    if shortcut and settings.method in ("auto", "exact"):
        offer = shortcut.offer(contrast, settings.scale)
        if offer and (settings.method == "exact" or offer.seconds <= affordable_seconds(settings.budget)):
            return Effort("exact", len(contrast.rows), offer=offer)
    if settings.method == "auto" and isinstance(shortcut, OffersSteps):
        steps = shortcut.offer_steps(contrast)
        if steps and not fits_exactly(contrast.differs, settings.budget):
            return _choose_steps(contrast.differs, settings.budget, steps, weighted, sampled)
    return choose_engine(contrast.differs, settings, weighted=weighted)


def fits_exactly(in_play: Bools, budget: int) -> bool:
    """Whether the budget pays for calling the model on every coalition."""
    if in_play.sum(axis=1).max() > limits.EXACT_PLAYERS:
        return False
    return len(in_play) + 1 + exact.cost(in_play) <= min(budget, limits.EXACT_MODEL_ROWS)


def _choose_steps(in_play: Bools, budget: int, steps: StepsOffer, weighted: bool, sampled: bool) -> Effort:
    rows, players = in_play.shape
    pairs = affordable_step_pairs(rows, steps.row_seconds, steps.pair_seconds, budget)
    if sampled:
        pairs = min(pairs, _SAMPLED_STEP_PAIRS)
    pairs = max(pairs, permutation.MIN_PAIRS)
    balanced_pairs = permutation.balanced_pairs(rows, pairs)
    return Effort(
        "permutation",
        model_rows=rows + 1,
        repeats=balanced_pairs or pairs,
        balanced=balanced_pairs is not None,
        reserve=reserve_for_weights(players) if weighted else 0,
        steps=steps,
    )


def choose_fallback(in_play: Bools, settings: Settings, *, weighted: bool = False) -> Effort:
    """For a shortcut that failed. It may have been given more background rows than the budget pays model calls for."""
    rows, players = in_play.shape
    least = least_budget(rows, players) + reserve_for_weights(players)
    return choose_engine(in_play, replace(settings, budget=max(settings.budget, least)), weighted=weighted)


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
    if settings.method == "auto" and fits_exactly(in_play, settings.budget):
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
