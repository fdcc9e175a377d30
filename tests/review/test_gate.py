"""`diff` and the `baseline` check never say "the same" wrongly, and say what kind of change they see."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from reportgen.review.quantities import Tolerance, differing
from reportgen.schema.base import Estimate, Record, Unitless

pytestmark = pytest.mark.usefixtures("brief_importance")

LEAN = {"instances": None, "profiles": {"features": []}}


@pytest.fixture
def built(run, loans):
    def build(out, formula=None, **keys):
        if formula:
            (loans.folder / "rules.py").write_text(
                f"import numpy as np, pandas as pd\ndef risk(rows):\n    return {formula}\n"
            )
        ran = run("build", loans.spec(**LEAN | keys), "--out", out, "--format", "json")
        assert ran.code in (0, 1), ran.err
        return f"{out}/results.json"

    return build


def baseline(path, tolerance):
    return [{"check": "baseline", "path": path, "tolerance": tolerance}]


def halves(loans):
    """Two models that decline the two halves of the rows, so that no summary of their predictions differs."""
    loans.data.assign(age=np.arange(150), status=["bad", "bad", "good"] * 50).to_csv("loans.csv", index=False)
    return "0.4 + 0.2 * (rows['age'] < 75)", "0.4 + 0.2 * (rows['age'] >= 75)"


def add_a_row():
    data = pd.read_csv("loans.csv")
    pd.concat([data, data[:1].assign(application="B-0")]).to_csv("loans.csv", index=False)


def test_on_other_data_only_the_same_model_can_be_the_same(built, loans, run):
    first, reversed_ = halves(loans)
    old = built("old", first)
    add_a_row()
    ran = run("diff", old, built("same", first), "--tolerance", 0.3)
    assert (ran.code, ran.out.partition(":")[0]) == (0, "The same")
    ran = run("diff", old, built("new", reversed_, checks=baseline(old, 0.3)), "--tolerance", 0.3)
    assert (ran.code, ran.out.partition(":")[0], ran.out.count("row by row")) == (1, "Not comparable", 1)
    assert loans.results("new")["checks"][0]["status"] == "not run"


def test_the_baseline_check_counts_the_rows_that_diff_does(built, loans, run):
    first, reversed_ = halves(loans)
    old = built("old", first, report={"predictions": True})
    add_a_row()
    new = built("new", reversed_, report={"predictions": True}, checks=baseline(old, 0.3))
    (check,) = loans.results("new")["checks"]
    assert (check["status"], "150 of 150 decisions changed" in check["message"]) == ("failed", True)
    assert "150 of 150 decisions changed" in run("diff", old, new, "--tolerance", 0.3).out
    built("new", f"0.001 + {first}", report={"predictions": True}, checks=baseline(old, 0.3))
    assert loans.results("new")["checks"][0]["status"] == "passed"


def test_a_deleted_check_is_a_difference_and_a_relabelled_one_is_not(built, loans, run):
    check = {"check": "unused", "features": ["home"]}
    old = built("old", checks=[check])
    relabelled = built("relabelled", checks=[*baseline(old, 0), check], features={"home": {"label": "Housing"}})
    assert [one["status"] for one in loans.results("relabelled")["checks"]] == ["passed", "passed"]
    assert run("diff", old, relabelled).code == 0
    assert run("diff", relabelled, old).code == 1  # the baseline check itself was deleted
    assert run("diff", old, built("new", checks=baseline(old, 0))).code == 1
    assert loans.results("new")["checks"][0]["status"] == "failed"


@pytest.mark.parametrize("output", [None, {"class": "c"}])
def test_changed_classes_of_three_are_a_difference(built, loans, run, output):
    halves(loans)
    shares = "pd.DataFrame({{'a': 0.4 + 0.01 * {0}, 'b': 0.4 - 0.01 * {0}, 'c': 0.2}})"
    keys = {"decision": None, "output": output, "data": {"path": "loans.csv", "id": "application"}}
    old = built("old", shares.format("np.sign(rows['age'] - 74.5)"), **keys)
    new = built("new", shares.format("np.sign(74.5 - rows['age'])"), **keys)
    assert run("diff", old, new, "--tolerance", 0.5).code == 1
    ran = run("diff", new, built("other", **keys | {"output": {"class": "a"}}), "--tolerance", 0.5)
    assert (ran.code, ran.out.startswith("Not comparable: explained class")) == (1, True)


@pytest.mark.parametrize(("level", "factor", "code"), [(1_000, 1.001, 0), (0.001, 1.5, 1)])
def test_the_tolerance_is_on_the_explained_scale(built, run, level, factor, code):
    keys = {"decision": None, "output": {"scale": "log"}, "data": {"path": "loans.csv", "id": "application"}}
    old, new = (built(f"at{size}", f"{size} * rows['age'] / 40", **keys) for size in (level, level * factor))
    assert run("diff", old, new, "--tolerance", 0.01).code == code


def test_a_model_that_does_not_repeat_itself_is_not_compared(built, loans, run):
    old = built("old", "np.random.default_rng().uniform(size=len(rows))")
    ran = run("diff", old, built("new", checks=baseline(old, 1)), "--tolerance", 1)
    assert (ran.code, ran.out.partition(":")[0]) == (1, "Not comparable")
    assert loans.results("new")["checks"][0]["status"] == "not run"


GOOD = "0.05 + 0.9 * (rows['amount'] > 500)"
HARMED = f"np.where(rows['home'] == 'rent', 1 - ({GOOD}), {GOOD})"


@pytest.fixture
def predictable(loans):
    random = np.random.default_rng(0)
    data = pd.concat([loans.data] * 8, ignore_index=True).assign(application=range(1_200))
    data["status"] = np.where((data.amount > 500) ^ (random.random(1_200) < 0.05), "bad", "good")
    data.to_csv("loans.csv", index=False)


@pytest.mark.usefixtures("predictable")
def test_the_first_line_follows_the_metrics_and_their_intervals(built, run):
    keys = {"comparisons": [{"compare": "performance"}]}
    good, poor = built("good", GOOD, **keys), built("poor", "0.3 + rows['amount'] % 7 / 20", **keys)
    nudged = built("nudged", f"0.001 + {GOOD}", **keys)
    firsts = [run("diff", *pair).out for pair in ((good, poor), (poor, good), (good, nudged))]
    assert [text.split(":")[0].split(",")[0] for text in firsts] == ["Worse", "Better", "Different but no worse"]


@pytest.mark.usefixtures("predictable")
def test_a_failed_no_worse_check_leads_the_diff_and_the_summary(built, loans, run):
    old = built("old", GOOD)
    shutil.copy("rules.py", "approved.py")
    models = {"policy": {"callable": "rules.py:risk"}, "approved": {"callable": "approved.py:risk"}}
    checks = [*baseline(old, 0), {"check": "no-worse", "than": "approved", "by": "home"}]
    new = built("new", HARMED, models=models, checks=checks)
    first = run("diff", old, new).out.splitlines()[0]
    assert (first.startswith("Worse: "), "rent" in first) == (True, True)
    assert run("build", "spec.yaml", "--format", "json", "--summary", "summary.md").code == 1
    first = (loans.folder / "summary.md").read_text("utf-8").splitlines()[0]
    assert (first.startswith("**Failed"), "rent" in first) == (True, True)


@pytest.mark.usefixtures("predictable")
def test_the_workings_of_a_no_worse_check_stay_out_of_the_leading_lines(built, run):
    models = {"policy": {"callable": "rules.py:risk"}, "approved": {"callable": "approved.py:risk"}}
    built("first", GOOD)
    shutil.copy("rules.py", "approved.py")
    keys = {"models": models, "checks": [{"check": "no-worse", "than": "approved"}]}
    reports = built("old", GOOD, **keys), built("new", f"0.001 + {GOOD}", **keys)
    assert ["Gains and losses" in run("diff", *reports, *flags).out for flags in ([], ["--all"])] == [False, True]


@pytest.mark.usefixtures("predictable")
def test_a_pass_against_a_third_model_does_not_say_how_the_two_reports_compare(built, run):
    models = {"policy": {"callable": "rules.py:risk"}, "approved": {"callable": "approved.py:risk"}}
    keys = {"models": models, "checks": [{"check": "no-worse", "than": "approved"}]}
    weak = built("weak", f"0.35 + 0.3 * ({GOOD})")
    shutil.copy("rules.py", "approved.py")
    best, middling = built("best", GOOD, **keys), built("middling", f"0.15 + 0.7 * ({GOOD})", **keys)
    assert [run("diff", old, middling).out.startswith("Better") for old in (weak, best)] == [True, False]


@pytest.mark.parametrize("change", [{"above": "approved", "below": "declined"}, {"adverse": "below"}])
def test_outcomes_that_change_sides_are_a_difference_without_any_instance(built, run, change):
    decision = {"cutoff": 0.5, "above": "declined", "below": "approved"}
    old, new = (built(name, instances=None, decision=decision | keys) for name, keys in (("a", {}), ("b", change)))
    ran = run("diff", old, new)
    assert (ran.code, ran.out.partition(":")[0], "some decisions" in ran.out) == (1, "Not comparable", False)


def test_an_older_reports_checks_are_paired_by_their_entries(built, loans, run):
    new = built("new", checks=[{"check": "unused", "features": "home"}])
    stored = loans.results("new")
    del stored["verdict"], stored["checks"][0]["key"]
    stored["checks"][0]["name"] = "As an earlier release put it"
    (loans.folder / "old.json").write_text(json.dumps(stored))
    assert run("diff", "old.json", new).code == 0


class Cell(Estimate):
    shop: str


class Novel(Record):
    cells: list[Cell]
    grid: list[int]
    rates: list[Unitless]


def test_a_new_kind_of_record_is_matched_by_its_own_texts_and_grid():
    def cells(**values):
        return [Cell(shop=shop, value=value, low=value - 0.196, high=value + 0.196) for shop, value in values.items()]

    old = Novel(cells=cells(a=0.1, b=0.2), grid=[1, 2], rates=[0.5, 0.6])
    new = Novel(cells=cells(c=0.9, a=0.1, b=0.3), grid=[2, 3], rates=[0.7, 0.8])
    found = {after.path: (before.value, after) for before, after in differing(old, new, Tolerance(0, 0))}
    before, after = found["cells[b].value"]
    assert (before, after.value, after.error) == (0.2, 0.3, pytest.approx(0.1))
    assert (found["rates[2]"][0], found["rates[2]"][1].value) == (0.6, 0.7)
    assert not any(path.startswith("cells[a]") for path in found)


@pytest.mark.parametrize(("level", "step", "code"), [(0.5, 0.002, 0), (0.001, 0.002, 1)])
def test_the_tolerance_may_be_in_log_odds(built, run, level, step, code):
    keys = {"decision": None, "output": {"class": "bad", "scale": "log-odds"}}
    old, new = (built(f"at{size}", f"{size} * (1 + rows['age'] / 700)", **keys) for size in (level, level + step))
    assert run("diff", old, new, "--tolerance", 0.02).code == code
