"""What a report may tell of rows that are not its instances: nothing that rests on fewer than `LEAST_ROWS` of them."""

import numpy as np

from reportgen.core.arrays import Floats, Ints

LEAST_ROWS = 5
RARE_LEVELS = "(rare levels)"  # stands for those with fewer rows, whose text may be one person's


def similar_rows(points: Floats, most: int) -> list[Ints]:
    """Splits points (n, k) into up to `most` groups of about equal size, each of at least `LEAST_ROWS` close points.

    A group's mean can be shown in place of its rows (microaggregation). Each split is along the coordinate that varies
    most, as in a k-d tree. Too few points give no group.
    """
    # Rounded, so that the last digits of a model's sums cannot change the groups.
    rounded = (points / (np.abs(points).max(initial=0) or 1)).round(9)

    def split(rows: Ints, count: int) -> list[Ints]:
        if count <= 1:
            return [rows] * count
        widest = rounded[rows].std(axis=0).round(6).argmax()
        rows = rows[np.argsort(rounded[rows, widest], kind="stable")]
        half = count // 2
        cut = len(rows) * half // count
        return split(rows[:cut], half) + split(rows[cut:], count - half)

    return split(np.arange(len(points)), min(most, len(points) // LEAST_ROWS))
