"""What the results record of an instance: its explanations, profiles, flips and counterfactuals."""

from typing import Literal

from reportgen.schema.base import FeatureValue, Prediction, Record, Unitless, Wording

DEFAULT_REFERENCE = "default"
LEADING = 3  # contributions that stand in for the reasons where there is no decision

Extent = Literal["or more", "or less", "any", "between"]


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


class _OfInstance(Record):
    model: str
    instance: str


class _Explained(_OfInstance):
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
    grade: str | None = None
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

    def displaces(self, feature: str, leaders: list[str]) -> bool:
        """Whether the feature is not among these leaders of its own, and not tied for the last place either."""
        if feature in leaders or not leaders:
            return feature not in leaders
        same_side = self.part(feature).value * self.part(leaders[-1]).value > 0
        return not (same_side and self.tied(feature, leaders[-1]))

    def dropped_in(self, other: "Explanation") -> list[str]:
        """The reasons, or else the leading features, that do not hold against the other's reference."""
        if self.decision:
            return [reason for reason in self.reasons if other.displaces(reason, other.reasons)]
        leaders, dropped = other.leading(LEADING), []
        for name in self.leading(LEADING):
            still_leads = name in leaders or (leaders and other.tied(name, leaders[-1]))
            if not still_leads or self.part(name).value * other.part(name).value < 0:
                dropped.append(name)
        return dropped


def by_size(contributions: list[Contribution]) -> list[Contribution]:
    return sorted(contributions, key=lambda contribution: -abs(contribution.value))


class Line(Record):
    model: str
    instance: str | None
    output: str
    feature: str
    grid: list[FeatureValue]
    """Ascending, or every level; a missing point comes last."""
    predictions: list[Prediction]
    plausible: list[bool | None]
    """Null where the data are too few to judge."""
    own: int | None
    """The position of the instance's own value in the grid."""
    gaps: list[int] = []
    """The positions of the points before which `profiles.range` left some out, so that no line leads to them."""


class Profile(Line):
    instance: str
    own: int
    sensitivity: Prediction
    """The mean distance from the prediction, weighted by where the data lie."""
    implausible_share: Unitless
    """The share of data rows whose value would be implausible for this instance."""
    implausible_swing: Prediction
    """How far the implausible points reach beyond the predictions at the plausible ones."""
    plausible_range: tuple[FeatureValue, FeatureValue] | None
    """The plausible values' ends, where a quarter or more of the data lie outside them."""

    @property
    def strays(self) -> bool:
        """Whether the other features rule out much more than the rare values at the column's ends."""
        return self.implausible_share >= 0.25


class Curve(Line):
    label: str
    low: list[Prediction] | None = None
    high: list[Prediction] | None = None
    """With `low`, a 95% interval for a mean over sampled rows."""
    rows: int | None = None
    """How many rows a mean stands for."""
    members: list[list[Prediction]] = []
    """Each is the mean curve of a small set of sampled rows whose curves are alike."""
    members_plausible: list[list[bool | None]] = []
    """For at least half of each set."""
    member_rows: int = 1
    """The fewest rows in a set."""


class OtherFlip(Record):
    """A further stretch that changes the decision, as in `Flip`. A level is both of its ends."""

    low: FeatureValue
    high: FeatureValue
    extent: Extent | None = None


class Flip(_OfInstance):
    feature: str
    value: FeatureValue
    """The nearest plausible value that changes the decision, a lasting change first; null where none was found."""
    prediction: Prediction | None
    """At `value`, on the prediction scale."""
    judged: bool
    only_implausible: bool
    """The decision does change, but at no plausible value."""
    direction: Literal["up", "down"] | None = None
    """From the instance's value; null for a level, and where the instance has no value."""
    low: FeatureValue = None
    high: FeatureValue = None
    """With `low`, the plausible stretch over which the change holds, rounded inwards; null for a level."""
    extent: Extent | None = None
    """On which sides of the stretch the change also held at every value searched, plausible or not."""
    elsewhere: bool = False
    """Plausible values outside the stretch change the decision too."""
    others: list[OtherFlip] = []
    """The other plausible stretches that do, ascending, or the other levels, the commonest first."""
    nearer_implausible: bool = False
    """The change sets in nearer to the instance's value than the stretch does, but at implausible values."""


class Counterfactual(_OfInstance):
    changes: dict[str, FeatureValue]
    """By feature: its new value."""
    prediction: Prediction
    """With these changes, on the prediction scale."""
    unjudged: list[str] = []
    """The changed features of which the data have too few rows to tell whether the value is plausible."""
    supporting: list[str] = []
    """The changes that the model does not need, and that only keep the row plausible."""


class CounterfactualSearch(_OfInstance):
    most_changes: int
    features: list[str]
    """Those that could change. Each was tried alone."""
    combined: list[str]
    """Those that were changed together, if no single change would do."""
    exhaustive: bool
    """Every combination of the values on the grids was tried, up to the number of changes found or allowed."""
    model_failed: bool = False
    """The model gave no prediction for some of the changed rows."""
