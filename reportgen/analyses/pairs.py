"""Which pairs of features act together, over the table and at the instances."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from reportgen.analyses.describe import shapes_call
from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import Key
from reportgen.core.numbers import magnitude
from reportgen.core.seeds import stream
from reportgen.data.table import json_value, stack, with_columns
from reportgen.engine.tasks import Cost, Deferred, Task
from reportgen.methods.column import numbers
from reportgen.methods.pairs.calls import (
    LEAST_INDEX_DRAWS,
    MOST_CELL_DRAWS,
    MOST_PLAYERS,
    ROWS_A_CELL_DRAW,
    Blocks,
    Intervals,
    PairStatistics,
    Predictor,
    enumerated_indices,
    enumerated_statistics,
    exact_cell_means,
    index_draws_within,
    largest_first,
    most_interacting,
    pairs_of,
    sampled_cell_means,
    sampled_indices,
    sampled_statistics,
    screening_draws,
    variance,
)
from reportgen.methods.scale import Scale, interaction_scale
from reportgen.methods.shapley.effort import affordable_seconds
from reportgen.methods.shapley.game import Players, RowContrast
from reportgen.methods.shapley.shortcuts import MarginShortcut, ModelWithShortcut
from reportgen.models.model import Model
from reportgen.models.structure import TREE_PACKAGES
from reportgen.planner.context import Context, plan_comparison
from reportgen.planner.instances import Instance
from reportgen.schema.base import Estimate, PredictionEstimate, Record, Value
from reportgen.schema.effects import (
    LEAST_CELL_ROWS,
    LEAST_PAIR_ROWS,
    Bin,
    ComparePairs,
    Interaction,
    MeasuredPairs,
    Pair,
    PairsObstacle,
    PairsResult,
    PairSurface,
    Route,
)
from reportgen.schema.records import LinkScale, varied_shapes
from reportgen.stats.bins import codes_of, commonest, masses, quantile_cuts
from reportgen.stats.means import effective_size, row_shares
from reportgen.stats.sampling import draw_rows

if TYPE_CHECKING:
    from reportgen.methods.pairs.trees import TreePairs

# For a spec without `comparisons`.
_DEFAULT_BUDGET = 50_000
_MOST_DEFAULT_FEATURES = 50
_LEAST_DEFAULT_ROWS = 30  # as for the default local effects

_TREE_PATIENCE = 5  # exact values of trees may take this many times as long as the estimate that they replace
_SIDE_SHARE = 5
_BINS = 5  # beside that of missing values
_MOST_FURTHER_DECIMALS = 6

# A pair, and the cell of each row, become the mean interaction in each cell.
CellMeans = Callable[[Ints, Ints], Intervals]


@plan_comparison.register
def _plan_pairs(entry: ComparePairs, context: Context, key: Key) -> Iterator[Deferred[PairsResult]]:
    instances = context.instances_named(entry.instances, key) if context.instances or entry.instances else []
    for model in context.models_named(entry.models):
        yield _plan_section(context, entry, model, context.output_for(entry, key), instances)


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
    return entry if varied_shapes(shapes_call(context, model, with_partner=False)()) else None


def _plan_section(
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
    about, call = f"{name}, {len(job.rows):,} rows", partial(measure, job, route)
    packages = TREE_PACKAGES if route == "tree patterns" else ()
    task = context.tasks.add("pairs", about, _cost(job, route), call, models=[job.model], packages=packages)
    indices, unmeasured = _plan_indices(context, job, instances)

    def finish() -> PairsResult:
        measured = task.result()
        if measured.obstacle:
            return section(obstacle=measured.obstacle)
        interactions = [index for part in indices for index in part.result().interactions]
        return section(**dict(measured), interactions=interactions, unmeasured=unmeasured)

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

    def names(self, pair: Ints) -> tuple[str, str]:
        names = list(self.players)
        return names[pair[0]], names[pair[1]]

    def predictor(self, rows: pd.DataFrame) -> Predictor:
        return Predictor(self.model, self.output, self.scale, self.explained, rows, self.players)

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

        return TreePairs.of(*summed, self.players, self.model.outputs.index(self.output))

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
    taken = _players_with(context, subject.model.columns)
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
        wanted=np.intersect1d(taken, _players_with(context, entry.features or study.features)),
        budget=entry.budget,
        seed=study.spec.seed,
    )


def _players_with(context: Context, features: Sequence[str]) -> Ints:
    named = set(features)
    return np.flatnonzero([not named.isdisjoint(members) for members in context.study.players.values()])


def _obstacle(context: Context, job: PairsJob) -> PairsObstacle | None:
    if round(effective_size(job.shares)) < LEAST_PAIR_ROWS:
        return "few rows"
    if len(job.candidates) < 2:
        return "one feature"
    return "unrepeatable" if context.probes[job.model.name].repeat_difference else None


def _route(job: PairsJob) -> Route | None:
    """The first that the budget affords, the exact ones first."""
    if job.is_linear:
        return "linear terms"
    seconds = _tree_seconds(job, rows=1)
    if seconds is not None and seconds[0] <= _TREE_PATIENCE * affordable_seconds(job.budget):
        return "tree patterns"
    if len(job.candidates) <= MOST_PLAYERS and _rows_to_enumerate(job) <= job.budget:
        return "every row"
    return "sampled" if Blocks.within(job.budget, len(job.varying), len(job.candidates)) else None


def _tree_seconds(job: PairsJob, rows: int) -> tuple[float, float] | None:
    trees = job.trees()
    return None if trees is None else trees.seconds(len(job.rows), rows)


def _rows_to_enumerate(job: PairsJob) -> int:
    count = len(job.candidates)
    return len(job.rows) ** 2 * (len(job.varying) + count * (count - 1) // 2) + len(job.rows)


def _cost(job: PairsJob, route: Route) -> Cost:
    if route == "sampled":
        return Cost(route, job.budget + job.side_budget)
    if route == "every row":
        return Cost(route, _rows_to_enumerate(job))
    seconds = _tree_seconds(job, rows=1)
    return Cost(route, len(job.rows)) if seconds is None else Cost(route, seconds=seconds[0])


def measure(job: PairsJob, route: Route) -> MeasuredPairs:
    """Each pair's strength over the table, and the surface of the strongest."""
    routes = {"linear terms": _linear, "tree patterns": _from_trees, "every row": _enumerated, "sampled": _sampled}
    return routes[route](job).revised(route=route)


def _linear(job: PairsJob) -> MeasuredPairs:
    predictor = job.predictor(job.rows)
    total = float(variance(predictor.own(np.arange(len(job.rows))), job.shares))
    pairs = pairs_of(job.candidates[:MOST_PLAYERS])
    zeros = np.zeros(len(pairs))
    return _pairs_recorded(job, PairStatistics.exact(pairs, zeros, zeros, 0.0, total, predictor.rounding), None)


def _from_trees(job: PairsJob) -> MeasuredPairs:
    trees = job.trees()
    assert trees is not None
    counts = trees.count(job.rows, job.shares)

    def means(pair: Ints, cell_of_row: Ints) -> Intervals:
        return exact_cell_means(trees.interaction(job.rows, counts, pair), job.shares, cell_of_row)

    statistics = trees.statistics(job.rows, job.shares, counts, trees.pairs_among(job.candidates))
    return _pairs_recorded(job, statistics, means)


def _enumerated(job: PairsJob) -> MeasuredPairs:
    predictor = job.predictor(job.rows)
    statistics, by_row = enumerated_statistics(predictor, job.shares, job.varying, job.candidates)

    def means(pair: Ints, cell_of_row: Ints) -> Intervals:
        return exact_cell_means(by_row[(statistics.pairs == pair).all(axis=1)][0], job.shares, cell_of_row)

    return _pairs_recorded(job, statistics, means).revised(saturated=predictor.saturated)


def _sampled(job: PairsJob) -> MeasuredPairs:
    # No name is in the seed, so that models are compared on the same rows.
    predictor, random = job.predictor(job.rows), stream(job.seed, "pairs")
    draws = screening_draws(len(job.candidates), job.budget)
    present, absent = draw_rows(job.shares, 2 * draws, random).reshape(2, draws)
    kept = most_interacting(predictor, present, absent, job.candidates)
    blocks = Blocks.within(job.budget, len(job.varying), len(job.candidates))
    assert blocks is not None
    statistics = sampled_statistics(predictor, job.shares, job.varying, kept, blocks, random)

    def means(pair: Ints, cell_of_row: Ints) -> Intervals:
        draws = min(job.side_budget // (ROWS_A_CELL_DRAW * (int(cell_of_row.max()) + 1)), MOST_CELL_DRAWS)
        return sampled_cell_means(predictor, pair, job.shares, cell_of_row, draws, random)

    measured = _pairs_recorded(job, statistics, means)
    return measured.revised(saturated=predictor.saturated, screened=len(kept) < len(job.candidates))


def _pairs_recorded(job: PairsJob, statistics: PairStatistics, means: CellMeans | None) -> MeasuredPairs:
    share, strength, h2 = statistics.share, statistics.strength, statistics.h2
    has_share = not np.isnan(share.value[0])
    if not has_share and not strength.high.any():
        return MeasuredPairs(obstacle="constant prediction")
    order = largest_first(strength.value)
    pairs = []
    for position in order:
        value, low, high = strength.at(position)
        h2_value, h2_low, h2_high = (None if np.isnan(end) else end for end in h2.at(position))
        features = job.names(statistics.pairs[position])
        pairs.append(
            Pair(features=features, strength=value, low=low, high=high, h2=h2_value, h2_low=h2_low, h2_high=h2_high)
        )
    measured = MeasuredPairs(share=Estimate.of(share.at(0)) if has_share else None, pairs=pairs)
    for position, pair in zip(order, pairs, strict=True):
        # A group has no axis to draw.
        if means and pair.low > 0 and all(job.players[name] == (name,) for name in pair.features):
            return measured.revised(surface=_surface(job, statistics.pairs[position], means))
    return measured


def _surface(job: PairsJob, pair: Ints, means: CellMeans) -> PairSurface | None:
    """None where too few cells have enough rows to show a pattern."""
    features = job.names(pair)
    (first_bins, first), (second_bins, second) = (
        _binned(job.rows[name], job.shares, job.codes[name], ordered=name in job.ordered) for name in features
    )
    shape = len(first_bins), len(second_bins)
    codes = np.ravel_multi_index((first, second), shape)
    shown = (np.bincount(codes, minlength=shape[0] * shape[1]) >= LEAST_CELL_ROWS).reshape(shape)
    kept_first, kept_second = (np.flatnonzero(shown.any(axis=axis)).tolist() for axis in (1, 0))
    if min(len(kept_first), len(kept_second)) < 2:
        return None
    # The rows of the small cells count towards the centre, as one further cell.
    occurring, cell_of_row = np.unique(np.where(shown.ravel()[codes], codes, shown.size), return_inverse=True)
    by_cell = means(pair, cell_of_row)

    def cell(row: int, column: int) -> PredictionEstimate | None:
        place = int(np.searchsorted(occurring, row * shape[1] + column))
        return PredictionEstimate.of(by_cell.at(place)) if shown[row, column] else None

    return PairSurface(
        features=features,
        bins=([first_bins[row] for row in kept_first], [second_bins[column] for column in kept_second]),
        cells=[[cell(row, column) for column in kept_second] for row in kept_first],
    )


def _binned(values: pd.Series, shares: Floats, special: list[float], *, ordered: bool) -> tuple[list[Bin], Ints]:
    """The bins, of which the last are for special codes and missing values, and each row's."""
    known = (values.notna() & ~values.isin(special)).to_numpy()
    cut = _ranges if ordered and values[known].nunique() > _BINS else _levels
    bins, known_codes = cut(values[known], shares[known])
    codes = np.full(len(values), -1)
    for value in special:
        codes[values.isin([value])] = len(bins)
        bins.append(Bin(kind="value", value=value))
    codes[values.isna()] = len(bins)
    codes[known] = known_codes
    return [*bins, Bin(kind="value")], codes


def _levels(values: pd.Series, shares: Floats) -> tuple[list[Bin], Ints]:
    """The commonest levels in their own order, and one bin for the rest."""
    codes, levels = pd.factorize(values, sort=True)
    count = len(levels) if len(levels) <= _BINS + 1 else _BINS
    kept = commonest(codes, count, shares)
    bin_of_level = np.full(len(levels), len(kept))
    bin_of_level[kept] = np.arange(len(kept))
    bins = [Bin(kind="value", value=json_value(levels[level])) for level in kept]
    return [*bins, Bin(kind="other")], bin_of_level[codes]


def _ranges(values: pd.Series, shares: Floats) -> tuple[list[Bin], Ints]:
    """Of about equal weight. A number's ranges have round ends."""
    points = numbers(values)
    cuts = quantile_cuts(points, _BINS, shares)
    ends: list[Value] = [json_value(values.iloc[int(np.argmax(points == cut))]) for cut in cuts]
    if len(cuts) > 1 and not pd.api.types.is_datetime64_any_dtype(values):
        cuts = _rounded(cuts, points, masses(points, _BINS, shares))
        ends = cuts.tolist()
    bins = [Bin(kind="range", above=above, up_to=up_to) for above, up_to in pairwise([None, *ends, None])]
    return bins, codes_of(points, cuts)


def _rounded(cuts: Floats, points: Floats, alone: Floats) -> Floats:
    """With as few decimals as keep the cuts apart, and the values of `alone` in bins of their own."""
    fewest, distinct = -magnitude(float(np.diff(cuts).min()) / 2), np.unique(points)
    for decimals in range(fewest, fewest + _MOST_FURTHER_DECIMALS):
        rounded = np.array([round(float(cut), decimals) + 0.0 for cut in cuts])
        if np.isin(codes_of(distinct, rounded), codes_of(alone, rounded)).sum() == len(alone):
            return rounded
    return cuts


class Indices(Record):
    interactions: list[Interaction]


def _plan_indices(
    context: Context, job: PairsJob, instances: Sequence[Instance]
) -> tuple[list[Task[Indices]], list[str]]:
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
            call = partial(indices_from_trees, replace(job, output=output), frames)
            about = f"{job.model.name}, {next(iter(frames)) if len(frames) == 1 else f'{len(frames):,} instances'}"
            tasks.append(add(about, Cost("tree patterns", seconds=seconds[1]), call, packages=TREE_PACKAGES))
        return tasks, []
    for instance in instances:
        effort = _instance_effort(job, instance.frame)
        if effort is None:
            unmeasured.append(instance.name)
            continue
        route, model_rows = effort
        own_job = replace(job, output=instance.output)
        call = partial(indices_from_calls, own_job, instance.name, instance.frame, route)
        tasks.append(add(f"{job.model.name}, {instance.name}", Cost(route, model_rows), call))
    return tasks, unmeasured


def indices_from_trees(job: PairsJob, instances: dict[str, pd.DataFrame]) -> Indices:
    trees = job.trees()
    assert trees is not None
    pairs = trees.pairs_among(job.candidates)
    values = trees.indices(stack(list(instances.values())), trees.count(job.rows, job.shares), pairs)
    by_instance = zip(instances, map(Intervals.exact, values), strict=True)
    return Indices(interactions=[record for name, row in by_instance for record in _recorded(job, name, pairs, row)])


def _instance_effort(job: PairsJob, instance: pd.DataFrame) -> tuple[Route, int] | None:
    """The route for `indices_from_calls`, and its model rows. None if the budget does not reach."""
    if job.is_linear:
        return "linear terms", 0
    in_play = _in_play(job, RowContrast.of(instance, job.rows, job.players))
    every_row = 2 ** len(in_play) * len(job.rows)
    if len(job.candidates) <= MOST_PLAYERS and every_row <= job.side_budget:
        return "every row", every_row
    enough = index_draws_within(job.side_budget, len(job.candidates)) >= LEAST_INDEX_DRAWS
    return ("sampled", job.side_budget) if enough else None


def indices_from_calls(job: PairsJob, name: str, instance: pd.DataFrame, route: Route) -> Indices:
    if route == "linear terms":
        pairs = pairs_of(job.candidates[:MOST_PLAYERS])
        return Indices(interactions=_recorded(job, name, pairs, Intervals.exact(np.zeros(len(pairs)))))
    contrast = RowContrast.of(instance, job.rows, job.players)
    predictor = job.predictor(contrast.rows)
    if route == "every row":
        pairs = pairs_of(job.candidates)
        values = enumerated_indices(predictor, job.shares, _in_play(job, contrast), pairs)
    else:
        random = stream(job.seed, "pairs of an instance")
        draws = screening_draws(len(job.candidates), job.side_budget)
        absent = 1 + draw_rows(job.shares, draws, random)
        pairs = pairs_of(most_interacting(predictor, np.zeros_like(absent), absent, job.candidates))
        draws = index_draws_within(job.side_budget, len(job.candidates))
        values = sampled_indices(predictor, job.shares, pairs, draws, random)
    return Indices(interactions=_recorded(job, name, pairs, values))


def _in_play(job: PairsJob, contrast: RowContrast) -> Ints:
    """The players of the pairs, and the others that can change a mixed row. The rest change no index."""
    taken = [not set(members).isdisjoint(job.model.columns) for members in job.players.values()]
    return np.union1d(job.candidates, np.flatnonzero(contrast.differs.any(axis=0) & np.array(taken)))


def _recorded(job: PairsJob, instance: str, pairs: Ints, values: Intervals) -> list[Interaction]:
    records = []
    for position in largest_first(np.abs(values.value)):
        value, low, high = values.at(position)
        features = job.names(pairs[position])
        records.append(Interaction(instance=instance, features=features, value=value, low=low, high=high))
    return records
