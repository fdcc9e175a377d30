"""Small data with every kind of column, and the plain exact engine as the oracle."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from reportgen.data.load import load_table
from reportgen.methods.shapley import exact
from reportgen.methods.shapley.game import MarginalGame, RowContrast
from reportgen.methods.shapley.shortcuts import find_shortcut
from reportgen.models import load
from reportgen.schema import spec as schema


def _data(rows=300):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": random.lognormal(size=rows),
            "debt": random.normal(size=rows).round(1),
            "years": random.integers(0, 6, size=rows),
            "noise": random.normal(size=rows),
            "assets": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
            "home": pd.Categorical(random.choice(["rent", "own", "other", "kin", None], size=rows)),
            "job": pd.Categorical(random.choice(["fixed", "free", "part"], size=rows)),
        }
    )
    score = (
        frame.debt * (frame.years > 2) * np.sign(frame.income - 1)
        + frame.assets.fillna(2) / 2
        + frame.home.isin(["own", "kin"]) * 1.5
        - (frame.job == "free")
        + np.log(frame.income)
        + random.normal(size=rows) / 2
    )
    return frame, score.to_numpy()


DATA, SCORE = _data()
COMPLETE = DATA[["income", "debt", "years", "noise"]]
GAPS = DATA[[*COMPLETE, "assets"]]
TWO = (np.median(SCORE) < SCORE).astype(int)
THREE = np.digitize(SCORE, np.quantile(SCORE, [1 / 3, 2 / 3]))
POSITIVE = np.exp(SCORE / 3)


def bound(estimator, frame):
    """The fitted estimator as a Model, and the table's rows."""
    table = load_table(frame, schema.DataSpec(), {})
    opened = load.open_model("model", schema.ModelSpec(), Path(), given=estimator)
    return load.bind(opened, table, schema.Spec(models={"model": opened.spec}), list(frame), table, None), table.frame


def found(estimator, frame):
    model, rows = bound(estimator, frame)
    return model, rows, *find_shortcut(model, rows, seed=0)


def singles(rows):
    return {column: (column,) for column in rows}


def random_contrast(rows, seed, background=12):
    """An instance, itself among its background; odd seeds put the columns in random groups."""
    random = np.random.default_rng(seed)
    picked = rows.iloc[random.choice(len(rows), size=background, replace=False)]
    players = singles(rows)
    if seed % 2:
        groups = np.array_split(random.permutation(list(rows)), min(3, rows.shape[1]))
        players = {f"group {number}": tuple(group.tolist()) for number, group in enumerate(groups)}
    return RowContrast.of(picked.iloc[:1], picked, players)


def solution(shortcut, contrast, scale="prediction"):
    offer = shortcut.offer(contrast, scale)
    assert offer.seconds >= 0
    values, clipped = shortcut.solve(offer, contrast, scale)
    return SimpleNamespace(values=values, clipped=clipped)


def assert_exact(model, shortcut, contrast, scale="prediction"):
    game = MarginalGame(contrast, model.predict, scale)
    expected = exact.solve(game)
    solved = solution(shortcut, contrast, scale)
    tolerance = (2e-5 if model.precision > 1e-10 else 1e-11) * np.abs(game.empty).max()
    if scale == "log-odds":  # the oracle's own probabilities keep few digits near 1
        tolerance = max(tolerance, 1e-7)
    np.testing.assert_allclose(solved.values, expected, rtol=0, atol=tolerance)
    assert solved.clipped == game.clipped
    assert not solved.values[~contrast.differs].any()
    return solved


def assert_exact_everywhere(estimator, frame, route):
    model, rows, shortcut, note = found(estimator, frame)
    assert (shortcut.margins.route, note) == (route, None)
    for seed in range(2):
        for scale in ("prediction", "log-odds") if model.probabilities else ("prediction",):
            assert_exact(model, shortcut, random_contrast(rows, seed), scale)
