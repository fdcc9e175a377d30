"""The features behind two models' differences on a group of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.challenger.departures import Pair
from reportgen.analyses.challenger.records import Drivers, FeatureDifference, GroupName
from reportgen.arrays import Ints
from reportgen.data.table import consolidate
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.planner.context import Context
from reportgen.planner.explanations import cost_of
from reportgen.planner.rows import Selected
from reportgen.planner.task import Task
from reportgen.results.base import Record
from reportgen.results.estimates import PredictionEstimate
from reportgen.stats.influence import estimate_fields, weighted_mean
from reportgen.stats.sampling import sample

_MOST_EXACT_ROWS = 1_000  # of a group
_SAMPLED_ROWS = 100  # of a group, where exact values would take too long
_EXACT_SECONDS = 5.0  # nominal, for one model
_NOMINAL_ROW_SECONDS = 2e-6
_BACKGROUND = 30  # reference rows that each sampled row draws for itself
_POOL = 10_000  # that those are drawn from


class RowValues(Record):
    values: list[list[float]]  # rows × players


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
    explainers = [_for_all_rows(context, name, explained.frame) for name in pair.names]
    is_exact = all(_is_quick_and_exact(explainer, len(explained.frame)) for explainer in explainers)
    if not is_exact:
        explained = _draw_rows(context, selected, groups, _SAMPLED_ROWS)
        explainers = [_for_sampled_rows(context, name) for name in pair.names]
    first, challenger = (_add_task(context, explainer, explained.frame, output) for explainer in explainers)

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
                    exact=is_exact and len(positions) == len(groups[name]),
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


def _for_all_rows(context: Context, model: str, rows: pd.DataFrame) -> Explainer:
    explanations = context.explanations
    subject, reference = explanations.subjects[model], explanations.table_reference()
    return Explainer.for_table(subject, reference, context.study.players, explanations.settings, rows, len(rows))


def _is_quick_and_exact(explainer: Explainer, rows: int) -> bool:
    route = explainer.route
    seconds = route.setup_seconds + rows * (route.seconds_a_row + route.model_rows_a_row * _NOMINAL_ROW_SECONDS)
    return route.exact and seconds <= _EXACT_SECONDS


def _for_sampled_rows(context: Context, model: str) -> Explainer:
    """Each row has its own draw of the reference, so that the spread between the rows holds that error too."""
    study, explanations = context.study, context.explanations
    reference, settings = explanations.table_reference(), explanations.settings
    pooled = sample(reference.size, _POOL, settings.seed, "challenger pool")
    weights = None if reference.whole_weights is None else reference.whole_weights[pooled]
    pool = TableReference.of(consolidate(reference.whole.iloc[pooled], study.features), weights)
    return Explainer.for_own_draws(explanations.subjects[model], pool, study.players, settings, _BACKGROUND)


def _add_task(context: Context, explainer: Explainer, rows: pd.DataFrame, output: str) -> Task[RowValues]:
    about, cost = f"{explainer.model.name}, {len(rows)} rows", cost_of(explainer, len(rows))
    call, packages = partial(explain_rows, explainer, rows, output), explainer.route.packages
    return context.tasks.add("challenger", about, cost, call, models=[explainer.model], packages=packages)


def explain_rows(explainer: Explainer, rows: pd.DataFrame, output: str) -> RowValues:
    return RowValues(values=explainer.explain_table(rows, output).values.tolist())
