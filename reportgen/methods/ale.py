"""Accumulated local effects (Apley and Zhu, 2020), and the partial dependence in the same form.

A curve has a value at each grid point, and a step between each two. Its intervals take the rows as a sample from an
endless population, and take the grid and the centring as given.
"""

from dataclasses import dataclass

import numpy as np

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.schema.effects import Effect
from reportgen.stats.bins import codes_of, masses, quantile_cuts
from reportgen.stats.intervals import t_95
from reportgen.stats.means import effective_size, in_order, is_counted, lower_quantiles, mean

_LEAST_STEP_ROWS = 5  # effective rows in a bin, or at a level
_TAIL = 0.01


@dataclass(frozen=True, eq=False)
class Steps:
    """Which rows measure which step."""

    measured_by: Bools  # rows × steps
    shares: Floats  # of the rows' weight at each grid point; a curve is centred with these


def has_enough_rows(weights: Floats, least: int = _LEAST_STEP_ROWS) -> bool:
    return len(weights) > 0 and round(effective_size(weights), 6) >= least


def bin_edges(values: Floats, count: int, weights: Floats | None) -> Floats:
    """For about `count` quantile bins of values (rows,), with both ends, and the values next to each mass."""
    counted = values[is_counted(values, weights)]
    if not len(counted):
        return np.empty(0)
    ascending, alone = in_order(counted), masses(values, count, weights)
    edges = np.concatenate([ascending[:1], quantile_cuts(values, count, weights), ascending[-1:]])
    # All of a bin's rows are moved to its edges, so a few far rows must not stretch an end bin.
    tails = lower_quantiles(np.where(np.isin(values, alone), np.nan, values), [_TAIL, 1 - _TAIL], weights)
    for end, inner, tail in zip((0, -1), (1, -2), tails, strict=False):
        is_free = len(edges) > 2 and edges[end] not in alone and edges[end] != edges[inner]
        if is_free and 0 < (tail - edges[inner]) / (edges[end] - edges[inner]) < 0.5:
            edges[end] = tail
    next_above = ascending.take(np.searchsorted(ascending, alone, "right"), mode="clip")
    return np.union1d(edges, next_above)


def well_filled_edges(edges: Floats, values: Floats, weights: Floats) -> list[int]:
    """The positions of the edges that remain when each thin bin has joined the next.

    One that is last, or lies just below a mass, joins the previous. `values` (rows,) lie within the edges.
    """
    kept, bins, alone = [0], codes_of(values, edges[1:-1]), masses(values, len(edges) - 1, weights)
    for upper in range(1, len(edges)):
        if edges[upper] in alone and len(kept) > 1:
            kept[-1] = upper - 1
        if has_enough_rows(weights[(bins >= kept[-1]) & (bins < upper)]):
            kept.append(upper)
    if len(kept) > 1:
        kept[-1] = len(edges) - 1
    return kept


def steps_across_bins(edges: Floats, values: Floats, weights: Floats) -> Steps:
    """Each row measures the step across its own bin. In the shares, it counts for both edges by its nearness."""
    bins = codes_of(values, edges[1:-1])
    progress = (values - edges[bins]) / np.diff(edges)[bins]
    at_lower = np.bincount(bins, weights * (1 - progress), len(edges))
    at_upper = np.bincount(bins + 1, weights * progress, len(edges))
    return Steps(bins[:, None] == np.arange(len(edges) - 1), (at_lower + at_upper) / weights.sum())


def steps_between_levels(count: int, levels: Ints, weights: Floats) -> Steps:
    """Each row measures the steps to both neighbours of its level. `levels` (rows,) are positions below `count`."""
    steps = np.arange(count - 1)
    measured_by = (levels[:, None] == steps) | (levels[:, None] == steps + 1)
    return Steps(measured_by, np.bincount(levels, weights, count) / weights.sum())


def similarity_order(traits: Floats, levels: Ints, weights: Floats) -> Ints:
    """An order of the levels in which neighbours have similar rows. `traits` is rows × numbers that describe a row.

    It is that of the levels' mean traits along their first principal component, which is classical scaling in one
    dimension. Of its two directions, it takes the one that starts with the earlier level.
    """
    centres = np.array([mean(traits[levels == level], weights[levels == level]) for level in range(levels.max() + 1)])
    left, singular_values, _ = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)
    scores = (left[:, 0] * singular_values[0]).round(9)  # so that rounding errors do not break ties
    forwards, backwards = np.argsort(scores, kind="stable"), np.argsort(-scores, kind="stable")
    return forwards if forwards[0] <= backwards[0] else backwards


def accumulated_effects(differences: Floats, steps: Steps, weights: Floats) -> Effect:
    """From f(upper point, rest) − f(lower point, rest), as rows × steps, which is read only where a row measures it.

    Step j is the weighted mean δⱼ = Σᵢ aᵢⱼ dᵢⱼ, and the centred curve is δ L for a fixed matrix L. Row i's influence
    on δⱼ is aᵢⱼ (dᵢⱼ − δⱼ) / √(1 − aᵢⱼ). It passes through L too, and its squares add up to the curve's variance. The
    degrees of freedom are Satterthwaite's.
    """
    row_shares = steps.measured_by * weights[:, None]
    row_shares = row_shares / row_shares.sum(axis=0)
    step_means = (row_shares * differences).sum(axis=0)
    influence = row_shares * (differences - step_means) / np.sqrt(1 - row_shares)

    accumulation = np.triu(np.ones((len(step_means), len(steps.shares))), k=1)
    loadings = accumulation - (accumulation @ steps.shares)[:, None]

    variances = (influence**2).sum(axis=0)[:, None] * loadings**2  # steps × points
    totals = variances.sum(axis=0)
    variance_shares = variances / np.where(totals > 0, totals, 1)
    step_degrees = 1 / (row_shares**2).sum(axis=0) - 1
    reciprocal_degrees = (variance_shares**2 / step_degrees[:, None]).sum(axis=0)
    degrees_of_freedom = 1 / np.maximum(reciprocal_degrees, 1 / len(weights))
    return _with_intervals(step_means @ loadings, influence @ loadings, degrees_of_freedom, steps.shares)


def centred_dependence(profiles: Floats, shares: Floats, weights: Floats) -> Effect:
    """The weighted mean of profiles (rows × points), centred with the points' `shares`."""
    centred = profiles - (profiles @ shares)[:, None]
    values = mean(centred, weights)
    row_shares = (weights / weights.sum())[:, None]
    influence = row_shares * (centred - values) / np.sqrt(1 - row_shares)
    return _with_intervals(values, influence, np.full(len(shares), effective_size(weights) - 1), shares)


def _with_intervals(values: Floats, influence: Floats, degrees_of_freedom: Floats, shares: Floats) -> Effect:
    """`influence` is rows × points. The size's interval is by the delta method."""
    multipliers = t_95(degrees_of_freedom)
    half_widths = multipliers * np.linalg.norm(influence, axis=0)
    size = float(np.sqrt(shares @ values**2))
    size_error = np.linalg.norm(influence @ (shares * values / size)) if size else 0.0
    low, high = (values - half_widths).tolist(), (values + half_widths).tolist()
    size_half_width = float(shares @ multipliers * size_error)
    return Effect(predictions=values.tolist(), low=low, high=high, size=size, size_half_width=size_half_width)
