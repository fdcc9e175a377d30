"""95% intervals from independent, unbiased replicates, which are often skewed."""

from dataclasses import dataclass

import numpy as np

from reportgen.arrays import Floats
from reportgen.stats.intervals import t_95


@dataclass(frozen=True)
class Intervals:
    """Three arrays of one shape."""

    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def exact(cls, value: Floats) -> "Intervals":
        return cls(value, value, value)

    def at(self, position: int) -> tuple[float, float, float]:
        """Never −0.0."""
        return float(self.value[position]) + 0.0, float(self.low[position]) + 0.0, float(self.high[position]) + 0.0

    def not_negative(self) -> "Intervals":
        return Intervals(np.maximum(self.value, 0), np.maximum(self.low, 0), np.maximum(self.high, 0))


def mean_interval(replicates: Floats) -> Intervals:
    """Of the mean over the first axis: (n, k) gives (k,).

    Student's interval, with the far end moved out to allow for skew (Willink, Metrika 61, 2005): its t becomes
    G(t) = (∛(1 + 6a(t − a)) − 1) / 2a, where a is the skewness over 6√n. The near end is not moved in.
    """
    count, mean = len(replicates), replicates.mean(axis=0)
    deviation = replicates.std(axis=0, ddof=1)
    standardised = (replicates - mean) / np.where(deviation > 0, deviation, 1)
    a = (standardised**3).mean(axis=0) / (6 * np.sqrt(count))
    t = t_95(count - 1)

    def bent(quantile: float) -> Floats:
        root = np.cbrt(1 + 6 * a * (quantile - a))
        return np.asarray(3 * (quantile - a) / (root**2 + root + 1))  # G, in a form that allows a = 0

    error = deviation / np.sqrt(count)
    return Intervals(mean, mean - np.maximum(bent(t), t) * error, mean + np.maximum(-bent(-t), t) * error)


def ratio_interval(numerators: Floats, denominators: Floats) -> Intervals:
    """Of the ratio of two means: (n, k) twice gives (k,).

    Each end is the farther of two: the delta method's, which allows for skew, and Fieller's (1954), which allows for
    an uncertain denominator. It is NaN where the denominator's own interval reaches 0.
    """
    below = mean_interval(denominators)
    known = below.low > 0
    divisor = np.where(known, below.value, 1)
    ratio = numerators.mean(axis=0) / divisor
    residuals, deviations = (numerators - ratio * denominators) / divisor, denominators / divisor - 1
    linear = mean_interval(ratio + residuals)

    # Fieller's ends are the ratio plus each d that solves d² = t² Var(residuals − d × deviations) / n.
    count = len(numerators)
    factor = t_95(count - 1) ** 2 / (count * (count - 1))
    a = np.where(known, 1 - factor * (deviations**2).sum(axis=0), 1)
    b, c = factor * (residuals * deviations).sum(axis=0), factor * (residuals**2).sum(axis=0)
    root = np.sqrt(b**2 + a * c)
    low, high = np.minimum(linear.low, ratio - (b + root) / a), np.maximum(linear.high, ratio - (b - root) / a)
    return Intervals(*(np.where(known, end, np.nan) for end in (ratio, low, high)))
