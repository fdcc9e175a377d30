"""All that an engine knows of what it explains."""

from typing import Protocol, runtime_checkable

from reportgen.arrays import Bools, Floats, Ints


class ValueFunction(Protocol):
    """One or more cooperative games over the same players, with one worth for each output.

    An engine finds each game's Shapley values, and an estimate is their mean. Marginal values have a game for each
    background row, so the engines call a game a row. A value function that averages by itself has only one.
    """

    @property
    def in_play(self) -> Bools:
        """Rows × players. False only where the player is known to change no coalition's worth: it gets 0."""

    @property
    def empty(self) -> Floats:
        """The worth of the empty coalition: rows × outputs."""

    @property
    def full(self) -> Floats:
        """The worth of all players together, which is the same in every row: one for each output."""

    @property
    def batch_rows(self) -> int:
        """About how many coalitions an engine should ask for at once."""

    def worth(self, rows: Ints, coalitions: Bools, /) -> Floats:
        """Row numbers (n) and the members of a coalition for each (n × players) give n × outputs."""


@runtime_checkable
class ValuesOrderings(Protocol):
    """A value function that can value all steps of an ordering for about the cost of one."""

    def worths_by_step(self, rows: Ints, ranks: Ints, /) -> tuple[Floats, Floats]:
        """The worths of the players that have joined, and of all the others: n × (players + 1) × outputs each.

        `rows` (n) ascend, and `ranks` is n × players.
        """
