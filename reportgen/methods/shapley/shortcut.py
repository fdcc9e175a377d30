"""What the engines ask of a faster route to a model's marginal Shapley values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.methods.scale import Scale
from reportgen.methods.shapley.game import Contrast, Players, PredictHybrids


@dataclass(frozen=True)
class ExactValues:
    values: Floats  # background × players × outputs; rows are kept apart, so that any weights can be applied
    clipped: bool  # whether any coalition's log-odds reached the clipping bound


@dataclass(frozen=True)
class Offer:
    """Exact values with no model calls."""

    route: str  # in a few words for the report, such as "tree walk"
    seconds: float  # nominal, from sizes alone
    solve: Callable[[], ExactValues]
    packages: tuple[str, ...] = ()  # the optional ones that `solve` needs


# The positions of n instances and n background rows, and the players' ranks in an ordering for each (n × players),
# become predictions at each step: n × 2 × (players + 1) × outputs, for those that have joined and for all the others.
PredictSteps = Callable[[Ints, Ints, Ints], Floats]


@dataclass(frozen=True)
class StepsOffer:
    """Predictions along whole orderings with no model calls. Times are nominal."""

    route: str
    row_seconds: float  # for each background row
    pair_seconds: float  # for an ordering and its reverse
    prepare: Callable[[], PredictSteps]
    packages: tuple[str, ...] = ()


@runtime_checkable
class OffersSteps(Protocol):
    def step_seconds(self, players: int) -> tuple[float, float] | None:
        """`row_seconds` and `pair_seconds`; None where it has no such route."""

    def offer_steps(self, contrast: Contrast) -> StepsOffer | None: ...

    def step_predictor(self, rows: pd.DataFrame, players: Players) -> PredictSteps:
        """For any two of these rows."""


class Shortcut(Protocol):
    """Has matched the model's own predict call, and survives cloudpickle."""

    def offer(self, contrast: Contrast, scale: Scale) -> Offer | None:
        """None where it cannot give exact values."""

    def hybrids(self, contrast: Contrast) -> PredictHybrids | None:
        """Predicts mixed rows from columns that were transformed once, where the model allows that."""
