"""Predictions for rows that take a coalition's features from one row, and the rest from another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Bools, Floats, Ints
from reportgen.data.table import take_cells
from reportgen.methods.scale import Scale, on_scale
from reportgen.methods.shapley.game import Players, Predict, batch_rows


@dataclass(frozen=True, eq=False)
class Mixer:
    rows: pd.DataFrame
    players: Players
    predict: Predict
    output: int
    scale: Scale = "prediction"
    model_name: str | None = None

    def unmixed(self, positions: Ints) -> Floats:
        """The rows' own predictions, on the explained scale."""
        return self.mixed(positions, positions, np.ones((len(positions), len(self.players)), dtype=bool))

    def mixed(self, present: Ints, absent: Ints, coalitions: Bools) -> Floats:
        """f(x_S, z) on the explained scale, for n positions of x, n of z, and n × players coalitions S."""
        step = batch_rows(self.rows.shape[1])
        batches = [slice(start, start + step) for start in range(0, len(present), step)]
        return np.concatenate([self._batch(present[batch], absent[batch], coalitions[batch]) for batch in batches])

    def _batch(self, present: Ints, absent: Ints, coalitions: Bools) -> Floats:
        columns: dict[str, Any] = {}
        for members, is_present in zip(self.players.values(), coalitions.T, strict=True):
            sources = np.where(is_present, present, absent)
            columns |= {column: take_cells(self.rows[column], sources) for column in members}
        frame = pd.DataFrame(columns, copy=False)
        predictions = self.predict(frame)[:, self.output]
        return on_scale(predictions, self.scale, model_name=self.model_name, row_at=lambda row: frame.iloc[[row]])
