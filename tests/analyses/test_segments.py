import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from support import says

import reportgen
from reportgen.analyses.evaluation import Evaluation, ModelOnSample, Sample
from reportgen.analyses.performance import back_test, by_segment
from reportgen.schema.records import Grade
from reportgen.stats.metrics import Form, Scored

pytestmark = pytest.mark.usefixtures("brief_importance")

GRADES = {"A": 0, "B": 0.1, "C": 0.3, "D": 0.6}


def risk(rows):
    return expit(1.5 * rows["a"] - 1)


def blind_in_the_east(rows):
    return expit(1.5 * rows["a"] - 1 - 1.5 * (rows["region"] == "east"))


def table(rows=2400):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"a": random.normal(size=rows), "region": random.choice(["east", "north", "west"], rows)})
    data["opened"] = pd.Timestamp("2025-11-01") + pd.to_timedelta(random.integers(0, 181, rows), "D")
    data["age"], data["w"] = random.integers(18, 80, rows), random.lognormal(0, 0.5, rows)
    data["bad"] = (random.random(rows) < risk(data)).astype(int)
    data["pd"], data["blind"] = risk(data), blind_in_the_east(data)
    data["points"] = (600 - 50 * data["a"]).round()
    return data


def audit(data=None, column="pd", columns=None, **spec):
    keys = {
        "data": {"target": "bad", "features": ["a"], **(columns or {})},
        "models": {"m": {"scores": column}},
        "output": {"class": 1},
        "decision": {"cutoff": 0.3},
        "comparisons": [],
    }
    return reportgen.build(keys | spec, data=table() if data is None else data)


def by(columns, **keys):
    return [{"compare": "performance", "by": columns, **keys}]


def section(report):
    return report.results.comparisons[0]


def test_metrics_by_segment_match_fairlearn():
    data, result = table(), section(audit(comparisons=by("region"), columns={"weight": "w"}))
    oracles = {
        "auc": metrics.roc_auc_score,
        "average-precision": metrics.average_precision_score,
        "recall": lambda bad, score, **weights: metrics.recall_score(bad, score >= 0.3, **weights),
        "precision": lambda bad, score, **weights: metrics.precision_score(bad, score >= 0.3, **weights),
    }
    expected = MetricFrame(
        metrics=oracles,
        y_true=data["bad"],
        y_pred=data["pd"],
        sensitive_features=data["region"],
        sample_params={name: {"sample_weight": data["w"]} for name in oracles},
    )
    for region, values in expected.by_group.iterrows():
        own = result.metrics_of("m", None, region)
        assert {name: own[name].value for name in oracles} == pytest.approx(values.to_dict())
        assert own["auc"].rows == (data["region"] == region).sum()
    assert result.metrics_of("m", None)["recall"].value == pytest.approx(expected.overall["recall"])


def test_a_check_finds_the_region_that_the_whole_hides_and_the_page_puts_it_first():
    data = table().replace({"region": {"east": "zeta"}})
    check = {"check": "performance", "metric": "recall", "min": 0.55}
    report = audit(data, "blind", checks=[check | {"by": "region"}, check])
    failed, passed = report.results.checks
    assert (failed.status, passed.status, len(report.results.comparisons)) == ("failed", "passed", 1)
    assert "zeta" in failed.value
    assert "north" not in failed.message
    rows = report.to_html().split("scores marked segments")[1]
    assert rows.index("zeta") < min(rows.index("north"), rows.index("west"))


def test_a_segment_past_the_limit_by_chance_is_named_and_the_whole_is_still_held():
    data = table().assign(branch=np.arange(2400) % 30)
    data["branch"] = "b" + data["branch"].astype(str)
    check = {"check": "performance", "metric": "auc", "by": "branch"}
    whole = metrics.roc_auc_score(data["bad"], data["pd"])
    report = audit(data, checks=[check | {"min": whole - 0.01}, check | {"min": whole + 0.01}])
    assert [check.status for check in report.results.checks] == ["passed", "failed"]
    assert says(report.results.checks[0].message, "within", "chance", "30 segments")


@pytest.mark.parametrize(
    ("caught", "limit", "status", "value"),
    [
        (13, 0.6, "failed", "0.433 in r00"),
        (13, 0.4, "passed", "0.433 in r00"),
        (22, 0.75, "passed", "0.733 in r00, within chance"),
    ],
)
def test_a_small_segment_that_clearly_fell_fails_and_the_worst_is_the_value(caught, limit, status, value):
    region, place = np.divmod(np.arange(1200), 60)
    data = pd.DataFrame({"a": place % 7, "region": [f"r{code:02}" for code in region], "bad": (place < 30) * 1})
    data["pd"] = np.where(place < np.where(region == 0, caught, 24), 0.9, 0.2)
    [check] = audit(
        data, checks=[{"check": "performance", "metric": "recall", "min": limit, "by": "region"}]
    ).results.checks
    assert (check.status, check.value) == (status, value)


def test_segments_without_figures_say_why():
    data = table()
    data.loc[:1, "region"], data.loc[2:11, "region"], data.loc[12:59, "region"] = ["solo", "duo"], "isle", None
    data.loc[60:99, ["region", "bad"]] = "safe", 0
    report = audit(data, checks=[{"check": "performance", "metric": "auc", "min": 0.6, "by": "region"}])
    found = {segment.segment: (segment.rows, segment.obstacle) for segment in section(report).segments}
    assert [found[name] for name in ("(rare levels)", "isle", "safe", "(missing)")] == [
        (2, "few rows"),
        (10, "few rows"),
        (40, "one class"),
        (48, None),
    ]
    assert set(section(report).metrics_of("m", None, "safe")).isdisjoint(["auc", "recall", "actual-over-expected"])
    assert report.results.checks[0].status == "passed"
    assert "safe (only one class)" in report.results.checks[0].message
    assert "solo" not in report.to_html()


def test_a_segment_of_one_class_is_judged_by_the_metrics_that_it_has():
    data = table()
    data.loc[:39, ["region", "bad", "pd"]] = "missed", 1, 0.01
    report = audit(data, checks=[{"check": "performance", "metric": "recall", "min": 0.1, "by": "region"}])
    recall = section(report).metrics_of("m", None, "missed")["recall"]
    assert (recall.value, recall.high) == (0, pytest.approx(1.96**2 / (40 + 1.96**2), abs=0.01))  # Wilson's bound
    assert (report.checks[0].status, report.checks[0].value.endswith("in missed")) == ("failed", True)
    assert "No figures" not in report.to_html()


def test_a_check_that_can_judge_no_segment_is_not_run():
    check = {"check": "performance", "metric": "auc", "min": 0.5, "by": "region"}
    assert audit(table(60), checks=[check]).results.checks[0].status == "not run"


@pytest.mark.parametrize(
    ("period", "names"),
    [
        ("month", ["2025-11", "2025-12", "2026-01", "2026-02", "2026-03", "2026-04"]),
        ("quarter", ["2025-Q4", "2026-Q1", "2026-Q2"]),
        ("year", ["2025", "2026"]),
    ],
)
def test_periods_run_in_order_and_keep_those_without_rows_or_outcomes(period, names):
    data = table().query("opened.dt.month != 2").reset_index(drop=True)
    data["bad"] = data["bad"].where(data["opened"] < "2026-04-01")
    report = audit(data, comparisons=by("opened", period=period))
    labels = data.dropna()["opened"].dt.to_period(period[0].upper()).astype(str).str.replace("Q", "-Q")
    assert [(segment.segment, segment.rows) for segment in section(report).segments] == [
        (name, (labels == name).sum()) for name in names
    ]
    assert ("no rows to measure" in report.to_html()) == (period != "year")


def test_several_columns_make_every_combination_that_occurs():
    data, result = table(), section(audit(comparisons=by(["region", "age"], cuts={"age": [40]})))
    names = data["region"] + np.where(data["age"] < 40, ", under 40", ", 40 and over")
    assert {segment.segment: segment.rows for segment in result.segments} == names.value_counts().to_dict()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"comparisons": by("serial")}, "makes 2,400 groups; the limit is 200"),
        ({"comparisons": by("ever", period="month")}, "periods; the limit is 200"),
        ({"comparisons": by("region", period="month")}, "needs a column of dates"),
        ({"comparisons": by(None, period="month")}, "period needs by"),
        ({"comparisons": by(["age", "region"], cuts=[40])}, "cuts by column"),
        ({"comparisons": by("regoin")}, "unknown column"),
        ({"grades": {"A": 0, "B": 0.2, "C": 0.1}}, "out of order: 'C'"),
        ({"grades": {"A": 0, "B": 0}}, "both start at 0"),
        ({"grades": {"A": 0, "B": 2}}, "from 0 to 1"),
        ({"checks": [{"check": "grades"}]}, "has no grades"),
    ],
)
def test_bad_segments_and_grades_are_refused(keys, message):
    data = table().assign(serial=[f"s{row}" for row in range(2400)], ever=pd.date_range("1980", periods=2400, freq="W"))
    with pytest.raises(reportgen.InputError, match=message):
        audit(data, **keys)


def classified(random, rows, skew=0.0):
    chance, form = expit(1.3 * random.normal(size=rows) - 1), Form(("0", "1"), 1, probabilities=True, cutoff=0.3)
    bad, weights = random.random(rows) < chance, random.lognormal(0, skew, rows)
    return Scored(
        form, np.column_stack([1 - chance, chance]), np.column_stack([~bad, bad]) * 1.0, weights, np.ones(rows)
    )


@pytest.mark.slow
def test_segments_intervals_cover_singly_and_their_joint_ones_together():
    def measured(rows, count):
        sample = Sample({"m": ModelOnSample(classified(random, rows), np.ones(rows, bool))}, np.arange(rows))
        segments = {str(name): own for name, own in enumerate(np.split(np.arange(rows), count))}
        return by_segment(Evaluation({None: sample}), "m", None, segments)[1]

    random = np.random.default_rng(0)
    true = {metric.metric: metric.value for metric in measured(300_000, 1)}
    found = pd.DataFrame(
        (repeat, metric.metric, metric.covers(true[metric.metric]), metric.joint.covers(true[metric.metric]))
        for repeat in range(60)
        for metric in measured(2000, 8)
    ).set_axis(["repeat", "metric", "single", "joint"], axis=1)
    assert found.groupby("metric")["single"].mean().between(0.92, 0.99).all()
    assert found.groupby(["metric", "repeat"])["joint"].all().mean() >= 0.92


@pytest.mark.parametrize("weight", [None, "w"])
def test_grades_are_back_tested_by_jeffreys(weight):
    data, report = table(), audit(grades=GRADES, checks=[{"check": "grades"}], columns={"weight": weight})
    data["grade"] = pd.cut(data["pd"], [*GRADES.values(), 2], right=False, labels=list(GRADES))
    p_values = []
    for tested, (grade, rows) in zip(section(report).grades, data.groupby("grade", observed=True), strict=True):
        weights = rows["w"] if weight else np.ones(len(rows))
        size = weights.sum() ** 2 / (weights**2).sum()
        actual, predicted = np.average(rows[["bad", "pd"]], axis=0, weights=weights)
        p_value = stats.beta.cdf(predicted, actual * size + 0.5, (1 - actual) * size + 0.5)
        assert (tested.grade, tested.rows) == (grade, len(rows))
        assert [tested.predicted, tested.actual, tested.p_value] == pytest.approx([predicted, actual, p_value])
        p_values.append(p_value)
    assert report.results.checks[0].status == ("failed" if min(p_values) < 0.05 / 4 else "passed")
    assert report.checks[0].limit == "0 grades"
    assert report.checks[0].value.startswith(f"{sum(p < 0.05 / 4 for p in p_values)} of 4 grades")


@pytest.mark.parametrize("explained", [1, 0])
@pytest.mark.parametrize(("factor", "status"), [(0.6, "failed"), (1.5, "passed")])
def test_only_an_understated_risk_fails_whichever_class_is_explained(explained, factor, status):
    chance = (table()["pd"] * factor).clip(0, 0.99)
    report = audit(
        table().assign(pd=chance if explained else 1 - chance),
        output={"class": explained},
        decision={"cutoff": 0.5, "adverse": "above" if explained else "below"},
        grades=GRADES,
        checks=[{"check": "grades"}],
    )
    assert report.results.checks[0].status == status


def test_an_empty_grade_gets_a_line_and_is_named_as_not_judged():
    report = audit(grades=GRADES | {"E": 0.9999}, checks=[{"check": "grades"}])
    assert (section(report).grades[-1].rows, section(report).grades[-1].actual) == (0, None)
    assert "E (0 rows)" in report.results.checks[0].message
    assert "no row has this grade" in report.to_html()


@pytest.mark.parametrize(("is_broken", "status"), [(False, "passed"), (True, "failed")])
def test_grades_in_points_have_no_p_value_and_are_judged_by_their_order(is_broken, status):
    data = table()
    data.loc[(data["points"] >= 650) & is_broken, "bad"] = 1
    report = audit(
        data,
        models={"m": {"scores": "points", "ranking": "descending"}},
        decision={"cutoff": 580, "adverse": "below"},
        grades={"A": 650, "B": 600, "C": 550, "D": 500},
        checks=[{"check": "grades"}],
    )
    best, second, _, worst = section(report).grades
    assert (best.rows, worst.rows) == ((data["points"] >= 650).sum(), (data["points"] < 550).sum())
    assert (best.predicted, best.p_value) == (pytest.approx(data.query("points >= 650")["points"].mean()), None)
    assert second.out_of_order_with == ("A" if is_broken else None)
    assert report.results.checks[0].status == status
    for cutoff in section(report).measurement("m", None).cutoffs:
        assert cutoff.adverse.value == pytest.approx(data["bad"][data["points"] < cutoff.cutoff].mean())


def of_rates(random, rows, size):
    rates, exposures = np.exp(0.5 * random.normal(size=rows) - 1.5), random.uniform(0.2, 2, rows)
    totals = random.poisson(rates * exposures) * size
    return Scored(Form(rates=True), rates[:, None] * np.mean(size), totals[:, None] * 1.0, np.ones(rows), exposures)


def test_a_rates_grade_is_tested_as_a_poisson_count():
    rows = of_rates(np.random.default_rng(0), 3000, 1)
    _, tested = back_test(rows, [Grade(name="A", start=0), Grade(name="B", start=0.3)], None, "m", None)
    own = rows.at(rows.predictions[:, 0] >= 0.3)
    posterior = stats.gamma(own.actual.sum() + 0.5, scale=1 / own.exposures.sum())
    assert tested.p_value == pytest.approx(posterior.cdf(own.expected.sum() / own.exposures.sum()))


@pytest.mark.parametrize("kind", ["weighted classes", "counts", "amounts", "values"])
def test_a_sound_grade_has_a_small_p_value_about_one_time_in_twenty(kind):
    def sound():
        if kind == "values":
            means = random.uniform(0, 0.6, (1000, 1))
            return Scored(Form(), means, random.normal(means), np.ones(1000), np.ones(1000))
        sizes = random.integers(1, 900, 1000) if kind == "amounts" else 1
        return classified(random, 1000, 0.7) if kind == "weighted classes" else of_rates(random, 1000, sizes)

    random = np.random.default_rng(1)
    grades = [Grade(name="A", start=0), Grade(name="B", start=100 if kind == "amounts" else 0.25)]
    p_values = [grade.p_value for _ in range(300) for grade in back_test(sound(), grades, None, "m", None)]
    assert 0.02 <= np.mean(np.less(p_values, 0.05)) <= 0.08


def test_the_roc_curve_and_the_other_cutoffs_are_those_of_the_rows():
    data, report = table(), audit(comparisons=[{"compare": "performance"}], columns={"weight": "w"})
    measured = section(report).measurement("m", None)
    curve = np.column_stack(metrics.roc_curve(data["bad"], data["pd"], sample_weight=data["w"])[:2])
    assert len(measured.roc) == 41
    assert max(np.abs(curve - point).sum(axis=1).min() for point in measured.roc) < 1e-9
    assert len(measured.cutoffs) == 5
    assert measured.cutoffs[2].cutoff == 0.3
    for cutoff in measured.cutoffs:
        above = data["pd"] >= cutoff.cutoff
        sides = [np.average(data["bad"], weights=data["w"] * side) for side in (above, ~above)]
        found = [cutoff.share, cutoff.adverse.value, cutoff.favourable.value]
        assert found == pytest.approx([np.average(above, weights=data["w"]), *sides])


def test_a_challenger_moves_rows_between_grades():
    models = {"m": {"scores": "pd"}, "new": {"scores": "blind"}}
    data, report = table(), audit(models=models, grades=GRADES, comparisons=[{"compare": "challenger"}])
    before, after = (np.digitize(data[name], list(GRADES.values())) for name in ("pd", "blind"))
    assert section(report).grade_moves == metrics.confusion_matrix(before, after).tolist()
    assert "How rows move between grades" in report.to_html()


def test_instances_and_the_lines_of_explain_get_their_grade_from_its_lower_end():
    data = pd.DataFrame({"a": [-1, 0, 0.1, 0.29, 0.3, 7] * 5})
    spec = {"grades": GRADES, "instances": [{"row": 2}, {"row": 0}], "comparisons": []}
    models = {"m": lambda rows: rows["a"]}
    report = reportgen.build(spec, data=data, models=models)
    assert [explanation.grade for explanation in report.results.explanations] == ["B", "A"]
    assert "Its grade is" in report.to_html()
    assert reportgen.explain(spec, data=data, models=models)["grade"].tolist() == list("AABBCD") * 5


def test_a_segment_without_any_claim_is_not_judged_as_certain():
    data = table().assign(years=1.0)
    data["bad"] *= data["region"] != "west"
    check = {"check": "performance", "metric": "actual-over-expected", "min": 0.5, "by": "region"}
    report = audit(data.eval("bad = bad * 2"), columns={"exposure": "years"}, output={}, checks=[check])
    assert [segment.obstacle for segment in section(report).segments] == [None, None, "one value"]
    assert "Not judged: west" in report.results.checks[0].message
