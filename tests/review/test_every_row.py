import numpy as np
import pandas as pd
import pytest
import support

import reportgen
from reportgen.analyses import every_row as compute
from reportgen.methods.shapley import explainer
from reportgen.planner import study as probe

pytestmark = pytest.mark.usefixtures("brief_importance")

DATA = support.independent(30)
PARTS = (DATA - DATA.mean()) * [3, -2, 0.5]
DECISION = {"cutoff": 8, "reasons": 1}
SAMPLED = {"background": 8}


def checked(check, data=DATA, model=support.linear, **spec):
    spec = {"instances": [], "profiles": {"features": []}, "checks": [check], **spec}
    report = support.build(data, model, **spec)
    return report.checks[0], report.every_row


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(explainer, "_CHUNK_CELLS", 21)


def test_contribution_counts_the_rows_past_the_limit_and_names_the_worst():
    sizes = PARTS["b"].abs()
    check, (summary,) = checked({"check": "contribution", "feature": "b", "max": 5})
    assert check.status == "failed"
    assert check.message.startswith(f"It is exceeded in {(sizes > 5).sum()} of 30 rows.")
    assert check.message.endswith(f"for row {sizes.idxmax()} (from 0).")
    assert summary.sizes[0].worst.value == pytest.approx(PARTS["b"][sizes.idxmax()])
    check, _ = checked({"check": "contribution", "feature": "b", "max": float(sizes.max())})
    assert check.status == "passed"


def test_an_estimate_whose_interval_holds_the_limit_does_not_pass():
    report = support.build(DATA, shapley=SAMPLED, profiles={"features": []})
    background = DATA.iloc[report.references["default"].background]
    sizes = (3 * (DATA["a"] - background["a"].mean())).abs()
    half_width = report.explanations[0].part("a").half_width  # the same in every row of a linear model
    limit = float(sizes.max()) + half_width / 10
    check, _ = checked({"check": "contribution", "feature": "a", "max": limit}, shapley=SAMPLED)
    assert check.status == "not run"
    assert "±" in check.message
    assert f"interval of {(sizes + half_width >= limit).sum()} row" in check.message


@pytest.mark.parametrize("adverse", ["above", "below"])
def test_not_a_reason_counts_adverse_rows_only(adverse):
    sign = 1 if adverse == "above" else -1
    is_adverse = (support.linear(DATA) >= 8) == (adverse == "above")
    pushes = (sign * PARTS)[is_adverse]
    leading = pushes["b"][(pushes.idxmax(axis=1) == "b") & (pushes["b"] > 0)]
    check, (summary,) = checked({"check": "not-a-reason", "features": ["b"]}, decision=DECISION | {"adverse": adverse})
    assert check.status == "failed"
    assert check.table[1][:2] == ["b", f"{len(leading)} of {is_adverse.sum()} rows"]
    assert f"in {len(leading)} of the {is_adverse.sum()} " in check.message
    assert summary.reasons[0].worst.row == leading.idxmax()


def test_an_unused_feature_is_no_reason_and_an_equal_one_is():
    data = pd.DataFrame({"a": np.arange(10.0), "b": np.arange(10.0), "c": np.arange(10.0)})

    def verdict(feature):
        check = {"check": "not-a-reason", "features": [feature]}
        return checked(check, data, lambda rows: rows["a"] + rows["b"], decision=DECISION)[0]

    unused, equal = verdict("c"), verdict("b")
    assert (unused.status, unused.value, "out of 10" in unused.message) == ("passed", "0 of 6 rows", True)
    assert (equal.status, equal.value) == ("failed", "5 of 6 rows")


def test_intervals_that_leave_a_reason_open_are_mentioned():
    check, _ = checked({"check": "not-a-reason", "features": ["b"]}, decision=DECISION, shapley=SAMPLED)
    assert "leave open whether b" in check.message


@pytest.mark.parametrize(
    "check", [{"check": "not-a-reason", "features": ["a"]}, {"check": "contribution", "feature": "a", "max": 1}]
)
def test_without_instances_a_check_on_them_is_not_run(check):
    assert checked(check | {"rows": "instances"}, decision=DECISION)[0].status == "not run"


def with_a_bonus(rows):
    return rows["a"] + 20.0 * (rows["c"] > 9)


TENTH = pd.DataFrame({"a": np.arange(50.0) % 10, "c": [1.0] * 45 + [9.5] * 5})
ON_ROWS = [
    {"check": "not-a-reason", "features": ["c"], "models": ["n"]},
    {"check": "contribution", "feature": "c", "max": 3},
    {"check": "agreement", "max": 3},
]


def three_checks(data=TENTH, rows=None, second=with_a_bonus, **spec):
    checks = [check | ({"rows": rows} if rows else {}) for check in ON_ROWS]
    spec = {"instances": [{"row": 9}], "decision": DECISION, "checks": checks, **spec}
    report = support.build(data, {"m": lambda rows: rows["a"], "n": second}, **spec)
    return report, [check.status for check in report.checks]


@pytest.mark.parametrize("instances", [[{"row": 9}], []])
def test_a_break_in_a_tenth_of_the_rows_and_no_instance_fails(instances):
    report, statuses = three_checks(instances=instances)
    assert statuses == ["failed"] * 3
    summary, (agreement,) = report.every_row[1], report.agreements
    assert (summary.reasons[0].reason, summary.sizes[0].over, agreement.over) == (5, 5, 5)
    assert (agreement.rows, agreement.worst.row, agreement.worst.value) == (50, 45, 20)


def test_a_check_on_the_instances_says_that_it_covers_no_more():
    report, statuses = three_checks(rows="instances")
    assert statuses == ["passed"] * 3
    assert all("and no other row" in check.message for check in report.checks)


def test_an_instance_that_is_no_row_of_the_data_is_judged_too():
    assert three_checks(TENTH[:45])[1] == ["passed"] * 3
    assert three_checks(TENTH[:45], instances=[{"row": 9, "set": {"c": 10}}])[1] == ["failed"] * 3


def test_rows_without_a_prediction_keep_a_check_from_passing(monkeypatch):
    spec = {
        "shapley": {"reference": {"where": "c < 9 and a == 0"}},
        "profiles": {"features": []},
        "features": {"c": {"fixed": True}},
    }
    monkeypatch.setattr(probe, "_PROBE_ROWS", 10)  # a model that refuses one of those stops the build
    data = pd.concat([TENTH[:45]] * 2, ignore_index=True)
    data.loc[41, "c"] = np.nan
    report, statuses = three_checks(data, second=lambda rows: rows["a"] + 0 * rows["c"], **spec)
    assert (statuses, report.every_row[1].refused_rows) == (["not run"] * 3, 1)


def test_no_adverse_outcome_leaves_no_reasons_to_judge():
    assert checked({"check": "not-a-reason", "features": ["b"]}, decision={"cutoff": 99})[0].status == "not run"


@pytest.mark.parametrize("weighted", [False, True])
def test_a_costly_model_gets_a_smaller_background_and_then_does_not_pass(weighted, monkeypatch):
    def verdict(seconds, **keys):
        monkeypatch.setattr(compute, "_AFFORDABLE_SECONDS", seconds)
        spec = {
            "data": {"weight": "w" if weighted else None},
            "comparisons": [],
            "checks": [{"check": "contribution", "feature": "a", "max": 30, **keys}],
        }
        data = support.independent(90).assign(**({"w": np.arange(90) % 3 + 1} if weighted else {}))
        report = reportgen.build(spec, data=data, models={"m": support.linear})
        return report.checks[0].status, report.every_row[0].rows == 90, report.every_row[0].rough_background

    assert verdict(1) == ("passed", True, 30)
    assert verdict(0.1) == ("not run", False, 30)
    assert verdict(0.1, max=1) == ("failed", False, 30)
    assert verdict(0.1, rows="all") == ("passed", True, None)


def test_the_worst_row_goes_by_its_id_and_the_chunks_are_cached(loans, run, monkeypatch):
    monkeypatch.setattr(explainer, "_CHUNK_CELLS", 200)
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
