"""What really happened in bands of rows, to set beside what was predicted."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from reportgen.core.arrays import Floats, Ints
from reportgen.stats.influence import Rate, SkewedMean, Statistic, event_size, weighted_mean, weighted_share
from reportgen.stats.means import effective_size

BANDS = 10
_MOST_SKEWNESS = 10.0  # so that one wild row does not open the intervals of every band


@dataclass(frozen=True, eq=False)
class Actuals:
    """The target on the prediction's scale: an indicator of a class, a total over its exposure, or a plain value."""

    values: Floats
    weights: Floats  # all above 0
    kind: Literal["indicator", "rate", "value"]

    def mean(self, rows: Ints, predictions: Floats | None = None) -> Statistic:
        """Over these rows. With `predictions` for all rows, only a number's scatter about them counts as chance."""
        values, weights = self.values[rows], self.weights[rows]
        if self.kind == "indicator":
            return weighted_share(values, weights)
        value = float((values * weights).sum() / weights.sum())
        scatter = self.values if predictions is None else self.values - predictions
        influence = weighted_mean(scatter[rows], weights).influence
        event = 1.0 if self.kind == "rate" and not self.values.any() else event_size(self.values * self.weights)
        if self.values.min() >= 0 and event:
            return Rate(value, influence, event / float(weights.sum()))
        # From all the rows, since a few cannot show the tail that they missed.
        return SkewedMean(value, influence, _skewness(scatter) / np.sqrt(effective_size(weights)))


def _skewness(values: Floats) -> float:
    deviation = values.std()
    if not deviation:
        return 0.0
    standardised = (values - values.mean()) / deviation
    return float(np.clip((standardised**2 * standardised).mean(), -_MOST_SKEWNESS, _MOST_SKEWNESS))
