"""Recomputes a report, and says where the stored one differs."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from reportgen import pipeline
from reportgen.errors import PinError, SpecError
from reportgen.provenance import DISTRIBUTION
from reportgen.render.files import FILE_NAMES, render, usable_formats
from reportgen.results import store
from reportgen.results.bounds import rounding_error
from reportgen.results.numbers import counted
from reportgen.results.records import Results
from reportgen.spec.document import Document

_SHOWN = 12
_SHOWN_WITH_OTHER_INPUTS = 3
# Another version of one of these may draw the same results differently.
_DRAWING = {DISTRIBUTION, "markdown-it-py", "matplotlib", "weasyprint", "platform"}
_NAMING_KEYS = ("model", "instance", "name", "compare", "check", "code", "label", "feature")
# These hold the data's own values, which no rounding excuses.
_DATA_KEYS = {"values", "grid", "grids", "minimum", "maximum", "observed", "bins", "cutoff", "plausible_range"}
# Their wording follows the numbers' last digits and our own version, so only like versions must agree on it.
_WORDED_KEYS = {"message", "advice", "summary", "notes", "route", "origin", "effort", "description", "measured_on"}
# Shares and scores, whose rounding error does not grow with the output.
_UNITLESS_KEYS = {"standing", "realism", "strength", "unshared", "implausible_share", "ranks", "precision", "clip"}


@dataclass(frozen=True)
class Verification:
    follows: bool
    lines: list[str]
    pages_checked: bool = True


def verify(document: Document, report: Path, options: pipeline.Options) -> Verification:
    stored, content = store.read(report), report.read_bytes()
    kind = store.kind_of(content)
    try:
        fresh = pipeline.compute(document, options)
    except SpecError as error:
        # A file that fails its pin is exactly the kind of difference that is being looked for.
        if not all(isinstance(problem, PinError) for problem in error.problems):
            raise
        return Verification(
            False, [f"{report} does not follow from these inputs.", *(f"  {one}" for one in error.problems)]
        )
    fresh, remarks = _as_of(stored, fresh, document)
    versions, inputs = _versions(stored, fresh), list(_inputs(stored, fresh))
    before, now = (one.model_dump(mode="json", exclude={"provenance"}) for one in (stored, fresh))
    now = {"explanations": now["explanations"]} | now  # what a reviewer cares for most comes first
    numbers = list(_Tolerance(fresh, like_versions=not versions).differences(before, now))
    # Other inputs change nearly every number, and a long list of those would tell nothing.
    shown = _SHOWN_WITH_OTHER_INPUTS if inputs else _SHOWN
    faults = [*inputs, *numbers[:shown]]
    faults += [f"and {counted(len(numbers) - shown, 'more difference')}"] if numbers[shown:] else []
    edit = None if faults else _redrawn(stored, content, kind, document)
    unchecked = bool(edit and versions.keys() & _DRAWING)
    faults += [edit] if edit and not unchecked else []

    if faults:
        lines = [f"{report} does not follow from these inputs.", *(f"  {fault}" for fault in faults)]
        if inputs:
            lines.append(
                "  Build it again and use reportgen diff to see what changed." if numbers else "  No number differs."
            )
    elif unchecked:
        lines = [
            f"The numbers stored in {report} follow from these inputs, but its visible pages could NOT be checked.",
            "  This software draws them otherwise. Use the report's versions, or read a copy made by reportgen render.",
        ]
    else:
        lines = [f"{report} follows from these inputs.", "  The inputs are the same, and every number agrees."]
        lines += [] if kind == "json" else [f"  Drawn again, the {kind.upper()} file is the same byte for byte."]
    lines += remarks
    if versions:
        lines += ["The software differs:", *(f"  {version}" for version in versions.values())]
        if not numbers:
            lines.append("That changed no result.")
        elif not inputs:
            lines.append("The inputs are the same, so that may be why the numbers differ. Use the report's versions.")
    return Verification(not faults, lines, pages_checked=not unchecked)


def _as_of(stored: Results, fresh: Results, document: Document) -> tuple[Results, list[str]]:
    """Takes over from the report what cannot be had again: its date, and a comparison with a since-replaced report."""
    if document.spec.audit.date is None:
        fresh = fresh.revised(audit=fresh.audit.model_copy(update={"date": stored.audit.date}))
    was, now = ([one for one in results.provenance.inputs if one.role == "baseline"] for results in (stored, fresh))
    if was == now or len(stored.checks) != len(fresh.checks):
        return fresh, []
    checks = [old if new.check == "baseline" else new for old, new in zip(stored.checks, fresh.checks, strict=True)]
    return fresh.revised(checks=checks), ["The baseline check was not repeated: the approved report has changed since."]


def _versions(stored: Results, fresh: Results) -> dict[str, str]:
    before, now = ({**one.provenance.packages, "platform": one.provenance.platform} for one in (stored, fresh))
    return {
        name: f"{name}: version {before.get(name, 'none')} in the report, {now.get(name, 'none')} here"
        for name in before | now
        if before.get(name) != now.get(name)
    }


def _inputs(stored: Results, fresh: Results) -> Iterator[str]:
    # The spec's own file name is no part of what it says.
    before, now = (
        {(one.role, "" if one.role == "spec" else one.path): one for one in results.provenance.inputs}
        for results in (stored, fresh)
    )
    for key, one in (before | now).items():
        if one.role == "baseline":
            continue
        if key not in before or key not in now:
            yield f"{one.path} ({one.role}) is an input {'of the report only' if key in before else 'here only'}"
        elif before[key].sha256 != now[key].sha256:
            was = before[key].sha256 or "none, as it was given in memory,"
            yield f"{one.path} ({one.role}) differs: SHA-256 {was} in the report, {now[key].sha256} here"
    same_spec = "spec" in {role for role, _ in before} and before["spec", ""].sha256 == now["spec", ""].sha256
    if same_spec and (stored.provenance.spec, stored.provenance.seed) != (fresh.provenance.spec, fresh.provenance.seed):
        yield "the copy of the spec, or the seed, in the report is not that of the spec which it names"


class _Tolerance:
    """Compares two results as JSON, allowing for rounding error relative to the output's size and type."""

    def __init__(self, results: Results, like_versions: bool) -> None:
        self.absolute = max(results.rounding(one) for one in results.explanations)
        self.relative = max(rounding_error(model.precision, 1) for model in results.models)
        self.like_versions = like_versions

    def differences(self, stored: Any, fresh: Any, path: str = "", allowed: float | None = None) -> Iterator[str]:
        if stored == fresh:
            return
        if isinstance(stored, dict) and isinstance(fresh, dict):
            for key in fresh | stored:
                if self.like_versions or key not in _WORDED_KEYS:
                    own = 0.0 if key in _DATA_KEYS else self.relative if key in _UNITLESS_KEYS else allowed
                    yield from self.differences(stored.get(key), fresh.get(key), f"{path}.{key}".lstrip("."), own)
        elif isinstance(stored, list) and isinstance(fresh, list) and len(stored) == len(fresh):
            for place, (first, second) in enumerate(zip(stored, fresh, strict=True)):
                yield from self.differences(first, second, f"{path}[{_name(second) or place}]", allowed)
        elif not self._close(stored, fresh, self.absolute if allowed is None else allowed):
            was, now = _told_apart(stored, fresh)
            yield f"{path}: {was} in the report, {now} recomputed"

    def _close(self, stored: Any, fresh: Any, allowed: float) -> bool:
        both = isinstance(stored, float) and isinstance(fresh, float)
        return both and math.isclose(stored, fresh, rel_tol=self.relative if allowed else 1e-12, abs_tol=allowed)


def _name(item: Any) -> str:
    names = [str(item[key]) for key in _NAMING_KEYS if item.get(key)] if isinstance(item, dict) else []
    return ", ".join(dict.fromkeys(names))


def _told_apart(stored: Any, fresh: Any) -> tuple[str, str]:
    if isinstance(stored, float) and isinstance(fresh, float):
        pairs = ((f"{stored:.{digits}g}", f"{fresh:.{digits}g}") for digits in range(6, 18))
        return next(pair for pair in pairs if pair[0] != pair[1])
    return _brief(stored), _brief(fresh)


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 120 else counted(len(value), "item") if isinstance(value, list) else f"{text[:117]}..."


def _redrawn(stored: Results, content: bytes, kind: str, document: Document) -> str | None:
    """How the file differs from what its own results draw, if it does."""
    if kind == "json":
        same = json.loads(content) == stored.model_dump(mode="json")
        return None if same else "it holds keys that reportgen does not write, or lacks some that it does"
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
