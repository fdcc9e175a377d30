"""Plans the mean curves, and the Shapley values of every row or of a sample."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from reportgen.analyses.charted import as_curve
from reportgen.analyses.mean_curves import plan_mean_curves
from reportgen.analyses.population.analysis import ComparePopulation, PopulationResult
from reportgen.arrays import Floats, Ints
from reportgen.data.table import consolidate
from reportgen.errors import InputError
from reportgen.methods.column import numbers, ranks
from reportgen.methods.shapley.effort import MODEL_ROW_SECONDS
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.methods.shapley.rows import RowImportance, importance_of
from reportgen.planner.context import Context
from reportgen.planner.explanations import cost_of
from reportgen.planner.instances import Instance
from reportgen.planner.task import Deferred
from reportgen.results.charts import LabelledAttribution, Swarm
from reportgen.seeds import stream
from reportgen.stats.disclosure import similar_rows
from reportgen.stats.sampling import RowSample, draw_by_weight

_SWARM_FEATURES = 12
_SWARM_ROWS = 500  # where the spec gives no `sample`
_LEAST_ROWS = 100
_MOST_ROWS = 50_000
_OWN_DRAW_ROWS = 50
_CHEAP_SECONDS = 3.0  # nominal


def plan_population(
    context: Context, entry: ComparePopulation, model: str, instances: list[Instance], output: str
) -> Deferred[PopulationResult]:
    study = context.study
    shown = entry.features or study.profiled
    everyone = np.arange(len(study.table.frame))
    mean_curves = plan_mean_curves(context, model, output, {"mean": everyone}, shown, keep_all=bool(entry.features))
    highlighted = [context.profiles.plan(model, instance, shown, output) for instance in instances]

    explainer, affordable_rows = _cheap_explainer(context, model, min(entry.sample or _LEAST_ROWS, len(everyone)))
    sample = context.draw_sample(entry.sample or affordable_rows, "population")
    sample = replace(sample, frame=consolidate(sample.frame, study.features))
    in_swarm = _swarm_positions(sample, entry.sample or _SWARM_ROWS, study.spec.seed)
    task = context.tasks.add(
        "population",
        f"{model}, {len(sample.frame)} rows",
        cost_of(explainer, len(sample.frame)),
        partial(measure_importance, explainer, sample, in_swarm, output),
        models=[explainer.model],
        packages=explainer.route.packages,
    )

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
        contributions: Literal["exact", "estimated", "own draws"] = "own draws"
        if explainer.route.kind != "own draws":
            is_exact = (
                explainer.route.exact and not importance.has_errors and not context.probes[model].repeat_difference
            )
            contributions = "exact" if is_exact else "estimated"
        return PopulationResult(
            models=[model],
            output=output,
            curves=curves,
            splits=[column],
            swarms=[_swarm(context, rows, players[player], values[:, player]) for player in leading],
            numbers={"sample": len(sample.frame), "background": explainer.background_rows},
            every_row=sample.is_whole,
            contributions=contributions,
        )

    return finish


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
        rows = int((seconds - explainer.setup_seconds) / explainer.seconds_a_row)
        if rows >= least_rows:
            return explainer, min(rows, _MOST_ROWS)
    return own_draws, least_rows


def _swarm_positions(sample: RowSample, size: int, seed: int) -> Ints:
    if sample.weights is None:
        return np.arange(min(size, len(sample.frame)))  # the rows are in random order
    positions, _ = draw_by_weight(sample.weights.shares, size, stream(seed, "beeswarm"))
    return positions


def measure_importance(explainer: Explainer, sample: RowSample, in_swarm: Ints, output: str) -> RowImportance:
    explained, players = explainer.explain_table(sample.frame, output), list(explainer.players)
    if explainer.route.kind == "own draws":
        is_drawn = explainer.background_rows < explainer.reference.size
        return importance_of(explained.values, players, sample, in_swarm, has_independent_noise=is_drawn)
    return importance_of(explained.values, players, sample, in_swarm, half_widths=explained.half_widths)


def _swarm(context: Context, rows: pd.DataFrame, player: str, contributions: Floats) -> Swarm:
    members = context.study.players[player]
    column = context.grids.columns[members[0]]
    if len(members) > 1 or column.kind == "categorical":
        percentiles = np.full(len(rows), np.nan)
    elif column.kind == "boolean":
        percentiles = numbers(rows[column.name])
    else:
        percentiles = ranks(column.ascending, numbers(rows[column.name]))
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
