"""Runs `explain` from start to end, into a file or a DataFrame."""

import hashlib
import operator
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from reportgen import destinations
from reportgen.data.table import consolidate
from reportgen.errors import InputError, WorkLostError
from reportgen.explaining import lines
from reportgen.explaining.formats import Format, as_table, format_of
from reportgen.explaining.record import record_of
from reportgen.explaining.setup import Request, Setup, inputs_of, set_up
from reportgen.methods.scale import MAX_LOG_ODDS
from reportgen.pipeline import RowWorkload
from reportgen.planner.explanations import cost_of
from reportgen.planner.rows import naming_rows
from reportgen.present.csv import as_text_if_formula
from reportgen.results.models import Decision
from reportgen.results.numbers import counted, listing, number
from reportgen.runner import run as workers
from reportgen.runner.estimate import seconds_per_row
from reportgen.spec.schema import Spec

Consumed = TypeVar("Consumed")


def explain_to_frame(request: Request) -> pd.DataFrame:
    with request.document.source.locating():
        inputs_of(request)
        run = _Run(request, set_up(request), workers.Workers())
        frame: pd.DataFrame = run.feed(as_table, pa.concat_tables).to_pandas()
    return frame


def explain_to_file(request: Request, out: Path) -> list[Path]:
    """Returns the table and its record. Both appear only once they are complete."""
    document, options = request.document, request.options
    file_format, record_path = format_of(out), destinations.record_beside(out)
    rows_path = request.rows if isinstance(request.rows, Path) else None
    destinations.check_explain(document, rows_path, out)
    with document.source.locating():
        inputs = inputs_of(request)
        with destinations.scratch_file(out) as file:
            with workers.started(options.jobs, options.scheduler, lines.__name__) as started:
                run = _Run(request, set_up(request), started)
                run.feed(file_format.encode, partial(_write_afresh, file_format, file, out))
            if out.suffix.lower() == ".csv":
                run.warn_of_changed_ids()
            if inputs != inputs_of(request):
                raise InputError("An input file changed while the rows were being explained. Run it again.")
            file.seek(0)
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            record = record_of(
                run.setup, inputs, name=out.name, sha256=sha256, has_estimates=run.has_estimates, warnings=run.warnings
            )
            file.seek(0)
            destinations.write({record_path: record, out: file})
    return [out, record_path]


def _write_afresh(file_format: Format, file: IO[bytes], out: Path, parts: Iterator[Any]) -> None:
    with destinations.writing_to(out):
        file.seek(0)
        file.truncate()
        file_format.write(parts, file)
        file.flush()


class _NotExactError(Exception):
    """A route that was to be exact fell back on estimates for some row."""


class _Run:
    def __init__(self, request: Request, setup: Setup, started: workers.Workers) -> None:
        self.request, self.setup, self.workers = request, setup, started
        self.packages = [*setup.model.packages, *setup.plan.route.packages, "pyarrow"]
        self.has_estimates = not setup.plan.route.exact
        self.warnings: list[str] = []

    def feed(self, encode: Callable[[pa.Table, bool], Any], consume: Callable[[Iterator[Any]], Consumed]) -> Consumed:
        """Gives `consume` the encoded lines of each chunk in turn. It may be called again, to start over."""
        setup = self.setup
        workload = RowWorkload(len(setup.rows.frame), setup.plan.route.description, self._seconds, self.workers.count)
        self.request.options.progress.started_rows(workload)
        for warning in setup.warnings:
            self._warn(warning)
        try:
            with naming_rows(setup.study.table):
                maker = self._line_maker(encode)
            with naming_rows(setup.study.table, {setup.rows_name: setup.rows}):
                try:
                    return self._consume(maker, consume)
                except _NotExactError:
                    self._warn("The shortcut differed from the model at some rows, so their values are estimates.")
                    self.has_estimates = True
                    return self._consume(replace(maker, with_errors=True), consume)
        except WorkLostError as error:
            error.message += " Nothing was written."
            raise

    def warn_of_changed_ids(self) -> None:
        rows = self.setup.rows
        changed = [text for text in rows.frame[rows.id].tolist() if as_text_if_formula(text) != text] if rows.id else []
        if changed:
            self._warn(
                f"A spreadsheet would take {counted(len(changed), 'id')} for a formula, so the file has an apostrophe "
                f"in front, and a join would miss the row: {listing(changed)}. An --out that ends in .parquet keeps "
                "every id as it is."
            )

    def _consume(self, maker: lines.LineMaker, consume: Callable[[Iterator[Any]], Consumed]) -> Consumed:
        with closing(self.workers.map(maker, self._chunks(), self.packages)) as outcomes:
            return consume(self._contents(outcomes))

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            self.request.warn(text)

    def _seconds(self) -> float:
        cost = cost_of(self.setup.plan, len(self.setup.rows.frame))
        with threadpool_limits(1):
            per_row = seconds_per_row(self.setup.model, self.setup.rows.frame, cost.model_rows, negligible=0.1)
        return cost.seconds + cost.model_rows * per_row

    def _line_maker(self, encode: Callable[[pa.Table, bool], Any]) -> lines.LineMaker:
        plan, study = self.setup.plan, self.setup.study
        with threadpool_limits(1):
            explainer = plan.prepared(lambda steps: list(self.workers.map(operator.call, steps, self.packages)))
        wordings = {player: _label(study.spec, player) for player in plan.players} | study.reason_wordings
        decision = Decision(**dict(study.spec.decision)) if study.spec.decision else None
        return lines.LineMaker(explainer, study.output, wordings, decision, self.has_estimates, encode)

    def _chunks(self) -> Iterator[lines.Chunk]:
        table, size = self.setup.rows, self.setup.plan.chunk_rows
        for start in range(0, len(table.frame), size):
            rows = table.frame.iloc[start : start + size]
            ids = rows[table.id].tolist() if table.id else None
            yield lines.Chunk(start, ids, consolidate(rows, self.setup.study.features))

    def _contents(self, outcomes: Iterator[lines.Lines]) -> Iterator[Any]:
        done = without_reason = 0
        for outcome in outcomes:
            if outcome.has_estimates and not self.has_estimates:
                raise _NotExactError
            if outcome.clipped:
                self._warn(
                    "The model gives probabilities at or next to 0 or 1, so its log-odds were clipped at "
                    f"±{number(MAX_LOG_ODDS)}, and some contributions depend on that bound."
                )
            yield outcome.content
            done += outcome.rows
            self.request.options.progress.finished_rows(done)
            without_reason += outcome.without_reason
        if without_reason:
            self._warn(
                f"The outcome is adverse for {counted(without_reason, 'row')} with no reason, as no feature is worse "
                "there than in the reference. Set shapley.reference to rows with the favourable outcome."
            )


def _label(spec: Spec, player: str) -> str:
    if player in spec.groups or player not in spec.features:
        return player
    return spec.features[player].label or player
