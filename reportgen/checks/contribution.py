"""A feature's contribution must stay small."""

import math
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from reportgen.analyses.every_row.result import EveryRow
from reportgen.checks.every_row import (
    Rows,
    contribution_text,
    instances_only,
    left_open,
    summaries,
    titled,
    with_instances,
    worst_text,
)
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
    rows: Rows | None = None
    """By default, the instances and every row within a limit on time. With all, there is no limit."""

    def columns(self) -> list[str]:
        return [self.feature]

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        names.players(self.feature, "feature")

    def title(self, say: Phrasing) -> str:
        title = f"{say.feature(self.feature)} must contribute at most {number(self.max, 6, trim=True)}"
        if say.in_factors:
            title += f" as a logarithm, which is a factor of {number(math.exp(min(self.max, 700)), 4)} either way"
        return titled(title, self.rows, " in every row")

    def run(self, scope: Scope) -> Verdict:
        if self.rows == "instances":
            return instances_only(self._on_instances(scope), scope)
        of_rows = [verdict for summary in summaries(scope) for verdict in self._on_every_row(summary, scope)]
        return with_instances(of_rows, self._on_instances(scope), scope)

    def _on_every_row(self, summary: EveryRow, scope: Scope) -> list[Verdict]:
        rows = counted(summary.rows, "row") + scope.in_model(summary.model)
        verdicts, is_uncertain = [], False
        for count in summary.sizes:
            if (count.feature, count.max) != (self.feature, self.max):
                continue
            message = f"It is exceeded in {count.over:,} of {rows}." if count.over else f"It holds in {rows}."
            message += f" The largest is {worst_text(count.worst, scope.say)}."
            if count.uncertain:
                message += f" The limit lies inside the interval of {counted(count.uncertain, 'row')}."
                is_uncertain = True
            verdicts.append(Verdict("failed" if count.over else "passed", message))
        return verdicts + left_open(summary, scope, is_uncertain=is_uncertain)

    def _on_instances(self, scope: Scope) -> Verdict | None:
        explanations = scope.explanations
        if not explanations:
            return None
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
        among = f"{len(over)} of the instances’ {counted(len(explanations), 'explanation')}"
        return Verdict("failed", f"{among} can exceed it. {largest}")

    def _far_end(self, explanation: Explanation) -> float:
        part = explanation.part(self.feature)
        return max(abs(part.low), abs(part.high))
