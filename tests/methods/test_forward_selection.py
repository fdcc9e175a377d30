"""Greedy choice of columns, against refitting with each candidate in turn."""

import numpy as np

from reportgen.methods.forward_selection import forward_selection


def test_each_step_adds_the_column_that_a_refit_would():
    random = np.random.default_rng(0)
    columns = random.normal(size=(80, 8)) @ random.normal(size=(8, 8))
    target = columns @ random.normal(size=8) + random.normal(size=80)
    expected = []
    for _ in range(5):
        rest = [column for column in range(8) if column not in expected]
        errors = [np.linalg.lstsq(columns[:, [*expected, column]], target)[1][0] for column in rest]
        expected.append(rest[np.argmin(errors)])
    assert forward_selection(columns, target, 5) == expected


def test_copies_and_small_gains_are_left_out():
    # Orthogonal columns, whose gains are 36, 16 and 4, and a copy of the first.
    columns = np.array([[1.0, 1, 1, 1], [1, -1, -1, 1], [-1, 1, -1, -1], [-1, -1, 1, -1]])
    target = columns @ [3, 2, 1, 0]
    assert forward_selection(columns, target, 4) == [0, 1, 2]
    assert forward_selection(columns, target, 4, least_gain=5) == [0, 1]
    assert forward_selection(columns, target, 4, least_share=0.7) == []
