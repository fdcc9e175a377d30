"""The fewest plausible changes that reverse an adverse outcome."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.data.evaluate import evaluate
from reportgen.data.table import Table, json_value, with_columns
from reportgen.engine.tasks import Cost, Task
from reportgen.methods.counterfactual import (
    BUDGET,
    ChangedRows,
    FeatureOptions,
    SearchProblem,
    ValueGrid,
    round_values,
    search,
)
from reportgen.methods.plausibility.model import FeatureRule, PlausibilityModel
from reportgen.methods.profiles import predict_all
from reportgen.methods.shapley.game import batch_rows
from reportgen.models.model import FAILURES, LARGEST, ROUNDING, Model, quiet
from reportgen.planner.context import Addition, Context
from reportgen.planner.instances import Instance
from reportgen.planner.study import Study
from reportgen.schema.base import Record, Value
from reportgen.schema.explanations import Counterfactual, CounterfactualSearch
from reportgen.schema.expression import names_in
from reportgen.schema.results import Results

_DIGITS = 2
_FINER_DIGITS = 3

_NEAR_CUTOFF = 1e-4  # as a share of the size of the predictions; far more than any rounding
LAST_DIGITS = 1e-14  # likewise


def plan_counterfactuals(context: Context) -> Addition | None:
    study, spec, decision = context.study, context.study.spec, context.study.spec.decision
    if decision is None or not context.instances:
        return None
    free = [name for name in study.features if not spec.feature(name).fixed]
    grids = {name: _grid(context, name, _DIGITS) for name in free}
    finer_grids = {name: _grid(context, name, _FINER_DIGITS) for name in free if context.grids.is_continuous(name)}
    constraints, rules = Constraints.of(study), PlausibilityRules.of(context, free)

    def options_of(instance: Instance, grids: dict[str, ValueGrid]) -> dict[str, FeatureOptions]:
        return {name: grid.options(instance.frame[name], spec.feature(name).change) for name, grid in grids.items()}

    options = {instance: options_of(instance, grids) for instance in context.instances}
    finer_options = {instance: options_of(instance, finer_grids) for instance in context.instances}
    # Most searches end at one change or two.
    model_rows = sum(len(grid.values) for grid in grids.values()) + (BUDGET if decision.changes > 1 else 0)
    cost = Cost("grids, fewest changes first", model_rows)
    tasks: dict[tuple[str, str], Task[Searched]] = {}
    for name, model in study.explained.items():
        called = list(({name: model} | constraints.models).values())
        for instance in context.instances:
            goal = Goal(model, instance.output, decision.cutoff, adverse_above=decision.adverse == "above")
            choices = options[instance], finer_options[instance], decision.changes
            call = partial(find_counterfactuals, goal, instance.full_row, *choices, constraints, rules)
            about = f"{name}, {instance.name}"
            tasks[name, instance.name] = context.tasks.add("counterfactuals", about, cost, call, models=called)
    return partial(_add_records, tasks, decision.changes)


def _grid(context: Context, feature: str, digits: int) -> ValueGrid:
    column = context.grids.columns[feature]
    if context.grids.is_continuous(feature):
        return ValueGrid.of(column, round_values(column, context.grids.dense(feature), digits))
    values = context.grids.values(feature) if column.is_abridged else context.grids.dense(feature)
    return ValueGrid.of(column, [value for value in values if value not in column.special])


class Answer(Record):
    changes: dict[str, Value]
    prediction: float
    unjudged: list[str]
    supporting: list[str]


class Searched(Record):
    adverse: bool
    answers: list[Answer] = []
    features: list[str] = []
    combined: list[str] = []
    exhaustive: bool = True
    model_failed: bool = False


def _add_records(tasks: dict[tuple[str, str], Task[Searched]], most_changes: int, results: Results) -> Results:
    counterfactuals, searches = [], []
    for (model, instance), task in tasks.items():
        outcome = task.result()
        if not outcome.adverse:
            continue
        counterfactuals += [Counterfactual(model=model, instance=instance, **dict(one)) for one in outcome.answers]
        extent = outcome.model_dump(exclude={"adverse", "answers"})
        searches.append(CounterfactualSearch(model=model, instance=instance, most_changes=most_changes, **extent))
    return results.revised(counterfactuals=counterfactuals, counterfactual_searches=searches)


@dataclass(frozen=True)
class Constraints:
    columns_read: dict[str, list[str]]  # by expression
    models: dict[str, Model]  # that the expressions name
    output: str | None
    types: str  # what the expressions need of `table`, for the task's name
    table: Table = field(compare=False)  # without rows

    @classmethod
    def of(cls, study: Study) -> Self:
        table = study.table
        columns_read = {expression: study.constrained_by(expression) for expression in study.spec.constraints}
        named = {name for expression in columns_read for name in names_in(expression)}
        read = [*(name for names in columns_read.values() for name in names), *table.derivation.columns]
        types = [(name, table.kinds[name], table.levels.get(name), name in table.verbatim) for name in read]
        return cls(
            columns_read,
            {name: model for name, model in study.models.items() if name in named},
            study.output,
            repr([types, table.derivation]),
            replace(table, frame=table.frame.iloc[:0].copy()),
        )

    def met(self, rows: pd.DataFrame, changed: dict[str, Bools]) -> Bools:
        """Whether each row meets the constraints that read a feature which it changes. An unknown truth passes."""
        met = np.ones(len(rows), dtype=bool)
        if not self.columns_read:
            return met
        table = replace(self.table, frame=self.table.derivation.apply(rows))
        predictions = {name: partial(self._responses, name, table.frame) for name in self.models}
        for expression, columns in self.columns_read.items():
            applies = np.any([changed[name] for name in columns if name in changed], axis=0)
            if applies.any():
                truths = evaluate(expression, table, predictions, on_absent=lambda _: None)  # planning has told of it
                met &= ~applies | truths.fillna(True).to_numpy(dtype=bool)
        return met

    def _responses(self, name: str, rows: pd.DataFrame) -> Floats:
        model = self.models[name]
        return predict_all(model, rows)[:, model.outputs.index(str(self.output))]


@dataclass(frozen=True)
class PlausibilityRules:
    """The rules that the flips use too. The sample and the seed determine them."""

    model: PlausibilityModel
    seed: int
    tasks: dict[str, Task[FeatureRule]] = field(compare=False)
    _fitted_here: dict[str, FeatureRule] = field(compare=False, default_factory=dict)

    @classmethod
    def of(cls, context: Context, features: list[str]) -> Self:
        tasks = {name: context.plausibility.plan_rule(name) for name in features}
        return cls(context.plausibility.model, context.study.spec.seed, tasks)

    def rule(self, feature: str) -> FeatureRule:
        """From its own task if that has run; a worker may have to fit it again."""
        task = self.tasks[feature]
        if task.outcome is not None:
            return task.outcome
        if feature not in self._fitted_here:
            self._fitted_here[feature] = FeatureRule.model_validate_json(task.call().model_dump_json())
        return self._fitted_here[feature]


@dataclass(frozen=True)
class Goal:
    model: Model
    output: str
    cutoff: float
    adverse_above: bool

    def is_met(self, predictions: Floats) -> Bools:
        """Never where a prediction is NaN."""
        return predictions < self.cutoff if self.adverse_above else predictions >= self.cutoff


def find_counterfactuals(
    goal: Goal,
    row: pd.DataFrame,
    options: dict[str, FeatureOptions],
    finer_options: dict[str, FeatureOptions],
    most_changes: int,
    constraints: Constraints,
    rules: PlausibilityRules,
) -> Searched:
    """`row` holds the features and any other columns that the constraints read."""
    if goal.is_met(goal.model.predict(row)[:, goal.model.outputs.index(goal.output)])[0]:
        return Searched(adverse=False)
    outcome = _Search(goal, ChangedRows(row, options), constraints, rules).run(most_changes)
    if finer_options and not any(len(answer.changes) == 1 for answer in outcome.answers):
        # One change to a less round value is better than two.
        finer = _Search(goal, ChangedRows(row, finer_options), constraints, rules).run(1)
        if finer.answers:
            return outcome.revised(answers=finer.answers, exhaustive=True)
    return outcome


@dataclass
class _Search:
    goal: Goal
    rows: ChangedRows
    constraints: Constraints
    rules: PlausibilityRules
    model_failed: bool = False
    near_cutoff: set[bytes] = field(default_factory=set)

    def run(self, most_changes: int) -> Searched:
        problem = SearchProblem(self.rows.distances, self._scores, self._plausible, self._confirmed)
        solution = search(problem, most_changes)
        # A model that does not repeat itself may fail this last check.
        answers = [self._answer(candidate) for candidate in solution.candidates]
        return Searched(
            adverse=True,
            answers=[answer for answer in answers if self.goal.is_met(np.array(answer.prediction))],
            features=[name for name, values in self.rows.values.items() if len(values) > 1],
            combined=[self.rows.features[position] for position in solution.combined],
            exhaustive=solution.exhaustive,
            model_failed=self.model_failed,
        )

    def _scores(self, candidates: Ints) -> tuple[Floats, Bools]:
        """The model is not asked about rows that break a constraint."""
        predictions = np.full(len(candidates), np.nan)
        step = batch_rows(self.rows.row.shape[1])
        for start in range(0, len(candidates), step):
            batch = candidates[start : start + step]
            frame = self.rows.frame(batch)
            met = self.constraints.met(frame, dict(zip(self.rows.features, batch.T > 0, strict=True)))
            if met.any():
                predictions[start + np.flatnonzero(met)] = self._predict(frame if met.all() else frame[met])
        size = np.nanmax(np.abs(predictions), initial=abs(self.goal.cutoff))
        is_near = np.abs(predictions - self.goal.cutoff) <= _NEAR_CUTOFF * size
        self.near_cutoff.update(candidate.tobytes() for candidate in candidates[is_near])
        scores = -predictions if self.goal.adverse_above else predictions
        # The cutoff itself counts as above, so a sum that misses it by its last digit would not be below it by hand.
        margin = LAST_DIGITS * size if self.goal.adverse_above else 0.0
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

    def _plausible(self, candidates: Ints) -> Bools:
        return self.rows.plausible(candidates, self.rules.model, self.rules.rule)

    def _answer(self, candidate: Ints) -> Answer:
        model, row = self.goal.model, self.rows.frame(candidate[None])
        changed = [self.rows.features[position] for position in np.flatnonzero(candidate)]
        rules = {name: self.rules.rule(name) for name in changed}
        return Answer(
            changes={name: stated_value(row[name].iloc[0], row[name]) for name in changed},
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


def stated_value(value: Any, like: pd.Series) -> Value:
    """A single-precision number in the fewest digits that read back as the same number."""
    single = str(like.dtype).lower() == "float32" and np.float32(value) == value
    return float(str(np.float32(value))) if single else json_value(value)
