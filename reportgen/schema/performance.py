"""The entries and results of the comparisons of performance and of a challenger."""

from typing import Any, Literal

from reportgen.schema.base import Comparison, Estimate, Prediction, PredictionEstimate, Record, Unitless, Wording
from reportgen.schema.fields import ComparisonSpec, Names, Text
from reportgen.stats.metrics import ErrorName, UnitlessName

LEAST_GROUP = 30  # rows. A mean over fewer says little, and could single people out.

# With a decision: the rows that the challenger turns adverse or favourable, and those on which the models agree.
# Without one: the rows on which its prediction lies furthest above the first model's, and furthest below.
GroupName = Literal["to_adverse", "from_adverse", "both_adverse", "neither_adverse", "higher", "lower"]


class ComparePerformance(ComparisonSpec):
    compare: Literal["performance"]
    samples: Names | None = None
    """Entries of `samples`, the earliest first; by default all rows. A `fit`'s training rows are left out."""


class CompareOnEverySample(ComparePerformance):
    """What a check without `sample` needs."""


class UnitlessMetric(Estimate):
    model: str
    sample: str | None
    """Null where the spec names no samples."""
    metric: UnitlessName


class ErrorMetric(PredictionEstimate):
    model: str
    sample: str | None
    metric: ErrorName


Metric = UnitlessMetric | ErrorMetric


class Band(Record):
    rows: int
    share: Unitless
    """Of the weight."""
    predicted: Prediction
    actual: PredictionEstimate
    """For a model of a quantile or an expectile: `predicted`, plus that quantile or expectile of the errors."""
    lift: Unitless | None
    """Its actual mean over that of all the rows, where the target is never negative."""
    miscalibrated: bool
    """Whether actual and predicted differ by enough to matter, and beyond chance given how many were tested."""


class Confusion(Record):
    actual: list[Wording]
    predicted: list[str]
    rows: list[list[int]]
    """Actual × predicted."""
    shares: list[list[Unitless]]
    """Of the weight."""


class Measurement(Record):
    """One model on one sample."""

    model: str
    sample: str | None
    rows: int
    without_target: int
    """Rows of the sample that were left out, as nothing is recorded for them."""
    without_score: int = 0
    """Rows with a target that are left out since the column of scores is empty."""
    trained_rows: int | None
    """How many of its rows the model was trained on; null where that is unknown."""
    left_out: int = 0
    """Further rows of the sample, which are left out because the model was trained on them."""
    overall: Band
    bands: list[Band]
    """From the lowest predictions to the highest."""
    confusion: Confusion | None


class DoubleLiftBand(Record):
    rows: int
    share: Unitless
    predicted: Prediction
    against: Prediction
    actual: PredictionEstimate


class Contrast(Record):
    """One model less the first, on the rows that both were measured on."""

    model: str
    against: str
    sample: str | None
    rows: int
    metrics: list[Metric]
    double_lift: list[DoubleLiftBand]
    """For rates: bands of rows by the ratio of the two predictions, rising."""


class SampleChange(UnitlessMetric):
    """A metric on a later sample less that on the first."""

    against: str
    dropped: bool
    """Whether it fell by enough to matter, and beyond chance given how many were tested."""


class Measurements(Record):
    metrics: list[Metric]
    measurements: list[Measurement]
    contrasts: list[Contrast]
    sample_changes: list[SampleChange]


class PerformanceResult(Measurements, Comparison):
    compare: Literal["performance"] = "performance"
    samples: list[str | None]
    every_sample: bool = False
    """Whether those are all the samples of the spec, or all the rows of a spec without any."""

    def metrics_of(self, model: str, sample: str | None) -> dict[str, Metric]:
        return {metric.metric: metric for metric in self.metrics if (metric.model, metric.sample) == (model, sample)}

    def measurement(self, model: str, sample: str | None) -> Measurement:
        return next(entry for entry in self.measurements if (entry.model, entry.sample) == (model, sample))

    def identity(self) -> tuple[Any, ...]:
        return self.compare, self.output, self.samples[-1]

    def is_comparable(self, models: list[str]) -> bool:
        return not set(self.models).isdisjoint(models)


class CompareChallenger(ComparisonSpec):
    compare: Literal["challenger"]
    sample: Text | None = None
    """An entry of `samples`; by default all rows."""


class Swaps(Record):
    to_adverse: int
    from_adverse: int
    share: Estimate
    """Both together, as a share of the weight."""


class Sizes(Record):
    """Of the differences between the two predictions, on the explained scale."""

    mean: PredictionEstimate
    median_absolute: Prediction
    high_absolute: Prediction
    """The size that 95% of the weight stays within."""


class ActualOutcome(Record):
    """What happened to those rows of a group that can be judged. All is on the prediction scale."""

    rows: int
    actual: PredictionEstimate
    first: Prediction
    challenger: Prediction
    borne_out: str | None
    """The model on whose side the whole interval lies: of the cutoff, or else of the midpoint of the two means."""


class ChallengerGroup(Record):
    name: GroupName
    rows: int
    share: Unitless
    outcome: ActualOutcome | None
    """Null without a target, or with under 30 rows to judge."""


class Departures(Record):
    rows: int
    swaps: Swaps | None
    sizes: Sizes | None
    """Null for two models on different scales."""
    groups: list[ChallengerGroup]
    swap_advantage: PredictionEstimate | None
    """The actual mean of the rows turned adverse, less that of the rows turned favourable."""


class FeatureDifference(PredictionEstimate):
    feature: str


class Drivers(Record):
    """Why the models differ on one group, on the explained scale."""

    group: GroupName
    rows: int
    """Those explained, which are drawn at random from a large group."""
    exact: bool
    """Whether every row of the group was explained exactly, so that no seed changes the values."""
    contributions: list[FeatureDifference]
    """The mean difference between the two models' contributions."""
    baselines: PredictionEstimate
    """The difference between their baselines. It has an interval where each row drew its own reference rows."""
    total: Prediction
    """The mean difference between their predictions for those rows."""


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

    def group(self, name: GroupName) -> ChallengerGroup:
        return next(group for group in self.groups if group.name == name)

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.sample, self.swaps is None


PerformanceEntry = ComparePerformance | CompareChallenger
PerformanceComparison = PerformanceResult | ChallengerResult
