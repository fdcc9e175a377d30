"""Rows of subtotals are left out or refused, and rows that only say "total" stay."""

import numpy as np
import pytest

from reportgen.errors import InputError

EAST, WEST = ["East,10,1.5", "East,20,0"], ["West,7,0", "West,(2),0"]
REGIONS = [*EAST, "East Total,30,0.75", *WEST, "West Total,5,0", "North,4,1", "North Total,4,1"]


def text(rows):
    return "\n".join(["region,amount,rate", *rows])


@pytest.mark.parametrize(
    ("tail", "data"),
    [
        ([], {}),
        (["Grand Total,39,2.5"], {}),
        (["Total général,39,2.5", "Source: the loan book"], {}),
        (["Eindtotaal,39,2.5", "Total rows exported: 5"], {"footer": 2}),
        ([], {"footer": 1}),
    ],
)
def test_subtotals_are_left_out_and_noted(load, tail, data):
    table = load(text([*REGIONS, *tail]), **data)
    assert table.frame["amount"].tolist() == [10, 20, 7, -2, 4]
    assert "the first on line 4" in table.notes[-1]


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ([*EAST, "East Total,30,1.5", *WEST], 4),
        ([*REGIONS[:6], "Both Total,35,1.5", *REGIONS[6:]], 4),
        ([*REGIONS, "Total Energies,8,1", "South,1,1"], 4),
        (["East Total,30,1.5", *EAST, "West Total,5,0", *WEST], 2),
        ([EAST[0], "Total Wine,3,1", EAST[1], "East Total,33,2.5", *REGIONS[3:6]], 5),
        ([*REGIONS[:3], "Total Wine,0,52", *REGIONS[3:]], 4),
        (["Basic,12,1", "Plus,24,5", "Total,36,2"] * 3, 4),
        (["Cash,1204.5,1", "Stock,877.31,1", "Total assets,2081.81,", "Debt,310,1"], 4),
    ],
    ids=["one", "nested", "a name", "above", "a name in a group", "a name with 0", "always one sum", "many digits"],
)
def test_unclear_subtotals_are_refused_until_the_spec_keeps_them(load, rows, line):
    with pytest.raises(InputError, match=f"line {line} looks like a row of subtotals"):
        load(text(rows))
    assert len(load(text(rows), footer=0).frame) == len(rows)


@pytest.mark.parametrize(
    "rows",
    [
        ["HDL,54,80", "Total cholesterol,54,80", "HDL,61,72", "Total cholesterol,61,72", "HDL,47,90"],
        ["Partial,10,1", "Partial,3,1", "Total loss,10,1", "Partial,7,1", "Total loss,90,2", "Partial,5,3"],
        ["Rested,1,301", "Partial deprivation,2,322", "Total deprivation,3,371"] * 40,
        ["Basic,12,1", "Plus,24,5", "Total Care,36,2"] * 2,
        ["Kiel,1,4", "Husum,2,5", "Büsum,3,9", "Lump sum,6,18", "Ulm,1,1"],
        ["Up,1,4", "Down,-1,5", "Total stop,0,2"] * 5,
        ["Shell,1,5.1", "BP,2,7.3", "TotalEnergies,3,12.4", "Eni,4,9"],
        ["Shell,C001,5.1", "BP,C002,7.3", "Total SA,C003,2.2", "Eni,C004,9"],
    ],
)
def test_a_level_named_total_is_data(load, rows):
    table = load(text(rows))
    assert (len(table.frame), table.notes) == (len(rows), ())


@pytest.mark.parametrize(
    "rows",
    [
        ["Jan,412,1", "Feb,380,1", "Q1 total,792,", "Apr,455,1", "May,301,1", "Q2 total,756,"],
        ["a,1,1", "a,2,1", "Sum of a,3,", "b,4,1", "b,1,1", "Sum of b,5,"],
        ["a,1.2e-05,1", "a,3e-05,0", "Subtotal,4.2e-05,", "b,1e-06,1", "b,2.5E-06,0", "Subtotal,3.5e-06,"],
    ],
    ids=["labels of their own", "sum", "exponents"],
)
def test_other_spellings_of_subtotals(load, rows):
    assert load(text(rows)).frame["region"].tolist() == [rows[place].split(",")[0] for place in (0, 1, 3, 4)]


def test_small_numbers_that_add_up_by_chance_make_no_subtotal(load):
    random = np.random.default_rng(0)
    for _ in range(30):
        names = random.choice(["Shell", "BP", "Total SA"], 40, p=[0.48, 0.48, 0.04])
        rows = [",".join([name, *map(str, random.integers(-2, 3, 10))]) for name in [*names, "Eni"]]
        assert len(load("\n".join([",".join("nabcdefghij"), *rows])).frame) == 41
