import datetime
import decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from reportgen.data.load import Wanted, load_alike
from reportgen.data.table import column_like, stack
from reportgen.errors import InputError
from reportgen.spec import schema


def typed_frame():
    return pd.DataFrame(
        {
            "rate": np.array([0.1, 0.2, np.nan], dtype="float32"),
            "count": pd.array([1, None, 3], dtype="Int64"),
            "flag": [True, False, True],
            "size": pd.Categorical(["low", "high", "low"], ["low", "mid", "high"], ordered=True),
            "word": ["NA", " x", "03/04/2026"],
            "day": pd.to_datetime(["2026-03-04", None, "2026-03-06"]).as_unit("us"),
        }
    )


@pytest.fixture
def workbook(tmp_path):
    def workbook(**pages):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in pages.items():
            page = book.create_sheet(title)
            for row in rows:
                page.append(row)
        book.save(tmp_path / "loans.xlsx")
        return tmp_path / "loans.xlsx"

    return workbook


@pytest.mark.parametrize("parquet", [False, True])
def test_dtypes_survive(load, tmp_path, parquet):
    frame = typed_frame().set_axis([7, 7, 2])
    frame.to_parquet(tmp_path / "loans.parquet")
    table = load(tmp_path / "loans.parquet" if parquet else frame)
    pd.testing.assert_frame_equal(table.frame, typed_frame())
    assert list(table.kinds.values()) == ["numeric", "whole", "boolean", "categorical", "categorical", "date"]
    assert table.levels["size"] == ("low", "mid", "high")


def test_a_frame_is_left_alone(load):
    frame = pd.DataFrame({0: [1.0, -999.0], "Home ": ["b", "a"]}, index=pd.Index([7, 8], name="key"))
    before = frame.copy()
    table = load(frame, {"home": {"levels": ["b", "a"]}}, id="key", missing=["-999"])
    assert list(table.frame) == ["key", "0", "home"]
    assert (table.frame["key"].tolist(), table.frame["0"].isna().tolist()) == (["7", "8"], [False, True])
    table.frame.loc[0, "0"] = 5.0
    pd.testing.assert_frame_equal(frame, before)


def test_python_objects_get_a_type(load):
    frame = pd.DataFrame(
        {"a": [decimal.Decimal("1.5"), None], "b": [datetime.date(2026, 3, 4), None], "c": [True, None]}
    )
    table = load(frame)
    assert table.frame.iloc[0].tolist() == [1.5, pd.Timestamp("2026-03-04"), True]
    assert list(table.kinds.values()) == ["numeric", "date", "boolean"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [([1, 2, "many"], "row 2.*'many'"), ([1, np.inf, 2], "row 1.*infinite"), ([[1], [2]], "not a single value")],
)
def test_a_dirty_frame_is_refused_only_where_it_is_used(load, cells, message):
    frame = pd.DataFrame({"a": cells, "b": 1})
    with pytest.raises(InputError, match=message):
        load(frame)
    assert load(frame, wanted=Wanted(["b"], everything=False)).kinds["b"] == "whole"


def test_numbers_stored_as_text_are_noted(load):
    frame = pd.DataFrame({"a": ["1", "2", "?"]})
    assert "features.a.type" in load(frame).notes[0]
    assert load(frame, {"a": {"type": "numeric"}}, missing=["?"]).frame["a"].sum() == 3


def test_a_workbook_with_a_title_and_totals(load, workbook):
    rows = [
        ["Loans"],
        [],
        [None, "id", "rate", "day", "flag"],
        [None, 7, 1.234, datetime.datetime(2026, 3, 4), True],
        [None, "007", "2.5", datetime.datetime(2026, 3, 5), False],
        [None, "Total", 3.734],
    ]
    assert load(workbook(loans=rows), id="id").frame.to_dict("list") == {
        "id": ["7", "007"],
        "rate": [1.234, 2.5],
        "day": [pd.Timestamp("2026-03-04"), pd.Timestamp("2026-03-05")],
        "flag": [True, False],
    }


def test_the_sheet_must_be_clear(load, workbook):
    path = workbook(notes=[["Read me"]], old=[["a", "b"], [1, 2]], new=[["a", "c"], [3, 4]])
    assert load(path, target="c").frame["a"].tolist() == [3]
    assert load(path, sheet="Old").frame["a"].tolist() == [1]
    with pytest.raises(InputError, match=r"old, new.*data\.sheet"):
        load(path, target="a")
    with pytest.raises(InputError, match="Did you mean 'new'"):
        load(path, sheet="neww")


@pytest.mark.parametrize(
    ("cell", "message"), [("=A2*2", "never computed"), ("#DIV/0!", "not a number"), ("1,5", "decimal mark")]
)
def test_doubtful_workbook_cells(load, workbook, cell, message):
    with pytest.raises(InputError, match=f"row 4.*{message}"):
        load(workbook(loans=[["a", "b"], [1.234, 1], [2.345, 1], [cell, 1]]))


def test_json_lines(load, write):
    lines = '{"id": 9007199254740993, "x": 0.1}\n\n{"id": 2, "on": "2026-03-04", "x": null}\n'
    frame = load(write(lines, "loans.jsonl"), id="id").frame
    assert frame["id"].tolist() == ["9007199254740993", "2"]
    assert (frame["x"][0], frame["on"][1]) == (0.1, pd.Timestamp("2026-03-04"))
    assert frame.isna().sum().tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"x": 1}\n[1]\n', "line 2"),
        ("a.jsonl", '{"x": 1, "x": 2}\n', "repeats the key 'x'"),
        ("a.parquet", "x,y\n", "a.parquet cannot be read"),
        ("a.xlsx", "x,y\n", "a.xlsx cannot be read"),
        ("a.csv.gz", "x,y\n", "a.csv.gz cannot be read"),
        ("a.xls", "x,y\n", "Save it as"),
    ],
)
def test_damaged_files(load, write, name, content, message):
    with pytest.raises(InputError, match=message):
        load(write(content, name))


def test_another_file_gets_the_types_of_the_first(load, write):
    like = load(typed_frame().assign(code=["1", "x", "y"], status="good"), target="status")
    path = write("DAY;Size;rate;count;flag;word;code;extra\n2026-03-04;LOW;0,1;1;yes;NA;1;?\n;huge;;;no;new;2;?\n")
    table = load_alike(path, like, schema.Data(separator=",", decimal="."), {}, list(typed_frame()))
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
        load_alike(write(content), load(typed_frame()), schema.Data(decimal="."), {}, ["count", "flag"])


@pytest.mark.parametrize(
    ("dtype", "values", "widened"),
    [
        ("int8", [1], "int8"),
        ("float64", ["new"], "object"),
        ("int8", [300], "int64"),
        ("int64", [1.5], "float64"),
        ("int64", [None], "float64"),
        ("Int64", [None], "Int64"),
    ],
)
def test_a_column_widens_only_where_it_must(dtype, values, widened):
    pd.testing.assert_series_equal(column_like(pd.Series([1], dtype=dtype), values), pd.Series(values, dtype=widened))


def test_stacked_categories_keep_their_codes():
    parts = [
        pd.DataFrame({"a": pd.Categorical(cells, levels)})
        for cells, levels in ((["y"], ["y", "x"]), (["z"], ["y", "x", "z"]))
    ]
    assert stack(parts)["a"].cat.codes.tolist() == [0, 2]
