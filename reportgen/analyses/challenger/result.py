"""The result of the comparison with a challenger: its sentences, and what changed since another report."""

import math
from collections.abc import Iterator
from typing import Any, Literal, Self

from reportgen.analyses.challenger.records import Departures, Drivers, Group, GroupName, Swaps
from reportgen.analyses.performance.comparison.result import has_moved
from reportgen.analyses.performance.precision import with_interval
from reportgen.diff.changes import NOISE_ERRORS, Change, ReportPair, move_text
from reportgen.results.base import Record, Unit
from reportgen.results.comparison import Comparison
from reportgen.results.numbers import counted, listing, percent
from reportgen.results.phrasing import Phrasing, isolated


class Judged(Record):
    """The rows on which it is judged who was right."""

    rows: int
    held_out: bool
    """Whether rows that a model was trained on were left out."""
    trained_rows: int
    """How many such rows were kept, for want of others."""
    unknown_training: list[str]
    """The models whose training rows are unknown."""


class ChallengerResult(Departures, Comparison):
    compare: Literal["challenger"] = "challenger"
    model: str
    """The challenger. It is set against the first of `models`."""
    sample: str | None
    judged: Judged | None
    """Null without a target that both models predict."""
    drivers: list[Drivers]

    def group(self, name: GroupName) -> Group:
        return next(group for group in self.groups if group.name == name)

    def group_label(self, name: GroupName, say: Phrasing) -> str:
        challenger, decision = say.model(self.model), say.results.decision
        if decision is None:
            return f"{challenger} furthest {'above' if name == 'higher' else 'below'}"
        adverse = isolated(decision.adverse_outcome)
        favourable = isolated(decision.below if decision.adverse == "above" else decision.above)
        labels = {
            "to_adverse": f"{favourable} becomes {adverse}",
            "from_adverse": f"{adverse} becomes {favourable}",
            "both_adverse": f"{adverse} by both",
            "neither_adverse": f"{favourable} by both",
        }
        return labels[name]

    def heading(self, say: Phrasing) -> str:
        return f"{say.model(self.model)} in place of {say.model(self.models[0])}"

    def summarised(self, say: Phrasing) -> Self:
        sentences = [self._swaps_sentence(self.swaps, say) if self.swaps else self._sizes_sentence(say)]
        sentences += [self._verdict(say), self._drivers_sentence(say)]
        return self.revised(summary=" ".join(filter(None, sentences)))

    def _swaps_sentence(self, swaps: Swaps, say: Phrasing) -> str:
        challenger, swapped = say.model(self.model), swaps.to_adverse + swaps.from_adverse
        if not swapped:
            return f"{challenger} changes none of the {counted(self.rows, 'decision')}."
        share = percent(swaps.share.value) + ("" if say.weight_name == "rows" else f" of the {say.weight_name}")
        return (
            f"{challenger} changes {swapped:,} of the {counted(self.rows, 'decision')} ({share}): "
            f"{self.group_label('to_adverse', say)} for {swaps.to_adverse:,}, and "
            f"{self.group_label('from_adverse', say)} for {swaps.from_adverse:,}."
        )

    def _sizes_sentence(self, say: Phrasing) -> str:
        if not any(group.rows for group in self.groups):
            return f"The two models predict the same for all {counted(self.rows, 'row')}."
        return (
            f"Over {counted(self.rows, 'row')}, the two models’ {'log-odds' if say.in_log_odds else 'predictions'} "
            f"differ by at most {say.size(self.sizes.median_absolute)} for half of the {say.weight_name}, "
            f"and by at most {say.size(self.sizes.high_absolute)} for 95%."
        )

    def _verdict(self, say: Phrasing) -> str:
        departing = self.groups[:2]
        if self.judged is None or not any(group.rows for group in departing):
            return ""
        if self.judged.trained_rows:
            return "These rows were used in training, so they cannot show which model is right."
        outcomes = {group.name: group.outcome for group in departing if group.outcome}
        if not outcomes:
            return "Where they part, too few rows can be judged to tell which model was right."
        unknown = [say.model(name) for name in self.judged.unknown_training]
        proviso = f", unless {listing(unknown, last='or')} was trained on these rows" if unknown else ""
        winners = {name: outcome.borne_out for name, outcome in outcomes.items() if outcome.borne_out}
        if winners:
            clauses = (f"{say.model(winner)} for “{self.group_label(name, say)}”" for name, winner in winners.items())
            return f"What happened bears out {listing(clauses)}{proviso}."
        advantage, decision = self.swap_advantage, say.results.decision
        if advantage and decision and not advantage.covers(0):
            is_better = (advantage.value > 0) == (decision.adverse == "above")
            return (
                f"The exchange is for the {'better' if is_better else 'worse'}: Actual for the first group less that "
                f"for the second is {with_interval(advantage, signed=True)}{proviso}."
            )
        return "What happened to the rows on which they differ does not show which model was right."

    def _drivers_sentence(self, say: Phrasing) -> str:
        """A feature is named only where its interval clears those of all the others."""
        clauses = []
        for drivers in self.drivers:
            sign = math.copysign(1, drivers.total)
            leader, *others = sorted(drivers.contributions, key=lambda part: -sign * part.value)
            rivals = [0, *(max(sign * part.low, sign * part.high) for part in (drivers.baselines, *others))]
            if min(sign * leader.low, sign * leader.high) > max(rivals) + say.results.usual_rounding(self.model):
                clauses.append((say.feature(leader.feature), self.group_label(drivers.group, say)))
        if len(clauses) == 2 and clauses[0][0] == clauses[1][0]:
            return f"The largest part of the difference, either way, comes from {clauses[0][0]}."
        named = listing(f"{feature} for “{group}”" for feature, group in clauses)
        return f"The largest part of the difference comes from {named}." if clauses else ""

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.sample, self.swaps is None

    def differences(self, old: Self, pair: ReportPair) -> Iterator[Change]:
        moves = [*self._group_moves(old, pair), *self._size_moves(old, pair), *self._driver_moves(old, pair)]
        if moves:
            yield Change("Comparisons", f"{pair.comparison_name(self)}: {listing(moves, 4)}", headline=True)

    def _group_moves(self, old: Self, pair: ReportPair) -> Iterator[str]:
        """A changed number of swaps counts whatever the tolerance, as any changed decision does."""
        for before, after in zip(old.groups[:2], self.groups[:2], strict=True):
            name = self.group_label(after.name, pair.say)
            if self.swaps and before.rows != after.rows:
                yield f"rows where {name} {before.rows:,} → {after.rows:,}"
            if before.outcome and after.outcome:
                values = before.outcome.actual.value, after.outcome.actual.value
                if has_moved(*values, pair, Unit.PREDICTION):
                    yield f"Actual for “{name}” {move_text(*values)}"

    def _size_moves(self, old: Self, pair: ReportPair) -> Iterator[str]:
        if has_moved(old.sizes.mean.value, self.sizes.mean.value, pair, Unit.PREDICTION):
            yield f"mean difference {pair.contribution_move(old.sizes.mean.value, self.sizes.mean.value)}"
        for name, before, after in (
            ("median size of a difference", old.sizes.median_absolute, self.sizes.median_absolute),
            ("95th percentile of the gap", old.sizes.high_absolute, self.sizes.high_absolute),
        ):
            if has_moved(before, after, pair, Unit.PREDICTION):
                yield f"{name} {pair.level_move(before, after)}"

    def _driver_moves(self, old: Self, pair: ReportPair) -> Iterator[str]:
        earlier = {drivers.group: drivers for drivers in old.drivers}
        for drivers in self.drivers:
            if drivers.group not in earlier:
                continue
            parts = {part.feature: part for part in earlier[drivers.group].contributions}
            is_noisy = not (pair.same_draws or (drivers.exact and earlier[drivers.group].exact))
            for after in drivers.contributions:
                before = parts.get(after.feature)
                if before is None or not has_moved(before.value, after.value, pair, Unit.PREDICTION):
                    continue
                noise = NOISE_ERRORS * math.hypot(before.standard_error, after.standard_error)
                if not is_noisy or abs(after.value - before.value) > noise:
                    name = f"{pair.say.feature(after.feature)} for “{self.group_label(drivers.group, pair.say)}”"
                    yield f"{name} {pair.contribution_move(before.value, after.value)}"
