"""Which contributions differ between marginal and conditional values, and the words for that."""

import math
from dataclasses import dataclass

from reportgen.results.explanations import Contribution
from reportgen.results.numbers import listing
from reportgen.results.phrasing import Phrasing

# Several features are looked at, so two standard errors would often name one by chance.
CLEAR_ERRORS = 3.0
MATERIAL = 0.1  # of the largest contribution
_NAMED = 2  # on each side of a move


@dataclass(frozen=True)
class Shift:
    marginal: Contribution
    conditional: Contribution
    is_clear: bool

    @property
    def feature(self) -> str:
        return self.marginal.feature

    @property
    def change(self) -> float:
        return self.conditional.value - self.marginal.value

    @property
    def direction(self) -> float:
        """The way that the feature pushes the prediction, by the larger of its two values."""
        return math.copysign(1, self.marginal.value + self.conditional.value)

    @property
    def gains(self) -> bool:
        return abs(self.conditional.value) > abs(self.marginal.value)

    def both_values(self, say: Phrasing) -> str:
        return f"{say.contribution(self.marginal.value)} to {say.contribution(self.conditional.value)}"


def shifts(marginal: list[Contribution], conditional: list[Contribution], rounding: float) -> list[Shift]:
    """One for each player, the largest change first."""
    floor = max(MATERIAL * max(abs(part.value) for part in [*marginal, *conditional]), rounding)
    by_feature = {part.feature: part for part in marginal}
    paired = []
    for after in conditional:
        before = by_feature[after.feature]
        noise = CLEAR_ERRORS * math.hypot(before.error, after.error)
        paired.append(Shift(before, after, abs(after.value - before.value) > max(noise, floor)))
    return sorted(paired, key=lambda shift: -abs(shift.change))


def describe(clear: list[Shift], say: Phrasing) -> str:
    """A clause on one or more clear shifts. Credit passes only between features that push the same way."""
    alike = [shift for shift in clear if shift.direction == clear[0].direction]
    losers = [shift for shift in alike if not shift.gains][:_NAMED]
    gainers = [shift for shift in alike if shift.gains][:_NAMED]
    if losers and gainers:
        named = losers + gainers
        clause = f"credit moves from {_with_values(losers, say)} to {_with_values(gainers, say)}"
    else:
        named = clear[: _NAMED + 1]
        clause = listing(f"{say.feature(shift.feature)} goes from {shift.both_values(say)}" for shift in named)
    others = [shift.feature for shift in clear if shift not in named]
    if others:
        clause += f"; {say.features(others, 3)} also {'changes' if len(others) == 1 else 'change'}"
    return clause


def _with_values(named: list[Shift], say: Phrasing) -> str:
    return listing(f"{say.feature(shift.feature)} ({shift.both_values(say)})" for shift in named)
