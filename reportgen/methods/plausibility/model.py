"""Which values of one feature are plausible, given all the other features of a row.

A small forest finds the rows that resemble this one, and their values give a conditional distribution.
Its edges are calibrated on rows that the trees did not see, so that about 5% of real values fall outside.
Where the other features predict no better than the column alone, the column alone decides.
Fitting needs only the sample and is slow; asking about rows is quick. So the fitted rules are what is cached.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from reportgen.core.arrays import Bools, Floats, Ints, Packed
from reportgen.data.table import Special, label, without_codes
from reportgen.methods.column import numbers, ranks
from reportgen.methods.plausibility.encoding import MISSING_RANK, EncodedRows, Encoding, bounded, standardised
from reportgen.methods.surrogate import forward_selection
from reportgen.schema.base import Kind, Record
from reportgen.stats.bins import by_frequency
from reportgen.stats.sampling import stream

MIN_ROWS = 50
SEED_STREAM = "judge"  # another name would draw other rows and trees, and so change every report
_ALPHA = 0.05  # the share of real values that may be called implausible
_MISSING_ALPHA = 0.01
_MIN_MISSING = 10  # fewer do not show where values go missing
_INPUT_LEVELS = 50  # of each other category, the commonest that the trees can tell apart
# Of more levels than this, only as many of the commonest are assessed, and only those with enough sampled rows.
_MOST_LEVELS = 100
_LEAST_LEVEL_ROWS = 5

_FOREST_GAIN = 0.03  # how much better than the column alone a forest must score to be used
_TREES = 40
_LEAF_ROWS = 5
_CALIBRATION_ROWS = 600
_BATCH = 500
_TARGET_COLUMNS = 12
_TELLING_ABSENCE = 8  # rows that chance would give a pair of levels, before having none rules the pair out

_MOST_TERMS = 10
# A term must explain this many times what a column of noise does on average.
_TERM_GAIN = 15


class QuantileForest(Record):
    roots: Packed  # each tree's first node
    columns: Packed  # by node, like the next two
    thresholds: Packed
    children: Packed  # a leaf's are itself
    leaves: Packed  # sampled rows × trees
    out_of_bag: Packed  # likewise: whether the tree was grown without the row

    def apply(self, rows: Floats) -> Ints:
        """Rows × trees: the leaf that each row falls into."""
        values = rows.astype(np.float32)
        nodes = np.tile(self.roots.astype(np.intp), len(rows))
        descending = np.flatnonzero(self.children[nodes, 0] != nodes)
        while len(descending):
            current = nodes[descending]
            goes_right = values[descending // _TREES, self.columns[current]] > self.thresholds[current]
            nodes[descending] = self.children[current, goes_right.astype(np.intp)]
            descending = descending[self.children[nodes[descending], 0] != nodes[descending]]
        return nodes.reshape(-1, _TREES)

    def summarise(self, summary: Callable[[Floats], Floats], leaves: Ints, sample_positions: Ints) -> Floats:
        """`summary` of the weights (rows × sampled rows) that come from rows in these leaves (rows × trees).

        Each tree spreads an equal weight over the sampled rows in the leaf, as in a quantile regression forest
        (Meinshausen 2006). A row that is itself sampled uses only its out-of-bag trees, and gives itself no weight.
        """
        is_sampled = (sample_positions >= 0)[:, None]
        other_rows = np.diff(self._members.indptr)[leaves] - is_sampled
        by_tree = (self.out_of_bag[sample_positions] | ~is_sampled) / np.maximum(other_rows, 1)
        summaries = []
        for start in range(0, len(leaves), _BATCH):
            batch = slice(start, start + _BATCH)
            weights = (self._by_leaf(leaves[batch], by_tree[batch]) @ self._members).toarray()
            own = sample_positions[batch]
            weights[np.flatnonzero(own >= 0), own[own >= 0]] = 0
            weights /= weights.sum(axis=1, keepdims=True)
            summaries.append(summary(weights))
        return np.concatenate(summaries)

    @cached_property
    def _members(self) -> csr_array:
        """Nodes × sampled rows: 1 where the row ends there."""
        return self._by_leaf(self.leaves, np.ones(self.leaves.shape)).T.tocsr()

    def _by_leaf(self, leaves: Ints, values: Floats) -> csr_array:
        """Values of rows × trees, as a sparse matrix of rows × nodes."""
        starts = np.arange(0, leaves.size + 1, _TREES)
        return csr_array((values.ravel(), leaves.ravel(), starts), shape=(len(leaves), len(self.columns)))


def grow(sample: Floats, target: Floats, random: np.random.Generator) -> tuple[QuantileForest, Ints]:
    """Extremely randomised trees on rows × columns, and the positions of some rows to calibrate on.

    Each tree sees half of the rows and the next one the other half, so that every row is out of bag equally often.
    """
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    rows, width = sample.shape
    values = np.ascontiguousarray(sample if width else np.zeros((rows, 1)), dtype=np.float32)
    calibration = np.sort(random.permutation(rows)[:_CALIBRATION_ROWS])
    state = np.random.RandomState(random.integers(2**32))
    model = ExtraTreeRegressor(min_samples_leaf=_LEAF_ROWS, max_features=min(values.shape[1], 30), random_state=state)
    halves = [np.argsort(random.permutation(rows)) >= rows // 2 for _ in range(_TREES // 2)]
    out_of_bag = np.repeat(np.column_stack(halves), 2, axis=1) ^ (np.arange(_TREES) % 2 == 1)
    with config_context(skip_parameter_validation=True):
        trees = [model.fit(values[seen], target[seen], check_input=False).tree_ for seen in ~out_of_bag.T]
    counts = np.array([tree.node_count for tree in trees])
    roots = counts.cumsum() - counts
    children = np.concatenate([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    forest = QuantileForest(
        roots=roots,
        columns=np.concatenate([tree.feature for tree in trees]).clip(0),
        thresholds=np.concatenate([tree.threshold for tree in trees]),
        children=np.where(children < 0, np.arange(len(children))[:, None], children + roots.repeat(counts)[:, None]),
        leaves=np.column_stack([tree.apply(values) for tree in trees]) + roots,
        out_of_bag=out_of_bag,
    )
    return forest, calibration


class LinearPredictor(Record):
    """A sparse linear prediction of one feature from the others. Trees alone are slow to find sums and slopes."""

    columns: list[int]
    centres: list[float]
    slopes: list[float]
    fitted: list[float] = []  # the sample's predictions, from the lowest

    def predict(self, terms: Floats) -> Floats:
        """One prediction for each row of rows × terms, less the mean target."""
        # A matrix product would round equal rows differently, by their place in the batch.
        return np.asarray(np.ascontiguousarray((terms[:, self.columns] - self.centres) * self.slopes).sum(axis=1))


def _fit_linear_predictor(terms: Floats, target: Floats) -> LinearPredictor | None:
    """Least squares on a few columns of rows × terms, chosen by forward selection; None where no term helps."""
    centres = terms.mean(axis=0)
    centred, target = terms - centres, bounded(target) - bounded(target).mean()
    negligible, least_share = 1e-12 * float(target @ target), _TERM_GAIN / len(target)
    chosen = forward_selection(centred, target, _MOST_TERMS, least_gain=negligible, least_share=least_share)
    if not chosen:
        return None
    # Leaving each row out of its own fit would leak its value, as the order of the rows within a level.
    slopes = np.linalg.lstsq(centred[:, chosen], target)[0]
    predictor = LinearPredictor(columns=chosen, centres=centres[chosen].tolist(), slopes=slopes.tolist())
    return predictor.revised(fitted=np.sort(predictor.predict(terms)).tolist())


class BandRule(Record):
    """The range of a number or a date that is plausible for a row. Works on ranks, so that skew does not matter."""

    forest: QuantileForest | None = None  # none where the column alone decides
    linear: LinearPredictor | None = None
    margin: float = 0.0  # in ranks, added at both ends

    def bands(self, ascending: Floats, queries: EncodedRows) -> Floats:
        """Queries × 2: the lowest and the highest plausible value. `ascending` are the sample's known values."""
        rank = ranks(ascending, ascending)
        if self.forest:
            leaves = self.forest.apply(_forest_inputs(self.linear, queries))
            bands = self.forest.summarise(partial(_weighted_interval, rank), leaves, queries.sample_positions)
        else:
            bands = np.repeat(_marginal_interval(rank), len(queries), axis=0)
        distinct, first = np.unique(rank, return_index=True)
        return np.asarray(np.interp(bands + np.array([-self.margin, self.margin]), distinct, ascending[first]))


def _fit_bands(ascending: Floats, sample: EncodedRows, random: np.random.Generator) -> BandRule:
    """Conformalised quantile regression (Romano, Patterson and Candès 2019) of a feature's ranks on the others.

    The forest is kept if it beats the column alone by the interval score (Gneiting and Raftery 2007): the mean of
    the interval's width, plus 2 / alpha times the distance by which the real value falls outside.
    """
    rank, linear = ranks(ascending, ascending), _fit_linear_predictor(sample.terms, ascending)
    forest, calibration = grow(_forest_inputs(linear, sample), rank, random)

    def overshoot(bands: Floats) -> Floats:
        return np.asarray(np.maximum(bands[:, 0] - rank[calibration], rank[calibration] - bands[:, 1]))

    def interval_score(bands: Floats) -> float:
        return float(np.mean(bands[:, 1] - bands[:, 0] + 2 / _ALPHA * np.maximum(overshoot(bands), 0)))

    bands = forest.summarise(partial(_weighted_interval, rank), forest.leaves[calibration], calibration)
    if interval_score(bands) >= (1 - _FOREST_GAIN) * interval_score(_marginal_interval(rank)):
        return BandRule()
    margin = max(float(np.quantile(overshoot(bands), 1 - _ALPHA, method="higher")), 0)
    return BandRule(forest=forest, linear=linear, margin=margin)


def _forest_inputs(linear: LinearPredictor | None, rows: EncodedRows) -> Floats:
    """With the linear prediction among the columns, often enough that most splits consider it."""
    if linear is None:
        return rows.columns
    predicted = ranks(np.array(linear.fitted), linear.predict(rows.terms))
    return np.hstack([rows.columns, np.tile(predicted[:, None], 1 + rows.columns.shape[1] // 8)])


def _weighted_interval(rank: Floats, weights: Floats) -> Floats:
    """Queries × 2: the alpha / 2 and 1 − alpha / 2 quantiles of `rank`, under weights of queries × sampled rows."""
    below = weights.cumsum(axis=1)
    edges = [(below >= share).argmax(axis=1) for share in (_ALPHA / 2, 1 - _ALPHA / 2)]
    return rank.take(np.column_stack(edges))


def _marginal_interval(rank: Floats) -> Floats:
    """1 × 2: the central ranks of the column alone."""
    # A little wider than 95%, since a sample's own quantiles wander into the central 90% of the population.
    expected = _ALPHA / 2 * len(rank)
    tail = int(expected * (1 - 2 / np.sqrt(expected + 4)))
    return np.array([[rank[tail], rank[-1 - tail]]])


class LevelRule(Record):
    """The levels of a category that are plausible for a row. Missing and known count as two levels too."""

    forest: QuantileForest | None  # none where the column alone decides
    least_share: float

    def allowed(self, codes: Ints, queries: EncodedRows) -> Bools:
        """Queries × levels. `codes` are the sampled rows' levels, counted from 0."""
        indicators = _indicators(codes)
        if self.forest:
            leaves = self.forest.apply(queries.columns)
            shares = self.forest.summarise(partial(_shares, indicators), leaves, queries.sample_positions)
        else:
            shares = np.tile(indicators.mean(axis=0), (len(queries), 1))
        return (shares >= self.least_share) & (shares > 0)


def _fit_levels(codes: Ints, sample: EncodedRows, alpha: float, random: np.random.Generator) -> LevelRule:
    """A set of likely levels that misses at most `alpha` of the real ones (Sadinle, Lei and Wasserman 2019).

    The forest is kept if its Brier score beats that of the levels' overall shares.
    """
    indicators = _indicators(codes)
    overall = indicators.mean(axis=0)
    target = indicators
    if len(overall) > _TARGET_COLUMNS:
        # A few random numbers for each level keep many levels apart at a fraction of the cost.
        target = random.normal(size=(len(overall), _TARGET_COLUMNS))[codes]
    forest, calibration = grow(sample.columns, target, random)
    real = indicators[calibration]
    shares = forest.summarise(partial(_shares, indicators), forest.leaves[calibration], calibration)
    forest_helps = np.mean((shares - real) ** 2) < (1 - _FOREST_GAIN) * np.mean((overall - real) ** 2)
    # However sure the forest usually is, a level with the share `always_enough` is plausible.
    if forest_helps:
        real_shares, always_enough = shares[real == 1], alpha * min(3, 9 / len(overall))
    else:
        real_shares, always_enough = overall[codes[calibration]], alpha * 2 / len(overall)
    least_share = min(float(np.quantile(real_shares, alpha, method="lower")), always_enough)
    return LevelRule(forest=forest if forest_helps else None, least_share=least_share)


def _never_together(codes: Ints, sample: Floats, queries: Floats, sample_positions: Ints) -> Bools:
    """Queries × levels: those that no other sampled row combines with one of the query's levels, against the odds.

    `sample` and `queries` are rows × indicators of the other categories' levels.
    """
    levels = _indicators(codes)
    together = sample.T @ levels
    telling = np.outer(sample.sum(axis=0), levels.mean(axis=0)) >= _TELLING_ABSENCE
    own = (sample_positions >= 0)[:, None] & (levels[sample_positions] == 1)
    return np.asarray(np.where(own, queries @ (telling & (together == 1)), queries @ (telling & (together == 0))) > 0)


def _beyond_level_range(codes: Ints, sample: Floats, queries: Floats) -> Bools:
    """Queries × levels: those whose rows all stop short of one of the query's numbers, against the odds.

    `sample` and `queries` are rows × ranks of the other numbers.
    """
    shares = np.bincount(codes) / len(codes)
    beyond = np.zeros((len(queries), len(shares)), dtype=bool)
    by_level = pd.DataFrame(sample).groupby(codes)
    least, greatest = by_level.min().to_numpy(), by_level.max().to_numpy()
    for column in range(sample.shape[1]):
        ascending, asked = np.sort(sample[:, column]), queries[:, [column]]
        # The sampled rows that lie between the query's number and each level's nearest.
        below = np.searchsorted(ascending, least[:, column]) - np.searchsorted(ascending, asked)
        above = np.searchsorted(ascending, asked, "right") - np.searchsorted(ascending, greatest[:, column], "right")
        beyond |= (np.maximum(below, above) * shares >= _TELLING_ABSENCE) & (asked != MISSING_RANK)
    return beyond


def _indicators(codes: Ints) -> Floats:
    """Rows × levels: 1 at each row's own."""
    return np.eye(codes.max() + 1)[codes]


def _shares(indicators: Floats, weights: Floats) -> Floats:
    """Queries × levels, from weights of queries × sampled rows. Rounding keeps equal shares equal."""
    return (weights @ indicators).round(12)


def sample_size(features: int) -> int:
    """Rows to fit on. Every feature gets its own forest, so wide tables use fewer."""
    return int(np.clip(60_000 // max(features, 1), 800, 2_500))


@dataclass(frozen=True)
class PlausibleValues:
    """For each row asked about: whether a missing value is plausible, and a range of numbers or a set of levels."""

    missing: Bools
    bands: Floats | None = None  # rows × 2
    levels: Bools | None = None  # rows × labels, and a last column if there are levels too rare to assess
    labels: Sequence[str] = ()

    @property
    def assessed(self) -> bool:
        return self.bands is not None or self.levels is not None

    def judge(self, grid: pd.Series, rows: slice = slice(None)) -> tuple[Bools, Bools]:
        """Whether each row could hold each value (rows × values), and whether the data tell. If not, it could."""
        is_missing, missing = grid.isna().to_numpy(), self.missing[rows, None]
        is_judged = np.full(len(grid), self.assessed)
        if self.bands is not None:
            points = numbers(grid)
            inside = (self.bands[rows, :1] <= points) & (points <= self.bands[rows, 1:])
        elif self.levels is not None:
            codes = pd.factorize(np.array([*self.labels, *map(label, grid)], dtype=object))[0]
            matches = codes[: len(self.labels), None] == codes[len(self.labels) :]
            inside = self.levels[rows, : len(self.labels)] @ matches
            is_judged = matches.any(axis=0) | is_missing | (self.levels.shape[1] == len(self.labels))
        else:
            inside = missing
        return np.where(is_missing, missing, inside) | ~is_judged, is_judged

    def flags(self, row: int, grid: pd.Series) -> list[bool | None]:
        """Whether each value of the grid is plausible for that row; None where the data are too few to tell."""
        (admitted,), is_judged = self.judge(grid, slice(row, row + 1))
        return [flag if judged else None for flag, judged in zip(admitted.tolist(), is_judged.tolist(), strict=True)]


class FeatureRule(Record):
    """What is fitted for one feature. Empty where its values are too few."""

    missing: LevelRule | None = None
    bands: BandRule | None = None
    levels: LevelRule | None = None


@dataclass(frozen=True, eq=False)
class PlausibilityModel:
    """A sample of the data, encoded on first use and then shared by every feature's rule."""

    frame: pd.DataFrame
    kinds: Mapping[str, Kind]
    special: Mapping[str, Special] = field(default_factory=dict)  # these count as missing, as they do in `frame`

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.frame, self.kinds, _INPUT_LEVELS)

    @cached_property
    def sample(self) -> EncodedRows:
        return self._with_terms(self.frame, self.encoding.sample, np.arange(len(self.frame)))

    @cached_property
    def _position_of_row(self) -> dict[bytes, int]:
        return {row.tobytes(): position for position, row in enumerate(self.encoding.sample)}

    def encode(self, rows: pd.DataFrame) -> EncodedRows:
        rows = without_codes(rows, self.special)
        columns = self.encoding.transform(rows)
        # A query that is itself a sampled row must not vouch for its own value.
        positions = np.array([self._position_of_row.get(row.tobytes(), -1) for row in columns], dtype=np.intp)
        return self._with_terms(rows, columns, positions)

    def _with_terms(self, rows: pd.DataFrame, columns: Floats, positions: Ints) -> EncodedRows:
        terms = columns.copy()
        for name, known in self.encoding.known.items():
            if len(known):
                differences = numbers(rows[name]) - bounded(known).mean()
                terms[:, self.encoding.rank_columns[name]] = standardised(differences, known)
        return EncodedRows(columns, terms, positions)

    def fit_rule(self, feature: str, seed: int) -> FeatureRule:
        values, known = self.frame[feature], self._known_rows(feature)
        if len(known) < MIN_ROWS:
            return FeatureRule()
        sample = self.sample.take_columns(~self.encoding.columns_of(feature))
        random = stream(seed, SEED_STREAM, self.encoding.names.index(feature))
        missing = None
        if len(values) - len(known) >= _MIN_MISSING:
            missing = _fit_levels(values.isna().to_numpy(dtype=np.intp), sample, _MISSING_ALPHA, random)
            if missing.forest is None:
                missing = None  # a missing value is never implausible just for being rare
        sample = sample.take_rows(known)
        if feature in self.encoding.rank_columns:
            return FeatureRule(missing=missing, bands=_fit_bands(numbers(values)[known], sample, random))
        codes, labels = _level_codes(values.iloc[known])
        if not labels:
            return FeatureRule()
        return FeatureRule(missing=missing, levels=_fit_levels(codes, sample, _ALPHA, random))

    def plausible_values(self, feature: str, rule: FeatureRule, queries: EncodedRows) -> PlausibleValues:
        values, known, others = self.frame[feature], self._known_rows(feature), ~self.encoding.columns_of(feature)
        queries = queries.take_columns(others)
        missing = np.full(len(queries), len(known) < len(values))
        if rule.missing:
            missing = rule.missing.allowed(values.isna().to_numpy(dtype=np.intp), queries)[:, 1]
        # The rules for values were fitted on the known rows alone. The last entry answers for position −1.
        among_known = np.full(len(values) + 1, -1)
        among_known[known] = np.arange(len(known))
        queries = EncodedRows(queries.columns, queries.terms, among_known[queries.sample_positions])
        if rule.bands:
            return PlausibleValues(missing, bands=rule.bands.bands(numbers(values)[known], queries))
        if not rule.levels:
            return PlausibleValues(missing)

        codes, labels = _level_codes(values.iloc[known])
        sample = self.sample.columns[np.ix_(known, others)]
        ranked = np.isin(np.flatnonzero(others), list(self.encoding.rank_columns.values()))
        allowed = (
            rule.levels.allowed(codes, queries)
            & ~_never_together(codes, sample[:, ~ranked], queries.columns[:, ~ranked], queries.sample_positions)
            & ~_beyond_level_range(codes, sample[:, ranked], queries.columns[:, ranked])
        )
        return PlausibleValues(missing, levels=allowed, labels=labels)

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
    commonest = by_frequency(codes, _LEAST_LEVEL_ROWS)[:_MOST_LEVELS]
    pooled = np.full(len(levels), len(commonest))
    pooled[commonest] = np.arange(len(commonest))
    return pooled[codes], [label(level) for level in levels[commonest]]
