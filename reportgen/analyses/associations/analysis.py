"""Associations in the plan. `diff` sees them through the caveats that they raise."""

from typing import TYPE_CHECKING

from reportgen.analyses.base import Addition, StandingAnalysis

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class Associations(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.associations.compute import plan_associations

        return plan_associations(context)


ANALYSIS = Associations()
