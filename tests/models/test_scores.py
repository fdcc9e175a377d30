"""A column of scores as the model, and scores that only rank."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.metrics import accuracy_score, brier_score_loss, roc_auc_score

import reportgen
from reportgen import InputError
from reportgen.present.document import document_of

DECISION = {"cutoff": 0.3, "above": "Decline", "below": "Accept"}
IN_POINTS = {"cutoff": 600, "above": "Accept", "below": "Decline"}
COLUMN, BUREAU = {"scores": "pd"}, {"scores": "bureau", "ranking": "descending"}
GAPS = [
    {"compare": "performance"},
    {"compare": "disparity", "by": "group"},
    {"compare": "drift", "from": "early", "to": "late"},
]


def risk(rows):
    return expit(rows.x - rows.z - 1)


def points(rows):
    return 580 - 40 * rows.x + 40 * rows.z


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.normal(size=500), "z": random.normal(size=500)})
    rows["group"] = np.where(rows.x + random.normal(size=500) > 0, "a", "b")
    rows["bad"] = (random.random(500) < risk(rows)).astype(int)
    rows["pd"] = expit(rows.x - 1).mask(rows.index % 10 == 0)
    rows["bureau"] = (points(rows) + 30 * random.normal(size=500)).round(-1)
    return rows


def build(table, models, given=None, **spec):
    samples = {"early": {"where": "z < 0"}, "late": {"where": "z >= 0"}}
    spec = {"data": {"target": "bad"}, "output": {"class": 1}, "models": models, "samples": samples} | spec
    report = reportgen.build(spec, data=table, models=given)
    document_of(report.results)
    return report.results


def compared(results, kind):
    return next(result for result in results.comparisons if result.compare == kind)


def metrics(results, model):
    return {name: found.value for name, found in compared(results, "performance").metrics_of(model, None).items()}


def test_a_column_alone_is_measured_on_the_rows_that_have_a_score(table):
    checks = [{"check": "monotone", "feature": "x", "direction": "increasing"}, {"check": "unused", "features": ["z"]}]
    checks += [{"check": "contribution", "feature": "x", "max": 1}, {"check": "not-a-reason", "features": ["x"]}]
    results = build(table, {"live": COLUMN}, decision=DECISION, comparisons=GAPS, checks=checks)
    scored = table.dropna()
    assert metrics(results, "live")["auc"] == pytest.approx(roc_auc_score(scored.bad, scored.pd))
    assert metrics(results, "live")["brier"] == pytest.approx(brier_score_loss(scored.bad, scored.pd))
    measurement = compared(results, "performance").measurements[0]
    assert (measurement.rows, measurement.without_score, measurement.left_out) == (450, 50, 0)
    rates = {group.group: group.adverse_rate for group in compared(results, "disparity").groups}
    assert rates == pytest.approx((scored.pd >= 0.3).groupby(scored.group).mean().to_dict())
    assert compared(results, "drift").later.mean == pytest.approx(scored.pd[scored.z >= 0].mean())
    assert [check.status for check in results.checks] == ["not run"] * 4
    assert not results.explanations and {"x", "z"} <= set(results.feature_named)


def test_a_target_and_a_score_are_enough(table):
    results = build(table[["bad", "pd"]], {"live": COLUMN}, samples={})
    assert [result.compare for result in results.comparisons] == ["performance"]


@pytest.mark.parametrize("order", [["real", "live"], ["live", "real"]])
def test_beside_a_real_model_only_that_is_explained_and_called(table, order):
    models = {name: COLUMN if name == "live" else {"features": ["x", "z"]} for name in order}
    monotone = {"check": "monotone", "feature": "x", "direction": "increasing"}
    checks = [monotone, monotone | {"models": ["live"]}, {"check": "swaps", "max": 1}]
    results = build(table, models, {"real": risk}, decision=DECISION, instances=[{"row": 0}], checks=checks)
    assert {explanation.model for explanation in results.explanations} == {"real"}
    assert [check.status for check in results.checks] == ["passed", "not run", "passed"]
    scored, swaps = table.dropna(), compared(results, "challenger").swaps
    assert swaps.to_adverse + swaps.from_adverse == ((scored.pd >= 0.3) != (risk(scored) >= 0.3)).sum()


@pytest.mark.parametrize("given", [{}, {"real": risk}])
def test_an_instance_gets_the_recorded_score_with_its_outcome_and_grade(table, given):
    models = {"live": COLUMN} | {name: {"features": ["x", "z"]} for name in given}
    spec = {"data": {"target": "bad"}, "output": {"class": 1}, "models": models, "comparisons": []}
    spec |= {"decision": DECISION, "grades": {"Safe": 0, "Unsafe": 0.5}}
    spec["instances"] = [{"row": 0}, {"pick": "highest"}, {"pick": "lowest"}]
    report = reportgen.build(spec, data=table, models=given)
    assert [(one.response, one.decision, one.grade) for one in report.results.recorded_scores] == [
        (None, None, None),
        (table.pd.max(), "Decline", "Unsafe"),
        (table.pd.min(), "Accept", "Safe"),
    ]
    assert "none recorded" in report.to_html()


def test_drift_of_the_features_is_on_the_rows_with_a_score_and_periods_take_their_label(table):
    rows = table.assign(
        pd=table.pd.mask((table.z >= 0) & (table.x > 0.5)), day=pd.date_range("2025-01-01", periods=500)
    )
    comparisons = [GAPS[2], {"compare": "performance", "by": "day", "period": "year"}]
    spec = {"data": {"target": "bad", "features": ["x"]}, "features": {"day": {"label": "Opening date"}}}
    gaps, whole = (build(own, {"m": COLUMN}, comparisons=comparisons, **spec) for own in (rows, rows.dropna()))
    assert compared(gaps, "drift").psi[0].value == pytest.approx(compared(whole, "drift").psi[0].value)
    assert "Opening date" in compared(gaps, "performance").title


def test_a_column_can_be_held_to_a_real_model_and_to_a_ranking_score(table):
    models = {"live": COLUMN, "real": {"features": ["x", "z"]}, "bureau": BUREAU}
    checks = [{"check": "no-worse", "than": name, "sample": "all"} for name in ("real", "bureau")]
    checks.append({"check": "agreement", "max": 1})
    results = build(table, models, {"real": risk}, samples={"all": {}}, decision=DECISION, checks=checks)
    compared_models = [result.models for result in results.comparisons if result.compare == "no-worse"]
    assert compared_models == [["live", "real"], ["live", "bureau"]]
    assert (results.checks[0].status, results.checks[2].status) == ("failed", "passed")
    assert results.agreements[0].rows == 450


def test_a_further_file_carries_the_column(table, tmp_path):
    path = tmp_path / "later.csv"
    spec = {"samples": {"later": {"path": str(path)}}}
    table[:200].to_csv(path, index=False)
    measurement = compared(build(table, {"live": COLUMN}, **spec), "performance").measurements[0]
    assert (measurement.rows, measurement.without_score) == (180, 20)
    table.drop(columns="pd").to_csv(path, index=False)
    with pytest.raises(InputError, match=r"later\.csv needs the column 'pd'"):
        build(table, {"live": COLUMN}, comparisons=[{"compare": "performance", "samples": ["later"]}], **spec)


def test_explain_refuses_a_column(table):
    with pytest.raises(InputError, match="column of recorded scores"):
        reportgen.explain({"data": {"target": "bad"}, "models": {"live": COLUMN}}, data=table)


def test_a_descending_score_is_ranked_and_cut_the_right_way_round(table):
    results = build(table, {"bureau": BUREAU}, decision=IN_POINTS, comparisons=GAPS)
    found, declined = metrics(results, "bureau"), table.bureau < 600
    assert (table.bureau == 600).any() and results.decision.adverse_outcome == "Decline"
    assert found["auc"] == pytest.approx(roc_auc_score(table.bad, -table.bureau))
    assert found["accuracy"] == pytest.approx(accuracy_score(table.bad, declined))
    assert not {"brier", "log-loss", "actual-over-expected", "calibration-slope"} & set(found)
    assert results.overview[0].adverse_rate == pytest.approx(declined.mean())
    measurement = compared(results, "performance").measurements[0]
    assert measurement.overall.predicted == pytest.approx(table.bureau.mean())
    assert measurement.bands[0].predicted < 540 and measurement.bands[0].actual.value > 0.5
    assert measurement.confusion.rows[0][measurement.confusion.predicted.index("Decline")] == table.bad[declined].sum()
    good = table[(table.bad == 0) & (table.group == "a")]
    group = next(group for group in compared(results, "disparity").groups if group.group == "a")
    assert group.errors.false_adverse_rate.value == pytest.approx((good.bureau < 600).mean())
    assert not {"miscalibrated", "worse-than-constant"} & {caveat.code for caveat in results.caveats}


@pytest.mark.parametrize("fitted", [False, True])
def test_a_scorecard_is_explained_in_points(table, fitted):
    model = LinearRegression().fit(table[["x", "z"]], points(table)) if fitted else points
    models = {"card": {"ranking": "descending", "features": ["x", "z"]}}
    instances = [{"values": {"x": 2, "z": 0.5}}]
    (explanation,) = build(table, models, {"card": model}, decision=IN_POINTS, instances=instances).explanations
    assert explanation.prediction == pytest.approx(520)
    assert explanation.part("x").value == pytest.approx(-40 * (2 - table.x.mean()))
    assert (explanation.decision, explanation.reasons) == ("Decline", ["x"])


@pytest.mark.parametrize("cutoff", [None, 560])
def test_one_models_cutoff_is_never_applied_to_anothers_scale(table, cutoff):
    models = {"real": {"features": ["x", "z"]}, "bureau": BUREAU | {"cutoff": cutoff}}
    checks = [
        {"check": "agreement", "max": 1},
        {"check": "disparity", "by": "group", "min": 0.01, "models": ["bureau"]},
    ]
    checks.append({"check": "performance", "metric": "recall", "min": 0.1, "sample": "early"})
    comparisons = [GAPS[0], GAPS[2] | {"models": ["bureau"]}, *([{"compare": "challenger"}] if cutoff else [])]
    output = {"class": 1, "scale": "log-odds"}
    spec = {"decision": DECISION, "instances": [{"row": 0}], "output": output, "checks": checks}
    results = build(table, models, {"real": risk}, comparisons=comparisons, **spec)
    assert [check.status for check in results.checks] == ["not run", "passed" if cutoff else "not run", "passed"]
    if cutoff is None:
        assert "accuracy" not in metrics(results, "bureau") and results.overview[1].adverse_rate is None
        return
    declined, challenger = table.bureau < cutoff, compared(results, "challenger")
    assert metrics(results, "bureau")["accuracy"] == pytest.approx(accuracy_score(table.bad, declined))
    assert challenger.swaps.to_adverse == (declined & (risk(table) < 0.3)).sum() and challenger.sizes is None


def test_grades_in_points_are_not_applied_to_a_probability(table):
    grades = {"A": 620, "B": 560, "C": 0}
    spec = {"decision": IN_POINTS, "grades": grades, "comparisons": GAPS[:1]}
    results = build(table, {"bureau": BUREAU, "live": COLUMN}, **spec)
    found = {(grade.model, grade.grade): grade.actual for grade in compared(results, "performance").grades}
    expected = table.bad.groupby(pd.cut(table.bureau, [0, 560, 620, 9999], right=False, labels=[*"CBA"]), observed=True)
    assert found == pytest.approx({("bureau", grade): share for grade, share in expected.mean().items()})
    assert "accuracy" not in metrics(results, "live") and "brier" in metrics(results, "live")


@pytest.mark.parametrize(
    ("models", "spec", "message"),
    [
        ({"m": {"scores": "bureau"}}, {}, "models.m.ranking"),
        ({"m": {"scores": "bureau"}}, {"output": {}}, "models.m.ranking"),
        ({"card": {"features": ["x", "z"]}}, {}, "models.card.ranking"),
        ({"m": BUREAU | {"ranking": "ascending"}}, {}, "Set ranking to descending"),
        ({"m": BUREAU}, {"output": {"class": 0}}, "Set ranking to ascending"),
        ({"m": BUREAU}, {"decision": DECISION}, "outside"),
        ({"m": BUREAU}, {"grades": {"A": 0, "B": 0.1, "C": 0.3}}, "Give the grades on their scale"),
        ({"m": {"scores": "group"}}, {}, "must hold numbers"),
        ({"m": COLUMN}, {"instances": [{"row": 1, "set": {"x": 0}}]}, "column of recorded scores"),
        ({"m": COLUMN}, {"instances": [{"row": 1}], "comparisons": [{"compare": "features"}]}, "recorded scores"),
        ({"m": COLUMN}, {"comparisons": [{"compare": "ale"}]}, "column of recorded scores"),
        ({"m": COLUMN, "b": BUREAU}, {"comparisons": [{"compare": "challenger"}]}, "models.b.cutoff"),
    ],
)
def test_what_cannot_be_meant_is_refused(table, models, spec, message):
    with pytest.raises(InputError, match=message):
        build(table, models, {"card": points} if "card" in models else None, **spec)


def test_recorded_rates_are_checked_on_the_rows_that_have_one():
    years = np.tile([0.25, 0.5], 100)
    rows = pd.DataFrame({"x": np.arange(200.0), "years": years, "rate": np.linspace(1, 3, 200)})
    rows["loss"] = rows.rate * years
    rows["rate"] = rows.rate.mask(rows.index % 10 == 5)
    spec = {"data": {"target": "loss", "exposure": "years"}, "models": {"m": {"scores": "rate"}}}
    spec["comparisons"] = [{"compare": "performance"}]
    assert reportgen.build(spec, data=rows).results.models[0].name == "m"
    with pytest.raises(InputError, match=r"1\.00 if they are totals"):
        reportgen.build(spec, data=rows.assign(rate=rows.rate * years))
