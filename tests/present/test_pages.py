"""Whole reports, opened as their readers open them: in Chromium and as PDF."""

import csv
import difflib
import html
import io
import json
import os
import re
import subprocess
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from present.sentences import sentences_of
from pypdf import PdfReader
from support import ROOT, independent, linear, needs_pango, required, tool

import reportgen
from reportgen.schema.results import AnyComparison

SAMPLES = ["bike", "credit", "monitoring", "mortality", "penguins", "species", "validation"]
SNAPSHOTS = Path(__file__).with_name("snapshots")
AWKWARD = ["$5-$20", "_other", "<b>R&D</b>", "{{ 7*7 }}", "=1+1", "Доход", "درآمد"]
LONG = ["x" * 119 + "A", "x" * 119 + "B"]


def awkward_report(out):
    random = np.random.default_rng(0)
    names = AWKWARD + LONG
    data = pd.DataFrame({name: random.normal(size=80) for name in names})
    data["level"] = random.choice(names, 80)
    data["day"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(0, 300, 80), "D")
    models = {
        name: lambda rows, k=k: (rows[names].sum(axis=1) * (1 + k / 9) + (rows["level"] == "=1+1")) * 3e-4
        for k, name in enumerate([*AWKWARD[:5], LONG[0]])
    }
    spec = {
        "title": "</title><script>alert(1)</script>",
        "audit": {
            "purpose": "*Fine*, <i>raw</i> ![x](http://127.0.0.1:9/x.png) [y](javascript:alert(1))",
            "signoff": LONG,
        },
        "decision": {"cutoff": 0, "above": AWKWARD[2], "below": LONG[0]},
        "shapley": {"budget": 2_000},
        "instances": [{"row": 0, "name": LONG[0]}, {"row": 1, "name": "=1+1"}],
        "comparisons": [
            {"compare": "models", "features": ["level", "day", LONG[1]], "instances": ["=1+1"]},
            {"compare": "interaction", "features": ["درآمد", LONG[0]], "instances": ["=1+1"]},
        ],
    }
    with pytest.warns(UserWarning, match="apostrophe"):
        reportgen.build(spec, data=data, models=models, out=out)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    needs_pango()
    folder = tmp_path_factory.mktemp("reports")
    for name in SAMPLES:
        reportgen.build(ROOT / f"specs/{name}.yaml", out=folder / name)
    awkward_report(folder / "awkward")
    crowd = {"instances": [{"pick": "first", "count": 12}], "comparisons": [{"compare": "instances", "features": "a"}]}
    reportgen.build(crowd, data=independent(), models={"m": linear}, out=folder / "crowded")
    short = {"instances": [{"row": 0}], "comparisons": []}
    reportgen.build(short, data=independent(), models={"m": linear}, out=folder / "short")
    return folder


pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


def texts_of(pdf):
    return subprocess.check_output([tool("pdftotext"), "-layout", pdf, "-"], text=True).split("\f")[:-1]


def results_of(reports, name):
    return json.loads((reports / name / "results.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def tab():
    """One for all the tests, since opening a tab takes longer than loading a report."""
    path = tool("chromium")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=path, args=flags).new_page()


OVERFLOWING = """() => [...document.querySelectorAll('body, body *:not(svg *, source)')].filter(element => {
    const box = element.getBoundingClientRect();
    const spills = element.clientWidth > 0 && element.scrollWidth > element.clientWidth + 8;
    return box.right > innerWidth + 0.5 || box.left < -0.5 || spills;
}).map(element => element.outerHTML.slice(0, 120))"""


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("name", [*SAMPLES, "awkward", "crowded"])
def test_nothing_overflows_and_no_request_leaves_the_page(reports, tab, name, width):
    tab.goto("about:blank")
    tab.set_viewport_size({"width": width, "height": 900})
    requests, complaints, address = [], [], (reports / name / "report.html").as_uri()
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.goto(address)
    assert tab.evaluate(OVERFLOWING) == []
    tab.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert tab.evaluate(OVERFLOWING) == []
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert complaints == []
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert tab.evaluate("[...document.querySelectorAll('a[href^=\"#\"]')].every(a => document.querySelector(a.hash))")
    assert tab.locator("script").count() == 0


@pytest.mark.parametrize("name", ["credit", "penguins"])
def test_axe_finds_no_fault_of_accessibility(reports, tab, name):
    axe = Path(required(os.environ.get("AXE_CORE"), "axe-core (set AXE_CORE to axe.min.js)"))
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.goto((reports / name / "report.html").as_uri())
    tab.evaluate(axe.read_text(encoding="utf-8"))
    found = tab.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    assert [(one["id"], one["nodes"][0]["html"][:150]) for one in found] == []


@pytest.mark.parametrize("name", SAMPLES)
def test_the_wording_is_that_of_the_snapshot(reports, name):
    """The snapshots hold wording only: other tests hold the numbers, and that a sentence is true.

    After a change of wording, `make snapshots` rewrites them. They follow the page, but their order is not compared.
    """
    page = (reports / name / "report.html").read_text(encoding="utf-8")
    found, snapshot = sentences_of(page, results_of(reports, name)["features"]), SNAPSHOTS / f"{name}.txt"
    if os.environ.get("REWRITE_SNAPSHOTS"):
        snapshot.write_text("\n".join(found) + "\n", encoding="utf-8")
    stored = snapshot.read_text(encoding="utf-8").splitlines()
    changes = list(difflib.unified_diff(sorted(stored), sorted(found), snapshot.name, "the page", n=0, lineterm=""))
    if changes:
        pytest.fail("\n".join(["The wording changed. If that is meant, run: make snapshots", *changes]), pytrace=False)


def test_users_text_stays_text(reports):
    page = (reports / "awkward/report.html").read_text(encoding="utf-8")
    text = "".join(one.extract_text() for one in PdfReader(reports / "awkward/report.pdf").pages).replace("\n", "")
    for name in AWKWARD + LONG:
        assert f">{html.escape(name)}<" in page
        assert name in text or name == "درآمد"
    assert "<em>Fine</em>, &lt;i&gt;raw" in page
    assert 'href="javascript' not in page
    assert "−0.00<" not in page
    for table in ("contributions.csv", "profiles.csv"):
        cells = {
            cell for row in csv.reader(io.StringIO((reports / "awkward" / table).read_text("utf-8"))) for cell in row
        }
        assert "'=1+1" in cells
        assert "=1+1" not in cells


@pytest.mark.parametrize("name", [*SAMPLES, "awkward", "crowded"])
def test_every_word_of_the_pdf_is_inside_the_margins(reports, name):
    boxes = subprocess.run(
        [tool("pdftotext"), "-bbox", reports / name / "report.pdf", "-"], capture_output=True, text=True
    ).stdout
    edges = re.findall(r'xMin="([-\d.]+)" \S+ xMax="([-\d.]+)"', boxes)
    assert len(edges) > 500
    assert [(left, right) for left, right in edges if float(left) < 44 or float(right) > 552] == []


@pytest.mark.parametrize("name", SAMPLES)
def test_a_page_is_half_empty_only_before_a_table_that_would_not_fit_whole(reports, name):
    boxes = subprocess.check_output([tool("pdftotext"), "-bbox", reports / name / "report.pdf", "-"], text=True)
    top, bottom = 42, 794  # of an A4 page's text, in points
    pages = [map(float, re.findall(r'yMax="([\d.]+)"', page)) for page in boxes.split("<page ")[1:-1]]
    filled = [(max(end for end in ends if end <= bottom) - top) / (bottom - top) for ends in pages]
    for share, following in zip(filled, boxes.split("<page ")[2:], strict=True):
        if share <= 0.55:
            # The table ends with the line that adds it up.
            table_end = re.search(r'yMax="([\d.]+)">Base(?:line)?</word>\s+.+\s+<word[^>]+>[+×]<', following)
            assert table_end, filled
            assert share + (float(table_end[1]) - top) / (bottom - top) > 0.9, filled


@pytest.mark.parametrize("name", SAMPLES)
def test_the_first_page_holds_the_whole_summary(reports, name):
    first = texts_of(reports / name / "report.pdf")[0]
    assert all(words in first for words in ("Findings", "How well", "What drives", "looked for"))


def test_the_validation_takes_at_most_eight_pages(reports):
    assert len(texts_of(reports / "validation/report.pdf")) <= 8


@pytest.mark.parametrize("name", ["credit", "bike", "short"])
def test_the_guide_stands_once(reports, name):
    assert "".join(texts_of(reports / name / "report.pdf")).count("Nothing here is causal") == 1


@pytest.mark.parametrize("name", SAMPLES)
def test_no_instances_table_runs_over_a_page(reports, name):
    pages = texts_of(reports / name / "report.pdf")
    heads = [text.count("Feature and value") for text in pages]
    assert sum(heads) >= len(results_of(reports, name)["instances"])
    assert heads == [len(re.findall(r"(?m)^\s*Base(?:line)? \S+ [+×] ", text)) for text in pages]


def test_the_pdf_has_contents_bookmarks_page_numbers_and_attachments(reports):
    pdf, results = PdfReader(reports / "credit/report.pdf"), results_of(reports, "credit")
    pages = [page.extract_text() for page in pdf.pages]
    items = [item for entry in pdf.outline for item in (entry if isinstance(entry, list) else [entry])]
    bookmarks = {re.sub(r"^\w[\d.]* ", "", item.title): pdf.get_destination_page_number(item) for item in items}
    assert all(f"Page {number} of {len(pages)}" in text for number, text in enumerate(pages, 1))
    assert re.search(rf"Method[ .]+{bookmarks['Method'] + 1}\b", pages[bookmarks["Contents"]])
    for instance in results["instances"]:
        assert "Principal reasons" in pages[bookmarks[instance["name"]]]
    assert "all 5 checks passed" in pages[0]
    assert pdf.attachments["credit.yaml"] == [(ROOT / "specs/credit.yaml").read_bytes()]
    assert pdf.attachments["results.json"] == [(reports / "credit/results.json").read_bytes()]


def test_every_pdf_is_valid_pdf_a_3u(reports, monkeypatch):
    # In so short a run, Java's optimising compiler and parallel collector cost more than they save.
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    files = sorted(reports.glob("*/report.pdf"))
    ran = subprocess.run(
        [tool("verapdf"), "--flavour", "3u", "--format", "text", "-v", *files], capture_output=True, text=True
    )
    assert ran.stdout.count("PASS ") == len(files) == len(SAMPLES) + 3, ran.stdout


def test_a_missing_glyph_is_reported(tmp_path):
    needs_pango()
    (tmp_path / "report.html").write_text("<p>{{ results.title }}</p>")
    spec = {
        "title": "\U0010fffd",
        "instances": [{"row": 0}],
        "comparisons": [],
        "report": {"formats": "pdf", "templates": str(tmp_path)},
    }
    with pytest.warns(UserWarning, match="No installed font has"):
        reportgen.build(
            spec, data=pd.DataFrame({"a": [1, 2]}), models={"m": lambda rows: rows["a"]}, out=tmp_path / "out"
        )


def test_the_samples_show_every_comparison_and_the_svm_predicts_well(reports):
    assert {one["compare"] for name in SAMPLES for one in results_of(reports, name)["comparisons"]} == {
        kind.model_fields["compare"].default for kind in get_args(AnyComparison)
    }
    performance = results_of(reports, "bike")["models"][0]["performance"]
    assert performance["held_out"]
    assert performance["metrics"]["R²"] > 0.75


def test_the_monitoring_sample_fits_on_five_pages(reports):
    assert len(texts_of(reports / "monitoring/report.pdf")) <= 5
