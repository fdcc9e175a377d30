import json
import re

import numpy as np
import pandas as pd
import pytest
from analyses.applicants import SAMPLES, SLOPES, applicants, audit, risk
from scipy.stats import norm
from support import caveats, numbers_in, page_text, says

from reportgen import InputError
from reportgen.review.diff import diff
from reportgen.schema.results import Results

pytestmark = pytest.mark.usefixtures("brief_importance")

DRIFT = {"compare": "drift", "from": "old", "to": "new"}
CHECK = {"check": "drift", "from": "old", "to": "new", "max": 0.25}


def shoes_grown(data):
    return data.assign(shoe=data["shoe"] + 2 * (data["period"] == "new"))


@pytest.mark.parametrize("weight", [None, "weight"])
def test_the_shift_of_a_linear_model_is_its_slopes_times_the_moves(weight):
    data = applicants(300, shift=0.8)
    result = audit(data, keys={"weight": weight}, comparisons=[DRIFT]).comparisons[0]
    old, new = data.iloc[:150], data.iloc[150:]

    def mean(values):
        return np.average(values, weights=data["weight"][values.index] if weight else None)

    expected = {name: slope * (mean(new[name]) - mean(old[name])) for name, slope in SLOPES.items()}
    assert {part.feature: part.value for part in result.contributions} == pytest.approx(expected, abs=1e-12)
    assert result.gap == pytest.approx(sum(expected.values()))
    rates = mean(risk(old) >= 0.5), mean(risk(new) >= 0.5)
    assert (result.earlier.adverse_rate, result.later.adverse_rate) == pytest.approx(rates)


def test_declines_rising_from_20_to_27_percent_are_a_finding():
    data = applicants(3_000).assign(income=0.0)
    quantiles = norm.ppf((np.arange(1_500) + 0.5) / 1_500)
    data["debt"] = np.concatenate([quantiles + 1 - norm.ppf(0.8), quantiles + 1 - norm.ppf(0.73)])
    report = audit(data, comparisons=[DRIFT])
    sentence = "From old to new, the share Declined goes from 20.0% to 27.0%"
    assert caveats(report, "drift")[0].message.startswith(sentence)
    assert report.comparisons[0].prediction_psi.value < 0.1
    text = page_text(report)
    assert "27.0% over 1,500 rows, against 20.0%" in text.partition("Findings")[2].partition("Contents")[0]
    assert "changes by +7.0 percentage points" in text


def test_a_feature_that_moved_but_does_not_matter_is_shown_as_such():
    checks = [CHECK, CHECK | {"features": ["shoe", "debt"]}]
    report = audit(shoes_grown(applicants()), features={"shoe": {"label": "Shoe size"}}, checks=checks)
    assert len(report.comparisons) == 1
    assert says(report.comparisons[0].summary, "Shoe size moved", "little effect")
    assert "Shoe size moved; little effect" in page_text(report)
    assert caveats(report, "drift") == []
    assert [check.status for check in report.checks] == ["passed", "failed"]
    shoe = next(psi for psi in report.comparisons[0].psi if psi.feature == "shoe")
    assert says(report.checks[1].message, *(f"{value:.3f}" for value in (shoe.value, shoe.low, shoe.high)))


def test_moves_that_cancel_are_a_finding():
    data = applicants(shift=1)
    data["income"] += 2 * (data["period"] == "new")
    (caveat,) = caveats(audit(data, comparisons=[DRIFT]), "drift")
    assert caveat.features == ["income", "debt"]
    moves = [SLOPES[name] * -data.groupby("period")[name].mean().diff().iloc[-1] for name in caveat.features]
    told = re.fullmatch(
        r"income moves .* by (\S+) and debt by (\S+)\. All .* by (\S+)\.", caveat.stake.replace("−", "-")
    )
    assert list(map(float, told.groups())) == pytest.approx([*moves, caveat.numbers["gap"]], rel=0.02, abs=0.002)


def test_a_check_on_few_rows_says_what_chance_gives():
    message = audit(applicants(80), checks=[CHECK]).checks[0].message
    assert "The limit lies inside the interval" in message
    assert f"chance alone gives up to {16.919 / 20:.3f}" in message


def test_another_file_with_categories_dates_groups_and_missing_values(tmp_path):
    data = applicants(200).assign(day=pd.date_range("2025-01-01", periods=200), code=[f"c{n}" for n in range(200)])
    later = data.assign(team="red", day=data["day"] + pd.Timedelta(days=300), income=np.nan)
    later.to_csv(tmp_path / "later.csv", index=False)
    report = audit(
        data,
        lambda rows: risk(rows.assign(income=rows["income"].fillna(0))) + 0.2 * (rows["team"] == "red"),
        keys={"features": ["debt", "income", "team", "day", "code"]},
        groups={"means": ["debt", "income"]},
        samples={"old": {}, "new": {"path": str(tmp_path / "later.csv")}},
        decision=None,
        checks=[CHECK | {"max": 100, "features": ["code"]}],
    )
    result = report.comparisons[0]
    assert {psi.feature for psi in result.psi if psi.value > 1} == {"income", "team", "day"}
    assert (result.ranked()[0].feature, result.ranked()[0].value) == ("team", pytest.approx(0.2))
    text = page_text(report)
    assert "red 0.0% → 100.0%" in text
    assert "missing 0.0% → 100.0%" in text
    assert report.checks[0].status == "not run"
    assert "rare levels: code" in report.checks[0].message


def test_results_have_the_documented_names_and_read_back():
    report = audit(applicants(100), comparisons=[DRIFT])
    stored = json.loads(json.dumps(report.to_dict()))
    result = stored["comparisons"][0]
    assert (result["model"], result["from"], result["to"]) == ("m", "old", "new")
    assert {"gap", "contributions"} <= set(result)
    assert {"feature", "value", "critical"} <= set(result["psi"][0])
    assert Results.model_validate(stored).comparisons == report.comparisons


@pytest.mark.slow
def test_a_report_is_cached_and_verifies(loans, run):
    spec = loans.spec(
        samples={"old": {"where": "age < 45"}, "new": {"where": "age >= 45"}},
        instances=None,
        checks=[
            CHECK | {"max": 5},
            {"check": "disparity", "by": "home", "min": 0.1},
            {"check": "unused", "features": ["home"]},
        ],
    )
    assert run("build", spec, "--out", "out", "--format", "html").code == 0
    first = loans.files()
    assert run("build", spec, "--out", "out", "--format", "html").code == 0
    assert loans.files() == first
    assert run("verify", spec, "out/report.html").code == 0


@pytest.mark.parametrize(
    ("samples", "keys", "message"),
    [
        ({}, {"to": "newer"}, "unknown sample 'newer'"),
        ({}, {"to": "old"}, "the same sample"),
        ({"new": {"where": "debt > 99"}}, {}, "no rows match"),
        ({"new": {"row": 3}}, {}, "'new' has only 1 row, and drift needs 30"),
    ],
)
def test_bad_samples_get_a_clear_message(samples, keys, message):
    with pytest.raises(InputError, match=message):
        audit(applicants(100), samples=SAMPLES | samples, comparisons=[DRIFT | keys])


def test_diff_gives_the_figures_and_ignores_the_seed():
    def changes(old, new, tolerance=0.0):
        found = diff(old.results, new.results, tolerance)
        return [change.text for change in found if change.section == "Comparisons" and not change.on_request]

    data, spec = applicants(), {"features": {"shoe": {"label": "Shoe size"}}, "comparisons": [DRIFT]}
    old, reseeded, grown = audit(data, **spec), audit(data, seed=5, **spec), audit(shoes_grown(data), **spec)
    assert changes(old, reseeded) == []
    (change,) = changes(old, grown)
    before, after = (report.comparisons[0].psi[2].value for report in (old, grown))
    assert says(change, "old", "new", "PSI Shoe size")
    assert numbers_in(change) == [f"{before:.3g}", f"{after:.2f}"]
    assert changes(old, grown, tolerance=10) == []
