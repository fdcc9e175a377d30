"""Shapley values of many rows, for overall importance and the beeswarm."""

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.methods.shapley.effort import Settings, choose
from reportgen.methods.shapley.explain import ModelWithShortcut, solve
from reportgen.methods.shapley.game import Contrast, Players, in_batches
from reportgen.methods.shapley.weights import BackgroundWeights, draw_by_weight
from reportgen.results.base import Record
from reportgen.seeds import sample, stream


class RowValues(Record):
    values: list[list[float]]  # rows × players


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
    drawn, drawn_weights = draw_by_weight(weights, size, stream(seed, "population background", row))
    return drawn, BackgroundWeights.whole(drawn_weights.shares)  # no interval is asked for
