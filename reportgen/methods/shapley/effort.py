"""Chooses the engine and how hard it works, from sizes alone."""

from dataclasses import dataclass
from typing import Literal

from reportgen import limits
from reportgen.errors import InputError
from reportgen.methods.shapley import exact, monte_carlo, permutation
from reportgen.methods.shapley.game import Contrast
from reportgen.methods.shapley.shortcut import Offer, Shortcut
from reportgen.spec.schema import Method, Scale

# What a model row is taken to cost, when `auto` weighs a shortcut against spending the budget.
_NOMINAL_ROW_SECONDS = 2e-5
_MIN_SHORTCUT_SECONDS = 1.0
# With few background rows the budget would buy far more orderings than any interval needs.
_MOST_PAIRS = 20_000


@dataclass(frozen=True)
class Settings:
    method: Method
    budget: int
    scale: Scale
    seed: int


@dataclass(frozen=True)
class Effort:
    method: Literal["exact", "permutation", "monte-carlo"]
    model_rows: int  # at most
    repeats: int = 0  # pairs of orderings for each background row, or draws for each player
    balanced: bool = False
    offer: Offer | None = None  # set where the shortcut does the work


def background_size(wanted: Literal["auto", "all"] | int, reference_rows: int, players: int, budget: int) -> int:
    """The budget goes first to background rows, since their draw is the large error."""
    if wanted == "auto":
        wanted = max(2, (budget - 1) // _row_cost(players))
    return reference_rows if wanted == "all" else min(wanted, reference_rows)


def least_budget(background: int, players: int) -> int:
    return 1 + background * _row_cost(players)


def _row_cost(players: int) -> int:
    return 1 + permutation.MIN_PAIRS * 2 * (players - 1)


def choose(contrast: Contrast, settings: Settings, shortcut: Shortcut | None) -> Effort:
    ends = len(contrast.rows)
    if shortcut and settings.method in ("auto", "exact"):
        offer = shortcut.offer(contrast, settings.scale)
        affordable = max(_MIN_SHORTCUT_SECONDS, settings.budget * _NOMINAL_ROW_SECONDS)
        if offer and (settings.method == "exact" or offer.seconds <= affordable):
            return Effort("exact", ends, offer=offer)

    in_play = int(contrast.differs.sum(axis=1).max())
    enumerated = ends + exact.cost(contrast.differs)
    enumerable = in_play <= limits.EXACT_PLAYERS and enumerated <= limits.EXACT_MODEL_ROWS
    if settings.method == "exact" and not enumerable:
        raise InputError(
            f"exact enumeration of {in_play} features is past the limit of {limits.EXACT_PLAYERS} players and "
            f"{limits.EXACT_MODEL_ROWS:,} model rows. Use method: auto, or merge features with groups.",
            ("shapley", "method"),
        )
    if settings.method == "exact" or (settings.method == "auto" and enumerable and enumerated <= settings.budget):
        return Effort("exact", enumerated)

    sampled = settings.method == "monte-carlo"
    cost = 2 * len(contrast.players) if sampled else max(permutation.pair_cost(contrast.differs), 1)
    fewest = monte_carlo.MIN_DRAWS if sampled else permutation.MIN_PAIRS
    repeats = (settings.budget - ends) // cost
    if repeats < fewest:
        raise InputError(
            f"a budget of {settings.budget:,} is too small for {ends - 1:,} background rows. Raise it to "
            f"{ends + fewest * cost:,}, or use fewer rows with shapley.background.",
            ("shapley", "budget"),
        )
    if sampled:
        return Effort("monte-carlo", ends + repeats * cost, repeats)
    repeats = min(repeats, _MOST_PAIRS)
    # Balancing adapts to the model. Whoever names the engine gets the same orderings for every model.
    if settings.method == "auto" and (pairs := permutation.balanced_pairs(len(contrast.differs), repeats)):
        return Effort("permutation", ends + pairs * cost, pairs, balanced=True)
    return Effort("permutation", ends + repeats * cost, repeats)
