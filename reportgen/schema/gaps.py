"""The entries and results of the comparisons of two sets of rows: disparity and drift."""

from collections.abc import Collection, Iterable
from typing import Any, Literal

from pydantic import ConfigDict, Field

from reportgen.schema.base import Comparison, Estimate, FeatureValue, Prediction, PredictionEstimate, Record, Unitless
from reportgen.schema.fields import Columns, ComparisonSpec, Period, Segmented, Text

LEAST_ROWS = 30  # fewer get no figures, which would be mostly chance and could single people out

LARGE_PSI = 0.1
_TESTS_OF_THE_PREDICTION = 3  # its PSI, its mean and the adverse rate


class GapPart(PredictionEstimate):
    """One player's part of a gap. The interval treats both sets of rows as samples."""

    feature: str


class GapSplit(Record):
    contributions: list[GapPart] = []
    """On the explained scale."""
    residual: Prediction = 0.0
    """The gap less the sum of the contributions, where those come from a sample of the rows."""
    exact: bool = False
    """Whether the contributions come from every pair of rows, with no random draw."""

    def ranked(self) -> list[GapPart]:
        return sorted(self.contributions, key=lambda part: -abs(part.value))


class Outcomes(Record):
    """What a model does with one set of rows. Under 30 rows there is only the count."""

    rows: int
    mean: Prediction | None = None
    """On the prediction scale."""
    explained_mean: Prediction | None = None
    """On the explained scale."""
    mean_interval: PredictionEstimate | None = None
    adverse_rate: Unitless | None = None
    adverse_interval: Estimate | None = None


class GapTests(Record):
    """How a set of rows differs from the one that it is compared with."""

    gap: PredictionEstimate
    """In the mean prediction, on the explained scale."""
    gap_p_value: Unitless
    spread: Prediction
    """The standard deviation of the predictions within the two sets, on the explained scale."""
    in_logs: bool = False
    """Whether the explained scale is the log scale."""
    adverse_gap: Estimate | None = None
    """In the rate of adverse outcomes."""
    adverse_p_value: Unitless | None = None


class Proxy(Estimate):
    """The AUC of one feature alone."""

    feature: str


class Proxies(Record):
    """How well a model's features tell a group from the one that it is compared with, on held-out rows."""

    auc: Estimate
    """Of all the features together."""
    features: list[Proxy]
    """Those that tell the groups apart by themselves, the best first."""


def split_fields(entry: Segmented) -> dict[str, Any]:
    """What settles an entry's groups, as a result stores it."""
    by = entry.by[0] if entry.by and len(entry.by) == 1 else entry.by
    cuts = entry.cuts_of(by) if isinstance(by, str) else entry.cuts
    return {"by": by, "bins": entry.bins, "bins_given": entry.bins_given, "cuts": cuts, "period": entry.period}


class TestedComparison(Comparison):
    """A comparison whose findings rest on tests of significance."""

    model: str
    by: str | list[str] | None = None
    """The column that splits the rows, or a list of several."""
    by_label: str = ""
    bins: int = 3
    bins_given: bool = False
    """Whether the spec asked for `bins`, which then apply to codes too."""
    cuts: list[str] | dict[str, list[str]] | None = None
    period: Period | None = None

    @property
    def by_columns(self) -> list[str]:
        return [self.by] if isinstance(self.by, str) else self.by or []

    def splits_like(self, entry: Segmented) -> bool:
        return all(getattr(self, name) == value for name, value in split_fields(entry).items())

    def test_count(self) -> int:
        raise NotImplementedError

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), *self.by_columns, self.bins, str(self.cuts or ""), self.period


class Grouped(Segmented):
    """The keys that the comparison and the check of disparity share."""

    by: Columns
    """The columns that make the groups."""
    against: Text | None = None
    """The group to compare with, as the report prints it."""
    sample: Text | None = None
    """By default all rows; a check must then hold on each sample."""

    def bookkeeping_columns(self) -> list[str]:
        return self.by

    def grouping(self) -> tuple[object, ...]:
        return self.sample, split_fields(self)


class CompareDisparity(Grouped, ComparisonSpec):
    """Gaps between groups."""

    compare: Literal["disparity"]


class Errors(Record):
    """On a group's rows that have a target."""

    rows: int
    observed: PredictionEstimate
    """The target's mean: the share of the explained class, or with an exposure the rate."""
    predicted: Prediction
    mean_absolute_error: Prediction | None = None
    """For a target that is neither a class nor a total over an exposure."""
    false_adverse_rate: Estimate | None = None
    """The share with the adverse outcome, among the rows whose target was the favourable one."""
    false_favourable_rate: Estimate | None = None
    """The share with the favourable outcome, among the rows whose target was the adverse one."""


class Group(GapSplit, Outcomes):
    group: str
    ratio: Estimate | None = None
    """Its rate of favourable outcomes over that of `against`; null if that is 0.

    A group of under 30 rows has one only if it fails a check.
    """
    gap: Prediction | None = None
    """Its mean prediction less that of `against`, on the explained scale."""
    tests: GapTests | None = None
    errors: Errors | None = None
    proxies: Proxies | None = None

    @property
    def least_gap(self) -> float:
        """How far the interval of its gap stays from 0: that in the adverse rate, or without a decision the mean."""
        if self.tests is None:
            return 0.0
        gap = self.tests.adverse_gap or self.tests.gap
        return max(gap.low, -gap.high)


class DisparityResult(TestedComparison):
    compare: Literal["disparity"] = "disparity"
    by_unit: str | None = None
    sample: str | None = None
    against: str
    against_best: bool = False
    """Whether `against` was chosen because it fares best."""
    largest: str
    """The group with the most rows."""
    groups: list[Group]
    features: list[str] = []
    """Players that the waterfalls show, however small."""

    @property
    def base(self) -> Group:
        return next(group for group in self.groups if group.group == self.against)

    def compared(self) -> list[Group]:
        """The groups that have a gap, the clearest first."""
        return sorted((group for group in self.groups if group.tests), key=lambda group: -group.least_gap)

    def too_small(self) -> list[Group]:
        return [group for group in self.groups if group.mean is None]

    def test_count(self) -> int:
        others = len(self.compared())
        # To compare with the best group is to pick from all the pairs.
        return others * (others + 1) // 2 if self.against == best_group(self.groups) else others

    def identity(self) -> tuple[Any, ...]:
        against = None if self.against_best or self.against == self.largest else self.against
        return *super().identity(), self.sample, against


def best_group(groups: Iterable[Group]) -> str | None:
    """Among those large enough to have a rate, the one with the fewest adverse outcomes; of equals, the largest."""
    rated = [group for group in groups if group.adverse_rate is not None]
    return min(rated, key=lambda group: (round(group.adverse_rate or 0, 12), -group.rows)).group if rated else None


def find_group(text: str, groups: Collection[str]) -> str | None:
    """The group that a spec's text means: exactly, or else in any letter case."""

    def folded(name: str) -> str:
        return name.strip().casefold().replace("−", "-")

    matching = [text] if text in groups else [group for group in groups if folded(group) == folded(text)]
    return matching[0] if len(matching) == 1 else None


class CompareDrift(Segmented, ComparisonSpec):
    """Shifts between two samples."""

    compare: Literal["drift"]
    from_: Text = Field(alias="from")
    """The earlier sample."""
    to: Text
    """The later one."""


class Histograms(Record):
    """The shares of both samples in equal bins from `start` to `end`, or at `levels` and then at all others."""

    start: FeatureValue = None
    end: FeatureValue = None
    levels: list[str] | None = None
    earlier: list[Unitless]
    later: list[Unitless]
    missing: tuple[Unitless, Unitless]
    """The shares without a value, earlier and later."""
    special: dict[str, tuple[Unitless, Unitless]] = {}
    """Likewise at each special code, by its label."""


class Stability(Estimate):
    """A population stability index (PSI)."""

    critical: Unitless
    """Which it passes one time in twenty when nothing has shifted."""
    p_value: Unitless
    measurable: bool = True
    """False for a category whose rows are mostly at levels too rare for a bin, unless it clearly shifted."""
    histograms: Histograms | None = None
    """Only for whole samples."""

    def has_moved(self, level: float) -> bool:
        return self.p_value < level and self.value >= LARGE_PSI


class FeatureStability(Stability):
    feature: str
    segment: str | None = None
    """Null for the whole of `to`."""


class DriftSegment(Outcomes):
    """A period or another part of `to`. It has figures if it has 30 rows, and so has what it is compared with."""

    segment: str
    earlier_rows: int
    """Those of `from` that it is compared with."""
    prediction_psi: Stability | None = None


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
    """Each feature's for the whole of `to`, and then those of the segments."""
    segments: list[DriftSegment] = []
    like_for_like: bool = False
    """Whether a segment is compared with the same segment of `from`, and not with all of it."""
    features: list[str] = []
    """Players that the table shows, however small."""

    @property
    def whole_psi(self) -> list[FeatureStability]:
        return [psi for psi in self.psi if psi.segment is None]

    @property
    def is_timeline(self) -> bool:
        return self.period is not None and len(self.by_columns) == 1

    def segment_psi(self) -> dict[str | None, dict[str, Stability]]:
        """By feature, where None is the prediction, and then by segment."""
        of_prediction = {part.segment: part.prediction_psi for part in self.segments if part.prediction_psi}
        table: dict[str | None, dict[str, Stability]] = {None: of_prediction}
        for psi in self.psi:
            if psi.segment is not None:
                table.setdefault(psi.feature, {})[psi.segment] = psi
        return table

    def test_count(self) -> int:
        """Those of the segments allow for their own number."""
        return _TESTS_OF_THE_PREDICTION + len(self.whole_psi)

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.from_, self.to


GapEntry = CompareDisparity | CompareDrift
GapComparison = DisparityResult | DriftResult
