"""The nearest plausible value that changes a decision."""

import numpy as np
import pandas as pd
import pytest
from methods.profiles.cases import built, by_feature, every_type

EVEN = pd.DataFrame({"x": np.random.default_rng(0).uniform(0, 100, 300)})
DATA = every_type()


def flips(frame, model, values, cutoff=0.5, **spec):
    instances = [{"name": "asked", "values": values}]
    return by_feature(built(frame, model, instances=instances, decision={"cutoff": cutoff}, **spec)["flips"])


@pytest.mark.parametrize(("own", "side"), [(20, 1), (80, -1)])
def test_a_flip_lies_just_past_the_crossing(own, side):
    flip = flips(EVEN, lambda rows: rows["x"] ** 2, {"x": own}, cutoff=2_000)["x"]
    assert 0 < side * (float(f"{flip['value']:.12g}") - np.sqrt(2_000)) < 1e-3
    assert flip["prediction"] == pytest.approx(flip["value"] ** 2)


@pytest.mark.parametrize(("own", "expected"), [(44, 10 * np.sqrt(2) + 25), (49, 50 + np.pi), (95, 55 + np.pi)])
def test_the_nearest_of_many_crossings_wins(own, expected):
    def model(rows):
        x = rows["x"]
        return ((x < 10 * np.sqrt(2) + 25) & (x % 4 > 1) | x.between(50 + np.pi, 55 + np.pi)).astype(float)

    assert flips(EVEN, model, {"x": own})["x"]["value"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("own", "expected"), [(100, 51_237), (90_000, 51_236)])
def test_whole_numbers_flip_at_the_very_number_and_the_cutoff_counts_as_above(own, expected):
    frame = (EVEN * 1_000).astype(int)
    assert flips(frame, lambda rows: rows["x"], {"x": own}, cutoff=51_237)["x"]["value"] == expected


def test_a_single_precision_flip_is_stated_in_few_digits():
    flip = flips(EVEN.astype("float32"), lambda rows: (rows["x"] > 61.12345).astype(float), {"x": 20})["x"]
    assert flip["value"] == 61.1235


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("day", "2021-07-14"),
        ("zoned day", "2021-07-14"),
        ("moment", "2021-07-13T09:30:01"),
        ("zoned moment", "2021-07-13T09:30:01+02:00"),
    ],
)
def test_dates_flip_to_the_day_or_the_second(name, expected):
    edge = pd.Timestamp("2021-07-13 09:30", tz=DATA[name].dt.tz)
    frame = DATA[[name]].sort_values(name, ignore_index=True)
    found = built(frame, lambda rows: (rows[name] > edge).astype(float), decision={"cutoff": 0.5})
    assert found["flips"][0]["value"] == expected


def test_a_category_flips_to_the_commonest_level_that_does():
    frame = pd.DataFrame({"home": ["rent"] * 50 + ["other"] * 20 + ["own"] * 30, "flag": [True, False] * 50})
    found = flips(frame, lambda rows: 1.0 * ((rows["home"] != "rent") | rows["flag"]), {"home": "rent", "flag": False})
    assert (found["home"]["value"], found["flag"]["value"]) == ("own", True)


def test_a_missing_value_flips_to_the_one_nearest_the_median():
    frame = EVEN.mask(np.arange(300)[:, None] % 5 == 0)
    found = built(frame, lambda rows: ((rows["x"] < 20) | (rows["x"] > 70)).astype(float), decision={"cutoff": 0.5})
    assert 70 < found["flips"][0]["value"] < 70.001


def test_no_flip_where_none_is_plausible_allowed_or_free():
    frame = EVEN.assign(twin=EVEN["x"] + np.random.default_rng(1).normal(size=300))
    frame[["capped", "fixed", "idle", "free"]] = np.random.default_rng(2).uniform(0, 100, (300, 4))
    found = flips(
        frame,
        lambda rows: rows[["x", "capped", "fixed", "free"]].max(axis=1),
        dict.fromkeys(frame, 20),
        cutoff=80,
        constraints=["capped < 70"],
        features={"fixed": {"fixed": True}},
    )
    values = {name: flip["value"] for name, flip in found.items()}
    assert values == {"x": None, "twin": None, "capped": None, "idle": None, "free": 80}


def test_an_outlier_does_not_coarsen_a_flip():
    frame = pd.concat([EVEN, pd.DataFrame({"x": [999_999_999.0]})], ignore_index=True)
    assert flips(frame, lambda rows: rows["x"], {"x": 20}, cutoff=41.2345)["x"]["value"] == pytest.approx(
        41.2345, abs=2e-3
    )


def test_a_flip_far_from_zero_survives_printing():
    flip = flips(EVEN + 1e10, lambda rows: rows["x"] - 1e10, {"x": 1e10 + 20}, cutoff=41.2345)["x"]
    assert 41.2345 <= float(f"{flip['value']:.12g}") - 1e10 < 42.3
