"""Chooses the rows to measure a model on, and plans the measurement."""

from functools import partial

import numpy as np

from reportgen.analyses.performance.result import Performance
from reportgen.methods import metrics
from reportgen.models.model import Model
from reportgen.planner.context import Context
from reportgen.planner.task import Cost, Deferred
from reportgen.results.numbers import counted

_MOST_ROWS = 20_000


def plan_performance(context: Context, model: Model) -> Deferred[Performance] | None:
    table = context.study.table
    if table.target is None or model.off_target or not metrics.is_comparable(model, table.frame[table.target]):
        return None
    candidates = np.flatnonzero(table.frame[table.target].notna())
    if not len(candidates):
        return None
    if model.trained_on is None:
        held_out, described = None, "of the data; the model may have been trained on them"
    elif len(unseen := np.setdiff1d(candidates, model.trained_on)):
        candidates, held_out, described = unseen, True, "held out from training"
    else:
        held_out, described = False, "that it was trained on, which flatters it"
    rows = context.draw(_MOST_ROWS, "performance", candidates).sort_index()
    measured_on = f"{counted(len(candidates), 'row')} {described}"
    if len(rows) < len(candidates):
        measured_on = f"{len(rows):,} of the {measured_on}"
    call = partial(metrics.measure, model, rows[list(model.columns)], rows[table.target])
    task = context.tasks.add("performance", model.name, Cost("predict", len(rows)), call, models=[model])
    return lambda: Performance(rows=len(rows), measured_on=measured_on, held_out=held_out, metrics=task.result().values)
