"""Plans what the checks with `rows: all` need. `diff` sees the outcome through the checks."""

from typing import TYPE_CHECKING

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.checks.contribution import CheckContribution
from reportgen.checks.not_a_reason import CheckNotAReason

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class EveryRowAnalysis(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.every_row.compute import plan_every_row

        spec, planned = context.study.spec, []
        for model in context.study.models:
            limits, forbidden = [], []
            for check in spec.checks:
                if check.models and model not in check.models:
                    continue
                if isinstance(check, CheckContribution) and check.rows == "all":
                    limits.append((check.feature, check.max))
                elif isinstance(check, CheckNotAReason) and check.rows == "all" and spec.decision:
                    forbidden += check.features
            if limits or forbidden:
                planned.append(plan_every_row(context, model, sorted(set(limits)), sorted(set(forbidden))))
        return lambda results: results.revised(every_row=[deferred() for deferred in planned])


ANALYSIS = EveryRowAnalysis()
