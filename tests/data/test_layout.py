"""The header is found, remarks and summaries are left out or refused, and rows that only say "total" stay."""

import numpy as np
import pandas as pd
import pytest
from data.cases import RESAVED

from reportgen.core.errors import InputError
from reportgen.data.load import Wanted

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
    assert "'East Total'" in table.notes[-1]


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
    with pytest.raises(InputError, match=f"line {line}, .* looks like a total"):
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


def sales(count):
    random = np.random.default_rng(count)
    amounts, units = random.uniform(10, 900, count).round(2), random.integers(1, 60, count)
    return pd.DataFrame({"shop": [f"S{row}" for row in range(count)], "amount": amounts, "units": units})


def summary(frame, label, statistic="sum"):
    return pd.DataFrame([{"shop": label, **frame[["amount", "units"]].agg(statistic).round(2)}])


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "b.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "c.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "d.parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "e.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}
LAYOUTS = {
    "a year": lambda data: [data, summary(data, "Total 2025")],
    "French": lambda data: [data, summary(data, "Total général")],
    "Japanese": lambda data: [data, summary(data, "合計")],
    "no label": lambda data: [data, summary(data, None)],
    "one column": lambda data: [data, summary(data, "Razem").drop(columns="units")],
    "first": lambda data: [summary(data, "All shops"), data],
    "both ends": lambda data: [summary(data, "Yhteensä"), data, summary(data, "Yhteensä")],
    "sorted in": lambda data: [data[:11], summary(data, "World"), data[11:]],
    "mean and deviation": lambda data: [data, summary(data, "Mean", "mean"), summary(data, "SD", "std")],
    "sum and mean": lambda data: [data, summary(data, "Suma"), summary(data, "Media", "mean")],
}


@pytest.mark.parametrize(
    ("layout", "name"),
    [(layout, "a.csv") for layout in LAYOUTS] + [(layout, name) for layout in ("French", "first") for name in WRITERS],
)
def test_summaries_are_left_out_whatever_their_label_and_place(load, tmp_path, layout, name):
    data = sales(30)
    WRITERS[name](pd.concat(LAYOUTS[layout](data)), tmp_path / name)
    table = load(tmp_path / name)
    assert table.frame.to_dict("list") == data.to_dict("list")
    assert "left out" in table.notes[0]
    assert len(load(tmp_path / name, footer=0).frame) > 30


def test_a_total_above_thousands_of_rows(load):
    data = sales(6_000)
    table = load(pd.concat([summary(data, "Total"), data]).to_csv(index=False))
    assert table.frame["amount"].tolist() == data["amount"].tolist()


@pytest.mark.parametrize(
    "layout",
    [
        lambda data: [data, *(summary(data, name, name) for name in ("min", "max", "mean"))],
        lambda data: [data, *(summary(data, name, name) for name in ("sum", "median"))],
        lambda data: [part for rows in (data[:9], data[9:20], data[20:]) for part in (rows, summary(rows, "小計"))],
        lambda data: [data, summary(data[:9], "Total")],
    ],
    ids=["extremes", "median", "subtotals with no known word", "a total of other rows"],
)
@pytest.mark.parametrize("count", [30, 3_000])
def test_doubtful_summaries_are_asked_about(load, layout, count):
    with pytest.raises(InputError, match=r"looks like a total.*data\.footer"):
        load(pd.concat(layout(sales(count))).to_csv(index=False))


def test_ordinary_tables_keep_every_row(load):
    random = np.random.default_rng(0)
    for count in random.integers(3, 200, 15):
        frame = pd.DataFrame(
            {
                "position": range(1, count + 1),
                "skewed": random.lognormal(3, 2, count).round(),
                "change": random.integers(-9, 10, count).astype("float32") / np.float32(10),
                "doubling": 2.0 ** np.arange(count).clip(max=9),
                "flag": random.integers(0, 2, count),
            }
        )
        assert len(load(frame.to_csv(index=False)).frame) == count


def test_small_numbers_that_add_up_by_chance_make_no_subtotal(load):
    random = np.random.default_rng(0)
    for _ in range(30):
        names = random.choice(["Shell", "BP", "Total SA"], 40, p=[0.48, 0.48, 0.04])
        rows = [",".join([name, *map(str, random.integers(-2, 3, 10))]) for name in [*names, "Eni"]]
        assert len(load("\n".join([",".join("nabcdefghij"), *rows])).frame) == 41


def test_a_last_name_without_values_is_a_row_among_numbered_names(load):
    table = load(text([*(f"Store {count},{count * 7 % 11},0.5" for count in range(1, 9)), "New York,,"]))
    assert table.frame["region"].tolist()[-1] == "New York"


@pytest.mark.parametrize("form", ["title", "padded title", "index", "sep line"])
def test_the_header_is_found_without_known_names(load, form):
    assert list(load(RESAVED[form]).frame) == ["name", "income", "age", "owner"]


def test_a_known_name_among_the_values_is_not_the_header(load):
    table = load("role,age\nother,30\nchampion,31\n", wanted=Wanted(["champion"]))
    assert table.frame["age"].tolist() == [30, 31]


def test_a_year_may_be_a_column_name(load):
    assert list(load("name,region,2020\nAnn,east,4\nBo,west,5\n").frame) == ["name", "region", "2020"]


@pytest.mark.parametrize(
    ("tail", "kept"),
    [
        ("New York,,", ["New York"]),
        ("Salt Lake City,,\nSource: the census,,", ["Salt Lake City"]),
        ("New York,,\nAll figures are provisional", ["New York"]),
        (",,\nProvisional figures,,\nPage 1,,", []),
        ("These figures were exported on Monday,,", []),
        ("Provisional figures", []),
    ],
)
def test_a_lone_phrase_is_data_unless_it_reads_as_a_remark(load, tail, kept):
    assert load(f"city,a,b\nBoston,1,2\nAustin,5,9\n{tail}\n").frame["city"].tolist() == ["Boston", "Austin", *kept]


def test_layout_keys(load):
    text = 'a "title\nx y\n1 2\n3 4\n2 rows printed today\n'
    assert load(text, header=2, separator="space", footer=1).frame.to_dict("list") == {"x": [1, 3], "y": [2, 4]}


def with_subtotals(data, sizes, label, statistic="sum"):
    groups = data.groupby(np.repeat(range(len(sizes)), sizes))
    return pd.concat([part for _, rows in groups for part in (rows, summary(rows, label, statistic))])


@pytest.mark.parametrize("name", ["a.csv", "d.parquet"])
@pytest.mark.parametrize("sizes", [(6_000, 5_500), (5_100, 20, 30)])
def test_subtotals_that_first_come_late(load, tmp_path, name, sizes):
    data = sales(sum(sizes))
    WRITERS[name](with_subtotals(data, sizes, "Subtotal"), tmp_path / name)
    assert load(tmp_path / name).frame.to_dict("list") == data.to_dict("list")


@pytest.mark.parametrize(
    ("sizes", "label", "statistic", "refunds"),
    [
        ((6_000, 5_500, 40), "小計", "sum", 0),
        ((9, 11, 10), "小計", "sum", 1),
        ((20, 30, 25), "Shop Average", "mean", 0),
        ((6_000, 30, 25), "Average", "mean", 0),
    ],
)
def test_other_summaries_of_groups_are_asked_about(load, sizes, label, statistic, refunds):
    data = sales(sum(sizes))
    data.loc[: refunds - 1, ["amount", "units"]] *= -1
    with pytest.raises(InputError, match=f"line {sizes[0] + 2}, .* looks like a total"):
        load(with_subtotals(data, sizes, label, statistic).to_csv(index=False))


@pytest.mark.parametrize("count", [12, 40, 20_000])
def test_levels_named_total_and_average_stay_in_a_table_of_any_length(load, count):
    random = np.random.default_rng(count)
    frame = sales(count).assign(
        shop=np.resize(["Good", "Poor", "Average", "Total loss"], count),
        claims=random.lognormal(5, 3, count).round(2) * (random.random(count) < 0.02),
    )
    assert len(load(frame.to_csv(index=False)).frame) == count


@pytest.mark.parametrize(("width", "summed"), [(60, 1), (200, 100)])
def test_a_total_in_the_middle_of_a_wide_table(load, width, summed):
    data = pd.DataFrame(np.random.default_rng(0).uniform(1, 900, (30, width)).round(4))
    total = data.iloc[:, -summed:].sum().to_frame().T
    frame = pd.concat([data[:15], total, data[15:]]).add_prefix("c")
    assert load(frame.to_csv(index=False)).frame.to_numpy().tolist() == data.to_numpy().tolist()
