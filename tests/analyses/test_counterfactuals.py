"""Counterfactuals in a build, on models whose answers are known."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from support import Loans, build, numbers_in, says

from reportgen import InputError
from reportgen.present.blocks import Paragraph
from reportgen.present.document import document_of
from reportgen.present.text import plain
from reportgen.review.diff import diff
from reportgen.schema.results import Results

# Every combination of three features from 0 to 4, so that all are plausible.
CUBE = pd.DataFrame(list(product(range(5), repeat=3)), columns=["a", "b", "c"])


def points(rows):
    return 3.0 * rows["a"] + 2 * rows["b"] + rows["c"]


def decide(cutoff, data=CUBE, model=points, changes=3, start=None, **spec):
    decision = {"cutoff": cutoff, "above": "approved", "below": "declined", "adverse": "below", "changes": changes}
    instance = {"values": start} if start else {"row": 0}
    return build(data, model, decision=decision, instances=[instance], **spec)


def answers(report):
    return [answer.changes for answer in report.counterfactuals]


def sentence(report):
    paragraphs = [block for block, _ in document_of(report.results).blocks() if isinstance(block, Paragraph)]
    (text,) = (plain(paragraph.text) for paragraph in paragraphs if paragraph.role == "counterfactual")
    return text.removeprefix("What would change it: ")


@pytest.mark.parametrize("cutoff", [9, 13, 17, 22])
def test_the_best_answer_is_that_of_brute_force(cutoff):
    start = np.array([1, 1, 1])
    report = decide(cutoff, start={"a": 1, "b": 1, "c": 1}, constraints=["a <= b + 1"])
    valid = CUBE[(points(CUBE) >= cutoff) & (CUBE.a <= CUBE.b + 1)].to_numpy()
    best = min((np.count_nonzero(row - start), np.abs(row - start).sum()) for row in valid)
    rows = [{"a": 1, "b": 1, "c": 1} | changes for changes in answers(report)]
    assert (len(answers(report)[0]), sum(abs(value - 1) for value in rows[0].values())) == best
    assert all(list(row.values()) in valid.tolist() for row in rows)
    assert [answer.prediction for answer in report.counterfactuals] == [points(row) for row in rows]


def test_the_sentence_gives_the_best_answer_and_then_the_others():
    report = decide(14, features={"a": {"label": "Savings", "unit": "EUR"}})
    best, prediction, others = sentence(report).split(". ")
    assert says(best, "Approved", "Savings", "4\xa0EUR", "now 0\xa0EUR", "b", 1, "now 0")
    assert list(map(float, numbers_in(prediction))) == [14]
    assert says(others, "Savings", "4\xa0EUR", "c", 2)
    assert numbers_in(others) == ["4", "2"]


def test_a_change_that_the_model_does_not_need_is_named():
    along = np.linspace(0, 10, 200)
    twins = pd.DataFrame({"a": along, "b": along + np.random.default_rng(0).normal(0, 0.3, 200)})
    report = decide(7, twins, lambda rows: rows["a"], start={"a": 2, "b": 2})
    assert [(list(answer.changes), answer.supporting) for answer in report.counterfactuals] == [(["a", "b"], ["b"])]
    assert says(sentence(report), "to b", "realistic")


def test_fixed_features_stay_and_directions_hold():
    assert answers(decide(9, features={"a": {"fixed": True}})) == [{"b": 4, "c": 1}]
    assert answers(decide(9, features={"a": {"change": "down"}})) == [{"b": 4, "c": 1}]
    assert answers(decide(9, features={"a": {"change": "up"}})) == [{"a": 3}]


def test_where_none_is_found_the_page_says_what_was_searched():
    report = decide(21, changes=2)
    assert answers(report) == []
    assert says(sentence(report), "No way")
    assert says(sentence(report), "a, b and c", 2)
    assert sentence(decide(9, features={name: {"fixed": True} for name in "abc"})).endswith("No feature may change.")


def test_a_favourable_outcome_gets_no_search():
    report = decide(0)
    assert report.counterfactuals == report.counterfactual_searches == []


def test_derived_columns_follow_in_the_model_and_in_constraints():
    spec = {"derived": {"total": "a + b"}, "constraints": ["total <= 5"], "features": {"c": {"fixed": True}}}
    report = decide(14, model=lambda rows: 2.0 * rows["total"] + rows["a"], **spec)
    assert answers(report) == [{"a": 4, "b": 1}]
    assert answers(decide(15, model=lambda rows: 2.0 * rows["total"] + rows["a"], **spec)) == []


def test_a_constraint_may_name_another_model():
    models = {"m": points, "cost": lambda rows: 10.0 * rows["a"]}
    report = decide(9, model=models, constraints=["cost < 5"])
    assert [answer.changes for answer in report.counterfactuals if answer.model == "m"] == [{"b": 4, "c": 1}]


def test_each_value_is_judged_in_the_final_row():
    random = np.random.default_rng(0)
    price = random.uniform(1_000, 5_000, 300).round(2)
    data = pd.DataFrame({"price": price, "amount": (0.8 * price + random.normal(0, 30, 300)).round(2)})
    report = decide(-2_000, data, lambda rows: -rows["amount"], start={"price": 4_500, "amount": 3_600})
    (changes,) = answers(report)
    assert changes["amount"] == 2_000
    assert abs(0.8 * changes["price"] - 2_000) < 400 and changes["price"] % 100 == 0


def test_single_precision_dates_levels_and_missing_values():
    random = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "share": random.uniform(0, 1, 40).astype("float32"),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 60 * 24, 40), unit="h"),
            "home": random.choice(["rent", "owner"], 40),
        }
    )
    data.loc[0] = [np.float32("nan"), pd.Timestamp("2024-01-02"), "rent"]

    def model(rows):
        return 1.0 * (rows["share"] > 0.795) + (rows["day"] >= "2024-02-01") + (rows["home"] == "owner")

    report = decide(3, data, model)
    (changes,) = answers(report)
    assert (changes["day"], changes["home"]) == ("2024-02-01", "owner")
    assert changes["share"] in (0.8, 0.81, 0.82, 0.83)
    assert report.counterfactuals[0].unjudged == ["share", "day", "home"]
    assert says(sentence(report), "too few", "share", "day", "home")


def test_a_model_that_fails_on_combined_changes_still_gets_its_report():
    data = CUBE[(CUBE.a < 4) | (CUBE.b < 4)]

    def model(rows):
        return points(rows).where((rows["a"] < 4) | (rows["b"] < 4))

    report = decide(20, data, model, changes=2, shapley={"reference": {"row": 1}}, profiles={"features": ["c"]})
    assert report.counterfactual_searches[0].model_failed
    assert says(sentence(report), "no prediction")


def test_changes_must_be_at_least_one():
    with pytest.raises(InputError, match="changes"):
        decide(9, changes=0)


def test_diff_names_a_changed_answer_and_excuses_an_older_report():
    old, new = decide(9).results, decide(25).results

    def lines(old, new):
        return [change.text for change in diff(old, new) if change.text.startswith("counterfactual")]

    assert "counterfactuals row 0: is gone" in lines(old, new)
    assert lines(old, old) == []
    older = Results.model_validate(old.model_dump(exclude={"counterfactuals", "counterfactual_searches"}))
    assert lines(older, new) == []


def test_the_page_is_the_same_from_the_cache_and_an_edit_fails_verification(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    loans = Loans(tmp_path)
    spec = loans.spec(features={"income": {"fixed": True}, "amount": {"label": "<Loan>"}})
    for out in ("out", "again"):
        assert run("build", spec, "--out", out, "--format", "html").code == 0
    assert loans.files() == loans.files("again")
    # 0.4 − 0.004 × 20 + 0.0005 × 360 is the cutoff itself.
    assert says(loans.files()["report.html"].decode(), "Approved", "&lt;Loan&gt;", 359, "now 600")
    stored = loans.results()
    stored["counterfactuals"][0]["changes"]["amount"] = 340
    (tmp_path / "edited.json").write_text(json.dumps(stored))
    ran = run("verify", spec, "edited.json")
    assert (ran.code, "counterfactuals[policy, A-0].changes.amount" in ran.out) == (1, True)


def test_a_sum_that_is_the_cutoff_by_hand_is_no_answer():
    """0.7 + 0.1 is 0.7999999999999999 in floating point."""
    data = pd.DataFrame({"a": [0.0, 0.1, 0.2] * 20})
    report = build(data, lambda rows: 0.7 + rows["a"], decision={"cutoff": 0.8}, instances=[{"row": 2}])
    assert all(answer["a"] < 0.1 for answer in answers(report))
    assert answers(report)
