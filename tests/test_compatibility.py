"""What earlier releases wrote still works. Never regenerate the fixtures: they stand for users' archives."""

import json
import re
import shutil

import jsonschema
import pytest
from support import ROOT, says

from reportgen import pipeline
from reportgen.review.caveats import find_caveats
from reportgen.review.diff import diff
from reportgen.schema import store
from reportgen.schema.base import Assumption
from reportgen.schema.document import load
from reportgen.schema.json_schema import json_schema

FIXTURES = ROOT / "tests/fixtures"
FIRST = FIXTURES / "format-1"
RELEASED = FIXTURES / "format-1-comparisons"


def parsed(folder):
    return json.loads((folder / "results.json").read_text(encoding="utf-8"))


def contains(new, old):
    if isinstance(old, dict):
        return all(contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    """The released spec, and its results as they are computed now."""
    folder = shutil.copytree(RELEASED, tmp_path_factory.mktemp("released") / "copy")
    document = load(folder / "spec.yaml")
    return document, pipeline.compute(document, pipeline.Options(cache=False))[0]


@pytest.fixture(scope="module")
def validator():
    schema = json_schema(of_results=True)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name)
def test_it_opens_whole_and_is_drawn(fixture, validator, run, tmp_path):
    assert run("render", fixture / "results.json", "--out", tmp_path, "--format", "html").code == 0
    old, new = parsed(fixture), parsed(tmp_path)
    assert contains(new | {"format": 1}, old)
    validator.validate(new)
    assert run("diff", fixture / "results.json", tmp_path / "report.html").code == 0
    sections = re.findall(
        r'<article class="comparison" id="comparison-.*?</article>', (tmp_path / "report.html").read_text("utf-8"), re.S
    )
    assert len(sections) == len(old["comparisons"]) > 3
    for section, comparison in zip(sections, old["comparisons"], strict=True):
        assert "<img" in section or "<table" in section or comparison.get("obstacle"), comparison["compare"]


@pytest.mark.slow
def test_a_version_1_spec_still_gives_its_results(run, tmp_path):
    assert run("build", FIRST / "spec.yaml", "--out", tmp_path, "--format", "json").code == 1
    ran = run("diff", FIRST / "results.json", tmp_path / "results.json", "--tolerance", 1e-6)
    # That release judged the check on its instances alone.
    (change,) = ran.out.splitlines()[1:-1]
    assert says(change, "reason", "age", "passed → failed")


def test_todays_build_of_the_released_spec_is_no_difference(today):
    released, results = store.read(RELEASED / "results.json"), today[1]
    assert [change.text for change in diff(released, results) + diff(results, released) if change.counts] == []


@pytest.mark.parametrize("flags", [[], ["--no-strict"]])
def test_verify_names_the_release_whose_report_it_cannot_confirm(run, today, monkeypatch, flags):
    monkeypatch.setattr(pipeline, "compute", lambda *_: (today[1], {}))
    ran = run("verify", RELEASED / "spec.yaml", RELEASED / "results.json", *flags)
    release = parsed(RELEASED)["provenance"]["packages"]["reportgen-audit"]
    assert (ran.code, f"reportgen {release} wrote it" in ran.out, "does not follow" in ran.out) == (1, True, False)


def test_a_warning_that_the_release_could_not_raise_is_no_difference(today):
    results = today[1]
    doubt = Assumption(message="NA was read as missing.", advice="Set data.missing.")
    doubtful = results.revised(data=results.data.revised(assumptions=[doubt]))
    doubtful = doubtful.revised(caveats=find_caveats(doubtful.revised(caveats=[])))
    assert [change.text for change in diff(store.read(RELEASED / "results.json"), doubtful) if change.counts] == []


def test_each_release_is_credited_with_the_caveats_that_it_knew():
    earlier, later = (store.read(folder / "results.json") for folder in (RELEASED, FIXTURES / "format-1-validation"))
    assert ("drift" in earlier.known_caveats, "drift" in later.known_caveats) == (False, True)
    assert {caveat.code for caveat in later.caveats} <= set(later.known_caveats)


@pytest.mark.parametrize("name", ["format-1-validation", "format-1-rates"])
@pytest.mark.slow
def test_a_spec_of_the_last_release_gives_the_same_explanations(name, run, tmp_path):
    assert run("build", FIXTURES / name / "spec.yaml", "--out", tmp_path, "--format", "json").code in (0, 1)
    old, new = (
        [part["value"] for explanation in parsed(folder)["explanations"] for part in explanation["contributions"]]
        for folder in (FIXTURES / name, tmp_path)
    )
    assert new == pytest.approx(old, abs=1e-12)
    assert len(old) >= 6
