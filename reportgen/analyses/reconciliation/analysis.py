"""Reconciliation in the plan and in `diff`. Its template is sections/reconciliation.html."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.analyses.reconciliation.result import Reconciliation
from reportgen.diff.changes import Change, ReportPair
from reportgen.results.numbers import counted, number
from reportgen.results.phrasing import Phrasing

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

    def page_variables(self, say: Phrasing) -> dict[str, Any]:
        return {"matches": {record.model: _match_text(record, say) for record in say.results.reconciliations}}


def _match_text(record: Reconciliation, say: Phrasing) -> str:
    rows = say.results.data.rows
    which = (
        f"all {counted(rows, 'row')}" if record.rows == rows else f"the {record.rows:,} of {rows:,} rows that have one"
    )
    closeness = f"to within {number(record.tolerance, 2, trim=True)}" if record.largest_difference else "exactly"
    return f"matches the score recorded in {say.feature(record.column)} for {which}, {closeness}"


ANALYSIS = Reconciliations()
