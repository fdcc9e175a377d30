"""Where the commands write, and what they refuse to write over."""

import base64
import io
import mimetypes
import os
import resource
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pypdf
import pytest
import support
from PIL import Image
from pypdf.annotations import FreeText

import reportgen
from reportgen import destinations, pipeline
from reportgen.present import files, pdf
from reportgen.schema import store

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
        ("helper.py", "reportgen did not write"),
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


JSON = ("--out", "out", "--format", "json")
GATED = {"checks": [{"check": "baseline", "path": "out/results.json", "tolerance": 0.01}]}


@pytest.mark.parametrize(("base", "code"), [(0.3, 1), (0.4002, 0)], ids=["fails", "passes"])
def test_only_approve_replaces_the_approved_report(loans, run, base, code):
    run("build", loans.spec(), *JSON)
    approved = loans.files()
    loans.rules(base=base)
    spec = loans.spec(report={"formats": ["json"]}, **GATED)
    ran = run("build", spec, *JSON, "--junit", "checks.xml")
    assert (ran.code, "--approve" in ran.err, loans.files()) == (code, True, approved)
    assert ElementTree.parse("checks.xml").getroot().get("failures") == str(code)
    with pytest.warns(UserWarning) as caught:
        assert reportgen.build(spec, out="out").passed == (code == 0)
    assert ("--approve" in str(caught[0].message), loans.files()) == (True, approved)
    assert run("build", spec, *JSON, "--approve").code == code
    assert loans.results()["explanations"][0]["prediction"] == pytest.approx(base + 0.22)
    assert run("build", spec, "--out", "next", "--format", "json").code == 0


def test_a_build_does_not_make_itself_the_first_approved_report(loans, run):
    assert [run("build", loans.spec(**GATED), *JSON).code for _ in range(2)] == [1, 1]
    assert not Path("out").exists()


def test_approve_does_not_remove_an_approved_page(loans, run, refused):
    run("build", loans.spec(), "--out", "out", "--format", "html")
    spec = loans.spec(checks=[{"check": "baseline", "path": "out/report.html"}])
    assert "does not write" in refused("build", spec, *JSON, "--approve")


def test_a_users_own_file_is_refused_before_any_work(loans, refused):
    spec = loans.spec(report={"predictions": True, "formats": ["html"]})
    own = {
        "results.json": b'{"format": 1}',
        "profiles.csv": b"model,instance\r\n",
        "contributions.csv": b"mine",
        "figures.csv": b"figure,title\n",
        "report.html": b"<html>mine</html>",
        "predictions.parquet": loans.data.to_parquet(),
    }
    for name, content in own.items():
        Path(name + ".d").mkdir()
        Path(name + ".d", name).write_bytes(content)
        assert "did not write" in refused("build", spec, "--out", name + ".d")
        with pytest.raises(reportgen.InputError, match="did not write"):
            reportgen.build(spec, out=name + ".d")
        if name != "predictions.parquet":
            assert "did not write" in refused("render", APPROVED, "--out", name + ".d", "--format", "html")
    for name in ("mine.csv", "mine.parquet", "other.csv.json"):
        Path(name).write_text("mine")
        assert "did not write" in refused("explain", spec, "--out", name.removesuffix(".json"))
    Path("tests.xml").write_text('<?xml version="1.0"?><testsuites><testcase classname="mine"/></testsuites>')
    assert "did not write" in refused("build", spec, "--junit", "tests.xml")


@pytest.mark.parametrize("incremental", [True, False])
def test_a_signed_pdf_is_neither_replaced_nor_removed(loans, run, refused, incremental):
    support.needs_pango()
    assert run("build", loans.spec(), "--out", "out", "--format", "pdf").code == 0
    assert run("build", loans.spec(title="Second"), "--out", "out", "--format", "pdf").code == 0
    signed = pypdf.PdfWriter(io.BytesIO(loans.files()["report.pdf"]), incremental=incremental)
    signed.add_annotation(0, FreeText(text="Signed", rect=(50, 50, 200, 80)))
    signed.write("out/report.pdf")
    content = loans.files()["report.pdf"]
    assert "report.pdf" in refused("build", loans.spec(title="Third"), "--out", "out", "--format", "pdf")
    assert run("build", "spec.yaml", "--out", "out", "--format", "html").code == 0
    assert loans.files()["report.pdf"] == content


@pytest.mark.parametrize("place", [b"</h1>", b" -->\n"])
def test_an_edited_page_is_neither_replaced_nor_removed(loans, run, refused, place):
    command, page = ("--out", "out", "--format", "html"), Path("out/report.html")
    assert run("build", loans.spec(), *command).code == 0
    page.write_bytes(page.read_bytes().replace(b"\n", b"\r\n"))  # as git checks it out on Windows
    assert run("build", loans.spec(title="Second"), *command).code == 0
    edited = page.read_bytes().replace(place, place + b"<p>Seen and agreed.</p>")
    page.write_bytes(edited)
    assert "report.html" in refused("build", loans.spec(title="Third"), *command)
    assert run("build", "spec.yaml", "--out", "out", "--format", "json").code == 0
    assert page.read_bytes() == edited


def test_a_table_of_explain_is_replaced_until_the_user_edits_it(loans, run, refused):
    assert [run("explain", loans.spec(), "--out", "t.csv").code for _ in range(2)] == [0, 0]
    pd.read_csv("t.csv").assign(note="seen").to_csv("t.csv", index=False)
    assert "changed since" in refused("explain", "spec.yaml", "--out", "t.csv")


def test_the_folder_of_an_earlier_release_is_ours(loans, run):
    Path("out").mkdir()
    shutil.copy(APPROVED, "out")
    Path("out/profiles.csv").write_bytes(b"model,instance,output,feature,feature_value,prediction,plausible\r\n")
    Path("out/contributions.csv").write_bytes(
        b"model,instance,output,reference,feature,feature_value,contribution,low,high\r\n"
    )
    assert run("build", loans.spec(), *JSON).code == 0


def test_modes_are_kept(loans, run):
    commands = [
        ("build", loans.spec(), *JSON, "--junit", "out/checks.xml"),
        ("render", "out/results.json", "--out", "out/again", "--format", "json"),
        ("explain", "spec.yaml", "--out", "out/t.csv"),
    ]
    assert [run(*command).code for command in commands] == [0, 0, 0]
    modes = {path: 0o600 if path.suffix == ".csv" else 0o640 for path in Path("out").rglob("*.*")}
    for path, mode in modes.items():
        path.chmod(mode)
    loans.rules(base=0.3)
    assert [run(*command).code for command in commands] == [0, 0, 0]
    assert (len(modes), {path: path.stat().st_mode & 0o777 for path in modes}) == (9, modes)


def test_predictions_go_with_their_report_and_a_users_own_stay(loans, run):
    path = Path("out/predictions.parquet")
    run("build", loans.spec(report={"predictions": True}), *JSON)
    assert (run("render", "out/results.json", *JSON).code, path.exists()) == (0, True)
    assert (run("build", loans.spec(), *JSON).code, path.exists()) == (0, False)
    run("build", loans.spec(report={"predictions": True}), *JSON)
    assert (run("render", APPROVED, *JSON).code, path.exists()) == (0, False)
    loans.data.to_parquet(path)
    assert (run("build", loans.spec(), *JSON).code, path.exists()) == (0, True)


def test_a_kill_at_any_move_leaves_no_files_of_two_builds(loans, run, monkeypatch):
    """What a kill would leave is what the folder holds at that moment."""
    run("build", loans.spec(report={"predictions": True}), *JSON)
    old, moments, replace = loans.files(), [], os.replace

    def replace_and_keep_a_copy(source, target):
        replace(source, target)
        if "cache" not in Path(target).parts:
            moments.append(shutil.copytree("out", f"moment-{len(moments)}"))

    loans.rules(base=0.3)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace_and_keep_a_copy)
        run("build", "spec.yaml", *JSON)
    new = loans.files()
    assert len(moments) == 8
    for folder in map(Path, moments):
        left = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        assert left.items() <= old.items() or left.items() <= new.items()
        if left not in (old, new):
            assert run("diff", "out/results.json", folder / "results.json").code == 2
            assert run("verify", "spec.yaml", folder / "results.json").code == 2
    assert run("build", "spec.yaml", "--out", moments[5], "--format", "json").code == 0
    assert loans.files(moments[5]) == new


@contextmanager
def room_for(size):
    """A write past this size fails, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "command",
    [
        ("explain", "spec.yaml", "--out", "out/t.parquet"),
        ("explain", "spec.yaml", "--out", "out/t.csv"),
        ("build", "spec.yaml", *JSON, "--junit", "checks.xml"),
        ("render", APPROVED, *JSON),
    ],
    ids=["parquet", "csv", "build", "render"],
)
@pytest.mark.slow
def test_a_full_disk_gives_a_message_and_keeps_the_earlier_files(loans, run, command):
    loans.spec(report={"predictions": True})
    assert run(*command).code == 0
    before = loans.files()
    loans.rules(base=0.3)
    for size in (0, 1_000, max(map(len, before.values())) * 4 // 5):
        with room_for(size):
            ran = run(*command)
        assert (ran.code, "Cannot write" in ran.err, loans.files()) == (2, True, before), ran.err
    assert list(Path().glob("cache/*/partial-*")) == []


def test_a_full_disk_leaves_no_part_of_a_first_spec(loans, run):
    with room_for(10):
        ran = run("init", "loans.csv", "--model", "rules.py:risk")
    assert (ran.code, "Cannot write" in ran.err, Path("report.yaml").exists()) == (2, True, False), ran.err


def test_a_full_disk_behind_the_printed_output_is_no_bug(tmp_path):
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with (tmp_path / "printed").open("w") as printed, room_for(0):
        command = [sys.executable, "-B", "-m", "reportgen", "--version"]
        ran = subprocess.run(command, stdout=printed, stderr=subprocess.PIPE, text=True, env=buffered)
    assert (ran.returncode, ran.stderr.startswith("error: Cannot write"), ran.stderr.count("\n")) == (2, True, 1)


@pytest.mark.parametrize("name", ["logo.jpg", "logo.svg"])
def test_a_cmyk_logo_reaches_the_pdf_as_rgb(loans, run, name):
    support.needs_pango()
    Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save("logo.jpg")
    link = "data:image/jpeg;base64," + base64.b64encode(Path("logo.jpg").read_bytes()).decode()
    Path("logo.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8">'
        f'<image width="8" height="8" href="{link}"/></svg>'
    )
    spec = loans.spec(report={"logo": name}, profiles={"features": []})
    assert run("build", spec, "--out", "out", "--format", "pdf").code == 0
    (picture,) = (file.image for file in pypdf.PdfReader("out/report.pdf").pages[0].images)
    assert (picture.mode, picture.getpixel((4, 4))) == ("RGB", pytest.approx((255, 0, 0), abs=3))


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
