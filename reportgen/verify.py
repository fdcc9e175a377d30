"""Recomputes a report, and says where the stored one differs."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from reportgen import pipeline
from reportgen.core.errors import InputError, PinError, each_problem
from reportgen.core.numbers import counted, listing
from reportgen.present.files import FILE_NAMES, render, usable_formats
from reportgen.provenance import approved_reports, rebuild_command
from reportgen.review.judge import with_verdict
from reportgen.review.quantities import Quantity, Tolerance, differing
from reportgen.schema import store
from reportgen.schema.base import Unit
from reportgen.schema.document import Document
from reportgen.schema.records import Input
from reportgen.schema.results import DISTRIBUTION, Results

Pair = tuple[Quantity, Quantity]  # as stored, and as recomputed

_REFUSED = "does not follow from these inputs."
# Another release may have had other methods and defaults, so a difference need not be an edit.
_UNCONFIRMED = "could NOT be confirmed by this version of reportgen."
_SHOWN = 12
_SHOWN_WITH_OTHER_INPUTS = 3  # they change nearly every number, and a long list of those would tell nothing
# Another version of one of these may draw the same results differently.
_DRAWING = {DISTRIBUTION, "markdown-it-py", "matplotlib", "weasyprint", "platform"}


@dataclass(frozen=True)
class Verification:
    follows: bool  # the inputs and every number agree, and nothing shows an edit
    lines: list[str]
    complete: bool = True  # False where pages, sentences or a baseline check could not be checked


def verify(document: Document, report: Path, options: pipeline.Options) -> Verification:
    """What the report says of its own software may explain a difference. It never makes one pass as checked."""
    stored, content = store.read(report), report.read_bytes()
    release = stored.provenance.packages.get(DISTRIBUTION)
    advice = f"The report says that reportgen {release} wrote it. Verify it with that version."
    other_release = [] if release in (None, metadata.version(DISTRIBUTION)) else [advice]

    def refusal(verdict: str, faults: list[str], closing: list[str]) -> Verification:
        return Verification(False, [f"{report} {verdict}", *_indented(faults), *closing])

    try:
        repeated, _ = pipeline.compute(document, options)
    except InputError as error:
        # A file that fails its pin is exactly the kind of difference that is being looked for.
        if all(isinstance(problem, PinError) for problem in each_problem(error)):
            return refusal(_REFUSED, str(error).splitlines(), [])
        if not other_release:
            raise
        with document.source.locating():
            pipeline.checked_inputs(document, options)  # no release does without its files
        return refusal(_UNCONFIRMED, str(error).splitlines(), other_release)
    if document.spec.audit.date is None:  # it came from the environment, and cannot be had again
        repeated = repeated.revised(audit=repeated.audit.revised(date=stored.audit.date))
    fresh = _with_stored_baseline_checks(stored, repeated)
    versions, inputs = _version_differences(stored, fresh), list(_input_differences(stored, fresh))
    numbers: list[Pair] = []
    reworded: list[Pair] = []  # sentences that other software may word otherwise
    for old, new in differing(stored, fresh.revised(provenance=stored.provenance), Tolerance.of(fresh)):
        (reworded if new.unit is Unit.WORDING and old.recorded and versions else numbers).append((old, new))
    numbers.sort(key=lambda pair: not pair[0].path.startswith("explanations"))  # what a reviewer cares for most

    software = ["The software differs:", *_indented(versions.values())] if versions else []
    if versions and not numbers:
        software.append("That changed no result.")
    elif versions and not inputs:
        software.append("The inputs are the same, so that may be why the numbers differ. Use the report's versions.")
    if inputs:
        advice = "Build it again and use reportgen diff to see what changed." if numbers else "No number differs."
        return refusal(_REFUSED, [*inputs, *_listed(numbers, _SHOWN_WITH_OTHER_INPUTS), advice], software)
    if numbers:
        return refusal(_UNCONFIRMED if other_release else _REFUSED, _listed(numbers, _SHOWN), software + other_release)
    kind, page_fault = store.kind_of(content), _page_fault(stored, content, document)
    if page_fault and not versions.keys() & ({DISTRIBUTION} if kind == "json" else _DRAWING):
        return refusal(_REFUSED, [page_fault], software)

    unchecked = {}
    if page_fault:
        advice = "Use the report's versions, or a copy made by reportgen render."
        part = "keys" if kind == "json" else "visible pages"
        unchecked[part] = [f"It was edited, or other software drew it. {advice}"]
    if reworded:
        advice = "They were edited, or other software worded them. Use the report's versions."
        unchecked["sentences"] = [advice, *_listed(reworded, _SHOWN_WITH_OTHER_INPUTS)]
    if fresh.checks != repeated.checks:
        if _is_approved(stored, document):
            software.insert(0, "The baseline check was not repeated: this report has become the approved one.")
        else:
            unchecked["baseline check"] = ["The report names another approved report than the one that is here."]
    if unchecked:
        verdict = f"follow from these inputs, but its {listing(unchecked)} could NOT be checked."
        lines = [f"The numbers stored in {report} {verdict}", *_indented(chain(*unchecked.values()))]
        return Verification(True, lines + software + other_release, complete=False)
    lines = [f"{report} follows from these inputs.", "  The inputs are the same, and every number agrees."]
    if kind != "json":
        lines.append(f"  Drawn again, the {kind.upper()} file is the same byte for byte.")
    return Verification(True, lines + software)


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _with_stored_baseline_checks(stored: Results, fresh: Results) -> Results:
    """A comparison with a report that has since been replaced cannot be repeated, so its verdict is set aside."""
    before, now = ([file for file in side.provenance.inputs if file.role == "baseline"] for side in (stored, fresh))
    if before == now or len(stored.checks) != len(fresh.checks):
        return fresh
    checks = [
        old.revised(check=new.check, key=new.key, name=new.name) if new.check == "baseline" else new
        for old, new in zip(stored.checks, fresh.checks, strict=True)
    ]
    return with_verdict(fresh.revised(checks=checks))


def _is_approved(stored: Results, document: Document) -> bool:
    """Whether each approved report that the spec names is this very one."""
    try:
        return all(store.dumps(store.read(path)) == store.dumps(stored) for path in approved_reports(document))
    except InputError:
        return False


def _version_differences(stored: Results, fresh: Results) -> dict[str, str]:
    before, now = ({**side.provenance.packages, "platform": side.provenance.platform} for side in (stored, fresh))
    return {
        name: f"{name}: version {before.get(name, 'none')} in the report, {now.get(name, 'none')} here"
        for name in before | now
        if before.get(name) != now.get(name)
    }


def _input_differences(stored: Results, fresh: Results) -> Iterator[str]:
    """An approved report is left out, since it may have been replaced."""
    old, new = ([file for file in side.provenance.inputs if file.role != "baseline"] for side in (stored, fresh))
    before, now = ({_input_key(file): file for file in files} for files in (old, new))
    for key, file in (before | now).items():
        if key not in now or key not in before:
            yield f"{file.path} ({file.role}) is an input {'here' if key in now else 'of the report'} only"
        elif before[key].sha256 != now[key].sha256:
            digest = before[key].sha256 or "none, as it was given in memory,"
            yield f"{file.path} ({file.role}) differs: SHA-256 {digest} in the report, {now[key].sha256} here"

    for file in old:
        if file != before[_input_key(file)]:
            yield f"{file.path} ({file.role}) stands twice in the report, as two different files"

    old_spec, new_spec = before.get(("spec", "")), now["spec", ""]
    if old_spec is None or old_spec.sha256 != new_spec.sha256:
        return
    if stored.provenance.spec != fresh.provenance.spec or stored.provenance.seed != fresh.provenance.seed:
        yield "the copy of the spec, or the seed, in the report is not that of the spec which it names"
    from_files = all(file.sha256 for file in before.values())
    if from_files and stored.provenance.command != rebuild_command(old_spec.path):
        yield "the command to rebuild the report does not name its spec"


def _input_key(file: Input) -> tuple[str, str]:
    """The spec's own file name is no part of what it says."""
    return file.role, "" if file.role == "spec" else file.path


def _listed(pairs: list[Pair], most: int) -> list[str]:
    lines = []
    for old, new in pairs[:most]:
        stored, fresh = _brief(old.value), _brief(new.value)
        if isinstance(old.value, float) and isinstance(new.value, float):
            texts = ((f"{old.value:.{digits}g}", f"{new.value:.{digits}g}") for digits in range(6, 18))
            stored, fresh = next(pair for pair in texts if pair[0] != pair[1])
        lines.append(f"{old.path}: {stored if old.recorded else 'absent'} in the report, {fresh} recomputed")
    if len(pairs) > most:
        lines.append(f"and {counted(len(pairs) - most, 'more difference')}")
    return lines


def _brief(value: Any) -> str:
    """As the JSON file has it, but short."""
    text = json.dumps(value, ensure_ascii=False, default=to_jsonable_python)
    if len(text) <= 120:
        return text
    return counted(len(value), "item") if isinstance(value, list) else f"{text[:117]}..."


def _page_fault(stored: Results, content: bytes, document: Document) -> str | None:
    """How the file differs from what its own results draw, if it does."""
    kind = store.kind_of(content)
    if kind == "json":
        if json.loads(content) == stored.model_dump(mode="json"):
            return None
        return "it holds keys that reportgen does not write, or lacks some that it does"
    usable_formats([kind])
    expected = render(stored, [kind], document.templates).files[FILE_NAMES[kind]]
    if expected == content:
        return None
    if kind == "pdf":
        causes = "it was edited or signed, or this machine has another Pango or other fonts"
        return f"the stored numbers agree, but the PDF is not what they draw: {causes}"
    pairs = zip_longest(content.splitlines(), expected.splitlines())
    line = next((number for number, (first, second) in enumerate(pairs, 1) if first != second), None)
    where = f"from line {line} on" if line else "in its line endings"
    return f"the stored numbers agree, but the page differs {where} from what they draw: it was edited"
