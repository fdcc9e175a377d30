"""Measures each model on a draw of the rows that it was not trained on, beside the best constant."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reportgen.analyses.evaluation import narrowed, scored_rows, seen_in_training, select_counted, target_of
from reportgen.analyses.performance.result import Metrics, Performance
from reportgen.methods.profiles.curves import predict_all
from reportgen.models.model import Model
from reportgen.models.outputs.target import is_comparable
from reportgen.planner.context import Context
from reportgen.planner.task import Cost, Deferred
from reportgen.results.base import Record
from reportgen.results.numbers import counted
from reportgen.stats.metrics import Form, Scored, measure

_MOST_ROWS = 20_000


class Measured(Record):
    model: Metrics
    constant: Metrics


def plan_performance(context: Context, model: Model) -> Deferred[Performance] | None:
    study = context.study
    selected = select_counted(study, None, ("data",))
    target = target_of(study, selected)
    if target is None or not is_comparable(model, target):
        return None
    seen = seen_in_training(study, model, selected)
    candidates = narrowed(selected, target.notna().to_numpy() & (True if seen is None else ~seen)).positions
    if not len(candidates):
        return None
    drawn = context.draw(_MOST_ROWS, "performance", candidates).sort_index()
    selected = replace(selected, positions=drawn.index.to_numpy())
    described = "of the data; the model may have been trained on them" if seen is None else "held out from training"
    measured_on = f"{counted(len(candidates), 'row')} {described}"
    if len(drawn) < len(candidates):
        measured_on = f"{len(drawn):,} of the {measured_on}"

    unpredicted = scored_rows(study, model, selected, np.empty((0, len(model.outputs))))
    form = unpredicted.form if len(model.outputs) == 2 else replace(unpredicted.form, cutoff=None)
    call = partial(predict_and_measure, model, drawn[list(model.columns)], replace(unpredicted, form=form))
    task = context.tasks.add("performance", model.name, Cost("predict", len(drawn)), call, models=[model])
    return lambda: Performance(
        rows=len(drawn),
        measured_on=measured_on,
        held_out=None if seen is None else True,
        metrics=task.result().model,
        constant=task.result().constant,
        cutoff=form.cutoff,
    )


def predict_and_measure(model: Model, rows: pd.DataFrame, unpredicted: Scored) -> Measured:
    headings = _headings(unpredicted.form)

    def values(scored: Scored) -> Any:
        found = measure(scored, headings.keys() - {"auc"})
        # The mean over all classes, so that ties which rounding breaks in one column do not hang on `output.class`.
        found |= measure(replace(scored, form=replace(scored.form, column=None)), ["auc"])
        return {heading: found[name].value for name, heading in headings.items() if name in found}

    scored = replace(unpredicted, predictions=predict_all(model, rows))
    return Measured(model=values(scored), constant=values(scored.constant))


def _headings(form: Form) -> dict[str, str]:
    """The few metrics that the headline holds, each with its key in the record."""
    if form.classes:
        return {"accuracy": "Accuracy", "auc": "AUC", "brier": "Brier score"}
    if form.quantile:
        return {"mae": "MAE", "pinball-loss": "Pinball loss", "coverage": "Coverage"}
    if form.expectile:
        return {"expectile-loss": "Expectile loss"}
    of_rates = {"poisson-deviance": "Poisson deviance", "actual-over-expected": "Actual / expected"}
    return {"rmse": "RMSE", "mae": "MAE", "r2": "R²"} | (of_rates if form.rates else {})
