"""Intervals for shares and means of independent rows, for their differences and ratios, and the matching tests."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import scipy  # its parts are slow to import, and load on first use

from reportgen.core.arrays import Bools, Floats
from reportgen.stats import means

ALPHA = 0.05  # the chance that an interval misses


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def covers(self, value: float) -> bool:
        return self.low <= value <= self.high


def z_score(alpha: float = ALPHA) -> float:
    """Standard errors in half a normal interval."""
    return -NormalDist().inv_cdf(alpha / 2)


def t_95(degrees_of_freedom: Any) -> Any:
    """Standard errors in half a 95% interval, by Student's t; for a number or an array."""
    return scipy.special.stdtrit(np.maximum(degrees_of_freedom, 1), 0.975)


def wilson(share: float, size: float, alpha: float = ALPHA) -> Interval:
    """Wilson's (1927) score interval for a share of `size` equally weighted rows."""
    pull = z_score(alpha) ** 2 / size
    centre = (share + pull / 2) / (1 + pull)
    half_width = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    if share in (0, 1):
        return Interval(share, share / (1 + pull), (share + pull) / (1 + pull))
    return Interval(share, max(min(centre - half_width, share), 0.0), min(max(centre + half_width, share), 1.0))


def difference(first: Interval, second: Interval) -> Interval:
    """The first less the second, where they are of different rows (Zou and Donner, 2008)."""
    value = first.value - second.value
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    return Interval(value, value - below, value + above)


@dataclass(frozen=True)
class SampleMean:
    value: float
    variance: float  # of the rows about their mean
    size: float  # how many equally weighted rows would give as precise a mean

    @classmethod
    def of(cls, values: Floats | Bools, weights: Floats | None = None) -> "SampleMean":
        """From values (n,) and weights (n,) that are not all 0.

        The size is Kish's, or less where the heavy rows are also the unusual ones: then it is the variance of the
        rows over the linearised variance of their mean, Σ wᵢ² (xᵢ − mean)² / (Σ w)² (Korn and Graubard, 1998).
        """
        numbers = np.asarray(values, dtype=np.float64)
        # Rounding must not carry the mean of equal values away from them.
        value = float(np.clip(means.mean(numbers, weights), numbers.min(), numbers.max()))
        squares = (numbers - value) ** 2
        variance = float(means.mean(squares, weights))
        if weights is None:
            return cls(value, variance, len(numbers))
        size = means.effective_size(weights)
        variance_of_mean = float(((weights / weights.sum()) ** 2 * squares).sum())
        if variance_of_mean > 0:
            size = min(size, variance / variance_of_mean)
        return cls(value, variance, size)

    @property
    def degrees_of_freedom(self) -> float:
        return max(self.size - 1, 1)

    @property
    def squared_error(self) -> float:
        return self.variance / self.degrees_of_freedom


def mean_interval(sample: SampleMean) -> Interval:
    """Student's."""
    return _student(sample.value, math.sqrt(sample.squared_error), sample.degrees_of_freedom)


def mean_difference(first: SampleMean, second: SampleMean) -> Interval:
    """The first less the second, with Welch's interval."""
    return _student(first.value - second.value, *_welch(first, second))


def _student(value: float, error: float, degrees_of_freedom: float) -> Interval:
    half_width = float(t_95(degrees_of_freedom)) * error
    return Interval(value, value - half_width, value + half_width)


def mean_p_value(first: SampleMean, second: SampleMean) -> float:
    """Two-sided, by whichever of Welch's and Student's errors is the larger.

    With skewed values, Welch's alone is too small for a small set that happens to lack the tail.
    """
    error, degrees_of_freedom = _welch(first, second)
    squares = first.variance * first.size + second.variance * second.size
    pooled = squares / (first.degrees_of_freedom + second.degrees_of_freedom)
    error = max(error, math.sqrt(pooled * (1 / first.size + 1 / second.size)))
    if error == 0:
        return float(first.value == second.value)
    return float(2 * scipy.special.stdtr(degrees_of_freedom, -abs(first.value - second.value) / error))


def _welch(first: SampleMean, second: SampleMean) -> tuple[float, float]:
    """The standard error of the difference, and Satterthwaite's degrees of freedom."""
    total = first.squared_error + second.squared_error
    if total == 0:
        return 0.0, 1.0
    inverse = sum((sample.squared_error / total) ** 2 / sample.degrees_of_freedom for sample in (first, second))
    return math.sqrt(total), 1 / inverse


def rate_interval(sample: SampleMean, alpha: float = ALPHA) -> Interval:
    """The interval of a share, which is a mean of zeros and ones: Wilson's.

    With few events that misses too often in the far tails, so the stricter level of a test gets Clopper and Pearson's.
    """
    if alpha >= ALPHA:
        return wilson(sample.value, sample.size, alpha)
    events, others = sample.value * sample.size, (1 - sample.value) * sample.size
    low = float(scipy.special.betaincinv(events, others + 1, alpha / 2)) if events else 0.0
    high = float(scipy.special.betaincinv(events + 1, others, 1 - alpha / 2)) if others else 1.0
    return Interval(sample.value, low, high)


def rate_difference(first: SampleMean, second: SampleMean) -> Interval:
    """The first less the second, from their Wilson intervals (Newcombe, 1998, method 10)."""
    return difference(rate_interval(first), rate_interval(second))


def rate_ratio(first: SampleMean, second: SampleMean) -> Interval | None:
    """The first over the second, from their Wilson intervals (Donner and Zou, 2012). None if the second is 0."""
    a, b = rate_interval(first), rate_interval(second)
    if b.low == 0:
        return None
    product = a.value * b.value
    a_low, a_high = (end * (2 * a.value - end) for end in (a.low, a.high))
    b_low, b_high = (end * (2 * b.value - end) for end in (b.low, b.high))
    low = a_low / (product + math.sqrt(max(product**2 - a_low * b_high, 0))) if a.value > 0 else 0.0
    return Interval(a.value / b.value, low, (product + math.sqrt(max(product**2 - a_high * b_low, 0))) / b_low)


def rate_p_value(first: SampleMean, second: SampleMean) -> float:
    """Twice the smaller tail of Fisher's exact test, on the counts that the two sizes imply."""
    sizes = [max(round(sample.size), 1) for sample in (first, second)]
    events = [round(first.value * sizes[0]), round(second.value * sizes[1])]
    hypergeom, margins = scipy.stats.hypergeom, (sum(sizes), sum(events), sizes[0])
    tail = min(hypergeom.cdf(events[0], *margins), hypergeom.sf(events[0] - 1, *margins))
    return min(2 * float(tail), 1.0)
