"""Greedy choice of the columns of a linear model."""

import numpy as np

from reportgen.arrays import Floats

_COLLINEAR = 1e-9  # a column with a smaller mean square, once the chosen ones are taken out, adds nothing


def forward_selection(
    columns: Floats, target: Floats, most: int, *, least_gain: float = 0.0, least_share: float = 0.0
) -> list[int]:
    """The positions of up to `most` columns, each the one that then lowers the squared error most.

    `columns` is rows × candidates, of a size near 1, and `target` has an entry for each row. There is no intercept,
    so centre both first. With r the residual and z a column less its projection on the chosen ones, adding that
    column lowers the sum of squares by (r·z)² / (z·z) (Hastie, Tibshirani and Friedman 2009, section 3.3.2).
    Selection stops at a gain of no more than `least_gain`, or than `least_share` of r·r.
    """
    chosen: list[int] = []
    basis = np.empty((len(target), 0))  # orthonormal, and spans the chosen columns
    residual = target
    squared_lengths = (columns**2).sum(axis=0)
    while len(chosen) < min(most, columns.shape[1]):
        usable = squared_lengths > _COLLINEAR * len(target)
        gains = (residual @ columns) ** 2 / np.where(usable, squared_lengths, np.inf)
        best = int(gains.argmax())
        if gains[best] <= max(least_gain, least_share * (residual @ residual)):
            break
        chosen.append(best)
        direction = (columns[:, best] - basis @ (columns[:, best] @ basis)) / np.sqrt(squared_lengths[best])
        basis = np.column_stack([basis, direction])
        residual = residual - direction * (direction @ residual)
        squared_lengths = squared_lengths - (direction @ columns) ** 2
    return chosen
