"""Chooses the rows, the players and the route, and plans the tasks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from reportgen.analyses.pairs import instances as by_instance
from reportgen.analyses.pairs.analysis import ComparePairs
from reportgen.analyses.pairs.job import Job
from reportgen.analyses.pairs.measure import measure
from reportgen.analyses.pairs.records import LEAST_ROWS, Indices, Obstacle, Route
from reportgen.analyses.pairs.result import PairsResult
from reportgen.arrays import Ints
from reportgen.caveats.interaction import varied_shapes
from reportgen.data.table import with_columns
from reportgen.methods.pairs.calls import MOST_PLAYERS, Blocks
from reportgen.methods.scale import interaction_scale
from reportgen.methods.shapley.effort import affordable_seconds
from reportgen.methods.shapley.game import Contrast
from reportgen.models.structure.from_treelite import TREE_PACKAGES
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.shapes import shapes_call
from reportgen.planner.task import Cost, Deferred, Task
from reportgen.stats.means import effective_size, row_shares

# Exact values of trees may take this many times as long as the estimate that they replace.
_TREE_PATIENCE = 5
_MOST_DEFAULT_FEATURES = 50
_LEAST_DEFAULT_ROWS = 30  # as for the default local effects


def is_cheap_remedy(context: Context, budget: int) -> bool:
    """Whether the audited model will raise the `interaction` caveat, and this budget can answer it."""
    study, model = context.study, context.study.audited
    if len(study.features) > _MOST_DEFAULT_FEATURES or len(study.table.frame) < _LEAST_DEFAULT_ROWS:
        return False
    job = _job(context, ComparePairs(compare="pairs", budget=budget), model.name, model.outputs[0])
    if job.is_linear or _obstacle(context, job) or _route(job) is None:
        return False
    return bool(varied_shapes(shapes_call(context, model, with_partner=False)().shapes))


def plan_pairs(
    context: Context, entry: ComparePairs, name: str, output: str, instances: Sequence[Instance]
) -> Deferred[PairsResult]:
    job = _job(context, entry, name, output)
    names = list(job.players)
    section = partial(
        PairsResult,
        models=[name],
        model=name,
        output=output,
        scale=job.scale,
        rows=len(job.rows),
        budget=job.budget,
        features=[names[player] for player in job.wanted] if entry.features else [],
        constant=[names[player] for player in np.setdiff1d(job.wanted, job.varying)],
    )
    obstacle, route = _obstacle(context, job), _route(job)
    if obstacle or route is None:
        return partial(section, obstacle=obstacle or "budget")
    task = context.tasks.add(
        "pairs",
        f"{name}, {len(job.rows):,} rows",
        _cost(job, route),
        partial(measure, job, route),
        models=[job.model],
        packages=TREE_PACKAGES if route == "tree patterns" else (),
    )
    indices, unmeasured = _plan_indices(context, job, instances)

    def finish() -> PairsResult:
        measured = task.result()
        if measured.obstacle:
            return section(obstacle=measured.obstacle)
        interactions = [index for part in indices for index in part.result().interactions]
        return section(**dict(measured), interactions=interactions, unmeasured=unmeasured)

    return finish


def _job(context: Context, entry: ComparePairs, name: str, output: str) -> Job:
    study, subject = context.study, context.probes[name].subject
    rows, weights = with_columns(study.table.frame, study.features), study.table.weights
    if weights is not None:
        rows, weights = rows[weights > 0], weights[weights > 0]
    explained = study.spec.output.scale
    taken = _players_with(context, subject.model.columns)
    varies = Contrast.of(rows.iloc[:1], rows, study.players).differs.any(axis=0)
    return Job(
        subject=subject,
        output=output,
        scale=interaction_scale(subject.model, explained) if entry.scale == "link" else explained,
        explained=explained,
        players=study.players,
        ordered=[name for name, column in context.grids.columns.items() if column.ordered and not column.coded],
        rows=rows,
        shares=row_shares(len(rows), weights),
        varying=np.intersect1d(taken, np.flatnonzero(varies)),
        wanted=np.intersect1d(taken, _players_with(context, entry.features or study.features)),
        budget=entry.budget,
        seed=study.spec.seed,
    )


def _players_with(context: Context, features: Sequence[str]) -> Ints:
    named = set(features)
    return np.flatnonzero([not named.isdisjoint(members) for members in context.study.players.values()])


def _obstacle(context: Context, job: Job) -> Obstacle | None:
    if round(effective_size(job.shares)) < LEAST_ROWS:
        return "few rows"
    if len(job.candidates) < 2:
        return "one feature"
    return "unrepeatable" if context.probes[job.model.name].repeat_difference else None


def _route(job: Job) -> Route | None:
    if job.is_linear:
        return "linear terms"
    seconds = _tree_seconds(job, rows=1)
    if seconds is not None and seconds[0] <= _TREE_PATIENCE * affordable_seconds(job.budget):
        return "tree patterns"
    if len(job.candidates) <= MOST_PLAYERS and _rows_to_enumerate(job) <= job.budget:
        return "every row"
    return "sampled" if Blocks.within(job.budget, len(job.varying), len(job.candidates)) else None


def _tree_seconds(job: Job, rows: int) -> tuple[float, float] | None:
    trees = job.trees()
    return None if trees is None else trees.seconds(len(job.rows), rows)


def _rows_to_enumerate(job: Job) -> int:
    count = len(job.candidates)
    return len(job.rows) ** 2 * (len(job.varying) + count * (count - 1) // 2) + len(job.rows)


def _cost(job: Job, route: Route) -> Cost:
    if route == "sampled":
        return Cost(route, job.budget + job.side_budget)
    if route == "every row":
        return Cost(route, _rows_to_enumerate(job))
    seconds = _tree_seconds(job, rows=1)
    return Cost(route, len(job.rows)) if seconds is None else Cost(route, seconds=seconds[0])


def _plan_indices(context: Context, job: Job, instances: Sequence[Instance]) -> tuple[list[Task[Indices]], list[str]]:
    """The tasks, and the instances that get none. For trees one serves all, as counting the reference is most of it."""
    if not instances:
        return [], []
    reference = context.explanations.table_reference()
    job = replace(job, rows=reference.whole, shares=row_shares(len(reference.whole), reference.whole_weights))
    add = partial(context.tasks.add, "pairs", models=[job.model])
    seconds = _tree_seconds(job, len(instances))
    tasks, unmeasured = [], []
    if seconds is not None and seconds[1] <= _TREE_PATIENCE * affordable_seconds(job.budget):
        for output in dict.fromkeys(instance.output for instance in instances):
            frames = {instance.name: instance.frame for instance in instances if instance.output == output}
            call = partial(by_instance.from_trees, replace(job, output=output), frames)
            about = f"{job.model.name}, {next(iter(frames)) if len(frames) == 1 else f'{len(frames):,} instances'}"
            tasks.append(add(about, Cost("tree patterns", seconds=seconds[1]), call, packages=TREE_PACKAGES))
        return tasks, []
    for instance in instances:
        effort = by_instance.effort(job, instance.frame)
        if effort is None:
            unmeasured.append(instance.name)
            continue
        route, model_rows = effort
        own_job = replace(job, output=instance.output)
        call = partial(by_instance.from_calls, own_job, instance.name, instance.frame, route)
        tasks.append(add(f"{job.model.name}, {instance.name}", Cost(route, model_rows), call))
    return tasks, unmeasured
