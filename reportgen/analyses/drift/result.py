"""What a report stores of the drift between two samples, and how it is told."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field

from reportgen.analyses.gap import changes
from reportgen.analyses.gap.result import GapSplit, GapTests, Outcomes, TestedComparison, significance_level
from reportgen.analyses.gap.wording import column_format, leading_parts, rate
from reportgen.diff.changes import Change, ReportPair
from reportgen.results.base import FeatureValue, Prediction, Record, Unit, Unitless
from reportgen.results.estimates import Estimate
from reportgen.results.numbers import listing
from reportgen.results.phrasing import Phrasing, isolated

CAVEAT = "drift"
LARGE_PSI = 0.1
_LARGE_PART = 0.05  # of the shift, in standard deviations of the predictions
_TESTS_OF_THE_PREDICTION = 3  # its PSI, its mean and the adverse rate

Effect = Literal["large", "unclear", "small"]


class Histograms(Record):
    """The shares of both samples in equal bins from `start` to `end`, or at `levels` and then at all others."""

    start: FeatureValue = None
    end: FeatureValue = None
    levels: list[str] | None = None
    earlier: list[Unitless]
    later: list[Unitless]
    missing: tuple[Unitless, Unitless]
    """The shares without a value, earlier and later."""


class Stability(Estimate):
    """A population stability index (PSI)."""

    critical: Unitless
    """Which it passes one time in twenty when nothing has shifted."""
    p_value: Unitless
    measurable: bool = True
    """False for a category whose rows are mostly at levels too rare for a bin, unless it clearly shifted."""
    histograms: Histograms

    def has_moved(self, level: float) -> bool:
        return self.p_value < level and self.value >= LARGE_PSI


class FeatureStability(Stability):
    feature: str


class DriftResult(GapSplit, TestedComparison):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    compare: Literal["drift"] = "drift"
    from_: str = Field(alias="from")
    to: str
    earlier: Outcomes
    later: Outcomes
    shared_rows: int = 0
    """Rows that are in both samples."""
    gap: Prediction
    """The mean prediction of `to` less that of `from`, on the explained scale."""
    tests: GapTests
    prediction_psi: Stability
    psi: list[FeatureStability]
    features: list[str] = []
    """Players that the table shows, however small."""

    def test_count(self) -> int:
        return _TESTS_OF_THE_PREDICTION + len(self.psi)

    def prediction_has_moved(self, level: float) -> bool:
        return (
            self.tests.rate_stands_out(self.earlier.adverse_rate, level)
            or self.tests.mean_stands_out(level)
            or self.prediction_psi.has_moved(level)
        )

    def effect(self, feature: str, say: Phrasing) -> Effect:
        """Of a feature's move on the mean prediction. A group's member has that of its group."""
        part = next(part for part in self.contributions if feature in say.results.members(part.feature))
        least = max(_LARGE_PART * self.tests.spread, say.results.usual_rounding(self.model))
        if abs(part.value) > least:
            return "unclear" if part.covers(0) else "large"
        return "small" if max(-part.low, part.high) <= 2 * least else "unclear"

    def moved_features(self, say: Phrasing, effect: Effect | None = None) -> list[str]:
        """Those whose PSI is significant and large, the largest first."""
        level = significance_level(say.results)
        moved = [psi.feature for psi in sorted(self.psi, key=lambda psi: -psi.value) if psi.has_moved(level)]
        return [name for name in moved if effect is None or self.effect(name, say) == effect]

    def shift_sentence(self, say: Phrasing) -> str:
        """The outcomes and the mean, and the spread if only that moved."""
        earlier, later, decision = self.earlier, self.later, say.results.decision
        means = [earlier.mean or 0.0, later.mean or 0.0]
        before, after = map(column_format(means, resolving=means[1] - means[0]), means)
        sentence = f"From {isolated(self.from_)} to {isolated(self.to)}, "
        if decision and earlier.adverse_rate is not None and later.adverse_rate is not None:
            sentence += (
                f"the share {isolated(decision.adverse_outcome)} goes from {rate(earlier.adverse_rate)} to "
                f"{rate(later.adverse_rate)}, and the mean prediction from {before} to {after}."
            )
        else:
            sentence += f"the mean prediction goes from {before} to {after}."
        level = significance_level(say.results)
        if self.prediction_psi.has_moved(level) and not self.tests.mean_stands_out(level):
            sentence += (
                f" The predictions are spread differently, with a shift score of {self.prediction_psi.value:.3f}."
            )
        return sentence

    def heading(self, say: Phrasing) -> str:
        return f"Drift from {isolated(self.from_)} to {isolated(self.to)}"

    def summarised(self, say: Phrasing) -> Self:
        summary = self.shift_sentence(say)
        if self.prediction_has_moved(significance_level(say.results)):
            summary += leading_parts(self, self.tests.gap, say)
        else:
            summary = f"The predictions show no large and clear shift. {summary}"
        large, small = self.moved_features(say, "large"), self.moved_features(say, "small")
        unclear = self.moved_features(say, "unclear")
        if large:
            summary += f" {say.features(large, 3)} moved, with a clear effect on the mean prediction."
        if unclear:
            summary += f" {say.features(unclear, 3)} moved, and the effect on the mean prediction is unclear."
        if small:
            summary += f" {say.features(small, 3)} moved, but with little effect on the mean prediction."
        return self.revised(summary=summary)

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.from_, self.to

    def differences(self, old: Self, pair: ReportPair) -> Iterator[Change]:
        before = {psi.feature: psi.value for psi in old.psi}
        by_move = sorted(self.psi, key=lambda psi: -abs(psi.value - before.get(psi.feature, psi.value)))
        scores = [("the prediction", old.prediction_psi.value, self.prediction_psi.value)]
        scores += [(pair.say.feature(psi.feature), before.get(psi.feature, psi.value), psi.value) for psi in by_move]
        moves_by_subject = {
            f", in {self.from_}": changes.outcome_moves(old.earlier, self.earlier, pair),
            f", in {self.to}": changes.outcome_moves(old.later, self.later, pair),
            ", shift score (PSI)": [
                move for score in scores for move in changes.figure_move(*score, Unit.UNITLESS, pair)
            ],
            "": [*changes.gap_move(old.gap, self.gap, pair), *changes.split_moves(old, self, pair)],
        }
        for subject, moves in moves_by_subject.items():
            text = listing(moves, 4)
            if text:
                yield Change("Comparisons", f"{pair.comparison_name(self)}{subject}: {text}", headline=not subject)
