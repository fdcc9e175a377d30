"""Associations in the plan and on the page. `diff` sees them through the caveats that they raise."""

from typing import TYPE_CHECKING, Any

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.results.phrasing import Phrasing

if TYPE_CHECKING:
    from reportgen.planner.context import Context
    from reportgen.render.figures.canvas import Figure


class Associations(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.associations.compute import plan_associations

        return plan_associations(context)

    def page_variables(self, say: Phrasing) -> dict[str, Any]:
        from reportgen.analyses.associations.view import density

        evidence = say.results.evidence
        if evidence is None:
            return {"evidence": None, "evidence_caveats": [], "illustrated_caveats": []}
        caveats = [
            caveat
            for caveat in say.results.caveats
            if (caveat.code, caveat.instance) == ("implausible-range", evidence.instance)
            and caveat.shown_with in (None, say.results.models[0].name)
        ]
        return {"evidence": density(evidence, say), "evidence_caveats": caveats, "illustrated_caveats": caveats}

    def figures(self, variables: dict[str, Any]) -> "dict[str, Figure]":
        return {"Why part of a profile is grey": variables["evidence"]} if variables["evidence"] else {}


ANALYSIS = Associations()
