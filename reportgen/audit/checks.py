"""The spec's checks, each a function of the results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from reportgen.audit.diff import diff
from reportgen.results.numbers import counted, listing, number
from reportgen.results.phrasing import Phrasing
from reportgen.results.records import Check, Explanation, Results
from reportgen.spec import schema

Status = Literal["passed", "failed", "not run"]
Outcome = tuple[str, Status, str]  # name, status, message
# By the path in the spec: an approved report, or why it could not be read.
Baselines = Mapping[str, Results | str]


@dataclass(frozen=True)
class Scope:
    results: Results
    say: Phrasing
    models: list[str]
    baselines: Baselines

    @property
    def explanations(self) -> list[Explanation]:
        return [one for one in self.results.main.values() if one.model in self.models]

    def about(self, explanation: Explanation) -> str:
        return self.say.instance(explanation.instance) + self.in_model(explanation.model)

    def in_model(self, model: str) -> str:
        return f" in {self.say.model(model)}" if len(self.results.models) > 1 else ""


def run_checks(results: Results, entries: list[schema.Check], baselines: Baselines) -> list[Check]:
    say, checks = Phrasing(results), []
    for entry in entries:
        name, status, message = CHECKS[entry.check](
            entry, Scope(results, say, entry.models or list(results.model_named), baselines)
        )
        name += f" ({listing(map(say.model, entry.models))})" if entry.models else ""
        checks.append(Check(check=entry.check, name=name, status=status, message=message))
    return checks


def _monotone(entry: schema.CheckMonotone, scope: Scope) -> Outcome:
    say, feature = scope.say, entry.feature
    name = (
        f"The prediction must never {'fall' if entry.direction == 'increasing' else 'rise'} with {say.feature(feature)}"
    )
    found = [
        one
        for one in scope.results.monotonicity
        if one.model in scope.models and (one.feature, one.direction) == (feature, entry.direction)
    ]
    violated = [(one.worst, one) for one in found if one.worst]
    if not violated:
        return (
            name,
            "passed",
            f"It holds for {counted(found[0].rows, 'row')} at {counted(found[0].points, 'value')} each.",
        )
    worst, one = max(violated, key=lambda pair: pair[0].size)
    low, high = (say.value(feature, value, digits=4) for value in worst.values)
    also = list(dict.fromkeys(say.model(other.model) for _, other in violated if other.model != one.model))
    where = say.instance(worst.instance) if worst.instance else f"row {worst.row} (from 0)"
    before, after = map(say.prediction, worst.predictions)
    message = (
        f"It is broken for {one.violating_rows:,} of {counted(one.rows, 'row')}{scope.in_model(one.model)}. The worst "
        f"is {where}, where going from {low} to {high} takes the {say.quantity} from {before} to {after}."
    )
    return name, "failed", message + (f" It is also broken in {listing(also)}." if also else "")


def _contribution(entry: schema.CheckContribution, scope: Scope) -> Outcome:
    def far_end(explanation: Explanation) -> float:
        part = explanation.part(entry.feature)
        return max(abs(part.low), abs(part.high))

    worst = max(scope.explanations, key=far_end)
    over = [one for one in scope.explanations if far_end(one) > entry.max + scope.results.rounding(one)]
    part = worst.part(entry.feature)
    size = f"{number(part.value, signed=True)} {scope.say.interval(part)}".strip()
    size += " in log-odds" if scope.say.quantity == "log-odds" else ""
    count = f"{len(over)} of {counted(len(scope.explanations), 'explanation')} can exceed it. " if over else ""
    name = f"{scope.say.feature(entry.feature)} must contribute at most {number(entry.max, 6, trim=True)}"
    return name, "failed" if over else "passed", f"{count}The largest is {size}, for {scope.about(worst)}."


def _not_a_reason(entry: schema.CheckNotAReason, scope: Scope) -> Outcome:
    name = f"No principal reason may be {listing(map(scope.say.feature, entry.features), last='or')}"
    if scope.results.decision is None:
        return name, "not run", "There are no principal reasons, because the spec has no decision."
    found = []
    for one in scope.explanations:
        tied = {feature for pair in scope.results.tied_reasons(one) for feature in pair}
        for feature in entry.features:
            if feature in one.reasons or feature in tied:
                place = (
                    f"is reason {one.reasons.index(feature) + 1}" if feature in one.reasons else "is tied with a reason"
                )
                found.append(f"{scope.say.feature(feature)} {place} for {scope.about(one)}")
    if found:
        return name, "failed", f"{listing(found, 3)}."
    return name, "passed", f"It holds in {counted(len(scope.explanations), 'explanation')}."


def _agreement(entry: schema.CheckAgreement, scope: Scope) -> Outcome:
    results, say = scope.results, scope.say
    name, audited = f"The models must agree within {number(entry.max, 6, trim=True)}", results.models[0].name
    gaps = [
        (abs(one.response - results.main[audited, one.instance].response), one)
        for one in scope.explanations
        if one.model != audited
    ]
    if not gaps:
        return name, "not run", "There is no second model to compare with."
    gap, worst = max(gaps, key=lambda pair: pair[0])
    message = (
        f"The largest gap is {number(gap)}, between {say.model(audited)} and "
        f"{say.model(worst.model)} for {say.instance(worst.instance)}."
    )
    return name, "failed" if gap > entry.max + results.rounding(worst) else "passed", message


def _caveats(entry: schema.CheckCaveats, scope: Scope) -> Outcome:
    name = f"No caveat may be {listing(entry.forbid, last='or')}"
    raised = [one for one in scope.results.caveats if one.code in entry.forbid and one.model in (None, *scope.models)]
    if not raised:
        return name, "passed", "None was raised."
    places = (one.code + (f" for {scope.say.instance(one.instance)}" if one.instance else "") for one in raised)
    return name, "failed", f"Raised: {listing(dict.fromkeys(places), 3)}."


def _baseline(entry: schema.CheckBaseline, scope: Scope) -> Outcome:
    name, approved = "The results must match the approved report", scope.baselines[entry.path]
    if isinstance(approved, str):
        return name, "not run", approved
    changes = diff(approved, scope.results, entry.tolerance, entry.models)
    if real := [change.text for change in changes if change.counts]:
        more = f"; and {counted(len(real) - 2, 'more change')}" if real[2:] else ""
        return name, "failed", f"{'; '.join(real[:2])}{more}."
    return (
        name,
        "passed",
        f"Nothing moved beyond the tolerance of {number(entry.tolerance, 6, trim=True)} or the sampling noise.",
    )


CHECKS: dict[str, Callable[[Any, Scope], Outcome]] = {
    "monotone": _monotone,
    "contribution": _contribution,
    "not-a-reason": _not_a_reason,
    "agreement": _agreement,
    "caveats": _caveats,
    "baseline": _baseline,
}
