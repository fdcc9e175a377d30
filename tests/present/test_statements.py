"""Each sentence stands beside the model and the instance of which it is true."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from support import build, independent, says

DECISION = {"cutoff": 0, "above": "Declined", "below": "Approved", "adverse": "above"}
ALONG = np.linspace(0, 10, 200)
TWINS = pd.DataFrame({"a": ALONG, "b": ALONG + np.random.default_rng(0).normal(0, 0.1, 200)})
TWINS["c"] = np.random.default_rng(1).uniform(0, 10, 200)


def page_of(report):
    return html.unescape(report.to_html())


def part(page, anchor):
    return re.search(rf'id="{anchor}".*?</(section|article)>', page, re.S)[0]


def test_a_warning_stands_under_the_model_whose_number_it_quotes():
    models = {"flat": lambda rows: rows["c"], "steep": lambda rows: 5 * rows["a"] + rows["c"]}
    page = page_of(build(TWINS, models))
    assert "steep’s prediction moves" in part(page, "instance-1-model-2")
    assert page.count("steep’s prediction moves") == 1


def test_the_most_sensitive_feature_is_judged_on_plausible_values():
    report = build(TWINS, lambda rows: 2 * rows["a"] + rows["c"], comparisons=[{"compare": "features"}])
    (comparison,) = report.comparisons
    assert max(comparison.numbers["sensitivity"], key=comparison.numbers["sensitivity"].get) == "a"
    assert "most sensitive to c" in comparison.summary


def test_a_disputed_outcome_is_not_claimed_for_an_instance_on_which_the_models_agree():
    models = {"m": lambda rows: rows["a"] - 1, "other": lambda rows: rows["a"] - 5}
    instances = [{"name": name, "values": {"a": a, "b": 5, "c": 5}} for name, a in (("split", 3), ("agreed", 9))]
    page = page_of(build(model=models, instances=instances, decision=DECISION))
    assert "models disagree" not in part(page, "summary").lower()
    assert "<h4>What weighs towards Declined</h4>" in part(page, "instance-1-model-2")
    assert "<h4>Principal reasons</h4>" in part(page, "instance-2-model-2")


@pytest.mark.parametrize(("recorded", "wrong"), [("high", False), ("low", True)])
def test_the_summary_says_where_a_classifier_is_wrong(recorded, wrong):
    data = independent()
    data["kind"] = np.array(["low", "middle", "high"])[np.digitize(data["a"], [3.3, 6.6])]
    model = LogisticRegression().fit(data[["a", "b", "c"]], data["kind"])
    row = int(data["a"].idxmax())
    data.loc[row, "kind"] = recorded
    page = page_of(build(data, model, "kind", instances=[{"row": row}, {"values": {"a": 1, "b": 1, "c": 1}}]))
    assert ("the model is wrong" in part(page, "overview")) == wrong
    assert ("the model is wrong" in page_of(build(data, model, "kind", instances=[{"row": row}]))) == wrong


def test_a_profile_gives_its_values_with_the_levels_in_one_order():
    data = pd.DataFrame({"a": [3.0, -1.0] * 30, "kind": ["p", "p", "q", "q", "r", "r"] * 10})
    heights = {"p": 2, "q": 3, "r": 1}
    report = build(data, lambda rows: rows["a"] * rows["kind"].map(heights), instances=[{"row": 0}, {"row": 1}])
    page = page_of(report)
    listed = [
        re.findall(r"\b([pqr]): (\S+?)[\s<]", part(page, f"instance-{count}").split("<details>")[1]) for count in (1, 2)
    ]
    assert listed == [[("r", "3.00"), ("p", "6.00"), ("q", "9.00")], [("r", "−1.00"), ("p", "−2.00"), ("q", "−3.00")]]


def test_the_column_of_contributions_has_one_precision():
    data = pd.DataFrame({"a": [1.0, -1.0], "b": [1.0, -1.0], "c": [1.0, -1.0]})
    report = build(data, lambda rows: 0.144 * rows["a"] + 0.065 * rows["b"] - 0.00944 * rows["c"])
    cells = re.findall(r'<td class="number">([+−][^<]*)', part(page_of(report), "instance-1"))
    assert cells == ["+0.144", "+0.065", "−0.009"]


def test_the_other_models_differences_stand_beside_the_disputed_outcome():
    data = independent()
    models = {"m": lambda rows: rows["a"] - 9, "other": lambda rows: rows["a"] + 2 * rows["b"] - 9}
    instances = [{"name": name, "values": {"a": 5, "b": b, "c": 5}} for name, b in (("split", 9), ("agreed", 0))]
    page = page_of(build(data, models, instances=instances, decision=DECISION))
    assert "decides otherwise" in part(page, "instance-1")
    assert says(part(page, "instance-1"), "m’s", "for b", f"+{2 * (9 - data['b'].mean()):.2f} against 0")
    assert "decides otherwise" not in part(page, "instance-2")


def test_features_that_move_together_are_a_limit_of_the_method_and_no_finding():
    page = page_of(build(TWINS, lambda rows: 5 * rows["a"] + rows["c"], instances=[{"row": 20}]))
    assert "a and b move together" in part(page, "whole-table")
    assert "move together" not in part(page, "summary") + part(page, "caveats")


def test_advice_for_the_specs_author_goes_to_the_terminal(loans, run):
    loans.data.assign(amount=10 * loans.data["income"]).to_csv("loans.csv", index=False)
    ran = run("build", loans.spec(), "--out", "out", "--format", "html")
    assert re.search(r"hint: .*group: \[income, amount\]", ran.err)
    assert "[income, amount]" not in loans.files()["report.html"].decode()


def test_one_extreme_row_does_not_squeeze_a_histogram():
    data = independent(400)
    data.loc[5, "a"] = 10_000
    features = build(data).results.feature_named
    assert features["b"].bulk is None
    bulk = features["a"].bulk
    assert 9 < bulk.end <= 10
    inner_edges = np.linspace(bulk.start, bulk.end, len(bulk.shares) + 1)[1:-1]
    assert bulk.shares == pytest.approx(np.histogram(data["a"], [-np.inf, *inner_edges, np.inf])[0] / 400)
