"""Finding the values of a table that lie just below and just above each of a model's cuts.

A printed threshold is rounded, and must not be rounded past these neighbours. Only values very near a cut matter, so
one pass over the table filters them first. The floats are divided into narrow *cells*, and each cell that is near a cut
sets a bit in a hashed bit set, as in a Bloom filter. Only a value whose bit is set is searched for among the cuts.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import float_bits
from jitree.kernels.table.matrix import Matrix, first_at_least, stored

REACH = 1.1e-5  # No value within this relative distance of a cut is missed. Rounding to six digits moves a cut less.
_CELL_BITS = 35  # Floats that differ only in these low bits share a cell, which is about as wide as the reach.
_COLUMN_OFFSET = 0x9E3779B1  # 2**32 / the golden ratio. Its multiples spread the columns over the bit set.
_ROWS_PER_BLOCK = 128  # This many rows stay in the cache, whichever way the table is laid out.


class CutNeighbours(Struct):
    """Each task takes a range of columns. A sparse table must be one task."""

    table: Matrix
    columns_per_task: int
    cuts: F64  # the thresholds, grouped by column, and ascending within each
    start: I32  # where each column's cuts start, and then where the last column's end
    marks: I64  # the bit set. It starts as zeros, and its length is a power of two.
    # The result, for each cut.
    below: F64  # the largest value seen that goes left; -inf at the start
    above: F64  # the smallest value seen that goes right; inf at the start


@inline
def _cell(value: float) -> int:
    return float_bits(value) >> _CELL_BITS


@inline
def _bit_of_cell(marks: I64, column: int, cell: int) -> int:
    return (cell + column * _COLUMN_OFFSET) & (64 * len(marks) - 1)


@inline
def _mark_cells_near(marks: I64, column: int, cut: float) -> None:
    for cell in range(_cell(cut * (1 - REACH)), _cell(cut * (1 + REACH)) + 1):
        bit = _bit_of_cell(marks, column, cell)
        marks[bit >> 6] |= 1 << (bit & 63)


@inline
def _may_be_near_cut(marks: I64, column: int, value: float) -> bool:
    bit = _bit_of_cell(marks, column, _cell(value))
    return (marks[bit >> 6] >> (bit & 63)) & 1 != 0


@kernel
def _offer_value(job: CutNeighbours, column: int, value: float) -> None:
    """Make the value the neighbour of the cut on either side of it, if it is the nearest so far."""
    start, end = job.start[column], job.start[column + 1]
    next_cut = first_at_least(job.cuts, start, end, value)
    if next_cut < end and value > job.below[next_cut]:
        job.below[next_cut] = value
    if next_cut > start and value < job.above[next_cut - 1]:
        job.above[next_cut - 1] = value


@inline
def _scan_dense(job: CutNeighbours, values: np.ndarray, columns: range) -> None:
    table = job.table
    marks = job.marks
    row_step = table.row_step
    for block in range(0, table.n_rows, _ROWS_PER_BLOCK):
        for column in columns:
            if job.start[column] == job.start[column + 1]:  # The column has no cuts.
                continue
            offset = column * table.column_step
            for row in range(block, min(block + _ROWS_PER_BLOCK, table.n_rows)):
                value = np.float64(values[row * row_step + offset])
                if _may_be_near_cut(marks, column, value):
                    _offer_value(job, column, value)


@inline
def _scan_sparse(job: CutNeighbours) -> None:
    table = job.table
    for line in range(len(table.line_start) - 1):
        for entry in range(table.line_start[line], table.line_start[line + 1]):
            column = line if table.by_column else table.line_index[entry]
            value = stored(table, entry)
            if _may_be_near_cut(job.marks, column, value):
                _offer_value(job, column, value)


@inline
def _share_neighbours(job: CutNeighbours, column: int) -> None:
    """Give the same neighbours to cuts that have no value between them."""
    start, end = job.start[column], job.start[column + 1]
    for cut in range(start + 1, end):
        job.below[cut] = max(job.below[cut], job.below[cut - 1])
    for cut in range(end - 2, start - 1, -1):
        job.above[cut] = min(job.above[cut], job.above[cut + 1])


@routine
def find_cut_neighbours(job: CutNeighbours, task: int) -> None:
    first_column = task * job.columns_per_task
    columns = range(first_column, min(first_column + job.columns_per_task, job.table.n_columns))
    for column in columns:
        for cut in range(job.start[column], job.start[column + 1]):
            _mark_cells_near(job.marks, column, job.cuts[cut])
    if job.table.is_sparse:
        _scan_sparse(job)
    elif job.table.is_double:
        _scan_dense(job, job.table.doubles, columns)
    else:
        _scan_dense(job, job.table.singles, columns)
    for column in columns:
        _share_neighbours(job, column)
