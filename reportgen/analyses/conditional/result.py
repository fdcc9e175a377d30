"""An instance's conditional values as they are stored, told and compared."""

import math
from collections.abc import Iterator
from typing import Literal, Self

from reportgen.analyses.conditional.shifts import Shift, describe, shifts
from reportgen.diff.changes import NOISE_ERRORS, Change, ReportPair, move_text
from reportgen.results.base import Prediction
from reportgen.results.comparison import Comparison
from reportgen.results.estimates import Estimate
from reportgen.results.explanations import Contribution, Explanation
from reportgen.results.numbers import listing
from reportgen.results.phrasing import Phrasing

MIN_ROWS = 50
Obstacle = Literal["few rows", "uneven weights", "one feature", "budget"]
_OBSTACLES: dict[Obstacle, str] = {
    "few rows": f"the reference has fewer than {MIN_ROWS} rows, too few to show how the features go together",
    "uneven weights": f"the reference’s weights are so uneven that it counts as fewer than {MIN_ROWS} rows",
    "one feature": "fewer than two features or groups vary in the reference, so no credit can move between them",
    "budget": "the comparison’s budget is too small for this many features. Raise it, or group features",
}


class ConditionalResult(Comparison):
    compare: Literal["conditional"] = "conditional"
    model: str
    instance: str
    output: str
    rows: int
    """The reference rows that it drew on."""
    obstacle: Obstacle | None = None
    """Why there are no values."""
    baseline: Prediction | None = None
    prediction: Prediction | None = None
    contributions: list[Contribution] = []
    """Their intervals cover the random trees and orderings and the chance in the rows, but not the trees' bias."""
    constant: list[str] = []
    """Players with one value in the instance and all those rows. They get 0."""
    score: Estimate | None = None
    """The held-out squared error of conditional worths over that of marginal ones; null if the latter is 0."""
    method: Literal["exact", "permutation"] | None = None
    """Whether a repeat takes every coalition, or an ordering and its reverse."""
    repeats: int = 0

    def heading(self, say: Phrasing) -> str:
        return "Allowing for related features"

    def summarised(self, say: Phrasing) -> Self:
        if self.obstacle:
            return self.revised(summary=f"There are no conditional values: {_OBSTACLES[self.obstacle]}.")
        sentences = [self._score_sentence()]
        if self.helps:
            sentences.insert(0, f"With conditional values, {self.finding(say)}.")
        if say.in_log_odds:
            sentences.append(f"Sizes are in {say.quantity}.")
        return self.revised(summary=" ".join(sentences))

    def instance_predictions(self) -> Iterator[tuple[str, str, str, float]]:
        if self.prediction is not None:
            yield self.model, self.instance, self.output, self.prediction

    def differences(self, old: Self, pair: ReportPair) -> Iterator[Change]:
        moves = []
        if self.obstacle and not old.obstacle:
            moves.append("there are no longer any values")
        if old.obstacle and not self.obstacle:
            moves.append("there are now values")
        if pair.same_scale:
            moves += self._moves(old, pair)
        if moves:
            yield Change("Comparisons", f"{pair.comparison_name(self)}: {listing(moves, 3)}")

    def _moves(self, old: Self, pair: ReportPair) -> Iterator[str]:
        """With the same trees every move beyond rounding counts, and with others only one beyond the noise."""
        same_players = pair.old.groups == pair.new.groups
        same_trees = pair.same_draws and same_players and (old.method, old.repeats) == (self.method, self.repeats)
        errors = 0.0 if same_trees else NOISE_ERRORS
        earlier = {part.feature: part for part in old.contributions}
        pairs = [(earlier[part.feature], part) for part in self.contributions if part.feature in earlier]
        for before, after in sorted(pairs, key=lambda parts: -abs(parts[1].value - parts[0].value)):
            noise = errors * math.hypot(before.error, after.error)
            if abs(after.value - before.value) > max(noise + pair.rounding.absolute, pair.tolerance):
                yield f"{pair.say.feature(after.feature)} {pair.contribution_move(before.value, after.value)}"
        if old.score and self.score:
            noise = errors * math.hypot(old.score.standard_error, self.score.standard_error)
            if abs(self.score.value - old.score.value) > max(noise + 100 * pair.rounding.relative, pair.tolerance):
                yield f"the held-out score {move_text(old.score.value, self.score.value)}"

    @property
    def helps(self) -> bool:
        return self.score is not None and self.score.high < 1

    def _marginal(self, say: Phrasing) -> Explanation:
        return say.results.main[self.model, self.instance]

    def credit_shifts(self, say: Phrasing) -> list[Shift]:
        marginal = self._marginal(say)
        return shifts(marginal.contributions, self.contributions, say.results.rounding(marginal))

    def finding(self, say: Phrasing) -> str:
        clear = [shift for shift in self.credit_shifts(say) if shift.is_clear]
        return describe(clear, say) if clear else "no feature’s credit clearly changes"

    def score_clause(self) -> str:
        assert self.score is not None
        return (
            f"on held-out rows, their squared error is {self.score.value:.2f} times that of marginal values "
            f"(95% interval {self.score.low:.2f} to {self.score.high:.2f})"
        )

    def _score_sentence(self) -> str:
        if self.score is None:
            return "The prediction did not vary over the held-out rows, so conditional values cannot be scored."
        clause = self.score_clause()
        if self.helps:
            return f"{clause[0].upper()}{clause[1:]}."
        verdict = "nothing" if self.score.value >= 1 else "nothing clear"
        return f"Conditional values gain {verdict} here: {clause}. Go by the marginal values."
