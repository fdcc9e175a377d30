"""The manual is held to the code: its examples run, its tables match, and its links lead somewhere.

Each page is played from top to bottom in a folder with samples/, specs/ and the tutorial's files. By its language, a
fenced block is:

- sh: run line by line, apart from installs and make. `# exits 1` gives the status to expect.
- output: lines that the commands before it printed; `...` stands for the rest.
- python: executed, in one namespace for the page.
- yaml: written to the file that a first line `# name.yaml` or `# add to name.yaml` names. A CI job is left to
  cli/test_gate_job.py. Anything else replaces those keys in the tutorial's spec, which must then validate.
- jinja: compared with the file that a first line `{# name #}` names.
- text: no example, but a diagram or a formula.
"""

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
from reportgen.cli.commands import app
from reportgen.core import limits
from reportgen.present import csv
from reportgen.review.caveats import TITLES
from reportgen.schema import spec as schema
from reportgen.schema.checks import AnyCheck
from reportgen.schema.document import load
from reportgen.schema.fields import Section
from reportgen.schema.gaps import Grouped
from reportgen.schema.results import Results
from reportgen.schema.spec import AnyEntry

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
        self.run, self.printed, self.names = run, "", {}

    def follow(self, blocks):
        actions = {
            "sh": self.shell,
            "output": self.output,
            "python": self.python,
            "yaml": self.yaml,
            "jinja": self.jinja,
        }
        for language, content in blocks:
            assert language in actions, f"no way to test a block marked '{language}':\n{content}"
            actions[language](content)

    def shell(self, content):
        self.printed = ""
        for line in content.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            if words and not SETS_UP.search(" ".join(words)):
                expected = re.search(r"# exits (\d)", line)
                code, text = self.command(line, words)
                assert code == (int(expected[1]) if expected else 0), f"{line}\n{text}"
                self.printed += text

    def command(self, line, words):
        if Path(words[0]).name != "reportgen":
            done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, timeout=60)
            return done.returncode, done.stdout + done.stderr
        arguments, target = (words[1:-2], words[-1]) if words[-2] in (">", ">>") else (words[1:], None)
        if arguments[0] == "build" and Path(arguments[1]).parent == Path("specs"):
            arguments = ["plan", arguments[1]]  # the sample specs are too large to build once more here
        done = self.run(*arguments)
        if target:
            Path(target).write_text(done.out, encoding="utf-8")
        return done.code, done.out + done.err

    def output(self, content):
        shown = [line for line in content.splitlines() if line not in ("", "...")]
        assert [line for line in shown if line not in self.printed.splitlines()] == [], self.printed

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
def test_examples_work(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("samples", "specs"):
        shutil.copytree(ROOT / folder, folder)
    if page.name != "tutorial.md":
        Reader(run).follow(block for block in examples(DOCS / "tutorial.md") if block[0] in ("python", "yaml"))
    Reader(run).follow(examples(page))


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
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return [annotation]
    parts = get_args(annotation)
    return [section for part in parts for section in sections_in(part)]


def schema_keys():
    """Each field, by the heading, the kind of comparison or check, and the key under which spec.md must list it."""
    found = {("Top level", "", name): field for name, field in schema.Spec.model_fields.items()}
    found |= {("Selectors", "", name): field for name, field in schema.Selector.model_fields.items()}
    for heading, top in schema.Spec.model_fields.items():
        for section in sections_in(top.annotation):
            tag = next((name for name in ("compare", "check") if name in section.model_fields), None)
            kind = get_args(section.model_fields[tag].annotation)[0] if tag else ""
            for name, field in section.model_fields.items():
                own = name in section.__annotations__ and section is not schema.Selector
                own |= issubclass(section, Grouped) and name in Grouped.__annotations__
                if own or not issubclass(section, schema.Selector):
                    found[heading, kind if own and name != tag else "", field.alias or name] = field
    return found


def documented_keys():
    return {
        (section, row.get("For", "").strip("`"), row["Key"].strip("`")): row["Default"]
        for section, row in table_rows(DOCS / "spec.md")
        if "Key" in row
    }


def test_spec_page_lists_exactly_the_schemas_keys():
    assert set(documented_keys()) == set(schema_keys())


def test_spec_page_gives_the_schemas_defaults():
    """A default in backticks is literal. Words, or nothing, stand for a key that is unset or empty."""

    def documented(cell):
        return yaml.safe_load(cell.strip("`")) if cell.startswith("`") else cell if cell == "required" else None

    def actual(field):
        literal = isinstance(field.default, str | int | float)
        return "required" if field.is_required() else field.default if literal else None

    assert {key: documented(cell) for key, cell in documented_keys().items()} == {
        key: actual(field) for key, field in schema_keys().items()
    }


def comparison_kinds():
    return [get_args(one.model_fields["compare"].annotation)[0] for one in get_args(AnyEntry)]


def test_spec_page_describes_every_comparison_and_check():
    kinds = comparison_kinds()
    kinds += [get_args(one.model_fields["check"].annotation)[0] for one in get_args(AnyCheck)]
    assert sorted(column("spec.md", "Kind")) == sorted(kinds)


def test_every_comparison_has_a_picture_that_the_script_draws_and_a_page_shows():
    script = runpy.run_path(str(DOCS / "pictures.py"))
    assert {kind for _, kind in script["COMPARISONS"].values()} == set(comparison_kinds())
    drawn = {f"{name}.png" for name in (*script["COMPARISONS"], *script["PARTS"], "report")}
    shown = {name for page in PAGES for name in re.findall(r"pictures/(\w+\.png)", page.read_text(encoding="utf-8"))}
    assert drawn == shown == {path.name for path in (DOCS / "pictures").iterdir()}


def test_reading_page_lists_every_caveat_with_its_title():
    rows = [row for _, row in table_rows(DOCS / "reading.md") if "Caveat" in row]
    assert [row["Caveat"] for row in rows] == [f"`{code}`<br>{title}" for code, title in TITLES.items()]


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
    assert sorted(column("python.md", "Name")) == sorted(reportgen.__all__)


def test_templates_page_lists_every_block():
    source = (ROOT / "templates/report.html").read_text(encoding="utf-8")
    assert column("templates.md", "Block") == re.findall(r"{% block (\w+)", source)


def test_house_style_example_changes_a_block_and_a_partial():
    page = reportgen.build(ROOT / "specs/house-style/report.yaml").to_html()
    assert "Internal: model risk" in page
    assert "Ask the model’s owner" in page
    assert "Nothing here is causal" in page
    assert "#5b2a86" in page
