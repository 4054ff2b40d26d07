"""Putting a table's codes where the grower reads them, a block of rows at a time.

A column that was not ranked gets its codes here. Any function that never falls will do, because odd codes promise only
the order of their values. This one is piecewise linear through a sample's quantiles, so the codes are evenly used.
"""

import numpy as np

from jitree.kernels.runtime.compile import Routine, inline, routine
from jitree.kernels.runtime.simd import Vector, convert, counting, gather, repeated, scatter, where
from jitree.kernels.runtime.spans import F64, U8, U16
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.table.matrix import Matrix
from jitree.kernels.table.ranking import KNOTS, MISSING, Ranking
from jitree.kernels.table.sparse_columns import SparseTable

ROWS_PER_BLOCK = 1024
STEPS = 31  # odd codes between two knots


class CodedTable(Struct):
    """A table as the binary grower reads it."""

    values: Matrix
    traits: U8  # for each column: see `ranking`
    codes: U16  # empty for the searches that read the values themselves: random cuts, and sparse tables
    row_step: int
    column_step: int
    sparse: SparseTable  # only if the values are


class Layout(Struct):
    ranking: Ranking
    result: CodedTable  # its codes are the ranking's own, or room for them row by row
    interpolate: Routine


@inline
def _interpolate(knots: F64, x: Vector) -> Vector:
    knot = repeated(0, np.int32, 32)
    half = KNOTS // 2
    while half:
        knot = where(gather(knots[half:], knot) <= x, knot + half, knot)
        half //= 2
    low, high = gather(knots, knot), gather(knots[1:], knot)
    steps = min(STEPS - 1.0, max(0.0, (x - low) / (high - low) * STEPS))
    return where(x == x, 2 * (knot * STEPS + convert(steps, np.int32)) + 3, MISSING)


@routine
def interpolate(job: Layout, task: int) -> None:
    """Code one column, in the low half of the task, for one block, in the high half."""
    table = job.ranking.table
    column = task & 0xFFFFFFFF
    start = (task >> 32) * ROWS_PER_BLOCK
    knots = job.ranking.knots[column * (KNOTS + 1) :]
    codes = job.result.codes[column * job.result.column_step :]
    for first in range(start, min(start + ROWS_PER_BLOCK, table.n_rows), 32):
        rows = min(counting(np.int64, 32) + first, table.n_rows - 1)
        cells = rows * table.row_step + column * table.column_step
        x = gather(table.doubles, cells) if table.is_double else convert(gather(table.singles, cells), np.float64)
        scatter(codes, rows * job.result.row_step, convert(_interpolate(knots, x), np.uint16))


@routine
def lay_out(job: Layout, block: int) -> None:
    ranking = job.ranking
    n_rows = job.ranking.table.n_rows
    step = job.result.row_step
    for column in range(ranking.table.n_columns):
        if ranking.interpolated[column]:
            call(job.interpolate, job, block << 32 | column)
        elif job.result.column_step == 1:
            ranked = ranking.codes[column * n_rows :]
            codes = job.result.codes[column:]
            for row in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, n_rows)):
                codes[row * step] = ranked[row]
