import numpy as np
import pytest

from reportgen.stats.means import effective_size, mean, quantiles, standard_error

SHARES = np.linspace(0, 1, 41)


@pytest.mark.parametrize("seed", range(5))
def test_whole_number_weights_equal_repeated_rows(seed):
    random = np.random.default_rng(seed)
    values, counts = random.normal(size=(30, 2)), random.integers(0, 5, 30)
    repeated = np.repeat(values, counts, axis=0)
    values[counts == 0] = np.nan
    assert mean(values, counts) == pytest.approx(repeated.mean(axis=0))
    assert quantiles(values[:, 0], SHARES, counts) == pytest.approx(np.quantile(repeated[:, 0], SHARES))


@pytest.mark.parametrize("weight", [1e-200, 0.1, 1.0])
def test_equal_weights_change_nothing(weight):
    values, weights = np.random.default_rng(0).normal(size=20), np.full(20, weight)
    assert effective_size(weights) == 20
    assert quantiles(values, SHARES, weights) == pytest.approx(np.quantile(values, SHARES))
    assert standard_error(values, weights, 80) == pytest.approx(values.std(ddof=1) * np.sqrt(0.75 / 20))


def test_the_standard_error_rests_on_the_effective_size():
    values, weights = np.array([0.0, 4.0, 9.0]), np.array([3.0, 1.0, 0.0])
    assert effective_size(weights) == pytest.approx(1.6)
    # The mean is 1 and the variance 3.
    assert standard_error(values, weights) == pytest.approx(np.sqrt(3 / 0.6))


def test_the_whole_population_has_no_error_and_one_row_an_unknown_one():
    assert standard_error(np.array([1.0, 5.0]), population=2) == 0
    assert np.isnan(standard_error(np.array([1.0, 5.0]), np.array([2.0, 0.0])))
