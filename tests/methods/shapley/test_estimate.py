"""Intervals, ties and the warning that an interval may be too narrow."""

import numpy as np
import pytest
from methods.shapley.games import ENGINES, attribution, brute_force, brute_force_rows, draw, explained, field, tangled
from scipy import stats


def coverage(function, instance, reference, method, rows, budget, runs=150):
    truth, random = brute_force(function, instance, reference), np.random.default_rng(0)
    covered = []
    for seed in range(runs):
        background = reference[random.choice(len(reference), rows, replace=False)]
        found = attribution(
            function, instance, background, method, budget=budget, seed=seed, reference_rows=len(reference)
        )
        covered.append((field(found, "low") <= truth) & (truth <= field(found, "high")))
    return np.mean(covered)


@pytest.mark.parametrize(
    ("method", "rows", "reference_rows", "budget"),
    [
        ("exact", 60, 2_000, 0),
        ("exact", 60, 80, 0),
        ("permutation", 1, 1, 400),
        ("permutation", 60, 60, 1_300),
        ("permutation", 60, 2_000, 1_300),
        ("permutation", 60, 64, 1_300),
        ("monte-carlo", 1, 1, 1_300),
        ("monte-carlo", 60, 60, 1_300),
        ("monte-carlo", 60, 2_000, 1_300),
        ("monte-carlo", 60, 2_000, 12_000),
        ("monte-carlo", 600, 2_000, 1_500),
    ],
)
@pytest.mark.slow
def test_coverage(method, rows, reference_rows, budget):
    assert 0.92 <= coverage(tangled(1), *draw(1, reference_rows), method, rows, budget) <= 0.99


def test_monte_carlo_does_not_blame_the_background_for_the_orderings():
    instance, reference = np.ones(4), np.random.default_rng(0).normal(0, 0.3, (2_000, 4))
    assert 0.92 <= coverage(lambda x: x.prod(axis=1), instance, reference, "monte-carlo", 60, 8_000) <= 0.99


def test_exact_interval_is_students_with_the_finite_population_correction():
    function, game = tangled(2), draw(2, 10)
    rows = brute_force_rows(function, *game)
    shrink = np.sqrt(1 - 10 / 25)
    low, high = stats.t.interval(0.95, 9, rows.mean(axis=0), stats.sem(rows) * shrink)
    found = attribution(function, *game, "exact", reference_rows=25)
    assert field(found, "low") == pytest.approx(low)
    assert field(found, "high") == pytest.approx(high)
    assert found.baseline_error == pytest.approx(stats.sem(function(game[1])) * shrink)


@pytest.mark.parametrize("method", ENGINES)
@pytest.mark.parametrize("reference_rows", [12, 13])
def test_only_an_exact_engine_over_the_whole_reference_is_called_exact(method, reference_rows):
    found = explained(tangled(0), *draw(0, 12), method, reference_rows=reference_rows)
    widths = field(found.outputs["prediction"], "high") - field(found.outputs["prediction"], "low")
    assert found.exact == (method == "exact" and reference_rows == 12) == (not widths.any())


@pytest.mark.parametrize("method", ENGINES)
@pytest.mark.parametrize("sign", [1, -1])
def test_overlapping_intervals_are_no_tie_where_the_errors_move_together(method, sign):
    shared = np.random.default_rng(0).normal(size=40)
    background = np.column_stack([shared, shared])
    found = attribution(lambda x: x @ [1, sign], [2.15, 2], background, method, budget=40_000, reference_rows=10_000)
    assert abs(field(found)[0]) - abs(field(found)[1]) < 1.96 * field(found, "error").min()
    assert found.ties == []


@pytest.mark.parametrize("seed", range(8))
def test_ties_follow_the_paired_t_test(seed):
    function, game = tangled(seed), draw(seed, 15)
    rows = brute_force_rows(function, *game)
    sized = rows * np.sign(rows.mean(axis=0))
    expected = {
        (f"x{first}", f"x{second}")
        for first in range(6)
        for second in range(6)
        if sized[:, first].mean() > sized[:, second].mean()
        and stats.ttest_rel(sized[:, first], sized[:, second]).pvalue > 0.05
    }
    assert set(attribution(function, *game, "exact", reference_rows=10**9).ties) == expected


@pytest.mark.parametrize("method", ENGINES)
@pytest.mark.slow
def test_equal_contributions_are_called_tied_about_95_times_in_100(method):
    random, tied = np.random.default_rng(0), []
    for seed in range(250):
        background = random.normal(size=(40, 3)) + random.normal(size=(40, 1))
        found = attribution(
            lambda x: x.prod(axis=1) / 4 + x @ [1, 1, 9],
            [2, 2, 2],
            background,
            method,
            budget=1_500,
            seed=seed,
            reference_rows=10**9,
        )
        tied.append({"x0", "x1"} in map(set, found.ties))
    assert 0.92 <= np.mean(tied) <= 0.99


@pytest.mark.parametrize("method", ENGINES)
def test_a_contribution_that_two_sampled_rows_carry_is_fragile(method):
    background = np.column_stack([np.arange(100) < 2, np.linspace(0, 1, 100), np.zeros(100)])
    found = attribution(lambda x: x.sum(axis=1), [0, 0, 0], background, method, budget=30_000, reference_rows=10_000)
    assert found.fragile == ["x0"]


@pytest.mark.parametrize("method", ENGINES)
def test_rare_rows_are_not_fragile_where_the_whole_reference_is_used(method):
    background = np.column_stack([np.arange(100) < 2, np.linspace(0, 1, 100)])
    assert attribution(lambda x: x.sum(axis=1), [0, 0], background, method, budget=30_000).fragile == []


def test_orderings_that_vary_in_one_row_alone_are_fragile():
    """Two pairs of orderings at one row are all that such an interval rests on."""
    background = np.vstack([np.zeros(5), np.tile([1, 1, 1, 0, 0], (59, 1))])
    runs = [
        attribution(lambda x: x[:, :3].prod(axis=1), np.ones(5), background, "permutation", budget=320, seed=seed)
        for seed in range(10)
    ]
    wavering = [(part, found) for found in runs for part in found.contributions if part.error > 0]
    assert wavering
    assert all(part.feature in found.fragile for part, found in wavering)


@pytest.mark.parametrize("reference_rows", [2_000, 4_000, 10**6])
def test_the_orderings_error_is_counted_once(reference_rows):
    """In a product of three, a pair of walks gives a player 1/2, or 0 if it stands in the middle: variance 1/18."""
    game = lambda x: x.prod(axis=1), np.ones(3), np.zeros((2_000, 3))
    found = attribution(*game, "permutation", budget=1 + 2_000 * 9, reference_rows=reference_rows)
    assert field(found, "error") == pytest.approx([np.sqrt(1 / 18 / (2 * 2_000))] * 3, rel=0.05)
