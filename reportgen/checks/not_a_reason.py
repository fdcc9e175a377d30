"""Some features must never be principal reasons."""

from typing import TYPE_CHECKING, Literal

from reportgen.analyses.every_row.result import EveryRow
from reportgen.checks.every_row import Rows, instances_only, left_open, summaries, titled, with_instances, worst_text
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
    rows: Rows | None = None
    """By default, the instances and every row within a limit on time. With all, there is no limit."""

    def columns(self) -> list[str]:
        return list(self.features)

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        names.players(self.features, "features")

    def title(self, say: Phrasing) -> str:
        title = f"No principal reason may be {listing(map(say.feature, self.features), last='or')}"
        return titled(title, self.rows, ", in any row")

    def run(self, scope: Scope) -> Verdict:
        if scope.results.decision is None:
            return Verdict("not run", "There are no principal reasons, because the spec has no decision.")
        if self.rows == "instances":
            verdict = instances_only(self._on_instances(scope), scope)
        else:
            of_rows = [verdict for summary in summaries(scope) for verdict in self._on_every_row(summary, scope)]
            verdict = with_instances(of_rows, self._on_instances(scope), scope)
        has_reasons = any(map(scope.results.is_adverse, scope.explanations)) or (
            self.rows != "instances" and any(summary.adverse_rows for summary in summaries(scope))
        )
        if verdict.status == "passed" and not has_reasons:
            whom = "instance" if self.rows == "instances" else "row"
            return Verdict("not run", f"There are no principal reasons, because no {whom} has an adverse outcome.")
        return verdict

    def _on_every_row(self, summary: EveryRow, scope: Scope) -> list[Verdict]:
        counts = [count for count in summary.reasons if count.feature in self.features]
        adverse = f"{counted(summary.adverse_rows, 'row')} with an adverse outcome{scope.in_model(summary.model)}"
        sentences, failed = [], any(count.reason for count in counts)
        if not failed:
            by_estimates = ", going by estimated contributions" if summary.estimated else ""
            sentences.append(f"It holds in the {adverse}, out of {summary.rows:,}{by_estimates}.")
        for count in counts:
            feature = scope.say.feature(count.feature)
            if count.worst:
                sentences.append(f"{feature} is a reason in {count.reason:,} of the {adverse}.")
                sentences.append(f"Its largest contribution there is {worst_text(count.worst, scope.say)}.")
            if count.uncertain:
                rows = counted(count.uncertain, "row")
                sentences.append(f"In {rows}, the intervals leave open whether {feature} is a reason.")
        verdict = Verdict("failed" if failed else "passed", " ".join(sentences))
        return [verdict, *left_open(summary, scope, is_uncertain=any(count.uncertain for count in counts))]

    def _on_instances(self, scope: Scope) -> Verdict | None:
        if not scope.explanations:
            return None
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
