"""A weighted reference: whole, and sampled."""

from types import SimpleNamespace

import numpy as np
import pytest
from methods.shapley.games import (
    ENGINES,
    assert_agrees,
    attribution,
    brute_force,
    brute_force_rows,
    draw,
    explained,
    field,
    model_of,
    table,
    tangled,
)
from scipy import stats

from reportgen.core.errors import InputError
from reportgen.engine.tasks import Tasks
from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.methods.shapley.shortcuts import ModelWithShortcut
from reportgen.planner.explanations import Explanations
from reportgen.planner.rows import Selected
from reportgen.schema import spec as schema
from reportgen.stats.sampling import BackgroundWeights, draw_by_weight


@pytest.mark.parametrize("method", ENGINES)
def test_whole_number_weights_equal_repeated_rows(method):
    function, (instance, reference) = tangled(0), draw(0)
    counts = np.array([9, 0, 1, 1, 0, 2, 1, 5, 1, 0, 1, 3.0])
    repeated = np.repeat(reference, counts.astype(int), axis=0)
    rows, weights = draw_by_weight(counts, len(counts), np.random.default_rng(0))
    result = explained(function, instance, reference[rows], method, budget=160_000, weights=weights)
    values = result.outputs["prediction"]
    assert_agrees(values, brute_force(function, instance, repeated))
    assert (values.baseline, values.baseline_error) == (pytest.approx(function(repeated).mean()), 0)
    assert result.exact == (method == "exact")


def test_rows_are_drawn_with_the_stated_chances_and_the_mean_is_unbiased():
    weights, random = np.array([60, 8, 0, 6, 4, 1, 1.0]), np.random.default_rng(0)
    # The first is always taken, and the others' 20 are shared among two draws.
    chances = np.array([1, 0.8, 0, 0.6, 0.4, 0.1, 0.1])
    taken, shares = np.zeros((2, 4_000, 7))
    for run in range(4_000):
        rows, drawn = draw_by_weight(weights, 3, random)
        np.add.at(taken[run], rows, 1)
        shares[run, rows] = drawn.shares
    assert drawn.inclusion == pytest.approx(chances[rows])
    assert taken.max() == 1
    assert taken.mean(axis=0) == pytest.approx(chances, abs=0.025)
    assert shares.mean(axis=0) == pytest.approx(weights / 80, abs=0.003)


def test_equal_weights_give_students_interval():
    function, game = tangled(2), draw(2, 10)
    weights = BackgroundWeights(np.full(10, 0.1), np.full(10, 10 / 25))
    result = attribution(function, *game, "exact", reference_rows=25, weights=weights)
    rows = brute_force_rows(function, *game)
    low, _ = stats.t.interval(0.95, 9, rows.mean(axis=0), stats.sem(rows) * np.sqrt(1 - 10 / 25))
    assert field(result, "low") == pytest.approx(low)


@pytest.mark.parametrize(
    ("method", "size", "reference_rows", "budget"),
    [
        ("exact", 60, 2_000, 0),
        ("exact", 60, 150, 0),
        ("permutation", 60, 60, 2_300),
        ("permutation", 60, 150, 2_300),
        ("permutation", 60, 2_000, 2_300),
        ("monte-carlo", 60, 60, 1_300),
        ("monte-carlo", 60, 150, 6_000),
        ("monte-carlo", 60, 2_000, 6_000),
    ],
)
@pytest.mark.slow
def test_coverage_with_skewed_weights(method, size, reference_rows, budget):
    function, (instance, reference) = tangled(1), draw(1, reference_rows)
    random = np.random.default_rng(0)
    row_weights = np.exp(reference[:, 0] + 1.5 * random.normal(size=reference_rows))
    true_values = np.average(brute_force_rows(function, instance, reference), axis=0, weights=row_weights)
    true_baseline = np.average(function(reference), weights=row_weights)
    covered, baseline_covered = [], []
    for seed in range(150):
        rows, weights = draw_by_weight(row_weights, size, random)
        options = {"budget": budget, "seed": seed, "reference_rows": reference_rows, "weights": weights}
        result = attribution(function, instance, reference[rows], method, **options)
        covered.append((field(result, "low") <= true_values) & (true_values <= field(result, "high")))
        baseline_covered.append(abs(result.baseline - true_baseline) <= 2 * result.baseline_error)
    assert 0.92 <= np.mean(covered) <= 0.99
    if size < reference_rows:
        assert 0.92 <= np.mean(baseline_covered) <= 0.99


@pytest.mark.slow
def test_balanced_orderings_cover_and_keep_to_the_budget():
    function, (instance, reference) = tangled(1, 11), draw(1, 20, 11)
    row_weights = 0.6 ** np.arange(20)
    true_values = np.average(brute_force_rows(function, instance, reference), axis=0, weights=row_weights)
    covered = []
    for seed in range(40):
        weights = BackgroundWeights.whole(row_weights)
        result = explained(function, instance, reference, "auto", budget=10_000, seed=seed, weights=weights)
        assert result.effort.endswith("balanced")
        assert result.model_rows <= 10_000
        values = result.outputs["prediction"]
        covered.append((field(values, "low") - 1e-12 <= true_values) & (true_values <= field(values, "high") + 1e-12))
    has_error = field(values, "error") > 1e-9
    assert 0.92 <= np.mean(covered, axis=0)[has_error].mean() <= 0.99


def test_ties_follow_the_weights():
    # The two contributions are 3 and 1 against the first row, and 0 and 6 against the second.
    def ties(*weights):
        whole = BackgroundWeights.whole(np.array(weights))
        return attribution(lambda x: x.sum(axis=1), [0, 0], [[-3, -1], [0, -6]], "exact", weights=whole).ties

    assert (len(ties(3, 1)), len(ties(1, 1))) == (1, 0)


def test_many_rows_are_explained_against_the_weighted_pool():
    slopes, cells, weights = np.arange(6.0), draw(0, 8)[1], np.array([5, 0, 1, 1, 2, 0, 9, 1.0])
    rows = table(cells)
    subject, players = ModelWithShortcut(model_of(lambda x: x @ slopes, rows.columns)), {name: (name,) for name in rows}
    settings = Settings("auto", 4_000, "prediction", 0)
    explainer = Explainer(subject, TableReference.of(rows, weights), players, settings).for_own_draws(8)
    result = explainer.explain_table(rows, "prediction")
    assert result.values == pytest.approx(slopes * (cells - np.average(cells, axis=0, weights=weights)))


def planned_background(weights, positions, **shapley):
    frame = table(np.arange(len(weights))[:, None])
    selected = Selected(SimpleNamespace(frame=frame, weights=np.array(weights)), np.array(positions), "some rows", None)
    study = SimpleNamespace(
        spec=SimpleNamespace(shapley=schema.ShapleySpec(**shapley), output=schema.OutputSpec(), seed=0),
        rows=SimpleNamespace(select_weighted=lambda selector, key: selected),
        players={"x0": ("x0",)},
        features=["x0"],
    )
    return Explanations(study, {}, Tasks()).default


def test_a_planned_background_leaves_out_rows_of_weight_0():
    background = planned_background([7, 1, 0, 3.0], [1, 2, 3])
    assert (background.reference.rows, background.reference.background) == (2, [1, 3])
    assert background.weights.shares.tolist() == [0.25, 0.75]


def test_a_row_that_is_named_outright_is_the_reference_whatever_it_weighs():
    assert planned_background([1, 0.0], [1], reference={"row": 1}).reference.background == [1]


@pytest.mark.parametrize(
    ("weights", "message"), [([0, 0, 0.0], "weights are all 0 in some rows"), ([99, 1, 1.0], "gives no interval")]
)
def test_weights_that_leave_no_background_or_no_interval_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        planned_background(weights, [0, 1, 2], background=2)
