"""Plans a plausibility rule for each feature that is asked about, and answers all queries about it together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from reportgen.data.table import stack
from reportgen.methods.plausibility.encoding import EncodedRows
from reportgen.methods.plausibility.model import (
    SEED_STREAM,
    FeatureRule,
    PlausibilityModel,
    PlausibleValues,
    sample_size,
)
from reportgen.methods.profiles.curves import what_if
from reportgen.planner.constraints import breaks
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Task, Tasks
from reportgen.results.base import Kind
from reportgen.results.numbers import counted
from reportgen.stats.sampling import sample

Flags = list[list[bool | None]]  # rows × grid points; None where the data are too few to tell

_SECONDS_A_FEATURE = 0.1


@dataclass(eq=False)
class Query:
    """Rows whose plausible values will be wanted once the tasks have run."""

    plausibility: "Plausibility"
    rows: pd.DataFrame
    features: set[str]

    def add_features(self, features: Iterable[str]) -> None:
        for feature in features:
            self.features.add(feature)
            self.plausibility.plan_rule(feature)

    def judged(self, feature: str) -> bool:
        """Whether the data have enough rows to tell, as the results' field of this name records."""
        plausible, _ = self.plausibility.answer(feature)
        return plausible.assessed

    def flags(self, feature: str, grid: pd.Series, rows: Sequence[int] | None = None) -> Flags:
        """Whether each row could plausibly hold each value, by the data and by the constraints."""
        study = self.plausibility.study
        plausible, starts = self.plausibility.answer(feature)
        rows = range(len(self.rows)) if rows is None else rows
        flags = [plausible.flags(starts[self] + row, grid) for row in rows]
        constraints = [rule for rule in study.spec.constraints if feature in study.constrained_by(rule)]
        if constraints:
            changed = what_if(self.rows.iloc[list(rows)], {feature: grid})
            broken = np.any([breaks(study, rule, changed) for rule in constraints], axis=0)
            for row, point in np.argwhere(broken.reshape(len(rows), len(grid))):
                flags[row][point] = False
        return flags


class Plausibility:
    def __init__(self, study: Study, tasks: Tasks) -> None:
        self.study, self.tasks = study, tasks
        rows = sample(len(study.table.frame), sample_size(len(study.features)), study.spec.seed, SEED_STREAM)
        self.sample = study.table.frame.iloc[rows][study.features]
        # Codes have no order, so a range of them would mean nothing.
        self.kinds: dict[str, Kind] = {
            name: "categorical" if name in study.coded else kind for name, kind in study.kinds.items()
        }
        self.model = PlausibilityModel(self.sample, self.kinds)
        self._queries: list[Query] = []
        self._rules: dict[str, Task[FeatureRule]] = {}
        self._answers: dict[str, tuple[PlausibleValues, dict[Query, int]]] = {}

    def ask(self, rows: pd.DataFrame, features: Iterable[str]) -> Query:
        """`rows` hold the features, and any other columns that the constraints read."""
        query = Query(self, rows, set())
        query.add_features(features)
        self._queries.append(query)
        # Rows may be asked about after the tasks have run, and the answers so far do not cover them.
        self.__dict__.pop("_encoded_queries", None)
        self._answers = {name: answer for name, answer in self._answers.items() if name not in query.features}
        return query

    def plan_rule(self, feature: str) -> Task[FeatureRule]:
        """The task knows nothing of the rows asked about, so that other instances find it in the cache."""
        if feature not in self._rules:
            cost = Cost(f"forests on {counted(len(self.sample), 'row')}", seconds=_SECONDS_A_FEATURE)
            call = partial(PlausibilityModel.fit_rule, self.model, feature, self.study.spec.seed)
            self._rules[feature] = self.tasks.add("plausibility", feature, cost, call)
        return self._rules[feature]

    def answer(self, feature: str) -> tuple[PlausibleValues, dict[Query, int]]:
        """One answer for all the queries about a feature, and where in it each one's rows start."""
        if feature not in self._answers:
            starts: dict[Query, int] = {}
            positions: list[int] = []
            offset = 0
            for query in self._queries:
                if feature in query.features:
                    starts[query] = len(positions)
                    positions += range(offset, offset + len(query.rows))
                offset += len(query.rows)
            rows = self._encoded_queries.take_rows(np.array(positions))
            self._answers[feature] = self.model.plausible_values(feature, self._rules[feature].result(), rows), starts
        return self._answers[feature]

    @cached_property
    def _encoded_queries(self) -> EncodedRows:
        return self.model.encode(stack([query.rows[self.study.features] for query in self._queries]))
