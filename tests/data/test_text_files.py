import gzip
import io

import numpy as np
import pandas as pd
import pytest

from reportgen.data.load import Wanted
from reportgen.errors import InputError

CLEAN = "name,income,age,owner\nAnn,1200.5,31,True\nBo,,45,False\nCy,-3.25,52,True\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
NAMES = Wanted(["name", "income", "age", "owner"])
RESAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Loans, fourth quarter\n\n\n" + CLEAN,
    "padded title": "Loans;;;\nExported;2026-01-31;;\n;;;\n" + SEMICOLONS,
    "two-line title": '"Loans\nof the quarter"\n' + CLEAN,
    "empty rows": CLEAN.replace("Bo", "\n,,,\n  \nBo") + ",,,\n\n",
    "index": ",name,income,age,owner\n0,Ann,1200.5,31,True\n1,Bo,,45,False\n2,Cy,-3.25,52,True\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("e\n", "e,\n"),
    "header case and spaces": CLEAN.replace("name,income", " NAME ,Income"),
    "spaces": CLEAN.replace(",", ", ").replace("Ann", '"Ann"'),
    "upper-case booleans": CLEAN.replace("True", "TRUE").replace("False", "false"),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "thousands points": SEMICOLONS.replace("1200,5", "1.200,5"),
    "thousands spaces": SEMICOLONS.replace("1200,5", "1\u202f200,5"),
    "currency": CLEAN.replace("1200.5", '"$1,200.50"').replace("-3.25", "($3.25)"),
    "minus sign": CLEAN.replace("-", "−"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "totals": CLEAN + "Total,1197.25,128,\n",
    "remark": CLEAN + "\nSource: the loan book\n",
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_reads_as_pandas_reads_the_clean_one(load, form):
    table = load(RESAVED[form], wanted=NAMES)
    pd.testing.assert_frame_equal(table.frame, pd.read_csv(io.StringIO(CLEAN)))
    assert table.kinds == {"name": "categorical", "income": "numeric", "age": "whole", "owner": "boolean"}
    assert bool(table.notes) == (form in ("totals", "remark"))


@pytest.mark.parametrize("form", ["title", "padded title", "index", "sep line"])
def test_the_header_is_found_without_known_names(load, form):
    assert list(load(RESAVED[form]).frame) == ["name", "income", "age", "owner"]


def test_a_known_name_among_the_values_is_not_the_header(load):
    table = load("role,age\nother,30\nchampion,31\n", wanted=Wanted(["champion"]))
    assert table.frame["age"].tolist() == [30, 31]


def test_gzip_and_other_encodings(load, write):
    text = "city\tsize\nZürich\t1\n"
    packed = write(gzip.compress(text.encode("utf-16")), "loans.tsv.gz")
    assert load(packed, encoding="utf-16").frame["city"].tolist() == ["Zürich"]
    assert load(text.encode("cp1252"), encoding="cp1252").frame["city"].tolist() == ["Zürich"]


def test_floats_are_correctly_rounded(load):
    random = np.random.default_rng(0)
    numbers = (random.normal(size=500) * 10.0 ** random.integers(-30, 30, 500)).tolist()
    assert load("x\n" + "\n".join(map(repr, numbers))).frame["x"].tolist() == numbers


def test_gaps_and_odd_columns_get_the_dtypes_of_pandas(load):
    text = "n,flag,word,none,same,big,hex\n1,True,yes,,5,9007199254740993,0x1F\n"
    text += ",,,,5,+1,0x20\n3,False,no,,5,2,0x2\n"
    table = load(text)
    pd.testing.assert_frame_equal(table.frame, pd.read_csv(io.StringIO(text)))
    assert list(table.kinds.values())[:5] == ["whole", "boolean", "categorical", "numeric", "whole"]
    assert table.levels["word"] == ("no", "yes")


def test_ids_are_text(load):
    assert load("id,x\n007,1\n7,2\nNA,3\n", id="id").frame["id"].tolist() == ["007", "7", "NA"]


MANY_ROWS = "a,b\n" + "1,x\n" * 300


@pytest.mark.parametrize(
    ("content", "data", "parts"),
    [
        ("", {}, ["is empty"]),
        ("a,b\n", {}, ["no data rows"]),
        ("1.5,2\n3,4\n", {}, ["line 1", "data.header"]),
        ("Ann,rent,north,4,4,yes\nBo,own,south,3,5,no\n", {}, ["no header", "line 1"]),
        ("Ann;rent;2026-01-31\nBo;rent;2026-02-01\nCy;rent;2026-02-02\n", {}, ["no header"]),
        ("Ann,rent,1.5\nBo,own,2\n", {"target": "risk"}, ["no header"]),
        ('a\tb\n1\t"Best ever\n2\tfine\n3\t15"\n4\tgood\n', {}, ["line 2", "quotation mark"]),
        ('a,b,c\n1,x,2\n2,"Best,3\r\n\n3,15",4\n', {}, ["line 3", "quotation mark"]),
        ('a;b;c\n1;";2\n2;";3\nSource: ditto marks\n', {}, ["line 2", "quotation mark"]),
        ("Umsatz;Monat\n76.630;03.2025\n950;04.2025\n", {}, ["'76.630'", "data.decimal"]),
        ("Umsatz;Monat\n76.630;2025.11\n950;2025.12\n", {}, ["'76.630'", "data.decimal"]),
        ("Umsatz;Version\n" + "76.630;2.1\n" * 9, {}, ["'76.630'", "data.decimal"]),
        ("a,b,a\n1,2,3\n", {}, ["2 columns named 'a'"]),
        ("a,,c\n1,2,3\n", {}, ["Column 2", "no name"]),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", {}, ["line 3", "2 cells"]),
        ("a,b,c\n1,2,3\n4,5", {}, ["line 3", "2 cells"]),
        ("a,b,c\n1,2,3\nsome remark\n6,7,8\n", {}, ["line 3"]),
        (MANY_ROWS + "1,200,x\n", {}, ["line 302", "3 cells"]),
        (MANY_ROWS + '2,"open\n3,x\n', {}, ["line 302", "quotation mark"]),
        ((MANY_ROWS * 9).encode() + b"2,Z\xfcrich\n", {}, ["line 2710", "data.encoding"]),
        ("a,b\n1,2\n".encode("utf-16"), {}, ["line 1", "data.encoding"]),
        ("a,b\n1,2\n".encode("utf-16-le"), {}, ["line 1", "data.encoding"]),
        ('a,b\n1,"x\ny"\n\n2,z\nunknown,z\n', {}, ["line 6", "'unknown'", "data.missing", "features.a.type"]),
        ("a,b\n?,x\n?,x\n?,x\n1,x\n2,x\n", {}, ["line 2", "'?'"]),
        ("a,b\n1,x\n-inf,y\n", {}, ["line 3", "infinite"]),
        ("a,b\n1,x\n1e999,y\n", {}, ["line 3", "infinite"]),
        ('a,b\n12,x\n"1,234",y\n', {}, ["line 3", "'1,234'", "data.decimal"]),
        ("a;b\n12;x\n1.234;y\n", {}, ["line 3", "'1.234'", "data.decimal"]),
        ('a,b\n1.234,"1,2"\n2.345,"2,3"\n', {}, ["'1.234'", "data.decimal"]),
        ('a,b\n1.5,"1,2"\n2.5,"2,3"\n', {}, ["'1,2'", "features.b.type"]),
        ("a;b\n1,5;x\n2,5;x\n3.5;y\n", {}, ["line 4", "'3.5'"]),
        ("a;b\n1.5;x\n", {"decimal": ","}, ["'1.5'", "data.decimal"]),
        ("a,b\n12%,x\n", {}, ["'12%'", "data.percent"]),
        ("a,b\n12%,x\n0.5,x\n", {"percent": "fraction"}, ["'0.5'", "no percent sign"]),
        ("a,b\n$5,x\n€6,y\n", {}, ["line 3", "one unit"]),
        ("a,b\n" + "".join(f"{n} kg,x\n" for n in range(30)), {}, ["'0 kg'", "unit"]),
        ("a,b\n03/04/2026,x\n", {}, ["'03/04/2026'", "data.dates"]),
        ("a,b\n31.03.26,x\n", {}, ["'31.03.26'", "data.dates"]),
        ("a,b\n13/04/2026,x\n14/04/2026,x\n04/15/2026,x\n", {}, ["line 4", "'04/15/2026'"]),
        ("a,b\n2026-02-28,x\n2026-02-30,x\n", {}, ["line 3", "'2026-02-30'"]),
        ("a,b\n2026-02-28,x\n2026-03-01,x\nsoon,x\n", {}, ["line 4", "'soon'"]),
        ("a,b\n2026-02-28T10:00Z,x\n2026-02-28T10:00,x\n", {}, ["line 3", "time zone"]),
        ("a,b\nrent,1\nRent,2\n", {}, ["line 3", "'Rent'", "features.a.levels"]),
        ("a,b\nrent,1\nrent.,2\n", {}, ["line 3", "'rent.'"]),
        ("a,b\nTrue,1\nFalse,2\nyes,3\n", {}, ["line 4", "'yes'"]),
        ("a,b\nyes,1\nno,2\nY,3\n", {}, ["line 4", "'Y'"]),
        ("a,b,c\nx,1,2\ny,3,4\nz,5,6\n,9,12\n", {}, ["line 5", "data.footer"]),
        ("a,b\nx,1\ny,3\nMean,2\n", {}, ["line 4", "data.footer"]),
        ("a,b\n7,1\n8,2\n7,3\n", {"id": "a"}, ["line 4", "line 2", "data.id"]),
        ("a,b\n7,1\n,2\n", {"id": "a"}, ["line 3", "data.id"]),
        ("Age,AGE\n1,2\n", {"target": "age"}, ["'Age'", "'AGE'"]),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_doubtful_file_is_refused_with_its_place_and_its_fix(load, tmp_path, content, data, parts):
    with pytest.raises(InputError) as caught:
        load(content, **data)
    message = str(caught.value)
    assert [part for part in ["loans.csv", *parts] if part not in message] == []
    assert str(tmp_path) not in message
    assert caught.value.key[0] == "data"


def day(text):
    return pd.Timestamp(text)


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


@pytest.mark.parametrize("cell", ["Dear all\nthanks, bye", "12 Main St,\nSpringfield", "one\ntwo\nthree"])
def test_a_quoted_cell_may_have_several_lines(load, cell):
    assert load(f'a,b\n1,"{cell}"\n2,x\n').frame["b"].tolist() == [cell, "x"]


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


def test_spaces_around_levels_are_removed_and_noted(load):
    table = load("a,b\n1, Male\n2,Male \n")
    assert table.levels["b"] == ("Male",)
    assert "' Male'" in table.notes[0]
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


def test_layout_keys(load):
    text = 'a "title\nx y\n1 2\n3 4\n2 rows printed today\n'
    assert load(text, header=2, separator="space", footer=1).frame.to_dict("list") == {"x": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize("tail", ["", "Source: the loan book\n", "3,Female\n\n4,Female,,\n"])
def test_spaces_are_noted_whatever_else_is_odd_about_the_file(load, tail):
    table = load("a,b,c\n1, Male,x\n2,Male,x\n" + tail.replace("Female", "Female,x"))
    assert " Male" in table.written["b"].tolist()
