"""What a report offers in Python, and the frames that it takes."""

import datetime
import pickle
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import support
from PIL import Image

import reportgen

EARLIER = support.independent(60).assign(y=lambda rows: support.linear(rows) + 1)
LATER = support.independent(40, seed=1).assign(y=lambda rows: support.linear(rows) - 2)
MEASURED = {
    "data": {"target": "y"},
    "samples": {"development": {}},
    "comparisons": [{"compare": "performance", "samples": ["development", "validation"]}],
    "instances": [{"sample": "validation", "row": 3}],
}


def measured(later=LATER, **spec):
    return reportgen.build(MEASURED | spec, data=EARLIER, samples={"validation": later}, models={"m": support.linear})


def test_a_sample_in_memory_is_measured_and_replaces_the_specs():
    report = measured(samples={"development": {}, "validation": {"path": "absent.csv"}})
    rmse = report.metrics.query("metric == 'rmse'")
    assert rmse[["sample", "rows"]].to_numpy().tolist() == [["development", 60], ["validation", 40]]
    assert rmse["value"].tolist() == pytest.approx([1, 2])
    assert report.instances[0].values["a"] == LATER["a"][3]
    assert [file.sha256 for file in report.provenance.inputs if file.role == "sample validation"] == [None]


def test_metrics_name_their_segments_and_give_a_whole_sample_once():
    data = EARLIER.assign(side=["left"] * 30 + ["right"] * 30)
    comparisons = [{"compare": "performance"}, {"compare": "performance", "by": "side"}]
    rmse = support.build(data, target="y", comparisons=comparisons).metrics.query("metric == 'rmse'")
    places = rmse[["by", "segment", "rows"]].fillna("").to_numpy().tolist()
    assert places == [["", "", 60], ["side", "left", 30], ["side", "right", 30]]


def test_a_report_with_a_target_always_has_metrics():
    assert support.build(EARLIER, target="y").metrics.query("metric == 'rmse'")["value"].tolist() == pytest.approx([1])


def test_another_sample_of_the_same_name_is_not_taken_from_the_cache(loans):
    spec = loans.spec(samples={"later": {}}, instances=[{"sample": "later", "row": 0}], report={"formats": "json"})
    for row in (1, 2):
        report = reportgen.build(spec, samples={"later": loans.data[row:]}, out="out")
        assert report.instances[0].id == f"A-{row}"


def test_findings_are_the_caveats_about_the_model_or_the_data():
    report = measured()
    expected = [caveat.code for caveat in report.caveats if caveat.about != "method" and caveat.severity != "note"]
    assert report.findings["code"].tolist() == expected != []
    assert report.verdict == "attention"


def test_tables_without_rows_keep_their_columns():
    report = support.build()
    assert report.metrics.empty and {"model", "sample", "segment", "metric", "value"} <= set(report.metrics)
    assert report.findings.empty and {"code", "severity", "features"} <= set(report.findings)


def test_save_writes_the_files_of_a_build(loans, run):
    spec = loans.spec(report={"predictions": True})
    assert run("build", spec, "--format", "html", "--out", "out").code == 0
    written = pickle.loads(pickle.dumps(reportgen.build(spec))).save("saved", formats=["html"])
    assert loans.files("saved") == loans.files("out")
    assert {path.name for path in written} == set(loans.files("out")) >= {"predictions.parquet"}


def test_save_keeps_the_users_files_and_the_approved_report(loans, monkeypatch):
    reportgen.build(loans.spec()).save("approved", "json")
    approved = loans.files("approved")
    report = reportgen.build(loans.spec(checks=[{"check": "baseline", "path": "approved/results.json"}]))
    monkeypatch.chdir("approved")
    with pytest.warns(UserWarning, match="No report was written"):
        assert report.save(".", "json") == []
    assert loans.files("approved") == approved
    Path("profiles.csv").write_text("mine")
    with pytest.raises(reportgen.InputError, match="did not write"):
        report.save(".", "json", approve=True)


def columns_of_every_type():
    random = np.random.default_rng(0)
    numbers = random.integers(0, 50, 60).tolist()
    return {
        "whole": numbers,
        "gaps": [None if number < 8 else number for number in numbers[::-1]],
        "real": random.normal(size=60).tolist(),
        "flag": [None if number < 8 else number % 2 == 0 for number in numbers],
        "text": ["z", "é", None] * 20,
        "level": ["q", "p"] * 30,
        "day": [datetime.date(2021, 1, 1) + datetime.timedelta(number) for number in numbers],
    }


@pytest.mark.parametrize(
    "make", [pa.table, lambda columns: pl.DataFrame(columns, schema_overrides={"level": pl.Categorical})]
)
def test_polars_and_arrow_give_what_pandas_does(make):
    def outcome(frame):
        spec = {"instances": [{"sample": "later", "row": 2}], "comparisons": []}
        models = {"m": lambda rows: rows["whole"] + rows["gaps"].fillna(3) * (rows["level"] == "p") + rows["real"]}
        given = {"data": frame, "samples": {"later": frame[10:]}, "models": models}
        return reportgen.build(spec, **given).to_dict(), reportgen.explain(spec, rows=frame[:3], **given).to_dict()

    assert outcome(make(columns_of_every_type())) == outcome(pd.DataFrame(columns_of_every_type()))


def test_a_polars_enum_keeps_its_order():
    frame = pl.DataFrame({"size": ["small", "large"] * 10}, {"size": pl.Enum(["small", "large"])})
    assert support.build(frame, lambda rows: 1.0 * (rows["size"] == "large")).features[0].levels == ["small", "large"]


@pytest.mark.parametrize(
    "given",
    [{"data": np.ones((9, 3))}, {"data": pl.LazyFrame({"a": [1]})}, {"data": EARLIER["a"]}, {"samples": EARLIER}],
)
def test_what_is_no_frame_is_refused(given):
    with pytest.raises(reportgen.InputError, match="must"):
        reportgen.build({"instances": [{"row": 0}]}, models={"m": support.linear}, **given)


def test_a_figure_stands_alone_with_its_axis_and_legend(tmp_path):
    models = {"m": support.linear, "<other>": lambda rows: rows["a"]}
    report = support.build(model=models, features={"a": {"label": "A & \x01B"}}, comparisons=[{"compare": "models"}])
    assert len(report.figures) == report.to_html().count("<figure")
    figure = next(figure for figure in report.figures.values() if "A & " in figure.title)
    drawn = ElementTree.parse(figure.save(tmp_path / "a.svg"))
    assert {"A & \ufffdB", "<other>"} <= {text.text for text in drawn.findall(".//{*}text")}
    assert figure._repr_svg_() == (tmp_path / "a.svg").read_text(encoding="utf-8")
    assert len(Image.open(figure.save(tmp_path / "a.png")).getcolors(1 << 20)) > 10
    assert figure.save(tmp_path / "a.png") and figure.save(tmp_path / "a.svg")
    Image.new("RGB", (9, 9)).save(tmp_path / "logo.png")
    for refused in ("a.csv", "logo.png"):
        with pytest.raises(reportgen.InputError):
            figure.save(tmp_path / refused)
