"""The two shortcuts: exact values of a model that is a sum, and cheap mixed rows for any other."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from reportgen import limits
from reportgen.arrays import Bools, Ints
from reportgen.errors import ModelError
from reportgen.methods.scale import MAX_LOG_ODDS, is_clipped, on_scale
from reportgen.methods.shapley.game import Contrast, PredictHybrids
from reportgen.methods.shapley.shortcut import Offer, Solved
from reportgen.methods.shapley.shortcuts.link import Link
from reportgen.methods.shapley.shortcuts.margins import Margins, Pairs
from reportgen.methods.shapley.shortcuts.stages import Stages
from reportgen.methods.shapley.shortcuts.tables import from_tables
from reportgen.models.quiet import quiet
from reportgen.spec.schema import Scale

_CELL_SECONDS = 3e-8  # for one coalition and margin, from its terms to the Shapley values
_BATCH_CELLS = 2**18
_MOST_CELLS = 2**24  # for one background row, over all margins: 128 MB


@dataclass(frozen=True, eq=False)
class Mixing:
    """Columns are transformed once; the rest of the model is still called."""

    stages: Stages

    def offer(self, contrast: Contrast, scale: Scale) -> Offer | None:
        return None

    def hybrids(self, contrast: Contrast) -> PredictHybrids:
        return self.stages.hybrids(contrast)


@dataclass(frozen=True)
class _Plan:
    in_play: Bools  # rows × players
    tabled: Bools  # by row: whether every coalition must be valued, or the margins' own values serve
    slope: float  # of the explained scale against the margin, for the other rows
    pairs: Pairs | None = None  # if planning came to need them

    @property
    def sizes(self) -> Ints:
        sizes: Ints = self.in_play[self.tabled].sum(axis=1)
        return sizes

    @property
    def cells(self) -> float:
        return float(np.exp2(np.minimum(self.sizes, 64)).sum())


@dataclass(frozen=True, eq=False)
class Summing(Mixing):
    """The prediction is a link of sums, whose Shapley values need no model calls."""

    margins: Margins
    link: Link

    def offer(self, contrast: Contrast, scale: Scale) -> Offer | None:
        plan = self._plan(contrast, scale)
        most = int(plan.sizes.max(initial=0))
        if most > limits.EXACT_PLAYERS or self.margins.count << most > _MOST_CELLS:
            return None
        passes = len(plan.tabled) * (1 if plan.pairs is None else 2)
        seconds = passes * self.margins.row_seconds + self._table_seconds(plan)
        return Offer(self.margins.route, seconds, partial(self._solve, contrast, scale, plan))

    def _solve(self, contrast: Contrast, scale: Scale, plan: _Plan) -> Solved:
        pairs = plan.pairs or self._pairs(contrast)
        values = np.zeros((*plan.in_play.shape, self.margins.count))
        if len(rows := np.flatnonzero(~plan.tabled)):
            values[rows] = plan.slope * np.moveaxis(pairs.shares(rows, plan.in_play[rows]), 0, -1)
        clipped = False
        for rows in self._batches(plan):
            with quiet():
                worths = on_scale(self.link.apply(pairs.tables(rows, plan.in_play[rows])), scale)
                clipped |= is_clipped(worths, scale)
                values[rows] = from_tables(worths, plan.in_play[rows])
        model = self.stages.model
        if not np.isfinite(values).all():
            model.predict(contrast.rows)  # which names the row, if a real one is at fault
            problem = f"Model '{model.name}' has no finite prediction for some mixes of the rows' values."
            raise ModelError(problem, ("models", model.name))
        if self.margins.count < len(model.outputs):
            # On every scale, the first of two classes loses what the second gains.
            values = np.concatenate([0.0 - values, values], axis=2)
        return Solved(values, clipped)

    def _pairs(self, contrast: Contrast) -> Pairs:
        features = self.stages.features(contrast.rows)
        with quiet():
            return self.margins.pairs(features, self.stages.owners(contrast), len(contrast.players))

    def _plan(self, contrast: Contrast, scale: Scale) -> _Plan:
        read = np.isin(np.arange(len(contrast.players)), self.stages.owners(contrast)[self.margins.used])
        in_play = contrast.differs & read
        every = np.ones(len(in_play), dtype=bool)
        if scale == "prediction" and self.link.slope is not None:
            return _Plan(in_play, ~every, self.link.slope)
        plan = _Plan(in_play, every, 0.0)
        slope = self.link.log_odds_slope if scale == "log-odds" else None
        if slope is None and self._table_seconds(plan) <= 4 * len(every) * self.margins.row_seconds:
            return plan  # a survey would cost more than it could save
        pairs = self._pairs(contrast)
        survey = pairs.survey(in_play)
        if slope is None:
            return _Plan(survey.matters, every, 0.0, pairs)
        # Log-odds are the margin itself only while no coalition is clipped.
        reach = np.maximum(-survey.least, survey.greatest).max(axis=0) * slope
        return _Plan(survey.matters, reach >= MAX_LOG_ODDS, slope, pairs)

    def _table_seconds(self, plan: _Plan) -> float:
        return plan.cells * self.margins.count * _CELL_SECONDS

    def _batches(self, plan: _Plan) -> Iterator[Ints]:
        """The rows that need tables, smallest first, in runs of bounded size."""
        order = np.argsort(plan.sizes, kind="stable")
        batch = np.cumsum(self.margins.count << plan.sizes[order]) // _BATCH_CELLS
        if len(order):
            yield from np.split(np.flatnonzero(plan.tabled)[order], np.flatnonzero(np.diff(batch)) + 1)
