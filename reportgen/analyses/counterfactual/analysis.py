"""Counterfactuals in the plan and in `diff`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.analyses.counterfactual.result import Counterfactual
from reportgen.analyses.counterfactual.wording import answers_by_search, changes_text
from reportgen.diff.changes import Change, ReportPair
from reportgen.results.phrasing import Phrasing

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class Counterfactuals(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.counterfactual.compute import plan_counterfactuals

        decision = context.study.spec.decision
        if decision is None or not context.instances:
            return None
        return plan_counterfactuals(context, decision)

    def differences(self, pair: ReportPair) -> Iterator[Change]:
        """Only where both reports searched. Plausibility depends on the seed, so a change is a detail."""
        old, new = answers_by_search(pair.old), answers_by_search(pair.new)
        old_say = Phrasing(pair.old)
        for before, after in pair.instances:
            for model in pair.models:
                earlier, later = old.get((model, before.name)), new.get((model, after.name))
                if earlier is None or later is None or _best_changes(earlier) == _best_changes(later):
                    continue
                move = f"{_best_text(earlier, old_say)} → {_best_text(later, pair.say)}"
                yield Change("Counterfactuals", f"{pair.subject(model, after.name)}: {move}", role="detail")


def _best_changes(answers: list[Counterfactual]) -> object:
    return answers[0].changes if answers else None


def _best_text(answers: list[Counterfactual], say: Phrasing) -> str:
    return changes_text(answers[0], say) if answers else "none found"


ANALYSIS = Counterfactuals()
