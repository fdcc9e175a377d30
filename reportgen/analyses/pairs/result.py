"""The pairs of one model as they are stored, told and compared."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from reportgen.analyses.pairs import difference, wording
from reportgen.analyses.pairs.records import Interaction, Measured, Pair
from reportgen.diff.changes import Change, ReportPair
from reportgen.results.comparison import Comparison
from reportgen.results.models import LinkScale
from reportgen.results.numbers import listing
from reportgen.results.phrasing import Phrasing


class PairsResult(Measured, Comparison):
    compare: Literal["pairs"] = "pairs"
    model: str
    scale: LinkScale
    """Of every size here: that of the model's link where it is known, or else the explained one."""
    rows: int
    """Of the data, without those of weight 0."""
    budget: int
    features: list[str] = []
    """The players that the spec limits the pairs to."""
    constant: list[str] = []
    """Players with one value in all those rows, which are in no pair."""
    interactions: list[Interaction] = []
    """For each instance, the largest first, and at most 105."""
    unmeasured: list[str] = []
    """The instances for which the budget did not reach."""

    def heading(self, say: Phrasing) -> str:
        return "Features that act together"

    def summarised(self, say: Phrasing) -> Self:
        return self.revised(summary=wording.summary(self, say))

    def pairs_with(self, player: str) -> list[Pair]:
        """The strongest first."""
        return [pair for pair in self.pairs if player in pair.features]

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.scale, tuple(self.features)

    def differences(self, old: Self, pair: ReportPair) -> Iterator[Change]:
        moves = list(difference.moves(old, self, pair))
        if moves:
            text = f"{pair.comparison_name(self)}{wording.on_scale(self, pair.say)}: {listing(moves, 3)}"
            yield Change("Comparisons", text)
