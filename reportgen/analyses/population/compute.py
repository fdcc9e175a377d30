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
from reportgen.methods.shapley import effort
from reportgen.methods.shapley.population import Importance, against_own_draws, importance_of
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.tables import MODEL_ROW_SECONDS, TablePlan, plan_table, without_unused_rows
from reportgen.planner.task import Cost, Deferred, Task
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

    plan, affordable_rows = _cheap_plan(context, model, min(entry.sample or _LEAST_ROWS, len(everyone)))
    sample = context.draw_sample(entry.sample or affordable_rows, "population")
    sample = replace(sample, frame=consolidate(sample.frame, study.features))
    in_swarm = _swarm_positions(sample, entry.sample or _SWARM_ROWS, study.spec.seed)
    if plan is None:
        task, background = _add_own_draws(context, model, sample, in_swarm, output), _own_draw_rows(context)
    else:
        task, background = _add_shared_reference(context, plan, sample, in_swarm, output), plan.background_rows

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
        if plan is not None:
            is_exact = plan.route.exact and not importance.has_errors and not context.probes[model].repeat_difference
            contributions = "exact" if is_exact else "estimated"
        return PopulationResult(
            models=[model],
            output=output,
            curves=curves,
            splits=[column],
            swarms=[_swarm(context, rows, players[player], values[:, player]) for player in leading],
            numbers={"sample": len(sample.frame), "background": background},
            every_row=sample.is_whole,
            contributions=contributions,
        )

    return finish


def _cheap_plan(context: Context, model: str, least_rows: int) -> tuple[TablePlan | None, int]:
    """Against the whole reference, else the instances' background, else None; and how many rows that affords."""
    study, explanations = context.study, context.explanations
    seconds = max(_CHEAP_SECONDS, least_rows * _own_draw_budget(context) * MODEL_ROW_SECONDS)
    settings, whole = replace(explanations.settings, method="auto"), explanations.table_reference()
    references = [whole, replace(whole, may_use_whole=False)] if whole.is_sampled else [whole]
    for reference in references:
        try:
            plan = plan_table(explanations, model, study.table.frame, reference, settings)
        except InputError:  # the budget does not cover the background, so this is not cheap
            continue
        rows = int((seconds - plan.setup_seconds) / plan.seconds_a_row)
        if rows >= least_rows:
            return without_unused_rows(plan), min(rows, _MOST_ROWS)
    return None, least_rows


def _swarm_positions(sample: RowSample, size: int, seed: int) -> Ints:
    if sample.weights is None:
        return np.arange(min(size, len(sample.frame)))  # the rows are in random order
    positions, _ = draw_by_weight(sample.weights.shares, size, stream(seed, "beeswarm"))
    return positions


def _add_shared_reference(
    context: Context, plan: TablePlan, sample: RowSample, in_swarm: Ints, output: str
) -> Task[Importance]:
    model, rows = plan.subject.model, len(sample.frame)
    call = partial(against_shared_reference, plan, sample, in_swarm, output)
    about = f"{model.name}, {rows} rows"
    return context.tasks.add("population", about, plan.cost(rows), call, models=[model], packages=plan.route.packages)


def against_shared_reference(plan: TablePlan, sample: RowSample, in_swarm: Ints, output: str) -> Importance:
    starts = range(0, len(sample.frame), plan.chunk_rows)
    parts = [plan.explainer.explain(sample.frame.iloc[start : start + plan.chunk_rows], output) for start in starts]
    values = np.concatenate([part.values for part in parts])
    half_widths = np.concatenate([part.half_widths for part in parts])
    return importance_of(values, list(plan.players), sample, in_swarm, half_widths=half_widths)


def _own_draw_rows(context: Context) -> int:
    return min(_OWN_DRAW_ROWS, len(context.explanations.default.frame))


def _own_draw_budget(context: Context) -> int:
    return effort.least_budget(_own_draw_rows(context), len(context.study.players))


def _add_own_draws(context: Context, model: str, sample: RowSample, in_swarm: Ints, output: str) -> Task[Importance]:
    explanations, budget, rows = context.explanations, _own_draw_budget(context), len(sample.frame)
    pool, subject = explanations.default, explanations.subjects[model]
    call = partial(
        against_own_draws,
        subject,
        sample,
        in_swarm,
        RowSample(pool.frame, pool.reference.rows, pool.weights),
        _own_draw_rows(context),
        context.study.players,
        output,
        replace(explanations.settings, method="auto", budget=budget),
    )
    cost = Cost("auto", rows * budget)
    return context.tasks.add("population", f"{model}, {rows} rows", cost, call, models=[subject.model])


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
