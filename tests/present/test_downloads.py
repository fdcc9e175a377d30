"""The numbers that a page offers as CSV are those of its figures."""

import base64
import codecs
import io
import re

import numpy as np
import pandas as pd
import pytest
from support import build, independent, linear

SLOPES = {"a": 3, "b": -2, "c": 0.5}
DECISION = {"cutoff": 7, "above": "Declined", "below": "Approved"}


def section(report):
    return re.search(r'id="comparison-1".*?</article>', report.to_html(), re.S)[0]


def downloads(report, page=None):
    page = page or report.to_html()
    links = re.findall(r'download="([^"]+)\.csv" href="data:text/csv;charset=utf-8;base64,([^"]+)"', page)
    assert all(base64.b64decode(content).startswith(codecs.BOM_UTF8) for _, content in links)
    assert len(dict(links)) == len(links)
    return {name: pd.read_csv(io.BytesIO(base64.b64decode(content))) for name, content in links}


def numbers_of(report, quantity):
    every = pd.concat(downloads(report).values())
    return every[every["quantity"] == quantity]


def test_an_instances_table_gives_its_contributions_and_profiles_with_labels():
    data = independent()
    table = downloads(build(data, features={"a": {"label": "Age"}}))["table-2-how-m-reaches-its-prediction-row-0"]
    own = data.iloc[0]
    parts = table[table["quantity"] == "Contribution"]
    assert list(parts["feature_label"][parts["feature"] == "a"]) == ["Age"]
    expected = {name: slope * (own[name] - data[name].mean()) for name, slope in SLOPES.items()}
    assert dict(zip(parts["feature"], parts["value"], strict=True)) == pytest.approx(expected)
    profile = table[(table["quantity"] == "Profile") & (table["feature"] == "b")]
    assert len(profile) > 10
    assert list(profile["value"]) == pytest.approx(list(linear(own) - 2 * (profile["at"] - own["b"])))


def test_the_first_picture_gives_the_share_of_rows_in_each_bar():
    data = independent()
    bars = downloads(build(data))["figure-1-how-the-predictions-are-spread-the-model-as-a-whole"]
    shares = np.histogram(linear(data), [bars["at"][0] - 1e-9, *bars["up_to"] + 1e-9])[0] / len(data)
    assert list(bars["value"]) == pytest.approx(list(shares))


def test_a_gap_between_groups_gives_each_features_part():
    data = independent().assign(team=["blue", "green"] * 60)
    comparisons = [{"compare": "disparity", "by": "team", "against": "green"}]
    report = build(data, features={}, comparisons=comparisons, decision=DECISION)
    means = data.groupby("team").mean()
    parts = numbers_of(report, "Part of the gap in the prediction").set_index("feature")["value"]
    for name, slope in SLOPES.items():
        assert parts[name] == pytest.approx(slope * (means[name]["blue"] - means[name]["green"]))
    declined = numbers_of(report, "Share Declined").set_index("series")["value"]
    assert dict(declined) == pytest.approx(dict((linear(data) >= 7).groupby(data["team"]).mean()))


@pytest.mark.parametrize(
    "comparison",
    [
        {"compare": "instances"},
        {"compare": "features"},
        {"compare": "models"},
        {"compare": "population"},
        {"compare": "subsets", "by": "team"},
        {"compare": "performance"},
        {"compare": "disparity", "by": "team", "against": "green"},
        {"compare": "drift", "from": "first", "to": "second"},
        {"compare": "challenger"},
        {"compare": "ale"},
        {"compare": "conditional"},
    ],
    ids=lambda comparison: comparison["compare"],
)
@pytest.mark.slow
def test_every_comparison_offers_its_numbers(comparison):
    data = independent().assign(team=["blue", "green"] * 60)
    data["loss"] = linear(data) + np.random.default_rng(0).normal(size=len(data))
    report = build(
        data,
        {"m": linear, "other": lambda rows: linear(rows) + rows["c"]},
        "loss",
        instances=[{"row": 0}, {"row": 1}],
        samples={"first": {"where": "a < 5"}, "second": {"where": "a >= 5"}},
        comparisons=[comparison],
    )
    offered = list(downloads(report, section(report)).values())
    assert offered
    assert all(np.isfinite(table["value"]).all() for table in offered)


def test_the_file_beside_the_pages_keeps_a_label_as_text(loans, run):
    spec = loans.spec(features={"income": {"label": "=1+1"}}, comparisons=[{"compare": "features"}])
    assert run("build", spec, "--out", "out", "--format", "html").code == 0
    figures = pd.read_csv(loans.folder / "out" / "figures.csv")
    assert set(figures["feature_label"][figures["feature"] == "income"]) == {"'=1+1"}


def test_a_curves_values_unfold_under_it():
    data = pd.DataFrame({"a": [1.0, 2.0] * 30, "kind": ["p", "p", "q", "q", "r", "r"] * 10})
    heights = {"p": 2, "q": 3, "r": 1}
    report = build(
        data,
        lambda rows: rows["a"] * rows["kind"].map(heights),
        instances=[{"row": 0}, {"row": 1}],
        comparisons=[{"compare": "instances", "features": ["kind"]}],
    )
    (table,) = re.findall(r"<details><summary>Values.*?</details>", section(report), re.S)
    rows = [re.findall(r">([^<>\n]+)<", row) for row in table.split("<tr>")[2:]]
    assert {level: [float(cell) for cell in cells] for level, *cells in rows} == {
        "p (own value)": [2, 4],
        "q": [3, 6],
        "r": [1, 2],
    }


def test_a_curves_values_include_the_instances_own():
    instances = [{"values": {"a": 1.2345, "b": 0, "c": 0}}]
    report = build(instances=instances, comparisons=[{"compare": "features", "features": ["a"]}])
    (value,) = re.findall(r"1\.2345 \(own value\)</bdi></th><td[^>]*>[†\s]*([\d.]+)", section(report))
    assert float(value) == pytest.approx(linear({"a": 1.2345, "b": 0, "c": 0}), abs=0.06)


def test_relativities_are_offered_as_csv():
    data = independent().assign(kind=["p", "p", "q"] * 40)

    def rate(factor):
        return lambda rows: np.exp(rows["a"] / 10) * np.where(rows["kind"] == "q", factor, 1)

    report = build(data, {"m": rate(2), "n": rate(3)}, output={"scale": "log"}, comparisons=[{"compare": "models"}])
    (table,) = (table for name, table in downloads(report).items() if "relativities-by-level" in name)
    assert dict(table[table["at"] == "q"].set_index("series")["value"]) == pytest.approx({"m": 2, "n": 3})


def test_points_that_lie_close_together_for_their_size_keep_their_digits():
    data = independent().assign(a=np.linspace(47.6, 47.63, 120))
    comparisons = [{"compare": "features", "features": ["a"]}]
    page = section(build(data, lambda rows: 1000 * (rows["a"] - 47.6), comparisons=comparisons))
    table = re.search(r"<details><summary>Values.*?</details>", page, re.S)[0]
    rows = np.array(re.findall(r"<bdi>([\d.]+)</bdi></th><td[^>]*>[†\s]*([\d.]+)<", table), dtype=float)
    assert len(rows) > 5
    assert rows[:, 1] == pytest.approx(1000 * (rows[:, 0] - 47.6), abs=0.06)


@pytest.mark.parametrize("is_ours", [True, False])
def test_the_figures_go_with_an_outdated_page_but_a_users_file_stays(loans, run, is_ours):
    run("build", loans.spec(), "--out", "out", "--format", "html")
    if not is_ours:
        (loans.folder / "out/figures.csv").write_text("year,sales\n2026,3\n")
    loans.rules(base=0.41)
    assert run("build", "spec.yaml", "--out", "out", "--format", "json").code == 0
    assert "report.html" not in loans.files()
    assert ("figures.csv" in loans.files()) != is_ours
