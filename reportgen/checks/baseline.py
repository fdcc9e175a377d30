"""The results must match an approved report."""

from typing import Annotated, Literal

from pydantic import Field

from reportgen.checks.scope import Scope, Verdict
from reportgen.diff.reports import diff
from reportgen.results.numbers import counted, number
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import CheckSpec
from reportgen.spec.fields import Text


class CheckBaseline(CheckSpec):
    check: Literal["baseline"]
    path: Text
    """An approved report: results.json, report.html or report.pdf."""
    tolerance: Annotated[float, Field(ge=0)] = 0.0
    """Changes up to this size pass."""

    def reports(self) -> list[str]:
        return [self.path]

    def title(self, say: Phrasing) -> str:
        return "The results must match the approved report"

    def run(self, scope: Scope) -> Verdict:
        approved = scope.stored[self.path]
        if isinstance(approved, str):
            return Verdict("not run", approved)
        changes = [
            change.text for change in diff(approved, scope.results, self.tolerance, self.models) if change.counts
        ]
        if not changes:
            tolerance = number(self.tolerance, 6, trim=True)
            return Verdict("passed", f"Nothing moved beyond the tolerance of {tolerance} or the sampling noise.")
        message = "; ".join(changes[:2])
        if len(changes) > 2:
            message += f"; and {counted(len(changes) - 2, 'more change')}"
        return Verdict("failed", f"{message}.")
