"""Orderings that are read off the trees, against calling the model at each step."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from methods.shapley.cases import DATA, GAPS, THREE, TWO, found, random_contrast, singles, solution
from sklearn.ensemble import RandomForestClassifier
from support import build

from reportgen.methods.shapley.effort import Settings, choose_steps, solve_game, stepped
from reportgen.methods.shapley.estimate import sample_orderings
from reportgen.methods.shapley.game import MarginalGame, RowContrast

BOOSTING = {"n_estimators": 10, "min_child_samples": 5, "verbose": -1, "n_jobs": 1}


@pytest.mark.parametrize(
    ("estimator", "frame", "target", "scale"),
    [
        (LGBMClassifier(**BOOSTING, min_data_per_group=5), DATA, TWO, "prediction"),
        (LGBMClassifier(**BOOSTING), GAPS, THREE, "log"),
        (RandomForestClassifier(4, random_state=0), GAPS, THREE, "prediction"),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_the_same_orderings_give_the_same_values(estimator, frame, target, scale, seed):
    model, rows, shortcut, _ = found(estimator.fit(frame, target), frame)
    contrast = random_contrast(rows, seed)
    game = MarginalGame(contrast, model.predict, scale)
    actual = sample_orderings(stepped(game, shortcut), 3, np.random.default_rng(0)).row_means
    assert game.model_rows == len(contrast.rows)
    expected = sample_orderings(game, 3, np.random.default_rng(0)).row_means
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


def wide(columns, rows):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns))).add_prefix("x")
    target = frame.sum(axis=1) + 2 * frame.x0 * frame.x1 > 0
    return frame, LGBMClassifier(**BOOSTING, learning_rate=0.5).fit(frame, target)


@pytest.mark.parametrize(("budget", "balanced"), [(200, False), (1_500, True)])
@pytest.mark.slow
def test_intervals_cover_the_exact_values(budget, balanced):
    frame, estimator = wide(12, 400)
    model, rows, shortcut, _ = found(estimator, frame)
    covered = []
    for row in range(8):
        contrast = RowContrast.of(rows[row : row + 1], rows[-60:], singles(rows))
        truth = solution(shortcut, contrast, "prediction").values.mean(axis=0)
        game, effort = (
            MarginalGame(contrast, model.predict, "prediction"),
            choose_steps(shortcut, contrast.differs, budget, weighted=False, sampled=False),
        )
        assert effort.shortcut and not effort.offer and effort.balanced == balanced
        for seed in range(8):
            estimate = solve_game(
                game, effort, 60, Settings("auto", budget, "prediction", seed), None, intervals=True
            ).estimate
            covered.append(np.abs(estimate.values - truth) <= estimate.half_width)
    assert 0.92 <= np.mean(covered) <= 0.99


def test_trees_that_differ_from_the_model_are_not_used():
    frame, estimator = wide(12, 100)
    model, rows, shortcut, _ = found(estimator, frame)
    contrast = RowContrast.of(rows[:1], rows[1:20], singles(rows))
    game = MarginalGame(contrast, model.predict, "prediction")
    wrong = replace(shortcut, link=replace(shortcut.link, apply=lambda margins: shortcut.link.apply(1.01 * margins)))
    effort = choose_steps(wrong, contrast.differs, 200, weighted=False, sampled=False)
    _, _, estimate, _, route = solve_game(
        game, effort, 19, Settings("auto", 200, "prediction", 0), None, intervals=True
    )
    assert "differed" in route
    np.testing.assert_allclose(estimate.values.sum(axis=0), game.full - game.empty.mean(axis=0))


def test_a_report_on_a_wide_classifier_takes_every_row_and_calls_the_model_on_no_mix():
    frame, estimator = wide(40, 300)
    results = build(frame, estimator, shapley={"budget": 5_000}, profiles={"features": []}, comparisons=[]).to_dict()
    (explanation,) = results["explanations"]
    assert (explanation["method"], explanation["route"], explanation["model_rows"]) == ("permutation", "tree walk", 301)
    assert len(results["references"]["default"]["background"]) == 300
    assert explanation["baseline"] == pytest.approx(estimator.predict_proba(frame)[:, 1].mean())
    assert abs(explanation["residual"]) < 1e-12
