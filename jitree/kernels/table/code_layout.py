"""Putting a table's codes where the binary grower reads them, a block of rows at a time.

A column that `ranking.py` did not sort also gets its codes here. They are all odd, and an odd code promises only that a
larger code means a larger value, so any non-decreasing function of the value will do. The function used is piecewise
linear through the *knots*, which are the quantiles of a sample, so that each code stands for about as many rows.
"""

import numpy as np

from jitree.kernels.runtime.compile import Routine, inline, routine
from jitree.kernels.runtime.simd import Vector, broadcast, convert, gather, lane_indices, scatter, where
from jitree.kernels.runtime.spans import F64, U8, U16
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.table.matrix import Matrix
from jitree.kernels.table.ranking import KNOTS, MISSING, Ranking
from jitree.kernels.table.sparse_columns import SparseTable

ROWS_PER_BLOCK = 1024
_CODES_PER_INTERVAL = 31  # between two knots; as many as let all the odd codes fit in 16 bits
_FIRST_CODE = 3  # the lowest odd code that a coarse column can have
_LANES = 32  # rows in a SIMD vector


class CodedTable(Struct):
    """A table as the binary grower reads it."""

    values: Matrix
    traits: U8  # each column's flags, which `ranking.py` defines
    codes: U16  # empty for the searches that read the values themselves: random cuts, and sparse tables
    row_step: int  # A cell's code is codes[row * row_step + column * column_step].
    column_step: int
    sparse: SparseTable  # only if the table is sparse


class Layout(Struct):
    ranking: Ranking
    result: CodedTable  # Its codes are either the ranking's own array, or room for a row-major copy.
    interpolate: Routine  # `interpolate`, if any column needs it. It is called by address so as to compile only then.


@inline
def _codes_from_knots(knots: F64, x: Vector) -> Vector:
    """Return the codes of these values."""
    # Each lane makes a branch-free binary search for its interval. The outer intervals take the values beyond them.
    interval = broadcast(0, np.int32, _LANES)
    half = KNOTS // 2
    while half:
        interval = where(gather(knots[half:], interval) <= x, interval + half, interval)
        half //= 2
    low, high = gather(knots, interval), gather(knots[1:], interval)
    fraction = (x - low) / (high - low)
    within_interval = min(_CODES_PER_INTERVAL - 1.0, max(0.0, fraction * _CODES_PER_INTERVAL))
    position = interval * _CODES_PER_INTERVAL + convert(within_interval, np.int32)
    is_known = x == x
    return where(is_known, 2 * position + _FIRST_CODE, MISSING)


@routine
def interpolate(job: Layout, task: int) -> None:
    """Code one block of one column from its knots. The task is `block << 32 | column`."""
    table = job.ranking.table
    column = task & 0xFFFFFFFF
    start = (task >> 32) * ROWS_PER_BLOCK
    knots = job.ranking.knots[column * (KNOTS + 1) :]
    codes = job.result.codes[column * job.result.column_step :]
    for first in range(start, min(start + ROWS_PER_BLOCK, table.n_rows), _LANES):
        rows = min(lane_indices(np.int64, _LANES) + first, table.n_rows - 1)  # Lanes past the end repeat the last row.
        cells = rows * table.row_step + column * table.column_step
        x = gather(table.doubles, cells) if table.is_double else convert(gather(table.singles, cells), np.float64)
        scatter(codes, rows * job.result.row_step, convert(_codes_from_knots(knots, x), np.uint16))


@routine
def lay_out(job: Layout, block: int) -> None:
    """Put one block of rows' codes in their final places."""
    ranking = job.ranking
    n_rows = ranking.table.n_rows
    row_step = job.result.row_step
    for column in range(ranking.table.n_columns):
        if ranking.interpolated[column]:
            call(job.interpolate, job, block << 32 | column)
        elif job.result.column_step == 1:  # The result is row-major. Otherwise the codes are already in place.
            source = ranking.codes[column * n_rows :]
            target = job.result.codes[column:]
            for row in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, n_rows)):
                target[row * row_step] = source[row]
