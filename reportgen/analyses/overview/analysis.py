"""The overview in the plan, in `diff`, and at the head of the first page."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.analyses.overview.difference import overview_changes
from reportgen.diff.changes import Change, ReportPair
from reportgen.results.phrasing import Phrasing

if TYPE_CHECKING:
    from reportgen.planner.context import Context
    from reportgen.render.figures.canvas import Figure


class TableOverview(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.overview.compute import plan_overview

        return plan_overview(context)

    def differences(self, pair: ReportPair) -> Iterator[Change]:
        return overview_changes(pair)

    def page_variables(self, say: Phrasing) -> dict[str, Any]:
        from reportgen.analyses.overview.view import overview_view

        return {"overview": overview_view(say)}

    def figures(self, variables: dict[str, Any]) -> "dict[str, Figure]":
        view = variables["overview"]
        return {"The model as a whole": view.figure} if view and view.figure else {}


ANALYSIS = TableOverview()
