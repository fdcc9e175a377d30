"""Shapley values of every row of a table: `choose_route`, then `prepare`, then `explain` chunk by chunk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.methods.means import mean
from reportgen.methods.shapley.effort import Settings, choose
from reportgen.methods.shapley.explain import ModelWithShortcut, rounding_on_scale, solve
from reportgen.methods.shapley.game import Contrast, Players
from reportgen.methods.shapley.reference import TableReference

_TRIED_ROWS = 5


@dataclass(frozen=True)
class Route:
    description: str
    exact: bool  # for every row, against the whole reference
    uses_whole_reference: bool
    seconds_a_row: float  # nominal, apart from the model's calls
    model_rows_a_row: int
    setup_seconds: float = 0.0  # nominal, for `prepare`
    packages: tuple[str, ...] = ()  # the optional ones that it needs
    quicker_on_log_odds: bool = False  # whether log-odds would be exact and quick, where this route is not


@dataclass(frozen=True)
class TableValues:
    """For one output. All but `responses` are on the explained scale."""

    responses: Floats  # by row
    predictions: Floats  # by row
    baseline: float
    values: Floats  # rows × players
    half_widths: Floats  # of the 95% intervals: rows × players
    ties: dict[int, list[tuple[int, int]]]  # `Estimate.ties`, by the position of each row that has any
    clipped: bool = False


class TableExplainer(Protocol):
    """Survives cloudpickle."""

    def explain(self, rows: pd.DataFrame, output: str) -> TableValues:
        """A row's values do not depend on the other rows."""


def choose_route(
    subject: ModelWithShortcut,
    rows_count: int,
    sample_rows: pd.DataFrame,
    reference: TableReference,
    players: Players,
    settings: Settings,
) -> Route:
    """For a table of `rows_count` rows. `sample_rows` are one or more of them, and serve only to estimate the time."""
    weighted = reference.background_weights is not None
    contrasts = [
        Contrast.of(sample_rows.iloc[[row]], reference.background, players)
        for row in range(min(len(sample_rows), _TRIED_ROWS))
    ]
    efforts = [choose(contrast, settings, subject.shortcut, weighted=weighted) for contrast in contrasts]
    hardest = replace(contrasts[0], differs=np.ones_like(contrasts[0].differs))
    effort = choose(hardest, settings, subject.shortcut, weighted=weighted)
    return Route(
        description=f"exact, {effort.offer.route}" if effort.offer else effort.method,
        exact=effort.method == "exact" and not reference.is_sampled,
        uses_whole_reference=not reference.is_sampled,
        seconds_a_row=float(np.mean([tried.offer.seconds if tried.offer else 0 for tried in efforts])),
        model_rows_a_row=int(np.mean([1 if tried.offer else tried.model_rows for tried in efforts])),
        packages=effort.offer.packages if effort.offer else (),
    )


def preparation_steps(
    subject: ModelWithShortcut, route: Route, reference: TableReference, players: Players, settings: Settings
) -> list[Callable[[], Any]]:
    """The work of `prepare` as calls that other processes may run. There may be none."""
    return []


def prepare(
    subject: ModelWithShortcut,
    route: Route,
    reference: TableReference,
    players: Players,
    settings: Settings,
    outcomes: Sequence[Any] | None = None,
) -> TableExplainer:
    """`outcomes` are those of `preparation_steps`, in order. Without them the steps run here, to the same result."""
    return _RowByRow(
        subject, replace(reference, whole=reference.whole.iloc[:, :0], whole_weights=None), players, settings
    )


@dataclass(frozen=True, eq=False)
class _RowByRow:
    subject: ModelWithShortcut
    reference: TableReference
    players: Players
    settings: Settings

    def explain(self, rows: pd.DataFrame, output: str) -> TableValues:
        subject, settings, model = self.subject, self.settings, self.subject.model
        background, weights = self.reference.background, self.reference.background_weights
        column = model.outputs.index(output)
        responses, predictions = np.empty((2, len(rows)))
        values, half_widths = np.empty((2, len(rows), len(self.players)))
        ties, baseline, clipped = {}, 0.0, False
        for row in range(len(rows)):
            contrast = Contrast.of(rows.iloc[[row]], background, self.players)
            known = np.concatenate([model.predict(contrast.rows.iloc[:1]), subject.predict_background(background)])
            game = subject.game(contrast, settings.scale, known)
            effort = choose(contrast, settings, subject.shortcut, weighted=weights is not None)
            solution = solve(model, game, effort, self.reference.size, settings, weights)
            baseline = float(mean(game.empty[:, column], None if weights is None else weights.shares))
            responses[row], predictions[row] = known[0, column], game.full[column]
            values[row] = solution.estimate.values[:, column] + 0.0
            half_widths[row] = solution.estimate.half_width[:, column]
            rounding = rounding_on_scale(model.precision, max(abs(predictions[row]), abs(baseline)), settings.scale)
            if pairs := solution.estimate.ties(column, rounding):
                ties[row] = pairs
            clipped |= solution.clipped
        return TableValues(responses, predictions, baseline, values, half_widths, ties, clipped)
