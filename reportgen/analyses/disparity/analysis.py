"""The spec entry of the comparison of groups."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.disparity.result import DisparityResult
from reportgen.errors import Key
from reportgen.spec.entries import ComparisonSpec
from reportgen.spec.fields import Names, Text

if TYPE_CHECKING:
    from reportgen.planner.context import Context
    from reportgen.planner.names import NameChecker

Bins = Annotated[int, Field(ge=2, le=10)]


class CompareDisparity(ComparisonSpec):
    compare: Literal["disparity"]
    by: Text
    """The column that makes the groups. It is no feature unless a model names it."""
    against: Text | None = None
    """The group that the others are compared with; by default the one that fares best, or else the largest."""
    bins: Bins = 3
    """How many quantile groups a numeric column makes. Unless it is given, codes get a group each."""
    cuts: Names | None = None
    """The values at which a numeric column's groups start, in place of `bins`."""
    sample: Text | None = None
    """The entry of `samples` to measure on; by default all the data."""

    def columns(self) -> list[str]:
        return [*super().columns(), self.by]

    def bookkeeping_columns(self) -> list[str]:
        return [self.by]

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        names.columns(self.by, "by")
        names.among(self.sample, names.study.spec.samples, "sample", "sample")
        if self.cuts and self.bins != CompareDisparity.model_fields["bins"].default:
            names.problems.add("give only one of bins and cuts.", (*names.key, "bins"))

    @property
    def bins_given(self) -> bool:
        return "bins" in self.model_fields_set and not self.cuts

    def grouping(self) -> tuple[object, ...]:
        """What settles the groups. A result has the same fields."""
        return self.by, self.sample, self.bins, self.bins_given, self.cuts

    def includes(self, needed: ComparisonSpec, context: "Context") -> bool:
        """A check's entry is always planned, and then leaves out each model that has such a section already."""
        return False

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], DisparityResult]]:
        from reportgen.analyses.disparity.compute import plan_disparity

        return plan_disparity(context, self, key)


ANALYSIS = ComparisonAnalysis(CompareDisparity, DisparityResult)
