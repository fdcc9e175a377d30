"""The spec entry that asks for a model's interactions."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field

from reportgen import limits
from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.pairs.result import PairsResult
from reportgen.errors import Key
from reportgen.spec.entries import ComparisonSpec

if TYPE_CHECKING:
    from reportgen.planner.context import Context
    from reportgen.planner.task import Deferred

# For a spec without `comparisons`.
_DEFAULT_BUDGET = 50_000


class ComparePairs(ComparisonSpec):
    compare: Literal["pairs"]
    scale: Literal["link", "explained"] = "link"
    """Where to judge interactions: on the scale of the model's link if that is known, or on the explained one."""
    budget: Annotated[int, Field(ge=10_000, le=limits.BUDGET)] = 500_000
    """The most rows that the model predicts for the pairs. Each instance, and the surface, may take a fifth more."""

    def plan(self, context: "Context", key: Key) -> "Iterator[Deferred[PairsResult]]":
        from reportgen.analyses.pairs.compute import plan_pairs

        instances = context.instances_named(self.instances, key) if context.instances or self.instances else []
        for model in context.models_named(self.models):
            yield plan_pairs(context, self, model, context.output_for(self, key), instances)

    @classmethod
    def by_default(cls, context: "Context", chosen: Sequence[ComparisonSpec]) -> Self | None:
        """Where the model will raise the `interaction` caveat, unless `ale` answers a warning that ranks above it."""
        from reportgen.analyses.pairs.compute import is_cheap_remedy

        study = context.study
        if any(entry.compare == "ale" for entry in chosen) or (study.output is None and not context.instances):
            return None
        if not is_cheap_remedy(context, _DEFAULT_BUDGET):
            return None
        first = [instance.name for instance in context.instances[:1]]
        return cls(compare="pairs", instances=first or None, budget=_DEFAULT_BUDGET)


ANALYSIS = ComparisonAnalysis(ComparePairs, PairsResult)
