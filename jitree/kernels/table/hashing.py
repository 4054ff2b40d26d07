"""Hashing a table's rows, in order to find those that are equal.

A row's hash is the sum of its cells' hashes. A zero adds nothing, so a sparse row hashes as the same dense row does.
"""

import numpy as np

from jitree.kernels.random import STEP, scramble
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import float_bits
from jitree.kernels.table.matrix import Matrix, stored

ROWS_PER_TASK = 512  # So many rows of a dense table stay in the cache while their columns are read in turn.
_MISSING = 1  # These bits stand for every NaN. They are those of a number that no table has.
_LEAST_FLOAT32 = float(np.finfo(np.float32).tiny)
_MOST_FLOAT32 = float(np.finfo(np.float32).max)


class RowHashes(Struct):
    table: Matrix  # dense or CSR
    is_skipped: U8  # for each column
    rounds: bool  # whether to round the values to float32 first, where they are in its range
    hashes: I64  # the result, which starts at 0


@inline
def _cell_hash(value: float, column: int, rounds: bool) -> int:
    """This is branch-free, since zeros and gaps come at random, and so that a column's loop can be vectorised."""
    size = abs(value)
    is_rounded = rounds & (size >= _LEAST_FLOAT32) & (size <= _MOST_FLOAT32)
    rounded = np.float64(np.float32(value))
    bits = float_bits(rounded if is_rounded else value)
    bits = _MISSING if np.isnan(value) else bits
    return scramble(bits + (column + 1) * STEP) * (value != 0)


@inline
def _add_contiguous(hashes: I64, values: np.ndarray, column: int, rounds: bool) -> None:
    """Add a column whose values lie side by side. The compiler vectorises this loop."""
    for row in range(len(hashes)):
        hashes[row] += _cell_hash(np.float64(values[row]), column, rounds)


@routine
def hash_rows(job: RowHashes, task: int) -> None:
    """Fill one task's rows of `hashes`."""
    table = job.table
    hashes = job.hashes
    rounds = job.rounds
    start = task * ROWS_PER_TASK
    end = min(start + ROWS_PER_TASK, table.n_rows)
    if table.is_sparse:
        for row in range(start, end):
            for position in range(table.line_start[row], table.line_start[row + 1]):
                column = table.line_index[position]
                if not job.is_skipped[column]:
                    hashes[row] += _cell_hash(stored(table, position), column, rounds)
        return
    row_step = table.row_step
    for column in range(table.n_columns):
        if job.is_skipped[column]:
            continue
        first = column * table.column_step
        if row_step != 1:
            for row in range(start, end):
                hashes[row] += _cell_hash(stored(table, first + row * row_step), column, rounds)
        elif table.is_double:
            _add_contiguous(hashes[start:end], table.doubles[first + start :], column, rounds)
        else:
            _add_contiguous(hashes[start:end], table.singles[first + start :], column, False)  # They need no rounding.
