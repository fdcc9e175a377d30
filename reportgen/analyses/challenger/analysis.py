"""The spec entry of the comparison with a challenger."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.challenger.result import ChallengerResult
from reportgen.analyses.performance.comparison.analysis import check_samples, refuse_keys
from reportgen.errors import InputError, Key
from reportgen.spec.entries import ComparisonSpec
from reportgen.spec.fields import Text

if TYPE_CHECKING:
    from reportgen.planner.context import Context
    from reportgen.planner.names import NameChecker
    from reportgen.planner.task import Deferred


class CompareChallenger(ComparisonSpec):
    compare: Literal["challenger"]
    sample: Text | None = None
    """An entry of `samples`; by default all rows."""

    def check_names(self, names: "NameChecker") -> None:
        names.models(self.models, "models")
        check_samples(names, self.sample, "sample")
        refuse_keys(self, names, "instances", "features")

    def plan(self, context: "Context", key: Key) -> "Iterator[Deferred[ChallengerResult]]":
        from reportgen.analyses.challenger.compute import plan_challenger

        challengers = self._challengers(context)
        if not challengers:
            raise InputError(f"this needs a second model, to set against '{context.study.audited.name}'.", key)
        for challenger in challengers:
            yield plan_challenger(context, challenger, self.sample, context.output_for(self, key), key)

    def includes(self, needed: ComparisonSpec, context: "Context") -> bool:
        if not isinstance(needed, CompareChallenger) or needed.sample != self.sample:
            return False
        return set(needed._challengers(context)) <= set(self._challengers(context))

    def _challengers(self, context: "Context") -> list[str]:
        named = dict.fromkeys(self.models or context.study.models)
        return [name for name in named if name != context.study.audited.name]


ANALYSIS = ComparisonAnalysis(CompareChallenger, ChallengerResult)
