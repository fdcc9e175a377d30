import numpy as np
from sklearn.linear_model import LinearRegression

from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.explain import ModelWithShortcut
from reportgen.methods.shapley.reference import TableReference
from reportgen.methods.shapley.table import choose_route, prepare
from tests.methods.shapley.shortcuts.cases import COMPLETE, SCORE, found, singles


def test_a_linear_model_gives_slope_times_distance_from_the_mean():
    estimator = LinearRegression().fit(COMPLETE, SCORE)
    model, rows, shortcut, _ = found(estimator, COMPLETE)
    subject, reference = ModelWithShortcut(model, shortcut), TableReference.of(rows)
    settings = Settings("auto", 10_000, "prediction", 0)
    route = choose_route(subject, 5, rows[:5], reference, singles(rows), settings)
    table = prepare(subject, route, reference, singles(rows), settings).explain(rows[:5], "prediction")
    assert route.exact
    np.testing.assert_allclose(table.values, estimator.coef_ * (rows[:5] - rows.mean()), atol=1e-12)
