"""Rows of subtotals are left out or refused, and rows that only say "total" stay."""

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
    ],
    ids=["one", "nested", "a name among them", "above their groups"],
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
    ],
)
def test_a_level_named_total_is_data(load, rows):
    table = load(text(rows))
    assert (len(table.frame), table.notes) == (len(rows), ())
