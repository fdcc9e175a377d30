"""Changes in the caveats and the checks."""

from collections.abc import Iterator
from typing import Any

from reportgen.caveats.table import RULES
from reportgen.diff.changes import Change, ReportPair
from reportgen.results.findings import Caveat
from reportgen.results.report import Results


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
        if rule is None or caveat.severity == "note" or other.predates(rule.since):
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
