"""The fewest changes to a row that reverse a decision, found by increasing number and then by least distance.

A candidate is a vector with an entry for each feature: the position of its value among the feature's options, where
0 is the row's own value. The search sees nothing else of the rows, the model or the rules.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.data.table import stack, take_cells
from reportgen.methods.column import Column, numbers
from reportgen.methods.plausibility.encoding import EncodedRows
from reportgen.methods.plausibility.model import FeatureRule, PlausibilityModel

ANSWERS = 3
BUDGET = 12_000  # candidates for each number of changes past the first
MOST_COMBINED = 15  # features that are changed together
_POSITION: type[Any] = np.int16  # keeps the candidates of a wide table small
_BEAM_WIDTH = 24
_BEAM_PER_FEATURE_SET = 2
_PAIR_MOVE_VALUES = 16
_FIRST_BATCH = 200
_MOST_ASSESSED = 2_000  # candidates in one ranking whose plausibility is assessed, where the search is not exhaustive
_DAYS_FOR_WHOLE_DAYS = 30  # times that span more are rounded to days

FeatureOptions = tuple[pd.Series, Floats]  # one feature's values, apart from the row's own, and their distances
_Options = dict[int, Ints]  # by feature: positions among its values


def round_values(column: Column, values: list[Any], digits: int) -> list[Any]:
    """The round numbers or the days next to each value, within the values' range.

    Numbers get `digits` significant digits; more where the column's spread is narrow, and fewer near 0.
    """
    points = numbers(column.grid(values))
    points = points[np.isfinite(points)]
    if len(points) < 2:
        return values
    if column.kind == "date":
        if points[-1] - points[0] <= _DAYS_FOR_WHOLE_DAYS:
            return values
        rounded = replace(column.axis, step=1.0).snap(points)
    else:
        lower_quartile, upper_quartile = np.quantile(points, [0.25, 0.75])
        spread = min(points[-1] - points[0], 10 * (upper_quartile - lower_quartile))
        coarsest = np.floor(np.log10(spread)) - digits + 1
        with np.errstate(divide="ignore"):
            exponents = np.clip(np.floor(np.log10(np.abs(points))) - digits + 1, coarsest - 1, coarsest)
        units = 10.0 ** (np.maximum(exponents, 0) if column.kind == "whole" else exponents)
        # Rounding and printing remove binary noise, as in 0.3 / 0.1 and 3 * 0.1.
        multiples = (points / units).round(6)
        neighbours = np.concatenate([np.floor(multiples) * units, np.ceil(multiples) * units])
        rounded = np.array([float(f"{point:.12g}") for point in neighbours]) + 0.0  # which also turns −0 into 0
    return column.axis.values(np.unique(rounded[(rounded >= points[0]) & (rounded <= points[-1])]))


@dataclass(frozen=True)
class ValueGrid:
    column: Column
    values: pd.Series
    percentiles: Floats  # for a category, each level's share of the data

    @classmethod
    def of(cls, column: Column, values: list[Any]) -> Self:
        grid = column.grid(values).dropna()
        percentiles = column.weights(grid) if column.coded else np.array(column.percentiles(grid), dtype=np.float64)
        return cls(column, grid, np.nan_to_num(percentiles))

    def options(self, own: pd.Series, change: Literal["up", "down"] | None) -> FeatureOptions:
        """For a row with this value, which has no sides if it is missing.

        A number's distance is the share of the data that it moves past. A missing number starts half the data away
        from the median, and a level's distance is the share of the data at other levels.
        """
        positions, own_position = self.column.positions(self.values), self.column.positions(own)[0]
        kept = positions != own_position
        if np.isnan(own_position):
            kept = np.array([value not in own.dropna().tolist() for value in self.values], dtype=bool)
        elif change == "up":
            kept = positions > own_position
        elif change == "down":
            kept = positions < own_position

        if not self.column.ordered or self.column.coded:
            distances = 1 - self.percentiles
        elif np.isnan(own_position):
            distances = 0.5 + np.abs(self.percentiles - 0.5)
        else:
            # Where no data lie between two values, the nearer must still come first.
            steps = np.abs(np.arange(len(positions)) + 0.5 - np.searchsorted(positions, own_position))
            distances = np.abs(self.percentiles - (self.column.percentiles(own)[0] or 0)) + 1e-9 * steps
        return self.values[kept].reset_index(drop=True), distances[kept]


class ChangedRows:
    """One row, and the options of the features that may change. It turns candidates into rows."""

    def __init__(self, row: pd.DataFrame, options: Mapping[str, FeatureOptions]) -> None:
        self.row, self.features = row, list(options)
        self.distances = [np.concatenate([[0.0], distances]) for _, distances in options.values()]
        self.values = {name: stack([row[[name]], values.to_frame(name)])[name] for name, (values, _) in options.items()}
        # For each feature, by the rest of the row: which of its values are plausible.
        self._admitted: list[dict[bytes, Bools]] = [{} for _ in options]

    def frame(self, candidates: Ints) -> pd.DataFrame:
        unchanged, positions = np.zeros(len(candidates), np.intp), dict(zip(self.features, candidates.T, strict=True))
        values = {name: self.values.get(name, own) for name, own in self.row.items()}
        cells = {name: take_cells(own, positions.get(name, unchanged)) for name, own in values.items()}
        return pd.DataFrame(cells, copy=False)

    def plausible(self, candidates: Ints, model: PlausibilityModel, rule_of: Callable[[str], FeatureRule]) -> Bools:
        """Whether every changed value is plausible given the rest of the final row. Too few data to tell allow it."""
        # A feature's own value plays no part, so candidates that differ only in it share a query.
        queries: dict[int, dict[int, bytes]] = {}  # by feature, then by candidate
        for feature in np.flatnonzero(candidates.any(axis=0)).tolist():
            changing = np.flatnonzero(candidates[:, feature])
            others = candidates[changing]
            others[:, feature] = 0
            queries[feature] = {row: other.tobytes() for row, other in zip(changing.tolist(), others, strict=True)}
        unanswered = dict.fromkeys(
            query for feature in queries for query in queries[feature].values() if query not in self._admitted[feature]
        )
        position_of = {query: position for position, query in enumerate(unanswered)}

        @cache
        def encoded() -> EncodedRows:
            rows = np.frombuffer(b"".join(unanswered), dtype=candidates.dtype).reshape(len(unanswered), -1)
            return model.encode(self.frame(rows))

        plausible = np.ones(len(candidates), dtype=bool)
        for feature, by_row in queries.items():
            name, admitted = self.features[feature], self._admitted[feature]
            remaining = {row: query for row, query in by_row.items() if plausible[row]}
            asked = list(dict.fromkeys(query for query in remaining.values() if query not in admitted))
            if asked:
                rows = encoded().take_rows(np.array([position_of[query] for query in asked]))
                flags, _ = model.plausible_values(name, rule_of(name), rows).judge(self.values[name])
                admitted.update(zip(asked, flags, strict=True))
            for row, query in remaining.items():
                plausible[row] = admitted[query][candidates[row, feature]]
        return plausible


@dataclass(frozen=True)
class SearchProblem:
    distances: Sequence[Floats]  # for each feature, the distance of each option; the first is 0
    # Of candidates × features: how far each prediction lies towards the favourable side, and whether it is on it.
    # One that breaks a constraint gets −∞.
    predict: Callable[[Ints], tuple[Floats, Bools]]
    allowed: Callable[[Ints], Bools]  # whether each is plausible; far dearer than `predict`
    confirmed: Callable[[Ints], bool]  # a last check of one candidate, before it becomes an answer


@dataclass(frozen=True)
class SearchOutcome:
    candidates: Ints  # answers × features, nearest first; all change equally many features, and no two the same ones
    combined: list[int]  # the features that were, or would have been, changed together
    exhaustive: bool  # every candidate with up to that many changes was tried


def search(problem: SearchProblem, most_changes: int, budget: int = BUDGET) -> SearchOutcome:
    """Tries every candidate while the budget allows.

    Past that it tries fewer values of each feature, adds a change to the candidates that came closest with one change
    less (a beam search), and moves the answers back towards the row.
    """
    width = len(problem.distances)
    options = {feature: np.arange(1, len(distances)) for feature, distances in enumerate(problem.distances)}
    options = {feature: values for feature, values in options.items() if len(values)}
    candidates = singles = _grid(width, options, 1)
    scores, favourable = problem.predict(singles)
    single_scores, answers = scores, _nearest(problem, singles[favourable], exhaustive=True)
    # Those are combined whose change alone comes closest to the favourable side.
    combined = sorted(sorted(options, key=lambda feature: -scores[singles[:, feature] > 0].max())[:MOST_COMBINED])
    if len(answers) or most_changes == 1 or len(options) < 2:
        return SearchOutcome(answers, combined, exhaustive=True)

    exhaustive = len(combined) == len(options)
    options = {feature: options[feature] for feature in combined}
    ranked_options: _Options = {}
    for size in range(2, min(most_changes, len(options)) + 1):
        complete = _fits(options, size, budget)
        exhaustive = exhaustive and complete
        if complete:
            candidates = _grid(width, options, size)
        else:
            ranked_options = ranked_options or _ranked_options(problem, options, singles, single_scores)
            extended = _extend_beam(problem, candidates, scores, ranked_options, budget // 2)
            candidates = _distinct(np.vstack([_coarse_grid(width, ranked_options, size, budget // 2), extended]))
        scores, favourable = problem.predict(candidates)
        answers = _nearest(problem, candidates[favourable], exhaustive=complete)
        if len(answers):
            return SearchOutcome(answers if exhaustive else _refine(problem, answers), combined, exhaustive)
    return SearchOutcome(answers, combined, exhaustive)


def _total_distances(problem: SearchProblem, candidates: Ints) -> Floats:
    """For each candidate, the sum of its features' distances. Rounding keeps equal sums equal."""
    totals = np.zeros(len(candidates))
    for feature, distances in enumerate(problem.distances):
        totals += distances[candidates[:, feature]]
    return totals.round(12)


def _product(start: Ints, options: _Options) -> Ints:
    """Copies of one candidate, with every combination of these features' options."""
    axes = np.meshgrid(*options.values(), indexing="ij")
    candidates = np.tile(start, (axes[0].size, 1))
    for feature, axis in zip(options, axes, strict=True):
        candidates[:, feature] = axis.ravel()
    return candidates


def _grid(width: int, options: _Options, size: int) -> Ints:
    """Every candidate that changes exactly `size` features."""
    unchanged = np.zeros(width, dtype=_POSITION)
    blocks = [np.empty((0, width), dtype=_POSITION)]
    blocks += [_product(unchanged, dict(changed)) for changed in combinations(options.items(), size)]
    return np.vstack(blocks)


def _fits(options: _Options, size: int, budget: int, kept: int | None = None) -> bool:
    """Whether that grid, of each feature's first `kept` options, does. Its length is a coefficient of Π (x + count)."""
    return bool(np.poly([-float(len(values[:kept])) for values in options.values()])[size] <= budget)


def _coarse_grid(width: int, ranked_options: _Options, size: int, budget: int) -> Ints:
    """The grid of as many of each feature's first options as the budget allows."""
    counts = range(1, max(map(len, ranked_options.values())) + 1)
    kept = bisect_left(counts, True, key=lambda count: not _fits(ranked_options, size, budget, count))
    return _grid(width, {feature: values[:kept] for feature, values in ranked_options.items()}, size)


def _distinct(candidates: Ints) -> Ints:
    """Candidates × features, without repeats and in their order."""
    return candidates[list({candidate.tobytes(): row for row, candidate in enumerate(candidates)}.values())]


def _ranked_options(problem: SearchProblem, options: _Options, singles: Ints, scores: Floats) -> _Options:
    """Each feature's options in an order whose first few, however few, cover its range.

    The best that is allowed alone comes first. Of the rest, one in three is not allowed alone, since another change
    may allow it.
    """
    allowed = np.isfinite(scores) & singles[:, list(options)].any(axis=1)
    allowed[allowed] = problem.allowed(singles[allowed])
    ranked = {}
    for feature, values in options.items():
        own = singles[:, feature] > 0
        usual, unusual = _coarse_to_fine(values[allowed[own]]), _coarse_to_fine(values[~allowed[own]])
        # The ends of the data are the least likely to become plausible.
        unusual = np.roll(unusual, -2)
        turns = np.concatenate([np.arange(len(usual)), 2 * np.arange(len(unusual)) + 1.5])
        order = np.concatenate([usual, unusual])[np.argsort(turns, kind="stable")]
        best = values[np.where(allowed[own], scores[own], -np.inf).argmax()]
        ranked[feature] = np.concatenate([[best], order[order != best]])
    return ranked


def _coarse_to_fine(values: Ints) -> Ints:
    """Both ends, then the middle, then the quarters, and so on."""
    positions: dict[int, None] = {}
    points = 2
    while len(positions) < len(values):
        positions |= dict.fromkeys(np.linspace(0, len(values) - 1, points).round().astype(int).tolist())
        points = 2 * points - 1
    return values[list(positions)]


def _extend_beam(problem: SearchProblem, candidates: Ints, scores: Floats, ranked: _Options, budget: int) -> Ints:
    """The allowed candidates that come closest to the favourable side, each with one more change."""
    order = np.argsort(-scores, kind="stable")[:_MOST_ASSESSED]
    beam = _first_allowed(problem, candidates[order[np.isfinite(scores[order])]], _BEAM_WIDTH, _BEAM_PER_FEATURE_SET)
    kept = max(1, budget // max(1, len(beam) * len(ranked)))
    blocks = [beam[:0]]
    for start in beam:
        unchanged = (feature for feature in ranked if not start[feature])
        blocks += [_product(start, {feature: ranked[feature][:kept]}) for feature in unchanged]
    return np.vstack(blocks)


def _nearest(problem: SearchProblem, favourable: Ints, *, exhaustive: bool) -> Ints:
    """The best allowed candidate of each of the best few sets of features."""
    order = np.lexsort([_total_distances(problem, favourable), np.count_nonzero(favourable, axis=1)])
    ranked = favourable[order if exhaustive else order[:_MOST_ASSESSED]]
    return _first_allowed(problem, ranked, ANSWERS, 1, confirm=True)


def _first_allowed(problem: SearchProblem, ranked: Ints, count: int, per_set: int, *, confirm: bool = False) -> Ints:
    """The first `count` allowed candidates, with a limit for each set of features. It assesses no more than it must."""
    feature_sets = [changed.tobytes() for changed in ranked > 0]
    room = dict.fromkeys(feature_sets, per_set)
    chosen: list[int] = []
    waiting, batch_size = list(range(len(ranked))), _FIRST_BATCH
    while waiting and len(chosen) < count:
        batch = np.array(waiting[:batch_size])
        for position in batch[problem.allowed(ranked[batch])].tolist():
            has_room = len(chosen) < count and room[feature_sets[position]] > 0
            if has_room and (not confirm or problem.confirmed(ranked[position])):
                chosen.append(position)
                room[feature_sets[position]] -= 1
        waiting = [position for position in waiting[batch_size:] if room[feature_sets[position]] > 0]
        batch_size *= 3
    return ranked[chosen]


def _refine(problem: SearchProblem, answers: Ints) -> Ints:
    """Drops changes and shortens them, until no answer can be bettered by moving one feature."""
    move_pairs = True
    while True:
        moves = _distinct(np.vstack([_better_neighbours(problem, answer, move_pairs) for answer in answers]))
        _, favourable = problem.predict(moves)
        improved = _nearest(problem, np.vstack([answers, moves[favourable]]), exhaustive=True)
        changes = np.count_nonzero(improved, axis=1)
        improved = improved[changes == changes.min(initial=answers.shape[1])]
        if not len(improved) or np.array_equal(improved, answers):
            return answers
        answers, move_pairs = improved, False


def _better_neighbours(problem: SearchProblem, answer: Ints, move_pairs: bool) -> Ints:
    """Candidates that differ in one of the answer's features, or in two, and are nearer or change fewer."""
    distance = _total_distances(problem, answer[None])[0]
    features = np.flatnonzero(answer).tolist()
    nearer = {feature: np.flatnonzero(problem.distances[feature] <= distance) for feature in features}
    blocks = [_product(answer, {feature: nearer[feature]}) for feature in features]
    if move_pairs:
        coarse = {feature: _coarse_to_fine(nearer[feature])[:_PAIR_MOVE_VALUES] for feature in features}
        blocks += [_product(answer, dict(pair)) for pair in combinations(coarse.items(), 2)]
    moves = np.vstack(blocks)
    is_better = (_total_distances(problem, moves) < distance) | (np.count_nonzero(moves, axis=1) < len(features))
    return np.asarray(moves[is_better])
