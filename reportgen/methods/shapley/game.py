"""The game that every engine solves: a coalition is worth f(x on it, z elsewhere)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Bools, Floats, Ints
from reportgen.data.table import is_numpy_numeric, stack, take_cells, with_columns
from reportgen.methods.scale import is_clipped, on_scale
from reportgen.spec.schema import Scale

Players = Mapping[str, tuple[str, ...]]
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
    differs: Bools  # background × players; a player that agrees with the instance is a dummy for that row

    @classmethod
    def of(cls, instance: pd.DataFrame, background: pd.DataFrame, players: Players) -> "Contrast":
        columns = [column for members in players.values() for column in members]
        parts = [with_columns(part, columns) for part in (instance, background)]
        alike = parts[0].dtypes.tolist() == parts[1].dtypes.tolist()
        rows = pd.concat(parts, ignore_index=True) if alike else stack(parts)
        firsts = np.cumsum([0, *map(len, players.values())])[:-1]
        differs = np.logical_or.reduceat(_differs_from_first(rows), firsts, axis=1)
        return cls(rows, players, differs)

    def owners(self) -> dict[str, int]:
        """The player that each column belongs to."""
        return {column: player for player, members in enumerate(self.players.values()) for column in members}

    def hybrids(self, background_rows: Ints, coalitions: Bools) -> pd.DataFrame:
        """Rows with the instance's values on the coalition, in the original dtypes."""
        columns: dict[str, Any] = {}
        others = background_rows + 1
        for members, absent in zip(self.players.values(), np.ascontiguousarray(~coalitions.T), strict=True):
            source = others * absent
            columns |= {column: take_cells(self.rows[column], source) for column in members}
        return pd.DataFrame(columns, copy=False)


def _differs_from_first(rows: pd.DataFrame) -> Bools:
    """For each cell below the first row. Two missing values agree."""
    differs = np.empty((rows.shape[1], len(rows) - 1), dtype=bool)
    by_dtype: dict[Any, list[int]] = {}
    for place, dtype in enumerate(rows.dtypes):
        by_dtype.setdefault(dtype if is_numpy_numeric(dtype) else None, []).append(place)
    for dtype, places in by_dtype.items():
        if dtype is None:
            cells = np.array([pd.factorize(rows.iloc[:, place])[0] for place in places])
        else:
            cells = (rows if len(by_dtype) == 1 else rows.take(places, axis=1)).to_numpy().T
        first, others = cells[:, :1], cells[:, 1:]
        differs[places] = (others != first) & ((others == others) | (first == first))
    return np.ascontiguousarray(differs.T)


class Game:
    """Values coalitions in bounded batches, and counts the model rows that it spends."""

    def __init__(
        self,
        contrast: Contrast,
        predict: Predict,
        scale: Scale,
        faster: PredictHybrids | None = None,
        known: Floats | None = None,
    ) -> None:
        """`known` holds the predictions for the contrast's rows, where the caller already has them."""
        self.batch_rows = batch_rows(contrast.rows.shape[1])
        if known is None:
            # The instance is predicted alone, so that its number cannot depend on the background's size.
            known = np.concatenate([predict(contrast.rows.iloc[:1]), in_batches(predict, contrast.rows.iloc[1:])])
        self.differs = contrast.differs
        self.scale = scale
        self.faster = faster
        self._plain: PredictHybrids = lambda rows, masks: predict(contrast.hybrids(rows, masks))
        self.response = known[0]
        self.prediction = on_scale(known[0], scale)
        self.background = on_scale(known[1:], scale)
        self.model_rows = len(known)
        self.clipped = is_clipped(self.prediction, scale) or is_clipped(self.background, scale)

    def worth(self, background_rows: Ints, coalitions: Bools) -> Floats:
        """Each coalition's worth against its background row: n × outputs."""
        predict = self.faster or self._plain
        values = np.empty((len(background_rows), len(self.prediction)))
        for start in range(0, len(values), self.batch_rows):
            batch = slice(start, start + self.batch_rows)
            values[batch] = on_scale(predict(background_rows[batch], coalitions[batch]), self.scale)
        self.model_rows += len(values)
        self.clipped |= is_clipped(values, self.scale)
        return values
