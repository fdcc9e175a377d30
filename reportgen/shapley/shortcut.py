"""What the engines ask of a faster route to a model's Shapley values."""

from dataclasses import dataclass
from typing import Protocol

from reportgen.arrays import Floats
from reportgen.shapley.game import Contrast, PredictHybrids
from reportgen.spec.schema import Scale

MIXING_ROUTE = "model calls, columns transformed once"


@dataclass(frozen=True)
class Solved:
    values: Floats  # background × players × outputs
    clipped: bool  # whether any coalition's log-odds reached the clipping bound


class Shortcut(Protocol):
    """Has matched the model's own predict call, and survives cloudpickle."""

    @property
    def route(self) -> str:
        """What `solve` does, in a few words for the report, such as "tree walk"."""

    def seconds(self, contrast: Contrast, scale: Scale) -> float | None:
        """The nominal time of `solve`, from sizes alone, or None where it cannot be exact."""

    def solve(self, contrast: Contrast, scale: Scale) -> Solved:
        """Exact values with no model calls."""

    def hybrids(self, contrast: Contrast) -> PredictHybrids | None:
        """Predicts mixed rows from columns that were transformed once, where the model allows that."""
