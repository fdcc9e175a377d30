"""The spec entry and the result of mean curves for parts of the data."""

from collections.abc import Callable, Iterator
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.charted import Charted, Numbers
from reportgen.errors import Key
from reportgen.results.base import Prediction
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import ComparisonSpec
from reportgen.spec.fields import Text

if TYPE_CHECKING:
    from reportgen.planner.context import Context
    from reportgen.planner.names import NameChecker


class SubsetsNumbers(Numbers, total=False):
    means: dict[str, Prediction]
    ranges: dict[str, Prediction]


class SubsetsResult(Charted):
    compare: Literal["subsets"] = "subsets"
    by: str
    numbers: SubsetsNumbers = {}

    def heading(self, say: Phrasing) -> str:
        return f"Subsets by {say.feature(self.by)}"

    def summarised(self, say: Phrasing) -> Self:
        if not self.curves:
            return self.with_summary("No features are profiled, so there are no curves to compare.", say)
        feature, by = self.features[0], say.feature(self.by)
        curves = self.curves_of(feature)
        heights = {curve.label: fmean(curve.predictions) for curve in curves}
        ranges = {curve.label: max(curve.predictions) - min(curve.predictions) for curve in curves}
        lowest, *_, highest = sorted(heights, key=lambda label: heights[label])
        flattest, *_, steepest = sorted(ranges, key=lambda label: ranges[label])

        verb = "is" if say.in_factors else "lies"
        difference = heights[highest] - heights[lowest]
        if difference > self.rounding(say):
            relation = say.scale.relation(difference)
            height = f"the mean curve where {by} is {highest} {verb} {relation} that for {lowest}, on average"
        else:
            height = f"the mean curves of every {by} lie at the same height"
        most, least = say.size(ranges[steepest]), say.size(ranges[flattest])
        if most == least:
            shape = f"From its lowest point to its highest, each moves by {most}"
        else:
            shape = f"The curve for {steepest} moves most, by {most}, and that for {flattest} least, by {least}"
        sentence = f"Along {say.feature(feature)}, {height}. {shape}."
        return self.with_summary(sentence, say, {"means": heights, "ranges": ranges})


class CompareSubsets(ComparisonSpec):
    compare: Literal["subsets"]
    by: Text
    """The column that splits the data."""
    bins: Annotated[int, Field(ge=2, le=10)] = 3
    """How many quantile groups a numeric column makes."""

    def columns(self) -> list[str]:
        return [*super().columns(), self.by]

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        names.columns(self.by, "by")

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], SubsetsResult]]:
        from reportgen.analyses.subsets.compute import plan_subsets

        return plan_subsets(context, self, key)


ANALYSIS = ComparisonAnalysis(CompareSubsets, SubsetsResult)
