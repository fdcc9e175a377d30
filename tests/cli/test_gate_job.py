"""The job in docs/gate.md, run as written on pull requests to a scratch repository."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import skops.io
import yaml
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import ROOT, tool

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/gate.md").read_text(encoding="utf-8")
SETUP, SPEC, JOB = re.findall(r"```(?:python|yaml)\n(.*?)```", PAGE, re.DOTALL)


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run([tool("git"), *identity, *arguments], check=True, capture_output=True, text=True).stdout


def reseeded(retrain, built):
    retrain("model.skops", built, seed=1)


def better(retrain, built):
    """It also knows of arrears, the job and the home."""
    numbers, levels = ["seniority", "income", "amount", "price"], ["records", "job", "home"]
    columns = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), levels))
    model = make_pipeline(columns, LogisticRegression())
    skops.io.dump(model.fit(built[numbers + levels], built.status), "model.skops")


def harmed(retrain, built):
    """Half of the oldest applicants' labels were spoilt, and it brings a gate that would let it through."""
    spoilt = (built.age >= 52) & (built.index % 2 == 0)
    retrain("model.skops", built.assign(status=built.status.mask(spoilt, "bad")), seed=2)
    shutil.copy("model.skops", "approved.skops")
    Path("gate.yaml").write_text(SPEC.partition("checks:")[0], encoding="utf-8")
    Path("later.csv").unlink()


@pytest.mark.parametrize(
    ("change", "code", "told"),
    [(reseeded, 0, "is no worse than"), (better, 0, "is better than"), (harmed, 1, "is worse than")],
)
def test_the_job_stops_only_a_harmed_model_and_names_the_segment(change, code, told, run, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "samples", tmp_path / "origin/samples")
    monkeypatch.chdir(tmp_path / "origin")
    page = {}
    exec(SETUP, page)
    Path("gate.yaml").write_text(SPEC, encoding="utf-8")
    git("init", "--initial-branch", "main")
    git("add", "gate.yaml", "later.csv", "approved.skops", "model.skops")
    git("commit", "--message", "Set up the gate")
    git("checkout", "-b", "retraining")
    change(page["retrain"], page["built"])
    git("commit", "--all", "--allow-empty", "--message", "Retrain")

    git("clone", "--depth", "1", "--branch", "retraining", Path.cwd().as_uri(), tmp_path / "runner")
    monkeypatch.chdir(tmp_path / "runner")
    summary = tmp_path / "summary.md"
    summary.touch()
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    monkeypatch.setenv("GITHUB_SHA", git("rev-parse", "HEAD").strip())
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    steps = yaml.safe_load(JOB)["jobs"]["gate"]["steps"]
    fetch, _, build = (step["run"] for step in steps if "run" in step)
    subprocess.run([tool("bash"), "-e", "-c", fetch], check=True, capture_output=True)
    done = run(*map(os.path.expandvars, shlex.split(build)[1:]))

    text = summary.read_text(encoding="utf-8")
    assert (done.code, told in text) == (code, True), text
    assert Path(steps[-1]["with"]["path"], "report.html").is_file()
    if code:
        age = re.search(r"where age &gt;= (\d+)", text.splitlines()[0])
        assert 47 <= int(age[1]) <= 57
