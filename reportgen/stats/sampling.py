"""Random streams, and draws of rows: with equal chances or by weight, and what each drawn row then counts for."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.stats.intervals import t_95
from reportgen.stats.means import mean, standard_error


def stream(seed: int, *purpose: object) -> np.random.Generator:
    """It depends on the seed and on what it is for, never on order or timing."""
    digest = hashlib.sha256(json.dumps([seed, *purpose]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def draw(population: int, size: int, seed: int, *purpose: object) -> Ints:
    """Up to `size` positions without replacement, in random order, so that any first few are a fair sample too."""
    return stream(seed, *purpose).choice(population, min(size, population), replace=False)


def sample(population: int, size: int, seed: int, *purpose: object) -> Ints:
    """The positions of `draw`, ascending."""
    return np.arange(population) if size >= population else np.sort(draw(population, size, seed, *purpose))


def draw_rows(shares: Floats, count: int, random: np.random.Generator) -> Ints:
    """By weight and with replacement, so that the draws are independent."""
    return random.choice(len(shares), count, p=shares / shares.sum())


@dataclass(frozen=True, eq=False)
class BackgroundWeights:
    shares: Floats  # each background row's weight in a mean; all are above 0, and they add up to 1
    inclusion: Floats  # the chance that each had of being drawn: 1 throughout for the whole reference

    @classmethod
    def whole(cls, weights: Floats) -> "BackgroundWeights":
        """For rows that are the whole reference."""
        return cls(weights / weights.sum(), np.ones(len(weights)))

    @property
    def by_chance(self) -> Bools:
        """The rows that another seed might have left out. Only these bring sampling error."""
        return self.inclusion < 1

    def sampling_terms(self, values: Floats) -> Floats:
        """Terms, in the shape of `values` (rows × players × outputs), whose squares add up to the mean's variance.

        That is Hájek's (1964) estimate, n / (n − 1) Σ (1 − π) a² (y − ȳ)², over the n rows drawn by chance. Here a is
        the share, π the inclusion, and ȳ the mean weighted by 1 − π. Equal weights give (1 − n / N) s² / n.
        """
        count = int(self.by_chance.sum())
        if not count:
            return np.zeros_like(values)
        exclusion = 1 - self.inclusion
        factors = self.shares * np.sqrt(exclusion * count / (count - 1))
        return np.asarray((values - mean(values, exclusion)) * factors[:, None, None])

    def standard_error(self, values: Floats) -> Floats:
        """Of the weighted mean of `values` (rows × outputs), against the whole reference: one for each output."""
        return np.asarray(np.linalg.norm(self.sampling_terms(values[:, None])[:, 0], axis=0))


def draw_by_weight(weights: Floats, size: int, random: np.random.Generator) -> tuple[Ints, BackgroundWeights]:
    """The ascending positions of `size` distinct rows, or of all with a weight above 0 if those are no more.

    A row's chance is in proportion to its weight. One whose chance would pass 1 is always taken, and keeps its own
    weight. The others are drawn by systematic sampling in a random order (Hartley and Rao, 1962), and share the rest
    of the weight equally. The weighted mean is then Horvitz and Thompson's, which is unbiased.
    """
    candidates = np.flatnonzero(weights > 0)
    if size >= len(candidates):
        return candidates, BackgroundWeights.whole(weights[candidates])
    heaviest_first = candidates[np.argsort(-weights[candidates], kind="stable")]
    descending = weights[heaviest_first].astype(float)
    weight_from_here = np.cumsum(descending[::-1])[::-1]
    # Each row's chance if all heavier rows are taken. The last draw is always left to chance.
    chances = descending[:size] * np.arange(size, 0, -1) / weight_from_here[:size]
    certain_count = int(np.argmax(np.append(chances[:-1] < 1, True)))
    certain, others = heaviest_first[:certain_count], random.permutation(heaviest_first[certain_count:])

    draws = size - certain_count
    interval = weight_from_here[certain_count] / draws
    points = (random.random() + np.arange(draws)) * interval
    drawn = others[np.searchsorted(np.cumsum(weights[others])[:-1], points, side="right")]

    positions = np.sort(np.concatenate([certain, drawn]))
    shares = np.maximum(weights[positions], interval)
    return positions, BackgroundWeights(shares / shares.sum(), weights[positions] / shares)


@dataclass(frozen=True, eq=False)
class RowSample:
    """Rows that were drawn to stand for more."""

    frame: pd.DataFrame
    population: int  # the rows that it was drawn from, without those of weight 0
    weights: BackgroundWeights | None = None

    @property
    def is_whole(self) -> bool:
        return len(self.frame) >= self.population

    def with_columns(self, columns: Sequence[str]) -> "RowSample":
        return replace(self, frame=self.frame[list(columns)])

    def mean(self, values: Floats) -> Floats:
        """Over the first axis, which has an entry for each row."""
        return mean(values, None if self.weights is None else self.weights.shares)

    def half_width(self, values: Floats) -> Floats:
        """Of the 95% interval for the population's mean: values (rows, k) give (k,)."""
        if self.weights is None:
            return np.asarray(t_95(len(values) - 1) * standard_error(values, population=self.population))
        return np.asarray(t_95(self.weights.by_chance.sum() - 1) * self.weights.standard_error(values))


def draw_sample(
    frame: pd.DataFrame, among: Ints, weights: Floats | None, size: int, seed: int, *purpose: object
) -> RowSample:
    """Up to `size` of the rows at `among`, in random order. With `weights` for the frame, they are drawn by weight."""
    if weights is None:
        return RowSample(frame.iloc[among[draw(len(among), size, seed, *purpose)]], len(among))
    random = stream(seed, *purpose)
    drawn, drawn_weights = draw_by_weight(weights[among], size, random)
    order = random.permutation(len(drawn))
    shuffled = BackgroundWeights(drawn_weights.shares[order], drawn_weights.inclusion[order])
    return RowSample(frame.iloc[among[drawn[order]]], int(np.count_nonzero(weights[among])), shuffled)
