"""Plans what the report says about the data and the instances, apart from any model."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.data.table import json_value, stack
from reportgen.methods import association
from reportgen.methods.column import Column, numbers
from reportgen.methods.plausibility import realism
from reportgen.methods.plausibility.model import MIN_ROWS
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.judging import breaks
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Deferred
from reportgen.results import records
from reportgen.results.records import Value
from reportgen.spec import schema

_STORED_STRENGTH = 0.5
_MOST_PAIRS = 1_000
_EVIDENCE_LEVELS = 12
_MIXING_ROWS = 500


def describe_feature(study: Study, column: Column) -> records.Feature:
    described = study.spec.features.get(column.name, schema.Feature())
    ends = (column.data.min(), column.data.max()) if column.ordered else (None, None)
    return records.Feature(
        name=column.name,
        label=described.label or column.name,
        kind=column.kind,
        unit=described.unit,
        missing_label=described.missing_label,
        fixed=described.fixed,
        missing=column.missing,
        minimum=json_value(ends[0]),
        maximum=json_value(ends[1]),
        levels=[json_value(level) for level in column.levels],
        counts=column.counts,
    )


def describe_constraint(study: Study, expression: str) -> records.Constraint:
    broken = np.flatnonzero(breaks(study, expression, study.table.frame))
    return records.Constraint(
        expression=expression,
        features=study.constrained_by(expression),
        violations=len(broken),
        first_row=int(broken[0]) if len(broken) else None,
    )


def plan_instances(context: Context) -> Callable[[], list[records.InstanceRecord]]:
    study, rows = context.study, stack([instance.full_row for instance in context.instances])
    realisms = _plan_realism(context) if len(context.judging.sample) >= MIN_ROWS else []

    def finish() -> list[records.InstanceRecord]:
        standing = {name: column.standing(rows[name]) for name, column in context.grids.columns.items()}
        broken = {rule: breaks(study, rule, rows) for rule in study.spec.constraints}
        return [
            records.InstanceRecord(
                name=instance.name,
                row=instance.row,
                id=instance.id,
                path=instance.path,
                origin=instance.origin,
                values={name: json_value(values.iloc[0]) for name, values in instance.frame.items()},
                changed=list(instance.entry.set),
                omitted=[name for name in study.features if instance.row is None and name not in written],
                observed=instance.observed,
                output=instance.output,
                standing={name: shares[place] for name, shares in standing.items()},
                broken_constraints=[rule for rule, flags in broken.items() if flags[place]],
                realism=realisms[place]() if realisms else None,
            )
            for place, instance in enumerate(context.instances)
            for written in [{**(instance.entry.values or {}), **instance.entry.set}]
        ]

    return finish


def _plan_realism(context: Context) -> list[Deferred[records.Realism]]:
    study, partners = context.study, context.explanations.default.frame
    space = realism.Space(context.judging.sample, study.kinds)
    partners = partners.iloc[:: len(partners) // _MIXING_ROWS + 1]
    call = partial(realism.usual_distances, space)
    usual = context.tasks.add("realism", "the data", Cost("nearest rows", seconds=0.2), call)

    def plan(instance: Instance) -> Deferred[records.Realism]:
        call = partial(realism.own_distances, space, instance.frame, partners, study.players, study.spec.seed)
        own = context.tasks.add("realism", instance.name, Cost("nearest rows", seconds=0.02), call)
        return lambda: realism.realism_of(own.result(), usual.result())

    return [plan(instance) for instance in context.instances]


def plan_strengths(context: Context) -> Callable[[], Floats]:
    """How strongly each pair of features moves together; all zero where the rows are too few to tell."""
    sample, count = context.judging.sample, len(context.study.features)
    if len(sample) < MIN_ROWS // 2:
        return lambda: np.zeros((count, count))
    call = partial(association.strengths, sample, context.study.kinds)
    task = context.tasks.add("association", "every pair of features", Cost("rank correlations", seconds=0.05), call)
    return lambda: np.array(task.result().matrix)


def associations(study: Study, strengths: Floats) -> list[records.Association]:
    pairs = [pair for pair in combinations(range(len(strengths)), 2) if strengths[pair] >= _STORED_STRENGTH]
    return [
        records.Association(
            features=(study.features[first], study.features[second]),
            measure=association.measure_name(study.kinds[study.features[first]], study.kinds[study.features[second]]),
            strength=strengths[first, second],
        )
        for first, second in sorted(pairs, key=lambda pair: -strengths[pair])[:_MOST_PAIRS]
    ]


def evidence(context: Context, profiles: list[records.Profile], strengths: Floats) -> records.Evidence | None:
    """Counts around the profile whose implausible stretch moves the audited model's prediction most."""
    study = context.study
    straying = [one for one in profiles if one.model == study.audited.name and one.strays]
    for worst in sorted(straying, key=lambda one: -one.implausible_swing):
        instance = next(instance for instance in context.instances if instance.name == worst.instance)
        ties = strengths[study.features.index(worst.feature)] * instance.frame.notna().to_numpy()[0]
        if ties.max() > 0:
            names = worst.feature, study.features[int(ties.argmax())]
            (first, across), (second, down) = (
                _binned(context.grids.columns[name], instance.frame[name]) for name in names
            )
            counts = np.zeros((across.max() + 1, down.max() + 1), dtype=int)
            known = (across >= 0) & (down >= 0)
            np.add.at(counts, (across[known], down[known]), 1)
            return records.Evidence(
                instance=instance.name, feature=names[0], partner=names[1], bins=(first, second), counts=counts.tolist()
            )
    return None


def _binned(column: Column, own: pd.Series) -> tuple[list[Value], Ints]:
    """The bins' edges or levels, and each data row's bin; −1 for none."""
    if column.ordered:
        edges, points = column.edges(), numbers(column.data)
        bins = np.where(np.isnan(points), -1, np.searchsorted(edges[1:-1], points, "right"))
        return [json_value(edge) for edge in (column.axis.values(edges) if column.kind == "date" else edges)], bins
    common = {column.levels[place] for place in np.argsort(column.counts, kind="stable")[-_EVIDENCE_LEVELS:]}
    levels = [level for level in dict.fromkeys([*column.levels, *own.dropna()]) if level in common | set(own.dropna())]
    return [json_value(level) for level in levels], pd.Index(levels, dtype=object).get_indexer(
        column.data.astype(object)
    )
