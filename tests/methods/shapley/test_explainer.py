"""Every row of a table, against calling the model on every coalition."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from methods.shapley.cases import COMPLETE, DATA, GAPS, POSITIVE, SCORE, THREE, TWO, found, singles
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import build
from xgboost import XGBClassifier

from reportgen.core.errors import ModelError
from reportgen.methods.shapley import exact, patterns, sums
from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.methods.shapley.game import MarginalGame, RowContrast
from reportgen.methods.shapley.shortcuts import ModelWithShortcut

BOOSTING = {"n_estimators": 8, "min_child_samples": 5, "verbose": -1, "n_jobs": 1}
WEIGHTS = np.random.default_rng(0).integers(0, 4, size=len(DATA)).astype(float)


def encoded(estimator, sparse_threshold=0):
    steps = (OneHotEncoder(handle_unknown="ignore"), ["home", "job"]), (SimpleImputer(), list(GAPS))
    return make_pipeline(make_column_transformer(*steps, sparse_threshold=sparse_threshold), estimator)


def subject_of(estimator, frame):
    model, rows, shortcut, note = found(estimator, frame)
    assert note is None
    return ModelWithShortcut(model, shortcut), rows


def explainer_for(subject, reference, players, scale="prediction", budget=250_000):
    settings = Settings("auto", budget, scale, 0)
    return Explainer(subject, reference, players, settings).for_table(reference.background, 1_000)


def by_every_coalition(model, rows, reference, players, scale, weights=None):
    """Rows × players × outputs."""
    games = (
        MarginalGame(RowContrast.of(rows[row : row + 1], reference, players), model.predict, scale)
        for row in range(len(rows))
    )
    return np.array([np.average(exact.solve(game), axis=0, weights=weights) for game in games])


SUMS = {
    "categories and missing values": (LGBMRegressor(**BOOSTING, min_data_per_group=5), DATA, SCORE, "prediction"),
    "log-odds": (LGBMClassifier(**BOOSTING), DATA, TWO, "log-odds"),
    "float32 log-odds": (XGBClassifier(n_estimators=5, n_jobs=1), GAPS, TWO, "log-odds"),
    "log link": (HistGradientBoostingRegressor(loss="poisson", max_iter=5), GAPS, POSITIVE, "log"),
    "deep classes in a pipeline": (encoded(RandomForestClassifier(3, random_state=0)), DATA, THREE, "prediction"),
    "deep regression": (RandomForestRegressor(2, random_state=0), COMPLETE, SCORE, "prediction"),
    "no split": (LGBMRegressor(**BOOSTING), COMPLETE, np.ones(len(DATA)), "prediction"),
    "logistic": (encoded(LogisticRegression()), DATA, TWO, "log-odds"),
    "sparse Poisson": (encoded(PoissonRegressor(), sparse_threshold=1), DATA, POSITIVE, "log"),
}


@pytest.mark.parametrize("name", SUMS)
def test_sums_equal_every_coalition(name):
    estimator, frame, target, scale = SUMS[name]
    subject, rows = subject_of(estimator.fit(frame, target), frame)
    first, second, *others = rows
    grouped = {"pair": (first, second)} | singles(others)
    for players, weights in ((singles(rows), None), (grouped, WEIGHTS[:40])):
        explainer = explainer_for(subject, TableReference.of(rows[:40], weights), players, scale)
        assert explainer.route.kind == "sums" and explainer.route.exact
        expected = by_every_coalition(subject.model, rows[38:41], rows[:40], players, scale, weights)
        tolerance = 1e-5 if subject.model.precision > 1e-10 else 1e-10
        for position, output in enumerate(subject.model.outputs):
            table = explainer.explain_table(rows[38:41], output)
            np.testing.assert_allclose(table.values, expected[:, :, position], rtol=0, atol=tolerance)
            np.testing.assert_allclose(table.predictions - table.baselines, table.values.sum(axis=1), atol=tolerance)
            assert not table.half_widths.any()


def test_a_linear_model_gives_slope_times_distance_from_the_weighted_mean():
    estimator = LinearRegression().fit(COMPLETE, SCORE)
    subject, rows = subject_of(estimator, COMPLETE)
    table = explainer_for(subject, TableReference.of(rows, WEIGHTS), singles(rows)).explain_table(rows, "prediction")
    np.testing.assert_allclose(table.values, estimator.coef_ * (rows - np.average(rows, 0, WEIGHTS)), atol=1e-12)


@pytest.mark.parametrize("estimator", [LGBMRegressor(**BOOSTING), LinearRegression()])
def test_parts_and_blocks_change_nothing(estimator, monkeypatch):
    subject, rows = subject_of(estimator.fit(COMPLETE, SCORE), COMPLETE)
    reference, players = TableReference.of(rows, WEIGHTS), singles(rows)
    at_once = explainer_for(subject, reference, players).explain_table(rows, "prediction").values
    monkeypatch.setattr(sums, "_BLOCK_ROWS", 50)
    monkeypatch.setattr(sums, "TABLE_PART_ROWS", 90)
    monkeypatch.setattr(patterns, "_MAX_WRITTEN", 500)

    def elsewhere(steps):
        assert len(steps) == 3
        return [cloudpickle.loads(cloudpickle.dumps(step))() for step in steps]

    # Each has a reference of its own, since that keeps the summary.
    explainer, sent = (explainer_for(subject, TableReference.of(rows, WEIGHTS), players) for _ in range(2))
    in_parts = cloudpickle.loads(cloudpickle.dumps(sent.prepared(elsewhere)))
    assert in_parts.reference.whole.empty
    values = in_parts.explain_table(rows, "prediction").values
    assert np.array_equal(values, explainer.explain_table(rows, "prediction").values)
    assert np.array_equal(values[7:8], in_parts.explain_table(rows[7:8], "prediction").values)
    np.testing.assert_allclose(values, at_once, rtol=0, atol=1e-12)


def test_too_many_patterns_leave_it_to_the_walk(monkeypatch):
    subject, rows = subject_of(RandomForestRegressor(3, random_state=0).fit(COMPLETE, SCORE), COMPLETE)
    by_patterns = explainer_for(subject, TableReference.of(rows), singles(rows)).explain_table(rows[:4], "prediction")
    monkeypatch.setattr(patterns, "_MAX_PATTERNS", 100)
    explainer = explainer_for(subject, TableReference.of(rows), singles(rows))
    assert (explainer.route.description, explainer.route.exact) == ("exact, tree walk", True)
    np.testing.assert_allclose(explainer.explain_table(rows[:4], "prediction").values, by_patterns.values, atol=1e-12)


def test_equal_contributions_are_tied_and_constant_columns_get_zero():
    frame = pd.DataFrame({"a": [0.0, 1, 0, 1], "b": [0.0, 0, 1, 1], "c": 0.1, "d": [1.0, 2, 4, 9]})
    subject, rows = subject_of(LinearRegression().fit(frame, frame.a + frame.b + frame.d), frame)
    table = explainer_for(subject, TableReference.of(rows), singles(rows)).explain_table(rows, "prediction")
    assert [(row, *sorted(pair)) for row, *pair in table.ties] == [(row, 0, 1) for row in range(4)]
    assert not table.values[:, 2].any()


def test_log_odds_beyond_the_bound_are_the_margin():
    estimator = LogisticRegression().fit(COMPLETE, TWO)
    subject, rows = subject_of(estimator, COMPLETE)
    extreme = rows[:2].assign(income=[500.0, -500.0])
    table = explainer_for(subject, TableReference.of(rows), singles(rows), "log-odds").explain_table(extreme, "0")
    np.testing.assert_allclose(table.predictions, -estimator.decision_function(extreme))
    assert (np.abs(table.predictions) > 21).all()


def test_a_shortcut_that_differs_from_the_model_is_refused():
    estimator = LGBMRegressor(**BOOSTING).fit(COMPLETE, SCORE)
    subject, rows = subject_of(estimator, COMPLETE)
    subject.shortcut.margins.trees.sums[0].leaves[:] *= 1.001
    with pytest.raises(ModelError, match="differs from the model's own"):
        explainer_for(subject, TableReference.of(rows), singles(rows)).explain_table(rows, "prediction")


def test_probabilities_point_to_log_odds_and_do_not_depend_on_other_rows():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 25))).add_prefix("x")
    subject, rows = subject_of(LogisticRegression().fit(frame, frame.sum(axis=1) > 0), frame)
    explainer = explainer_for(subject, TableReference.of(rows), singles(rows), budget=6_000)
    assert explainer.is_quicker_on_log_odds() and not explainer.route.exact
    together, alone = (explainer.explain_table(part, subject.model.outputs[1]) for part in (rows[:3], rows[2:3]))
    assert np.array_equal(together.values[2:], alone.values)
    assert together.half_widths.all()


@pytest.mark.parametrize(("background", "rows_used"), [("auto", 300), (20, 20)])
def test_a_report_takes_the_whole_reference_unless_told_otherwise(background, rows_used):
    estimator = LGBMRegressor(**BOOSTING).fit(COMPLETE, SCORE)
    results = build(COMPLETE, estimator, shapley={"budget": 400, "background": background}).to_dict()
    (explanation,), listed = results["explanations"], results["references"]["default"]["background"]
    assert (len(listed), explanation["exact"]) == (rows_used, background == "auto")
    subject, rows = subject_of(estimator, COMPLETE)
    expected = by_every_coalition(subject.model, rows[:1], rows.iloc[listed], singles(rows), "prediction")
    assert [part["value"] for part in explanation["contributions"]] == pytest.approx(expected[0, :, 0])


def test_each_model_takes_as_much_of_the_reference_as_it_can_afford():
    linear = LinearRegression().fit(COMPLETE, SCORE)
    models = {"linear": linear, "function": lambda rows: linear.predict(rows)}
    report = build(COMPLETE, models, instances=[{"row": 0}, {"row": 5}], shapley={"budget": 400})
    reference = report.references["default"]
    assert (reference.whole_for, len(reference.background)) == (["linear"], 30)
    for explanation, row in zip(report.explanations, (0, 5, 0, 5), strict=True):
        rows = COMPLETE if explanation.model == "linear" else COMPLETE.iloc[reference.background]
        expected = linear.coef_ * (COMPLETE.iloc[row] - rows.mean())
        assert [part.value for part in explanation.contributions] == pytest.approx(expected.tolist())
    page = report.to_html()
    assert "mean of 300 reference rows" in page
    assert "all were used for <bdi>linear</bdi>" in page
