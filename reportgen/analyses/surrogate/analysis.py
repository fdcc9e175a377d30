"""The spec entry and the result of a local surrogate."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.charted import Charted, Numbers
from reportgen.diff.changes import Change, ReportPair
from reportgen.errors import Key
from reportgen.results.base import Quoted, Unitless
from reportgen.results.explanations import by_size
from reportgen.results.numbers import percent
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import ComparisonSpec

if TYPE_CHECKING:
    from reportgen.planner.context import Context

POOR_FIDELITY = 0.7


class SurrogateNumbers(Numbers, total=False):
    fidelity: Unitless
    agreement: Unitless | None
    slopes: dict[str, Quoted]


class SurrogateResult(Charted):
    compare: Literal["surrogate"] = "surrogate"
    numbers: SurrogateNumbers = {}

    def heading(self, say: Phrasing) -> str:
        return "A local linear surrogate"

    def summarised(self, say: Phrasing) -> Self:
        used = [part.feature for part in by_size(self.splits[1].contributions)]
        if not used:
            sentence = "The predictions around this instance do not vary, so there is nothing for a surrogate to fit."
            return self.with_summary(sentence, say)
        fidelity = self.numbers["fidelity"]
        poor = ", too little to rely on" if fidelity < POOR_FIDELITY else ""
        shared = round((self.numbers["agreement"] or 0) * len(used))
        if len(used) == 1:
            agreement = f"That is {'' if shared else 'not '}the feature with the largest Shapley value"
        elif shared == len(used):
            agreement = "They are also the features with the largest Shapley values"
        else:
            agreement = f"It picks {shared} of the {len(used)} features with the largest Shapley values"
        sentence = (
            f"A linear model in {say.features(used)} explains {percent(max(fidelity, 0))} of the variation "
            f"around this instance{poor}. {agreement}."
        )
        return self.with_summary(sentence, say)

    def differences(self, old: Self, pair: ReportPair) -> Iterator[Change]:
        """Its first column is the instance's explanation, which is compared anyway."""
        if pair.same_draws:
            yield from pair.field_changes(old.revised(splits=old.splits[1:]), self.revised(splits=self.splits[1:]))


class CompareSurrogate(ComparisonSpec):
    compare: Literal["surrogate"]
    size: Annotated[int, Field(ge=1, le=20)] = 3
    """How many features the local linear model may use."""

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], SurrogateResult]]:
        from reportgen.analyses.surrogate.compute import plan_surrogate

        for model, instance in context.models_and_instances(self, key):
            yield plan_surrogate(context, model, instance, self.size)


ANALYSIS = ComparisonAnalysis(CompareSurrogate, SurrogateResult)
