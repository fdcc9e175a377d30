import itertools

import numpy as np
import pandas as pd
import pytest

from reportgen.data.evaluate import evaluate
from reportgen.data.load import load_table
from reportgen.methods.subgroups import find_subgroup, halves
from reportgen.schema.spec import DataSpec

ROWS = 600
THIRD = np.arange(ROWS) % 3 == 0


def noise(rows=ROWS, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


def find(frame, values, seed=0, **keys):
    ones = np.ones(len(frame))
    return find_subgroup(frame, values, values.var() * ones, ones, halves(len(frame), seed)[0], **keys)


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
    found = find(table.frame, noise() + 2 * THIRD)
    assert found.columns == [name]
    assert found.mask.tolist() == THIRD.tolist()
    assert evaluate(found.expression, table).fillna(False).tolist() == THIRD.tolist()


def test_two_conditions_are_found_on_the_side_that_is_asked_for():
    random = np.random.default_rng(2)
    frame = pd.DataFrame(
        {"region": random.choice(["east", "west", "north"], 4000), "age": random.integers(20, 70, 4000)}
    )
    planted = (frame.region == "east") & (frame.age < 30)
    values, weights, variances = noise(4000) - 2 * planted.to_numpy(), *random.uniform(0.5, 2, (2, 4000))
    found = find_subgroup(frame, values, variances, weights, halves(4000, 0)[0])
    assert (found.expression, found.mask.tolist()) == ("region == 'east' and age < 30", planted.tolist())
    assert values[find(frame, values, positive=True).mask].mean() > 0


def test_noise_is_not_confirmed_however_well_it_was_searched():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 4)), columns=list("abcd"))
    z = []
    for seed in range(1, 41):
        values = noise(seed=seed)
        mask = find(frame, values, seed, positive=True).mask
        z.append([values[half] @ mask[half] / np.sqrt(mask[half].sum()) for half in halves(ROWS, seed)])
    searched, held_out = np.mean(z, axis=0)
    assert searched > 2
    assert abs(held_out) < 0.5


@pytest.mark.parametrize(("planted", "expression"), [(-9, "months == -9"), (1, "months < 2 and months != -9")])
def test_a_special_code_is_a_level_and_lies_in_no_range(planted, expression):
    months = np.resize([-9, 1, 2, 3], ROWS)
    table = load_table(pd.DataFrame({"months": months}), DataSpec(), {})
    found = find(table.frame, noise() + 2 * (months == planted), special={"months": [-9.0]})
    assert found.expression == expression
    assert found.mask.tolist() == evaluate(expression, table).tolist() == (months == planted).tolist()


def test_no_subgroup_is_small_or_cannot_be_written():
    rare = np.arange(ROWS) < 20
    frames = [{"name": np.where(rare, "few", None)}, {"a`b": THIRD}, {"level": either('it\'s "x"', None)}]
    for columns, planted in itertools.product(frames, (rare, THIRD)):
        found = find(pd.DataFrame(columns), noise() + 9 * planted, 0)
        assert found is None or found.expression.startswith("missing(")
    assert find(pd.DataFrame({"a": noise(59)}), noise(59), 0) is None
    assert find(pd.DataFrame({"a": noise()}), np.zeros(ROWS), 0) is None
