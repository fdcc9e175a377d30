"""Splits the gap between two sets' mean predictions over the players, as the mean of φ(x, z) over their pairs."""

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.errors import InputError
from reportgen.methods.scale import Scale, on_scale
from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.explain import ModelWithShortcut
from reportgen.methods.shapley.game import Players, in_batches
from reportgen.methods.shapley.gap_routes import GapRoute, RowSet, choose_gap_route, mean_variance, solve_gap
from reportgen.models.model import Model
from reportgen.results.base import Prediction, Record, Wording
from reportgen.results.explanations import Contribution
from reportgen.stats.intervals import t_95

__all__ = ["ExplainedGap", "Gap", "GapRoute", "choose_gap_route", "explain_gap"]


class Gap(Record):
    """For one output, on the explained scale. Intervals are 95% ones that treat both sets as samples."""

    first_mean: Prediction
    second_mean: Prediction
    gap: Prediction
    """The first mean less the second, from every row."""
    low: Prediction
    high: Prediction
    contributions: list[Contribution]
    residual: Prediction
    """The gap less all contributions. It is more than rounding only where rows were sampled."""


class ExplainedGap(Record):
    route: Wording
    exact: bool
    """Whether the contributions are those of every pair of rows and every coalition."""
    rows_used: tuple[int, int]
    model_rows: int
    outputs: dict[str, Gap]


def explain_gap(
    subject: ModelWithShortcut,
    first_rows: pd.DataFrame,
    second_rows: pd.DataFrame,
    players: Players,
    settings: Settings,
    first_weights: Floats | None = None,
    second_weights: Floats | None = None,
) -> ExplainedGap:
    """Explains every output. A set of one row counts as fixed, and adds nothing to the intervals."""
    first = _row_set(subject.model, first_rows, first_weights, settings.scale)
    second = _row_set(subject.model, second_rows, second_weights, settings.scale)
    solved = solve_gap(subject, first, second, players, settings)
    first_mean, second_mean = first.shares @ solved.first_predictions, second.shares @ solved.second_predictions
    gaps = first_mean - second_mean
    gap_variances = mean_variance(solved.first_predictions, first.shares, first.effective_size)
    gap_variances += mean_variance(solved.second_predictions, second.shares, second.effective_size)
    gap_half_widths = _t_95(first.effective_size, second.effective_size) * np.sqrt(gap_variances)
    errors = np.sqrt(solved.variances)
    half_widths = _t_95(*solved.effective_sizes) * errors

    outputs = {}
    for output, name in enumerate(subject.model.outputs):
        columns = solved.values[:, output] + 0.0, half_widths[:, output], errors[:, output]
        outputs[name] = Gap(
            first_mean=first_mean[output],
            second_mean=second_mean[output],
            gap=gaps[output],
            low=gaps[output] - gap_half_widths[output],
            high=gaps[output] + gap_half_widths[output],
            contributions=[
                Contribution(feature=player, value=value, low=value - half_width, high=value + half_width, error=error)
                for player, value, half_width, error in zip(players, *columns, strict=True)
            ],
            residual=gaps[output] - solved.values[:, output].sum(),
        )
    return ExplainedGap(
        route=solved.route,
        exact=solved.exact,
        rows_used=solved.rows_used,
        model_rows=len(first.rows) + len(second.rows) + solved.mixed_rows,
        outputs=outputs,
    )


def _row_set(model: Model, rows: pd.DataFrame, weights: Floats | None, scale: Scale) -> RowSet:
    if weights is None:
        weights = np.ones(len(rows))
    counted = weights > 0
    if not counted.any():
        raise InputError("one of the two sets has no rows with a weight above 0, so there is nothing to compare.")
    if not counted.all():
        rows = rows[counted]
    responses = in_batches(model.predict, rows)
    predictions = on_scale(responses, scale, model_name=model.name, row_at=lambda row: rows.iloc[[row]])
    return RowSet(rows, weights[counted] / weights.sum(), responses, predictions)


def _t_95(*sizes: float) -> float:
    """By the smaller set, which gives no more degrees of freedom than Welch's count."""
    return float(t_95(min((size for size in sizes if size > 1), default=1) - 1))
