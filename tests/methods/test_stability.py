import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from reportgen.methods import stability

UNWEIGHTED = (None, None)


def psi_of(earlier, later, weights=UNWEIGHTED):
    return stability.decile_bins(earlier, later, weights).psi()


def test_psi_matches_a_loop_over_the_bins():
    random = np.random.default_rng(0)
    earlier, later = random.normal(0, 1, 200), random.normal(0.5, 1, 150)
    later[:9] = np.nan
    edges = [-math.inf, *sorted(earlier)[19:199:20], math.inf]
    counts = [[sum(edges[k] < x <= edges[k + 1] for x in values) for k in range(10)] for values in (earlier, later)]
    expected = 0
    for before, after in zip([*counts[0], 0], [*counts[1], 9], strict=True):
        p, q = (before + 0.5) / 205.5, (after + 0.5) / 155.5
        expected += (q - p) * math.log(q / p)
    psi = psi_of(earlier, later)
    assert psi.value == pytest.approx(expected)
    assert psi.critical == pytest.approx((1 / 200 + 1 / 150) * stats.chi2.ppf(0.95, 10))


@pytest.mark.parametrize("common", [0.0, 1.0])
def test_a_shift_away_from_a_value_that_fills_every_decile_is_seen(common):
    earlier, later = (np.where(np.arange(1000) < rare, 1 - common, common) for rare in (20, 300))
    assert psi_of(earlier, later).value == pytest.approx(0.28 * math.log(15 * 0.98 / 0.7), rel=0.02)


def test_whole_weights_bin_like_repeated_rows():
    random = np.random.default_rng(0)
    values, counts = random.normal(size=(2, 80)), random.integers(1, 5, (2, 80))
    weighted = stability.decile_bins(*values, tuple(counts.astype(float)))
    repeated = stability.decile_bins(*map(np.repeat, values, counts), UNWEIGHTED)
    for one, other in zip(weighted.whole, repeated.whole, strict=True):
        assert one.shares == pytest.approx(other.shares)


def test_levels_get_a_bin_if_common_in_either_sample():
    earlier = pd.Series(["a"] * 90 + ["rare"] * 2 + [None] * 8, dtype="category")
    later = pd.Series(["a"] * 30 + ["new"] * 19 + ["odd"])
    levels = stability.level_bins(earlier, later, UNWEIGHTED)
    binned = levels.binned(*levels.whole)
    assert [levels.names[level] for level in levels.common] == ["a", "new"]
    assert binned[0] == pytest.approx([0.9, 0, 0, 0.02, 0.08])
    assert binned[1] == pytest.approx([0.6, 0.38, 0, 0.02, 0])


@pytest.mark.parametrize(("sizes", "shops"), [((200, 200), 100), ((1_000, 1_000), 300), ((3_000, 150), 2_000)])
def test_levels_that_a_sample_lacks_by_chance_are_no_shift(sizes, shops):
    random, alarms = np.random.default_rng(0), []
    chances = np.append(0.6, np.full(shops, 0.4 / shops))
    for _ in range(150):
        samples = (pd.Series(random.choice(shops + 1, size, p=chances)) for size in sizes)
        psi = stability.level_bins(*samples, UNWEIGHTED).psi()
        alarms.append(psi.value > psi.critical)
    assert np.mean(alarms) <= 0.08


def test_one_extreme_row_does_not_flatten_the_histogram():
    values = np.append(np.linspace(0.5, 99.5, 999), 1e9)
    binning, start, end = stability.even_bins(values, values, UNWEIGHTED, whole=False)
    assert (start, end) == (0, 100)
    assert binning.whole[0].shares[:-1] == pytest.approx(0.05, abs=0.006)


@pytest.mark.parametrize("skew", [0, 1])
@pytest.mark.parametrize("shift", [0, 0.3, 1])
@pytest.mark.slow
def test_the_interval_covers_the_index_of_the_populations(shift, skew):
    random, covered, alarms = np.random.default_rng(2), [], []
    for _ in range(300):
        earlier, later = random.normal(0, 1, 1000), random.normal(shift, 1, 800)
        weights = (random.lognormal(0, skew, 1000), random.lognormal(0, skew, 800)) if skew else UNWEIGHTED
        q = np.diff(stats.norm.cdf(stats.norm.ppf(np.linspace(0, 1, 11)) - shift))
        psi = psi_of(earlier, later, weights)
        covered.append(psi.covers(round(((q - 0.1) * np.log(q / 0.1)).sum(), 12)))
        alarms.append(psi.value > psi.critical)
    assert 0.92 <= np.mean(covered) <= 0.99
    assert shift or 0.02 <= np.mean(alarms) <= 0.08


def test_a_shift_in_the_tail_of_a_mostly_constant_number_is_seen():
    earlier, later = (np.repeat([1.0, tail], [920, 80]) for tail in (2, 6))
    share, empty = 80.5 / 1_001.5, 0.5 / 1_001.5
    expected = 2 * (share - empty) * np.log(share / empty)
    assert psi_of(earlier, later).value == pytest.approx(expected)
