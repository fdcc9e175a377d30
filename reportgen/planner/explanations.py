"""Draws the backgrounds, plans Shapley tasks, and turns their outcomes into explanations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import InputError, Key
from reportgen.data.table import consolidate, with_columns
from reportgen.engine.tasks import Cost, Deferred, Outcome, Task, Tasks
from reportgen.methods.shapley.effort import Settings, background_size, reserve_for_weights
from reportgen.methods.shapley.explainer import ExplainedInstances, Explainer, TableReference
from reportgen.methods.shapley.shortcuts import ModelWithShortcut
from reportgen.planner.instances import Instance
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.schema.explanations import DEFAULT_REFERENCE, Computation, Explanation, Reference
from reportgen.schema.fields import Selector
from reportgen.stats.sampling import BackgroundWeights, draw_by_weight, sample, stream

_TRIED_ROWS = 200
_MAX_LISTED_ROWS = 100_000  # past this, results.json names the models that used every row, and does not list the rows


@dataclass(frozen=True, eq=False)
class Background:
    """The rows that stand in for a reference."""

    name: str
    frame: pd.DataFrame
    reference: Reference
    weights: BackgroundWeights | None = None  # a mean over `frame` must be weighted by their `shares`
    selected: Selected | None = None  # the whole reference, if it is rows of a table
    may_use_whole: bool = True

    @cached_property
    def table_reference(self) -> TableReference:
        frame, weights = self.frame, self.weights
        if self.selected is None or len(frame) == self.reference.rows:
            return TableReference(frame, weights, frame, None if weights is None else weights.shares, len(frame))
        counted, whole = self.selected.counted(), with_columns(self.selected.table.frame, list(frame))
        if not np.array_equal(counted.positions, np.arange(len(whole))):
            whole = whole.iloc[counted.positions]
        return TableReference(frame, weights, whole, counted.weights, len(whole), self.may_use_whole)


class Explanations:
    def __init__(
        self, study: Study, subjects: dict[str, ModelWithShortcut], tasks: Tasks, instances: Sequence[Instance] = ()
    ) -> None:
        self.study, self.subjects, self.tasks, self._instances = study, subjects, tasks, instances
        spec = study.spec
        self.settings = Settings(spec.shapley.method, spec.shapley.budget, spec.output.scale, spec.seed)
        self.planned: dict[tuple[str, ...], Deferred[Explanation]] = {}
        self._backgrounds: dict[str, Background] = {}
        self._explainers: dict[tuple[str, str], Explainer] = {}  # by model and background
        # By model, instance and background: the task, and the instance's position in it.
        self._shapley_tasks: dict[tuple[str, str, str], tuple[Task[ExplainedInstances], int]] = {}
        self.default = self.background(DEFAULT_REFERENCE, spec.shapley.reference, ("shapley", "reference"))

    def background(self, name: str, selector: Selector, key: Key) -> Background:
        selected = self.study.rows.select_weighted(selector, key)
        # A row that is named outright is the reference whatever it weighs.
        row_weights = selected.weights if selector.row is None and selector.id is None else None
        rows = len(selected.positions) if row_weights is None else int(np.count_nonzero(row_weights))
        if row_weights is not None and not rows:
            message = f"the weights are all 0 in {selected.description}, so there is nothing to compare with."
            raise InputError(message, key)
        drawn, weights = self._draw(rows, row_weights)
        positions = selected.positions[drawn]
        description, path = selected.description, selected.path
        reference = Reference(rows=rows, background=positions.tolist(), description=description, path=path)
        frame = consolidate(selected.table.frame.iloc[positions], self.study.features)
        background = Background(name, frame, reference, weights, selected, self.study.spec.shapley.background == "auto")
        if self._backgrounds.setdefault(name, background).reference != reference:
            raise InputError(f"another reference is already named '{name}'.", key)
        return self._backgrounds[name]

    def explainer(
        self, model: str, reference: TableReference | None = None, settings: Settings | None = None
    ) -> Explainer:
        """With no route yet. The reference and the settings are by default the report's."""
        reference = reference or self.default.table_reference
        return Explainer(self.subjects[model], reference, self.study.players, settings or self.settings)

    def for_table(
        self, model: str, rows: pd.DataFrame, reference: TableReference | None = None, settings: Settings | None = None
    ) -> Explainer:
        """The route is chosen for as many rows as the data have, so that no row's values depend on its company."""
        study = self.study
        tried = rows.iloc[sample(len(rows), _TRIED_ROWS, study.spec.seed, "table route")][study.features]
        unrouted = self.explainer(model, reference, settings)
        explainer = unrouted.for_table(tried, len(study.table.frame))
        if explainer.route.exact and len(rows) > len(study.table.frame):
            for_more_rows = unrouted.for_table(tried, len(rows))
            return for_more_rows if for_more_rows.route.exact else explainer
        return explainer

    def _draw(self, rows: int, row_weights: Floats | None) -> tuple[Ints, BackgroundWeights | None]:
        """Which of the reference's rows make the background. `rows` leaves out those of weight 0."""
        spec = self.study.spec
        players, budget = len(self.study.players), spec.shapley.budget
        if row_weights is not None:
            budget -= reserve_for_weights(players)
        size = background_size(spec.shapley.background, rows, players, budget)
        if size == 1 and rows > 1:
            message = "one background row gives no interval. Use 2 or more, or make that row the reference."
            raise InputError(message, ("shapley", "background"))
        if row_weights is None:
            return sample(rows, size, spec.seed, "background"), None
        drawn, weights = draw_by_weight(row_weights, size, stream(spec.seed, "background"))
        if size < rows and weights.by_chance.sum() < 2:
            raise InputError(
                f"the weights are so uneven that only one of the {size:,} background rows stands for the rest of the "
                "reference, which gives no interval. Use more rows, or all.",
                ("shapley", "background"),
            )
        return drawn, weights

    def background_of(self, instance: Instance) -> Background:
        """Another instance as a one-row reference."""
        stored = [instance.row] if instance.row is not None and not instance.entry.set else []
        name = f"instance {instance.name}"
        reference = Reference(rows=1, background=stored, description=name, path=instance.path, instance=instance.name)
        self._backgrounds[name] = Background(name, instance.frame, reference)
        return self._backgrounds[name]

    def plan(
        self, model: str, instance: Instance, background: Background | None = None, output: str | None = None
    ) -> Deferred[Explanation]:
        background, output = background or self.default, output or instance.output
        key = (model, instance.name, output, background.name)
        if key in self.planned:
            return self.planned[key]
        # One task explains all outputs, and planning it again for each would cost the square of their number.
        if (task_key := (model, instance.name, background.name)) not in self._shapley_tasks:
            self._plan_values(model, instance, background)
        task, position = self._shapley_tasks[task_key]

        @cache
        def explanation() -> Explanation:
            outcome = task.result().instances[position]
            fields = {name: getattr(outcome, name) for name in Computation.model_fields} | dict(outcome.outputs[output])
            return Explanation(model=model, instance=instance.name, output=output, reference=background.name, **fields)

        self.planned[key] = explanation
        return explanation

    @property
    def references(self) -> dict[str, Reference]:
        """Once the tasks have run: the references, with the rows that each model was really explained against."""
        references = {name: background.reference for name, background in self._backgrounds.items()}
        for name, background in self._backgrounds.items():
            if background.selected is None or len(background.frame) == background.reference.rows:
                continue
            tasks = [(model, task) for (model, _, own), (task, _) in self._shapley_tasks.items() if own == name]
            sampled_for = {model for model, task in tasks if not task.result().used_whole_reference}
            whole_for = list(dict.fromkeys(model for model, _ in tasks if model not in sampled_for))
            if whole_for and not sampled_for and background.reference.rows <= _MAX_LISTED_ROWS:
                references[name] = references[name].revised(background=background.selected.counted().positions.tolist())
            elif whole_for:
                references[name] = references[name].revised(whole_for=whole_for)
        return references

    def add_task(
        self, kind: str, about: str, explainer: Explainer, rows: int, call: partial[Outcome], *, with_setup: bool = True
    ) -> Task[Outcome]:
        """A task in which the explainer explains this many rows; 0 for a gap."""
        cost = cost_of(explainer, rows, with_setup=with_setup)
        return self.tasks.add(kind, about, cost, call, packages=explainer.route.packages)

    def _plan_values(self, model: str, instance: Instance, background: Background) -> None:
        key, reference = (model, background.name), background.table_reference
        if key not in self._explainers:
            # Where the background is whole already, the walk gives the same values, and a task for each instance.
            summarise = reference.is_sampled or (self.settings.scale == "log-odds" and background.selected is not None)
            self._explainers[key] = self.explainer(model, reference).for_instances(may_summarise=summarise)
        explainer, together = self._explainers[key].for_instance(instance.frame), [instance]
        if explainer.sums and any(other.name == instance.name for other in self._instances):
            # One task serves all instances, as summarising the reference is most of its work.
            together = list(self._instances)
        about = f"{model}, {instance.name}" if len(together) == 1 else f"{model}, {len(together):,} instances"
        if background is not self.default:
            about += f", against {background.name}"
        call = partial(Explainer.explain_instances, explainer, [each.frame for each in together])
        task = self.add_task("shapley", about, explainer, len(together), call)
        for position, each in enumerate(together):
            self._shapley_tasks[model, each.name, background.name] = task, position


def cost_of(explainer: Explainer, rows: int, *, with_setup: bool = True) -> Cost:
    """Of explaining this many rows, or a gap."""
    route = explainer.route
    model_rows, seconds = (route.setup_model_rows, route.setup_seconds) if with_setup else (0, 0.0)
    return Cost(route.description, model_rows + rows * route.model_rows_a_row, seconds + rows * route.seconds_a_row)
