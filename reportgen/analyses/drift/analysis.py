"""The spec entry of the comparison of two samples."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.drift.result import DriftResult
from reportgen.errors import Key
from reportgen.spec.entries import ComparisonSpec
from reportgen.spec.fields import Text

if TYPE_CHECKING:
    from reportgen.planner.context import Context
    from reportgen.planner.names import NameChecker


class CompareDrift(ComparisonSpec):
    compare: Literal["drift"]
    from_: Text = Field(alias="from")
    """The earlier sample, by its name under `samples`."""
    to: Text
    """The later sample."""

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        names.among(self.from_, names.study.spec.samples, "sample", "from")
        names.among(self.to, names.study.spec.samples, "sample", "to")
        if self.from_ == self.to:
            names.problems.add("from and to name the same sample.", (*names.key, "to"))

    def includes(self, needed: ComparisonSpec, context: "Context") -> bool:
        """A check's entry is always planned, and then leaves out each model that has such a section already."""
        return False

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], DriftResult]]:
        from reportgen.analyses.drift.compute import plan_drift

        return plan_drift(context, self, key)


ANALYSIS = ComparisonAnalysis(CompareDrift, DriftResult)
