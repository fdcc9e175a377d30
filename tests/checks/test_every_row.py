import numpy as np
import pandas as pd
import pytest
import support

from reportgen.planner import tables

DATA = support.independent(30)
PARTS = (DATA - DATA.mean()) * [3, -2, 0.5]
DECISION = {"cutoff": 8, "reasons": 1}
SAMPLED = {"background": 8}


def checked(check, data=DATA, model=support.linear, **spec):
    spec = {"instances": [], "profiles": {"features": []}, "checks": [check | {"rows": "all"}], **spec}
    report = support.build(data, model, **spec)
    return report.checks[0], report.every_row


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(tables, "_CHUNK_CELLS", 21)


def test_contribution_counts_the_rows_past_the_limit_and_names_the_worst():
    sizes = PARTS["b"].abs()
    check, (summary,) = checked({"check": "contribution", "feature": "b", "max": 5})
    assert check.status == "failed"
    assert check.message.startswith(f"It is exceeded in {(sizes > 5).sum()} of 30 rows.")
    assert check.message.endswith(f"for row {sizes.idxmax()} (from 0).")
    assert summary.sizes[0].worst.value == pytest.approx(PARTS["b"][sizes.idxmax()])
    check, _ = checked({"check": "contribution", "feature": "b", "max": float(sizes.max())})
    assert check.status == "passed"


def test_an_estimate_goes_by_its_value_and_says_when_its_interval_holds_the_limit():
    report = support.build(DATA, shapley=SAMPLED, profiles={"features": []})
    background = DATA.iloc[report.references["default"].background]
    sizes = (3 * (DATA["a"] - background["a"].mean())).abs()
    half_width = report.explanations[0].part("a").half_width  # the same in every row of a linear model
    limit = float(sizes.max()) + half_width / 10
    check, _ = checked({"check": "contribution", "feature": "a", "max": limit}, shapley=SAMPLED)
    assert check.status == "passed"
    assert "±" in check.message
    assert f"The limit lies inside the interval of {(sizes + half_width >= limit).sum()} row" in check.message


@pytest.mark.parametrize("adverse", ["above", "below"])
def test_not_a_reason_counts_adverse_rows_only(adverse):
    sign = 1 if adverse == "above" else -1
    is_adverse = (support.linear(DATA) >= 8) == (adverse == "above")
    pushes = (sign * PARTS)[is_adverse]
    leading = pushes["b"][(pushes.idxmax(axis=1) == "b") & (pushes["b"] > 0)]
    check, (summary,) = checked({"check": "not-a-reason", "features": ["b"]}, decision=DECISION | {"adverse": adverse})
    assert check.status == "failed"
    assert f"b is a reason in {len(leading)} of the {is_adverse.sum()} rows with an adverse outcome" in check.message
    assert summary.reasons[0].worst.row == leading.idxmax()


def test_an_unused_feature_is_no_reason_and_an_equal_one_is():
    data = pd.DataFrame({"a": np.arange(10.0), "b": np.arange(10.0), "c": np.arange(10.0)})

    def verdict(feature):
        check = {"check": "not-a-reason", "features": [feature]}
        return checked(check, data, lambda rows: rows["a"] + rows["b"], decision=DECISION)[0]

    assert verdict("c").message == "It holds in the 6 rows with an adverse outcome, out of 10."
    assert verdict("b").message.startswith("b is a reason in 5 of the 6 rows")


def test_intervals_that_leave_a_reason_open_are_mentioned():
    check, _ = checked({"check": "not-a-reason", "features": ["b"]}, decision=DECISION, shapley=SAMPLED)
    assert "the intervals leave open whether b is a reason" in check.message


@pytest.mark.parametrize(
    "check", [{"check": "not-a-reason", "features": ["a"]}, {"check": "contribution", "feature": "a", "max": 1}]
)
def test_without_instances_a_check_on_them_is_not_run(check):
    assert support.build(instances=[], decision=DECISION, checks=[check]).checks[0].status == "not run"


def test_the_worst_row_goes_by_its_id_and_the_chunks_are_cached(loans, run, monkeypatch):
    monkeypatch.setattr(tables, "_CHUNK_CELLS", 200)
    loans.rules(income=0.001, amount=0)
    keys = {
        "models": {"policy": {"callable": "rules.py:risk", "cache": True}},
        "instances": None,
        "checks": [{"check": "contribution", "feature": "income", "max": 0.01, "rows": "all"}],
    }
    first = run("build", loans.spec(**keys), "--format", "json")
    farthest = (loans.data["income"] - loans.data["income"].mean()).abs().idxmax()
    assert (first.code, f"for A-{farthest}." in first.out) == (1, True), first
    again = run("build", loans.spec(**keys, features={"age": {"label": "Age"}}), "--format", "json")
    assert " 0 computed" in again.err
