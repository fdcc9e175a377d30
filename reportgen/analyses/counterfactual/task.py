"""The search for one model and one instance."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from reportgen.analyses.counterfactual.rules import Constraints, PlausibilityRules
from reportgen.arrays import Bools, Floats, Ints
from reportgen.data.table import json_value, with_columns
from reportgen.methods.counterfactual import ChangedRows, FeatureOptions, SearchProblem, search
from reportgen.methods.shapley.game import batch_rows
from reportgen.models.guard import FAILURES, LARGEST, ROUNDING
from reportgen.models.model import Model
from reportgen.models.quiet import quiet
from reportgen.results.base import Record, Value

_NEAR_CUTOFF = 1e-4  # as a share of the size of the predictions; far more than any rounding
_LAST_DIGITS = 1e-14  # likewise


@dataclass(frozen=True)
class Goal:
    model: Model
    output: str
    cutoff: float
    adverse_above: bool

    def is_met(self, predictions: Floats) -> Bools:
        """Never where a prediction is NaN."""
        return predictions < self.cutoff if self.adverse_above else predictions >= self.cutoff


class Answer(Record):
    changes: dict[str, Value]
    prediction: float
    unjudged: list[str]
    supporting: list[str]


class Outcome(Record):
    adverse: bool
    answers: list[Answer] = []
    features: list[str] = []
    combined: list[str] = []
    exhaustive: bool = True
    model_failed: bool = False


def find_counterfactuals(
    goal: Goal,
    row: pd.DataFrame,
    options: dict[str, FeatureOptions],
    finer_options: dict[str, FeatureOptions],
    most_changes: int,
    constraints: Constraints,
    rules: PlausibilityRules,
) -> Outcome:
    """`row` holds the features and any other columns that the constraints read."""
    if goal.is_met(goal.model.predict(row)[:, goal.model.outputs.index(goal.output)])[0]:
        return Outcome(adverse=False)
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

    def run(self, most_changes: int) -> Outcome:
        solution = search(
            SearchProblem(self.rows.distances, self._scores, self._plausible, self._confirmed), most_changes
        )
        # A model that does not repeat itself may fail this last check.
        answers = [self._answer(candidate) for candidate in solution.candidates]
        return Outcome(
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

    def _plausible(self, candidates: Ints) -> Bools:
        return self.rows.plausible(candidates, self.rules.model, self.rules.rule)

    def _answer(self, candidate: Ints) -> Answer:
        model, row = self.goal.model, self.rows.frame(candidate[None])
        changed = [self.rows.features[position] for position in np.flatnonzero(candidate)]
        rules = {name: self.rules.rule(name) for name in changed}
        return Answer(
            changes={name: _stored(row[name]) for name in changed},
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


def _stored(cell: pd.Series) -> Value:
    """A single-precision number in the fewest digits that read back as the same number."""
    if str(cell.dtype).lower() == "float32":
        return float(str(np.float32(cell.iloc[0])))
    return json_value(cell.iloc[0])
