"""Gathers the changes between two reports, in the order in which a reviewer should read them."""

from collections.abc import Iterator
from pathlib import Path

from reportgen.analyses import table as analyses
from reportgen.diff.changes import TABLE_SECTION, Change, ReportPair
from reportgen.diff.explanations import explanation_changes
from reportgen.diff.findings import caveat_changes, check_changes
from reportgen.diff.setup import input_changes, instance_changes, setup_changes
from reportgen.results.report import Results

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
    for analysis in analyses.standing():
        changes += analysis.differences(pair)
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
            yield from new.differences(old, pair)
