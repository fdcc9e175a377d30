"""The planning context: what every analysis plans its tasks from."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.errors import InputError, Key, suggest
from reportgen.methods.profiles.curves import predict_all
from reportgen.planner.explanations import Explanations
from reportgen.planner.grids import Grids
from reportgen.planner.instances import Instance
from reportgen.planner.plausibility import Plausibility
from reportgen.planner.probe import Probe
from reportgen.planner.profiles import Profiles
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.planner.table_predictions import TablePredictions
from reportgen.planner.task import Tasks
from reportgen.results.report import Results
from reportgen.spec.entries import ComparisonSpec
from reportgen.stats.sampling import RowSample, draw, draw_sample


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
    table_predictions: TablePredictions
    # By name: further files to write beside the report, which hold rows of the data and so are no part of it.
    files: dict[str, Callable[[Results], bytes]] = field(default_factory=dict)

    def models_named(self, names: list[str] | None) -> list[str]:
        """By default, the audited model."""
        return names or [self.study.audited.name]

    def instances_named(self, names: Iterable[str] | None, key: Key) -> list[Instance]:
        """By default, all of them. A name may also be an id, or that of an entry with several picks."""
        if not self.instances:
            raise InputError("this comparison is about instances, and the spec lists none.", key)
        selected = []
        for name in names or ():
            matching = [instance for instance in self.instances if instance.name == name]
            if not matching:
                matching = [instance for instance in self.instances if name in (instance.entry.name, instance.id)]
            if not matching:
                known = [instance.name for instance in self.instances]
                raise InputError(f"unknown instance '{name}'.{suggest(name, known)}", (*key, "instances"))
            selected += matching
        return list(dict.fromkeys(selected)) or self.instances

    def output_for(self, entry: ComparisonSpec, key: Key) -> str:
        """For a comparison of many rows. Of several classes, where the spec names none: its first instance's."""
        if self.instances:
            return self.instances_named(entry.instances, key)[0].output
        return self.study.required_output(f"comparing {entry.compare}")

    def models_and_instances(self, entry: ComparisonSpec, key: Key) -> Iterator[tuple[str, Instance]]:
        """Each model and instance that the entry means."""
        for instance in self.instances_named(entry.instances, key):
            for model in self.models_named(entry.models):
                yield model, instance

    def predictions(self, model: str, rows: Selected) -> Floats:
        """For selected rows of the data or of a further file: rows × outputs, on the prediction scale."""
        if rows.path is None:
            return self.study.predictions_at(model, rows.positions)
        return predict_all(self.study.models[model], rows.frame)

    def draw(self, size: int, purpose: str, among: Ints | None = None) -> pd.DataFrame:
        """Data rows in random order, so that any first few of them are a fair sample too."""
        frame = self.study.table.frame
        if among is None:
            return frame.iloc[draw(len(frame), size, self.study.spec.seed, purpose)]
        return frame.iloc[among[draw(len(among), size, self.study.spec.seed, purpose)]]

    def draw_sample(self, size: int, purpose: str, among: Ints | None = None) -> RowSample:
        """Like `draw`, for rows to take a mean over. Where the data have weights, the rows are drawn by weight."""
        table = self.study.table
        positions = np.arange(len(table.frame)) if among is None else among
        return draw_sample(table.frame, positions, table.weights, size, self.study.spec.seed, purpose)
