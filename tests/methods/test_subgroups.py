import itertools

import numpy as np
import pandas as pd
import pytest

from reportgen.data.evaluate import evaluate
from reportgen.data.load import load_table
from reportgen.methods.subgroups import find_subgroup
from reportgen.schema.spec import DataSpec

ROWS = 600
THIRD = np.arange(ROWS) % 3 == 0


def noise(rows=ROWS, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


def either(inside, outside):
    return pd.Series([inside if flag else outside for flag in THIRD])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("region", either("east", "west")),
        ("home town", either("l'Aquila", "Rome")),
        ("in", either('the "big" one', "small")),
        ("2nd.try", either("007", "x7")),
        ("größe", either("a", "b").astype("category")),
        ("owner", either(True, False)),
        ("owner", either(False, True).where(np.arange(ROWS) != 1)),
        ("income", either(np.nan, 3.5)),
        ("change", either(-2.5e-7, 1e-8)),
        ("share", either(0.7, 0.6).astype("float32")),
        ("stamp", either(1_700_000_001, 1_700_000_000)),
        ("count", either(3, 2).astype("Int64").where(np.arange(ROWS) != 1)),
        ("opened", pd.to_datetime(either("2026-03-04", "2026-03-03"))),
        ("opened", pd.to_datetime(either("2026-03-04 10:30", "2026-03-04 09:00"))),
        ("opened", pd.to_datetime(either("2026-07-01", "2026-01-15")).dt.tz_localize("Europe/Paris")),
        ("opened", pd.to_datetime(either("2026-07-01 08:00", "2026-07-01 03:00")).dt.tz_localize("Asia/Tokyo")),
    ],
)
def test_the_expression_selects_the_planted_rows(name, cells):
    table = load_table(pd.DataFrame({name: cells, "other": noise(seed=1)}), DataSpec(), {})
    found = find_subgroup(table.frame, noise() + 2 * THIRD, seed=0)
    assert found.columns == (name,)
    assert found.mask.tolist() == THIRD.tolist()
    assert evaluate(found.expression, table).fillna(False).tolist() == THIRD.tolist()


def test_two_conditions_are_found_and_each_half_has_its_own_figures():
    random = np.random.default_rng(2)
    frame = pd.DataFrame(
        {"region": random.choice(["east", "west", "north"], 4000), "age": random.integers(20, 70, 4000)}
    )
    planted = (frame.region == "east") & (frame.age < 30)
    values, weights, variances = noise(4000) - 2 * planted.to_numpy(), *random.uniform(0.5, 2, (2, 4000))
    found = find_subgroup(frame, values, 0, weights=weights, variances=variances)
    assert found.expression == "region == 'east' and age < 30"
    assert sorted([*found.searched.positions, *found.held_out.positions]) == np.flatnonzero(planted).tolist()
    for half in (found.searched, found.held_out):
        w, x, v = (each[half.positions] for each in (weights, values, variances))
        assert half.mean == pytest.approx(np.average(x, weights=w))
        assert half.z == pytest.approx(w @ x / np.sqrt(w**2 @ v))
    assert find_subgroup(frame, values, 0, positive=True).held_out.z < 3


def test_noise_is_not_confirmed_however_well_it_was_searched():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 4)), columns=list("abcd"))
    found = [find_subgroup(frame, noise(seed=seed), seed, positive=True) for seed in range(1, 41)]
    assert np.mean([each.searched.z for each in found]) > 2
    assert abs(np.mean([each.held_out.z for each in found])) < 0.5


def test_no_subgroup_is_small_or_cannot_be_written():
    rare = np.arange(ROWS) < 20
    frames = [{"name": np.where(rare, "few", None)}, {"a`b": THIRD}, {"level": either('it\'s "x"', None)}]
    for columns, planted in itertools.product(frames, (rare, THIRD)):
        found = find_subgroup(pd.DataFrame(columns), noise() + 9 * planted, 0)
        assert found is None or found.expression.startswith("missing(")
    assert find_subgroup(pd.DataFrame({"a": noise(59)}), noise(59), 0) is None
    assert find_subgroup(pd.DataFrame({"a": noise()}), np.zeros(ROWS), 0) is None
