"""The Shapley values of many rows, and what follows from them: principal reasons and overall importance."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.schema.base import Record, rounding_error
from reportgen.schema.explanations import Contribution
from reportgen.schema.records import Decision
from reportgen.stats import means
from reportgen.stats.intervals import t_95
from reportgen.stats.sampling import RowSample

NO_REASON = -1


@dataclass(frozen=True)
class ExplainedRows:
    """For one output of each row. All but `responses` are on the explained scale."""

    outputs: Ints  # by row: a position in the model's outputs
    responses: Floats  # by row
    predictions: Floats  # by row
    baselines: Floats  # by row
    values: Floats  # rows × players
    half_widths: Floats  # of the 95% intervals: rows × players
    ties: Ints  # ties × 3: a row and two players
    clipped: bool
    precision: float  # the model's

    @property
    def rounding(self) -> Floats:
        """By row, as `Results.rounding` has it."""
        sizes = np.maximum(np.abs(self.predictions), np.abs(self.baselines)) + np.abs(self.values).sum(axis=1)
        return np.asarray(rounding_error(self.precision, 1) * sizes)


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
    """Of many rows at once, by the rule of `Results.adverse_parts` and `tied_reasons`."""
    is_above = explained.responses >= decision.cutoff
    is_adverse, pushes = (is_above, explained.values) if decision.adverse == "above" else (~is_above, -explained.values)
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


class RowImportance(Record):
    sizes: list[Contribution]  # each player's mean absolute value
    kept_values: list[list[float]]  # of the few rows that were asked for: rows × players
    has_errors: bool  # whether the rows' values came with any


def importance_of(
    values: Floats, half_widths: Floats | None, players: list[str], sample: RowSample, kept: Ints, *, noisy: bool
) -> RowImportance:
    """Mean absolute values of rows × players, with 95% intervals.

    The rows' own `half_widths` may stem from one background and so not average out. Their mean bounds that error, and
    is combined with the error of sampling the rows as the root of the sum of squares. Values that are each
    `noisy` on their own show that in their spread instead, which is left even where the sample is the whole population.
    """
    weights = None if sample.weights is None else sample.weights.shares
    sizes = means.mean(np.abs(values), weights)
    population = None if noisy else sample.population
    errors = np.nan_to_num(means.standard_error(np.abs(values), weights, population))
    factor = t_95((len(values) if weights is None else means.effective_size(weights)) - 1)
    has_errors = half_widths is not None and bool(half_widths.any())
    if half_widths is not None and has_errors:
        errors = np.hypot(errors, means.mean(half_widths, weights) / factor)
    parts = contributions_of(players, sizes, factor * errors, errors)
    return RowImportance(sizes=parts, kept_values=values[kept].tolist(), has_errors=has_errors)


def contributions_of(
    players: Iterable[str], values: Floats, half_widths: Floats, errors: Floats, ordering_errors: Floats | None = None
) -> list[Contribution]:
    """From arrays by player."""
    return [
        Contribution(
            feature=name,
            value=values[player] + 0.0,  # never −0.0
            low=values[player] - half_widths[player],
            high=values[player] + half_widths[player],
            error=errors[player],
            ordering_error=0.0 if ordering_errors is None else ordering_errors[player],
        )
        for player, name in enumerate(players)
    ]
