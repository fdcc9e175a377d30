"""Recomputes a report, and says where the stored one differs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from reportgen import pipeline
from reportgen.caveats.rule import Rule
from reportgen.caveats.table import RULES
from reportgen.errors import PinError, SpecError
from reportgen.provenance import rebuild_command
from reportgen.render.files import FILE_NAMES, render, usable_formats
from reportgen.results import store
from reportgen.results.base import Record, Unit
from reportgen.results.findings import Caveat
from reportgen.results.leaves import Leaf, Tolerance, differing_leaves
from reportgen.results.numbers import counted, listing
from reportgen.results.provenance import Input
from reportgen.results.released import always_written
from reportgen.results.report import DISTRIBUTION, Results
from reportgen.spec.document import Document

_SHOWN = 12
_SHOWN_WITH_OTHER_INPUTS = 3  # they change nearly every number, and a long list of those would tell nothing
# Another version of one of these may draw the same results differently.
_DRAWING = {DISTRIBUTION, "markdown-it-py", "matplotlib", "weasyprint", "platform"}


@dataclass(frozen=True)
class Verification:
    follows: bool
    lines: list[str]
    pages_checked: bool = True  # False where other software keeps its pages or its sentences from being checked


def verify(document: Document, report: Path, options: pipeline.Options) -> Verification:
    stored, content = store.read(report), report.read_bytes()
    try:
        fresh = pipeline.compute(replace(document, reproduces=stored), options)
    except SpecError as error:
        # A file that fails its pin is exactly the kind of difference that is being looked for.
        if not all(isinstance(problem, PinError) for problem in error.problems):
            raise
        return Verification(False, _refusal(report, [str(problem) for problem in error.problems]))
    if document.spec.audit.date is None:  # it came from the environment, and cannot be had again
        fresh = fresh.revised(audit=fresh.audit.revised(date=stored.audit.date))
    fresh, caveat_remarks = _without_later_caveats(stored, fresh)
    fresh, baseline_remarks = _with_stored_baseline_checks(stored, fresh, document)
    versions = _version_differences(stored, fresh)
    inputs = list(_input_differences(stored, fresh))
    numbers, reworded = _result_differences(stored, fresh, same_software=not versions)

    faults = inputs + _listed(numbers, _SHOWN_WITH_OTHER_INPUTS if inputs else _SHOWN)
    page_fault = None if faults else _page_fault(stored, fresh, content, document)
    excused = store.kind_of(content) != "json" and bool(versions.keys() & _DRAWING)
    if page_fault and not excused:
        faults.append(page_fault)

    if faults:
        lines = _refusal(report, faults)
        if inputs:
            lines.append(
                "  Build it again and use reportgen diff to see what changed." if numbers else "  No number differs."
            )
    elif page_fault:
        lines = [
            f"The numbers stored in {report} follow from these inputs, but its visible pages could NOT be checked.",
            "  This software draws them otherwise. Use the report's versions, or read a copy made by reportgen render.",
        ]
    elif reworded:
        lines = [
            f"The numbers stored in {report} follow from these inputs, but its sentences could NOT be checked.",
            "  This software words them otherwise. Use the report's versions.",
            *(f"  {line}" for line in _listed(reworded, _SHOWN_WITH_OTHER_INPUTS)),
        ]
    else:
        lines = _confirmation(report, store.kind_of(content))
    lines += caveat_remarks + baseline_remarks
    lines += _software_lines(versions, same_inputs=not inputs, same_numbers=not numbers)
    return Verification(not faults, lines, pages_checked=not (page_fault or reworded))


def _refusal(report: Path, faults: list[str]) -> list[str]:
    return [f"{report} does not follow from these inputs.", *(f"  {fault}" for fault in faults)]


def _confirmation(report: Path, kind: str) -> list[str]:
    lines = [f"{report} follows from these inputs.", "  The inputs are the same, and every number agrees."]
    if kind != "json":
        lines.append(f"  Drawn again, the {kind.upper()} file is the same byte for byte.")
    return lines


def _software_lines(versions: dict[str, str], *, same_inputs: bool, same_numbers: bool) -> list[str]:
    if not versions:
        return []
    lines = ["The software differs:", *(f"  {version}" for version in versions.values())]
    if same_numbers:
        lines.append("That changed no result.")
    elif same_inputs:
        lines.append("The inputs are the same, so that may be why the numbers differ. Use the report's versions.")
    return lines


def _without_later_caveats(stored: Results, fresh: Results) -> tuple[Results, list[str]]:
    """The report's version could not raise them. They are named, since a report can claim any version."""

    def is_later(caveat: Caveat) -> bool:
        since = RULES[caveat.code].since
        return since != Rule.since and stored.predates(since)

    later = [caveat.code for caveat in fresh.caveats if is_later(caveat)]
    if not later:
        return fresh, []
    remark = f"A new build would raise caveats that the report's version did not know: {listing(dict.fromkeys(later))}."
    return fresh.revised(caveats=[caveat for caveat in fresh.caveats if not is_later(caveat)]), [remark]


def _with_stored_baseline_checks(stored: Results, fresh: Results, document: Document) -> tuple[Results, list[str]]:
    """A comparison with a report that has since been replaced cannot be repeated, so its verdict is taken over."""
    if _approved_reports(stored) == _approved_reports(fresh) or len(stored.checks) != len(fresh.checks):
        return fresh, []
    checks = [
        new.revised(status=old.status, message=old.message) if entry.reports() else new
        for entry, old, new in zip(document.spec.checks, stored.checks, fresh.checks, strict=True)
    ]
    return fresh.revised(checks=checks), ["The baseline check was not repeated: the approved report has changed since."]


def _approved_reports(results: Results) -> list[Input]:
    return [file for file in results.provenance.inputs if file.role == "baseline"]


def _version_differences(stored: Results, fresh: Results) -> dict[str, str]:
    before = {**stored.provenance.packages, "platform": stored.provenance.platform}
    now = {**fresh.provenance.packages, "platform": fresh.provenance.platform}
    return {
        name: f"{name}: version {before.get(name, 'none')} in the report, {now.get(name, 'none')} here"
        for name in before | now
        if before.get(name) != now.get(name)
    }


def _input_differences(stored: Results, fresh: Results) -> Iterator[str]:
    before, now = _inputs_by_role(stored), _inputs_by_role(fresh)
    for key, file in (before | now).items():
        if key not in now:
            yield f"{file.path} ({file.role}) is an input of the report only"
        elif key not in before:
            yield f"{file.path} ({file.role}) is an input here only"
        elif before[key].sha256 != now[key].sha256:
            digest = before[key].sha256 or "none, as it was given in memory,"
            yield f"{file.path} ({file.role}) differs: SHA-256 {digest} in the report, {now[key].sha256} here"

    for file in stored.provenance.inputs:
        if file.role != "baseline" and file != before[_input_key(file)]:
            yield f"{file.path} ({file.role}) stands twice in the report, as two different files"

    old_spec, new_spec = before.get(("spec", "")), now["spec", ""]
    if old_spec is None or old_spec.sha256 != new_spec.sha256:
        return
    if stored.provenance.spec != fresh.provenance.spec or stored.provenance.seed != fresh.provenance.seed:
        yield "the copy of the spec, or the seed, in the report is not that of the spec which it names"
    from_files = all(file.sha256 for file in before.values())
    if from_files and stored.provenance.command != rebuild_command(old_spec.path):
        yield "the command to rebuild the report does not name its spec"


def _inputs_by_role(results: Results) -> dict[tuple[str, str], Input]:
    """An approved report is left out, since it may have been replaced."""
    return {_input_key(file): file for file in results.provenance.inputs if file.role != "baseline"}


def _input_key(file: Input) -> tuple[str, str]:
    """The spec's own file name is no part of what it says."""
    return file.role, "" if file.role == "spec" else file.path


def _result_differences(stored: Results, fresh: Results, *, same_software: bool) -> tuple[list[Leaf], list[Leaf]]:
    """The values that differ, and apart from those the sentences that other software may word otherwise."""
    older = stored.predates(fresh.provenance.packages[DISTRIBUTION])
    numbers, reworded = [], []
    for leaf in differing_leaves(stored, fresh.revised(provenance=stored.provenance), Tolerance.of(fresh)):
        if older and not leaf.recorded and not always_written(leaf.fields):
            continue
        if leaf.unit is Unit.WORDING and not same_software:
            reworded.append(leaf)
        else:
            numbers.append(leaf)
    # What a reviewer cares for most comes first.
    numbers.sort(key=lambda leaf: not leaf.path.startswith("explanations"))
    return numbers, reworded


def _listed(leaves: list[Leaf], most: int) -> list[str]:
    lines = []
    for leaf in leaves[:most]:
        stored, fresh = _texts(leaf.old, leaf.new)
        lines.append(f"{leaf.path}: {stored} in the report, {fresh} recomputed")
    if len(leaves) > most:
        lines.append(f"and {counted(len(leaves) - most, 'more difference')}")
    return lines


def _texts(stored: Any, fresh: Any) -> tuple[str, str]:
    """Both values as the JSON file has them, but short."""
    if isinstance(stored, float) and isinstance(fresh, float):
        pairs = ((f"{stored:.{digits}g}", f"{fresh:.{digits}g}") for digits in range(6, 18))
        return next(pair for pair in pairs if pair[0] != pair[1])
    return _brief(stored), _brief(fresh)


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=_as_json)
    if len(text) <= 120:
        return text
    return counted(len(value), "item") if isinstance(value, list) else f"{text[:117]}..."


def _as_json(value: Any) -> Any:
    """A record or a date."""
    return value.model_dump(mode="json") if isinstance(value, Record) else str(value)


def _page_fault(stored: Results, fresh: Results, content: bytes, document: Document) -> str | None:
    """How the file differs from what its own results draw, if it does."""
    kind = store.kind_of(content)
    if kind == "json":
        older = stored.predates(fresh.provenance.packages[DISTRIBUTION])
        written = stored.model_dump(mode="json", exclude_unset=older)
        if json.loads(content) == written:
            return None
        return "it holds keys that reportgen does not write, or lacks some that it does"
    usable_formats([kind])
    expected = render(stored, [kind], document.templates).files[FILE_NAMES[kind]]
    if expected == content:
        return None
    if kind == "pdf":
        return (
            "the stored numbers agree, but the PDF is not what they draw: it was edited or signed, or this machine "
            "has another Pango or other fonts"
        )
    pairs = zip_longest(content.splitlines(), expected.splitlines())
    line = next((number for number, (first, second) in enumerate(pairs, 1) if first != second), None)
    where = f"from line {line} on" if line else "in its line endings"
    return f"the stored numbers agree, but the page differs {where} from what they draw: it was edited"
