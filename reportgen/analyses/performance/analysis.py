"""The headline metrics that every model with a target gets, in the method section."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.analyses.performance.comparison.result import results_in
from reportgen.analyses.performance.result import Performance
from reportgen.diff.changes import TABLE_SECTION, Change, ReportPair, move_text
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

    def differences(self, pair: ReportPair) -> Iterator[Change]:
        has_samples = any(any(result.samples) for result in results_in(pair.new))
        for name in pair.models:
            old, new = pair.old.model_named[name].performance, pair.new.model_named[name].performance
            if old is None or new is None:
                continue
            moves = list(_metric_moves(old, new, pair))
            if moves:
                # Another seed draws other rows, and an older version had no weights and counted otherwise.
                same_rows = pair.old.provenance.seed == pair.new.provenance.seed and bool(old.constant)
                yield Change(
                    TABLE_SECTION,
                    f"{pair.say.model(name)}: {', '.join(moves)}, on {new.measured_on}",
                    role="difference" if same_rows else "detail",
                    # Rows that the model may have learnt from can show a gain where a test sample shows none.
                    headline=name == pair.new.models[0].name and bool(new.held_out or not has_samples),
                )


def _metric_moves(old: Performance, new: Performance, pair: ReportPair) -> Iterator[str]:
    before: Mapping[str, Any] = old.metrics
    after: Mapping[str, Any] = new.metrics
    for name, value in after.items():
        comparable = name in before and (name != "Accuracy" or old.cutoff == new.cutoff)
        if comparable and abs(value - before[name]) > max(pair.tolerance, pair.rounding.relative * max(abs(value), 1)):
            yield f"{name} {move_text(before[name], value)}"


ANALYSIS = HeadlinePerformance()
