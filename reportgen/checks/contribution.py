"""A feature's contribution must stay small."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from reportgen.checks.scope import Scope, Verdict
from reportgen.results.explanations import Explanation
from reportgen.results.numbers import counted, number
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import CheckSpec
from reportgen.spec.fields import Text

if TYPE_CHECKING:
    from reportgen.planner.names import NameChecker


class CheckContribution(CheckSpec):
    check: Literal["contribution"]
    feature: Text
    """A feature or a group."""
    max: Annotated[float, Field(ge=0)]
    """The largest absolute value allowed."""

    def columns(self) -> list[str]:
        return [self.feature]

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        names.players(self.feature, "feature")

    def title(self, say: Phrasing) -> str:
        return f"{say.feature(self.feature)} must contribute at most {number(self.max, 6, trim=True)}"

    def run(self, scope: Scope) -> Verdict:
        say, explanations = scope.say, scope.explanations
        worst = max(explanations, key=self._far_end)
        part = worst.part(self.feature)
        size = f"{number(part.value, signed=True)} {say.interval(part)}".strip()
        if say.in_log_odds:
            size += f" in {say.quantity}"
        largest = f"The largest is {size}, for {scope.about(worst)}."
        over = [
            explanation
            for explanation in explanations
            if self._far_end(explanation) > self.max + scope.results.rounding(explanation)
        ]
        if not over:
            return Verdict("passed", largest)
        return Verdict("failed", f"{len(over)} of {counted(len(explanations), 'explanation')} can exceed it. {largest}")

    def _far_end(self, explanation: Explanation) -> float:
        part = explanation.part(self.feature)
        return max(abs(part.low), abs(part.high))
