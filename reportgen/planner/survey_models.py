"""Plans what the report says about each model as a whole."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from reportgen.data.table import label
from reportgen.errors import InputError
from reportgen.methods import metrics
from reportgen.methods.profiles import ice
from reportgen.methods.shapley.explain import Subject
from reportgen.methods.shapley.shortcuts.find import find_shortcut
from reportgen.models.model import Model
from reportgen.planner.context import Context
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Deferred, Task
from reportgen.results import records
from reportgen.results.bounds import rounding_error
from reportgen.results.numbers import counted
from reportgen.seeds import sample
from reportgen.spec import schema

_PROBE_ROWS = 300
_PERFORMANCE_ROWS = 20_000
_SHAPE_ROWS = 30
_SHAPE_POINTS = 9
_MONOTONE_ROWS = 200


@dataclass(frozen=True)
class Probed:
    subject: Subject
    repeat_gap: float
    spreads: dict[str, float]
    sizes: dict[str, float]  # each output's largest
    note: str | None = None  # why a shortcut was not taken


def probe(study: Study, model: Model) -> Probed:
    """Calls the model on a few rows, since the plan depends on whether it repeats itself and has a shortcut."""
    rows = study.table.frame.iloc[sample(len(study.table.frame), _PROBE_ROWS, study.spec.seed, "probe")]
    first, second = model.predict(rows), model.predict(rows)
    gap = float(np.abs(first - second).max())
    spreads = dict(zip(model.outputs, first.std(axis=0).tolist(), strict=True))
    sizes = dict(zip(model.outputs, np.abs(first).max(axis=0).tolist(), strict=True))
    if gap > rounding_error(model.precision, max(sizes.values())):
        return Probed(Subject(replace(model, fingerprint=None)), gap, spreads, sizes)
    if not study.spec.shapley.shortcuts:
        return Probed(Subject(model), 0.0, spreads, sizes)
    shortcut, note = find_shortcut(model, rows[study.features], study.spec.seed)
    return Probed(Subject(model, shortcut), 0.0, spreads, sizes, note)


def plan_model(context: Context, probed: Probed, in_memory: bool) -> Deferred[records.ModelRecord]:
    study, model = context.study, probed.subject.model
    entry = study.spec.models[model.name]
    measured = _plan_performance(context, model)
    grids = {name: _typical_values(context, name) for name in study.profiled if name in model.columns}
    grids = {name: grid for name, grid in grids.items() if len(grid) > 1}
    rows = context.draw(_SHAPE_ROWS, "shapes")[study.features]
    shapes = context.tasks.add(
        "shapes",
        model.name,
        Cost("grid", len(rows) * sum(map(len, grids.values()))),
        partial(ice.shapes, model, rows, grids, study.spec.output.scale),
        models=[model],
    )
    explained = {instance.output for instance in context.instances}
    return lambda: records.ModelRecord(
        name=model.name,
        label=entry.label or model.name,
        description=model.description,
        source="an object in memory" if in_memory else _source(study, entry),
        features=list(model.columns),
        outputs=list(model.outputs),
        precision=model.precision,
        notes=[*model.notes, *([probed.note] if probed.note else [])],
        assumptions=list(model.assumptions),
        version_mismatches=dict(model.version_mismatches),
        unseen_levels=_unseen_levels(context, model),
        repeat_gap=probed.repeat_gap,
        spreads=probed.spreads,
        performance=measured() if measured else None,
        shapes=[shape for shape in shapes.result().shapes if shape.output in explained],
    )


def _source(study: Study, entry: schema.ModelSpec) -> str:
    if entry.fit:
        return f"{entry.fit}({', '.join(f'{name}={value!r}' for name, value in entry.params.items())})"
    place, colon, function = entry.callable.rpartition(":") if entry.callable else (entry.path or "", "", "")
    return study.document.relative(place) + colon + function


def _typical_values(context: Context, feature: str) -> pd.Series:
    column = context.grids.columns[feature]
    if column.ordered:
        return column.grid(column.spaced(_SHAPE_POINTS + 2, by_quantile=True)[1:-1])
    return column.grid(column.levels[place] for place in np.argsort(column.counts, kind="stable")[-_SHAPE_POINTS:])


def _unseen_levels(context: Context, model: Model) -> dict[str, list[str]]:
    others = [context.explanations.default.frame, *(instance.frame for instance in context.instances)]
    unseen = {}
    for name, known in model.known_levels.items():
        present = [level for rows in (context.study.table.frame, *others) for level in rows[name].dropna().unique()]
        if levels := sorted({label(level) for level in present} - known):
            unseen[name] = levels
    return unseen


def _plan_performance(context: Context, model: Model) -> Deferred[records.Performance] | None:
    table = context.study.table
    if table.target is None or model.off_target or not metrics.is_comparable(model, table.frame[table.target]):
        return None
    candidates = np.flatnonzero(table.frame[table.target].notna())
    described, held_out = "of the data; the model may have been trained on them", None
    if model.trained_on is not None:
        unseen = np.setdiff1d(candidates, model.trained_on)
        held_out = len(unseen) > 0
        candidates = unseen if held_out else candidates
        described = "held out from training" if held_out else "that it was trained on, which flatters it"
    if not len(candidates):
        return None
    rows = context.draw(_PERFORMANCE_ROWS, "performance", candidates).sort_index()
    call = partial(metrics.measure, model, rows[list(model.columns)], rows[table.target])
    task = context.tasks.add("performance", model.name, Cost("predict", len(rows)), call, models=[model])
    drawn = f"{len(rows):,} of the " if len(rows) < len(candidates) else ""
    return lambda: records.Performance(
        rows=len(rows),
        measured_on=f"{drawn}{counted(len(candidates), 'row')} {described}",
        held_out=held_out,
        metrics=task.result().values,
    )


def plan_monotonicity(context: Context, probed: Probed, check: schema.CheckMonotone) -> Deferred[records.Monotonicity]:
    study, model, feature, scale = context.study, probed.subject.model, check.feature, context.study.spec.output.scale
    output, rising = study.required_output("a monotone check"), check.direction == "increasing"
    column, dense = context.grids.columns[feature], context.grids.dense(feature)
    if len(grid := column.grid(dense)) < 2:
        raise InputError(f"'{feature}' has one value or none in the data, so it has no direction.")

    def plan(about: str, rows: pd.DataFrame, grid: pd.Series) -> Task[ice.Direction]:
        call = partial(ice.direction, model, rows, feature, grid, rising, output, scale, probed.sizes[output])
        cost = Cost("grid", len(rows) * len(grid))
        return context.tasks.add("monotone", f"{model.name}, {feature}, {about}", cost, call, models=[model])

    drawn = context.draw(_MONOTONE_ROWS, "monotone").sort_index()[study.features]
    own = [
        plan(instance.name, instance.frame, column.grid([*dense, *instance.frame[feature].dropna()]))
        for instance in context.instances
    ]
    sampled = plan("sampled rows", drawn, grid)

    def finish() -> records.Monotonicity:
        violations = [
            worst.model_copy(update={"instance": instance.name, "row": instance.row})
            for instance, task in zip(context.instances, own, strict=True)
            if (worst := task.result().worst)
        ]
        if (worst := sampled.result().worst) and worst.row is not None:
            violations.append(worst.model_copy(update={"row": int(drawn.index[worst.row])}))
        return records.Monotonicity(
            model=model.name,
            feature=feature,
            direction=check.direction,
            rows=len(own) + len(drawn),
            points=len(grid),
            violating_rows=sum(task.result().violating_rows for task in (*own, sampled)),
            worst=max(violations, key=lambda one: one.size, default=None),
        )

    return finish
