"""A feature's contribution must stay small."""

import math
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from reportgen.checks.every_row import NO_INSTANCES, Rows, contribution_text, summaries, worst_text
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
    rows: Rows = "instances"
    """Check the instances, or all rows of the data."""

    def columns(self) -> list[str]:
        return [self.feature]

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        names.players(self.feature, "feature")

    def title(self, say: Phrasing) -> str:
        title = f"{say.feature(self.feature)} must contribute at most {number(self.max, 6, trim=True)}"
        if say.in_factors:
            title += f" as a logarithm, which is a factor of {number(math.exp(min(self.max, 700)), 4)} either way"
        return f"{title} in every row" if self.rows == "all" else title

    def run(self, scope: Scope) -> Verdict:
        return self._on_every_row(scope) if self.rows == "all" else self._on_instances(scope)

    def _on_every_row(self, scope: Scope) -> Verdict:
        sentences, failed = [], False
        for summary in summaries(scope):
            count = next(count for count in summary.sizes if (count.feature, count.max) == (self.feature, self.max))
            rows = counted(summary.rows, "row") + scope.in_model(summary.model)
            failed |= count.over > 0
            sentences.append(f"It is exceeded in {count.over:,} of {rows}." if count.over else f"It holds in {rows}.")
            sentences.append(f"The largest is {worst_text(count.worst, scope.say)}.")
            if count.uncertain:
                sentences.append(f"The limit lies inside the interval of {counted(count.uncertain, 'row')}.")
        return Verdict("failed" if failed else "passed", " ".join(sentences))

    def _on_instances(self, scope: Scope) -> Verdict:
        explanations = scope.explanations
        if not explanations:
            return NO_INSTANCES
        worst = max(explanations, key=self._far_end)
        part = worst.part(self.feature)
        size = contribution_text(part.value, part.half_width, scope.say)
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
