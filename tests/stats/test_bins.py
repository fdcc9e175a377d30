import numpy as np
import pytest

from reportgen.stats import bins


def members(values, count, weights=None):
    codes = bins.codes_of(values, bins.quantile_cuts(values, count, weights))
    return [sorted(set(values[codes == code])) for code in range(codes.max() + 1)]


def test_without_ties_the_cuts_are_numpys_quantiles():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=203), random.uniform(1, 3, 203)
    expected = np.quantile(values, np.arange(1, 7) / 7, weights=weights, method="inverted_cdf")
    assert bins.quantile_cuts(values, 7, weights).tolist() == expected.tolist()


@pytest.mark.parametrize("mass", [-999, 50.5, 999])
def test_a_mass_is_alone_and_the_rest_get_the_other_bins(mass):
    found = members(np.append(np.arange(1.0, 101), np.full(900, mass)), 5)
    found.remove([mass])
    assert [len(part) for part in found] == [25] * 4


def test_a_mass_within_the_rest_is_alone_too():
    assert members(np.repeat([*np.arange(50.0), 998, 999], [1] * 50 + [40, 900]), 10)[-2:] == [[998], [999]]


def test_missing_values_and_rows_without_weight_set_no_cut():
    values, weights = np.array([np.nan, 1, 2, 3, 4, 5]), np.array([9.0, 0, 1, 1, 0, 0])
    codes = bins.codes_of(values, bins.quantile_cuts(values, 3, weights))
    assert codes.tolist() == [-1, 0, 0, 1, 1, 1]
    assert bins.shares_of(codes, weights, 2) == pytest.approx(np.array([1, 1, 9]) / 11)


def test_only_roundings_of_one_value_are_one():
    rates = np.array([0.1, 0.2, 1 / 3] * 2)
    assert len(set(bins.one_spelling(np.append(rates, rates.astype(np.float32))))) == 3
    for distinct in ([20240101.0, 20240102.0], [0, 1e-12], 1 - np.arange(100) * 1e-9):
        values = np.repeat(distinct, 3)
        assert bins.one_spelling(values).tolist() == values.tolist()


def test_bands_have_equal_weight_keep_ties_together_and_are_never_small():
    assert [len(band) for band in bins.bands(np.arange(500.0), 10, np.full(500, 0.1), 30)] == [50] * 10
    keys = np.repeat([3.0, 1, 2], [10, 300, 190])
    assert [sorted(set(keys[band])) for band in bins.bands(keys, 10, np.ones(500), 30)] == [[1], [2, 3]]
    assert min(map(len, bins.bands(np.arange(500.0), 10, np.arange(1, 501.0) ** 8, 30))) >= 30
    assert bins.bands(np.arange(29.0), 10, np.ones(29), 30) == []


@pytest.mark.parametrize("seed", range(12))
def test_the_bands_of_a_mirror_image_are_the_same(seed):
    random = np.random.default_rng(seed)
    values = random.beta(2, 3, 437).round(seed % 3 + 1) if seed else random.permutation(np.arange(435) % 15 / 14)
    weights = random.uniform(1, 2, len(values))
    rising, falling = ([set(band) for band in bins.bands(keys, 10, weights, 30)] for keys in (values, 1 - values))
    assert rising == falling[::-1]
