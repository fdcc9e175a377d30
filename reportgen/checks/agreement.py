"""The other models must predict much as the first does, for every instance."""

from typing import Annotated, Literal

from pydantic import Field

from reportgen.checks.scope import Scope, Verdict
from reportgen.results.explanations import Explanation
from reportgen.results.numbers import number
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import CheckSpec


class CheckAgreement(CheckSpec):
    check: Literal["agreement"]
    max: Annotated[float, Field(ge=0)]
    """The largest absolute difference from the first model's prediction."""

    def title(self, say: Phrasing) -> str:
        return f"The models must agree within {number(self.max, 6, trim=True)}"

    def run(self, scope: Scope) -> Verdict:
        results, say = scope.results, scope.say
        audited = results.models[0].name
        others = [explanation for explanation in scope.explanations if explanation.model != audited]
        if not results.instances:
            return Verdict("not run", "The spec lists no instances to compare the models on.")
        if not others:
            return Verdict("not run", "There is no second model to compare with.")

        def difference(explanation: Explanation) -> float:
            return abs(explanation.response - results.main[audited, explanation.instance].response)

        worst = max(others, key=difference)
        message = (
            f"The largest gap is {number(difference(worst))}, between {say.model(audited)} and "
            f"{say.model(worst.model)} for {say.instance(worst.instance)}."
        )
        return Verdict("failed" if difference(worst) > self.max + results.rounding(worst) else "passed", message)
