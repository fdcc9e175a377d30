"""Rates and means of independent sets of rows, with 95% intervals, and how two sets differ."""

import math
from dataclasses import dataclass

import numpy as np

from reportgen.arrays import Bools, Floats
from reportgen.methods import means
from reportgen.results.bounds import t_95
from reportgen.results.estimates import Estimate, PredictionEstimate

_Z_95 = 1.959963984540054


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


def mean_interval(sample: SampleMean) -> PredictionEstimate:
    half_width = float(t_95(sample.degrees_of_freedom)) * math.sqrt(sample.squared_error)
    return PredictionEstimate(value=sample.value, low=sample.value - half_width, high=sample.value + half_width)


def exposure_rate_interval(rates: Floats, exposures: Floats) -> PredictionEstimate:
    """For the total over the total exposure, from each row's rate (n,) and exposure (n,).

    A row with little exposure can have a huge rate, so only the linearised variance will do. Totals that cannot be
    negative get the gamma interval of that mean and variance, which for Poisson counts is near the exact one.
    """
    from scipy.special import gammaincinv

    shares = exposures / exposures.sum()
    value = float((shares * rates).sum())
    variance = float(((shares * (rates - value)) ** 2).sum()) * len(rates) / (len(rates) - 1)
    if (rates < 0).any() or (value > 0 and variance == 0):
        half_width = _Z_95 * math.sqrt(variance)
        return PredictionEstimate(value=value, low=value - half_width, high=value + half_width)
    one_event = variance / value if value > 0 else 1 / exposures.sum()
    events = value / one_event
    low = gammaincinv(events, 0.025) if events else 0.0
    return PredictionEstimate(value=value, low=low * one_event, high=gammaincinv(events + 1, 0.975) * one_event)


def mean_difference(first: SampleMean, second: SampleMean) -> PredictionEstimate:
    """The first less the second, with Welch's interval."""
    difference = first.value - second.value
    error, degrees_of_freedom = _welch(first, second)
    half_width = float(t_95(degrees_of_freedom)) * error
    return PredictionEstimate(value=difference, low=difference - half_width, high=difference + half_width)


def mean_p_value(first: SampleMean, second: SampleMean) -> float:
    """Two-sided, by whichever of Welch's and Student's errors is the larger.

    With skewed values, Welch's alone is too small for a small set that happens to lack the tail.
    """
    from scipy.special import stdtr

    error, degrees_of_freedom = _welch(first, second)
    squares = first.variance * first.size + second.variance * second.size
    pooled = squares / (first.degrees_of_freedom + second.degrees_of_freedom)
    error = max(error, math.sqrt(pooled * (1 / first.size + 1 / second.size)))
    if error == 0:
        return float(first.value == second.value)
    return float(2 * stdtr(degrees_of_freedom, -abs(first.value - second.value) / error))


def _welch(first: SampleMean, second: SampleMean) -> tuple[float, float]:
    """The standard error of the difference, and Satterthwaite's degrees of freedom."""
    total = first.squared_error + second.squared_error
    if total == 0:
        return 0.0, 1.0
    inverse = sum((sample.squared_error / total) ** 2 / sample.degrees_of_freedom for sample in (first, second))
    return math.sqrt(total), 1 / inverse


def rate_interval(sample: SampleMean) -> Estimate:
    """Wilson's score interval, for a mean of zeros and ones."""
    rate, pull = sample.value, _Z_95**2 / sample.size
    centre = (rate + pull / 2) / (1 + pull)
    half_width = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    low, high = max(centre - half_width, 0), min(centre + half_width, 1)
    return Estimate(value=rate, low=min(low, rate), high=max(high, rate))


def rate_difference(first: SampleMean, second: SampleMean) -> Estimate:
    """The first less the second, from their Wilson intervals (Newcombe, 1998, method 10)."""
    a, b = rate_interval(first), rate_interval(second)
    difference = a.value - b.value
    return Estimate(
        value=difference,
        low=difference - math.hypot(a.value - a.low, b.high - b.value),
        high=difference + math.hypot(a.high - a.value, b.value - b.low),
    )


def rate_ratio(first: SampleMean, second: SampleMean) -> Estimate | None:
    """The first over the second, from their Wilson intervals (Donner and Zou, 2012). None if the second is 0."""
    a, b = rate_interval(first), rate_interval(second)
    if b.low == 0:
        return None
    product = a.value * b.value

    def term(rate: Estimate, end: float) -> float:
        return end * (2 * rate.value - end)

    def root(a_end: float, b_end: float) -> float:
        return product + math.sqrt(max(product**2 - term(a, a_end) * term(b, b_end), 0))

    low = term(a, a.low) / root(a.low, b.high) if a.value > 0 else 0.0
    return Estimate(value=a.value / b.value, low=low, high=root(a.high, b.low) / term(b, b.low))


def rate_p_value(first: SampleMean, second: SampleMean) -> float:
    """Twice the smaller tail of Fisher's exact test, on the counts that the two sizes imply."""
    from scipy.stats import hypergeom

    sizes = [max(round(sample.size), 1) for sample in (first, second)]
    events = [round(first.value * sizes[0]), round(second.value * sizes[1])]
    margins = sum(sizes), sum(events), sizes[0]
    tail = min(hypergeom.cdf(events[0], *margins), hypergeom.sf(events[0] - 1, *margins))
    return min(2 * float(tail), 1.0)
