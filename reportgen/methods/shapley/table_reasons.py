"""Outcomes and principal reasons of many rows at once, by the rule of `Results.adverse_parts` and `tied_reasons`."""

from dataclasses import dataclass

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.shapley.table_outputs import ExplainedRows
from reportgen.results.models import Decision

NO_REASON = -1


@dataclass(frozen=True)
class RowReasons:
    """A row with a favourable outcome has no reasons and no ties."""

    is_above: Bools  # by row
    is_adverse: Bools  # by row
    pushes: Floats  # rows × players: the contributions, signed so that a positive one is adverse
    players: Ints  # rows × places: the reasons in order, and then NO_REASON
    is_reason: Bools  # rows × players
    ties: Ints  # ties × 3: a row and two players that push towards its outcome, one or both of them reasons

    @property
    def is_tied(self) -> Bools:
        """By row."""
        return np.bincount(self.ties[:, 0], minlength=len(self.players)) > 0


def principal_reasons(explained: ExplainedRows, decision: Decision) -> RowReasons:
    is_above = explained.responses >= decision.cutoff
    if decision.adverse == "above":
        is_adverse, pushes = is_above, explained.values
    else:
        is_adverse, pushes = ~is_above, -explained.values
    is_candidate = (pushes > explained.rounding[:, None]) & is_adverse[:, None]

    adverse_rows = np.flatnonzero(is_adverse)
    largest = np.argsort(-pushes[adverse_rows], axis=1, kind="stable")[:, : decision.reasons]
    counts = is_candidate[adverse_rows[:, None], largest]
    players = np.full((len(pushes), decision.reasons), NO_REASON)
    players[adverse_rows, : largest.shape[1]] = np.where(counts, largest, NO_REASON)
    is_reason = np.zeros(pushes.shape, dtype=bool)
    is_reason[adverse_rows[:, None], largest] = counts

    rows, pairs = explained.ties[:, :1], explained.ties[:, 1:]
    matters = is_candidate[rows, pairs].all(axis=1) & is_reason[rows, pairs].any(axis=1)
    return RowReasons(is_above, is_adverse, pushes, players, is_reason, explained.ties[matters])
