"""Plans Shapley tasks, and turns their outcomes into explanations."""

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
from reportgen.methods.shapley.weights import BackgroundWeights, draw_by_weight
from reportgen.planner.instances import Instance
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Deferred, Task, Tasks
from reportgen.results.explanations import DEFAULT_REFERENCE, Computation, Explanation, Reference
from reportgen.seeds import sample, stream
from reportgen.spec import schema


@dataclass(frozen=True, eq=False)
class Background:
    """The rows that stand in for a reference."""

    name: str
    frame: pd.DataFrame
    reference: Reference
    weights: BackgroundWeights | None = None  # a mean over `frame` must be weighted by their `shares`
    selected: Selected | None = None  # the whole reference, if it is rows of a table


class Explanations:
    def __init__(self, study: Study, subjects: dict[str, ModelWithShortcut], tasks: Tasks) -> None:
        self.study, self.subjects, self.tasks = study, subjects, tasks
        spec = study.spec
        self.settings = effort.Settings(spec.shapley.method, spec.shapley.budget, spec.output.scale, spec.seed)
        self.references: dict[str, Reference] = {}
        self.planned: dict[tuple[str, ...], Deferred[Explanation]] = {}
        self._shapley_tasks: dict[tuple[str, str, str], Task[Explained]] = {}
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
        if self.references.setdefault(name, reference) != reference:
            raise InputError(f"another reference is already named '{name}'.", key)
        frame = consolidate(selected.table.frame.iloc[positions], self.study.features)
        return Background(name, frame, reference, weights, selected)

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
        positions, whole_weights = selected.positions, selected.weights
        if whole_weights is not None:
            positions, whole_weights = positions[whole_weights > 0], whole_weights[whole_weights > 0]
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
        self.references[name] = Reference(
            rows=1, background=stored, description=name, path=instance.path, instance=instance.name
        )
        return Background(name, instance.frame, self.references[name])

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
        task = self._shapley_tasks[task_key]

        @cache
        def explanation() -> Explanation:
            outcome = task.result()
            fields = {name: getattr(outcome, name) for name in Computation.model_fields}
            fields |= dict(outcome.outputs[output])
            if self.settings.scale == "log":
                average = outcome.mean_responses[output]
                fields |= {"mean_response": average.value, "mean_response_error": average.error}
            return Explanation(model=model, instance=instance.name, output=output, reference=background.name, **fields)

        self.planned[key] = explanation
        return explanation

    def _add_task(self, model: str, instance: Instance, background: Background) -> Task[Explained]:
        subject, players = self.subjects[model], self.study.players
        contrast = Contrast.of(instance.frame, background.frame, players)
        chosen = effort.choose(contrast, self.settings, subject.shortcut, weighted=background.weights is not None)
        if chosen.offer:
            cost = Cost(f"exact, {chosen.offer.route}", chosen.model_rows, chosen.offer.seconds)
        else:
            cost = Cost(chosen.method, chosen.model_rows)
        about = f"{model}, {instance.name}"
        if background is not self.default:
            about += f", against {background.name}"
        call = partial(
            explain,
            subject,
            instance.frame,
            background.frame,
            background.reference.rows,
            players,
            self.settings,
            weights=background.weights,
        )
        packages = chosen.offer.packages if chosen.offer else ()
        return self.tasks.add("shapley", about, cost, call, models=[subject.model], packages=packages)


def _weights_of(selected: Selected, selector: schema.Selector, key: Key) -> Floats | None:
    """The weights of the selected rows. A row that is named outright is the reference whatever it weighs."""
    weights = selected.weights
    if weights is None or selector.row is not None or selector.id is not None:
        return None
    if not weights.any():
        raise InputError(f"the weights are all 0 in {selected.description}, so there is nothing to compare with.", key)
    return weights
