"""A sparse linear prediction of one feature from the others. Trees alone are slow to find sums and slopes."""

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.methods.column import numbers
from reportgen.methods.forward_selection import forward_selection
from reportgen.methods.plausibility.encoding import Encoding, bounded, standardised
from reportgen.results.base import Record

_MOST_TERMS = 10
# A term must explain this many times what a column of noise does on average.
_NEEDED_GAIN = 15


class LinearPredictor(Record):
    columns: list[int]
    centres: list[float]
    slopes: list[float]
    fitted: list[float] = []  # the sample's predictions, from the lowest

    def predict(self, terms: Floats) -> Floats:
        """One prediction for each row of rows × terms, less the mean target."""
        # A matrix product would round equal rows differently, by their place in the batch.
        predicted: Floats = np.ascontiguousarray((terms[:, self.columns] - self.centres) * self.slopes).sum(axis=1)
        return predicted


def linear_terms(encoding: Encoding, rows: pd.DataFrame) -> Floats:
    """The encoded rows, with standardised numbers in place of ranks and 0 for a missing value."""
    matrix = encoding.transform(rows)
    for name, known in encoding.known.items():
        if len(known):
            matrix[:, encoding.rank_columns[name]] = standardised(numbers(rows[name]) - bounded(known).mean(), known)
    return matrix


def fit_linear_predictor(terms: Floats, target: Floats) -> LinearPredictor | None:
    """Least squares on a few columns of rows × terms, chosen by forward selection; None where no term helps."""
    centres = terms.mean(axis=0)
    centred, target = terms - centres, bounded(target) - bounded(target).mean()
    negligible = 1e-12 * float(target @ target)
    chosen = forward_selection(
        centred, target, _MOST_TERMS, least_gain=negligible, least_share=_NEEDED_GAIN / len(target)
    )
    if not chosen:
        return None
    # Leaving each row out of its own fit would leak its value, as the order of the rows within a level.
    slopes = np.linalg.lstsq(centred[:, chosen], target)[0]
    predictor = LinearPredictor(columns=chosen, centres=centres[chosen].tolist(), slopes=slopes.tolist())
    return predictor.revised(fitted=np.sort(predictor.predict(terms)).tolist())
