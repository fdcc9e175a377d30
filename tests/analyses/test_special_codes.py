"""Codes such as −9 for "no record", in a column whose real values run from 0 to 60."""

import numpy as np
import pandas as pd
import pytest
from support import build

import reportgen

CODES = {-9: "No record", -8: "No usable accounts", 30: "Disputed"}
DECISION = {"cutoff": 50, "above": "declined", "below": "approved"}


def bureau(rows=900):
    random = np.random.default_rng(0)
    months = random.integers(0, 61, rows)
    months[:4] = 45, -9, 0, 60
    months[100:250], months[250:300] = -9, -8
    return pd.DataFrame({"months": months, "debt": random.uniform(0, 10, rows).round(2)})


class Risk:
    """Rises with the real months from 55, so that only values under 0, or the code 30, would be approved."""

    def __init__(self):
        self.seen = set()

    def __call__(self, rows):
        self.seen.update(rows["months"])
        return (
            (55 + 6 * rows["months"] + rows["debt"] / 100).mask(rows["months"] == -9, 500).mask(rows["months"] == 30, 0)
        )


def coded(model, data=None, **spec):
    spec = {"features": {"months": {"special": CODES}}, "instances": [{"row": 0}, {"row": 1}], **spec}
    return build(bureau() if data is None else data, model, **spec)


@pytest.fixture(scope="module")
def built():
    model = Risk()
    comparisons = [
        {"compare": "ale", "features": ["months"]},
        {"compare": "disparity", "by": "months", "bins": 2},
        {"compare": "population"},
        {"compare": "pairs"},
        {"compare": "surrogate"},
        {"compare": "instances"},
        {"compare": "interaction", "features": ["months", "debt"]},
    ]
    checks = [{"check": "monotone", "feature": "months", "direction": "increasing"}]
    keys = {
        "data": {"features": ["months", "debt"]},
        "decision": DECISION,
        "comparisons": comparisons,
        "checks": checks,
    }
    spec = {"features": {"months": {"special": CODES}}, "instances": [{"row": 0}, {"row": 1}], **keys}
    return reportgen.build(spec, data=bureau(), models={"m": model}), model


def test_the_model_gets_codes_unchanged_and_nothing_between_them_and_the_quantities(built):
    assert {value for value in built[1].seen if value < 0} == {-9, -8}


def test_no_change_leads_to_a_code_and_a_monotone_check_passes_over_them(built):
    results = built[0].results
    assert [flip.value for flip in results.flips if flip.feature == "months"] == [None, None]
    assert not results.counterfactuals
    assert results.checks[0].status == "passed"


def test_a_change_from_a_code_leads_to_a_real_value():
    results = coded(lambda rows: (rows["months"] + 45).mask(rows["months"] < 0, 99), decision=DECISION).results
    flip = next(flip for flip in results.flips if (flip.instance, flip.feature) == ("row 1", "months"))
    assert (flip.value, flip.extent, flip.direction) == (4, "or less", None)
    assert {answer.changes["months"] for answer in results.counterfactuals} <= {0, 1, 2, 3, 4}


def test_summaries_ranks_and_profiles_set_codes_apart(built):
    results, months = built[0].results, bureau()["months"]
    real, feature = months[~months.isin(list(CODES))], results.feature_named["months"]
    assert (feature.minimum, feature.maximum, sum(feature.counts)) == (0, 60, len(real))
    assert [code.share for code in feature.special] == pytest.approx([(months == code).mean() for code in CODES])
    standing = [instance.standing["months"] for instance in results.instances]
    assert standing == pytest.approx([(real < 45).mean() + (real == 45).mean() / 2, (months == -9).mean()])
    profile = results.profiles_of["m", "row 1"]["months"]
    assert profile.grid[-3:] == [-9, -8, 30]
    assert profile.grid[:-3] == sorted(set(profile.grid) - set(CODES))
    assert profile.plausible[-3:] == [True] * 3
    assert "outside" not in " ".join(caveat.code for caveat in results.caveats)


def test_accumulated_effects_and_groups_set_codes_apart(built):
    ale, disparity, *_ = built[0].results.comparisons
    months, (curve,) = bureau()["months"], ale.curves
    assert np.diff(curve.predictions) / np.diff(curve.grid) == pytest.approx(6)
    assert curve.left_out == pytest.approx(months.isin(list(CODES)).mean())
    rows = {group.group: group.rows for group in disparity.groups}
    assert [rows[name] for name in CODES.values()] == [(months == code).sum() for code in CODES]
    assert next(iter(rows)).startswith("0 to ")


def test_the_page_shows_the_label(built):
    page = built[0].to_html()
    assert "No record" in page
    assert ">−9<" not in page


def test_a_code_in_single_precision_is_found():
    data = bureau().astype("float32").replace({-9: np.float32(-9.9), -8: 0})
    results = coded(lambda rows: rows["months"], data, features={"months": {"special": {-9.9: "None"}}}).results
    assert results.feature_named["months"].minimum == 0


@pytest.mark.parametrize(
    ("feature", "problem"),
    [
        ({"special": {"No record": -9}}, "not a number"),
        ({"special": {-9: "None", -8: "None"}}, "its own"),
        ({"special": CODES, "range": [-9, 60]}, "end of the range"),
        ({"special": CODES, "type": "text"}, "column of numbers"),
    ],
)
def test_bad_codes_are_refused(feature, problem):
    with pytest.raises(reportgen.InputError, match=problem):
        coded(Risk(), features={"months": feature})
