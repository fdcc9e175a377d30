"""Mean profiles and importance over the table, and over parts of it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.overlays import SHOWN_FEATURES, as_curve
from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import InputError, Key
from reportgen.core.numbers import listing
from reportgen.core.seeds import stream
from reportgen.data.table import consolidate, json_value
from reportgen.engine.tasks import Cost, Deferred, Task
from reportgen.methods.column import numbers, ranks
from reportgen.methods.profiles import DRAWN_ROWS, IceCurves, ice_curves
from reportgen.methods.shapley.effort import MODEL_ROW_SECONDS
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.methods.shapley.rows import RowImportance, importance_of
from reportgen.planner.context import Addition, Context, plan_comparison
from reportgen.planner.instances import Instance
from reportgen.planner.segments import column_within, levels_or_ranges
from reportgen.schema.effects import ComparePopulation, Importance, PopulationResult
from reportgen.schema.explanations import Curve
from reportgen.schema.overlays import CompareSubsets, LabelledAttribution, Subset, SubsetsResult, Swarm
from reportgen.stats.disclosure import LEAST_ROWS, similar_rows
from reportgen.stats.means import mean
from reportgen.stats.sampling import RowSample, draw_by_weight

_MEAN_ROWS = 500  # over all groups
_LEAST_GROUP_ROWS = 100
# A mean curve is greyed where fewer than this share of its rows could plausibly hold the value.
_PLAUSIBLE_FOR = 0.1

_MOST_SUBSETS = 24
_HIGHLIGHTED = 5
_MOST_DEFAULT_PLAYERS = 100  # past this, explaining a whole sample costs more than the rest of the report

_SWARM_FEATURES = 12
_SWARM_ROWS = 500  # where the spec gives no `sample`
_LEAST_ROWS = 100
_MOST_ROWS = 50_000
_OWN_DRAW_ROWS = 50
_CHEAP_SECONDS = 3.0  # nominal


def _plan_mean_curves(
    context: Context, model: str, output: str, groups: dict[str, Ints], features: list[str], *, keep_all: bool
) -> Callable[[], list[Curve]]:
    """A curve for each feature and group of rows. Unless `keep_all`, only the features that move it most."""
    grids = {feature: grid for feature in features if len(grid := context.grids.through(feature, ()))}
    features = list(grids)
    if not features:
        return list
    study = context.study
    keep = len(features) if keep_all else min(SHOWN_FEATURES, len(features))
    size = max(_MEAN_ROWS // len(groups), _LEAST_GROUP_ROWS)
    drawn = {name: context.draw_sample(size, "ice", rows) for name, rows in groups.items()}
    queries = {name: context.plausibility.ask(sample.frame, features) for name, sample in drawn.items()}

    points = sum(len(grid) for grid in grids.values())
    model_rows = sum(len(sample.frame) for sample in drawn.values()) * points * keep // len(features)
    if keep < len(features):
        model_rows += DRAWN_ROWS * points  # to choose the features
    samples = [sample.with_columns(study.features) for sample in drawn.values()]
    about, called = f"{model}, {listing(groups, 3)}", study.models[model]
    call = partial(ice_curves, called, samples, grids, keep, output, study.spec.output.scale)
    task = context.tasks.add("ice", about, Cost("grid", model_rows), call, models=[called])

    def mean_curve(feature: str, name: str, curves: IceCurves) -> Curve:
        allowed = queries[name].allowed(feature, grids[feature])
        verdict = True if queries[name].judged(feature) else None
        return Curve(
            label=name,
            model=model,
            instance=None,
            output=output,
            feature=feature,
            grid=[json_value(value) for value in grids[feature]],
            predictions=curves.mean,
            plausible=[verdict if share >= _PLAUSIBLE_FOR else False for share in allowed.mean(axis=0)],
            own=None,
            low=np.subtract(curves.mean, curves.half_width).tolist() if curves.half_width else None,
            high=np.add(curves.mean, curves.half_width).tolist() if curves.half_width else None,
            rows=len(groups[name]),
            members=curves.members,
            members_plausible=[
                [verdict if share >= 0.5 else False for share in allowed[rows].mean(axis=0)]
                for rows in curves.member_rows
            ],
            member_rows=min(map(len, curves.member_rows), default=1),
        )

    return lambda: [
        mean_curve(feature, name, curves)
        for feature, by_group in task.result().items()
        for name, curves in zip(groups, by_group, strict=True)
    ]


@plan_comparison.register
def _plan_subsets(entry: CompareSubsets, context: Context, key: Key) -> Iterator[Deferred[SubsetsResult]]:
    column = column_within(context.study, context.study.rows.data, entry.by)
    groups = levels_or_ranges(context.study, column, entry.bins, bins_given="bins" in entry.model_fields_set)
    weights = context.study.table.weights
    if weights is not None:
        groups = {name: rows for name, rows in groups.items() if weights[rows].any()}
    if not 2 <= len(groups) <= _MOST_SUBSETS:
        advice = " Give bins to cut its codes into ranges." if column.coded and len(groups) > _MOST_SUBSETS else ""
        message = f"'{entry.by}' makes {len(groups)} subsets; the limit is 2 to {_MOST_SUBSETS}.{advice}"
        raise InputError(message, (*key, "by"))
    drawn = {name: rows for name, rows in groups.items() if len(rows) >= LEAST_ROWS}
    if not drawn:
        raise InputError(f"'{entry.by}' makes no subset of {LEAST_ROWS} rows or more.", (*key, "by"))
    output = context.output_for(entry, key)
    shown = entry.features or [name for name in context.study.profiled if name != entry.by]

    def finish(model: str, curves: Callable[[], list[Curve]], predictions: Floats) -> SubsetsResult:
        responses = predictions[:, context.study.models[model].outputs.index(output)]
        subsets = [_describe(name, rows, responses, weights) for name, rows in groups.items()]
        return SubsetsResult(models=[model], output=output, by=entry.by, curves=curves(), subsets=subsets)

    for model in context.models_named(entry.models):
        curves = _plan_mean_curves(context, model, output, drawn, shown, keep_all=bool(entry.features))
        yield partial(finish, model, curves, context.table_predictions(model))


def _describe(name: str, rows: Ints, responses: Floats, weights: Floats | None) -> Subset:
    known = rows[~np.isnan(responses[rows])]
    own_weights = None if weights is None else weights[known]
    if len(known) < LEAST_ROWS or (own_weights is not None and not own_weights.any()):
        return Subset(label=name, rows=len(rows), mean=None)
    return Subset(label=name, rows=len(rows), mean=float(mean(responses[known], own_weights)))


@plan_comparison.register
def _plan_population(entry: ComparePopulation, context: Context, key: Key) -> Iterator[Deferred[PopulationResult]]:
    if not _has_rows_enough(context):
        raise InputError("the data have too few rows for this, so its means would give them away.", key)
    instances = context.instances_named(entry.instances, key) if context.instances or entry.instances else []
    if not entry.instances:
        instances = instances[:_HIGHLIGHTED]
    for model in context.models_named(entry.models):
        yield _plan_section(context, entry, model, instances, context.output_for(entry, key))


def default_population(context: Context) -> ComparePopulation | None:
    if len(context.study.players) > _MOST_DEFAULT_PLAYERS or not _has_rows_enough(context):
        return None
    return ComparePopulation(compare="population")


def _has_rows_enough(context: Context) -> bool:
    table = context.study.table
    return bool((len(table.frame) if table.weights is None else (table.weights > 0).sum()) >= LEAST_ROWS)


def _plan_section(
    context: Context, entry: ComparePopulation, model: str, instances: list[Instance], output: str
) -> Deferred[PopulationResult]:
    study = context.study
    shown = entry.features or study.profiled
    everyone = np.arange(len(study.table.frame))
    mean_curves = _plan_mean_curves(context, model, output, {"mean": everyone}, shown, keep_all=bool(entry.features))
    highlighted = [context.profiles.plan(model, instance, shown, output) for instance in instances]

    explainer, affordable_rows = _cheap_explainer(context, model, min(entry.sample or _LEAST_ROWS, len(everyone)))
    sample = context.draw_sample(entry.sample or affordable_rows, "population")
    in_swarm = _swarm_positions(sample, entry.sample or _SWARM_ROWS, study.spec.seed)
    task = _add_importance_task(context, explainer, sample, in_swarm, output)

    def finish() -> PopulationResult:
        curves = mean_curves()
        drawn = {curve.feature for curve in curves}
        for deferred in highlighted:
            curves += [as_curve(profile.instance, profile) for profile in deferred() if profile.feature in drawn]
        importance, players = task.result(), list(study.players)
        leading = np.argsort([-part.value for part in importance.sizes], kind="stable")[:_SWARM_FEATURES]
        column = LabelledAttribution(
            label="Mean absolute contribution", baseline=None, prediction=None, contributions=importance.sizes
        )
        rows, values = sample.frame.iloc[in_swarm], np.array(importance.kept_values)
        is_exact = explainer.route.exact and not importance.has_errors and not context.probes[model].repeat_difference
        return PopulationResult(
            models=[model],
            output=output,
            curves=curves,
            splits=[column],
            swarms=[_swarm(context, rows, players[player], values[:, player]) for player in leading],
            numbers={"sample": len(sample.frame), "background": explainer.background_rows},
            every_row=sample.is_whole,
            contributions="own draws" if explainer.route.kind == "own draws" else "exact" if is_exact else "estimated",
        )

    return finish


def plan_importance(context: Context) -> Addition | None:
    """What drives the audited model, from a few rows, where the spec's own comparisons do not say."""
    study, own = context.study, context.study.spec.comparisons
    model, output = study.audited.name, study.output
    if own is None or (not own and context.instances) or model not in study.explained or output is None:
        return None
    has_it = any(isinstance(entry, ComparePopulation) and model in (entry.models or [model]) for entry in own)
    if has_it or default_population(context) is None:
        return None
    explainer, affordable_rows = _cheap_explainer(context, model, min(_LEAST_ROWS, len(study.table.frame)))
    sample = context.draw_sample(min(affordable_rows, _SWARM_ROWS), "population")
    task = _add_importance_task(context, explainer, sample, np.arange(0), output)
    return lambda results: results.revised(importance=Importance(rows=len(sample.frame), sizes=task.result().sizes))


def _cheap_explainer(context: Context, model: str, least_rows: int) -> tuple[Explainer, int]:
    """Against the whole reference, else the instances' background, else own draws; and the rows that this affords."""
    study, explanations = context.study, context.explanations
    settings, whole = replace(explanations.settings, method="auto"), explanations.table_reference()
    weights = whole.background_weights
    pool = TableReference.of(whole.background, None if weights is None else weights.shares)
    own_draws = Explainer.for_own_draws(explanations.subjects[model], pool, study.players, settings, _OWN_DRAW_ROWS)
    seconds = max(_CHEAP_SECONDS, least_rows * own_draws.settings.budget * MODEL_ROW_SECONDS)
    for reference in [whole, replace(whole, may_use_whole=False)] if whole.is_sampled else [whole]:
        try:
            explainer = explanations.for_table(model, study.table.frame, reference, settings)
        except InputError:  # the budget does not cover the background, so this is not cheap
            continue
        # The instances' explanations have paid for the summary of the reference.
        is_prepared = explainer.sums and context.instances and explanations.settings.method == "auto"
        rows = int((seconds - (0 if is_prepared else explainer.setup_seconds)) / explainer.seconds_a_row)
        if rows >= least_rows:
            return explainer, min(rows, _MOST_ROWS)
    return own_draws, least_rows


def _swarm_positions(sample: RowSample, size: int, seed: int) -> Ints:
    if sample.weights is None:
        return np.arange(min(size, len(sample.frame)))  # the rows are in random order
    positions, _ = draw_by_weight(sample.weights.shares, size, stream(seed, "beeswarm"))
    return positions


def _add_importance_task(
    context: Context, explainer: Explainer, sample: RowSample, in_swarm: Ints, output: str
) -> Task[RowImportance]:
    sample = replace(sample, frame=consolidate(sample.frame, context.study.features))
    rows, call = len(sample.frame), partial(measure_importance, explainer, sample, in_swarm, output)
    return context.add_explaining("population", f"{explainer.model.name}, {rows} rows", explainer, rows, call)


def measure_importance(explainer: Explainer, sample: RowSample, in_swarm: Ints, output: str) -> RowImportance:
    explained, players = explainer.explain_table(sample.frame, output), list(explainer.players)
    if explainer.route.kind == "own draws":
        is_drawn = explainer.background_rows < explainer.reference.size
        return importance_of(explained.values, players, sample, in_swarm, has_independent_noise=is_drawn)
    return importance_of(explained.values, players, sample, in_swarm, half_widths=explained.half_widths)


def _swarm(context: Context, rows: pd.DataFrame, player: str, contributions: Floats) -> Swarm:
    """Each dot is the mean of a few similar rows, so that none shows one row alone."""
    members = context.study.players[player]
    column = context.grids.columns[members[0]]
    if len(members) > 1 or column.kind == "categorical":
        percentiles = np.full(len(rows), np.nan)
    elif column.kind == "boolean":
        percentiles = numbers(rows[column.name])
    else:
        percentiles = ranks(column.ascending, column.positions(rows[column.name]))
    # Rows without a rank lie far from the others, so that they get dots of their own.
    points = np.column_stack([contributions / (np.ptp(contributions) or 1), np.nan_to_num(percentiles, nan=-10)])
    sets = sorted(similar_rows(points, len(points)), key=lambda rows: round(points[rows, 0].mean(), 9))
    mean_ranks = [percentiles[rows].mean() for rows in sets]
    return Swarm(
        feature=player,
        contributions=[contributions[rows].mean() for rows in sets],
        ranks=[None if np.isnan(rank) else rank for rank in mean_ranks],
        dot_rows=min(map(len, sets)),
        rows=len(contributions),
    )
