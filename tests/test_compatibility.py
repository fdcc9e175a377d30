"""What earlier releases wrote still works. Never regenerate the fixtures: they stand for users' archives."""

import json
import re
import shutil
from dataclasses import replace

import jsonschema
import pytest
from json_support import json_paths
from support import ROOT

from reportgen import InputError, pipeline
from reportgen.caveats.table import find_caveats
from reportgen.diff.reports import diff
from reportgen.render.files import render
from reportgen.results import store
from reportgen.results.base import Assumption
from reportgen.spec.document import load
from reportgen.verification import verify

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
    return document, pipeline.compute(document, pipeline.Options(cache=False))


@pytest.fixture(scope="module")
def repeated(today):
    """The same as `verify` computes it: by the release's own methods, where those have changed since."""
    document, _ = today
    reproducing = replace(document, reproduces=store.read(RELEASED / "results.json"))
    return document, pipeline.compute(reproducing, pipeline.Options(cache=False))


@pytest.fixture
def verified(repeated, tmp_path, monkeypatch):
    """Verifies parsed results against today's, or against others, without computing them again."""
    document, results = repeated

    def compute(asked, fresh):
        assert asked.reproduces is not None
        return fresh

    def call(stored, fresh=results):
        monkeypatch.setattr(pipeline, "compute", lambda asked, _: compute(asked, fresh))
        (tmp_path / "results.json").write_text(json.dumps(stored))
        return verify(document, tmp_path / "results.json", pipeline.Options())

    return call


@pytest.mark.parametrize("fixture", [FIRST, RELEASED], ids=lambda folder: folder.name)
def test_it_opens_whole_and_is_drawn(fixture, run, tmp_path):
    assert run("render", fixture / "results.json", "--out", tmp_path, "--format", "html").code == 0
    old, new = parsed(fixture), parsed(tmp_path)
    assert contains(new | {"format": 1}, old)
    jsonschema.validate(new, json.loads(run("schema", "--results").out))
    assert run("diff", fixture / "results.json", tmp_path / "report.html").code == 0
    sections = re.findall(
        r'<article class="comparison".*?</article>', (tmp_path / "report.html").read_text("utf-8"), re.S
    )
    assert ["<img" in section for section in sections] == [True] * len(old["comparisons"])
    assert len({comparison["compare"] for comparison in old["comparisons"]}) == 9


def test_a_version_1_spec_still_gives_its_results(run, tmp_path):
    assert run("build", FIRST / "spec.yaml", "--out", tmp_path, "--format", "json").code == 1
    ran = run("diff", FIRST / "results.json", tmp_path / "results.json", "--tolerance", 1e-6)
    assert ran.code == 0, ran.out


def test_todays_build_of_the_released_spec_is_no_difference(today):
    released, results = store.read(RELEASED / "results.json"), today[1]
    assert [change.text for change in diff(released, results) + diff(results, released) if change.counts] == []


def test_the_released_report_verifies(verified):
    verdict = verified(parsed(RELEASED))
    assert verdict.follows, verdict.lines


def test_the_released_report_still_verifies_once_drawn_again(verified, run, tmp_path):
    assert run("render", RELEASED / "results.json", "--out", tmp_path / "again", "--format", "json").code == 0
    verdict = verified(parsed(tmp_path / "again"))
    assert verdict.follows, verdict.lines


def test_what_the_release_could_not_record_is_named_and_not_held_against_it(verified, repeated):
    results = repeated[1]
    doubt = Assumption(message="NA was read as missing.", advice="Set data.missing.")
    doubtful = results.revised(data=results.data.revised(assumptions=[doubt]))
    doubtful = doubtful.revised(caveats=find_caveats(doubtful))
    verdict = verified(parsed(RELEASED), doubtful)
    assert verdict.follows, verdict.lines
    assert "A new build would raise caveats that the report's version did not know: assumption." in verdict.lines
    assert [change.text for change in diff(store.read(RELEASED / "results.json"), doubtful) if change.counts] == []

    recent = json.loads(store.dumps(results))
    del recent["data"]["assumptions"]
    assert not verified(recent, doubtful).follows


def test_an_older_version_is_no_excuse_for_lacking_what_it_did_record(verified):
    stored = parsed(RELEASED)
    tried, unnoticed = set(), []
    for path, parent in json_paths(stored):
        field = tuple(key for key in path if isinstance(key, str))
        if isinstance(parent, list) or field in tried or not parent[path[-1]] or path[:2] == ("provenance", "packages"):
            continue
        tried.add(field)
        value = parent.pop(path[-1])
        try:
            if verified(stored).follows:
                unnoticed.append(".".join(field))
        except InputError:
            pass
        parent[path[-1]] = value
    assert {("caveats",), ("models", "performance"), ("explanations", "decision")} <= tried
    # The layout holds the values that it defaults to, and the platform is a claim that nothing can check.
    assert unnoticed == ["layout", "layout.top", "layout.paper", "provenance.platform"]


@pytest.mark.parametrize("version", ["0.0.1", "unknown"])
def test_no_version_is_old_enough_to_excuse_the_first_caveats(verified, version):
    stored = parsed(RELEASED)
    stored["provenance"]["packages"]["reportgen-audit"] = version
    assert not verified(stored | {"caveats": []}).follows


def test_a_users_full_copy_of_the_released_templates_draws_todays_results(today):
    results = today[1]
    page = render(results, ["html"], FIXTURES / "templates-0.3.0").files["report.html"]
    assert store.embedded_json(page) == store.dumps(results)
    sections = re.findall(r'<article class="comparison".*?</article>', page.decode(), re.S)
    assert ["<img" in section for section in sections] == [True] * len(results.comparisons)
    assert page.count(b'<table class="waterfall') == 4  # two models, two instances
    assert b"Performance on" in page
    assert b"Darker cells hold more rows of the data" in page
