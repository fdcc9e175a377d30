from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from reportgen.methods import conditional
from reportgen.methods.conditional import (
    LEAF_ROWS,
    ConditionalGame,
    NeighbourFinder,
    WeightedRows,
    choose_tree_effort,
    error_ratio,
    solve_conditional,
)
from reportgen.methods.shapley.game import Mixer

COVARIANCE = np.array([[1, 0.8, 0], [0.8, 1, 0.3], [0, 0.3, 1]])
SLOPES = np.array([2.0, 0.0, -1.0])
X = np.array([1.0, 0.8, -0.5])


def shapley(worth, players):
    totals = np.zeros(players)
    orderings = list(permutations(range(players)))
    for ordering in orderings:
        for step, player in enumerate(ordering):
            totals[player] += worth(sorted(ordering[: step + 1])) - worth(sorted(ordering[:step]))
    return totals / len(orderings)


def gaussian(rows, covariance=COVARIANCE, seed=0):
    cells = np.random.default_rng(seed).standard_normal((rows, len(covariance))) @ np.linalg.cholesky(covariance).T
    return cells - cells.mean(axis=0)


def finder_of(cells, function, shares):
    frame = pd.DataFrame(cells).rename(columns=str)
    players = {name: (name,) for name in frame}
    mixer = Mixer(frame, players, lambda rows: function(rows.to_numpy())[:, None], 0)
    return NeighbourFinder(mixer, dict.fromkeys(frame, "numeric"), shares)


def solve(x, cells, function, repeats=20, every_coalition=True, weights=None, own_row=None, seed=0):
    weights = np.ones(len(cells)) if weights is None else weights
    random = np.random.default_rng(seed)
    finder = finder_of(np.vstack([x, cells]), function, weights / weights.sum())
    game = ConditionalGame(finder, repeats, random, own_row)
    return solve_conditional(game, every_coalition, random)


def ratio(cells, function):
    finder = finder_of(cells, function, np.full(len(cells), 1 / len(cells)))
    return error_ratio(finder, np.random.default_rng(0), 1e-16)


@pytest.fixture(autouse=True)
def _a_smaller_score(monkeypatch):
    monkeypatch.setattr(conditional, "TREES", 4)


@pytest.mark.parametrize("every_coalition", [True, False])
def test_a_linear_model_on_gaussian_features_gets_the_closed_form(every_coalition):
    def worth(known):
        return SLOPES @ COVARIANCE[:, known] @ np.linalg.solve(COVARIANCE[np.ix_(known, known)], X[known])

    expected = shapley(worth, 3)
    # One sample's neighbours stray by about 0.15, so a mean over several is needed to show a bias.
    estimates = [
        solve(X, gaussian(500, seed=seed), lambda cells: cells @ SLOPES, 10, every_coalition, seed=seed).values
        for seed in range(16)
    ]
    assert expected[1] > 0.5  # though the model ignores it
    assert np.mean(estimates, axis=0) == pytest.approx(expected, abs=0.12)
    assert np.sum(estimates, axis=1) == pytest.approx(SLOPES @ X)


@pytest.mark.parametrize("own_row", [None, 0])
def test_weighted_yes_or_no_features_get_the_means_of_a_naive_loop(own_row):
    def function(cells):
        return cells[:, 0] * cells[:, 1] * (1 + 3 * cells[:, 2]) + cells[:, 2]

    def worth(known):
        rows = [row for row in range(len(cells)) if (cells[row, known] == x[known]).all()]
        rows = [row for row in rows if row != own_row or not known]
        return np.average(function(cells[rows]), weights=weights[rows])

    patterns = [[1, 1, 1], [1, 1, 0], [1, 0, 1], [1, 0, 0], [0, 1, 1], [0, 1, 0], [0, 0, 1], [0, 0, 0]]
    cells = np.repeat(np.array(patterns, float), [9, 6, 4, 7, 3, 8, 5, 9], axis=0)
    x, weights = cells[0], np.random.default_rng(0).integers(1, 5, len(cells)).astype(float)
    estimate = solve(x, cells, function, 10, weights=weights, own_row=None if own_row is None else own_row + 1)
    assert estimate.values == pytest.approx(shapley(worth, 3))
    assert estimate.repeat_error == pytest.approx(0, abs=1e-12)
    assert (estimate.error > 0.01).all()


@pytest.mark.slow
def test_errors_match_the_spread_over_fresh_data():
    def function(cells):
        return cells[:, 0] + cells[:, 1]

    estimates = [
        solve(X[:2], np.random.default_rng([1, seed]).standard_normal((150, 2)), function, 10, seed=seed)
        for seed in range(40)
    ]
    misses = np.array([estimate.values - X[:2] for estimate in estimates])
    assert (np.abs(misses) < [estimate.half_width for estimate in estimates]).mean() >= 0.9
    assert np.mean([estimate.error for estimate in estimates]) == pytest.approx(misses.std(), rel=0.3)


def test_the_score_of_two_gaussian_features_nears_one_less_their_squared_correlation():
    scored = ratio(gaussian(600, COVARIANCE[:2, :2]), lambda cells: cells.sum(axis=1))
    assert scored.value == pytest.approx(1 - 0.8**2, abs=0.08)
    assert scored.low < scored.value < scored.high < 0.6


def test_independent_features_score_no_better_than_marginal_values():
    assert ratio(gaussian(100, np.eye(2)), lambda cells: cells.sum(axis=1)).value > 1


def test_a_constant_model_has_no_score():
    assert ratio(gaussian(60), lambda cells: np.full(len(cells), 0.1)) is None


def test_neighbours_in_a_wide_table_are_several_and_agree_on_what_is_absent():
    random = np.random.default_rng(0)
    factor = random.standard_normal(300)
    finder = finder_of(factor[:, None] + 0.2 * random.standard_normal((300, 40)), None, np.full(300, 1 / 300))
    among = WeightedRows(np.arange(50, 300), np.full(250, 1 / 250))
    leaves = finder.find(np.arange(50), np.arange(40) < 20, among, random)
    assert min(len(leaf.positions) for leaf in leaves) >= LEAF_ROWS
    assert np.std([factor[leaf.positions] @ leaf.shares for leaf in leaves] - factor[:50]) < 0.35


def test_effort_stays_within_the_budget():
    efforts = {players: choose_tree_effort(players, 6_000) for players in range(2, 400)}
    assert [players for players, effort in efforts.items() if effort and effort.every_coalition] == list(range(2, 10))
    assert max(players for players, effort in efforts.items() if effort) == 301
    assert max(effort.trees for effort in efforts.values() if effort) <= 6_000
