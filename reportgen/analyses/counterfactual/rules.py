"""The spec's constraints and the data's plausibility rules, in forms that a task can take along."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from reportgen.arrays import Bools, Floats
from reportgen.data.evaluate import evaluate
from reportgen.data.table import Table
from reportgen.methods.plausibility.model import FeatureRule, PlausibilityModel
from reportgen.methods.profiles.curves import predict_all
from reportgen.models.model import Model
from reportgen.planner.context import Context
from reportgen.planner.study import Study
from reportgen.planner.task import Task
from reportgen.spec.expression import names_in


@dataclass(frozen=True)
class Constraints:
    columns_read: dict[str, list[str]]  # by expression
    models: dict[str, Model]  # that the expressions name
    output: str | None
    types: str  # what the expressions need of `table`, for the task's name
    table: Table = field(compare=False)  # without rows

    @classmethod
    def of(cls, study: Study) -> "Constraints":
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
                met &= ~applies | evaluate(expression, table, predictions).fillna(True).to_numpy(dtype=bool)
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
    def of(cls, context: Context, features: list[str]) -> "PlausibilityRules":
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
