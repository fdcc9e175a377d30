"""Plans, differences and the cache as text."""

import re
from itertools import groupby
from typing import TYPE_CHECKING

from reportgen.results.numbers import counted

if TYPE_CHECKING:
    from reportgen.diff.changes import Change
    from reportgen.planner.plan import Plan
    from reportgen.runner.cache import Cache

_LEADING_LINES = 4
_MARKDOWN_LINES = 25  # for each section, since a pull-request comment has a size limit


def plan_table(plan: "Plan") -> str:
    from reportgen.runner.estimate import task_seconds

    seconds = task_seconds(plan.tasks, plan.study.table.frame)
    rows = [("Task", "For", "Method", "Model rows", "Time")]
    rows += [
        (task.kind, task.about, task.cost.method, f"{task.cost.model_rows:,}", duration(spent))
        for task, spent in zip(plan.tasks, seconds, strict=True)
    ]
    widths = [min(max(map(len, column)), 50) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<>>", widths, strict=True))
        for row in rows
    ]
    total = sum(task.cost.model_rows for task in plan.tasks)
    closing = (
        f"{counted(len(plan.tasks), 'task')}, {total:,} model rows, estimated {duration(sum(seconds))} on one core"
    )
    return "\n".join([*lines, "", f"{closing}, before drawing and without the cache."])


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return "<0.1 s"
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes // 60:,} h {minutes % 60} min"


def file_size(size: float) -> str:
    for unit, unit_size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= unit_size:
            return f"{size / unit_size:,.1f} {unit}"
    return f"{size:.0f} B"


def cache_text(cache: "Cache") -> str:
    entries = cache.entries()
    lines = [
        f"Folder:  {cache.folder}",
        f"Entries: {len(entries):,}",
        f"Size:    {file_size(sum(entry.size for entry in entries))}",
        f"Bound:   {file_size(cache.bound)}",
    ]
    return "\n".join(lines)


def changes_text(changes: "list[Change]", markdown: bool) -> str:
    count = sum(change.counts for change in changes)
    headline = (
        f"{counted(count, 'difference')}." if count else "No differences beyond the tolerance and the sampling noise."
    )
    lines = [f"**reportgen diff: {headline}**" if markdown else headline]
    leading = _leading(changes) if count else []
    lead_texts = [change.text.replace("\n", " ") for change in leading]
    lines += [f"- {_as_markdown(text)}" if markdown else f"  {text}" for text in lead_texts]
    rest = [change for change in changes if change not in leading]
    for section, group in groupby(rest, key=lambda change: change.section):
        texts = [change.text.replace("\n", " ") for change in group]
        if markdown:
            lines += ["", f"### {section}", "", *(f"- {_as_markdown(text)}" for text in texts[:_MARKDOWN_LINES])]
            if len(texts) > _MARKDOWN_LINES:
                lines.append(f"- and {len(texts) - _MARKDOWN_LINES:,} more")
        else:
            lines += ["", section, *(f"  {text}" for text in texts)]
    return "\n".join(lines)


def _leading(changes: "list[Change]") -> "list[Change]":
    """What tells a reviewer whether to worry: first the table's decisions, then any check that now fails."""
    headlines = [change for change in changes if change.headline]
    checks = [change for change in headlines if change.section == "Checks"][:1]
    others = [change for change in headlines if change.section != "Checks"]
    return [*others[:1], *checks, *others[1:]][:_LEADING_LINES]


def _as_markdown(text: str) -> str:
    """Literal text: no emphasis, HTML, link, maths, nested list or mention."""
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=www)\.|:(?=//)", r"\\\g<0>", text.strip())
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", text).replace("@", "@&#8203;")
