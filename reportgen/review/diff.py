"""Gathers the changes between two reports, in the order in which a reviewer should read them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reportgen.core.numbers import counted, number
from reportgen.review.caveats import RULES
from reportgen.review.changes import TABLE_SECTION, Change, ReportPair, comparison_differences, value_text
from reportgen.review.differences import (
    counterfactuals_differences,
    derived_columns_differences,
    explanation_changes,
    flips_differences,
    headline_performance_differences,
    overview_changes,
    reconciliations_differences,
)
from reportgen.review.rules import Scope, Verdict, check_title, run_check
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Value
from reportgen.schema.checks import CheckBaseline
from reportgen.schema.explanations import DEFAULT_REFERENCE
from reportgen.schema.records import Caveat, InstanceRecord
from reportgen.schema.results import Results

# The sections of the analyses come between these, in the order of their table.
_FIRST_SECTIONS = (TABLE_SECTION, "Decisions", "Set-up", "Instances", "Predictions", "Contributions", "Curves")
_LAST_SECTIONS = ("Caveats", "Checks", "Inputs")


def diff(
    old: Results,
    new: Results,
    tolerance: float = 0.0,
    models: list[str] | None = None,
    folders: tuple[Path | None, Path | None] = (None, None),
) -> list[Change]:
    """`models` limits the numbers that are compared to those models'. `folders` are where the reports lie."""
    pair = ReportPair(old, new, tolerance, models, *folders)
    changes = [*input_changes(pair), *setup_changes(pair), *instance_changes(pair), *check_changes(pair)]
    for before, after in pair.instances:
        if before.output == after.output:
            for model in pair.models:
                changes += explanation_changes(pair, model, before.name, after.name)
    for differences in (
        reconciliations_differences,
        overview_changes,
        headline_performance_differences,
        flips_differences,
        counterfactuals_differences,
        derived_columns_differences,
    ):
        changes += differences(pair)
    changes += _comparison_changes(pair)
    changes += caveat_changes(pair)
    if not any(change.role == "difference" for change in changes):
        changes = [change for change in changes if change.role != "detail"]

    between = [change.section for change in changes if change.section not in _LAST_SECTIONS]
    sections = list(dict.fromkeys([*_FIRST_SECTIONS, *between, *_LAST_SECTIONS]))
    return sorted(changes, key=lambda change: sections.index(change.section))


def _comparison_changes(pair: ReportPair) -> Iterator[Change]:
    """A comparison that only one of the reports has is no difference."""
    if not pair.same_scale:
        return
    unmatched = list(pair.old.comparisons)
    for new in pair.new.comparisons:
        old = next((old for old in unmatched if old.identity() == new.identity()), None)
        if old is not None and new.is_comparable(pair.models):
            unmatched.remove(old)
            yield from comparison_differences(new, old, pair)


def caveat_changes(pair: ReportPair) -> Iterator[Change]:
    before = _warnings(pair.old, pair.new, {old.name: new.name for old, new in pair.instances})
    after = _warnings(pair.new, pair.old, {new.name: new.name for _, new in pair.instances})
    for key, caveat in after.items():
        if key not in before:
            yield _change(caveat, f"new: {_name(caveat)}. {caveat.message}")
    for key, caveat in before.items():
        if key not in after:
            yield _change(caveat, f"gone: {_name(caveat)}")


def _warnings(results: Results, other: Results, new_names: dict[str, str]) -> dict[tuple[Any, ...], Caveat]:
    """The warnings that the other report could have too, by what they are about."""
    warnings = {}
    for caveat in results.caveats:
        rule = RULES.get(caveat.code)
        if rule is None or caveat.severity == "note" or caveat.code not in other.known_caveats:
            continue
        if caveat.instance is None or caveat.instance in new_names:
            features = caveat.features if rule.factual else []
            warnings[caveat.code, caveat.model, new_names.get(caveat.instance or ""), *features] = caveat
    return warnings


def _name(caveat: Caveat) -> str:
    return ", ".join(name for name in (caveat.code, caveat.instance, caveat.model) if name)


def _change(caveat: Caveat, text: str) -> Change:
    return Change("Caveats", text, role="difference" if RULES[caveat.code].factual else "detail")


def check_changes(pair: ReportPair) -> Iterator[Change]:
    before = {check.name: check.status for check in pair.old.checks}
    for check in pair.new.checks:
        # A baseline check compares with some third report, and says nothing of these two.
        if check.check != "baseline" and before.get(check.name, "passed") != check.status:
            yield Change(
                "Checks",
                f"{check.name}: {before.get(check.name, 'new')} → {check.status}",
                headline=check.status != "passed",
            )
    kept = {check.name for check in pair.new.checks}
    for name in before:
        if name not in kept:
            yield Change("Inputs", f"the check “{name}” was dropped", role="cause")


def input_changes(pair: ReportPair) -> Iterator[Change]:
    return (Change("Inputs", text, role="cause") for text in _input_texts(pair.old, pair.new))


def _input_texts(old: Results, new: Results) -> Iterator[str]:
    before = {(file.role, file.path): file.sha256 for file in old.provenance.inputs}
    after = {(file.role, file.path): file.sha256 for file in new.provenance.inputs}
    for key in before | after:
        role, path = key
        if key not in before:
            yield f"{path} ({role}) is new"
        elif key not in after:
            yield f"{path} ({role}) is no longer used"
        elif before[key] != after[key]:
            yield f"{path} ({role}) changed"
    for package, version in new.provenance.packages.items():
        if old.provenance.packages.get(package, version) != version:
            yield f"{package} {old.provenance.packages[package]} → {version}"
    if old.provenance.seed != new.provenance.seed:
        yield f"seed {old.provenance.seed} → {new.provenance.seed}"
    first, second = old.references[DEFAULT_REFERENCE], new.references[DEFAULT_REFERENCE]
    if first.description != second.description or first.rows != second.rows:
        yield f"reference: {first.description} ({first.rows:,}) → {second.description} ({second.rows:,})"


def setup_changes(pair: ReportPair) -> Iterator[Change]:
    old, new = pair.old, pair.new
    before, after = _settings(old), _settings(new)
    for name, value in after.items():
        if before[name] != value:
            yield Change("Set-up", f"{name}: {_setting_text(before[name])} → {_setting_text(value)}")
    for noun, earlier, later in (
        ("model", old.model_named, new.model_named),
        ("feature", old.feature_named, new.feature_named),
        ("group", old.groups, new.groups),
    ):
        yield from (Change("Set-up", f"the {noun} {name} was dropped") for name in earlier if name not in later)
        yield from (Change("Set-up", f"the {noun} {name} was added") for name in later if name not in earlier)


def _settings(results: Results) -> dict[str, Value]:
    decision = results.decision
    return {
        "model under audit": results.models[0].name,
        "scale": results.output.scale,
        "cutoff": decision.cutoff if decision else None,
        "adverse side": decision.adverse if decision else None,
        "number of reasons": decision.reasons if decision else None,
    }


def _setting_text(value: Value) -> str:
    return "none" if value is None else str(value).removesuffix(".0")


def instance_changes(pair: ReportPair) -> Iterator[Change]:
    yield from _unmatched(pair.old, [before for before, _ in pair.instances], "dropped")
    yield from _unmatched(pair.new, [after for _, after in pair.instances], "added")
    for before, after in pair.instances:
        moves = [
            f"{pair.say.feature(name)} {value_text(before.values[name])} → {value_text(value)}"
            for name, value in after.values.items()
            if before.values.get(name, value) != value
        ]
        if before.output != after.output:
            moves.append(f"explained class {before.output} → {after.output}")
        if moves:
            yield Change("Instances", f"{after.name}: {'; '.join(moves)}")


def _unmatched(results: Results, matched: list[InstanceRecord], verb: str) -> Iterator[Change]:
    kept = {instance.name for instance in matched}
    for instance in results.instances:
        if instance.name not in kept:
            known_as = f" ({instance.id})" if instance.id and instance.id not in instance.name else ""
            yield Change("Instances", f"{instance.name}{known_as} was {verb}")


@check_title.register
def _baseline_title(check: CheckBaseline, say: Phrasing) -> str:
    return "The results must match the approved report"


@run_check.register
def _run_baseline(check: CheckBaseline, scope: Scope) -> Verdict:
    approved = scope.stored[check.path]
    if isinstance(approved, str):
        return Verdict("not run", approved)
    changes = [change.text for change in diff(approved, scope.results, check.tolerance, check.models) if change.counts]
    if not changes:
        tolerance = number(check.tolerance, 6, trim=True)
        return Verdict("passed", f"Nothing moved beyond the tolerance of {tolerance} or the sampling noise.")
    message = "; ".join(changes[:2])
    if len(changes) > 2:
        message += f"; and {counted(len(changes) - 2, 'more change')}"
    return Verdict("failed", f"{message}.")
