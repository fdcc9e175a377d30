"""The features' effects over the table and parts of it: mean profiles, importance and accumulated local effects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.overlays import SHOWN_FEATURES, as_curve
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import InputError, Key
from reportgen.core.numbers import listing
from reportgen.data.table import Special, column_like, consolidate, json_value
from reportgen.engine.tasks import Cost, Deferred, Task
from reportgen.methods import ale
from reportgen.methods.column import numbers, quantities, ranks
from reportgen.methods.profiles import DRAWN_ROWS, IceCurves, curves_on_scale, ice_curves, predict_all
from reportgen.methods.scale import on_scale
from reportgen.methods.shapley.effort import MODEL_ROW_SECONDS
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.methods.shapley.rows import RowImportance, importance_of
from reportgen.models.model import Model
from reportgen.planner.context import Addition, Context, plan_comparison
from reportgen.planner.instances import Instance
from reportgen.planner.segments import column_within, levels_or_ranges
from reportgen.schema import effects as records
from reportgen.schema.effects import AleResult, CompareAle, ComparePopulation, Omission, PopulationResult
from reportgen.schema.explanations import Curve
from reportgen.schema.overlays import CompareSubsets, LabelledAttribution, Subset, SubsetsResult, Swarm
from reportgen.schema.records import CORRELATED
from reportgen.schema.spec import Scale
from reportgen.stats import disclosure
from reportgen.stats.means import mean
from reportgen.stats.sampling import RowSample, draw_by_weight, stream

_MEAN_ROWS = 500  # over all groups
_LEAST_GROUP_ROWS = 100
_PLAUSIBLE_FOR = 0.1  # a mean curve is greyed where a smaller share of its rows could plausibly hold the value
_MOST_SUBSETS = 24
_HIGHLIGHTED = 5

_MOST_DEFAULT_FEATURES = 100  # past this, a section over the table costs more than the rest of the report
_SWARM_FEATURES = 12
_SWARM_ROWS = 500  # where the spec gives no `sample`
_EXPLAINED_ROWS = (100, 50_000)  # the least and the most
_OWN_DRAW_ROWS = 50
_CHEAP_SECONDS = 3.0  # nominal

_MOST_DEFAULT_BINS = 20
_ROWS_PER_BIN = 10
_DEPENDENCE_ROWS = (100, 500)  # the least and the most
_LEAST_ALE_ROWS = 30  # effective ones
_TRIAL_ROWS = 40
_TRAIT_LEVELS = 12


def _plan_mean_curves(
    context: Context, model: str, output: str, groups: dict[str, Ints], named: list[str] | None, others: list[str]
) -> Deferred[list[Curve]]:
    """A curve for each group of rows and each `named` feature, or else for those `others` that move it most."""
    study, called = context.study, context.study.models[model]
    grids = {feature: grid for feature in named or others if len(grid := context.grids.through(feature, ()))}
    if not grids:
        return list
    keep = len(grids) if named else min(SHOWN_FEATURES, len(grids))
    size = max(_MEAN_ROWS // len(groups), _LEAST_GROUP_ROWS)
    drawn = {name: context.draw_sample(size, "ice", rows) for name, rows in groups.items()}
    queries = {name: context.plausibility.ask(sample.frame, grids) for name, sample in drawn.items()}
    points = sum(len(grid) for grid in grids.values())
    model_rows = sum(len(sample.frame) for sample in drawn.values()) * points * keep // len(grids)
    if keep < len(grids):
        model_rows += DRAWN_ROWS * points  # to choose the features
    samples = [sample.with_columns(study.features) for sample in drawn.values()]
    call = partial(ice_curves, called, samples, grids, keep, output, study.spec.output.scale)
    task = context.tasks.add("ice", f"{model}, {listing(groups, 3)}", Cost("grid", model_rows), call)

    def mean_curve(feature: str, name: str, curves: IceCurves) -> Curve:
        allowed = queries[name].allowed(feature, grids[feature])
        verdict = True if queries[name].judged(feature) else None
        by_member = [allowed[rows].mean(axis=0) for rows in curves.member_rows]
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
            members_plausible=[[verdict if share >= 0.5 else False for share in shares] for shares in by_member],
            member_rows=min(map(len, curves.member_rows), default=1),
        )

    return lambda: [
        mean_curve(feature, name, curves)
        for feature, by_group in task.result().items()
        for name, curves in zip(groups, by_group, strict=True)
    ]


@plan_comparison.register
def _plan_subsets(entry: CompareSubsets, context: Context, key: Key) -> Iterator[Deferred[SubsetsResult]]:
    study, least = context.study, disclosure.LEAST_ROWS
    column = column_within(study, study.rows.data, entry.by)
    weights = np.ones(len(column.data)) if column.row_weights is None else column.row_weights
    groups = levels_or_ranges(study, column, entry.bins, bins_given="bins" in entry.model_fields_set)
    groups = {name: rows for name, rows in groups.items() if weights[rows].any()}
    if not 2 <= len(groups) <= _MOST_SUBSETS:
        advice = " Give bins to cut its codes into ranges." if column.coded and len(groups) > _MOST_SUBSETS else ""
        message = f"'{entry.by}' makes {len(groups)} subsets; the limit is 2 to {_MOST_SUBSETS}.{advice}"
        raise InputError(message, (*key, "by"))
    drawn = {name: rows for name, rows in groups.items() if len(rows) >= least}
    if not drawn:
        raise InputError(f"'{entry.by}' makes no subset of {least} rows or more.", (*key, "by"))
    output = context.output_for(entry, key)

    def finish(model: str, curves: Deferred[list[Curve]]) -> SubsetsResult:
        responses, subsets = context.table_predictions(model)[:, study.models[model].outputs.index(output)], []
        for name, rows in groups.items():
            known = rows[~np.isnan(responses[rows])]
            is_shown = len(known) >= least and weights[known].any()
            level = float(mean(responses[known], weights[known])) if is_shown else None
            subsets.append(Subset(label=name, rows=len(rows), mean=level))
        return SubsetsResult(models=[model], output=output, by=entry.by, curves=curves(), subsets=subsets)

    for model in context.models_named(entry.models):
        others = [name for name in study.profiled if name != entry.by]
        yield partial(finish, model, _plan_mean_curves(context, model, output, drawn, entry.features, others))


# Importance


@plan_comparison.register
def _plan_population(entry: ComparePopulation, context: Context, key: Key) -> Iterator[Deferred[PopulationResult]]:
    if len(context.study.rows.data.counted().positions) < disclosure.LEAST_ROWS:
        raise InputError("the data have too few rows for this, so its means would give them away.", key)
    instances = context.instances_named(entry.instances, key) if entry.instances else context.instances[:_HIGHLIGHTED]
    for model in context.models_named(entry.models):
        yield _plan_population_of(context, entry, model, instances, context.output_for(entry, key))


def default_population(context: Context) -> ComparePopulation | None:
    rows, players = len(context.study.rows.data.counted().positions), len(context.study.players)
    is_fit = rows >= disclosure.LEAST_ROWS and players <= _MOST_DEFAULT_FEATURES
    return ComparePopulation(compare="population") if is_fit else None


def _plan_population_of(
    context: Context, entry: ComparePopulation, model: str, instances: list[Instance], output: str
) -> Deferred[PopulationResult]:
    study, shown = context.study, entry.features or context.study.profiled
    mean_curves = _plan_mean_curves(context, model, output, {"mean": study.rows.data.positions}, entry.features, shown)
    highlighted = [context.profiles.plan(model, instance, shown, output) for instance in instances]
    explainer, affordable_rows = _cheap_explainer(context, model, entry.sample)
    sample, dots = context.draw_sample(entry.sample or affordable_rows, "population"), entry.sample or _SWARM_ROWS
    in_swarm = np.arange(min(dots, len(sample.frame)))  # the rows are in random order
    if sample.weights is not None:
        in_swarm, _ = draw_by_weight(sample.weights.shares, dots, stream(study.spec.seed, "beeswarm"))
    task = _add_importance_task(context, explainer, sample, in_swarm, output)

    def finish() -> PopulationResult:
        curves = mean_curves()
        drawn = {curve.feature for curve in curves}
        for deferred in highlighted:
            curves += [as_curve(profile.instance, profile) for profile in deferred() if profile.feature in drawn]
        importance, players = task.result(), list(study.players)
        leading = np.argsort([-part.value for part in importance.sizes], kind="stable")[:_SWARM_FEATURES]
        heading = "Mean absolute contribution"
        rows, values = sample.frame.iloc[in_swarm], np.array(importance.kept_values)
        is_exact = explainer.route.exact and not importance.has_errors and not context.probes[model].repeat_difference
        return PopulationResult(
            models=[model],
            output=output,
            curves=curves,
            splits=[LabelledAttribution(label=heading, baseline=None, prediction=None, contributions=importance.sizes)],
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
    explainer, affordable_rows = _cheap_explainer(context, model, None)
    sample = context.draw_sample(min(affordable_rows, _SWARM_ROWS), "population")
    task = _add_importance_task(context, explainer, sample, np.arange(0), output)
    importance = partial(records.Importance, rows=len(sample.frame))
    return lambda results: results.revised(importance=importance(sizes=task.result().sizes))


def _cheap_explainer(context: Context, model: str, wanted_rows: int | None) -> tuple[Explainer, int]:
    """Against the whole reference, else the instances' background, else own draws; and the rows that this affords."""
    study, explanations = context.study, context.explanations
    least_rows = min(wanted_rows or _EXPLAINED_ROWS[0], len(study.table.frame))
    settings, whole = replace(explanations.settings, method="auto"), explanations.default.table_reference
    weights = whole.background_weights
    pool = TableReference.of(whole.background, None if weights is None else weights.shares)
    own_draws = explanations.explainer(model, pool).for_own_draws(_OWN_DRAW_ROWS)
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
            return explainer, min(rows, _EXPLAINED_ROWS[1])
    return own_draws, least_rows


def _add_importance_task(
    context: Context, explainer: Explainer, sample: RowSample, in_swarm: Ints, output: str
) -> Task[RowImportance]:
    sample = replace(sample, frame=consolidate(sample.frame, context.study.features))
    rows, call = len(sample.frame), partial(measure_importance, explainer, sample, in_swarm, output)
    return context.explanations.add_task("population", f"{explainer.model.name}, {rows} rows", explainer, rows, call)


def measure_importance(explainer: Explainer, sample: RowSample, in_swarm: Ints, output: str) -> RowImportance:
    explained, players = explainer.explain_table(sample.frame, output), list(explainer.players)
    if explainer.route.kind == "own draws":
        is_drawn = explainer.background_rows < explainer.reference.size
        return importance_of(explained.values, None, players, sample, in_swarm, noisy=is_drawn)
    return importance_of(explained.values, explained.half_widths, players, sample, in_swarm, noisy=False)


def _swarm(context: Context, rows: pd.DataFrame, player: str, contributions: Floats) -> Swarm:
    """Each dot is the mean of a few similar rows, so that none shows one row alone."""
    members = context.study.players[player]
    column = context.grids.columns[members[0]]
    cells, percentiles = rows[column.name], np.full(len(rows), np.nan)
    if len(members) == 1 and column.kind != "categorical":
        percentiles = ranks(column.ascending, column.positions(cells)) if column.ordered else numbers(cells)
    # Rows without a rank lie far from the others, so that they get dots of their own.
    points = np.column_stack([contributions / (np.ptp(contributions) or 1), np.nan_to_num(percentiles, nan=-10)])
    sets = sorted(disclosure.similar_rows(points, len(points)), key=lambda rows: round(points[rows, 0].mean(), 9))
    return Swarm(
        feature=player,
        contributions=[contributions[rows].mean() for rows in sets],
        ranks=[None if np.isnan(percentiles[rows]).any() else percentiles[rows].mean() for rows in sets],
        dot_rows=min(map(len, sets)),
        rows=len(contributions),
    )


# Accumulated local effects


def default_ale(context: Context) -> CompareAle | None:
    """A row of small figures from a cheap sample, for the profiled features that the `correlated` caveat will name."""
    study = context.study
    if len(study.features) > _MOST_DEFAULT_FEATURES or len(context.plausibility.sample) < _LEAST_ALE_ROWS:
        return None
    player_of = {name: player for player, members in study.players.items() for name in members}
    strong = np.argwhere(context.plausibility.plan_associations().result_now() >= CORRELATED)
    pairs = [(study.features[first], study.features[second]) for first, second in strong]
    correlated = {first for first, second in pairs if player_of[first] != player_of[second]}
    features = [name for name in study.profiled if name in correlated]
    return CompareAle(compare="ale", features=features, top=3, sample=1_000) if features else None


@dataclass(frozen=True, eq=False)
class AleJob:
    model: Model
    output: str
    scale: Scale
    rows: pd.DataFrame  # in random order
    weights: Floats
    grids: Mapping[str, pd.Series]
    continuous: list[str]  # whose grids are the edges of bins
    ordered: list[str]  # of all the features
    special: Mapping[str, Special]
    top: int
    dependence_rows: int


LaidOut = tuple[pd.Series, Bools, ale.Steps]  # a grid, the rows that lie on it, and the steps for those rows


@plan_comparison.register
def _plan_ale(entry: CompareAle, context: Context, key: Key) -> Iterator[Deferred[AleResult]]:
    for model in context.models_named(entry.models):
        yield _plan_ale_of(context, entry, model, context.output_for(entry, key))


def _plan_ale_of(context: Context, entry: CompareAle, model: str, output: str) -> Deferred[AleResult]:
    study, sample = context.study, context.draw_sample(entry.sample, "ale")
    count, grids, omissions = len(sample.frame), {}, []
    for name in entry.features or study.profiled:
        grid = _ale_grid(context, name, entry.bins or min(_MOST_DEFAULT_BINS, max(count // _ROWS_PER_BIN, 1)))
        if len(study.features) == 1:
            omissions.append(Omission(feature=name, reason="only feature"))
        elif count < _LEAST_ALE_ROWS or len(grid) < 2:
            omissions.append(Omission(feature=name, reason="too few rows" if count < _LEAST_ALE_ROWS else "constant"))
        else:
            grids[name] = grid
    if not grids:
        return lambda: AleResult(models=[model], output=output, curves=[], omissions=omissions)

    job = AleJob(
        model=study.models[model],
        output=output,
        scale=study.spec.output.scale,
        rows=sample.frame[study.features],
        weights=np.ones(count) if sample.weights is None else sample.weights.shares,
        grids=grids,
        continuous=[name for name in grids if context.grids.is_continuous(name)],
        ordered=[name for name, column in context.grids.columns.items() if column.ordered and not column.coded],
        special=study.table.special,
        top=min(entry.top or len(entry.features or ()) or SHOWN_FEATURES, len(grids)),
        dependence_rows=int(np.clip(entry.sample // 10, *_DEPENDENCE_ROWS)),
    )
    # The cost takes the chosen features to be like the others.
    points = sum(len(grid) for grid in grids.values())
    for_all = sum(2 * count if name in job.continuous else 4 * count for name in grids)
    for_all += min(job.dependence_rows, count) * points
    trial = _TRIAL_ROWS * points if job.top < len(grids) else 0
    cost = Cost("local differences", trial + for_all * job.top // len(grids))
    task = context.tasks.add("ale", f"{model}, {count} rows", cost, partial(local_effects, job))

    def finish() -> AleResult:
        curves, too_thin = task.result()
        # A feature that nobody asked for needs no note, unless nothing else is shown.
        noted = omissions + too_thin if entry.features or not curves else []
        return AleResult(models=[model], output=output, curves=curves, omissions=noted)

    return finish


def _ale_grid(context: Context, name: str, bins: int) -> pd.Series:
    """Quantiles of the whole table, within the range of the feature's profiles; or the levels of those profiles."""
    column, profiled = context.grids.columns[name], context.grids.values(name)
    if not context.grids.is_continuous(name):
        if column.coded or not column.ordered:
            return context.grids.through(name, ())
        return column.without_codes(column.grid(profiled))
    ends = column.positions(column_like(column.data, profiled))
    if not len(column.ascending) or np.isnan(ends).all():
        return column.grid([])
    values = column.ascending if column.row_weights is None else column.positions(column.data)
    edges = ale.bin_edges(values, bins, column.row_weights)
    return column.grid(column.axis.values(np.clip(edges, np.nanmin(ends), np.nanmax(ends))))


def local_effects(job: AleJob) -> tuple[list[records.AleCurve], list[Omission]]:
    """The curves of the first `top` features with enough rows. Of more, those whose profiles vary most come first."""
    features, curves, omissions = list(job.grids), [], []
    if job.top < len(features):
        profiles = curves_on_scale(job.model, job.rows.iloc[:_TRIAL_ROWS], job.grids, job.output, job.scale)
        features.sort(key=lambda name: -float(mean(profiles[name].std(axis=1), job.weights[:_TRIAL_ROWS])))
    for feature in features:
        if layout := _bins(job, feature) if feature in job.continuous else _levels(job, feature):
            curves.append(_curve(job, feature, *layout))
        else:
            omissions.append(Omission(feature=feature, reason="too few rows"))
        if len(curves) == job.top:
            break
    return curves, omissions


def _bins(job: AleJob, feature: str) -> LaidOut | None:
    grid, values = job.grids[feature], quantities(job.rows[feature], job.special.get(feature, ()))
    edges = numbers(grid)
    covered = (values >= edges[0]) & (values <= edges[-1])
    values, weights = values[covered], job.weights[covered]
    if not ale.has_enough_rows(weights, _LEAST_ALE_ROWS):
        return None
    kept = ale.well_filled_edges(edges, values, weights)
    return grid.iloc[kept], covered, ale.steps_across_bins(edges[kept], values, weights)


def _levels(job: AleJob, feature: str) -> LaidOut | None:
    grid, cells = job.grids[feature], job.rows[feature]
    levels = _positions(cells, grid)
    grid = grid.iloc[[level for level in range(len(grid)) if ale.has_enough_rows(job.weights[levels == level])]]
    levels = _positions(cells, grid)
    covered = levels >= 0
    levels, weights = levels[covered], job.weights[covered]
    if len(grid) < 2 or not ale.has_enough_rows(weights, _LEAST_ALE_ROWS):
        return None
    if feature not in job.ordered and len(grid) > 2:
        traits = _traits(job.rows[covered].drop(columns=feature), job.ordered, weights)
        order = ale.similarity_order(traits, levels, weights)
        grid, levels = grid.iloc[order], np.argsort(order)[levels]
    return grid, covered, ale.steps_between_levels(len(grid), levels, weights)


def _positions(cells: pd.Series, grid: pd.Series) -> Ints:
    """Each cell's place in the grid, which may hold a missing value; −1 for none."""
    places = {json_value(level): place for place, level in enumerate(grid)}
    return np.array([places.get(json_value(cell), -1) for cell in cells], dtype=np.int64)


def _traits(rows: pd.DataFrame, ordered: list[str], weights: Floats) -> Floats:
    """Rows × numbers from 0 to 1: the percentile of each ordered feature, and a flag for each common level."""
    shares = weights / weights.sum()
    traits: list[Floats] = []
    for name, cells in rows.items():
        if name in ordered:
            _, codes = np.unique(numbers(cells), return_inverse=True)  # missing values come last
            at_value = np.bincount(codes, shares)
            traits.append((at_value.cumsum() - at_value / 2)[codes])
        else:
            codes, _ = pd.factorize(cells, use_na_sentinel=False)
            commonest = np.argsort(-np.bincount(codes, shares), kind="stable")[:_TRAIT_LEVELS]
            # Halved, so that a category of two levels varies about as much as a percentile.
            traits += [(codes == level) / 2 for level in commonest]
    return np.column_stack(traits)


def _curve(job: AleJob, feature: str, grid: pd.Series, covered: Bools, steps: ale.Steps) -> records.AleCurve:
    """Moves each row to both ends of its steps, and accumulates the mean differences (Apley and Zhu, 2020)."""
    rows, weights, grid = job.rows[covered], job.weights[covered], grid.reset_index(drop=True)
    row_positions, step_positions = np.nonzero(steps.measured_by)
    moved = rows.iloc[np.tile(row_positions, 2)].reset_index(drop=True)
    moved[feature] = grid.iloc[np.concatenate([step_positions, step_positions + 1])].reset_index(drop=True)
    responses = predict_all(job.model, moved)[:, job.model.outputs.index(job.output)]
    scaled = on_scale(responses, job.scale, model_name=job.model.name, row_at=lambda row: moved.iloc[[row]])
    lower, upper = scaled.reshape(2, -1)
    differences = np.zeros(steps.measured_by.shape)
    differences[row_positions, step_positions] = upper - lower

    count = job.dependence_rows
    profiles = curves_on_scale(job.model, rows.iloc[:count], {feature: grid}, job.output, job.scale)[feature]
    return records.AleCurve(
        **dict(ale.accumulated_effects(differences, steps, weights)),
        feature=feature,
        grid=[json_value(value) for value in grid],
        ordered=feature in job.ordered,
        shares=steps.shares.tolist(),
        rows=len(rows),
        dependence_rows=len(profiles),
        left_out=job.weights[~covered].sum() / job.weights.sum(),
        dependence=ale.centred_dependence(profiles, steps.shares, weights[:count]),
    )
