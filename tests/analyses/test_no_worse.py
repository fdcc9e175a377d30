import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics

import reportgen
from reportgen.schema.no_worse import NoWorseResult

pytestmark = pytest.mark.usefixtures("brief_importance")

DECISION = {"output": {"class": "1"}, "decision": {"cutoff": 0.5}}


def applicants(rows=2000, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(rows, 3)).round(3), columns=["a", "b", "c"])
    data["region"] = random.choice(["east", "north", "west"], rows, p=[0.15, 0.4, 0.45])
    data["y"] = (random.random(rows) < expit(margin(data))).astype(int)
    return data.assign(sex=random.choice(["f", "m"], rows), weight=random.uniform(0.5, 2, rows))


def margin(rows):
    return 1.5 * rows["a"] + rows["b"]


class Classifier:
    classes_ = np.array([0, 1])
    feature_names_in_ = np.array(["a", "b", "c", "region"])

    def __init__(self, log_odds):
        self.log_odds = log_odds

    def predict_proba(self, rows):
        risk = expit(self.log_odds(rows).to_numpy(float))
        return np.column_stack([1 - risk, risk])


APPROVED = Classifier(margin)
NEAR = Classifier(lambda rows: margin(rows) + 0.1 * rows["c"])
WEAKER = Classifier(lambda rows: 1.3 * rows["a"])
HARMED = Classifier(lambda rows: margin(rows).where(rows["region"] != "east", 1.5 * rows["c"]))


def gate(new, old=APPROVED, data=None, check=None, checks=(), columns=None, **spec):
    report = reportgen.build(
        {
            "data": {"target": "y", **(columns or {})},
            "comparisons": [],
            "checks": [{"check": "no-worse", "than": "approved", **(check or {})}, *checks],
            **spec,
        },
        data=applicants() if data is None else data,
        models={"new": new, "approved": old},
    )
    record = report.results.checks[0]
    return record, report.results.comparisons[record.comparison], report


def overall(result):
    return {change.metric: change for change in result.changes if change.segment is None}


@pytest.mark.parametrize(
    ("new", "old", "outcome", "status"),
    [
        (APPROVED, APPROVED, "no worse", "passed"),
        (NEAR, APPROVED, "no worse", "passed"),
        (APPROVED, WEAKER, "better", "passed"),
        (WEAKER, APPROVED, "worse", "failed"),
    ],
)
def test_only_a_worse_model_fails(new, old, outcome, status):
    record, result, _ = gate(new, old, **DECISION)
    assert (result.outcome, record.status) == (outcome, status)
    assert list(overall(result)) == ["brier", "auc", "accuracy"]


def test_changes_are_weighted_shares_of_the_old_models_gain():
    data = applicants()
    _, result, _ = gate(WEAKER, columns={"weight": "weight"})
    risks = [model.predict_proba(data)[:, 1] for model in (APPROVED, WEAKER)]
    constant = np.full(len(data), np.average(data.y, weights=data.weight))
    for name, score in {"brier": metrics.brier_score_loss, "auc": metrics.roc_auc_score}.items():
        old, new, base = (score(data.y, risk, sample_weight=data.weight) for risk in (*risks, constant))
        change = overall(result)[name]
        assert (change.old, change.new, change.value) == pytest.approx((old, new, (new - old) / (old - base)))


def test_a_harmed_segment_leads_the_message_and_the_section_shows_it():
    record, result, report = gate(HARMED)
    assert (record.status, result.where) == ("failed", "region == 'east'")
    assert result.where in record.message.split(":")[0]
    assert record.value.startswith(f"−{-100 * result.worst.value:.0f}%")
    assert "<code>region == &#39;east&#39;</code>" in report.to_html()
    assert NoWorseResult.model_validate_json(result.model_dump_json()) == result


@pytest.mark.parametrize(
    "keys",
    [
        {"check": {"by": "sex"}},
        {"checks": [{"check": "unused", "features": ["sex"]}]},
        {"comparisons": [{"compare": "disparity", "by": "sex"}]},
    ],
)
def test_named_and_protected_groups_are_judged_on_all_their_rows(keys):
    data = applicants()
    data["sex"] = np.where(data.index < 10, "x", np.where(data.region == "east", "f", "m"))
    _, result, _ = gate(HARMED, data=data, **keys)
    worse = {change.segment: change.rows for change in result.changes if change.is_worse}
    assert worse["sex: f"] == (data.sex == "f").sum()
    assert "sex: m" not in worse
    assert result.unjudged == ["sex: x"]


def test_a_move_along_the_same_curve_is_no_loss_at_the_cutoff():
    no_change = pytest.approx([0, 0], abs=1e-5)  # rounding can part a tie
    shifted = Classifier(lambda rows: margin(rows) + 2)
    record, result, _ = gate(shifted, check={"metrics": ["accuracy", "auc"]}, **DECISION)
    assert (record.status, [change.value for change in overall(result).values()]) == ("passed", no_change)
    assert gate(shifted, **DECISION)[1].worst.metric == "brier"


def test_the_gain_at_the_cutoff_is_over_a_lottery_of_the_same_volume():
    data = applicants()
    change = overall(gate(WEAKER, **DECISION)[1])["accuracy"]
    flagged = margin(data) >= 0
    old, new = (flagged == data.y).mean(), ((data.a.rank(ascending=False) <= flagged.sum()) == data.y).mean()
    lottery = flagged.mean() * data.y.mean() + (1 - flagged.mean()) * (1 - data.y.mean())
    assert change.value == pytest.approx((new - old) / (old - lottery), abs=0.003)  # a tie may fall either way


def test_a_margin_allows_a_loss():
    assert gate(WEAKER, check={"margin": 0.6})[0].status == "passed"


def test_a_model_whose_probabilities_only_rank_is_judged_by_ranking():
    inflated = [Classifier(lambda rows, model=model: model.log_odds(rows) + 4) for model in (NEAR, WEAKER, APPROVED)]
    record, result, _ = gate(inflated[0], inflated[2])
    assert (record.status, result.without_gain) == ("passed", ["brier"])
    assert gate(inflated[1], inflated[2])[0].status == "failed"


def test_scores_that_only_rank_may_not_move_to_another_level_unseen():
    data = applicants()
    old, new = (Classifier(lambda rows, shift=shift: margin(rows) + shift) for shift in (3, 5))
    record, result, _ = gate(new, old, **DECISION)
    assert (record.status, result.obstacle) == ("not run", "other level")
    losses = [metrics.brier_score_loss(data.y, model.predict_proba(data)[:, 1]) for model in (old, new)]
    assert result.losses == pytest.approx(losses)
    assert gate(old, new, **DECISION)[0].status == "passed"

    record, result, _ = gate(new, old, check={"metrics": "auc"}, **DECISION)
    shares = [(margin(data) >= -shift).mean() for shift in (3, 5)]
    assert (record.status, result.adverse_rates) == ("passed", pytest.approx(shares, abs=0.001))
    assert "swaps" in record.message


def test_rows_that_only_the_old_model_scored_give_no_pass():
    data = applicants().assign(risk=lambda rows: expit(margin(rows)).where(rows.region != "east"))
    spec = {"data": {"target": "y"}, "models": {"new": {"scores": "risk"}, "approved": {}}, **DECISION}
    spec |= {"comparisons": [], "checks": [{"check": "no-worse", "than": "approved"}]}
    results = reportgen.build(spec, data=data, models={"approved": APPROVED}).results
    result = results.comparisons[0]
    assert (results.checks[0].status, result.obstacle) == ("not run", "unscored rows")
    assert result.unscored == (data.region == "east").sum()


def test_a_failure_in_a_group_is_told_once_and_beside_the_other_rows():
    data = applicants()
    new = Classifier(lambda rows: HARMED.log_odds(rows) + 0.3 * rows["c"])
    record, result, _ = gate(new, check={"by": "region", "metrics": "brier"})
    assert [change.segment for change in result.changes if change.is_worse] == [None, "region: east"]
    assert record.limit.startswith(f"−{100 * result.worst.detectable:.0f}%")
    rest = data[data.region != "east"]
    before, after = (metrics.brier_score_loss(rest.y, model.predict_proba(rest)[:, 1]) for model in (APPROVED, new))
    gain = data.y.var(ddof=0) - metrics.brier_score_loss(data.y, expit(margin(data)))
    assert result.elsewhere == pytest.approx((before - after) / gain)


@pytest.mark.parametrize(
    ("new", "old", "data", "obstacle"),
    [
        (APPROVED, APPROVED, applicants(99), "few rows"),
        (APPROVED, APPROVED, applicants().assign(y=lambda rows: rows.y.where(rows.index < 5)), "few rows"),
        (Classifier(lambda rows: margin(rows) + 0.8 * rows["c"]), APPROVED, applicants(120, 1), "imprecise"),
        (*[Classifier(lambda rows: 0.05 * rows["c"])] * 2, applicants(300), "no gain"),
    ],
)
def test_rows_that_settle_nothing_give_no_pass(new, old, data, obstacle):
    record, result, report = gate(new, old, data)
    assert (record.status, result.outcome, result.obstacle) == ("not run", "unknown", obstacle)
    assert report.to_html()


@pytest.mark.parametrize(
    ("log_odds", "without_gain"),
    [(lambda rows: 0.2 * rows["a"] + 0.5 * rows["c"], True), (lambda rows: margin(rows) + rows["c"], False)],
)
def test_a_better_model_passes_where_few_rows_rule_out_a_loss(log_odds, without_gain):
    record, result, _ = gate(APPROVED, Classifier(log_odds), applicants(120))
    assert (record.status, "brier" in result.without_gain) == ("passed", without_gain)
    assert result.detectable > 0.25


def test_a_segment_whose_rows_cannot_rule_out_harm_gives_no_pass():
    new = Classifier(lambda rows: margin(rows) + 0.8 * rows["c"] * (rows["region"] == "east"))
    record, result, _ = gate(new, data=applicants(400))
    assert (record.status, result.obstacle, result.where) == ("not run", "imprecise", "region == 'east'")
    assert result.where in record.message.split(".")[0]
    assert all(change.ruled_out for change in overall(result).values())
    assert gate(new, data=applicants(4000))[1].outcome == "worse"


def test_by_default_no_row_that_the_model_was_built_on_is_judged():
    data = applicants().assign(place=np.arange(2000))
    data["y"] = data.y.where(data.place < 1800)
    samples = {
        "built": {"where": "place < 700"},
        "later": {"where": "place < 1800"},
        "live": {"where": "place >= 1800"},
    }
    _, result, _ = gate(NEAR, data=data, samples=samples)
    assert (result.sample, result.rows) == ("later", 1100)
    drift = [{"compare": "drift", "from": "built", "to": "later"}]
    _, result, _ = gate(
        NEAR, data=data, samples={name: samples[name] for name in ("later", "built")}, comparisons=drift
    )
    assert (result.sample, result.rows) == ("later", 1100)
    with pytest.raises(reportgen.InputError, match="only sample"):
        gate(NEAR, data=data, samples={"built": samples["built"]})
    assert gate(NEAR, data=data, samples=samples, check={"sample": "built"})[1].rows == 700


def test_regressions_are_judged_by_their_error():
    data = applicants()[["a", "b", "c"]].assign(y=lambda rows: margin(rows) + rows.c)
    _, result, _ = gate(lambda rows: 1.5 * rows["a"], margin, data)
    old, new = (metrics.root_mean_squared_error(data.y, each) for each in (margin(data), 1.5 * data.a))
    assert result.outcome == "worse"
    assert overall(result)["rmse"].value == pytest.approx((old - new) / (data.y.std(ddof=0) - old))


def test_rates_are_judged_by_their_deviance():
    def rate(rows):
        return np.exp(0.4 * margin(rows))

    data = applicants()[["a", "b", "weight"]]
    data["y"] = np.random.default_rng(1).poisson(rate(data) * data.weight)
    _, result, _ = gate(lambda rows: np.exp(0.6 * rows["a"]), rate, data, columns={"exposure": "weight"})
    totals = (rate(data), np.exp(0.6 * data.a), data.y.sum() / data.weight.sum())
    old, new, base = (metrics.mean_poisson_deviance(data.y, each * data.weight) for each in totals)
    assert result.outcome == "worse"
    assert overall(result)["poisson-deviance"].value == pytest.approx((old - new) / (base - old))


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"than": "aproved"}, "unknown model"),
        ({"than": "new"}, "held to itself"),
        ({"metrics": "rmse"}, "cannot say"),
        ({"metrics": "actual-over-expected"}, "cannot say"),
        ({"sample": "later"}, "no samples"),
        ({"by": "town"}, "unknown column"),
    ],
)
def test_faults_in_the_check_are_named(check, message):
    with pytest.raises(reportgen.InputError, match=message):
        gate(NEAR, data=applicants(150), check=check)


@pytest.mark.parametrize(
    ("entry", "judged"),
    [({"scores": "risk"}, ["brier", "auc", "accuracy"]), ({"scores": "points", "ranking": "descending"}, ["auc"])],
)
def test_the_old_model_may_be_a_column_and_is_judged_where_it_has_a_score(entry, judged):
    data = applicants()
    recorded = margin(data).where(data.index >= 50)
    data = data.assign(risk=expit(recorded), points=600 - 40 * recorded)
    spec = {"data": {"target": "y"}, "models": {"new": {}, "approved": entry}, "comparisons": [], **DECISION}
    spec["checks"] = [{"check": "no-worse", "than": "approved"}]
    near, harmed = (reportgen.build(spec, data=data, models={"new": new}).results for new in (NEAR, HARMED))
    assert (near.passed, harmed.passed) == (True, False)
    assert ("not compared" in near.checks[0].message) == ("ranking" in entry)
    result = harmed.comparisons[0]
    assert (result.rows, list(overall(result)), result.where) == (1950, judged, "region == 'east'")
    assert overall(result)["auc"].old == pytest.approx(metrics.roc_auc_score(data.y[50:], recorded[50:]), abs=1e-5)


def test_a_fitted_model_is_judged_on_its_holdout_only():
    def judged(**keys):
        fit = {"fit": "sklearn.linear_model.LogisticRegression", "features": ["a", "b"], **keys}
        spec = {"data": {"target": "y"}, "models": {"new": fit, "approved": {}}, "comparisons": []}
        spec["checks"] = [{"check": "no-worse", "than": "approved"}]
        spec["shapley"] = {"shortcuts": False}
        return reportgen.build(spec, data=applicants(), models={"approved": APPROVED}).results.comparisons[0]

    result = judged(holdout=0.4)
    assert (result.outcome, result.rows) == ("no worse", 800)
    assert judged(train={"where": "a > -9"}).obstacle == "training rows"


def test_three_classes_need_no_explained_one():
    class ThreeClasses(Classifier):
        classes_ = np.array([0, 1, 2])

        def predict_proba(self, rows):
            return super().predict_proba(rows)[:, [0, 1, 1]] * [1, 0.5, 0.5]

    data = applicants()
    data["y"] *= 1 + data.index % 2
    assert gate(ThreeClasses(NEAR.log_odds), ThreeClasses(margin), data)[1].outcome == "no worse"
    assert gate(ThreeClasses(HARMED.log_odds), ThreeClasses(margin), data)[1].where == "region == 'east'"


def test_a_found_segment_says_when_it_is_tested_on_part_of_its_rows():
    kinds = set()
    for seed in range(4):
        data = applicants(seed=seed)
        for new in (HARMED, NEAR, WEAKER):
            for change in (each for each in gate(new, data=data)[1].changes if each.found):
                assert change.is_split == (change.rows < len(data.query(change.segment)))
                kinds.add(change.is_split)
    assert kinds == {True, False}


def test_a_metric_at_the_cutoff_names_the_cutoff_that_is_missing():
    data = applicants(150).assign(points=lambda rows: 600 - 40 * margin(rows))
    spec = {"data": {"target": "y"}, "models": {"new": {}, "approved": {"scores": "points", "ranking": "descending"}}}
    checks = [{"check": "no-worse", "than": "approved", "metrics": "accuracy"}]
    with pytest.raises(reportgen.InputError, match="cutoff for each"):
        reportgen.build(spec | DECISION | {"checks": checks}, data=data, models={"new": NEAR})
