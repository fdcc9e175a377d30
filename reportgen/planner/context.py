"""The context that every analysis plans from, and the functions that a kind of comparison registers with."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial, singledispatch
from itertools import compress, islice

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints, Packed
from reportgen.core.errors import AbsentError, InputError, Key, ModelError, suggest
from reportgen.engine.tasks import Cost, Deferred, Tasks
from reportgen.models.model import Model
from reportgen.planner.explanations import Explanations
from reportgen.planner.instances import Instance
from reportgen.planner.profiles import Grids, Plausibility, Profiles
from reportgen.planner.rows import CheckedRows, Selected
from reportgen.planner.segments import split
from reportgen.planner.study import Probe, Study
from reportgen.schema import checks, expression, gaps
from reportgen.schema.base import Comparison
from reportgen.schema.fields import ComparisonSpec
from reportgen.schema.results import Results
from reportgen.stats.sampling import RowSample, draw_sample

_ROWS_A_TASK = 100_000
_MOST_RETRIES = 100  # in one task, to get round rows that the model cannot take

Addition = Callable[[Results], Results]  # puts an analysis's records into the results, once the tasks have run


@dataclass(frozen=True)
class Context:
    study: Study
    probes: dict[str, Probe]
    instances: list[Instance]
    tasks: Tasks
    grids: Grids
    plausibility: Plausibility
    explanations: Explanations
    profiles: Profiles
    # By name: further files to write beside the report, which hold rows of the data and so are no part of it.
    files: dict[str, Callable[[Results], bytes]] = field(default_factory=dict)
    _sections: list[tuple[object, ...]] = field(default_factory=list)

    def is_wanted(self, key: Key, *section: object) -> bool:
        """Notes a section by what tells it from others. A check does not want one that has been planned before."""
        self._sections.append(section)
        return key[0] != "checks" or self._sections.count(section) == 1

    def models_named(self, names: list[str] | None) -> list[str]:
        """For an analysis that calls them. By default, the first that is explained."""
        names = names or [next(iter(self.study.explained), self.study.audited.name)]
        self.study.require_explained(names, "this comparison")
        return names

    def explained_among(self, names: list[str] | None) -> list[str]:
        """For a check, which by default is about every model, and passes over those that cannot be explained."""
        return [name for name in names or self.study.models if name in self.study.explained]

    def instances_named(self, names: Iterable[str] | None, key: Key) -> list[Instance]:
        """By default, all of them. A name may also be an id, or that of an entry with several picks."""
        if not self.study.explained:
            self.study.require_explained(self.study.models, "this comparison")
        if not self.instances and self.study.absences.of_instances:
            raise AbsentError("none of the instances is there.", key)
        if not self.instances:
            raise InputError("this comparison is about instances, and the spec lists none.", key)
        selected = []
        for name in names or ():
            matching = [instance for instance in self.instances if instance.name == name]
            matching = matching or [one for one in self.instances if name in (one.entry.name, one.id)]
            if not matching:
                fact, hint = f"unknown instance '{name}'.", suggest(name, (one.name for one in self.instances))
                # It is only absent if other data could have given an instance another name.
                picked = (one for one in self.instances if one.row is not None and one.entry.id is None)
                is_fixed = all(one.name in (one.entry.name, f"row {one.entry.row}") for one in picked)
                if is_fixed and not self.study.absences.of_instances:
                    raise InputError(fact + hint, (*key, "instances"))
                raise AbsentError(fact, (*key, "instances"), hint)
            selected += matching
        return list(dict.fromkeys(selected)) or self.instances

    def output_for(self, entry: ComparisonSpec, key: Key) -> str:
        """For a comparison of many rows. Of several classes, where the spec names none: its first instance's."""
        if self.instances or (self.study.output is None and self.study.absences.of_instances):
            return self.instances_named(entry.instances, key)[0].output
        return self.study.required_output(f"comparing {entry.compare}")

    def models_and_instances(self, entry: ComparisonSpec, key: Key) -> Iterator[tuple[str, Instance]]:
        """Each model and instance that the entry means."""
        for instance in self.instances_named(entry.instances, key):
            for model in self.models_named(entry.models):
                yield model, instance

    @cached_property
    def further_samples(self) -> dict[str, Selected]:
        """Those whose rows come from a further file."""
        study, path = self.study, self.study.spec.data.path
        samples = {name: study.rows.sample(name) for name in study.spec.samples}
        own_paths = None, path and study.document.relative(path)
        return {name: rows for name, rows in samples.items() if rows.path not in own_paths}

    @cached_property
    def checked_samples(self) -> list[str | None]:
        """Each sample, and first the data as a whole, unless the samples merely divide them as files would.

        Samples that go by a feature can each look fair where the whole is not, and small ones can lose a group. One of
        the data's own that goes by a prediction, or has no two groups to compare, is judged only as part of the whole.
        """
        study, spec, data = self.study, self.study.spec, self.study.rows.data.counted()
        wheres = {name: own.where or "" for name, own in spec.samples.items() if name not in self.further_samples}
        if not wheres:
            return [None, *spec.samples]
        members = np.array([np.isin(data.positions, study.rows.sample(name).positions) for name in wheres])
        read = {column for where in wheres.values() for column in study.constrained_by(where)}
        divides = members.any(axis=0).all() and read.isdisjoint(study.features)
        is_fit = np.array([study.models.keys().isdisjoint(expression.names_in(where)) for where in wheres.values()])
        for place, check in enumerate(spec.checks):
            if isinstance(check, checks.CheckDisparity) and not check.sample:
                groups = split(study, data, check, ("checks", place)).values()
                counts = [members[:, own].sum(axis=1) for own in groups if len(own) >= gaps.LEAST_ROWS]
                is_large = np.array(counts) >= gaps.LEAST_ROWS  # groups × samples
                divides, is_fit = divides and is_large.all(), is_fit & (is_large.sum(axis=0) > 1)
        unfit = set(compress(wheres, ~is_fit))
        return [*spec.samples] if divides and not unfit else [None, *(one for one in spec.samples if one not in unfit)]

    @cached_property
    def checked(self) -> CheckedRows:
        study = self.study
        columns = dict.fromkeys([*study.features, *(name for model in study.models.values() for name in model.columns)])
        return CheckedRows(study.rows.data, self.further_samples, list(columns))

    def table_predictions(self, name: str) -> Floats:
        """Once the tasks have run: rows × outputs for all the data, with NaN for a row that the model cannot take."""
        return self.study.kept_predictions(name, self.study.rows.data)

    def plan_predictions(self, name: str, frame: pd.DataFrame) -> Deferred[Floats]:
        """Rows × outputs. For the data, it fills in those `table_predictions` that planning has not needed."""
        model, parts = self.study.models[name], []
        is_data = frame is self.study.table.frame
        known = self.table_predictions(name) if is_data else np.full((len(frame), len(model.outputs)), np.nan)
        for start in range(0, len(frame), _ROWS_A_TASK):
            rows = frame.iloc[start : start + _ROWS_A_TASK]
            about = f"{name}, rows {start:,} to {start + len(rows) - 1:,}"
            lacking = np.flatnonzero(np.isnan(known[start : start + len(rows), 0]))
            if len(lacking):
                call = partial(predict_possible, model, rows if len(lacking) == len(rows) else rows.iloc[lacking])
                parts.append((start + lacking, self.tasks.add("table", about, Cost("predict", len(lacking)), call)))

        def filled() -> Floats:
            for positions, task in parts:
                known[positions] = task.result()
            return known

        return filled

    def draw_sample(self, size: int, purpose: str, among: Ints | None = None) -> RowSample:
        """Data rows to take a mean over, in random order. Where the data have weights, they are drawn by weight."""
        table = self.study.table
        positions = np.arange(len(table.frame)) if among is None else among
        return draw_sample(table.frame, positions, table.weights, size, self.study.spec.seed, purpose)


def predict_possible(model: Model, rows: pd.DataFrame) -> Packed:
    """A row that the model cannot take is a fault only if a report explains it, or explains another against it."""
    try:
        return model.predict_table(rows)
    except ModelError:
        values = np.full((len(rows), len(model.outputs)), np.nan)
    # Missing values are the usual cause. Any other is found by halving.
    incomplete = rows[list(model.columns)].isna().any(axis=1).to_numpy()
    waiting = [np.flatnonzero(~incomplete), np.flatnonzero(incomplete)]
    for positions in islice(waiting, _MOST_RETRIES):  # the halves join the list as it is gone through
        if len(positions) and (taken := model.try_predict(rows.iloc[positions])) is not None:
            values[positions] = taken
        elif len(positions) > 1:
            waiting += np.array_split(positions, 2)
    return values


@singledispatch
def plan_comparison(entry: ComparisonSpec, context: Context, key: Key) -> Iterator[Deferred[Comparison]]:
    """Add tasks to the context, and yield for each section a function to call once they have run."""
    raise NotImplementedError(entry.compare)


@singledispatch
def includes(entry: ComparisonSpec, needed: ComparisonSpec, context: Context) -> bool:
    """Whether the entry's results hold all that a check wants from the other entry."""
    return entry.model_dump(exclude={"title", "text"}) == needed.model_dump(exclude={"title", "text"})
