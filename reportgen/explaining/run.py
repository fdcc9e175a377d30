"""Runs `explain`: chunks of rows become lines on the workers, and the lines become a file or a DataFrame."""

import hashlib
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from threadpoolctl import threadpool_limits

from reportgen import destinations
from reportgen.core.arrays import Ints
from reportgen.core.errors import InputError, WorkLostError
from reportgen.core.numbers import counted, listing, number
from reportgen.data.table import consolidate
from reportgen.engine.runner import Workers, seconds_per_row, started_runner
from reportgen.explaining.setup import Request, Setup, inputs_of
from reportgen.methods.scale import MAX_LOG_ODDS
from reportgen.methods.shapley.explainer import Explainer
from reportgen.methods.shapley.game import batches
from reportgen.methods.shapley.rows import NO_REASON, principal_reasons
from reportgen.planner.explanations import cost_of
from reportgen.planner.rows import naming_rows
from reportgen.planner.study import Study
from reportgen.present.csv import as_text_if_formula
from reportgen.schema.records import Decision
from reportgen.stats.bins import grade_codes

Consumed = TypeVar("Consumed")
Chunk = tuple[int, list[str] | None, pd.DataFrame]  # its first row's position, its ids, and its features

_ROW_GROUP_ROWS = 65_536


# A chunk's lines, which a worker makes


@dataclass(frozen=True)
class Lines:
    rows: int
    content: pa.Table | bytes
    has_estimates: bool
    clipped: bool
    without_reason: int  # rows with an adverse outcome that no feature pushes that way


class Reason:
    """The words for a player. The spec's own tell of a value, so they do not hold for a row that has none."""

    def __init__(self, study: Study, player: str) -> None:
        self.members = {name: study.spec.feature(name) for name in study.players[player]}
        self.label = player if player in study.spec.groups else self.members[player].label or player
        self.wording, self.special = study.reason_wordings.get(player), study.table.special

    def texts(self, rows: pd.DataFrame) -> np.ndarray:
        texts = np.array([self.wording or self.label], dtype=object).repeat(len(rows))
        for name, feature in reversed(self.members.items()) if self.wording else ():
            member = f"{feature.label or name} " if len(self.members) > 1 else ""
            texts[rows[name].isna().to_numpy()] = f"{self.label} ({member}{feature.missing_label or 'missing'})"
            for code, meaning in self.special.get(name, {}).items():
                texts[rows[name].isin([code]).to_numpy(dtype=bool)] = f"{self.label} ({member}{meaning})"
        return texts


class LineMaker:
    """Holds no more of the study than a worker needs."""

    def __init__(self, study: Study, explainer: Explainer, *, as_csv: bool) -> None:
        self.explainer, self.as_csv, self.with_errors = explainer, as_csv, not explainer.route.exact
        self.output, self.grades = study.output, study.spec.grades
        self.reasons = [Reason(study, player) for player in explainer.players]
        self.decision = Decision(**dict(study.spec.decision)) if study.spec.decision else None

    def __call__(self, chunk: Chunk) -> Lines:
        (first_row, ids, rows), without_reason = chunk, 0
        explained = self.explainer.explain_table(rows, self.output)
        positions = first_row + np.arange(len(rows), dtype=np.int64)
        columns: dict[str, Any] = {"row": positions} if ids is None else {"id": pa.array(ids, pa.string())}
        if self.output is None:  # each row's predicted class is explained
            columns["class"] = _texts(self.explainer.model.outputs, explained.outputs)
        columns["response"] = explained.responses
        if self.grades:
            columns["grade"] = _texts(self.grades, grade_codes(explained.responses, list(self.grades.values())))
        if self.decision:
            reasons = principal_reasons(explained, self.decision)
            without_reason = int((reasons.is_adverse & (reasons.players[:, 0] == NO_REASON)).sum())
            columns["outcome"] = _texts([self.decision.below, self.decision.above], reasons.is_above.astype(np.int64))
            texts = np.column_stack([reason.texts(rows) for reason in self.reasons])
            for place, players in enumerate(reasons.players.T, start=1):
                chosen = texts[np.arange(len(rows)), players]
                columns[f"reason_{place}"] = pa.array(chosen, pa.string(), mask=players == NO_REASON)
            columns["reasons_tied"] = reasons.is_tied
        columns |= {"prediction": explained.predictions, "baseline": explained.baselines}
        by_player = {"contribution": explained.values} | ({"error": explained.half_widths} if self.with_errors else {})
        for word, values in by_player.items():
            columns |= {f"{word}_{player}": values[:, place] for place, player in enumerate(self.explainer.players)}
        content = _csv(columns, with_header=first_row == 0) if self.as_csv else pa.table(columns)
        return Lines(len(rows), content, bool(explained.half_widths.any()), explained.clipped, without_reason)


def _texts(choices: Iterable[object], positions: Ints) -> pa.Array:
    return pa.array(list(choices), pa.string()).take(positions)


def _csv(columns: dict[str, Any], *, with_header: bool) -> bytes:
    """Every header starts with a word of ours, so only the cells could be taken for formulas."""
    for name, column in columns.items():
        if isinstance(column, pa.StringArray):
            encoded = column.dictionary_encode()
            columns[name] = _texts(map(as_text_if_formula, encoded.dictionary.to_pylist()), encoded.indices)
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns), sink, pyarrow.csv.WriteOptions(include_header=with_header))
    return bytes(sink.getvalue())


# The main process writes them in order


def _write_parquet(parts: Iterable[pa.Table], file: IO[bytes]) -> None:
    groups = _row_groups(parts)
    first = next(groups)
    # Seeking repeats among contributions would take most of the writing time, and find few.
    repeating = [name for name in first.column_names if not name.startswith(("contribution_", "error_"))]
    with pyarrow.parquet.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


def _row_groups(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Of one size and in one piece each, so that the file's bytes show nothing of the chunks."""
    waiting = None
    for part in parts:
        waiting = part if waiting is None else pa.concat_tables([waiting, part])
        while len(waiting) >= _ROW_GROUP_ROWS:
            yield waiting[:_ROW_GROUP_ROWS].combine_chunks()
            waiting = waiting[_ROW_GROUP_ROWS:]
    if waiting:
        yield waiting.combine_chunks()


def explain_to_frame(request: Request) -> pd.DataFrame:
    with request.document.source.locating():
        inputs_of(request)
        frame: pd.DataFrame = _feed(Setup(request), Workers(), pa.concat_tables, as_csv=False).to_pandas()
    return frame


def explain_to_file(request: Request, out: Path) -> list[Path]:
    """Returns the table and its record. Both appear only once they are complete."""
    document, options, as_csv = request.document, request.options, out.suffix.lower() == ".csv"
    if not as_csv and out.suffix.lower() != ".parquet":
        raise InputError(f"--out must name a file that ends in .csv or .parquet, not {out}.")
    record_path = destinations.record_beside(out)
    destinations.check_explain(document, request.rows if isinstance(request.rows, Path) else None, out)

    def write_afresh(parts: Iterator[Any]) -> None:
        with destinations.writing_to(out):
            file.seek(0)
            file.truncate()
            if as_csv:
                file.writelines(parts)
            else:
                _write_parquet(parts, file)
            file.flush()

    with document.source.locating():
        inputs = inputs_of(request)
        with destinations.scratch_file(out) as file:
            with started_runner(options.jobs, options.scheduler, __name__) as workers:
                setup = Setup(request)
                _feed(setup, workers, write_afresh, as_csv=as_csv)
            ids = setup.rows.frame[setup.rows.id].tolist() if as_csv and setup.rows.id else []
            if changed := [text for text in ids if as_text_if_formula(text) != text]:
                setup.warn(
                    f"A spreadsheet would take {counted(len(changed), 'id')} for a formula, so the file has an "
                    f"apostrophe in front, and a join would miss the row: {listing(changed)}. An --out that ends in "
                    ".parquet keeps every id as it is."
                )
            if inputs != inputs_of(request):
                raise InputError("An input file changed while the rows were being explained. Run it again.")
            file.seek(0)
            record = setup.record(inputs, out.name, hashlib.file_digest(file, "sha256").hexdigest())
            file.seek(0)
            destinations.write({record_path: record, out: file})
    return [out, record_path]


class _NotExactError(Exception):
    """A route that was to be exact fell back on estimates for some row."""


def _feed(setup: Setup, workers: Workers, consume: Callable[[Iterator[Any]], Consumed], *, as_csv: bool) -> Consumed:
    """Gives `consume` the lines of each chunk in turn. It may be called again, to start over."""
    study, explainer, table = setup.study, setup.explainer, setup.rows
    packages = [*explainer.model.packages, *explainer.route.packages, "pyarrow"]

    def seconds() -> float:
        cost = cost_of(explainer, len(table.frame))
        with threadpool_limits(1):
            per_row = seconds_per_row(explainer.model, table.frame, cost.model_rows, negligible=0.1)
        return cost.seconds + cost.model_rows * per_row

    def chunks() -> Iterator[Chunk]:
        for chunk in batches(len(table.frame), explainer.chunk_rows):
            rows = table.frame.iloc[chunk]
            yield chunk.start, rows[table.id].tolist() if table.id else None, consolidate(rows, study.features)

    def consumed(maker: LineMaker) -> Consumed:
        with closing(workers.map(maker, chunks(), packages)) as outcomes:
            return consume(_contents(setup, outcomes))

    setup.request.options.progress.started_rows(len(table.frame), explainer.route.description, seconds, workers.count)
    for warning in setup.doubts:
        setup.warn(warning)
    try:
        with naming_rows(study.table), threadpool_limits(1):
            prepared = explainer.prepared(lambda steps: list(workers.map(operator.call, steps, packages)))
        maker = LineMaker(study, prepared, as_csv=as_csv)
        with naming_rows(study.table, {setup.rows_name: table}):
            with suppress(_NotExactError):
                return consumed(maker)
            setup.warn("The shortcut differed from the model at some rows, so their values are estimates.")
            setup.has_estimates = maker.with_errors = True
            return consumed(maker)
    except WorkLostError as error:
        error.message += " Nothing was written."
        raise


def _contents(setup: Setup, outcomes: Iterator[Lines]) -> Iterator[Any]:
    done = without_reason = 0
    for lines in outcomes:
        if lines.has_estimates and not setup.has_estimates:
            raise _NotExactError
        if lines.clipped:
            setup.warn(
                "The model gives probabilities at or next to 0 or 1, so its log-odds were clipped at "
                f"±{number(MAX_LOG_ODDS)}, and some contributions depend on that bound."
            )
        yield lines.content
        done, without_reason = done + lines.rows, without_reason + lines.without_reason
        setup.request.options.progress.finished_rows(done)
    if without_reason:
        setup.warn(
            f"The outcome is adverse for {counted(without_reason, 'row')} with no reason, as no feature is worse "
            "there than in the reference. Set shapley.reference to rows with the favourable outcome."
        )
