"""The local linear model."""

import numpy as np
import pytest
from methods.profiles.cases import kinds_of, normal
from methods.shapley.games import model_of

from reportgen.methods import surrogate
from reportgen.methods.surrogate import forward_selection


def fitted_surrogate(frame, function, size):
    return surrogate.fit(
        model_of(function, frame), frame[:1], frame, kinds_of(frame), size, "prediction", "prediction", 0, None, {}
    )


@pytest.mark.parametrize("factor", [1, 1e10, 1e-9])
def test_the_surrogate_of_a_linear_model_is_that_model(factor):
    frame = (normal(200, "abc") * [1, 100, 1]).assign(own=[True, False, False, False] * 50)
    slopes = factor * np.array([2, -0.05, 0, 3])
    result = fitted_surrogate(frame, lambda x: factor + x.astype(float) @ slopes, 4)
    effects = slopes * (frame.astype(float).iloc[0] - frame.mean())
    terms = sorted(result.terms, key=lambda term: term.feature)
    assert [term.feature for term in terms] == ["a", "b", "own"]
    assert [term.slope / factor for term in terms] == pytest.approx([2, -0.05, 3])
    assert [term.effect / factor for term in terms] == pytest.approx((effects / factor).drop("c").tolist())
    assert result.fidelity == pytest.approx(1)
    assert result.prediction / factor == pytest.approx(1 + frame.astype(float).iloc[0] @ slopes / factor)


def test_a_short_surrogate_keeps_the_largest_term_and_admits_the_rest():
    frame = normal(2_000, "ab")
    frame.loc[0] = 0
    result = fitted_surrogate(frame, lambda x: x @ [1, 2], 1)
    assert [term.feature for term in result.terms] == ["b"]
    assert result.fidelity == pytest.approx(4 / 5, abs=0.05)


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
