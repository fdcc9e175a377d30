"""The records of a gap between two sets of rows, and when a gap is a finding."""

import math

from reportgen.results.base import Prediction, Record, Unitless
from reportgen.results.comparison import Comparison
from reportgen.results.estimates import Estimate, PredictionEstimate
from reportgen.results.report import Results

LEAST_ROWS = 30  # fewer get no figures, which would be mostly chance and could single people out

_FALSE_ALARMS = 0.05  # the share of reports that may have a finding where nothing differs
_LARGE_RATE_GAP = 0.05
_LEAST_RATE_GAP = 0.01
_LARGE_RATE_RATIO = 0.8
_LARGE_MEAN_GAP = 0.2  # in standard deviations of the predictions
_LARGE_FACTOR = 1.1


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

    def mean_stands_out(self, level: float) -> bool:
        size = abs(self.gap.value)
        is_large = size >= _LARGE_MEAN_GAP * self.spread or (self.in_logs and size >= math.log(_LARGE_FACTOR))
        return self.gap_p_value < level and is_large

    def rate_stands_out(self, base_rate: float | None, level: float) -> bool:
        """`base_rate` is the adverse rate of the set that it is compared with."""
        if self.adverse_gap is None or self.adverse_p_value is None or base_rate is None:
            return False
        size = abs(self.adverse_gap.value)
        lower, higher = sorted([base_rate, base_rate + self.adverse_gap.value])
        is_lopsided = lower < _LARGE_RATE_RATIO * higher or 1 - higher < _LARGE_RATE_RATIO * (1 - lower)
        is_large = size >= _LARGE_RATE_GAP or (size >= _LEAST_RATE_GAP and is_lopsided)
        return self.adverse_p_value < level and is_large


class Proxy(Estimate):
    """The AUC of one feature alone."""

    feature: str


class Proxies(Record):
    """How well a model's features tell a group from the one that it is compared with, on held-out rows."""

    auc: Estimate
    """Of all the features together."""
    features: list[Proxy]
    """Those that tell the groups apart by themselves, the best first."""


class TestedComparison(Comparison):
    """A comparison whose findings rest on tests of significance."""

    model: str

    def test_count(self) -> int:
        raise NotImplementedError


def significance_level(results: Results) -> float:
    """The p-value under which a test counts: Bonferroni's, over every such test in the report."""
    tests = sum(result.test_count() for result in results.comparisons if isinstance(result, TestedComparison))
    return _FALSE_ALARMS / max(tests, 1)
