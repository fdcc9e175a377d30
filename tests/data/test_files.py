import datetime
import decimal
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
from data.cases import CLEAN, RESAVED, day, typed_frame
from support import parts as contributions

import reportgen
from reportgen.core.errors import InputError
from reportgen.data.load import Wanted, load_alike
from reportgen.schema import spec as schema

NAMES = Wanted(["name", "income", "age", "owner"])


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_reads_as_pandas_reads_the_clean_one(load, form):
    table = load(RESAVED[form], wanted=NAMES)
    pd.testing.assert_frame_equal(table.frame, pd.read_csv(io.StringIO(CLEAN)))
    assert table.kinds == {"name": "categorical", "income": "numeric", "age": "whole", "owner": "boolean"}
    assert bool(table.notes) == (form in ("totals", "remark"))


def test_gzip_and_other_encodings(load, write):
    text = "city\tsize\nZürich\t1\n"
    packed = write(gzip.compress(text.encode("utf-16")), "loans.tsv.gz")
    assert load(packed, encoding="utf-16").frame["city"].tolist() == ["Zürich"]
    assert load(text.encode("cp1252"), encoding="cp1252").frame["city"].tolist() == ["Zürich"]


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


@pytest.mark.parametrize("cell", ["Dear all\nthanks, bye", "12 Main St,\nSpringfield", "one\ntwo\nthree"])
def test_a_quoted_cell_may_have_several_lines(load, cell):
    assert load(f'a,b\n1,"{cell}"\n2,x\n').frame["b"].tolist() == [cell, "x"]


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
        ("a.sas7bdat", "x,y\n", "a.sas7bdat cannot be read"),
        ("a.xls", "x,y\n", "Save it as"),
    ],
)
def test_damaged_files(load, write, name, content, message):
    with pytest.raises(InputError, match=message):
        load(write(content, name))


def with_formulas(path, values, mode="auto"):
    with xlsxwriter.Workbook(path) as book:
        book.set_calc_mode(mode)
        page = book.add_worksheet()
        page.write_row(0, 0, ["a", "b", "none"])
        for row, (number, value) in enumerate(zip([5, 0, 7], values, strict=True), 1):
            page.write_row(row, 0, [number, None, 0])
            page.write_formula(row, 1, f"=A{row + 1}*2", None, *([] if value is None else [value]))
    return path


@pytest.mark.parametrize("mode", ["auto", "manual"])
def test_formulas_that_hold_a_stand_in_0_are_refused(load, tmp_path, mode):
    with pytest.raises(InputError, match=r"row 2.*=A2\*2.*never computed"):
        load(with_formulas(tmp_path / "a.xlsx", [None] * 3, mode))


def test_a_computed_0_is_read(load, tmp_path):
    assert load(with_formulas(tmp_path / "a.xlsx", [10, 0, 14])).frame["b"].tolist() == [10, 0, 14]
    # A spreadsheet program saves no request to calculate.
    with (
        zipfile.ZipFile(with_formulas(tmp_path / "a.xlsx", [0] * 3)) as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert load(tmp_path / "b.xlsx").frame["b"].tolist() == [0, 0, 0]


def folder_of(folder, *parts):
    folder.mkdir()
    (folder / "_SUCCESS").touch()
    for number, part in enumerate(parts):
        pd.DataFrame(part).to_parquet(folder / f"part-{number}.parquet")
    return folder


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({}, {"x": [2.5]}, [None, 2.5]),
        ({"x": ["u"]}, {}, ["u", None]),
        ({}, {"x": [True]}, [None, True]),
        ({"x": [None]}, {"x": [2.5]}, [None, 2.5]),
        ({"x": pd.array([1], "Int8")}, {"x": [300.5]}, [1, 300.5]),
        ({"x": [1]}, {"x": ["2"]}, [1, 2]),
        ({"x": [decimal.Decimal("1.5")]}, {"x": [2.5]}, [1.5, 2.5]),
        ({"x": [b"u"]}, {"x": ["v"]}, ["u", "v"]),
        ({"x": pd.Categorical(["u"])}, {"x": pd.Categorical(["v"])}, ["u", "v"]),
        ({"x": [datetime.date(2026, 3, 4)]}, {"x": [day("2026-03-05")]}, [day("2026-03-04"), day("2026-03-05")]),
    ],
)
def test_the_parts_of_a_folder_may_differ(load, tmp_path, first, second, expected):
    frame = load(folder_of(tmp_path / "parts", {"a": [1], **first}, {**second, "a": [2]})).frame
    assert frame["a"].tolist() == [1, 2]
    assert [None if pd.isna(cell) else cell for cell in frame["x"]] == expected


def test_the_names_of_folders_are_plain_columns(load, tmp_path):
    frame = pd.DataFrame({"a": [1.5, 2.5, 7.0], "term": [36, 36, 60], "self": ["own", "rent", "own"]})
    frame.to_parquet(tmp_path / "parts", partition_cols=["term", "self"])
    pd.testing.assert_frame_equal(load(tmp_path / "parts").frame, frame)


def test_doubtful_folders(load, tmp_path):
    with pytest.raises(InputError, match="no rows"):
        load(folder_of(tmp_path / "empty"))
    with pytest.raises(InputError, match=r"'age'.*'Age'"):
        load(folder_of(tmp_path / "twins", {"age": [1]}, {"Age": [2]}))
    (folder_of(tmp_path / "delta", {"age": [1]}) / "_delta_log").mkdir()
    with pytest.raises(InputError, match="deleted rows"):
        load(tmp_path / "delta")


def test_a_folder_serves_wherever_a_file_does(run, loans):
    folder_of(loans.folder / "parts", loans.data[:20], loans.data[20:50])
    loans.data[:50].to_csv("rows.csv", index=False)
    results = []
    for path in ("parts", "rows.csv"):
        spec = loans.spec(
            shapley={"reference": {"path": path}},
            samples={"later": {"path": path}},
            instances=[{"path": path, "id": "A-30"}],
        )
        assert run("explain", spec, "--rows", path, "--out", "out.csv").code == 0
        report = reportgen.build(spec)
        results.append((pd.read_csv("out.csv").to_dict("list"), contributions(report.explanations[0])))
    assert repr(results[0]) == repr(results[1])
    assert results[0][0]["id"] == [f"A-{row}" for row in range(50)]


ARROW = {
    "decimal": (pa.array([decimal.Decimal("1.10"), None, decimal.Decimal("0.30")]), [1.1, None, 0.3]),
    "wide decimal": (pa.array([7, 2**53 + 1, 9]).cast(pa.decimal256(40, 0)), [7, 2**53 + 1, 9]),
    "binary": (pa.array(["zü".encode(), None, b"a"]), ["zü", None, "a"]),
    "fixed binary": (pa.array([b"DE", b"FR", b"DE"], pa.binary(2)), ["DE", "FR", "DE"]),
    "dictionary": (pa.array(["z", None, "a"]).dictionary_encode(), ["z", None, "a"]),
    "dictionary of bytes": (pa.array([b"z", b"a", b"z"]).dictionary_encode(), ["z", "a", "z"]),
    "dictionary of numbers": (pa.array([9.5, 1.5, 9.5]).dictionary_encode(), [9.5, 1.5, 9.5]),
    "date": (pa.array([datetime.date(2026, 3, 4)] * 3), [datetime.date(2026, 3, 4)] * 3),
}


@pytest.mark.parametrize("route", ["Parquet", "frame", "Parquet from a frame"])
@pytest.mark.parametrize("name", ARROW)
def test_arrow_columns_read_as_plain_ones(load, tmp_path, name, route):
    column, plain = ARROW[name]
    frame, path = pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(column)}), tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": column} if route == "Parquet" else frame), path)
    source, expected = frame if route == "frame" else path, load(pd.DataFrame({"x": plain}))
    for table in (load(source), load_alike(source, expected, schema.DataSpec(), {}, ["x"])):
        assert (table.kinds, table.levels) == (expected.kinds, expected.levels)
        assert table.frame["x"].dtype == expected.frame["x"].dtype
        assert table.frame["x"].dropna().to_dict() == expected.frame["x"].dropna().to_dict()


def test_bytes_that_are_not_text_matter_only_where_they_are_used(load):
    frame = pd.DataFrame({"a": [b"Z\xfcrich", b"Bern"], "b": 1})
    with pytest.raises(InputError, match=r"data\.encoding"):
        load(frame)
    assert load(frame, encoding="cp1252").frame["a"].tolist() == ["Zürich", "Bern"]
    assert load(frame, wanted=Wanted(["b"], everything=False)).kinds["b"] == "whole"


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.zsav", "a.xpt"])
def test_sas_stata_and_spss(load, tmp_path, name):
    frame = pd.DataFrame(
        {"income": [1200.5, 0, np.nan, -3.25], "town": ["Zürich", "", "Bern", "Bern"], "age": [31.0, 45, 52, 0]}
    )
    if name == "a.xpt":
        pyreadstat.write_xport(frame, tmp_path / name, file_format_version=5)
    elif name == "a.dta":
        frame.to_stata(tmp_path / name, write_index=False, version=118)
    else:
        pyreadstat.write_sav(frame, tmp_path / name, compress=name == "a.zsav")
    table = load(tmp_path / name)
    pd.testing.assert_frame_equal(table.frame, frame.assign(town=["Zürich", np.nan, "Bern", "Bern"]), check_exact=True)
    assert list(table.kinds.values()) == ["numeric", "categorical", "whole"]


@pytest.mark.parametrize(("name", "writer"), [("a.dta", pyreadstat.write_dta), ("a.sav", pyreadstat.write_sav)])
def test_value_labels_are_levels_but_make_no_category_of_an_amount(load, tmp_path, name, writer):
    labels = {"home": {1: "own", 2: "rent"}, "income": {999: "refused"}}
    writer(
        pd.DataFrame({"home": [2, 1, 2, 1], "income": [10, 999, 35, 70]}), tmp_path / name, variable_value_labels=labels
    )
    with pytest.raises(InputError, match=r"'refused' is not a number.*data\.missing"):
        load(tmp_path / name)
    frame = load(tmp_path / name, missing=["refused"]).frame
    assert (frame["home"].tolist(), frame["income"].dropna().tolist()) == (["rent", "own", "rent", "own"], [10, 35, 70])
