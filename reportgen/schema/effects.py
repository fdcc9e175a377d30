"""The entries and results of the comparisons about features' effects: importance, ALE, pairs and conditional values."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from reportgen.core import limits
from reportgen.schema import base
from reportgen.schema.base import Comparison, Estimate, FeatureValue, Prediction, PredictionEstimate, Record, Unitless
from reportgen.schema.explanations import Contribution
from reportgen.schema.fields import ComparisonSpec
from reportgen.schema.overlays import Charted
from reportgen.schema.records import LinkScale

LEAST_PAIR_ROWS = 20
LEAST_CELL_ROWS = 5
LEAST_REFERENCE = 50

AleObstacle = Literal["too few rows", "constant", "only feature"]
PairsObstacle = Literal["few rows", "one feature", "constant prediction", "unrepeatable", "budget"]
ConditionalObstacle = Literal["few rows", "uneven weights", "one feature", "budget"]
Route = Literal["linear terms", "tree patterns", "every row", "sampled"]


class PopulationResult(Charted):
    compare: Literal["population"] = "population"
    every_row: bool = False
    """Whether the importance is over all rows of the data that have any weight."""
    contributions: Literal["exact", "estimated", "own draws"] = "own draws"
    """Exact against the whole reference; estimated against one background; or against a small draw for each row."""

    def identity(self) -> tuple[Any, ...]:
        """A draw for each row inflates importance by more than its interval allows for."""
        return *super().identity(), self.numbers.get("background") if self.contributions == "own draws" else None


class Importance(Record):
    rows: int
    sizes: list[Contribution]
    """Each player's mean absolute contribution."""


class ComparePopulation(ComparisonSpec):
    """Each feature's importance and mean profile."""

    compare: Literal["population"]
    sample: Annotated[int, Field(ge=10, le=limits.INSTANCES)] | None = None
    """Rows to explain; by default as many as are cheap."""


class Effect(Record):
    predictions: list[Prediction]
    """At each grid point, on the explained scale, and centred so that the mean over the rows is 0."""
    low: list[Prediction]
    high: list[Prediction]
    """With `low`, a 95% interval at each point."""
    size: Prediction
    """The root mean square of the curve, weighted by `shares`."""
    size_half_width: Prediction

    @property
    def half_widths(self) -> list[float]:
        return [(high - low) / 2 for low, high in zip(self.low, self.high, strict=True)]


class AleCurve(Effect):
    feature: str
    grid: list[FeatureValue]
    """The ascending edges of the bins, or the levels in the order in which the steps were taken."""
    ordered: bool
    """False where the levels have no order of their own, and stand by similarity."""
    shares: list[Unitless]
    """Of the rows' weight at each grid point."""
    rows: int
    """How many rows measured it."""
    dependence_rows: int | None = None
    """How many of them the partial dependence is a mean over, where that was recorded."""
    left_out: Unitless
    """The share of the weight with a missing number, a rare level or a value outside the feature's range."""
    dependence: Effect
    """The partial dependence on the same grid, centred likewise."""

    @property
    def predictions_error(self) -> float:
        """A standard error for `diff`. The intervals leave out that the centre is a mean over drawn rows."""
        return math.hypot(2 * max(self.half_widths) / base.ERRORS_IN_INTERVAL, self.size / math.sqrt(self.rows))


class Omission(Record):
    """A feature that has no curve."""

    feature: str
    reason: AleObstacle


class AleResult(Comparison):
    compare: Literal["ale"] = "ale"
    curves: list[AleCurve]
    omissions: list[Omission] = []


class CompareAle(ComparisonSpec):
    """Accumulated local effects, over the mean profiles."""

    compare: Literal["ale"]
    top: Annotated[int, Field(ge=1)] | None = None
    """How many features to draw; by default those named, or four."""
    bins: Annotated[int, Field(ge=1, le=100)] | None = None
    """By default 20, or one for every ten rows."""
    sample: Annotated[int, Field(ge=100, le=100_000)] = 5_000
    """The most rows to use."""


class ComparePairs(ComparisonSpec):
    """The pairs of features that act together."""

    compare: Literal["pairs"]
    scale: Literal["link", "explained"] = "link"
    """The model's link where it is known, or the `explained` scale."""
    budget: Annotated[int, Field(ge=10_000, le=limits.BUDGET)] = 500_000
    """The most rows to predict. Each instance, and the surface, may take a fifth more."""


class Pair(Record):
    features: tuple[str, str]
    """Two players: features, or groups of them."""
    strength: Prediction
    """The standard deviation over the rows of the pair's joint effect less its two separate effects."""
    low: Prediction
    high: Prediction
    """With `low`, a 95% interval for the strength."""
    h2: Unitless | None
    """Friedman's H²: the squared strength over the joint effect's variance. Null if that cannot be told from 0."""
    h2_low: Unitless | None
    h2_high: Unitless | None

    @property
    def estimate(self) -> PredictionEstimate:
        return PredictionEstimate(value=self.strength, low=self.low, high=self.high)


class Interaction(PredictionEstimate):
    """The whole Shapley interaction index of a pair, for an instance against the reference."""

    instance: str
    features: tuple[str, str]


class Bin(Record):
    """Some of a feature's values."""

    kind: Literal["value", "range", "other"]
    value: FeatureValue = None
    """Of the first kind; null is a missing value."""
    above: FeatureValue = None
    up_to: FeatureValue = None
    """With `above`, the ends of a range; null is an open end."""


class PairSurface(Record):
    features: tuple[str, str]
    bins: tuple[list[Bin], list[Bin]]
    cells: list[list[PredictionEstimate | None]]
    """By the first feature's bin, then the second's: the rows' mean interaction. Null where there are too few."""


class MeasuredPairs(Record):
    """The model as a whole."""

    route: Route | None = None
    """All but `sampled` are exact."""
    obstacle: PairsObstacle | None = None
    """Why there are no numbers."""
    share: Estimate | None = None
    """The variance of the prediction less the sum of its single effects, over that of the prediction."""
    pairs: list[Pair] = []
    """The strongest first, and at most 105."""
    screened: bool = False
    """Whether only the pairs among the 15 players that interact most were measured."""
    saturated: bool = False
    """Whether some probability was too near 0 or 1 to be taken back through the link."""
    surface: PairSurface | None = None


class PairsResult(MeasuredPairs, Comparison):
    compare: Literal["pairs"] = "pairs"
    model: str
    scale: LinkScale
    """Of every size here: that of the model's link where it is known, or else the explained one."""
    rows: int
    """Of the data, without those of weight 0."""
    budget: int
    features: list[str] = []
    """The players that the spec limits the pairs to."""
    constant: list[str] = []
    """Players with one value in all those rows, which are in no pair."""
    interactions: list[Interaction] = []
    """For each instance, the largest first, and at most 105."""
    unmeasured: list[str] = []
    """The instances for which the budget did not reach."""

    def pairs_with(self, player: str) -> list[Pair]:
        """The strongest first."""
        return [pair for pair in self.pairs if player in pair.features]

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.scale, tuple(self.features)


class CompareConditional(ComparisonSpec):
    """Conditional Shapley values, beside the marginal ones."""

    compare: Literal["conditional"]
    budget: Annotated[int, Field(ge=100, le=1_000_000)] = 4_000
    """The most trees to grow for one instance and model."""


class ConditionalResult(Comparison):
    compare: Literal["conditional"] = "conditional"
    model: str
    instance: str
    output: str
    rows: int
    """The reference rows that it drew on."""
    obstacle: ConditionalObstacle | None = None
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

    def instance_predictions(self) -> Iterator[tuple[str, str, str, float]]:
        if self.prediction is not None:
            yield self.model, self.instance, self.output, self.prediction

    @property
    def helps(self) -> bool:
        return self.score is not None and self.score.high < 1

    def score_clause(self) -> str:
        assert self.score is not None
        return (
            f"on held-out rows, their squared error is {self.score.value:.2f} times that of marginal values "
            f"(95% interval {self.score.low:.2f} to {self.score.high:.2f})"
        )


EffectEntry = ComparePopulation | CompareAle | ComparePairs | CompareConditional
EffectComparison = PopulationResult | AleResult | PairsResult | ConditionalResult
