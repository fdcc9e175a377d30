"""Plans the mean curves and the Shapley values of a sample of rows."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.charted import as_curve
from reportgen.analyses.mean_curves import plan_mean_curves
from reportgen.analyses.population.analysis import ComparePopulation, PopulationResult
from reportgen.arrays import Floats
from reportgen.data.table import consolidate
from reportgen.methods import means
from reportgen.methods.column import numbers, ranks
from reportgen.methods.shapley import effort
from reportgen.methods.shapley.population import explain_rows
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.task import Cost, Deferred
from reportgen.results.bounds import t_95
from reportgen.results.charts import LabelledAttribution, Swarm
from reportgen.results.explanations import Contribution

_SWARM_FEATURES = 12
_SWARM_BACKGROUND = 50


def plan_population(
    context: Context, entry: ComparePopulation, model: str, instances: list[Instance], output: str
) -> Deferred[PopulationResult]:
    study = context.study
    shown = entry.features or study.profiled
    everyone = np.arange(len(study.table.frame))
    mean_curves = plan_mean_curves(context, model, output, {"mean": everyone}, shown, keep_all=bool(entry.features))
    highlighted = [context.profiles.plan(model, instance, shown, output) for instance in instances]

    rows = consolidate(context.draw(entry.sample, "population"), study.features)
    pool = context.explanations.default.frame
    background = min(_SWARM_BACKGROUND, len(pool))
    budget = effort.least_budget(background, len(study.players))
    settings = replace(context.explanations.settings, method="auto", budget=budget)
    subject = context.explanations.subjects[model]
    task = context.tasks.add(
        "population",
        f"{model}, {len(rows)} rows",
        Cost("auto", len(rows) * budget),
        partial(explain_rows, subject, rows, pool, background, study.players, output, settings),
        models=[study.models[model]],
    )

    def finish() -> PopulationResult:
        curves = mean_curves()
        drawn = {curve.feature for curve in curves}
        for deferred in highlighted:
            curves += [as_curve(profile.instance, profile) for profile in deferred() if profile.feature in drawn]
        values, players = np.array(task.result().values), list(study.players)
        # Where every row is explained, each one's own background draw is the error that is left.
        population = len(everyone) if background == len(pool) else None
        importance = _importance(values, players, population)
        leading = np.argsort([-part.value for part in importance], kind="stable")[:_SWARM_FEATURES]
        column = LabelledAttribution(
            label="Mean absolute contribution", baseline=None, prediction=None, contributions=importance
        )
        return PopulationResult(
            models=[model],
            output=output,
            curves=curves,
            splits=[column],
            swarms=[_swarm(context, rows, players[player], values[:, player]) for player in leading],
            numbers={"sample": len(rows), "background": background},
        )

    return finish


def _importance(values: Floats, players: list[str], population: int | None) -> list[Contribution]:
    """Mean absolute values of rows × players, with 95% intervals."""
    sizes = means.mean(np.abs(values))
    errors = means.standard_error(np.abs(values), population=population)
    half_widths = t_95(len(values) - 1) * errors
    return [
        Contribution(feature=player, value=size, low=size - half_width, high=size + half_width, error=error)
        for player, size, half_width, error in zip(players, sizes, half_widths, errors, strict=True)
    ]


def _swarm(context: Context, rows: pd.DataFrame, player: str, contributions: Floats) -> Swarm:
    members = context.study.players[player]
    column = context.grids.columns[members[0]]
    if len(members) > 1 or column.kind == "categorical":
        percentiles = np.full(len(rows), np.nan)
    elif column.kind == "boolean":
        percentiles = numbers(rows[column.name])
    else:
        percentiles = ranks(column.ascending, numbers(rows[column.name])).round(2)
    # Sorting leaves no trace of the row order, which a shuffle from a published seed would.
    order = np.lexsort((percentiles, contributions))
    return Swarm(
        feature=player,
        contributions=contributions[order].tolist(),
        ranks=[None if np.isnan(rank) else rank for rank in percentiles[order].tolist()],
    )
