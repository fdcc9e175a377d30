import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from reportgen.core.errors import InputError, ModelError


def good(rows):
    return 1 / (1 + np.exp((100 - rows.income.to_numpy()) / 30))


@pytest.mark.parametrize(
    "function",
    [
        good,
        lambda rows: good(rows)[:, None],
        lambda rows: list(good(rows)),
        lambda rows: np.column_stack([1 - good(rows), good(rows)]),
        lambda rows: pd.DataFrame({"Good": good(rows), "Bad": 1 - good(rows)}),
        lambda rows: pd.Series(good(rows), rows.index).sort_values(),
    ],
)
@pytest.mark.parametrize("count", [1, 2, 50])
def test_every_shape_gives_one_result(function, count, loans, load):
    model, rows = load(function), loans[100 : 100 + count]
    assert sorted(model.outputs) == ["bad", "good"]
    assert_allclose(model.predict(rows)[:, model.outputs.index("good")], good(rows))


@pytest.mark.parametrize(
    ("keys", "outputs", "place"),
    [
        ({"classes": ["good", "bad"]}, ("good", "bad"), 1),
        ({"explain": "bad"}, ("bad", "good"), 0),
        ({"explain": "low", "target": "grade"}, ("not low", "low"), 1),
        ({"target": "loss"}, ("prediction",), 0),
        ({"target": None}, ("prediction",), 0),
    ],
)
def test_the_spec_says_what_one_number_means(keys, outputs, place, loans, load):
    model = load(good, **keys)
    assert model.outputs == outputs
    assert model.notes
    assert_allclose(model.predict(loans)[:, place], good(loans))


def test_a_probability_that_runs_against_the_target_is_noted(load):
    assert "Check that" in " ".join(load(good, explain="bad").notes)
    assert "Check that" not in " ".join(load(good, explain="good").notes)


def test_three_columns_need_three_classes(load):
    def thirds(rows):
        return np.full((len(rows), 3), 1 / 3)

    assert load(thirds, target="grade").outputs == ("high", "low", "mid")
    with pytest.raises(InputError, match="ambiguous"):
        load(thirds)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rows: rows[["income", "age"]].to_numpy(), "ambiguous"),
        (lambda rows: np.zeros(len(rows) + 1), "shape"),
        (lambda rows: rows.region, "instead of a number"),
        (lambda rows: None, "returned nothing"),
        (lambda rows: sys.exit(1), "SystemExit"),
        (lambda rows: rows.income - rows.income.mean(), "changes with the other rows"),
        (lambda rows: rows.region.astype("category").cat.codes, "changes with the other rows"),
    ],
)
def test_answers_that_are_not_predictions_are_refused(function, message, load):
    with pytest.raises(InputError, match=message):
        load(function)


def refuse(values):
    raise ValueError("too old")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (refuse, "raised ValueError: too old"),
        (lambda values: values * np.nan, "returned NaN"),
        (lambda values: values * np.inf, "returned infinity"),
        (lambda values: values + 1, "outside 0 to 1"),
        (lambda values: [], "shape"),
    ],
)
def test_a_failure_names_the_model_and_the_row(spoil, message, loans, load):
    def function(rows):
        old = (rows.age > 100).to_numpy()
        if old.any() and np.size(spoiled := spoil(good(rows))) == 0:
            return spoiled
        return np.where(old, spoiled, good(rows)) if old.any() else good(rows)

    model = load(function)
    loans.loc[171, ["income", "age"]] = [12.5, 150]
    with pytest.raises(ModelError, match=f"Model 'm' .*{message}.*income = 12.5, age = 150") as caught:
        model.predict(loans)
    assert caught.value.key == ("models", "m")


def test_a_model_gets_the_original_dtypes_and_its_edits_and_noise_go_nowhere(loans, load, capsys, recwarn):
    data = loans.assign(
        owner=loans.age > 40,
        region=pd.Categorical(loans.region, ["west", "north", "east"]),
        cards=pd.array([None, 1, 2] * 80, dtype="Int64"),
        opened=pd.date_range("2020", periods=240),
    )
    before, seen = data.copy(), []

    def spy(rows):
        seen.append(rows.dtypes.to_dict())
        print("scoring")
        warnings.warn("careful", stacklevel=1)
        rows["age"].array[:] = 0
        return rows.pop("income")

    assert_allclose(load(spy, data=data).predict(data)[:, 0], before.income)
    assert seen[-1] == before.drop(columns=["status", "grade", "loss"]).dtypes.to_dict()
    pd.testing.assert_frame_equal(data, before)
    assert (capsys.readouterr().out, len(recwarn)) == ("", 0)


def test_rows_that_a_model_cannot_take_matter_only_when_used(loans, load):
    loans.loc[0, "income"] = np.nan
    model = load(lambda rows: rows.income.astype(int), data=loans)
    with pytest.raises(ModelError, match="income = missing"):
        model.predict(loans)


@pytest.mark.parametrize("reference", ["rules.py:score", "rules:score"])
def test_each_opening_gets_the_neighbouring_code_as_it_is_then(reference, loans, load, tmp_path):
    (tmp_path / "rules.py").write_text("def score(rows):\n    import rates\n    return rates.RATE * rows.age")
    models = {}
    for rate in (2, 3):
        (tmp_path / "rates.py").write_text(f"RATE = {rate}")
        models[rate] = load(callable=reference)
    for rate, model in models.items():
        assert_allclose(model.predict(loans)[:, 0], rate * loans.age)
    assert not {"rules", "rates"} & set(sys.modules)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("rules.py:scor", "Did you mean 'score'"),
        ("rule.py:score", "Did you mean 'rules.py'"),
        ("rules.py", "file.py:name"),
        ("rules.py:LIMIT", "not a function"),
        ("absent:score", "No module named 'absent'"),
    ],
)
def test_a_wrong_reference_is_explained(reference, message, load, tmp_path):
    (tmp_path / "rules.py").write_text("LIMIT = 1\ndef score(rows): return rows.age")
    with pytest.raises(InputError, match=message) as caught:
        load(callable=reference)
    assert caught.value.key == ("models", "m", "callable")
