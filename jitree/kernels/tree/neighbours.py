"""The values of a table that lie just below and above each cut, in one pass that searches for few of them."""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import float_bits
from jitree.kernels.table.matrix import Matrix, first_at_least, stored

REACH = 1.1e-5  # of a cut's size. No value this near is missed, and six digits never move a cut so far
_CELL_BITS = 35  # without these last bits, a float names a cell that is about as wide as the reach
_ROWS_PER_BLOCK = 128  # stays in the cache, whichever way the table is laid out


class CutNeighbours(Struct):
    """A task is a run of columns. A sparse table must be one task."""

    table: Matrix
    columns_per_task: int
    cuts: F64  # by column, and then ascending
    start: I32  # of each column's cuts, and then their number
    marks: I64  # scratch: zeros, a power of two of them. A bit is set for each cell that is near a cut
    below: F64  # for each cut, the largest value that goes left; -inf at first
    above: F64  # the smallest that goes right; inf at first


@inline
def _cell(value: float) -> int:
    return float_bits(value) >> _CELL_BITS


@inline
def _bit(marks: I64, column: int, cell: int) -> int:
    return (cell + column * 0x9E3779B1) & (64 * len(marks) - 1)


@inline
def _mark(marks: I64, column: int, cut: float) -> None:
    for cell in range(_cell(cut * (1 - REACH)), _cell(cut * (1 + REACH)) + 1):
        bit = _bit(marks, column, cell)
        marks[bit >> 6] |= 1 << (bit & 63)


@inline
def _is_marked(marks: I64, column: int, value: float) -> bool:
    bit = _bit(marks, column, _cell(value))
    return marks[bit >> 6] >> (bit & 63) & 1 != 0


@kernel
def _meet(job: CutNeighbours, column: int, value: float) -> None:
    """Tell the two cuts on either side of the value."""
    first = job.start[column]
    end = job.start[column + 1]
    cut = first_at_least(job.cuts, first, end, value)
    if cut < end and value > job.below[cut]:
        job.below[cut] = value
    if cut > first and value < job.above[cut - 1]:
        job.above[cut - 1] = value


@inline
def _meet_dense(job: CutNeighbours, values: np.ndarray, columns: range) -> None:
    table = job.table
    marks = job.marks
    row_step = job.table.row_step
    for block in range(0, table.n_rows, _ROWS_PER_BLOCK):
        for column in columns:
            if job.start[column] < job.start[column + 1]:
                offset = column * table.column_step
                for row in range(block, min(block + _ROWS_PER_BLOCK, table.n_rows)):
                    value = np.float64(values[row * row_step + offset])
                    if _is_marked(marks, column, value):
                        _meet(job, column, value)


@inline
def _meet_sparse(job: CutNeighbours) -> None:
    table = job.table
    for line in range(len(table.line_start) - 1):
        for entry in range(table.line_start[line], table.line_start[line + 1]):
            column = line if table.by_column else table.line_index[entry]
            if _is_marked(job.marks, column, stored(table, entry)):
                _meet(job, column, stored(table, entry))


@routine
def find_cut_neighbours(job: CutNeighbours, task: int) -> None:
    columns = range(task * job.columns_per_task, min((task + 1) * job.columns_per_task, job.table.n_columns))
    for column in columns:
        for cut in range(job.start[column], job.start[column + 1]):
            _mark(job.marks, column, job.cuts[cut])
    if job.table.is_sparse:
        _meet_sparse(job)
    elif job.table.is_double:
        _meet_dense(job, job.table.doubles, columns)
    else:
        _meet_dense(job, job.table.singles, columns)
    for column in columns:  # cuts with no value between them have the same neighbours
        first, last = job.start[column], job.start[column + 1] - 1
        for step in range(last - first):
            job.below[first + step + 1] = max(job.below[first + step + 1], job.below[first + step])
            job.above[last - step - 1] = min(job.above[last - step - 1], job.above[last - step])
