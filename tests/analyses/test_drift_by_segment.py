import json
import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from analyses.applicants import applicants, audit, risk
from scipy.stats import chi2
from support import caveats, page_text, says

from reportgen import InputError
from reportgen.methods import stability
from reportgen.schema.results import Results

pytestmark = pytest.mark.usefixtures("brief_importance")

PAIR = {"from": "old", "to": "new"}
MONTHLY = {"by": "opened", "period": "month"}
DRIFT = {"compare": "drift", **PAIR}
CHECK = {"check": "drift", **PAIR, "max": 0.1}


def months(shift=1.0):
    """1,000 old rows, and then 250 a month in 2026, but none in March and 7 in August. Debts rise from May."""
    sizes = {1: 250, 2: 250, 4: 250, 5: 250, 6: 250, 7: 250, 8: 7}
    days = ["2025-06-01"] * 1_000 + [f"2026-{month:02}-15" for month, size in sizes.items() for _ in range(size)]
    data = applicants(len(days)).assign(opened=pd.to_datetime(days))
    data["period"] = np.where(data["opened"].dt.year == 2026, "new", "old")
    data["debt"] += shift * (data["opened"] >= "2026-05-01")
    return data


def loop_psi(earlier, later, edges):
    counts = [[sum(low < x <= high for x in own) for low, high in pairwise(edges)] for own in (earlier, later)]
    p, q = ([(count + 0.5) / (sum(own) + len(own) / 2) for count in own] for own in counts)
    return sum((after - before) * math.log(after / before) for before, after in zip(p, q, strict=True))


def deciles(values):
    return [-math.inf, *np.quantile(values, np.arange(1, 10) / 10, method="inverted_cdf"), math.inf]


@pytest.fixture(scope="module")
def monthly():
    return audit(months(), comparisons=[DRIFT | MONTHLY], checks=[CHECK | MONTHLY, CHECK | {"max": 5}])


def test_each_period_matches_a_loop_over_the_earlier_samples_bins(monthly):
    data, (result,) = months(), monthly.comparisons
    old, by_month = data[:1_000], data.groupby(data["opened"].dt.strftime("%Y-%m"))
    scores = [psi for psi in result.psi if psi.segment]
    assert {psi.segment for psi in scores} == {f"2026-0{month}" for month in (1, 2, 4, 5, 6, 7)}
    assert len(scores) == 18
    for psi in scores:
        earlier = old[psi.feature]
        assert psi.value == pytest.approx(
            loop_psi(earlier, by_month.get_group(psi.segment)[psi.feature], deciles(earlier))
        )
        assert psi.critical == pytest.approx((1 / 1_000 + 1 / 250) * chi2.ppf(0.95, 9))
    may, rows = result.segments[4], by_month.get_group("2026-05")
    assert may.prediction_psi.value == pytest.approx(loop_psi(risk(old), risk(rows), deciles(risk(old))))
    assert may.adverse_rate == pytest.approx((risk(rows) >= 0.5).mean())


def test_the_page_says_when_a_shift_began_and_why_a_period_has_no_figure(monthly):
    assert "the prediction moved from 2026-05 on" in monthly.comparisons[0].summary
    text = page_text(monthly)
    assert "2026-03 0 No rows" in text
    assert "2026-08 7 Under 30 rows" in text
    result = monthly.comparisons[0]
    scores = [*result.psi[3:], *(part.prediction_psi for part in result.segments if part.prediction_psi)]
    clear = [psi.value > max(0.1, (1 / 1_000 + 1 / 250) * chi2.isf(0.05 / 24, 9)) for psi in scores]
    assert monthly.to_html().count('class="number moved"') == sum(clear) >= 6
    assert Results.model_validate(json.loads(json.dumps(monthly.to_dict()))).comparisons == monthly.comparisons


def test_the_check_shares_the_section_and_gives_the_worst_period(monthly):
    by_month, whole = monthly.checks
    worst = max(part.prediction_psi.value for part in monthly.comparisons[0].segments if part.prediction_psi)
    assert (by_month.status, by_month.value, by_month.comparison) == ("failed", f"{worst:.3f}", 0)
    assert "2026-03 and 2026-08" in by_month.message
    assert (whole.status, whole.value) == ("passed", f"{monthly.comparisons[0].prediction_psi.value:.3f}")


def test_a_shift_in_the_last_month_alone_is_one_finding_and_fails_only_by_month():
    data = months(shift=0)
    data.loc[data["opened"].dt.month == 7, "debt"] *= 0.2
    report = audit(data, comparisons=[DRIFT], checks=[CHECK, CHECK | MONTHLY])
    assert [(check.status, check.comparison) for check in report.checks] == [("passed", 0), ("failed", 1)]
    (finding,) = caveats(report, "drift")
    assert ("2026-07" in finding.message, finding.comparison) == (True, 1)


def test_two_sections_on_the_same_samples_tell_the_whole_shift_once():
    report = audit(months(), comparisons=[DRIFT, DRIFT | MONTHLY])
    assert len(caveats(report, "drift")) == 1
    assert page_text(report).count("In both samples") == 1


def test_many_small_periods_pass_where_nothing_moved():
    data = applicants(2_880)
    data["opened"] = pd.to_datetime([f"{2020 + row % 36 // 12}-{row % 12 + 1:02}-01" for row in range(2_880)])
    report = audit(data, checks=[CHECK | MONTHLY | {"features": ["debt", "income"]}])
    assert sum(psi.value > 0.1 for psi in report.comparisons[0].psi) > 50
    assert report.checks[0].status == "passed"
    assert not caveats(report, "drift")


@pytest.mark.parametrize("rows", [30, 200])
def test_the_tail_that_many_segments_need_is_not_too_thin(rows):
    random = np.random.default_rng(0)
    binning = stability.decile_bins(random.normal(size=5_000), random.normal(size=2_000 * rows), (None, None))
    p_values = np.array([binning.psi(None, part).p_value for part in np.arange(2_000 * rows).reshape(-1, rows)])
    assert (p_values < 0.05 / 36).mean() <= 2 * 0.05 / 36


def test_a_check_with_no_period_large_enough_is_not_run():
    data = applicants(200).assign(opened=pd.date_range("2020-01-01", periods=200, freq="7D"))
    assert audit(data, checks=[CHECK | MONTHLY | {"max": 5}]).checks[0].status == "not run"


def test_a_segment_that_both_samples_have_is_compared_with_its_own_past(tmp_path):
    data = applicants(1_800, group_gap=2)
    old, new = data[:900], data[900:].copy()
    new.loc[new["team"] == "green", "income"] += 1
    pd.concat([new, new[:40].assign(team="red")]).to_csv(tmp_path / "new.csv", index=False)
    samples = {"old": {}, "new": {"path": str(tmp_path / "new.csv")}}
    report = audit(old, samples=samples, comparisons=[DRIFT | {"by": "team"}])
    scores = {(psi.feature, psi.segment): psi.value for psi in report.comparisons[0].psi if psi.segment}
    assert [key for key, value in scores.items() if value > 0.25] == [("income", "green")]
    green = (rows["debt"][rows["team"] == "green"] for rows in (old, new))
    assert scores["debt", "green"] == pytest.approx(loop_psi(*green, deciles(old["debt"])))
    assert says(page_text(report), "red 40", "Under 30", "old")


def test_a_special_code_has_a_bin_of_its_own():
    data = applicants(2_000)
    data.loc[:19, "shoe"], data.loc[1_000:1_019, "shoe"], data.loc[1_020:1_099, "shoe"] = -8, -8, -9
    report = audit(data, features={"shoe": {"special": {-9: "No record", -8: "Unusable"}}}, comparisons=[DRIFT])
    old, new, psi = data["shoe"][:1_000], data["shoe"][1_000:], report.comparisons[0].psi[2]
    assert psi.value == pytest.approx(loop_psi(old, new, [-10, -9, -8, *deciles(old[20:])[1:]]))
    assert psi.histograms.start >= -3
    assert "No record 0.0% → 8.0%" in page_text(report)


def test_a_feature_that_pushed_the_other_way_is_told_as_such():
    data = applicants(1_200, shift=1.5)
    data["income"] += data["period"] == "new"
    summary = audit(data, comparisons=[DRIFT]).comparisons[0].summary
    assert says(summary, "debt", "up")
    assert says(summary, "income", "down")
    assert not says(summary, "debt", "down")
    assert not says(summary, "income", "up")


def test_samples_that_do_not_differ_get_a_line():
    text = page_text(audit(applicants(), comparisons=[DRIFT]))
    assert "No feature clearly moved" in text
    assert "In both samples" not in text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"by": "team", "period": "month"}, "column of dates"),
        ({"period": "month"}, "needs by"),
        ({"by": "x"}, "unknown column"),
    ],
)
def test_bad_segments_get_a_clear_message(keys, message):
    with pytest.raises(InputError, match=message):
        audit(applicants(100), checks=[CHECK | keys])
