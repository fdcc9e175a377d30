"""For each feature, the nearest plausible value that changes an instance's outcome."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reportgen.analyses.counterfactuals import LAST_DIGITS, stated_value
from reportgen.core.arrays import Bools, Floats
from reportgen.core.numbers import magnitude
from reportgen.data.table import column_like
from reportgen.engine.tasks import Cost
from reportgen.methods.column import Axis, Column, numbers, quantities
from reportgen.methods.profiles import Grids, predict_grids
from reportgen.models.model import Model
from reportgen.planner.context import Addition, Context
from reportgen.planner.instances import Instance
from reportgen.schema.base import Record, Value
from reportgen.schema.explanations import Counterfactual, Extent, Flip, OtherFlip
from reportgen.schema.results import Results

_DIGITS = 3
# The unit of rounding lies between these many steps of the search: a thousandth to a hundredth of the column's spread.
_FINEST_STEPS = 100
_COARSEST_STEPS = 1_000

_NEAREST_CROSSINGS = 12  # narrowed for each feature, besides the first and the last
_SECTIONS = 16

# A stretch with ends that holds less than this share of the data's rows is narrow.
_WIDE_SHARE = 0.25
# Rounding may move an end by at most this share of the range searched.
_MOST_ROUNDING = 0.02

Tried = dict[Any, float]  # predictions by the feature's value


def plan_flips(context: Context) -> Addition | None:
    """Its addition comes after that of the counterfactuals, which it brings into line with the flips."""
    decision = context.study.spec.decision
    if decision is None:
        return None
    planned = [
        _plan_instance(context, model, instance, decision.cutoff)
        for model in context.study.explained
        for instance in context.instances
    ]

    def add(results: Results) -> Results:
        flips, answers = [], results.counterfactuals
        for finish in planned:
            found, answers = finish(answers)
            flips += found
        return results.revised(flips=flips, counterfactuals=answers)

    return add


def _plan_instance(
    context: Context, model: str, instance: Instance, cutoff: float
) -> Callable[[list[Counterfactual]], tuple[list[Flip], list[Counterfactual]]]:
    study = context.study
    free = [name for name in study.features if not study.spec.feature(name).fixed]
    grids = {name: _values_to_try(context, instance, name) for name in free}
    grids = {name: grid for name, grid in grids.items() if len(grid)}
    axes = {name: context.grids.columns[name].axis for name in grids if context.grids.is_continuous(name)}
    query = context.profiles.query(instance, free)
    cost = Cost("grid, then bisection", sum(map(len, grids.values())))
    call = partial(search, study.models[model], instance.frame, grids, axes, instance.output, cutoff)
    task = context.tasks.add("flips", f"{model}, {instance.name}", cost, call, models=[study.models[model]])

    def flip(feature: str) -> Flip:
        trials = task.result().by_feature.get(feature)
        no_flip = Flip(
            model=model,
            instance=instance.name,
            feature=feature,
            value=None,
            prediction=None,
            judged=query.judged(feature),
            only_implausible=trials is not None,
        )
        if trials is None:
            return no_flip
        column = context.grids.columns[feature]
        (flags,) = query.flags(feature, column.typed(trials.values))
        if column.ordered and not column.coded:
            allowed = np.array([flag is not False for flag in flags])
            return _number_flip(no_flip, trials, allowed, column, column.positions(instance.frame[feature])[0])
        return _level_flip(no_flip, trials, flags, column)

    def in_line(answer: Counterfactual, flips: dict[str, Flip]) -> Counterfactual:
        feature, *further = answer.changes
        if (answer.model, answer.instance) != (model, instance.name) or further or flips[feature].extent is None:
            return answer
        column = context.grids.columns[feature]
        own = column.positions(instance.frame[feature])[0]
        return _at_the_flip(answer, flips[feature], task.result().by_feature[feature], column, own)

    def finish(answers: list[Counterfactual]) -> tuple[list[Flip], list[Counterfactual]]:
        flips = {feature: flip(feature) for feature in free}
        return list(flips.values()), [in_line(answer, flips) for answer in answers]

    return finish


def _values_to_try(context: Context, instance: Instance, feature: str) -> pd.Series:
    """The search grid, on the side of the instance's value that `change` allows. A missing value has no sides."""
    grid, column = context.grids.for_search(feature, instance), context.grids.columns[feature]
    change = context.study.spec.feature(feature).change
    if change is None:
        return grid
    own = column.positions(instance.frame[feature])[0]
    if np.isnan(own):
        return grid
    positions = column.positions(grid)
    return grid[positions >= own if change == "up" else positions <= own].reset_index(drop=True)


class Trials(Record):
    """One feature's values in order, with the model's prediction at each."""

    values: list[Value]
    predictions: list[float]
    flipped: list[bool]


class TrialsByFeature(Record):
    by_feature: dict[str, Trials]  # only of features that change the decision somewhere


def search(
    model: Model, instance: pd.DataFrame, grids: Grids, axes: Mapping[str, Axis], output: str, cutoff: float
) -> TrialsByFeature:
    """Predicts for one row along each grid. Features in `axes` are continuous, and get values in between too."""
    column = model.outputs.index(output)
    prediction = float(model.predict(instance)[0, column])
    starts_above = prediction >= cutoff
    if starts_above:
        cutoff -= LAST_DIGITS * max(abs(prediction), abs(cutoff))  # as for a counterfactual
    tried: dict[str, Tried] = {feature: {} for feature in grids}

    def try_values(values: Grids) -> None:
        values = {feature: grid for feature, grid in values.items() if len(grid)}
        for feature, predictions in predict_grids(model, instance, values).items():
            tried[feature] |= dict(zip(values[feature], predictions[0, :, column].tolist(), strict=True))

    def flips(prediction: float) -> bool:
        return (prediction >= cutoff) != starts_above

    while grids:
        try_values(grids)
        finer = {
            feature: _between_crossings(tried[feature], cutoff, instance[feature], axes[feature])
            for feature in grids
            if feature in axes
        }
        grids = {feature: grid for feature, grid in finer.items() if len(grid)}

    # The page quotes round numbers, so the model must confirm those too.
    round_values = {}
    for feature, axis in axes.items():
        flipping = [value for value, prediction in tried[feature].items() if flips(prediction)]
        if flipping and axis.kind == "numeric":
            round_values[feature] = _round_values_near(flipping, tried[feature], axis)
    try_values(round_values)

    by_feature = {}
    for feature, predictions in tried.items():
        values = sorted(predictions) if feature in axes else list(predictions)
        flipped = [flips(predictions[value]) for value in values]
        if any(flipped):
            by_feature[feature] = Trials(
                values=[stated_value(value, instance[feature]) for value in values],
                predictions=[predictions[value] for value in values],
                flipped=flipped,
            )
    return TrialsByFeature(by_feature=by_feature)


def _between_crossings(tried: Tried, cutoff: float, own: pd.Series, axis: Axis) -> pd.Series:
    """New points between neighbours that lie on different sides, down to the axis's step."""
    values = sorted(tried)
    points = numbers(column_like(axis.like, values))
    crossings = np.flatnonzero(np.diff([tried[value] >= cutoff for value in values]))
    start = np.nan_to_num(quantities(own, axis.special)[0], nan=np.median(points))
    nearest = crossings[np.argsort(np.abs(points[crossings] - start), kind="stable")[:_NEAREST_CROSSINGS]]
    inner: list[float] = []
    # A change that lasts begins at the first crossing or the last.
    for crossing in sorted({*nearest, *crossings[:1], *crossings[-1:]}):
        low, high = points[crossing : crossing + 2]
        sections = axis.snap(np.linspace(low, high, _SECTIONS + 1))
        inner += sections[(sections > low) & (sections < high)].tolist()
    return _untried(inner, tried, axis)


def _round_values_near(values: list[float], tried: Tried, axis: Axis) -> pd.Series:
    """The round numbers on either side of each value, within the range already searched."""
    low, high = min(tried), max(tried)
    near = [rounded for value in values for rounded in _round_numbers_around(value, axis.step)]
    return _untried([value for value in near if low < value < high], tried, axis)


def _round_numbers_around(value: float, step: float) -> tuple[float, float]:
    """The nearest round numbers at or below and at or above a value: (42.1, 42.2) for 42.1151.

    They have three significant digits, or more where the column's spread, which `step` follows, is narrow.
    """
    unit = 10.0 ** (magnitude(value) - _DIGITS + 1) if value else 0.0
    unit = min(max(unit, _FINEST_STEPS * step), _COARSEST_STEPS * step)
    # Rounding and printing remove binary noise, as in 0.3 / 0.1 and 3 * 0.1.
    units = round(value / unit, 6)
    return float(f"{math.floor(units) * unit:.12g}"), float(f"{math.ceil(units) * unit:.12g}")


def _untried(points: list[float], tried: Collection[Any], axis: Axis) -> pd.Series:
    typed = column_like(axis.like, axis.values(points)).drop_duplicates()
    return typed[np.array([value not in tried for value in typed], dtype=bool)]


def _level_flip(no_flip: Flip, trials: Trials, flags: list[bool | None], column: Column) -> Flip:
    """The levels that change the decision and are not implausible, the commonest first."""
    candidates = [point for point, flag in enumerate(flags) if trials.flipped[point] and flag is not False]
    if not candidates:
        return no_flip
    shares = column.weights(column.typed(trials.values))
    best, *others = sorted(candidates, key=lambda point: -shares[point])
    return no_flip.revised(
        value=trials.values[best],
        prediction=trials.predictions[best],
        judged=flags[best] is not None,
        only_implausible=False,
        others=[OtherFlip(low=trials.values[point], high=trials.values[point]) for point in others],
    )


def _number_flip(no_flip: Flip, trials: Trials, allowed: Bools, column: Column, own: float) -> Flip:
    """The stretches of a number or a date. Where `own` is NaN, nearness is to the median."""
    points = numbers(column.typed(trials.values))
    start = own
    if np.isnan(own):
        start = float(np.median(column.ascending if len(column.ascending) else points))
    stretches = _flipping_stretches(points, np.array(trials.flipped), allowed, start)
    if not stretches:
        return no_flip
    round_points = np.zeros(len(points), dtype=bool)
    if column.kind == "numeric" and not column.discrete:
        around = partial(_round_numbers_around, step=column.axis.step)
        round_points[:] = [isinstance(value, float) and value in around(value) for value in trials.values]

    def described(stretch: Stretch) -> OtherFlip:
        low, high = _rounded_ends(stretch, points, round_points)
        return OtherFlip(low=trials.values[low], high=trials.values[high], extent=stretch.extent)

    best = _best_stretch(stretches, points, start, column.ascending)
    nearest, direction = best.nearest, None
    if not np.isnan(own):
        direction = "up" if points[nearest] > own else "down"
    elif best.extent != "any":
        # With no value to start from, the one to report is where the curve crosses.
        nearest = best.last if best.extent == "or less" else best.first
    before = best.first - 1 if direction == "up" else best.last + 1
    return no_flip.revised(
        **dict(described(best)),
        elsewhere=len(stretches) > 1,
        others=[described(stretch) for stretch in stretches if stretch is not best],
        nearer_implausible=direction is not None and 0 <= before < len(points) and trials.flipped[before],
        value=trials.values[nearest],
        prediction=trials.predictions[nearest],
        only_implausible=False,
        direction=direction,
    )


@dataclass(frozen=True)
class Stretch:
    """Consecutive points that all change the decision, by their positions among the points tried."""

    first: int
    last: int
    nearest: int
    extent: Extent


def _flipping_stretches(points: Floats, flipped: Bools, allowed: Bools, start: float) -> list[Stretch]:
    """`points` ascend, and `flipped` and `allowed` have an entry for each."""
    edges = np.flatnonzero(np.diff(flipped & allowed, prepend=False, append=False))
    stretches = []
    for first, stop in zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True):
        nearest = first + int(np.abs(points[first:stop] - start).argmin())
        stretches.append(Stretch(first, stop - 1, nearest, _extent(flipped[:first], flipped[stop:])))
    return stretches


def _best_stretch(stretches: list[Stretch], points: Floats, start: float, data: Floats) -> Stretch:
    """The nearest to `start` that is open-ended or wide; failing that, the nearest. `data` are ascending."""

    def preference(stretch: Stretch) -> tuple[bool, float]:
        rows = np.searchsorted(data, points[stretch.last], "right") - np.searchsorted(data, points[stretch.first])
        narrow = stretch.extent == "between" and bool(rows < _WIDE_SHARE * len(data))
        return narrow, abs(points[stretch.nearest] - start)

    return min(stretches, key=preference)


def _extent(flipped_below: Bools, flipped_above: Bools) -> Extent:
    if flipped_below.all() and flipped_above.all():
        return "any"
    if flipped_above.all():
        return "or more"
    return "or less" if flipped_below.all() else "between"


def _rounded_ends(stretch: Stretch, points: Floats, round_points: Bools) -> tuple[int, int]:
    """The positions of the outermost round points in the stretch. An end that has none close by stays as it is."""
    first, last = stretch.first, stretch.last
    inside = first + np.flatnonzero(round_points[first : last + 1])
    if not len(inside):
        return first, last
    most = _MOST_ROUNDING * (points[-1] - points[0])
    low = inside[0] if points[inside[0]] - points[first] <= most else first
    high = inside[-1] if points[last] - points[inside[-1]] <= most else last
    return int(low), int(high)


def _at_the_flip(answer: Counterfactual, flip: Flip, trials: Trials, column: Column, own: float) -> Counterfactual:
    """A single change, moved from its coarser grid to where its stretch sets in, so that a page gives one number."""
    stretches: list[Flip | OtherFlip] = [flip, *flip.others]
    (point,) = numbers(column.typed([answer.changes[flip.feature]]))
    ends = numbers(column.typed([end for stretch in stretches for end in (stretch.low, stretch.high)])).reshape(-1, 2)
    place = int(np.abs(np.clip(point, ends[:, 0], ends[:, 1]) - point).argmin())
    stretch = stretches[place]
    if stretch.extent == "any":
        return answer
    from_above = stretch.extent == "or less" if np.isnan(own) else own > ends[place, 1]
    value = stretch.high if from_above else stretch.low
    return answer.revised(changes={flip.feature: value}, prediction=trials.predictions[trials.values.index(value)])
