"""The spec entry that asks for conditional Shapley values."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.conditional.result import ConditionalResult
from reportgen.errors import InputError, Key
from reportgen.spec.entries import ComparisonSpec

if TYPE_CHECKING:
    from reportgen.planner.context import Context
    from reportgen.planner.task import Deferred


class CompareConditional(ComparisonSpec):
    compare: Literal["conditional"]
    budget: Annotated[int, Field(ge=100, le=1_000_000)] = 4_000
    """The most trees to grow for one instance and model."""

    def plan(self, context: "Context", key: Key) -> "Iterator[Deferred[ConditionalResult]]":
        from reportgen.analyses.conditional.compute import plan_section, reference_sample

        if self.features:
            raise InputError(
                "conditional values share the prediction among all features, so this comparison takes no list of them.",
                (*key, "features"),
            )
        sample = reference_sample(context)
        for model, instance in context.models_and_instances(self, key):
            yield plan_section(context, model, instance, sample, self.budget)


ANALYSIS = ComparisonAnalysis(CompareConditional, ConditionalResult)
