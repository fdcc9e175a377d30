"""How often a gap or a shift is a finding, from the statistics alone."""

import numpy as np
import pandas as pd
import pytest

from reportgen.analyses.gaps import PredictedRows, compare_groups, measure_groups, measure_stability
from reportgen.review.gaps import prediction_has_moved, significance_level, standing_out
from reportgen.schema.gaps import DisparityResult, DriftResult, FeatureStability, best_group
from reportgen.schema.results import Results

ABOUT = {"model": "m", "models": ["m"], "output": None}


def scored(responses, cutoff, weights=None):
    return PredictedRows(responses, responses, None if cutoff is None else responses >= cutoff, weights, 1e-16)


def disparity(rows, sizes, against="a"):
    members = dict(zip("abcdefghijkl", np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]), strict=False))
    groups = measure_groups(rows, {}, members)
    against = against or best_group(groups)
    groups = compare_groups(groups, rows, members, against, 0)
    return DisparityResult(**ABOUT, by="g", by_label="g", bins=3, against=against, largest="a", groups=groups)


def drift(rows, features):
    halves = np.array_split(np.arange(len(rows.responses)), 2)
    earlier, later = map(rows.at, halves)

    def psi(values):
        return measure_stability(
            *(pd.Series(values[half]) for half in halves), "numeric", (earlier.weights, later.weights)
        )[None]

    tests = later.against(earlier)
    return DriftResult(
        **ABOUT,
        from_="old",
        to="new",
        earlier=earlier.outcomes(),
        later=later.outcomes(),
        gap=tests.gap.value,
        tests=tests,
        prediction_psi=psi(rows.responses),
        psi=[FeatureStability(feature="x", **dict(psi(values))) for values in features],
    )


@pytest.mark.parametrize(("cutoff", "skew"), [(2, 0), (None, 1)])
@pytest.mark.slow
def test_with_no_real_gap_or_shift_at_most_one_report_in_twenty_has_a_finding(cutoff, skew):
    random, sizes, alarms = np.random.default_rng(0), [200, 60, 40, 30], []
    for _ in range(200):
        count = sum(sizes)
        rows = scored(random.lognormal(size=count), cutoff, random.lognormal(0, skew, count) if skew else None)
        groups, shift = disparity(rows, sizes), drift(rows, random.normal(size=(2, count)))
        level = significance_level(Results.model_construct(comparisons=[groups, shift]))
        moved = prediction_has_moved(shift, level) or any(psi.has_moved(level) for psi in shift.psi)
        alarms.append(moved or bool(standing_out(groups, level)))
    assert np.mean(alarms) <= 0.05


@pytest.mark.slow
def test_comparing_with_the_best_of_many_equal_groups_is_seldom_a_finding():
    random, alarms = np.random.default_rng(0), []
    for _ in range(120):
        groups = disparity(scored(random.random(12_000), 0.6), [1_000] * 12, against=None)
        alarms.append(bool(standing_out(groups, significance_level(Results.model_construct(comparisons=[groups])))))
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize(
    ("rows", "rates", "is_finding"),
    [
        (200, (0.09, 0.35), True),
        (200, (0.35, 0.09), True),
        (30, (0.2, 0.3), False),  # large, but not clear
        (100_000, (0.30, 0.32), False),  # clear, but not large
        (100_000, (0.01, 0.03), True),
    ],
)
def test_a_finding_needs_both_significance_and_size(rows, rates, is_finding):
    responses = np.concatenate([np.arange(rows) < rate * rows for rate in rates]).astype(float)
    assert bool(standing_out(disparity(scored(responses, 0.5), [rows, rows]), 0.05)) == is_finding


@pytest.mark.parametrize(("factor", "is_finding"), [(1.05, False), (1.15, True)])
def test_a_factor_is_large_however_widely_the_predictions_spread(factor, is_finding):
    logs = np.linspace(-3, 3, 50_000)
    logs = np.concatenate([logs, logs + np.log(factor)])
    rows = PredictedRows(np.exp(logs), logs, None, None, 1e-16, in_logs=True)
    assert bool(standing_out(disparity(rows, [50_000, 50_000]), 0.05)) == is_finding
