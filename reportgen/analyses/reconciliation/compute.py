"""Compares every recorded score with the model's prediction, before any task is run."""

import numpy as np
import pandas as pd

from reportgen.analyses.base import Addition
from reportgen.analyses.reconciliation.causes import likely_cause
from reportgen.analyses.reconciliation.result import Reconciliation
from reportgen.analyses.reconciliation.scores import RecordedScores
from reportgen.arrays import Floats
from reportgen.errors import InputError, Problems
from reportgen.methods.column import numbers
from reportgen.models.model import Model
from reportgen.planner.study import Study
from reportgen.results.numbers import counted, told_apart
from reportgen.results.report import Results

_WORST_ROWS = 5
_TRIAL_ROWS = 100


def reconcile_models(study: Study) -> list[Reconciliation]:
    records, problems = [], Problems()
    for name, entry in study.spec.models.items():
        if entry.scores is not None:
            with problems.at("models", name, "scores"):
                records.append(reconcile(study, study.models[name], entry.scores, entry.score_tolerance))
    problems.raise_any()
    return records


def reconcile_all(study: Study) -> Addition | None:
    records = reconcile_models(study)
    if not records:
        return None
    settled = {record.model for record in records if settles_assumptions(study, record)}

    def add(results: Results) -> Results:
        models = [model.revised(assumptions=[]) if model.name in settled else model for model in results.models]
        return results.revised(reconciliations=records, models=models)

    return add


def settles_assumptions(study: Study, record: Reconciliation) -> bool:
    """Some assumptions concern missing values, of which a match says nothing unless those rows have scores too."""
    frame = study.table.frame
    unscored = frame.loc[frame[record.column].isna(), list(study.models[record.model].columns)]
    return not unscored.isna().any(axis=None)


def reconcile(study: Study, model: Model, column: str, tolerance: float | None) -> Reconciliation:
    output = study.required_output("comparing scores")
    if study.table.kinds[column] not in ("numeric", "whole"):
        raise InputError(f"'{column}' must hold the model's recorded predictions, as numbers.")
    values = numbers(study.table.frame[column])
    positions = np.flatnonzero(~np.isnan(values))
    if not len(positions):
        raise InputError(f"'{column}' is empty, so there is nothing to compare the model with.")
    scores = RecordedScores(column, positions, values[positions], model.precision, tolerance or 0.0)
    outputs = study.predictions_at(model.name, positions)
    predictions = outputs[:, model.outputs.index(output)]

    span = _span(study, model, output, predictions)
    if scores.too_coarse_for(predictions, span):
        cause = (
            "score_tolerance is too wide"
            if scores.tolerance > scores.margins.max()
            else f"'{column}' is rounded too coarsely"
        )
        raise InputError(
            f"{cause} to tell this model from another: its predictions span {span:.3g}, and each score stands for "
            f"± {scores.allowed.max():.2g}. "
            "Compare it with the predictions themselves, not with labels, and more finely."
        )
    wrong = ~scores.match(predictions)
    if wrong.any():
        cause = likely_cause(study, model, scores, outputs)
        raise InputError(_mismatch_message(study, model, scores, predictions, cause))
    return Reconciliation(
        model=model.name,
        column=column,
        rows=len(positions),
        largest_difference=np.abs(predictions - scores.values).max(),
        tolerance=scores.allowed.max(),
    )


def _span(study: Study, model: Model, output: str, predictions: Floats) -> float:
    """The range of its predictions, of which a few scored rows may show little."""
    others = study.table.frame.iloc[:_TRIAL_ROWS]
    if len(predictions) < _TRIAL_ROWS and model.takes(others):
        predictions = np.append(predictions, model.predict(others)[:, model.outputs.index(output)])
    return float(np.ptp(predictions))


def matching_column(study: Study, name: str, output: str | None) -> tuple[str, str] | None:
    """A column that the model reproduces, and the output that it holds: `output`, if one is given."""
    model, table = study.models[name], study.table
    for column, kind in table.kinds.items():
        if kind not in ("numeric", "whole") or column == table.target:
            continue
        values = numbers(table.frame[column])
        positions = np.flatnonzero(~np.isnan(values))[:_TRIAL_ROWS]
        if len(positions) < 2 or not model.takes(table.frame.iloc[positions]):
            continue
        scores = RecordedScores(column, positions, values[positions], model.precision, 0.0)
        for candidate, predictions in zip(model.outputs, model.predict(table.frame.iloc[positions]).T, strict=True):
            fits = scores.match(predictions).all() and not scores.too_coarse_for(predictions, np.ptp(predictions))
            if fits and output in (None, candidate):
                return column, candidate
    return None


def _mismatch_message(study: Study, model: Model, scores: RecordedScores, predictions: Floats, cause: str) -> str:
    wrong = np.flatnonzero(~scores.match(predictions))
    differences = pd.Series(np.abs(predictions - scores.values)[wrong], index=wrong)
    lines = [
        f"Model '{model.name}' does not give the scores recorded in '{scores.column}': {len(wrong):,} of "
        f"{counted(len(predictions), 'row')} differ{'s' if len(wrong) == 1 else ''}.",
        f"  {cause}",
        "  The worst:",
    ]
    for row in differences.nlargest(_WORST_ROWS).index:
        recorded, predicted = told_apart(scores.values[row], predictions[row], 4)
        lines.append(f"    {study.table.row_name(scores.positions[row])}: recorded {recorded}, predicted {predicted}")
    return "\n".join(lines)
