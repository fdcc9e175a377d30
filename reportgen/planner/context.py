"""What every part of a plan works from."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from reportgen.arrays import Ints
from reportgen.errors import InputError, Key, suggest
from reportgen.planner.curves import Profiles
from reportgen.planner.explanations import Explanations
from reportgen.planner.grids import Grids
from reportgen.planner.instances import Instance
from reportgen.planner.judging import Judging
from reportgen.planner.study import Study
from reportgen.planner.task import Tasks
from reportgen.seeds import stream


@dataclass(frozen=True)
class Context:
    study: Study
    instances: list[Instance]
    tasks: Tasks
    grids: Grids
    judging: Judging
    explanations: Explanations
    profiles: Profiles

    def instances_named(self, names: Iterable[str] | None, key: Key) -> list[Instance]:
        """A name may also be that of an entry with several picks."""
        found = []
        for name in names or ():
            matching = [instance for instance in self.instances if instance.name == name]
            matching = matching or [
                instance for instance in self.instances if name in (instance.entry.name, instance.id)
            ]
            if not matching:
                known = [instance.name for instance in self.instances]
                raise InputError(f"unknown instance '{name}'.{suggest(name, known)}", (*key, "instances"))
            found += matching
        return list(dict.fromkeys(found)) or self.instances

    def draw(self, size: int, purpose: str, among: Ints | None = None) -> pd.DataFrame:
        """Data rows in random order, so that any first few of them are a fair sample too."""
        frame = self.study.table.frame
        population = len(frame) if among is None else len(among)
        drawn = stream(self.study.spec.seed, purpose).choice(population, min(size, population), replace=False)
        return frame.iloc[drawn if among is None else among[drawn]]
