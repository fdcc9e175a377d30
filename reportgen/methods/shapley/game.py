"""The games that the engines solve, and the mixed rows that give their worths.

Against a background row z, a coalition S of players is worth v(S) = f(x on S, z elsewhere).
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import InitVar, dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.data.table import is_numpy_numeric, stack, take_cells, with_columns
from reportgen.methods.scale import is_clipped, on_scale
from reportgen.schema.spec import Scale

Players = Mapping[str, tuple[str, ...]]  # the columns of each
Predict = Callable[[pd.DataFrame], Floats]
# Background row numbers (n) and coalitions (n × players) become predictions (n × outputs).
PredictHybrids = Callable[[Ints, Bools], Floats]
# The positions of n instances and n background rows, and the players' ranks in an ordering for each (n × players),
# become worths at each step: n × 2 × (players + 1) × outputs, for those that have joined and for all the others.
WorthsByStep = Callable[[Ints, Ints, Ints], Floats]

BATCH_CELLS = 2_000_000
_STEP_CELLS = 2**18


class ValueFunction(Protocol):
    """One or more cooperative games over the same players, with one worth for each output.

    An engine finds each game's Shapley values, and an estimate is their mean. Marginal values have a game for each
    background row, so the engines call a game a row. A value function that averages by itself has only one.
    """

    in_play: Bools  # rows × players: False only where the player is known to change no coalition's worth, and gets 0
    empty: Floats  # the worth of the empty coalition: rows × outputs
    full: Floats  # by output: the worth of all players together, which is the same in every row
    batch_rows: int  # about how many coalitions an engine should ask for at once

    def worth(self, rows: Ints, coalitions: Bools, /) -> Floats:
        """Row numbers (n) and the members of a coalition for each (n × players) give n × outputs."""


def batch_rows(columns: int) -> int:
    return max(1_000, BATCH_CELLS // columns)


def batches(count: int, size: int) -> list[slice]:
    """Runs of `size` positions that cover `count`. The last may be shorter."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def numbered_batches(count: int, size: int) -> Iterator[Ints]:
    """The positions in each of `batches`, of which there is at least one in each."""
    return (np.arange(batch.start, batch.stop) for batch in batches(count, max(size, 1)))


def in_batches(predict: Predict, rows: pd.DataFrame, columns: int | None = None) -> Floats:
    """`columns` is how many of the rows' columns the model reads."""
    step = batch_rows(columns or rows.shape[1])
    return np.concatenate([predict(rows.iloc[batch]) for batch in batches(len(rows), step)])


def columns_of(players: Players) -> list[str]:
    return [column for members in players.values() for column in members]


def owners_of(players: Players, columns: Iterable[str]) -> Ints:
    """The position of the player that each column belongs to."""
    player_of = {column: player for player, members in enumerate(players.values()) for column in members}
    return np.array([player_of[column] for column in columns], dtype=np.intp)


def mixed_rows(
    rows: pd.DataFrame, players: Players, present: Ints | int, absent: Ints, coalitions: Bools
) -> pd.DataFrame:
    """n rows: for n × players coalitions, those at `present` (n) on the coalition and at `absent` (n) elsewhere."""
    columns: dict[str, Any] = {}
    offsets = absent - present
    for members, outside in zip(players.values(), np.ascontiguousarray(~coalitions.T), strict=True):
        positions = offsets * outside  # quicker than `where`
        positions += present
        columns |= {column: take_cells(rows[column], positions) for column in members}
    return pd.DataFrame(columns, copy=False)


@dataclass(frozen=True)
class RowContrast:
    """One instance against its background rows."""

    rows: pd.DataFrame  # the instance first, then the background
    players: Players
    differs: Bools  # background × players: whether any of the player's values is not the instance's
    made: dict[object, Any] = field(default_factory=dict)  # what each part of a shortcut has made of the rows

    @classmethod
    def of(cls, instance: pd.DataFrame, background: pd.DataFrame, players: Players) -> "RowContrast":
        rows = stack([with_columns(part, columns_of(players)) for part in (instance, background)])
        return cls(rows, players, differences_among(rows, players)([0], slice(1, None)))

    def hybrids(self, background_rows: Ints, coalitions: Bools) -> pd.DataFrame:
        """Mixed rows: the instance's values on the coalition and the background row's elsewhere, in their dtypes."""
        return mixed_rows(self.rows, self.players, 0, background_rows + 1, coalitions)


def _cell_codes(cells: Any) -> Ints:
    """Numbers n cells from 0, and equal ones alike. None and NaN differ, since a model can tell them apart."""
    codes, values = pd.factorize(cells)
    missing, kinds = codes < 0, 0
    if cells.dtype == object:
        kinds = pd.factorize(np.array([str(cell) for cell in cells[missing]], dtype=object))[0]
    codes[missing] = len(values) + kinds
    return np.asarray(codes)


def differences_among(rows: pd.DataFrame, players: Players) -> Callable[[Any, Any], Bools]:
    """For rows of just the players' columns, a function from the positions of n pairs of them to n × players.

    It tells whether any of a player's values differ. Two missing values of one kind agree.
    """
    by_dtype: dict[Any, list[int]] = {}
    for position, dtype in enumerate(rows.dtypes):
        by_dtype.setdefault(dtype if is_numpy_numeric(dtype) else None, []).append(position)
    blocks = []  # columns × rows each
    for dtype, positions in by_dtype.items():
        if dtype is None:
            blocks.append(np.array([_cell_codes(rows.iloc[:, position]) for position in positions]))
        else:
            blocks.append((rows if len(by_dtype) == 1 else rows.take(positions, axis=1)).to_numpy().T)
    in_order = np.argsort(np.concatenate(list(by_dtype.values())))
    first_columns = np.cumsum([0, *map(len, players.values())])[:-1]

    def differs(first: Any, second: Any) -> Bools:
        sides = ((cells[:, first], cells[:, second]) for cells in blocks)
        unequal = np.concatenate([(one != other) & ~(np.isnan(one) & np.isnan(other)) for one, other in sides])
        return np.logical_or.reduceat(np.ascontiguousarray(unequal[in_order].T), first_columns, axis=1)

    return differs


@dataclass(eq=False)
class MarginalGame:
    """A `ValueFunction` that calls the model in bounded batches, and counts the model rows that it spends.

    A player with the same values in the instance and a background row changes no mixed row, and is out of play there.
    """

    contrast: RowContrast
    predict: Predict
    scale: Scale
    predict_hybrids: PredictHybrids | None = None  # a faster way than building the mixed rows for `predict`
    known: InitVar[Floats | None] = None  # the predictions for the contrast's rows, where the caller already has them
    model_name: str | None = None

    def __post_init__(self, known: Floats | None) -> None:
        rows = self.contrast.rows
        if known is None:
            # The instance is predicted alone, so that its number cannot depend on the background's size.
            known = np.concatenate([self.predict(rows.iloc[:1]), in_batches(self.predict, rows.iloc[1:])])
        scaled = on_scale(known, self.scale, model_name=self.model_name, row_at=lambda row: rows.iloc[[row]])
        self.in_play, self.full, self.empty = self.contrast.differs, scaled[0], scaled[1:]
        self.responses, self.model_rows = known, len(known)
        self.batch_rows, self.clipped = batch_rows(rows.shape[1]), is_clipped(scaled, self.scale)

    def worth(self, background_rows: Ints, coalitions: Bools) -> Floats:
        """Each coalition's worth against its background row: n × outputs."""

        def mixed_row(position: int) -> pd.DataFrame:
            return self.contrast.hybrids(background_rows[[position]], coalitions[[position]])

        predictions = np.empty((len(background_rows), len(self.full)))
        for batch in batches(len(predictions), self.batch_rows):
            mixes, quicker = (background_rows[batch], coalitions[batch]), self.predict_hybrids
            predictions[batch] = quicker(*mixes) if quicker else self.predict(self.contrast.hybrids(*mixes))
        worths = on_scale(predictions, self.scale, model_name=self.model_name, row_at=mixed_row)
        self.model_rows += len(worths)
        self.clipped |= is_clipped(worths, self.scale)
        return worths


class StepsDiffer(Exception):
    """The shortcut's predictions cannot stand for the model's."""


class SteppedGame:
    """The same games, where a shortcut values all steps of an ordering for about the cost of one.

    `worths_by_step` takes n ascending row numbers and n × players ranks, and gives what `WorthsByStep` does.
    """

    def __init__(self, game: ValueFunction, worths_by_step: Callable[[Ints, Ints], Floats]) -> None:
        self.in_play, self.empty, self.full = game.in_play, game.empty, game.full
        self.worth, self.worths_by_step = game.worth, worths_by_step
        self.batch_rows = _STEP_CELLS // len(game.full)


@dataclass(frozen=True, eq=False)
class Mixer:
    """Predicts rows that take a coalition's features from one row, and the rest from another."""

    rows: pd.DataFrame
    players: Players
    predict: Predict
    output: int | slice
    scale: Scale = "prediction"
    model_name: str | None = None

    def unmixed(self, positions: Ints) -> Floats:
        """The rows' own predictions, on the explained scale."""
        return self.mixed(positions, positions, np.ones((len(positions), len(self.players)), dtype=bool))

    def mixed(self, present: Ints, absent: Ints, coalitions: Bools) -> Floats:
        """f(x_S, z) on the explained scale, for n positions of x, n of z, and n × players coalitions S."""
        parts = batches(len(present), batch_rows(self.rows.shape[1]))
        return np.concatenate([self._batch(present[part], absent[part], coalitions[part]) for part in parts])

    def _batch(self, present: Ints, absent: Ints, coalitions: Bools) -> Floats:
        """Equal mixes are predicted once. Where features have few values, that spares many calls."""
        kinds = self._kinds(present, absent, coalitions)
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))
        frame = mixed_rows(self.rows, self.players, present[firsts], absent[firsts], coalitions[firsts])
        predictions = self.predict(frame)[:, self.output]
        scaled = on_scale(predictions, self.scale, model_name=self.model_name, row_at=lambda row: frame.iloc[[row]])
        return scaled[kinds]

    def _kinds(self, present: Ints, absent: Ints, coalitions: Bools) -> Ints:
        """Numbers the n mixes from 0 as they first occur, and equal ones alike."""
        places, used = pd.factorize(np.concatenate([present, absent]))
        keys, count = np.zeros(len(present), dtype=np.int64), 1
        columns = columns_of(self.players)
        for column, player in zip(columns, owners_of(self.players, columns), strict=True):
            codes = _cell_codes(take_cells(self.rows[column], used))
            levels = int(codes.max()) + 1
            if count * levels >= 2**63:
                keys, count = pd.factorize(keys)[0], len(keys)
            keys = keys * levels + codes[np.where(coalitions[:, player], *places.reshape(2, -1))]
            count *= levels
        return np.asarray(pd.factorize(keys)[0])
