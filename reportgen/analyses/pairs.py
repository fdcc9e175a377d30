"""Which pairs of features act together, over the table and at the instances."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from reportgen.analyses.describe import shapes_work
from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import Key
from reportgen.data.table import json_value, stack, with_columns
from reportgen.engine.tasks import Cost, Deferred, Task
from reportgen.methods.column import numbers
from reportgen.methods.pairs import calls
from reportgen.methods.pairs.calls import MOST_PLAYERS, Blocks, Intervals, PairStatistics, Predictor, pairs_of
from reportgen.methods.scale import interaction_scale
from reportgen.methods.shapley.effort import affordable_seconds
from reportgen.methods.shapley.game import Players, RowContrast
from reportgen.methods.shapley.shortcuts import MarginShortcut, ModelWithShortcut
from reportgen.models.model import Model
from reportgen.models.structure import TREE_PACKAGES
from reportgen.planner.context import Context, plan_comparison
from reportgen.planner.instances import Instance
from reportgen.schema import effects as records
from reportgen.schema.base import Estimate, PredictionEstimate, Value
from reportgen.schema.effects import Bin, ComparePairs, Interaction, MeasuredPairs, Pair, PairsResult, PairSurface
from reportgen.schema.records import LinkScale, varied_shapes
from reportgen.schema.spec import Scale
from reportgen.stats.bins import codes_of, commonest, masses, quantile_cuts, rounded_cuts
from reportgen.stats.means import effective_size, row_shares, variance
from reportgen.stats.sampling import draw_rows, stream

if TYPE_CHECKING:
    from reportgen.methods.pairs.trees import TreePairs

# For a spec without `comparisons`.
_DEFAULT_BUDGET = 50_000
_MOST_DEFAULT_FEATURES = 50
_LEAST_DEFAULT_ROWS = 30  # as for the default local effects

_TREE_PATIENCE = 5  # exact values of trees may take this many times as long as the estimate that they replace
_SIDE_SHARE = 5
_BINS = 5  # beside that of missing values


@plan_comparison.register
def _plan_pairs(entry: ComparePairs, context: Context, key: Key) -> Iterator[Deferred[PairsResult]]:
    instances = context.instances_named(entry.instances, key) if entry.instances else context.instances
    for model in context.models_named(entry.models):
        yield _plan_section(context, entry, _job(context, entry, model, context.output_for(entry, key)), instances)


def default_pairs(context: Context) -> ComparePairs | None:
    """Where the audited model will raise the `interaction` caveat, and a small budget can answer it."""
    study, model = context.study, next(iter(context.study.explained.values()))
    if len(study.features) > _MOST_DEFAULT_FEATURES or len(study.table.frame) < _LEAST_DEFAULT_ROWS:
        return None
    first = [instance.name for instance in context.instances[:1]]
    entry = ComparePairs(compare="pairs", instances=first or None, budget=_DEFAULT_BUDGET)
    job = _job(context, entry, model.name, model.outputs[0])
    if job.is_linear or _obstacle(context, job) or _route(job) is None:
        return None
    _, shapes = shapes_work(context, model, with_partner=False)
    return entry if varied_shapes(shapes()) else None


def _plan_section(
    context: Context, entry: ComparePairs, job: "PairsJob", instances: Sequence[Instance]
) -> Deferred[PairsResult]:
    name, names = job.model.name, list(job.players)
    features = [names[player] for player in job.wanted] if entry.features else []
    constant = [names[player] for player in np.setdiff1d(job.wanted, job.varying)]
    section = partial(PairsResult, models=[name], model=name, output=job.output, scale=job.scale)
    section = partial(section, rows=len(job.rows), budget=job.budget, features=features, constant=constant)
    obstacle, route = _obstacle(context, job), _route(job)
    if obstacle or route is None:
        return partial(section, obstacle=obstacle or "budget")
    about, call = f"{name}, {len(job.rows):,} rows", partial(measure, job, route.method)
    packages = TREE_PACKAGES if route.method == "tree patterns" else ()
    task = context.tasks.add("pairs", about, route, call, packages=packages)
    indices, unmeasured = _plan_indices(context, job, instances)

    def finish() -> PairsResult:
        if task.result().obstacle:
            return section(obstacle=task.result().obstacle)
        interactions = [index for part in indices for index in part.result()]
        return section(**dict(task.result()), interactions=interactions, unmeasured=unmeasured)

    return finish


@dataclass(frozen=True, eq=False)
class PairsJob:
    subject: ModelWithShortcut
    output: str
    scale: LinkScale
    explained: Scale
    players: Players
    ordered: list[str]  # the features whose values can be cut into ranges
    codes: dict[str, list[float]]  # the special codes of each
    rows: pd.DataFrame  # the data, or for an instance the reference
    shares: Floats  # by row; all are above 0, and they add up to 1
    # Players, by position, that the model takes.
    varying: Ints  # over the data
    wanted: Ints  # by the spec
    budget: int
    seed: int

    @property
    def model(self) -> Model:
        return self.subject.model

    @property
    def candidates(self) -> Ints:
        return np.intersect1d(self.varying, self.wanted)

    @property
    def side_budget(self) -> int:
        """For the surface, and for each instance."""
        return self.budget // _SIDE_SHARE

    @property
    def tree_seconds(self) -> float:
        return _TREE_PATIENCE * affordable_seconds(self.budget)

    def names(self, pair: Ints) -> tuple[str, str]:
        names = list(self.players)
        return names[pair[0]], names[pair[1]]

    def predictor(self, rows: pd.DataFrame) -> Predictor:
        return Predictor(self.model, self.output, self.scale, self.explained, rows, self.players, self.shares)

    @property
    def is_linear(self) -> bool:
        """Whether the model is, on this scale, a sum of terms that each read one feature."""
        summed = self._sum()
        return summed is not None and not summed[0].has_trees

    def trees(self) -> "TreePairs | None":
        """None unless the model is, on this scale, a sum of leaves."""
        summed = self._sum()
        if summed is None or self.is_linear:
            return None
        from reportgen.methods.pairs.trees import TreePairs  # which needs the optional compiler

        return TreePairs(*summed, self.players, self.model.outputs.index(self.output))

    def _sum(self) -> tuple[MarginShortcut, float] | None:
        """The shortcut, and the slope of the scale against its margin."""
        shortcut = self.subject.shortcut
        if not isinstance(shortcut, MarginShortcut) or self.scale == "probit" or self.scale == "complementary log-log":
            return None
        slope = shortcut.sum_slope(self.players, self.scale)
        return None if slope is None else (shortcut, slope)


def _job(context: Context, entry: ComparePairs, name: str, output: str) -> PairsJob:
    study, subject = context.study, context.probes[name].subject
    rows, weights = with_columns(study.table.frame, study.features), study.table.weights
    if weights is not None:
        rows, weights = rows[weights > 0], weights[weights > 0]
    explained = study.spec.output.scale
    taken = _players_with(study.players, subject.model.columns)
    varies = RowContrast.of(rows.iloc[:1], rows, study.players).differs.any(axis=0)
    return PairsJob(
        subject=subject,
        output=output,
        scale=interaction_scale(subject.model, explained) if entry.scale == "link" else explained,
        explained=explained,
        players=study.players,
        ordered=[name for name, column in context.grids.columns.items() if column.ordered and not column.coded],
        codes={name: column.codes for name, column in context.grids.columns.items()},
        rows=rows,
        shares=row_shares(len(rows), weights),
        varying=np.intersect1d(taken, np.flatnonzero(varies)),
        wanted=np.intersect1d(taken, _players_with(study.players, entry.features or study.features)),
        budget=entry.budget,
        seed=study.spec.seed,
    )


def _players_with(players: Players, features: Sequence[str]) -> Ints:
    named = set(features)
    return np.flatnonzero([not named.isdisjoint(members) for members in players.values()])


def _obstacle(context: Context, job: PairsJob) -> records.PairsObstacle | None:
    if round(effective_size(job.shares)) < records.LEAST_PAIR_ROWS:
        return "few rows"
    if len(job.candidates) < 2:
        return "one feature"
    return "unrepeatable" if context.probes[job.model.name].repeat_difference else None


def _route(job: PairsJob) -> Cost | None:
    """The first that the budget affords, the exact ones first."""
    rows, count = len(job.rows), len(job.candidates)
    if job.is_linear:
        return Cost("linear terms", rows)
    if (trees := job.trees()) and (seconds := trees.seconds(rows, 1)) and seconds[0] <= job.tree_seconds:
        return Cost("tree patterns", seconds=seconds[0])
    to_enumerate = rows**2 * (len(job.varying) + count * (count - 1) // 2) + rows
    if count <= MOST_PLAYERS and to_enumerate <= job.budget:
        return Cost("every row", to_enumerate)
    return Cost("sampled", job.budget + job.side_budget) if Blocks.within(job.budget, len(job.varying), count) else None


def measure(job: PairsJob, route: str) -> MeasuredPairs:
    """Each pair's strength over the table, and the surface of the strongest."""
    # No name is in the seed, so that models are compared on the same rows.
    predictor, random, kept = job.predictor(job.rows), stream(job.seed, "pairs"), job.candidates
    trees = job.trees() if route == "tree patterns" else None
    if trees:
        counts = trees.count(job.rows, job.shares)
        statistics = trees.statistics(job.rows, job.shares, counts, trees.pairs_among(kept))
    elif route == "linear terms":
        total = float(variance(predictor.own(np.arange(len(job.rows))), job.shares))
        zeros = np.zeros(len(pairs := pairs_of(kept[:MOST_PLAYERS])))
        statistics = PairStatistics.exact(pairs, zeros, zeros, 0.0, total, predictor.rounding)
    elif route == "every row":
        statistics, by_row = calls.enumerated_statistics(predictor, job.varying, kept)
    else:
        blocks = Blocks.within(job.budget, len(job.varying), len(kept))
        assert blocks is not None
        present, absent = draw_rows(job.shares, 2 * calls.screening_draws(len(kept), job.budget), random).reshape(2, -1)
        kept = calls.most_interacting(predictor, present, absent, kept)
        statistics = calls.sampled_statistics(predictor, job.varying, kept, blocks, random)

    def cell_means(pair: Ints, cell_of_row: Ints) -> Intervals:
        if route == "sampled":
            draws = min(job.side_budget // (calls.ROWS_A_CELL_DRAW * (cell_of_row.max() + 1)), calls.MOST_CELL_DRAWS)
            return calls.sampled_cell_means(predictor, pair, cell_of_row, int(draws), random)
        own = trees.interaction(job.rows, counts, pair) if trees else by_row[(statistics.pairs == pair).all(axis=1)][0]
        return calls.exact_cell_means(own, job.shares, cell_of_row)

    share = None if np.isnan(statistics.share.value[0]) else Estimate.of(statistics.share.at(0))
    if share is None and not statistics.strength.high.any():
        return MeasuredPairs(obstacle="constant prediction")
    found, drawable = [], []
    for place in calls.largest_first(statistics.strength.value):
        (value, low, high), features = statistics.strength.at(place), job.names(statistics.pairs[place])
        h2, h2_low, h2_high = (None if np.isnan(end) else end for end in statistics.h2.at(place))
        found.append(Pair(features=features, strength=value, low=low, high=high, h2=h2, h2_low=h2_low, h2_high=h2_high))
        if low > 0 and all(job.players[name] == (name,) for name in features):  # a group has no axis to draw
            drawable.append(statistics.pairs[place])
    surface = _surface(job, drawable[0], cell_means) if drawable else None
    saturated = predictor.saturated and route != "linear terms"
    measured = MeasuredPairs(share=share, pairs=found, surface=surface, saturated=saturated)
    return measured.revised(route=route, screened=len(kept) < len(job.candidates))


def _surface(job: PairsJob, pair: Ints, cell_means: Callable[[Ints, Ints], Intervals]) -> PairSurface | None:
    """None where too few cells have enough rows to show a pattern."""
    features = job.names(pair)
    (first_bins, first), (second_bins, second) = (_axis(job, name) for name in features)
    shape = len(first_bins), len(second_bins)
    codes = np.ravel_multi_index((first, second), shape)
    shown = (np.bincount(codes, minlength=shape[0] * shape[1]) >= records.LEAST_CELL_ROWS).reshape(shape)
    kept_first, kept_second = (np.flatnonzero(shown.any(axis=axis)).tolist() for axis in (1, 0))
    if min(len(kept_first), len(kept_second)) < 2:
        return None
    # The rows of the small cells count towards the centre, as one further cell.
    occurring, cell_of_row = np.unique(np.where(shown.ravel()[codes], codes, shown.size), return_inverse=True)
    by_cell = cell_means(pair, cell_of_row)

    def cell(row: int, column: int) -> PredictionEstimate | None:
        place = int(np.searchsorted(occurring, row * shape[1] + column))
        return PredictionEstimate.of(by_cell.at(place)) if shown[row, column] else None

    bins = [first_bins[row] for row in kept_first], [second_bins[column] for column in kept_second]
    cells = [[cell(row, column) for column in kept_second] for row in kept_first]
    return PairSurface(features=features, bins=bins, cells=cells)


def _axis(job: PairsJob, name: str) -> tuple[list[Bin], Ints]:
    """Ranges with round ends or the commonest levels, then special codes and missing values; and each row's bin."""
    cells, special = job.rows[name], job.codes[name]
    known = (cells.notna() & ~cells.isin(special)).to_numpy()
    values, shares = cells[known], job.shares[known]
    if name in job.ordered and values.nunique() > _BINS:
        points, is_date = numbers(values), pd.api.types.is_datetime64_any_dtype(values)
        cuts = quantile_cuts(points, _BINS, shares)
        ends: list[Value] = [json_value(values.iloc[int(np.argmax(points == cut))]) for cut in cuts]
        if len(cuts) > 1 and not is_date:
            cuts = rounded_cuts(cuts, points, masses(points, _BINS, shares))
            ends = cuts.tolist()
        bins = [Bin(kind="range", above=above, up_to=up_to) for above, up_to in pairwise([None, *ends, None])]
        own = codes_of(points, cuts)
    else:
        own, levels = pd.factorize(values, sort=True)
        kept = commonest(own, len(levels) if len(levels) <= _BINS + 1 else _BINS, shares)
        bins = [*(Bin(kind="value", value=json_value(level)) for level in levels[kept]), Bin(kind="other")]
        own = np.where(np.isin(own, kept), np.searchsorted(kept, own), len(kept))
    codes = np.full(len(cells), len(bins) + len(special))
    codes[known] = own
    for code, value in enumerate(special, len(bins)):
        codes[cells.isin([value])] = code
    return [*bins, *(Bin(kind="value", value=value) for value in [*special, None])], codes


def _plan_indices(
    context: Context, job: PairsJob, instances: Sequence[Instance]
) -> tuple[list[Task[list[Interaction]]], list[str]]:
    """The tasks, and the instances that get none. For trees one serves all, as counting the reference is most of it."""
    if not instances:
        return [], []
    reference = context.explanations.default.table_reference
    job = replace(job, rows=reference.whole, shares=row_shares(len(reference.whole), reference.whole_weights))
    add, tasks, unmeasured = partial(context.tasks.add, "pairs"), [], []
    trees = job.trees()
    if trees and (seconds := trees.seconds(len(job.rows), len(instances))) and seconds[1] <= job.tree_seconds:
        for output in dict.fromkeys(instance.output for instance in instances):
            frames = {instance.name: instance.frame for instance in instances if instance.output == output}
            call = partial(indices_from_trees, replace(job, output=output), frames)
            about = f"{job.model.name}, {next(iter(frames)) if len(frames) == 1 else f'{len(frames):,} instances'}"
            tasks.append(add(about, Cost("tree patterns", seconds=seconds[1]), call, packages=TREE_PACKAGES))
        return tasks, []
    for instance in instances:
        if route := _instance_route(job, instance.frame):
            own_job = replace(job, output=instance.output)
            call = partial(indices_from_calls, own_job, instance.name, instance.frame, route.method)
            tasks.append(add(f"{job.model.name}, {instance.name}", route, call))
        else:
            unmeasured.append(instance.name)
    return tasks, unmeasured


def indices_from_trees(job: PairsJob, instances: dict[str, pd.DataFrame]) -> list[Interaction]:
    trees = job.trees()
    assert trees is not None
    pairs = trees.pairs_among(job.candidates)
    values = trees.indices(stack(list(instances.values())), trees.count(job.rows, job.shares), pairs)
    by_instance = zip(instances, map(Intervals.exact, values), strict=True)
    return [record for name, row in by_instance for record in _recorded(job, name, pairs, row)]


def _instance_route(job: PairsJob, instance: pd.DataFrame) -> Cost | None:
    """None if the budget does not reach."""
    if job.is_linear:
        return Cost("linear terms")
    every_row = 2 ** len(_in_play(job, RowContrast.of(instance, job.rows, job.players))) * len(job.rows)
    if len(job.candidates) <= MOST_PLAYERS and every_row <= job.side_budget:
        return Cost("every row", every_row)
    enough = calls.index_draws_within(job.side_budget, len(job.candidates)) >= calls.LEAST_INDEX_DRAWS
    return Cost("sampled", job.side_budget) if enough else None


def indices_from_calls(job: PairsJob, name: str, instance: pd.DataFrame, route: str) -> list[Interaction]:
    pairs, count = pairs_of(job.candidates[:MOST_PLAYERS]), len(job.candidates)
    if route == "linear terms":
        return _recorded(job, name, pairs, Intervals.exact(np.zeros(len(pairs))))
    contrast = RowContrast.of(instance, job.rows, job.players)
    predictor, random = job.predictor(contrast.rows), stream(job.seed, "pairs of an instance")
    if route == "every row":
        values = calls.enumerated_indices(predictor, _in_play(job, contrast), pairs)
        return _recorded(job, name, pairs, values)
    absent = 1 + draw_rows(job.shares, calls.screening_draws(count, job.side_budget), random)
    pairs = pairs_of(calls.most_interacting(predictor, np.zeros_like(absent), absent, job.candidates))
    draws = calls.index_draws_within(job.side_budget, count)
    return _recorded(job, name, pairs, calls.sampled_indices(predictor, pairs, draws, random))


def _in_play(job: PairsJob, contrast: RowContrast) -> Ints:
    """The players of the pairs, and the others that can change a mixed row. The rest change no index."""
    differing = np.flatnonzero(contrast.differs.any(axis=0))
    return np.union1d(job.candidates, np.intersect1d(differing, _players_with(job.players, job.model.columns)))


def _recorded(job: PairsJob, instance: str, pairs: Ints, values: Intervals) -> list[Interaction]:
    return [
        Interaction(instance=instance, features=job.names(pairs[place]), **dict(Estimate.of(values.at(place))))
        for place in calls.largest_first(np.abs(values.value))
    ]
