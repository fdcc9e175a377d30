import re

import numpy as np
import pytest
from markdown_it import MarkdownIt
from support import build, independent, linear

from reportgen.review import diff as diffing
from reportgen.review.diff import ReportPair, diff

DATA = independent(3_000)


def built(run, loans, out, **keys):
    assert run("build", loans.spec(**keys), "--out", out, "--format", "json").code in (0, 1)
    return f"{out}/results.json"


def test_it_speaks_as_a_reviewer_would(loans, run):
    old = built(run, loans, "old")
    loans.rules(income=0.0001, amount=0.0004, base=0.2)
    ran = run("diff", old, built(run, loans, "new"))
    assert ran.code == 1
    assert "A-0: declined → approved" in ran.out
    assert "prediction 0.620 → 0.438" in ran.out
    assert "rules.py (model policy) changed" in ran.out
    assert ("Curves" in ran.out, len(ran.out.splitlines()) <= 11) == (False, True)
    assert "Curves" in run("diff", old, "new/results.json", "--all").out


def test_changes_inside_the_tolerance_pass_but_a_new_outcome_never_does(loans, run):
    old = built(run, loans, "old")
    loans.rules(base=0.4002)  # no row lies so little below the cutoff
    new = built(run, loans, "new")
    assert [run("diff", old, new, *extra).code for extra in ((), ("--tolerance", 0.01))] == [1, 0]
    loans.rules(base=0.2)
    assert run("diff", old, built(run, loans, "new"), "--tolerance", 1).code == 1


def bent(rows):
    return linear(rows) + np.sin(rows["a"] * rows["b"] * rows["c"])


@pytest.mark.parametrize(
    "shapley",
    [
        {"background": 60},
        {"background": 60, "method": "permutation", "budget": 600},
        {"method": "monte-carlo", "budget": 6_000},
    ],
)
@pytest.mark.slow
def test_another_seed_is_no_difference(shapley):
    spec = {"shapley": shapley, "instances": [{"pick": "first", "count": 4}], "decision": {"cutoff": 5}}
    first, *others = (build(DATA, bent, seed=seed, **spec).results for seed in range(3))
    assert [change.text for other in others for change in diff(first, other) if change.counts] == []


def test_a_shared_background_does_not_hide_a_small_real_change():
    spec = {"shapley": {"background": 30}, "profiles": {"features": []}}
    old = build(DATA, **spec).results
    new = build(DATA, lambda rows: linear(rows) + 0.02 * (rows["a"] - DATA.a[0]), **spec).results
    before, after = (results.explanations[0].contributions[0] for results in (old, new))
    assert before.low < after.value < before.high
    (moved,) = (change.text for change in diff(old, new) if change.section == "Contributions")
    assert f" a {before.value:+.2f} → {after.value:+.2f}" in moved


def test_instances_are_matched_by_id_and_the_rest_are_listed(loans, run):
    old = built(run, loans, "old", instances=[{"id": "A-0", "name": "x"}, {"id": "A-1", "name": "worst"}])
    loans.data[::-1].to_csv("loans.csv", index=False)
    ran = run("diff", old, built(run, loans, "new", instances=[{"id": "A-2", "name": "worst"}, {"id": "A-0"}]))
    assert ran.out.splitlines()[1:-1] == ["  worst (A-1) was dropped", "  worst (A-2) was added"]


def test_a_new_caveat_is_listed(loans, run):
    ran = run("diff", built(run, loans, "old"), built(run, loans, "new", constraints=["income < 90"]))
    assert (ran.code, "new: constraint-violated" in ran.out) == (1, True)


def test_markdown_keeps_names_as_text(loans, run):
    name = "1. <img src=x> *a* [b](c) `d` _e_ | $f$ &amp; ~~g~~"
    old = built(run, loans, "old")
    ran = run(
        "diff", old, built(run, loans, "new", instances=[{"id": "A-0"}, {"id": "A-1", "name": name}]), "--markdown"
    )
    inline = next(
        token for token in MarkdownIt("gfm-like", {"linkify": False}).parse(ran.out) if "was added" in token.content
    )
    assert [(child.type, child.content) for child in inline.children] == [("text", f"{name} (A-1) was added")]


def test_the_baseline_check_gates_on_the_approved_report(loans, run):
    checks = [{"check": "baseline", "path": built(run, loans, "approved"), "tolerance": 0.01}]
    statuses = []
    for base in (0.4002, 0.43):
        loans.rules(base=base)
        built(run, loans, "out", checks=checks)
        statuses.append(loans.results()["checks"][0]["status"])
    assert statuses == ["passed", "failed"]


@pytest.mark.slow
def test_a_check_that_was_tightened_or_loosened_is_a_difference(loans, run):
    old, new = (
        built(run, loans, f"max{most}", checks=[{"check": "contribution", "feature": "income", "max": most}])
        for most in (1, 0)
    )
    assert (run("diff", old, new).code, run("diff", new, old).code) == (1, 1)
    first, *others = run("diff", new, old).out.splitlines()
    assert "checks alone" in first and "no-worse" not in first
    assert any("at most 0” was dropped" in line for line in others)


def test_flips_that_come_and_go_are_listed(loans, run):
    """A-0 stands at 0.62. Then it stands at 0.698, which no income mends, and first no age did."""
    old = built(run, loans, "old")
    formula = "0.4 - 0.0001 * rows['income'] + 0.0005 * rows['amount'] - 0.3 * (rows['age'] > 49)"
    (loans.folder / "rules.py").write_text(f"def risk(rows):\n    return {formula}\n")
    lines = run("diff", old, built(run, loans, "new"), "--all").out.splitlines()
    assert any(line.startswith("  flips A-0 age: is new") for line in lines)
    assert any(line.startswith("  flips A-0 income: is gone") for line in lines)


def test_a_cutoff_of_zero_is_not_taken_for_none():
    without, zero, five = (build(decision=decision).results for decision in (None, {"cutoff": 0}, {"cutoff": 5}))
    assert "cutoff: 0 → 5" in [change.text for change in diff(zero, five)]
    assert "cutoff: none → 0" in [change.text for change in diff(without, zero)]


KINDS = DATA.assign(kind=np.where(DATA.c > 5, "p", "q"))
AWAY = {"a": 2.0, "b": 2.0, "c": 2.0, "kind": "q"}
DRAWN = {
    "subsets": {"compare": "subsets", "by": "kind", "features": ["a"]},
    "population": {"compare": "population", "features": ["a"], "sample": 10},
    "curves": {"compare": "interaction", "features": ["a", "kind"]},
    "heat map": {"compare": "interaction", "features": ["a", "c"]},
}


def stepped(rows):
    """Higher by 30 where a and c are both large, which none of the instance's own profiles comes near."""
    return bent(rows) + 30 * ((rows["a"] > 8) & ((rows["c"] > 5) | (rows["kind"] == "p")))


@pytest.fixture(scope="module")
def drawn():
    spec = {"instances": [{"values": AWAY}], "shapley": {"background": 20}, "profiles": {"features": []}}
    spec["comparisons"] = [entry | {"title": title} for title, entry in DRAWN.items()]
    cases = {"old": (bent, 0), "another seed": (bent, 1), "new": (stepped, 0)}
    return {name: build(KINDS, model, seed=seed, **spec).results for name, (model, seed) in cases.items()}


@pytest.mark.parametrize(("title", "size"), [("subsets", 30), ("population", 15), ("curves", 30), ("heat map", 30)])
def test_a_move_that_only_a_comparison_shows_is_a_difference(drawn, title, size):
    changes = [change for change in diff(drawn["old"], drawn["new"]) if change.counts and change.text.startswith(title)]
    text = " ".join(change.text for change in changes if change.on_request).replace("−", "-")
    where, before, after = re.search(r" at ([\d.]+)(?: at \S+)? (\S+) → ([-\d.]+)", text).groups()
    assert float(where) > 8
    # Half of the rows have a large c, and the population's curve is a mean over a sample of them.
    assert float(after) - float(before) == pytest.approx(size, abs=3 if title == "population" else 0.11)
    assert [change for change in diff(drawn["old"], drawn["new"], tolerance=31) if change.counts] == []


def test_another_seed_moves_the_mean_curves_and_is_still_no_difference(drawn):
    old, new = drawn["old"], drawn["another seed"]
    for position in (0, 1):
        assert old.comparisons[position].curves[0].predictions != new.comparisons[position].curves[0].predictions
    assert [change.text for change in diff(old, new) if change.counts] == []


def test_two_builds_share_their_draws_only_with_the_same_seed_and_data(drawn):
    assert ReportPair(drawn["old"], drawn["new"]).same_draws
    assert not ReportPair(drawn["old"], drawn["another seed"]).same_draws
    assert not ReportPair(build().results, build(independent(seed=1)).results).same_draws


@pytest.mark.parametrize(("field", "is_detail"), [("low", True), ("h2_high", True), ("below", False), ("flow", False)])
def test_only_the_ends_of_intervals_are_details_by_their_names(field, is_detail):
    assert diffing._matches(f"comparisons.{field}", diffing._DETAILS) == is_detail
