"""Chooses the rows to measure a model on, and measures it beside the best constant."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reportgen.analyses.performance.result import Metrics, Performance
from reportgen.arrays import Floats
from reportgen.methods import metrics
from reportgen.methods.column import numbers
from reportgen.methods.profiles.curves import predict_all
from reportgen.models.model import Model
from reportgen.planner.context import Context
from reportgen.planner.task import Cost, Deferred
from reportgen.results.base import Record
from reportgen.results.numbers import counted
from reportgen.stats.means import mean

_MOST_ROWS = 20_000


class Measured(Record):
    model: Metrics
    constant: Metrics


def plan_performance(context: Context, model: Model) -> Deferred[Performance] | None:
    study, table = context.study, context.study.table
    if table.target is None or not metrics.is_comparable(model, table.frame[table.target]):
        return None
    usable = table.frame[table.target].notna()
    for name in filter(None, (table.weight, table.exposure)):
        usable &= table.frame[name] > 0
    candidates = np.flatnonzero(usable)
    if not len(candidates):
        return None
    unseen = candidates if model.trained_on is None else np.setdiff1d(candidates, model.trained_on)
    if model.trained_on is None:
        held_out, described = None, "of the data; the model may have been trained on them"
    elif len(unseen):
        candidates, held_out, described = unseen, True, "held out from training"
    else:
        held_out, described = False, "that it was trained on, which flatters it"
    rows = context.draw(_MOST_ROWS, "performance", candidates).sort_index()
    measured_on = f"{counted(len(candidates), 'row')} {described}"
    if len(rows) < len(candidates):
        measured_on = f"{len(rows):,} of the {measured_on}"

    cutoff = None
    if study.spec.decision and study.output and len(model.outputs) == 2:
        cutoff = metrics.Cutoff(model.outputs.index(study.output), study.spec.decision.cutoff)
    call = partial(
        measure,
        model,
        rows[list(model.columns)],
        rows[table.target],
        weights=numbers(rows[table.total_weight]) if table.total_weight else None,
        exposures=numbers(rows[table.exposure]) if table.exposure else None,
        cutoff=cutoff,
    )
    task = context.tasks.add("performance", model.name, Cost("predict", len(rows)), call, models=[model])
    return lambda: Performance(
        rows=len(rows),
        measured_on=measured_on,
        held_out=held_out,
        metrics=task.result().model,
        constant=task.result().constant,
        cutoff=cutoff.value if cutoff else None,
    )


def measure(
    model: Model,
    rows: pd.DataFrame,
    target: pd.Series,
    *,
    weights: Floats | None,
    exposures: Floats | None,
    cutoff: metrics.Cutoff | None,
) -> Measured:
    truth = metrics.observed(model, target)

    def score(predictions: Floats) -> Any:
        if model.classifier:
            return metrics.classification_metrics(
                truth, predictions, weights, probabilities=model.probabilities, cutoff=cutoff
            )
        if exposures is None:
            return metrics.regression_metrics(truth[:, 0], predictions[:, 0], weights)
        return metrics.rate_metrics(truth[:, 0], predictions[:, 0] * exposures, weights)

    average = mean(truth, weights)
    if exposures is not None:
        average = average / mean(exposures, weights)
    return Measured(model=score(predict_all(model, rows)), constant=score(np.tile(average, (len(rows), 1))))
