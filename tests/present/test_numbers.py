import re

import pytest
from support import build, independent, linear, says

from reportgen.core.numbers import aligned, listing, number, percent


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.000312345, "0.000312"),
        (-0.0003, "−0.000300"),
        (-0.0, "0"),
        (0.99996, "1.00"),
        (4503.6, "4,504"),
        (1.234e10, "1.23×10¹⁰"),
        (-4.5e-9, "−4.50×10⁻⁹"),
    ],
)
def test_significant_digits(value, text):
    assert number(value) == text


def test_shares_and_lists():
    assert [percent(share) for share in (0, 0.0001, 0.004, 0.5, 0.999, 1)] == [
        "0%",
        "under 0.1%",
        "0.4%",
        "50%",
        "over 99%",
        "100%",
    ]
    assert [listing("abcde"[:count], 2) for count in (1, 2, 3, 5)] == ["a", "a and b", "a, b and c", "a, b and 3 more"]


def test_a_prediction_is_never_rounded_onto_the_cutoff():
    page = build(
        model=lambda rows: rows["a"] / 10, instances=[{"row": 0, "set": {"a": 4.9996}}], decision={"cutoff": 0.5}
    ).to_html()
    assert "at 0.49996, 0.0000400 below the cutoff" in page
    assert "= prediction 0.49996." in page


@pytest.mark.parametrize("offset", [0, 1e6])
def test_the_printed_sum_adds_up_by_hand(offset):
    page = build(model=lambda rows: linear(rows) + offset, instances=[{"pick": "first", "count": 12}]).to_html()
    sums = re.findall(r"Baseline (\S+) \+ contributions \(?([^\s)]+)\)? = prediction (\S+)\.<", page)
    assert len(sums) == 12
    for terms in sums:
        baseline, contributions, prediction = (float(term.replace("−", "-").replace(",", "")) for term in terms)
        assert baseline + contributions == pytest.approx(prediction, abs=1e-8)


def test_monte_carlo_prints_its_gap():
    assert "sampling gap" in build(shapley={"method": "monte-carlo", "budget": 2_000}).to_html()


def test_features_past_the_top_share_one_row():
    data = independent()
    page = build(data, instances=[{"values": {"a": 10, "b": 6, "c": 6}}], report={"top": 1}).to_html()
    rest = -2 * (6 - data.b.mean()) + 0.5 * (6 - data.c.mean())
    assert re.search(rf"2 other features</bdi>.*?>−{-rest:.1f}<", page, re.DOTALL)


def test_the_size_of_the_target_does_not_change_the_picture():
    def drawings(scale):
        return re.findall(r' (?:d|x|width|cy)="[^"]*"', build(model=lambda rows: scale * linear(rows)).to_html())

    assert drawings(1e10) == drawings(1) == drawings(1e-9)


def test_a_constant_model_and_empty_columns_still_draw():
    data = independent(20).assign(empty=float("nan"), same=1)
    kinds = [{"compare": kind} for kind in ("features", "population", "surrogate")]
    comparisons = [
        *kinds,
        {"compare": "interaction", "features": ["a", "b"]},
        {"compare": "subsets", "by": "b", "features": ["a"]},
    ]
    page = build(data, lambda rows: 0 * rows["a"] + 7, comparisons=comparisons).to_html()
    assert "No feature contributes" in page
    assert "not judged" in page
    assert not re.search(r"\b(nan|inf)\b", re.sub(r"base64,[^\")]*", "", page))


@pytest.mark.parametrize(("rows", "tabled_t"), [(50, 2.0096), (5, 2.7764)])
def test_a_sampled_baseline_says_so_and_has_an_interval(rows, tabled_t):
    data = independent(400)
    report = build(data, shapley={"background": rows})
    drawn = linear(data.iloc[report.references["default"].background])
    page = report.to_html()
    assert says(page, f"{rows} rows", "at random", "all rows")
    reach = tabled_t * drawn.std() / rows**0.5 * (1 - rows / 400) ** 0.5
    assert f"<small>±\u00a0{reach:#.2g}".rstrip(".") + "</small>" in page


def test_one_year_is_not_years():
    data = independent().assign(a=[1.0, *range(2, 121)])
    page = build(data, features={"a": {"unit": "years"}}, instances=[{"row": 0}, {"row": 1}]).to_html()
    assert ">1\u00a0year<" in page
    assert ">2\u00a0years<" in page


def test_what_rounds_to_zero_has_no_sign():
    assert aligned([0.144, -0.0001, 0.0], signed=True) == ["+0.144", "0.000", "0"]
