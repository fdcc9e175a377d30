"""On the log scale the results hold logarithms, and the pages show the factors that they stand for."""

import html
import math
import re

import numpy as np
import pytest
import statsmodels.api as statsmodels
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from support import build, caveats, independent, parts

import reportgen
from reportgen import InputError
from reportgen.present.canvas import log_ticks
from reportgen.present.style import Span
from reportgen.review.diff import diff

DATA = independent(36).assign(kind=["p", "q", "q"] * 12)
SLOPES = {"a": 0.2, "b": -0.1, "c": 0.0}


def rate(rows, loading=0.5):
    return 0.01 * np.exp(0.2 * rows["a"] - 0.1 * rows["b"] + loading * (rows["kind"] == "p"))


def text_of(page):
    return html.unescape(re.sub(r"<[^>]+>", "", page)).replace("\u00a0", " ")


@pytest.fixture(scope="module")
def report():
    models = {"glm": rate, "other": lambda rows: rate(rows, 1.0) * 1.5}
    comparisons = [{"compare": "models", "features": ["a", "kind"]}]
    return build(DATA, models, output={"scale": "log"}, comparisons=comparisons, profiles={"points": 5})


def test_the_page_multiplies_the_base_by_the_factors(report):
    explanation, text = report.explanations[0], text_of(report.to_html())
    logs = {name: slope * (DATA[name][0] - DATA[name].mean()) for name, slope in SLOPES.items()} | {"kind": 0.5 * 2 / 3}
    assert parts(explanation) == pytest.approx(logs, abs=1e-12)
    base, factors, prediction = re.search(r"Base ([\d.]+) ((?:× [\d.]+ )+)= prediction ([\d.]+\d)", text).groups()
    assert factors.split()[1::2] == [f"{math.exp(value):.3f}" for value in sorted(logs.values(), key=abs, reverse=True)]
    assert float(base) == pytest.approx(np.exp(np.log(rate(DATA)).mean()), rel=0.005)
    assert float(prediction) == pytest.approx(rate(DATA)[0], rel=0.005)
    ordinary = re.search(r"the ordinary mean prediction is ([\d.]+\d)", text)[1]
    assert float(ordinary) == pytest.approx(rate(DATA).mean(), rel=0.005)
    assert f"That is {math.exp(sum(logs.values())):.3f} times the base" in text


def test_no_logarithm_is_printed_as_if_it_were_a_prediction(report):
    text = text_of(re.sub(r"(?s)<style>.*?</style>", "", report.to_html().replace('alt="', ">")))
    assert not re.findall(r"−[2-6]\.\d\d", text[: text.index("Engine and effort")])


def test_the_rating_table_holds_each_models_own_factors(report):
    rows = report.comparisons[0].relativities
    by_level = {row.low: row for row in rows if row.feature == "kind"}
    assert (by_level["q"].base, by_level["q"].share) == (True, pytest.approx(2 / 3))
    assert by_level["p"].relativities == pytest.approx({"glm": math.exp(0.5), "other": math.exp(1)})
    bands = [row for row in rows if row.feature == "a"]
    (base,) = (row for row in bands if row.base)
    assert sum(row.share for row in bands) == pytest.approx(1)
    for row in bands:
        assert row.share == pytest.approx(DATA.a.between(row.low, row.high).mean())
        assert row.low <= row.value <= row.high
        assert row.relativities["glm"] == pytest.approx(math.exp(0.2 * (row.value - base.value)))
    assert "1.649\n2.718" in text_of(report.to_html().replace("</td><td", "\n<td"))


def test_diff_speaks_in_predictions_and_factors():
    old, new = (build(DATA, lambda rows, k=k: rate(rows, k), output={"scale": "log"}).results for k in (0.3, 0.6))
    texts = " ".join(change.text for change in diff(old, new))
    assert f"kind × {math.exp(0.2):.2f} → × {math.exp(0.4):.2f}" in texts
    assert f"{rate(DATA, 0.3)[0]:.4f} → {rate(DATA, 0.6)[0]:.4f}" in texts


@pytest.mark.parametrize("ends", [(0.9, 1.1), (0.5, 1.4), (0.3, 3), (0.001, 0.4), (1e-9, 1e6)])
def test_ticks_stand_at_the_logarithms_of_their_labels(ends):
    ticks = log_ticks(Span(*np.log(ends)), 5)
    assert 2 <= len(ticks.places) <= 7
    for place, label in zip(ticks.places, ticks.labels, strict=True):
        assert ends[0] * 0.999 <= math.exp(place) <= ends[1] * 1.001
        assert "×" in label or float(label.replace(",", "")) == pytest.approx(math.exp(place))


def test_a_curve_that_falls_to_zero_names_the_model_and_the_row():
    with pytest.raises(InputError, match=r"'m'.* -1\b.*logarithm.*a = -2"):
        build(DATA, lambda rows: rows["a"] + 1, output={"scale": "log"}, features={"a": {"grid": [-2, 5]}})


def test_probabilities_that_saturate_are_no_interaction_either():
    data = independent(48)
    fitted = LogisticRegression(C=100).fit(data, data.a - data.b + data.c > 5)
    assert fitted.predict_proba(data).min() < 1e-9
    assert not caveats(build(data, fitted), "interaction")


@pytest.mark.parametrize("estimator", [PoissonRegressor(alpha=0), LogisticRegression(C=1)], ids=["log", "logit"])
def test_a_link_alone_is_no_interaction(estimator):
    data = independent(48)
    margin = data.a - data.b + data.c - 5
    fitted = estimator.fit(data, margin > 0 if isinstance(estimator, LogisticRegression) else np.exp(margin / 2))
    comparisons = [{"compare": "interaction", "features": ["a", "b"]}]
    report = build(data, fitted, comparisons=comparisons)
    assert not caveats(report, "interaction")
    assert re.search(r"are additive on the log(-odds)? scale", report.comparisons[0].summary)
    # The same predictions, from a function whose link is unknown.
    opaque = getattr(fitted, "predict_proba", fitted.predict)
    assert caveats(build(data, lambda rows: opaque(rows).reshape(len(rows), -1)[:, -1]), "interaction")


def test_the_rating_table_follows_a_banded_model_and_leaves_out_no_factor():
    data = independent(120).assign(d=[0.0, 1.0] * 60, e=[0.0, 0.0, 1.0] * 40)
    data.loc[5, "a"] = np.nan

    def banded(rows):
        factor = np.select([rows["a"].isna(), rows["a"] < 2, rows["a"] >= 9.5], [1.5, 0.9, 2.6], 1)
        return factor * np.exp(0.1 * rows["b"] + 0.2 * rows["c"] + 0.3 * rows["d"] + 0.01 * rows["e"])

    models = {"glm": banded, "other": lambda rows: np.exp(rows["b"])}
    report = build(data, models, output={"scale": "log"}, comparisons=[{"compare": "models"}], profiles={"points": 5})
    rows = report.comparisons[0].relativities
    assert {row.feature for row in rows} == set("abcde")
    bands = [row for row in rows if row.feature == "a"]
    assert [row.relativities["glm"] for row in bands] == pytest.approx([0.9, 1, 2.6, 1.5])
    assert (bands[2].low, bands[2].share) == (data.a[data.a >= 9.5].min(), pytest.approx((data.a >= 9.5).mean()))


@pytest.mark.parametrize(("link", "scale"), [("Probit", "probit"), ("CLogLog", "complementary log-log")])
def test_other_binomial_links_make_no_interaction(link, scale):
    data = independent(200)
    data["y"] = (data.a + data.b + np.random.default_rng(0).normal(0, 2.5, 200) > 10).astype(int)
    family = statsmodels.families.Binomial(getattr(statsmodels.families.links, link)())
    model = statsmodels.GLM.from_formula("y ~ a + b + c", data, family=family).fit()
    report = build(data, model, "y", comparisons=[{"compare": "interaction", "features": ["a", "b"]}])
    assert not caveats(report, "interaction")
    assert (report.comparisons[0].link_scale, report.comparisons[0].link_share) == (scale, pytest.approx(0, abs=1e-9))


def test_rates_that_are_far_off_are_a_finding_though_the_counts_are_0_or_1():
    data = independent(60).assign(years=2.0, y=[0, 0, 0, 1] * 15)
    spec = {"data": {"target": "y", "exposure": "years"}, "instances": [{"row": 0}], "comparisons": []}
    report = reportgen.build(spec, data=data, models={"m": lambda rows: 1 + rows["a"]})
    assert caveats(report, "worse-than-constant")

    in_months = statsmodels.Poisson.from_formula("y ~ a + b + c", data, exposure=12 * data["years"]).fit(disp=False)
    (doubt,) = caveats(reportgen.build(spec, data=data, models={"m": in_months}), "assumption")
    assert "does not match the exposure 'years'" in doubt.message
