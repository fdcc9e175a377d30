"""Statistics of weighted rows, with intervals from each row's influence on them.

A row's influence is how far the statistic moves when the row is left out, to first order. The squares of the
influences add up to the variance that a bootstrap of the rows approaches (Efron, The Jackknife, the Bootstrap and
Other Resampling Plans, 1982, chapter 6). That takes one pass over the rows and no random numbers, and the difference
between two statistics of the same rows is paired by subtracting their influences.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import special

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.stats import intervals
from reportgen.stats.intervals import ALPHA, SampleMean
from reportgen.stats.means import deviation, effective_size

Ends = tuple[float, float]  # of an interval
_MOST_SKEWNESS = 10.0  # so that one wild row does not open the intervals of every band


@dataclass(frozen=True, eq=False)
class Statistic:
    """One that may take any value. Its interval is symmetric."""

    value: float
    influence: Floats  # by row

    @cached_property
    def standard_error(self) -> float:
        return float(np.linalg.norm(self.influence))

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's, 2 v² / var(v) for the variance v. They are few where a few rows make most of it."""
        rows = len(self.influence)
        if not self.standard_error:
            return max(rows - 1, 1)
        variance_of_variance = rows * float(np.var((self.influence / self.standard_error) ** 2))
        return max(2 / max(variance_of_variance, 2 / max(rows - 1, 1)), 1)

    def half_width(self, alpha: float) -> float:
        return float(special.stdtrit(self.degrees_of_freedom, 1 - alpha / 2)) * self.standard_error

    def interval(self, alpha: float = ALPHA) -> Ends:
        return self.value - self.half_width(alpha), self.value + self.half_width(alpha)

    def rules_out(self, value: float, alpha: float) -> bool:
        low, high = self.interval(alpha)
        return not low <= value <= high


@dataclass(frozen=True, eq=False)
class Positive(Statistic):
    """One such as a mean error. Its interval is symmetric in the logarithm."""

    floor: Statistic | None = None  # one that it cannot lie below, however much an outlier widens its interval

    def interval(self, alpha: float = ALPHA) -> Ends:
        if self.value <= 0:
            return self.value, self.value
        factor = math.exp(min(self.half_width(alpha) / self.value, 50))
        floor = self.floor.interval(alpha)[0] if self.floor else 0.0
        return min(max(self.value / factor, floor), self.value), self.value * factor


@dataclass(frozen=True, eq=False)
class Share(Statistic):
    """One such as AUC. It gets Wilson's interval, for the number of equal rows that would be as precise."""

    size: float  # the effective number of rows, for a share of 0 or 1, whose influences say nothing

    def interval(self, alpha: float = ALPHA) -> Ends:
        size = self.size
        if 0 < self.value < 1 and self.standard_error:
            size = self.value * (1 - self.value) * (intervals.z_score(alpha) / self.half_width(alpha)) ** 2
        return intervals.wilson(self.value, size, alpha)[1:]


@dataclass(frozen=True, eq=False)
class Maximum(Share):
    """KS, the widest of many gaps. It tends to come out too high, so its interval is moved down.

    That reaches 0 wherever Smirnov's test allows that there is no gap.
    """

    bias: float

    def interval(self, alpha: float = ALPHA) -> Ends:
        low, high = super().interval(alpha)
        is_chance = 2 * math.exp(-2 * self.size * self.value**2) > alpha
        return 0.0 if is_chance else max(low - self.bias, 0), max(high - self.bias, self.value)


@dataclass(frozen=True, eq=False)
class ShareOfRows(Statistic):
    """A mean of zeros and ones, which has the same interval wherever it is shown."""

    sample: SampleMean

    def interval(self, alpha: float = ALPHA) -> Ends:
        return intervals.rate_interval(self.sample, alpha)[1:]


@dataclass(frozen=True, eq=False)
class Rate(Statistic):
    """A sum of events over a base. It gets the gamma interval of Fay and Feuer (Statistics in Medicine, 1997)."""

    event: float  # what one more event would add, which keeps the interval open where none was seen

    def interval(self, alpha: float = ALPHA) -> Ends:
        def quantile(mean: float, variance: float, level: float) -> float:
            is_fixed = mean <= 0 or variance <= (1e-9 * mean) ** 2
            return mean if is_fixed else float(special.gammaincinv(mean**2 / variance, level)) * variance / mean

        low = quantile(self.value, self.standard_error**2, alpha / 2)
        high = quantile(self.value + self.event, self.standard_error**2 + self.event**2, 1 - alpha / 2)
        return min(low, self.value), max(high, self.value)


@dataclass(frozen=True, eq=False)
class SkewedMean(Statistic):
    """A mean of values with a long tail. Rows that miss the tail give both a low mean and a small error.

    So the interval is longer on that side, by the Cornish-Fisher term of a studentised mean (Hall, The Bootstrap and
    Edgeworth Expansion, 1992, section 2.6).
    """

    skewness: float  # of the mean: that of the values, over the root of their number

    def interval(self, alpha: float = ALPHA) -> Ends:
        low, high = super().interval(alpha)
        extension = self.standard_error * self.skewness * (2 * float(special.ndtri(alpha / 2)) ** 2 + 1) / 6
        return low + min(extension, 0), high + max(extension, 0)


@dataclass(frozen=True, eq=False)
class Quantile(Statistic):
    """It has no influences. Its interval lies between the order statistics that the binomial distribution gives."""

    values: Floats
    weights: Floats
    level: float
    extremes: Ends  # for an end that lies beyond these few values

    def interval(self, alpha: float = ALPHA) -> Ends:
        size = max(round(effective_size(self.weights)), 1)
        below = special.bdtr(np.arange(size + 1), size, self.level)  # the chance that so many rows or fewer lie below
        low_rank, high_rank = np.searchsorted(below, [alpha / 2, 1 - alpha / 2]) + np.array([0, 1])
        shares = np.clip((np.array([low_rank, high_rank]) - 0.5) / size, 0, 1)
        low, high = np.quantile(self.values, shares, weights=self.weights, method="inverted_cdf")
        return self.extremes[0] if low_rank < 1 else low, self.extremes[1] if high_rank > size else high


@dataclass(frozen=True, eq=False)
class Rescaled(Statistic):
    """A linear function of another statistic, whose interval it takes over."""

    source: Statistic
    slope: float

    def interval(self, alpha: float = ALPHA) -> Ends:
        low, high = sorted(self.value + self.slope * (end - self.source.value) for end in self.source.interval(alpha))
        return low, high


def estimate_fields(statistic: Statistic, alpha: float = ALPHA) -> dict[str, float]:
    """Its value and interval, by the names that the records give them."""
    low, high = statistic.interval(alpha)
    return {"value": statistic.value, "low": low, "high": high}


def rescaled(source: Statistic, *, slope: float, intercept: float) -> Statistic:
    return Rescaled(intercept + slope * source.value, slope * source.influence, source, slope)


def ratio_of_sums(numerators: Floats, denominators: Floats) -> Statistic:
    """r = Σ a / Σ b, for shapes (rows,) and b ≥ 0. Leaving out row i lowers it by (aᵢ − r bᵢ) / (Σ b − bᵢ)."""
    total = denominators.sum()
    value = float(numerators.sum() / total)
    others = total - denominators
    return Statistic(value, (numerators - value * denominators) / np.where(others > 0, others, total))


def weighted_mean(values: Floats, weights: Floats) -> Statistic:
    """Σ w x / Σ w, for shapes (rows,)."""
    return ratio_of_sums(values * weights, weights)


def weighted_share(indicators: Floats, weights: Floats) -> ShareOfRows:
    sample = SampleMean.of(indicators, weights)
    return ShareOfRows(sample.value, weighted_mean(indicators, weights).influence, sample)


def share_among(events: Bools, among: Bools, weights: Floats) -> ShareOfRows:
    """Of some of the rows, which are not none. The others have no influence, but stay in place for pairing."""
    share, influences = weighted_share(events[among].astype(float), weights[among]), np.zeros(len(among))
    influences[among] = share.influence
    return ShareOfRows(share.value, influences, share.sample)


def event_size(amounts: Floats) -> float:
    """The size of a typical event among amounts (rows,) ≥ 0, Σ a² / Σ a; 0 if every row has one."""
    return 0.0 if amounts.all() or not amounts.any() else float((amounts**2).sum() / amounts.sum())


def paired_difference(first: Statistic, second: Statistic) -> Statistic:
    """The first less the second, where both are of the same rows."""
    return Statistic(first.value - second.value, first.influence - second.influence)


def unpaired_interval(first: Statistic, second: Statistic, alpha: float = ALPHA) -> Ends:
    """For the first less the second, where they are of different rows (Zou and Donner, Stat. Med., 2008)."""
    both = (intervals.Interval(statistic.value, *statistic.interval(alpha)) for statistic in (first, second))
    return intervals.difference(*both)[1:]


@dataclass(frozen=True, eq=False)
class Actuals:
    """The target on the prediction's scale: an indicator of a class, a total over its exposure, or a plain value."""

    values: Floats
    weights: Floats  # all above 0
    kind: Literal["indicator", "rate", "value"]

    def yardstick(self, overall_mean: float) -> float:
        """The share of the rarer outcome, the overall rate, or the smaller of a plain target's spread and its mean."""
        if self.kind != "value":
            return abs(overall_mean) if self.kind == "rate" else min(overall_mean, 1 - overall_mean)
        spread = deviation(self.values, self.weights)
        return min(spread, overall_mean) if self.values.min() >= 0 else spread

    def mean(self, rows: Ints, predictions: Floats | None = None) -> Statistic:
        """Over these rows. With `predictions` for all rows, only a number's scatter about them counts as chance."""
        values, weights = self.values[rows], self.weights[rows]
        if self.kind == "indicator":
            return weighted_share(values, weights)
        value = float((values * weights).sum() / weights.sum())
        scatter = self.values if predictions is None else self.values - predictions
        influence = weighted_mean(scatter[rows], weights).influence
        event = 1.0 if self.kind == "rate" and not self.values.any() else event_size(self.values * self.weights)
        if self.values.min() >= 0 and event:
            return Rate(value, influence, event / float(weights.sum()))
        # From all the rows, since a few cannot show the tail that they missed.
        return SkewedMean(value, influence, _skewness(scatter) / np.sqrt(effective_size(weights)))


def _skewness(values: Floats) -> float:
    standardised = (values - values.mean()) / (values.std() or np.inf)
    return float(np.clip((standardised**2 * standardised).mean(), -_MOST_SKEWNESS, _MOST_SKEWNESS))
