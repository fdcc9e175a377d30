"""Every engine gives the Shapley values of the same game."""

import numpy as np
import pytest
from methods.shapley.games import ENGINES, assert_agrees, attribution, brute_force, draw, explained, field, tangled
from scipy.special import expit, logit, softmax

AMPLE = 160_000
engines = pytest.mark.parametrize("method", ENGINES)
seeds = pytest.mark.parametrize("seed", range(5))


@seeds
@pytest.mark.parametrize("method", ["exact", "permutation"])
def test_efficiency(method, seed):
    function, (instance, background) = tangled(seed), draw(seed)
    found = attribution(function, instance, background, method, budget=300, seed=seed)
    assert found.prediction == pytest.approx(function(instance[None])[0])
    assert found.baseline == pytest.approx(function(background).mean())
    assert field(found).sum() == pytest.approx(found.prediction - found.baseline, abs=1e-12)


def test_monte_carlo_is_efficient_in_expectation_and_states_its_gap():
    function, (instance, background) = tangled(0), draw(0)
    gap = function(instance[None])[0] - function(background).mean()
    runs = [attribution(function, instance, background, "monte-carlo", seed=seed) for seed in range(60)]
    missed = np.array([gap - field(found).sum() for found in runs])
    assert [found.residual for found in runs] == pytest.approx(missed)
    assert missed.std() > 1e-3
    assert abs(missed.mean()) < 3 * missed.std() / np.sqrt(len(runs))


@seeds
@engines
def test_symmetry(method, seed):
    function, (instance, background) = tangled(seed), draw(seed)
    swap = [1, 0, 2, 3, 4, 5]
    instance[1] = instance[0]
    background = np.vstack([background, background[:, swap]])
    found = attribution(lambda x: function(x) + function(x[:, swap]), instance, background, method, budget=AMPLE)
    first, second = found.contributions[:2]
    assert abs(first.value - second.value) <= 4 * (first.error + second.error) + 1e-12


@engines
def test_interchangeable_players_are_tied_as_often_as_a_95_percent_interval_allows(method):
    function, (instance, background) = tangled(0), draw(0)
    swap = [1, 0, 2, 3, 4, 5]
    instance[1] = instance[0]
    background = np.vstack([background, background[:, swap]])

    def share_tied(extra_slope):
        def model(x):
            return function(x) + function(x[:, swap]) + extra_slope * x[:, 0]

        runs = [attribution(model, instance, background, method, seed=seed) for seed in range(60)]
        return np.mean([("x0", "x1") in run.ties or ("x1", "x0") in run.ties for run in runs])

    assert share_tied(0) >= (1 if method == "exact" else 0.88)
    assert share_tied(20) == 0


@seeds
@engines
def test_dummy(method, seed):
    found = attribution(tangled(seed), *draw(seed, width=7), method, seed=seed)
    unused = found.contributions[6]
    # A matrix product may round a row differently by its place in the batch.
    assert [unused.value, unused.low, unused.high] == pytest.approx([0, 0, 0], abs=1e-14)


@seeds
@engines
def test_additivity(method, seed):
    first, second, game = tangled(seed), tangled(seed + 100), draw(seed)
    parts = [field(attribution(function, *game, method, seed=seed)) for function in (first, second)]
    whole = attribution(lambda x: first(x) + 3 * second(x), *game, method, seed=seed)
    assert field(whole) == pytest.approx(parts[0] + 3 * parts[1], abs=1e-12)


@engines
def test_linear_closed_form(method):
    slopes, (instance, background) = np.array([3, -2, 0.5, 1, -1, 4]), draw(1)
    found = attribution(lambda x: 7 + x @ slopes, instance, background, method, budget=AMPLE)
    assert_agrees(found, slopes * (instance - background.mean(axis=0)))
    assert method == "monte-carlo" or field(found, "error").max() < 1e-12


@seeds
@engines
@pytest.mark.parametrize("rows", [1, 12])
def test_brute_force(method, seed, rows):
    function, game = tangled(seed), draw(seed, rows)
    assert_agrees(attribution(function, *game, method, budget=AMPLE), brute_force(function, *game))


@engines
def test_a_group_is_one_player(method):
    function, game, groups = tangled(2), draw(2), [[0, 4], [1], [2, 3, 5]]
    found = attribution(function, *game, method, budget=AMPLE, groups=groups)
    assert_agrees(found, brute_force(function, *game, groups))


@engines
@pytest.mark.parametrize(("scale", "link"), [("prediction", lambda share: share), ("log-odds", logit)])
def test_each_class_on_each_scale(method, scale, link):
    margins, game, classes = [tangled(seed) for seed in range(3)], draw(3), ("low", "mid", "high")

    def shares(x):
        return softmax(np.column_stack([margin(x) for margin in margins]) / 2, axis=1)

    found = explained(shares, *game, method, budget=2 * AMPLE, scale=scale, outputs=classes)
    assert not found.clipped
    for place, name in enumerate(classes):
        assert_agrees(found.outputs[name], brute_force(lambda x, place=place: link(shares(x)[:, place]), *game))
        assert found.outputs[name].response == pytest.approx(shares(game[0][None])[0, place])


@engines
def test_log_odds_of_certainties_are_clipped_and_say_so(method):
    found = explained(lambda x: x[:, 0] > 0, [1, 1], [[-1, 0]], method, scale="log-odds")
    assert found.clipped
    assert field(found.outputs["prediction"]) == pytest.approx([-2 * logit(1e-9), 0])


def test_clipping_of_a_mixed_row_alone_is_disclosed():
    assert explained(lambda x: expit(99 * (x[:, 0] - x[:, 1])), [1, 1], [[0, 0]], "exact", scale="log-odds").clipped


def test_shap_exact_explainer_agrees(monkeypatch):
    monkeypatch.setattr("numba.config.DISABLE_JIT", True)  # compiling shap takes far longer than four features do
    import shap

    function, (instance, background) = tangled(4), draw(4, 30)
    expected = shap.ExactExplainer(function, background)(instance[None]).values[0]
    assert field(attribution(function, instance, background, "exact")) == pytest.approx(expected, abs=1e-12)


@engines
def test_a_product_of_three_is_split_in_thirds(method):
    found = attribution(lambda x: x[:, :3].prod(axis=1), np.ones(6), np.zeros((1, 6)), method, budget=AMPLE)
    assert_agrees(found, np.array([1, 1, 1, 0, 0, 0]) / 3)


@pytest.mark.parametrize("method", ["auto", "permutation", "monte-carlo"])
def test_a_sum_of_thirty_gives_thirty_ones(method):
    assert field(attribution(lambda x: x.sum(axis=1), np.ones(30), np.zeros((1, 30)), method)).tolist() == [1] * 30


@engines
def test_the_instance_as_a_background_row_adds_zeros(method):
    function, (instance, background) = tangled(5), draw(5, 3)
    found = attribution(function, instance, np.vstack([background, instance]), method, budget=AMPLE)
    assert_agrees(found, brute_force(function, instance, background) * 3 / 4)
    assert not field(attribution(function, instance, instance[None], method)).any()


@engines
def test_missing_values_agree_only_with_each_other(method):
    inner, (instance, background) = tangled(6), draw(6)
    instance[0] = background[:4, 0] = background[2:6, 1] = np.nan

    def function(x):
        return inner(np.nan_to_num(x, nan=2))

    found = attribution(function, instance, background, method, budget=AMPLE)
    assert_agrees(found, brute_force(function, instance, background))


@engines
def test_one_feature_takes_the_whole_gap(method):
    found = attribution(lambda x: x[:, 0] ** 2, [3], [[1], [2], [3]], method)
    assert_agrees(found, np.array([9 - 14 / 3]))


@engines
@pytest.mark.parametrize("factor", [1e10, 1e-9])
def test_the_size_of_the_output_changes_nothing_else(method, factor):
    function, game = tangled(7), draw(7, 20)
    plain = attribution(function, *game, method, reference_rows=500)
    scaled = attribution(lambda x: factor * function(x), *game, method, reference_rows=500)
    for name in ("value", "low", "high"):
        assert field(scaled, name) / factor == pytest.approx(field(plain, name), rel=1e-9)
    assert (scaled.ties, scaled.fragile) == (plain.ties, plain.fragile)


@seeds
def test_a_walk_and_its_reverse_are_exact_for_two_way_interactions(seed):
    pairs, game = np.random.default_rng(seed).normal(size=(6, 6)), draw(seed)

    def function(x):
        return (x @ pairs * x).sum(axis=1)

    assert field(attribution(function, *game, "permutation", budget=300)) == pytest.approx(brute_force(function, *game))
