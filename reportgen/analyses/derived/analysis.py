"""Derived columns in the plan and in `diff`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.diff.changes import Change, ReportPair

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class DerivedColumns(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.derived.compute import plan_derived

        return plan_derived(context)

    def differences(self, pair: ReportPair) -> Iterator[Change]:
        old = {column.name: column for column in pair.old.derived}
        new = {column.name: column for column in pair.new.derived}
        for name, column in (old | new).items():
            if name not in new:
                text = f"{column.label} is no longer derived"
            elif name not in old:
                text = f"{column.label} is now derived as {column.formula}"
            elif old[name].formula.split() != column.formula.split():
                text = f"{column.label} is derived as {column.formula}, and was {old[name].formula}"
            else:
                continue
            yield Change("Inputs", text, role="cause")


ANALYSIS = DerivedColumns()
