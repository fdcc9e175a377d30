import numpy as np
import pandas as pd
import pytest
from data.cases import CLEAN, typed_frame

from reportgen.core.errors import InputError
from reportgen.data.load import Wanted, load_alike
from reportgen.schema import spec as schema


def test_ids_are_text(load):
    assert load("id,x\n007,1\n7,2\nNA,3\n", id="id").frame["id"].tolist() == ["007", "7", "NA"]


def test_unknown_columns_come_at_once(load):
    with pytest.raises(InputError, match="Did you mean 'income'") as caught:
        load(CLEAN, {"agee": {}}, id="nme", target="incme", features=["age", "onwer"])
    keys = [problem.key for problem in caught.value.problems]
    assert keys == [("data", "id"), ("data", "target"), ("data", "features", 1), ("features", "agee")]


def test_only_used_columns_need_a_clear_type(load):
    text = "loan amount,when,x,x\n1,03/04/2026,1,2\n2,04/04/2026,1,2\n"
    table = load(text, wanted=Wanted(["loan_amount"], everything=False))
    assert table.frame.to_dict("list") == {"loan amount": [1, 2], "when": ["03/04/2026", "04/04/2026"]}
    with pytest.raises(InputError, match="'many'"):
        load(text + "many,,,\n", wanted=Wanted(["loan_amount"], everything=False))


def test_the_first_spelling_wins(load):
    table = load("LOAN  amount,b\n1,2\n", wanted=Wanted(["Loan amount", "loan amount"]))
    assert list(table.frame) == ["Loan amount", "b"]


def test_a_frame_is_left_alone(load):
    frame = pd.DataFrame({0: [1.0, -999.0], "Home ": ["b", "a"]}, index=pd.Index([7, 8], name="key"))
    before = frame.copy()
    table = load(frame, {"home": {"levels": ["b", "a"]}}, id="key", missing=["-999"])
    assert list(table.frame) == ["key", "0", "home"]
    assert (table.frame["key"].tolist(), table.frame["0"].isna().tolist()) == (["7", "8"], [False, True])
    table.frame.loc[0, "0"] = 5.0
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("cells", "message"),
    [([1, 2, "many"], "row 2.*'many'"), ([1, np.inf, 2], "row 1.*infinite"), ([[1], [2]], "not a single value")],
)
def test_a_dirty_frame_is_refused_only_where_it_is_used(load, cells, message):
    frame = pd.DataFrame({"a": cells, "b": 1})
    with pytest.raises(InputError, match=message):
        load(frame)
    assert load(frame, wanted=Wanted(["b"], everything=False)).kinds["b"] == "whole"


def test_another_file_gets_the_types_of_the_first(load, write):
    like = load(typed_frame().assign(code=["1", "x", "y"], status="good"), target="status")
    path = write("DAY;Size;rate;count;flag;word;code;extra\n2026-03-04;LOW;0,1;1;yes;NA;1;?\n;huge;;;no;new;2;?\n")
    table = load_alike(path, like, schema.DataSpec(separator=",", decimal="."), {}, list(typed_frame()))
    expected = pd.DataFrame(
        {
            "rate": np.array([0.1, np.nan], dtype="float32"),
            "count": pd.array([1, None], dtype="Int64"),
            "flag": [True, False],
            "size": pd.Categorical(["low", "huge"], ["low", "mid", "high", "huge"], ordered=True),
            "word": ["NA", "new"],
            "day": pd.to_datetime(["2026-03-04", None]).as_unit("us"),
            "code": ["1", "2"],
        }
    )
    pd.testing.assert_frame_equal(table.frame, expected)
    assert (table.levels["code"], table.target) == (("1", "x", "y", "2"), None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cuont,flag\n1,no\n", "no column 'count'.*'cuont'"),
        ("count,flag\nmany,no\n", "line 2.*'many'"),
        ("count,flag\n1,maybe\n", "line 2.*'maybe'"),
        ("count;flag\n1,234;no\n", "line 2.*'1,234'"),
    ],
)
def test_faults_in_another_file(load, write, content, message):
    with pytest.raises(InputError, match=message):
        load_alike(write(content), load(typed_frame()), schema.DataSpec(decimal="."), {}, ["count", "flag"])
