"""The overview in the plan and in `diff`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.analyses.overview.difference import overview_changes
from reportgen.diff.changes import Change, ReportPair

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class TableOverview(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.overview.compute import plan_overview

        return plan_overview(context)

    def differences(self, pair: ReportPair) -> Iterator[Change]:
        return overview_changes(pair)


ANALYSIS = TableOverview()
