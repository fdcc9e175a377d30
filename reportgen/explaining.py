"""The `explain` command: a line for each row, with its prediction, principal reasons and contributions.

The model is held to the same guards as in a build. Workers turn chunks of rows into lines, for a file or a frame.
"""

import hashlib
import json
import operator
import platform
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from threadpoolctl import threadpool_limits

from reportgen import destinations, pipeline, provenance
from reportgen.analyses.reconciliation import reconcile, reconcile_models, settles_assumptions
from reportgen.core.arrays import Ints
from reportgen.core.errors import InputError, Problems, WorkLostError, suggest
from reportgen.core.numbers import counted, listing, number
from reportgen.data.load import load_alike
from reportgen.data.table import Table, consolidate, label
from reportgen.engine.runner import Workers, seconds_per_row, started_runner
from reportgen.engine.tasks import Tasks
from reportgen.methods import profiles, scale
from reportgen.methods.shapley.explainer import Explainer
from reportgen.methods.shapley.game import batches
from reportgen.methods.shapley.rows import NO_REASON, principal_reasons
from reportgen.models.files import sha256_of
from reportgen.models.model import telling_rows
from reportgen.planner import derived, names
from reportgen.planner.explanations import Explanations, cost_of
from reportgen.planner.rows import naming_rows
from reportgen.planner.study import Study, check_rows_from_elsewhere, open_study, probe
from reportgen.present.csv import as_text_if_formula
from reportgen.schema.document import Document
from reportgen.schema.records import Input
from reportgen.stats import bins, sampling

_RECORD_FORMAT = 1
_TRIED_ROWS = 300
# Below this nominal time, advice on how to be quicker is only noise.
_SLOW_SECONDS = 10.0

Consumed = TypeVar("Consumed")
Chunk = tuple[int, list[str] | None, pd.DataFrame]  # its first row's position, its ids, and its features

_ROW_GROUP_ROWS = 65_536


@dataclass(frozen=True)
class Request:
    document: Document
    options: pipeline.Options
    rows: Path | pd.DataFrame | None  # None for the data's own
    model: str | None  # None for the first
    warn: Callable[[str], None]


def inputs_of(request: Request) -> list[Input]:
    """The digests of all that the table depends on, but for the spec. Nothing is opened yet."""
    document, rows = request.document, request.rows
    models = document.spec.models
    if request.model is not None and request.model not in models:
        raise InputError(f"The spec has no model '{request.model}'.{suggest(request.model, models)}")
    inputs = pipeline.checked_inputs(document, request.options)
    if isinstance(rows, Path):
        if not (rows.is_file() or rows.is_dir()):
            raise InputError(f"There is no file {rows} of rows to explain.")
        try:
            inputs.append(Input(role="rows", path=document.relative(rows.absolute()), sha256=sha256_of(rows)))
        except OSError as error:
            raise InputError(f"Cannot read {rows}: {error.strerror}.") from error
    return inputs


class Setup:
    """The study, the rows and their explainer, and all that the table's record has to say of them."""

    def __init__(self, request: Request) -> None:
        request.options.progress.stage("Opening the data and the models")
        study = open_study(request.document, request.options.data, request.options.models)
        problems = Problems()
        names.check_names(study, problems)
        problems.raise_any()
        name = request.model or study.audited.name
        study.require_explained([name], "explain")
        self.request, self.study, self.model = request, study, study.models[name]
        self.rows, self.rows_name = _open_rows(study, request.rows)

        with threadpool_limits(1):
            with naming_rows(study.table):
                self.probed = probe(study, self.model)
                self.explanations = Explanations(study, {name: self.probed.subject}, Tasks())
                # With the data's scores, and then the rows'.
                self.reconciliations = [record for record in reconcile_models(study) if record.model == name]
            is_settled = any(settles_assumptions(study, record) for record in self.reconciliations)
            with naming_rows(study.table, {self.rows_name: self.rows}):
                if self.rows is not study.table:
                    self._check_other_rows()
                self.explainer = self.explanations.for_table(name, self.rows.frame)
        self.has_estimates = not self.explainer.route.exact
        self.doubts = list(self._doubts(is_settled))
        self.warnings: list[str] = []  # given so far

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            self.request.warn(text)

    def _check_other_rows(self) -> None:
        """They need no scores, but any they have must be the model's."""
        study, model, rows = self.study, self.model, self.rows
        tried = rows.frame.iloc[sampling.sample(len(rows.frame), _TRIED_ROWS, study.spec.seed, "probe")][study.features]
        telling = tried.iloc[list(telling_rows(tried, profiles.predict_all(model, tried)))]
        check_rows_from_elsewhere(study, model, [telling])

        entry = study.spec.models[model.name]
        if entry.scores is None or entry.scores not in rows.kinds or rows.frame[entry.scores].isna().all():
            return
        try:
            self.reconciliations += [reconcile(replace(study, table=rows), model, entry.scores, entry.score_tolerance)]
        except InputError as error:
            error.message = f"In {self.rows_name}: {error.message}"
            error.key = error.key or ("models", model.name, "scores")
            raise

    def _doubts(self, is_settled: bool) -> Iterator[str]:
        """What a report would raise as caveats. A table has no page for them."""
        study, model, rows, explainer = self.study, self.model, self.rows, self.explainer
        for assumption in (*study.table.assumptions, *(() if is_settled else model.assumptions)):
            yield f"{assumption.message} {assumption.advice}"
        if self.probed.repeat_difference:
            yield (
                f"{model.name}: Called twice on the same rows, it gave predictions up to "
                f"{number(self.probed.repeat_difference)} apart. No number about it is exact or can be reproduced."
            )
        for package, (saved, installed) in () if self.reconciliations else model.version_mismatches.items():
            yield f"{model.name}: It was saved with {package} {saved} and is run here with {installed}."
        for column, known in model.known_levels.items():
            if column in rows.kinds and (unseen := set(map(label, rows.frame[column].dropna().unique())) - known):
                yield f"{model.name}: It was not trained on these levels of {column}: {listing(sorted(unseen))}."
        if self.probed.note:
            yield f"{model.name}: {self.probed.note}"
        if rows is not study.table:
            yield from rows.notes
        for wording, count in Counter(study.reason_wordings.values()).items():
            if count > 1:
                yield f"Several features have the reason '{wording}', so a row may get it twice. Make them a group."
        if len(rows.frame) * explainer.seconds_a_row > _SLOW_SECONDS and explainer.is_quicker_on_log_odds():
            yield (
                "This model's probabilities are slow to explain. With output.scale: log-odds, the contributions would "
                "be exact and far quicker."
            )

    def record(self, inputs: list[Input], name: str, sha256: str) -> bytes:
        """The JSON file beside the table of this name and digest. It has no clock time and no absolute path."""
        study, model, route, document = self.study, self.model, self.explainer.route, self.study.document
        description = route.description
        if route.exact and self.has_estimates:
            description += ", and sampled model calls for the rows at which that differed from the model"
        record = {
            "format": _RECORD_FORMAT,
            "table": {"path": name, "rows": len(self.rows.frame), "sha256": sha256},
            "inputs": [file.model_dump() for file in (provenance.spec_input(document), *inputs)],
            "model": model.name,
            "output": study.output,
            "scale": study.spec.output.scale,
            "method": {"route": description, "exact": not (self.probed.repeat_difference or self.has_estimates)},
            "reference": {
                "description": self.explanations.default.reference.description,
                "rows": self.explainer.reference.size,
                "rows_used": self.explainer.background_rows,
                "weight": study.table.weight or study.table.exposure,
            },
            "reconciliations": [reconciliation.model_dump() for reconciliation in self.reconciliations],
            "notes": list(dict.fromkeys([*study.table.notes, *self.rows.notes, *model.notes])),
            "warnings": self.warnings,
            "seed": study.spec.seed,
            "packages": provenance.package_versions({"pyarrow", *model.packages, *route.packages}),
            "platform": f"{platform.system()} {platform.machine()}",
        }
        return (json.dumps(record, indent=2, ensure_ascii=False) + "\n").encode()


def _open_rows(study: Study, source: Path | pd.DataFrame | None) -> tuple[Table, str]:
    """The rows, and their name in messages."""
    if source is None:
        return study.table, "the data"
    rows = load_alike(source, study.table, study.spec.data, study.spec.features, study.features)
    name = str(source) if isinstance(source, Path) else "the given rows"
    try:
        return derived.with_derived_like(rows, study.table), name
    except InputError as error:
        raise InputError(f"In {name}, {error}") from error


# A chunk's lines, which a worker makes


@dataclass(frozen=True)
class Lines:
    rows: int
    content: pa.Table | bytes
    has_estimates: bool
    clipped: bool
    without_reason: int  # rows with an adverse outcome that no feature pushes that way


class LineMaker:
    """Holds no more of the study than a worker needs."""

    def __init__(self, study: Study, explainer: Explainer, *, as_csv: bool) -> None:
        self.explainer, self.as_csv, self.with_errors = explainer, as_csv, not explainer.route.exact
        self.spec, self.output, self.decision = study.spec, study.output, study.decision_of(explainer.model.name)
        self.wordings, self.special = study.reason_wordings, study.table.special

    def __call__(self, chunk: Chunk) -> Lines:
        (first_row, ids, rows), without_reason = chunk, 0
        explained = self.explainer.explain_table(rows, self.output)
        positions = first_row + np.arange(len(rows), dtype=np.int64)
        columns: dict[str, Any] = {"row": positions} if ids is None else {"id": pa.array(ids, pa.string())}
        if self.output is None:  # each row's predicted class is explained
            columns["class"] = _texts(self.explainer.model.outputs, explained.outputs)
        columns["response"] = explained.responses
        if grades := self.spec.grades:
            columns["grade"] = _texts(grades, bins.grade_codes(explained.responses, list(grades.values())))
        if self.decision:
            reasons = principal_reasons(explained, self.decision)
            without_reason = int((reasons.is_adverse & (reasons.players[:, 0] == NO_REASON)).sum())
            columns["outcome"] = _texts([self.decision.below, self.decision.above], reasons.is_above.astype(np.int64))
            texts = np.column_stack([self._reasons(player, rows) for player in self.explainer.players])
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

    def _reasons(self, player: str, rows: pd.DataFrame) -> np.ndarray:
        """The words for a player. The spec's own tell of a value, so they do not hold for a row that has none."""
        members, wording = self.explainer.players[player], self.wordings.get(player)
        title = player if player in self.spec.groups else self.spec.feature(player).label or player
        texts = np.array([wording or title], dtype=object).repeat(len(rows))
        for name in reversed(members) if wording else ():
            feature = self.spec.feature(name)
            member = f"{feature.label or name} " if len(members) > 1 else ""
            texts[rows[name].isna().to_numpy()] = f"{title} ({member}{feature.missing_label or 'missing'})"
            for code, meaning in self.special.get(name, {}).items():
                texts[rows[name].isin([code]).to_numpy(dtype=bool)] = f"{title} ({member}{meaning})"
        return texts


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
        return _feed(Setup(request), Workers(), pa.concat_tables, as_csv=False).to_pandas()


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
                f"±{number(scale.MAX_LOG_ODDS)}, and some contributions depend on that bound."
            )
        yield lines.content
        done, without_reason = done + lines.rows, without_reason + lines.without_reason
        setup.request.options.progress.finished_rows(done)
    if without_reason:
        setup.warn(
            f"The outcome is adverse for {counted(without_reason, 'row')} with no reason, as no feature is worse "
            "there than in the reference. Set shapley.reference to rows with the favourable outcome."
        )
