"""No group's rate of favourable outcomes may fall too far below that of the group it is compared with."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pydantic import Field

from reportgen.analyses.disparity.analysis import Bins, CompareDisparity
from reportgen.analyses.disparity.result import DisparityResult, Group, best_group, favourable_outcome, find_group
from reportgen.analyses.gap.result import LEAST_ROWS
from reportgen.analyses.gap.wording import beside_limit
from reportgen.checks.scope import Scope, Verdict
from reportgen.results.estimates import Estimate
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
    """The group that the others are compared with; by default the one that fares best, or else the largest."""
    bins: Bins = 3
    """How many quantile groups a numeric column makes. Unless it is given, codes get a group each."""
    cuts: Names | None = None
    """The values at which a numeric column's groups start, in place of `bins`."""
    sample: Text | None = None
    """The entry of `samples` to measure on; by default all the data."""
    min: Annotated[float, Field(gt=0, le=1)]
    """The least ratio of a group's rate of favourable outcomes to that of `against`."""

    def comparison(self) -> CompareDisparity:
        return CompareDisparity(compare="disparity", **self.model_dump(exclude={"check", "min"}, exclude_unset=True))

    def comparisons(self) -> list[ComparisonSpec]:
        return [self.comparison()]

    def columns(self) -> list[str]:
        return [self.by]

    def bookkeeping_columns(self) -> list[str]:
        return [self.by]

    def check_names(self, names: "NameChecker") -> None:
        self.comparison().check_names(names)

    def _result(self, say: Phrasing, model: str) -> DisparityResult:
        def is_meant(result: DisparityResult) -> bool:
            if (result.by, result.sample, result.bins, result.bins_given, result.cuts) != self.comparison().grouping():
                return False
            wanted = self.against or best_group(result.groups) or result.largest
            against = find_group(wanted, [group.group for group in result.groups])
            return result.model == model and result.against == against

        return next(
            result for result in say.results.comparisons if isinstance(result, DisparityResult) and is_meant(result)
        )

    def title(self, say: Phrasing) -> str:
        result = self._result(say, (self.models or list(say.results.model_named))[0])
        share = f"share {favourable_outcome(say)}" if say.results.decision else "share of favourable outcomes"
        against = "the group that fares best"
        if self.against:
            against = f"{isolated(result.against)} (and its own, of that of {against})"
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
        ratios = [entry for result in results for entry in _ratios(result, self.min, scope)]
        ratios.sort(key=lambda entry: entry.ratio.value)
        below = [entry.name for entry in ratios if entry.ratio.value < self.min - _ROUNDING]
        unjudged = _unjudged(results, self.min)
        for result in results:
            if result.base.adverse_rate != 1:
                continue
            none = f"No row of {isolated(result.against)} is {favourable_outcome(say)}{scope.in_model(result.model)}"
            favoured = best_group(group for group in result.groups if group.adverse_rate != 1)
            if favoured is not None:
                return Verdict("failed", f"{none}, so its ratio to “{isolated(favoured)}” is 0.{unjudged}")
            if not below:
                return Verdict("not run", f"{none}, so there is no ratio.{unjudged}")
        if not below and not results[0].compared():
            return Verdict("not run", f"There is no group to compare with {isolated(results[0].against)}.{unjudged}")

        lowest = ratios[0]
        figure = beside_limit(lowest.ratio, self.min, 2)
        message = f"The lowest ratio to “{isolated(lowest.against)}” is {figure}, for {lowest.name}."
        if len(below) > 1:
            message += f" Also below the limit: {listing(below[1:], 3)}."
        unsure = [entry.name for entry in ratios if entry.ratio.covers(self.min)]
        if unsure:
            message += f" The limit lies inside the interval for {listing(unsure, 3)}."
        return Verdict("failed" if below else "passed", message + unjudged)


class _Ratio(NamedTuple):
    ratio: Estimate
    name: str  # of the group and its model, for a sentence
    against: str


def _is_judged(group: Group, limit: float) -> bool:
    """A small group is judged only where its whole interval lies under the limit."""
    return group.rows >= LEAST_ROWS or (group.ratio is not None and group.ratio.high < limit)


def _ratios(result: DisparityResult, limit: float, scope: Scope) -> Iterator[_Ratio]:
    """Each group's to `against`, and that of `against` to the group that fares best."""
    where, best = scope.in_model(result.model), best_group(result.groups)
    for group in result.groups:
        ratio = group.ratio
        if ratio is None or not _is_judged(group, limit):
            continue
        yield _Ratio(ratio, f"“{isolated(group.group)}”{where}", result.against)
        if group.group == best:
            inverse = Estimate(value=1 / ratio.value, low=1 / ratio.high, high=1 / ratio.low)
            yield _Ratio(inverse, f"“{isolated(result.against)}”{where}", group.group)


def _unjudged(results: list[DisparityResult], limit: float) -> str:
    """A sentence, after a space, on the groups that are too small to tell for some model."""
    small = {group.group: group.rows for result in results for group in result.groups if not _is_judged(group, limit)}
    names = listing((f"{isolated(name)} ({counted(rows, 'row')})" for name, rows in small.items()), 10)
    return f" Not judged, with under {LEAST_ROWS} rows: {names}." if small else ""
