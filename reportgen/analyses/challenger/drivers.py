"""The features behind two models' differences on a group of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.challenger.departures import Pair
from reportgen.analyses.challenger.records import Drivers, FeatureDifference, GroupName
from reportgen.arrays import Floats, Ints
from reportgen.data.table import consolidate
from reportgen.methods.shapley import effort
from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.explain import ModelWithShortcut
from reportgen.methods.shapley.game import Players
from reportgen.methods.shapley.population import RowValues, explain_rows
from reportgen.methods.shapley.reference import TableReference
from reportgen.methods.shapley.table import Route, choose_route, prepare
from reportgen.planner.context import Context
from reportgen.planner.rows import Selected
from reportgen.planner.task import Cost, Task
from reportgen.results.estimates import PredictionEstimate
from reportgen.stats.influence import estimate_fields, weighted_mean
from reportgen.stats.sampling import sample

_MOST_EXACT_ROWS = 1_000  # of a group
_SAMPLED_ROWS = 100  # of a group, where exact values would take too long
_EXACT_SECONDS = 5.0  # nominal, for one model
_NOMINAL_ROW_SECONDS = 2e-6
_BACKGROUND = 30  # reference rows that each sampled row draws for itself
_POOL = 10_000  # that those are drawn from


@dataclass(frozen=True, eq=False)
class _Explained:
    """Some rows of each group, one group after another."""

    positions: dict[GroupName, Ints]  # among the pair's rows
    frame: pd.DataFrame


def plan_drivers(
    context: Context, pair: Pair, selected: Selected, groups: dict[GroupName, Ints], output: str
) -> Callable[[], list[Drivers]] | None:
    """Both models explain the same rows: all of a group's if that is quick, and else a sample."""
    if not groups:
        return None
    explained = _draw_rows(context, selected, groups, _MOST_EXACT_ROWS)
    routes = [_quick_exact_route(context, name, explained.frame) for name in pair.names]
    if not all(routes):
        explained = _draw_rows(context, selected, groups, _SAMPLED_ROWS)
    first, challenger = (
        _add_task(context, name, route if all(routes) else None, explained.frame, output)
        for name, route in zip(pair.names, routes, strict=True)
    )

    def finish() -> list[Drivers]:
        differences = np.array(challenger.result().values) - np.array(first.result().values)
        drivers, start = [], 0
        for name, positions in explained.positions.items():
            own, weights = differences[start : start + len(positions)], pair.weights[positions]
            start += len(positions)
            contributions = [
                FeatureDifference(feature=player, **estimate_fields(weighted_mean(own[:, column], weights)))
                for column, player in enumerate(context.study.players)
            ]
            baselines = weighted_mean(pair.differences[positions] - own.sum(axis=1), weights)
            total = float(np.average(pair.differences[positions], weights=weights))
            drivers.append(
                Drivers(
                    group=name,
                    rows=len(positions),
                    exact=all(routes) and len(positions) == len(groups[name]),
                    contributions=contributions,
                    baselines=PredictionEstimate(**estimate_fields(baselines)),
                    total=total,
                )
            )
        return drivers

    return finish


def _draw_rows(context: Context, selected: Selected, groups: dict[GroupName, Ints], most: int) -> _Explained:
    seed = context.study.spec.seed
    drawn = {name: rows[sample(len(rows), most, seed, "challenger", name)] for name, rows in groups.items()}
    in_table = selected.positions[np.concatenate(list(drawn.values()))]
    return _Explained(drawn, consolidate(selected.table.frame.iloc[in_table], context.study.features))


def _quick_exact_route(context: Context, model: str, rows: pd.DataFrame) -> Route | None:
    explanations = context.explanations
    subject, reference = explanations.subjects[model], explanations.table_reference()
    route = choose_route(subject, len(rows), rows, reference, context.study.players, explanations.settings)
    return route if route.exact and _seconds(route, len(rows)) <= _EXACT_SECONDS else None


def _seconds(route: Route, rows: int) -> float:
    return route.setup_seconds + rows * (route.seconds_a_row + route.model_rows_a_row * _NOMINAL_ROW_SECONDS)


def _add_task(context: Context, model: str, route: Route | None, rows: pd.DataFrame, output: str) -> Task[RowValues]:
    explanations, players = context.explanations, context.study.players
    subject, reference, settings = explanations.subjects[model], explanations.table_reference(), explanations.settings
    if route is not None:
        seconds = route.setup_seconds + len(rows) * route.seconds_a_row
        cost = Cost(route.description, len(rows) * route.model_rows_a_row, seconds)
        call = partial(explain_exactly, subject, route, reference, players, settings, rows, output)
    else:
        # Each row has its own draw of the reference, so that the spread between the rows holds that error too.
        pooled = sample(reference.size, _POOL, settings.seed, "challenger pool")
        weights: Floats | None = None if reference.whole_weights is None else reference.whole_weights[pooled]
        background = min(_BACKGROUND, len(pooled))
        settings = replace(settings, method="auto", budget=effort.least_budget(background, len(players)))
        cost = Cost("auto", len(rows) * settings.budget)
        pool = consolidate(reference.whole.iloc[pooled], context.study.features)
        call = partial(explain_rows, subject, rows, pool, background, players, output, settings, weights=weights)
    packages = route.packages if route else ()
    about = f"{model}, {len(rows)} rows"
    return context.tasks.add("challenger", about, cost, call, models=[subject.model], packages=packages)


def explain_exactly(
    subject: ModelWithShortcut,
    route: Route,
    reference: TableReference,
    players: Players,
    settings: Settings,
    rows: pd.DataFrame,
    output: str,
) -> RowValues:
    explainer = prepare(subject, route, reference, players, settings)
    return RowValues(values=explainer.explain(rows, output).values.tolist())
