"""The spec entry and the result of mean curves for parts of the data."""

import math
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field

from reportgen.analyses.base import ComparisonAnalysis
from reportgen.analyses.charted import Charted, Numbers
from reportgen.errors import Key
from reportgen.results.base import Prediction, Record
from reportgen.results.numbers import counted, number, told_apart
from reportgen.results.phrasing import Phrasing
from reportgen.spec.entries import ComparisonSpec
from reportgen.spec.fields import Text

if TYPE_CHECKING:
    from reportgen.planner.context import Context
    from reportgen.planner.names import NameChecker

_ALIKE = 1e-6


class SubsetsNumbers(Numbers, total=False):
    means: dict[str, Prediction]
    ranges: dict[str, Prediction]


class Subset(Record):
    label: str
    rows: int
    mean: Prediction | None
    """The mean prediction for its rows as they are, on the prediction scale; null for under five rows."""


class SubsetsResult(Charted):
    compare: Literal["subsets"] = "subsets"
    by: str
    numbers: SubsetsNumbers = {}
    subsets: list[Subset] = []

    def heading(self, say: Phrasing) -> str:
        return f"Subsets by {say.feature(self.by)}"

    def summarised(self, say: Phrasing) -> Self:
        sentence = self._real_means(say)
        if not self.curves:
            return self.revised(summary=f"{sentence} No features are profiled, so there are no curves to compare.")
        feature = self.features[0]
        curves = self.curves_of(feature)
        heights = {curve.label: fmean(curve.predictions) for curve in curves}
        ranges = {curve.label: max(curve.predictions) - min(curve.predictions) for curve in curves}
        sentence += (
            " The curves answer another question: each gives all the rows of a subset the same value of one feature, "
            f"so their heights are not those means. {self._plausible_moves(feature, say)}"
        )
        if say.in_log_odds:
            sentence += " The curves are in log-odds."
        return self.revised(summary=sentence, numbers={"means": heights, "ranges": ranges})

    def _real_means(self, say: Phrasing) -> str:
        means = {subset.label: subset.mean for subset in self.subsets if subset.mean is not None}
        rows = {subset.label: counted(subset.rows, "row") for subset in self.subsets}
        if not means:
            return "The model could predict for none of these rows."
        highest, lowest = max(means, key=lambda label: means[label]), min(means, key=lambda label: means[label])
        by = say.feature(self.by)
        if math.isclose(means[highest], means[lowest], rel_tol=_ALIKE):
            return f"The mean prediction is {number(means[highest])} for every {by}."
        high, low = told_apart(means[highest], means[lowest])
        return (
            f"The mean prediction is highest where {by} is {highest}, at {high} over {rows[highest]}, and lowest "
            f"where it is {lowest}, at {low} over {rows[lowest]}."
        )

    def _plausible_moves(self, feature: str, say: Phrasing) -> str:
        curves = self.curves_of(feature)
        # Over different stretches, even parallel curves would move by different amounts.
        flags_by_point = zip(*(curve.plausible for curve in curves), strict=True)
        shared = [point for point, flags in enumerate(flags_by_point) if False not in flags]
        if len(shared) < 2:
            return f"The subsets have too few plausible values of {say.feature(feature)} in common to compare them."
        heights = {curve.label: [curve.predictions[point] for point in shared] for curve in curves}
        moves = {label: max(values) - min(values) for label, values in heights.items()}
        opening = f"Over the values of {say.feature(feature)} that are plausible for every subset,"
        if max(moves.values()) <= self.rounding(say):
            return f"{opening} no subset’s curve moves."
        most, least = max(moves, key=lambda label: moves[label]), min(moves, key=lambda label: moves[label])
        if say.size(moves[most]) == say.size(moves[least]):
            return f"{opening} each subset’s curve moves by {say.size(moves[most])}."
        return (
            f"{opening} the curve for {most} moves by {say.size(moves[most])}, and that for {least} by "
            f"{say.size(moves[least])}."
        )


class CompareSubsets(ComparisonSpec):
    compare: Literal["subsets"]
    by: Text
    """The column that splits the data."""
    bins: Annotated[int, Field(ge=2, le=10)] = 3
    """How many quantile groups a numeric column makes. Unless it is given, codes get a group each."""

    def columns(self) -> list[str]:
        return [*super().columns(), self.by]

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        names.columns(self.by, "by")

    def plan(self, context: "Context", key: Key) -> Iterator[Callable[[], SubsetsResult]]:
        from reportgen.analyses.subsets.compute import plan_subsets

        return plan_subsets(context, self, key)


ANALYSIS = ComparisonAnalysis(CompareSubsets, SubsetsResult)
