"""Plans what the spec's monotone checks need. `diff` sees the outcome through the checks."""

from typing import TYPE_CHECKING

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.analyses.monotonicity.check import CheckMonotone
from reportgen.errors import Problems

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class MonotonicityAnalysis(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.monotonicity.compute import plan_monotonicity

        planned, problems = [], Problems()
        for position, check in enumerate(context.study.spec.checks):
            if isinstance(check, CheckMonotone):
                with problems.at("checks", position):
                    planned += [
                        plan_monotonicity(context, name, check) for name in check.models or context.study.models
                    ]
        problems.raise_any()
        return lambda results: results.revised(monotonicity=[deferred() for deferred in planned])


ANALYSIS = MonotonicityAnalysis()
