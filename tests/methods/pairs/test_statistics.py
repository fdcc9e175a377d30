from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

import reportgen
from reportgen.methods.pairs import trees
from reportgen.methods.pairs.calls import (
    Blocks,
    Predictor,
    enumerated_indices,
    enumerated_statistics,
    exact_cell_means,
    pairs_of,
    sampled_cell_means,
    sampled_indices,
    sampled_statistics,
)
from reportgen.models.model import Model

PLAYERS = np.arange(4)
PAIRS = pairs_of(PLAYERS)
REPEATS = 300


def function(rows):
    a, b, c, d = rows.to_numpy().T
    return a * b + np.maximum(a + c, 0) * (d > 0) + np.tanh(b + c + d)


@pytest.fixture(scope="module")
def predictor():
    values = np.random.default_rng(0).normal(size=(120, 4))
    rows = pd.DataFrame(values + values[:, :1] / 2, columns=list("abcd"))
    model = Model("m", "", tuple(rows), ("prediction",), False, lambda frame: frame, function)
    return Predictor(
        model, "prediction", "prediction", "prediction", rows, {name: (name,) for name in rows}, shares_of(120)
    )


def shares_of(rows):
    weights = np.arange(rows) % 3 + 1
    return weights / weights.sum()


def assert_cover(estimates, truth):
    """The intervals hold the truth about 95 times in 100, and the estimates are centred on it."""
    covered = np.mean([(estimate.low <= truth) & (truth <= estimate.high) for estimate in estimates])
    assert 0.9 <= covered <= 0.99
    values = np.array([estimate.value for estimate in estimates])
    assert (np.abs(values.mean(axis=0) - truth) < values.std(axis=0) / 2).all()


@pytest.mark.parametrize("blocks", [Blocks(60, 8), Blocks(60, 4), Blocks(240, 2)])
@pytest.mark.slow
def test_sampled_statistics_cover_those_of_every_row(predictor, blocks):
    exact, _ = enumerated_statistics(predictor, PLAYERS, PLAYERS)
    runs = [
        sampled_statistics(predictor, PLAYERS, PLAYERS, blocks, np.random.default_rng(seed)) for seed in range(REPEATS)
    ]
    assert_cover([run.strength for run in runs], exact.strength.value)
    assert_cover([run.share for run in runs], exact.share.value)
    if blocks.side == 8:
        assert_cover([run.h2 for run in runs], exact.h2.value)
    else:
        # Small blocks often cannot tell a joint effect from 0, and H² is then withheld.
        low, high = np.array([(run.h2.low, run.h2.high) for run in runs]).transpose(1, 0, 2)
        assert ((low <= exact.h2.value) & (exact.h2.value <= high))[~np.isnan(low)].mean() >= 0.9


def test_sampled_indices_cover_those_of_every_coalition(predictor):
    predictor = replace(predictor, shares=shares_of(119))
    runs = [sampled_indices(predictor, PAIRS, 100, np.random.default_rng(seed)) for seed in range(REPEATS)]
    assert_cover(runs, enumerated_indices(predictor, PLAYERS, PAIRS).value)


def test_sampled_cells_cover_those_of_every_row(predictor):
    shares, cell_of_row = shares_of(120), np.digitize(predictor.rows["a"], [-1, 0, 1])
    _, by_row = enumerated_statistics(predictor, PLAYERS, PLAYERS)
    runs = [
        sampled_cell_means(predictor, PAIRS[0], cell_of_row, 100, np.random.default_rng(seed))
        for seed in range(REPEATS)
    ]
    assert_cover(runs, exact_cell_means(by_row[0], shares, cell_of_row).value)


def test_wide_trees_in_many_blocks_equal_calls_to_the_model(monkeypatch):
    monkeypatch.setattr(trees, "_BLOCK_ROWS", 16)
    monkeypatch.setattr(trees, "MAX_ROWS", 25)
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 17)).round(2)).add_prefix("x")
    forest = RandomForestRegressor(2, max_depth=3, random_state=0).fit(data, data["x16"] * data["x3"] + data["x9"])
    used = list(data.columns[forest.feature_importances_ > 0])

    def section(features, **shapley):
        spec = {"comparisons": [{"compare": "pairs", "features": features}], "shapley": shapley}
        return reportgen.build(spec, data=data, models={"m": forest}).comparisons[0]

    actual, expected = section(None), section(used, shortcuts=False)
    assert (actual.route, expected.route) == ("tree patterns", "every row")
    assert actual.share.value == pytest.approx(expected.share.value)
    strengths = [{pair.features: pair.strength for pair in one.pairs if pair.strength} for one in (actual, expected)]
    assert strengths[0] == pytest.approx(strengths[1])
    means = [[cell.value for row in one.surface.cells for cell in row if cell] for one in (actual, expected)]
    assert means[0] == pytest.approx(means[1])
