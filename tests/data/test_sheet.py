import numpy as np
import pandas as pd
import pytest
from data.cases import day

from reportgen.data.load import Wanted


def test_floats_are_correctly_rounded(load):
    random = np.random.default_rng(0)
    numbers = (random.normal(size=500) * 10.0 ** random.integers(-30, 30, 500)).tolist()
    assert load("x\n" + "\n".join(map(repr, numbers))).frame["x"].tolist() == numbers


@pytest.mark.parametrize(
    ("cells", "data", "expected"),
    [
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234"], {"decimal": "."}, [1234]),
        (["1.234", "5"], {"decimal": ","}, [1234, 5]),
        (["1,234", "1,234,567"], {}, [1234, 1234567]),
        (["1,234", "0,5"], {}, [1.234, 0.5]),
        (["12,34,567.5"], {}, [1234567.5]),
        (["1'234.5", "7-"], {}, [1234.5, -7]),
        (["1,5 €", "-2 €"], {}, [1.5, -2]),
        (["1.1%", "0"], {"percent": "fraction"}, [0.011, 0]),
        (["1.1 %"], {"percent": "number"}, [1.1]),
        (["1", "?", "-999.0"], {"missing": ["?", "-999"]}, [1, None, None]),
        (["NA", "DE"], {"missing": []}, ["NA", "DE"]),
        (["$5-$20", "=1+1", "{{ 7*7 }}"], {}, ["$5-$20", "=1+1", "{{ 7*7 }}"]),
        (["caf\u00e9", "cafe\u0301"], {}, ["café", "café"]),
        (["1", "2", "Mean"], {"footer": 1}, [1, 2]),
        (["x", "Total"], {"footer": 0}, ["x", "Total"]),
        (["03/04/2026"], {"dates": "day-first"}, [day("2026-04-03")]),
        (["3/4/26 1:05 PM"], {"dates": "month-first"}, [day("2026-03-04 13:05")]),
        (["03.04.2026", "13.04.2026"], {}, [day("2026-04-03"), day("2026-04-13")]),
        (["2026-03-04"], {"dates": "day-first"}, [day("2026-03-04")]),
        (["4 Mar 2026", "March 5, 2026", "NA"], {}, [day("2026-03-04"), day("2026-03-05"), None]),
        (["2026-03-04T23:30:00.25+01:00"], {}, [day("2026-03-04 22:30:00.25Z")]),
        (
            ["2026-01-04 12:00+01:00", "2026-07-04 12:00+02:00"],
            {},
            [day("2026-01-04 11:00Z"), day("2026-07-04 10:00Z")],
        ),
        (["9999-12-31"], {}, [day("9999-12-31")]),
    ],
)
def test_values_as_people_write_them(load, cells, data, expected):
    column = load("a;b\n" + "".join(f"{cell};x\n" for cell in cells), **data).frame["a"]
    assert [None if pd.isna(value) else value for value in column] == expected


def test_a_decimal_mark_taken_from_another_column_is_noted(load):
    table = load("a;b\n1.234;0,5\n")
    assert table.frame["a"].tolist() == [1234]
    assert "'1.234'" in table.notes[0]


def test_a_period_has_no_say_in_the_decimal_mark(load):
    text = "Umsatz;Monat;Quote\n76.630;03.2025;0,5\n950;04.2025;1,5\n"
    assert load(text, wanted=Wanted(["Umsatz"], everything=False)).frame["Umsatz"].tolist() == [76630, 950]


def test_a_decimal_point_among_semicolons_is_noted(load):
    table = load("a;b\n1.234;0.5\n")
    assert (table.frame["a"][0], "'1.234'" in table.notes[0]) == (1.234, True)
