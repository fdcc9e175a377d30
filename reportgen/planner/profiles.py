"""Plans each instance's profiles, and turns their outcomes into records."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import json_value
from reportgen.methods.column import position_of
from reportgen.methods.profiles.curves import responses
from reportgen.methods.profiles.ice import grid_on_scale
from reportgen.planner.grids import Grids
from reportgen.planner.instances import Instance
from reportgen.planner.plausibility import Plausibility, Query
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Tasks
from reportgen.results.base import Value
from reportgen.results.profiles import Profile


class Profiles:
    def __init__(self, study: Study, grids: Grids, plausibility: Plausibility, tasks: Tasks) -> None:
        self.study, self.grids, self.plausibility, self.tasks = study, grids, plausibility, tasks
        self._queries: dict[str, Query] = {}
        self._grids: dict[tuple[str, str], pd.Series] = {}

    def query(self, instance: Instance, features: Iterable[str]) -> Query:
        """The instance's one query about plausibility, which now covers these features too."""
        if instance.name not in self._queries:
            self._queries[instance.name] = self.plausibility.ask(instance.full_row, ())
        self._queries[instance.name].add_features(features)
        return self._queries[instance.name]

    def plan(
        self, name: str, instance: Instance, features: Sequence[str], output: str | None = None
    ) -> Callable[[], list[Profile]]:
        """The named model's profiles along these features; by default for the instance's own output."""
        if not features:
            return list
        model, explained = self.study.models[name], output or instance.output
        # Asking for some of the profiled features reuses the task that has them all.
        computed = self.study.profiled if set(features) <= set(self.study.profiled) else features
        grids = {feature: self._grid(instance, feature) for feature in computed}
        task = self.tasks.add(
            "profiles",
            f"{name}, {instance.name}",
            Cost("grid", sum(len(grid) for grid in grids.values())),
            partial(responses, model, instance.frame, grids),
            models=[model],
        )
        self.query(instance, features)
        column = model.outputs.index(explained)

        def profile(feature: str) -> Profile:
            (points,) = task.result().by_feature[feature]
            return self._profile(name, instance, explained, feature, np.array([point[column] for point in points]))

        return lambda: [profile(feature) for feature in features]

    def _grid(self, instance: Instance, feature: str) -> pd.Series:
        if (instance.name, feature) not in self._grids:
            self._grids[instance.name, feature] = self.grids.through(feature, instance.frame[feature])
        return self._grids[instance.name, feature]

    def _profile(self, model: str, instance: Instance, output: str, feature: str, raw: Floats) -> Profile:
        spec, column = self.study.spec, self.grids.columns[feature]
        grid = self._grid(instance, feature)
        (predictions,) = grid_on_scale(
            raw[None], spec.output.scale, self.study.models[model], instance.frame, {feature: grid}
        )
        own = position_of(instance.frame[feature].iloc[0], grid)
        (flags,) = self._queries[instance.name].flags(feature, grid)
        shares = column.weights(grid)
        implausible = np.array([flag is False for flag in flags])
        credible = ~implausible
        credible[own] = True
        kept = list(range(len(grid))) if spec.profiles.range == "full" else np.flatnonzero(credible).tolist()
        implausible_share = shares[implausible].sum()
        if column.is_abridged:
            # The shares are of the rows at the drawn levels, which may be few of the data's.
            drawn_rows = column.missing + sum(column.rows_by_value.get(level, 0) for level in grid.dropna())
            implausible_share *= drawn_rows / len(column.data)
        values = [json_value(value) for value in grid]
        profile = Profile(
            model=model,
            instance=instance.name,
            output=output,
            feature=feature,
            grid=[values[point] for point in kept],
            predictions=predictions[kept].tolist(),
            plausible=[flags[point] for point in kept],
            own=kept.index(own),
            sensitivity=(shares * np.abs(predictions - predictions[own])).sum(),
            implausible_share=implausible_share,
            implausible_swing=np.ptp(predictions) - np.ptp(predictions[credible]),
            plausible_range=None,
        )
        if profile.strays and column.ordered and not column.coded:
            return profile.revised(plausible_range=self._plausible_range(instance, feature))
        return profile

    def _plausible_range(self, instance: Instance, feature: str) -> tuple[Value, Value] | None:
        # The drawn grid is too coarse to quote the ends from.
        grid = self.grids.for_search(feature, instance)
        (flags,) = self._queries[instance.name].flags(feature, grid)
        inside = grid[np.array(flags, dtype=bool)]
        return (json_value(inside.iloc[0]), json_value(inside.iloc[-1])) if len(inside) else None
