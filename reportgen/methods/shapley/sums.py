"""Exact Shapley values against a whole reference, where the explained scale is a sum of leaves or of linear terms."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.methods.scale import MAX_LOG_ODDS, Scale, is_clipped, on_scale, rounding_on_scale, saturation_error
from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.game import Players, batch_rows
from reportgen.methods.shapley.margins import MeanGames, SummaryCost
from reportgen.methods.shapley.shortcuts import MarginShortcut, ModelWithShortcut
from reportgen.models.model import TABLE_PART_ROWS, Model, quiet
from reportgen.stats.means import row_shares

_BLOCK_ROWS = 16_384
_MAX_STEPS = 8
_MAX_SETUP_SECONDS = 120


@dataclass(frozen=True)
class ReferenceSummary:
    """All that is kept of a reference, or of a part of one. Arrays are by output."""

    terms: Any  # for `MeanGames`
    baseline: Floats  # on the explained scale
    mean_response: Floats
    saturation: Floats  # how far the baseline may lie from the mean margin
    largest: float  # prediction, in size


@dataclass(frozen=True, eq=False)
class Sums:
    shortcut: MarginShortcut
    games: MeanGames
    slope: float  # of the explained scale against the margin
    scale: Scale

    @classmethod
    def of(
        cls, subject: ModelWithShortcut, background: pd.DataFrame | None, players: Players, settings: Settings
    ) -> "Sums | None":
        """None unless the values are a sum's. A model whose log-odds are clipped in the background has none."""
        shortcut, scale = subject.margin_shortcut, settings.scale
        if shortcut is None or settings.method not in ("auto", "exact"):
            return None
        slope = shortcut.slope(scale)
        if slope is None:
            return None
        if scale == "log-odds" and background is not None:
            log_odds = on_scale(subject.predict_background(background), scale)
            if is_clipped(log_odds, scale):
                return None
        return cls(shortcut, shortcut.margins.mean_games(shortcut.owners(players), len(players)), slope, scale)

    @property
    def model(self) -> Model:
        return self.shortcut.stages.model

    def cost(self, reference_rows: int, rows: int) -> SummaryCost | None:
        """None where summarising the reference would take too much time or memory."""
        cost = self.games.cost(reference_rows, rows)
        return None if cost is None or cost.setup_seconds > _MAX_SETUP_SECONDS else cost

    def steps(self, rows: pd.DataFrame, weights: Floats | None) -> list[Callable[[], ReferenceSummary]]:
        """The parts follow from the number of rows alone, so the sums round alike wherever they are run."""
        shares = row_shares(len(rows), weights)
        size = TABLE_PART_ROWS * ceil(len(rows) / TABLE_PART_ROWS / _MAX_STEPS)
        return [
            partial(self.summarise, rows.iloc[start : start + size], shares[start : start + size])
            for start in range(0, len(rows), size)
        ]

    def summarise(self, rows: pd.DataFrame, shares: Floats, responses: Floats | None = None) -> ReferenceSummary:
        """`responses` are the model's predictions for the rows, where the caller already has them."""
        if responses is None:
            responses = self.model.predict_table(rows)
        blocks = self._blocks(rows)
        return self.combine(
            self._summarise_block(rows.iloc[block], shares[block], responses[block]) for block in blocks
        )

    def combine(self, parts: Iterable[ReferenceSummary]) -> ReferenceSummary:
        """From the outcomes of `steps`."""
        return reduce(self._merge, parts)

    def on_scale(self, rows: pd.DataFrame, responses: Floats) -> Floats:
        """The rows' predictions on the explained scale: rows × outputs.

        Log-odds beyond the clipping bound are the margin's own, since that is what the values add up to.
        """
        model = self.model
        scaled = on_scale(responses, self.scale, model_name=model.name, row_at=lambda row: rows.iloc[[row]])
        if is_clipped(scaled, self.scale):
            at_bound = np.flatnonzero((np.abs(scaled) >= MAX_LOG_ODDS).any(axis=1))
            with quiet():
                log_odds = self.slope * self.shortcut.margins.predict(self._features(rows.iloc[at_bound])).T
            if log_odds.shape[1] < scaled.shape[1]:
                log_odds = np.hstack([-log_odds, log_odds])
            scaled[at_bound] = np.where(np.abs(log_odds) > MAX_LOG_ODDS, log_odds, scaled[at_bound])
        return scaled

    def values(self, rows: pd.DataFrame, summary: ReferenceSummary, output: int) -> Floats:
        """Rows × players."""
        margin, slope = self._margin_and_slope(output)
        with quiet():
            blocks = [
                self.games.shapley_values(self._features(rows.iloc[block]), summary.terms, margin)
                for block in self._blocks(rows)
            ]
        return slope * np.concatenate(blocks) + 0.0  # never −0.0

    def values_by_output(self, rows: pd.DataFrame, summary: ReferenceSummary) -> Floats:
        """Rows × players × outputs."""
        return self._for_each_output(partial(self.values, rows, summary))

    def mean_values(self, explained: ReferenceSummary, summary: ReferenceSummary) -> Floats:
        """Players × outputs: the mean of `values` over the rows of `explained`."""

        def of_output(output: int) -> Floats:
            margin, slope = self._margin_and_slope(output)
            return slope * self.games.mean_shapley_values(explained.terms, summary.terms, margin)

        return self._for_each_output(of_output)

    def all_add_up(self, values: Floats, predictions: Floats, summary: ReferenceSummary) -> bool:
        """`adds_up` for every row and output."""
        outputs = range(len(self.model.outputs))
        return all(
            self.adds_up(values[:, :, output], predictions[:, output], summary, output).all() for output in outputs
        )

    def adds_up(self, values: Floats, predictions: Floats, summary: ReferenceSummary, output: int | Ints) -> Bools:
        """By row: whether its values add up to its prediction less the baseline, which both come from the model."""
        sizes = np.maximum(np.abs(predictions), summary.largest)
        tolerance = rounding_on_scale(self.shortcut.precision, sizes, self.scale)
        tolerance += saturation_error(self.model.precision, predictions, self.scale) + summary.saturation[output]
        residuals = predictions - summary.baseline[output] - values.sum(axis=1)
        within: Bools = np.abs(residuals) <= tolerance
        return within

    def _for_each_output(self, values_of: Callable[[int], Floats]) -> Floats:
        """Stacks each output's values on a last axis. With one margin, the first class loses what the second gains."""
        if self.shortcut.margins.count == len(self.model.outputs):
            return np.stack([values_of(output) for output in range(len(self.model.outputs))], axis=-1)
        of_second_class = values_of(1)
        return np.stack([0.0 - of_second_class, of_second_class], axis=-1)

    def _margin_and_slope(self, output: int) -> tuple[int, float]:
        margin, sign = self.shortcut.margin_of(output)
        return margin, sign * self.slope

    def _features(self, rows: pd.DataFrame) -> Any:
        return self.shortcut.stages.features(rows)

    def _blocks(self, rows: pd.DataFrame) -> Iterator[slice]:
        step = min(_BLOCK_ROWS, 4 * batch_rows(len(self.shortcut.stages.sources)))
        return (slice(start, start + step) for start in range(0, len(rows), step))

    def _summarise_block(self, rows: pd.DataFrame, shares: Floats, responses: Floats) -> ReferenceSummary:
        scaled = self.on_scale(rows, responses)
        with quiet():
            terms = self.games.summarise(self._features(rows), shares)

        def total(values: Floats) -> Floats:
            return np.array([(shares * column).sum() for column in values.T])

        saturation = total(saturation_error(self.model.precision, scaled, self.scale))
        return ReferenceSummary(terms, total(scaled), total(responses), saturation, float(np.abs(scaled).max()))

    def _merge(self, first: ReferenceSummary, second: ReferenceSummary) -> ReferenceSummary:
        return ReferenceSummary(
            terms=self.games.merge(first.terms, second.terms),
            baseline=first.baseline + second.baseline,
            mean_response=first.mean_response + second.mean_response,
            saturation=first.saturation + second.saturation,
            largest=max(first.largest, second.largest),
        )
