"""Runs the chosen engine on any value function."""

import numpy as np

from reportgen.methods.shapley import estimate, exact, monte_carlo, permutation
from reportgen.methods.shapley.effort import Effort
from reportgen.methods.shapley.estimate import Estimate
from reportgen.methods.shapley.value_function import ValueFunction
from reportgen.stats.sampling import BackgroundWeights


def run_engine(
    game: ValueFunction,
    effort: Effort,
    random: np.random.Generator,
    *,
    reference_rows: int | None = None,
    weights: BackgroundWeights | None = None,
) -> Estimate:
    """The mean of the rows' Shapley values. The rows are a sample of `reference_rows`, by default all of them."""
    rows = len(game.in_play)
    reference_rows = reference_rows or rows
    shares = None if weights is None else weights.shares
    if effort.method == "exact":
        return estimate.from_rows(exact.solve(game), reference_rows, weights)
    if effort.method == "permutation":
        walks = permutation.solve(
            game,
            effort.repeats,
            random,
            effort.balanced,
            weights=shares,
            variance_factors=None if weights is None else estimate.ordering_variance_factors(weights),
            reserve=effort.reserve,
        )
        return estimate.from_walks(walks, reference_rows, weights)
    draws = monte_carlo.solve(game, effort.repeats, random, weights=shares)
    return estimate.from_draws(draws, rows, reference_rows, weights)
