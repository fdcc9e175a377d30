"""The entries and results of the comparisons of performance and of a challenger."""

from functools import cached_property
from typing import Any, Literal, Self

from reportgen.schema.base import Comparison, Estimate, Exact, Prediction, PredictionEstimate, Record, Unitless, Wording
from reportgen.schema.fields import ComparisonSpec, Names, Period, Segmented, Text
from reportgen.schema.gaps import GapPart
from reportgen.stats.metrics import ErrorName, UnitlessName

LEAST_GROUP = 30  # rows. A mean over fewer says little, and could single people out.

# With a decision: the rows that the challenger turns adverse or favourable, and those on which the models agree.
# Without one: the rows on which its prediction lies furthest above the first model's, and furthest below.
GroupName = Literal["to_adverse", "from_adverse", "both_adverse", "neither_adverse", "higher", "lower"]
Obstacle = Literal["no rows", "few rows", "one class", "one value"]


class ComparePerformance(Segmented, ComparisonSpec):
    """Metrics, calibration and lift."""

    compare: Literal["performance"]
    samples: Names | None = None
    """The earliest first; by default all rows."""


class CompareOnEverySample(ComparePerformance):
    """What a check without `sample` needs."""


class Split(Record):
    """What settles the segments."""

    by: list[str]
    bins: int | None
    """Null unless the spec gives it."""
    cuts: dict[str, list[str]]
    period: Period | None

    @classmethod
    def of(cls, entry: Segmented) -> Self | None:
        if entry.by is None:
            return None
        cuts = {name: own for name in entry.by if (own := entry.cuts_of(name))}
        return cls(by=entry.by, bins=entry.bins if entry.bins_given else None, cuts=cuts, period=entry.period)

    @property
    def is_timeline(self) -> bool:
        return self.period is not None and len(self.by) == 1


class _OnSample(Record):
    model: str
    sample: str | None
    """Null where the spec names no samples."""


class _OnRows(_OnSample):
    segment: str | None = None
    """Null for a whole sample."""
    rows: int | None = None


class UnitlessMetric(_OnRows, Estimate):
    metric: UnitlessName
    joint: Estimate | None = None
    """For a segment: a wider interval, so that those of all the segments hold together 95 times in 100."""


class ErrorMetric(_OnRows, PredictionEstimate):
    metric: ErrorName
    joint: PredictionEstimate | None = None


Metric = UnitlessMetric | ErrorMetric


class Segment(_OnSample):
    segment: str
    rows: int
    """Those on which the model is measured."""
    obstacle: Obstacle | None
    """Why it has no metrics, or with equal outcomes only those that count its errors."""


class GradeTest(_OnSample):
    """One grade of one model on one sample. Under ten rows it has no figures."""

    grade: str
    rows: int
    share: Unitless
    """Of the weight."""
    predicted: Prediction | None = None
    actual: Prediction | None = None
    low: Prediction | None = None
    high: Prediction | None = None
    p_value: Unitless | None = None
    """Small where the outcomes lie on the adverse side of the prediction. Null for a model that predicts no mean."""
    out_of_order_with: str | None = None
    """A grade whose outcomes should lie below this one's, and lie above them."""
    clearly_out_of_order: bool = False


class Cutoff(Record):
    cutoff: Exact
    rows: int
    """With the adverse outcome."""
    share: Unitless
    """The same, of the weight."""
    adverse: PredictionEstimate | None
    """What happened to those rows; null for under 30."""
    favourable: PredictionEstimate | None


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


class Measurement(_OnSample):
    """One model on one sample."""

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
    roc: list[tuple[Unitless, Unitless]] = []
    """False and true positive rates."""
    cutoffs: list[Cutoff] = []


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
    segments: list[Segment] = []
    grades: list[GradeTest] = []


class PerformanceResult(Measurements, Comparison):
    compare: Literal["performance"] = "performance"
    samples: list[str | None]
    every_sample: bool = False
    """Whether those are all the samples of the spec, or all the rows of a spec without any."""
    split: Split | None = None
    checked: list[str] = []
    """The metrics that checks hold to a limit, which the page then shows."""

    @cached_property
    def _metrics_by_place(self) -> dict[tuple[str, str | None, str | None], dict[str, Metric]]:
        places: dict[tuple[str, str | None, str | None], dict[str, Metric]] = {}
        for metric in self.metrics:
            places.setdefault((metric.model, metric.sample, metric.segment), {})[metric.metric] = metric
        return places

    def metrics_of(self, model: str, sample: str | None, segment: str | None = None) -> dict[str, Metric]:
        return self._metrics_by_place.get((model, sample, segment), {})

    def segments_of(self, model: str, sample: str | None) -> list[Segment]:
        return [segment for segment in self.segments if (segment.model, segment.sample) == (model, sample)]

    def in_segments(self, model: str, sample: str | None, name: str) -> list[Metric]:
        """One metric, of each segment that has it."""
        each = (self.metrics_of(model, sample, segment.segment) for segment in self.segments_of(model, sample))
        return [own[name] for own in each if name in own]

    def grades_of(self, model: str, sample: str | None) -> list[GradeTest]:
        return [grade for grade in self.grades if (grade.model, grade.sample) == (model, sample)]

    def measurement(self, model: str, sample: str | None) -> Measurement:
        return next(entry for entry in self.measurements if (entry.model, entry.sample) == (model, sample))

    def identity(self) -> tuple[Any, ...]:
        return self.compare, self.output, self.samples[-1], self.split and self.split.model_dump_json()

    def is_comparable(self, models: list[str]) -> bool:
        return not set(self.models).isdisjoint(models)


class CompareChallenger(ComparisonSpec):
    """What would change under another model."""

    compare: Literal["challenger"]
    sample: Text | None = None
    """By default all rows."""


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
    grade_moves: list[list[int]] = []
    """Rows, by their grade under the first model and then under the challenger, in the order of `grades`."""


class Drivers(Record):
    """Why the models differ on one group, on the explained scale."""

    group: GroupName
    rows: int
    """Those explained, which are drawn at random from a large group."""
    exact: bool
    """Whether every row of the group was explained exactly, so that no seed changes the values."""
    contributions: list[GapPart]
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
