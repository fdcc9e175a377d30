"""Edits and mixes the rows of an estimator's input, keeping its form: a frame, a 2-D array or a sparse matrix."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.arrays import Bools, Floats, Ints
from reportgen.data.table import take_cells
from reportgen.models.structure.matrix import Matrix

# Row numbers (n) and the players whose columns come from row 0 instead (players × n) become n rows.
Mixer = Callable[[Ints, Bools], Matrix]


def take_rows(matrix: Matrix, rows: Ints) -> Matrix:
    return matrix.iloc[rows].reset_index(drop=True) if isinstance(matrix, pd.DataFrame) else matrix[rows]


def with_cells(matrix: Matrix, columns: Ints, values: Floats) -> Matrix:
    """A copy with one cell of each row replaced. Whole numbers widen to float64; categories stay."""
    if isinstance(matrix, pd.DataFrame):
        edited = matrix.copy()
        for position in np.unique(columns).tolist():
            column = matrix.iloc[:, position]
            if pd.api.types.is_numeric_dtype(column.dtype):
                cells = column.to_numpy(dtype=np.float64, na_value=np.nan)
                edited.isetitem(position, np.where(columns == position, values, cells))
        return edited
    edited = matrix.astype(np.float64).tolil() if sparse.issparse(matrix) else matrix.astype(np.float64)
    edited[np.arange(len(columns)), columns] = values
    return edited.tocsr() if sparse.issparse(matrix) else edited


def make_mixer(matrix: Matrix, owners: Ints) -> Mixer:
    """`owners` holds each column's player. Dtypes are kept."""
    if sparse.issparse(matrix):
        return partial(_mix_sparse, matrix, owners)
    if not isinstance(matrix, pd.DataFrame):
        return partial(_mix_array, matrix, owners)
    dtype, *other_dtypes = set(matrix.dtypes)
    if isinstance(dtype, np.dtype) and not other_dtypes:
        return partial(_mix_uniform_frame, np.ascontiguousarray(matrix.to_numpy()), matrix.columns, owners)
    return partial(_mix_frame, [column for _, column in matrix.items()], matrix.columns, owners)


def _mix_array(array: Matrix, owners: Ints, rows: Ints, from_first: Bools) -> Matrix:
    return np.where(np.ascontiguousarray(from_first[owners].T), array[0], array[rows])


def _mix_uniform_frame(array: Matrix, names: pd.Index, owners: Ints, rows: Ints, from_first: Bools) -> pd.DataFrame:
    return pd.DataFrame(_mix_array(array, owners, rows, from_first), columns=names, dtype=array.dtype, copy=False)


def _mix_frame(columns: list[pd.Series], names: pd.Index, owners: Ints, rows: Ints, from_first: Bools) -> pd.DataFrame:
    # Multiplying by False gives row 0, and is quicker than `where`.
    mixed = [take_cells(column, rows * ~from_first[owner]) for column, owner in zip(columns, owners, strict=True)]
    return pd.DataFrame(dict(enumerate(mixed)), copy=False).set_axis(names, axis=1)


def _mix_sparse(matrix: Matrix, owners: Ints, rows: Ints, from_first: Bools) -> Matrix:
    """Stored zeros stay stored and no others appear, since a model may read an absent cell as missing."""
    parts = []
    for source_rows, is_source in ((np.zeros_like(rows), from_first), (rows, ~from_first)):
        cells = matrix[source_rows].tocoo()
        keep = is_source[owners[cells.col], cells.row]
        parts.append((cells.data[keep], cells.row[keep], cells.col[keep]))
    data, row, column = map(np.concatenate, zip(*parts, strict=True))
    return type(matrix)((data, (row, column)), shape=(len(rows), matrix.shape[1]))
