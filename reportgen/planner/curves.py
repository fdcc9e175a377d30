"""Plans each instance's profiles and decision flips, and turns their outcomes into records."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import json_value
from reportgen.methods.column import numbers, position_of
from reportgen.methods.profiles import flips
from reportgen.methods.profiles.curves import responses
from reportgen.methods.scale import on_scale
from reportgen.planner.grids import Grids
from reportgen.planner.instances import Instance
from reportgen.planner.judging import Judging
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Tasks
from reportgen.results.records import Flip, Profile, Value
from reportgen.spec import schema


class Profiles:
    def __init__(self, study: Study, instances: list[Instance], grids: Grids, judging: Judging, tasks: Tasks) -> None:
        self.study, self.grids, self.tasks = study, grids, tasks
        self._questions = {instance.name: judging.ask(instance.full_row, ()) for instance in instances}
        self._grids: dict[tuple[str, str], pd.Series] = {}
        self._search_grids: dict[tuple[str, str], pd.Series] = {}

    def _grid(self, instance: Instance, feature: str) -> pd.Series:
        if (instance.name, feature) not in self._grids:
            self._grids[instance.name, feature] = self.grids.through(feature, instance.frame[feature])
        return self._grids[instance.name, feature]

    def plan(
        self, model: str, instance: Instance, features: Sequence[str], output: str | None = None
    ) -> Callable[[], list[Profile]]:
        if not features:
            return list
        # Asking for some of the profiled features reuses the task that has them all.
        computed = self.study.profiled if set(features) <= set(self.study.profiled) else features
        grids = {feature: self._grid(instance, feature) for feature in computed}
        self._questions[instance.name].features.update(features)
        task = self.tasks.add(
            "profiles",
            f"{model}, {instance.name}",
            Cost("grid", sum(map(len, grids.values()))),
            partial(responses, self.study.models[model], instance.frame, grids),
            models=[self.study.models[model]],
        )
        explained = output or instance.output
        column = self.study.models[model].outputs.index(explained)
        return lambda: [
            self._profile(
                model, instance, explained, feature, np.array(task.result().by_feature[feature])[0, :, column]
            )
            for feature in features
        ]

    def _profile(self, model: str, instance: Instance, output: str, feature: str, raw: Floats) -> Profile:
        spec, column, grid = self.study.spec, self.grids.columns[feature], self._grid(instance, feature)
        predictions, own = on_scale(raw, spec.output.scale), position_of(instance.frame[feature].iloc[0], grid)
        flags = self._questions[instance.name].flags(feature, grid)[0]
        values, weights = [json_value(value) for value in grid], column.weights(grid)
        implausible = np.array([flag is False for flag in flags])
        believed = ~implausible | (np.arange(len(grid)) == own)
        kept = np.flatnonzero(believed | (spec.profiles.range == "full")).tolist()
        profile = Profile(
            model=model,
            instance=instance.name,
            output=output,
            feature=feature,
            grid=[values[point] for point in kept],
            predictions=predictions[kept].tolist(),
            plausible=[flags[point] for point in kept],
            own=kept.index(own),
            sensitivity=(weights * np.abs(predictions - predictions[own])).sum(),
            implausible_share=weights[implausible].sum(),
            implausible_swing=np.ptp(predictions) - np.ptp(predictions[believed]),
            plausible_range=None,
        )
        if not (profile.strays and column.ordered):
            return profile
        # The drawn grid is too coarse to quote the ends from.
        finer = self._search_grid(instance, feature)
        inside = finer[np.array(self._questions[instance.name].flags(feature, finer)[0], dtype=bool)]
        ends = (json_value(inside.iloc[0]), json_value(inside.iloc[-1])) if len(inside) else None
        return profile.model_copy(update={"plausible_range": ends})

    def plan_flips(self, model: str, instance: Instance, cutoff: float) -> Callable[[], list[Flip]]:
        described = self.study.spec.features
        free = [name for name in self.study.features if not described.get(name, schema.Feature()).fixed]
        grids = {name: grid for name in free if len(grid := self._search_grid(instance, name))}
        axes = {name: self.grids.columns[name].axis for name in grids}
        self._questions[instance.name].features.update(free)
        task = self.tasks.add(
            "flips",
            f"{model}, {instance.name}",
            Cost("grid, then bisection", sum(map(len, grids.values()))),
            partial(flips.search, self.study.models[model], instance.frame, grids, axes, instance.output, cutoff),
            models=[self.study.models[model]],
        )
        return lambda: [self._nearest(model, instance, name, task.result().by_feature.get(name, [])) for name in free]

    def _search_grid(self, instance: Instance, feature: str) -> pd.Series:
        if (instance.name, feature) not in self._search_grids:
            values = [*self.grids.dense(feature), *instance.frame[feature].dropna()]
            self._search_grids[instance.name, feature] = self.grids.columns[feature].grid(values)
        return self._search_grids[instance.name, feature]

    def _nearest(self, model: str, instance: Instance, feature: str, flipped: list[tuple[Value, float]]) -> Flip:
        column, question = self.grids.columns[feature], self._questions[instance.name]
        value, prediction = None, None
        if flipped:
            candidates = column.typed([value for value, _ in flipped])
            allowed = np.array([flag is not False for flag in question.flags(feature, candidates)[0]])
            if not column.ordered:
                distances = -column.weights(candidates)
            else:
                own = numbers(instance.frame[feature])[0]
                distances = np.abs(numbers(candidates) - (np.median(column.ascending) if np.isnan(own) else own))
            if allowed.any():
                value, prediction = flipped[int(np.where(allowed, distances, np.inf).argmin())]
        return Flip(
            model=model,
            instance=instance.name,
            feature=feature,
            value=value,
            prediction=prediction,
            judged=question.judged(feature),
            only_implausible=bool(flipped) and value is None,
        )
