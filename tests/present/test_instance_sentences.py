"""What an instance's page says holds for that instance, and for no more than was tried."""

import re

import numpy as np
import pandas as pd
import pytest
import support

import reportgen
from reportgen.present import style
from reportgen.present.blocks import Tabular
from reportgen.present.document import document_of
from reportgen.present.text import plain

WHOLE = pd.DataFrame({"x": np.arange(1_000) % 200})
DECISION = {"cutoff": 0.5, "above": "declined", "below": "approved"}


def decided(frame, declines, own, **spec):
    return support.build(
        frame, lambda rows: 1.0 * declines(rows["x"]), instances=[{"values": {"x": own}}], decision=DECISION, **spec
    )


def cell(report, role):
    """In the first feature's row."""
    blocks = (block for block, _ in document_of(report.results).blocks())
    table = next(block for block in blocks if isinstance(block, Tabular) and "waterfall" in block.role)
    return next(cell for cell in table.rows[1].cells if role in cell.role)


@pytest.mark.parametrize(("own", "text"), [(0, "80% of rows"), (10, "percentile 90")])
def test_a_value_that_many_rows_share_has_no_percentile(own, text):
    frame = pd.DataFrame({"x": [0] * 80 + list(range(1, 21))})
    assert plain(cell(decided(frame, lambda x: x > 5, own), "standing").note) == text


def test_ties_go_by_weight_and_hold_for_dates():
    frame = pd.DataFrame({"x": pd.date_range("2021-01-01", periods=50), "w": [49] + [1] * 49})
    spec = {"data": {"weight": "w"}, "instances": [{"row": 0}, {"row": 1}], "comparisons": []}
    report = reportgen.build(spec, data=frame, models={"m": lambda rows: rows["x"].dt.day})
    assert [instance.ties for instance in report.instances] == [{"x": 0.5}, {}]


@pytest.mark.parametrize(
    ("row", "group", "reason"),
    [
        (0, False, "Income (not given)"),
        (1, False, "Income (No record)"),
        (2, False, "Income too low"),
        (0, True, "Means (Income not given"),
        (2, True, "Income too low"),
    ],
)
def test_a_reasons_wording_is_not_given_for_a_value_that_is_not_there(row, group, reason):
    frame = pd.DataFrame({"x": [np.nan, -9, 5, 60, 70, 80] * 10, "z": range(60)})
    features = {"x": {"label": "Income", "missing_label": "not given", "special": {-9: "No record"}}}
    features.setdefault("Means" if group else "x", {})["reason"] = "Income too low"
    spec = {"features": features, "groups": {"Means": ["x", "z"]} if group else {}, "decision": DECISION}
    spec |= {"instances": [{"row": row}, {"row": 3}], "comparisons": []}
    given = {"data": frame, "models": {"m": lambda rows: 1.0 * ~(rows["x"] > 10)}}
    reasons = reportgen.explain(spec, **given)["reason_1"]
    assert reasons[row].startswith(reason) and pd.isna(reasons[3])
    page = reportgen.build(spec, **given).to_html()
    assert reason in page and ("Income too low" in page) == (row == 2)


@pytest.mark.parametrize(
    ("approves", "text", "note"),
    [
        (lambda x: x == 8, "exactly 8", ""),
        (lambda x: x >= 11, "11", ""),
        (lambda x: (x == 6) | (x >= 9), "9 or more", "also 6"),
        (lambda x: (x <= 1) | (x >= 6), "6 or more", "also 1 or less"),
        (lambda x: x % 2 == 1, "11", "also 1, 3 and 3 other ranges"),
    ],
)
def test_a_flip_says_how_far_it_holds_and_what_else_flips(approves, text, note):
    flip = cell(decided(WHOLE % 12, lambda x: ~approves(x), 4), "flip")
    assert (plain(flip.text), plain(flip.note)) == (text, note)


@pytest.mark.parametrize(("approves", "only"), [(lambda x: x == 5, True), (lambda x: x >= 5, False)])
def test_a_counterfactual_says_where_its_change_does_not_last(approves, only):
    assert ("only at 5" in support.page_text(decided(WHOLE % 12, lambda x: ~approves(x), 4))) == only


def test_a_small_reason_is_not_printed_as_zero():
    keys = {"instances": [{"values": {"a": 9, "b": 9, "c": 0}}], "decision": DECISION}
    data = support.independent()
    text = support.page_text(support.build(data, lambda rows: rows["a"] + 1e-4 * rows["b"], **keys))
    assert f"+{1e-4 * (9 - data.b.mean()):.4f}" in text


def test_every_level_that_flips_is_told():
    frame = pd.DataFrame({"x": list("p" * 9 + "q" * 8 + "r" * 7 + "s" * 6 + "t" * 5 + "u" * 4) * 5})
    report = decided(frame, lambda x: x.isin(["p", "r"]), "p")
    assert [other.low for other in report.flips[0].others] == ["s", "t", "u"]
    assert support.says(plain(cell(report, "flip").note), "s", "t", "1 other level")


@pytest.mark.parametrize(
    ("frame", "approves", "own", "value"),
    [
        (WHOLE, lambda x: x >= 123, 20, 123),
        (WHOLE, lambda x: x <= 67, 150, 67),
        (WHOLE, lambda x: x.between(111, 122) | (x >= 160), 100, 111),
        (WHOLE / 2.01, lambda x: x > 42.1151, 20, 42.2),
        (WHOLE.mask(WHOLE % 7 == 0), lambda x: x >= 123, None, 123),
    ],
)
def test_a_counterfactual_is_where_its_flip_sets_in(frame, approves, own, value):
    report = decided(frame, lambda x: ~approves(x) + x.fillna(0) / 1_000, own)
    (flip,), best = report.flips, report.counterfactuals[0]
    assert (best.changes, best.prediction) == ({"x": value}, pytest.approx(value / 1_000))
    assert value in [end for stretch in [flip, *flip.others] for end in (stretch.low, stretch.high)]


def test_no_line_crosses_the_values_that_a_plausible_range_leaves_out():
    report = decided(WHOLE, lambda x: x / 200, 20, constraints=["x < 60 or x > 140"], profiles={"range": "plausible"})
    (profile,) = report.results.profiles
    (gap,) = profile.gaps
    assert profile.grid[gap - 1] < 60 < 140 < profile.grid[gap]
    lines = re.findall(f'<path d="M([^"]*)" fill="none" stroke="{style.ACCENT}"', cell(report, "profile").mark.svg)
    left, right = ([float(point.split()[0]) for point in line.split("L")] for line in lines)
    assert max(left) < 50 < 90 < min(right)


def test_a_point_between_two_gaps_gets_a_dot():
    assert style.unjoined(6, 5, [2, 3]) == [2, 5]


@pytest.mark.parametrize(
    ("unit", "shift", "standing"),
    [(1, 1e-11, "not clearly better or worse"), (1, 0.5, "better"), (1e-9, 0.5, "better")],
)
def test_no_model_is_better_by_nothing(unit, shift, standing):
    data = support.independent().assign(y=lambda rows: unit * (support.linear(rows) + 1))
    models = {
        "old": lambda rows: unit * support.linear(rows),
        "new": lambda rows: unit * (support.linear(rows) + shift),
    }
    report = support.build(data, models, "y", comparisons=[{"compare": "performance"}])
    summary = next(result.summary for result in report.comparisons if result.compare == "performance")
    assert f"By RMSE, new is {standing} than old" in summary
    assert ("is better" in summary) == (standing == "better")
    assert bool(re.search(r"the difference is [0.]+ ", summary)) == (standing != "better")
