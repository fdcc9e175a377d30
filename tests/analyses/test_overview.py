"""Every report speaks for the whole table, and `diff` leads with that."""

import numpy as np
import pandas as pd
import pytest
from support import build, independent, linear, page_text, says

import reportgen
from reportgen.review.diff import diff

DATA = independent(40).assign(id=[f"L-{row}" for row in range(40)])


def results(data=DATA, model=linear, **columns):
    spec = {"data": {"id": "id", **columns}, "decision": {"cutoff": 10}, "comparisons": []}
    return reportgen.build(spec, data=data, models={"m": model}).results


def test_it_holds_the_weighted_mean_rate_and_quantiles_of_every_row():
    weights = np.arange(40) % 3
    (record,) = results(DATA.assign(w=weights), weight="w").overview
    repeated = np.repeat(linear(DATA), weights)
    assert (record.rows, record.adverse_rows) == (40, (linear(DATA) >= 10).sum())
    assert (record.mean, record.adverse_rate) == pytest.approx((repeated.mean(), (repeated >= 10).mean()))
    assert record.quantiles == pytest.approx(np.percentile(repeated, range(0, 101, 5)))
    assert record.shares == pytest.approx(
        np.histogram(repeated.clip(*record.edges[::40]), record.edges)[0] / len(repeated)
    )


def swapping(rows):
    """Moves one row just over the cutoff and one just under it."""
    scores, usual = linear(rows), linear(DATA)
    just_under, just_over = np.isclose(scores, usual[usual < 10].max()), np.isclose(scores, usual[usual >= 10].min())
    return scores.mask(just_under, 10.01).mask(just_over, 9.99)


def test_a_changed_decision_is_a_difference_whatever_the_tolerance():
    (change,) = (change for change in diff(results(), results(model=swapping), 1e9) if change.counts)
    assert "but not the same ones" in change.text


def test_rows_in_another_order_or_type_are_the_same_data():
    shuffled = DATA.sample(frac=1, random_state=0).astype({"a": "Float64"}).reset_index(drop=True)
    first, second = results().overview[0], results(shuffled, lambda rows: linear(rows.astype(float))).overview[0]
    assert (first.data_sha256, first.decisions_sha256) == (second.data_sha256, second.decisions_sha256)


def test_on_other_data_a_model_from_memory_may_have_changed():
    (change,) = (change for change in diff(results(), results(DATA.iloc[:30]), 1e9) if change.role == "obstacle")
    assert says(change.text, "other data", "40 → 30")


def test_a_report_without_an_overview_is_no_difference():
    new = results()
    assert not any(change.counts for change in diff(new.revised(overview=[]), new))


def test_rows_that_the_model_cannot_take_are_counted_out():
    data = independent(1_000)
    data.loc[[500, 501], "a"] = [np.nan, 77]

    def picky(rows):
        assert rows["a"].lt(50).all()
        return linear(rows)

    spec = {"shapley": {"reference": {"row": 1}}, "profiles": {"features": []}}
    report = build(data, picky, **spec)
    assert report.overview[0].rows == 998
    assert report.overview[0].mean == pytest.approx(linear(data.drop([500, 501])).mean())
    assert says(page_text(report), "998 of 1,000")


def test_diff_leads_with_the_swaps_and_never_counts_from_a_stale_file(loans, run):
    def risk(base):
        return (base - 0.004 * loans.data.income + 0.0005 * loans.data.amount).clip(0, 1)

    keys = {"report": {"predictions": True}, "models": {"policy": {"callable": "rules.py:risk", "label": "Our policy"}}}
    run("build", loans.spec(**keys), "--out", "old", "--format", "json")
    written = pd.read_parquet("old/predictions.parquet")
    assert written.id.tolist() == loans.data.application.tolist()
    assert written.prediction_policy.tolist() == pytest.approx(risk(0.4).tolist())
    assert (written.outcome_policy == "declined").tolist() == (risk(0.4) >= 0.5).tolist()

    loans.rules(base=0.4301)
    run("build", "spec.yaml", "--out", "new", "--format", "json")
    swapped = ((risk(0.4301) >= 0.5) & (risk(0.4) < 0.5)).sum()
    ran = run("diff", "old/results.json", "new/results.json", "--tolerance", 0.5)
    assert ran.code == 1
    assert (
        f"Our policy: {swapped} of 150 decisions changed, {swapped} to declined and 0 from it"
        in ran.out.splitlines()[1]
    )

    loans.rules(base=0.5)
    run("build", loans.spec(**keys | {"report": None}), "--out", "new", "--format", "json")
    lead = run("diff", "old/results.json", "new/results.json").out.splitlines()[:5]
    assert f"{(risk(0.4) >= 0.5).sum()} → {(risk(0.5) >= 0.5).sum()} declined" in lead[1]
    assert any("Brier score" in line for line in lead)


def test_subsets_give_each_groups_real_mean_whatever_the_curves_do():
    """The rows of March have the higher mean, and the lower curve."""
    data = pd.DataFrame({"month": ["January", "March"] * 20, "heat": np.tile([0.0, 10], 20) + np.arange(40) / 40})

    def model(rows):
        return rows["heat"] + 3 * (rows["month"] == "January")

    (result,) = build(data, model, comparisons=[{"compare": "subsets", "by": "month"}]).comparisons
    assert {subset.label: subset.mean for subset in result.subsets} == pytest.approx(
        dict(model(data).groupby(data.month).mean())
    )
    assert result.numbers["means"]["January"] > result.numbers["means"]["March"]
    assert says(result.summary, "highest", "March", 10.5, 20, "lowest", "January")


def test_last_digits_that_a_text_file_moved_are_the_same_data():
    nudged = DATA.assign(a=np.nextafter(DATA["a"], 0))
    assert any(change.counts for change in diff(results(), results(nudged, swapping), 1e9))


def test_on_other_data_the_decisions_are_matched_by_id(loans, run):
    run("build", loans.spec(report={"predictions": True}), "--out", "old", "--format", "json")
    before = 0.4 - 0.004 * loans.data.income + 0.0005 * loans.data.amount
    loans.data[:-1].to_csv("loans.csv", index=False)
    loans.rules(base=0.4301)
    run("build", "spec.yaml", "--out", "new", "--format", "json")
    swapped = before[:-1].between(0.4699, 0.5, inclusive="left").sum()
    assert (
        f"{swapped} of 149 decisions changed"
        in run("diff", "old/results.json", "new/results.json", "--tolerance", 0.5).out
    )
