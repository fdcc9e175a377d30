"""The first page, the checks and the author's own words."""

import hashlib
import html
import re

import numpy as np
import pytest
from sklearn.metrics import r2_score
from support import build, independent, linear

from reportgen.present.blocks import Chart, Section, Tabular
from reportgen.present.document import document_of
from reportgen.present.text import plain

BROKEN = {"constraints": ["a < 9"]}  # raises constraint-violated, a warning about the data
ANSWER = {"code": "constraint-violated", "text": "Accepted by the committee."}


def part(page, anchor):
    return html.unescape(re.search(rf'id="{anchor}".*?</section>', page, re.S)[0])


def first_page_table(report, title):
    (table,) = (one for one in document_of(report.results).exhibits() if one.title.startswith(title))
    assert table.section == "Summary"
    return {plain(row.cells[0].text): [plain(cell.text) for cell in row.cells[1:]] for row in table.rows}


def test_what_drives_the_model_is_shown_without_instances_and_beside_the_specs_own_comparisons():
    data = independent()
    report = build(data, instances=[], comparisons=[{"compare": "ale"}])
    expected = {
        name: abs(slope * (data[name] - data[name].mean())).mean()
        for name, slope in zip("abc", (3, -2, 0.5), strict=True)
    }
    assert {size.feature: size.value for size in report.results.importance.sizes} == pytest.approx(expected)
    assert list(first_page_table(report, "What drives")) == ["a", "b", "c"]


def test_performance_is_shown_for_each_sample_that_has_outcomes():
    data = independent(300)
    data["y"] = (linear(data) + np.random.default_rng(1).normal(0, 4, 300)).where(data["c"] < 8)
    samples = {"early": "c < 4", "late": "c >= 4 and c < 8", "live": "c >= 8"}
    report = build(data, target="y", samples={name: {"where": where} for name, where in samples.items()})
    table = first_page_table(report, "How well")
    assert list(table) == ["early", "late"]
    for name, cells in table.items():
        rows = data.query(samples[name])
        assert float(cells[0]) == pytest.approx(r2_score(rows["y"], linear(rows)), abs=6e-4)


def test_an_answer_clears_the_verdict_and_the_check_but_the_finding_stays_in_print():
    checks = [{"check": "caveats", "severity": "warning"}]
    assert build(**BROKEN).results.verdict == "attention"
    assert build(**BROKEN, checks=checks).results.verdict == "failed"
    assert build(**BROKEN, checks=[{"check": "caveats", "severity": "serious"}]).results.verdict == "attention"
    answered = build(**BROKEN, checks=checks, audit={"responses": [ANSWER | {"feature": "a"}]})
    assert answered.results.verdict == "clear"
    finding = part(answered.to_html(), "finding-1")
    assert "a < 9" in finding
    assert ANSWER["text"] in finding


def test_the_authors_findings_count_and_are_answered_by_title():
    findings = [{"title": "No owner", "severity": "serious", "due": "2027-03-01"}, {"title": "No manual"}]
    checks = [{"check": "caveats", "severity": "serious"}]
    report = build(audit={"findings": findings}, checks=checks)
    assert report.results.verdict == "failed"
    assert "2027-03-01" in part(report.to_html(), "summary")
    responses = [{"code": "own-finding", "title": "No owner", "text": "Found one."}]
    assert build(audit={"findings": findings, "responses": responses}, checks=checks).results.verdict == "attention"


def test_an_answer_that_matches_nothing_is_reported_on_the_page_and_in_the_terminal(loans, run):
    spec = loans.spec(constraints=["age < 60"], audit={"responses": [ANSWER | {"feature": "income"}]})
    ran = run("build", spec, "--out", "out", "--format", "html")
    assert "matches no finding" in ran.err
    assert "matches no finding" in part(loans.files()["report.html"].decode(), "summary")
    assert [one["response"] for one in loans.results()["caveats"] if one["code"] == ANSWER["code"]] == [None]


def test_a_section_from_a_file_is_an_input_whose_editing_computes_nothing(loans, run):
    models, file = {"policy": {"callable": "rules.py:risk", "cache": True}}, loans.folder / "scope.md"
    spec = loans.spec(models=models, audit={"sections": [{"title": "<Scope>", "path": "scope.md"}]})
    assert run("build", spec, "--out", "out", "--format", "html").code == 2
    file.write_bytes("café".encode("cp1252"))
    assert run("build", spec, "--out", "out", "--format", "html").code == 2
    file.write_text("Old.")
    run("build", spec, "--out", "out", "--format", "html")
    file.write_text("## Loans\n\n- <b>one</b>\n\n#### Sums\n\n| x |\n| - |\n| 1 |\n", encoding="utf-8-sig")
    assert "come from the cache" in run("build", spec, "--out", "out", "--format", "html").err
    digests = {one["path"]: one["sha256"] for one in loans.results()["provenance"]["inputs"]}
    assert digests["scope.md"] == hashlib.sha256(file.read_bytes()).hexdigest()
    page = loans.files()["report.html"].decode()
    for piece in ("&lt;Scope&gt;", "<h3>Loans</h3>", "<h4>Sums</h4>", "<li>&lt;b&gt;one", "<td>1</td>"):
        assert piece in page
    assert run("verify", spec, "out/report.html").code == 0
    file.write_text("Another text.")
    assert run("verify", spec, "out/report.html").code == 1


def test_failed_checks_come_first_and_each_links_to_a_figure_or_a_table():
    data = independent()
    checks = [
        {"check": "monotone", "feature": "a", "direction": "increasing"},
        {"check": "monotone", "feature": "b", "direction": "increasing", "models": ["m"]},
        {"check": "unused", "features": ["c"]},
        {"check": "agreement", "max": 1},
        {"check": "contribution", "feature": "a", "max": 1},
        {"check": "not-a-reason", "features": ["a"]},
        {"check": "caveats", "severity": "warning"},
    ]
    models = {"m": linear, "other": lambda rows: linear(rows) + rows["c"]}
    report = build(data, models, checks=checks, decision={"cutoff": 7}, **BROKEN)
    document = document_of(report.results)
    sections = {block.id: block for block, _ in document.blocks() if isinstance(block, Section)}
    table = sections["checks"].blocks[0]
    assert [plain(row.cells[3].text) for row in table.rows] == ["failed"] * 6 + ["passed"]
    assert all(row.cells[1].text and row.cells[2].text for row in table.rows)
    assert float(table.rows[2].cells[2].text) == pytest.approx(data["c"].max(), abs=0.006)
    for row in table.rows[:6]:
        link = row.cells[4].text
        assert plain(link) == f"Section {sections[link.to].number}"
        assert any(isinstance(block, Tabular | Chart) and within.id == link.to for block, within in document.blocks())
    (curve,) = report.results.checks[1].proof.series.values()
    assert np.diff(curve) == pytest.approx(-2 * np.diff(report.results.checks[1].proof.at))


def test_tables_and_figures_are_numbered_in_order_and_the_model_comes_before_the_cases():
    document = document_of(build(comparisons=[{"compare": "features"}, {"compare": "population"}]).results)
    for kind, word in ((Tabular, "Table"), (Chart, "Figure")):
        labels = [one.label for one in document.exhibits() if isinstance(one, kind)]
        assert labels == [f"{word} {place + 1}" for place in range(len(labels))]
    numbers = {entry.id: entry.number for entry in document.contents()}
    assert [numbers[name] for name in ("comparison-2", "instance-1", "method")] == ["2.2", "3.1", "B"]


def test_a_report_from_memory_does_not_promise_that_verify_can_check_it():
    assert "cannot check this report" in part(build().to_html(), "provenance")


def test_a_finding_of_the_authors_is_not_said_to_bear_on_a_case():
    page = build(audit={"findings": [{"title": "No owner"}]}, instances=[{"row": 0}]).to_html()
    assert "No owner" in part(page, "summary")
    assert "a finding of the author" not in page
