"""How pairs of players act together, from calls to the model.

Over the data, these are Friedman and Popescu's (2008) statistics.
F_S(x) is the mean of f(x_S, z) over the rows z. A pair's interaction is F_jk − F_j − F_k, its strength the standard
deviation of that over the rows x, and H² its variance over that of F_jk. The model's share of interaction is
Var(f − Σ F_j) / Var f. Every mean and variance is weighted.

For one instance, it is the Shapley interaction index (Grabisch and Roubens, 1999).
With Δ(S) = v(S + j + k) − v(S + j) − v(S + k) + v(S), it is Σ |S|! (p − |S| − 2)! / (p − 1)! Δ(S) over the coalitions
S without j and k. In the predictor's rows, the instance is row 0 and the reference follows.
"""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import beta

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.scale import is_saturated, on_link, on_scale
from reportgen.methods.shapley.game import Mixer, Players, batch_rows, numbered_batches
from reportgen.models.model import Model
from reportgen.schema.base import rounding_error
from reportgen.schema.records import LinkScale
from reportgen.schema.spec import Scale
from reportgen.stats.intervals import t_95
from reportgen.stats.means import variance
from reportgen.stats.sampling import draw_rows

MOST_PLAYERS = 15
MOST_PAIRS = MOST_PLAYERS * (MOST_PLAYERS - 1) // 2
_SCREENING_SHARE = 0.2  # of a budget
_LEAST_SCREENING_DRAWS = 8
_SIDES = (8, 4, 2)  # of a block
_LEAST_BLOCKS = 60
LEAST_INDEX_DRAWS = 40
MOST_CELL_DRAWS = 1_000
ROWS_A_CELL_DRAW = 4


@dataclass(eq=False)
class Predictor:
    """Calls a model on mixed rows, on the scale of its interactions, and tracks how far rounding can carry that."""

    model: Model
    output: str
    scale: LinkScale
    explained: Scale
    rows: pd.DataFrame
    players: Players
    shares: Floats  # of the rows, apart from an instance
    saturated: bool = False  # whether any probability was too near 0 or 1 for the link to be undone
    _squared_rounding: float = 0.0
    _calls: int = 0

    @property
    def rounding(self) -> float:
        """The root mean square of the bounds on its answers' rounding errors."""
        return math.sqrt(self._squared_rounding / max(self._calls, 1))

    def own(self, positions: Ints) -> Floats:
        """The predictions of the rows themselves."""
        return self.mixed(positions, positions, False)

    def mixed(self, present: Ints, absent: Ints, coalitions: Bools | bool) -> Floats:
        """f(x_S, z) for n positions of x and of z. `coalitions` is n × players, or one flag for all."""
        model, scale = self.model, self.scale
        mixer = Mixer(self.rows, self.players, model.predict, model.outputs.index(self.output))
        predictions = mixer.mixed(present, absent, np.broadcast_to(coalitions, (len(present), len(self.players))))
        if scale == self.explained == "log":
            on_scale(predictions, "log", model_name=model.name)  # which refuses a prediction of 0 or less
        values, relative = on_link(predictions, scale), rounding_error(model.precision, 1)
        # A value's rounding is how far a relative error in the prediction moves it, plus its own.
        errors = np.abs(values - on_link(predictions * (1 - relative), scale)) + relative * np.abs(values)
        self._squared_rounding += float((errors**2).sum())
        self._calls += len(values)
        self.saturated |= bool(is_saturated(predictions, scale, model.precision).any())
        return values

    def toggled(self, present: Ints, absent: Ints, sets: Ints, coalitions: Bools | bool = False) -> Floats:
        """Sets × n: like `mixed`, with each set of players (sets × members) in turn changing sides."""
        count, players = len(present), len(self.players)
        changes = np.zeros((len(sets), 1, players), dtype=bool)
        changes[np.arange(len(sets))[:, None], 0, sets] = True
        values = np.empty((len(sets), count))
        for batch in numbered_batches(len(sets), batch_rows(players) // count):
            changed = (np.broadcast_to(coalitions, (count, players)) ^ changes[batch]).reshape(-1, players)
            mixed = self.mixed(np.tile(present, len(batch)), np.tile(absent, len(batch)), changed)
            values[batch] = mixed.reshape(-1, count)
        return values


def pairs_of(players: Ints) -> Ints:
    """Pairs × 2, in ascending order."""
    return np.array(list(combinations(np.sort(players), 2)), dtype=np.intp).reshape(-1, 2)


def largest_first(sizes: Floats) -> list[int]:
    """The positions of at most `MOST_PAIRS`. Sizes that differ only by rounding keep their order."""
    relative = sizes / (sizes.max(initial=0) or 1)
    return [int(position) for position in np.argsort(-relative.round(9), kind="stable")[:MOST_PAIRS]]


def screening_draws(candidates: int, budget: int) -> int:
    """Each costs 2 + 2 × candidates model rows."""
    if candidates <= MOST_PLAYERS:
        return 0
    return max(int(_SCREENING_SHARE * budget) // (2 + 2 * candidates), _LEAST_SCREENING_DRAWS)


def _after_screening(budget: int, candidates: int) -> tuple[int, int]:
    """What is left of both."""
    return budget - screening_draws(candidates, budget) * (2 + 2 * candidates), min(candidates, MOST_PLAYERS)


def most_interacting(predictor: Predictor, present: Ints, absent: Ints, candidates: Ints) -> Ints:
    """The candidates whose effect depends most on the other players, in ascending order.

    Player j scores the mean square of f(x) − f(z_j, x) − f(x_j, z) + f(z) over the positions of x and z, which is 0
    if it acts alone.
    """
    if len(candidates) <= MOST_PLAYERS:
        return candidates
    in_absent = predictor.toggled(present, absent, candidates[:, None]) - predictor.own(absent)
    in_present = predictor.own(present) - predictor.toggled(present, absent, candidates[:, None], True)
    scores = ((in_present - in_absent) ** 2).mean(axis=1)
    scores[np.sqrt(scores) <= predictor.rounding] = 0  # so that rounding does not break the ties
    return np.sort(candidates[np.argsort(-scores, kind="stable")[:MOST_PLAYERS]])


class Intervals(NamedTuple):
    """Three arrays of one shape."""

    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def exact(cls, value: Floats) -> Self:
        return cls(value, value, value)

    def at(self, position: int) -> tuple[float, float, float]:
        """Never −0.0."""
        return float(self.value[position]) + 0.0, float(self.low[position]) + 0.0, float(self.high[position]) + 0.0


def mean_interval(replicates: Floats) -> Intervals:
    """Of the mean over the first axis: (n, k) gives (k,).

    Student's interval, with the far end moved out to allow for skew (Willink, Metrika 61, 2005): its t becomes
    G(t) = (∛(1 + 6a(t − a)) − 1) / 2a, where a is the skewness over 6√n. The near end is not moved in.
    """
    count, mean = len(replicates), replicates.mean(axis=0)
    deviation = replicates.std(axis=0, ddof=1)
    standardised = (replicates - mean) / np.where(deviation > 0, deviation, 1)
    a = (standardised**3).mean(axis=0) / (6 * np.sqrt(count))
    t = t_95(count - 1)

    def bent(quantile: float) -> Floats:
        root = np.cbrt(1 + 6 * a * (quantile - a))
        return np.asarray(3 * (quantile - a) / (root**2 + root + 1))  # G, in a form that allows a = 0

    error = deviation / np.sqrt(count)
    return Intervals(mean, mean - np.maximum(bent(t), t) * error, mean + np.maximum(-bent(-t), t) * error)


def ratio_interval(numerators: Floats, denominators: Floats) -> Intervals:
    """Of the ratio of two means: (n, k) twice gives (k,).

    Each end is the farther of two: the delta method's, which allows for skew, and Fieller's (1954), which allows for
    an uncertain denominator. It is NaN where the denominator's own interval reaches 0.
    """
    below = mean_interval(denominators)
    known = below.low > 0
    divisor = np.where(known, below.value, 1)
    ratio = numerators.mean(axis=0) / divisor
    residuals, deviations = (numerators - ratio * denominators) / divisor, denominators / divisor - 1
    linear = mean_interval(ratio + residuals)

    # Fieller's ends are the ratio plus each d that solves d² = t² Var(residuals − d × deviations) / n.
    count = len(numerators)
    factor = t_95(count - 1) ** 2 / (count * (count - 1))
    a = np.where(known, 1 - factor * (deviations**2).sum(axis=0), 1)
    b, c = factor * (residuals * deviations).sum(axis=0), factor * (residuals**2).sum(axis=0)
    root = np.sqrt(b**2 + a * c)
    low, high = np.minimum(linear.low, ratio - (b + root) / a), np.maximum(linear.high, ratio - (b - root) / a)
    return Intervals(*(np.where(known, end, np.nan) for end in (ratio, low, high)))


@dataclass(frozen=True)
class PairStatistics:
    pairs: Ints  # pairs × 2
    strength: Intervals  # by pair
    h2: Intervals  # by pair; NaN where the pair's joint effect cannot be told from 0
    share: Intervals  # of one element; NaN where the prediction cannot be told from a constant

    @classmethod
    def exact(
        cls, pairs: Ints, interaction: Floats, joint: Floats, residual: float, total: float, rounding: float
    ) -> Self:
        """From the variances of F_jk − F_j − F_k and of F_jk by pair, and those of f − Σ F_j and of f."""
        interaction = np.where(interaction > rounding**2, interaction, 0)
        h2 = np.where(interaction > 0, interaction / np.where(joint > rounding**2, joint, np.nan), 0)
        share = np.nan if total <= rounding**2 else residual / total if residual > rounding**2 else 0.0
        return cls(pairs, *map(Intervals.exact, (np.sqrt(interaction), h2, np.array([share]))))


@dataclass(frozen=True)
class Blocks:
    """Each block crosses `side` rows x with `side` rows z."""

    count: int
    side: int

    @classmethod
    def within(cls, budget: int, players: int, candidates: int) -> Self | None:
        """None if the budget of model rows does not reach."""
        left, kept = _after_screening(budget, candidates)
        for side in _SIDES:
            count = left // (side**2 * (players + math.comb(kept, 2)) + side)
            if count >= _LEAST_BLOCKS:
                return cls(count, side)
        return None


def enumerated_statistics(predictor: Predictor, players: Ints, candidates: Ints) -> tuple[PairStatistics, Floats]:
    """From every row against every row. Also gives each pair's interaction at each row: pairs × rows."""
    shares, rows, pairs = predictor.shares, len(predictor.shares), pairs_of(candidates)
    present, absent = np.divmod(np.arange(rows**2), rows)
    singles, joint = (
        np.array([predictor.toggled(present, absent, members[None]).reshape(rows, rows) @ shares for members in sets])
        for sets in (players[:, None], pairs)
    )
    interaction = joint - singles[np.searchsorted(players, pairs)].sum(axis=1)
    own = predictor.own(np.arange(rows))
    of_interaction, of_joint = variance(interaction.T, shares), variance(joint.T, shares)
    residual, total = variance(np.column_stack([own - singles.sum(axis=0), own]), shares)
    return PairStatistics.exact(pairs, of_interaction, of_joint, residual, total, predictor.rounding), interaction


def sampled_statistics(
    predictor: Predictor, players: Ints, candidates: Ints, blocks: Blocks, random: Generator
) -> PairStatistics:
    """Each block estimates each variance without bias, so the intervals come from their spread."""
    shares, shape, pairs = predictor.shares, (blocks.count, blocks.side, blocks.side), pairs_of(candidates)
    x = draw_rows(shares, blocks.count * blocks.side, random).reshape(-1, blocks.side, 1)
    z = draw_rows(shares, blocks.count * blocks.side, random).reshape(-1, 1, blocks.side)
    present, absent = np.broadcast_to(x, shape).ravel(), np.broadcast_to(z, shape).ravel()
    singles = predictor.toggled(present, absent, players[:, None]).reshape(-1, *shape)
    joint = predictor.toggled(present, absent, pairs).reshape(-1, *shape)
    own = np.broadcast_to(predictor.own(x.ravel()).reshape(x.shape), (1, *shape))
    effects = joint - singles[np.searchsorted(players, pairs)].sum(axis=1), joint, own - singles.sum(axis=0), own
    interaction, of_joint, residual, total = (_variance_of_row_means(each, predictor.rounding) for each in effects)
    strength = Intervals(*np.sqrt(np.maximum(mean_interval(interaction), 0)))
    h2 = np.where(strength.high > 0, np.maximum(ratio_interval(interaction, of_joint), 0), 0)
    return PairStatistics(pairs, strength, Intervals(*h2), Intervals(*np.maximum(ratio_interval(residual, total), 0)))


def _variance_of_row_means(values: Floats, rounding: float) -> Floats:
    """Var_x(E_z g), from g at m rows x by m rows z: (sets, blocks, m, m) gives (blocks, sets).

    It is the mean covariance over x between two different columns z. A column with itself would add the noise of
    the sampled z. A set that varies by no more than rounding gets 0.
    """
    side = values.shape[-1]
    centred = values - values.mean(axis=-2, keepdims=True)
    squares = (centred**2).sum(axis=-1)
    covariances = (centred.sum(axis=-1) ** 2 - squares).sum(axis=-1) / (side * (side - 1) ** 2)
    return np.where(squares.mean(axis=(1, 2)) / side > rounding**2, covariances.T, 0)


def exact_cell_means(interaction: Floats, shares: Floats, cells: Ints) -> Intervals:
    """A pair's interaction, less its mean, averaged over the rows in each cell of a table.

    Only combinations of the two features that real rows hold enter it. `cells` numbers each row's cell from 0, and
    every number occurs.
    """
    centred = interaction - interaction @ shares
    return Intervals.exact(np.bincount(cells, shares * centred) / np.bincount(cells, shares))


def sampled_cell_means(predictor: Predictor, pair: Ints, cells: Ints, draws: int, random: Generator) -> Intervals:
    """By cell. A draw is f(x_jk, z) − f(x_j, z) − f(x_k, z) + f(z), for an x of the cell and a z of the table."""
    shares, members = predictor.shares, [np.flatnonzero(cells == cell) for cell in range(cells.max() + 1)]
    present = np.concatenate([rows[draw_rows(shares[rows], draws, random)] for rows in members])
    absent = np.tile(draw_rows(shares, draws, random), len(members))  # shared, so that centring removes some noise
    differences = predictor.toggled(present, absent, pair[None])[0] + predictor.own(absent)
    differences -= predictor.toggled(present, absent, pair[:, None]).sum(axis=0)
    by_draw = differences.reshape(len(members), draws).T
    return mean_interval(by_draw - (by_draw @ np.bincount(cells, shares))[:, None])


def index_draws_within(budget: int, candidates: int) -> int:
    """How many draws `sampled_indices` can have for a budget of model rows, after screening."""
    left, kept = _after_screening(budget, candidates)
    return left // (2 * (1 + kept + math.comb(kept, 2)))


def enumerated_indices(predictor: Predictor, players: Ints, pairs: Ints) -> Intervals:
    """By pair, from every coalition of `players` against every reference row."""
    shares, count, rows = predictor.shares, len(players), len(predictor.shares)
    codes = np.arange(2**count)
    coalitions = np.zeros((len(codes), len(predictor.players)), dtype=bool)
    coalitions[:, players] = (codes[:, None] >> np.arange(count)) & 1
    absent = np.tile(np.arange(1, rows + 1), len(codes))
    worths = predictor.mixed(np.zeros_like(absent), absent, coalitions.repeat(rows, axis=0)).reshape(-1, rows) @ shares
    sizes, values = coalitions.sum(axis=1), []
    for first, second in 1 << np.searchsorted(players, pairs):
        rest = codes[codes & (first | second) == 0]
        differences = worths[rest | first | second] - worths[rest | first] - worths[rest | second] + worths[rest]
        values.append(beta(sizes[rest] + 1, count - sizes[rest] - 1) @ differences)
    return Intervals.exact(np.where(np.abs(values) > predictor.rounding, values, 0))


def sampled_indices(predictor: Predictor, pairs: Ints, draws: int, random: Generator) -> Intervals:
    """By pair. A draw takes a reference row, a uniform t, and each player with chance t, which gives S its weight.

    One S serves all pairs, since toggling j and k gives the four corners of Δ. It is used with its complement.
    """
    absent = np.tile(1 + draw_rows(predictor.shares, draws, random), 2)
    present = np.zeros_like(absent)
    drawn = random.random((draws, len(predictor.players))) < random.random((draws, 1))
    coalitions = np.concatenate([drawn, ~drawn])
    players = np.unique(pairs)
    singles = predictor.toggled(present, absent, players[:, None], coalitions)
    differences = predictor.toggled(present, absent, pairs, coalitions) + predictor.mixed(present, absent, coalitions)
    differences -= singles[np.searchsorted(players, pairs)].sum(axis=1)
    differences *= np.where(coalitions.T[pairs[:, 0]] == coalitions.T[pairs[:, 1]], 1, -1)
    differences[np.sqrt((differences**2).mean(axis=1)) <= predictor.rounding] = 0
    return mean_interval(differences.reshape(len(pairs), 2, draws).mean(axis=1).T)
