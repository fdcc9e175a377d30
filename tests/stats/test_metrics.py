from collections import Counter

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import PoissonRegressor

from reportgen.stats.influence import Actuals, paired_difference, unpaired_interval, weighted_mean, weighted_share
from reportgen.stats.metrics import Form, Scored, auc, measure


def of_numbers(actual, predicted, weights, names, exposures=1.0, **form):
    rows = Scored(Form(**form), predicted[:, None], actual[:, None], weights, exposures * np.ones(len(weights)))
    return measure(rows, names)


def classifiers(random, weights):
    x, noise = random.normal(size=(2, len(weights)))
    event = random.random(len(weights)) < expit(1.3 * x - 1.3)
    truth = np.column_stack([~event, event]).astype(float)
    for risk in (expit(1.3 * x - 1.3), expit(x + 0.5 * noise - 1)):
        form = Form(("good", "bad"), 1, probabilities=True, cutoff=0.5)
        yield measure(Scored(form, np.column_stack([1 - risk, risk]), truth, weights, np.ones(len(weights))))


def regressions(random, weights):
    x, noise, error = random.normal(size=(3, len(weights)))
    for predicted in (x, 0.8 * x + 0.4 * noise):
        yield of_numbers(x + error, predicted, weights, ["rmse", "mae", "r2", "calibration-slope"])


def rates(random, weights):
    x, noise = random.normal(size=(2, len(weights)))
    exposures = random.uniform(0.1, 2, len(weights))
    means = exposures * np.exp(0.6 * x - 1.5)
    claims = random.poisson(means).astype(float)
    for expected in (means, means * np.exp(0.3 * noise)):
        names = ["poisson-deviance", "deviance-explained", "actual-over-expected", "calibration-slope"]
        yield of_numbers(claims, expected / exposures, weights, names, exposures, rates=True)


def quantiles(random, weights):
    x, noise, error = random.normal(size=(3, len(weights)))
    for predicted in (x + 0.8, 0.8 * x + 0.4 * noise + 1):
        names = ["pinball-loss", "pinball-explained", "coverage", "expectile-loss", "expectile-explained"]
        rows = x + error, predicted, weights, names
        yield of_numbers(*rows, quantile=0.8) | of_numbers(*rows, expectile=0.8)


def with_differences(first, second):
    return first | {f"difference in {name}": paired_difference(second[name], first[name]) for name in first}


@pytest.mark.parametrize("skew", [0, 1])
@pytest.mark.parametrize("models", [classifiers, regressions, rates, quantiles])
@pytest.mark.slow
def test_intervals_cover_the_value_of_a_vast_sample(models, skew):
    random, covered, repeats = np.random.default_rng(0), Counter(), 1500 if models is regressions else 500
    vast = with_differences(*models(random, np.ones(300_000)))
    for _ in range(repeats):
        for name, statistic in with_differences(*models(random, random.lognormal(0, skew, 600))).items():
            low, high = statistic.interval()
            covered[name] += low <= vast[name].value <= high
    assert {name: count for name, count in covered.items() if not 0.92 <= count / repeats <= 0.99} == {}


@pytest.mark.parametrize("kind", ["indicator", "rate", "value", "skewed value"])
def test_intervals_of_actual_means_and_of_their_differences_cover(kind):
    random, covered, repeats = np.random.default_rng(1), np.zeros(2), 500
    for _ in range(repeats):
        weights = random.lognormal(0, 1, 400)
        values = {
            "indicator": (random.random(400) < 0.2).astype(float),
            "rate": random.poisson(0.2 * weights) / weights,
            "value": random.normal(0.2, 1, 400),
            "skewed value": 0.2 * random.lognormal(-0.5, 1, 400),
        }[kind]
        first, second = (Actuals(values, weights, kind.split()[-1]).mean(rows) for rows in np.split(np.arange(400), 2))
        (low, high), (least, most) = first.interval(), unpaired_interval(first, second)
        covered += [low <= 0.2 <= high, least <= 0 <= most]
    assert ((covered >= 0.92 * repeats) & (covered <= 0.99 * repeats)).all(), covered


def test_the_error_of_a_difference_in_auc_is_that_of_a_paired_bootstrap():
    random = np.random.default_rng(2)
    x, noise = random.normal(size=(2, 400))
    event, weights = random.random(400) < expit(x), random.uniform(0.5, 2, 400)
    first, second = x.round(1), x + noise
    resampled = []
    for counts in random.multinomial(400, np.full(400, 1 / 400), 300):
        # Every pair of an event and a non-event, by brute force.
        pairs = np.outer((counts * weights)[event], (counts * weights)[~event])
        areas = [np.average(np.sign(s[event, None] - s[~event]) / 2, weights=pairs) for s in (first, second)]
        resampled.append(areas[1] - areas[0])
    difference = paired_difference(auc(event, second, weights), auc(event, first, weights))
    assert difference.standard_error == pytest.approx(np.std(resampled), rel=0.12)
    assert auc(event, first, weights).value == pytest.approx(metrics.roc_auc_score(event, first, sample_weight=weights))


def test_an_unweighted_mean_gets_about_students_interval():
    values = np.random.default_rng(3).normal(size=200)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert weighted_mean(values, np.ones(200)).interval() == pytest.approx(tuple(expected), abs=0.002)


def test_seeing_no_event_or_no_mistake_is_no_certainty():
    ones = np.ones(50)
    wilson = stats.binomtest(0, 50).proportion_ci(method="wilson")
    assert weighted_share(0 * ones, ones).interval() == pytest.approx(tuple(wilson))
    assert auc(np.arange(50) >= 25, np.arange(50.0), 0.1 * ones).interval()[0] < 0.9
    no_claims = Actuals(np.array([0.0] * 49 + [1]), ones, "rate").mean(np.arange(40))
    assert no_claims.interval() == pytest.approx((0, -np.log(0.025) / 40))


def test_one_outlier_does_not_take_the_rmse_below_the_mae():
    errors = np.append(np.random.default_rng(0).normal(0, 300, 999), 18_000)
    statistics = of_numbers(errors, np.zeros(1_000), np.ones(1_000), ["rmse", "mae"])
    assert statistics["rmse"].interval()[0] >= statistics["mae"].interval()[0]


def of_classes(event, risk, names):
    truth, ones = np.column_stack([~event, event]).astype(float), np.ones(len(risk))
    form = Form(("good", "bad"), 1, probabilities=True, cutoff=0.5)
    return measure(Scored(form, np.column_stack([1 - risk, risk]), truth, ones, ones), names)


def test_ks_and_average_precision_with_ties_match_scipy_and_scikit_learn():
    random = np.random.default_rng(4)
    risk = random.random(300).round(1)
    event = random.random(300) < risk
    found = of_classes(event, risk, ["ks", "average-precision"])
    assert found["ks"].value == pytest.approx(stats.ks_2samp(risk[event], risk[~event]).statistic)
    assert found["average-precision"].value == pytest.approx(metrics.average_precision_score(event, risk))


def test_the_interval_of_ks_reaches_0_for_a_score_that_says_nothing():
    random = np.random.default_rng(5)
    lows = [of_classes(random.random(400) < 0.3, random.random(400), ["ks"])["ks"].interval()[0] for _ in range(500)]
    assert 0.92 <= np.mean(np.equal(lows, 0)) <= 0.99


def test_the_slopes_of_a_regression_and_of_a_rate_match_their_own_fits():
    random = np.random.default_rng(6)
    x, weights, exposures = random.normal(size=300), *random.uniform(0.5, 2, (2, 300))
    claims = random.poisson(exposures * np.exp(0.6 * x)).astype(float)
    linear = of_numbers(claims, x, weights, ["calibration-slope"])["calibration-slope"]
    assert linear.value == pytest.approx(np.polyfit(x, claims, 1, w=np.sqrt(weights))[0])
    rate = of_numbers(claims, np.exp(x), weights, ["calibration-slope"], exposures, rates=True)["calibration-slope"]
    fit = PoissonRegressor(alpha=0, tol=1e-10).fit(x[:, None], claims / exposures, sample_weight=weights * exposures)
    assert rate.value == pytest.approx(fit.coef_.item())


def test_there_is_no_slope_for_a_constant_or_a_perfect_score_and_no_precision_of_nothing():
    risk = np.linspace(0.01, 0.4, 50)
    assert of_classes(risk > 0.2, risk, ["calibration-slope", "precision"]) == {}
    assert of_classes(risk > 0.2, np.full(50, 0.3), ["calibration-slope"]) == {}
