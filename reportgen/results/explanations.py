"""Shapley values, and the references that they are measured against."""

from typing import Literal

from reportgen.results.base import Prediction, Record, Wording

DEFAULT_REFERENCE = "default"


class Reference(Record):
    rows: int
    background: list[int]
    """The rows used, as positions in the file that they come from."""
    description: Wording
    path: str | None = None
    instance: str | None = None
    """Set where the reference is another instance."""
    whole_for: list[str] = []
    """Models that were explained against every row, though `background` lists only a sample."""

    def rows_used(self, model: str) -> int:
        return self.rows if model in self.whole_for else len(self.background)


class Contribution(Record):
    feature: str
    value: Prediction
    low: Prediction
    high: Prediction
    """With `low`, a 95% interval for the value against the whole reference."""
    error: Prediction = 0.0
    """The standard error against the whole reference."""
    ordering_error: Prediction = 0.0
    """The standard error given the background rows."""

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2

    @property
    def reach(self) -> float:
        """The released name of `half_width`, which users' programs and templates may use."""
        return self.half_width


class _Explained(Record):
    model: str
    instance: str
    output: str
    reference: str


class Computation(Record):
    """How an explanation was computed, for all of the model's outputs."""

    method: Literal["exact", "permutation", "monte-carlo"]
    route: Wording
    effort: Wording
    exact: bool
    """True only for an exact engine over the whole reference."""
    model_rows: int
    clipped: bool


class Attribution(Record):
    """One output's Shapley values."""

    prediction: Prediction
    """On the explained scale."""
    response: Prediction
    """On the prediction scale."""
    baseline: Prediction
    baseline_error: Prediction
    """The standard error of the baseline, as an estimate of the whole reference's mean prediction."""
    residual: Prediction
    """The prediction, less the baseline and all contributions."""
    contributions: list[Contribution]
    ties: list[tuple[str, str]]
    """Pairs of leading contributions whose sizes cannot be told apart."""
    fragile: list[str]
    """Contributions that a few sampled rows carry, so that their intervals may be too narrow."""


# The fields of the last base come first.
class Explanation(Attribution, Computation, _Explained):
    mean_response: Prediction | None = None
    """On the log scale, whose base is a geometric mean: the ordinary mean prediction over the background."""
    mean_response_error: Prediction = 0.0
    decision: str | None = None
    reasons: list[str] = []
    reference_dependent: list[str] = []
    """Reasons that are not reasons against another named reference."""

    def ranked(self) -> list[Contribution]:
        return by_size(self.contributions)

    def leading(self, count: int = 4) -> list[str]:
        return [part.feature for part in self.ranked()[:count] if part.value]

    def part(self, feature: str) -> Contribution:
        return next(part for part in self.contributions if part.feature == feature)

    def tied(self, first: str, second: str) -> bool:
        return (first, second) in self.ties or (second, first) in self.ties


def by_size(contributions: list[Contribution]) -> list[Contribution]:
    return sorted(contributions, key=lambda contribution: -abs(contribution.value))
