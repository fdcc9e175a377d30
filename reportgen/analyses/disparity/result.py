"""What a report stores of the groups, and how it is told."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal, Self

from reportgen.analyses.gap import changes
from reportgen.analyses.gap.result import (
    LEAST_ROWS,
    GapSplit,
    GapTests,
    Outcomes,
    Proxies,
    TestedComparison,
    significance_level,
)
from reportgen.analyses.gap.wording import column_format, leading_parts, rate
from reportgen.diff.changes import Change, ReportPair
from reportgen.results.base import Prediction, Record, Unit
from reportgen.results.estimates import Estimate, PredictionEstimate
from reportgen.results.numbers import counted, listing
from reportgen.results.phrasing import Phrasing, isolated

CAVEAT = "group-gap"


class Errors(Record):
    """On a group's rows that have a target."""

    rows: int
    observed: PredictionEstimate
    """The target's mean: the share of the explained class, or with an exposure the rate."""
    predicted: Prediction
    mean_absolute_error: Prediction | None = None
    """For a target that is neither a class nor a total over an exposure."""
    false_adverse_rate: Estimate | None = None
    """The share with the adverse outcome, among the rows whose target was the favourable one."""
    false_favourable_rate: Estimate | None = None
    """The share with the favourable outcome, among the rows whose target was the adverse one."""


class Group(GapSplit, Outcomes):
    group: str
    ratio: Estimate | None = None
    """Its rate of favourable outcomes over that of `against`; null if that is 0.

    A group of under 30 rows has one only if it fails a check.
    """
    gap: Prediction | None = None
    """Its mean prediction less that of `against`, on the explained scale."""
    tests: GapTests | None = None
    errors: Errors | None = None
    proxies: Proxies | None = None

    @property
    def least_gap(self) -> float:
        """How far the interval of its gap stays from 0: that in the adverse rate, or without a decision the mean."""
        if self.tests is None:
            return 0.0
        gap = self.tests.adverse_gap or self.tests.gap
        return max(gap.low, -gap.high)


class DisparityResult(TestedComparison):
    compare: Literal["disparity"] = "disparity"
    by: str
    by_label: str
    by_unit: str | None = None
    sample: str | None = None
    bins: int
    bins_given: bool = False
    """Whether the spec asked for `bins`, which then apply to codes too."""
    cuts: list[str] | None = None
    against: str
    against_best: bool = False
    """Whether `against` was chosen because it fares best."""
    largest: str
    """The group with the most rows."""
    groups: list[Group]
    features: list[str] = []
    """Players that the waterfalls show, however small."""

    @property
    def base(self) -> Group:
        return next(group for group in self.groups if group.group == self.against)

    def compared(self) -> list[Group]:
        """The groups that have a gap, the clearest first."""
        return sorted((group for group in self.groups if group.tests), key=lambda group: -group.least_gap)

    def too_small(self) -> list[Group]:
        return [group for group in self.groups if group.mean is None]

    def test_count(self) -> int:
        others = len(self.compared())
        # To compare with the best group is to pick from all the pairs.
        return others * (others + 1) // 2 if self.against == best_group(self.groups) else others

    def standing_out(self, level: float) -> list[Group]:
        """Those whose gap is significant and large: in their outcomes, or without a decision in their mean."""

        def stands_out(tests: GapTests) -> bool:
            if tests.adverse_gap is None:
                return tests.mean_stands_out(level)
            return tests.rate_stands_out(self.base.adverse_rate, level)

        return [group for group in self.compared() if group.tests and stands_out(group.tests)]

    def gap_sentence(self, group: Group, say: Phrasing) -> str:
        base, decision = self.base, say.results.decision
        if decision and group.adverse_rate is not None and base.adverse_rate is not None:
            figure = f"The share {isolated(decision.adverse_outcome)}"
            own, other = rate(group.adverse_rate), rate(base.adverse_rate)
        else:
            means = [group.mean or 0.0, base.mean or 0.0]
            figure = "The mean prediction"
            own, other = map(column_format(means, resolving=means[0] - means[1]), means)
        return (
            f"{figure} is {own} where {isolated(self.by_label)} is {isolated(group.group)}, "
            f"against {other} where it is {isolated(base.group)}."
        )

    def heading(self, say: Phrasing) -> str:
        return f"{'Outcomes' if say.results.decision else 'Predictions'} by {isolated(self.by_label)}"

    def summarised(self, say: Phrasing) -> Self:
        compared, clear = self.compared(), self.standing_out(significance_level(say.results))
        against = isolated(self.against)
        if not compared:
            summary = f"No group but {against} has {LEAST_ROWS} rows, so none can be compared with it."
        elif not clear:
            judged = f" of {LEAST_ROWS} rows or more" if self.too_small() else ""
            summary = f"No group{judged} shows a large and clear gap to {against}. "
            summary += self.gap_sentence(compared[0], say)
        else:
            first, *others = clear
            assert first.tests is not None
            summary = self.gap_sentence(first, say) + leading_parts(first, first.tests.gap, say)
            if others:
                names = listing((f"“{isolated(group.group)}”" for group in others), 3)
                summary += f" There is also a clear gap between “{against}” and {names}."
        return self.revised(summary=summary)

    def identity(self) -> tuple[Any, ...]:
        against = None if self.against_best or self.against == self.largest else self.against
        return *super().identity(), self.by, self.sample, self.bins, tuple(self.cuts or ()), against

    def differences(self, old: Self, pair: ReportPair) -> Iterator[Change]:
        name = pair.comparison_name(self)
        if old.against != self.against:
            yield Change("Comparisons", f"{name}: the group to compare with {old.against} → {self.against}")
        before, after = ({group.group: group for group in result.groups} for result in (old, self))
        for group in before | after:
            if group not in before or group not in after:
                yield Change("Comparisons", f"{name}: the group {group} is {'new' if group in after else 'gone'}")
                continue
            moves = list(_group_moves(before[group], after[group], pair))
            if moves:
                yield Change("Comparisons", f"{name}, {group}: {listing(moves, 6)}", headline=True)
            if before[group].rows != after[group].rows:
                rows = f"{before[group].rows:,} → {counted(after[group].rows, 'row')}"
                yield Change("Comparisons", f"{name}, {group}: {rows}", role="detail")


def _group_moves(old: Group, new: Group, pair: ReportPair) -> Iterator[str]:
    yield from changes.outcome_moves(old, new, pair)
    if old.ratio and new.ratio:
        yield from changes.figure_move("ratio", old.ratio.value, new.ratio.value, Unit.UNITLESS, pair)
    yield from changes.gap_move(old.gap, new.gap, pair)
    if old.errors and new.errors:
        yield from _error_moves(old.errors, new.errors, pair)
    yield from changes.split_moves(old, new, pair)
    yield from changes.proxy_moves(old.proxies, new.proxies, pair)


def _error_moves(old: Errors, new: Errors, pair: ReportPair) -> Iterator[str]:
    decision = pair.new.decision
    if decision:
        for outcome, before, after in (
            (decision.adverse_outcome, old.false_adverse_rate, new.false_adverse_rate),
            (favourable_outcome(pair.say), old.false_favourable_rate, new.false_favourable_rate),
        ):
            if before and after:
                yield from changes.rate_move(f"wrongly {outcome}", before.value, after.value, pair)
    yield from changes.figure_move("observed", old.observed.value, new.observed.value, Unit.PREDICTION, pair)
    yield from changes.figure_move(
        "mean error", old.mean_absolute_error, new.mean_absolute_error, Unit.PREDICTION, pair
    )


def best_group(groups: Iterable[Group]) -> str | None:
    """Among those large enough to have a rate, the one with the fewest adverse outcomes; of equals, the largest."""
    ranks = {
        group.group: (round(group.adverse_rate, 12), -group.rows) for group in groups if group.adverse_rate is not None
    }
    return min(ranks, key=ranks.__getitem__, default=None)


def favourable_outcome(say: Phrasing) -> str:
    decision = say.results.decision
    if decision is None:
        return ""
    return isolated(decision.below if decision.adverse == "above" else decision.above)


def find_group(text: str, groups: Collection[str]) -> str | None:
    """The group that a spec's text means: exactly, or else in any letter case."""
    if text in groups:
        return text

    def folded(name: str) -> str:
        return name.strip().casefold().replace("−", "-")

    matching = [group for group in groups if folded(group) == folded(text)]
    return matching[0] if len(matching) == 1 else None
