"""Groups and bins must not hide the answer, and a check must not pass on what it has not judged."""

import math

import numpy as np
import pandas as pd
import pytest
from analyses.applicants import DECISION, SAMPLES
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import caveats, page_text, says

import reportgen

pytestmark = pytest.mark.usefixtures("brief_importance")

DISPARITY = {"check": "disparity", "by": "group", "min": 0.8}
DRIFT = {"check": "drift", "from": "old", "to": "new", "max": 0.25, "features": ["x"]}


def risk(rows):
    return rows["risk"]


def build(data, model=risk, features=("risk",), keys=None, **spec):
    spec = {"data": {"features": list(features), **(keys or {})}, "comparisons": [], **spec}
    return reportgen.build(spec, data=data, models=model if isinstance(model, dict) else {"m": model})


def decided(groups):
    """From each group's approved rows and all its rows."""
    rows = [(name, 0.2 if row < good else 0.8) for name, (good, count) in groups.items() for row in range(count)]
    return pd.DataFrame(rows, columns=["group", "risk"])


def judged(groups, **keys):
    report = build(decided(groups), decision=DECISION, checks=[DISPARITY | keys])
    return report.checks[0], report.comparisons[0]


def ratios(result):
    return {group.group: group.ratio.value for group in result.groups if group.ratio}


def test_groups_are_set_against_the_best_one_that_is_large_enough():
    check, result = judged({"many": (81, 300), "few": (71, 100), "tiny": (9, 9)})
    assert (check.status, result.against) == ("failed", "few")
    assert ratios(result) == pytest.approx({"many": 27 / 71})


def test_each_model_has_its_own_best_group():
    models = {"first": risk, "second": lambda rows: 1 - rows["risk"]}
    checks = [DISPARITY | {"min": least} for least in (0.45, 0.55)]
    report = build(decided({"a": (60, 100), "b": (80, 100)}), models, decision=DECISION, checks=checks)
    assert [(result.model, result.against) for result in report.comparisons] == [("first", "b"), ("second", "a")]
    assert [check.status for check in report.checks] == ["passed", "failed"]


@pytest.mark.parametrize(("approved", "status"), [(0, "failed"), (27, "failed"), (60, "passed")])
def test_a_named_group_is_judged_against_the_best(approved, status):
    assert judged({"named": (approved, 100), "other": (71, 100)}, against="named")[0].status == status


@pytest.mark.parametrize("others", [{"a": (90, 100)}, {"a": (90, 100), "b": (45, 50)}])
def test_a_small_group_fails_if_its_whole_interval_is_under_the_limit(others):
    check, result = judged(others | {"small": (0, 25), "unclear": (6, 10), "pair": (0, 2)})
    assert check.status == "failed"
    assert says(check.message, "Not judged", "unclear", 10, "(rare levels)", 2)
    assert ratios(result).keys() - others.keys() == {"small"}


def test_without_a_check_a_small_group_gives_nothing_away():
    data = decided({"a": (90, 100), "small": (0, 25)})
    assert not ratios(
        build(data, decision=DECISION, comparisons=[{"compare": "disparity", "by": "group"}]).comparisons[0]
    )


def test_choosing_the_best_group_counts_as_trying_every_pair():
    groups = {f"g{number}": (60, 100) for number in range(8)} | {"best": (71, 100), "worst": (49, 100)}
    p_value = 2 * stats.fisher_exact([[71, 29], [49, 51]], alternative="greater").pvalue
    assert 0.05 / 45 < p_value < 0.05 / 9
    found = [
        caveats(build(decided(groups), decision=DECISION, comparisons=[entry]), "group-gap")
        for entry in ({"compare": "disparity", "by": "group", **keys} for keys in ({}, {"against": "worst"}))
    ]
    assert [len(gaps) for gaps in found] == [0, 1]


CODED = {1: (160, 200), 2: (47, 100), 3: (45, 60), 4: (30, 40), 5: (30, 40), 6: (30, 40), 98: (1, 1), 99: (1, 1)}


def test_codes_get_a_group_each_unless_bins_are_asked_for():
    data, subsets = decided(CODED), {"compare": "subsets", "by": "group"}
    report = build(data, decision=DECISION, comparisons=[subsets], checks=[DISPARITY | {"bins": 3}, DISPARITY])
    subsets, binned, by_code = report.comparisons
    assert [subset.label for subset in subsets.subsets] == [group.group for group in by_code.groups]
    assert [group.group for group in by_code.groups] == list(map(str, CODED))
    assert ratios(by_code)["2"] == pytest.approx(0.47 / 0.8)
    assert [group.group for group in binned.groups] == ["1", "2", "3 to 99"]
    assert report.checks[1].status == "failed"


def test_rare_levels_are_pooled_and_a_tiny_subset_gets_only_its_count():
    data = decided({"a": (30, 40), "b": (30, 40), "one@example.org": (1, 1), "two@example.org": (0, 2)})
    entries = [{"compare": kind, "by": "group"} for kind in ("subsets", "disparity")]
    report = build(data, decision=DECISION, comparisons=entries)
    subsets, disparity = report.comparisons
    assert {group.group: group.rows for group in disparity.groups} == {"a": 40, "b": 40, "(rare levels)": 3}
    assert [subset.mean for subset in subsets.subsets] == pytest.approx([0.35, 0.35, None])
    assert [curve.label for curve in subsets.curves] == ["a", "b"]
    assert "@example" not in report.to_html()


def test_a_mass_is_a_group_of_its_own():
    data = pd.DataFrame({"group": [*range(200), *[999] * 100], "risk": 0.2})
    (result,) = build(data, comparisons=[{"compare": "disparity", "by": "group"}]).comparisons
    assert [group.group for group in result.groups] == ["0 to 99", "100 to 199", "999"]


def test_float32_values_fall_into_their_own_groups():
    rates = np.repeat([0.1, 0.7], 40)
    data = pd.DataFrame({"group": np.append(rates, rates.astype(np.float32)), "risk": 0.2})
    entries = [{"compare": "disparity", "by": "group", **keys} for keys in ({}, {"cuts": [0.7]})]
    sizes = [
        {group.group: group.rows for group in result.groups} for result in build(data, comparisons=entries).comparisons
    ]
    assert sizes == [{"0.1": 80, "0.7": 80}, {"under 0.7": 80, "0.7 and over": 80}]


def periods(old, new):
    return pd.DataFrame({"x": [*old, *new], "period": ["old"] * len(old) + ["new"] * len(new), "risk": 0.2})


def drifted(data, model=risk, features=("x", "risk")):
    report = build(data, model, features, samples=SAMPLES, checks=[DRIFT])
    return report, report.comparisons[0].psi[0].value


def psi_of(*counts):
    p, q = ((np.array(own) + 0.5) / (sum(own) + len(own) / 2) for own in counts)
    return sum((after - before) * math.log(after / before) for before, after in zip(p, q, strict=True))


def shops(prefix, count, large=1_800):
    return ["large"] * large + [f"{prefix}{row % count}" for row in range(1_200)]


@pytest.mark.parametrize(
    ("old", "new", "counts", "caption"),
    [
        (shops("a", 300), shops("b", 300), ([1_800, 1_200, 0], [1_800, 0, 1_200]), "(new levels) 0.0% → 40.0%"),
        (shops("a", 600), shops("a", 300), ([1_800, 600, 600], [1_800, 1_200, 0]), "(vanished levels) 20.0% → 0.0%"),
        (shops("a", 300, 0), shops("b", 300, 0), ([1_200, 0], [0, 1_200]), "(new levels) 0.0% → 100.0%"),
    ],
    ids=["replaced", "vanished", "all small"],
)
def test_small_levels_that_come_or_go_are_a_shift(old, new, counts, caption):
    report, psi = drifted(periods(old, new))
    assert psi == pytest.approx(psi_of(*counts))
    assert report.checks[0].status == "failed"
    assert caption in page_text(report)


def test_the_same_small_levels_are_no_shift():
    assert drifted(periods(shops("a", 1_200), shops("a", 1_200)))[1] == pytest.approx(0)


def test_one_common_level_does_not_vouch_for_many_rare_ones():
    old = shops("a", 400, large=100)
    new = ["large"] * 100 + [f"a{shop}" for shop in range(400) for _ in range(1 if shop % 2 else 5)]
    assert drifted(periods(old, new))[0].checks[0].status == "not run"


def test_codes_behind_an_encoder_go_by_level():
    data = periods(np.arange(600) % 30 * 2 + 1, np.arange(600) % 30 * 2 + 2)
    model = make_pipeline(OneHotEncoder(), LinearRegression()).fit(data[["x"]], data["risk"])
    _, psi = drifted(data, model, ["x"])
    assert psi == pytest.approx(psi_of([20] * 30 + [0] * 30, [0] * 30 + [20] * 30))
    (result,) = build(data, model, ["x"], comparisons=[{"compare": "disparity", "by": "x", "bins": 2}]).comparisons
    assert [group.group for group in result.groups] == ["1 to 30", "31 to 60"]


def test_new_values_between_a_numbers_few_are_a_shift():
    _, psi = drifted(periods([1, 3, 5] * 40, [1, 2, 4] * 40))
    assert psi == pytest.approx(psi_of([40, 0, 40, 0, 40], [40, 40, 0, 40, 0]))


def test_a_mass_that_only_the_later_sample_has_is_a_shift():
    _, psi = drifted(periods(range(1_000), [*range(890), *[9_999] * 110]))
    assert psi > 0.5


@pytest.mark.parametrize("kind", ["numeric", "categorical"])
def test_the_width_of_a_float_is_no_shift(kind, tmp_path):
    data = pd.DataFrame({"x": np.repeat([0.3, 0.2, 0.1], 40)})
    data.astype("float32").to_parquet(tmp_path / "later.parquet")
    spec = {
        "data": {"features": ["x"]},
        "features": {"x": {"type": kind}},
        "samples": {"old": {}, "new": {"path": str(tmp_path / "later.parquet")}},
        "comparisons": [],
        "checks": [DRIFT],
    }
    report = reportgen.build(spec, data=data, models={"m": lambda rows: 3 * rows["x"].astype(float) - 0.3})
    (result,) = report.comparisons
    assert (result.psi[0].value, result.prediction_psi.value) == (0, 0)
    assert caveats(report, "drift") == []


@pytest.mark.parametrize("mass", [999, -999])
def test_local_effects_give_a_mass_its_own_point(mass):
    days = np.append(np.arange(270) % 27, np.full(2_430, mass))
    data = pd.DataFrame({"days": days, "other": np.arange(2_700) % 7})
    entry = {"compare": "ale", "features": ["days"]}
    report = build(data, lambda rows: rows["days"].where(rows["days"] != mass, 0) ** 2, list(data), comparisons=[entry])
    (curve,) = report.comparisons[0].curves
    assert {0, 26, mass} <= set(curve.grid)
    assert len(curve.grid) >= 20
    effects = np.array(curve.predictions) - curve.predictions[curve.grid.index(mass)]
    assert effects == pytest.approx([0 if day == mass else day**2 for day in curve.grid], abs=1e-9)


def test_calibration_bands_are_the_same_for_either_class():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"risk": np.append(np.full(400, 0.05), random.integers(6, 40, 600) / 100)})
    data["bad"] = (random.random(1_000) < data["risk"]).astype(int)

    def rows(explained, model):
        report = build(
            data, model, keys={"target": "bad"}, output={"class": explained}, comparisons=[{"compare": "performance"}]
        )
        return [band.rows for band in report.comparisons[0].measurements[0].bands]

    bad, good = rows(1, risk), rows(0, lambda rows: 1 - rows["risk"])
    assert bad == good[::-1]
    assert bad[0] == 400


def test_a_share_has_one_interval():
    data = pd.DataFrame({"group": ["a"] * 60 + ["b"] * 60, "risk": [0.05] * 60 + [0.6] * 60})
    data["bad"] = [1] * 2 + [0] * 58 + [0, 1] * 30
    entries = [{"compare": "performance"}, {"compare": "disparity", "by": "group"}]
    performance, disparity = build(data, keys={"target": "bad"}, output={"class": 1}, comparisons=entries).comparisons
    expected = tuple(stats.binomtest(2, 60).proportion_ci(method="wilson"))
    for share in (performance.measurements[0].bands[0].actual, disparity.groups[0].errors.observed):
        assert (share.low, share.high) == pytest.approx(expected)


@pytest.mark.parametrize("check", [DISPARITY, {"check": "swaps", "max": 0.2, "models": ["lenient"]}])
def test_samples_give_one_result_as_files_and_as_parts_of_one_table(check):
    built, later = decided({"a": (360, 400), "b": (360, 400)}), decided({"a": (45, 50), "b": (20, 50)})
    spec = {"data": {"features": ["risk"]}, "decision": DECISION, "comparisons": [], "checks": [check]}
    models = {"m": risk, "lenient": lambda rows: rows["risk"] / 2}
    table = pd.concat([built.assign(part="built"), later.assign(part="later")], ignore_index=True)
    parts = {name: {"where": f"part == '{name}'"} for name in ("built", "later")}
    [of_table] = reportgen.build(spec | {"samples": parts}, data=table, models=models).checks
    [of_files] = reportgen.build(spec, data=built, samples={"later": later}, models=models).checks
    [pooled] = reportgen.build(spec, data=table, models=models).checks
    assert (of_table.status, of_files.status, pooled.status) == ("failed", "failed", "passed")
    assert of_table.value == of_files.value == {"disparity": "0.44", "swaps": "35.0%"}[check["check"]]


def test_samples_that_go_by_the_prediction_do_not_stand_in_for_the_data():
    samples = {"approved": {"where": "m < 0.5"}, "declined": {"where": "m >= 0.5"}}
    report = build(decided({"a": (90, 120), "b": (40, 120)}), decision=DECISION, samples=samples, checks=[DISPARITY])
    assert report.checks[0].status == "failed"


def test_a_sample_of_one_group_does_not_keep_the_check_from_passing():
    data, samples = decided({"a": (90, 120), "b": (90, 120)}), {"first": {"where": "group == 'a'"}}
    assert build(data, decision=DECISION, samples=samples, checks=[DISPARITY]).checks[0].status == "passed"


def test_a_group_that_is_too_small_in_each_sample_is_judged_on_the_data():
    data = decided({"a": (180, 200), "b": (26, 40)}).assign(period=["old", "new"] * 120)
    assert build(data, decision=DECISION, samples=SAMPLES, checks=[DISPARITY]).checks[0].status == "failed"


@pytest.mark.parametrize("declared_in", ["spec", "file", None])
def test_many_codes_are_judged_one_by_one_if_declared_and_else_the_check_says_how(declared_in, tmp_path):
    data = decided({branch: (15 if branch == 107 else 36, 40) for branch in range(100, 125)})
    data.astype({"group": "category" if declared_in == "file" else int}).to_parquet(tmp_path / "branches.parquet")
    spec = {"data": {"path": str(tmp_path / "branches.parquet"), "features": ["risk"]}, "decision": DECISION}
    spec["features"] = {"group": {"type": "categorical"}} if declared_in == "spec" else {}
    report = reportgen.build(spec | {"comparisons": [], "checks": [DISPARITY]}, models={"m": risk})
    [check], is_cut = report.checks, declared_in is None
    assert (check.status, len(report.comparisons[0].groups)) == (("passed", 3) if is_cut else ("failed", 25))
    assert ("features.group.type" in check.message) == ("features.group.type" in str(report.data.notes)) == is_cut
