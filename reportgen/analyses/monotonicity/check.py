"""The check that asks for this analysis, and reads its records."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from reportgen.analyses.monotonicity.result import Monotonicity
from reportgen.checks.scope import Scope, Verdict
from reportgen.results.numbers import counted, listing, number
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import CheckSpec
from reportgen.spec.fields import AnyCase, Text

if TYPE_CHECKING:
    from reportgen.planner.names import NameChecker


class CheckMonotone(CheckSpec):
    check: Literal["monotone"]
    feature: Text
    """The feature to raise."""
    direction: Annotated[Literal["increasing", "decreasing"], AnyCase]
    """The only way that the prediction may move."""
    tolerance: Annotated[float, Field(ge=0)] = 0.0
    """Moves the wrong way up to this size, on the explained scale, pass."""

    def columns(self) -> list[str]:
        return [self.feature]

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        if names.features(self.feature, "feature"):
            names.require_order(self.feature)

    def title(self, say: Phrasing) -> str:
        forbidden = "fall" if self.direction == "increasing" else "rise"
        if self.tolerance:
            size = say.size(self.tolerance) if say.in_factors else number(self.tolerance, 6, trim=True)
            forbidden += f" by more than {size}" + (" in log-odds" if say.in_log_odds else "")
        return f"The prediction must never {forbidden} with {say.feature(self.feature)}"

    def run(self, scope: Scope) -> Verdict:
        say = scope.say
        records = [
            record
            for record in scope.results.monotonicity
            if record.model in scope.models
            and (record.feature, record.direction, record.tolerance) == (self.feature, self.direction, self.tolerance)
        ]
        violated = [(record.worst, record) for record in records if record.worst]
        if not violated:
            return Verdict("passed", _coverage(min(records, key=lambda record: record.rows), scope))

        worst, record = max(violated, key=lambda pair: pair[0].weight)
        where = say.instance(worst.instance or worst.id or f"row {worst.row}")
        qualifier = " at plausible values" if worst.plausible else ""
        low, high = (say.value(self.feature, value, digits=4) for value in worst.values)
        before, after = (say.level(value) for value in worst.predictions)
        message = (
            f"It is broken for {record.violating_rows:,} of {counted(record.rows, 'row')} tried"
            f"{scope.in_model(record.model)}. The worst{qualifier} is {where}, where going from {low} to {high} "
            f"takes the {say.quantity} from {before} to {after}."
        )
        if worst.plausible is False:
            message += " It is broken only at values that are implausible for those rows."
        others = [say.model(other.model) for _, other in violated if other.model != record.model]
        if others:
            message += f" It is also broken in {listing(dict.fromkeys(others))}."
        return Verdict("failed", message)


def _coverage(record: Monotonicity, scope: Scope) -> str:
    rows, instances = scope.results.data.rows, len(scope.results.instances)
    tried = record.rows - instances
    whom = f"all {counted(rows, 'row')}" if tried == rows else f"{tried:,} of the {rows:,} rows"
    if instances:
        whom += f" and {scope.instances}"
    message = f"It holds for {whom} at {counted(record.points, 'value')} and their own"
    if record.fine_rows:
        message += f", and for {record.fine_rows} of them at {record.fine_points:,} values"
    if record.unsampled_rows:
        message += ". The sample favours rare levels and values, but would miss a break that only the other rows show"
    if record.refused_rows:
        message += f". The model gives no prediction for {counted(record.refused_rows, 'row')}"
    return f"{message}."
