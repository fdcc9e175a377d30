"""Opens what `explain` needs, and holds the model to the same guards as a build does."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from reportgen import pipeline
from reportgen.analyses.reconciliation import reconcile, reconcile_models, settles_assumptions
from reportgen.core.errors import InputError, Problems, suggest
from reportgen.core.numbers import listing, number
from reportgen.data.load import load_alike
from reportgen.data.table import Table, label, stack
from reportgen.engine.tasks import Tasks
from reportgen.methods.profiles import predict_all
from reportgen.methods.shapley.explainer import Explainer
from reportgen.models.files import sha256_of
from reportgen.models.model import Model
from reportgen.models.outputs import check_row_by_row, telling_rows
from reportgen.planner.derived import with_derived_like
from reportgen.planner.explanations import Explanations
from reportgen.planner.names import check_names
from reportgen.planner.rows import naming_rows
from reportgen.planner.study import Probe, Study, open_study, probe, probe_rows
from reportgen.schema.document import Document
from reportgen.schema.records import Input, Reconciliation
from reportgen.stats.sampling import sample

_TRIED_ROWS = 300
# Below this nominal time, advice on how to be quicker is only noise.
_SLOW_SECONDS = 10.0


@dataclass(frozen=True)
class Request:
    document: Document
    options: pipeline.Options
    rows: Path | pd.DataFrame | None  # None for the data's own
    model: str | None  # None for the first
    warn: Callable[[str], None]


@dataclass(frozen=True)
class Setup:
    study: Study
    rows: Table
    rows_name: str  # for messages
    explainer: Explainer
    reference_description: str
    is_repeatable: bool
    reconciliations: list[Reconciliation]  # of the explained model: with the data's scores, then the rows'
    warnings: list[str]

    @property
    def model(self) -> Model:
        return self.explainer.model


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


def set_up(request: Request) -> Setup:
    request.options.progress.stage("Opening the data and the models")
    study = open_study(request.document, request.options.data, request.options.models)
    problems = Problems()
    check_names(study, problems)
    problems.raise_any()
    name = request.model or study.audited.name
    study.require_explained([name], "explain")
    rows, rows_name = _open_rows(study, request.rows)

    with threadpool_limits(1):
        with naming_rows(study.table):
            probed = probe(study, study.models[name])
            explanations = Explanations(study, {name: probed.subject}, Tasks())
            reconciliations = [record for record in reconcile_models(study) if record.model == name]
        is_settled = any(settles_assumptions(study, record) for record in reconciliations)
        with naming_rows(study.table, {rows_name: rows}):
            _check_rows_alone(study, study.models[name], rows)
            reconciliations += _reconcile_rows(study, name, rows, rows_name)
            explainer = explanations.for_table(name, rows.frame)

    model = study.models[name]
    assumptions = [*study.table.assumptions, *(() if is_settled else model.assumptions)]
    warnings = [f"{assumption.message} {assumption.advice}" for assumption in assumptions]
    warnings += _model_warnings(probed, rows, is_reconciled=bool(reconciliations))
    warnings += [] if rows is study.table else rows.notes
    wordings = list(study.reason_wordings.values())
    for wording in dict.fromkeys(text for text in wordings if wordings.count(text) > 1):
        warnings.append(f"Several features have the reason '{wording}', so a row may get it twice. Make them a group.")
    if len(rows.frame) * explainer.seconds_a_row > _SLOW_SECONDS and explainer.is_quicker_on_log_odds():
        warnings.append(
            "This model's probabilities are slow to explain. With output.scale: log-odds, the contributions would "
            "be exact and far quicker."
        )
    description = explanations.default.reference.description
    return Setup(
        study, rows, rows_name, explainer, description, not probed.repeat_difference, reconciliations, warnings
    )


def _open_rows(study: Study, source: Path | pd.DataFrame | None) -> tuple[Table, str]:
    if source is None:
        return study.table, "the data"
    rows = load_alike(source, study.table, study.spec.data, study.spec.features, study.features)
    name = str(source) if isinstance(source, Path) else "the given rows"
    try:
        return with_derived_like(rows, study.table), name
    except InputError as error:
        raise InputError(f"In {name}, {error}") from error


def _reconcile_rows(study: Study, name: str, rows: Table, rows_name: str) -> list[Reconciliation]:
    """Other rows need not have been scored, but any scores that they have must be the model's."""
    entry = study.spec.models[name]
    if rows is study.table or entry.scores is None:
        return []
    if entry.scores not in rows.kinds or rows.frame[entry.scores].isna().all():
        return []
    try:
        return [reconcile(replace(study, table=rows), study.models[name], entry.scores, entry.score_tolerance)]
    except InputError as error:
        error.message = f"In {rows_name}: {error.message}"
        error.key = error.key or ("models", name, "scores")
        raise


def _check_rows_alone(study: Study, model: Model, rows: Table) -> None:
    """Binding has tried rows of the data, but these may come from elsewhere."""
    if rows is study.table:
        return
    tried = rows.frame.iloc[sample(len(rows.frame), _TRIED_ROWS, study.spec.seed, "probe")][study.features]
    telling = tried.iloc[list(telling_rows(tried, predict_all(model, tried)))]
    others = probe_rows(study)[study.features]
    both = stack([others, telling])
    check_row_by_row(model, both.iloc[len(others) :], both.iloc[: len(others)])


def _model_warnings(probed: Probe, rows: Table, *, is_reconciled: bool) -> Iterator[str]:
    """What a report would raise as caveats. A table has no page for them."""
    model = probed.subject.model
    if probed.repeat_difference:
        yield (
            f"{model.name}: Called twice on the same rows, it gave predictions up to "
            f"{number(probed.repeat_difference)} apart. No number about it is exact or can be reproduced."
        )
    if not is_reconciled:
        for package, (saved, installed) in model.version_mismatches.items():
            yield f"{model.name}: It was saved with {package} {saved} and is run here with {installed}."
    for column, known in model.known_levels.items():
        if column in rows.kinds:
            unseen = {label(level) for level in rows.frame[column].dropna().unique()} - known
            if unseen:
                yield f"{model.name}: It was not trained on these levels of {column}: {listing(sorted(unseen))}."
    if probed.note:
        yield f"{model.name}: {probed.note}"
