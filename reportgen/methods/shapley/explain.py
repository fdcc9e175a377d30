"""One explanation from start to end: choose the engine, run it, and put intervals on its values."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import json_value
from reportgen.methods.shapley import effort, estimate, exact, monte_carlo, permutation
from reportgen.methods.shapley.effort import Effort, Settings
from reportgen.methods.shapley.estimate import Estimate
from reportgen.methods.shapley.game import Contrast, Game, Players, PredictHybrids, in_batches
from reportgen.methods.shapley.shortcut import Shortcut
from reportgen.models.model import Model
from reportgen.results.bounds import rounding_error
from reportgen.results.numbers import counted
from reportgen.results.records import Attribution, Computation, Contribution
from reportgen.seeds import stream


@dataclass(frozen=True, eq=False)
class Subject:
    """A model with the faster route to its values, if it has one."""

    model: Model
    shortcut: Shortcut | None = field(default=None, compare=False)
    has_shortcut: bool = field(init=False)  # the model determines the rest, so this is all that a task's name needs
    _last: list[tuple[pd.DataFrame, Floats]] = field(default_factory=list, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "has_shortcut", self.shortcut is not None)

    def of_background(self, rows: pd.DataFrame) -> Floats:
        """The model's predictions, kept for the next instance: beside a shortcut they are much of the time."""
        kept = next((found for seen, found in self._last if seen is rows), None)
        if kept is None:
            self._last[:] = [(rows, kept := in_batches(self.model.predict, rows))]
        return kept


@dataclass(frozen=True)
class Solution:
    estimate: Estimate
    effort: Effort
    route: str
    clipped: bool


class Explained(Computation):
    outputs: dict[str, Attribution]


def explain(
    subject: Subject,
    instance: pd.DataFrame,
    background: pd.DataFrame,
    reference_rows: int,
    players: Players,
    settings: Settings,
) -> Explained:
    contrast = Contrast.of(instance, background, players)
    chosen, known = effort.choose(contrast, settings, subject.shortcut), None
    if chosen.offer:
        known = np.concatenate([subject.model.predict(contrast.rows.iloc[:1]), subject.of_background(background)])
    game = Game(contrast, subject.model.predict, settings.scale, hybrids_of(subject, contrast), known)
    solution = solve(subject, contrast, game, chosen, reference_rows, settings)
    chosen = solution.effort
    return Explained(
        method=chosen.method,
        route=solution.route,
        effort={
            "exact": "every coalition",
            "permutation": f"{counted(chosen.repeats, 'ordering pair')} a row{', balanced' * chosen.balanced}",
            "monte-carlo": f"{counted(chosen.repeats, 'draw')} a feature",
        }[chosen.method],
        exact=chosen.method == "exact" and len(background) == reference_rows,
        model_rows=game.model_rows,
        clipped=solution.clipped,
        outputs={
            output: _attribution(solution.estimate, game, column, list(players), reference_rows, subject.model)
            for column, output in enumerate(subject.model.outputs)
        },
    )


def hybrids_of(subject: Subject, contrast: Contrast) -> PredictHybrids | None:
    return subject.shortcut.hybrids(contrast) if subject.shortcut else None


def solve(
    subject: Subject, contrast: Contrast, game: Game, chosen: Effort, reference_rows: int, settings: Settings
) -> Solution:
    route = "model calls, columns transformed once" if game.faster else "model calls"
    if chosen.offer:
        solved = chosen.offer.solve()
        if _adds_up(solved.values, game, subject.model.precision):
            found = estimate.from_rows(solved.values, reference_rows)
            return Solution(found, chosen, chosen.offer.route, solved.clipped or game.clipped)
        chosen = effort.choose(contrast, settings, None)
        route = "model calls, as the shortcut differed from the model"
        game.faster = None

    # Neither the model nor any name is in the seed, so that models are compared on the same draws.
    random = stream(settings.seed, "shapley", [json_value(cell) for cell in contrast.rows.iloc[0]])
    if chosen.method == "exact":
        found = estimate.from_rows(exact.solve(game), reference_rows)
    elif chosen.method == "permutation":
        found = estimate.from_walks(permutation.solve(game, chosen.repeats, random, chosen.balanced), reference_rows)
    else:
        draws = monte_carlo.solve(game, chosen.repeats, random)
        found = estimate.from_draws(draws, len(game.background), reference_rows)
    return Solution(found, chosen, route, game.clipped)


def _adds_up(row_values: Floats, game: Game, precision: float) -> bool:
    """Whether every background row's values add up to the gap between the model's own two predictions."""
    size = max(np.abs(game.background).max(), np.abs(game.prediction).max())
    allowed = np.full(game.background.shape, rounding_error(precision, size))
    gaps = row_values.sum(axis=1) - (game.prediction - game.background)
    if game.scale == "log-odds":
        # A probability near 1 keeps few digits of its log-odds, and at last none.
        allowed += 4 * precision * (np.exp(np.abs(game.background)) + np.exp(np.abs(game.prediction)))
    return bool((np.abs(gaps) <= allowed).all())


def _attribution(
    found: Estimate, game: Game, column: int, players: list[str], reference_rows: int, model: Model
) -> Attribution:
    prediction, baseline = game.prediction[column], game.background[:, column].mean()
    rounding = rounding_error(model.precision, max(abs(prediction), abs(baseline)))
    values, errors, reaches = found.values[:, column], found.error[:, column], found.half_width[:, column]
    orderings = np.sqrt(found.ordering_variance[:, column])
    return Attribution(
        prediction=prediction,
        response=game.response[column],
        baseline=baseline,
        baseline_error=float(estimate.sampling_error(game.background, reference_rows)[column]),
        residual=prediction - baseline - values.sum(),
        contributions=[
            Contribution(
                feature=player,
                value=value + 0.0,
                low=value - reach,
                high=value + reach,
                error=error,
                ordering_error=ordering,
            )
            for player, value, reach, error, ordering in zip(players, values, reaches, errors, orderings, strict=True)
        ],
        ties=[(players[first], players[second]) for first, second in found.ties(column, rounding)],
        fragile=[players[player] for player in np.flatnonzero(found.fragile[:, column] & (errors > rounding))],
    )
