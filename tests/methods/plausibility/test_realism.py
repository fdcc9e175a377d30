"""How far whole rows lie from the data."""

import numpy as np
import pandas as pd
import pytest
from methods.profiles.cases import kinds_of, normal, sample_features

from reportgen.methods.plausibility import realism


def realisms(sample, instances, players=None):
    players = players or {name: (name,) for name in sample}
    space = realism.Space(sample, kinds_of(sample))
    usual, rows = realism.usual_distances(space), (instances.iloc[[row]] for row in range(len(instances)))
    partners = realism.Partners(space, sample)
    return [realism.realism_of(realism.own_distances(partners, row, players, 0), usual) for row in rows]


def test_about_one_ordinary_row_in_a_hundred_is_unusual():
    frame = sample_features("credit").sample(1_400, random_state=0)
    space = realism.Space(frame[:700], kinds_of(frame))
    usual, distances = realism.usual_distances(space), space.distances(space.scores(frame[700:]))
    result = [realism.realism_of(np.array([own, own]), usual) for own in distances]
    assert 0.002 <= np.mean([row.unusual for row in result]) <= 0.025
    assert np.mean([row.distance_rank for row in result]) == pytest.approx(0.5, abs=0.05)


def test_a_broken_correlation_is_unusual_and_a_group_keeps_mixed_rows_real():
    frame = normal(600, "abc").assign(b=lambda rows: rows["a"] + 0.1 * rows["b"])
    instances = pd.DataFrame({"a": [1, 1, 0], "b": [1, -1, 0], "c": [0, 0, 9]}, dtype=float)
    result = realisms(frame, instances)
    assert [row.unusual for row in result] == [False, True, True]
    assert result[0].far_mixed_rows > 0.1
    assert realisms(frame, instances, {"both": ("a", "b"), "c": ("c",)})[0].far_mixed_rows < 0.03


def test_realism_does_not_depend_on_whether_whole_numbers_are_held_as_floats():
    frame = (normal(300, "ab") * 50).assign(b=lambda rows: rows["a"] + 0.1 * rows["b"]).astype(int)
    batch = pd.concat([pd.DataFrame({"a": [np.nan], "b": [1]}), frame[:2]])
    assert realisms(frame, batch)[1:] == realisms(frame, frame[:2])
