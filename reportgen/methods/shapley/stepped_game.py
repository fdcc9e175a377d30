"""The marginal value function, with whole orderings valued by a shortcut."""

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.scale import Scale, is_clipped, on_scale
from reportgen.methods.shapley.game import MarginalGame
from reportgen.methods.shapley.shortcut import PredictSteps
from reportgen.models.model import Model
from reportgen.results.bounds import rounding_error

_BATCH_CELLS = 2**18


class StepsDiffer(Exception):
    """The shortcut's predictions cannot stand for the model's."""


class SteppedGame:
    """A `ValueFunction` that `ValuesOrderings`. Both ends of each ordering are held to the model's own predictions."""

    def __init__(self, game: MarginalGame, predict_steps: PredictSteps, model: Model) -> None:
        self.in_play, self.empty, self.full = game.in_play, game.empty, game.full
        self.batch_rows = _BATCH_CELLS // len(game.full)
        self._game = game
        self._predict_steps = predict_steps
        self._model = model

    def worth(self, rows: Ints, coalitions: Bools) -> Floats:
        return self._game.worth(rows, coalitions)

    def worths_by_step(self, rows: Ints, ranks: Ints) -> tuple[Floats, Floats]:
        game = self._game
        predictions = self._predict_steps(np.zeros_like(rows), rows + 1, ranks)
        worths = checked_worths(predictions, game.responses[:1], game.responses[rows + 1], self._model, game.scale)
        game.clipped |= is_clipped(worths, game.scale)
        return worths[:, 0], worths[:, 1]


def checked_worths(predictions: Floats, of_instances: Floats, of_others: Floats, model: Model, scale: Scale) -> Floats:
    """What `PredictSteps` gave, on the scale, if each ordering ends at the model's own predictions for its two rows."""
    errors = np.maximum(np.abs(predictions[:, 0, 0] - of_others), np.abs(predictions[:, 0, -1] - of_instances))
    size = 1 if model.probabilities else np.abs(predictions).max()
    ends_agree = (errors <= 4 * rounding_error(model.precision, size)).all()
    # The model's own call names a row that has no prediction, or no log.
    has_log = scale != "log" or (predictions > 0).all()
    if not (ends_agree and has_log and np.isfinite(predictions).all()):
        raise StepsDiffer
    return on_scale(predictions, scale)
