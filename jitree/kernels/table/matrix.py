"""An encoded table as kernels read it: float32 or float64, dense with any strides or compressed sparse."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.spans import F32, F64, I32
from jitree.kernels.runtime.structs import Struct


class Matrix(Struct):
    n_rows: int
    n_columns: int
    is_double: bool  # which of the next two holds the values
    singles: F32
    doubles: F64
    row_step: int
    column_step: int
    is_sparse: bool
    by_column: bool  # a sparse matrix's lines are its columns (CSC) or its rows (CSR)
    line_start: I32
    line_index: I32


def as_matrix(table: Any) -> Matrix:
    """Describe a 2-D array or a canonical CSR or CSC matrix, without copying its values."""
    matrix = Matrix(n_rows=table.shape[0], n_columns=table.shape[1], is_double=table.dtype == np.float64)
    if isinstance(table, np.ndarray):
        if any(step < 0 or step % table.itemsize for step in table.strides):
            table = table.copy()
        matrix.row_step, matrix.column_step = (step // table.itemsize for step in table.strides)
        last = (matrix.n_rows - 1) * matrix.row_step + (matrix.n_columns - 1) * matrix.column_step
        values = table.ravel("K") if table.flags.forc else as_strided(table, (last + 1,), (table.itemsize,))
    else:
        matrix.is_sparse = True
        matrix.by_column = table.format == "csc"
        matrix.line_start = np.ascontiguousarray(table.indptr, np.int32)
        matrix.line_index = np.ascontiguousarray(table.indices, np.int32)
        values = np.ascontiguousarray(table.data)
    setattr(matrix, "doubles" if matrix.is_double else "singles", values)
    return matrix


@inline
def stored(matrix: Matrix, position: int) -> float:
    return matrix.doubles[position] if matrix.is_double else np.float64(matrix.singles[position])


@inline
def first_at_least(ascending: np.ndarray, low: int, high: int, value: float) -> int:
    """The first position in [low, high) that holds `value` or more; `high` if none does."""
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
    return stored(matrix, position) if position < end and matrix.line_index[position] == index else 0.0


@inline
def cell(matrix: Matrix, row: int, column: int) -> float:
    if not matrix.is_sparse:
        return stored(matrix, row * matrix.row_step + column * matrix.column_step)
    return _sparse_cell(matrix, column, row) if matrix.by_column else _sparse_cell(matrix, row, column)
