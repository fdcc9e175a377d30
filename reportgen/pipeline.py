"""The one way from a spec to its results, and on to its files."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from reportgen import destinations, provenance
from reportgen.core.errors import InputError, Problems, suggest
from reportgen.engine.cache import Cache
from reportgen.models.files import digest
from reportgen.present.ci import as_junit, as_summary
from reportgen.present.files import render, usable_formats
from reportgen.review.caveats import RULES, check_caveat_codes
from reportgen.review.judge import reviewed, stale_answers
from reportgen.review.rules import Approved
from reportgen.schema import checks, store
from reportgen.schema.document import Document
from reportgen.schema.fields import CheckSpec, SpecSection
from reportgen.schema.records import PREDICTIONS_FILE, Input, Provenance
from reportgen.schema.results import Results
from reportgen.schema.spec import AuditSpec, ReportSpec, Spec

if TYPE_CHECKING:
    import pandas as pd

    from reportgen.analyses.plan import Plan
    from reportgen.engine.tasks import Task

FurtherFiles = Mapping[str, Callable[[Results], bytes]]
Computed = tuple[Results, dict[str, bytes]]  # with the files that cannot be drawn from the results, by name
Part = TypeVar("Part", bound=SpecSection)

# The limits of the other checks decide what is counted or kept, row by row.
_ONLY_JUDGED: dict[type[CheckSpec], tuple[str, ...]] = {
    checks.CheckBaseline: ("tolerance",),
    checks.CheckCaveats: ("forbid", "severity"),
    checks.CheckDrift: ("max",),
    checks.CheckPerformance: ("min", "max"),
    checks.CheckSwaps: ("max",),
}
_MARK = re.compile(r"<word [0-9a-f]{64}>")


class Progress:
    """Hears how a command is going. This one says nothing."""

    def stage(self, text: str) -> None:
        pass

    def started(self, pending: "list[Task[Any]]", cached: int, data: "pd.DataFrame", workers: int | None) -> None:
        """The models may be timed on `data`. The workers are not known on a cluster."""

    def finished(self, task: "Task[Any]") -> None:
        pass

    def started_rows(self, rows: int, method: str, timed: Callable[[], float], workers: int) -> None:
        """`timed` calls the model, and gives the seconds that `explain` will take on one core."""

    def finished_rows(self, count: int) -> None:
        """`count` is all that are done so far."""


@dataclass(frozen=True)
class Options:
    progress: Progress = field(default_factory=Progress)
    jobs: int = 1
    scheduler: str | None = None
    no_code: bool = False
    cache: bool = True
    data: "pd.DataFrame | None" = None
    models: Mapping[str, object] = field(default_factory=dict)


def plan(document: Document, options: Options) -> "Plan":
    with document.source.locating():
        checked_inputs(document, options)
        problems = Problems()
        with problems.at():
            planned = _plan(document, options, strict=True)
        with problems.at():
            check_caveat_codes(document.spec)
        problems.raise_any()
    return planned


@dataclass(frozen=True)
class Built:
    results: Results
    files: list[Path]
    warnings: list[str]
    hints: list[str]  # how the spec could answer the report's caveats


def build(
    document: Document,
    options: Options,
    out: Path,
    formats: Collection[str] | None,
    junit: Path | None = None,
    approve: bool = False,
    summary: Path | None = None,
    computed: Callable[[], Computed] | None = None,
) -> Built:
    """Whatever would stop the files from being written is found before any computing, or call of `computed`."""
    usable, warnings = usable_formats(document.spec.report.formats if formats is None else formats)
    destinations.check_build(document, out, usable, junit, summary, approve)
    results, further_files = computed() if computed else compute(document, options)
    junit_file = {junit: as_junit(results)} if junit else {}
    approved = destinations.approved_in(document, out)
    if approved and not approve:
        # Even where the check passes, or changes within the tolerance would add up from build to build.
        warnings.append(
            f"No report was written, since a baseline check takes {approved[0]} as the approved one. "
            "Choose another folder with --out, or make this report the approved one with --approve."
        )
        if junit_file:
            destinations.write(junit_file)
        written = []
    else:
        if approve and not approved and (named := list(provenance.approved_reports(document))):
            advice = f"Use --out {named[0].parent}."
            warnings.append(f"Nothing was approved, since no baseline check names a report in {out}. {advice}")
        options.progress.stage("Drawing the report")
        rendered = render(results, usable, document.templates)
        files = rendered.files | further_files
        written = destinations.publish(out, files, destinations.inputs_of(document, out, junit), junit_file)
        warnings += rendered.warnings
    if summary:
        destinations.write_summary(summary, as_summary(results).encode())
    warnings += [f"{one.model or 'data'}: {one.message}" for one in results.caveats if RULES[one.code].for_the_author]
    warnings += stale_answers(results)
    hints = [caveat.spec_advice for caveat in results.caveats if caveat.spec_advice and caveat.severity != "note"]
    hints += [search.spec_advice for search in results.searches if search.spec_advice]
    return Built(results, [*written, *junit_file, *filter(None, [summary])], warnings, list(dict.fromkeys(hints)))


def compute(document: Document, options: Options) -> Computed:
    spec = document.spec
    with document.source.locating():
        check_caveat_codes(spec)
        inputs = checked_inputs(document, options)
        stamp = provenance.provenance_of(document, inputs)
        audit, layout = provenance.audit_of(document), provenance.layout_of(document)
        results, further_files = _numbers(document, options, inputs)
    stamp = stamp.model_copy(update={"packages": results.provenance.packages})
    files = {name: write(results) for name, write in further_files.items()}
    baselines = {path: _baseline(document, path, files) for check in spec.checks for path in check.reports()}
    stamped = results.revised(provenance=stamp, title=spec.title, audit=audit, layout=layout)
    return reviewed(stamped, spec.checks, baselines), files


def checked_inputs(document: Document, options: Options) -> list[Input]:
    """Everything that can be refused before a model or the data is opened."""
    problems = Problems()
    for name in options.models:
        if name not in document.spec.models:
            problems.add(f"the spec has no model '{name}'.{suggest(name, document.spec.models)}", ("models",))
    if options.no_code:
        from reportgen.models.load import refuse_code

        for name, entry in document.spec.models.items():
            with problems.at("models", name):
                refuse_code(name, entry, document.folder)
    problems.raise_any()
    return provenance.computed_inputs(document, options.data is not None, options.models)


def _plan(document: Document, options: Options, *, strict: bool = False) -> "Plan":
    from reportgen.analyses.plan import make_plan

    options.progress.stage("Opening the data and the models")
    hidden, _ = unworded(document.spec)
    return make_plan(replace(document, spec=hidden), options.data, options.models, strict=strict)


def _numbers(document: Document, options: Options, inputs: list[Input]) -> tuple[Results, FurtherFiles]:
    """The results before any judgement. Cached whole too, so that an unchanged rebuild opens no model."""
    cache = Cache() if options.cache else None
    hidden, worded = unworded(document.spec)
    key = repr([hidden.model_dump(warnings=False), inputs])  # a hidden limit is None, whatever its type
    # The results do not hold the predictions row by row, so for those the tasks are needed.
    is_enough = all(file.sha256 for file in inputs) and not document.spec.report.predictions
    results_cache = cache if is_enough else None
    if results_cache and (stored := results_cache.get(key)):
        options.progress.stage("Nothing that the numbers depend on has changed; they come from the cache")
        return Results.model_validate_json(worded(stored.decode())), {}

    planned = _plan(document, options)
    try:
        _run_tasks(planned, options, cache)
        if inputs != provenance.computed_inputs(document, options.data is not None, options.models):
            raise InputError("An input file changed while the report was being built. Build it again.")
        packages = provenance.package_versions(planned.packages)
        results = planned.assemble().revised(provenance=Provenance(packages=packages)).model_dump_json()
        if results_cache and all(model.fingerprint for model in planned.study.models.values()):
            results_cache.put(key, results.encode())
    finally:
        if cache and cache.has_grown:
            cache.trim()
    return Results.model_validate_json(worded(results)), planned.files


def _run_tasks(planned: "Plan", options: Options, cache: Cache | None) -> None:
    from joblib import effective_n_jobs

    from reportgen.engine.runner import run
    from reportgen.planner.rows import naming_rows

    for task in planned.tasks:
        if cache and task.cacheable and (stored := cache.get(task.key)):
            task.accept(stored)
    pending = [task for task in planned.tasks if task.outcome is None]
    workers = None if options.scheduler else effective_n_jobs(options.jobs)
    options.progress.started(pending, len(planned.tasks) - len(pending), planned.study.table.frame, workers)
    with naming_rows(planned.study.table, planned.study.rows.files):
        run(pending, cache, options.jobs, options.scheduler, options.progress.finished)


def _baseline(document: Document, path: str, files: Mapping[str, bytes]) -> Approved | str:
    report = document.folder / path
    try:
        results = store.read(report, shown_as=document.relative(path))
    except InputError as error:
        return error.message
    return Approved(results, (report.parent / PREDICTIONS_FILE, files.get(PREDICTIONS_FILE)))


def unworded(spec: Spec) -> tuple[Spec, Callable[[str], str]]:
    """The spec without what only words or judges its numbers, and a function that puts the words back into JSON.

    The analyses never see what is hidden, so it cannot change a number, and editing it leaves the cache whole. A word
    is replaced by a mark, which they may copy into records and sentences.
    """
    words: dict[str, str] = {}  # by mark, as JSON writes them

    def marked(part: Part, place: object, *keys: str) -> Part:
        marks = {}
        for key in keys:
            if word := getattr(part, key):
                marks[key] = f"<word {digest(place, key)}>"
                words[marks[key]] = json.dumps(word, ensure_ascii=False)[1:-1]
        return part.model_copy(update=marks)

    hidden = {
        "title": "",
        "audit": AuditSpec(),
        "report": ReportSpec(predictions=spec.report.predictions),
        "features": {
            name: marked(feature, ("features", name), "label", "unit", "reason", "missing_label")
            for name, feature in spec.features.items()
        },
        "models": {name: marked(model, ("models", name), "label") for name, model in spec.models.items()},
        "output": marked(spec.output, "output", "label"),
        "comparisons": spec.comparisons
        and [marked(entry, place, "title", "text") for place, entry in enumerate(spec.comparisons)],
        "checks": [check.model_copy(update=dict.fromkeys(_ONLY_JUDGED.get(type(check), ()))) for check in spec.checks],
    }
    return spec.model_copy(update=hidden), lambda text: _MARK.sub(lambda match: words.get(match[0], match[0]), text)
