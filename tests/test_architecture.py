"""The analysis that docs/architecture.md walks through is put into a copy of the package, and used."""

import json
import os
import re
import shutil
import subprocess
import sys

import jsonschema
import pytest
import yaml
from markdown_it import MarkdownIt
from support import ROOT, independent

PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
HEAVY = ["matplotlib", "numpy", "pandas", "scipy", "sklearn", "weasyprint"]

# Runs several commands in one process, since importing the libraries takes most of a command's time.
COMMANDS = """
import contextlib, io, json, sys
from reportgen import cli

ran = {}
for name, line in json.loads(sys.argv[1]).items():
    sys.argv = ["reportgen", *line.split()]
    printed = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            cli.main()
        except SystemExit as ended:
            printed.seek(0)
            ran[name] = {"code": ended.code or 0, "text": printed.read(), "modules": list(sys.modules)}
print(json.dumps({"package": cli.__file__, "ran": ran}))
"""


def block(file_name):
    """The fenced block whose first line names this file, without that line."""
    fences = [token.content.partition("\n") for token in MarkdownIt().parse(PAGE) if token.type == "fence"]
    (text,) = (rest for first, _, rest in fences if file_name in first.split())
    return text


def run_commands(folder, **lines):
    done = subprocess.run(
        [sys.executable, "-c", COMMANDS, json.dumps(lines)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    assert answer["package"].startswith(str(folder))
    return answer["ran"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nudge").resolve()
    package = folder / "reportgen"
    shutil.copytree(ROOT / "reportgen", package, ignore=shutil.ignore_patterns("templates"))
    shutil.copytree(ROOT / "templates", package / "templates")
    (package / "analyses/nudge.py").write_text(block("reportgen/analyses/nudge.py"), encoding="utf-8")
    with (package / "present/effects.py").open("a", encoding="utf-8") as presenters:
        presenters.write(block("reportgen/present/effects.py"))
    document, last = package / "present/document.py", '    "drift": gaps.drift,\n'
    text = document.read_text(encoding="utf-8").replace(last, last + block("reportgen/present/document.py"))
    document.write_text(text, encoding="utf-8")
    table = package / "analyses/table.py"
    line = block("reportgen/analyses/table.py")
    table.write_text(table.read_text(encoding="utf-8").replace("MODULES = (\n", f"MODULES = (\n{line}"), "utf-8")

    independent(40).assign(kind=["p", "q"] * 20).to_csv(folder / "data.csv", index=False)
    (folder / "rules.py").write_text(
        "def old(rows):\n    return 3 * rows['a'] - 2 * rows['b'] + 0.5 * rows['c']\n"
        "def new(rows):\n    return 4 * rows['a'] - 2 * rows['b'] + 0.5 * rows['c']\n"
    )
    for name, function, comparisons in (
        ("old", "old", block("spec.yaml")),
        ("new", "new", block("spec.yaml")),
        ("wrong", "old", "comparisons: [{compare: nudge, features: [kind]}]"),
    ):
        spec = {"data": {"path": "data.csv"}, "models": {"m": {"callable": f"rules.py:{function}"}}}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(spec | {"instances": [{"row": 0}]}) + comparisons)
    return folder


@pytest.fixture(scope="module")
def built(folder):
    ran = run_commands(
        folder,
        old="build old.yaml --out old --format html",
        new="build new.yaml --out new --format json",
        wrong="build wrong.yaml --out wrong --format json",
        verify_page="verify old.yaml old/report.html --strict",
        spec_schema="schema",
        results_schema="schema --results",
    )
    assert (ran["old"]["code"], ran["new"]["code"]) == (0, 0), ran["old"]["text"]
    return ran


def results(folder):
    return json.loads((folder / "old/results.json").read_text(encoding="utf-8"))


def test_its_numbers_are_the_slopes_times_the_step(folder, built):
    (nudge,) = results(folder)["comparisons"]
    assert nudge["changes"] == pytest.approx({"a": 3 * 2, "b": -2 * 2})


def test_its_section_is_on_the_page(folder, built):
    page = (folder / "old/report.html").read_text(encoding="utf-8")
    section = re.search(r'<article class="comparison".*?</article>', page, re.DOTALL)[0]
    assert " ".join(re.sub("<[^>]*>", " ", section).split()) == (
        "Each feature raised by 2 row 0 The largest move of the prediction is 6.00. "
        "Feature Change in the prediction a +6.00 b −4.00"
    )


def test_its_refusal_is_placed_in_the_spec(built):
    assert built["wrong"]["code"] == 2
    assert re.search(r"wrong\.yaml:\d+.*'kind' is not a continuous number", built["wrong"]["text"], re.DOTALL)


def test_both_schemas_know_it(folder, built):
    spec_schema, results_schema = (json.loads(built[name]["text"]) for name in ("spec_schema", "results_schema"))
    spec = yaml.safe_load((folder / "old.yaml").read_text())
    jsonschema.validate(spec, spec_schema)
    jsonschema.validate(results(folder), results_schema)
    spec["comparisons"][0]["stride"] = 2
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(spec, spec_schema)


def test_verify_recomputes_it(folder, built):
    assert built["verify_page"]["code"] == 0
    edited = results(folder)
    edited["comparisons"][0]["changes"]["b"] = -4.001
    (folder / "edited.json").write_text(json.dumps(edited))
    ran = run_commands(folder, verify="verify old.yaml edited.json")["verify"]
    assert ran["code"] == 1
    assert "changes.b: -4.001 in the report, -4 recomputed" in ran["text"]


def test_diff_compares_it_and_like_help_imports_nothing_heavy(folder, built):
    ran = run_commands(
        folder,
        help="--help",
        same="diff old/results.json old/report.html",
        other="diff old/results.json new/results.json",
    )
    assert [ran[name]["code"] for name in ("help", "same", "other")] == [0, 0, 1]
    assert "Each feature raised by 2, row 0: changes.a 6.00 → 8.00\n" in ran["other"]["text"]
    assert [name for name in HEAVY if name in ran["other"]["modules"]] == []


def test_every_file_that_the_page_names_exists():
    named = set(re.findall(r"`([\w/]+(?:/|\.py|\.md))`", PAGE))
    named -= {"analysis.py", "compute.py", "structure.py", "table.py", "catboost.py"}
    assert [name for name in named if not (ROOT / name).exists() and not (ROOT / "reportgen" / name).exists()] == []
