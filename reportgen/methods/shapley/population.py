"""Shapley values of many rows, for overall importance and the beeswarm."""

import numpy as np
import pandas as pd

from reportgen import seeds
from reportgen.arrays import Floats, Ints
from reportgen.methods.shapley.effort import Settings, choose
from reportgen.methods.shapley.explain import ModelWithShortcut, solve
from reportgen.methods.shapley.game import Contrast, Players, in_batches
from reportgen.results.base import Record
from reportgen.results.explanations import Contribution
from reportgen.stats import means
from reportgen.stats.intervals import t_95
from reportgen.stats.sampling import BackgroundWeights, RowSample, draw_by_weight, sample


class RowValues(Record):
    values: list[list[float]]  # rows × players


class Importance(Record):
    sizes: list[Contribution]  # each player's mean absolute value
    kept_values: list[list[float]]  # of the few rows that were asked for: rows × players
    has_errors: bool  # whether the rows' values came with any


def importance_of(
    values: Floats,
    players: list[str],
    sample: RowSample,
    kept: Ints,
    *,
    half_widths: Floats | None = None,
    has_independent_noise: bool = False,
) -> Importance:
    """Mean absolute values of rows × players, with 95% intervals.

    The rows' own `half_widths` may stem from one background and so not average out. Their mean bounds that error, and
    is combined with the error of sampling the rows as the root of the sum of squares. Independent noise shows in the
    spread of the rows instead, and is left even where the sample is the whole population.
    """
    weights = None if sample.weights is None else sample.weights.shares
    sizes = means.mean(np.abs(values), weights)
    population = None if has_independent_noise else sample.population
    errors = np.nan_to_num(means.standard_error(np.abs(values), weights, population))
    factor = t_95((len(values) if weights is None else means.effective_size(weights)) - 1)
    has_errors = half_widths is not None and bool(half_widths.any())
    if half_widths is not None and has_errors:
        errors = np.hypot(errors, means.mean(half_widths, weights) / factor)
    parts = [
        Contribution(feature=player, value=size, low=size - factor * error, high=size + factor * error, error=error)
        for player, size, error in zip(players, sizes, errors, strict=True)
    ]
    return Importance(sizes=parts, kept_values=values[kept].tolist(), has_errors=has_errors)


def against_own_draws(
    subject: ModelWithShortcut,
    sample: RowSample,
    kept: Ints,
    pool: RowSample,
    background: int,
    players: Players,
    output: str,
    settings: Settings,
) -> Importance:
    weights = None if pool.weights is None else pool.weights.shares
    rows = explain_rows(subject, sample.frame, pool.frame, background, players, output, settings, weights=weights)
    is_drawn = background < len(pool.frame)
    return importance_of(np.array(rows.values), list(players), sample, kept, has_independent_noise=is_drawn)


def explain_rows(
    subject: ModelWithShortcut,
    rows: pd.DataFrame,
    pool: pd.DataFrame,
    background: int,
    players: Players,
    output: str,
    settings: Settings,
    *,
    weights: Floats | None = None,
) -> RowValues:
    """Each row gets its own draw of `background` rows from the pool, so that no one draw's luck shifts them all.

    `weights` holds one for each row of the pool.
    """
    model = subject.model
    row_responses, pool_responses = in_batches(model.predict, rows), in_batches(model.predict, pool)
    values = []
    for row in range(len(rows)):
        drawn, drawn_weights = _draw_background(len(pool), weights, background, settings.seed, row)
        contrast = Contrast.of(rows.iloc[[row]], pool.iloc[drawn], players)
        game = subject.game(contrast, settings.scale, np.concatenate([row_responses[[row]], pool_responses[drawn]]))
        effort = choose(contrast, settings, subject.shortcut)
        estimate = solve(model, game, effort, len(drawn), settings, drawn_weights, needs_intervals=False).estimate
        values.append(estimate.values[:, model.outputs.index(output)].tolist())
    return RowValues(values=values)


def _draw_background(
    pool_rows: int, weights: Floats | None, size: int, seed: int, row: int
) -> tuple[Ints, BackgroundWeights | None]:
    if weights is None:
        return sample(pool_rows, size, seed, "population background", row), None
    drawn, drawn_weights = draw_by_weight(weights, size, seeds.stream(seed, "population background", row))
    return drawn, BackgroundWeights.whole(drawn_weights.shares)  # no interval is asked for
