"""Reconciliation in the plan and in `diff`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.diff.changes import Change, ReportPair

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class Reconciliations(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.reconciliation.compute import reconcile_all

        return reconcile_all(context.study)

    def differences(self, pair: ReportPair) -> Iterator[Change]:
        still = {record.model for record in pair.new.reconciliations}
        for record in pair.old.reconciliations:
            if record.model in pair.models and record.model not in still:
                text = f"{pair.say.model(record.model)} is no longer held to recorded scores"
                yield Change("Inputs", text, role="cause")


ANALYSIS = Reconciliations()
