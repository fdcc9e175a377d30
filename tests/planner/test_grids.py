"""Grids hold only values that exist, and only so many of them."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import build, caveats

import reportgen

CODES = [20, 30, 60, 120, 190]
TERMS = pd.DataFrame({"term": [36, 36, 60] * 40, "a": np.random.default_rng(0).uniform(size=120)})


def one_hot_model(frame, target):
    encoder = make_column_transformer((OneHotEncoder(), ["code"]), remainder="passthrough")
    return make_pipeline(encoder, LinearRegression()).fit(frame, target)


def uses_everywhere(feature):
    """A spec with every analysis that varies the feature."""
    return {
        "decision": {"cutoff": 0.5},
        "checks": [{"check": "monotone", "feature": feature, "direction": "increasing"}],
        "comparisons": [
            {"compare": "interaction", "features": [feature, "a"]},
            {"compare": "population", "features": [feature], "sample": 10},
        ],
    }


@pytest.mark.parametrize("repeats", [5, 24])
def test_codes_behind_an_encoder_that_refuses_others(repeats):
    frame = pd.DataFrame({"code": CODES * repeats, "a": np.random.default_rng(0).uniform(size=5 * repeats)})
    report = build(frame, one_hot_model(frame, 1.0 * (frame["code"] == 60)), **uses_everywhere("code"))
    assert report.results.profiles[0].grid == CODES
    assert (report.flips[0].value, report.flips[0].extent) == (60, None)


def test_a_range_of_codes_picks_among_them():
    frame = pd.DataFrame({"code": CODES * 5})
    model = one_hot_model(frame, frame["code"])
    assert build(frame, model, features={"code": {"range": [20, 100]}}).results.profiles[0].grid == [20, 30, 60]
    with pytest.raises(reportgen.InputError, match="the range holds none"):
        build(frame, model, features={"code": {"range": [70, 100]}})


@pytest.mark.parametrize("unit", [1, 0.125])
def test_a_term_of_36_or_60_is_never_anything_else(unit):
    seen = set()

    def model(rows):
        seen.update(rows["term"] / unit)
        return rows["term"] / unit / 96

    report = build(TERMS.assign(term=TERMS["term"] * unit), model, **uses_everywhere("term"))
    assert seen == {36, 60}
    flip = report.flips[0]
    assert (flip.value, flip.low, flip.high, flip.direction) == (60 * unit, 60 * unit, 60 * unit, "up")


@pytest.mark.parametrize(
    ("feature", "grid", "flip"), [({"grid": [36, 50]}, [36, 50], 50), ({"range": [36, 60]}, [*range(36, 61)], 48)]
)
def test_a_declared_grid_or_range_wins(feature, grid, flip):
    report = build(TERMS, lambda rows: rows["term"] / 96, features={"term": feature}, decision={"cutoff": 0.5})
    assert (report.results.profiles[0].grid, report.flips[0].value) == (grid, flip)


@pytest.mark.parametrize(
    ("values", "discrete"),
    [
        ([10, 50] * 15, True),
        ([10, 50] * 14, False),  # too few rows to tell
        ([*range(10, 50, 2)] * 10, True),
        ([*range(10, 50, 2)] * 9, False),
        ([*range(10, 52, 2)] * 50, False),  # more than a handful
        ([10] * 200 + [50], True),
        ([10] * 200 + [23, 31, 50], False),  # an amount that is seldom above its floor
    ],
)
def test_when_the_data_show_a_number_to_be_discrete(values, discrete):
    grid = build(pd.DataFrame({"x": values}), lambda rows: rows["x"]).results.profiles[0].grid
    assert grid == (sorted(set(values)) if discrete else [*range(min(values), max(values) + 1)])


@pytest.fixture(scope="module")
def many_levels():
    """25 common levels of 4 rows, 1,075 of one row and one of none. The first instance has a rare one."""
    names = [f"common {number:02}" for number in range(25)] * 5 + [f"rare {number:04}" for number in range(1_075)]
    return build(
        pd.DataFrame(
            {
                "text": pd.Categorical(names, [*sorted(set(names)), "unheard of"]),
                "other": [name.upper() for name in names],
            }
        ),
        lambda rows: rows["text"].str.len() + rows["other"].str.startswith("C"),
        instances=[{"row": 625}, {"name": "new", "row": 0, "set": {"text": "unheard of"}}],
        comparisons=[{"compare": "interaction", "features": ["text", "other"], "instances": ["row 625"]}],
    )


def test_many_levels_are_drawn_and_listed_by_the_commonest(many_levels):
    expected = [*(f"common {number:02}" for number in range(25)), "rare 0500"]
    assert many_levels.results.profiles[0].grid == many_levels.comparisons[0].surface.grids[0] == expected
    assert json.dumps(many_levels.to_dict()).count("rare 0") == json.dumps(many_levels.to_dict()).count("rare 0500")
    # Under each instance's table, and under the interaction.
    assert many_levels.to_html().count("are drawn for text (1,100 levels) and other (1,100 levels).") == 3


def test_a_flip_is_sought_among_more_levels_than_are_drawn():
    frame = pd.DataFrame({"shop": [f"shop {number:03}" for number in range(200)] * 5})
    report = build(frame, lambda rows: 1.0 * (rows["shop"] == "shop 150"), decision={"cutoff": 0.5})
    assert report.flips[0].value == "shop 150"


def test_an_unlisted_level_is_still_in_the_data(many_levels):
    assert [caveat.instance for caveat in caveats(many_levels, "out-of-range")] == ["new"]
    assert many_levels.instances[0].standing["text"] == 1 / 1_200
