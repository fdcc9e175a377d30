"""Which values of one feature are plausible, given all the other features of a row.

A small forest finds the rows that resemble this one, and their values give a conditional distribution.
Its edges are calibrated on rows that the trees did not see, so that about 5% of real values fall outside.
Where the other features predict no better than the column alone, the column alone decides.
Fitting needs only the sample and is slow; asking about rows is quick. So the fitted rules are what is cached.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from reportgen.arrays import Bools, Ints
from reportgen.data.table import label
from reportgen.methods.column import numbers
from reportgen.methods.plausibility.bands import BandRule, fit_bands
from reportgen.methods.plausibility.encoding import EncodedRows, Encoding
from reportgen.methods.plausibility.levels import LevelRule, beyond_level_range, fit_levels, never_together
from reportgen.methods.plausibility.linear_predictor import linear_terms
from reportgen.results.base import Kind, Record
from reportgen.seeds import stream

MIN_ROWS = 50
SEED_STREAM = "judge"  # another name would draw other rows and trees, and so change every report
_ALPHA = 0.05  # the share of real values that may be called implausible
_MISSING_ALPHA = 0.01
_MIN_MISSING = 10  # fewer do not show where values go missing
_INPUT_LEVELS = 50  # of each other category, the commonest that the trees can tell apart
# Of more levels than this, only as many of the commonest are assessed, and only those with enough sampled rows.
_MOST_LEVELS = 100
_LEAST_LEVEL_ROWS = 5


def sample_size(features: int) -> int:
    """Rows to fit on. Every feature gets its own forest, so wide tables use fewer."""
    return int(np.clip(60_000 // features, 800, 2_500))


@dataclass(frozen=True)
class PlausibleValues:
    """For each row asked about: a range of numbers or a list of levels, and whether a missing value is plausible."""

    bands: list[tuple[float, float]] | None = None
    levels: list[list[str]] | None = None
    missing: list[bool] = field(default_factory=list)
    assessed_levels: frozenset[str] | None = None  # where the others are too rare to assess

    @property
    def assessed(self) -> bool:
        return self.bands is not None or self.levels is not None

    def flags(self, row: int, grid: pd.Series) -> list[bool | None]:
        """Whether each value of the grid is plausible for that row; None where the data are too few to tell."""
        flags: list[bool | None]
        if self.bands is not None:
            low, high = self.bands[row]
            flags = [bool(low <= point <= high) for point in numbers(grid)]
        elif self.levels is not None:
            allowed = set(self.levels[row])
            flags = [self._level_flag(label(level), allowed) for level in grid]
        else:
            return [None] * len(grid)
        for point in np.flatnonzero(grid.isna()):
            flags[point] = self.missing[row]
        return flags

    def _level_flag(self, level: str, allowed: set[str]) -> bool | None:
        if self.assessed_levels is not None and level not in self.assessed_levels:
            return None
        return level in allowed


class Rule(Record):
    """What is fitted for one feature. Empty where its values are too few."""

    missing: LevelRule | None = None
    bands: BandRule | None = None
    levels: LevelRule | None = None


def fit_rule(model: "PlausibilityModel", feature: str, seed: int) -> Rule:
    return model.fit(feature, seed)


@dataclass(frozen=True, eq=False)
class PlausibilityModel:
    """A sample of the data, encoded on first use and then shared by every feature's rule."""

    frame: pd.DataFrame
    kinds: Mapping[str, Kind]

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.frame, self.kinds, _INPUT_LEVELS)

    @cached_property
    def sample(self) -> EncodedRows:
        return EncodedRows(self.encoding.sample, linear_terms(self.encoding, self.frame), np.arange(len(self.frame)))

    def encode(self, rows: pd.DataFrame) -> EncodedRows:
        # A query that is itself a sampled row must not vouch for its own value.
        position_of_row = {row.tobytes(): position for position, row in enumerate(self.sample.columns)}
        columns = self.encoding.transform(rows)
        positions = np.array([position_of_row.get(row.tobytes(), -1) for row in columns], dtype=np.intp)
        return EncodedRows(columns, linear_terms(self.encoding, rows), positions)

    def fit(self, feature: str, seed: int) -> Rule:
        values, known = self.frame[feature], self._known_rows(feature)
        if len(known) < MIN_ROWS:
            return Rule()
        sample = self.sample.take_columns(self._other_columns(feature))
        random = stream(seed, SEED_STREAM, self.encoding.names.index(feature))
        missing = None
        if len(values) - len(known) >= _MIN_MISSING:
            missing = fit_levels(values.isna().to_numpy(dtype=np.intp), sample, _MISSING_ALPHA, random)
            if missing.forest is None:
                missing = None  # a missing value is never implausible just for being rare
        sample = sample.take_rows(known)
        if feature in self.encoding.rank_columns:
            return Rule(missing=missing, bands=fit_bands(numbers(values)[known], sample, _ALPHA, random))
        codes, labels = _level_codes(values.iloc[known])
        if not labels:
            return Rule()
        return Rule(missing=missing, levels=fit_levels(codes, sample, _ALPHA, random))

    def plausible_values(self, feature: str, rule: Rule, queries: EncodedRows) -> PlausibleValues:
        values, known = self.frame[feature], self._known_rows(feature)
        others = self._other_columns(feature)
        queries = queries.take_columns(others)
        missing = [len(known) < len(values)] * len(queries)
        if rule.missing:
            missing = rule.missing.allowed(values.isna().to_numpy(dtype=np.intp), queries)[:, 1].tolist()
        # The rules for values were fitted on the known rows alone. The last entry answers for position −1.
        among_known = np.full(len(values) + 1, -1)
        among_known[known] = np.arange(len(known))
        queries = EncodedRows(queries.columns, queries.terms, among_known[queries.sample_positions])
        if rule.bands:
            bands = rule.bands.bands(numbers(values)[known], queries)
            return PlausibleValues(bands=[(low, high) for low, high in bands.tolist()], missing=missing)
        if not rule.levels:
            return PlausibleValues()

        codes, labels = _level_codes(values.iloc[known])
        sample = self.sample.columns[np.ix_(known, others)]
        ranked = np.isin(np.flatnonzero(others), list(self.encoding.rank_columns.values()))
        allowed = (
            rule.levels.allowed(codes, queries)
            & ~never_together(codes, sample[:, ~ranked], queries.columns[:, ~ranked], queries.sample_positions)
            & ~beyond_level_range(codes, sample[:, ranked], queries.columns[:, ranked])
        )
        has_pooled_levels = allowed.shape[1] > len(labels)
        return PlausibleValues(
            levels=[[labels[code] for code in np.flatnonzero(row)] for row in allowed[:, : len(labels)]],
            missing=missing,
            assessed_levels=frozenset(labels) if has_pooled_levels else None,
        )

    def _other_columns(self, feature: str) -> Bools:
        """Which encoded columns come from the other features."""
        others: Bools = self.encoding.feature_positions != self.encoding.names.index(feature)
        return others

    def _known_rows(self, feature: str) -> Ints:
        """The sampled rows that have a value; of a number or a date, from the lowest to the highest."""
        known = np.flatnonzero(self.frame[feature].notna())
        if feature in self.encoding.known:
            return known[np.argsort(self.encoding.known[feature], kind="stable")]
        return known


def _level_codes(values: pd.Series) -> tuple[Ints, list[str]]:
    """Each row's code, and the codes' labels. Of many levels, the rare ones share a last code that has no label."""
    codes, levels = pd.factorize(values.astype(object))
    if len(levels) <= _MOST_LEVELS:
        return codes, [label(level) for level in levels]
    counts = np.bincount(codes)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    commonest = commonest[counts[commonest] >= _LEAST_LEVEL_ROWS]
    pooled = np.full(len(levels), len(commonest))
    pooled[commonest] = np.arange(len(commonest))
    return pooled[codes], [label(level) for level in levels[commonest]]
