"""The check that asks for this analysis, and reads its records."""

from typing import TYPE_CHECKING, Annotated, Literal

from reportgen.checks.scope import Scope, Verdict
from reportgen.results.numbers import counted, listing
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

    def columns(self) -> list[str]:
        return [self.feature]

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        if names.features(self.feature, "feature"):
            names.require_order(self.feature)

    def title(self, say: Phrasing) -> str:
        forbidden = "fall" if self.direction == "increasing" else "rise"
        return f"The prediction must never {forbidden} with {say.feature(self.feature)}"

    def run(self, scope: Scope) -> Verdict:
        say = scope.say
        records = [
            record
            for record in scope.results.monotonicity
            if record.model in scope.models and record.feature == self.feature and record.direction == self.direction
        ]
        violated = [(record.worst, record) for record in records if record.worst]
        if not violated:
            rows, points = counted(records[0].rows, "row"), counted(records[0].points, "value")
            return Verdict("passed", f"It holds for {rows} at {points} each.")

        worst, record = max(violated, key=lambda pair: pair[0].size)
        where = say.instance(worst.instance) if worst.instance else f"row {worst.row} (from 0)"
        low, high = (say.value(self.feature, value, digits=4) for value in worst.values)
        before, after = (say.level(value) for value in worst.predictions)
        message = (
            f"It is broken for {record.violating_rows:,} of {counted(record.rows, 'row')}"
            f"{scope.in_model(record.model)}. The worst is {where}, where going from {low} to {high} takes the "
            f"{say.quantity} from {before} to {after}."
        )
        others = [say.model(other.model) for _, other in violated if other.model != record.model]
        if others:
            message += f" It is also broken in {listing(dict.fromkeys(others))}."
        return Verdict("failed", message)
