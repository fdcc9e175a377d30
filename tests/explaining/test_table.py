"""What the table holds, through the Python function."""

import warnings

import numpy as np
import pandas as pd
import pytest
import support
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import reportgen
from reportgen import explaining
from reportgen.methods.shapley import explainer

SLOPES = pd.Series({"a": 3, "b": -2, "c": 0.5})
CONTRIBUTIONS = ["contribution_a", "contribution_b", "contribution_c"]


def explain(data=None, model=support.linear, rows=None, keys=None, **spec):
    data = support.independent(20) if data is None else data
    spec = {"data": keys or {}, **spec}
    return reportgen.explain(spec, data=data, models={"m": model}, rows=rows)


def reasons_of(line):
    return line.filter(regex=r"^reason_\d").dropna().tolist()


def crossed(rows):
    return rows["a"] * rows["b"] * rows["c"] / 100 + np.sin(rows["a"] - rows["c"])


def test_a_linear_model_has_its_closed_form():
    data = support.independent(20)
    table = explain(data)
    assert table.columns.tolist() == ["row", "response", "prediction", "baseline", *CONTRIBUTIONS]
    assert table["row"].tolist() == list(range(20))
    np.testing.assert_allclose(table[CONTRIBUTIONS], (data - data.mean()) * SLOPES)
    np.testing.assert_allclose(table["response"], data @ SLOPES)
    np.testing.assert_allclose(table["baseline"], data.mean() @ SLOPES)


def test_weights_count_in_the_reference_and_a_row_of_weight_0_is_still_explained():
    data = support.independent(20)
    weights = np.arange(20) % 4
    table = explain(data.assign(w=weights), keys={"weight": "w"})
    np.testing.assert_allclose(table[CONTRIBUTIONS], (data - np.average(data, axis=0, weights=weights)) * SLOPES)


def test_other_rows_are_explained_against_the_specs_reference():
    data = support.independent(20)
    rows = pd.DataFrame({"C": [1.0, 2.0], "b": [3, 4], "a": [5.0, 6.0], "note": ["x", "y"]}, index=[7, 3])
    table = explain(data, rows=rows, shapley={"reference": {"where": "a > 5"}})
    expected = (np.array([[5, 3, 1], [6, 4, 2]]) - data[data["a"] > 5].mean().to_numpy()) * SLOPES.to_numpy()
    np.testing.assert_allclose(table[CONTRIBUTIONS], expected)
    assert table["row"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pd.DataFrame({"a": [1.0], "b": [2.0]}), "has no column 'c'"),
        (pd.DataFrame({"a": [], "b": [], "c": []}), "has no data rows"),
        (pd.DataFrame({"a": [1, np.nan], "b": [1, 1], "c": [1, 1]}), "row 1 of the given rows"),
        ([[1, 2, 3]], "must be a DataFrame"),
    ],
)
def test_unusable_rows_are_named(rows, message):
    with pytest.raises(reportgen.InputError, match=message):
        explain(rows=rows)


@pytest.mark.parametrize("adverse", ["above", "below"])
@pytest.mark.parametrize("shapley", [{}, {"method": "permutation", "budget": 200, "background": 6}])
def test_values_outcomes_reasons_and_ties_are_the_reports(adverse, shapley):
    data = support.independent(12)
    spec = {"decision": {"cutoff": 1.0, "adverse": adverse, "reasons": 2}, "shapley": shapley}
    table = explain(data, crossed, **spec)
    results = support.build(data, crossed, instances=[{"count": 12}], profiles={"features": []}, **spec).results
    assert ("error_a" in table) == bool(shapley)
    assert table["outcome"].nunique() == 2
    for (_, line), explanation in zip(table.iterrows(), results.explanations, strict=True):
        is_adverse = explanation.decision == results.decision.adverse_outcome
        assert line[CONTRIBUTIONS].tolist() == pytest.approx([part.value for part in explanation.contributions])
        assert line["outcome"] == explanation.decision
        assert reasons_of(line) == (explanation.reasons if is_adverse else [])
        assert line["reasons_tied"] == (is_adverse and bool(results.tied_reasons(explanation)))
        if shapley:
            assert line["error_b"] == pytest.approx(explanation.part("b").half_width)


def test_reasons_are_worded_and_equal_ones_are_tied():
    data = pd.DataFrame({"a": [0, 4, 4, 2], "b": [0, 4, 1, 2], "c": [0, 0, 3, 1], "d": [0, 0, 0, 0]})
    table = explain(
        data,
        lambda rows: rows.sum(axis=1),
        groups={"rest": ["c", "d"]},
        features={"a": {"label": "Age", "reason": "R01"}, "b": {"label": "Debt"}, "rest": {"reason": "R02"}},
        shapley={"reference": {"row": 0}},
        decision={"cutoff": 8, "above": "no", "below": "yes"},
    )
    assert table.columns.tolist()[:8] == ["row", "response", "outcome"] + [f"reason_{n}" for n in "1234"] + [
        "reasons_tied"
    ]
    assert table["outcome"].tolist() == ["yes", "no", "no", "yes"]
    assert [reasons_of(line) for _, line in table.iterrows()] == [[], ["R01", "Debt"], ["R01", "R02", "Debt"], []]
    assert table["reasons_tied"].tolist() == [False, True, False, False]
    assert table["contribution_rest"].tolist() == pytest.approx([0, 0, 3, 1])


def test_estimates_depend_neither_on_the_other_rows_nor_on_the_chunks(monkeypatch):
    data, shapley = support.independent(12), {"method": "permutation", "budget": 200, "background": 6}
    whole = explain(data, crossed, shapley=shapley).drop(columns="row")
    monkeypatch.setattr(explainer, "_CHUNK_CELLS", 6)
    some = explain(data, crossed, rows=data.iloc[[9, 2, 5]], shapley=shapley).drop(columns="row")
    pd.testing.assert_frame_equal(some, whole.iloc[[9, 2, 5]].reset_index(drop=True), check_exact=True)


def test_of_several_classes_each_row_explains_its_predicted_one_unless_one_is_named():
    data = support.independent(20)
    model = LogisticRegression().fit(data, data.idxmax(axis=1))
    probabilities = pd.DataFrame(model.predict_proba(data), columns=model.classes_)
    table = explain(data, model)
    assert table["class"].tolist() == model.predict(data).tolist()
    np.testing.assert_allclose(table["response"], probabilities.max(axis=1))
    np.testing.assert_allclose(table["baseline"], probabilities.mean()[table["class"]])
    np.testing.assert_allclose(table[CONTRIBUTIONS].sum(axis=1), table["prediction"] - table["baseline"])
    named = explain(data, model, output={"class": "b"})
    assert "class" not in named
    np.testing.assert_allclose(named["response"], probabilities["b"])


def test_on_log_odds_the_response_stays_a_probability():
    data = support.independent(30)
    model = GradientBoostingClassifier(n_estimators=5, random_state=0).fit(data, data["a"] > data["b"])
    table = explain(data, model, output={"scale": "log-odds"})
    margins = model.decision_function(data)
    np.testing.assert_allclose(table["response"], model.predict_proba(data)[:, 1])
    np.testing.assert_allclose(table["prediction"], margins)
    np.testing.assert_allclose(table[CONTRIBUTIONS].sum(axis=1), margins - margins.mean(), atol=1e-9)


def test_recorded_scores_must_match_in_the_data_and_in_other_rows():
    data = support.independent(20)
    right, wrong = data.assign(score=data @ SLOPES), data.assign(score=data @ SLOPES + 0.5)
    models = {"m": {"scores": "score", "features": ["a", "b", "c"]}}
    assert len(explain(right, rows=data.head(2), models=models)) == 2
    with pytest.raises(reportgen.InputError, match="does not give the scores recorded"):
        explain(wrong, models=models)
    with pytest.raises(reportgen.InputError, match=r"given rows.*'m' does not give"):
        explain(right, rows=wrong, models=models)


def test_a_model_that_looks_at_the_other_rows_is_refused():
    with pytest.raises(reportgen.InputError, match="changes with the other rows"):
        explain(model=lambda rows: rows["a"] - rows["a"].mean())


def test_a_model_that_does_not_repeat_itself_draws_a_warning():
    random = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="No number about it is exact"):
        explain(model=lambda rows: rows["a"] + random.normal(size=len(rows)))


def test_other_rows_get_their_derived_columns():
    data = support.independent(20)[["a", "b"]]
    keys = {"derived": {"total": "a + b"}, "models": {"m": {"features": ["a", "total"]}}}
    table = explain(data, lambda rows: rows["a"] + rows["total"], rows=data.head(3), **keys)
    np.testing.assert_allclose(table[CONTRIBUTIONS[:2]], ((data - data.mean()) * [2, 1]).head(3))
    assert "contribution_total" not in table


def test_on_the_log_scale_contributions_are_logarithms():
    data = support.independent(20)
    table = explain(data, lambda rows: np.exp(support.linear(rows) / 10), output={"scale": "log"})
    np.testing.assert_allclose(table[CONTRIBUTIONS], (data - data.mean()) * SLOPES / 10)
    np.testing.assert_allclose(table["response"], np.exp(table["prediction"]))


def test_slow_probabilities_point_to_log_odds(monkeypatch):
    data = support.independent(30)
    model = GradientBoostingClassifier(n_estimators=5, random_state=0).fit(data, data["a"] > data["b"])
    monkeypatch.setattr(explaining, "_SLOW_SECONDS", 0)
    with pytest.warns(UserWarning, match="With output.scale: log-odds"):
        explain(data, model, rows=data.head(2))
    with warnings.catch_warnings(action="error", category=UserWarning):
        explain(data, model, rows=data.head(2), output={"scale": "log-odds"})


def test_adverse_rows_without_a_reason_and_shared_wordings_are_warned_of():
    data = support.independent(20)
    blameless = (((data - data.mean()) * SLOPES) <= 0).all(axis=1).sum()
    with pytest.warns(UserWarning, match=r"reason") as raised:
        explain(data, decision={"cutoff": -100}, features={name: {"reason": "R1"} for name in "ab"})
    texts = " ".join(str(warning.message) for warning in raised)
    assert f"adverse for {blameless} row" in texts
    assert "Several features have the reason 'R1'" in texts
