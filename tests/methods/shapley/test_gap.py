"""The gap between two sets of rows, against closed forms and a double loop."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from methods.shapley.cases import COMPLETE, SCORE, TWO, found, singles
from methods.shapley.games import brute_force
from sklearn.linear_model import LinearRegression

from reportgen.core.errors import InputError
from reportgen.methods.shapley import explainer, gap
from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.methods.shapley.gap import pair_up
from reportgen.methods.shapley.shortcuts import ModelWithShortcut

BOOSTING = {"n_estimators": 8, "min_child_samples": 5, "verbose": -1, "n_jobs": 1}
SETTINGS = Settings("auto", 250_000, "prediction", 0)
PLAYERS = singles(COMPLETE)


def explain_gap(subject, first, second, players, settings, first_weights=None, second_weights=None):
    rows, reference = TableReference.of(first, first_weights), TableReference.of(second, second_weights)
    return Explainer(subject, reference, players, settings).for_gap(rows.size).explain_gap(rows)


def subject_of(estimator, frame=COMPLETE, shortcuts=True):
    model, rows, shortcut, _ = found(estimator, frame)
    return ModelWithShortcut(model, shortcut if shortcuts else None), rows


def column(explained, field="value"):
    *_, last = explained.outputs.values()
    return np.array([getattr(part, field) for part in last.contributions])


def test_pairs_give_every_row_its_share():
    random = np.random.default_rng(0)
    first, second = random.dirichlet(np.ones(7)), np.full(12, 1 / 12)
    in_first, in_second, shares = pair_up(first, second, 3, random)
    assert len(shares) <= 3 * (7 + 12 - 1)
    np.testing.assert_allclose(np.bincount(in_first, shares), first)
    np.testing.assert_allclose(np.bincount(in_second, shares), second)


@pytest.mark.parametrize("shortcuts", [True, False])
def test_a_linear_model_gives_slope_times_the_difference_of_means(shortcuts):
    estimator = LinearRegression().fit(COMPLETE, SCORE)
    subject, rows = subject_of(estimator, shortcuts=shortcuts)
    first, second = rows[:180], rows[180:]
    explained = explain_gap(subject, first, second, PLAYERS, SETTINGS)
    assert explained.exact == shortcuts
    np.testing.assert_allclose(column(explained), estimator.coef_ * (first.mean() - second.mean()), atol=1e-12)
    errors = np.abs(estimator.coef_) * np.sqrt(first.var() / 180 + second.var() / 120)
    np.testing.assert_allclose(column(explained, "error"), errors, rtol=1e-9 if shortcuts else 0.1)


@pytest.mark.parametrize(
    ("estimator", "target", "shortcuts", "route"),
    [
        (LGBMRegressor(**BOOSTING), SCORE, True, "exact, tree patterns"),
        (LGBMClassifier(**BOOSTING), TWO, True, "exact, tree walk"),
        (LGBMClassifier(**BOOSTING), TWO, False, "exact, model calls"),
    ],
)
def test_exact_routes_equal_a_double_loop_over_repeated_rows(estimator, target, shortcuts, route):
    subject, rows = subject_of(estimator.fit(COMPLETE, target), shortcuts=shortcuts)
    first, second, first_weights, second_weights = rows[:5], rows[5:8], np.array([1, 0, 2, 3, 1]), np.array([2, 1, 1])
    explained = explain_gap(subject, first, second, PLAYERS, SETTINGS, first_weights * 1.0, second_weights * 1.0)
    assert (explained.route, explained.exact, explained.rows_used) == (route, True, (4, 3))
    others = second.to_numpy().repeat(second_weights, axis=0)
    by_row = [
        brute_force(estimator.booster_.predict, row, others) for row in first.to_numpy().repeat(first_weights, axis=0)
    ]
    np.testing.assert_allclose(column(explained), np.mean(by_row, axis=0), atol=1e-12)


def test_a_large_set_is_exact_though_its_variance_comes_from_a_sample(monkeypatch):
    subject, rows = subject_of(LGBMRegressor(**BOOSTING).fit(COMPLETE, SCORE))
    from_all = explain_gap(subject, rows[:150], rows[150:], PLAYERS, SETTINGS)
    monkeypatch.setattr(gap, "VARIANCE_ROWS", 100)
    from_some = explain_gap(subject, rows[:150], rows[150:], PLAYERS, SETTINGS)
    assert np.array_equal(column(from_some), column(from_all))
    np.testing.assert_allclose(column(from_some, "error"), column(from_all, "error"), rtol=0.25)


@pytest.mark.parametrize(
    ("shortcuts", "route"), [(True, "paired rows, tree walk"), (False, "paired rows, model calls")]
)
def test_paired_rows_add_up_change_sign_and_lie_near_the_exact_values(shortcuts, route, monkeypatch):
    estimator = LGBMClassifier(**BOOSTING).fit(COMPLETE, TWO)
    subject, rows = subject_of(estimator)
    first, second = rows[rows.income > 2][:20], rows[:60]
    truth = explain_gap(subject, first, second, PLAYERS, SETTINGS)
    monkeypatch.setattr(explainer, "_MAX_SINGLE_ROWS", 0)
    subject, _ = subject_of(estimator, shortcuts=shortcuts)
    explained = explain_gap(subject, first, second, PLAYERS, SETTINGS)
    assert (explained.route, explained.exact) == (route, False)
    expected = estimator.predict_proba(first)[:, 1].mean() - estimator.predict_proba(second)[:, 1].mean()
    assert column(explained).sum() == pytest.approx(expected, abs=1e-12)
    assert (np.abs(column(explained) - column(truth)) <= 0.2 * column(truth, "error") + 1e-12).all()
    assert np.array_equal(column(explain_gap(subject, second, first, PLAYERS, SETTINGS)), -column(explained))


def product(rows):
    return rows.a * rows.b * rows.c + rows.a


@pytest.mark.parametrize(
    ("linear", "budget", "weighted"),
    [(True, 1, False), (True, 1, True), (False, 3_000, False), (False, 3_000, True), (False, 400, False)],
    ids=["sums", "weighted sums", "pairs", "weighted pairs", "past the budget"],
)
@pytest.mark.slow
def test_intervals_cover_the_populations_values(linear, budget, weighted):
    random = np.random.default_rng(0)

    def draw(rows, centre):
        return pd.DataFrame(random.normal(centre, size=(rows, 3)), columns=list("abc"))

    frame = draw(50, 0)
    subject, _ = subject_of(LinearRegression().fit(frame, frame.sum(axis=1)) if linear else product, frame)
    # The columns are independent, with means of 1 against 0: each gets a third of the product's 1.
    truth = np.ones(3) if linear else np.array([4 / 3, 1 / 3, 1 / 3])
    covered, residuals = [], []
    for seed in range(100):
        weights = [random.lognormal(sigma=0.7, size=rows) if weighted else None for rows in (150, 90)]
        settings = replace(SETTINGS, budget=budget, seed=seed)
        explained = explain_gap(subject, draw(150, 1), draw(90, 0), singles(frame), settings, *weights)
        gap = explained.outputs["prediction"]
        covered += [*((column(explained, "low") <= truth) & (truth <= column(explained, "high")))]
        covered.append(gap.low <= truth.sum() <= gap.high)
        residuals.append(abs(gap.residual))
    assert 0.92 <= np.mean(covered) <= 0.99
    assert (max(residuals) > 1e-9) == (budget == 400)


def test_a_shortcut_that_differs_from_the_model_is_not_used():
    subject, rows = subject_of(LGBMRegressor(**BOOSTING).fit(COMPLETE, SCORE))
    expected = column(explain_gap(subject, rows[:5], rows[5:9], PLAYERS, SETTINGS))
    subject.shortcut.margins.trees.sums[0].leaves[:] *= 1.01
    explained = explain_gap(subject, rows[:5], rows[5:9], PLAYERS, SETTINGS)
    assert explained.route == "exact, model calls"
    np.testing.assert_allclose(column(explained), expected, atol=1e-12)


def test_a_set_with_no_weight_is_refused():
    subject, rows = subject_of(LinearRegression().fit(COMPLETE, SCORE))
    with pytest.raises(InputError, match="nothing to compare"):
        explain_gap(subject, rows[:5], rows[5:9], PLAYERS, SETTINGS, np.zeros(5))
