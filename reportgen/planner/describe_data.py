"""Plans what the report says about the data and the instances, apart from any model."""

from collections.abc import Callable
from functools import partial

from reportgen.data.table import json_value, stack
from reportgen.methods.column import Column
from reportgen.methods.plausibility import realism
from reportgen.methods.plausibility.model import MIN_ROWS
from reportgen.planner.constraints import breaks
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Deferred
from reportgen.results.base import Value
from reportgen.results.data import Bulk, Data, Feature, InstanceRecord, Realism
from reportgen.seeds import stream
from reportgen.spec import schema

_MIXING_ROWS = 500


def describe_data(study: Study) -> Data:
    table = study.table
    target = study.spec.features.get(table.target or "", schema.Feature())
    weight = table.weight or table.exposure
    weight_label = study.spec.features.get(weight or "", schema.Feature()).label or weight
    return Data(
        rows=len(table.frame),
        id=table.id,
        target=table.target,
        target_label=target.label or table.target,
        weight=weight,
        exposure=table.exposure,
        weight_label=f"{weight_label} times exposure" if table.total_weight and table.exposure else weight_label,
        notes=list(table.notes),
        assumptions=list(table.assumptions),
    )


def describe_feature(study: Study, column: Column) -> Feature:
    described = study.spec.features.get(column.name, schema.Feature())
    levels = [] if column.ordered else column.listed_values
    return Feature(
        name=column.name,
        label=described.label or column.name,
        kind=column.kind,
        unit=described.unit,
        missing_label=described.missing_label,
        fixed=described.fixed,
        missing=column.missing,
        minimum=json_value(column.data.min()) if column.ordered else None,
        maximum=json_value(column.data.max()) if column.ordered else None,
        levels=[json_value(level) for level in levels],
        counts=column.counts if column.ordered else [column.rows_by_value[level] for level in levels],
        shares=None if column.row_weights is None else column.shares(levels),
        missing_share=None if column.row_weights is None else column.missing_weight / column.total_weight,
        level_count=column.data.nunique() if column.is_abridged else None,
        abridged=column.is_abridged and not described.grid,
        discrete=column.coded or (column.discrete and not described.range),
        bulk=_bulk(column),
    )


def _bulk(column: Column) -> Bulk | None:
    histogram = column.bulk()
    if histogram is None:
        return None
    edges, shares = histogram
    return Bulk(start=float(edges[0]), end=float(edges[-1]), shares=shares.tolist())


def plan_instances(context: Context) -> Callable[[], list[InstanceRecord]]:
    if not context.instances:
        return list
    study = context.study
    realisms = _plan_realism(context) if len(context.plausibility.sample) >= MIN_ROWS else []

    def finish() -> list[InstanceRecord]:
        rows = stack([instance.full_row for instance in context.instances])
        percentiles = {name: column.percentiles(rows[name]) for name, column in context.grids.columns.items()}
        broken = {rule: breaks(study, rule, rows) for rule in study.spec.constraints}
        return [
            InstanceRecord(
                name=instance.name,
                row=instance.row,
                id=instance.id,
                path=instance.path,
                origin=instance.origin,
                values={name: json_value(values.iloc[0]) for name, values in instance.frame.items()},
                changed=list(instance.entry.set),
                omitted=_omitted(study, instance),
                observed=instance.observed,
                exposure=_exposure(study, instance),
                output=instance.output,
                standing={name: shares[position] for name, shares in percentiles.items()},
                broken_constraints=[rule for rule, flags in broken.items() if flags[position]],
                realism=realisms[position]() if realisms else None,
            )
            for position, instance in enumerate(context.instances)
        ]

    return finish


def _exposure(study: Study, instance: Instance) -> Value:
    if study.table.exposure is None or instance.row is None or instance.path is not None:
        return None
    return json_value(study.table.frame[study.table.exposure].iloc[instance.row])


def _omitted(study: Study, instance: Instance) -> list[str]:
    if instance.entry.values is None:
        return []
    written = {*instance.entry.values, *instance.entry.set}
    return [name for name in study.features if name not in written]


def _plan_realism(context: Context) -> list[Deferred[Realism]]:
    study, background = context.study, context.explanations.default
    space = realism.Space(context.plausibility.sample, study.kinds)
    rows = background.frame
    if background.weights is None:
        partners = realism.Partners(space, rows.iloc[:: len(rows) // _MIXING_ROWS + 1])
    else:
        random = stream(study.spec.seed, "mixing rows")
        partners = realism.Partners(
            space, rows.iloc[random.choice(len(rows), _MIXING_ROWS, p=background.weights.shares)]
        )
    call = partial(realism.usual_distances, space)
    usual = context.tasks.add("realism", "the data", Cost("nearest rows", seconds=0.2), call)

    def plan(instance: Instance) -> Deferred[Realism]:
        call = partial(realism.own_distances, partners, instance.frame, study.players, study.spec.seed)
        own = context.tasks.add("realism", instance.name, Cost("nearest rows", seconds=0.02), call)
        return lambda: realism.realism_of(own.result(), usual.result())

    return [plan(instance) for instance in context.instances]
