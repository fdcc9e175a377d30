"""What the engines ask of a faster route to a model's marginal Shapley values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from reportgen.arrays import Floats
from reportgen.methods.scale import Scale
from reportgen.methods.shapley.game import Contrast, PredictHybrids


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


class Shortcut(Protocol):
    """Has matched the model's own predict call, and survives cloudpickle."""

    def offer(self, contrast: Contrast, scale: Scale) -> Offer | None:
        """None where it cannot give exact values."""

    def hybrids(self, contrast: Contrast) -> PredictHybrids | None:
        """Predicts mixed rows from columns that were transformed once, where the model allows that."""
