from xml.etree import ElementTree

import pytest
from sklearn.linear_model import LogisticRegression
from support import build, independent, linear, says

pytestmark = pytest.mark.usefixtures("brief_importance")

DATA = independent(200)
CASE = [{"values": {"a": 8, "b": 2, "c": 3}, "name": "case"}]  # predicts 24 - 4 + 1.5 = 21.5


def decided(**decision):
    return build(DATA, instances=CASE, decision={"above": "no", "below": "yes", **decision})


def test_reasons_are_the_largest_contributions_in_the_adverse_direction():
    assert decided(cutoff=20).explanations[0].reasons == ["a", "b"]
    assert decided(cutoff=20, reasons=1).explanations[0].reasons == ["a"]
    assert decided(cutoff=30, adverse="below").explanations[0].reasons == ["c"]


def test_a_prediction_on_the_cutoff_is_above_it():
    assert [decided(cutoff=cutoff).explanations[0].decision for cutoff in (21.5, 21.500001)] == ["no", "yes"]


def test_the_cutoff_is_a_probability_on_the_log_odds_scale_too():
    spec = {"output": {"class": "x", "scale": "log-odds"}, "decision": {"cutoff": 0.7}, "instances": CASE}
    report = build(DATA, lambda rows: 0.05 + rows["a"] * 0.08, **spec)
    assert report.explanations[0].decision == "Below cutoff"
    assert report.flips[0].value == pytest.approx(8.125, abs=1e-3)


def test_flips_solve_for_the_cutoff_and_leave_fixed_features_alone():
    report = build(DATA, instances=CASE, decision={"cutoff": 15}, features={"b": {"fixed": True}})
    flips = {flip.feature: flip.value for flip in report.flips}
    assert flips == {"a": pytest.approx(17.5 / 3, abs=1e-3), "c": None}


def test_a_flip_that_breaks_a_constraint_is_not_offered():
    report = build(DATA, instances=CASE, decision={"cutoff": 15}, constraints=["a >= 3 * b"])
    assert [(flip.value, flip.only_implausible) for flip in report.flips] == [(None, True), (None, True), (None, False)]


def test_a_reason_that_holds_against_one_reference_only_is_marked():
    comparisons = [{"compare": "references", "references": {"alike": {"where": "a > 8"}}}]
    report = build(DATA, instances=CASE, decision={"cutoff": 20}, comparisons=comparisons)
    assert report.explanations[0].reference_dependent == ["a"]
    assert "depends on the reference" in report.to_html()


def test_equal_reasons_are_declared_tied():
    data = DATA.assign(b=DATA.a.to_numpy()[::-1])
    report = build(
        data,
        lambda rows: rows["a"] + rows["b"],
        instances=[{"values": {"a": 9, "b": 9, "c": 1}}],
        decision={"cutoff": 1},
    )
    assert [set(pair) for pair in report.explanations[0].ties] == [{"a", "b"}]
    assert "tied with" in report.to_html()


MODELS = {"m": linear, "n": lambda rows: linear(rows) + 1 - 9 * rows["a"].between(4, 5) * (rows["c"] > 9)}
A = 3 * (8 - DATA.a.mean())


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ({"check": "monotone", "feature": "b", "direction": "decreasing"}, "passed"),
        ({"check": "monotone", "feature": "b", "direction": "increasing"}, "failed"),
        ({"check": "monotone", "feature": "a", "direction": "increasing", "models": ["m"]}, "passed"),
        ({"check": "monotone", "feature": "a", "direction": "increasing"}, "failed"),
        ({"check": "contribution", "feature": "a", "max": A + 0.01, "models": ["m"], "rows": "instances"}, "passed"),
        ({"check": "contribution", "feature": "a", "max": A - 0.01, "models": ["m"], "rows": "instances"}, "failed"),
        ({"check": "not-a-reason", "features": ["c"], "rows": "instances"}, "passed"),
        ({"check": "not-a-reason", "features": ["c", "b"]}, "failed"),
        ({"check": "agreement", "max": 1, "rows": "instances"}, "passed"),
        ({"check": "agreement", "max": 1}, "failed"),
        ({"check": "agreement", "max": 8}, "passed"),
        ({"check": "agreement", "max": 0.99, "rows": "instances"}, "failed"),
        ({"check": "agreement", "max": 1, "models": ["m"]}, "not run"),
        ({"check": "caveats", "forbid": ["correlated"]}, "passed"),
        ({"check": "caveats", "forbid": ["models-disagree"]}, "failed"),
        ({"check": "baseline", "path": "absent.json"}, "not run"),
    ],
)
def test_checks(check, status):
    report = build(DATA, MODELS, instances=CASE, decision={"cutoff": 22}, checks=[check])
    assert (report.checks[0].status, report.passed) == (status, status == "passed")


@pytest.mark.parametrize(
    ("code", "spec"),
    [
        *((code, {"instances": []}) for code in ("out-of-range", "missing-value", "imprecise", "unstable-ranking")),
        ("models-disagree", {}),
        ("reference-sensitive", {}),
        ("unseen-level", {"data": DATA.assign(kind=["p", "q"] * 100)}),
    ],
)
def test_a_caveat_that_could_not_be_looked_for_is_not_run(code, spec):
    assert build(**spec, checks=[{"check": "caveats", "forbid": [code]}]).checks[0].status == "not run"


def test_monotone_finds_a_violation_that_no_instance_shows():
    check = {"check": "monotone", "feature": "a", "direction": "increasing", "models": ["n"]}
    (found,) = build(DATA, MODELS, instances=CASE, checks=[check]).monotonicity
    assert found.violating_rows == (DATA.c > 9).sum()
    assert DATA.c[found.worst.row] > 9
    assert found.worst.values[0] < 4 <= found.worst.values[1]


def test_monotone_tries_an_instance_at_its_own_value():
    def dented(rows):
        return rows["a"] - 5 * (rows["a"] == 4.0001)

    instances = [*CASE, {"values": {"a": 4.0001, "b": 0, "c": 0}, "name": "in the dent"}]
    check = {"check": "monotone", "feature": "a", "direction": "increasing"}
    (found,) = build(DATA, dented, instances=instances, checks=[check]).monotonicity
    assert (found.rows, found.violating_rows, found.worst.instance, found.worst.row) == (202, 1, "in the dent", None)
    assert found.worst.predictions[1] == pytest.approx(-0.9999)


def test_rounding_around_a_prediction_of_zero_is_no_violation():
    def flat(rows):
        return (rows["a"] * 0.1 + 7) - rows["a"] * 0.1 - 7 + rows["b"]

    check = {"check": "monotone", "feature": "a", "direction": "increasing"}
    assert build(DATA, flat, instances=[{"values": {"a": 1, "b": 0, "c": 0}}], checks=[check]).passed


def test_a_rare_class_is_not_held_to_the_rounding_of_the_common_one():
    model = LogisticRegression().fit(DATA.astype("float32"), DATA.a > 5)
    model.coef_[:], model.intercept_[:] = [-0.2, 0, 0], -13
    check = {"check": "monotone", "feature": "a", "direction": "increasing"}
    report = build(DATA.astype("float32"), model, output={"class": True, "scale": "log-odds"}, checks=[check])
    assert report.monotonicity[0].violating_rows == 201
    worst = report.monotonicity[0].worst
    low, high = worst.values
    assert (DATA.a.between(low, high).mean() > 0.95, worst.plausible) == (True, True)
    assert worst.size == pytest.approx(0.2 * (high - low), rel=1e-4)


def test_a_contribution_check_goes_by_the_far_end_of_the_interval():
    spec = {"instances": CASE, "shapley": {"background": 20}}
    part = build(DATA, **spec).explanations[0].contributions[0]
    check = {"check": "contribution", "feature": "a", "max": (part.value + part.high) / 2, "rows": "instances"}
    assert build(DATA, **spec, checks=[check]).checks[0].status == "failed"


def test_a_failed_check_still_writes_the_report_and_junit(loans, run):
    checks = [
        {"check": "monotone", "feature": "income", "direction": "decreasing"},
        {"check": "not-a-reason", "features": ["income"]},
        {"check": "agreement", "max": 1},
    ]
    spec = loans.spec(checks=checks, features={"income": {"label": "<b>R&D\x07"}})
    ran = run("build", spec, "--out", "out", "--format", "html", "--junit", "ci/checks.xml")
    assert ran.code == 1
    assert "\x07" not in ran.out
    page = loans.files()["report.html"].decode()
    assert says(page, "1 of 3", "failed", "1 could not")
    assert "complian" not in page.lower()
    cases = ElementTree.parse(loans.folder / "ci/checks.xml").findall(".//testcase")
    assert [[child.tag for child in case] for case in cases] == [[], ["failure"], ["error"]]
    assert "<b>R&D" in cases[1].get("name")
