"""Another model must not change too many of the first model's decisions."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from reportgen.analyses.challenger.analysis import CompareChallenger
from reportgen.analyses.challenger.result import ChallengerResult
from reportgen.analyses.performance.comparison.analysis import check_samples
from reportgen.analyses.performance.comparison.check import exceeds
from reportgen.analyses.performance.precision import Precision
from reportgen.checks.scope import Scope, Verdict
from reportgen.results.numbers import counted, number
from reportgen.results.phrasing import Phrasing, isolated
from reportgen.spec.entries import CheckSpec, ComparisonSpec
from reportgen.spec.fields import Text

if TYPE_CHECKING:
    from reportgen.planner.names import NameChecker


class CheckSwaps(CheckSpec):
    check: Literal["swaps"]
    max: Annotated[float, Field(ge=0, le=1)]
    """The largest share of decisions, from 0 to 1, on which a model may differ from the first."""
    sample: Text | None = None
    """An entry of `samples`; by default all rows."""

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        check_samples(names, self.sample, "sample")
        study = names.study
        if study.spec.decision is None:
            names.problems.add("swaps are changed decisions, and the spec has no decision. Give its cutoff.", names.key)
        if set(self.models or study.models) == {study.audited.name}:
            names.problems.add(f"this needs a second model, to set against '{study.audited.name}'.", names.key)

    def comparisons(self) -> list[ComparisonSpec]:
        return [CompareChallenger(compare="challenger", models=self.models, sample=self.sample)]

    def title(self, say: Phrasing) -> str:
        where = f" on {isolated(self.sample)}" if self.sample else ""
        return f"The models may differ on at most {number(100 * self.max, 10, trim=True)}% of decisions{where}"

    def run(self, scope: Scope) -> Verdict:
        say = scope.say
        results = {
            result.model: result
            for result in scope.results.comparisons
            if isinstance(result, ChallengerResult) and result.sample == self.sample and result.model in scope.models
        }
        sentences, failed = [], False
        for result in results.values():
            if result.swaps is None:
                return Verdict("not run", "The spec has no decision.")
            share = result.swaps.share
            percentages = [100 * value for value in (share.value, share.low, share.high)]
            value, low, high = map(Precision(1).apart_from(100 * self.max, percentages).text, percentages)
            sentence = (
                f"{say.model(result.model)} changes {result.swaps.to_adverse + result.swaps.from_adverse:,} of "
                f"{counted(result.rows, 'decision')}: {value}% ({low}% to {high}%)"
            )
            if say.weight_name != "rows":
                sentence += f" of the {say.weight_name}"
            if exceeds(share.value, self.max):
                sentence, failed = f"{sentence}, which is too many", True
            if share.low < self.max < share.high:
                sentence += "; the limit lies inside the interval, so other rows could give another answer"
            sentences.append(f"{sentence}.")
        return Verdict("failed" if failed else "passed", " ".join(sentences))
