"""A background for a weighted reference: which rows to draw, and what each then counts for."""

from dataclasses import dataclass

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.means import mean
from reportgen.methods.shapley.permutation import gram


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
        terms: Floats = (values - mean(values, exclusion)) * factors[:, None, None]
        return terms

    def standard_error(self, values: Floats) -> Floats:
        """Of the weighted mean of `values` (rows × outputs), against the whole reference: one for each output."""
        errors: Floats = np.sqrt(gram(self.sampling_terms(values[:, None]))[:, 0, 0])
        return errors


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
