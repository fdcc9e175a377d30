"""Comparisons at one instance: overlaid curves and splits, a surrogate, a surface, and conditional values."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import AbsentError, InputError, Key
from reportgen.data.table import column_like, consolidate, json_value, label
from reportgen.engine.tasks import Cost, Deferred, Task
from reportgen.methods import conditional, surrogate
from reportgen.methods.column import Column, group_rows, numbers, position_of
from reportgen.methods.conditional import COALITIONS, TREES, NeighbourFinder, TreeEffort
from reportgen.methods.profiles import grid_on_scale, predict_grids, what_if
from reportgen.methods.scale import interaction_scale, is_saturated, on_link, on_scale
from reportgen.methods.shapley.game import Mixer, Players, RowContrast
from reportgen.methods.shapley.rows import contributions_of
from reportgen.models.model import Model
from reportgen.planner.context import Context, plan_comparison
from reportgen.planner.instances import Instance
from reportgen.schema import overlays as records
from reportgen.schema.base import Estimate, Kind, rounding_error
from reportgen.schema.effects import LEAST_REFERENCE, CompareConditional, ConditionalResult
from reportgen.schema.explanations import Contribution, Curve, Explanation, Profile
from reportgen.schema.fields import ComparisonSpec
from reportgen.schema.overlays import Charted, LabelledAttribution, Relativity
from reportgen.schema.records import LinkScale
from reportgen.schema.spec import Scale
from reportgen.stats.means import effective_size, lower_quantiles
from reportgen.stats.sampling import draw_by_weight, stream

SHOWN_FEATURES = 4  # where a comparison names none

_BANDS = 6
_MOST_DISCRETE_BANDS = 12
_MOST_LEVELS = 25
_MOST_SEARCHED_VALUES = 2_000
_ROUNDING = 1e-9
_MOST_DEFAULT_PANELS = 12

_SIDE_POINTS = 25
_LINK_DIGITS = 10  # taking a prediction back through its link magnifies its rounding
# With up to this many values, one feature's values each get a curve along the other. Past it, a heat map reads better.
_MOST_LEVEL_CURVES = 12
_MOST_NUMBER_CURVES = 4

_MOST_REFERENCE_ROWS = 10_000  # for conditional values
# Nominal costs, for the listing of a plan.
_SECONDS_A_TREE = 0.001
_ROWS_A_LEAF = 2 * conditional.LEAF_ROWS


def default_overlays(context: Context) -> list[ComparisonSpec]:
    """At the first instance: the models and the classes where there are several, and else the features."""
    study, first = context.study, [instance.name for instance in context.instances[:1]]
    entries: list[ComparisonSpec] = []
    if first and len(study.explained) > 1:
        entries.append(records.CompareModels(compare="models", instances=first))
    if first and len(study.audited.outputs) > 2:
        entries.append(records.CompareClasses(compare="classes", instances=first))
    if first and not entries and 1 < len(study.profiled) <= _MOST_DEFAULT_PANELS:
        entries.append(records.CompareFeatures(compare="features", instances=first))
    return entries


def as_curve(name: str, profile: Profile) -> Curve:
    return Curve(label=name, **dict(profile))


def _overlay(
    kind: type[Charted],
    entry: ComparisonSpec,
    profiles: Mapping[str, Deferred[list[Profile]]],
    explanations: Mapping[str, Deferred[Explanation]],
    **fields: Any,
) -> Deferred[Charted]:
    """A curve and a column for each label. Unless the entry names features, those that move the prediction most."""

    def finish() -> Charted:
        by_feature = list(zip(*(deferred() for deferred in profiles.values()), strict=True))
        if not entry.features:
            by_feature = sorted(by_feature, key=lambda lines: -sum(line.sensitivity for line in lines))[:SHOWN_FEATURES]
        curves = [as_curve(name, line) for lines in by_feature for name, line in zip(profiles, lines, strict=True)]
        columns = [LabelledAttribution(label=name, **dict(deferred())) for name, deferred in explanations.items()]
        return kind(curves=curves, splits=columns, **fields)

    return finish


def _place(instance: Instance, *models: str) -> dict[str, Any]:
    return {"models": list(models), "instance": instance.name, "output": instance.output}


@plan_comparison.register
def _plan_models(entry: records.CompareModels, context: Context, key: Key) -> Iterator[Deferred[Charted]]:
    study, shown = context.study, entry.features or context.study.profiled
    models = list(dict.fromkeys(entry.models or study.explained))
    study.require_explained(models, "this comparison")
    if len(models) < 2:
        raise InputError("comparing models needs two or more of them that can be explained.")

    def plan(instance: Instance) -> Deferred[Charted]:
        profiles = {model: context.profiles.plan(model, instance, shown) for model in models}
        explanations = {model: context.explanations.plan(model, instance) for model in models}
        overlaid = _overlay(records.ModelsResult, entry, profiles, explanations, **_place(instance, *models))
        relativities = _plan_relativities(context, models, instance, shown if study.spec.output.scale == "log" else [])
        return lambda: overlaid().revised(relativities=relativities())

    return map(plan, context.instances_named(entry.instances, key))


@plan_comparison.register
def _plan_classes(entry: records.CompareClasses, context: Context, key: Key) -> Iterator[Deferred[Charted]]:
    study, shown = context.study, entry.features or context.study.profiled
    if not study.audited.classifier:
        raise InputError("comparing classes needs a classifier.")
    for model, instance in context.models_and_instances(entry, key):
        outputs, place = [instance.output], _place(instance, model)
        if len(study.models[model].outputs) > 2:
            outputs, place["output"] = list(study.models[model].outputs), None
        profiles = {output: context.profiles.plan(model, instance, shown, output) for output in outputs}
        explanations = {output: context.explanations.plan(model, instance, output=output) for output in outputs}
        yield _overlay(records.ClassesResult, entry, profiles, explanations, **place)


@plan_comparison.register
def _plan_features(entry: records.CompareFeatures, context: Context, key: Key) -> Iterator[Deferred[Charted]]:
    shown = entry.features or context.study.profiled
    if not shown:
        raise InputError("no features are profiled; name some here or in profiles.features.")

    def ranked(model: str, instance: Instance, deferred: Deferred[list[Profile]]) -> Charted:
        profiles = sorted(deferred(), key=lambda profile: -profile.sensitivity)
        curves = [as_curve(model, profile) for profile in profiles]
        sensitivity = {profile.feature: profile.sensitivity for profile in profiles}
        return records.FeaturesResult(curves=curves, numbers={"sensitivity": sensitivity}, **_place(instance, model))

    for model, instance in context.models_and_instances(entry, key):
        yield partial(ranked, model, instance, context.profiles.plan(model, instance, shown))


@plan_comparison.register
def _plan_instances(entry: records.CompareInstances, context: Context, key: Key) -> Iterator[Deferred[Charted]]:
    first, *others = context.instances_named(entry.instances, key)
    if not others:
        kind = AbsentError if context.study.absences.of_instances else InputError
        raise kind("comparing instances needs two or more of them that can be explained.")
    shown, explanations = entry.features or context.study.profiled, context.explanations
    for model in context.models_named(entry.models):
        profiles = {one.name: context.profiles.plan(model, one, shown, first.output) for one in (first, *others)}
        against = {other.name: explanations.plan(model, first, explanations.background_of(other)) for other in others}
        yield _overlay(records.InstancesResult, entry, profiles, against, **_place(first, model))


@plan_comparison.register
def _plan_references(entry: records.CompareReferences, context: Context, key: Key) -> Iterator[Deferred[Charted]]:
    explanations = context.explanations
    further = [explanations.background(name, own, (*key, "references", name)) for name, own in entry.references.items()]
    for model, instance in context.models_and_instances(entry, key):
        against = {own.name: explanations.plan(model, instance, own) for own in (explanations.default, *further)}
        yield _overlay(records.ReferencesResult, entry, {}, against, **_place(instance, model))


@plan_comparison.register
def _plan_surrogate(entry: records.CompareSurrogate, context: Context, key: Key) -> Iterator[Deferred[Charted]]:
    study, background = context.study, context.explanations.default
    shares = None if background.weights is None else background.weights.shares

    def finish(model: str, instance: Instance, task: Task[surrogate.Surrogate], own: Deferred[Explanation]) -> Charted:
        local, shapley, effects = task.result(), own(), []
        for player, members in study.players.items():
            if terms := [term.effect for term in local.terms if term.feature in members]:
                effects.append(Contribution(feature=player, value=sum(terms), low=sum(terms), high=sum(terms)))
        leading = {part.feature for part in shapley.ranked()[: len(effects)]}
        agreement = sum(part.feature in leading for part in effects) / len(effects) if effects else None
        slopes = {term.feature: term.slope for term in local.terms}
        fit = LabelledAttribution(label="Surrogate", baseline=None, prediction=local.prediction, contributions=effects)
        return records.SurrogateResult(
            splits=[LabelledAttribution(label="Shapley value", **dict(shapley)), fit],
            numbers={"fidelity": local.fidelity, "agreement": agreement, "slopes": slopes},
            **_place(instance, model),
        )

    for model, instance in context.models_and_instances(entry, key):
        around = study.models[model], instance.frame, background.frame, study.kinds
        how = entry.size, instance.output, study.spec.output.scale, study.spec.seed
        call = partial(surrogate.fit, *around, *how, shares, study.table.special)
        cost = Cost("weighted least squares", surrogate.NEIGHBOURS)
        task = context.tasks.add("surrogate", f"{model}, {instance.name}", cost, call)
        yield partial(finish, model, instance, task, context.explanations.plan(model, instance))


# Relativities


class _Band(NamedTuple):
    low: Any
    high: Any
    value: Any  # at which the models are asked
    share: float


def _plan_relativities(
    context: Context, names: list[str], instance: Instance, features: list[str]
) -> Deferred[list[Relativity]]:
    """For each band of each feature: every model's prediction there, over that in the band with the most weight."""
    models, columns = [context.study.models[name] for name in names], context.grids.columns
    usual_bands = {feature: own for feature in features if len(own := _usual_bands(columns[feature])) > 1}
    if not usual_bands:
        return list
    grids = {name: column_like(columns[name].data, [band.value for band in own]) for name, own in usual_bands.items()}
    for name in filter(lambda name: _may_step(columns[name]), usual_bands):
        grids[name] = columns[name].data.drop_duplicates().sort_values(na_position="last").reset_index(drop=True)
    query, cost, tasks = context.profiles.query(instance, grids), Cost("grid", sum(map(len, grids.values()))), []
    for model in models:
        call = partial(predict_grids, model, instance.frame, grids)
        tasks.append(context.tasks.add("relativities", f"{model.name}, {instance.name}", cost, call))

    def table(feature: str) -> Iterator[Relativity]:
        logs = {}
        for model, task in zip(models, tasks, strict=True):
            raw = task.result()[feature][0, :, model.outputs.index(instance.output)]
            logs[model.name] = on_scale(raw, "log", model_name=model.name)
        bands = _model_bands(columns[feature], grids[feature], logs[names[0]]) or usual_bands[feature]
        values = column_like(columns[feature].data, [band.value for band in bands])
        points = pd.Index(grids[feature]).get_indexer(pd.Index(values))
        base, (flags,) = int(np.argmax([band.share for band in bands])), query.flags(feature, values)
        for position, band in enumerate(bands):
            fields: dict[str, Any] = {name: json_value(value) for name, value in band._asdict().items()}
            fields |= {"feature": feature, "base": position == base, "plausible": flags[position]}
            factors = {name: np.exp(own[points[position]] - own[points[base]]) for name, own in logs.items()}
            yield Relativity(relativities=factors, **fields)

    return lambda: [row for feature in usual_bands for row in table(feature)]


def _may_step(column: Column) -> bool:
    """Whether its values are too many to list, and few enough to ask the models about each."""
    return column.ordered and _MOST_DISCRETE_BANDS < column.data.nunique() <= _MOST_SEARCHED_VALUES


def _model_bands(column: Column, grid: pd.Series, logs: Floats) -> list[_Band]:
    """The stretches on which a model is constant, if they are few. Other bands would hide some of its factors."""
    if not _may_step(column):
        return []
    known = ~np.isnan(column.positions(grid))
    starts = numbers(grid[known])[1:][np.abs(np.diff(logs[known])) > _ROUNDING]
    if not 0 < len(starts) < _MOST_DISCRETE_BANDS:
        return []
    points = numbers(column.data)
    stretches = np.searchsorted(starts, points, side="right")
    for stretch, apart in enumerate([*(points == code for code in column.codes), np.isnan(points)], len(starts) + 1):
        stretches[apart] = stretch
    return _bands(column, [np.flatnonzero(stretches == stretch) for stretch in np.unique(stretches)])


def _usual_bands(column: Column) -> list[_Band]:
    """Levels, or bands of about equal weight. Of many levels, those with the most weight."""
    one_for_each_value = column.coded or (column.discrete and len(column.rows_by_value) <= _MOST_DISCRETE_BANDS)
    groups = group_rows(column, len(column.data) if one_for_each_value else _BANDS)
    bands = [band for band in _bands(column, groups.values()) if pd.isna(band.value) or not column.is_rare(band.value)]
    heaviest = np.argsort([-band.share for band in bands], kind="stable")[:_MOST_LEVELS]
    return [bands[place] for place in np.sort(heaviest)]


def _bands(column: Column, groups: Iterable[Ints]) -> list[_Band]:
    weights, bands = np.ones(len(column.data)) if column.row_weights is None else column.row_weights, []
    for rows in groups:
        values, share = column.data.iloc[rows], float(weights[rows].sum() / weights.sum())
        if share and (not column.ordered or pd.isna(values.iloc[0])):
            bands.append(_Band(values.iloc[0], values.iloc[0], values.iloc[0], share))
        elif share:
            points = numbers(values)  # the weighted median is taken as a value that the data hold
            median = values.iloc[int(np.argmax(points == lower_quantiles(points, 0.5, weights[rows])))]
            bands.append(_Band(values.min(), values.max(), median, share))
    return bands


# The prediction as two features vary together


@plan_comparison.register
def _plan_interaction(entry: records.CompareInteraction, context: Context, key: Key) -> Iterator[Deferred[Charted]]:
    if len(set(entry.features)) < 2:
        raise InputError("name two different features.", (*key, "features"))
    for model, instance in context.models_and_instances(entry, key):
        yield _plan_surface(context, model, instance, entry.features)


def _plan_surface(context: Context, name: str, instance: Instance, features: list[str]) -> Deferred[Charted]:
    study, model = context.study, context.study.models[name]
    along, across = sorted(features, key=lambda feature: _has_few_values(context, feature))
    as_curves = _has_few_values(context, across)
    along_grid = context.grids.through(along, instance.frame[along], None if as_curves else _SIDE_POINTS)
    across_grid = context.grids.through(across, instance.frame[across], _SIDE_POINTS)
    along_query = context.plausibility.ask(what_if(instance.full_row, {across: across_grid}), [along])
    across_query = context.plausibility.ask(what_if(instance.full_row, {along: along_grid}), [across])
    rows, cost = along_query.rows[study.features], Cost("grid", len(along_grid) * len(across_grid))
    call = partial(predict_grids, model, rows, {along: along_grid})
    task = context.tasks.add("interaction", f"{name}, {instance.name}, {along} by {across}", cost, call)

    def finish() -> records.InteractionResult:
        # Rows go across and columns along.
        raw = task.result()[along][:, :, model.outputs.index(instance.output)]
        scale = study.spec.output.scale
        values = grid_on_scale(raw, scale, model, rows, {along: along_grid})
        link_scale = interaction_scale(model, scale)
        link_share = None if link_scale == scale else _share_on_link(raw, link_scale, model.precision)
        along_flags, across_flags = along_query.flags(along, along_grid), across_query.flags(across, across_grid)
        plausible = [list(map(_both, *pair)) for pair in zip(along_flags, zip(*across_flags, strict=True), strict=True)]
        own_point = position_of(instance.frame[along].iloc[0], along_grid)
        own_row = position_of(instance.frame[across].iloc[0], across_grid)
        points = [json_value(value) for value in along_grid]
        grids = points, [json_value(value) for value in across_grid]
        cells: dict[str, Any] = {"predictions": values.T.tolist(), "plausible": list(zip(*plausible, strict=True))}
        surface = records.Surface(features=(along, across), grids=grids, own=(own_point, own_row), **cells)
        curve = partial(Curve, model=name, instance=instance.name, output=instance.output, feature=along, grid=points)
        curves = []
        for row, level in enumerate(across_grid if as_curves else ()):
            text, own = "missing" if pd.isna(level) else label(level), own_point if row == own_row else None
            curves.append(curve(label=text, predictions=values[row].tolist(), plausible=plausible[row], own=own))
        shares, place = _non_additivity(values, model.precision), _place(instance, name)
        result = records.InteractionResult(by=across, curves=curves, surface=surface, numbers=shares, **place)
        return result if link_share is None else result.revised(link_scale=link_scale, link_share=link_share)

    return finish


def _has_few_values(context: Context, feature: str) -> bool:
    most = _MOST_NUMBER_CURVES if context.grids.columns[feature].ordered else _MOST_LEVEL_CURVES
    return len(set(context.grids.values(feature))) <= most


def _both(first: bool | None, second: bool | None) -> bool | None:
    return False if False in (first, second) else first or second


def _share_on_link(surface: Floats, scale: LinkScale, precision: float) -> Any:
    """What is not additive there, without the rows and columns, the worst first, on which the link cannot be undone."""
    saturated = is_saturated(surface, scale, precision)
    while saturated.any():
        by_row, by_column = saturated.mean(axis=1), saturated.mean(axis=0)
        axis, worst = (0, by_row.argmax()) if by_row.max() >= by_column.max() else (1, by_column.argmax())
        surface, saturated = np.delete(surface, worst, axis), np.delete(saturated, worst, axis)
    if min(surface.shape) < 2:
        return None
    return _non_additivity(on_link(surface, scale), _LINK_DIGITS * precision)["non_additive_share"]


def _non_additivity(values: Floats, precision: float) -> records.Numbers:
    """From the residuals of a two-way layout: each value, less its row's and its column's mean, plus the grand mean."""
    residuals = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()
    largest = float(np.abs(residuals).max())
    if largest <= rounding_error(precision, float(np.abs(values).max())):
        return {"non_additive_share": 0.0, "largest_gap": 0.0}
    return {"non_additive_share": float(residuals.var() / values.var()), "largest_gap": largest}


# Conditional Shapley values, beside the marginal ones


@dataclass(frozen=True)
class ConditionalJob:
    """What both tasks start from."""

    model: Model
    output: str
    reference: pd.DataFrame
    shares: Floats
    players: Players
    kinds: Mapping[str, Kind]
    scale: Scale
    seed: int

    def mixer(self, rows: pd.DataFrame) -> Mixer:
        column = self.model.outputs.index(self.output)
        return Mixer(rows, self.players, self.model.predict, column, self.scale, self.model.name)

    def in_play(self, row: pd.DataFrame) -> Bools:
        """By player: whether any reference row differs from this one. It then tells which rows are alike."""
        return np.asarray(RowContrast.of(row, self.reference, self.players).differs.any(axis=0))


@plan_comparison.register
def _plan_conditional(entry: CompareConditional, context: Context, key: Key) -> Iterator[Deferred[ConditionalResult]]:
    if entry.features:
        reason = "conditional values share the prediction among all features"
        raise InputError(f"{reason}, so this comparison takes no list of them.", (*key, "features"))
    study, selected = context.study, context.explanations.default.selected
    assert selected is not None
    weights = selected.weights
    if weights is None or len(weights) == 1:
        weights = np.ones(len(selected.positions))
    drawn, drawn_weights = draw_by_weight(weights, _MOST_REFERENCE_ROWS, stream(study.spec.seed, "conditional rows"))
    selected = selected.at(drawn)
    frame = consolidate(selected.frame, study.features)
    shared = frame, drawn_weights.shares, study.players, study.kinds, study.spec.output.scale, study.spec.seed
    for name, instance in context.models_and_instances(entry, key):
        job = ConditionalJob(study.models[name], instance.output, *shared)
        matches = np.flatnonzero((selected.positions == instance.row) & (instance.path == selected.path))
        yield _plan_conditional_at(context, job, instance, int(matches[0]) if len(matches) else None, entry.budget)


def _plan_conditional_at(
    context: Context, job: ConditionalJob, instance: Instance, own_row: int | None, budget: int
) -> Deferred[ConditionalResult]:
    """`own_row` is the row of the reference that the instance was taken from, if any."""
    name, output, rows = job.model.name, job.output, len(job.reference)
    section = partial(ConditionalResult, models=[name], model=name, instance=instance.name, output=output, rows=rows)
    if round(effective_size(job.shares)) < LEAST_REFERENCE:
        return partial(section, obstacle="few rows" if rows < LEAST_REFERENCE else "uneven weights")
    if job.in_play(job.reference.iloc[:1]).sum() < 2:
        return partial(section, obstacle="one feature")
    in_play = job.in_play(instance.frame)
    effort = conditional.choose_tree_effort(int(in_play.sum()), budget)
    if effort is None:
        return partial(section, obstacle="budget")

    cost = Cost(f"{effort.trees:,} trees", effort.trees * _ROWS_A_LEAF, effort.trees * _SECONDS_A_TREE)
    call = partial(conditional_values, job, instance.frame, own_row, effort)
    valued = context.tasks.add("conditional", f"{name}, {instance.name}", cost, call)
    trees = COALITIONS * TREES
    model_rows = conditional.HELD_OUT * (trees * _ROWS_A_LEAF + COALITIONS * conditional.MARGINAL_ROWS)
    cost, call_to_score = Cost(f"{trees:,} trees", model_rows, trees * _SECONDS_A_TREE), partial(held_out_score, job)
    scored = context.tasks.add("conditional", f"{name}, held-out score", cost, call_to_score)
    constant, method = list(compress(job.players, ~in_play)), "exact" if effort.every_coalition else "permutation"
    section = partial(section, method=method, repeats=effort.repeats, constant=constant)
    names = "baseline", "prediction", "contributions"
    return lambda: section(score=scored.result()[0], **dict(zip(names, valued.result(), strict=True)))


def conditional_values(
    job: ConditionalJob, instance: pd.DataFrame, own_row: int | None, effort: TreeEffort
) -> tuple[float, float, list[Contribution]]:
    """The baseline, the prediction, and the players' shares in the gap between them."""
    contrast = RowContrast.of(instance, job.reference, job.players)  # the instance is its row 0
    # No name is in the seed, so that models are compared on the same trees.
    random = stream(job.seed, "conditional")
    finder = NeighbourFinder(job.mixer(contrast.rows), job.kinds, job.shares)
    game = conditional.ConditionalGame(finder, effort.repeats, random, None if own_row is None else own_row + 1)
    estimate = conditional.solve_conditional(game, effort.every_coalition, random)
    parts = contributions_of(job.players, estimate.values, estimate.half_width, estimate.error, estimate.repeat_error)
    return estimate.baseline, estimate.prediction, parts


def held_out_score(job: ConditionalJob) -> tuple[Estimate | None]:
    """How well the neighbours stand in for absent features, as `error_ratio` measures it."""
    finder = NeighbourFinder(job.mixer(job.reference), job.kinds, job.shares)
    ratio = conditional.error_ratio(finder, stream(job.seed, "conditional score"), job.model.precision)
    return (None if ratio is None else Estimate.of(ratio),)
