"""Next month's file needs no edit to the spec, and a build says in brief what it found."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

pytestmark = pytest.mark.usefixtures("brief_importance")

LEAN = {"profiles": {"features": ["age"]}}


def left_out(results):
    return [tuple(absence["entry"]) for absence in results["absences"] if absence["left_out"]]


def test_instances_that_are_gone_are_reported_and_the_rest_is_built(loans, run):
    gone = [{"id": "A-999"}, {"row": 150}, {"where": "income > 500"}, {"where": "home == 'boat'"}]
    comparisons = [
        {"compare": "features", "instances": ["A-999"]},
        {"compare": "features", "instances": ["A-1"]},
        {"compare": "instances"},
    ]
    spec = loans.spec(instances=[*gone, {"id": "A-1"}], comparisons=comparisons, **LEAN)
    ran = run("build", spec, "--out", "out", "--format", "html", "--junit", "checks.xml", "--quiet")
    results = loans.results()
    assert (ran.code, results["verdict"], "A-999" in ran.out) == (1, "failed", True)
    assert left_out(results) == [*(("instances", n) for n in range(4)), ("comparisons", 0), ("comparisons", 2)]
    assert (
        [one["name"] for one in results["instances"]] == [one["instance"] for one in results["comparisons"]] == ["A-1"]
    )
    assert "A-999" in (loans.folder / "out/report.html").read_text("utf-8").partition('id="results"')[0]
    assert ElementTree.parse("checks.xml").getroot().get("failures") == "6"
    assert "A-99'" not in str(results)  # a suggestion would give away another row's id
    assert run("verify", spec, "out/results.json").code == 0
    ran = run("plan", spec)
    assert (ran.code, "Did you mean 'A-99'?" in ran.err) == (2, True)


def test_a_report_is_built_without_any_of_its_instances(loans, run):
    spec = loans.spec(instances=[{"id": "B-1"}], comparisons=[{"compare": "features"}, {"compare": "performance"}])
    assert run("build", spec, "--out", "out", "--format", "json").code == 1
    assert [one["compare"] for one in loans.results()["comparisons"]] == ["performance"]


def test_a_comparison_may_name_a_row_that_is_no_longer_picked(loans, run):
    comparisons = [{"compare": "features", "instances": ["A-7"]}]
    spec = loans.spec(instances=[{"pick": "first"}], comparisons=comparisons, **LEAN)
    assert run("build", spec, "--out", "out", "--format", "json").code == 1
    assert left_out(loans.results()) == [("comparisons", 0)]
    assert run("build", loans.spec(comparisons=comparisons, **LEAN)).code == 2  # no data would give that name


def test_a_check_against_an_absent_group_is_not_run(loans, run):
    checks = [{"check": "disparity", "by": "home", "against": group, "min": 0.1} for group in ("boat", "rent")]
    assert run("build", loans.spec(instances=None, checks=checks), "--out", "out", "--format", "json").code == 1
    assert [check["status"] for check in loans.results()["checks"]] == ["not run", "passed"]


@pytest.mark.parametrize(("levels", "code"), [(None, 1), ({"home": {"levels": ["rent", "owner", "boat"]}}, 0)])
def test_an_absent_level_matches_no_row_and_is_reported_unless_it_is_declared(loans, run, levels, code):
    keys = {
        "samples": {"tenants": {"where": "home in ['rent', 'boat']"}},
        "constraints": ["home != 'boat'"],
        "comparisons": [{"compare": "performance", "samples": ["tenants"]}],
    }
    ran = run("build", loans.spec(features=levels, **keys, **LEAN), "--out", "out", "--format", "json")
    results = loans.results()
    assert (ran.code, len(results["absences"]), left_out(results)) == (code, 2 * code, [])
    assert results["comparisons"][0]["measurements"][0]["rows"] == (loans.data.home == "rent").sum()


def test_a_summary_replaces_only_its_own_file_and_adds_to_that_of_a_job(loans, run, monkeypatch):
    label = "<b>*x*</b> [a](b)\n# y"
    spec = loans.spec(features={"age": {"label": label}}, checks=[{"check": "unused", "features": ["age"]}], **LEAN)
    own, notes = loans.folder / "summary.md", loans.folder / "notes.md"

    def code(path):
        return run("build", spec, "--format", "json", "--summary", path).code

    assert code(own) == 0
    text = own.read_text("utf-8")
    assert (code(own), own.read_text("utf-8")) == (0, text)
    html = MarkdownIt().render(text)
    assert "&lt;b&gt;*x*&lt;/b&gt; [a](b) # y" in html

    notes.write_text("Mine")
    assert [code(path) for path in (notes, spec, "build/spec/results.json")] == [2, 2, 2]
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(notes))
    assert code(notes) == 0
    assert notes.read_text("utf-8") == "Mine\n\n" + text.partition("\n<!--")[0]
