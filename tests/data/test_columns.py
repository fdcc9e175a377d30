import datetime
import decimal
import io

import pandas as pd
import pytest
from data.cases import day

from reportgen.core.errors import InputError


def test_gaps_and_odd_columns_get_the_dtypes_of_pandas(load):
    text = "n,flag,word,none,same,big,hex\n1,True,yes,,5,9007199254740993,0x1F\n"
    text += ",,,,5,+1,0x20\n3,False,no,,5,2,0x2\n"
    table = load(text)
    pd.testing.assert_frame_equal(table.frame, pd.read_csv(io.StringIO(text)))
    assert list(table.kinds.values())[:5] == ["whole", "boolean", "categorical", "numeric", "whole"]
    assert table.levels["word"] == ("no", "yes")


def test_spaces_around_levels_are_removed_and_noted(load):
    table = load("a,b\n1, Male\n2,Male \n")
    assert table.levels["b"] == ("Male",)
    assert "spaces" in table.notes[0]
    assert load("a,b\n1, Male\n", {"b": {"levels": [" Male"]}}).frame["b"][0] == " Male"
    assert load('a, b\n1, "x, y"\n').frame["b"][0] == "x, y"


def test_a_word_that_may_be_a_level_is_noted_when_read_as_missing(load):
    assert "data.missing" in load("a,b\nNone,1\nSome,2\n").notes[0]
    assert load("a,b\nNone,1\nSome,2\n", {"a": {"levels": ["None", "Some"]}}).frame["a"][0] == "None"


@pytest.mark.parametrize(
    ("cells", "feature", "values", "levels"),
    [
        ("west west", {"levels": ["east", "west", "north"]}, ["west", "west"], ("east", "west", "north")),
        ("NO SE", {"levels": ["SE", "NO"]}, ["NO", "SE"], ("SE", "NO")),
        ("rent Rent", {"levels": ["rent"]}, ["rent", "rent"], ("rent",)),
        ("rent Rent", {"levels": ["rent", "Rent"]}, ["rent", "Rent"], ("rent", "Rent")),
        ("Y N", {"levels": ["no", "yes"]}, ["yes", "no"], ("no", "yes")),
        ("yes no", {"levels": ["false", "true"]}, [True, False], (False, True)),
        ("1 3.0", {"levels": ["3", "2", "1"]}, [1, 3], (3, 2, 1)),
        ("7 007", {"levels": ["7", "007"]}, ["7", "007"], ("7", "007")),
        ("10 2", {"type": "categorical"}, [10, 2], (2, 10)),
        ("1 2 3+", {"type": "categorical"}, ["1", "2", "3+"], ("1", "2", "3+")),
    ],
)
def test_declared_categories(load, cells, feature, values, levels):
    table = load("a,b\n" + "".join(f"{cell},1\n" for cell in cells.split()), {"a": feature})
    assert (table.frame["a"].tolist(), table.levels["a"], table.kinds["a"]) == (values, levels, "categorical")
    assert isinstance(table.frame["a"].dtype, pd.CategoricalDtype) == ("levels" in feature)


def test_a_value_outside_the_levels_is_named(load):
    with pytest.raises(InputError, match=r"line 3.*'wets'.*Did you mean 'west'") as caught:
        load("a,b\neast,1\nwets,2\n", {"a": {"levels": ["east", "west"]}})
    assert caught.value.key == ("features", "a", "levels")


def test_declared_dates_and_numbers(load):
    assert load("a,b\n20260304,1\n", {"a": {"type": "date"}}).frame["a"][0] == day("2026-03-04")
    with pytest.raises(InputError, match="'low' is not a number"):
        load("a,b\nlow,1\nhigh,2\n", {"a": {"type": "numeric"}})


@pytest.mark.parametrize("tail", ["", "Source: the loan book\n", "3,Female\n\n4,Female,,\n"])
def test_spaces_are_noted_whatever_else_is_odd_about_the_file(load, tail):
    table = load("a,b,c\n1, Male,x\n2,Male,x\n" + tail.replace("Female", "Female,x"))
    assert " Male" in table.written["b"].tolist()


def test_python_objects_get_a_type(load):
    frame = pd.DataFrame(
        {"a": [decimal.Decimal("1.5"), None], "b": [datetime.date(2026, 3, 4), None], "c": [True, None]}
    )
    table = load(frame)
    assert table.frame.iloc[0].tolist() == [1.5, pd.Timestamp("2026-03-04"), True]
    assert list(table.kinds.values()) == ["numeric", "date", "boolean"]


def test_numbers_stored_as_text_are_noted(load):
    frame = pd.DataFrame({"a": ["1", "2", "?"]})
    assert "features.a.type" in load(frame).notes[0]
    assert load(frame, {"a": {"type": "numeric"}}, missing=["?"]).frame["a"].sum() == 3


@pytest.mark.parametrize("cell", ["", " ", " 7 ", "NA", "-nan", "-1.#IND", "\u00a07"])
def test_one_odd_cell_in_a_long_column_of_bare_numbers_is_seen(load, cell):
    frame = load("a,b\n" + "".join(f"{row},{cell if row == 2_500 else row % 9}\n" for row in range(3_000))).frame
    assert frame["b"].fillna(-1).tolist() == [*(row % 9 if "7" in cell or row != 2_500 else -1 for row in range(3_000))]
