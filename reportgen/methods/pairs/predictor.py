"""Calls a model on mixed rows, on the scale on which its interactions are judged."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.conditional.mixing import Mixer
from reportgen.methods.scale import Scale, is_saturated, on_link, on_scale
from reportgen.methods.shapley.game import Players, batch_rows
from reportgen.models.model import Model
from reportgen.results.bounds import rounding_error
from reportgen.results.models import LinkScale


@dataclass(eq=False)
class Predictor:
    """It keeps track of how far rounding can have carried its answers."""

    model: Model
    output: str
    scale: LinkScale
    explained: Scale
    rows: pd.DataFrame
    players: Players
    saturated: bool = False  # whether any probability was too near 0 or 1 for the link to be undone
    _squared_rounding: float = 0.0
    _calls: int = 0

    @property
    def rounding(self) -> float:
        """The root mean square of the bounds on its answers' rounding errors."""
        return math.sqrt(self._squared_rounding / max(self._calls, 1))

    def own(self, positions: Ints) -> Floats:
        """The predictions of the rows themselves."""
        return self.mixed(positions, positions, np.zeros(len(self.players), dtype=bool))

    def mixed(self, present: Ints, absent: Ints, coalitions: Bools) -> Floats:
        """f(x_S, z) for n positions of x and of z. `coalitions` is n × players, or one coalition for all."""
        coalitions = np.broadcast_to(coalitions, (len(present), len(self.players)))
        mixer = Mixer(self.rows, self.players, self.model.predict, self.model.outputs.index(self.output))
        return self._on_link(mixer.mixed(present, absent, coalitions))

    def toggled(self, present: Ints, absent: Ints, coalitions: Bools, sets: Ints) -> Floats:
        """Sets × n: like `mixed`, with each set of players (sets × members) in turn changing sides."""
        count, players = len(present), len(self.players)
        step = max(batch_rows(players) // count, 1)
        parts = [np.empty((0, count))]
        for start in range(0, len(sets), step):
            batch = sets[start : start + step]
            changes = np.zeros((len(batch), 1, players), dtype=bool)
            changes[np.arange(len(batch))[:, None], 0, batch] = True
            changed = (np.broadcast_to(coalitions, (count, players)) ^ changes).reshape(-1, players)
            values = self.mixed(np.tile(present, len(batch)), np.tile(absent, len(batch)), changed)
            parts.append(values.reshape(len(batch), count))
        return np.concatenate(parts)

    def _on_link(self, predictions: Floats) -> Floats:
        model, scale = self.model, self.scale
        if scale == self.explained == "log":
            on_scale(predictions, "log", model_name=model.name)  # which refuses a prediction of 0 or less
        values = on_link(predictions, scale)
        relative = rounding_error(model.precision, 1)
        errors = np.abs(values - on_link(predictions * (1 - relative), scale)) + relative * np.abs(values)
        self._squared_rounding += float((errors**2).sum())
        self._calls += len(values)
        self.saturated |= bool(is_saturated(predictions, scale, model.precision).any())
        return values
