import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from support import page_text, says

import reportgen
from reportgen.analyses.evaluation import Evaluation, ModelOnSample, Sample
from reportgen.analyses.performance import compare
from reportgen.review.diff import diff
from reportgen.stats.metrics import Form, Scored
from tests.support import caveats

pytestmark = pytest.mark.usefixtures("brief_importance")

SAMPLES = {"early": {"where": "period == 1"}, "late": {"where": "period == 2"}}
BOTH = [{"compare": "performance", "samples": ["early", "late"]}]
DECISION = {"cutoff": 0.4, "above": "Declined", "below": "Approved"}


def risk(rows):
    return expit(1.5 * rows["a"] - 1)


def noisy(rows):
    return expit(1.5 * rows["a"] + 2 * rows["b"] - 1)


def rate(rows):
    return np.exp(0.5 * rows["a"] - 1)


def table(rows=1200):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    data["period"], data["w"] = 1 + np.arange(rows) % 2, random.lognormal(0, 0.5, rows)
    data["years"] = random.uniform(0.2, 2, rows)
    data["status"] = np.where(random.random(rows) < risk(data), "bad", "good")
    data["claims"] = random.poisson(rate(data) * data["years"])
    data["amount"] = 2 * data["a"] + random.normal(size=rows)
    return data


def audit(models=risk, data=None, target="status", columns=None, **spec):
    keys = {"instances": [], "samples": SAMPLES, "comparisons": BOTH}
    if target == "status":
        keys |= {"output": {"class": "bad"}, "decision": DECISION}
    keys["data"] = {"target": target, "features": ["a", "b"], **(columns or {})}
    models = models if isinstance(models, dict) else {"m": models}
    return reportgen.build(keys | spec, data=table() if data is None else data, models=models)


def section(report):
    return report.results.comparisons[0]


def values(report, model="m", sample="late"):
    return {name: metric.value for name, metric in section(report).metrics_of(model, sample).items()}


def test_a_classifiers_metrics_confusion_and_bands_match_scikit_learn():
    report, late = audit(columns={"weight": "w"}, output={"class": "bad", "scale": "log-odds"}), table()[1::2]
    bad, predicted, weighted = late["status"] == "bad", risk(late), {"sample_weight": late["w"]}
    auc, slope = metrics.roc_auc_score(bad, predicted, **weighted), LogisticRegression(C=1e12, tol=1e-10)
    assert values(report) == pytest.approx(
        {
            "auc": auc,
            "gini": 2 * auc - 1,
            "brier": metrics.brier_score_loss(bad, predicted, **weighted),
            "log-loss": metrics.log_loss(bad, predicted, **weighted),
            "accuracy": metrics.accuracy_score(bad, predicted >= 0.4, **weighted),
            "actual-over-expected": late["w"] @ bad / (late["w"] @ predicted),
            "ks": np.subtract(*metrics.roc_curve(bad, predicted, **weighted)[1::-1]).max(),
            "average-precision": metrics.average_precision_score(bad, predicted, **weighted),
            "precision": metrics.precision_score(bad, predicted >= 0.4, **weighted),
            "recall": metrics.recall_score(bad, predicted >= 0.4, **weighted),
            "specificity": metrics.recall_score(~bad, predicted < 0.4, **weighted),
            "calibration-slope": slope.fit(logit(predicted).to_frame(), bad, **weighted).coef_.item(),
        }
    )
    measured = section(report).measurement("m", "late")
    assert (measured.confusion.actual, measured.confusion.predicted) == (["bad", "good"], ["Declined", "Approved"])
    assert measured.confusion.rows == metrics.confusion_matrix(~bad, predicted < 0.4).tolist()
    top = late.loc[predicted.nlargest(measured.bands[-1].rows).index]
    actual = np.average(top["status"] == "bad", weights=top["w"])
    assert measured.bands[-1].actual.value == pytest.approx(actual)
    assert measured.bands[-1].predicted == pytest.approx(np.average(risk(top), weights=top["w"]))
    assert measured.bands[-1].lift == pytest.approx(actual / np.average(bad, weights=late["w"]))
    assert f"the AUC of m is {auc:.3f} (" in section(report).summary
    assert measured.trained_rows is None
    assert says(page_text(report), "cannot tell whether m", "trained")
    assert caveats(report, "miscalibrated") == caveats(report, "performance-drop") == []


def test_a_regressions_metrics_match_scikit_learn():
    report = audit(lambda rows: 2 * rows["a"], target="amount", columns={"weight": "w"}, decision=DECISION)
    late = table()[1::2]
    pair, weighted = (late["amount"], 2 * late["a"]), {"sample_weight": late["w"]}
    assert values(report) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(*pair, **weighted),
            "mae": metrics.mean_absolute_error(*pair, **weighted),
            "r2": metrics.r2_score(*pair, **weighted),
            "accuracy": metrics.accuracy_score(pair[0] >= 0.4, pair[1] >= 0.4, **weighted),
            "calibration-slope": np.polyfit(pair[1], pair[0], 1, w=np.sqrt(late["w"]))[0],
        }
    )
    assert "Lift" not in page_text(report)


def test_rates_are_scored_times_their_exposure_and_get_a_double_lift():
    def other(rows):
        return rate(rows) * np.exp(rows["b"] / 2)

    report = audit({"m": rate, "other": other}, target="claims", columns={"exposure": "years"}, output={"scale": "log"})
    late = table()[1::2]
    expected = rate(late) * late["years"]
    deviance = metrics.mean_poisson_deviance(late["claims"], expected)
    common = metrics.mean_poisson_deviance(late["claims"], late["years"] * late["claims"].sum() / late["years"].sum())
    assert values(report)["poisson-deviance"] == pytest.approx(deviance)
    assert values(report)["deviance-explained"] == pytest.approx(1 - deviance / common)
    assert values(report)["actual-over-expected"] == pytest.approx(late["claims"].sum() / expected.sum())
    band = section(report).contrasts[-1].double_lift[-1]
    top = late.nlargest(band.rows, "b")
    assert band.actual.value == pytest.approx(top["claims"].sum() / top["years"].sum())
    assert band.predicted == pytest.approx(np.average(other(top), weights=top["years"]))
    assert says(section(report).summary, "Poisson deviance", "other is worse", "m")
    assert "double lift" in page_text(report)


def test_several_classes_need_no_explained_class():
    def shares(rows):
        return pd.DataFrame(softmax(np.column_stack([rows["a"], rows["b"], 0 * rows["a"]]), axis=1), columns=[*"xyz"])

    data = table()
    data["kind"] = np.array([*"xyz"])[
        (shares(data).cumsum(axis=1) < np.random.default_rng(1).random((1200, 1))).sum(axis=1)
    ]
    report, late = audit(shares, data, "kind"), data[1::2]
    assert values(report)["auc"] == pytest.approx(metrics.roc_auc_score(late["kind"], shares(late), multi_class="ovr"))
    assert values(report)["log-loss"] == pytest.approx(metrics.log_loss(late["kind"], shares(late)))
    confusion = metrics.confusion_matrix(late["kind"], shares(late).idxmax(axis=1))
    assert section(report).measurement("m", "late").confusion.rows == confusion.tolist()
    assert "leading class" in page_text(report)


def test_scores_are_ranked_but_never_taken_for_probabilities():
    data = table()
    models = {
        name: RidgeClassifier(class_weight=weight).fit(data[["a", "b"]], data["status"])
        for name, weight in (("m", None), ("balanced", "balanced"))
    }
    report = audit(models, decision=DECISION | {"cutoff": 0}, comparisons=[*BOTH, {"compare": "challenger"}])
    late = data[1::2]
    auc = metrics.roc_auc_score(late["status"] == "good", models["m"].decision_function(late[["a", "b"]]))
    accuracy = models["m"].score(late[["a", "b"]], late["status"])
    found = values(report)
    assert set(found) == {"auc", "gini", "ks", "average-precision", "accuracy", "precision", "recall", "specificity"}
    assert [found["auc"], found["gini"], found["accuracy"]] == pytest.approx([auc, 2 * auc - 1, accuracy])
    assert caveats(report, "miscalibrated") == []
    assert "Outcomes by score" in page_text(report)
    assert "Borne out" not in page_text(report)


def test_models_with_other_held_out_rows_are_compared_on_those_that_they_share():
    line = {"fit": "sklearn.linear_model.LinearRegression"}
    spec = {
        "data": {"target": "amount", "features": ["a", "b"]},
        "models": {"m": line | {"train": {"where": "period == 1"}}, "other": line | {"train": {"where": "b < 0"}}},
        "comparisons": [{"compare": "performance"}],
    }
    result, data = section(reportgen.build(spec, data=table())), table()
    assert [entry.rows for entry in result.measurements] == [600, (data["b"] >= 0).sum()]
    shared = data.query("period == 2 and b >= 0")
    assert result.contrasts[0].rows == len(shared)
    assert says(result.summary, len(shared), "both")


def test_a_winner_is_named_only_where_the_interval_supports_it():
    models = {"m": risk, "noisy": noisy, "twin": lambda rows: expit(1.5 * rows["a"] + 0.01 * rows["b"] - 1)}
    summary = section(audit(models)).summary
    assert says(summary, "AUC", "noisy is worse", "m")
    assert says(summary, "AUC", "twin is not clearly", "m")
    assert says(section(audit({"noisy": noisy, "m": risk})).summary, "AUC", "m is better", "noisy")


def test_the_summary_does_not_hide_a_metric_that_disagrees_with_the_leading_one():
    summary = section(audit({"m": risk, "timid": lambda rows: risk(rows) / 4})).summary
    assert "not clearly better or worse" in summary
    assert says(summary, "timid is worse", "Brier score", "log loss", "accuracy")


def test_a_fitted_model_is_measured_on_held_out_rows_and_training_rows_are_named():
    spec = {
        "data": {"target": "amount", "features": ["a", "b"]},
        "samples": SAMPLES,
        "models": {
            "m": {
                "fit": "sklearn.neighbors.KNeighborsRegressor",
                "params": {"n_neighbors": 1},
                "train": {"sample": "early"},
            }
        },
        "comparisons": [{"compare": "performance"}, *BOTH],
    }
    report = reportgen.build(spec, data=table())
    default, named = report.results.comparisons
    assert says(default.summary, 600, "held out")
    assert default.metrics_of("m", None)["rmse"].value == named.metrics_of("m", "late")["rmse"].value
    assert "600 rows, all trained on" in page_text(report)
    assert caveats(report, "performance-drop") == named.sample_changes == []


def test_a_real_drop_is_a_finding_of_the_section_that_holds_it():
    data = table()
    data.loc[data["period"] == 2, "a"] = data["b"]
    report = audit(data=data, comparisons=[{"compare": "performance"}, *BOTH])
    (drop,) = caveats(report, "performance-drop")
    assert drop.numbers["after"] == pytest.approx(metrics.roc_auc_score(data["status"][1::2] == "bad", data["a"][1::2]))
    assert drop.comparison == 1


def test_a_check_without_a_sample_holds_on_every_sample():
    data = table()
    data["a"] = np.where(data["period"] == 1, np.where(data["status"] == "bad", 3, -3), data["b"])
    assert metrics.roc_auc_score(data["status"] == "bad", data["a"]) > 0.8
    checks = [{"check": "performance", "metric": "auc", "min": limit} for limit in (0.8, 0.4)]
    for comparisons in ([], [{"compare": "performance"}], BOTH):
        report = audit(data=data, checks=checks, comparisons=comparisons)
        assert [check.status for check in report.results.checks] == ["failed", "passed"]
        assert "of late, which is too low" in report.results.checks[0].message
    with pytest.raises(reportgen.InputError, match="Without the key sample"):
        audit(checks=checks, comparisons=[], samples=SAMPLES | {"few": {"row": 3}})


def memorised(keys, samples=None, sample=None, data=None, **columns):
    """A tree that has an R² of 1 on its training rows, and of about 0.6 on others."""
    spec = {
        "data": {"target": "amount", "features": ["a", "b"], **columns},
        "samples": samples or {},
        "models": {"m": {"fit": "sklearn.tree.DecisionTreeRegressor", **keys}},
        "checks": [{"check": "performance", "metric": "r2", "min": limit, "sample": sample} for limit in (0.8, 0.3)],
    }
    return reportgen.build(spec | {"comparisons": []}, data=table() if data is None else data)


@pytest.mark.parametrize(
    ("keys", "samples", "sample", "judged"),
    [
        ({}, None, None, False),
        ({}, SAMPLES, None, False),
        ({"train": {"sample": "early"}}, SAMPLES, "early", False),
        ({"train": {"sample": "early"}}, SAMPLES, None, True),
        ({"holdout": 0.2}, SAMPLES, "late", True),
        ({"holdout": 0.2}, None, None, True),
        ({"holdout": 0.002}, None, None, False),
    ],
)
def test_a_fit_is_never_judged_on_its_training_rows(keys, samples, sample, judged):
    report = memorised(keys, samples, sample)
    assert [check.status for check in report.results.checks] == (["failed", "passed"] if judged else ["not run"] * 2)
    assert judged or "holdout" in report.results.checks[0].message
    assert (report.models[0].performance is None) == (not keys)


def test_training_rows_are_known_in_a_further_file(tmp_path):
    data = table().assign(key=range(1200))
    data[:600].to_parquet(tmp_path / "first.parquet")
    samples = {"first": {"path": str(tmp_path / "first.parquet")}}
    own_file = memorised({"train": {"sample": "first"}}, samples, "first", data, id="key")
    copied = memorised({}, samples, "first", data, id="key")
    assert own_file.results.checks[0].status == copied.results.checks[0].status == "not run"
    assert own_file.models[0].performance.rows == 600


def test_a_segment_is_measured_and_paired_on_its_own_rows():
    data, measured = table(), np.arange(1200) % 3 > 0
    truth = np.column_stack([data["status"] == "good", data["status"] == "bad"]).astype(float)

    def entry(model, rows):
        shares = np.column_stack([1 - model(data), model(data)])
        return ModelOnSample(
            Scored(Form(("good", "bad"), 1, True), shares, truth, data["w"].values, np.ones(1200)), rows
        )

    def auc(model, rows):
        return metrics.roc_auc_score(rows["status"] == "bad", model(rows), sample_weight=rows["w"])

    models = {"m": entry(risk, np.ones(1200, dtype=bool)), "noisy": entry(noisy, measured)}
    evaluation, segment = Evaluation({None: Sample(models, np.arange(1200))}), np.flatnonzero(data["b"] > 0)
    assert evaluation.metrics("m", None, segment)["auc"].value == pytest.approx(auc(risk, data[data["b"] > 0]))
    shared = data[measured]
    difference = evaluation.differences("noisy", "m", None)["auc"]
    assert difference.value == pytest.approx(auc(noisy, shared) - auc(risk, shared))
    assert evaluation.metrics("m", None, segment[:9]) == evaluation.metrics("m", None, segment[:0]) == {}


def test_a_sample_may_be_another_file_and_rows_without_a_target_are_left_out(tmp_path):
    march = table()[:300].copy()
    march.loc[:9, "status"] = None
    march.to_csv(tmp_path / "march.csv", index=False)
    march.drop(columns="status").to_csv(tmp_path / "april.csv", index=False)
    report = audit(samples=SAMPLES | {"late": {"path": str(tmp_path / "march.csv")}})
    assert values(report)["auc"] == pytest.approx(metrics.roc_auc_score(march["status"][10:] == "bad", march["a"][10:]))
    assert "with no recorded outcome: 10 rows" in page_text(report)
    with pytest.raises(reportgen.InputError, match="has no column 'status'"):
        audit(samples=SAMPLES | {"late": {"path": str(tmp_path / "april.csv")}})


def test_diff_does_not_lead_with_a_metric_of_all_rows_where_there_are_samples():
    changes = diff(audit(noisy).results, audit(risk).results)
    shown = [change.text for change in changes if change.section == "Performance" and not change.on_request]
    assert [text.partition(":")[0] for text in shown] == ["Performance of m on early", "Performance of m on late"]


def test_a_model_that_learnt_its_first_sample_by_heart_is_not_called_too_cautious():
    data = table()
    is_early = data["period"] == 1
    data.loc[is_early, "status"] = np.where(risk(data[is_early]) > 0.4, "bad", "good")
    assert not caveats(audit(data=data), "miscalibrated")
    assert caveats(audit(data=data, comparisons=[{"compare": "performance", "samples": ["early"]}]), "miscalibrated")


def test_the_first_sample_is_judged_where_the_model_is_known_not_to_have_learnt_from_it():
    data = table()
    data.loc[data["period"] == 1, "amount"] += 2
    model = {"fit": "sklearn.linear_model.LinearRegression", "train": {"sample": "late"}}
    spec = {"data": {"target": "amount", "features": ["a", "b"]}, "samples": SAMPLES, "comparisons": BOTH}
    (finding,) = caveats(reportgen.build(spec | {"models": {"m": model}}, data=data), "miscalibrated")
    assert "of early, m predicts too low" in finding.message


def test_real_miscalibration_is_a_finding():
    (overall,) = caveats(audit(lambda rows: risk(rows) / 2), "miscalibrated")
    assert "predicts too low: " in overall.message
    assert overall.numbers["predicted"] == pytest.approx(risk(table()[1::2]).mean() / 2)
    too_sure = audit(lambda rows: expit(6 * rows["a"] - 2.7))
    assert " in band " in caveats(too_sure, "miscalibrated")[0].message


@pytest.mark.parametrize("kind", ["classifier", "rate", "skewed amount", "quantile", "expectile"])
@pytest.mark.slow
def test_a_right_model_seldom_gets_a_finding(kind):
    random, rows, alarms = np.random.default_rng(4), 400, 0

    def sample():
        x, weights, exposures = random.normal(size=rows), random.lognormal(0, 1, rows), np.ones(rows)
        predicted = expit(x - 1.5)
        if kind == "classifier":
            event = random.random(rows) < predicted
            columns = np.column_stack([1 - predicted, predicted]), np.column_stack([~event, event]).astype(float)
            scored = Scored(Form(("good", "bad"), 1, True), *columns, weights, exposures)
        else:
            exposures = random.uniform(0.1, 2, rows) if kind == "rate" else exposures
            actual = random.poisson(predicted * exposures) if kind == "rate" else random.exponential(predicted)
            form = Form(rates=kind == "rate")
            if kind == "quantile":
                form, predicted = Form(quantile=0.95), predicted * np.log(20)
            if kind == "expectile":
                form, actual = Form(expectile=0.9), predicted + random.uniform(-3, 1, rows)
            scored = Scored(form, predicted[:, None], actual[:, None].astype(float), weights, exposures)
        return Sample({"m": ModelOnSample(scored, np.ones(rows, dtype=bool))}, np.arange(rows))

    for _ in range(120):
        measured = compare(Evaluation({"early": sample(), "late": sample()}), {"m": None}, {}, {}, in_order=True)
        bands = [band for entry in measured.measurements for band in (entry.overall, *entry.bands)]
        alarms += measured.sample_changes[0].dropped or any(band.miscalibrated for band in bands)
    assert alarms <= 120 / 40


def test_a_check_goes_by_the_value_and_says_when_the_limit_is_inside_the_interval():
    late = table()[1::2]
    auc = metrics.roc_auc_score(late["status"] == "bad", late["a"])
    limits = [{"min": 0.6}, {"min": auc - 1e-5}, {"min": auc + 1e-5}, {"max": 0.6}]
    checks = [{"check": "performance", "metric": "AUC", "sample": "late", **limit} for limit in limits]
    report = audit(checks=checks)
    assert [check.status for check in report.results.checks] == ["passed", "passed", "failed", "failed"]
    assert ["inside the interval" in check.message for check in report.results.checks] == [False, True, True, False]
    assert f"m has {auc:.3f} (" in report.results.checks[0].message
    assert len(report.results.comparisons) == len(audit(checks=checks, comparisons=[]).results.comparisons) == 1


def test_a_check_on_a_metric_that_the_predictions_rule_out_is_not_run():
    checks = [{"check": "performance", "metric": "poisson-deviance", "max": 1}]
    (check,) = audit(lambda rows: rows["a"], target="claims", checks=checks).results.checks
    assert (check.status, "predictions above 0" in check.message) == ("not run", True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": None}, "Name that column in data.target"),
        ({"samples": SAMPLES | {"late": {"where": "period == 3"}}}, "no rows match"),
        ({"samples": SAMPLES | {"late": {"where": "status == 'bad'"}}}, "is 'bad' in every row of the sample “late”"),
        ({"samples": SAMPLES | {"late": {"row": 3}}}, "known for 1 row of the sample “late”"),
        ({"samples": {}}, "the spec has no samples"),
        ({"comparisons": [{"compare": "performance", "samples": ["lates"]}]}, "unknown sample 'lates'"),
        ({"comparisons": [{"compare": "performance", "features": ["a"]}]}, "takes no features"),
        ({"checks": [{"check": "performance", "metric": "f1", "min": 0}]}, "auc"),
        ({"checks": [{"check": "performance", "metric": "rmse", "max": 1}]}, "rmse is for a regression or a rate"),
        ({"checks": [{"check": "performance", "metric": "auc"}]}, "give min, max or both"),
    ],
)
def test_what_cannot_be_measured_gets_a_message(keys, message):
    with pytest.raises(reportgen.InputError, match=message):
        audit(**keys)


def test_diff_sees_a_change_far_inside_the_interval_but_not_another_seed():
    def moves(report, tolerance=0):
        changes = diff(old.results, report.results, tolerance)
        return [change.text for change in changes if change.text.startswith("Performance of m on")]

    old, new = audit(), audit(lambda rows: risk(rows) * 0.999)
    assert moves(audit(seed=5)) == moves(new, 0.01) == []
    assert moves(new)[1].startswith("Performance of m on late: ")


@pytest.mark.parametrize(("limit", "worst"), [({"min": 0.5}, min), ({"max": 0.99}, max), ({"min": 0.95}, min)])
def test_a_check_on_several_samples_and_models_shows_the_value_nearest_to_failing(limit, worst):
    data, models = table(), {"m": risk, "noisy": noisy}
    spec = {"data": {"target": "status"}, "output": {"class": "bad"}, "samples": SAMPLES, "comparisons": []}
    spec["checks"] = [{"check": "performance", "metric": "auc", **limit}]
    (check,) = reportgen.build(spec, data=data[["a", "b", "period", "status"]], models=models).results.checks
    samples = [rows for _, rows in data.groupby("period")]
    areas = [metrics.roc_auc_score(rows.status == "bad", model(rows)) for rows in samples for model in models.values()]
    assert float(check.value) == pytest.approx(worst(areas), abs=6e-4)


def test_a_fall_from_the_sample_that_a_model_may_have_learnt_is_a_note_that_a_check_can_forbid():
    data = table()
    data.loc[data.period == 1, "status"] = np.where(data.a[data.period == 1] > 0.6, "bad", "good")
    spec = {"data": {"target": "status"}, "output": {"class": "bad"}, "samples": SAMPLES, "comparisons": BOTH}
    spec["checks"] = [{"check": "caveats", "forbid": ["performance-drop"]}]
    report = reportgen.build(spec, data=data[["a", "period", "status"]], models={"m": risk})
    assert [caveat.severity for caveat in caveats(report, "performance-drop")] == ["note"]
    assert report.results.checks[0].status == "failed"
