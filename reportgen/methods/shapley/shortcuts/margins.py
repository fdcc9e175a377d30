"""What the exact shortcut asks of a model's margins, which are sums of leaves or of linear terms."""

from dataclasses import dataclass
from typing import Protocol

from reportgen.arrays import Bools, Floats, Ints
from reportgen.models.structure.matrix import Matrix


@dataclass(frozen=True)
class Bounds:
    """What the coalitions of each background row can do to the margins."""

    matters: Bools  # rows × players: False where a player changes no coalition's margins
    lowest: Floats  # margins × rows: no coalition's margin is below it
    highest: Floats


class MarginGames(Protocol):
    """The margins' games of the instance against each background row. `in_play` is rows × players."""

    def bounds(self, in_play: Bools) -> Bounds: ...

    def shapley_values(self, rows: Ints, in_play: Bools) -> Floats:
        """Margins × rows × players."""

    def tables(self, rows: Ints, in_play: Bools) -> Floats:
        """Every coalition's margins: margins × each row's 2^k cells, end to end. Bit j is its j-th player in play."""


class Margins(Protocol):
    @property
    def route(self) -> str:
        """Its name in the report."""

    @property
    def packages(self) -> tuple[str, ...]:
        """The optional packages that it needs."""

    @property
    def count(self) -> int:
        """The number of margins."""

    @property
    def used(self) -> Ints:
        """The features that it reads."""

    @property
    def row_seconds(self) -> float:
        """The nominal time of one pass for one background row."""

    def games(self, features: Matrix, owners: Ints, players: int) -> MarginGames:
        """`features` has the instance first; `owners` holds each feature's player."""

    def predict(self, features: Matrix) -> Floats:
        """Margins × rows."""

    def thresholds(self, features: Matrix, choices: Floats) -> tuple[Ints, Floats] | None:
        """For each row, a feature and a value at which its margin jumps, picked by `choices` in [0, 1)."""
