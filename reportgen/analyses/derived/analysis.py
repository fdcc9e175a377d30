"""Derived columns in the plan, in `diff` and on the page. The template is sections/derived.html."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from reportgen.analyses.base import Addition, StandingAnalysis
from reportgen.analyses.derived.result import Derived
from reportgen.diff.changes import Change, ReportPair
from reportgen.results.base import Value
from reportgen.results.numbers import number
from reportgen.results.phrasing import Phrasing, spaced

if TYPE_CHECKING:
    from reportgen.planner.context import Context

_DIGITS = 4  # of a result that the data do not round


class DerivedColumns(StandingAnalysis):
    def plan(self, context: "Context") -> Addition | None:
        from reportgen.analyses.derived.compute import plan_derived

        return plan_derived(context)

    def differences(self, pair: ReportPair) -> Iterator[Change]:
        old = {column.name: column for column in pair.old.derived}
        new = {column.name: column for column in pair.new.derived}
        for name, column in (old | new).items():
            if name not in new:
                text = f"{column.label} is no longer derived"
            elif name not in old:
                text = f"{column.label} is now derived as {column.formula}"
            elif old[name].formula.split() != column.formula.split():
                text = f"{column.label} is derived as {column.formula}, and was {old[name].formula}"
            else:
                continue
            yield Change("Inputs", text, role="cause")

    def page_variables(self, say: Phrasing) -> dict[str, Any]:
        """By instance: each column that has a value, with that value as text."""
        shown = [column for column in say.results.derived if column.values]
        return {
            "derived_values": {
                instance.name: [(column, _value_text(column, column.values[instance.name], say)) for column in shown]
                for instance in say.results.instances
            }
        }


def _value_text(column: Derived, value: Value, say: Phrasing) -> str:
    if value is None:
        return column.missing_label or "missing"
    if isinstance(value, bool | str):
        return say.value(column.name, value)
    text = say.value(column.name, value) if column.rounded_to else number(value, _DIGITS, trim=True)
    return text + spaced(column.unit)


ANALYSIS = DerivedColumns()
