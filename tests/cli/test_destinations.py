"""Where the commands write, and what they refuse to write over."""

import io
import mimetypes
import os
import shutil
import threading
from pathlib import Path
from xml.etree import ElementTree

import pypdf
import pytest
import support

import reportgen
from reportgen import destinations, pipeline
from reportgen.render import files, pdf
from reportgen.results import store

APPROVED = support.ROOT / "tests/fixtures/format-1/results.json"


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def refused(loans, run, monkeypatch):
    """Runs a command that must exit with 2 before any work and change nothing, and gives its message."""

    def call(*arguments):
        before = snapshot()
        with monkeypatch.context() as patch:
            patch.setattr(pipeline, "compute", lambda *_: pytest.fail("the work began"))
            ran = run(*arguments)
        assert (ran.code, snapshot()) == (2, before)
        return ran.err

    return call


@pytest.mark.parametrize(
    ("keys", "described"),
    [
        ({"data": {"path": "profiles.csv"}}, "the data"),
        ({"models": {"m": {"path": "results.json"}}}, "the model m"),
        ({"models": {"m": {"path": "."}}}, "a file of the model m"),
        ({"instances": [{"path": "contributions.csv"}]}, "the instances"),
        ({"shapley": {"reference": {"path": "profiles.csv"}}}, "the reference"),
        ({"report": {"templates": "."}}, "a template"),
        ({"name": "results.json"}, "the spec"),
    ],
)
def test_a_report_never_overwrites_an_input(loans, refused, keys, described):
    for name in ("profiles.csv", "contributions.csv", "results.json"):
        shutil.copy("loans.csv", name)
    assert f"would overwrite {described}" in refused("build", loans.spec(**keys), "--out", ".", "--format", "html")


@pytest.mark.parametrize("route", ["linked folder", "linked input", "hard link", "new folder and back"])
def test_no_other_route_leads_over_an_input(loans, refused, route):
    Path("real").mkdir()
    shutil.move("loans.csv", "real/profiles.csv")
    data, out = "real/profiles.csv", "real"
    if route == "linked folder":
        out = "link"
        os.symlink("real", out)
    elif route == "new folder and back":
        out = "real/new/.."
    else:
        data = "loans.csv"
        (os.symlink if route == "linked input" else os.link)("real/profiles.csv", data)
    spec = loans.spec(data={"path": data})
    assert "would overwrite the data" in refused("build", spec, "--out", out, "--format", "json")
    with pytest.raises(reportgen.InputError, match="would overwrite the data"):
        reportgen.build(spec, out=out)


@pytest.mark.parametrize(
    ("junit", "message"),
    [
        ("loans.csv", "overwrite the data"),
        ("rules.py", "overwrite the model policy"),
        ("spec.yaml", "overwrite the spec"),
        ("approved.json", "overwrite the approved report"),
        ("helper.py", "a file that is not XML"),
        ("out/new/Results.JSON", "a file of the report"),
        ("reports", "it is a folder"),
        ("out", "needs it as a folder"),
        ("loans.csv/checks.xml", "is not a folder"),
    ],
)
def test_junit_is_checked_first(loans, refused, junit, message):
    Path("reports").mkdir()
    Path("helper.py").write_text("RATE = 2\n")
    shutil.copy(APPROVED, "approved.json")
    spec = loans.spec(checks=[{"check": "baseline", "path": "approved.json"}])
    assert message in refused("build", spec, "--out", "out/new", "--format", "json", "--junit", junit)


def test_a_folder_in_the_place_of_a_report_file_is_found_first(loans, refused):
    Path("out/results.json").mkdir(parents=True)
    assert "it is a folder" in refused("build", loans.spec(), "--out", "out", "--format", "json")


def test_init_overwrites_nothing_by_any_route(loans, refused):
    assert "already exists" in refused("init", "loans.csv", "--target", "status", "--out", "new/../loans.csv")


def test_render_keeps_what_it_reads(loans, run, refused):
    shutil.copy(APPROVED, "results.json")
    assert run("render", "results.json", "--out", ".", "--format", "html").code == 0
    assert Path("results.json").read_bytes() == APPROVED.read_bytes()
    assert "the report that is to be drawn" in refused("render", "report.html", "--out", ".", "--format", "html")
    assert "a template" in refused("render", APPROVED, "--out", ".", "--format", "html", "--templates", ".")


def test_an_approved_report_may_be_replaced_but_is_not_removed(loans, run):
    run("build", loans.spec(), "--out", "out", "--format", "html")
    page = loans.files()["report.html"]
    loans.rules(base=0.3)
    spec = loans.spec(checks=[{"check": "baseline", "path": f"out/{name}"} for name in ("results.json", "report.html")])
    assert run("build", spec, "--out", "out", "--format", "json").code == 1
    assert loans.files()["report.html"] == page
    assert len(loans.results()["checks"]) == 2


def test_earlier_output_inside_a_templates_folder_is_no_input(loans, run):
    spec = loans.spec(report={"templates": "."})
    for _ in range(2):
        assert run("build", spec, "--format", "json", "--no-cache", "--junit", "checks.xml").code == 0


def test_checks_of_one_name_are_told_apart_in_junit(loans, run):
    spec = loans.spec(checks=[{"check": "contribution", "feature": "age", "max": 1}] * 3)
    assert run("build", spec, "--out", "out", "--format", "json", "--junit", "out/checks.xml").code == 0
    first, *others = [case.get("name") for case in ElementTree.parse("out/checks.xml").iter("testcase")]
    assert others == [f"{first} (2)", f"{first} (3)"]


def test_two_builds_at_once_leave_the_files_of_one(tmp_path, monkeypatch):
    first, second = ({"results.json": content, "profiles.csv": content} for content in (b"1", b"2"))
    rival = threading.Thread(target=destinations.publish, args=[tmp_path, second])
    replace = os.replace

    def replace_and_let_the_rival_in(source, target):
        replace(source, target)
        if rival.ident is None:
            rival.start()
            rival.join(0.2)

    monkeypatch.setattr(os, "replace", replace_and_let_the_rival_in)
    destinations.publish(tmp_path, first)
    rival.join()
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == second


def test_the_names_that_are_checked_are_those_that_are_written():
    assert list(files.render(store.read(APPROVED), ["html"]).files) == files.file_names(["html"])


def test_the_pdfs_attachments_are_sorted_and_owe_nothing_to_the_hosts_media_types(monkeypatch):
    support.needs_pango()
    results = support.build().results

    def draw(media_type):
        monkeypatch.setattr(mimetypes.MimeTypes, "guess_type", lambda *_, **__: (media_type, None))
        return pdf.write("<title>T</title><p>Text", results, b"{}")[0]

    content = draw(None)
    assert draw("text/x-yaml") == content
    attachments = pypdf.PdfReader(io.BytesIO(content)).attachments
    assert list(attachments) == ["results.json", "spec.yaml"]
    assert attachments["spec.yaml"] == [results.provenance.spec.encode()]
