"""Some features must never be principal reasons."""

from typing import TYPE_CHECKING, Literal

from reportgen.checks.scope import Scope, Verdict
from reportgen.results.numbers import counted, listing
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import CheckSpec
from reportgen.spec.fields import Names

if TYPE_CHECKING:
    from reportgen.planner.names import NameChecker


class CheckNotAReason(CheckSpec):
    check: Literal["not-a-reason"]
    features: Names
    """Features or groups that may not be principal reasons."""

    def columns(self) -> list[str]:
        return list(self.features)

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        names.players(self.features, "features")

    def title(self, say: Phrasing) -> str:
        return f"No principal reason may be {listing(map(say.feature, self.features), last='or')}"

    def run(self, scope: Scope) -> Verdict:
        if scope.results.decision is None:
            return Verdict("not run", "There are no principal reasons, because the spec has no decision.")
        breaches = []
        for explanation in scope.explanations:
            tied = {feature for pair in scope.results.tied_reasons(explanation) for feature in pair}
            for feature in self.features:
                if feature in explanation.reasons:
                    place = f"is reason {explanation.reasons.index(feature) + 1}"
                elif feature in tied:
                    place = "is tied with a reason"
                else:
                    continue
                breaches.append(f"{scope.say.feature(feature)} {place} for {scope.about(explanation)}")
        if breaches:
            return Verdict("failed", f"{listing(breaches, 3)}.")
        return Verdict("passed", f"It holds in {counted(len(scope.explanations), 'explanation')}.")
