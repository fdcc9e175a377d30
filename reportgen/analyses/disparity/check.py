"""No group's rate of favourable outcomes may fall too far below that of the group it is compared with."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from reportgen.analyses.disparity.analysis import Bins, CompareDisparity
from reportgen.analyses.disparity.result import DisparityResult, favourable_outcome, find_group
from reportgen.analyses.gap.result import LEAST_ROWS
from reportgen.analyses.gap.wording import beside_limit
from reportgen.checks.scope import Scope, Verdict
from reportgen.results.numbers import counted, listing, number
from reportgen.results.phrasing import Phrasing, isolated
from reportgen.spec.entries import CheckSpec, ComparisonSpec
from reportgen.spec.fields import Names, Text

if TYPE_CHECKING:
    from reportgen.planner.names import NameChecker

_ROUNDING = 1e-12  # a ratio that is exactly the limit meets it


class CheckDisparity(CheckSpec):
    check: Literal["disparity"]
    by: Text
    """The column that makes the groups. It is no feature unless a model names it."""
    against: Text | None = None
    """The group that the others are compared with; by default the largest."""
    bins: Bins = 3
    """How many quantile groups a numeric column makes."""
    cuts: Names | None = None
    """The values at which a numeric column's groups start, in place of `bins`."""
    sample: Text | None = None
    """The entry of `samples` to measure on; by default all the data."""
    min: Annotated[float, Field(gt=0, le=1)]
    """The least ratio of a group's rate of favourable outcomes to that of `against`."""

    def _comparison(self) -> CompareDisparity:
        return CompareDisparity(compare="disparity", **self.model_dump(exclude={"check", "min"}))

    def comparisons(self) -> list[ComparisonSpec]:
        return [self._comparison()]

    def columns(self) -> list[str]:
        return [self.by]

    def bookkeeping_columns(self) -> list[str]:
        return [self.by]

    def check_names(self, names: "NameChecker") -> None:
        self._comparison().check_names(names)

    def _result(self, say: Phrasing, model: str) -> DisparityResult:
        def is_meant(result: DisparityResult) -> bool:
            if (result.by, result.sample, result.bins, result.cuts) != self._comparison().grouping():
                return False
            against = find_group(self.against or result.largest, [group.group for group in result.groups])
            return result.model == model and result.against == against

        return next(
            result for result in say.results.comparisons if isinstance(result, DisparityResult) and is_meant(result)
        )

    def title(self, say: Phrasing) -> str:
        result = self._result(say, (self.models or list(say.results.model_named))[0])
        share = f"share {favourable_outcome(say)}" if say.results.decision else "share of favourable outcomes"
        against = isolated(result.against) if self.against else "the group with most rows"
        cuts = f" (cut at {listing(self.cuts)})" if self.cuts else ""
        sample = f", in {isolated(self.sample)}" if self.sample else ", in all the data"
        return (
            f"By {isolated(result.by_label)}{cuts}, each group’s {share} must be at least "
            f"{number(self.min, 6, trim=True)} of that of {against}{sample}"
        )

    def run(self, scope: Scope) -> Verdict:
        say = scope.say
        if scope.results.decision is None:
            return Verdict("not run", "The spec has no decision, so no outcome is favourable.")
        results = [self._result(say, model) for model in scope.models]
        against, small = isolated(results[0].against), results[0].too_small()
        unjudged = ""
        if small:
            names = listing((f"{isolated(group.group)} ({counted(group.rows, 'row')})" for group in small), 10)
            unjudged = f" Not judged, with under {LEAST_ROWS} rows: {names}."
        if not results[0].compared():
            return Verdict("not run", f"There is no group to compare with {against}.{unjudged}")

        ratios = [
            (group.ratio, f"“{isolated(group.group)}”" + scope.in_model(result.model))
            for result in results
            for group in result.compared()
            if group.ratio
        ]
        ratios.sort(key=lambda entry: entry[0].value)
        below = [name for ratio, name in ratios if ratio.value < self.min - _ROUNDING]
        undefined = [result for result in results if not all(group.ratio for group in result.compared())]
        if undefined and not below:
            where = scope.in_model(undefined[0].model)
            return Verdict("not run", f"No row of {against} is {favourable_outcome(say)}{where}, so there is no ratio.")

        lowest, name = ratios[0]
        message = f"The lowest ratio to “{against}” is {beside_limit(lowest, self.min, 2)}, for {name}."
        if len(below) > 1:
            message += f" Also below the limit: {listing(below[1:], 3)}."
        unsure = [name for ratio, name in ratios if ratio.covers(self.min)]
        if unsure:
            message += f" The limit lies inside the interval for {listing(unsure, 3)}."
        highest, favoured = ratios[-1]
        if highest.value * self.min > 1:
            message += (
                f" The check does not judge {against} itself, whose ratio to {favoured} is {1 / highest.value:.2f}."
            )
        return Verdict("failed" if below else "passed", message + unjudged)
