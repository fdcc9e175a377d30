"""Plans and differences as text."""

import re
import time
from itertools import groupby
from typing import TYPE_CHECKING

from reportgen.audit.diff import Change
from reportgen.results.numbers import counted

if TYPE_CHECKING:
    from reportgen.models.model import Model
    from reportgen.planner.plan import Plan

_TIMED_ROWS = 3_000
_MARKDOWN_LINES = 25  # for each section, since a pull-request comment has a size limit


def plan_table(plan: "Plan") -> str:
    per_row = {name: _seconds_a_row(plan, model) for name, model in plan.study.models.items()}
    seconds = [
        task.cost.seconds + task.cost.model_rows * sum(per_row[model.name] for model in task.models)
        for task in plan.tasks
    ]
    rows = [("Task", "For", "Method", "Model rows", "Time")]
    rows += [
        (task.kind, task.about, task.cost.method, f"{task.cost.model_rows:,}", _duration(spent))
        for task, spent in zip(plan.tasks, seconds, strict=True)
    ]
    widths = [min(max(map(len, column)), 50) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<>>", widths, strict=True))
        for row in rows
    ]
    total = sum(task.cost.model_rows for task in plan.tasks)
    closing = (
        f"{counted(len(plan.tasks), 'task')}, {total:,} model rows, estimated {_duration(sum(seconds))} on one core"
    )
    return "\n".join([*lines, "", f"{closing}, before drawing and without the cache."])


def _seconds_a_row(plan: "Plan", model: "Model") -> float:
    from threadpoolctl import threadpool_limits

    rows = plan.study.table.frame.sample(_TIMED_ROWS, replace=True, random_state=0)
    with threadpool_limits(1):
        start = time.perf_counter()
        model.predict(rows)
        return (time.perf_counter() - start) / len(rows)


def _duration(seconds: float) -> str:
    return "<0.1 s" if seconds < 0.1 else f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def changes_text(changes: list[Change], markdown: bool) -> str:
    real = sum(change.counts for change in changes)
    headline = (
        f"{counted(real, 'difference')}." if real else "No differences beyond the tolerance and the sampling noise."
    )
    lines = [f"**reportgen diff: {headline}**" if markdown else headline]
    for section, group in groupby(changes, key=lambda change: change.section):
        texts = [change.text.replace("\n", " ") for change in group]
        if markdown:
            rest = [f"- and {len(texts) - _MARKDOWN_LINES:,} more"] if texts[_MARKDOWN_LINES:] else []
            lines += ["", f"### {section}", "", *(f"- {_as_markdown(text)}" for text in texts[:_MARKDOWN_LINES]), *rest]
        else:
            lines += ["", section, *(f"  {text}" for text in texts)]
    return "\n".join(lines)


def _as_markdown(text: str) -> str:
    """Literal text: no emphasis, HTML, link, maths, nested list or mention."""
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=www)\.|:(?=//)", r"\\\g<0>", text.strip())
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", text).replace("@", "@&#8203;")
