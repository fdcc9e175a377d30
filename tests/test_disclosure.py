"""A report gives away no row but its instances."""

import re

import numpy as np
import pandas as pd
import pytest
import support
import yaml
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import reportgen

ROWS = 240
RULES = """
def risk(rows):
    is_address = rows["contact"].astype(str).str.contains("@")
    return (0.3 + 0.04 * rows["debt"] - 0.29 * is_address + 0.001 * rows["loan"]).clip(0.01, 0.99)
"""
COMPARISONS = [
    {"compare": "population"},
    {"compare": "features", "features": ["contact", "debt"]},
    {"compare": "instances", "features": ["contact"]},
    {"compare": "models", "features": ["contact"]},
    {"compare": "references", "references": {"late": {"where": "late"}}},
    {"compare": "interaction", "features": ["contact", "debt"]},
    {"compare": "subsets", "by": "contact"},
    {"compare": "disparity", "by": "contact"},
    {"compare": "ale", "features": ["contact", "debt", "note"]},
    {"compare": "conditional"},
    {"compare": "pairs"},
    {"compare": "performance"},
    {"compare": "challenger"},
    {"compare": "drift", "from": "early", "to": "late"},
]
CHECKS = [
    {"check": "monotone", "feature": "contact", "direction": "increasing"},
    {"check": "contribution", "feature": "contact", "max": 0.01},
    {"check": "not-a-reason", "features": ["contact"]},
    {"check": "unused", "features": ["contact", "note"]},
    {"check": "disparity", "by": "contact", "min": 0.8},
    {"check": "drift", "from": "early", "to": "late", "max": 0.1, "features": ["contact", "note"]},
    {"check": "agreement", "max": 0.01},
    {"check": "performance", "metric": "auc", "min": 0.5},
    {"check": "swaps", "max": 0.01},
    {"check": "caveats", "forbid": ["unseen-level"]},
]


def applicants():
    """Every note is an address of its own. Most contacts are common levels, and one address has four rows."""
    random = np.random.default_rng(0)
    debt = random.uniform(0, 10, ROWS).round(2)
    debt[0] = 8
    contact = np.where(debt > 5, "post", "phone").astype(object)
    contact[1:5] = "p1@example.org"
    contact[10::24] = [f"p{row}@example.org" for row in range(10, ROWS, 24)]
    return pd.DataFrame(
        {
            "debt": debt,
            "loan": (10 * debt + random.normal(0, 3, ROWS)).round(),
            "contact": pd.Categorical(contact, ordered=True),
            "note": [f"n{row}@example.org" for row in range(ROWS)],
            "late": np.arange(ROWS) % 2 == 0,
            "bad": (random.random(ROWS) < debt / 10).astype(int),
        }
    )


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"comparisons": COMPARISONS, "checks": CHECKS},
        {"comparisons": [{"compare": "models"}], "output": {"class": 1, "scale": "log"}},
    ],
    ids=["default", "everything", "factors"],
)
@pytest.mark.slow
def test_no_file_names_a_rare_level_but_an_instances(keys, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = applicants()
    data.to_parquet("data.parquet")
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["contact"]), remainder="passthrough")
    fitted = make_pipeline(encoder, LogisticRegression()).fit(data[["contact", "debt"]][120:], data["bad"][120:])
    pd.to_pickle(fitted, "fitted.pkl")
    (tmp_path / "rules.py").write_text(RULES)
    spec = {
        "data": {"path": "data.parquet", "target": "bad", "features": ["debt", "loan", "contact", "note"]},
        "models": {"rules": {"callable": "rules.py:risk"}, "fitted": {"path": "fitted.pkl"}},
        "samples": {"early": {"where": "not late"}, "late": {"where": "late"}},
        "output": {"class": 1},
        "decision": {"cutoff": 0.5},
        "shapley": {"background": 20},
        "instances": [{"row": 0}, {"row": 34}],
    }
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec | keys))
    ran = run("build", "spec.yaml", "--out", "out", "--format", "html", "--junit", "out/checks.xml")
    assert ran.code == ("checks" in keys), ran.err
    texts = {path.name: path.read_text("utf-8") for path in (tmp_path / "out").iterdir()} | {
        "terminal": ran.out + ran.err
    }
    assert {"results.json", "report.html", "profiles.csv", "figures.csv"} < set(texts)
    own = {"n0", "n34", "p34"}
    named = {name: set(re.findall(r"([np]\d+)(?:@|%40)", text)) for name, text in texts.items()}
    assert named["results.json"] >= own
    assert {name: found - own for name, found in named.items() if found - own} == {}


def test_a_note_on_how_a_file_was_read_quotes_no_rare_level(loans, run):
    homes = [" p1@example.org", "P2@example.org", "p2@example.org", *loans.data["home"][3:]]
    loans.data.assign(home=[*homes[3:], *homes[:2], "rent"]).to_csv("loans.csv", index=False)
    assert run("build", loans.spec(), "--out", "out", "--format", "json").code == 0
    assert len(loans.results()["data"]["notes"]) == 1
    assert b"example.org" not in loans.files()["results.json"]
    twins = support.build(support.independent(150).assign(home=[*homes[1:], "rent"])).results
    assert len(twins.data.notes) == 1
    assert "example.org" not in twins.data.notes[0]


def test_a_level_is_named_from_five_rows_or_where_the_spec_lists_it():
    data = support.independent(30).assign(kind=["p"] * 21 + ["q"] * 5 + ["r"] * 4)
    pooled = support.build(data).features[-1]
    assert (pooled.levels, pooled.counts, pooled.level_count) == (["p", "q"], [21, 5], 3)
    assert support.build(data, features={"kind": {"levels": ["p", "q", "r"]}}).features[-1].counts == [21, 5, 4]


def test_groups_pool_rare_levels_and_a_small_subset_gets_only_its_count():
    data = support.independent(30).assign(kind=["p"] * 21 + [*"qqqrrs"] + [None] * 3)
    (result,) = support.build(data, comparisons=[{"compare": "subsets", "by": "kind"}]).comparisons
    assert [(subset.label, subset.rows, subset.mean) for subset in result.subsets] == [
        ("p", 21, pytest.approx(support.linear(data[:21]).mean())),
        ("(rare levels)", 6, pytest.approx(support.linear(data[21:27]).mean())),
        ("(missing)", 3, None),
    ]
    assert {curve.label for curve in result.curves} == {"p", "(rare levels)"}


def test_curves_and_dots_are_means_of_five_neighbours():
    data = pd.DataFrame({"a": np.arange(50.0) ** 2, "b": np.random.default_rng(0).permutation(50) ** 2.0})
    report = reportgen.build({}, data=data, models={"m": lambda rows: rows["a"] + rows["b"]})
    (population,) = report.comparisons
    fives = (np.arange(50.0) ** 2).reshape(10, 5).mean(axis=1)
    for curve in population.curves:
        assert np.array(curve.members) == pytest.approx(np.add.outer(fives, curve.grid))
    for swarm in population.swarms:
        assert swarm.contributions == pytest.approx(fives - fives.mean())
        assert swarm.ranks == pytest.approx(np.arange(0.05, 1, 0.1))


def test_curves_that_cross_are_not_averaged_into_flat_ones():
    data = pd.DataFrame({"a": np.linspace(-1, 1, 60), "b": [-1, 1] * 30})
    report = reportgen.build({}, data=data, models={"m": lambda rows: rows["a"] * rows["b"]})
    (curve,) = report.comparisons[0].curves_of("a")
    assert sorted(member[-1] for member in curve.members) == [-1] * 6 + [1] * 6


def test_four_rows_get_no_population():
    assert reportgen.build({}, data=support.independent(4), models={"m": support.linear}).comparisons == []
    with pytest.raises(reportgen.InputError, match="too few rows"):
        support.build(support.independent(4), comparisons=[{"compare": "population"}])


def test_the_table_of_a_pair_counts_no_cell_under_five_rows():
    counts = np.array(support.build(applicants()[["debt", "loan"]], lambda rows: rows.sum(axis=1)).evidence.counts)
    assert counts[counts > 0].min() >= 5
    assert counts.sum() > 0.9 * ROWS


def test_the_default_background_follows_from_the_seed_and_not_from_the_rows():
    first, second = (support.build(support.independent(seed=seed), shapley={"background": 9}) for seed in (0, 1))
    assert first.references["default"].background == second.references["default"].background


def test_a_note_on_the_model_quotes_no_rare_class_of_the_target():
    data = support.independent().assign(status=lambda rows: np.where(rows["a"] > 5, "bad", "good"))
    model = LogisticRegression().fit(data[["a", "b", "c"]], data["status"])
    data.loc[7, "status"] = "see ann@example.com"
    report = support.build(data, model, target="status", output={"class": "bad"})
    assert any("a rare value" in note for note in report.models[0].notes)
    assert "ann@" not in str(report.to_dict())
