"""Flips in the plan and in `diff`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.analyses.flips.result import Flip
from reportgen.diff.changes import Change, ReportPair, value_text
from reportgen.results.numbers import listing

if TYPE_CHECKING:
    from reportgen.planner.context import Context


class Flips(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.flips.compute import plan_flips

        decision = context.study.spec.decision
        if decision is None:
            return None
        planned = [
            plan_flips(context, model, instance, decision.cutoff)
            for model in context.study.models
            for instance in context.instances
        ]
        return lambda results: results.revised(flips=[flip for deferred in planned for flip in deferred()])

    def differences(self, pair: ReportPair) -> Iterator[Change]:
        for before, after in pair.instances:
            for model in pair.models:
                old = pair.old.flips_of.get((model, before.name), {})
                new = pair.new.flips_of.get((model, after.name), {})
                text = _describe_change(old, new)
                if text:
                    yield Change("Flips", f"{pair.subject(model, after.name)}: {text}", role="detail")


def _describe_change(old: dict[str, Flip], new: dict[str, Flip]) -> str:
    gained, lost = [], []
    for name, flip in new.items():
        if name in old and old[name].value is None and flip.value is not None:
            gained.append(f"{name} at {value_text(flip.value)}")
        elif name in old and old[name].value is not None and flip.value is None:
            lost.append(name)
    clauses = []
    if gained:
        clauses.append(f"now flips with {listing(gained, 4, 'or')}")
    if lost:
        clauses.append(f"no longer flips with {listing(lost, 4, 'or')}")
    return "; ".join(clauses)


ANALYSIS = Flips()
