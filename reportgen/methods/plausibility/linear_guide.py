"""A sparse linear prediction of one feature from the others. Trees alone are slow to find sums and slopes."""

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.methods.column import numbers
from reportgen.methods.plausibility.encoding import Encoding, bounded, standardised
from reportgen.results.base import Record

_MOST_TERMS = 10
# A term must explain this many times what a column of noise does on average.
_NEEDED_GAIN = 15


class Guide(Record):
    columns: list[int]
    centres: list[float]
    slopes: list[float]
    fitted: list[float] = []  # the sample's predictions, from the lowest

    def predict(self, terms: Floats) -> Floats:
        # A matrix product would round equal rows differently, by their place in the batch.
        predicted: Floats = np.ascontiguousarray((terms[:, self.columns] - self.centres) * self.slopes).sum(axis=1)
        return predicted


def terms_of(encoding: Encoding, rows: pd.DataFrame) -> Floats:
    """The encoded rows, with standardised numbers in place of ranks and 0 for a gap."""
    matrix = encoding.of(rows)
    for name, known in encoding.known.items():
        if len(known):
            matrix[:, encoding.ranked[name]] = standardised(numbers(rows[name]) - bounded(known).mean(), known)
    return matrix


def fit_guide(terms: Floats, target: Floats) -> Guide | None:
    """None where no term helps."""
    centres = terms.mean(axis=0)
    centred, target = terms - centres, bounded(target) - bounded(target).mean()
    chosen = _select(centred, target)
    if not chosen:
        return None
    # Leaving each row out of its own fit would leak its value, as the order of the rows within a level.
    slopes = np.linalg.lstsq(centred[:, chosen], target)[0]
    guide = Guide(columns=chosen, centres=centres[chosen].tolist(), slopes=slopes.tolist())
    return guide.model_copy(update={"fitted": np.sort(guide.predict(terms)).tolist()})


def _select(columns: Floats, left: Floats) -> list[int]:
    """Forward selection among centred columns."""
    chosen: list[int] = []
    basis = np.empty((len(left), 0))
    lengths, negligible = (columns**2).sum(axis=0), 1e-12 * (left @ left)
    while len(chosen) < min(_MOST_TERMS, columns.shape[1]):
        gains = (left @ columns) ** 2 / np.where(lengths > 1e-6, lengths, np.inf)
        best = int(gains.argmax())
        if gains[best] <= max(_NEEDED_GAIN * (left @ left) / len(left), negligible):
            break
        chosen.append(best)
        direction = (columns[:, best] - basis @ (columns[:, best] @ basis)) / np.sqrt(lengths[best])
        basis = np.column_stack([basis, direction])
        left, lengths = left - direction * (direction @ left), lengths - (direction @ columns) ** 2
    return chosen
