"""An estimator's input, which is a frame, a 2-D array or a sparse matrix, as the numbers that it computes with."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.arrays import Floats, Ints

Matrix = Any


def float_columns(matrix: Matrix, columns: Ints, absent: float = 0.0) -> Floats:
    """A copy of some columns, as columns × rows. `absent` stands for what a sparse matrix leaves out."""
    if isinstance(matrix, pd.DataFrame):
        selected = matrix if len(columns) == matrix.shape[1] else matrix.iloc[:, columns]
        return np.array(selected.to_numpy(dtype=np.float64, na_value=np.nan).T, order="C")
    if not sparse.issparse(matrix):
        return np.ascontiguousarray(np.asarray(matrix).T[columns], dtype=np.float64)
    cells = matrix.tocsc()[:, columns].tocoo()
    values = np.full(cells.shape[::-1], absent)
    values[cells.col, cells.row] = cells.data
    return values


def float32_columns(matrix: Matrix, columns: Ints, absent: float = 0.0) -> Floats:
    """As `float_columns`, with each value rounded to the nearest float32."""
    with np.errstate(over="ignore"):
        return float_columns(matrix, columns, absent).astype(np.float32).astype(np.float64)


def with_category_codes(matrix: Matrix, training_levels: Sequence[Any] | None) -> Matrix:
    """Each categorical column as its codes among the training levels, or its own; NaN for any other level.

    `training_levels` has one list for each categorical column, in the columns' order.
    """
    if not isinstance(matrix, pd.DataFrame):
        return matrix
    positions = [position for position, dtype in enumerate(matrix.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    coded = matrix.copy(deep=False)
    for number, position in enumerate(positions):
        column = matrix.iloc[:, position].array
        levels = pd.Index(training_levels[number]) if training_levels else column.categories
        codes = np.append(levels.get_indexer(column.categories), -1)[column.codes]
        coded.isetitem(position, np.where(codes < 0, np.nan, codes))
    return coded
