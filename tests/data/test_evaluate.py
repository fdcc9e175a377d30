import dataclasses
import math
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reportgen.core.errors import InputError
from reportgen.data.cells import as_boolean, find_column, new_level, parse_cell
from reportgen.data.evaluate import compile_formula, evaluate
from reportgen.data.load import load_table
from reportgen.schema import spec as schema

TABLE = load_table(
    pd.DataFrame(
        {
            "id": ["007", "7", "NA"],
            "x": [1.0, 0.0, np.nan],
            "n": pd.array([2, None, -1], dtype="Int8"),
            "rate": np.array([0.1, 0.2, 0.3], dtype="float32"),
            "home": ["rent", "NO", None],
            "size": pd.Categorical(["low", "high", None], ["low", "mid", "high"], ordered=True),
            "code": pd.Categorical([-1, 2, None]),
            "flag": [True, False, None],
            "paid": ["yes", "no", "yes"],
            "day": pd.to_datetime(["2026-03-04", "2026-03-06", None]),
            "sent": pd.to_datetime(["2026-03-04T10:00Z", None, None]),
            "loan amount": [10, 20, 30],
        }
    ),
    schema.DataSpec(id="id"),
    {},
)
MODELS = {"champion": lambda: np.array([0.2, 0.5, 0.9])}


def verdicts(expression, table=TABLE, models=MODELS):
    result = evaluate(expression, table, models)
    assert result.dtype == "boolean"
    assert result.index.equals(table.frame.index)
    return "".join("?" if value is pd.NA else "FT"[int(value)] for value in result)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x > 0", "TF?"),
        ("not x > 0", "FT?"),
        ("x > 0 or champion > 0.8", "TFT"),
        ("x > 0 and champion < 0.8", "TFF"),
        ("0.2 < champion <= 0.5", "FTF"),
        ("missing(x)", "FFT"),
        ("id == 007", "TFF"),
        ("id in [7, 'NA']", "FTT"),
        ("home != 'RENT'", "FT?"),
        ("home not in ['NO']", "TF?"),
        ("home == size", "FF?"),
        ("size >= 'mid'", "FT?"),
        ("'mid' > size", "TF?"),
        ("code == -1", "TF?"),
        ("code > 0", "FT?"),
        ("code + 1 == 3", "FT?"),
        ("flag", "TF?"),
        ("flag == 'no'", "FT?"),
        ("paid == true", "TFT"),
        ("paid and n < 1000", "TFT"),
        ("rate == 0.1", "TFF"),
        ("day >= 2026-03-05", "FT?"),
        ("sent < '2026-03-04 11:00'", "T??"),
        ("day - day == 0", "TT?"),
        ("`Loan  Amount` - 2 * 3 - 4 == 0", "TFF"),
        ("-2 ** 2 == -4", "TTT"),
        ("n * 100 == 200", "T?F"),
        ("1 / x > 0", "T??"),
        ("x % 0 == 0", "???"),
        ("x ** 0 == 1", "TT?"),
        ("log(x) == 0", "T??"),
        ("if(x > 0, champion, 1) < 0.5", "TF?"),
        ("0 < x", "TF?"),
        ("--1 == x", "TF?"),
        ("9 ** 9 ** 9 ** 9 > 0", "???"),
    ],
)
def test_three_valued_results(expression, expected):
    with warnings.catch_warnings(action="error"):
        assert verdicts(expression) == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("champoin > 0", "Did you mean 'champion'"),
        ("home == rent", "put it in quotes"),
        ("home == 'rnet'", "Did you mean 'rent'"),
        ("id == 07", "not a value of 'id'"),
        ("home > 'rent'", "no order"),
        ("home + 1 > 0", "'home' is a text"),
        ("x == 'high'", "holds numbers"),
        ("day > '03/04/2026'", "2026-03-31"),
        ("day > x", "Cannot compare"),
        ("day < sent", "time zone"),
        ("x + 1", "true or false"),
        ("x = 1", "write =="),
    ],
)
def test_faults_are_named(expression, message):
    with pytest.raises(InputError, match=message):
        evaluate(expression, TABLE, MODELS)


def test_models_are_called_once_and_only_if_named():
    calls = []
    models = {name: lambda name=name: calls.append(name) or np.zeros(3) for name in ("a", "b", "x")}
    assert (verdicts("a < 1 and a > -1", models=models), calls) == ("TTT", ["a"])
    with pytest.raises(InputError, match="both a model and a column"):
        evaluate("x > 0", TABLE, models)


def test_any_frame_with_the_columns_will_do():
    rows = dataclasses.replace(TABLE, frame=TABLE.frame.iloc[[1, 1, 0]])
    assert verdicts("home == 'rent' or x + 1 > 5 or day - day > 0", rows) == "FFT"


def test_nested_chains_are_not_exponential():
    assert verdicts("0 <= (" * 40 + "rate > 0" + ") <= 1" * 40) == "TTT"


def test_a_tree_too_deep_to_walk_is_refused():
    expression = "x"
    for level in range(45):
        expression = f"({expression}{'+1-1' * (level // 2)})"
    with pytest.raises(InputError, match="depth limit"):
        evaluate(expression + " > 0", TABLE)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("`loan amount` / x", [10, None, None]),
        ("log(`loan amount` - 20)", [None, None, math.log(10)]),
        ("exp(x)", [math.e, 1, None]),
        ("exp(1000 * x)", [None, 1, None]),
        ("sqrt(n)", [math.sqrt(2), None, None]),
        ("ABS(n)", [2, None, 1]),
        ("min(x, 0.5, `loan amount`)", [0.5, 0, None]),
        ("max(n, 0)", [2, None, 0]),
        ("round(`loan amount` / 4)", [2, 5, 8]),
        ("round(`loan amount` / 3, 2)", [3.33, 6.67, 10]),
        ("round(`loan amount` * 7, -2)", [100, 100, 200]),
        ("`loan amount` % 7", [3, 6, 2]),
        ("day - day", [0, 0, None]),
        ("if(missing(x), -1, x)", [1, 0, -1]),
        ("if(x > 0, 1 / x, 0)", [1, 0, None]),
        ("if(paid, code, 5)", [-1, 5, None]),
        ("if(day < 2026-03-05, 'early', home)", ["early", "NO", None]),
        ("if(paid, flag, true)", [True, True, None]),
        ("size >= 'mid'", [False, True, None]),
        ("size", ["low", "high", None]),
        ("2", [2, 2, 2]),
    ],
)
def test_formulas_on_mixed_rows(expression, expected):
    formula = pickle.loads(pickle.dumps(compile_formula(expression, TABLE)))
    order = [2, 0, 0, 1]
    rows = TABLE.frame.iloc[order][list(formula.sources)]
    with warnings.catch_warnings(action="error"):
        values = formula(rows)
    assert values.index.equals(rows.index)
    assert [None if pd.isna(value) else value for value in values] == pytest.approx([expected[row] for row in order])


def test_days_between_dates():
    frame = pd.DataFrame({"start": pd.to_datetime(["2026-02-27"]), "end": pd.to_datetime(["2026-03-01 12:00"])})
    assert compile_formula("end - start", load_table(frame, schema.DataSpec(), {}))(frame).tolist() == [2.5]


def test_a_column_may_have_the_name_of_a_function():
    frame = pd.DataFrame({"min": [3], "Max": [8], "if": [True], "unused": [0]})
    formula = compile_formula("if(if, max(min, max) - min, 0)", load_table(frame, schema.DataSpec(), {}))
    assert (formula.sources, formula(frame).tolist()) == (("if", "min", "Max"), [5])


def test_a_formula_is_named_by_what_it_reads():
    shorter = dataclasses.replace(TABLE, frame=TABLE.frame[["home", "x"]].head(1))
    formulas = [compile_formula("if(home == 'rent', x, 0)", table) for table in (TABLE, shorter)]
    assert len(set(formulas)) == len(set(map(repr, formulas))) == 1


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("log(home)", "'home' is a text"),
        ("if(x, 1, 2)", "true or false"),
        ("if(flag, 1, 'high')", "'high' is a text"),
        ("day", "'day' is a date"),
        ("min(x)", r"write min\(a, b"),
        ("log(x, 2)", r"write log\(x\)"),
        ("round(x, n)", "whole number"),
        ("missing(x + 1)", "a column"),
        ("ln(x)", "not a function.*log"),
    ],
)
def test_a_faulty_formula_does_not_compile(expression, message):
    with pytest.raises(InputError, match=message):
        compile_formula(expression, TABLE)


ATOMS = st.sampled_from(
    [
        *(f"`{name}`" for name in TABLE.frame),
        *("champion", "missing(day)", "0", "-1", "0.5", "1e300", "1e999", "9" * 19, "9" * 40, "true"),
        *("'rent'", "'mid'", "''", "2026-03-04", "0001-01-01", "'9999-12-31T23:59-05:00'"),
    ]
)
OPERATORS = st.sampled_from(["+", "-", "*", "/", "%", "**", "<", ">=", "==", "!=", "and", "or", "and not"])
WELL_FORMED = st.recursive(
    ATOMS,
    lambda inner: (
        st.builds("({} {} {})".format, inner, OPERATORS, inner)
        | st.builds("{}({})".format, st.sampled_from(["log", "exp", "sqrt", "round"]), inner)
        | st.builds("if(flag, {}, {})".format, inner, inner)
        | st.builds("({} in [{}])".format, inner, inner)
    ),
    max_leaves=4,
)
SCRAMBLED = st.lists(ATOMS | OPERATORS | st.sampled_from("()[],'`") | st.text(max_size=3), max_size=8).map(" ".join)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(WELL_FORMED | SCRAMBLED)
def test_any_input_gives_a_result_or_a_clean_error(expression):
    with warnings.catch_warnings(action="error"):
        try:
            assert len(verdicts(expression)) == 3
        except InputError as error:
            assert error.message


@pytest.mark.parametrize(
    ("column", "text", "expected"),
    [
        ("x", "1e3", 1000.0),
        ("x", None, None),
        ("n", "007", 7),
        ("flag", "Y", True),
        ("paid", "yes", "yes"),
        ("home", "no", "NO"),
        ("code", "2.0", 2),
        ("day", "4 March 2026", pd.Timestamp("2026-03-04")),
    ],
)
def test_the_column_decides_the_type_of_a_scalar(column, text, expected):
    cell = parse_cell(TABLE, column, text)
    assert (cell, type(cell)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("column", "text"), [("x", "1,234"), ("x", "inf"), ("x", "1_0"), ("flag", "maybe"), ("home", "own")]
)
def test_scalars_that_do_not_fit(column, text):
    with pytest.raises(InputError, match=f"'{text}'"):
        parse_cell(TABLE, column, text)


def test_a_new_level_has_the_type_of_the_others():
    assert [new_level("5", TABLE.levels[column]) for column in ("home", "code")] == ["5", 5]


def test_columns_are_found_loosely():
    assert find_column(TABLE, " Loan  AMOUNT") == "loan amount"
    with pytest.raises(InputError, match="Did you mean 'home'"):
        find_column(TABLE, "hme")


def test_other_spellings_as_booleans():
    pd.testing.assert_series_equal(as_boolean(pd.Series(["Y", "n"], [5, 3])), pd.Series([True, False], [5, 3]))
    pd.testing.assert_series_equal(as_boolean(pd.Series([1.0, np.nan])), pd.Series([True, np.nan]))
    assert as_boolean(pd.Series(["yes", "maybe"])) is None
