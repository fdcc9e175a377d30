"""Plans what the spec's `unused` checks need. `diff` sees the outcome through the checks."""

from typing import TYPE_CHECKING

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.analyses.unused.check import CheckUnused

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class UnusedAnalysis(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        wanted = dict.fromkeys(
            (model, column)
            for check in context.study.spec.checks
            if isinstance(check, CheckUnused)
            for model in check.models or context.study.models
            for column in check.features
        )
        if not wanted:
            return None
        from reportgen.analyses.unused.compute import plan_column_use

        planned = [plan_column_use(context, model, column) for model, column in wanted]
        return lambda results: results.revised(column_uses=[deferred() for deferred in planned])


ANALYSIS = UnusedAnalysis()
