"""Comparisons that are drawn from many rows of the data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.data.table import consolidate, json_value, label
from reportgen.errors import InputError, Key
from reportgen.methods.column import Column, numbers, ranks
from reportgen.methods.profiles import ice
from reportgen.methods.shapley import effort
from reportgen.methods.shapley.estimate import sampling_error
from reportgen.methods.shapley.population import explain_rows
from reportgen.planner.compare_instance import SHOWN_FEATURES, Drafts, as_curve
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.task import Cost, Deferred
from reportgen.results.bounds import t_95
from reportgen.results.numbers import listing, number
from reportgen.results.records import Comparison, Contribution, Curve, Split, Swarm
from reportgen.spec import schema

_MEAN_ROWS = 500
_MOST_SUBSETS = 24
_HIGHLIGHTED = 5
_SWARM_FEATURES = 12
_SWARM_BACKGROUND = 50
# A mean curve is greyed where fewer than this share of its rows could plausibly hold the value.
_PLAUSIBLE_FOR = 0.1


def subsets(context: Context, entry: schema.CompareSubsets, key: Key) -> Drafts:
    groups = _split(Column(context.study.table, entry.by), entry.bins)
    if not 2 <= len(groups) <= _MOST_SUBSETS:
        raise InputError(f"'{entry.by}' makes {len(groups)} subsets; the limit is 2 to {_MOST_SUBSETS}.", (*key, "by"))
    output = context.instances_named(entry.instances, key)[0].output
    shown = entry.features or [name for name in context.study.profiled if name != entry.by]

    def finish(model: str, curves: Callable[[], list[Curve]]) -> Comparison:
        return Comparison(compare=entry.compare, models=[model], output=output, by=entry.by, curves=curves())

    for model in entry.models or [context.study.audited.name]:
        yield partial(finish, model, _mean_curves(context, model, output, groups, shown, bool(entry.features)))


def _split(column: Column, bins: int) -> dict[str, Ints]:
    codes, found = pd.factorize(column.data)
    if column.ordered and len(found) > bins:
        cuts = np.unique(np.quantile(column.ascending, np.arange(1, bins) / bins, method="lower"))
        cuts = cuts[cuts < column.ascending[-1]] if len(cuts) > 1 else np.minimum(cuts, np.unique(column.ascending)[-2])
        codes = np.where(codes < 0, -1, np.searchsorted(cuts, numbers(column.data)))
        parts = [column.data[codes == code] for code in range(len(cuts) + 1)]
        names = {
            code: " to ".join(dict.fromkeys(map(_end, (part.min(), part.max())))) for code, part in enumerate(parts)
        }
    else:
        names = {found.get_loc(level): label(level) for level in column.levels or sorted(found) if level in found}
    groups = {name: np.flatnonzero(codes == code) for code, name in [*names.items(), (-1, "(missing)")]}
    return {name: rows for name, rows in groups.items() if len(rows)}


def _end(value: object) -> str:
    cell = json_value(value)
    return number(cell, 6, trim=True).replace(",", "") if isinstance(cell, int | float) else str(cell)


def _mean_curves(
    context: Context, model: str, output: str, groups: dict[str, Ints], features: list[str], keep_all: bool
) -> Callable[[], list[Curve]]:
    if not features:
        return list
    study = context.study
    keep = len(features) if keep_all else min(SHOWN_FEATURES, len(features))
    drawn = {name: context.draw(max(_MEAN_ROWS // len(groups), 100), "ice", rows) for name, rows in groups.items()}
    questions = {
        name: context.judging.ask(rows.iloc[: keep * ice.drawn_rows(len(groups))], features)
        for name, rows in drawn.items()
    }
    grids = {feature: context.grids.through(feature, ()) for feature in features}
    points = sum(map(len, grids.values()))
    rows = (
        sum(map(len, drawn.values())) * points * keep // len(features)
        + (keep < len(features)) * ice.DRAWN_ROWS * points
    )
    samples = [(drawn[name][study.features], len(groups[name])) for name in groups]
    call = partial(ice.bundles, study.models[model], samples, grids, keep, output, study.spec.output.scale)
    task = context.tasks.add(
        "ice", f"{model}, {listing(groups, 3)}", Cost("grid", rows), call, models=[study.models[model]]
    )

    def curve(feature: str, name: str, bundle: ice.Bundle) -> Curve:
        flags = questions[name].flags(feature, grids[feature], bundle.member_rows)
        judged = questions[name].judged(feature)
        possible = np.mean([[flag is not False for flag in row] for row in flags], axis=0) >= _PLAUSIBLE_FOR
        return Curve(
            label=name,
            model=model,
            instance=None,
            output=output,
            feature=feature,
            grid=[json_value(value) for value in grids[feature]],
            predictions=bundle.mean,
            plausible=[None if flag and not judged else flag for flag in possible.tolist()],
            own=None,
            low=np.subtract(bundle.mean, bundle.half_width).tolist() if bundle.half_width else None,
            high=np.add(bundle.mean, bundle.half_width).tolist() if bundle.half_width else None,
            rows=len(groups[name]),
            members=bundle.members,
            members_plausible=flags,
        )

    return lambda: [
        curve(feature, name, bundle)
        for feature, bundles in task.result().by_feature.items()
        for name, bundle in zip(groups, bundles, strict=True)
    ]


def population(context: Context, entry: schema.ComparePopulation, key: Key) -> Drafts:
    instances = context.instances_named(entry.instances, key)
    for model in entry.models or [context.study.audited.name]:
        yield _population(context, entry, model, instances if entry.instances else instances[:_HIGHLIGHTED])


def _population(
    context: Context, entry: schema.ComparePopulation, model: str, instances: list[Instance]
) -> Deferred[Comparison]:
    study, output = context.study, instances[0].output
    shown, everyone = entry.features or study.profiled, np.arange(len(study.table.frame))
    means = _mean_curves(context, model, output, {"mean": everyone}, shown, bool(entry.features))
    highlighted = [context.profiles.plan(model, instance, shown, output) for instance in instances]

    rows, pool = (
        consolidate(context.draw(entry.sample, "population"), study.features),
        context.explanations.default.frame,
    )
    background = min(_SWARM_BACKGROUND, len(pool))
    budget = effort.least_budget(background, len(study.players))
    settings = replace(context.explanations.settings, method="auto", budget=budget)
    call = partial(
        explain_rows, context.explanations.subjects[model], rows, pool, background, study.players, output, settings
    )
    task = context.tasks.add(
        "population", f"{model}, {len(rows)} rows", Cost("auto", len(rows) * budget), call, models=[study.models[model]]
    )

    def finish() -> Comparison:
        curves = means()
        drawn = {curve.feature for curve in curves}
        curves += [
            as_curve(line.instance, line) for deferred in highlighted for line in deferred() if line.feature in drawn
        ]
        values = np.array(task.result().values)
        sizes = np.abs(values).mean(axis=0)
        # Where every row is explained, each one's own background draw is the error that is left.
        errors = sampling_error(np.abs(values), len(everyone) if background == len(pool) else 2**62)
        reaches, players = t_95(len(rows) - 1) * errors, list(study.players)
        parts = [
            Contribution(feature=player, value=size, low=size - reach, high=size + reach, error=error)
            for player, size, reach, error in zip(players, sizes, reaches, errors, strict=True)
        ]
        leading = np.argsort(-sizes, kind="stable")[:_SWARM_FEATURES]
        return Comparison(
            compare=entry.compare,
            models=[model],
            output=output,
            curves=curves,
            splits=[Split(label="Mean absolute contribution", baseline=None, prediction=None, contributions=parts)],
            swarms=[_swarm(context, rows, players[player], values[:, player]) for player in leading],
            numbers={"sample": len(rows), "background": background},
        )

    return finish


def _swarm(context: Context, rows: pd.DataFrame, player: str, contributions: Floats) -> Swarm:
    first, *others = context.study.players[player]
    column = context.grids.columns[first]
    standing = np.full(len(rows), np.nan)
    if not others and column.kind != "categorical":
        points = numbers(rows[first])
        standing = points if column.kind == "boolean" else ranks(column.ascending, points).round(2)
    # Sorting leaves no trace of the row order, which a shuffle from a published seed would.
    order = np.lexsort((standing, contributions))
    return Swarm(
        feature=player,
        contributions=contributions[order].tolist(),
        ranks=[None if np.isnan(rank) else rank for rank in standing[order].tolist()],
    )
