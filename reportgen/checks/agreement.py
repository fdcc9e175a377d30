"""The other models must predict much as the first does."""

from typing import Annotated, Literal

from pydantic import Field

from reportgen.analyses.every_row.result import Agreement
from reportgen.checks.every_row import Rows, instances_only, row_name, titled, with_instances
from reportgen.checks.scope import Scope, Verdict
from reportgen.results.explanations import Explanation
from reportgen.results.numbers import counted, number
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import CheckSpec


class CheckAgreement(CheckSpec):
    check: Literal["agreement"]
    max: Annotated[float, Field(ge=0)]
    """The largest absolute difference from the first model's prediction."""
    rows: Rows | None = None
    """By default, and with all, the instances and every row."""

    def title(self, say: Phrasing) -> str:
        return titled(f"The models must agree within {number(self.max, 6, trim=True)}", self.rows, " in every row")

    def run(self, scope: Scope) -> Verdict:
        if set(scope.models) == {scope.results.models[0].name}:
            return Verdict("not run", "There is no second model to compare with.")
        if self.rows == "instances":
            return instances_only(self._on_instances(scope), scope)
        of_rows = [
            _on_every_row(agreement, scope)
            for agreement in scope.results.agreements
            if agreement.model in scope.models and agreement.max == self.max
        ]
        return with_instances(of_rows, self._on_instances(scope), scope)

    def _on_instances(self, scope: Scope) -> Verdict | None:
        results, say = scope.results, scope.say
        audited = results.models[0].name
        others = [explanation for explanation in scope.explanations if explanation.model != audited]
        if not others:
            return None

        def difference(explanation: Explanation) -> float:
            return abs(explanation.response - results.main[audited, explanation.instance].response)

        worst = max(others, key=difference)
        message = (
            f"Among the instances the largest gap is {number(difference(worst))}, between {say.model(audited)} and "
            f"{say.model(worst.model)} for {say.instance(worst.instance)}."
        )
        return Verdict("failed" if difference(worst) > self.max + results.rounding(worst) else "passed", message)


def _on_every_row(agreement: Agreement, scope: Scope) -> Verdict:
    say, rows = scope.say, counted(agreement.rows, "row") + scope.in_model(agreement.model)
    message = f"It is exceeded in {agreement.over:,} of {rows}." if agreement.over else f"It holds in {rows}."
    if agreement.worst:
        message += f" The largest gap is {number(agreement.worst.value)}, for {row_name(agreement.worst, say)}."
    refused = scope.results.data.rows - agreement.rows
    if refused:
        message += f" A model gives no prediction for the other {counted(refused, 'row')}."
    return Verdict("failed" if agreement.over else "not run" if refused else "passed", message)
