"""What the exact shortcut asks of a model that is a sum: of leaves, or of one term for each feature."""

from dataclasses import dataclass
from typing import Protocol

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.shortcuts.matrix import Matrix


@dataclass(frozen=True)
class Survey:
    """What the coalitions of each background row can reach."""

    matters: Bools  # rows × players
    least: Floats  # margins × rows; no coalition's margin is below it
    greatest: Floats


class Pairs(Protocol):
    """The instance paired with each background row. `in_play` is rows × players."""

    def survey(self, in_play: Bools) -> Survey: ...

    def shares(self, rows: Ints, in_play: Bools) -> Floats:
        """Shapley values of the margins: margins × rows × players."""

    def tables(self, rows: Ints, in_play: Bools) -> Floats:
        """Every coalition's margins: margins × each row's 2^k cells, end to end. Bit j is its j-th player."""


class Margins(Protocol):
    @property
    def route(self) -> str: ...

    @property
    def count(self) -> int: ...

    @property
    def used(self) -> Ints:
        """The features that it reads."""

    @property
    def row_seconds(self) -> float:
        """The nominal time of one pass for one background row."""

    def pairs(self, features: Matrix, owners: Ints, players: int) -> Pairs:
        """`features` has the instance first; `owners` holds each feature's player."""

    def predict(self, features: Matrix) -> Floats:
        """Margins × rows."""

    def edges(self, features: Matrix, choices: Floats) -> tuple[Ints, Floats] | None:
        """For each row, a feature and a value at which its margin jumps, picked by `choices` in [0, 1)."""
