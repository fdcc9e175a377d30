"""A column of recorded scores, and how near a prediction must come to each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reportgen.arrays import Bools, Floats, Ints
from reportgen.methods.rounding import rounding_margins
from reportgen.results.bounds import rounding_error

_LEAST_RELATIVE_ERROR = 1e-9  # another machine sums in another order, and terms may cancel
_LEAST_STEPS = 3  # of the column's rounding, that the predictions must span


@dataclass(frozen=True, eq=False)
class RecordedScores:
    column: str
    positions: Ints  # of the rows that have a score
    values: Floats
    precision: float  # of the model's arithmetic
    tolerance: float  # from the spec

    @cached_property
    def margins(self) -> Floats:
        return rounding_margins(self.values)

    def allowed(self, predictions: Floats) -> Floats:
        return np.maximum(self.margins, self.tolerance) + self._model_error(predictions)

    def match(self, predictions: Floats) -> Bools:
        """For each row; False where the prediction is not finite."""
        return np.abs(predictions - self.values) <= self.allowed(predictions)

    def too_coarse_for(self, predictions: Floats) -> bool:
        """Whether a match would rest on rounding that hides the model, as a column of 0s and 1s does."""
        needs_rounding = np.abs(predictions - self.values).max() > self._model_error(predictions) + self.tolerance
        coarse = np.ptp(predictions) < _LEAST_STEPS * 2 * self.margins.min()
        return bool(len(predictions) > 1 and needs_rounding and coarse and self.match(predictions).all())

    def _model_error(self, predictions: Floats) -> float:
        size = float(np.abs(predictions[np.isfinite(predictions)]).max(initial=0))
        return max(rounding_error(self.precision, size), _LEAST_RELATIVE_ERROR * size)
