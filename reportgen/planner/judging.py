"""Gathers every question about plausibility, so that each feature's judge is fitted once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np
import pandas as pd

from reportgen.arrays import Bools
from reportgen.data.evaluate import evaluate
from reportgen.data.table import stack
from reportgen.methods.plausibility import model as plausibility
from reportgen.methods.plausibility.forest import Peers
from reportgen.methods.plausibility.model import PlausibilityModel, Rules, Verdict
from reportgen.methods.profiles.curves import what_if
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Task, Tasks
from reportgen.results.numbers import counted, listing
from reportgen.seeds import sample

Flags = list[list[bool | None]]  # rows × grid points

# Each task encodes the whole sample again, so there are few of them.
_FEATURES_A_TASK = 10
_MOST_TASKS = 4
_SECONDS_A_FEATURE = 0.1


@dataclass(eq=False)
class Question:
    """Rows that have been put to the judge. More features may be added until the tasks are planned."""

    judging: "Judging"
    rows: pd.DataFrame
    features: set[str]

    def judged(self, feature: str) -> bool:
        return self.judging.answer(feature)[0].judged

    def flags(self, feature: str, grid: pd.Series, rows: Sequence[int] | None = None) -> Flags:
        """Whether each row could plausibly hold each value, by the data and by the constraints."""
        study, (verdict, starts) = self.judging.study, self.judging.answer(feature)
        rows = range(len(self.rows)) if rows is None else rows
        flags = [verdict.of(starts[self] + row, grid) for row in rows]
        if relevant := [rule for rule in study.spec.constraints if feature in study.constrained_by(rule)]:
            changed = what_if(self.rows.iloc[list(rows)], {feature: grid})
            for position in np.flatnonzero(np.any([breaks(study, rule, changed) for rule in relevant], axis=0)):
                flags[position // len(grid)][position % len(grid)] = False
        return flags


def breaks(study: Study, constraint: str, rows: pd.DataFrame) -> Bools:
    """A row passes a constraint whose truth is unknown."""
    table = replace(study.table, frame=rows)
    predictions = {name: partial(study.responses, name, table) for name in study.models}
    broken: Bools = ~evaluate(constraint, table, predictions).fillna(True).to_numpy(dtype=bool)
    return broken


class Judging:
    def __init__(self, study: Study) -> None:
        self.study = study
        rows = sample(len(study.table.frame), plausibility.sample_size(len(study.features)), study.spec.seed, "judge")
        self.sample = study.table.frame.iloc[rows][study.features]
        self._questions: list[Question] = []
        self._rules: dict[str, Task[Rules]] = {}
        self._answers: dict[str, tuple[Verdict, dict[Question, int]]] = {}

    def ask(self, rows: pd.DataFrame, features: Iterable[str]) -> Question:
        """`rows` hold the features, and any other columns that the constraints read."""
        self._questions.append(Question(self, rows, set(features)))
        return self._questions[-1]

    def plan(self, tasks: Tasks) -> None:
        """The tasks know nothing of the rows asked about, so that other instances find them in the cache."""
        study, asked = self.study, {name for question in self._questions for name in question.features}
        features = [name for name in study.features if name in asked]
        step = max(_FEATURES_A_TASK, -(-len(features) // _MOST_TASKS))
        for start in range(0, len(features), step):
            some = features[start : start + step]
            task = tasks.add(
                "plausibility",
                listing(some, 3),
                Cost(f"forests on {counted(len(self.sample), 'row')}", seconds=_SECONDS_A_FEATURE * len(some)),
                partial(plausibility.fit_rules, self.sample, study.kinds, some, study.spec.seed),
            )
            self._rules |= dict.fromkeys(some, task)

    def answer(self, feature: str) -> tuple[Verdict, dict[Question, int]]:
        """One verdict for all the questions about a feature, and where in it each one's rows start."""
        if feature not in self._answers:
            judge, queries = self._encoded
            sizes = np.array([len(question.rows) for question in self._questions])
            asking = np.array([feature in question.features for question in self._questions])
            rule = self._rules[feature].result().by_feature[feature]
            verdict = judge.verdict(feature, rule, queries[np.flatnonzero(asking.repeat(sizes))])
            starts = ((sizes * asking).cumsum() - sizes)[asking].tolist()
            self._answers[feature] = verdict, dict(zip(compress(self._questions, asking), starts, strict=True))
        return self._answers[feature]

    @cached_property
    def _encoded(self) -> tuple[PlausibilityModel, Peers]:
        judge = PlausibilityModel(self.sample, self.study.kinds)
        return judge, judge.encode(stack([question.rows[self.study.features] for question in self._questions]))
