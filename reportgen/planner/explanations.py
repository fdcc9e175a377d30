"""Plans Shapley tasks, and turns their outcomes into explanations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.data.table import consolidate, with_columns
from reportgen.errors import InputError, Key
from reportgen.methods.shapley import effort
from reportgen.methods.shapley.explain import Explained, ModelWithShortcut, explain
from reportgen.methods.shapley.game import Contrast
from reportgen.methods.shapley.reference import TableReference
from reportgen.methods.shapley.routes import route_by_sums, widened
from reportgen.methods.shapley.whole_reference import ExplainedInstances, explain_instances
from reportgen.planner.instances import Instance
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Deferred, Task, Tasks
from reportgen.results.explanations import DEFAULT_REFERENCE, Computation, Explanation, Reference
from reportgen.seeds import stream
from reportgen.spec import schema
from reportgen.stats.sampling import BackgroundWeights, draw_by_weight, sample

_MAX_LISTED_ROWS = 100_000  # past this, results.json names the models that used every row, and does not list the rows


@dataclass(frozen=True, eq=False)
class Background:
    """The rows that stand in for a reference."""

    name: str
    frame: pd.DataFrame
    reference: Reference
    weights: BackgroundWeights | None = None  # a mean over `frame` must be weighted by their `shares`
    selected: Selected | None = None  # the whole reference, if it is rows of a table


@dataclass(frozen=True)
class _Planned:
    """To be called once the tasks have run."""

    outcome: Deferred[Explained]
    used_whole_reference: Callable[[], bool]


class Explanations:
    def __init__(
        self, study: Study, subjects: dict[str, ModelWithShortcut], tasks: Tasks, instances: Sequence[Instance] = ()
    ) -> None:
        self.study, self.subjects, self.tasks = study, subjects, tasks
        spec = study.spec
        self.settings = effort.Settings(spec.shapley.method, spec.shapley.budget, spec.output.scale, spec.seed)
        self._references: dict[str, Reference] = {}
        self.planned: dict[tuple[str, ...], Deferred[Explanation]] = {}
        self._shapley_tasks: dict[tuple[str, str, str], _Planned] = {}
        self._summary_tasks: dict[tuple[str, str, str], Task[ExplainedInstances] | None] = {}
        self._instances = instances
        self._positions = {instance.name: position for position, instance in enumerate(instances)}
        self._backgrounds: dict[str, Background] = {}
        self._table_references: dict[str, TableReference] = {}
        self.default = self.background(DEFAULT_REFERENCE, spec.shapley.reference, ("shapley", "reference"))

    def background(self, name: str, selector: schema.Selector, key: Key) -> Background:
        selected = self.study.rows.select_weighted(selector, key)
        row_weights = _weights_of(selected, selector, key)
        rows = len(selected.positions) if row_weights is None else int(np.count_nonzero(row_weights))
        drawn, weights = self._draw(rows, row_weights)
        positions = selected.positions[drawn]
        reference = Reference(
            rows=rows, background=positions.tolist(), description=selected.description, path=selected.path
        )
        if self._references.setdefault(name, reference) != reference:
            raise InputError(f"another reference is already named '{name}'.", key)
        frame = consolidate(selected.table.frame.iloc[positions], self.study.features)
        self._backgrounds[name] = Background(name, frame, reference, weights, selected)
        return self._backgrounds[name]

    def table_reference(self, background: Background | None = None) -> TableReference:
        """For explaining many rows against the same reference as the report's instances."""
        background = background or self.default
        if background.name not in self._table_references:
            self._table_references[background.name] = self._table_reference(background)
        return self._table_references[background.name]

    def _table_reference(self, background: Background) -> TableReference:
        selected, weights = background.selected, background.weights
        if selected is None or len(background.frame) == background.reference.rows:
            return TableReference(
                background.frame, weights, background.frame, None if weights is None else weights.shares
            )
        positions, whole_weights = _counted_rows(background)
        whole = with_columns(selected.table.frame, self.study.features)
        if not np.array_equal(positions, np.arange(len(whole))):
            whole = whole.iloc[positions]
        may_use_whole = self.study.spec.shapley.background == "auto"
        return TableReference(background.frame, weights, whole, whole_weights, may_use_whole)

    def _draw(self, rows: int, row_weights: Floats | None) -> tuple[Ints, BackgroundWeights | None]:
        """Which of the reference's rows make the background. `rows` leaves out those of weight 0."""
        spec = self.study.spec
        players, budget = len(self.study.players), spec.shapley.budget
        if row_weights is not None:
            budget -= effort.reserve_for_weights(players)
        size = effort.background_size(spec.shapley.background, rows, players, budget)
        if size == 1 and rows > 1:
            raise InputError(
                "one background row gives no interval. Use 2 or more, or make that row the reference.",
                ("shapley", "background"),
            )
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
        self._references[name] = Reference(
            rows=1, background=stored, description=name, path=instance.path, instance=instance.name
        )
        return Background(name, instance.frame, self._references[name])

    def plan(
        self, model: str, instance: Instance, background: Background | None = None, output: str | None = None
    ) -> Deferred[Explanation]:
        background = background or self.default
        output = output or instance.output
        key = (model, instance.name, output, background.name)
        if key in self.planned:
            return self.planned[key]
        # One task explains all outputs, and planning it again for each would cost the square of their number.
        task_key = (model, instance.name, background.name)
        if task_key not in self._shapley_tasks:
            self._shapley_tasks[task_key] = self._add_task(model, instance, background)
        planned = self._shapley_tasks[task_key]

        @cache
        def explanation() -> Explanation:
            outcome = planned.outcome()
            fields = {name: getattr(outcome, name) for name in Computation.model_fields}
            fields |= dict(outcome.outputs[output])
            if self.settings.scale == "log":
                average = outcome.mean_responses[output]
                fields |= {"mean_response": average.value, "mean_response_error": average.error}
            return Explanation(model=model, instance=instance.name, output=output, reference=background.name, **fields)

        self.planned[key] = explanation
        return explanation

    @property
    def references(self) -> dict[str, Reference]:
        """Once the tasks have run: the references, with the rows that each model was really explained against."""
        references = dict(self._references)
        for name, background in self._backgrounds.items():
            if len(background.frame) == background.reference.rows:
                continue
            by_model: dict[str, bool] = {}
            for (model, _, reference_name), planned in self._shapley_tasks.items():
                if reference_name == name:
                    by_model[model] = by_model.get(model, True) and planned.used_whole_reference()
            whole_for = [model for model, used_whole in by_model.items() if used_whole]
            if whole_for and len(whole_for) == len(by_model) and background.reference.rows <= _MAX_LISTED_ROWS:
                references[name] = references[name].revised(background=_counted_rows(background)[0].tolist())
            elif whole_for:
                references[name] = references[name].revised(whole_for=whole_for)
        return references

    def _add_task(self, model: str, instance: Instance, background: Background) -> _Planned:
        reference = self.table_reference(background)
        # Where the background is whole already, the walk gives the same values, and a task for each instance.
        if reference.is_sampled or (self.settings.scale == "log-odds" and background.selected is not None):
            planned = self._add_summary_task(model, instance, background)
            if planned is not None:
                return planned

        subject, players = self.subjects[model], self.study.players
        reference = widened(subject, reference, players, self.settings)
        rows, weights = reference.background, reference.background_weights
        contrast = Contrast.of(instance.frame, rows, players)
        chosen = effort.choose(
            contrast, self.settings, subject.shortcut, weighted=weights is not None, sampled=reference.is_sampled
        )
        task = self.tasks.add(
            "shapley",
            self._about(model, instance.name, background),
            Cost(chosen.description, chosen.model_rows, chosen.seconds),
            partial(explain, subject, instance.frame, rows, reference.size, players, self.settings, weights=weights),
            models=[subject.model],
            packages=chosen.by_shortcut.packages if chosen.by_shortcut else (),
        )
        return _Planned(task.result, lambda: not reference.is_sampled)

    def _add_summary_task(self, model: str, instance: Instance, background: Background) -> _Planned | None:
        """One task serves all instances, as summarising the reference is most of its work."""
        instances = self._instances if instance.name in self._positions else [instance]
        key = (model, instances[0].name, background.name)
        if key not in self._summary_tasks:
            self._summary_tasks[key] = self._summary_task(model, instances, background)
        task, position = self._summary_tasks[key], self._positions.get(instance.name, 0)
        if task is None:
            return None
        return _Planned(lambda: task.result().instances[position], lambda: task.result().used_whole_reference)

    def _summary_task(
        self, model: str, instances: Sequence[Instance], background: Background
    ) -> Task[ExplainedInstances] | None:
        subject, players, reference = self.subjects[model], self.study.players, self.table_reference(background)
        route = route_by_sums(subject, 1, reference, players, self.settings)
        if route is None:
            return None
        about = instances[0].name if len(instances) == 1 else f"{len(instances):,} instances"
        seconds = route.setup_seconds + len(instances) * route.seconds_a_row
        frames = [instance.frame for instance in instances]
        return self.tasks.add(
            "shapley",
            self._about(model, about, background),
            Cost(route.description, route.setup_model_rows + len(instances), seconds),
            partial(explain_instances, subject, frames, reference, players, self.settings),
            models=[subject.model],
            packages=route.packages,
        )

    def _about(self, model: str, instances: str, background: Background) -> str:
        about = f"{model}, {instances}"
        return about if background is self.default else f"{about}, against {background.name}"


def _counted_rows(background: Background) -> tuple[Ints, Floats | None]:
    """The positions and weights of a whole reference, without the rows of weight 0."""
    assert background.selected is not None
    positions, weights = background.selected.positions, background.selected.weights
    if weights is None:
        return positions, None
    return positions[weights > 0], weights[weights > 0]


def _weights_of(selected: Selected, selector: schema.Selector, key: Key) -> Floats | None:
    """The weights of the selected rows. A row that is named outright is the reference whatever it weighs."""
    weights = selected.weights
    if weights is None or selector.row is not None or selector.id is not None:
        return None
    if not weights.any():
        raise InputError(f"the weights are all 0 in {selected.description}, so there is nothing to compare with.", key)
    return weights
