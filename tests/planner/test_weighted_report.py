"""A whole report with whole-number weights says what it says of the repeated rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy
from support import independent, parts

import reportgen
from reportgen.stats.sampling import RowSample, draw_by_weight

RANDOM = np.random.default_rng(5)
DATA = independent(30).assign(kind=RANDOM.choice(["p", "q", "r"], 30), w=[1, *RANDOM.integers(0, 5, 29)])
DATA.loc[[4, 11], "c"] = np.nan
DATA["y"] = DATA.a * DATA.b + RANDOM.normal(size=30)
# The ends of each column are kept, so that both tables give the same grids.
DATA.loc[[*DATA[["a", "b", "c"]].idxmin(), *DATA[["a", "b", "c"]].idxmax()], "w"] = 2
REPEATED = DATA.loc[DATA.index.repeat(DATA.w)].drop(columns="w")


def model(rows):
    return rows["a"] * rows["b"] + rows["c"].fillna(-3) + 4 * (rows["kind"] == "q")


def build(data, **keys):
    spec = {
        "data": {"target": "y", **keys},
        "instances": [{"row": 0}],
        "comparisons": [{"compare": "subsets", "by": "kind", "features": ["a"]}],
        "profiles": {"points": 7},
    }
    return reportgen.build(spec, data=data, models={"m": model})


@pytest.fixture(scope="module")
def both():
    return build(DATA, weight="w"), build(REPEATED)


def test_the_weight_is_no_feature_and_the_baseline_is_the_weighted_mean(both):
    weighted, repeated = (report.explanations[0] for report in both)
    assert weighted.exact
    assert weighted.baseline == pytest.approx(np.average(model(DATA), weights=DATA.w))
    assert parts(weighted) == pytest.approx(parts(repeated))


def test_histograms_and_percentiles_are_weighted(both):
    weighted, repeated = both
    for own, other in zip(weighted.features, repeated.features, strict=True):
        assert own.shares == pytest.approx(np.divide(other.counts, len(REPEATED)))
        assert own.missing_share == pytest.approx(other.missing / len(REPEATED))
    assert weighted.instances[0].standing == pytest.approx(repeated.instances[0].standing)


def test_sensitivity_mean_curves_and_metrics_are_weighted(both):
    weighted, repeated = both
    assert list(weighted.results.profiles[0].grid) == list(repeated.results.profiles[0].grid)
    for own, other in zip(weighted.results.profiles, repeated.results.profiles, strict=True):
        assert own.sensitivity == pytest.approx(other.sensitivity)
    for curve in weighted.comparisons[0].curves:
        rows = REPEATED[REPEATED.kind == curve.label]
        assert curve.predictions == pytest.approx([model(rows.assign(a=value)).mean() for value in curve.grid])
    assert weighted.models[0].performance.metrics == pytest.approx(repeated.models[0].performance.metrics)


def test_the_page_says_what_is_weighted(both):
    page = both[0].to_html()
    assert "<dt>Weighted by</dt>" in page
    assert "weighted mean of" in page
    assert (
        "of rows" not in page[page.index('class="waterfall') : page.index("</table>", page.index('class="waterfall'))]
    )


def test_a_rate_is_scored_as_a_total_over_its_exposure():
    years = RANDOM.uniform(0.5, 6, 30)
    data = pd.DataFrame({"a": DATA.a, "years": years, "y": RANDOM.poisson(0.2 * DATA.a * years)})
    spec = {"data": {"target": "y", "exposure": "years"}, "instances": [{"row": 0}], "comparisons": []}
    report = reportgen.build(spec, data=data, models={"m": lambda rows: 0.1 + 0.2 * rows["a"]})
    expected, actual = (0.1 + 0.2 * data.a) * years, data.y
    deviance = 2 * (xlogy(actual, actual / expected) - actual + expected)
    metrics = report.models[0].performance.metrics
    assert metrics["Poisson deviance"] == pytest.approx(deviance.mean())
    assert metrics["Actual / expected"] == pytest.approx(actual.sum() / expected.sum())
    assert report.explanations[0].baseline == pytest.approx(expected.sum() / years.sum())


def test_intervals_of_mean_curves_cover_under_skewed_weights():
    random = np.random.default_rng(0)
    weights = random.lognormal(0, 1.5, 3_000)
    values = (np.log(weights) + random.normal(size=3_000))[:, None]
    truth, covered = np.average(values[:, 0], weights=weights), 0
    for _ in range(400):
        drawn, drawn_weights = draw_by_weight(weights, 100, random)
        sample = RowSample(pd.DataFrame(index=drawn), 3_000, drawn_weights)
        covered += abs(sample.mean(values[drawn])[0] - truth) <= sample.half_width(values[drawn])[0]
    assert 0.92 <= covered / 400 <= 0.99


def test_a_surrogate_measures_its_effects_from_the_weighted_means():
    spec = {
        "data": {"weight": "w", "features": ["a", "b"]},
        "instances": [{"row": 0}],
        "comparisons": [{"compare": "surrogate"}],
    }
    report = reportgen.build(spec, data=DATA, models={"m": lambda rows: 3 * rows["a"] - rows["b"]})
    distances = DATA.loc[0, ["a", "b"]] - REPEATED[["a", "b"]].mean()
    assert parts(report.results.comparisons[0].splits[1]) == pytest.approx({"a": 3 * distances.a, "b": -distances.b})


def test_mixed_rows_come_from_the_rows_that_have_the_weight():
    along = np.linspace(0, 10, 200)
    data = pd.DataFrame(
        {"a": along, "b": along + RANDOM.normal(0, 0.1, 200), "w": np.where(abs(along - 5) < 0.1, 1, 1e-6)}
    )
    spec = {"instances": [{"row": 100}], "comparisons": []}
    far = [
        reportgen.build(spec | {"data": {"features": ["a", "b"], **keys}}, data=data, models={"m": lambda x: x.a + x.b})
        .instances[0]
        .realism.far_mixed_rows
        for keys in ({}, {"weight": "w"})
    ]
    # A third of the mixed rows take one column from each side, and only distant partners make those unrealistic.
    assert far[0] > 0.2
    assert far[1] < 0.1


def test_a_cutoff_on_the_log_scale_is_a_prediction():
    spec = {"output": {"scale": "log"}, "decision": {"cutoff": -1}, "instances": [{"row": 0}]}
    with pytest.raises(reportgen.InputError, match="not its logarithm"):
        reportgen.build(spec, data=independent(), models={"m": lambda rows: np.exp(rows["a"])})


def portfolio(unit=1.0):
    data = pd.DataFrame({"a": [1.0, 3.0] * 20, "years": [4.0, 1.0] * 20, "w": np.array([1.0, 2.0] * 20) * unit})
    return data.assign(claims=data.a * data.years)


def rates_report(data):
    spec = {
        "data": {"target": "claims", "weight": "w", "exposure": "years"},
        "instances": [{"row": 0}],
        "comparisons": [{"compare": "challenger"}, {"compare": "performance"}],
    }
    return reportgen.build(spec, data=data, models={"m": lambda rows: rows["a"], "twice": lambda rows: 2 * rows["a"]})


@pytest.mark.parametrize("unit", [1e-49, 1, 1e49])
def test_a_mean_of_rates_is_the_weighted_total_over_the_weighted_exposure(unit):
    report = rates_report(portfolio(unit))
    rate = (1 * 4 + 2 * 3) / (1 * 4 + 2 * 1)
    assert report.results.explanations[0].baseline == pytest.approx(rate)
    assert report.results.comparisons[0].sizes.mean.value == pytest.approx(rate)
    assert report.results.comparisons[1].measurements[0].overall.actual.value == pytest.approx(rate)
    assert "w times exposure" in report.to_html()


@pytest.mark.parametrize("column", ["w", "years"])
@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_weights_in_an_absurd_unit_are_refused(column, unit):
    with pytest.raises(reportgen.InputError, match="another unit"):
        rates_report(portfolio().assign(**{column: unit}))
