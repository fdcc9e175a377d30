"""The blocks of balanced orderings that `auto` samples with, where the budget allows."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from methods.shapley.games import attribution, explained, field
from scipy import stats

from reportgen.methods.shapley import estimate

WIDTH = 24


def products(seed, rows):
    """A sum of products of three among seven of the features, with its Shapley values in closed form."""
    random = np.random.default_rng(seed)
    triples, slopes = [random.choice(7, 3, replace=False) for _ in range(8)], random.normal(size=WIDTH)
    x, z = random.normal(size=WIDTH), random.normal(size=(rows, WIDTH))
    truth = slopes * (x - z)
    for triple in triples:
        for own, a, b in (np.roll(triple, turn) for turn in range(3)):
            others = (x[a] * x[b] + z[:, a] * z[:, b]) / 3 + (x[a] * z[:, b] + z[:, a] * x[b]) / 6
            truth[:, own] += (x[own] - z[:, own]) * others
    return (lambda rows: rows @ slopes + sum(rows[:, one].prod(axis=1) for one in triples), x, z), truth.mean(axis=0)


def budget_for(rows, pairs):
    return 1 + rows * (1 + pairs * 2 * (WIDTH - 1))


def test_the_table_puts_each_of_any_three_in_the_middle_evenly():
    assert (np.sort(estimate.BALANCED) == np.arange(10)).all()
    middles = [np.argsort(estimate.BALANCED[:, triple])[:, 1] for triple in combinations(range(10), 3)]
    variance = np.var([np.bincount(found, minlength=3) for found in middles])
    assert variance < stats.binom(8, 1 / 3).var() / 3


@pytest.mark.parametrize("member", [0, 5])
def test_one_ordering_of_a_block_is_uniform(member):
    arrivals = estimate._balanced_arrivals(np.tile(np.arange(12.0), (24_000, 1)), np.random.default_rng(0))
    # Three leaders and one of the rest.
    counts = Counter(map(tuple, arrivals[:, member, [0, 2, 7, 11]].argsort()))
    assert len(counts) == 24
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


@pytest.mark.slow
def test_blocks_at_least_halve_the_squared_error_for_the_same_budget():
    game, truth = products(0, 30)
    errors = {
        method: sum(
            np.square(field(attribution(*game, method, budget=budget_for(30, 17), seed=seed)) - truth).sum()
            for seed in range(25)
        )
        for method in ("auto", "permutation")
    }
    assert errors["auto"] < errors["permutation"] / 2


@pytest.mark.parametrize(("rows", "pairs"), [(30, 17), (1, 250)])
@pytest.mark.slow
def test_coverage(rows, pairs):
    game, truth = products(1, rows)
    runs = [attribution(*game, "auto", budget=budget_for(rows, pairs), seed=seed) for seed in range(80)]
    covered = [(np.abs(field(found) - truth) <= field(found, "high") - field(found))[:7] for found in runs]
    assert 0.92 <= np.mean(covered) <= 0.99


def test_two_blocks_that_agree_by_chance_still_get_an_interval():
    background = np.zeros((30, WIDTH))
    background[1:, :3] = 1
    for seed in range(10):
        game = (lambda x: x[:, :3].prod(axis=1)), np.ones(WIDTH), background
        assert field(attribution(*game, "auto", budget=budget_for(30, 17), seed=seed), "error")[:3].min() > 0


@pytest.mark.parametrize(
    ("method", "rows", "pairs", "effort"),
    [
        ("auto", 30, 20, "17 ordering pairs a row, balanced"),
        ("auto", 30, 16, "16 ordering pairs a row"),
        ("auto", 29, 20, "20 ordering pairs a row"),
        ("permutation", 30, 20, "20 ordering pairs a row"),
    ],
)
def test_blocks_are_for_auto_where_enough_of_them_fit(method, rows, pairs, effort):
    found = explained(*products(0, rows)[0], method, budget=budget_for(rows, pairs))
    assert (found.effort, found.model_rows) == (effort, budget_for(rows, int(effort.split()[0])))
    assert abs(found.outputs["prediction"].residual) < 1e-12


def test_neither_batches_nor_rounding_error_change_the_orderings(monkeypatch):
    (function, *rows), _ = products(2, 30)
    whole = attribution(function, *rows, "auto", budget=budget_for(30, 17))
    monkeypatch.setattr("reportgen.methods.shapley.game.BATCH_CELLS", 1)
    other = attribution(lambda x: function(x) / 3 * 3 + 0.7 - 0.7, *rows, "auto", budget=budget_for(30, 17))
    assert field(other) == pytest.approx(field(whole), abs=1e-12)
