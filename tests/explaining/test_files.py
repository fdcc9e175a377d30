"""The command, and the files that it writes."""

import hashlib
import json
import os
import subprocess
import sys
from dataclasses import replace

import distributed
import pandas as pd
import pytest

import reportgen
from reportgen import explaining
from reportgen.methods.shapley import explainer as explainers
from reportgen.methods.shapley.explainer import Explainer

# It does its harm at a row of 99 years, which the tests put past the rows that are tried beforehand.
SABOTEUR = """
import os, signal

def risk(rows):
    if len(rows) > 1 and (rows["age"] == 99).sum() > 10:
        {harm}
    return rows["age"] / 100
"""


@pytest.fixture
def few(loans):
    loans.data = loans.data.head(12)
    loans.data.to_csv("loans.csv", index=False)
    return loans


def sabotage(loans, harm):
    (loans.folder / "rules.py").write_text(SABOTEUR.format(harm=harm))
    loans.data.assign(age=[30] * 11 + [99]).to_csv("late.csv", index=False)
    return "explain", "spec.yaml", "--rows", "late.csv", "--out", "out/t.csv"


def test_the_default_file_its_record_and_what_is_printed(few, run, monkeypatch):
    monkeypatch.setattr(explainers, "_CHUNK_CELLS", 32)
    ran = run("explain", few.spec())
    assert ran.code == 0, ran.err
    assert "Explaining 12 rows (exact" in ran.err
    assert ran.err.index("Estimated time") < ran.err.index("[4/12] Explaining")
    files = few.files("build/spec")
    assert sorted(files) == ["explained.csv", "explained.csv.json"]
    first = pd.read_csv("build/spec/explained.csv").iloc[0]
    assert (first["id"], first["response"], first["outcome"]) == ("A-0", pytest.approx(0.62), "declined")
    record = json.loads(files["explained.csv.json"])
    assert record["table"]["sha256"] == hashlib.sha256(files["explained.csv"]).hexdigest()
    assert {file["path"]: file["sha256"] for file in record["inputs"]} == {
        name: hashlib.sha256((few.folder / name).read_bytes()).hexdigest()
        for name in ("spec.yaml", "loans.csv", "rules.py")
    }
    assert (record["method"]["exact"], record["packages"]["pandas"]) == (True, pd.__version__)


def test_parquet_holds_the_python_table_and_quiet_prints_nothing(few, run):
    ran = run("explain", few.spec(), "--out", "t.parquet", "--quiet")
    assert (ran.code, ran.out, ran.err) == (0, "", "")
    pd.testing.assert_frame_equal(pd.read_parquet("t.parquet"), reportgen.explain("spec.yaml"))


def test_another_model_by_name(few, run):
    (few.folder / "other.py").write_text("def risk(rows):\n    return rows['age'] / 100\n")
    spec = few.spec(models={"policy": {"callable": "rules.py:risk"}, "by age": {"callable": "other.py:risk"}})
    assert run("explain", spec, "--model", "by age", "--out", "t.csv").code == 0
    assert pd.read_csv("t.csv")["response"].tolist() == pytest.approx(few.data["age"] / 100)


def test_text_stays_text_in_the_csv(few, run):
    few.data.assign(application=["=1+1", "007", 'a,"b"', *"defghijkl"]).to_csv("loans.csv", index=False)
    wording = {name: {"reason": "@risk\nhigh"} for name in ("income", "amount")}
    spec = few.spec(features=wording, decision={"cutoff": 0.5, "above": "-1", "below": "+1"})
    assert run("explain", spec, "--out", "t.csv").code == 0
    table = pd.read_csv("t.csv", dtype=str)
    assert table["id"].tolist()[:3] == ["'=1+1", "007", 'a,"b"']
    assert table.loc[0, ["outcome", "reason_1"]].tolist() == ["'-1", "'@risk\nhigh"]
    assert table["contribution_income"].astype(float).min() < 0


def test_the_ids_that_the_csv_changes_are_named(few, run):
    few.data.assign(application=["-M0", "+M1", *"cdefghijkl"]).to_csv("loans.csv", index=False)
    ran = run("explain", few.spec(), "--out", "t.csv", "--quiet")
    assert [text in ran.err for text in ("2 ids", "-M0", "+M1", ".parquet")] == [True] * 4
    assert pd.read_csv("t.csv")["id"][0] == "'-M0"
    assert run("explain", "spec.yaml", "--out", "t.parquet", "--quiet").err == ""
    assert pd.read_parquet("t.parquet")["id"][0] == "-M0"


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_the_bytes_do_not_depend_on_the_chunks(few, run, monkeypatch, name):
    monkeypatch.setattr(explaining, "_ROW_GROUP_ROWS", 5)
    spec = few.spec(shapley={"method": "permutation", "budget": 200, "background": 6})
    assert run("explain", spec, "--out", f"whole/{name}").code == 0
    monkeypatch.setattr(explainers, "_CHUNK_CELLS", 24)
    assert run("explain", spec, "--out", f"parts/{name}").code == 0
    assert few.files("parts") == few.files("whole")


@pytest.mark.slow
def test_cores_and_a_cluster_write_the_same_bytes(few, run, monkeypatch):
    monkeypatch.setattr(explainers, "_CHUNK_CELLS", 8)
    spec = few.spec(shapley={"method": "permutation", "budget": 200, "background": 6})
    assert run("explain", spec, "--out", "here/t.parquet").code == 0
    assert run("explain", spec, "--out", "cores/t.parquet", "--jobs", 2).code == 0
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as local:
        ran = run("explain", spec, "--out", "cluster/t.parquet", "--scheduler", local.scheduler_address)
    assert ran.code == 0, ran.err
    assert few.files("cores") == few.files("cluster") == few.files("here")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "loans.csv"], "would overwrite the data"),
        (["--rows", "new.csv", "--out", "new.csv"], "would overwrite the rows to explain"),
        (["--out", "t.xlsx"], "ends in .csv or .parquet"),
        (["--rows", "absent.csv"], "There is no file absent.csv"),
        (["--model", "polcy"], "Did you mean 'policy'?"),
        (["--no-code"], "--no-code"),
    ],
)
def test_refusals_change_nothing(few, run, arguments, message):
    spec = few.spec()
    few.data.to_csv("new.csv", index=False)
    before = few.files(".")
    ran = run("explain", spec, *arguments)
    assert (ran.code, message in ran.err) == (2, True), ran.err
    assert few.files(".") == before


@pytest.mark.parametrize(
    ("harm", "jobs", "message"),
    [
        ("raise ValueError('too old')", 1, "too old"),
        (f"assert os.getpid() != {os.getpid()}; os.kill(os.getpid(), signal.SIGKILL)", 2, "A worker process was lost"),
    ],
    ids=["model", "worker"],
)
def test_a_failure_on_the_way_keeps_the_earlier_files(few, run, monkeypatch, harm, jobs, message):
    monkeypatch.setattr(explainers, "_CHUNK_CELLS", 32)
    assert run("explain", few.spec(), "--out", "out/t.csv").code == 0
    before = few.files()
    ran = run(*sabotage(few, harm), "--jobs", jobs)
    assert "Estimated time" in ran.err
    assert (ran.code, message in ran.err) == (2, True), ran.err
    assert few.files() == before


@pytest.mark.slow
def test_a_run_that_is_killed_outright_leaves_nothing_behind(few, run):
    assert run("explain", few.spec(), "--out", "out/t.csv").code == 0
    before = few.files()
    arguments = sabotage(few, "os.kill(os.getpid(), signal.SIGKILL)")
    killed = subprocess.run([sys.executable, "-m", "reportgen", *arguments], capture_output=True, text=True)
    assert (killed.returncode, "Estimated time" in killed.stderr) == (-9, True)
    assert few.files() == before


def test_an_exact_route_that_falls_back_on_estimates_gets_error_columns(few, run, monkeypatch):
    explain_exactly = Explainer.explain_table

    def estimate_the_last_row(explainer, rows, *rest):
        explained = explain_exactly(explainer, rows, *rest)
        return replace(explained, half_widths=explained.half_widths + (rows.index == 11)[:, None])

    monkeypatch.setattr(explainers, "_CHUNK_CELLS", 32)
    monkeypatch.setattr(Explainer, "explain_table", estimate_the_last_row)
    assert "their values are estimates" in run("explain", few.spec(), "--out", "t.csv").err
    assert pd.read_csv("t.csv")["error_age"].tolist() == [0] * 11 + [1]
    assert not json.loads((few.folder / "t.csv.json").read_text())["method"]["exact"]
