"""An instance's conditional values as they are stored, told and compared."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, Self

from reportgen.analyses.conditional.shifts import Shift, describe, shifts
from reportgen.diff.changes import NOISE_ERRORS, Change, ReportPair, move_text
from reportgen.results.base import Prediction
from reportgen.results.charts import LabelledAttribution
from reportgen.results.comparison import Comparison
from reportgen.results.estimates import Estimate
from reportgen.results.explanations import DEFAULT_REFERENCE, Contribution, Explanation
from reportgen.results.findings import Caveat
from reportgen.results.numbers import counted, listing
from reportgen.results.phrasing import Phrasing

if TYPE_CHECKING:
    from reportgen.render.bands import Band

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
        if self._helps:
            sentences.insert(0, f"With conditional values, {self._finding(say)}.")
        if say.in_log_odds:
            sentences.append(f"Sizes are in {say.quantity}.")
        return self.revised(summary=" ".join(sentences))

    def remedy(self, caveat: Caveat, say: Phrasing) -> str | None:
        if self.score is None or caveat.code not in ("correlated", "unrealistic-coalitions"):
            return None
        if not self._helps:
            return f"Conditional values do not clearly improve on the marginal ones here: {self._score_clause()}."
        opening = f"With conditional values for {say.instance(self.instance)}"
        units = f", in {say.quantity}" if say.in_log_odds else ""
        if caveat.code == "unrealistic-coalitions":
            return f"{opening}{units}, {self._finding(say)}."
        warned_of = [shift for shift in self._shifts(say) if _is_among(shift.feature, caveat.features, say)]
        clear = [shift for shift in warned_of if shift.is_clear]
        if clear:
            return f"{opening}{units}, {describe(clear, say)}."
        names = listing((say.feature(shift.feature) for shift in warned_of), last="or")
        return f"{opening}, no clear change shows in the credit of {names}."

    def bands(self, say: Phrasing) -> "list[Band]":
        from reportgen.render.attribution_bands import attribution_bands

        if self.obstacle:
            return []
        columns = [
            LabelledAttribution(
                label=label, baseline=values.baseline, prediction=values.prediction, contributions=values.contributions
            )
            for label, values in (("Marginal", self._marginal(say)), ("Conditional", self))
        ]
        bands = attribution_bands(columns, {column.label: column.label for column in columns}, self.output, say)
        bands[-1].footnote = self._footnote(say)
        return bands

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
    def _helps(self) -> bool:
        return self.score is not None and self.score.high < 1

    def _marginal(self, say: Phrasing) -> Explanation:
        return say.results.main[self.model, self.instance]

    def _shifts(self, say: Phrasing) -> list[Shift]:
        marginal = self._marginal(say)
        return shifts(marginal.contributions, self.contributions, say.results.rounding(marginal))

    def _finding(self, say: Phrasing) -> str:
        clear = [shift for shift in self._shifts(say) if shift.is_clear]
        return describe(clear, say) if clear else "no feature’s credit clearly changes"

    def _score_clause(self) -> str:
        assert self.score is not None
        return (
            f"on held-out rows, their squared error is {self.score.value:.2f} times that of marginal values "
            f"(95% interval {self.score.low:.2f} to {self.score.high:.2f})"
        )

    def _score_sentence(self) -> str:
        if self.score is None:
            return "The prediction did not vary over the held-out rows, so conditional values cannot be scored."
        clause = self._score_clause()
        if self._helps:
            return f"{clause[0].upper()}{clause[1:]}."
        verdict = "nothing" if self.score.value >= 1 else "nothing clear"
        return f"Conditional values gain {verdict} here: {clause}. Go by the marginal values."

    def _footnote(self, say: Phrasing) -> str:
        whole = say.results.references[DEFAULT_REFERENCE].rows
        rows = counted(whole, "reference row") if self.rows == whole else f"{self.rows:,} of {whole:,} reference rows"
        sentences = [
            "Marginal values fill in unknown features from any row, and show what the model uses. Conditional values "
            "fill them in from rows like this one, and show what each feature reveals, so even one that the model "
            "ignores can get credit. They enter no reason or check.",
            f"They are estimates from {rows}. Their 95% margins cover the random draws and the chance in those rows, "
            "but not the bias of taking similar rows for equal ones, which is greatest for an unusual instance.",
            "The held-out error is that of guessing a row’s prediction from some of its features.",
        ]
        if self.constant:
            verb = "has" if len(self.constant) == 1 else "each have"
            sentences.append(f"{say.features(self.constant)} {verb} one value throughout, and so no credit.")
        return " ".join(sentences)


def _is_among(player: str, features: list[str], say: Phrasing) -> bool:
    return any(member in features for member in say.results.groups.get(player, [player]))
