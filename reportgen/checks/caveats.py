"""Some caveats must not be raised."""

from typing import TYPE_CHECKING, Literal

from reportgen.caveats.table import RULES
from reportgen.checks.scope import Scope, Verdict
from reportgen.results.numbers import listing
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import CheckSpec
from reportgen.spec.fields import Names

if TYPE_CHECKING:
    from reportgen.planner.names import NameChecker


class CheckCaveats(CheckSpec):
    check: Literal["caveats"]
    forbid: Names
    """Caveat codes that fail the check."""

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        names.among(self.forbid, RULES, "caveat code", "forbid")

    def title(self, say: Phrasing) -> str:
        return f"The report must not raise {listing(map(_titled, self.forbid), last='or')}"

    def run(self, scope: Scope) -> Verdict:
        raised = []
        for caveat in scope.results.caveats:
            if caveat.code in self.forbid and caveat.model in (None, *scope.models):
                whom = f" for {scope.say.instance(caveat.instance)}" if caveat.instance else ""
                raised.append(_titled(caveat.code) + whom)
        if raised:
            return Verdict("failed", f"Raised: {listing(dict.fromkeys(raised), 3)}.")
        of_instances = [code for code in self.forbid if RULES[code].about_instances]
        for code in self.forbid:
            obstacle = RULES[code].obstacle(scope.results, scope.models)
            if code in of_instances and not scope.results.instances:
                obstacle = "the spec lists no instances"
            if obstacle:
                return Verdict("not run", f"Nothing could be said of {_titled(code)}, because {obstacle}.")
        message = "None was raised."
        if of_instances:
            titles = listing(map(_titled, of_instances))
            message += f" Only {scope.instances}, and no other row, can raise {titles}."
        return Verdict("passed", message)


def _titled(code: str) -> str:
    return f"“{RULES[code].title}”"
