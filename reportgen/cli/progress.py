"""A progress bar on a terminal, and plain lines anywhere else."""

import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from reportgen.cli.terminal import duration, inert, remark
from reportgen.core.numbers import counted
from reportgen.pipeline import Progress, RowWorkload, Workload

if TYPE_CHECKING:
    import rich.progress

    from reportgen.engine.tasks import Task

_MOST_TASK_LINES = 10
_LONG_SECONDS = 30.0  # shorter work gets no estimate, and a longer silence gets a line


class _LongWork(Progress):
    """Says nothing of short work. Of long work it gives the estimate, and then breaks every long silence."""

    def __init__(self) -> None:
        self.activity = "Starting"
        self.activity_began = self.last_line_at = time.monotonic()
        self.expected_seconds: float | None = None
        self.total = self.done = self.cached = 0

    def write(self, text: str) -> None:
        self.last_line_at = time.monotonic()
        remark(text)

    def stage(self, text: str) -> None:
        self.activity, self.activity_began = text, time.monotonic()
        self.expected_seconds = None

    def started(self, workload: Workload) -> None:
        from joblib import effective_n_jobs

        from reportgen.engine.runner import task_seconds

        self.done = self.cached = workload.cached_count
        self.total = self.cached + len(workload.pending)
        seconds = task_seconds(workload.pending, workload.data, negligible=_LONG_SECONDS)
        self._note_tasks_done()
        self.activity_began = time.monotonic()
        self.expected_seconds = None
        if sum(seconds) < _LONG_SECONDS:
            return
        estimate = f"Estimated time: {duration(sum(seconds))} on one core"
        if workload.jobs is not None:
            processes = effective_n_jobs(workload.jobs)
            self.expected_seconds = max(sum(seconds) / processes, max(seconds))
            if processes > 1:
                estimate += f", {duration(self.expected_seconds)} on {processes}"
        longest = workload.pending[seconds.index(max(seconds))]
        self.write(
            f"{estimate}. The longest task takes {duration(max(seconds))}: {longest.kind} for {longest.about} "
            f"({longest.cost.method}, {longest.cost.model_rows:,} model rows)."
        )

    def finished(self, task: "Task[Any]") -> None:
        self.done += 1
        self._note_tasks_done()

    def _note_tasks_done(self) -> None:
        self.activity = f"[{self.done}/{self.total}] Computing"

    def break_silences(self, ended: threading.Event) -> None:
        """Runs in its own thread, since one task may take an hour."""
        while not ended.wait(_LONG_SECONDS / 10):
            now = time.monotonic()
            if now - self.last_line_at >= _LONG_SECONDS:
                self.write(f"{self.activity}: {_time_so_far(now - self.activity_began, self.expected_seconds)}")


def _time_so_far(elapsed: float, expected: float | None) -> str:
    if expected is None:
        return f"{duration(elapsed)} so far"
    if elapsed > expected:
        return f"{duration(elapsed)} so far, past the estimate of {duration(expected)}"
    return f"{duration(elapsed)} of about {duration(expected)}"


class _Lines(_LongWork):
    """Also names each stage, and some of the tasks."""

    def stage(self, text: str) -> None:
        super().stage(text)
        self.show_stage(text)

    def started(self, workload: Workload) -> None:
        super().started(workload)
        if not workload.pending:
            self._write_totals()

    def finished(self, task: "Task[Any]") -> None:
        super().finished(task)
        if self.done == self.total:
            self._write_totals()
        else:
            self.show_task(task)

    def started_rows(self, workload: RowWorkload) -> None:
        seconds = workload.seconds()
        self.total, self.done = workload.rows, 0
        self.activity, self.activity_began = f"[0/{self.total:,}] Explaining", time.monotonic()
        self.expected_seconds = seconds / workload.workers
        estimate = f"Estimated time: {duration(seconds)} on one core"
        if workload.workers > 1:
            estimate += f", {duration(self.expected_seconds)} on {workload.workers}"
        self.write(f"Explaining {counted(workload.rows, 'row')} ({workload.method}). {estimate}.")

    def finished_rows(self, count: int) -> None:
        before, self.done = self.done, count
        self.activity = f"[{count:,}/{self.total:,}] Explaining"
        self.show_rows(before)

    def show_rows(self, before: int) -> None:
        rows_per_line = math.ceil(self.total / _MOST_TASK_LINES)
        if self.done < self.total and self.done // rows_per_line > before // rows_per_line:
            elapsed = time.monotonic() - self.activity_began
            self.write(f"{self.activity}: {_time_so_far(elapsed, self.expected_seconds)}")

    def _write_totals(self) -> None:
        self.write(f"{counted(self.total, 'task')}: {self.total - self.cached} computed, {self.cached} from the cache")

    def show_stage(self, text: str) -> None:
        self.write(text)

    def show_task(self, task: "Task[Any]") -> None:
        tasks_per_line = math.ceil(self.total / _MOST_TASK_LINES)
        if self.done % tasks_per_line == 0:
            self.write(f"[{self.done}/{self.total}] {task.kind}: {task.about}")


class _Bar(_Lines):
    def __init__(self, bar: "rich.progress.Progress") -> None:
        super().__init__()
        self.bar = bar
        self.line = bar.add_task("", total=None, expected="")

    def write(self, text: str) -> None:
        self.bar.console.out(inert(text), highlight=False)

    def started(self, workload: Workload) -> None:
        super().started(workload)
        self._start_bar("Computing")

    def started_rows(self, workload: RowWorkload) -> None:
        super().started_rows(workload)
        self._start_bar("Explaining")

    def _start_bar(self, text: str) -> None:
        self.show_stage(text)
        expected = f"of about {duration(self.expected_seconds)}" if self.expected_seconds else ""
        self.bar.update(self.line, total=self.total, completed=self.done, expected=expected)

    def show_stage(self, text: str) -> None:
        self.bar.remove_task(self.line)
        self.line = self.bar.add_task(text, total=None, expected="")

    def show_task(self, task: "Task[Any]") -> None:
        self.bar.update(self.line, completed=self.done)

    def show_rows(self, before: int) -> None:
        self.bar.update(self.line, completed=self.done)


@contextmanager
def showing(quiet: bool) -> Iterator[Progress]:
    """The progress of `build` or `explain`."""
    if quiet:
        yield Progress()
    elif sys.stderr.isatty() and not os.environ.get("CI"):
        with _rich_bar() as bar:
            yield _Bar(bar)
    else:
        with _breaking_silences(_Lines()) as progress:
            yield progress


@contextmanager
def showing_if_long() -> Iterator[Progress]:
    """The progress of a command that is silent while it works, unless that takes long."""
    with _breaking_silences(_LongWork()) as progress:
        yield progress


def _rich_bar() -> "rich.progress.Progress":
    from rich import console, progress

    return progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        "{task.fields[expected]}",
        console=console.Console(file=sys.stderr),
        transient=True,
    )


@contextmanager
def _breaking_silences(progress: _LongWork) -> Iterator[Progress]:
    ended = threading.Event()
    thread = threading.Thread(target=progress.break_silences, args=[ended], daemon=True)
    thread.start()
    try:
        yield progress
    finally:
        ended.set()
        thread.join()
