"""The engines serve any value function, with no model, rows or columns behind it."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from methods.shapley.games import ENGINES

from reportgen.methods.shapley.effort import Settings, choose_engine, run_engine
from reportgen.methods.shapley.game import Mixer, RowContrast


class Tabulated:
    """One game, whose worths are listed by the coalition's number."""

    batch_rows = 1_000

    def __init__(self, worths):
        self.worths = worths
        self.players = len(worths).bit_length() - 1
        self.in_play = np.ones((1, self.players), dtype=bool)
        self.empty, self.full = worths[:1], worths[-1]

    def worth(self, rows, coalitions):
        return self.worths[coalitions @ 2 ** np.arange(self.players)]


def over_all_orderings(game):
    orderings = list(permutations(range(game.players)))
    values = np.zeros((game.players, len(game.full)))
    for ordering in orderings:
        coalition = 0
        for player in ordering:
            values[player] += game.worths[coalition + 2**player] - game.worths[coalition]
            coalition += 2**player
    return values / len(orderings)


def estimated(game, method):
    effort = choose_engine(game.in_play, Settings(method, 100_000, "prediction", 0))
    return run_engine(game, effort, np.random.default_rng(0), reference_rows=1)


@pytest.mark.parametrize("method", ENGINES)
def test_a_random_table_of_worths(method):
    game = Tabulated(np.random.default_rng(0).normal(size=(2**5, 2)))
    estimate = estimated(game, method)
    assert (np.abs(estimate.values - over_all_orderings(game)) <= 4 * estimate.error + 1e-12).all()
    assert estimate.error.max() < 0.02


@pytest.mark.parametrize("method", ENGINES)
def test_conditional_values_credit_a_feature_that_the_model_ignores(method):
    # f = x0, with x0 and x1 standard normal and correlated by 0.6, at x = (1, 2): E[f | x1] = 1.2.
    estimate = estimated(Tabulated(np.array([[0], [1], [1.2], [1]])), method)
    assert estimate.values.ravel() == pytest.approx([0.4, 0.6], abs=0.02 if method == "monte-carlo" else 1e-12)


@pytest.mark.parametrize("wide", [0, 70])  # so many columns overflow a number that has a digit for each
def test_equal_mixes_are_predicted_once_and_others_are_kept_apart(wide):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "size": random.choice([1.5, 2.5, np.nan], 12),
            "town": pd.Categorical(random.choice(["a", "b", None], 12)),
            "text": random.choice(["x", "y", None], 12),
            "day": pd.to_datetime(random.choice(["2020-01-01", "2021-01-01"], 12)),
            **{f"flag{number}": np.arange(12) % 2 for number in range(wide)},
        }
    )
    players = {"size": ("size",), "place": ("text", "town"), "rest": tuple(rows.columns[3:])}
    present, absent = random.integers(12, size=(2, 300))
    coalitions = random.random((300, 3)) < 0.5
    asked = []

    def predict(frame):
        asked.extend(zip(*(map(str, frame[name]) for name in rows), strict=True))
        return np.arange(len(frame), dtype=float)[:, None]

    answers = Mixer(rows, players, predict, 0).mixed(present, absent, coalitions)
    owner = {name: place for place, members in enumerate(players.values()) for name in members}
    expected = [
        tuple(str(rows[name][one if inside[owner[name]] else other]) for name in rows)
        for one, other, inside in zip(present[:60], absent[:60], coalitions[:60], strict=True)
    ]
    assert [asked[int(answer)] for answer in answers[:60]] == expected
    assert len(asked) == len(set(asked)) < 100


def test_none_and_nan_are_not_taken_for_each_other():
    rows, players = pd.DataFrame({"text": pd.Series([None, np.nan, None, "x"], dtype=object)}), {"text": ("text",)}
    mixer = Mixer(rows, players, lambda frame: np.array([[float(cell is None)] for cell in frame["text"]]), 0)
    assert mixer.unmixed(np.arange(4)).tolist() == [1, 0, 1, 0]
    assert RowContrast.of(rows.iloc[:1], rows, players).differs.ravel().tolist() == [False, True, False, True]
