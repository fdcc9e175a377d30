"""What a spec with no further keys must neither miss nor refuse."""

import numpy as np
import pandas as pd
import pytest
from support import independent

import reportgen


def shop_drift(earlier, later):
    samples = {
        "then": independent(len(earlier)).assign(shop=earlier),
        "now": independent(len(later)).assign(shop=later),
    }
    spec = {"comparisons": [{"compare": "drift", "from": "then", "to": "now"}], "shapley": {"budget": 500}}
    report = reportgen.build(spec, data=samples["then"], samples=samples, models={"m": lambda rows: rows["a"]})
    return next(psi.value for psi in report.comparisons[0].psi if psi.feature == "shop")


@pytest.mark.parametrize("later_rows", [2_000, 6_000])
@pytest.mark.parametrize("tilt", [0, 0.6])
@pytest.mark.slow
def test_drift_measures_a_shift_among_rare_levels_that_both_samples_have(tilt, later_rows):
    random, shops = np.random.default_rng(0), ["large", *(f"s{shop}" for shop in range(300))]
    p = np.append(0.6, 0.4 / 300 * (1 + tilt * np.tile([1, -1], 150)))
    q = np.append(0.6, p[:0:-1])
    psi = shop_drift(random.choice(shops, 2_000, p=p), random.choice(shops, later_rows, p=q))
    assert psi == pytest.approx(((q - p) * np.log(q / p)).sum(), rel=0.25, abs=0.01)


def test_a_build_names_the_ids_that_its_csv_files_change(tmp_path):
    data = independent(20).assign(key=["-M0", *map(str, range(19))])
    spec = {"data": {"id": "key"}, "instances": [{"row": 0}], "comparisons": []}
    report = reportgen.build(spec, data=data, models={"m": lambda rows: rows["a"]})
    with pytest.warns(UserWarning, match="-M0"):
        report.save(tmp_path, formats=["json"])
    assert set(pd.read_csv(tmp_path / "contributions.csv")["instance"]) == {"'-M0"}


def turning(rows):
    """Rises with a, except where c is past 10, as it is in no row of the main data."""
    return rows["a"].where(rows["c"] <= 10, 10 - rows["a"] + 5 * (rows["b"] > 5))


def check_with_later_rows(check, later=None):
    data = independent(200).assign(team=["red", "blue"] * 100)
    if later is None:
        later = data.assign(c=20.0, a=np.tile([1.0, 9.0], 100), b=1.0)
        later.loc[7, "b"] = 9.0
    spec = {"decision": {"cutoff": 8.5}, "comparisons": [], "shapley": {"budget": 2_000}, "checks": [check]}
    spec["data"] = {"features": ["a", "b", "c"]}
    models = {"m": turning, "plain": lambda rows: rows["a"]}
    return reportgen.build(spec, data=data, samples={"again": data[:100], "later": later}, models=models)


@pytest.mark.parametrize(
    "check",
    [
        {"check": "monotone", "feature": "a", "direction": "increasing"},
        {"check": "contribution", "feature": "c", "max": 0.01},
        {"check": "not-a-reason", "features": ["c"]},
        {"check": "unused", "features": ["b"]},
        {"check": "agreement", "max": 0.1},
        {"check": "swaps", "max": 0.1},
        {"check": "disparity", "by": "team", "min": 0.6},
    ],
    ids=lambda check: check["check"],
)
@pytest.mark.slow
def test_a_check_judges_the_samples_in_further_files(check):
    assert check_with_later_rows(check).checks[0].status == "failed"


def test_a_further_row_counts_once_and_is_named_with_its_sample():
    [found] = check_with_later_rows({"check": "agreement", "max": 0.1}).agreements
    assert (found.rows, found.over) == (203, 3)
    assert (found.worst.in_sample, found.worst.row, found.worst.value) == ("later", 0, 8)


@pytest.mark.parametrize("later", [independent(50), independent(20).assign(team=["red", "blue"] * 10)])
def test_a_check_that_cannot_judge_a_further_sample_does_not_pass(later):
    check = {"check": "disparity", "by": "team", "min": 0.6}
    [unjudged] = check_with_later_rows(check, later).checks
    assert (unjudged.status, "Not judged" in unjudged.message.split("later")[1]) == ("not run", True)
    assert check_with_later_rows(check | {"sample": "again"}, later).checks[0].status == "passed"


def test_rare_levels_count_as_one_group_towards_the_limit():
    data = independent(300).assign(town=["large"] * 220 + [f"t{town}" for town in range(80)])
    spec = {"comparisons": [{"compare": "disparity", "by": "town"}]}
    report = reportgen.build(spec, data=data, models={"m": lambda rows: rows["a"]})
    assert [group.rows for group in report.comparisons[0].groups] == [220, 80]


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize("width", ["float32", "float64"])
def test_the_width_of_a_float_makes_no_row_a_total(tmp_path, width, repeats):
    pd.DataFrame({"a": np.array([0.1, 0.2, 0.3] * repeats, width)}).to_parquet(tmp_path / "rates.parquet")
    spec = {"data": {"path": str(tmp_path / "rates.parquet")}}
    assert len(reportgen.explain(spec, models={"m": lambda rows: rows["a"]})) == 3 * repeats
