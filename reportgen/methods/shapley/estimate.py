"""From an engine's draws to values with 95% intervals against the whole reference."""

from dataclasses import dataclass

import numpy as np

from reportgen import limits
from reportgen.arrays import Bools, Floats
from reportgen.methods.shapley.monte_carlo import Draws
from reportgen.methods.shapley.permutation import Walks, gram
from reportgen.results.bounds import t_95

# A variance that rests on fewer rows than this gives an interval that covers too rarely.
MIN_CARRYING_ROWS = 5
# An error of the orderings below this share of the value would not matter at several times its size.
_FELT_ERROR = 0.02


@dataclass(frozen=True)
class Estimate:
    values: Floats  # players × outputs
    covariance: Floats  # against the whole reference: outputs × players × players
    ordering_variance: Floats  # given the background: players × outputs
    freedom: Floats  # degrees of freedom: players × outputs
    fragile: Bools  # players × outputs

    @property
    def error(self) -> Floats:
        errors: Floats = np.sqrt(np.maximum(np.diagonal(self.covariance, axis1=1, axis2=2).T, 0))
        return errors

    @property
    def half_width(self) -> Floats:
        """Half the width of each 95% interval."""
        reaches: Floats = t_95(self.freedom) * self.error
        return reaches

    def ties(self, output: int, rounding: float) -> list[tuple[int, int]]:
        """Pairs of leading players for which the interval of the paired difference in size includes 0."""
        values, covariance = self.values[:, output], self.covariance[output]
        ascending = np.argsort(values, kind="stable")
        leading = np.union1d(ascending[: limits.REASONS + 1], ascending[-limits.REASONS - 1 :])
        leading = leading[np.abs(values[leading]) > rounding]
        leading = leading[np.argsort(-np.abs(values[leading]), kind="stable")]
        first, second = (leading[side] for side in np.triu_indices(len(leading), 1))
        same_sign = np.sign(values[first]) * np.sign(values[second])
        variance = covariance[first, first] + covariance[second, second] - 2 * same_sign * covariance[first, second]
        gap = np.abs(values[first]) - np.abs(values[second])
        freedom = np.minimum(self.freedom[first, output], self.freedom[second, output])
        tied = gap <= t_95(freedom) * np.sqrt(np.maximum(variance, 0)) + rounding
        return list(zip(first[tied].tolist(), second[tied].tolist(), strict=True))


def sampling_error(values: Floats, population: int) -> Floats:
    """The standard error of the mean over the first axis, for rows drawn without replacement."""
    if len(values) >= population:
        return np.zeros(values.shape[1:])
    errors: Floats = values.std(axis=0, ddof=1) * np.sqrt((1 - len(values) / population) / len(values))
    return errors


def from_rows(row_values: Floats, reference_rows: int) -> Estimate:
    """For an exact engine, whose only error is the draw of the background."""
    background, players, outputs = row_values.shape
    values = row_values.mean(axis=0)
    covariance = np.zeros((outputs, players, players))
    fragile = np.zeros(values.shape, dtype=bool)
    if background < reference_rows:
        deviations = row_values - values
        covariance = (1 - background / reference_rows) * gram(deviations) / ((background - 1) * background)
        fragile = _carrying_rows(deviations) < MIN_CARRYING_ROWS
    return Estimate(values, covariance, np.zeros_like(values), np.full_like(values, background - 1), fragile)


def from_walks(walks: Walks, reference_rows: int) -> Estimate:
    background = len(walks.row_means)
    rows = from_rows(walks.row_means, reference_rows)
    ordering = walks.within / (walks.draws * background)
    covariance = rows.covariance + background / reference_rows * ordering
    variance = np.maximum(np.diagonal(ordering, axis1=1, axis2=2).T, 0)
    if background < reference_rows:
        return Estimate(rows.values, covariance, variance, rows.freedom, rows.fragile)
    # Welch and Satterthwaite's count, since the orderings matter far more at some rows than at others.
    freedom = np.minimum(_carrying_rows(walks.row_spreads), background) * (walks.draws - 1)
    fragile = (freedom < MIN_CARRYING_ROWS) & (np.sqrt(variance) > _FELT_ERROR * np.abs(rows.values))
    return Estimate(rows.values, covariance, variance, freedom, fragile)


def from_draws(draws: Draws, background: int, reference_rows: int) -> Estimate:
    """For monte-carlo, which draws from the background with replacement."""
    count, players, outputs = draws.gains.shape
    values, spread = draws.gains.mean(axis=0), draws.gains.var(axis=0, ddof=1)
    deviations = draws.gains - values
    covariance, fragile = _diagonal(spread / count), _carrying_rows(deviations) < MIN_CARRYING_ROWS
    if background == reference_rows:
        return Estimate(values, covariance, spread / count, np.full_like(values, count - 1), fragile)

    sums, counts = np.zeros((background, players, outputs)), np.zeros((background, players))
    np.add.at(sums, (draws.rows, np.arange(players)), deviations)
    np.add.at(counts, (draws.rows, np.arange(players)), 1)
    # Two draws at the same row share that row's value and nothing else, so their products show how rows vary.
    products = gram(sums) - _diagonal(spread * (count - 1))
    between = products / np.maximum(counts.T @ counts - count * np.eye(players), 1)
    # Where few draws share a row, that estimate can stray past what a covariance can be.
    sizes = np.sqrt(np.clip(np.diagonal(between, axis1=1, axis2=2), 0, spread.T))
    bound = sizes[:, :, None] * sizes[:, None, :]
    covariance += (1 - background / reference_rows) * np.clip(between, -bound, bound) / (background - 1)
    fragile |= _carrying_rows(sums) < MIN_CARRYING_ROWS
    return Estimate(values, covariance, spread / count, np.full_like(values, min(count, background) - 1), fragile)


def _diagonal(variances: Floats) -> Floats:
    """Players × outputs becomes outputs × players × players."""
    return variances.T[:, :, None] * np.eye(len(variances))


def _carrying_rows(deviations: Floats) -> Floats:
    """How many rows a variance in effect rests on, (Σd²)² / Σd⁴; infinite where there is none."""
    largest = np.abs(deviations).max(axis=0)
    squares = (deviations / np.where(largest > 0, largest, 1)) ** 2
    return np.where(largest > 0, squares.sum(axis=0) ** 2 / np.maximum((squares**2).sum(axis=0), 1), np.inf)
