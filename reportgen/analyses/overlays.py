"""Comparisons at one instance: of models, classes, features, instances and references, and a local surrogate."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import AbsentError, InputError, Key
from reportgen.data.table import column_like, json_value
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods import surrogate
from reportgen.methods.column import Column, group_rows, numbers
from reportgen.methods.profiles import predict_grids
from reportgen.methods.scale import on_scale
from reportgen.planner.context import Context, plan_comparison
from reportgen.planner.instances import Instance
from reportgen.schema.explanations import Contribution, Curve, Explanation, Line, Profile
from reportgen.schema.overlays import (
    Charted,
    ClassesResult,
    CompareClasses,
    CompareFeatures,
    CompareInstances,
    CompareModels,
    CompareReferences,
    CompareSurrogate,
    FeaturesResult,
    InstancesResult,
    LabelledAttribution,
    ModelsResult,
    ReferencesResult,
    Relativity,
    SurrogateResult,
)
from reportgen.stats.means import lower_quantiles

SHOWN_FEATURES = 4  # where a comparison names none

_BANDS = 6
_MOST_DISCRETE_BANDS = 12
_MOST_LEVELS = 25
_MOST_SEARCHED_VALUES = 2_000
_ROUNDING = 1e-9
_MOST_DEFAULT_PANELS = 12


def as_curve(label: str, profile: Profile) -> Curve:
    return Curve(label=label, **{name: getattr(profile, name) for name in Line.model_fields})


def _as_column(label: str, explanation: Explanation) -> LabelledAttribution:
    return LabelledAttribution(
        label=label,
        baseline=explanation.baseline,
        prediction=explanation.prediction,
        contributions=explanation.contributions,
    )


def _overlay(
    result: type[Charted],
    profiles: Mapping[str, Callable[[], list[Profile]]],
    explanations: Mapping[str, Deferred[Explanation]],
    *,
    keep_all: bool,
    **fields: Any,
) -> Charted:
    """A curve and a column for each label. Unless `keep_all`, only the features that move the prediction most."""
    by_feature = list(zip(*(deferred() for deferred in profiles.values()), strict=True))
    if not keep_all:
        by_feature.sort(key=lambda lines: -sum(line.sensitivity for line in lines))
        by_feature = by_feature[:SHOWN_FEATURES]
    curves = [as_curve(label, line) for lines in by_feature for label, line in zip(profiles, lines, strict=True)]
    columns = [_as_column(label, deferred()) for label, deferred in explanations.items()]
    return result(curves=curves, splits=columns, **fields)


@plan_comparison.register
def _plan_models(entry: CompareModels, context: Context, key: Key) -> Iterator[Deferred[Charted]]:
    models = list(dict.fromkeys(entry.models or context.study.explained))
    context.study.require_explained(models, "this comparison")
    if len(models) < 2:
        raise InputError("comparing models needs two or more of them that can be explained.")
    shown = entry.features or context.study.profiled
    for instance in context.instances_named(entry.instances, key):
        overlaid = partial(
            _overlay,
            ModelsResult,
            {model: context.profiles.plan(model, instance, shown) for model in models},
            {model: context.explanations.plan(model, instance) for model in models},
            keep_all=bool(entry.features),
            models=models,
            instance=instance.name,
            output=instance.output,
        )
        if context.study.spec.output.scale == "log":
            yield partial(_with_relativities, overlaid, _plan_relativities(context, models, instance, shown))
        else:
            yield overlaid


def default_models(context: Context) -> CompareModels | None:
    if not context.instances or len(context.study.explained) < 2:
        return None
    return CompareModels(compare="models", instances=[context.instances[0].name])


def _with_relativities(overlaid: Deferred[Charted], relativities: Callable[[], list[Relativity]]) -> Charted:
    return overlaid().revised(relativities=relativities())


@dataclass(frozen=True)
class _Band:
    low: Any
    high: Any
    value: Any  # at which the models are asked
    share: float


def _plan_relativities(
    context: Context, models: list[str], instance: Instance, features: list[str]
) -> Callable[[], list[Relativity]]:
    """For each band of each feature: every model's prediction there, over that in the band with the most weight."""
    study, columns = context.study, context.grids.columns
    usual_bands = {feature: _bands(columns[feature]) for feature in features}
    usual_bands = {feature: own for feature, own in usual_bands.items() if len(own) > 1}
    if not usual_bands:
        return list
    grids = {feature: _values_to_ask(columns[feature], own) for feature, own in usual_bands.items()}
    query = context.profiles.query(instance, usual_bands)
    tasks = {
        name: context.tasks.add(
            "relativities",
            f"{name}, {instance.name}",
            Cost("grid", sum(len(grid) for grid in grids.values())),
            partial(predict_grids, study.models[name], instance.frame, grids),
            models=[study.models[name]],
        )
        for name in models
    }

    def table(feature: str) -> list[Relativity]:
        grid, logs = grids[feature], {}
        for name, task in tasks.items():
            raw = task.result()[feature][0, :, study.models[name].outputs.index(instance.output)]
            logs[name] = on_scale(raw, "log", model_name=name)
        bands = _model_bands(columns[feature], grid, logs[models[0]]) or usual_bands[feature]
        values = column_like(columns[feature].data, [band.value for band in bands])
        points = pd.Index(grid).get_indexer(pd.Index(values))
        base = int(np.argmax([band.share for band in bands]))
        relativities = {name: np.exp(curve[points] - curve[points[base]]) for name, curve in logs.items()}
        (flags,) = query.flags(feature, values)
        return [
            Relativity(
                feature=feature,
                low=json_value(band.low),
                high=json_value(band.high),
                value=json_value(band.value),
                share=band.share,
                base=position == base,
                plausible=flags[position],
                relativities={name: ratios[position] for name, ratios in relativities.items()},
            )
            for position, band in enumerate(bands)
        ]

    return lambda: [row for feature in usual_bands for row in table(feature)]


def _may_step(column: Column) -> bool:
    """Whether its values are too many to list, and few enough to ask the models about each."""
    return column.ordered and _MOST_DISCRETE_BANDS < column.data.nunique() <= _MOST_SEARCHED_VALUES


def _values_to_ask(column: Column, bands: list[_Band]) -> pd.Series:
    if _may_step(column):
        return column.data.drop_duplicates().sort_values(na_position="last").reset_index(drop=True)
    return column_like(column.data, [band.value for band in bands])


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
    weights = np.ones(len(points)) if column.row_weights is None else column.row_weights
    groups = (np.flatnonzero(stretches == stretch) for stretch in np.unique(stretches))
    return [_band(column, rows, weights) for rows in groups if weights[rows].any()]


def _bands(column: Column) -> list[_Band]:
    """Levels, or bands of about equal weight. Of many levels, those with the most weight."""
    weights = np.ones(len(column.data)) if column.row_weights is None else column.row_weights
    one_for_each_value = column.coded or (column.discrete and len(column.rows_by_value) <= _MOST_DISCRETE_BANDS)
    groups = group_rows(column, len(column.data) if one_for_each_value else _BANDS).values()
    kept = [rows for rows in groups if weights[rows].any() and not _is_rare(column, rows)]
    heaviest = np.sort(np.argsort([-weights[rows].sum() for rows in kept], kind="stable")[:_MOST_LEVELS])
    return [_band(column, kept[position], weights) for position in heaviest]


def _is_rare(column: Column, rows: Ints) -> bool:
    value = column.data.iloc[rows[0]]
    return not pd.isna(value) and column.is_rare(value)


def _band(column: Column, rows: Ints, weights: Floats) -> _Band:
    values, share = column.data.iloc[rows], float(weights[rows].sum() / weights.sum())
    if not column.ordered or pd.isna(values.iloc[0]):
        return _Band(values.iloc[0], values.iloc[0], values.iloc[0], share)
    # The weighted median, as a value that the data hold.
    points = numbers(values)
    median = values.iloc[int(np.argmax(points == lower_quantiles(points, 0.5, weights[rows])))]
    return _Band(values.min(), values.max(), median, share)


@plan_comparison.register
def _plan_classes(entry: CompareClasses, context: Context, key: Key) -> Iterator[Deferred[Charted]]:
    study = context.study
    if not study.audited.classifier:
        raise InputError("comparing classes needs a classifier.")
    shown = entry.features or study.profiled
    for model, instance in context.models_and_instances(entry, key):
        several = len(study.models[model].outputs) > 2
        outputs = study.models[model].outputs if several else [instance.output]
        yield partial(
            _overlay,
            ClassesResult,
            {output: context.profiles.plan(model, instance, shown, output) for output in outputs},
            {output: context.explanations.plan(model, instance, output=output) for output in outputs},
            keep_all=bool(entry.features),
            models=[model],
            instance=instance.name,
            output=None if several else instance.output,
        )


def default_classes(context: Context) -> CompareClasses | None:
    if not context.instances or len(context.study.audited.outputs) <= 2:
        return None
    return CompareClasses(compare="classes", instances=[context.instances[0].name])


@plan_comparison.register
def _plan_features(entry: CompareFeatures, context: Context, key: Key) -> Iterator[Deferred[FeaturesResult]]:
    shown = entry.features or context.study.profiled
    if not shown:
        raise InputError("no features are profiled; name some here or in profiles.features.")
    for model, instance in context.models_and_instances(entry, key):
        yield partial(_ranked, context.profiles.plan(model, instance, shown))


def default_features(context: Context) -> CompareFeatures | None:
    if not context.instances or not 1 < len(context.study.profiled) <= _MOST_DEFAULT_PANELS:
        return None
    return CompareFeatures(compare="features", instances=[context.instances[0].name])


def _ranked(deferred: Callable[[], list[Profile]]) -> FeaturesResult:
    profiles = sorted(deferred(), key=lambda profile: -profile.sensitivity)
    first = profiles[0]
    return FeaturesResult(
        models=[first.model],
        instance=first.instance,
        output=first.output,
        curves=[as_curve(first.model, profile) for profile in profiles],
        numbers={"sensitivity": {profile.feature: profile.sensitivity for profile in profiles}},
    )


@plan_comparison.register
def _plan_instances(entry: CompareInstances, context: Context, key: Key) -> Iterator[Deferred[Charted]]:
    instances = context.instances_named(entry.instances, key)
    first, *others = instances
    if not others:
        kind = AbsentError if context.study.absences.of_instances else InputError
        raise kind("comparing instances needs two or more of them that can be explained.")
    shown = entry.features or context.study.profiled
    explanations = context.explanations
    for model in context.models_named(entry.models):
        yield partial(
            _overlay,
            InstancesResult,
            {instance.name: context.profiles.plan(model, instance, shown, first.output) for instance in instances},
            {other.name: explanations.plan(model, first, explanations.background_of(other)) for other in others},
            keep_all=bool(entry.features),
            models=[model],
            instance=first.name,
            output=first.output,
        )


@plan_comparison.register
def _plan_references(entry: CompareReferences, context: Context, key: Key) -> Iterator[Deferred[Charted]]:
    explanations = context.explanations
    backgrounds = [explanations.default]
    for name, selector in entry.references.items():
        backgrounds.append(explanations.background(name, selector, (*key, "references", name)))
    for model, instance in context.models_and_instances(entry, key):
        yield partial(
            _overlay,
            ReferencesResult,
            {},
            {background.name: explanations.plan(model, instance, background) for background in backgrounds},
            keep_all=True,
            models=[model],
            instance=instance.name,
            output=instance.output,
        )


@plan_comparison.register
def _plan_surrogate(entry: CompareSurrogate, context: Context, key: Key) -> Iterator[Deferred[SurrogateResult]]:
    for model, instance in context.models_and_instances(entry, key):
        yield _plan_local_fit(context, model, instance, entry.size)


def _plan_local_fit(context: Context, model: str, instance: Instance, size: int) -> Deferred[SurrogateResult]:
    study, background = context.study, context.explanations.default
    call = partial(
        surrogate.fit,
        study.models[model],
        instance.frame,
        background.frame,
        study.kinds,
        size,
        instance.output,
        study.spec.output.scale,
        study.spec.seed,
        None if background.weights is None else background.weights.shares,
        study.table.special,
    )
    cost = Cost("weighted least squares", surrogate.NEIGHBOURS)
    task = context.tasks.add("surrogate", f"{model}, {instance.name}", cost, call, models=[study.models[model]])
    explained = context.explanations.plan(model, instance)

    def finish() -> SurrogateResult:
        local, shapley = task.result(), explained()
        effects = []
        for player, members in study.players.items():
            terms = [term.effect for term in local.terms if term.feature in members]
            if terms:
                effect = np.sum(terms)
                effects.append(Contribution(feature=player, value=effect, low=effect, high=effect))
        leading = {part.feature for part in shapley.ranked()[: len(effects)]}
        shared = [part for part in effects if part.feature in leading]
        own = LabelledAttribution(label="Surrogate", baseline=None, prediction=local.prediction, contributions=effects)
        return SurrogateResult(
            models=[model],
            instance=instance.name,
            output=instance.output,
            splits=[_as_column("Shapley value", shapley), own],
            numbers={
                "fidelity": local.fidelity,
                "agreement": len(shared) / len(effects) if effects else None,
                "slopes": {term.feature: term.slope for term in local.terms},
            },
        )

    return finish
