"""Plans the profiles: their grids, the plausibility of each point, and the predictions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats
from reportgen.core.errors import InputError, Problems
from reportgen.core.numbers import counted
from reportgen.data.cells import parse_cell
from reportgen.data.table import json_value, stack, with_columns, without_codes
from reportgen.engine.tasks import Cost, Task, Tasks
from reportgen.methods import association
from reportgen.methods.column import Column, position_of
from reportgen.methods.plausibility import model as judge
from reportgen.methods.plausibility.encoding import EncodedRows
from reportgen.methods.profiles import grid_on_scale, predict_grids, what_if
from reportgen.planner.instances import Instance
from reportgen.planner.names import NameChecker
from reportgen.planner.study import Study
from reportgen.schema.base import Kind
from reportgen.schema.explanations import Profile
from reportgen.stats.sampling import sample

_SEARCH_POINTS = 200
_SEARCH_LEVELS = 1_000

Flags = list[list[bool | None]]  # rows × grid points; None where the data are too few to tell

_SECONDS_A_FEATURE = 0.1
_NUMBERS = ("numeric", "whole")


class Grids:
    """The values at which each feature is tried."""

    def __init__(self, study: Study, problems: Problems) -> None:
        self.study = study
        self.columns = {
            name: Column(study.table, name, coded=name in study.coded, declared=bool(study.spec.feature(name).levels))
            for name in study.features
        }
        self._declared_grids: dict[str, list[Any]] = {}
        self._declared_ranges: dict[str, list[Any]] = {}
        # Every instance asks for these again.
        self._default_values = cache(self._find_default_values)
        self.dense, self.for_search = cache(self._dense), cache(self._for_search)
        for name, feature in study.spec.features.items():
            if name not in self.columns:
                continue
            if feature.grid:
                with problems.at("features", name, "grid"):
                    self._declared_grids[name] = [parse_cell(study.table, name, text) for text in feature.grid]
            if feature.range:
                with problems.at("features", name, "range"):
                    self._declared_ranges[name] = self._parse_range(name, feature.range)
            if feature.change:
                NameChecker(study, problems, ("features", name, "change")).require_order(name)

    def _parse_range(self, name: str, texts: Iterable[str]) -> list[Any]:
        column = self.columns[name]
        low, high = (parse_cell(self.study.table, name, text) for text in texts)
        if not column.ordered:
            raise InputError(f"'{name}' is a category and has no range; list its levels under grid.")
        if low in column.special or high in column.special:
            raise InputError("a special code is no quantity, so it cannot be an end of the range.")
        if not low < high:
            raise InputError("give the lower end of the range first.")
        if column.coded and not any(low <= value <= high for value in column.rows_by_value):
            raise InputError(f"a model takes '{name}' as levels, and the range holds none; list them under grid.")
        return [low, high]

    def is_continuous(self, name: str) -> bool:
        """Whether values between the data's own may be tried. A declared range says so, unless they are codes."""
        column = self.columns[name]
        return column.ordered and not column.coded and (name in self._declared_ranges or not column.discrete)

    def values(self, name: str, most: int | None = None) -> list[Any]:
        """The values that are drawn. `most` lowers the number of points for a number or a date."""
        points = self.study.spec.profiles.points
        return self._declared_grids.get(name) or self._default_values(name, min(most or points, points))

    def _find_default_values(self, name: str, points: int) -> list[Any]:
        column, ends = self.columns[name], self._declared_ranges.get(name, ())
        if self.is_continuous(name):
            return column.spaced(points, by_quantile=self.study.spec.profiles.grid == "quantile", ends=ends)
        values = column.listed_values
        if ends:
            return [value for value in values if ends[0] <= value <= ends[1]]
        if column.ordered and not column.coded and len(values) > points:
            return [values[position] for position in np.linspace(0, len(values) - 1, points).round().astype(int)]
        return values

    def _dense(self, name: str) -> list[Any]:
        """For searching: the drawn values, and more of them over all the data, closest together where the data are.

        No special code is among them.
        """
        column, half = self.columns[name], _SEARCH_POINTS // 2
        if self.is_continuous(name):
            searched = [*column.spaced(half), *column.spaced(half, by_quantile=True)]
        else:
            searched = column.commonest(_SEARCH_LEVELS)
        return [value for value in (*searched, *self.values(name)) if value not in column.special]

    def _for_search(self, name: str, instance: Instance) -> pd.Series:
        """The dense values, and the instance's own."""
        column = self.columns[name]
        return column.grid([*self.dense(name), *column.without_codes(instance.frame[name]).dropna()])

    def through(self, name: str, own: Iterable[Any], most: int | None = None) -> pd.Series:
        """The feature's grid, with its special codes, passing through these values too."""
        column = self.columns[name]
        return column.grid([*self.values(name, most), *column.codes, *own], with_missing=column.missing > 0)


@dataclass(eq=False)
class Query:
    """Rows whose plausible values will be wanted once the tasks have run."""

    plausibility: "Plausibility"
    rows: pd.DataFrame
    positions: range  # among the rows of all the queries
    features: set[str]

    def add_features(self, features: Iterable[str]) -> None:
        for feature in features:
            self.features.add(feature)
            self.plausibility.plan_rule(feature)

    def judged(self, feature: str) -> bool:
        """Whether the data have enough rows to tell, as the results' field of this name records."""
        return self.plausibility.answer(feature)[0].assessed

    def flags(self, feature: str, grid: pd.Series) -> Flags:
        """Whether each row could plausibly hold each value, by the data and by the constraints."""
        study = self.plausibility.study
        plausible, starts = self.plausibility.answer(feature)
        asked = without_codes(grid.to_frame(feature), self.plausibility.model.special)[feature]
        flags = [plausible.flags(starts[self] + row, asked) for row in range(len(self.rows))]
        for rule, columns in study.constraints.columns_read.items():
            if feature in columns:
                broken = study.constraints.broken(rule, what_if(self.rows, {feature: grid}))
                for row, point in np.argwhere(broken.reshape(len(self.rows), len(grid))):
                    flags[row][point] = False
        return flags

    def allowed(self, feature: str, grid: pd.Series) -> Bools:
        """Rows × grid points: whether the value is plausible, or cannot be judged."""
        return np.array([[flag is not False for flag in row] for row in self.flags(feature, grid)])


class Plausibility:
    """Gathers the queries about each feature, and answers them together from a rule fitted on a sample."""

    def __init__(self, study: Study, tasks: Tasks) -> None:
        self.study, self.tasks = study, tasks
        frame, size = study.table.frame, judge.sample_size(len(study.features))
        self.sample = frame.iloc[sample(len(frame), size, study.spec.seed, judge.SEED_STREAM)][study.features]
        # Codes have no order, so a range of them would mean nothing.
        self.kinds: dict[str, Kind] = {
            name: "categorical" if name in study.coded else kind for name, kind in study.kinds.items()
        }
        special = {name: codes for name, codes in study.table.special.items() if self.kinds.get(name) in _NUMBERS}
        self.model = judge.PlausibilityModel(without_codes(self.sample, special), self.kinds, special)
        self._queries: list[Query] = []
        self._rules: dict[str, Task[judge.FeatureRule]] = {}
        self._answers: dict[str, tuple[judge.PlausibleValues, dict[Query, int]]] = {}

    def ask(self, rows: pd.DataFrame, features: Iterable[str]) -> Query:
        """`rows` hold the features, and any other columns that the constraints read."""
        start = self._queries[-1].positions.stop if self._queries else 0
        query = Query(self, rows, range(start, start + len(rows)), set())
        query.add_features(features)
        self._queries.append(query)
        # Rows may be asked about after the tasks have run, and the answers so far do not cover them.
        self.__dict__.pop("_encoded_queries", None)
        self._answers = {name: answer for name, answer in self._answers.items() if name not in query.features}
        return query

    def plan_rule(self, feature: str) -> Task[judge.FeatureRule]:
        """The task knows nothing of the rows asked about, so that other instances find it in the cache."""
        if feature not in self._rules:
            cost = Cost(f"forests on {counted(len(self.sample), 'row')}", seconds=_SECONDS_A_FEATURE)
            call = partial(judge.PlausibilityModel.fit_rule, self.model, feature, self.study.spec.seed)
            self._rules[feature] = self.tasks.add("plausibility", feature, cost, call)
        return self._rules[feature]

    def plan_associations(self) -> Task[Floats]:
        """Features × features: how strongly each two move together."""
        call = partial(association.strengths, self.model.frame, self.kinds)
        return self.tasks.add("association", "every pair of features", Cost("rank correlations", seconds=0.05), call)

    def answer(self, feature: str) -> tuple[judge.PlausibleValues, dict[Query, int]]:
        """One answer for all the queries about a feature, and where in it each one's rows start."""
        if feature not in self._answers:
            asking = [query for query in self._queries if feature in query.features]
            starts = dict(zip(asking, accumulate((len(query.rows) for query in asking), initial=0), strict=False))
            rows = self._encoded_queries.take_rows(np.array([row for query in asking for row in query.positions]))
            self._answers[feature] = self.model.plausible_values(feature, self._rules[feature].result(), rows), starts
        return self._answers[feature]

    @cached_property
    def _encoded_queries(self) -> EncodedRows:
        return self.model.encode(stack([with_columns(query.rows, self.study.features) for query in self._queries]))


class Profiles:
    def __init__(self, study: Study, grids: Grids, plausibility: Plausibility, tasks: Tasks) -> None:
        self.study, self.grids, self.plausibility, self.tasks = study, grids, plausibility, tasks
        self._queries: dict[str, Query] = {}
        self._grid = cache(lambda instance, feature: grids.through(feature, instance.frame[feature]))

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
        cost, call = Cost("grid", sum(map(len, grids.values()))), partial(predict_grids, model, instance.frame, grids)
        task = self.tasks.add("profiles", f"{name}, {instance.name}", cost, call)
        self.query(instance, features)
        column = model.outputs.index(explained)
        profile = partial(self._profile, name, instance, explained)
        return lambda: [profile(one, task.result()[one][0, :, column]) for one in features]

    def _profile(self, model: str, instance: Instance, output: str, feature: str, raw: Floats) -> Profile:
        spec, column, query = self.study.spec, self.grids.columns[feature], self._queries[instance.name]
        called, grid = self.study.models[model], self._grid(instance, feature)
        (predictions,) = grid_on_scale(raw[None], spec.output.scale, called, instance.frame, {feature: grid})
        own = position_of(instance.frame[feature].iloc[0], grid)
        (flags,) = query.flags(feature, grid)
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
            gaps=(np.flatnonzero(np.diff(kept) > 1) + 1).tolist() if column.ordered else [],
            sensitivity=(shares * np.abs(predictions - predictions[own])).sum(),
            implausible_share=implausible_share,
            implausible_swing=np.ptp(predictions) - np.ptp(predictions[credible]),
            plausible_range=None,
        )
        if profile.strays and column.ordered and not column.coded:
            finer = self.grids.for_search(feature, instance)  # the drawn grid is too coarse to quote the ends from
            inside = finer[np.array(query.flags(feature, finer)[0], dtype=bool)]
            if len(inside):
                return profile.revised(plausible_range=(json_value(inside.iloc[0]), json_value(inside.iloc[-1])))
        return profile
