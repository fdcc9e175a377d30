"""Shapley values of every row of a table: `choose_route`, then `prepare`, then `explain` chunk by chunk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.errors import ModelError
from reportgen.methods.shapley.effort import Settings, choose
from reportgen.methods.shapley.estimate import exact_ties
from reportgen.methods.shapley.explain import ModelWithShortcut, solve
from reportgen.methods.shapley.game import Contrast, Players, in_batches
from reportgen.methods.shapley.reference import TableReference
from reportgen.methods.shapley.rounding import rounding_on_scale
from reportgen.methods.shapley.routes import Route, choose_route, widened
from reportgen.methods.shapley.sums import Summary, Sums
from reportgen.stats.means import mean
from reportgen.stats.sampling import BackgroundWeights

__all__ = ["Route", "TableExplainer", "TableValues", "choose_route", "preparation_steps", "prepare"]


@dataclass(frozen=True)
class TableValues:
    """For one output. All but `responses` are on the explained scale."""

    responses: Floats  # by row
    predictions: Floats  # by row
    baseline: float
    values: Floats  # rows × players
    half_widths: Floats  # of the 95% intervals: rows × players
    ties: dict[int, list[tuple[int, int]]]  # `Estimate.ties`, by the position of each row that has any
    clipped: bool = False


class TableExplainer(Protocol):
    """Survives cloudpickle."""

    def explain(self, rows: pd.DataFrame, output: str) -> TableValues:
        """For one row or more. A row's values do not depend on the others."""


def preparation_steps(
    subject: ModelWithShortcut, route: Route, reference: TableReference, players: Players, settings: Settings
) -> list[Callable[[], Summary]]:
    """The work of `prepare` as calls that other processes may run. There may be none."""
    sums = Sums.of(subject, reference.background, players, settings) if route.by_sums else None
    return [] if sums is None else sums.steps(reference.whole, reference.whole_weights)


def prepare(
    subject: ModelWithShortcut,
    route: Route,
    reference: TableReference,
    players: Players,
    settings: Settings,
    outcomes: Sequence[Summary] | None = None,
) -> TableExplainer:
    """`outcomes` are those of `preparation_steps`, in order. Without them the steps run here, to the same result."""
    sums = Sums.of(subject, reference.background, players, settings) if route.by_sums else None
    if sums is not None:
        steps = sums.steps(reference.whole, reference.whole_weights)
        return _BySums(sums, sums.combine(outcomes or (step() for step in steps)))
    if route.uses_whole_reference:
        reference = widened(subject, reference, players, settings)
    return _RowByRow(subject, reference.background, reference.background_weights, reference.size, players, settings)


@dataclass(frozen=True, eq=False)
class _BySums:
    sums: Sums
    summary: Summary

    def explain(self, rows: pd.DataFrame, output: str) -> TableValues:
        sums, model = self.sums, self.sums.model
        column = model.outputs.index(output)
        all_responses = in_batches(model.predict, rows)
        responses, predictions = all_responses[:, column], sums.on_scale(rows, all_responses)[:, column]
        values = sums.values(rows, self.summary, column)
        adds_up = sums.adds_up(values, predictions, self.summary, column)
        if not adds_up.all():
            error = ModelError(
                f"The exact shortcut for model '{model.name}' differs from the model's own predictions. "
                "Set shapley.shortcuts to false, so that the model itself is called.",
                ("shapley", "shortcuts"),
            )
            error.row = rows.iloc[[int(adds_up.argmin())]]
            raise error
        baseline = float(self.summary.baseline[column])
        rounding = rounding_on_scale(model.precision, np.maximum(np.abs(predictions), abs(baseline)), sums.scale)
        return TableValues(
            responses, predictions, baseline, values, np.zeros_like(values), exact_ties(values, rounding)
        )


@dataclass(frozen=True, eq=False)
class _RowByRow:
    subject: ModelWithShortcut
    background: pd.DataFrame
    weights: BackgroundWeights | None
    reference_rows: int
    players: Players
    settings: Settings

    def explain(self, rows: pd.DataFrame, output: str) -> TableValues:
        subject, settings, model = self.subject, self.settings, self.subject.model
        background, weights = self.background, self.weights
        sampled = len(background) < self.reference_rows
        column = model.outputs.index(output)
        responses, predictions = np.empty((2, len(rows)))
        values, half_widths = np.empty((2, len(rows), len(self.players)))
        ties, baseline, clipped = {}, 0.0, False
        for row in range(len(rows)):
            contrast = Contrast.of(rows.iloc[[row]], background, self.players)
            known = np.concatenate([model.predict(contrast.rows.iloc[:1]), subject.predict_background(background)])
            game = subject.game(contrast, settings.scale, known)
            effort = choose(contrast, settings, subject.shortcut, weighted=weights is not None, sampled=sampled)
            solution = solve(model, game, effort, self.reference_rows, settings, weights)
            baseline = float(mean(game.empty[:, column], None if weights is None else weights.shares))
            responses[row], predictions[row] = known[0, column], game.full[column]
            values[row] = solution.estimate.values[:, column] + 0.0
            half_widths[row] = solution.estimate.half_width[:, column]
            rounding = rounding_on_scale(model.precision, max(abs(predictions[row]), abs(baseline)), settings.scale)
            row_ties = solution.estimate.ties(column, rounding)
            if row_ties:
                ties[row] = row_ties
            clipped |= solution.clipped
        return TableValues(responses, predictions, baseline, values, half_widths, ties, clipped)
