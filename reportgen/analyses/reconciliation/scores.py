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

    @cached_property
    def model_error(self) -> float:
        size = float(np.abs(self.values).max())
        return max(rounding_error(self.precision, size), _LEAST_RELATIVE_ERROR * size)

    @cached_property
    def allowed(self) -> Floats:
        return np.maximum(self.margins, self.tolerance) + self.model_error

    def match(self, predictions: Floats) -> Bools:
        """For each row; False where the prediction is not finite."""
        return np.abs(predictions - self.values) <= self.allowed

    def too_coarse_for(self, predictions: Floats, span: float) -> bool:
        """Whether a match rests on an allowance that hides the model, as the rounding of 0s and 1s does.

        `span` is the range of the model's predictions.
        """
        is_exact = np.abs(predictions - self.values).max() <= self.model_error
        hides = span < _LEAST_STEPS * 2 * self.margins.min() or span < 2 * self.tolerance
        return bool(hides and not is_exact and self.match(predictions).all())
