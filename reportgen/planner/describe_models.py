"""Plans what the report says about each model as a whole, and about their output."""

from reportgen.data.table import label
from reportgen.methods.scale import CLIP, interaction_scale
from reportgen.models.model import Model
from reportgen.planner.context import Context
from reportgen.planner.outputs import kind_of
from reportgen.planner.shapes import plan_shapes
from reportgen.planner.study import Study
from reportgen.planner.task import Deferred
from reportgen.results.models import ModelRecord, Output
from reportgen.spec import schema

_MOST_UNSEEN_LEVELS = 25  # of one feature, since free text has as many levels as the data have rows


def describe_output(study: Study) -> Output:
    spec, kind = study.spec, kind_of(study.audited)
    # A regression's output goes by its target's label and unit.
    target = schema.Feature()
    if kind == "value":
        target = spec.features.get(study.table.target or "", target)
    name = target.label
    if study.table.exposure:
        name = _rate_label(study, target)
    return Output(
        kind=kind,
        scale=spec.output.scale,
        label=spec.output.label or name,
        explained=study.output,
        unit=target.unit,
        clip=CLIP,
    )


def _rate_label(study: Study, target: schema.Feature) -> str:
    total = target.label or f"Predicted {study.table.target or 'total'}"
    return f"{total} per unit of exposure"


def plan_model(context: Context, model: Model, *, in_memory: bool) -> Deferred[ModelRecord]:
    study, probe = context.study, context.probes[model.name]
    entry = study.spec.models[model.name]
    shape_scale = interaction_scale(model, study.spec.output.scale)
    shapes = plan_shapes(context, model)
    unseen = _unseen_levels(context, model)
    return lambda: ModelRecord(
        name=model.name,
        label=entry.label or model.name,
        description=model.description,
        source="an object in memory" if in_memory else _source(study, entry),
        features=list(model.columns),
        outputs=list(model.outputs),
        precision=model.precision,
        quantile=model.quantile,
        expectile=model.expectile,
        notes=[*model.notes, probe.note] if probe.note else list(model.notes),
        assumptions=list(model.assumptions),
        version_mismatches=dict(model.version_mismatches),
        unseen_levels={name: _nameable(context, name, levels) for name, levels in unseen.items()},
        unseen_counts={name: len(levels) for name, levels in unseen.items()},
        levels_untold=[
            name
            for name in model.inputs or model.columns
            if study.table.kinds.get(name) == "categorical" and name not in model.known_levels
        ],
        repeat_gap=probe.repeat_difference,
        spreads=probe.spreads,
        shape_scale=shape_scale if shape_scale != study.spec.output.scale else None,
        shapes=shapes.result().shapes,
    )


def _source(study: Study, entry: schema.ModelSpec) -> str:
    if entry.fit:
        arguments = ", ".join(f"{name}={value!r}" for name, value in entry.params.items())
        return f"{entry.fit}({arguments})"
    if entry.callable:
        place, _, function = entry.callable.rpartition(":")
        return f"{study.document.relative(place)}:{function}"
    return study.document.relative(entry.path or "")


def _nameable(context: Context, feature: str, levels: list[str]) -> list[str]:
    column = context.grids.columns[feature]
    own = [level for instance in context.instances for level in instance.frame[feature].dropna()]
    allowed = {label(level) for level in [*column.commonest(len(column.data)), *own]}
    return [level for level in levels if level in allowed][:_MOST_UNSEEN_LEVELS]


def _unseen_levels(context: Context, model: Model) -> dict[str, list[str]]:
    frames = [context.study.table.frame, context.explanations.default.frame]
    frames += [instance.frame for instance in context.instances]
    unseen = {name: levels for name, levels in model.unseen_levels.items() if name in model.columns}
    for name, known in model.known_levels.items():
        present = {label(level) for rows in frames for level in rows[name].dropna().unique()}
        if present - known:
            unseen[name] = sorted(present - known)
    return unseen
