"""Runs `explain`: chunks of rows become lines on the workers, and the lines become a file or a DataFrame."""

import hashlib
import json
import operator
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from threadpoolctl import threadpool_limits

from reportgen import destinations, provenance
from reportgen.core.arrays import Ints
from reportgen.core.errors import InputError, WorkLostError
from reportgen.core.numbers import counted, listing, number
from reportgen.data.table import Special, consolidate
from reportgen.engine.runner import Workers, seconds_per_row, started_runner
from reportgen.explaining.setup import Request, Setup, inputs_of, set_up
from reportgen.methods.scale import MAX_LOG_ODDS
from reportgen.methods.shapley.explainer import Explainer
from reportgen.methods.shapley.rows import NO_REASON, ExplainedRows, principal_reasons
from reportgen.planner.explanations import cost_of
from reportgen.planner.rows import naming_rows
from reportgen.planner.study import Study
from reportgen.present.csv import as_text_if_formula
from reportgen.schema.records import Decision, Input
from reportgen.schema.spec import FeatureSpec
from reportgen.stats.bins import grade_codes

Consumed = TypeVar("Consumed")

_ROW_GROUP_ROWS = 65_536
_RECORD_FORMAT = 1


# A chunk's lines, which a worker makes


@dataclass(frozen=True)
class Chunk:
    first_row: int
    ids: list[str] | None
    features: pd.DataFrame


@dataclass(frozen=True)
class Lines:
    rows: int
    content: Any  # as the file's format encodes them
    has_estimates: bool
    clipped: bool
    without_reason: int  # rows with an adverse outcome that no feature pushes that way


@dataclass(frozen=True)
class Reason:
    """The words for a player. The spec's own tell of a value, so they do not hold for a row that has none."""

    label: str
    wording: str | None
    members: dict[str, FeatureSpec]
    special: Mapping[str, Special]

    def texts(self, rows: pd.DataFrame) -> np.ndarray:
        texts = np.array([self.wording or self.label], dtype=object).repeat(len(rows))
        for name, feature in reversed(self.members.items()) if self.wording else ():
            member = f"{feature.label or name} " if len(self.members) > 1 else ""
            texts[rows[name].isna().to_numpy()] = f"{self.label} ({member}{feature.missing_label or 'missing'})"
            for code, meaning in self.special.get(name, {}).items():
                texts[rows[name].isin([code]).to_numpy(dtype=bool)] = f"{self.label} ({member}{meaning})"
        return texts


@dataclass(frozen=True, eq=False)
class LineMaker:
    explainer: Explainer
    output: str | None  # None for each row's predicted class
    reasons: dict[str, Reason]  # for every player, in order
    decision: Decision | None
    grades: dict[str, float]  # their lower ends
    with_errors: bool
    encode: Callable[[pa.Table, bool], Any]  # also told whether these are the first lines

    def __call__(self, chunk: Chunk) -> Lines:
        explained = self.explainer.explain_table(chunk.features, self.output)
        table = self._table(chunk, explained)
        content = self.encode(table, chunk.first_row == 0)
        has_estimates = bool(explained.half_widths.any())
        return Lines(len(chunk.features), content, has_estimates, explained.clipped, self._count_without_reason(table))

    def _count_without_reason(self, table: pa.Table) -> int:
        if self.decision is None:
            return 0
        outcomes = table["outcome"].filter(table["reason_1"].is_null())
        return int(outcomes.to_pylist().count(self.decision.adverse_outcome))

    def _table(self, chunk: Chunk, explained: ExplainedRows) -> pa.Table:
        columns: dict[str, Any] = {}
        if chunk.ids is None:
            columns["row"] = chunk.first_row + np.arange(len(chunk.features), dtype=np.int64)
        else:
            columns["id"] = pa.array(chunk.ids, pa.string())
        if self.output is None:
            columns["class"] = _texts(self.explainer.model.outputs, explained.outputs)
        columns["response"] = explained.responses
        if self.grades:
            columns["grade"] = _texts(list(self.grades), grade_codes(explained.responses, list(self.grades.values())))
        if self.decision:
            columns |= self._decision_columns(chunk.features, explained, self.decision)
        columns["prediction"] = explained.predictions
        columns["baseline"] = explained.baselines
        for player, values in zip(self.reasons, explained.values.T, strict=True):
            columns[f"contribution_{player}"] = values
        if self.with_errors:
            for player, half_widths in zip(self.reasons, explained.half_widths.T, strict=True):
                columns[f"error_{player}"] = half_widths
        return pa.table(columns)

    def _decision_columns(self, rows: pd.DataFrame, explained: ExplainedRows, decision: Decision) -> dict[str, Any]:
        reasons = principal_reasons(explained, decision)
        columns = {"outcome": _texts([decision.below, decision.above], reasons.is_above.astype(np.int64))}
        texts = np.column_stack([reason.texts(rows) for reason in self.reasons.values()])
        for place, players in enumerate(reasons.players.T, start=1):
            chosen = texts[np.arange(len(rows)), players]
            columns[f"reason_{place}"] = pa.array(chosen, pa.string(), mask=players == NO_REASON)
        columns["reasons_tied"] = reasons.is_tied
        return columns


def _texts(choices: Sequence[str], positions: Ints) -> pa.Array:
    return pa.array(choices, pa.string()).take(positions)


# The formats. Each encodes lines on a worker, and writes them in order in the main process.


@dataclass(frozen=True)
class Format:
    encode: Callable[[pa.Table, bool], Any]
    write: Callable[[Iterable[Any], IO[bytes]], None]


def _format_of(path: Path) -> Format:
    formats = {".csv": Format(_as_csv, _write_csv), ".parquet": Format(_as_table, _write_parquet)}
    if path.suffix.lower() not in formats:
        raise InputError(f"--out must name a file that ends in .csv or .parquet, not {path}.")
    return formats[path.suffix.lower()]


def _as_table(lines: pa.Table, is_first: bool) -> pa.Table:
    return lines


def _as_csv(lines: pa.Table, is_first: bool) -> bytes:
    """Every header starts with a word of ours, so only the cells could be taken for formulas."""
    columns = [_inert_texts(column) if pa.types.is_string(column.type) else column for column in lines.columns]
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(
        pa.table(columns, lines.column_names), sink, pyarrow.csv.WriteOptions(include_header=is_first)
    )
    return bytes(sink.getvalue())


def _inert_texts(column: pa.ChunkedArray) -> pa.Array:
    encoded = column.combine_chunks().dictionary_encode()
    return pa.array([as_text_if_formula(text) for text in encoded.dictionary.to_pylist()], pa.string()).take(
        encoded.indices
    )


def _write_csv(parts: Iterable[bytes], file: IO[bytes]) -> None:
    for part in parts:
        file.write(part)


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
    waiting: list[pa.Table] = []
    rows = 0
    for part in parts:
        waiting.append(part)
        rows += len(part)
        while rows >= _ROW_GROUP_ROWS:
            joined = pa.concat_tables(waiting)
            yield joined.slice(0, _ROW_GROUP_ROWS).combine_chunks()
            waiting, rows = [joined.slice(_ROW_GROUP_ROWS)], rows - _ROW_GROUP_ROWS
    if rows:
        yield pa.concat_tables(waiting).combine_chunks()


# From start to end


def explain_to_frame(request: Request) -> pd.DataFrame:
    with request.document.source.locating():
        inputs_of(request)
        run = _Run(request, set_up(request), Workers())
        frame: pd.DataFrame = run.feed(_as_table, pa.concat_tables).to_pandas()
    return frame


def explain_to_file(request: Request, out: Path) -> list[Path]:
    """Returns the table and its record. Both appear only once they are complete."""
    document, options = request.document, request.options
    file_format, record_path = _format_of(out), destinations.record_beside(out)
    rows_path = request.rows if isinstance(request.rows, Path) else None
    destinations.check_explain(document, rows_path, out)
    with document.source.locating():
        inputs = inputs_of(request)
        with destinations.scratch_file(out) as file:
            with started_runner(options.jobs, options.scheduler, __name__) as workers:
                run = _Run(request, set_up(request), workers)
                run.feed(file_format.encode, partial(_write_afresh, file_format, file, out))
            if out.suffix.lower() == ".csv":
                run.warn_of_changed_ids()
            if inputs != inputs_of(request):
                raise InputError("An input file changed while the rows were being explained. Run it again.")
            file.seek(0)
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            record = _record_of(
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
    def __init__(self, request: Request, setup: Setup, workers: Workers) -> None:
        self.request, self.setup, self.workers = request, setup, workers
        self.packages = [*setup.model.packages, *setup.explainer.route.packages, "pyarrow"]
        self.has_estimates = not setup.explainer.route.exact
        self.warnings: list[str] = []

    def feed(self, encode: Callable[[pa.Table, bool], Any], consume: Callable[[Iterator[Any]], Consumed]) -> Consumed:
        """Gives `consume` the encoded lines of each chunk in turn. It may be called again, to start over."""
        setup = self.setup
        progress, method = self.request.options.progress, setup.explainer.route.description
        progress.started_rows(len(setup.rows.frame), method, self._seconds, self.workers.count)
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

    def _consume(self, maker: LineMaker, consume: Callable[[Iterator[Any]], Consumed]) -> Consumed:
        with closing(self.workers.map(maker, self._chunks(), self.packages)) as outcomes:
            return consume(self._contents(outcomes))

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            self.request.warn(text)

    def _seconds(self) -> float:
        cost = cost_of(self.setup.explainer, len(self.setup.rows.frame))
        with threadpool_limits(1):
            per_row = seconds_per_row(self.setup.model, self.setup.rows.frame, cost.model_rows, negligible=0.1)
        return cost.seconds + cost.model_rows * per_row

    def _line_maker(self, encode: Callable[[pa.Table, bool], Any]) -> LineMaker:
        explainer, study = self.setup.explainer, self.setup.study
        with threadpool_limits(1):
            explainer = explainer.prepared(lambda steps: list(self.workers.map(operator.call, steps, self.packages)))
        reasons = {player: _reason(study, player) for player in explainer.players}
        decision = Decision(**dict(study.spec.decision)) if study.spec.decision else None
        return LineMaker(explainer, study.output, reasons, decision, study.spec.grades, self.has_estimates, encode)

    def _chunks(self) -> Iterator[Chunk]:
        table, size = self.setup.rows, self.setup.explainer.chunk_rows
        for start in range(0, len(table.frame), size):
            rows = table.frame.iloc[start : start + size]
            ids = rows[table.id].tolist() if table.id else None
            yield Chunk(start, ids, consolidate(rows, self.setup.study.features))

    def _contents(self, outcomes: Iterator[Lines]) -> Iterator[Any]:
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


def _reason(study: Study, player: str) -> Reason:
    members = {name: study.spec.feature(name) for name in study.players[player]}
    label = player if player in study.spec.groups else members[player].label or player
    return Reason(label, study.reason_wordings.get(player), members, study.table.special)


# The small JSON file beside the table: what it was computed from, and how


def _record_of(
    setup: Setup, inputs: list[Input], *, name: str, sha256: str, has_estimates: bool, warnings: list[str]
) -> bytes:
    """`name` and `sha256` are the table's. As in a report, there is no clock time and no absolute path."""
    study, explainer, document = setup.study, setup.explainer, setup.study.document
    spec_file = Input(role="spec", path=document.name, sha256=hashlib.sha256(document.source.content).hexdigest())
    route = explainer.route.description
    if explainer.route.exact and has_estimates:
        route += ", and sampled model calls for the rows at which that differed from the model"
    record = {
        "format": _RECORD_FORMAT,
        "table": {"path": name, "rows": len(setup.rows.frame), "sha256": sha256},
        "inputs": [file.model_dump() for file in (spec_file, *inputs)],
        "model": setup.model.name,
        "output": study.output,
        "scale": study.spec.output.scale,
        "method": {"route": route, "exact": setup.is_repeatable and not has_estimates},
        "reference": {
            "description": setup.reference_description,
            "rows": explainer.reference.size,
            "rows_used": explainer.background_rows,
            "weight": study.table.weight or study.table.exposure,
        },
        "reconciliations": [reconciliation.model_dump() for reconciliation in setup.reconciliations],
        "notes": list(dict.fromkeys([*study.table.notes, *setup.rows.notes, *setup.model.notes])),
        "warnings": warnings,
        "seed": study.spec.seed,
        "packages": provenance.package_versions({"pyarrow", *setup.model.packages, *explainer.route.packages}),
        "platform": f"{platform.system()} {platform.machine()}",
    }
    return (json.dumps(record, indent=2, ensure_ascii=False) + "\n").encode()
