"""A progress bar on a terminal, and plain lines anywhere else."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from reportgen.cli.terminal import duration, inert, remark
from reportgen.core.numbers import counted
from reportgen.pipeline import Progress

if TYPE_CHECKING:
    import pandas as pd
    import rich.progress

    from reportgen.engine.tasks import Task

_MOST_STEP_LINES = 10
_LONG_SECONDS = 30.0  # shorter work gets no estimate, and a longer silence gets a line


class _Shown(Progress):
    """Gives the estimate of long work and breaks every long silence. If `chatty`, it names stages and steps too."""

    def __init__(self, chatty: bool, bar: "rich.progress.Progress | None") -> None:
        self.chatty, self.bar = chatty, bar
        self.last_line_at = time.monotonic()
        self._begin("Starting")

    def _write(self, text: str) -> None:
        self.last_line_at = time.monotonic()
        if self.bar:
            self.bar.console.out(inert(text), highlight=False)
        else:
            remark(text)

    def _begin(self, activity: str, total: int = 0, done: int = 0, expected: float | None = None) -> None:
        self.activity, self.began, self.expected = activity, time.monotonic(), expected
        self.total, self.done, self.cached = total, done, done
        if self.bar:
            for line in self.bar.task_ids:
                self.bar.remove_task(line)
            of_about = f"of about {duration(expected)}" if expected else ""
            self.line = self.bar.add_task(activity, total=total or None, completed=done, expected=of_about)

    def _advance(self, done: int) -> bool:
        """Whether this step is one of the few that get a line."""
        before, self.done, step = self.done, done, math.ceil(self.total / _MOST_STEP_LINES)
        if self.bar:
            self.bar.update(self.line, completed=done)
        return self.chatty and not self.bar and done < self.total and done // step > before // step

    def stage(self, text: str) -> None:
        self._begin(text)
        if self.chatty and not self.bar:
            self._write(text)

    def started(self, pending: "list[Task[Any]]", cached: int, data: "pd.DataFrame", workers: int | None) -> None:
        from reportgen.engine.runner import task_seconds

        seconds, expected = task_seconds(pending, data, negligible=_LONG_SECONDS), None
        if sum(seconds) >= _LONG_SECONDS:
            expected = max(sum(seconds) / workers, max(seconds)) if workers else None
            longest = pending[seconds.index(max(seconds))]
            self._write(
                f"{_estimate(sum(seconds), expected, workers)}. The longest task takes {duration(max(seconds))}: "
                f"{longest.kind} for {longest.about} ({longest.cost.method}, {longest.cost.model_rows:,} model rows)."
            )
        self._begin("Computing", cached + len(pending), cached, expected)
        self._sum_up_if_done()

    def finished(self, task: "Task[Any]") -> None:
        if self._advance(self.done + 1):
            self._write(f"[{self.done}/{self.total}] {task.kind}: {task.about}")
        self._sum_up_if_done()

    def _sum_up_if_done(self) -> None:
        if self.chatty and self.done == self.total:
            computed = self.total - self.cached
            self._write(f"{counted(self.total, 'task')}: {computed} computed, {self.cached} from the cache")

    def started_rows(self, rows: int, method: str, timed: Callable[[], float], workers: int) -> None:
        seconds = timed()
        self._write(f"Explaining {counted(rows, 'row')} ({method}). {_estimate(seconds, seconds / workers, workers)}.")
        self._begin("Explaining", rows, expected=seconds / workers)

    def finished_rows(self, count: int) -> None:
        if self._advance(count):
            self._write_time_so_far()

    def _write_time_so_far(self) -> None:
        elapsed, steps = time.monotonic() - self.began, f"[{self.done:,}/{self.total:,}] " if self.total else ""
        against = "so far"
        if self.expected is not None:
            against = "so far, past the estimate of" if elapsed > self.expected else "of about"
            against += f" {duration(self.expected)}"
        self._write(f"{steps}{self.activity}: {duration(elapsed)} {against}")

    def break_silences(self, ended: threading.Event) -> None:
        """Runs in its own thread, since one task may take an hour."""
        while not ended.wait(_LONG_SECONDS / 10):
            if time.monotonic() - self.last_line_at >= _LONG_SECONDS:
                self._write_time_so_far()


def _estimate(seconds: float, shared: float | None, workers: int | None) -> str:
    on_several = f", {duration(shared)} on {workers}" if shared and workers and workers > 1 else ""
    return f"Estimated time: {duration(seconds)} on one core{on_several}"


@contextmanager
def showing(*, quiet: bool = False, chatty: bool = True) -> Iterator[Progress]:
    """Unless it is `chatty`, a command is silent while it works, as long as that is not long."""
    if quiet:
        yield Progress()
    elif chatty and sys.stderr.isatty() and not os.environ.get("CI"):
        from rich import console, progress

        columns = "{task.description}", progress.BarColumn(), progress.TimeElapsedColumn(), "{task.fields[expected]}"
        with progress.Progress(*columns, console=console.Console(file=sys.stderr), transient=True) as bar:
            yield _Shown(chatty, bar)
    else:
        shown, ended = _Shown(chatty, None), threading.Event()
        thread = threading.Thread(target=shown.break_silences, args=[ended], daemon=True)
        thread.start()
        with ExitStack() as stack:
            stack.callback(thread.join)
            stack.callback(ended.set)
            yield shown
