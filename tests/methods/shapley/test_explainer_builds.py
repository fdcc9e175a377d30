"""Shapley values as a whole build states them."""

import numpy as np
import pytest
from methods.shapley.games import ENGINES, brute_force, draw, table, tangled
from support import build

FUNCTION = tangled(0)
CELLS = draw(0, 80)[1]
DATA = table(CELLS)


def model(rows):
    return FUNCTION(rows.to_numpy())


def built(data, model, **spec):
    return build(data, model, **spec).to_dict()


def values(explanation):
    return [part["value"] for part in explanation["contributions"]]


@pytest.mark.parametrize(
    ("reference", "rows"), [({}, slice(None)), ({"row": 7}, [7]), ({"where": "x2 > 0.5"}, CELLS[:, 2] > 0.5)]
)
def test_references_and_groups(reference, rows):
    spec = {"groups": {"pair": ["x1", "x4"]}, "shapley": {"reference": reference} if reference else {}}
    (found,) = built(DATA, model, **spec)["explanations"]
    assert values(found) == pytest.approx(brute_force(FUNCTION, CELLS[0], CELLS[rows], [[0], [1, 4], [2], [3], [5]]))
    assert found["exact"]


def test_the_listed_background_rows_give_the_stated_values():
    results = built(DATA, model, shapley={"background": 15})
    (found,), listed = results["explanations"], results["references"]["default"]["background"]
    assert len(set(listed)) == 15
    assert values(found) == pytest.approx(brute_force(FUNCTION, CELLS[0], CELLS[listed]))
    assert not found["exact"]


def test_the_background_is_as_large_as_the_budget_allows():
    results = built(DATA, model, shapley={"method": "permutation", "budget": 1 + 30 * (1 + 2 * 2 * 5)})
    assert len(results["references"]["default"]["background"]) == 30


@pytest.mark.parametrize("method", ENGINES)
def test_a_row_gets_the_same_numbers_alone_in_a_batch_and_in_another_order(method):
    def numbers(*rows, seed=0):
        spec = {"shapley": {"method": method, "budget": 900}, "decision": {"cutoff": 0}, "seed": seed}
        results = built(DATA, model, instances=[{"row": row} for row in rows], **spec)
        own = [
            one for key in ("explanations", "profiles", "flips") for one in results[key] if one["instance"] == "row 3"
        ]
        return own, results["instances"][rows.index(3)]

    assert numbers(3) == numbers(3, 5, 9) == numbers(9, 3) != numbers(3, seed=1)


def test_population_importance_of_a_linear_model():
    slopes, cells = np.array([3, -2, 0.5, 1, -1, 0]), CELLS[:40]
    comparisons = [{"compare": "population", "sample": 40}]
    (found,) = built(table(cells), lambda rows: rows.to_numpy() @ slopes, comparisons=comparisons)["comparisons"]
    expected = slopes * (cells - cells.mean(axis=0))
    assert values(found["splits"][0]) == pytest.approx(np.abs(expected).mean(axis=0))
    for swarm in found["swarms"]:
        fives = np.sort(expected[:, int(swarm["feature"][1])]).reshape(-1, 5)
        assert swarm["contributions"] == pytest.approx(fives.mean(axis=1))
