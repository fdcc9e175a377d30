"""What the commands print. Users' text never reaches the terminal as control characters."""

import re
import sys
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING, TextIO

from reportgen.core.errors import InputError
from reportgen.core.numbers import counted, listing

if TYPE_CHECKING:
    from reportgen.analyses.plan import Plan
    from reportgen.review.diff import Change

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CI_COMMAND = re.compile(r"^(\s*):(?=:)|#(?=#(?:vso)?\[)", re.MULTILINE)
_LEADING_LINES = 10


def inert(text: str) -> str:
    visible = _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _CI_COMMAND.sub(lambda match: f"{match[0]} ", visible)


def _write(stream: TextIO, text: str) -> None:
    """In UTF-8 whatever the locale, since a lost minus sign would change a number."""
    stream.flush()
    stream.buffer.write(f"{inert(text)}\n".encode(errors="backslashreplace"))
    stream.flush()


def say(text: str) -> None:
    try:
        _write(sys.stdout, text)
    except BrokenPipeError:
        raise  # the reader has had enough, and typer ends quietly
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again on its way out
        raise InputError(f"Cannot write the output: {error.strerror or error}.") from error


def remark(text: str) -> None:
    _write(sys.stderr, text)


def plan_table(plan: "Plan") -> str:
    from reportgen.engine.runner import task_seconds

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
    closing = f"{counted(len(plan.tasks), 'task')}, {total:,} model rows, estimated {duration(sum(seconds))}"
    return "\n".join([*lines, "", f"{closing} on one core, before drawing and without the cache."])


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return "<0.1 s"
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes} min" if hours > 1 else f"{60 * hours + minutes} min"


def file_size(size: float) -> str:
    for unit, unit_size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= unit_size:
            return f"{size / unit_size:,.1f} {unit}"
    return f"{size:.0f} B"


def changes_text(kind: str, changes: "list[Change]", *, markdown: bool, everything: bool) -> str:
    """The kind of change, and then the lines that matter most, or else all of them by section."""
    from reportgen.present.ci import bullets, literal

    def listed(texts: list[str]) -> list[str]:
        return bullets(texts) if markdown else ["  " + text.replace("\n", " ") for text in texts]

    lines = [f"**{literal(kind)}**" if markdown else kind.replace("\n", " ")]
    if everything:
        for section, group in groupby(changes, key=lambda change: change.section):
            lines += ["", *([f"### {section}", ""] if markdown else [section]), *listed([one.text for one in group])]
        return "\n".join(lines)
    causes = [change.text for change in changes if change.role == "cause"]
    closing = [f"Inputs: {listing(causes, 3)}"] if causes else []
    shown = [change for change in changes if change.role != "cause" and not change.on_request]
    shown = [change for change in shown if change.text not in kind][: _LEADING_LINES - len(closing) - 1]
    if others := [change for change in changes if change.counts and change not in shown and change.text not in kind]:
        sections = listing(dict.fromkeys(change.section.lower() for change in others))
        count = counted(len(others), "more difference" if shown else "difference")
        closing.insert(0, f"{count} in {sections}: see --all")
    return "\n".join([*lines, *listed([*(change.text for change in shown), *closing])])
