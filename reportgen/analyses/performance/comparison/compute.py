"""Chooses the rows that each model is measured on, and plans the measuring."""

from functools import partial

import numpy as np

from reportgen.analyses.performance.comparison.measure import LEAST_ROWS, ModelOnSample, Scored, measure
from reportgen.analyses.performance.comparison.result import PerformanceResult
from reportgen.analyses.performance.rows import (
    column_or_ones,
    narrowed,
    seen_in_training,
    select_counted,
    target_of,
    why_not_comparable,
)
from reportgen.data.table import label
from reportgen.errors import InputError, Key
from reportgen.methods.metrics import observed
from reportgen.planner.context import Context
from reportgen.planner.task import Cost, Deferred
from reportgen.results.models import Decision
from reportgen.results.numbers import counted


def plan_comparison(
    context: Context, models: list[str], samples: list[str | None], key: Key
) -> Deferred[PerformanceResult]:
    study = context.study
    if study.table.target is None:
        raise InputError("performance is measured against what really happened. Name that column in data.target.", key)
    judged = {sample: _on_sample(context, models, sample, key) for sample in samples}
    decision = Decision(**dict(study.spec.decision)) if study.spec.decision else None
    task = context.tasks.add("metrics", ", ".join(models), Cost("from predictions"), partial(measure, judged, decision))
    return lambda: PerformanceResult(models=models, output=study.output, samples=samples, **dict(task.result()))


def _on_sample(context: Context, models: list[str], sample: str | None, key: Key) -> dict[str, ModelOnSample]:
    study, table = context.study, context.study.table
    selected = select_counted(study, sample, key)
    target = target_of(study, selected)
    if target is None:
        raise InputError(f"{selected.path} has no column '{table.target}' to measure performance against.", key)
    known = target.notna().to_numpy()
    selected, target = narrowed(selected, known), target[known]
    weights = column_or_ones(selected, table.total_weight)
    exposures = column_or_ones(selected, table.exposure) if table.exposure else None

    judged = {}
    for name in models:
        model = study.models[name]
        seen = seen_in_training(model, selected)
        measured, described = np.ones(len(target), dtype=bool), selected.description
        if sample is None and seen is not None and not seen.all():
            measured, described = ~seen, f"the rows held out from '{name}'"
        if measured.sum() < LEAST_ROWS:
            raise InputError(
                f"'{table.target}' is known for {counted(int(measured.sum()), 'row')} of {described}. "
                f"Measuring performance takes at least {LEAST_ROWS}.",
                key,
            )
        if obstacle := why_not_comparable(model, target):
            raise InputError(f"'{name}' cannot be scored against '{table.target}' in {described}: {obstacle}.", key)
        if target[measured].nunique() == 1:
            raise InputError(
                f"'{table.target}' is '{label(target[measured].iloc[0])}' in every row of {described}. Measuring "
                f"performance takes rows of more than one {'class' if model.classifier else 'value'}.",
                key,
            )
        scored = Scored(
            predictions=context.predictions(name, selected),
            truth=observed(model, target),
            weights=weights,
            exposures=exposures,
            classes=model.outputs if model.classifier else (),
            column=None if study.output is None else model.outputs.index(study.output),
            probabilities=model.probabilities,
        )
        trained_rows = None if seen is None else int(seen[measured].sum())
        judged[name] = ModelOnSample(scored, measured, int((~known).sum()), trained_rows)
    return judged
