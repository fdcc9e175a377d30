"""Measures of association, against SciPy."""

import numpy as np
import pandas as pd
import pytest
from methods.profiles.cases import every_type, kinds_of, normal
from scipy import stats

from reportgen.methods import association


def strength(first, second):
    frame = pd.DataFrame({"a": first, "b": second})
    matrix = association.strengths(frame, kinds_of(frame))
    assert matrix[0][1] == matrix[1][0]
    return matrix[0][1]


@pytest.mark.parametrize("missing", [0, 0.6])
def test_two_numbers_have_spearmans_correlation(missing):
    frame = normal(2_000, "abc")
    first, second = np.exp(frame["a"]), (frame["b"] - 2 * frame["a"]).round().mask(stats.norm.cdf(frame["c"]) < missing)
    expected = abs(stats.spearmanr(first, second, nan_policy="omit").statistic)
    assert strength(first, second) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("levels", [2, 5, 30])
def test_two_categories_have_cramers_v(levels):
    random = np.random.default_rng(0)
    first = random.integers(levels, size=20_000)
    second = np.where(random.random(20_000) < 0.7, first, random.integers(levels + 1, size=20_000))
    expected = stats.contingency.association(pd.crosstab(first, second), correction=False)
    assert strength(first.astype(str), second.astype(str)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("levels", "missing"), [(3, 0), (30, 0), (3, 0.5)])
def test_a_number_and_a_category_have_the_kruskal_wallis_effect_size(levels, missing):
    random = np.random.default_rng(0)
    codes = random.integers(levels, size=5_000)
    values = pd.Series(codes % 3 + random.normal(size=5_000)).mask(random.random(5_000) < missing)
    statistic = stats.kruskal(*(group.dropna() for _, group in values.groupby(codes))).statistic
    expected = np.sqrt((statistic - levels + 1) / (values.count() - levels))
    assert strength(codes.astype(str), values) == pytest.approx(expected, abs=1e-6)


def test_unrelated_constant_empty_and_unique_columns_are_not_associated():
    frame = every_type(400).drop(columns=["moment", "zoned day", "zoned moment"])
    frame = frame.assign(constant=1.5, level="one", empty=np.nan, name=np.arange(400).astype(str))
    assert np.max(association.strengths(frame, kinds_of(frame))) < 0.2


@pytest.mark.parametrize("rows", [60, 400, 2_000])
@pytest.mark.parametrize("repeated", [1, 3, 10])
def test_free_text_is_not_judged(rows, repeated):
    frame = normal(rows, "abc").assign(level=np.resize(["x", "y", "z"], rows), note=np.arange(rows).astype(str))
    frame = pd.concat([frame, frame[:repeated]], ignore_index=True)
    assert association.strengths(frame, kinds_of(frame))[-1].tolist() == [0] * 5


def test_text_in_some_rows_counts_only_as_filled_or_not():
    notes = pd.Series([f"note {row}" if row % 3 == 0 else None for row in range(300)])
    assert strength(notes, notes.isna()) == 1
    assert strength(notes, np.isin(range(300), [0, 3])) < 0.15
