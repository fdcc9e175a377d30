"""Describes the data, the instances and the models, and which features move together."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.core.numbers import counted
from reportgen.core.seeds import stream
from reportgen.data.table import Rounding, json_value, label, stack, without_codes
from reportgen.engine.tasks import Cost, Deferred, Task
from reportgen.methods import association
from reportgen.methods.column import Column
from reportgen.methods.plausibility import realism
from reportgen.methods.plausibility.model import MIN_ROWS
from reportgen.methods.profiles import Grids, profile_shapes, strongest_partner
from reportgen.methods.scale import CLIP, interaction_scale
from reportgen.models.model import Model
from reportgen.planner.context import Addition, Context
from reportgen.planner.instances import Instance
from reportgen.planner.study import Study, kind_of
from reportgen.schema.base import Kind, Value
from reportgen.schema.explanations import Profile
from reportgen.schema.records import (
    LEAST_ASSOCIATION_ROWS,
    Association,
    Bulk,
    Data,
    Derived,
    Evidence,
    Feature,
    InstanceRecord,
    LinkScale,
    ModelRecord,
    Output,
    Realism,
    RecordedScore,
    Shape,
    SpecialCode,
    varied_shapes,
)
from reportgen.schema.results import Results
from reportgen.schema.spec import ModelSpec
from reportgen.stats.bins import codes_of, grade_codes
from reportgen.stats.disclosure import LEAST_ROWS
from reportgen.stats.sampling import RowSample

_MANY_TIES = 0.1  # of the rows; a value that so many share has no one percentile
_MIXING_ROWS = 500

_SHAPE_ROWS = 30
_SHAPE_POINTS = 9

_MOST_UNSEEN_LEVELS = 25  # of one feature, since free text has as many levels as the data have rows

_STORED_STRENGTH = 0.5
_MOST_PAIRS = 1_000
_EVIDENCE_LEVELS = 12
_EVIDENCE_BINS = (3, 24)  # the least and the most


def describe_data(study: Study) -> Data:
    table = study.table
    target = study.spec.feature(table.target)
    weight = table.weight or table.exposure
    weight_label = study.spec.feature(weight).label or weight
    ranged = {
        name: f"'{name}' was judged in ranges, and not value by value. If its numbers are codes, "
        f"set features.{name}.type to categorical."
        for name in sorted(study.ranged)
    }
    return Data(
        rows=len(table.frame),
        id=table.id,
        target=table.target,
        target_label=target.label or table.target,
        weight=weight,
        exposure=table.exposure,
        weight_label=f"{weight_label} times exposure" if table.total_weight and table.exposure else weight_label,
        labels={name: own.label for name, own in study.spec.features.items() if own.label and name not in study.kinds},
        ranged=ranged,
        notes=[*table.notes, *ranged.values()],
        assumptions=list(table.assumptions),
    )


def recorded_scores(study: Study, instances: list[Instance]) -> list[RecordedScore]:
    def record(model: str, instance: Instance) -> RecordedScore:
        found = RecordedScore(model=model, name=instance.name, response=instance.scores.get(model))
        if found.response is None:
            return found
        decision, grades = study.decision_of(model), study.grades_of(model)
        starts = [grade.start for grade in grades]
        grade = grades[grade_codes(np.array([found.response]), starts)[0]].name if grades else None
        return found.revised(decision=decision.outcome(found.response) if decision else None, grade=grade)

    return [record(name, instance) for instance in instances for name, model in study.models.items() if model.column]


def describe_feature(study: Study, column: Column) -> Feature:
    described = study.spec.feature(column.name)
    levels = [] if column.ordered else column.listed_values
    return Feature(
        name=column.name,
        label=described.label or column.name,
        kind=column.kind,
        unit=described.unit,
        missing_label=described.missing_label,
        fixed=described.fixed,
        missing=column.missing,
        minimum=json_value(column.known.min()) if column.ordered else None,
        maximum=json_value(column.known.max()) if column.ordered else None,
        levels=[json_value(level) for level in levels],
        counts=column.counts if column.ordered else [column.rows_by_value[level] for level in levels],
        shares=None if column.row_weights is None else column.shares(levels),
        missing_share=None if column.row_weights is None else column.missing_weight / column.total_weight,
        level_count=column.data.nunique() if column.is_abridged else None,
        abridged=column.is_abridged and not described.grid,
        discrete=column.coded or (column.discrete and not described.range),
        bulk=_bulk(column),
        special=[
            SpecialCode(value=code, label=name, share=column.share_at(code)) for code, name in column.special.items()
        ],
    )


def _bulk(column: Column) -> Bulk | None:
    histogram = column.bulk()
    if histogram is None:
        return None
    edges, shares = histogram
    return Bulk(start=float(edges[0]), end=float(edges[-1]), shares=shares.tolist())


def plan_derived(context: Context) -> Addition | None:
    spec, derivation = context.study.spec, context.study.table.derivation
    if not spec.derived:
        return None
    rows = {instance.name: derivation.apply(instance.frame) for instance in context.instances}
    records = []
    for name, formula in spec.derived.items():
        described = spec.feature(name)
        records.append(
            Derived(
                name=name,
                label=described.label or name,
                unit=described.unit,
                missing_label=described.missing_label,
                formula=formula,
                sources=derivation.sources([name]),
                rounded_to=_in_words(derivation.columns[name].rounding),
                values={instance: json_value(row[name].iloc[0]) for instance, row in rows.items() if name in row},
            )
        )
    return lambda results: results.revised(derived=records)


def _in_words(rounding: Rounding | None) -> str | None:
    if rounding is None:
        return None
    if rounding.to == "single precision":
        return rounding.to
    if rounding.to == "significant digits":
        return counted(rounding.digits, "significant digit")
    if rounding.digits > 0:
        return counted(rounding.digits, "decimal")
    return "whole numbers" if rounding.digits == 0 else f"multiples of {10**-rounding.digits:,}"


def describe_output(study: Study) -> Output:
    spec, kind = study.spec, kind_of(study.audited)
    # A regression's output goes by its target's label and unit.
    target = spec.feature(study.table.target if kind == "value" else None)
    name = target.label
    if study.table.exposure:
        total = name or f"Predicted {study.table.target or 'total'}"
        name = f"{total} per unit of exposure"
    return Output(
        kind=kind,
        scale=spec.output.scale,
        label=spec.output.label or name,
        explained=study.output,
        unit=target.unit,
        clip=CLIP,
    )


def plan_instances(context: Context) -> Callable[[], list[InstanceRecord]]:
    if not context.instances:
        return list
    study = context.study
    realisms = _plan_realism(context) if len(context.plausibility.sample) >= MIN_ROWS else []

    def finish() -> list[InstanceRecord]:
        rows = stack([instance.full_row for instance in context.instances])
        percentiles = {name: column.percentiles(rows[name]) for name, column in context.grids.columns.items()}
        ties = {name: column.ties(rows[name]) for name, column in context.grids.columns.items() if column.ordered}
        broken = {rule: study.constraints.broken(rule, rows) for rule in study.spec.constraints}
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
                ties={name: shares[position] for name, shares in ties.items() if shares[position] >= _MANY_TIES},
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
    """For each instance: how far it and its mixed rows lie from the data."""
    study, background = context.study, context.explanations.default
    special = context.plausibility.model.special
    space = realism.Space(context.plausibility.model.frame, study.kinds)
    rows = without_codes(background.frame, special)
    if background.weights is None:
        rows = rows.iloc[:: len(rows) // _MIXING_ROWS + 1]
    else:
        random = stream(study.spec.seed, "mixing rows")
        rows = rows.iloc[random.choice(len(rows), _MIXING_ROWS, p=background.weights.shares)]
    partners = realism.Partners(space, rows)
    call = partial(realism.usual_distances, space)
    usual = context.tasks.add("realism", "the data", Cost("nearest rows", seconds=0.2), call)

    def plan(instance: Instance) -> Deferred[Realism]:
        row = without_codes(instance.frame, special)
        call = partial(realism.own_distances, partners, row, study.players, study.spec.seed)
        own = context.tasks.add("realism", instance.name, Cost("nearest rows", seconds=0.02), call)
        return lambda: realism.realism_of(own.result(), usual.result())

    return [plan(instance) for instance in context.instances]


def plan_model(context: Context, model: Model, *, in_memory: bool) -> Deferred[ModelRecord]:
    study, probe = context.study, context.probes[model.name]
    entry = study.spec.models[model.name]
    shape_scale = interaction_scale(model, study.spec.output.scale)
    shapes = _plan_shapes(context, model) if model.name in study.explained else None
    unseen = _unseen_levels(context, model)
    return lambda: ModelRecord(
        name=model.name,
        label=entry.label or model.name,
        description=model.description,
        source="an object in memory" if in_memory else _source(study, entry),
        features=list(model.columns) if model.can_be_called else [],
        outputs=list(model.outputs),
        precision=model.precision,
        quantile=model.quantile,
        expectile=model.expectile,
        notes=[*model.notes, *filter(None, [probe.note]), *_unscored_notes(study, model)],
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
        shapes=shapes.result() if shapes else [],
        column=model.column,
        ranking=model.ranking,
        own_scale=kind_of(model) if study.has_own_scale(model.name) else None,
        cutoff=entry.cutoff,
    )


def _unscored_notes(study: Study, model: Model) -> Iterator[str]:
    for place, table in {"the data": study.table, **study.rows.files}.items():
        if model.column in table.kinds and (count := int(table.frame[model.column].isna().sum())):
            yield f"Its figures leave out the {count:,} of {len(table.frame):,} rows of {place} that have no score."


def _source(study: Study, entry: ModelSpec) -> str:
    if entry.fit:
        arguments = ", ".join(f"{name}={value!r}" for name, value in entry.params.items())
        return f"{entry.fit}({arguments})"
    if entry.callable:
        place, _, function = entry.callable.rpartition(":")
        return f"{study.document.relative(place)}:{function}"
    return study.document.relative(entry.path) if entry.path else f"the column {entry.scores}"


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


def _plan_shapes(context: Context, model: Model) -> Task[list[Shape]]:
    call = shapes_call(context, model, with_partner=True)
    sample, grids = call.keywords["sample"], call.keywords["grids"]
    cost = Cost("grid", len(sample.frame) * sum(len(grid) for grid in grids.values()))
    return context.tasks.add("shapes", model.name, cost, call)


def shapes_call(context: Context, model: Model, *, with_partner: bool) -> partial[list[Shape]]:
    """A call that measures how much the shapes of the model's profiles vary over a few rows."""
    study = context.study
    grids = {name: _typical_values(context, name) for name in study.profiled if name in model.columns}
    explained = {instance.output for instance in context.instances} or {study.output or model.outputs[0]}
    return partial(
        measure_shapes,
        model,
        sample=context.draw_sample(_SHAPE_ROWS, "shapes").with_columns(study.features),
        grids={name: grid for name, grid in grids.items() if len(grid) > 1},
        scale=interaction_scale(model, study.spec.output.scale),
        outputs=sorted(explained),
        with_partner=with_partner,
    )


def _typical_values(context: Context, feature: str) -> pd.Series:
    column = context.grids.columns[feature]
    if column.ordered:
        return column.grid(column.spaced(_SHAPE_POINTS + 2, by_quantile=True)[1:-1])
    commonest = np.argsort(column.counts, kind="stable")[-_SHAPE_POINTS:]
    return column.grid(column.levels[position] for position in commonest)


def measure_shapes(
    model: Model, *, sample: RowSample, grids: Grids, scale: LinkScale, outputs: list[str], with_partner: bool
) -> list[Shape]:
    """Only the shape that the `interaction` caveat will tell of gets a partner, as each costs as much as the rest."""
    shapes = [shape for shape in profile_shapes(model, sample, grids, scale) if shape.output in outputs]
    varied = varied_shapes(shapes)
    if with_partner and varied:
        first = varied[0]
        partner = strongest_partner(model, sample, first.feature, grids[first.feature], first.output, scale)
        shapes[shapes.index(first)] = first.revised(partner=partner)
    return shapes


def plan_associations(context: Context) -> Addition | None:
    sample, kinds = context.plausibility.model.frame, context.plausibility.kinds
    if len(sample) < LEAST_ASSOCIATION_ROWS or not context.study.explained:
        return None
    task = context.plausibility.plan_associations()

    def add(results: Results) -> Results:
        strengths = task.result()
        evidence = _evidence(context, results.profiles, strengths)
        return results.revised(associations=_strong_pairs(kinds, strengths), evidence=evidence)

    return add


def _strong_pairs(kinds: Mapping[str, Kind], strengths: Floats) -> list[Association]:
    features = list(kinds)
    pairs = [pair for pair in combinations(range(len(strengths)), 2) if strengths[pair] >= _STORED_STRENGTH]
    pairs.sort(key=lambda pair: -strengths[pair])
    records = []
    for pair in pairs[:_MOST_PAIRS]:
        first, second = (features[position] for position in pair)
        measure = association.measure_name(kinds[first], kinds[second])
        records.append(Association(features=(first, second), measure=measure, strength=strengths[pair]))
    return records


def _evidence(context: Context, profiles: list[Profile], strengths: Floats) -> Evidence | None:
    """Counts around the profile whose implausible stretch moves the audited model's prediction most."""
    study = context.study
    instances = {instance.name: instance for instance in context.instances}
    straying = [profile for profile in profiles if profile.model == next(iter(study.explained)) and profile.strays]
    for profile in sorted(straying, key=lambda profile: -profile.implausible_swing):
        row = without_codes(instances[profile.instance].frame, study.table.special)
        # The partner is drawn at the instance's value, so it must have one.
        candidates = strengths[study.features.index(profile.feature)] * row.notna().to_numpy()[0]
        if candidates.max() <= 0:
            continue
        partner = study.features[int(candidates.argmax())]
        own_bins, across = _bin(context.grids.columns[profile.feature], row[profile.feature])
        partner_bins, down = _bin(context.grids.columns[partner], row[partner])
        counts = np.zeros((across.max() + 1, down.max() + 1), dtype=int)
        known = (across >= 0) & (down >= 0)
        np.add.at(counts, (across[known], down[known]), 1)
        counts[counts < LEAST_ROWS] = 0
        if not counts.any():
            continue
        return Evidence(
            instance=profile.instance,
            feature=profile.feature,
            partner=partner,
            bins=(own_bins, partner_bins),
            counts=counts.tolist(),
        )
    return None


def _bin(column: Column, own: pd.Series) -> tuple[list[Value], Ints]:
    """The bins' edges or levels, and each data row's bin; −1 for none."""
    if column.ordered:
        # Fewer rows get wider bins, so that most of them lie in cells that can be shown.
        count = int(np.clip(np.sqrt(len(column.data) / (2 * LEAST_ROWS)), *_EVIDENCE_BINS))
        edges, points = column.edges(count), column.positions(column.data)
        bins = codes_of(points, edges[1:-1], cut_starts_bin=True)
        shown = column.axis.values(edges) if column.kind == "date" else edges
        return [json_value(edge) for edge in shown], bins
    kept = {*column.commonest(_EVIDENCE_LEVELS), *own.dropna()}
    levels = [level for level in dict.fromkeys([*column.levels, *own.dropna()]) if level in kept]
    bins = pd.Index(levels, dtype=object).get_indexer(column.data.astype(object))
    return [json_value(level) for level in levels], bins
