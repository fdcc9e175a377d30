"""The three forms of an estimator's input: a frame, a 2-D array and a sparse matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.arrays import Bools, Floats, Ints
from reportgen.data.table import take_cells

Matrix = Any
# Row numbers (n) and which columns to take from row 0 instead (columns × n) become n rows.
Mixer = Callable[[Ints, Bools], Matrix]


def float_columns(matrix: Matrix, columns: Ints, absent: float = 0.0) -> Floats:
    """A copy of some columns, as columns × rows. `absent` stands for what a sparse matrix leaves out."""
    if isinstance(matrix, pd.DataFrame):
        matrix = matrix if len(columns) == matrix.shape[1] else matrix.iloc[:, columns]
        return np.array(matrix.to_numpy(dtype=np.float64, na_value=np.nan).T, order="C")
    if not sparse.issparse(matrix):
        return np.ascontiguousarray(np.asarray(matrix).T[columns], dtype=np.float64)
    cells = matrix.tocsc()[:, columns].tocoo()
    values = np.full(cells.shape[::-1], absent)
    values[cells.col, cells.row] = cells.data
    return values


def take(matrix: Matrix, rows: Ints) -> Matrix:
    return matrix.iloc[rows].reset_index(drop=True) if isinstance(matrix, pd.DataFrame) else matrix[rows]


def with_cells(matrix: Matrix, columns: Ints, values: Floats) -> Matrix:
    """A copy with one cell of each row replaced. Whole numbers widen to float64; categories stay."""
    if isinstance(matrix, pd.DataFrame):
        edited = matrix.copy()
        for column in np.unique(columns).tolist():
            if pd.api.types.is_numeric_dtype((old := matrix.iloc[:, column]).dtype):
                cells = old.to_numpy(dtype=np.float64, na_value=np.nan)
                edited.isetitem(column, np.where(columns == column, values, cells))
        return edited
    edited = matrix.astype(np.float64).tolil() if sparse.issparse(matrix) else matrix.astype(np.float64)
    edited[np.arange(len(columns)), columns] = values
    return edited.tocsr() if sparse.issparse(matrix) else edited


def mixer(matrix: Matrix, owners: Ints) -> Mixer:
    """Mixes row 0 into other rows, on the columns whose owner is flagged. Forms and dtypes are kept."""
    if sparse.issparse(matrix):
        return lambda rows, flags: _mix_sparse(matrix, owners, rows, flags)
    if not isinstance(matrix, pd.DataFrame):
        return lambda rows, flags: np.where(np.ascontiguousarray(flags[owners].T), matrix[0], matrix[rows])
    if len(dtypes := set(matrix.dtypes)) == 1 and isinstance(dtype := dtypes.pop(), np.dtype):
        mix = mixer(np.ascontiguousarray(matrix.to_numpy()), owners)
        return lambda rows, flags: pd.DataFrame(mix(rows, flags), columns=matrix.columns, dtype=dtype, copy=False)
    columns = [column for _, column in matrix.items()]

    def mix_columns(rows: Ints, flags: Bools) -> pd.DataFrame:
        mixed = [take_cells(column, rows * ~flags[owner]) for column, owner in zip(columns, owners, strict=True)]
        return pd.DataFrame(dict(enumerate(mixed)), copy=False).set_axis(matrix.columns, axis=1)

    return mix_columns


def _mix_sparse(matrix: Matrix, owners: Ints, rows: Ints, flags: Bools) -> Matrix:
    """Stored zeros stay stored and no others appear, since XGBoost reads an absent cell as missing."""
    kept = []
    for source, wanted in ((np.zeros_like(rows), True), (rows, False)):
        cells = matrix[source].tocoo()
        keep = flags[owners[cells.col], cells.row] == wanted
        kept.append((cells.data[keep], cells.row[keep], cells.col[keep]))
    data, row, column = map(np.concatenate, zip(*kept, strict=True))
    return type(matrix)((data, (row, column)), shape=(len(rows), matrix.shape[1]))
