"""Plans Shapley tasks, and turns their outcomes into explanations."""

from dataclasses import dataclass
from functools import cache, partial

import pandas as pd

from reportgen.data.table import consolidate
from reportgen.errors import InputError, Key
from reportgen.methods.shapley import effort
from reportgen.methods.shapley.explain import Subject, explain
from reportgen.methods.shapley.game import Contrast
from reportgen.planner.instances import Instance
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Deferred, Tasks
from reportgen.results.records import DEFAULT_REFERENCE, Explanation, Reference
from reportgen.seeds import sample
from reportgen.spec import schema


@dataclass(frozen=True, eq=False)
class Background:
    """The rows that stand in for a reference."""

    name: str
    frame: pd.DataFrame
    reference: Reference


class Explanations:
    def __init__(self, study: Study, subjects: dict[str, Subject], tasks: Tasks) -> None:
        self.study, self.subjects, self.tasks = study, subjects, tasks
        spec = study.spec
        self.settings = effort.Settings(spec.shapley.method, spec.shapley.budget, spec.output.scale, spec.seed)
        self.references: dict[str, Reference] = {}
        self.planned: dict[tuple[str, ...], Deferred[Explanation]] = {}
        self.default = self.background(DEFAULT_REFERENCE, spec.shapley.reference, ("shapley", "reference"))

    def background(self, name: str, selector: schema.Selector, key: Key) -> Background:
        spec, selected = self.study.spec, self.study.rows.select(selector, key)
        rows = len(selected.positions)
        size = effort.background_size(spec.shapley.background, rows, len(self.study.players), spec.shapley.budget)
        if size == 1 < rows:
            raise InputError(
                "one background row gives no interval. Use 2 or more, or make that row the reference.",
                ("shapley", "background"),
            )
        positions = selected.positions[sample(rows, size, spec.seed, "background")]
        reference = Reference(
            rows=rows, background=positions.tolist(), description=selected.description, path=selected.path
        )
        if self.references.setdefault(name, reference) != reference:
            raise InputError(f"another reference is already named '{name}'.", key)
        return Background(name, consolidate(selected.table.frame.iloc[positions], self.study.features), reference)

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
        against, explained = background or self.default, output or instance.output
        key = (model, instance.name, explained, against.name)
        if key in self.planned:
            return self.planned[key]
        subject, players = self.subjects[model], self.study.players
        chosen = effort.choose(Contrast.of(instance.frame, against.frame, players), self.settings, subject.shortcut)
        method, seconds = (f"exact, {chosen.offer.route}", chosen.offer.seconds) if chosen.offer else (chosen.method, 0)
        task = self.tasks.add(
            "shapley",
            f"{model}, {instance.name}" + (f", against {against.name}" if against is not self.default else ""),
            Cost(method, chosen.model_rows, seconds),
            partial(explain, subject, instance.frame, against.frame, against.reference.rows, players, self.settings),
            models=[subject.model],
            packages=("treelite", "numba") if "tree" in method else (),
        )

        @cache
        def explanation() -> Explanation:
            fields = dict(task.result())
            fields |= dict(fields.pop("outputs")[explained])
            return Explanation(model=model, instance=instance.name, output=explained, reference=against.name, **fields)

        self.planned[key] = explanation
        return explanation
