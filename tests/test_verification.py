"""A stored report is drawn again and verified."""

import json
import shutil

import pytest
from support import ROOT, needs_pango

FIXTURE = ROOT / "tests/fixtures/format-1"


def edit(path, change):
    stored = json.loads(path.read_text(encoding="utf-8"))
    change(stored)
    path.write_text(json.dumps(stored))


@pytest.fixture
def report(loans, run):
    assert run("build", loans.spec(), "--out", "out", "--format", "html").code == 0
    return loans.folder / "out"


@pytest.mark.slow
def test_any_of_the_three_files_draws_the_same_bytes_with_no_model_or_data(loans, run):
    needs_pango()
    run("build", loans.spec(audit={"date": "2026-12-01"}), "--out", "out")
    assert run("verify", "spec.yaml", "out/report.pdf").code == 0
    (loans.folder / "edited.pdf").write_bytes(loans.files()["report.pdf"] + b"% changed\n")
    assert run("verify", "spec.yaml", "edited.pdf").code == 1
    for name in ("loans.csv", "rules.py", "spec.yaml"):
        (loans.folder / name).unlink()
    for name, formats in (("results.json", "html"), ("report.html", "html"), ("report.pdf", "html,pdf")):
        assert run("render", f"out/{name}", "--out", name, "--format", formats).code == 0
        assert loans.files(name).items() <= loans.files().items()
    assert loans.files("report.pdf") == loans.files()


def test_verify_passes_and_names_a_changed_input(loans, run, report):
    assert [run("verify", "spec.yaml", report / name).code for name in ("results.json", "report.html")] == [0, 0]
    loans.rules(base=0.41)
    ran = run("verify", "spec.yaml", report / "report.html")
    assert ran.code == 1
    assert "rules.py (model policy) differs" in ran.out
    assert "explanations[policy, A-0, bad, default].prediction: 0.62" in ran.out


def test_verify_catches_an_edited_number_and_an_edited_page(run, report):
    edit(report / "results.json", lambda stored: stored["explanations"][0]["contributions"][0].update(value=0.1))
    ran = run("verify", "spec.yaml", report / "results.json")
    assert (ran.code, "contributions[income].value: 0.1 in the report" in ran.out) == (1, True)
    page = report / "report.html"
    page.write_bytes(page.read_bytes().replace(b">0.620<", b">0.420<"))
    ran = run("verify", "spec.yaml", page)
    assert (ran.code, "it was edited" in ran.out) == (1, True)


def test_verify_tells_another_version_from_another_result(run, report):
    def older(stored):
        stored["provenance"]["packages"]["numpy"] = "1.0"
        stored["explanations"][0]["baseline"] += 1e-16

    edit(report / "results.json", older)
    ran = run("verify", "spec.yaml", report / "results.json")
    assert ran.code == 0
    assert "numpy: version 1.0 in the report" in ran.out
    assert "changed no result" in ran.out


def test_verify_does_not_trust_the_cache(loans, run):
    (loans.folder / "base.txt").write_text("0.2")
    (loans.folder / "rules.py").write_text(
        "def risk(rows):\n    return float(open('base.txt').read()) + rows['age'] / 200\n"
    )
    run(
        "build",
        loans.spec(models={"m": {"callable": "rules.py:risk", "cache": True}}),
        "--out",
        "out",
        "--format",
        "json",
    )
    (loans.folder / "base.txt").write_text("0.3")
    assert run("verify", "spec.yaml", "out/results.json").code == 1


def test_nothing_in_a_report_is_run(loans, run, report):
    def hostile(stored):
        stored["title"] = "{{ 7*7 }}"
        stored["provenance"]["spec"] = "models: {m: {callable: 'evil.py:f'}}\nreport: {templates: evil}"

    (loans.folder / "evil.py").write_text("open('touched', 'w')")
    edit(report / "results.json", hostile)
    assert run("render", report / "results.json", "--out", "again", "--format", "html").code == 0
    assert run("verify", "spec.yaml", report / "results.json").code == 1
    assert b"<bdi>{{ 7*7 }}</bdi>" in loans.files("again")["report.html"]
    assert not (loans.folder / "touched").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored.update(format=2), "newer results format 2"),
        (lambda stored: stored.pop("format"), "not a reportgen report"),
        (lambda stored: stored.pop("instances"), "damaged at instances"),
        (lambda stored: stored["explanations"].clear(), "damaged"),
        (lambda stored: stored["layout"].update(logo="file:///logo.png"), "damaged at layout.logo"),
    ],
)
def test_a_report_that_cannot_be_read_is_refused(run, tmp_path, change, message):
    path = shutil.copy(FIXTURE / "results.json", tmp_path / "results.json")
    edit(path, change)
    ran = run("diff", path, path)
    assert (ran.code, message in ran.err) == (2, True)


@pytest.mark.parametrize("content", [b"", b"%PDF-1.7 cut short", b"<html></html>", b"\xff\xfe\x00"])
def test_another_kind_of_file_is_refused(run, tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    ran = run("render", tmp_path / "file", "--format", "json", "--out", tmp_path / "out")
    assert (ran.code, "not a reportgen report" in ran.err) == (2, True)


def test_claiming_another_version_does_not_pass_an_edited_page_as_checked(loans, run, report):
    def verified(package, *flags):
        edit(report / "results.json", lambda stored: stored["provenance"]["packages"].update({package: "0.1"}))
        page = loans.folder / "forged/report.html"
        page.unlink(missing_ok=True)
        assert run("render", report / "results.json", "--out", "forged", "--format", "html").code == 0
        page.write_bytes(page.read_bytes().replace(b">0.620<", b">0.420<"))
        return run("verify", "spec.yaml", page, *flags)

    assert run("verify", "spec.yaml", report / "report.html", "--strict").code == 0
    assert [verified("jinja2", *flags).code for flags in ([], ["--no-strict"])] == [1, 1]
    ran = verified("matplotlib")
    assert (ran.code, "could NOT be checked" in ran.out.splitlines()[0]) == (1, True)
    assert verified("matplotlib", "--no-strict").code == 0


def test_claiming_another_version_does_not_pass_an_edited_sentence(loans, run):
    def reassure(stored):
        stored["provenance"]["packages"]["jinja2"] = "3.0.0"
        stored["checks"][0]["message"] = "All is well."

    spec = loans.spec(checks=[{"check": "contribution", "feature": "income", "max": 0}])
    run("build", spec, "--out", "out", "--format", "json")
    edit(loans.folder / "out/results.json", reassure)
    assert run("render", "out/results.json", "--out", "forged", "--format", "html").code == 0
    assert [run("verify", spec, file).code for file in ("out/results.json", "forged/report.html")] == [1, 1]


@pytest.mark.parametrize("key", ["overview", "caveats"])
def test_claiming_an_older_release_excuses_nothing_that_is_missing(loans, run, key):
    def shorten(stored):
        stored["provenance"]["packages"]["reportgen-audit"] = "0.3.0"
        assert stored.pop(key)

    run("build", loans.spec(), "--out", "out", "--format", "json")
    edit(loans.folder / "out/results.json", shorten)
    for flags in ([], ["--no-strict"]):
        ran = run("verify", "spec.yaml", "out/results.json", *flags)
        assert (ran.code, f"{key}: absent" in ran.out, "reportgen 0.3.0" in ran.out) == (1, True, True)


def test_a_spec_that_only_another_release_builds_names_that_release(loans, run):
    run("build", loans.spec(), "--out", "out", "--format", "json")
    loans.spec(profiles={"features": ["nothing"]})
    assert run("verify", "spec.yaml", "out/results.json").code == 2
    edit(
        loans.folder / "out/results.json", lambda it: it["provenance"]["packages"].update({"reportgen-audit": "0.3.0"})
    )
    ran = run("verify", "spec.yaml", "out/results.json")
    assert (ran.code, "reportgen 0.3.0" in ran.out) == (1, True)
    assert run("verify", "spec.yaml", "out/results.json", "--no-code").code == 2


def test_claiming_another_approved_report_does_not_pass_a_failed_baseline(loans, run):
    def pass_it(stored):
        stored["checks"][0]["status"] = "passed"
        is_open = any(one["about"] != "method" and one["severity"] != "note" for one in stored["caveats"])
        stored["verdict"] = "attention" if is_open else "clear"
        stored["provenance"]["inputs"][-1]["sha256"] = "0" * 64

    run("build", loans.spec(), "--out", "approved", "--format", "json")
    loans.rules(base=0.3)
    spec = loans.spec(checks=[{"check": "baseline", "path": "approved/results.json"}])
    assert run("build", spec, "--out", "out", "--format", "json").code == 1
    assert run("verify", spec, "out/results.json").code == 0
    edit(loans.folder / "out/results.json", pass_it)
    ran = run("verify", spec, "out/results.json")
    assert (ran.code, "baseline check could NOT be checked" in ran.out) == (1, True)


def test_a_report_still_verifies_after_it_has_become_the_baseline(loans, run, report):
    loans.rules(base=0.3)
    run(
        "build",
        loans.spec(checks=[{"check": "baseline", "path": "out/results.json"}]),
        "--out",
        "out",
        "--format",
        "json",
        "--approve",
    )
    ran = run("verify", "spec.yaml", "out/results.json")
    assert (ran.code, "was not repeated" in ran.out) == (0, True)
