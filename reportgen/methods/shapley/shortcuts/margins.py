"""What the exact shortcut asks of a model's margins, which are sums of leaves or of linear terms."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.shortcut import PredictSteps
from reportgen.models.structure.matrix import Matrix


@dataclass(frozen=True)
class Bounds:
    """What the coalitions of each background row can do to the margins."""

    matters: Bools  # rows × players: False where a player changes no coalition's margins
    lowest: Floats  # margins × rows: no coalition's margin is below it
    highest: Floats


class MarginGames(Protocol):
    """The margins' games of the instance against each background row. `in_play` is rows × players."""

    def bounds(self, in_play: Bools) -> Bounds:
        """For as many of the first rows as `in_play` has."""

    def shapley_values(self, rows: Ints, in_play: Bools) -> Floats:
        """Margins × rows × players."""

    def tables(self, rows: Ints, in_play: Bools) -> Floats:
        """Every coalition's margins: margins × each row's 2^k cells, end to end. Bit j is its j-th player in play."""


@dataclass(frozen=True)
class SummaryCost:
    """Nominal times, from sizes alone."""

    setup_seconds: float  # to summarise the reference
    seconds_a_row: float


class MeanGames(Protocol):
    """The margins' Shapley values against all rows of a reference at once, from a summary of those rows."""

    @property
    def route(self) -> str:
        """Its name in the report."""

    def cost(self, reference_rows: int, rows: int) -> SummaryCost | None:
        """None where the summary would be too large, which does not depend on the `rows` to explain."""

    def summarise(self, features: Matrix, shares: Floats) -> Any:
        """Of some of the reference's rows. The shares are above 0, and add up to 1 over the whole reference."""

    def merge(self, first: Any, second: Any) -> Any:
        """The summary of both sets of rows."""

    def shapley_values(self, features: Matrix, summary: Any, margin: int) -> Floats:
        """Rows × players."""

    def mean_shapley_values(self, explained: Any, summary: Any, margin: int) -> Floats:
        """By player: the mean of `shapley_values` over the rows that `explained` summarises."""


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

    def mean_games(self, owners: Ints, players: int) -> MeanGames: ...

    def predict(self, features: Matrix) -> Floats:
        """Margins × rows."""

    def thresholds(self, features: Matrix, choices: Floats) -> tuple[Ints, Floats] | None:
        """For each row, a feature and a value at which its margin jumps, picked by `choices` in [0, 1)."""


@runtime_checkable
class SteppedMargins(Protocol):
    """Margins that are far quicker to follow along an ordering than to predict at each step."""

    @property
    def step_seconds(self) -> tuple[float, float]:
        """The nominal times for a background row, and for each pair of orderings there."""

    def steps(self, features: Matrix, owners: Ints) -> PredictSteps:
        """For these rows, but giving margins × n × 2 × (players + 1)."""
