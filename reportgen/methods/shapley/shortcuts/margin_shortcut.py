"""Exact Shapley values, with no model calls, of a prediction that is a link of sums.

Where the explained scale is a straight line in the margin, the values are the margin's own times the slope.
Otherwise every coalition's margin is put in a table, and passed through the link.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from reportgen import limits
from reportgen.arrays import Bools, Floats, Ints
from reportgen.errors import ModelError
from reportgen.methods.scale import MAX_LOG_ODDS, Scale, is_clipped, on_scale
from reportgen.methods.shapley.game import Contrast, Players
from reportgen.methods.shapley.shortcut import ExactValues, Offer, PredictSteps, StepsOffer
from reportgen.methods.shapley.shortcuts.margins import MarginGames, Margins, SteppedMargins
from reportgen.methods.shapley.shortcuts.tables import coalition_at, values_from_tables
from reportgen.methods.shapley.shortcuts.transform_once import TransformOnce
from reportgen.models.quiet import quiet
from reportgen.models.structure.link import Link
from reportgen.models.structure.stages import both_classes

_CELL_SECONDS = 3e-8  # for one coalition and margin, from its terms to the Shapley values
_STEP_SECONDS = 5e-8  # for one player and output in a pair of orderings, from the margins to the estimate
_BATCH_CELLS = 2**18
_MAX_CELLS = 2**24  # for one background row, over all margins: 128 MB
_TRIED_ROWS = 100
_PASSES_WORTH_BOUNDING = 4  # tables that take less time than this many passes are not worth shrinking


@dataclass(frozen=True)
class _Plan:
    in_play: Bools  # rows × players
    needs_table: Bools  # by row
    slope: float = 0.0  # of the explained scale against the margin, for the other rows
    games: MarginGames | None = None  # if planning came to need them

    @property
    def table_players(self) -> Ints:
        """For each row that needs a table, the number of players in it."""
        counts: Ints = self.in_play[self.needs_table].sum(axis=1)
        return counts


@dataclass(frozen=True, eq=False)
class MarginShortcut(TransformOnce):
    margins: Margins
    link: Link

    def offer(self, contrast: Contrast, scale: Scale) -> Offer | None:
        plan = self._plan(contrast, scale)
        most_players = int(plan.table_players.max(initial=0))
        if most_players > limits.EXACT_PLAYERS or self.margins.count * 2**most_players > _MAX_CELLS:
            return None
        passes = 1 if plan.games is None else 2
        seconds = passes * len(plan.in_play) * self.margins.row_seconds + self._table_seconds(plan)
        solve = partial(self._solve, contrast, scale, plan)
        return Offer(self.margins.route, seconds, solve, self.margins.packages)

    def slope(self, scale: Scale) -> float | None:
        """Of the explained scale against the margin, where that is a straight line."""
        if scale == "log" and self.margins.count < len(self.stages.model.outputs):
            return None  # log(1 − p) is no line in the margin, even where log p is
        return {"prediction": self.link.slope, "log-odds": self.link.log_odds_slope, "log": self.link.log_slope}[scale]

    def margin_of(self, output: int) -> tuple[int, int]:
        """The margin that gives an output, and its sign: the first of two classes loses what the second gains."""
        if self.margins.count == len(self.stages.model.outputs):
            return output, 1
        return 0, 1 if output else -1

    def table_seconds(self, rows: int, players: int) -> float | None:
        """The most that an offer can take for this many background rows; None where there may be no offer."""
        if players > limits.EXACT_PLAYERS or self.margins.count * 2**players > _MAX_CELLS:
            return None
        return float(rows * (2 * self.margins.row_seconds + 2**players * self.margins.count * _CELL_SECONDS))

    def step_seconds(self, players: int) -> tuple[float, float] | None:
        if not isinstance(self.margins, SteppedMargins):
            return None
        row_seconds, pair_seconds = self.margins.step_seconds
        return row_seconds, pair_seconds + players * len(self.stages.model.outputs) * _STEP_SECONDS

    def offer_steps(self, contrast: Contrast) -> StepsOffer | None:
        seconds = self.step_seconds(len(contrast.players))
        if seconds is None:
            return None
        prepare = partial(self.step_predictor, contrast.rows, contrast.players)
        return StepsOffer(self.margins.route, *seconds, prepare, self.margins.packages)

    def owners(self, players: Players) -> Ints:
        """The player that each feature belongs to."""
        player_of = {column: player for player, members in enumerate(players.values()) for column in members}
        return np.array([player_of[column] for column in self.stages.model.columns], dtype=np.intp)[self.stages.sources]

    def step_predictor(self, rows: pd.DataFrame, players: Players) -> PredictSteps:
        assert isinstance(self.margins, SteppedMargins)
        features = self.stages.features(rows)
        with quiet():
            margins_by_step = self.margins.steps(features, self.owners(players))

        def predict(instances: Ints, others: Ints, ranks: Ints) -> Floats:
            with quiet():
                predictions = self.link.apply(margins_by_step(instances, others, ranks))
            return both_classes(np.moveaxis(predictions, 0, -1), self.stages.model)

        return predict

    def _plan(self, contrast: Contrast, scale: Scale) -> _Plan:
        players_read = self.owners(contrast.players)[self.margins.used]
        in_play = contrast.differs & np.isin(np.arange(len(contrast.players)), players_read)
        all_rows = np.ones(len(in_play), dtype=bool)
        slope = self.slope(scale)
        if slope is not None and scale != "log-odds":
            return _Plan(in_play, needs_table=~all_rows, slope=slope)

        unbounded = _Plan(in_play, needs_table=all_rows)
        pass_seconds = len(in_play) * self.margins.row_seconds
        if slope is None and self._table_seconds(unbounded) <= _PASSES_WORTH_BOUNDING * pass_seconds:
            return unbounded
        games = self._games(contrast)
        if slope is None and len(in_play) > _TRIED_ROWS:
            # One row with too many players rules the tables out, and a wide model has one among its first.
            most_players = games.bounds(in_play[:_TRIED_ROWS]).matters.sum(axis=1).max()
            if most_players > limits.EXACT_PLAYERS:
                return unbounded
        bounds = games.bounds(in_play)
        if slope is None:
            return _Plan(bounds.matters, needs_table=all_rows, games=games)
        # Log-odds are the margin itself only while no coalition is clipped.
        largest_log_odds = np.maximum(-bounds.lowest, bounds.highest).max(axis=0) * slope
        return _Plan(bounds.matters, needs_table=largest_log_odds >= MAX_LOG_ODDS, slope=slope, games=games)

    def _table_seconds(self, plan: _Plan) -> float:
        cells = float(np.exp2(np.minimum(plan.table_players, 64)).sum())
        return cells * self.margins.count * _CELL_SECONDS

    def _games(self, contrast: Contrast) -> MarginGames:
        features = self.stages.features(contrast.rows)
        with quiet():
            return self.margins.games(features, self.owners(contrast.players), len(contrast.players))

    def _solve(self, contrast: Contrast, scale: Scale, plan: _Plan) -> ExactValues:
        model = self.stages.model
        games = plan.games or self._games(contrast)
        outputs = len(model.outputs) if scale == "log" else self.margins.count
        values = np.zeros((*plan.in_play.shape, outputs))
        direct_rows = np.flatnonzero(~plan.needs_table)
        if len(direct_rows):
            of_margins = games.shapley_values(direct_rows, plan.in_play[direct_rows])
            values[direct_rows] = plan.slope * np.moveaxis(of_margins, 0, -1)

        clipped = False
        for rows in self._table_batches(plan):
            with quiet():
                worths = self._worths(games, contrast, scale, rows, plan.in_play[rows])
                clipped |= is_clipped(worths, scale)
                values[rows] = values_from_tables(worths, plan.in_play[rows])

        if not np.isfinite(values).all():
            model.predict(contrast.rows)  # which names the row, if a real one is at fault
            problem = f"Model '{model.name}' has no finite prediction for some mixes of the rows' values."
            raise ModelError(problem, ("models", model.name))
        if outputs < len(model.outputs):
            # Except on the log scale, the first of two classes loses what the second gains.
            values = np.concatenate([0.0 - values, values], axis=2)
        return ExactValues(values, clipped)

    def _worths(self, games: MarginGames, contrast: Contrast, scale: Scale, rows: Ints, in_play: Bools) -> Floats:
        """Outputs × the rows' tables, on the explained scale."""

        def mixed_row(cell: int) -> pd.DataFrame:
            row, coalition = coalition_at(cell, in_play)
            return contrast.hybrids(rows[[row]], coalition[None])

        model = self.stages.model
        predictions = self.link.apply(games.tables(rows, in_play))
        if scale != "log":
            return on_scale(predictions, scale)
        by_cell = on_scale(both_classes(predictions.T, model), scale, model_name=model.name, row_at=mixed_row)
        return np.ascontiguousarray(by_cell.T)

    def _table_batches(self, plan: _Plan) -> list[Ints]:
        """The rows that need tables, smallest first, in runs of bounded size."""
        order = np.argsort(plan.table_players, kind="stable")
        if not len(order):
            return []
        batch_numbers = np.cumsum(self.margins.count * 2 ** plan.table_players[order]) // _BATCH_CELLS
        return np.split(np.flatnonzero(plan.needs_table)[order], np.flatnonzero(np.diff(batch_numbers)) + 1)
