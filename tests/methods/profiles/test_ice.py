"""What the profiles of many rows say together."""

import numpy as np
import pandas as pd
import pytest
from methods.profiles.cases import normal
from methods.shapley.games import model_of
from scipy import stats

from reportgen.methods import profiles as ice
from reportgen.stats.sampling import RowSample


def test_shapes_tell_additive_from_interacting_and_idle_features():
    rows = normal(40, "abcd").assign(c=[1.0, 3.0] * 20)
    grids = dict.fromkeys("abd", pd.Series([-1.0, 1.0]))
    result = ice.profile_shapes(
        model_of(lambda x: 3 * x[:, 0] + x[:, 1] * x[:, 2], "abcd"), RowSample(rows, len(rows)), grids, "prediction"
    )
    assert [shape.size for shape in result] == pytest.approx([3, np.sqrt(5), 0])
    assert [shape.unshared for shape in result] == pytest.approx([0, 1 / 5, 0])


def test_a_sampled_mean_curve_has_students_interval():
    rows, model = normal(30, "ab"), model_of(lambda x: x[:, 0] * x[:, 1], "ab")
    result = ice.ice_curves(model, [RowSample(rows, 120)], {"a": pd.Series([2.0])}, 1, "prediction", "prediction")["a"]
    assert result[0].mean == pytest.approx([2 * rows["b"].mean()])
    assert result[0].half_width == pytest.approx([stats.t.ppf(0.975, 29) * stats.sem(2 * rows["b"]) * np.sqrt(0.75)])
