"""What an explanation costs, and which engine pays it."""

import tracemalloc

import numpy as np
import pytest
from methods.shapley.games import ENGINES, attribution, draw, explained, field, table, tangled

from reportgen.core.errors import InputError
from reportgen.methods.shapley import exact
from reportgen.methods.shapley.game import MarginalGame, RowContrast


def counting(function, calls):
    return lambda x: calls.append(x.shape) or function(x)


@pytest.mark.parametrize("method", [*ENGINES, "auto"])
@pytest.mark.parametrize("budget", [500, 3_333])
def test_model_rows_are_counted_and_within_the_budget(method, budget):
    calls = []
    found = explained(counting(tangled(0), calls), *draw(0, 20), method, budget=budget)
    assert found.model_rows == sum(rows for rows, _ in calls)
    assert found.model_rows <= budget or method == "exact"
    assert len(calls) <= 3


def test_exact_enumerates_only_the_players_that_differ():
    background = [[0, 0, 0, 1, 1], [1, 1, 1, 1, 0], [1, 1, 1, 1, 1]]
    assert explained(lambda x: x.prod(axis=1), np.ones(5), background, "exact").model_rows == 1 + 3 + (2**3 - 2)


@pytest.mark.parametrize(("budget", "method"), [(1 + 10 * 63, "exact"), (10 * 63, "permutation")])
def test_auto_is_exact_where_that_fits(budget, method):
    assert explained(tangled(0), np.ones(6), np.zeros((10, 6)), "auto", budget=budget).method == method


def test_exact_refuses_42_features_before_any_mixed_row():
    calls = []
    with pytest.raises(InputError, match=r"42 features.*auto.*groups"):
        explained(counting(lambda x: x.sum(axis=1), calls), np.ones(42), np.zeros((5, 42)), "exact")
    assert sum(rows for rows, _ in calls) <= 6


@pytest.mark.parametrize("method", ["permutation", "monte-carlo"])
def test_a_small_budget_is_refused_with_one_that_works(method):
    game = tangled(0), np.ones(6), np.zeros((50, 6))
    with pytest.raises(InputError, match="Raise it to") as refusal:
        explained(*game, method, budget=60)
    enough = int(str(refusal.value).split("Raise it to ")[1].split(", or")[0].replace(",", ""))
    assert explained(*game, method, budget=enough).model_rows <= enough


@pytest.mark.parametrize(
    ("method", "rows", "differing", "budget"),
    [("permutation", 20, 300, 30_000), ("monte-carlo", 20_000, 300, 30_000), ("exact", 3, 13, 0)],
)
def test_batches_of_300_columns_are_bounded(method, rows, differing, budget):
    calls, slopes = [], np.arange(300.0)
    background = np.tile(np.arange(300) >= differing, (rows, 1))
    found = attribution(counting(lambda x: x @ slopes, calls), np.ones(300), background, method, budget=budget)
    assert field(found) == pytest.approx(slopes * (slopes < differing))
    assert 1_000_000 < max(rows * width for rows, width in calls) <= 2_000_000


def test_exact_never_holds_every_coalition_of_a_wide_table():
    rows = table([np.ones(300), np.arange(300) >= 18])
    contrast = RowContrast.of(rows[:1], rows[1:], {name: (name,) for name in rows})
    game = MarginalGame(
        contrast, None, "prediction", lambda _, joined: joined[:, :1] * 1.0, known=np.array([[1.0], [0.0]])
    )
    tracemalloc.start()
    values = exact.solve(game)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.ravel() == pytest.approx(np.eye(300)[0])
    assert peak < 300 * 2**18 / 4


@pytest.mark.parametrize("method", ["exact", "permutation"])
def test_batch_boundaries_change_nothing(method, monkeypatch):
    game = tangled(0, 11), *draw(0, 7, 11)
    whole = attribution(*game, method, budget=8_000)
    monkeypatch.setattr("reportgen.methods.shapley.game.BATCH_CELLS", 1)
    pieces = attribution(*game, method, budget=8_000)
    assert field(pieces) == pytest.approx(field(whole))
    assert field(pieces, "error") == pytest.approx(field(whole, "error"))
