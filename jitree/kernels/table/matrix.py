"""An encoded table as the kernels read it. It is float32 or float64, and dense with any strides, CSR or CSC."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.spans import F32, F64, I32
from jitree.kernels.runtime.structs import Struct


class Matrix(Struct):
    n_rows: int
    n_columns: int
    is_double: bool  # whether `doubles` holds the values, rather than `singles`
    singles: F32
    doubles: F64
    # A dense table's value is at row * row_step + column * column_step.
    row_step: int
    column_step: int
    # A sparse table is stored as *lines*, which are its columns (CSC) or its rows (CSR).
    is_sparse: bool
    by_column: bool
    line_start: I32  # SciPy's `indptr`
    line_index: I32  # SciPy's `indices`


def as_matrix(table: Any) -> Matrix:
    """Describe a 2-D array, or a canonical CSR or CSC matrix, to the kernels.

    The values are not copied, unless a stride is negative or is not a whole number of values.
    """
    matrix = Matrix(n_rows=table.shape[0], n_columns=table.shape[1], is_double=table.dtype == np.float64)
    if isinstance(table, np.ndarray):
        if any(stride < 0 or stride % table.itemsize for stride in table.strides):
            table = table.copy()
        matrix.row_step = table.strides[0] // table.itemsize
        matrix.column_step = table.strides[1] // table.itemsize
        if table.flags.forc:  # It is contiguous, in Fortran or C order.
            values = table.ravel("K")
        else:  # View all the memory from its first value to its last.
            last = (matrix.n_rows - 1) * matrix.row_step + (matrix.n_columns - 1) * matrix.column_step
            values = as_strided(table, (last + 1,), (table.itemsize,))
    else:
        matrix.is_sparse = True
        matrix.by_column = table.format == "csc"
        matrix.line_start = np.ascontiguousarray(table.indptr, np.int32)
        matrix.line_index = np.ascontiguousarray(table.indices, np.int32)
        values = np.ascontiguousarray(table.data)
    if matrix.is_double:
        matrix.doubles = values
    else:
        matrix.singles = values
    return matrix


@inline
def stored(matrix: Matrix, position: int) -> float:
    """Return the value at this position of the flat array, as a float64."""
    return matrix.doubles[position] if matrix.is_double else np.float64(matrix.singles[position])


@inline
def first_at_least(ascending: np.ndarray, low: int, high: int, value: float) -> int:
    """Binary search: return the first position in [low, high) that holds `value` or more, or `high` if none does."""
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _sparse_cell(matrix: Matrix, line: int, index: int) -> float:
    end = matrix.line_start[line + 1]
    position = first_at_least(matrix.line_index, matrix.line_start[line], end, index)
    is_stored = position < end and matrix.line_index[position] == index
    return stored(matrix, position) if is_stored else 0.0


@inline
def cell(matrix: Matrix, row: int, column: int) -> float:
    """Return one value of any kind of table. In a sparse one, this takes a binary search."""
    if not matrix.is_sparse:
        return stored(matrix, row * matrix.row_step + column * matrix.column_step)
    return _sparse_cell(matrix, column, row) if matrix.by_column else _sparse_cell(matrix, row, column)
