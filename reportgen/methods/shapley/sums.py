"""Exact Shapley values against a whole reference, where the explained scale is a sum of leaves or of linear terms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.scale import MAX_LOG_ODDS, is_clipped, on_scale, rounding_on_scale, saturation_error
from reportgen.methods.shapley.game import Players, batch_rows, batches
from reportgen.methods.shapley.shortcuts import MarginShortcut
from reportgen.models.model import TABLE_PART_ROWS, quiet
from reportgen.schema.spec import Scale
from reportgen.stats.means import row_shares

_BLOCK_ROWS = 16_384
_MAX_STEPS = 8


@dataclass(frozen=True)
class ReferenceSummary:
    """All that is kept of a reference, or of a part of one. Arrays are by output."""

    terms: Any  # counts of patterns, or means of features
    baseline: Floats  # on the explained scale
    mean_response: Floats
    saturation: Floats  # how far the baseline may lie from the mean margin
    largest: float  # prediction, in size


class Sums:
    def __init__(self, shortcut: MarginShortcut, players: Players, scale: Scale, slope: float) -> None:
        """`slope` is that of the explained scale against the margin."""
        self.shortcut, self.scale, self.slope = shortcut, scale, slope
        self.model, self.features = shortcut.stages.model, shortcut.stages.features
        self.games = shortcut.margins.mean_games(shortcut.owners(players), len(players))

    def steps(self, rows: pd.DataFrame, weights: Floats | None) -> list[Callable[[], ReferenceSummary]]:
        """The parts follow from the number of rows alone, so the sums round alike wherever they are run."""
        shares = row_shares(len(rows), weights)
        parts = batches(len(rows), TABLE_PART_ROWS * ceil(len(rows) / TABLE_PART_ROWS / _MAX_STEPS))
        return [partial(self.summarise, rows.iloc[part], shares[part]) for part in parts]

    def summarise(self, rows: pd.DataFrame, shares: Floats, responses: Floats | None = None) -> ReferenceSummary:
        """`responses` are the model's predictions for the rows, where the caller already has them."""
        if responses is None:
            responses = self.model.predict_table(rows)

        def of_block(block: slice) -> ReferenceSummary:
            scaled = self.on_scale(rows.iloc[block], responses[block])
            with quiet():
                terms = self.games.summarise(self.features(rows.iloc[block]), shares[block])
            baseline, mean_response, saturation = (
                np.array([(shares[block] * column).sum() for column in values.T])
                for values in (scaled, responses[block], saturation_error(self.model.precision, scaled, self.scale))
            )
            return ReferenceSummary(terms, baseline, mean_response, saturation, float(np.abs(scaled).max()))

        return reduce(self.merge, map(of_block, self._blocks(rows)))

    def merge(self, first: ReferenceSummary, second: ReferenceSummary) -> ReferenceSummary:
        return ReferenceSummary(
            terms=self.games.merge(first.terms, second.terms),
            baseline=first.baseline + second.baseline,
            mean_response=first.mean_response + second.mean_response,
            saturation=first.saturation + second.saturation,
            largest=max(first.largest, second.largest),
        )

    def on_scale(self, rows: pd.DataFrame, responses: Floats) -> Floats:
        """The rows' predictions on the explained scale: rows × outputs.

        Log-odds beyond the clipping bound are the margin's own, since that is what the values add up to.
        """
        scaled = on_scale(responses, self.scale, model_name=self.model.name, row_at=lambda row: rows.iloc[[row]])
        if is_clipped(scaled, self.scale):
            at_bound = np.flatnonzero((np.abs(scaled) >= MAX_LOG_ODDS).any(axis=1))
            with quiet():
                margins = self.shortcut.margins.predict(self.features(rows.iloc[at_bound]))
            log_odds = self._by_output(margins.T)
            scaled[at_bound] = np.where(np.abs(log_odds) > MAX_LOG_ODDS, log_odds, scaled[at_bound])
        return scaled

    def values(self, rows: pd.DataFrame, summary: ReferenceSummary, output: int) -> Floats:
        """Rows × players."""
        margin, sign = self.shortcut.margin_of(output)
        return sign * self.slope * self._of_margin(rows, summary, margin) + 0.0  # never −0.0

    def values_by_output(self, rows: pd.DataFrame, summary: ReferenceSummary) -> Floats:
        """Rows × players × outputs."""
        margins = range(self.shortcut.margins.count)
        return self._by_output(np.stack([self._of_margin(rows, summary, margin) for margin in margins], axis=-1))

    def mean_values(self, explained: ReferenceSummary, summary: ReferenceSummary) -> Floats:
        """Players × outputs: the mean of `values` over the rows of `explained`."""
        margins = range(self.shortcut.margins.count)
        values = [self.games.mean_shapley_values(explained.terms, summary.terms, margin) for margin in margins]
        return self._by_output(np.stack(values, axis=-1))

    def adds_up(
        self, values: Floats, predictions: Floats, summary: ReferenceSummary, outputs: Ints | slice = slice(None)
    ) -> Bools:
        """Whether values add up to each prediction less the baseline, which both come from the model.

        They are rows × players × outputs, or rows × players for one of `outputs` in each row.
        """
        sizes = np.maximum(np.abs(predictions), summary.largest)
        tolerance = rounding_on_scale(self.shortcut.precision, sizes, self.scale)
        tolerance += saturation_error(self.model.precision, predictions, self.scale) + summary.saturation[outputs]
        return np.asarray(np.abs(predictions - summary.baseline[outputs] - values.sum(axis=1)) <= tolerance)

    def _of_margin(self, rows: pd.DataFrame, summary: ReferenceSummary, margin: int) -> Floats:
        with quiet():
            blocks = (self.features(rows.iloc[block]) for block in self._blocks(rows))
            return np.concatenate([self.games.shapley_values(block, summary.terms, margin) for block in blocks])

    def _by_output(self, by_margin: Floats) -> Floats:
        """Along the last axis, and on the explained scale."""
        margins, signs = np.transpose([self.shortcut.margin_of(output) for output in range(len(self.model.outputs))])
        return np.asarray(by_margin.take(margins, axis=-1) * (signs * self.slope) + 0.0)

    def _blocks(self, rows: pd.DataFrame) -> list[slice]:
        return batches(len(rows), min(_BLOCK_ROWS, 4 * batch_rows(len(self.shortcut.sources))))
