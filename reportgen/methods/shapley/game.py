"""The marginal value function: against a background row z, a coalition is worth f(x on it, z elsewhere)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Bools, Floats, Ints
from reportgen.data.table import is_numpy_numeric, stack, take_cells, with_columns
from reportgen.methods.scale import Scale, is_clipped, on_scale

Players = Mapping[str, tuple[str, ...]]  # the columns of each
Predict = Callable[[pd.DataFrame], Floats]
# Background row numbers (n) and coalitions (n × players) become predictions (n × outputs).
PredictHybrids = Callable[[Ints, Bools], Floats]

BATCH_CELLS = 2_000_000


def batch_rows(columns: int) -> int:
    return max(1_000, BATCH_CELLS // columns)


def in_batches(predict: Predict, rows: pd.DataFrame, columns: int | None = None) -> Floats:
    """`columns` is how many of the rows' columns the model reads."""
    step = batch_rows(columns or rows.shape[1])
    return np.concatenate([predict(rows.iloc[start : start + step]) for start in range(0, len(rows), step)])


@dataclass(frozen=True)
class Contrast:
    """One instance against its background rows."""

    rows: pd.DataFrame  # the instance first, then the background
    players: Players
    differs: Bools  # background × players: whether any of the player's values is not the instance's

    @classmethod
    def of(cls, instance: pd.DataFrame, background: pd.DataFrame, players: Players) -> "Contrast":
        columns = [column for members in players.values() for column in members]
        parts = [with_columns(part, columns) for part in (instance, background)]
        same_dtypes = parts[0].dtypes.tolist() == parts[1].dtypes.tolist()
        rows = pd.concat(parts, ignore_index=True) if same_dtypes else stack(parts)
        first_columns = np.cumsum([0, *map(len, players.values())])[:-1]
        differs = np.logical_or.reduceat(_differs_from_first(rows), first_columns, axis=1)
        return cls(rows, players, differs)

    def owners(self) -> dict[str, int]:
        """The player that each column belongs to."""
        return {column: player for player, members in enumerate(self.players.values()) for column in members}

    def hybrids(self, background_rows: Ints, coalitions: Bools) -> pd.DataFrame:
        """Mixed rows: the instance's values on the coalition and the background row's elsewhere, in their dtypes."""
        columns: dict[str, Any] = {}
        positions = background_rows + 1
        for members, absent in zip(self.players.values(), np.ascontiguousarray(~coalitions.T), strict=True):
            sources = positions * absent  # 0 is the instance; this is quicker than `where`
            columns |= {column: take_cells(self.rows[column], sources) for column in members}
        return pd.DataFrame(columns, copy=False)


def _differs_from_first(rows: pd.DataFrame) -> Bools:
    """For each cell below the first row. Two missing values agree."""
    differs = np.empty((rows.shape[1], len(rows) - 1), dtype=bool)
    by_dtype: dict[Any, list[int]] = {}
    for position, dtype in enumerate(rows.dtypes):
        by_dtype.setdefault(dtype if is_numpy_numeric(dtype) else None, []).append(position)
    for dtype, positions in by_dtype.items():
        if dtype is None:
            cells = np.array([pd.factorize(rows.iloc[:, position])[0] for position in positions])
        else:
            columns = rows if len(by_dtype) == 1 else rows.take(positions, axis=1)
            cells = columns.to_numpy().T
        first, others = cells[:, :1], cells[:, 1:]
        both_missing = np.isnan(first) & np.isnan(others)
        differs[positions] = (others != first) & ~both_missing
    return np.ascontiguousarray(differs.T)


class MarginalGame:
    """A `ValueFunction` that calls the model in bounded batches, and counts the model rows that it spends.

    A player with the same values in the instance and a background row changes no mixed row, and is out of play there.
    """

    def __init__(
        self,
        contrast: Contrast,
        predict: Predict,
        scale: Scale,
        predict_hybrids: PredictHybrids | None = None,
        *,
        responses: Floats | None = None,
        model_name: str | None = None,
    ) -> None:
        """`predict_hybrids` is a faster way than building the mixed rows for `predict`.

        `responses` holds the predictions for the contrast's rows, where the caller already has them.
        """
        if responses is None:
            # The instance is predicted alone, so that its number cannot depend on the background's size.
            responses = np.concatenate([predict(contrast.rows.iloc[:1]), in_batches(predict, contrast.rows.iloc[1:])])
        self.contrast = contrast
        self.scale = scale
        self.predict_hybrids = predict_hybrids
        self.responses = responses
        self._predict = predict
        self._model_name = model_name

        scaled = on_scale(responses, scale, model_name=model_name, row_at=lambda row: contrast.rows.iloc[[row]])
        self.in_play = contrast.differs
        self.full: Floats = scaled[0]
        self.empty = scaled[1:]
        self.batch_rows = batch_rows(contrast.rows.shape[1])
        self.model_rows = len(responses)
        self.clipped = is_clipped(scaled, scale)

    def worth(self, background_rows: Ints, coalitions: Bools) -> Floats:
        """Each coalition's worth against its background row: n × outputs."""
        worths = np.empty((len(background_rows), len(self.full)))
        for start in range(0, len(worths), self.batch_rows):
            batch = slice(start, start + self.batch_rows)
            worths[batch] = self._batch_worth(background_rows[batch], coalitions[batch])
        self.model_rows += len(worths)
        self.clipped |= is_clipped(worths, self.scale)
        return worths

    def _batch_worth(self, background_rows: Ints, coalitions: Bools) -> Floats:
        def mixed_row(position: int) -> pd.DataFrame:
            return self.contrast.hybrids(background_rows[[position]], coalitions[[position]])

        if self.predict_hybrids is None:
            predictions = self._predict(self.contrast.hybrids(background_rows, coalitions))
        else:
            predictions = self.predict_hybrids(background_rows, coalitions)
        return on_scale(predictions, self.scale, model_name=self._model_name, row_at=mixed_row)
