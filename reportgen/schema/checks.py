"""The entries under `checks`, and the measurements that only checks read."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from reportgen.schema.base import Estimate, Exact, FeatureValue, Prediction, Quoted, Record
from reportgen.schema.fields import AnyCase, CheckSpec, ComparisonSpec, Names, Segmented, Text
from reportgen.schema.gaps import CompareDisparity, CompareDrift, Grouped
from reportgen.schema.no_worse import CheckNoWorse
from reportgen.schema.performance import CompareChallenger, CompareOnEverySample, ComparePerformance
from reportgen.stats.metrics import MetricName

Rows = Annotated[Literal["instances", "all"], AnyCase]


class CheckSwaps(CheckSpec):
    """Few of the first model's decisions change under another."""

    check: Literal["swaps"]
    max: Annotated[float, Field(ge=0, le=1)]
    """The largest share, from 0 to 1."""
    sample: Text | None = None
    """By default it must hold on each."""

    def comparisons(self) -> list[ComparisonSpec]:
        return [CompareChallenger(compare="challenger", models=self.models, sample=self.sample)]


class CheckDisparity(Grouped, CheckSpec):
    """No group gets too few favourable outcomes."""

    check: Literal["disparity"]
    min: Annotated[float, Field(gt=0, le=1)]
    """The least ratio of its rate to that of `against`, which is itself held to the best group's."""

    def comparisons(self) -> list[ComparisonSpec]:
        return [CompareDisparity(compare="disparity", **self.model_dump(exclude={"check", "min"}, exclude_unset=True))]


def on_each_sample(check: CheckSpec, names: Iterable[str | None]) -> dict[str | None, CheckSpec]:
    """The check for each of these samples, where None is the data, if it is one on decisions and names no sample."""
    if not isinstance(check, CheckDisparity | CheckSwaps) or check.sample:
        return {None: check}
    return {name: check.model_copy(update={"sample": name}) for name in names}


class CheckDrift(Segmented, CheckSpec):
    """The predictions have not shifted."""

    check: Literal["drift"]
    from_: Text = Field(alias="from")
    """The earlier sample."""
    to: Text
    """The later one."""
    max: Annotated[float, Field(gt=0)]
    """The largest PSI."""
    features: Names | None = None
    """Features to hold to it too."""

    def comparisons(self) -> list[ComparisonSpec]:
        keys = self.model_dump(exclude={"check", "max"}, by_alias=True, exclude_unset=True)
        return [CompareDrift(compare="drift", **keys)]


class CheckMonotone(CheckSpec):
    """The prediction moves only one way along a feature."""

    check: Literal["monotone"]
    feature: Text
    """Anything with an order."""
    direction: Annotated[Literal["increasing", "decreasing"], AnyCase]
    """`increasing` or `decreasing`."""
    tolerance: Annotated[float, Field(ge=0)] = 0.0
    """The wrong move to allow, on the explained scale."""


class CheckPerformance(Segmented, CheckSpec):
    """A metric lies within limits."""

    check: Literal["performance"]
    metric: Annotated[MetricName, AnyCase]
    """Such as `auc` or `rmse`."""
    min: float | None = None
    """The lowest value that passes."""
    max: float | None = None
    """The highest value that passes."""
    sample: Text | None = None
    """By default every sample, or else all rows."""

    @model_validator(mode="after")
    def _has_limits(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass")
        return self

    def comparisons(self) -> list[ComparisonSpec]:
        keys = self.model_dump(include={"models", *Segmented.model_fields}, exclude_unset=True, exclude_none=True)
        return [_performance_on(self.sample, **keys)]


class CheckGrades(CheckSpec):
    """No grade fares clearly worse than predicted."""

    check: Literal["grades"]
    sample: Text | None = None
    """By default every sample, or else all rows."""

    def comparisons(self) -> list[ComparisonSpec]:
        return [_performance_on(self.sample, models=self.models)]


def _performance_on(sample: str | None, **keys: Any) -> ComparePerformance:
    if sample is None:
        return CompareOnEverySample(compare="performance", **keys)
    return ComparePerformance(compare="performance", samples=[sample], **keys)


class CheckUnused(CheckSpec):
    """No model reads these columns."""

    # Its columns are no bookkeeping columns: the check would then hide them from the model, and could not fail.
    check: Literal["unused"]
    features: Names
    """Any columns of the data."""


class CheckAgreement(CheckSpec):
    """Every model predicts nearly as the first does."""

    check: Literal["agreement"]
    max: Annotated[float, Field(ge=0)]
    """The largest difference, on the prediction scale."""
    rows: Rows | None = None
    """`all`, the default, or `instances`."""


class CheckBaseline(CheckSpec):
    """`diff` finds no difference from an approved report."""

    check: Literal["baseline"]
    path: Text
    """That report."""
    tolerance: Annotated[float, Field(ge=0)] = 0.0
    """Changes up to this size pass."""

    def reports(self) -> list[str]:
        return [self.path]


class CheckCaveats(CheckSpec):
    """Certain caveats are not raised. It is not run if one could not be looked for."""

    check: Literal["caveats"]
    forbid: Names | None = None
    """Codes that fail it, answered or not."""
    severity: Annotated[Literal["warning", "serious"], AnyCase] | None = None
    """An unanswered finding fails it from this level: `warning` or `serious`."""

    @model_validator(mode="after")
    def _forbids_something(self) -> Self:
        if not self._given("forbid", "severity"):
            raise ValueError("give forbid, severity or both")
        return self


class CheckContribution(CheckSpec):
    """No row's contribution, nor an instance's interval, passes a size."""

    check: Literal["contribution"]
    feature: Text
    """A feature or a group."""
    max: Annotated[float, Field(ge=0)]
    """On the explained scale."""
    rows: Rows | None = None
    """`all` lifts the limit on time, and `instances` judges no other row."""


class CheckNotAReason(CheckSpec):
    """No listed feature is a principal reason for any row, or tied with one."""

    check: Literal["not-a-reason"]
    features: Names
    """Features or groups."""
    rows: Rows | None = None
    """`all` or `instances`, as for `contribution`."""


_OfFeatures = CheckMonotone | CheckContribution | CheckNotAReason | CheckUnused
_OfModels = CheckAgreement | CheckPerformance | CheckGrades | CheckSwaps | CheckNoWorse
AnyCheck = _OfFeatures | CheckDisparity | CheckDrift | _OfModels | CheckCaveats | CheckBaseline


class RowCheck(Record):
    further_rows: int = 0
    """Rows of samples in further files that are to be judged too, since no row of the data is like them."""
    model: str


class WorstRow(Record):
    row: int
    id: str | None
    value: Prediction
    """The feature's contribution, or the gap between two models."""
    half_width: Prediction
    """Of its 95% interval."""
    in_sample: str | None = None
    """The further sample in whose file the row lies."""


class SizeCount(Record):
    feature: str
    max: Exact
    over: int
    """Rows whose contribution is larger in size than `max`."""
    uncertain: int
    """Rows whose interval holds the limit, on either side of which their value may lie."""
    worst: WorstRow


class ReasonCount(Record):
    feature: str
    reason: int
    """Rows with an adverse outcome for which it is a principal reason, or exactly equal to the last one."""
    uncertain: int
    """Rows with an adverse outcome whose intervals leave open whether it is one."""
    worst: WorstRow | None
    """Of the rows for which it is a reason, the one that it pushes hardest."""


class EveryRow(RowCheck):
    rows: int
    adverse_rows: int
    estimated: bool
    sizes: list[SizeCount]
    reasons: list[ReasonCount]
    refused_rows: int = 0
    """Rows for which the model gives no prediction. They are not among `rows`, nor are any that cost too much."""
    rough_background: int | None = None
    """The reference rows used, where the report's own would have cost too much."""


class Agreement(RowCheck):
    """How far a model's predictions lie from the first model's, on the prediction scale."""

    max: Exact
    rows: int
    """Those for which both give a prediction."""
    over: int
    worst: WorstRow | None


class Violation(Record):
    size: Prediction
    instance: str | None
    row: int | None
    values: tuple[FeatureValue, FeatureValue]
    predictions: tuple[Prediction, Prediction]
    id: str | None = None
    in_sample: str | None = None
    """The further sample in whose file the row lies."""
    plausible: bool | None = None
    """Whether both values are plausible for the row. It is false only if no violation's are."""
    curve: list[tuple[FeatureValue, Quoted]] = []
    """The mean profile of the five rows that break the rule most, where it breaks the rule too."""

    @property
    def weight(self) -> tuple[bool, float]:
        """For choosing the worst: a plausible one first, and then the largest."""
        return self.plausible is not False, self.size


class Monotonicity(RowCheck):
    feature: str
    direction: Literal["increasing", "decreasing"]
    tolerance: Exact = 0.0
    rows: int
    """Those tried, with the instances."""
    points: int
    violating_rows: int
    worst: Violation | None
    unsampled_rows: int = 0
    """Rows of the data that were left out to save time."""
    refused_rows: int = 0
    """Rows of the data for which the model gives no prediction."""
    fine_rows: int = 0
    fine_points: int = 0
    """Some of the rows were also tried at this many values."""


class ProxyHint(Record):
    """The two groups of the column that the model's other features tell apart best, on held-out rows."""

    group: str
    against: str
    auc: Estimate
    features: list[str]
    """Those that tell them apart by themselves, the best first."""


class ColumnUse(Record):
    model: str
    column: str
    label: str
    use: Literal["input", "derived", "changes", "not given", "no change", "random", "constant"]
    """The first three read it: as an input, through a derived column, or as a trial showed. The next two do not.
    The last two could not be tried, since the function is random or the column holds one value."""
    through: list[str] = []
    """The derived columns that carry it to the model."""
    rows_tried: int = 0
    """Rows on which a function was tried with other values: those of the data that it takes, and other instances."""
    values_tried: tuple[int, int] = (0, 0)
    """How many values each of them was given, and how many the column has."""
    proxies: ProxyHint | None = None
