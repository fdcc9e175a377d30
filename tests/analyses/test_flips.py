"""The nearest plausible value that changes a decision."""

import re

import numpy as np
import pandas as pd
import pytest
from methods.profiles.cases import by_feature, every_type
from support import build

import reportgen

EVEN = pd.DataFrame({"x": np.random.default_rng(0).uniform(0, 100, 300)})
DATA = every_type()


def flips(frame, model, values, cutoff=0.5, **spec):
    instances = [{"name": "asked", "values": values}]
    return by_feature(build(frame, model, instances=instances, decision={"cutoff": cutoff}, **spec).to_dict()["flips"])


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
    results = build(frame, lambda rows: (rows[name] > edge).astype(float), decision={"cutoff": 0.5}).to_dict()
    assert results["flips"][0]["value"] == expected


def test_a_category_flips_to_the_commonest_level_that_does():
    frame = pd.DataFrame({"home": ["rent"] * 50 + ["other"] * 20 + ["own"] * 30, "flag": [True, False] * 50})
    results = flips(
        frame, lambda rows: 1.0 * ((rows["home"] != "rent") | rows["flag"]), {"home": "rent", "flag": False}
    )
    assert (results["home"]["value"], results["flag"]["value"]) == ("own", True)


def test_no_flip_where_none_is_plausible_allowed_or_free():
    frame = EVEN.assign(follower=EVEN["x"] + np.random.default_rng(1).normal(size=300))
    frame[["capped", "fixed", "idle", "free"]] = np.random.default_rng(2).uniform(0, 100, (300, 4))
    results = flips(
        frame,
        lambda rows: rows[["x", "capped", "fixed", "free"]].max(axis=1),
        dict.fromkeys(frame, 20),
        cutoff=80,
        constraints=["capped < 70"],
        features={"fixed": {"fixed": True}},
    )
    values = {name: flip["value"] for name, flip in results.items()}
    assert values == {"x": None, "follower": None, "capped": None, "idle": None, "free": 80}


def test_an_outlier_does_not_coarsen_a_flip():
    frame = pd.concat([EVEN, pd.DataFrame({"x": [999_999_999.0]})], ignore_index=True)
    assert flips(frame, lambda rows: rows["x"], {"x": 20}, cutoff=41.2345)["x"]["value"] == pytest.approx(
        41.2345, abs=2e-3
    )


def test_a_flip_far_from_zero_survives_printing():
    flip = flips(EVEN + 1e10, lambda rows: rows["x"] - 1e10, {"x": 1e10 + 20}, cutoff=41.2345)["x"]
    assert 41.2345 <= float(f"{flip['value']:.12g}") - 1e10 < 42.3


WHOLE = pd.DataFrame({"x": np.arange(1_000) % 200})
WITH_MISSING = WHOLE.mask(np.arange(1_000)[:, None] % 7 == 0)


def decided(frame, rule, own, **spec):
    """The flip of x for a model that says yes where the rule holds, and the text of its cell on the page."""
    report = build(
        frame,
        lambda rows: rule(rows["x"]).astype(float),
        instances=[{"name": "asked", "values": {"x": own}}],
        decision={"cutoff": 0.5},
        **spec,
    )
    cell = re.search(r'<td class="flip[^>]*>(.*?)</td>', report.to_html())[1]
    return report.flips[0], " ".join(re.sub("<.*?>", " ", cell).split())


@pytest.mark.parametrize(
    ("rule", "value", "text"),
    [
        (lambda x: x >= 70, 70, "70 or more up to "),
        (lambda x: x <= 150, 150, "150 or less down to "),
        (lambda x: x.between(60, 130), 60, "between 60 and 130"),
    ],
)
def test_a_missing_value_flips_where_the_curve_crosses(rule, value, text):
    flip, cell = decided(WITH_MISSING, rule, None)
    assert (flip.value, flip.direction) == (value, None)
    assert cell.startswith(text)


def test_a_missing_value_that_any_value_would_flip():
    assert decided(WITH_MISSING, lambda x: x.notna(), None)[1].startswith("any value from ")


@pytest.mark.parametrize(
    ("rule", "value", "direction", "extent"),
    [
        (lambda x: x.between(90, 95) | (x >= 160), 160, "up", "or more"),
        (lambda x: x.between(90, 95) | (x <= 30), 30, "down", "or less"),
        (lambda x: x.between(20, 95) | (x >= 160), 95, "down", "between"),
        (lambda x: x.between(90, 95), 95, "down", "between"),
    ],
)
def test_a_lasting_or_wide_change_is_preferred_to_a_narrow_one(rule, value, direction, extent):
    flip, _ = decided(WHOLE, rule, 100)
    assert (flip.value, flip.direction, flip.extent) == (value, direction, extent)


def test_a_stretch_ends_where_plausibility_does():
    flip, cell = decided(WHOLE, lambda x: x >= 120, 100, constraints=["x <= 150"], features={"x": {"grid": [150]}})
    assert (flip.low, flip.high, cell) == (120, 150, "120 or more up to 150")


def test_a_change_that_ends_among_implausible_values_is_not_open_ended():
    spec = {"constraints": ["x <= 150"], "features": {"x": {"grid": [150]}}}
    assert decided(WHOLE, lambda x: x.between(120, 170), 100, **spec)[1] == "between 120 and 150"


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("rule", "own", "text"),
    [
        (lambda x: x > 42.1151, 20, "42.2% or more"),
        (lambda x: x < 42.1851, 80, "42.1% or less"),
        (lambda x: x.between(30.01, 60.99), 80, "between 30.1 and 60.9%"),
        # The round number itself is on the wrong side.
        (lambda x: x > 42.5, 20, "42.6% or more"),
        (lambda x: x >= 42.5, 20, "42.5% or more"),
    ],
)
def test_thresholds_are_rounded_towards_the_confirmed_side(rule, own, text, dtype):
    assert decided(EVEN.astype(dtype), rule, own, features={"x": {"unit": "%"}})[1].startswith(text)


def test_a_stretch_with_no_round_number_keeps_its_digits():
    flip, _ = decided(EVEN, lambda x: x.between(42.12, 42.18), 20, features={"x": {"grid": [42.15]}})
    assert 42.12 <= flip.low < 42.121 < 42.179 < flip.high <= 42.18


def test_dates_are_later_or_earlier():
    frame = pd.DataFrame({"x": pd.date_range("2021-01-01", periods=40)})
    assert decided(frame, lambda x: x >= "2021-02-01", "2021-01-05")[1] == "2021-02-01 or later"


@pytest.mark.parametrize(("change", "value"), [(None, 120), ("up", 120), ("down", 30)])
def test_change_is_the_only_way_that_a_number_moves(change, value):
    features = {"x": {"change": change}} if change else {}
    assert decided(WHOLE, lambda x: ~x.between(31, 119), 100, features=features)[0].value == value


def test_a_flip_on_the_forbidden_side_is_not_called_implausible():
    assert decided(WHOLE, lambda x: x >= 120, 100, features={"x": {"change": "down"}})[1] == "none found"


@pytest.mark.parametrize(("change", "value"), [("up", "high"), ("down", "low")])
def test_change_follows_the_declared_order_of_levels(change, value):
    frame = pd.DataFrame({"x": ["low", "mid", "high"] * 20})
    features = {"x": {"levels": ["low", "mid", "high"], "change": change}}
    assert decided(frame, lambda x: x != "mid", "mid", features=features)[0].value == value


def test_change_needs_an_order():
    with pytest.raises(reportgen.InputError, match=r"'x' has no order.*features\.x\.levels"):
        decided(pd.DataFrame({"x": ["p", "q"] * 20}), lambda x: x == "p", "q", features={"x": {"change": "up"}})


def test_a_stretch_says_when_it_is_not_the_only_one():
    _, alone = decided(EVEN, lambda x: x.between(50, 80), 90)
    _, with_another = decided(EVEN, lambda x: x.between(50, 80) | x.between(10, 40), 90)
    assert with_another == f"{alone} also 10 to 40"


def test_a_stretch_says_when_plausibility_and_not_the_model_sets_its_near_end():
    flip, text = decided(EVEN, lambda x: x > 40, 20, constraints=["x < 30 or x > 60"])
    assert flip.value > 60
    assert text.endswith("nearer is unrealistic")
