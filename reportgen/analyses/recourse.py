"""What would change an instance's outcome: the fewest plausible changes, and the nearest one of each feature."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.numbers import magnitude
from reportgen.data.table import column_like, json_value, with_columns
from reportgen.engine.tasks import Cost, Deferred, Task
from reportgen.methods import counterfactual
from reportgen.methods.column import Axis, Column, numbers, quantities
from reportgen.methods.counterfactual import ChangedRows, FeatureOptions, ValueGrid
from reportgen.methods.plausibility.model import FeatureRule, PlausibilityModel
from reportgen.methods.profiles import Grids, predict_grids
from reportgen.methods.shapley.game import batch_rows
from reportgen.models.model import FAILURES, LARGEST, ROUNDING, Model, quiet
from reportgen.planner.context import Addition, Context
from reportgen.planner.instances import Instance
from reportgen.planner.study import Constraints
from reportgen.schema.base import Record, Value
from reportgen.schema.explanations import Counterfactual, CounterfactualSearch, Extent, Flip, OtherFlip
from reportgen.schema.results import Results

_DIGITS = 3  # significant ones, of a value that a page quotes
_ROUNDER_DIGITS = 2  # which a counterfactual tries first
_NEAR_CUTOFF = 1e-4  # as a share of the size of the predictions; far more than any rounding
_LAST_DIGITS = 1e-14  # likewise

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


def plan_recourse(context: Context) -> Addition | None:
    study, spec, decision = context.study, context.study.spec, context.study.spec.decision
    if decision is None or not context.instances:
        return None
    free = [name for name in study.features if not spec.feature(name).fixed]
    rounder = {name: _value_grid(context, name, _ROUNDER_DIGITS) for name in free}
    finer = {name: _value_grid(context, name, _DIGITS) for name in free if context.grids.is_continuous(name)}
    rule_tasks = {name: context.plausibility.plan_rule(name) for name in free}
    rules = PlausibilityRules(context.plausibility.model, spec.seed, study.constraints, rule_tasks)
    # Most searches end at one change or two.
    model_rows = sum(len(grid.values) for grid in rounder.values()) + counterfactual.BUDGET * (decision.changes > 1)
    cost = Cost("grids, fewest changes first", model_rows)

    @cache
    def options(instance: Instance) -> list[dict[str, FeatureOptions]]:
        row, grids = instance.frame, (rounder, finer)
        return [{name: own[name].options(row[name], spec.feature(name).change) for name in own} for own in grids]

    planned = []
    for (name, model), instance in product(study.explained.items(), context.instances):
        goal = Goal(model, instance.output, decision.cutoff, decision.adverse == "above", decision.changes)
        call = partial(find_counterfactuals, goal, instance.full_row, options(instance), rules)
        task = context.tasks.add("counterfactuals", f"{name}, {instance.name}", cost, call)
        planned.append((name, instance, task, _plan_flips(context, goal, instance, free)))

    def add(results: Results) -> Results:
        flips, answers, searches = list[Flip](), [], []
        for name, instance, task, trials in planned:
            place = {"model": name, "instance": instance.name}
            found = {feature: _flip(context, name, instance, feature, trials().get(feature)) for feature in free}
            flips += found.values()
            for searched in task.result():
                searches.append(CounterfactualSearch(**dict(searched) | place))
                for answer in searched.answers:
                    answers.append(_at_the_flip(context, answer, found, trials(), instance).revised(**place))
        return results.revised(flips=flips, counterfactuals=answers, counterfactual_searches=searches)

    return add


@dataclass(frozen=True)
class Goal:
    model: Model
    output: str
    cutoff: float
    adverse_above: bool
    most_changes: int

    def is_met(self, predictions: Floats) -> Bools:
        """Never where a prediction is NaN."""
        return predictions < self.cutoff if self.adverse_above else predictions >= self.cutoff


def _stated_value(value: Any, like: pd.Series) -> Value:
    """A single-precision number in the fewest digits that read back as the same number."""
    single = str(like.dtype).lower() == "float32" and np.float32(value) == value
    return float(str(np.float32(value))) if single else json_value(value)


# Counterfactuals


def _value_grid(context: Context, feature: str, digits: int) -> ValueGrid:
    column = context.grids.columns[feature]
    if context.grids.is_continuous(feature):
        return ValueGrid.of(column, counterfactual.round_values(column, context.grids.dense(feature), digits))
    values = context.grids.values(feature) if column.is_abridged else context.grids.dense(feature)
    return ValueGrid.of(column, [value for value in values if value not in column.special])


class Searched(CounterfactualSearch):
    """The names of the model and the instance are left empty here, so that like searches share a task."""

    answers: list[Counterfactual]


@dataclass(frozen=True)
class PlausibilityRules:
    """The spec's constraints, and the rules that the flips use too. The sample and the seed determine those."""

    model: PlausibilityModel
    seed: int
    constraints: Constraints
    tasks: dict[str, Task[FeatureRule]] = field(compare=False)

    def rule(self, feature: str) -> FeatureRule:
        """A worker may have to fit it again."""
        return self.tasks[feature].result_now()


def find_counterfactuals(
    goal: Goal, row: pd.DataFrame, options: list[dict[str, FeatureOptions]], rules: PlausibilityRules
) -> list[Searched]:
    """One search, or none if the outcome is favourable. `options` hold the round values, and then finer ones."""
    if goal.is_met(goal.model.predict(row)[:, goal.model.outputs.index(goal.output)])[0]:
        return []
    rounder, finer = options
    outcome = _Search(goal, ChangedRows(row, rounder), rules).run(goal.most_changes)
    # One change to a less round value is better than two.
    lacks_single = finer and not any(len(answer.changes) == 1 for answer in outcome.answers)
    singles = _Search(goal, ChangedRows(row, finer), rules).run(1).answers if lacks_single else []
    return [outcome.revised(answers=singles, exhaustive=True) if singles else outcome]


@dataclass
class _Search:
    goal: Goal
    rows: ChangedRows
    rules: PlausibilityRules
    model_failed: bool = False
    near_cutoff: set[bytes] = field(default_factory=set)

    def run(self, most_changes: int) -> Searched:
        plausible = partial(self.rows.plausible, model=self.rules.model, rule_of=self.rules.rule)
        problem = counterfactual.SearchProblem(self.rows.distances, self._scores, plausible, self._confirmed)
        solution = counterfactual.search(problem, most_changes)
        # A model that does not repeat itself may fail this last check.
        answers = [self._answer(candidate) for candidate in solution.candidates]
        return Searched(
            model="",
            instance="",
            most_changes=most_changes,
            answers=[answer for answer in answers if self.goal.is_met(np.array(answer.prediction))],
            features=[name for name, values in self.rows.values.items() if len(values) > 1],
            combined=[self.rows.features[position] for position in solution.combined],
            exhaustive=solution.exhaustive,
            model_failed=self.model_failed,
        )

    def _scores(self, candidates: Ints) -> tuple[Floats, Bools]:
        """The model is not asked about rows that break a constraint on a feature which they change."""
        predictions = np.full(len(candidates), np.nan)
        step = batch_rows(self.rows.row.shape[1])
        for start in range(0, len(candidates), step):
            batch = candidates[start : start + step]
            frame, met = self.rows.frame(batch), np.ones(len(batch), dtype=bool)
            for rule, columns in self.rules.constraints.columns_read.items():
                if (applies := batch[:, np.isin(self.rows.features, columns)].any(axis=1)).any():
                    met &= ~(applies & self.rules.constraints.broken(rule, frame))
            if met.any():
                predictions[start + np.flatnonzero(met)] = self._predict(frame if met.all() else frame[met])
        size = np.nanmax(np.abs(predictions), initial=abs(self.goal.cutoff))
        is_near = np.abs(predictions - self.goal.cutoff) <= _NEAR_CUTOFF * size
        self.near_cutoff.update(candidate.tobytes() for candidate in candidates[is_near])
        scores = -predictions if self.goal.adverse_above else predictions
        # The cutoff itself counts as above, so a sum that misses it by its last digit would not be below it by hand.
        margin = _LAST_DIGITS * size if self.goal.adverse_above else 0.0
        return np.where(np.isnan(scores), -np.inf, scores), self.goal.is_met(predictions + margin)

    def _predict(self, rows: pd.DataFrame) -> Floats:
        """NaN where the model fails. These rows are invented, so that is no reason to lose the report."""
        model = self.goal.model
        predictions = np.full((len(rows), len(model.outputs)), np.nan)
        with suppress(*FAILURES), quiet():
            predictions = model.predict_unchecked(with_columns(rows, model.columns))
        low, high = (-ROUNDING, 1 + ROUNDING) if model.probabilities else (-LARGEST, LARGEST)
        usable = ((predictions >= low) & (predictions <= high)).all(axis=1)
        self.model_failed = self.model_failed or not usable.all()
        return np.where(usable, predictions[:, model.outputs.index(self.goal.output)], np.nan)

    def _confirmed(self, candidate: Ints) -> bool:
        """A model may round a row otherwise alone than in a batch, which matters on the cutoff."""
        if candidate.tobytes() not in self.near_cutoff:
            return True
        return bool(self.goal.is_met(self._predict(self.rows.frame(candidate[None])))[0])

    def _answer(self, candidate: Ints) -> Counterfactual:
        model, row = self.goal.model, self.rows.frame(candidate[None])
        changed = [self.rows.features[position] for position in np.flatnonzero(candidate)]
        rules = {name: self.rules.rule(name) for name in changed}
        return Counterfactual(
            model="",
            instance="",
            changes={name: _stated_value(row[name].iloc[0], row[name]) for name in changed},
            prediction=float(model.predict(row)[0, model.outputs.index(self.goal.output)]),
            unjudged=[name for name, rule in rules.items() if rule.bands is None and rule.levels is None],
            supporting=self._supporting(candidate),
        )

    def _supporting(self, candidate: Ints) -> list[str]:
        """The changes that can all be undone, one after another, with the goal still met."""
        needed, undone = candidate, []
        for position in np.flatnonzero(candidate):
            without = np.where(np.arange(len(needed)) == position, 0, needed)
            if without.any() and self._scores(without[None])[1][0]:
                needed = without
                undone.append(self.rows.features[position])
        return undone


# Flips


class Trials(Record):
    """One feature's values in order, with the model's prediction at each."""

    values: list[Value]
    predictions: list[float]
    flipped: list[bool]


def _plan_flips(context: Context, goal: Goal, instance: Instance, free: list[str]) -> Deferred[dict[str, Trials]]:
    context.profiles.query(instance, free)
    grids = {name: grid for name in free if len(grid := _values_to_try(context, instance, name))}
    axes = {name: context.grids.columns[name].axis for name in grids if context.grids.is_continuous(name)}
    cost = Cost("grid, then bisection", sum(map(len, grids.values())))
    call = partial(search, goal, instance.frame, grids, axes)
    return context.tasks.add("flips", f"{goal.model.name}, {instance.name}", cost, call).result


def _values_to_try(context: Context, instance: Instance, feature: str) -> pd.Series:
    """The search grid, on the side of the instance's value that `change` allows. A missing value has no sides."""
    grid, column = context.grids.for_search(feature, instance), context.grids.columns[feature]
    change = context.study.spec.feature(feature).change
    if change is None or np.isnan(own := column.positions(instance.frame[feature])[0]):
        return grid
    positions = column.positions(grid)
    return grid[positions >= own if change == "up" else positions <= own].reset_index(drop=True)


def search(goal: Goal, instance: pd.DataFrame, grids: Grids, axes: Mapping[str, Axis]) -> dict[str, Trials]:
    """Predicts for one row along each grid, and keeps the features that change the decision somewhere.

    Features in `axes` are continuous, and get values in between too.
    """
    model, cutoff, column = goal.model, goal.cutoff, goal.model.outputs.index(goal.output)
    prediction = float(model.predict(instance)[0, column])
    starts_above = prediction >= cutoff
    if starts_above:
        cutoff -= _LAST_DIGITS * max(abs(prediction), abs(cutoff))  # as for a counterfactual
    tried: dict[str, Tried] = {feature: {} for feature in grids}

    def try_values(values: Grids) -> None:
        values = {feature: grid for feature, grid in values.items() if len(grid)}
        for feature, predictions in predict_grids(model, instance, values).items():
            tried[feature] |= dict(zip(values[feature], predictions[0, :, column].tolist(), strict=True))

    def flips(prediction: float) -> bool:
        return (prediction >= cutoff) != starts_above

    while grids:
        try_values(grids)
        continuous = (name for name in grids if name in axes)
        finer = {name: _between_crossings(tried[name], cutoff, instance[name], axes[name]) for name in continuous}
        grids = {feature: grid for feature, grid in finer.items() if len(grid)}

    # The page quotes round numbers, so the model must confirm those too, within the range already searched.
    round_values = {}
    for feature, axis in axes.items():
        own, low, high = tried[feature], min(tried[feature]), max(tried[feature])
        flipping = [value for value in own if axis.kind == "numeric" and flips(own[value])]
        if near := [one for value in flipping for one in _round_numbers_around(value, axis.step) if low < one < high]:
            round_values[feature] = _untried(near, own, axis)
    try_values(round_values)

    by_feature = {}
    for feature, predictions in tried.items():
        values = sorted(predictions) if feature in axes else list(predictions)
        flipped = [flips(predictions[value]) for value in values]
        if any(flipped):
            stated = [_stated_value(value, instance[feature]) for value in values]
            by_feature[feature] = Trials(values=stated, predictions=[predictions[at] for at in values], flipped=flipped)
    return by_feature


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


def _flip(context: Context, model: str, instance: Instance, feature: str, trials: Trials | None) -> Flip:
    column, query = context.grids.columns[feature], context.profiles.query(instance, ())
    place: dict[str, Any] = {"model": model, "instance": instance.name, "feature": feature}
    no_flip = Flip(**place, value=None, prediction=None, judged=query.judged(feature), only_implausible=bool(trials))
    if trials is None:
        return no_flip
    values = column.typed(trials.values)
    (flags,) = query.flags(feature, values)
    is_possible = np.array(trials.flipped) & [flag is not False for flag in flags]
    if not is_possible.any():
        return no_flip
    if column.ordered and not column.coded:
        best, fields = _number_flip(trials, is_possible, column, column.positions(instance.frame[feature])[0])
    else:
        shares = column.weights(values)
        best, *rest = sorted(np.flatnonzero(is_possible).tolist(), key=lambda point: -shares[point])
        others = [OtherFlip(low=trials.values[point], high=trials.values[point]) for point in rest]
        fields = {"judged": flags[best] is not None, "others": others}
    fields |= {"value": trials.values[best], "prediction": trials.predictions[best]}
    return no_flip.revised(only_implausible=False, **fields)


class Stretch(NamedTuple):
    """Consecutive points that all change the decision, by their positions among the points tried."""

    first: int
    last: int
    nearest: int
    extent: Extent


def _number_flip(trials: Trials, is_possible: Bools, column: Column, own: float) -> tuple[int, dict[str, Any]]:
    """The point to report for a number or a date, and the fields on its stretch and the others.

    That stretch is the nearest that is open-ended or wide, or else the nearest: to `own`, or if that is NaN the median.
    """
    points, flipped, data = numbers(column.typed(trials.values)), np.array(trials.flipped), column.ascending
    start = float(np.median(data if len(data) else points)) if np.isnan(own) else own
    edges, stretches = np.flatnonzero(np.diff(is_possible, prepend=False, append=False)), []
    for first, stop in edges.reshape(-1, 2).tolist():
        nearest = first + int(np.abs(points[first:stop] - start).argmin())
        stretches.append(Stretch(first, stop - 1, nearest, _extent(flipped[:first], flipped[stop:])))
    is_round = np.zeros(len(points), dtype=bool)
    if column.kind == "numeric" and not column.discrete:
        around = partial(_round_numbers_around, step=column.axis.step)
        is_round[:] = [isinstance(value, float) and value in around(value) for value in trials.values]

    def preference(stretch: Stretch) -> tuple[bool, float]:
        rows = np.searchsorted(data, points[stretch.last], "right") - np.searchsorted(data, points[stretch.first])
        narrow = stretch.extent == "between" and bool(rows < _WIDE_SHARE * len(data))
        return narrow, abs(points[stretch.nearest] - start)

    def described(stretch: Stretch) -> OtherFlip:
        """By the outermost round points in it. An end that has none close by stays as it is."""
        low, high, most = stretch.first, stretch.last, _MOST_ROUNDING * (points[-1] - points[0])
        if inside := (low + np.flatnonzero(is_round[low : high + 1])).tolist():
            low = inside[0] if points[inside[0]] - points[low] <= most else low
            high = inside[-1] if points[high] - points[inside[-1]] <= most else high
        return OtherFlip(low=trials.values[low], high=trials.values[high], extent=stretch.extent)

    best = min(stretches, key=preference)
    others = [described(stretch) for stretch in stretches if stretch is not best]
    fields = dict(described(best)) | {"elsewhere": bool(others), "others": others}
    if np.isnan(own):  # with no value to start from, the one to report is where the curve crosses
        return {"any": best.nearest, "or less": best.last}.get(best.extent, best.first), fields
    direction, before = ("up", best.first - 1) if points[best.nearest] > own else ("down", best.last + 1)
    is_nearer = 0 <= before < len(points) and trials.flipped[before]
    return best.nearest, fields | {"direction": direction, "nearer_implausible": is_nearer}


def _extent(flipped_below: Bools, flipped_above: Bools) -> Extent:
    if flipped_above.all():
        return "any" if flipped_below.all() else "or more"
    return "or less" if flipped_below.all() else "between"


def _at_the_flip(
    context: Context, answer: Counterfactual, flips: dict[str, Flip], tried: dict[str, Trials], instance: Instance
) -> Counterfactual:
    """A single change, moved from its coarser grid to where its stretch sets in, so that a page gives one number."""
    feature, *further = answer.changes
    if further or flips[feature].extent is None:
        return answer
    flip, trials, column = flips[feature], tried[feature], context.grids.columns[feature]
    stretches: list[Flip | OtherFlip] = [flip, *flip.others]
    (point,) = numbers(column.typed([answer.changes[flip.feature]]))
    ends = numbers(column.typed([end for stretch in stretches for end in (stretch.low, stretch.high)])).reshape(-1, 2)
    place = int(np.abs(np.clip(point, ends[:, 0], ends[:, 1]) - point).argmin())
    stretch, (own,) = stretches[place], column.positions(instance.frame[flip.feature])
    if stretch.extent == "any":
        return answer
    from_above = stretch.extent == "or less" if np.isnan(own) else own > ends[place, 1]
    value = stretch.high if from_above else stretch.low
    return answer.revised(changes={flip.feature: value}, prediction=trials.predictions[trials.values.index(value)])
