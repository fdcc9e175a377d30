import numpy as np
import pytest

from reportgen.methods import ale


def covered(curve, truth):
    return np.abs(np.array(curve.predictions) - truth) <= curve.half_widths


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.slow
def test_intervals_cover_across_bins(weighted):
    """For f = x z with z = x + noise, the mean step across a bin is its width times its middle."""
    random, edges, hits, size_hits = np.random.default_rng(0), np.linspace(0, 1, 11), [], []
    for _ in range(400):
        x = random.uniform(size=200)
        z = x + random.normal(size=200)
        weights = random.uniform(0.2, 3, 200) if weighted else np.ones(200)
        steps = ale.steps_across_bins(edges, x, weights)
        curve = ale.accumulated_effects(z[:, None] * np.diff(edges), steps, weights)
        truth = edges**2 / 2 - steps.shares @ edges**2 / 2
        hits.append(covered(curve, truth))
        size_hits.append(abs(curve.size - np.sqrt(steps.shares @ truth**2)) <= curve.size_half_width)
    assert 0.935 < np.mean(hits) < 0.975
    assert np.mean(hits, axis=0).min() > 0.92
    assert 0.92 < np.mean(size_hits) < 0.99


def test_intervals_cover_where_a_row_measures_two_steps():
    """For f = level × z, both of a row's steps are its z, whose mean is its level."""
    random, hits = np.random.default_rng(1), []
    for _ in range(400):
        levels, weights = random.integers(0, 4, 120), np.ones(120)
        z = levels + random.normal(size=120)
        steps = ale.steps_between_levels(4, levels, weights)
        curve = ale.accumulated_effects(np.tile(z[:, None], 3), steps, weights)
        truth = np.cumsum([0, 0.5, 1.5, 2.5])
        hits.append(covered(curve, truth - steps.shares @ truth))
    assert 0.93 < np.mean(hits) < 0.975


def test_the_intervals_of_the_partial_dependence_cover():
    random, grid = np.random.default_rng(2), np.array([-1.0, 0.5, 2.0])
    shares, hits = np.array([0.5, 0.3, 0.2]), []
    for _ in range(600):
        profiles = random.normal(1, 2, (40, 1)) * grid
        curve = ale.centred_dependence(profiles, shares, random.uniform(0.2, 3, 40))
        hits.append(covered(curve, grid - shares @ grid))
    assert 0.93 < np.mean(hits) < 0.975


def test_a_thin_bin_joins_its_neighbour():
    values = np.repeat([0.5, 1.5, 2.5, 3.5, 4.5], [2, 3, 0, 9, 1])
    assert ale.well_filled_edges(np.arange(6.0), values, np.ones(15)) == [0, 2, 5]
