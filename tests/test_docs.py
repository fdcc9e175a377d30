"""The manual is held to the code: its examples run, its tables match, and its links lead somewhere.

Each page is played from top to bottom in a folder with samples/, specs/ and the files of validate.md. By its language,
a fenced block is:

- sh: run line by line, apart from installs and make. `# exits 1` gives the status to expect.
- python: executed, in one namespace for the page.
- yaml: written to the file that a first line `# name.yaml` or `# add to name.yaml` names. A CI job is left to
  cli/test_gate_job.py. Anything else replaces those keys in a least spec, which must then validate.
- jinja: compared with the file that a first line `{# name #}` names.
- text: no example, but a diagram or a formula.
"""

import json
import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import get_args

import pytest
import typer.main
import yaml
from markdown_it import MarkdownIt

import reportgen
from reportgen.cli import app
from reportgen.core import limits
from reportgen.present import csv
from reportgen.review.caveats import TITLES
from reportgen.schema.checks import AnyCheck
from reportgen.schema.document import load
from reportgen.schema.fields import SpecSection
from reportgen.schema.json_schema import descriptions
from reportgen.schema.results import Results
from reportgen.schema.spec import AnyEntry, Spec

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "samples/README.md", *sorted(DOCS.glob("*.md"))]
# Installs, make, and the commands behind make's targets.
SETS_UP = re.compile(r"\b(install|apt-get|make|venv|git clone|pytest)\b(?!/)|^(cd|source|\.) |benchmarks/")
LEAST_SPEC = {"models": {"champion": {"path": "champion.joblib"}}, "instances": [{"row": 0}]}


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def examples(page):
    return [(token.info, token.content) for token in tokens(page) if token.type == "fence" and token.info != "text"]


def table_rows(page):
    """Each row of each table, by its column headings, with the heading that it stands under."""
    section, headings, cells, every = "", [], [], tokens(page)
    for token, following in zip(every, [*every[1:], None], strict=True):
        if token.type == "heading_open":
            section = following.content.strip("`")
        elif token.type == "table_open":
            headings = []
        elif token.type in ("th_open", "td_open"):
            (headings if token.type == "th_open" else cells).append(following.content)
        elif token.type == "tr_close" and cells:
            yield section, dict(zip(headings, cells, strict=True))
            cells = []


def column(page, heading):
    """The names in backticks under a column heading, in order."""
    return [name for _, row in table_rows(DOCS / page) for name in re.findall("`([^`]+)`", row.get(heading, ""))]


class Reader:
    """Does what a page says, in the working folder."""

    def __init__(self, run):
        self.run, self.names = run, {}

    def follow(self, blocks):
        actions = {
            "sh": self.shell,
            "python": self.python,
            "yaml": self.yaml,
            "jinja": self.jinja,
        }
        for language, content in blocks:
            assert language in actions, f"no way to test a block marked '{language}':\n{content}"
            actions[language](content)

    def shell(self, content):
        for line in content.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            if words and not SETS_UP.search(" ".join(words)):
                expected = re.search(r"# exits (\d)", line)
                code, text = self.command(line, words)
                assert code == (int(expected[1]) if expected else 0), f"{line}\n{text}"

    def command(self, line, words):
        if Path(words[0]).name != "reportgen":
            done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, timeout=60)
            return done.returncode, done.stdout + done.stderr
        arguments, target = (words[1:-2], words[-1]) if words[-2] in (">", ">>") else (words[1:], None)
        done = self.run(*arguments)
        if target:
            Path(target).write_text(done.out, encoding="utf-8")
        return done.code, done.out + done.err

    def python(self, content):
        exec(content, self.names)

    def yaml(self, content):
        named, parsed = re.match(r"# (add to )?(\S+\.ya?ml)\n", content), yaml.safe_load(content)
        if named and named[2].endswith(".yml"):
            assert parsed["jobs"]
        elif named:
            with Path(named[2]).open("a" if named[1] else "w", encoding="utf-8") as file:
                file.write(content)
            load(named[2])
        else:
            rest = {key: value for key, value in LEAST_SPEC.items() if key not in parsed}
            Path("fragment.yaml").write_text(content + (yaml.safe_dump(rest) if rest else ""), encoding="utf-8")
            load("fragment.yaml")

    def jinja(self, content):
        name, text = re.fullmatch(r"\{# (\S+) #\}\n(.*)", content, re.DOTALL).groups()
        assert Path(name).read_text(encoding="utf-8") == text


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=page_name)
@pytest.mark.slow
def test_examples_work(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("samples", "specs"):
        shutil.copytree(ROOT / folder, folder)
    if page.name != "validate.md":
        Reader(run).follow(block for block in examples(DOCS / "validate.md") if block[0] in ("python", "yaml"))
    Reader(run).follow(examples(page))
    if page.name == "README.md":
        first = json.loads(Path("build/report/results.json").read_text(encoding="utf-8"))["caveats"][0]
        assert (first["code"], first["features"]) == ("broken-feed", ["income"])
    if page.name == "validate.md":
        caveats = json.loads(Path("build/loans/results.json").read_text(encoding="utf-8"))["caveats"]
        assert "protected-input" in [caveat["code"] for caveat in caveats]


def anchors(page):
    every = tokens(page)
    titles = [every[place + 1].content for place, token in enumerate(every) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_resolve(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    links = [child.attrs.get("href") or child.attrs["src"] for child in inline if child.type in ("link_open", "image")]
    broken = []
    for link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and (not target.exists() or (anchor and anchor not in anchors(target))):
            broken.append(link)
    assert broken == []


def sections_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, SpecSection):
        return [annotation]
    parts = get_args(annotation)
    return [section for part in parts for section in sections_in(part)]


def test_spec_page_is_up_to_date():
    written = runpy.run_path(str(DOCS / "keys.py"))["page"]()
    assert (DOCS / "spec.md").read_text(encoding="utf-8") == written, "run: make keys"


def every_section(section=Spec):
    yield section
    for field in section.model_fields.values():
        for inner in sections_in(field.annotation):
            yield from every_section(inner)


def test_spec_page_describes_every_key_with_its_default():
    page = (DOCS / "spec.md").read_text(encoding="utf-8")
    for section in every_section():
        for name, field in section.model_fields.items():
            if name not in ("compare", "check"):
                assert descriptions(section)[field.alias or name].replace("\n", " ") in page, (section, name)
                shown = re.findall(rf"`{field.alias or name}(?:: ([^`]+))?`", page)
                assert shown, (section, name)
                if isinstance(field.default, str | int | float):
                    assert field.default in map(yaml.safe_load, shown), (section, name)


def test_spec_page_describes_every_comparison_and_check():
    entries = {"compare": get_args(AnyEntry), "check": get_args(AnyCheck)}
    kinds = [get_args(one.model_fields[tag].annotation)[0] for tag in entries for one in entries[tag]]
    assert sorted(column("spec.md", "Kind")) == sorted(kinds)
    assert [one for tag in entries for one in entries[tag] if not one.__doc__] == []


def test_every_picture_is_one_that_the_script_draws_and_a_page_shows():
    script = runpy.run_path(str(DOCS / "pictures.py"))
    drawn = {f"{name}.png" for name in (*script["COMPARISONS"], *script["PARTS"])}
    shown = {name for page in PAGES for name in re.findall(r"pictures/(\w+\.png)", page.read_text(encoding="utf-8"))}
    assert drawn == shown == {path.name for path in (DOCS / "pictures").iterdir()}


def test_reading_page_lists_every_caveat_with_its_title():
    rows = [row for _, row in table_rows(DOCS / "reading.md") if "Code" in row]
    assert [(row["Code"].strip("`"), row["Meaning"].partition(".")[0]) for row in rows] == list(TITLES.items())


def test_limits_page_gives_every_limit():
    rows = [row for _, row in table_rows(DOCS / "limits.md") if "Name" in row]
    stated = {row["Name"].strip("`"): int(row["At most"].replace(",", "")) for row in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}


def test_results_page_lists_every_key_and_column():
    assert sorted(column("results.md", "Key")) == sorted(Results.model_fields)
    assert column("results.md", "Columns") == [*csv.CONTRIBUTION_COLUMNS, *csv.PROFILE_COLUMNS]


def test_commands_page_lists_every_command_with_its_options():
    rows = [row for _, row in table_rows(DOCS / "commands.md") if "Command" in row]
    documented = {row["Command"].strip("`").split()[0]: set(re.findall(r"--[\w-]+", row["Options"])) for row in rows}
    assert documented == {
        name: {
            flag
            for parameter in command.params
            for flag in parameter.opts + parameter.secondary_opts
            if flag.startswith("--")
        }
        for name, command in typer.main.get_command(app).commands.items()
    }


def test_commands_page_lists_the_public_python_names():
    assert sorted(column("commands.md", "Name")) == sorted(reportgen.__all__)


def test_templates_page_lists_every_block():
    source = (ROOT / "templates/report.html").read_text(encoding="utf-8")
    assert column("templates.md", "Block") == re.findall(r"{% block (\w+)", source)


def test_house_style_example_changes_a_block_and_a_partial():
    page = reportgen.build(ROOT / "specs/house-style/report.yaml").to_html()
    assert "Internal: model risk" in page
    assert "Ask the model’s owner" in page
    assert "Nothing here is causal" in page
    assert "#5b2a86" in page
