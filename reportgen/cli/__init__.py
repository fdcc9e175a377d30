"""The command line. Each command imports what it needs when it runs, since --help must not wait for NumPy."""

import atexit
import gc
import json
import math
import shlex
import signal
import sys
import traceback
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from reportgen.cli.terminal import changes_text, file_size, plan_table, remark, say
from reportgen.core.errors import InputError

DIFFERS, BAD_INPUT, OUR_BUG = 1, 2, 3  # exit statuses

app = Typer(
    help="Explain a model's predictions in a report that an auditor can keep and verify.",
    epilog="Exit status: 0 done; 1 a check failed or a difference was found; 2 bad input; 3 a bug in reportgen.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

_file = partial(Option, metavar="FILE")
SpecFile = Annotated[Path, Argument(metavar="SPEC", help="The YAML spec.")]
ReportFile = Annotated[Path, Argument(help="A results.json, report.html or report.pdf.")]
Formats = Annotated[
    list[str] | None, Option("--format", metavar="html,pdf,docx", help="What to draw; json writes the numbers only.")
]
NoCode = Annotated[bool, Option("--no-code", help="Refuse any model that could run code.")]
Jobs = Annotated[int, Option(metavar="N", min=-1, help="Processes to use; -1 for one on each core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Do the work on this Dask scheduler.")]


def main() -> None:
    # Imports and page layout make millions of lasting objects, which the default threshold scans again and again.
    gc.set_threshold(1_000_000, 20, 20)
    atexit.register(gc.freeze)  # nor is there any need to scan them on the way out
    # A CI system stops a job with SIGTERM, and the last good report must survive that as it does Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="reportgen")
    except InputError as error:
        remark("\n".join(line if line[:1] in " " else f"error: {line}" for line in str(error).split("\n")))
        sys.exit(BAD_INPUT)
    except Exception:
        traceback.print_exc()
        remark("error: This is a bug in reportgen. Please report it with the traceback above.")
        sys.exit(OUR_BUG)


def _warn(*texts: str) -> None:
    for text in texts:
        remark(f"warning: {text}")


def _formats(texts: list[str] | None) -> list[str] | None:
    return [name.strip().lower() for text in texts for name in text.split(",")] if texts else None


def _show_version(asked: bool) -> None:
    if asked:
        say(f"reportgen {metadata.version('reportgen-audit')}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def build(
    spec: SpecFile,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default build/<spec name>/.")] = None,
    formats: Formats = None,
    jobs: Jobs = 1,
    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor write the cache.")] = False,
    no_code: NoCode = False,
    scheduler: Scheduler = None,
    junit: Annotated[Path | None, _file(help="Also write the checks as JUnit XML.")] = None,
    summary: Annotated[Path | None, _file(help="Also write the verdict, checks and findings as Markdown.")] = None,
    approve: Annotated[bool, Option("--approve", help="Replace a baseline check's report in --out.")] = False,
    quiet: Annotated[bool, Option("--quiet", help="Print only warnings, failed checks and errors.")] = False,
) -> None:
    """Compute and write the report."""
    from reportgen import pipeline
    from reportgen.cli.progress import showing
    from reportgen.review.judge import verdict_line
    from reportgen.schema.document import load

    document = load(spec)
    with showing(quiet=quiet) as progress:
        options = pipeline.Options(progress, jobs or 1, scheduler, no_code, cache=not no_cache)
        folder = out or Path("build", spec.stem)
        built = pipeline.build(document, options, folder, _formats(formats), junit, approve, summary)
    _warn(*built.warnings)
    for check in built.results.checks:
        if check.status != "passed" or not quiet:
            say(f"{check.status}: {check.name}. {check.message}")
    if not quiet:
        say(verdict_line(built.results))
        for hint in built.hints:
            remark(f"hint: {hint}")
        for path in built.files:
            say(f"Wrote {path}")
    if not built.results.passed:
        raise Exit(DIFFERS)


@app.command()
def explain(
    spec: SpecFile,
    rows: Annotated[Path | None, _file(help="Explain these rows, not the data's.")] = None,
    out: Annotated[
        Path | None, _file(help="A .csv or .parquet file; by default build/<spec name>/explained.csv.")
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="Which model; by default the first.")] = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    no_code: NoCode = False,
    quiet: Annotated[bool, Option("--quiet", help="Print only warnings and errors.")] = False,
) -> None:
    """Write every row's prediction, principal reasons and contributions."""
    from reportgen import explaining, pipeline
    from reportgen.cli.progress import showing
    from reportgen.schema.document import load

    document = load(spec)
    with showing(quiet=quiet) as progress:
        options = pipeline.Options(progress, jobs or 1, scheduler, no_code)
        request = explaining.Request(document, options, rows, model, warn=_warn)
        files = explaining.explain_to_file(request, out or Path("build", spec.stem, "explained.csv"))
    if not quiet:
        say("\n".join(f"Wrote {path}" for path in files))


@app.command()
def plan(spec: SpecFile, no_code: NoCode = False) -> None:
    """Validate a spec and list its tasks with their costs."""
    from reportgen import pipeline
    from reportgen.schema.document import load

    say(plan_table(pipeline.plan(load(spec), pipeline.Options(no_code=no_code))))


@app.command()
def init(
    data: Annotated[Path, Argument(help="The data file.")],
    model: Annotated[list[str] | None, _file(help="A model file, or file.py:function. Repeatable.")] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column that the models predict.")] = None,
    later: Annotated[Path | None, _file(help="Rows that the model was not built on, to validate it with.")] = None,
    protected: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column that no model may read. Repeatable.")
    ] = None,
    out: Annotated[Path, Option(metavar="SPEC", help="Where to write the spec.")] = Path("report.yaml"),
    no_code: NoCode = False,
) -> None:
    """Write a first spec that builds as it stands, with commented lines for what else the data allow."""
    from reportgen import destinations, starter

    destinations.check_new_spec(out)
    models = starter.model_entries(model or [])
    given = starter.Draft({"path": str(data), "target": target}, models, no_code, protected or [])
    destinations.write({out: starter.starter_spec(given, later, out).encode()})
    say(f"Wrote {out}. Build it with: reportgen build {shlex.quote(str(out))}")


@app.command()
def render(
    report: ReportFile,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the files.")] = Path("build/rendered"),
    formats: Formats = None,
    templates: Annotated[
        Path | None, Option(metavar="DIR", exists=True, file_okay=False, help="The templates that it was built with.")
    ] = None,
) -> None:
    """Draw a report again from its stored results."""
    from reportgen import destinations
    from reportgen.present import files
    from reportgen.schema import store

    usable, warnings = files.usable_formats(_formats(formats))
    destinations.check_render(report, templates, out, usable)
    results = store.read(report)
    if templates is None and any(file.role == "templates" for file in results.provenance.inputs):
        warnings.append("The report was built with its own templates. Pass --templates to draw it as it was.")
    rendered = files.render(results, usable, templates)
    written = destinations.publish(out, rendered.files, inputs=[report])
    _warn(*warnings, *rendered.warnings)
    say("\n".join(f"Wrote {path}" for path in written))


@app.command()
def diff(
    old: ReportFile,
    new: ReportFile,
    tolerance: Annotated[float, Option(metavar="X", min=0, help="Ignore changes up to this size.")] = 0.0,
    markdown: Annotated[bool, Option("--markdown", help="Write for a pull-request comment.")] = False,
    everything: Annotated[bool, Option("--all", help="List every change, with curves and contributions.")] = False,
) -> None:
    """Say whether two reports are the same, and if not what changed."""
    from reportgen.review import diff, gate
    from reportgen.schema import records, store

    if not math.isfinite(tolerance):
        raise InputError("--tolerance must be a finite number.")
    row_files = old.parent / records.PREDICTIONS_FILE, new.parent / records.PREDICTIONS_FILE
    pair = diff.ReportPair(store.read(old), store.read(new), tolerance, row_files=row_files)
    changes = diff.changes_in(pair)
    say(changes_text(gate.kind_of_change(pair, changes), changes, markdown=markdown, everything=everything))
    if any(change.counts for change in changes):
        raise Exit(DIFFERS)


@app.command()
def verify(
    spec: SpecFile,
    report: ReportFile,
    jobs: Jobs = 1,
    no_code: NoCode = False,
    strict: Annotated[bool, Option(help="Fail if the numbers agree but the pages cannot be checked.")] = True,
) -> None:
    """Recompute a report and say whether it follows from these inputs."""
    from reportgen import pipeline, verify
    from reportgen.cli.progress import showing
    from reportgen.schema.document import load

    with showing(chatty=False) as progress:
        options = pipeline.Options(progress, jobs or 1, no_code=no_code, cache=False)
        verdict = verify.verify(load(spec), report, options)
    say("\n".join(verdict.lines))
    if not verdict.follows or (strict and not verdict.complete):
        raise Exit(DIFFERS)


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Remove every entry.")] = False) -> None:
    """Show the cache's folder, size and bound, or clear it."""
    from reportgen.engine.cache import Cache

    store = Cache()
    if clear:
        say(f"Removed {file_size(store.clear())} from the cache.")
    entries = store.entries().values()
    say(f"Folder:  {store.folder}\nEntries: {len(entries):,}")
    say(f"Size:    {file_size(sum(entry.st_size for entry in entries))}\nBound:   {file_size(store.bound)}")


@app.command()
def schema(results: Annotated[bool, Option("--results", help="The schema of results.json instead.")] = False) -> None:
    """Print the spec's JSON Schema, for editors."""
    from reportgen.schema.json_schema import json_schema

    content = json_schema(of_results=results)
    say(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **content}, indent=2))
