"""Which values of one feature are plausible, given all the other features of a row.

A small forest finds the rows that resemble this one, and their values give a conditional distribution.
Its edges are calibrated on rows that the trees did not see, so that about 5% of real values fall outside.
Where the other features predict no better than the column alone, the column alone decides.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from reportgen.arrays import Bools, Floats, Ints
from reportgen.data.table import label
from reportgen.profiles import guide
from reportgen.profiles.column import numbers, ranks
from reportgen.profiles.encoding import GAP_RANK, encode
from reportgen.results.records import Kind, Record, is_ordered
from reportgen.seeds import stream

MIN_ROWS = 50
FLAGGED = 0.05
_FLAGGED_GAPS = 0.01
_MIN_GAPS = 10  # fewer do not show where gaps occur
_TREES = 40
_LEAF_ROWS = 5
_CALIBRATION_ROWS = 600
_NEEDED_GAIN = 0.03  # how much better than the column alone the forest must score
_LEVELS = 50  # of each other category, the commonest that the trees can tell apart
_TARGET_COLUMNS = 12
_TELLING_ABSENCE = 8  # rows that chance would give a pair of levels, before having none rules the pair out
_QUERY_BATCH = 500


def sample_size(features: int) -> int:
    """Rows to judge from. Every feature gets its own forest, so wide tables use fewer."""
    return int(np.clip(60_000 // features, 800, 2_500))


class Verdict(Record):
    """For each row asked about: a range of numbers or a list of levels, and whether a gap is plausible."""

    bands: list[tuple[float, float]] | None = None
    levels: list[list[str]] | None = None
    missing: list[bool] = []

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


class Verdicts(Record):
    by_feature: dict[str, Verdict]


def judge(
    sample: pd.DataFrame, queries: pd.DataFrame, kinds: Mapping[str, Kind], features: list[str], seed: int
) -> Verdicts:
    encoded = encode(sample, queries, kinds, _LEVELS)
    terms = guide.terms(encoded, sample, queries)
    indicators = ~np.isin(np.arange(len(encoded.owners)), encoded.ranked)
    # A query that is itself a sampled row must not vouch for its own value.
    positions = {row.tobytes(): position for position, row in enumerate(encoded.sample)}
    twins = np.array([positions.get(row.tobytes(), -1) for row in encoded.queries], dtype=np.intp)
    verdicts = {}
    for feature in features:
        owner = list(sample.columns).index(feature)
        others = encoded.owners != owner
        peers = _Peers(
            encoded.sample[:, others],
            encoded.queries[:, others],
            terms[:, others],
            indicators[others],
            twins,
            stream(seed, "judge", owner),
        )
        verdicts[feature] = _judge_feature(sample[feature], kinds[feature], peers)
    return Verdicts(by_feature=verdicts)


@dataclass(frozen=True)
class _Peers:
    """The other features of the sampled rows and of the queries."""

    sample: Floats
    queries: Floats
    terms: Floats  # the sample above the queries, for a linear fit
    indicators: Bools  # which columns mark a level or a gap
    twins: Ints
    random: np.random.Generator

    def among(self, rows: Ints) -> "_Peers":
        place = np.full(len(self.sample) + 1, -1)
        place[rows] = np.arange(len(rows))
        terms = np.concatenate([self.terms[rows], self.terms[len(self.sample) :]])
        return replace(self, sample=self.sample[rows], terms=terms, twins=place[self.twins])

    def guided(self, target: Floats) -> "_Peers":
        """With a linear prediction of the target among the columns, often enough that most splits consider it."""
        rows = len(self.sample)
        predicted = guide.predict(self.terms, target)
        if predicted is None:
            return self
        copies = np.tile(ranks(np.sort(predicted[:rows]), predicted)[:, None], 1 + self.sample.shape[1] // 8)
        return replace(
            self, sample=np.hstack([self.sample, copies[:rows]]), queries=np.hstack([self.queries, copies[rows:]])
        )


def _judge_feature(values: pd.Series, kind: Kind, peers: _Peers) -> Verdict:
    gaps = values.isna().to_numpy()
    if (~gaps).sum() < MIN_ROWS:
        return Verdict()
    missing = [bool(gaps.any())] * len(peers.queries)
    if gaps.sum() >= _MIN_GAPS:
        missing = _plausible_levels(gaps.astype(np.intp), peers, _FLAGGED_GAPS, alone=False)[:, 1].tolist()
    known = np.flatnonzero(~gaps)
    if is_ordered(kind):
        points = numbers(values)
        known = known[np.argsort(points[known], kind="stable")]
        bands = _plausible_bands(points[known], peers.among(known))
        return Verdict(bands=[(low, high) for low, high in bands.tolist()], missing=missing)
    codes, levels = pd.factorize(values.iloc[known].astype(object))
    peers = peers.among(known)
    allowed = (
        _plausible_levels(codes, peers, FLAGGED, alone=True)
        & ~_never_together(codes, peers)
        & ~_out_of_reach(codes, peers)
    )
    return Verdict(levels=[[label(level) for level in levels[row]] for row in allowed], missing=missing)


class _Forest:
    """Weighs the sampled rows by how often they share a leaf with a given row."""

    def __init__(self, peers: _Peers, target: Floats) -> None:
        from sklearn import config_context
        from sklearn.tree import ExtraTreeRegressor

        self.peers = peers
        rows, width = peers.sample.shape
        both = np.ascontiguousarray(np.concatenate([peers.sample, peers.queries]), dtype=np.float32)
        self.leaves = np.zeros((len(both), _TREES), dtype=np.intp)
        self.unseen = np.ones((rows + 1, _TREES), dtype=bool)  # the last row serves queries with no twin
        self.calibration = np.sort(peers.random.permutation(rows)[:_CALIBRATION_ROWS])
        state = np.random.RandomState(peers.random.integers(2**32))
        tree = ExtraTreeRegressor(min_samples_leaf=_LEAF_ROWS, max_features=min(width, 30), random_state=state)
        nodes = 0
        for number in range(_TREES):
            if number % 2:
                self.unseen[:rows, number] = ~self.unseen[:rows, number - 1]
            else:
                self.unseen[peers.random.permutation(rows)[: rows // 2], number] = False
            seen = np.flatnonzero(~self.unseen[:, number])
            if width:
                with config_context(skip_parameter_validation=True):
                    tree.fit(both[seen], target[seen], check_input=False)
                self.leaves[:, number] = tree.tree_.apply(both)
            self.leaves[:, number] += nodes
            nodes += tree.tree_.node_count if width else 1
        self.sizes = np.bincount(self.leaves[:rows].ravel(), minlength=nodes)
        self.members = self._by_leaf(self.leaves[:rows], np.ones((rows, _TREES))).T.tocsr()

    def _by_leaf(self, leaves: Ints, values: Floats) -> csr_array:
        starts = np.arange(0, leaves.size + 1, _TREES)
        return csr_array((values.ravel(), leaves.ravel(), starts), shape=(len(leaves), len(self.sizes)))

    def weights(self, leaves: Ints, twins: Ints) -> Floats:
        """Rows × sampled rows. A sampled row is weighed by the trees that never saw it, and not against itself."""
        others = self.sizes[leaves] - (twins >= 0)[:, None]
        weights: Floats = (self._by_leaf(leaves, self.unseen[twins] / np.maximum(others, 1)) @ self.members).toarray()
        weights[np.flatnonzero(twins >= 0), twins[twins >= 0]] = 0
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def summarise(self, summary: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """The summary of each row's weights: for the calibration rows, and for the queries."""
        queries, twins = self.leaves[len(self.peers.sample) :], self.peers.twins
        batches = (slice(start, start + _QUERY_BATCH) for start in range(0, len(twins), _QUERY_BATCH))
        of_queries = np.concatenate([summary(self.weights(queries[batch], twins[batch])) for batch in batches])
        return summary(self.weights(self.leaves[self.calibration], self.calibration)), of_queries


def _plausible_bands(ascending: Floats, peers: _Peers) -> Floats:
    """Each query's lowest and highest plausible value. Works on ranks, so that skew does not matter."""
    rank = ranks(ascending, ascending)

    def central(weights: Floats) -> Floats:
        below = weights.cumsum(axis=1)
        edges: Ints = np.column_stack([(below >= share).argmax(axis=1) for share in (FLAGGED / 2, 1 - FLAGGED / 2)])
        return rank[edges]

    def overshoot(bands: Floats) -> Floats:
        beyond: Floats = np.maximum(bands[:, 0] - real, real - bands[:, 1])
        return beyond

    def interval_score(bands: Floats) -> float:
        return float(np.mean(bands[:, 1] - bands[:, 0] + 2 / FLAGGED * np.maximum(overshoot(bands), 0)))

    forest = _Forest(peers.guided(ascending), rank)
    real = rank[forest.calibration]
    calibration, bands = forest.summarise(central)
    # A little wider than 95%, since a sample's own quantiles wander into the central 90% of the population.
    tail = int(FLAGGED / 2 * len(rank) * (1 - 2 / np.sqrt(FLAGGED / 2 * len(rank) + 4)))
    alone = rank[[[tail, -1 - tail]]]
    if interval_score(calibration) < (1 - _NEEDED_GAIN) * interval_score(alone):
        margin = max(float(np.quantile(overshoot(calibration), 1 - FLAGGED, method="higher")), 0)
        bands = bands + np.array([-margin, margin])
    else:
        bands = np.repeat(alone, len(bands), axis=0)
    distinct, first = np.unique(rank, return_index=True)
    return np.interp(bands, distinct, ascending[first])


def _plausible_levels(codes: Ints, peers: _Peers, flagged: float, *, alone: bool) -> Bools:
    """Queries × levels. With `alone`, a level may be implausible just for being rare."""
    indicators = np.eye(codes.max() + 1)[codes]
    overall = indicators.mean(axis=0)
    # A few random numbers for each level keep many levels apart at a fraction of the cost.
    many = len(overall) > _TARGET_COLUMNS
    forest = _Forest(peers, peers.random.normal(size=(len(overall), _TARGET_COLUMNS))[codes] if many else indicators)
    real = indicators[forest.calibration]
    calibration, shares = forest.summarise(lambda weights: (weights @ indicators).round(12))
    # However sure the forest usually is, a level with this share is plausible.
    enough = flagged * min(3, 9 / len(overall))
    if np.mean((calibration - real) ** 2) >= (1 - _NEEDED_GAIN) * np.mean((overall - real) ** 2):
        if not alone:
            return np.ones(shares.shape, dtype=bool)
        calibration, shares = np.broadcast_to(overall, real.shape), np.broadcast_to(overall, shares.shape)
        enough = flagged * 2 / len(overall)
    cut = min(float(np.quantile(calibration[real == 1], flagged, method="lower")), enough)
    return (shares >= cut) & (shares > 0)


def _never_together(codes: Ints, peers: _Peers) -> Bools:
    """Queries × levels: those that no other sampled row combines with one of the query's levels, against the odds."""
    levels, others = np.eye(codes.max() + 1)[codes], peers.sample[:, peers.indicators]
    together, asked = others.T @ levels, peers.queries[:, peers.indicators]
    telling = np.outer(others.sum(axis=0), levels.mean(axis=0)) >= _TELLING_ABSENCE
    own = (peers.twins >= 0)[:, None] & (levels[peers.twins] == 1)
    absent: Bools = np.where(own, asked @ (telling & (together == 1)), asked @ (telling & (together == 0))) > 0
    return absent


def _out_of_reach(codes: Ints, peers: _Peers) -> Bools:
    """Queries × levels: those whose rows all stop short of one of the query's numbers, against the odds."""
    shares = np.bincount(codes) / len(codes)
    found = np.zeros((len(peers.queries), len(shares)), dtype=bool)
    numeric = peers.sample[:, ~peers.indicators]
    by_level = pd.DataFrame(numeric).groupby(codes)
    ends = by_level.min().to_numpy().T, by_level.max().to_numpy().T
    columns = zip(np.sort(numeric.T), peers.queries.T[~peers.indicators, :, None], *ends, strict=True)
    for ascending, asked, least, greatest in columns:
        below = np.searchsorted(ascending, least) - np.searchsorted(ascending, asked)
        above = np.searchsorted(ascending, asked, "right") - np.searchsorted(ascending, greatest, "right")
        found |= (np.maximum(below, above) * shares >= _TELLING_ABSENCE) & (asked != GAP_RANK)
    return found
