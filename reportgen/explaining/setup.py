"""Opens what `explain` needs, and holds the model to the same guards as a build does."""

import hashlib
import json
import platform
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from reportgen import pipeline, provenance
from reportgen.analyses.reconciliation import reconcile, reconcile_models, settles_assumptions
from reportgen.core.errors import InputError, Problems, suggest
from reportgen.core.numbers import listing, number
from reportgen.data.load import load_alike
from reportgen.data.table import Table, label, stack
from reportgen.engine.tasks import Tasks
from reportgen.methods.profiles import predict_all
from reportgen.models.files import sha256_of
from reportgen.models.outputs import check_row_by_row, telling_rows
from reportgen.planner.derived import with_derived_like
from reportgen.planner.explanations import Explanations
from reportgen.planner.names import check_names
from reportgen.planner.rows import naming_rows
from reportgen.planner.study import Study, open_study, probe, probe_rows
from reportgen.schema.document import Document
from reportgen.schema.records import Input
from reportgen.stats.sampling import sample

_RECORD_FORMAT = 1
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
        check_names(study, problems)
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
        """Binding has tried rows of the data alone. These need no scores, but any they have must be the model's."""
        study, model, rows = self.study, self.model, self.rows
        tried = rows.frame.iloc[sample(len(rows.frame), _TRIED_ROWS, study.spec.seed, "probe")][study.features]
        telling = tried.iloc[list(telling_rows(tried, predict_all(model, tried)))]
        others = probe_rows(study)[study.features]
        both = stack([others, telling])
        check_row_by_row(model, both.iloc[len(others) :], both.iloc[: len(others)])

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
        spec_file = Input(role="spec", path=document.name, sha256=hashlib.sha256(document.source.content).hexdigest())
        description = route.description
        if route.exact and self.has_estimates:
            description += ", and sampled model calls for the rows at which that differed from the model"
        record = {
            "format": _RECORD_FORMAT,
            "table": {"path": name, "rows": len(self.rows.frame), "sha256": sha256},
            "inputs": [file.model_dump() for file in (spec_file, *inputs)],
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
        return with_derived_like(rows, study.table), name
    except InputError as error:
        raise InputError(f"In {name}, {error}") from error
