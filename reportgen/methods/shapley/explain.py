"""One explanation from start to end: choose the engine, run it, and put intervals on its values."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import json_value
from reportgen.methods.scale import Scale
from reportgen.methods.shapley.effort import Effort, Settings, choose, choose_fallback
from reportgen.methods.shapley.engines import run_engine
from reportgen.methods.shapley.estimate import Estimate, from_rows
from reportgen.methods.shapley.game import Contrast, MarginalGame, Players, in_batches
from reportgen.methods.shapley.rounding import rounding_on_scale, saturation_error
from reportgen.methods.shapley.shortcut import Shortcut
from reportgen.methods.shapley.stepped_game import SteppedGame, StepsDiffer
from reportgen.models.model import Model
from reportgen.results.base import Record
from reportgen.results.explanations import Attribution, Computation, Contribution
from reportgen.results.numbers import counted
from reportgen.seeds import stream
from reportgen.stats.means import mean, standard_error
from reportgen.stats.sampling import BackgroundWeights


@dataclass(frozen=True, eq=False)
class ModelWithShortcut:
    """A model with the faster route to its values, if it has one."""

    model: Model
    shortcut: Shortcut | None = field(default=None, compare=False)
    has_shortcut: bool = field(init=False)  # the model determines the rest, so this is all that a task's name needs
    _latest: list[tuple[pd.DataFrame, Floats]] = field(default_factory=list, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "has_shortcut", self.shortcut is not None)

    def predict_background(self, rows: pd.DataFrame) -> Floats:
        """The model's predictions, kept for the next instance: beside a shortcut they are much of the time."""
        for latest_rows, predictions in self._latest:
            if latest_rows is rows:
                return predictions
        predictions = in_batches(self.model.predict, rows)
        self._latest[:] = [(rows, predictions)]
        return predictions

    def game(self, contrast: Contrast, scale: Scale, responses: Floats | None = None) -> MarginalGame:
        hybrids = self.shortcut.hybrids(contrast) if self.shortcut else None
        model = self.model
        return MarginalGame(contrast, model.predict, scale, hybrids, responses=responses, model_name=model.name)


@dataclass(frozen=True)
class Solution:
    estimate: Estimate
    effort: Effort
    route: str
    clipped: bool


class MeanResponse(Record):
    """The reference's weighted arithmetic mean on the prediction scale, whatever scale is explained."""

    value: float
    error: float
    """Its standard error; 0 where the background is the whole reference."""


class Explained(Computation):
    outputs: dict[str, Attribution]
    mean_responses: dict[str, MeanResponse]


def explain(
    subject: ModelWithShortcut,
    instance: pd.DataFrame,
    background: pd.DataFrame,
    reference_rows: int,
    players: Players,
    settings: Settings,
    *,
    weights: BackgroundWeights | None = None,
) -> Explained:
    """Explains every output. With weights, `reference_rows` counts only the rows whose weight is above 0."""
    model = subject.model
    contrast = Contrast.of(instance, background, players)
    effort = choose(
        contrast, settings, subject.shortcut, weighted=weights is not None, sampled=len(background) < reference_rows
    )
    responses = None
    if effort.by_shortcut:
        responses = np.concatenate([model.predict(contrast.rows.iloc[:1]), subject.predict_background(background)])
    game = subject.game(contrast, settings.scale, responses)
    solution = solve(model, game, effort, reference_rows, settings, weights)

    baselines = _reference_means(game.empty, reference_rows, weights)
    mean_responses = _reference_means(game.responses[1:], reference_rows, weights)
    return Explained(
        method=solution.effort.method,
        route=solution.route,
        effort=_describe(solution.effort, weighted=weights is not None),
        exact=solution.effort.method == "exact" and len(background) == reference_rows,
        model_rows=game.model_rows,
        clipped=solution.clipped,
        outputs={
            name: attribution(
                solution.estimate,
                output,
                list(players),
                response=game.responses[0, output],
                prediction=game.full[output],
                baseline=baselines[output][0],
                baseline_error=baselines[output][1],
                precision=model.precision,
                scale=settings.scale,
            )
            for output, name in enumerate(model.outputs)
        },
        mean_responses={
            name: MeanResponse(value=value, error=error)
            for name, (value, error) in zip(model.outputs, mean_responses, strict=True)
        },
    )


def solve(
    model: Model,
    game: MarginalGame,
    effort: Effort,
    reference_rows: int,
    settings: Settings,
    weights: BackgroundWeights | None = None,
    *,
    needs_intervals: bool = True,
) -> Solution:
    """Takes the shortcut's offer if its values add up to the model's own predictions, and else calls the model."""
    route = "model calls, columns transformed once" if game.predict_hybrids else "model calls"
    # Neither the model nor any name is in the seed, so that models are compared on the same draws.
    seeded = partial(stream, settings.seed, "shapley", [json_value(cell) for cell in game.contrast.rows.iloc[0]])
    if effort.offer:
        offered = effort.offer.solve()
        if adds_up(offered.values, game, model.precision):
            estimate = from_rows(offered.values, reference_rows, weights)
            return Solution(estimate, effort, effort.offer.route, offered.clipped or game.clipped)
    elif effort.steps:
        stepped = SteppedGame(game, effort.steps.prepare(), model)
        with suppress(StepsDiffer):
            estimate = run_engine(stepped, effort, seeded(), reference_rows=reference_rows, weights=weights)
            return Solution(estimate, effort, effort.steps.route, game.clipped)
    if effort.by_shortcut:
        effort = choose_fallback(game.in_play, settings, weighted=weights is not None and needs_intervals)
        route = "model calls, as the shortcut differed from the model"
        game.predict_hybrids = None

    estimate = run_engine(game, effort, seeded(), reference_rows=reference_rows, weights=weights)
    return Solution(estimate, effort, route, game.clipped)


def _describe(effort: Effort, weighted: bool) -> str:
    if effort.method == "exact":
        return "every coalition"
    if effort.method == "monte-carlo":
        return f"{counted(effort.repeats, 'draw')} a feature"
    pairs = "ordering pairs by each row's weight" if weighted else f"{counted(effort.repeats, 'ordering pair')} a row"
    return f"{pairs}, balanced" if effort.balanced else pairs


def adds_up(row_values: Floats, game: MarginalGame, precision: float) -> bool:
    """Whether every background row's values add up to the difference of the model's own two predictions."""
    size = max(np.abs(game.empty).max(), np.abs(game.full).max())
    saturation = saturation_error(precision, game.empty, game.scale) + saturation_error(
        precision, game.full, game.scale
    )
    tolerance = rounding_on_scale(precision, size, game.scale) + saturation
    residuals = row_values.sum(axis=1) - (game.full - game.empty)
    return bool((np.abs(residuals) <= tolerance).all())


def _reference_means(
    values: Floats, reference_rows: int, weights: BackgroundWeights | None
) -> list[tuple[float, float]]:
    """For each column of `values` (background × outputs), the reference's estimated mean and its standard error."""
    if weights is None:
        shares, errors = None, standard_error(values, population=reference_rows)
    else:
        shares, errors = weights.shares, weights.standard_error(values)
    return [(float(mean(column, shares)), float(error)) for column, error in zip(values.T, errors, strict=True)]


def attribution(
    estimate: Estimate,
    output: int,
    players: list[str],
    *,
    response: float,
    prediction: float,
    baseline: float,
    baseline_error: float,
    precision: float,
    scale: Scale,
) -> Attribution:
    rounding = rounding_on_scale(precision, max(abs(prediction), abs(baseline)), scale)
    values, errors = estimate.values[:, output], estimate.error[:, output]
    half_widths = estimate.half_width[:, output]
    ordering_errors = np.sqrt(estimate.ordering_variance[:, output])
    contributions = [
        Contribution(
            feature=name,
            value=values[player] + 0.0,  # never −0.0
            low=values[player] - half_widths[player],
            high=values[player] + half_widths[player],
            error=errors[player],
            ordering_error=ordering_errors[player],
        )
        for player, name in enumerate(players)
    ]
    return Attribution(
        prediction=prediction,
        response=response,
        baseline=baseline,
        baseline_error=baseline_error,
        residual=prediction - baseline - values.sum(),
        contributions=contributions,
        ties=[(players[first], players[second]) for first, second in estimate.ties(output, rounding)],
        fragile=[players[player] for player in np.flatnonzero(estimate.fragile[:, output] & (errors > rounding))],
    )
