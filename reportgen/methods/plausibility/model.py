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

from reportgen.arrays import Ints
from reportgen.data.table import label
from reportgen.methods.column import numbers
from reportgen.methods.plausibility.bands import BandRule, fit_bands
from reportgen.methods.plausibility.encoding import Encoding
from reportgen.methods.plausibility.forest import Peers
from reportgen.methods.plausibility.levels import LevelRule, fit_levels, never_together, out_of_reach
from reportgen.methods.plausibility.linear_guide import terms_of
from reportgen.results.base import Kind, Record
from reportgen.seeds import stream

MIN_ROWS = 50
FLAGGED = 0.05
_FLAGGED_GAPS = 0.01
_MIN_GAPS = 10  # fewer do not show where gaps occur
_LEVELS = 50  # of each other category, the commonest that the trees can tell apart


def sample_size(features: int) -> int:
    """Rows to judge from. Every feature gets its own forest, so wide tables use fewer."""
    return int(np.clip(60_000 // features, 800, 2_500))


@dataclass(frozen=True)
class Verdict:
    """For each row asked about: a range of numbers or a list of levels, and whether a gap is plausible."""

    bands: list[tuple[float, float]] | None = None
    levels: list[list[str]] | None = None
    missing: list[bool] = field(default_factory=list)

    @property
    def judged(self) -> bool:
        return self.bands is not None or self.levels is not None

    def of(self, row: int, grid: pd.Series) -> list[bool | None]:
        if self.bands is not None:
            points = numbers(grid)
            inside = list((points >= self.bands[row][0]) & (points <= self.bands[row][1]))
        elif self.levels is not None:
            allowed = set(self.levels[row])
            inside = [label(level) in allowed for level in grid]
        else:
            return [None] * len(grid)
        return [self.missing[row] if gap else bool(fits) for fits, gap in zip(inside, grid.isna(), strict=True)]


class Rule(Record):
    """Empty where the values are too few to judge."""

    gaps: LevelRule | None = None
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
        return Encoding(self.frame, self.kinds, _LEVELS)

    @cached_property
    def sample(self) -> Peers:
        return Peers(self.encoding.sample, terms_of(self.encoding, self.frame), np.arange(len(self.frame)))

    def encode(self, rows: pd.DataFrame) -> Peers:
        # A query that is itself a sampled row must not vouch for its own value.
        places = {row.tobytes(): place for place, row in enumerate(self.sample.columns)}
        columns = self.encoding.of(rows)
        twins = np.array([places.get(row.tobytes(), -1) for row in columns], dtype=np.intp)
        return Peers(columns, terms_of(self.encoding, rows), twins)

    def fit(self, feature: str, seed: int) -> Rule:
        values, known, owner = self.frame[feature], self._known(feature), self.encoding.names.index(feature)
        if len(known) < MIN_ROWS:
            return Rule()
        sample, random = self.sample.narrowed(self.encoding.owners != owner), stream(seed, "judge", owner)
        gaps = None
        if len(values) - len(known) >= _MIN_GAPS:
            gaps = fit_levels(values.isna().to_numpy(dtype=np.intp), sample, _FLAGGED_GAPS, random)
            gaps = gaps if gaps.forest else None  # a gap is never implausible just for being rare
        if feature in self.encoding.ranked:
            return Rule(gaps=gaps, bands=fit_bands(numbers(values)[known], sample[known], FLAGGED, random))
        codes = pd.factorize(values.iloc[known].astype(object))[0]
        return Rule(gaps=gaps, levels=fit_levels(codes, sample[known], FLAGGED, random))

    def verdict(self, feature: str, rule: Rule, queries: Peers) -> Verdict:
        values, known = self.frame[feature], self._known(feature)
        others = self.encoding.owners != self.encoding.names.index(feature)
        queries = queries.narrowed(others)
        missing = [len(known) < len(values)] * len(queries.twins)
        if rule.gaps:
            missing = rule.gaps.allowed(values.isna().to_numpy(dtype=np.intp), queries)[:, 1].tolist()
        places = np.full(len(values) + 1, -1)  # the last serves queries with no twin
        places[known] = np.arange(len(known))
        queries = Peers(queries.columns, queries.terms, places[queries.twins])
        if rule.bands:
            bands = rule.bands.bands(numbers(values)[known], queries)
            return Verdict(bands=[(low, high) for low, high in bands.tolist()], missing=missing)
        if not rule.levels:
            return Verdict()
        codes, levels = pd.factorize(values.iloc[known].astype(object))
        sample = self.sample.columns[np.ix_(known, others)]
        ranked = np.isin(np.flatnonzero(others), list(self.encoding.ranked.values()))
        allowed = (
            rule.levels.allowed(codes, queries)
            & ~never_together(codes, sample[:, ~ranked], queries.columns[:, ~ranked], queries.twins)
            & ~out_of_reach(codes, sample[:, ranked], queries.columns[:, ranked])
        )
        labels = np.array([label(level) for level in levels], dtype=object)
        return Verdict(levels=[labels[row].tolist() for row in allowed], missing=missing)

    def _known(self, feature: str) -> Ints:
        """The sampled rows that have a value; of a number or a date, from the lowest to the highest."""
        known = np.flatnonzero(self.frame[feature].notna())
        ordered = feature in self.encoding.known
        return known[np.argsort(self.encoding.known[feature], kind="stable")] if ordered else known
