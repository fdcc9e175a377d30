import numpy as np
import pytest
from scipy import stats

from reportgen.stats import intervals
from reportgen.stats.influence import Actuals
from reportgen.stats.intervals import SampleMean


def events(count, rows):
    return SampleMean.of(np.arange(rows) < count)


def test_rates_match_scipy_and_newcombes_example():
    first, second = events(56, 70), events(48, 80)
    wilson = stats.binomtest(56, 70).proportion_ci(method="wilson")
    rate = intervals.rate_interval(first)
    assert (rate.low, rate.high) == pytest.approx((wilson.low, wilson.high))
    difference = intervals.rate_difference(first, second)
    assert (difference.low, difference.high) == pytest.approx((0.0524, 0.3339), abs=1e-4)
    one_sided = stats.fisher_exact([[56, 14], [48, 32]], alternative="greater").pvalue
    assert intervals.rate_p_value(first, second) == pytest.approx(2 * one_sided)


@pytest.mark.parametrize("count", [0, 2, 60])
def test_a_share_at_a_strict_level_gets_the_exact_interval(count):
    exact = stats.binomtest(count, 60).proportion_ci(0.999, method="exact")
    assert intervals.rate_interval(events(count, 60), 0.001)[1:] == pytest.approx(tuple(exact))


def test_means_match_welchs_test():
    random = np.random.default_rng(0)
    first, second = random.normal(1, 3, 40), random.normal(0, 1, 200)
    welch = stats.ttest_ind(first, second, equal_var=False)
    gap = intervals.mean_difference(SampleMean.of(first), SampleMean.of(second))
    assert (gap.low, gap.high) == pytest.approx(tuple(welch.confidence_interval()))
    assert intervals.mean_p_value(SampleMean.of(first), SampleMean.of(second)) == pytest.approx(welch.pvalue)


def test_a_ratio_at_the_ends():
    assert intervals.rate_ratio(events(10, 40), events(0, 40)) is None
    none = intervals.rate_ratio(events(0, 40), events(20, 40))
    assert none.value == none.low == 0 < none.high < 0.25
    every = intervals.rate_ratio(events(40, 40), events(50, 50))
    assert 0.9 < every.low < every.value == 1 < every.high < 1.1


@pytest.mark.parametrize("weighting", ["none", "skewed", "heavier where adverse"])
@pytest.mark.slow
def test_intervals_cover(weighting):
    random, covered = np.random.default_rng(1), []
    tilt = 3 if weighting == "heavier where adverse" else 1

    def sample(rate, rows):
        # The heavier rows are drawn less often, so that the weighted rate is `rate`.
        adverse = random.random(rows) < rate / (rate + tilt * (1 - rate))
        weights = None if weighting == "none" else random.lognormal(0, 1, rows) * np.where(adverse, tilt, 1)
        values = adverse + random.gamma(4, 0.25, rows)
        return SampleMean.of(adverse, weights), SampleMean.of(~adverse, weights), SampleMean.of(values, weights)

    for _ in range(500):
        first, second = sample(0.35, 150), sample(0.09, 600)
        covered.append(
            [
                intervals.rate_interval(first[0]).covers(0.35),
                intervals.rate_difference(first[0], second[0]).covers(0.26),
                intervals.rate_ratio(first[1], second[1]).covers(0.65 / 0.91),
                intervals.mean_interval(first[2]).covers(1.35),
                intervals.mean_difference(first[2], second[2]).covers(0.26),
            ]
        )
    coverage = np.mean(covered, axis=0)
    assert ((coverage >= 0.92) & (coverage <= 0.99)).all(), coverage


@pytest.mark.parametrize("rate", [0.02, 0.3])
def test_the_interval_of_a_rate_over_uneven_exposures_covers(rate):
    random, covered = np.random.default_rng(0), []
    for _ in range(500):
        exposures = random.lognormal(0, 1.5, 600)
        low, high = (
            Actuals(random.poisson(rate * exposures) / exposures, exposures, "rate").mean(np.arange(600)).interval()
        )
        covered.append(low <= rate <= high)
    assert 0.92 <= np.mean(covered) <= 0.99


def test_no_event_gives_the_poisson_bound():
    _, high = Actuals(np.zeros(50), np.full(50, 2.0), "rate").mean(np.arange(50)).interval()
    assert high == pytest.approx(-np.log(0.025) / 100)
