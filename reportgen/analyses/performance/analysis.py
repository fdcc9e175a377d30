"""The headline metrics that every model with a target gets, in the method section."""

from typing import TYPE_CHECKING, Any

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class HeadlinePerformance(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.performance.compute import plan_performance

        planned = {name: plan_performance(context, model) for name, model in context.study.models.items()}

        def add(results: Results) -> Results:
            measured = {name: deferred() for name, deferred in planned.items() if deferred}
            return results.revised(
                models=[model.revised(performance=measured.get(model.name)) for model in results.models]
            )

        return add

    def page_variables(self, say: Phrasing) -> dict[str, Any]:
        measured = [model.performance for model in say.results.models if model.performance]
        return {"metrics": list(dict.fromkeys(name for performance in measured for name in performance.metrics))}


ANALYSIS = HeadlinePerformance()
