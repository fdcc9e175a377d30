import csv
import io
import os
import pickle
import subprocess
import sys

import joblib
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from support import ROOT, needs_pango

import reportgen
from reportgen import pipeline
from reportgen.present import pdf

NUMBERS = {"results.json", "contributions.csv", "profiles.csv"}


def test_a_repeated_format_adds_to_the_others(loans, run):
    assert run("build", loans.spec(), "--format", "html", "--format", "json").code == 0
    assert "report.html" in loans.files("build/spec")


def test_the_numbers_and_their_tables(loans, run):
    ran = run("build", loans.spec(), "--format", "json")
    files = loans.files("build/spec")
    assert (ran.code, set(files)) == (0, NUMBERS)
    assert "\r" not in ran.err
    rows = list(csv.DictReader(io.StringIO(files["contributions.csv"].decode())))
    released = "model,instance,output,reference,feature,feature_value,contribution,low,high"
    assert ",".join(rows[0]) == f"{released},model_label,feature_label"
    assert float(rows[0]["contribution"]) == pytest.approx(-0.004 * (20 - loans.data.income.mean()))
    points = pd.read_csv(io.BytesIO(files["profiles.csv"])).query("feature == 'income'")
    assert (
        ",".join(points) == "model,instance,output,feature,feature_value,prediction,plausible,model_label,feature_label"
    )
    assert points.prediction.tolist() == pytest.approx((0.7 - 0.004 * points.feature_value.astype(int)).tolist())


@pytest.mark.slow
def test_two_processes_in_other_places_write_the_same_bytes(loans, tmp_path_factory):
    needs_pango()
    models = {"forest": {"fit": "sklearn.ensemble.RandomForestClassifier", "params": {"n_estimators": 5, "n_jobs": 2}}}
    comparisons = [{"compare": "population", "features": ["income"], "sample": 10}]
    spec = loans.spec(
        models=models, comparisons=comparisons, shapley={"method": "permutation", "budget": 3_000, "shortcuts": False}
    )
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    for name in (spec, "loans.csv"):
        (elsewhere / name).write_bytes((loans.folder / name).read_bytes())
    (elsewhere / "matplotlibrc").write_text("lines.linewidth: 9\nfont.size: 20\nsavefig.bbox: tight\n")
    command = [sys.executable, "-m", "reportgen", "build", "--no-cache", "--quiet"]
    first = subprocess.Popen([*command, spec, "--out", "one"], env=os.environ | {"PYTHONHASHSEED": "1", "TZ": "UTC"})
    second = [*command, str(elsewhere / spec), "--out", str(loans.folder / "two"), "--jobs", "2"]
    subprocess.run(second, cwd=elsewhere, env=os.environ | {"PYTHONHASHSEED": "2", "TZ": "Asia/Tokyo"}, check=True)
    assert first.wait() == 0
    one, two = loans.files("one"), loans.files("two")
    assert set(one) == NUMBERS | {"report.html", "report.pdf", "figures.csv"}
    assert [name for name in one if one[name] != two[name]] == []


def test_results_hold_no_absolute_path_and_no_other_row(loans, run):
    loans.data.assign(amount=loans.data.amount.astype(float).mask(loans.data.index == 5, 377.123)).to_csv(
        "loans.csv", index=False
    )
    data = {"path": str(loans.folder / "loans.csv"), "id": "application", "target": "status"}
    spec = loans.spec(data=data, models={"m": {"callable": f"{loans.folder}/rules.py:risk"}}, comparisons=None)
    assert run("build", loans.folder / spec, "--out", "out", "--format", "json").code == 0
    text = loans.files()["results.json"].decode()
    assert [secret for secret in (str(loans.folder), "377.123", "A-5") if secret in text] == []


def test_the_date_comes_from_the_spec_or_the_environment_and_never_the_clock(loans, run, monkeypatch):
    def date(**keys):
        run("build", loans.spec(**keys), "--out", "out", "--format", "json")
        return loans.results()["audit"]["date"]

    assert date() is None
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    assert (date(), date(audit={"date": "2026-12-01"})) == ("1970-01-02", "2026-12-01")


@pytest.mark.parametrize(
    "body", ["raise ValueError('no')", "return rows['income'].where(rows['income'] != 20) / 100", "return [0.5]"]
)
def test_a_failing_model_exits_2_and_leaves_the_last_good_report(loans, run, body):
    run("build", loans.spec(), "--out", "out", "--format", "json")
    good = loans.files()
    (loans.folder / "rules.py").write_text(f"def risk(rows):\n    {body}\n")
    ran = run("build", "spec.yaml", "--out", "out", "--format", "json")
    assert (ran.code, "policy" in ran.err, "Traceback" in ran.err) == (2, True, False)
    assert loans.files() == good


def test_a_failing_model_names_the_row_that_did_it(loans, run):
    loans.data.assign(amount=loans.data.amount.mask(loans.data.index == 77, 5)).to_csv("loans.csv", index=False)
    (loans.folder / "rules.py").write_text(
        "def risk(rows):\n    return (rows['age'] / 100).mask(rows['amount'] == 5)\n"
    )
    ran = run("build", loans.spec(), "--format", "json")
    assert ran.code == 2
    assert "Model 'policy' returned NaN" in ran.err
    assert "row 77 (application A-77)" in ran.err


def test_an_interruption_between_two_files_leaves_the_last_good_report(loans, run, monkeypatch):
    run("build", loans.spec(), "--out", "out", "--format", "json")
    good, real = loans.files(), os.replace

    def interrupted(source, target):
        if str(target).endswith("profiles.csv"):
            raise KeyboardInterrupt
        real(source, target)

    loans.rules(base=0.3)
    monkeypatch.setattr(os, "replace", interrupted)
    assert run("build", "spec.yaml", "--out", "out", "--format", "json").code == 130
    assert loans.files() == good


def test_a_page_of_other_numbers_goes_and_other_files_stay(loans, run):
    run("build", loans.spec(), "--out", "out", "--format", "html")
    (loans.folder / "out/notes.txt").write_text("mine")
    run("build", "spec.yaml", "--out", "out", "--format", "json")
    assert "report.html" in loans.files()
    loans.rules(base=0.3)
    run("build", "spec.yaml", "--out", "out", "--format", "json")
    assert set(loans.files()) == NUMBERS | {"notes.txt"}


def test_without_pango(loans, run, monkeypatch):
    fake = loans.folder / "fake"
    fake.mkdir()
    (fake / "weasyprint.py").write_text("print('noise')\nraise OSError('cannot load library libpango')\n")
    monkeypatch.syspath_prepend(fake)
    monkeypatch.delitem(sys.modules, "weasyprint", raising=False)
    monkeypatch.setattr(pdf.sys, "platform", "linux")
    ran = run("build", loans.spec(), "--out", "out")
    assert (ran.code, set(loans.files())) == (0, NUMBERS | {"report.html", "figures.csv"})
    assert "apt-get install libpango" in ran.err
    assert "noise" not in ran.out
    (loans.folder / "rules.py").write_text("raise SystemExit('computing began')")
    ran = run("build", "spec.yaml", "--format", "pdf")
    assert (ran.code, "libpango" in ran.err, "computing began" in ran.err) == (2, True, False)


class Toucher:
    def __reduce__(self):
        return open, ("touched", "w")


@pytest.mark.parametrize(("entry", "flags"), [({}, ["--no-code"]), ({"sha256": "0" * 64}, [])])
def test_a_refused_pickle_is_never_loaded(loans, run, entry, flags):
    (loans.folder / "m.pkl").write_bytes(pickle.dumps(Toucher()))
    ran = run("build", loans.spec(models={"m": {"path": "m.pkl", **entry}}), "--format", "json", *flags)
    assert ran.code == 2
    assert not (loans.folder / "touched").exists()


def test_a_pickle_from_another_version_is_named_in_the_terminal_and_the_report(loans, run):
    saved = pickle.dumps(LogisticRegression().fit(loans.data[["amount", "income"]], loans.data.status))
    older = "0.0." + "1" * (len(sklearn.__version__) - 4)
    (loans.folder / "m.pkl").write_bytes(saved.replace(sklearn.__version__.encode(), older.encode()))
    ran = run("build", loans.spec(models={"m": {"path": "m.pkl"}}), "--out", "out", "--format", "html", "--quiet")
    for text in (ran.err, loans.files()["report.html"].decode()):
        assert f"scikit-learn {older} and is run here with {sklearn.__version__}" in text


def test_a_bug_of_ours_exits_3(loans, run, monkeypatch):
    monkeypatch.setattr(pipeline, "build", lambda *_: 1 / 0)
    ran = run("build", loans.spec(), "--format", "json")
    assert (ran.code, "Traceback" in ran.err) == (3, True)


@pytest.mark.parametrize("command", ["--help", "cache", "diff"])
def test_light_commands_import_nothing_heavy(command):
    approved = str(ROOT / "tests/fixtures/format-1/results.json")
    arguments = ["diff", approved, approved] if command == "diff" else [command]
    heavy = {"numpy", "pandas", "scipy", "sklearn", "matplotlib", "weasyprint", "jinja2", "joblib"}
    if command == "--help":
        heavy.add("pydantic")
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "reportgen", *arguments], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported
    assert imported & heavy == set()


def test_a_messy_file_gives_the_same_numbers(loans, run):
    models = {"m": {"path": "m.joblib"}}
    data = loans.data.assign(amount=loans.data.amount + 0.25)
    joblib.dump(LogisticRegression().fit(data[["amount", "income"]], data.status), "m.joblib")
    data.to_csv("loans.csv", index=False)
    run("build", loans.spec(models=models), "--out", "clean", "--format", "json")
    table = data.rename(columns=lambda name: f" {name.upper()}").to_csv(sep=";", decimal=",", lineterminator="\r\n")
    (loans.folder / "loans.csv").write_bytes(f"\ufeffLoans, fourth quarter\r\n\r\n{table}\r\n".encode())
    assert run("build", "spec.yaml", "--out", "messy", "--format", "json").code == 0
    for name in ("contributions.csv", "profiles.csv"):
        assert loans.files("messy")[name] == loans.files("clean")[name]


@pytest.mark.parametrize(
    "arguments",
    [["--model", "my model.joblib"], ["--target", "status"], ["--model", "rules.py:risk", "--target", "status"]],
)
@pytest.mark.slow
def test_init_writes_a_spec_that_builds_as_it_stands(loans, run, arguments):
    joblib.dump(LogisticRegression().fit(loans.data[["amount", "income"]], loans.data.status), "my model.joblib")
    assert run("init", "loans.csv", *arguments, "--out", "specs/first.yaml").code == 0
    assert run("build", "specs/first.yaml", "--out", "out", "--format", "json").code == 0
    results = loans.results()
    assert (results["data"]["id"], results["data"]["target"], len(results["instances"])) == ("application", "status", 3)
    assert run("init", "loans.csv", *arguments, "--out", "specs/first.yaml").code == 2


def test_from_python_nothing_is_written_unless_asked(loans):
    before = set(loans.folder.rglob("*"))
    model = LogisticRegression().fit(loans.data[["amount", "income"]], loans.data.status)
    spec = {"instances": [{"row": 0}], "comparisons": [], "report": {"formats": ["json"]}}
    report = reportgen.build(spec, data=loans.data, models={"m": model})
    assert set(loans.folder.rglob("*")) == before
    probabilities = model.predict_proba(loans.data[["amount", "income"]])[:, 1]
    assert report.contributions.contribution.sum() == pytest.approx(probabilities[0] - probabilities.mean())
    assert set(report.profiles.feature) == {"amount", "income"}
    assert report._repr_html_().startswith("<iframe")
    reportgen.build(spec, data=loans.data, models={"m": model}, out="out")
    assert loans.results() == report.to_dict()
