"""Describes the data, the instances, the models and their predictions, and which features move together."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.core.numbers import counted
from reportgen.data.table import Rounding, json_value, label, stack, without_codes
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods import association
from reportgen.methods.column import Column, numbers
from reportgen.methods.plausibility import realism
from reportgen.methods.plausibility.model import MIN_ROWS
from reportgen.methods.profiles import Grids, profile_shapes, strongest_partner
from reportgen.methods.scale import CLIP, interaction_scale
from reportgen.models.model import Model
from reportgen.planner.context import Addition, Context
from reportgen.planner.instances import Instance
from reportgen.planner.study import Study, kind_of
from reportgen.schema import records
from reportgen.schema.base import Value, is_ordered, picked
from reportgen.schema.explanations import Profile
from reportgen.schema.records import PREDICTIONS_FILE, Overview, RecordedScore, Shape, SpecialCode, varied_shapes
from reportgen.schema.results import Results
from reportgen.schema.spec import ModelSpec
from reportgen.schema.store import write_predictions
from reportgen.stats import means
from reportgen.stats.bins import codes_of, grade_codes, shares_of
from reportgen.stats.disclosure import LEAST_ROWS
from reportgen.stats.sampling import RowSample, stream

_MANY_TIES = 0.1  # of the rows; a value that so many share has no one percentile
_MIXING_ROWS = 500

_SHAPE_ROWS = 30
_SHAPE_POINTS = 9

_MOST_UNSEEN_LEVELS = 25  # of one feature, since free text has as many levels as the data have rows

_STORED_STRENGTH = 0.5
_MOST_PAIRS = 1_000
_EVIDENCE_LEVELS = 12
_EVIDENCE_BINS = (3, 24)  # the least and the most

_QUANTILES = np.linspace(0, 1, 21)
_BINS = 40
_TAIL = 0.005  # of the predictions at each end, which may not stretch the histogram
_HASHED_BITS = 32  # of a number's 53
_HASH_MULTIPLIER = np.uint64(1_000_003)


def describe_data(study: Study) -> records.Data:
    table = study.table
    target = study.spec.feature(table.target)
    weight = table.weight or table.exposure
    weight_label = study.spec.feature(weight).label or weight
    ranged = {
        name: f"'{name}' was judged in ranges, and not value by value. If its numbers are codes, "
        f"set features.{name}.type to categorical."
        for name in sorted(study.ranged)
    }
    return records.Data(
        rows=len(table.frame),
        **picked(table, "id", "target", "exposure", "assumptions"),
        target_label=target.label or table.target,
        weight=weight,
        weight_label=f"{weight_label} times exposure" if table.total_weight and table.exposure else weight_label,
        labels={name: own.label for name, own in study.spec.features.items() if own.label and name not in study.kinds},
        ranged=ranged,
        notes=[*table.notes, *ranged.values()],
    )


def recorded_scores(study: Study, instances: list[Instance]) -> list[RecordedScore]:
    scores = []
    for instance, model in product(instances, [name for name, model in study.models.items() if model.column]):
        response, decision, outcome, grade = instance.scores.get(model), study.decision_of(model), None, None
        if response is not None and decision:
            outcome = decision.outcome(response)
        if response is not None and (grades := study.grades_of(model)):
            grade = grades[grade_codes(np.array([response]), [grade.start for grade in grades])[0]].name
        scores.append(RecordedScore(model=model, name=instance.name, response=response, decision=outcome, grade=grade))
    return scores


def describe_feature(study: Study, column: Column) -> records.Feature:
    described, bulk = study.spec.feature(column.name), column.bulk()
    levels = [] if column.ordered else column.listed_values
    special = [SpecialCode(value=at, label=name, share=column.share_at(at)) for at, name in column.special.items()]
    return records.Feature(
        **picked(column, "name", "kind", "missing"),
        **picked(described, "unit", "missing_label", "fixed"),
        label=described.label or column.name,
        minimum=json_value(column.known.min()) if column.ordered else None,
        maximum=json_value(column.known.max()) if column.ordered else None,
        levels=[json_value(level) for level in levels],
        counts=column.counts if column.ordered else [column.rows_by_value[level] for level in levels],
        shares=None if column.row_weights is None else column.shares(levels),
        missing_share=None if column.row_weights is None else column.missing_weight / column.total_weight,
        level_count=column.data.nunique() if column.is_abridged else None,
        abridged=column.is_abridged and not described.grid,
        discrete=column.coded or (column.discrete and not described.range),
        bulk=bulk and records.Bulk(start=bulk[0][0], end=bulk[0][-1], shares=bulk[1].tolist()),
        special=special,
    )


def plan_derived(context: Context) -> Addition | None:
    spec, derivation = context.study.spec, context.study.table.derivation
    if not spec.derived:
        return None
    rows = {instance.name: derivation.apply(instance.frame) for instance in context.instances}
    derived = [
        records.Derived(
            name=name,
            label=spec.feature(name).label or name,
            **picked(spec.feature(name), "unit", "missing_label"),
            formula=formula,
            sources=derivation.sources([name]),
            rounded_to=_in_words(derivation.columns[name].rounding),
            values={instance: json_value(row[name].iloc[0]) for instance, row in rows.items() if name in row},
        )
        for name, formula in spec.derived.items()
    ]
    return lambda results: results.revised(derived=derived)


def _in_words(rounding: Rounding | None) -> str | None:
    if rounding is None or rounding.to == "single precision":
        return rounding.to if rounding else None
    if rounding.to == "significant digits":
        return counted(rounding.digits, "significant digit")
    if rounding.digits > 0:
        return counted(rounding.digits, "decimal")
    return "whole numbers" if rounding.digits == 0 else f"multiples of {10**-rounding.digits:,}"


def describe_output(study: Study) -> records.Output:
    spec, kind = study.spec, kind_of(study.audited)
    # A regression's output goes by its target's label and unit.
    target = spec.feature(study.table.target if kind == "value" else None)
    name = target.label
    if study.table.exposure:
        name = (name or f"Predicted {study.table.target or 'total'}") + " per unit of exposure"
    name, scale = spec.output.label or name, spec.output.scale
    return records.Output(kind=kind, scale=scale, label=name, explained=study.output, unit=target.unit, clip=CLIP)


def plan_instances(context: Context) -> Deferred[list[records.InstanceRecord]]:
    if not context.instances:
        return list
    study, table = context.study, context.study.table
    realisms = _plan_realism(context) if len(context.plausibility.sample) >= MIN_ROWS else []

    def finish() -> Iterator[records.InstanceRecord]:
        rows = stack([instance.full_row for instance in context.instances])
        percentiles = {name: column.percentiles(rows[name]) for name, column in context.grids.columns.items()}
        ties = {name: column.ties(rows[name]) for name, column in context.grids.columns.items() if column.ordered}
        broken = {rule: study.constraints.broken(rule, rows) for rule in study.spec.constraints}
        for position, instance in enumerate(context.instances):
            entry, written = instance.entry, {*(instance.entry.values or ()), *instance.entry.set}
            has_exposure = table.exposure and instance.row is not None and instance.path is None
            yield records.InstanceRecord(
                **picked(instance, "name", "row", "id", "path", "origin", "observed", "output"),
                values={name: json_value(values.iloc[0]) for name, values in instance.frame.items()},
                changed=list(entry.set),
                omitted=[] if entry.values is None else [name for name in study.features if name not in written],
                exposure=json_value(table.frame[table.exposure].iloc[instance.row]) if has_exposure else None,
                standing={name: shares[position] for name, shares in percentiles.items()},
                ties={name: shares[position] for name, shares in ties.items() if shares[position] >= _MANY_TIES},
                broken_constraints=[rule for rule, flags in broken.items() if flags[position]],
                realism=realisms[position]() if realisms else None,
            )

    return lambda: list(finish())


def _plan_realism(context: Context) -> list[Deferred[records.Realism]]:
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

    def plan(instance: Instance) -> Deferred[records.Realism]:
        row = without_codes(instance.frame, special)
        call = partial(realism.own_distances, partners, row, study.players, study.spec.seed)
        own = context.tasks.add("realism", instance.name, Cost("nearest rows", seconds=0.02), call)
        return lambda: realism.realism_of(own.result(), usual.result())

    return [plan(instance) for instance in context.instances]


def plan_model(context: Context, model: Model, *, in_memory: bool) -> Deferred[records.ModelRecord]:
    study, probe = context.study, context.probes[model.name]
    entry = study.spec.models[model.name]
    shape_scale = interaction_scale(model, study.spec.output.scale)
    shapes, unseen = None, _unseen_levels(context, model)
    categories = [name for name in model.inputs or model.columns if study.table.kinds.get(name) == "categorical"]
    if model.name in study.explained:
        shapes = context.tasks.add("shapes", model.name, *shapes_work(context, model))
    return lambda: records.ModelRecord(
        **picked(model, "name", "description", "outputs", "precision", "quantile", "expectile", "column", "ranking"),
        **picked(model, "assumptions", "version_mismatches"),
        label=entry.label or model.name,
        source="an object in memory" if in_memory else _source(study, entry),
        features=list(model.columns) if model.can_be_called else [],
        notes=[*model.notes, *filter(None, [probe.note]), *_unscored_notes(study, model)],
        unseen_levels={name: _nameable(context, name, levels) for name, levels in unseen.items()},
        unseen_counts={name: len(levels) for name, levels in unseen.items()},
        levels_untold=[name for name in categories if name not in model.known_levels],
        repeat_gap=probe.repeat_difference,
        spreads=probe.spreads,
        shape_scale=shape_scale if shape_scale != study.spec.output.scale else None,
        shapes=shapes.result() if shapes else [],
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


def shapes_work(context: Context, model: Model, *, with_partner: bool = True) -> tuple[Cost, partial[list[Shape]]]:
    """A call that measures how much the shapes of the model's profiles vary over a few rows, with its cost."""
    study, scale = context.study, interaction_scale(model, context.study.spec.output.scale)
    grids = {name: _typical_values(context, name) for name in study.profiled if name in model.columns}
    grids = {name: grid for name, grid in grids.items() if len(grid) > 1}
    explained = {instance.output for instance in context.instances} or {study.output or model.outputs[0]}
    sample = context.draw_sample(_SHAPE_ROWS, "shapes").with_columns(study.features)
    call = partial(measure_shapes, model, sample, grids, scale, sorted(explained), with_partner)
    return Cost("grid", len(sample.frame) * sum(map(len, grids.values()))), call


def _typical_values(context: Context, feature: str) -> pd.Series:
    column = context.grids.columns[feature]
    if column.ordered:
        return column.grid(column.spaced(_SHAPE_POINTS + 2, by_quantile=True)[1:-1])
    commonest = np.argsort(column.counts, kind="stable")[-_SHAPE_POINTS:]
    return column.grid(column.levels[position] for position in commonest)


def measure_shapes(
    model: Model, sample: RowSample, grids: Grids, scale: records.LinkScale, outputs: list[str], with_partner: bool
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
    if len(sample) < records.LEAST_ASSOCIATION_ROWS or not context.study.explained:
        return None
    task = context.plausibility.plan_associations()

    def add(results: Results) -> Results:
        strengths, features, found = task.result(), list(kinds), []
        strong = [pair for pair in combinations(range(len(features)), 2) if strengths[pair] >= _STORED_STRENGTH]
        for pair in sorted(strong, key=lambda pair: -strengths[pair])[:_MOST_PAIRS]:
            first, second = (features[position] for position in pair)
            measure = association.measure_name(kinds[first], kinds[second])
            found.append(records.Association(features=(first, second), measure=measure, strength=strengths[pair]))
        return results.revised(associations=found, evidence=_evidence(context, results.profiles, strengths))

    return add


def _evidence(context: Context, profiles: list[Profile], strengths: Floats) -> records.Evidence | None:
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
        if counts.any():
            place: dict[str, Any] = {"instance": profile.instance, "feature": profile.feature, "partner": partner}
            return records.Evidence(bins=(own_bins, partner_bins), counts=counts.tolist(), **place)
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


# Each model's predictions over the whole table


def plan_overview(context: Context) -> Addition:
    study = context.study
    predictions = {name: context.table_predictions(name) for name in study.models}
    if study.spec.report.predictions:
        context.files[PREDICTIONS_FILE] = lambda results: write_predictions(_by_row(study, predictions), results)

    def add(results: Results) -> Results:
        order, data_digest = _identify_rows(study)
        found = [_overview(context, model, order, data_digest) for model in study.models.values()]
        return results.revised(overview=list(filter(None, found)))

    return add


def _overview(context: Context, model: Model, order: Ints, data_digest: str) -> Overview | None:
    """None if no row that counts has a prediction."""
    study, predictions = context.study, context.table_predictions(model.name)
    known, decision = ~np.isnan(predictions[:, 0]), study.decision_of(model.name)
    weights = None if study.table.weights is None else study.table.weights[known]
    if not known.any() or (weights is not None and not weights.any()):
        return None
    fields: dict[str, Any] = dict.fromkeys(["mean", "adverse_rate", "adverse_rows", "decisions_sha256"])
    fields |= {"quantiles": [], "edges": [], "shares": [], "class_shares": {}}
    decisions = None
    if model.classifier and not model.ranking:
        totals = np.bincount(predictions[known].argmax(axis=1), weights, minlength=len(model.outputs))
        fields["class_shares"] = dict(zip(model.outputs, (totals / totals.sum()).tolist(), strict=True))
    if len(model.outputs) > 2:
        decisions = "\0".join(np.array(model.outputs)[predictions[order].argmax(axis=1)]).encode()
    if study.output is not None:
        responses = predictions[:, model.outputs.index(study.output)]
        edges, shares = _histogram(responses[known], weights, logarithmic=study.spec.output.scale == "log")
        fields |= {"mean": means.mean(responses[known], weights), "edges": edges.tolist(), "shares": shares.tolist()}
        fields["quantiles"] = means.quantiles(responses[known], _QUANTILES, weights).tolist()
        if decision:
            adverse = decision.is_adverse(responses)
            fields["adverse_rate"] = means.mean(adverse[known].astype(float), weights)
            fields["adverse_rows"], decisions = int(adverse.sum()), adverse[order].tobytes()
    if decisions is not None and not context.probes[model.name].repeat_difference:
        fields["decisions_sha256"] = hashlib.sha256(decisions).hexdigest()
    return Overview(model=model.name, output=study.output, rows=int(known.sum()), data_sha256=data_digest, **fields)


def _histogram(values: Floats, weights: Floats | None, *, logarithmic: bool) -> tuple[Floats, Floats]:
    low, high = means.quantiles(values, [_TAIL, 1 - _TAIL], weights)
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        return np.array([]), np.array([])
    edges = np.geomspace(low, high, _BINS + 1) if logarithmic and low > 0 else np.linspace(low, high, _BINS + 1)
    return edges, shares_of(codes_of(values, edges[1:-1], cut_starts_bin=True), weights, _BINS)[:-1]


def _identify_rows(study: Study) -> tuple[Ints, str]:
    """An order of the rows that their ids fix, if they have any, and a digest of the rows in that order."""
    table = study.table
    hashes = np.zeros(len(table.frame), dtype=np.uint64)
    order = np.arange(len(hashes))
    if table.id:
        hashes = pd.util.hash_array(table.frame[table.id].to_numpy(dtype=object), categorize=False)
        order = np.argsort(hashes, kind="stable")
    for name in sorted(study.features):
        hashes = hashes * _HASH_MULTIPLIER + _cell_hashes(table.frame[name], is_ordered(table.kinds[name]))
    return order, hashlib.sha256(hashes[order].astype("<u8").tobytes()).hexdigest()


def _cell_hashes(column: pd.Series, ordered: bool) -> np.ndarray:
    """The same for the same values in any dtype, and after a trip through a text file has moved their last digits."""
    if ordered:
        points = numbers(column)
        mantissas, exponents = np.frexp(np.where(np.isnan(points), np.inf, points))
        rounded = np.ldexp(np.round(mantissas * 2**_HASHED_BITS), exponents - _HASHED_BITS) + 0.0
        return np.asarray(pd.util.hash_array(rounded))
    codes, levels = pd.factorize(column)
    texts = np.array([*map(label, levels), "\0"], dtype=object)
    return np.asarray(pd.util.hash_array(texts, categorize=False)[codes])


def _by_row(study: Study, predictions: Mapping[str, Floats]) -> pd.DataFrame:
    frame, row_id = study.table.frame, study.table.id
    columns: dict[str, Any] = {"id": frame[row_id].to_numpy(dtype=object)} if row_id else {"row": np.arange(len(frame))}
    for name, values in predictions.items():
        outputs = np.array(study.models[name].outputs, dtype=object)
        known = ~np.isnan(values[:, 0])
        if study.output is None:
            columns[f"prediction_{name}"] = values.max(axis=1)
            columns[f"class_{name}"] = pd.Series(outputs[values.argmax(axis=1)]).where(known, None).to_numpy()
            continue
        responses = values[:, study.models[name].outputs.index(study.output)]
        columns[f"prediction_{name}"] = responses
        if decision := study.decision_of(name):
            outcomes = np.where(responses >= decision.cutoff, decision.above, decision.below)
            columns[f"outcome_{name}"] = pd.Series(outcomes, dtype=object).where(known, None).to_numpy()
        if grades := study.grades_of(name):
            names = np.array([*(grade.name for grade in grades), None], dtype=object)  # the last is for no prediction
            columns[f"grade_{name}"] = names[grade_codes(responses, [grade.start for grade in grades])]
    return pd.DataFrame(columns)
