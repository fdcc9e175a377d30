"""From an engine's draws to values with 95% intervals against the whole reference.

In the formulas, the background is B of the reference's N rows. docs/methods.md gives them in full.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reportgen import limits
from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.monte_carlo import Draws
from reportgen.methods.shapley.permutation import Walks, gram
from reportgen.stats.intervals import t_95
from reportgen.stats.means import mean
from reportgen.stats.sampling import BackgroundWeights

# A variance that rests on fewer rows than this gives an interval that covers too rarely.
MIN_CARRYING_ROWS = 5
# An error of the orderings below this share of the value would not matter at several times its size.
_NEGLIGIBLE_ERROR = 0.02


@dataclass(frozen=True)
class Estimate:
    values: Floats  # players × outputs
    covariance: Floats  # against the whole reference: outputs × players × players
    ordering_variance: Floats  # given the background: players × outputs
    degrees_of_freedom: Floats  # players × outputs
    fragile: Bools  # players × outputs: whether the variance rests on too few rows

    @classmethod
    def exact(cls, values: Floats) -> "Estimate":
        """Values, players × outputs, that have no error."""
        return from_rows(values[None], reference_rows=1)

    @cached_property
    def error(self) -> Floats:
        """Standard errors: players × outputs."""
        return np.sqrt(_variances(self.covariance))

    @cached_property
    def half_width(self) -> Floats:
        """Half the width of each 95% interval: players × outputs."""
        half_widths: Floats = t_95(self.degrees_of_freedom) * self.error
        return half_widths

    def ties(self, output: int, rounding: float) -> list[tuple[int, int]]:
        """Pairs of leading players for which the interval of the paired difference in size includes 0."""
        values, covariance = self.values[:, output], self.covariance[output]
        ascending = np.argsort(values, kind="stable")
        leading = np.union1d(ascending[: limits.REASONS + 1], ascending[-limits.REASONS - 1 :])
        leading = leading[np.abs(values[leading]) > rounding]
        leading = leading[np.argsort(-np.abs(values[leading]), kind="stable")]
        larger, smaller = (leading[side] for side in np.triu_indices(len(leading), 1))
        signs = np.sign(values[larger]) * np.sign(values[smaller])
        variance = covariance[larger, larger] + covariance[smaller, smaller] - 2 * signs * covariance[larger, smaller]
        degrees = np.minimum(self.degrees_of_freedom[larger, output], self.degrees_of_freedom[smaller, output])
        half_width = t_95(degrees) * np.sqrt(np.maximum(variance, 0))
        tied = np.abs(values[larger]) - np.abs(values[smaller]) <= half_width + rounding
        return list(zip(larger[tied].tolist(), smaller[tied].tolist(), strict=True))


def from_rows(row_values: Floats, reference_rows: int, weights: BackgroundWeights | None = None) -> Estimate:
    """From exact values, background × players × outputs. The variance is that of the draw: (1 − B/N) s² / B."""
    background, players, outputs = row_values.shape
    values = mean(row_values, None if weights is None else weights.shares)
    covariance = np.zeros((outputs, players, players))
    fragile = np.zeros(values.shape, dtype=bool)
    sampled_rows = background
    if background < reference_rows:
        if weights is None:
            deviations = row_values - values
            covariance = (1 - background / reference_rows) * gram(deviations) / ((background - 1) * background)
        else:
            deviations = weights.sampling_terms(row_values)
            covariance = gram(deviations)
            sampled_rows = int(weights.by_chance.sum())
        fragile = _carrying_rows(deviations) < MIN_CARRYING_ROWS
    return Estimate(values, covariance, np.zeros_like(values), np.full_like(values, sampled_rows - 1), fragile)


def from_walks(walks: Walks, reference_rows: int, weights: BackgroundWeights | None = None) -> Estimate:
    """Two-stage sampling (Cochran, Sampling Techniques, chapter 10): rows, then orderings within each.

    The spread of the rows' means already holds 1 − B/N of the orderings' variance, so B/N of it is added.
    With weights that is π of each row's, which `walks` must hold: see `ordering_variance_factors`.
    """
    background = len(walks.row_means)
    between = from_rows(walks.row_means, reference_rows, weights)
    row_variances = walks.row_deviations**2 / walks.draws[:, None, None]
    if weights is None:
        added = background / reference_rows * walks.covariance
        ordering_variance = _variances(walks.covariance)
    else:
        added = walks.covariance
        ordering_variance = np.maximum(
            (row_variances * weights.shares[:, None, None] ** 2).sum(axis=0), _variances(added)
        )
    estimate = replace(between, covariance=between.covariance + added, ordering_variance=ordering_variance)
    if weights is None and background < reference_rows:
        return estimate

    # Welch and Satterthwaite's count, since the orderings matter far more at some rows than at others.
    if weights is None:
        degrees = np.minimum(_carrying_rows(walks.row_deviations), background) * (walks.draws[0] - 1)
    else:
        added_by_row = row_variances * ordering_variance_factors(weights)[:, None, None]
        degrees = _pooled_degrees(added_by_row, walks.draws[:, None, None].astype(float) - 1)
    if background < reference_rows:
        # A few heavy rows may carry more variance in their orderings than the draw of the others does.
        degrees = _pooled_degrees(
            np.stack([between.error**2, _variances(added)]), np.stack([between.degrees_of_freedom, degrees])
        )
    is_material = np.sqrt(ordering_variance) > _NEGLIGIBLE_ERROR * np.abs(estimate.values)
    fragile = between.fragile | ((degrees < MIN_CARRYING_ROWS) & is_material)
    return replace(estimate, degrees_of_freedom=degrees, fragile=fragile)


def ordering_variance_factors(weights: BackgroundWeights) -> Floats:
    """π a² for each row, with a its share and π its inclusion: what its orderings add to the mean's variance."""
    return weights.inclusion * weights.shares**2


def from_draws(
    draws: Draws, background: int, reference_rows: int, weights: BackgroundWeights | None = None
) -> Estimate:
    """For monte-carlo, whose M draws come from the background with replacement.

    The variance is s²(draws) / M + (1 − B/N) s²(rows) / B.
    """
    count = len(draws.gains)
    values, variance = draws.gains.mean(axis=0), draws.gains.var(axis=0, ddof=1)
    deviations = draws.gains - values
    covariance = _diagonal(variance / count)
    fragile = _carrying_rows(deviations) < MIN_CARRYING_ROWS
    if background == reference_rows:
        return Estimate(values, covariance, variance / count, np.full_like(values, count - 1), fragile)

    if weights is None:
        sampled_rows = background
        counted = np.ones(draws.rows.shape, dtype=bool)
        between, row_sums = _between_rows(deviations, variance, draws.rows, counted, background)
        covariance += (1 - background / reference_rows) * between / (background - 1)
    else:
        # The terms of `BackgroundWeights.sampling_terms`, for the draws that fell on rows drawn by chance.
        sampled_rows = int(weights.by_chance.sum())
        counted = weights.by_chance[draws.rows]
        exclusion = (1 - weights.inclusion)[draws.rows][:, :, None]
        centre = (exclusion * deviations).sum(axis=0) / np.maximum(exclusion.sum(axis=0), np.finfo(float).tiny)
        terms = (deviations - centre) * np.sqrt(exclusion)
        term_variance = (terms**2).sum(axis=0) / np.maximum(counted.sum(axis=0) - 1, 1)[:, None]
        between, row_sums = _between_rows(terms, term_variance, draws.rows, counted, background)
        covariance += weights.shares[weights.by_chance].sum() ** 2 * between / (sampled_rows - 1)
    fragile |= _carrying_rows(row_sums) < MIN_CARRYING_ROWS
    return Estimate(values, covariance, variance / count, np.full_like(values, min(count, sampled_rows) - 1), fragile)


def _between_rows(
    deviations: Floats, variance: Floats, rows: Ints, counted: Bools, background: int
) -> tuple[Floats, Floats]:
    """The covariance of the rows' own values (outputs × players × players), and the deviations' sum at each row.

    Two draws at the same row share that row's value and nothing else, so their products show how rows vary.
    `deviations` is draws × players × outputs, and 0 where the draw is not `counted`; `variance` is theirs.
    """
    _, players, outputs = deviations.shape
    sums, counts = np.zeros((background, players, outputs)), np.zeros((background, players))
    np.add.at(sums, (rows, np.arange(players)), deviations)
    np.add.at(counts, (rows, np.arange(players)), counted.astype(float))
    draws = counts.sum(axis=0)
    # A draw's product with itself is left out, of the sum and of the count.
    products = gram(sums) - _diagonal(variance * np.maximum(draws - 1, 1)[:, None])
    between = products / np.maximum(counts.T @ counts - np.diag(draws), 1)
    # Where few draws share a row, that estimate can stray past what a covariance can be.
    row_deviations = np.sqrt(np.clip(np.diagonal(between, axis1=1, axis2=2), 0, variance.T))
    bound = row_deviations[:, :, None] * row_deviations[:, None, :]
    return np.clip(between, -bound, bound), sums


def _pooled_degrees(variances: Floats, degrees: Floats) -> Floats:
    """Satterthwaite's degrees of freedom for a sum of variances over the first axis: (ΣV)² / Σ (V² / d)."""
    total = variances.sum(axis=0)
    shares = np.divide(variances, total, out=np.full_like(variances, 1 / len(variances)), where=total > 0)
    pooled: Floats = 1 / (shares**2 / degrees).sum(axis=0)
    return pooled


def _variances(covariance: Floats) -> Floats:
    """Outputs × players × players becomes players × outputs."""
    return np.maximum(np.diagonal(covariance, axis1=1, axis2=2).T, 0)


def _diagonal(variances: Floats) -> Floats:
    """Players × outputs becomes outputs × players × players."""
    return variances.T[:, :, None] * np.eye(len(variances))


def _carrying_rows(deviations: Floats) -> Floats:
    """How many rows a variance in effect rests on, (Σd²)² / Σd⁴ over the first axis; infinite where there is none."""
    largest = np.abs(deviations).max(axis=0)
    squares = (deviations / np.where(largest > 0, largest, 1)) ** 2
    return np.where(largest > 0, squares.sum(axis=0) ** 2 / np.maximum((squares**2).sum(axis=0), 1), np.inf)


def exact_ties(values: Floats, rounding: Floats) -> dict[int, list[tuple[int, int]]]:
    """`Estimate.ties` for exact values (rows × players) with each row's `rounding`, by each row that has any."""
    sizes = np.sort(np.abs(values), axis=1)
    are_close = (np.diff(sizes, axis=1) <= rounding[:, None]) & (sizes[:, :-1] > rounding[:, None])
    candidates = np.flatnonzero(are_close.any(axis=1)).tolist()
    ties = {row: Estimate.exact(values[row, :, None]).ties(0, rounding[row]) for row in candidates}
    return {row: pairs for row, pairs in ties.items() if pairs}
