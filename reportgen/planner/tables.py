"""Plans the explanation of many rows: against which reference, by which route, and in what chunks."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.explain import ModelWithShortcut
from reportgen.methods.shapley.game import Players
from reportgen.methods.shapley.reference import TableReference
from reportgen.methods.shapley.table import Route, TableExplainer, choose_route, prepare
from reportgen.planner.explanations import Explanations
from reportgen.planner.task import Cost
from reportgen.stats.sampling import sample

# Sizes come from nominal times and never from a clock, so that every run divides the work alike.
MODEL_ROW_SECONDS = 2e-5
_CHUNK_SECONDS = 4.0
_CHUNK_CELLS = 1_000_000
_TRIED_ROWS = 200


@dataclass(frozen=True, eq=False)
class TablePlan:
    """All that explaining rows needs. As a task's argument, it is prepared once for the tasks that share it."""

    subject: ModelWithShortcut
    route: Route
    reference: TableReference
    players: Players
    settings: Settings

    @cached_property
    def explainer(self) -> TableExplainer:
        return prepare(self.subject, self.route, self.reference, self.players, self.settings)

    @property
    def seconds_a_row(self) -> float:
        """Nominal, with the model's calls."""
        return self.route.seconds_a_row + max(self.route.model_rows_a_row, 1) * MODEL_ROW_SECONDS

    @property
    def chunk_rows(self) -> int:
        """As many as take a moment and little memory. A power of two, as the engines' own blocks of rows are."""
        cells_a_row = len(self.players) * len(self.subject.model.outputs)
        most = max(1, min(_CHUNK_SECONDS / self.seconds_a_row, _CHUNK_CELLS / cells_a_row))
        return int(2 ** math.floor(math.log2(most)))

    @property
    def setup_seconds(self) -> float:
        """Nominal, with the model's calls."""
        return self.route.setup_seconds + self.route.setup_model_rows * MODEL_ROW_SECONDS

    @property
    def background_rows(self) -> int:
        return self.reference.size if self.route.uses_whole_reference else len(self.reference.background)

    def cost(self, rows: int, *, with_setup: bool = True) -> Cost:
        route = self.route
        model_rows, seconds = rows * route.model_rows_a_row, rows * route.seconds_a_row
        if with_setup:
            model_rows, seconds = model_rows + route.setup_model_rows, seconds + route.setup_seconds
        return Cost(route.description, model_rows, seconds)


def plan_table(
    explanations: Explanations,
    model: str,
    rows: pd.DataFrame,
    reference: TableReference,
    settings: Settings | None = None,
) -> TablePlan:
    """The route is chosen for as many rows as the data have, so that no row's values depend on its company."""
    study, subject = explanations.study, explanations.subjects[model]
    settings = settings or explanations.settings
    tried = rows.iloc[sample(len(rows), _TRIED_ROWS, settings.seed, "table route")][study.features]
    route = choose_route(subject, len(study.table.frame), tried, reference, study.players, settings)
    if route.exact and len(rows) > len(study.table.frame):
        for_more_rows = choose_route(subject, len(rows), tried, reference, study.players, settings)
        route = for_more_rows if for_more_rows.exact else route
    return TablePlan(subject, route, reference, study.players, settings)


def without_unused_rows(plan: TablePlan) -> TablePlan:
    """For a task, whose arguments are digested and sent to workers. The reference keeps its size."""
    if plan.route.uses_whole_reference:
        return plan
    size_only = pd.DataFrame(index=pd.RangeIndex(plan.reference.size))
    return replace(plan, reference=replace(plan.reference, whole=size_only, whole_weights=None))
