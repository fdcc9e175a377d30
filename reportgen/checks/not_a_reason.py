"""Some features must never be principal reasons."""

from typing import TYPE_CHECKING, Literal

from reportgen.checks.every_row import NO_INSTANCES, Rows, summaries, worst_text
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
    rows: Rows = "instances"
    """Check the instances, or all rows of the data."""

    def columns(self) -> list[str]:
        return list(self.features)

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        names.players(self.features, "features")

    def title(self, say: Phrasing) -> str:
        title = f"No principal reason may be {listing(map(say.feature, self.features), last='or')}"
        return f"{title}, in any row" if self.rows == "all" else title

    def run(self, scope: Scope) -> Verdict:
        if scope.results.decision is None:
            return Verdict("not run", "There are no principal reasons, because the spec has no decision.")
        return self._on_every_row(scope) if self.rows == "all" else self._on_instances(scope)

    def _on_every_row(self, scope: Scope) -> Verdict:
        sentences, failed = [], False
        for summary in summaries(scope):
            counts = [count for count in summary.reasons if count.feature in self.features]
            adverse = f"{counted(summary.adverse_rows, 'row')} with an adverse outcome{scope.in_model(summary.model)}"
            if not any(count.reason for count in counts):
                by_estimates = ", going by estimated contributions" if summary.estimated else ""
                sentences.append(f"It holds in the {adverse}, out of {summary.rows:,}{by_estimates}.")
            for count in counts:
                feature = scope.say.feature(count.feature)
                if count.worst:
                    failed = True
                    sentences.append(f"{feature} is a reason in {count.reason:,} of the {adverse}.")
                    sentences.append(f"Its largest contribution there is {worst_text(count.worst, scope.say)}.")
                if count.uncertain:
                    rows = counted(count.uncertain, "row")
                    sentences.append(f"In {rows}, the intervals leave open whether {feature} is a reason.")
        return Verdict("failed" if failed else "passed", " ".join(sentences))

    def _on_instances(self, scope: Scope) -> Verdict:
        if not scope.explanations:
            return NO_INSTANCES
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
