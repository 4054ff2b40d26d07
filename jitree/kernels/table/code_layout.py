"""Putting a table's codes where the grower reads them, a block of rows at a time.

A column that was not ranked gets its codes here. Any function that never falls will do, because odd codes promise only
the order of their values. This one is piecewise linear through a sample's quantiles, so the codes are evenly used.
"""

import numpy as np

from jitree.kernels.runtime.compile import Routine, inline, routine
from jitree.kernels.runtime.lanes import Lanes, convert, counting, gather, maximum, minimum, repeated, scatter, where
from jitree.kernels.runtime.spans import F64, U16
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.table.ranking import KNOTS, MISSING, Ranking

ROWS_PER_BLOCK = 1024
STEPS = 31  # odd codes between two knots


class Layout(Struct):
    ranking: Ranking
    codes: U16  # the ranking's own, or room for them row by row
    row_step: int
    column_step: int
    interpolate: Routine


@inline
def _interpolate(knots: F64, x: Lanes) -> Lanes:
    knot, half = repeated(0, np.int32, 32), KNOTS // 2
    while half:
        knot = where(gather(knots[half:], knot) <= x, knot + half, knot)
        half //= 2
    low, high = gather(knots, knot), gather(knots[1:], knot)
    steps = minimum(maximum((x - low) / (high - low) * STEPS, 0.0), STEPS - 1.0)
    return where(x == x, 2 * (knot * STEPS + convert(steps, np.int32)) + 3, MISSING)


@routine
def interpolate(job: Layout, task: int) -> None:
    """Code one column, in the low half of the task, for one block, in the high half."""
    table, column, start = job.ranking.table, task & 0xFFFFFFFF, (task >> 32) * ROWS_PER_BLOCK
    knots, codes = job.ranking.knots[column * (KNOTS + 1) :], job.codes[column * job.column_step :]
    for first in range(start, min(start + ROWS_PER_BLOCK, table.n_rows), 32):
        rows = minimum(counting(np.int64, 32) + first, table.n_rows - 1)
        cells = rows * table.row_step + column * table.column_step
        x = gather(table.doubles, cells) if table.is_double else convert(gather(table.singles, cells), np.float64)
        scatter(codes, rows * job.row_step, convert(_interpolate(knots, x), np.uint16))


@routine
def lay_out(job: Layout, block: int) -> None:
    ranking, n_rows, step = job.ranking, job.ranking.table.n_rows, job.row_step
    for column in range(ranking.table.n_columns):
        if ranking.interpolated[column]:
            call(job.interpolate, job, block << 32 | column)
        elif job.column_step == 1:
            ranked, codes = ranking.codes[column * n_rows :], job.codes[column:]
            for row in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, n_rows)):
                codes[row * step] = ranked[row]
