import json

import numpy as np
import pandas as pd
import pytest
from analyses.applicants import DECISION, SLOPES, applicants, audit, risk
from sklearn.linear_model import LinearRegression, LogisticRegression
from support import build, caveats, independent, page_text, says

from reportgen import InputError
from reportgen.review.diff import diff
from reportgen.schema.results import Results

pytestmark = pytest.mark.usefixtures("brief_importance")

BY_TEAM = {"compare": "disparity", "by": "team"}
CHECK = {"check": "disparity", "by": "team", "min": 0.8}


def group_named(report, name, section=0):
    return next(group for group in report.comparisons[section].groups if group.group == name)


def loop_mean(values, weights):
    return sum(value * weight for value, weight in zip(values, weights, strict=True)) / sum(weights)


@pytest.fixture(scope="module")
def unequal():
    data = applicants(group_gap=1.1)
    described = {"team": {"label": "Team colour"}, "debt": {"label": "Debts"}}
    spec = {"features": described, "comparisons": [BY_TEAM], "checks": [CHECK]}
    return data, audit(data, keys={"target": "bad"}, samples=None, **spec)


@pytest.mark.parametrize("adverse", ["above", "below"])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_every_figure_matches_a_loop(weight, adverse):
    data = applicants(240, group_gap=1)
    keys, decision = {"target": "bad", "weight": weight}, DECISION | {"adverse": adverse}
    report = audit(data, keys=keys, decision=decision, comparisons=[BY_TEAM | {"against": "green"}])
    data = data.assign(risk=risk(data), weight=data["weight"] if weight else 1)
    data["adverse"] = (data["risk"] >= 0.5) == (adverse == "above")
    data["deserved"] = (data["bad"] == 1) == (adverse == "above")
    blue, green = data[data["team"] == "blue"], data[data["team"] == "green"]

    def mean(rows, column):
        return loop_mean(rows[column], rows["weight"])

    group = group_named(report, "blue")
    assert (report.comparisons[0].against, group.rows) == ("green", 80)
    assert (group.mean, group.adverse_rate) == pytest.approx((mean(blue, "risk"), mean(blue, "adverse")))
    assert group.ratio.value == pytest.approx((1 - mean(blue, "adverse")) / (1 - mean(green, "adverse")))
    assert group.gap == pytest.approx(mean(blue, "risk") - mean(green, "risk"))
    assert group.errors.observed.value == pytest.approx(mean(blue, "bad"))
    assert group.errors.false_adverse_rate.value == pytest.approx(mean(blue[~blue["deserved"]], "adverse"))
    assert group.errors.false_favourable_rate.value == pytest.approx(1 - mean(blue[blue["deserved"]], "adverse"))
    expected = {name: slope * (mean(blue, name) - mean(green, name)) for name, slope in SLOPES.items()}
    assert {part.feature: part.value for part in group.contributions} == pytest.approx(expected, abs=1e-12)


def test_a_large_gap_is_a_finding_and_its_sentences_hold(unequal):
    data, report = unequal
    declined = (risk(data) >= 0.5).groupby(data["team"]).mean()
    sentence = (
        f"The share Declined is {declined['blue']:.1%} where Team colour is blue, "
        f"against {declined['green']:.1%} where it is green."
    )
    assert [caveat.message for caveat in caveats(report, "group-gap")] == [sentence]
    debts = data["debt"].groupby(data["team"]).mean()
    assert report.comparisons[0].summary.startswith(sentence)
    assert f"Debts makes +{0.1 * (debts['blue'] - debts['green']):.3f}" in report.comparisons[0].summary
    text = page_text(report)
    assert sentence in text.partition("Findings")[2].partition("Contents")[0]
    assert "The best alone is Debts" in text
    assert [proxy.feature for proxy in group_named(report, "blue").proxies.features] == ["debt"]


def test_the_check_shares_the_section_and_goes_by_the_value(unequal):
    data, report = unequal
    approved = (risk(data) < 0.5).groupby(data["team"]).mean()
    ratio = approved["blue"] / approved["green"]
    assert len(report.comparisons) == 1
    assert report.checks[0].status == "failed"
    assert f"is {ratio:.2f} (95% interval" in report.checks[0].message
    assert "inside" not in report.checks[0].message
    near = audit(
        data, samples=None, checks=[CHECK | {"min": ratio + step, "against": "GREEN"} for step in (-0.01, 0, 0.01)]
    )
    assert [check.status for check in near.checks] == ["passed", "passed", "failed"]
    assert all(says(check.message, "inside", "blue") for check in near.checks)
    assert len(near.comparisons) == 1


def test_a_named_group_that_fares_worst_is_judged_too(unequal):
    data, report = unequal
    (check,) = audit(data, samples=None, checks=[CHECK | {"against": "blue"}]).checks
    assert check.status == "failed"
    assert check.message == report.checks[0].message


def test_the_clearest_gap_is_the_one_told_first():
    report = audit(applicants(group_gap=0.9, shift=2), comparisons=[BY_TEAM, {"compare": "disparity", "by": "period"}])
    first, second = caveats(report, "group-gap")
    assert "where period is" in first.message
    assert second.comparison == 0


def test_rows_that_are_left_out_of_the_split_leave_a_stated_residual(monkeypatch):
    monkeypatch.setattr("reportgen.analyses.gaps._SPLIT_ROWS", 40)
    data = applicants(300, group_gap=1)
    report = audit(data, comparisons=[BY_TEAM])
    group, means = group_named(report, "blue"), risk(data).groupby(data["team"]).mean()
    assert sum(part.value for part in group.contributions) + group.residual == pytest.approx(
        means["blue"] - means["green"]
    )
    assert not group.exact
    assert "Left over by sampling" in page_text(report)


def test_a_check_covers_every_model_and_each_gets_one_section():
    models = {"fair": lambda rows: 0.4 - 0.05 * rows["income"], "unfair": risk}
    report = audit(applicants(240, group_gap=2), models, samples=None, comparisons=[BY_TEAM], checks=[CHECK])
    assert [result.model for result in report.comparisons] == ["fair", "unfair"]
    assert report.checks[0].status == "failed"
    assert "for “blue” in unfair" in report.checks[0].message


def test_results_have_the_documented_names_and_read_back(unequal):
    stored = json.loads(json.dumps(unequal[1].to_dict()))
    result = stored["comparisons"][0]
    assert (result["compare"], result["model"], result["against"]) == ("disparity", "m", "green")
    assert set(result["groups"][0]) >= {"group", "rows", "mean", "adverse_rate", "ratio", "gap", "contributions"}
    assert set(result["groups"][0]["contributions"][0]) == {"feature", "value", "low", "high"}
    assert Results.model_validate(stored).comparisons == unequal[1].comparisons


def test_a_small_group_gets_only_its_count():
    data = applicants(150)
    data.loc[:28, "team"] = "<b>red</b>"
    report = audit(data, keys={"target": "bad"}, checks=[CHECK | {"min": 0.1}])
    stored = group_named(report, "<b>red</b>").model_dump()
    assert {name: value for name, value in stored.items() if value} == {"group": "<b>red</b>", "rows": 29}
    assert report.checks[0].status == "passed"
    assert says(report.checks[0].message, "Not judged", 30, "<b>red</b>", 29)
    assert "<b>red" not in report.to_html()


@pytest.mark.parametrize(
    ("rows", "spec", "message"),
    [
        (150, {"decision": None}, "no decision"),
        (60, {}, "There is no group to compare with green. Not judged"),
        (150, {"decision": DECISION | {"cutoff": -5}}, "No row of green is Approved"),
    ],
)
def test_a_check_with_nothing_to_judge_is_not_run(rows, spec, message):
    report = audit(applicants(rows), checks=[CHECK], **spec)
    assert report.checks[0].status == "not run"
    assert message in page_text(report)


def test_cuts_start_groups_within_a_sample():
    data = applicants(300).assign(age=np.arange(300) % 60 + 10.0)
    data.loc[0, "age"] = np.nan
    data["born"] = pd.Timestamp("2000-01-01") + pd.to_timedelta(np.arange(300), "D")
    by_age = {"compare": "disparity", "by": "age", "cuts": [50, 25], "sample": "old"}
    report = audit(data, comparisons=[by_age, {"compare": "disparity", "by": "born", "cuts": "2000-02-10"}])
    sizes = [{group.group: group.rows for group in result.groups} for result in report.comparisons]
    assert sizes[0] == {"under 25": 44, "25 to under 50": 65, "50 and over": 40, "(missing)": 1}
    assert sizes[1] == {"before 2000-02-10": 40, "from 2000-02-10": 260}


def test_rates_on_the_log_scale():
    data = applicants(300, group_gap=1).assign(years=np.linspace(0, 2, 300))
    data["claims"] = np.random.default_rng(0).poisson(data["years"])
    report = audit(
        data,
        lambda rows: np.exp(0.5 * rows["debt"]),
        keys={"target": "claims", "exposure": "years"},
        decision=None,
        output={"scale": "log"},
        comparisons=[BY_TEAM],
    )
    blue, green = (data[data["team"] == team] for team in ("blue", "green"))
    gap = 0.5 * (loop_mean(blue["debt"], blue["years"]) - loop_mean(green["debt"], green["years"]))
    group = group_named(report, "blue")
    assert (group.gap, group.ranked()[0].value) == pytest.approx((gap, gap))
    assert group.errors.observed.value == pytest.approx(blue["claims"].sum() / blue["years"].sum())
    assert group.mean == pytest.approx(loop_mean(np.exp(0.5 * blue["debt"]), blue["years"]))
    assert f"debt makes × {np.exp(gap):.3f}" in page_text(report)
    assert caveats(report, "group-gap")[0].message.startswith("The mean prediction is")


def test_a_classifier_in_log_odds_on_a_sample_with_one_class():
    data = applicants(300, group_gap=1)
    model = LogisticRegression().fit(data[list(SLOPES)], data["bad"])
    report = audit(
        data,
        model,
        keys={"target": "bad"},
        output={"class": 1, "scale": "log-odds"},
        samples={"good": {"where": "bad == 0"}},
        comparisons=[BY_TEAM | {"sample": "good"}],
    )
    means = data[data["bad"] == 0].groupby("team")[list(SLOPES)].mean()
    group = group_named(report, "blue")
    expected = model.coef_[0] * (means.loc["blue"] - means.loc["green"]).to_numpy()
    assert [part.value for part in group.contributions] == pytest.approx(expected)
    assert group.errors.false_favourable_rate is None
    assert "These rows hold only one class." in page_text(report)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"by": "serial"}, "makes 150 groups; the limit is 60"),
        ({"by": "teem"}, "unknown column 'teem'"),
        ({"by": "period", "sample": "old"}, "only one group, old"),
        ({"cuts": [1]}, "cuts need a number or a date"),
        ({"by": "debt", "cuts": ["x"]}, "holds numbers"),
        ({"by": "debt", "cuts": [0], "bins": 4}, "only one of bins and cuts"),
        ({"sample": "older"}, "unknown sample 'older'"),
    ],
)
def test_bad_entries_get_a_clear_message(keys, message):
    data = applicants(150).assign(serial=[f"s{row}" for row in range(150)])
    with pytest.raises(InputError, match=message):
        audit(data, comparisons=[BY_TEAM | keys])


@pytest.mark.parametrize("keys", [{"against": "purple"}, {"sample": "old", "against": "blue"}])
def test_a_group_to_compare_with_that_is_absent_or_too_small_fails_the_build(keys):
    report = audit(applicants(150), comparisons=[BY_TEAM | keys])
    (absence,) = report.absences
    assert (report.passed, report.comparisons, absence.entry) == (False, [], ("comparisons", 0))
    assert keys["against"] in absence.facts[0]


def section_changes(old, new, tolerance=0.0):
    return [change.text for change in diff(old.results, new.results, tolerance) if change.section == "Comparisons"]


def test_diff_gives_old_and_new_figures_in_labels():
    data = applicants(240, group_gap=1)
    spec = {"features": {"debt": {"label": "Debts"}}, "comparisons": [BY_TEAM]}
    predictions = risk(data), risk(data) + 0.02 * data["debt"]
    old, new = (audit(data, LinearRegression().fit(data[list(SLOPES)], values), **spec) for values in predictions)
    before, after = ((values >= 0.5)[data["team"] == "green"].mean() for values in predictions)
    text = " ".join(section_changes(old, new))
    assert says(text, "team", "green adverse rate", f"{before:.3f} → {after:.3f}")
    assert "blue Debts +" in text
    assert section_changes(old, new, tolerance=0.2) == []


def test_another_seed_is_no_difference():
    data = applicants(group_gap=1)
    old, new = (
        audit(data, lambda rows: risk(rows) * (1 + rows["shoe"] * rows["debt"]), comparisons=[BY_TEAM], seed=seed)
        for seed in (1, 2)
    )
    assert group_named(old, "blue").contributions != group_named(new, "blue").contributions
    assert section_changes(old, new) == []


def test_a_function_that_reads_the_group_column_is_told_how_to_get_it():
    data = independent(60).assign(sex=["f", "m"] * 30)
    with pytest.raises(InputError, match=r"'sex'.*model's features"):
        build(data, lambda rows: rows["a"] + (rows["sex"] == "f"), comparisons=[{"compare": "disparity", "by": "sex"}])


def test_several_columns_make_a_group_of_each_combination():
    data = applicants(1_200).assign(age=np.random.default_rng(1).integers(18, 80, 1_200))
    data.loc[(data["team"] == "blue") & (data["age"] < 25), "debt"] += 2
    keys = {"by": ["team", "age"], "cuts": {"age": [25, 62]}}
    report = audit(data, samples=None, comparisons=[BY_TEAM | keys], checks=[CHECK | keys])
    bands = pd.cut(data["age"], [0, 25, 62, 99], right=False, labels=["under 25", "25 to under 62", "62 and over"])
    declined = (risk(data) >= 0.5).groupby(data["team"] + ", " + bands.astype(str)).mean()
    (result,), (check,) = report.comparisons, report.checks
    assert {group.group: group.adverse_rate for group in result.groups} == pytest.approx(declined.to_dict())
    ratio = (1 - declined["blue, under 25"]) / (1 - declined.min())
    assert (check.status, check.limit, check.value, check.comparison) == ("failed", "at least 0.8", f"{ratio:.2f}", 0)
    assert says(caveats(report, "group-gap")[0].message, "team and age", "blue, under 25")


def test_dozens_of_groups_stay_short_and_show_the_worst():
    data = applicants(2_400).assign(team=[f"t{row % 40}" for row in range(2_400)])
    data.loc[data["team"] == "t37", "debt"] += 2
    report = audit(data, comparisons=[BY_TEAM])
    shown = {word for word in page_text(report).split() if word in set(data["team"])}
    assert len(report.comparisons[0].groups) == 40
    assert len(shown) == 10
    assert "t37" in shown


def test_a_finding_quotes_the_group_that_fares_worse():
    data = applicants(1_800).assign(team=["a", "b", "c"] * 600)
    data["debt"] += data["team"].map({"a": -1, "b": 1, "c": 1.7})
    (finding,) = caveats(audit(data, comparisons=[BY_TEAM | {"against": "b"}]), "group-gap")
    assert "where team is c, against" in finding.message


def test_a_gap_that_is_not_clear_has_no_waterfall():
    assert "What makes the gap" not in page_text(audit(applicants(), comparisons=[BY_TEAM]))


@pytest.mark.parametrize("seed", range(3))
def test_all_features_together_score_no_less_as_proxies_than_one(seed):
    report = audit(applicants(240, group_gap=1.2, seed=seed), comparisons=[BY_TEAM])
    (proxies,) = (group.proxies for group in report.comparisons[0].compared())
    assert proxies.auc.value >= proxies.features[0].value


def test_the_groups_of_a_section_share_one_budget():
    def predicted_rows(groups):
        calls, data = [], applicants(2_400).assign(team=np.arange(2_400) % groups)
        comparisons = [{"compare": "disparity", "by": "team"}]
        audit(data, lambda rows: calls.append(len(rows)) or risk(rows), comparisons=comparisons)
        return sum(calls)

    assert predicted_rows(8) - predicted_rows(2) < 4_000  # the budget of `audit`
