"""Plans what the checks on every row need. `diff` sees the outcome through the checks."""

from typing import TYPE_CHECKING

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.checks.agreement import CheckAgreement
from reportgen.checks.contribution import CheckContribution
from reportgen.checks.not_a_reason import CheckNotAReason

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class EveryRowAnalysis(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.every_row.compute import plan_agreement, plan_every_row

        study, summaries, agreements = context.study, [], []
        checks = [
            check
            for check in study.spec.checks
            if isinstance(check, CheckContribution | CheckNotAReason | CheckAgreement) and check.rows != "instances"
        ]
        for model in study.models:
            limits, forbidden, gaps, at_any_cost = set(), set[str](), set(), False
            for check in checks:
                if check.models and model not in check.models:
                    continue
                if isinstance(check, CheckAgreement):
                    gaps.add(check.max)
                    continue
                if isinstance(check, CheckContribution):
                    limits.add((check.feature, check.max))
                elif study.spec.decision:
                    forbidden.update(check.features)
                at_any_cost |= check.rows == "all"
            if limits or forbidden:
                summaries.append(
                    plan_every_row(context, model, sorted(limits), sorted(forbidden), at_any_cost=at_any_cost)
                )
            if model != study.audited.name:
                agreements += [plan_agreement(context, model, gap) for gap in sorted(gaps)]
        return lambda results: results.revised(
            every_row=[deferred() for deferred in summaries], agreements=[deferred() for deferred in agreements]
        )


ANALYSIS = EveryRowAnalysis()
