"""Plans each instance's profiles and decision flips, and turns their outcomes into records."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import plain
from reportgen.planner.grids import Grids
from reportgen.planner.instances import Case
from reportgen.planner.judging import Judging
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Tasks
from reportgen.profiles import flips
from reportgen.profiles.column import numbers, position_of
from reportgen.profiles.curves import responses
from reportgen.results.records import Flip, Profile, Value
from reportgen.shapley.scale import on_scale
from reportgen.spec import schema


class Profiles:
    def __init__(self, study: Study, cases: list[Case], grids: Grids, judging: Judging, tasks: Tasks) -> None:
        self.study, self.grids, self.tasks = study, grids, tasks
        self._questions = {case.name: judging.ask(case.context, ()) for case in cases}
        self._grids: dict[tuple[str, str], pd.Series] = {}
        self._search_grids: dict[tuple[str, str], pd.Series] = {}

    def _grid(self, case: Case, feature: str) -> pd.Series:
        if (case.name, feature) not in self._grids:
            self._grids[case.name, feature] = self.grids.through(feature, case.frame[feature])
        return self._grids[case.name, feature]

    def plan(
        self, model: str, case: Case, features: Sequence[str], output: str | None = None
    ) -> Callable[[], list[Profile]]:
        if not features:
            return list
        # Asking for some of the profiled features reuses the task that has them all.
        computed = self.study.profiled if set(features) <= set(self.study.profiled) else features
        grids = {feature: self._grid(case, feature) for feature in computed}
        self._questions[case.name].features.update(features)
        task = self.tasks.add(
            "profiles",
            f"{model}, {case.name}",
            Cost("grid", sum(map(len, grids.values()))),
            partial(responses, self.study.models[model], case.frame, grids),
        )
        explained = output or case.output
        column = self.study.models[model].outputs.index(explained)
        return lambda: [
            self._profile(model, case, explained, feature, np.array(task.result().by_feature[feature])[0, :, column])
            for feature in features
        ]

    def _profile(self, model: str, case: Case, output: str, feature: str, raw: Floats) -> Profile:
        spec, column, grid = self.study.spec, self.grids.columns[feature], self._grid(case, feature)
        predictions, own = on_scale(raw, spec.output.scale), position_of(case.frame[feature].iloc[0], grid)
        flags = self._questions[case.name].flags(feature, grid)[0]
        values, weights = [plain(value) for value in grid], column.weights(grid)
        implausible = np.array([flag is False for flag in flags])
        believed = ~implausible | (np.arange(len(grid)) == own)
        kept = np.flatnonzero(believed | (spec.profiles.range == "full")).tolist()
        profile = Profile(
            model=model,
            instance=case.name,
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
        finer = self._search_grid(case, feature)
        inside = finer[np.array(self._questions[case.name].flags(feature, finer)[0], dtype=bool)]
        ends = (plain(inside.iloc[0]), plain(inside.iloc[-1])) if len(inside) else None
        return profile.model_copy(update={"plausible_range": ends})

    def plan_flips(self, model: str, case: Case, cutoff: float) -> Callable[[], list[Flip]]:
        described = self.study.spec.features
        free = [name for name in self.study.features if not described.get(name, schema.Feature()).fixed]
        grids = {name: grid for name in free if len(grid := self._search_grid(case, name))}
        axes = {name: self.grids.columns[name].axis for name in grids}
        self._questions[case.name].features.update(free)
        task = self.tasks.add(
            "flips",
            f"{model}, {case.name}",
            Cost("grid, then bisection", sum(map(len, grids.values()))),
            partial(flips.search, self.study.models[model], case.frame, grids, axes, case.output, cutoff),
        )
        return lambda: [self._nearest(model, case, name, task.result().by_feature.get(name, [])) for name in free]

    def _search_grid(self, case: Case, feature: str) -> pd.Series:
        if (case.name, feature) not in self._search_grids:
            values = [*self.grids.dense(feature), *case.frame[feature].dropna()]
            self._search_grids[case.name, feature] = self.grids.columns[feature].grid(values)
        return self._search_grids[case.name, feature]

    def _nearest(self, model: str, case: Case, feature: str, flipped: list[tuple[Value, float]]) -> Flip:
        column, question = self.grids.columns[feature], self._questions[case.name]
        value, prediction = None, None
        if flipped:
            candidates = column.typed([value for value, _ in flipped])
            allowed = np.array([flag is not False for flag in question.flags(feature, candidates)[0]])
            if not column.ordered:
                distances = -column.weights(candidates)
            else:
                own = numbers(case.frame[feature])[0]
                distances = np.abs(numbers(candidates) - (np.median(column.ascending) if np.isnan(own) else own))
            if allowed.any():
                value, prediction = flipped[int(np.where(allowed, distances, np.inf).argmin())]
        return Flip(
            model=model,
            instance=case.name,
            feature=feature,
            value=value,
            prediction=prediction,
            judged=question.judged(feature),
            only_implausible=bool(flipped) and value is None,
        )
