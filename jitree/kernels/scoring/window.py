"""A window on a chunk of a table's rows, as float32, which is the only type that a packed tree compares.

A float32 table is read in place. A float64 chunk is copied, with each value rounded up. That halves the space that the
chunk takes in cache, and a value that is rounded up exceeds a float32 exactly when the original value does.
"""

import numpy as np

from jitree.kernels.runtime.compile import Routine, inline, routine
from jitree.kernels.runtime.simd import Vector, convert, gather, lane_indices, load, store, view, where
from jitree.kernels.runtime.spans import F32, F64
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.table.matrix import Matrix

LANES = 16  # The values that are rounded at once. The copy has this many spare, since the last store may overrun.


class Window(Struct):
    table: Matrix
    first_row: int  # The table's row that is row 0 of the window.
    values: F32  # The window's cell (row, column) is values[row * row_step + column * column_step].
    row_step: int
    column_step: int
    round_rows: Routine  # Set only for a float64 table.


@inline
def _rounded_up(exact: Vector) -> Vector:
    """Return the least float32 that is not below each float64 lane."""
    nearest = convert(exact, np.float32)
    word = view(nearest, np.int32)
    step_up = (word >> 31) | 1  # The next float32 up has bits that are 1 more, or 1 less if the float is negative.
    next_up = view(word + step_up, np.float32)
    return where(convert(nearest, np.float64) < exact, next_up, nearest)


@inline
def _round_line(source: F64, step: int, target: F32, count: int) -> None:
    """Round `count` values that lie `step` apart in the source, and write them side by side."""
    n_contiguous = count & -LANES if step == 1 else 0  # These fill whole vectors, and need no gather.
    for block in range(0, n_contiguous, LANES):
        store(target, block, _rounded_up(load(source, block, LANES)))
    for block in range(n_contiguous, count, LANES):
        positions = min(lane_indices(np.int64, LANES) + block, count - 1)  # Lanes past the end repeat the last value.
        store(target, block, _rounded_up(gather(source, positions * step)))


@routine
def round_rows(window: Window, n_rows: int) -> None:
    """Copy `n_rows` rows of a float64 table into the window.

    The copy is row-major or column-major as the table is, so that both are traversed in order. A *line* is a row of the
    first kind of table, or a column of the second.
    """
    table = window.table
    n_columns = table.n_columns
    source = table.doubles[window.first_row * table.row_step :]
    if table.column_step <= table.row_step:
        window.row_step = n_columns
        window.column_step = 1
        n_lines = n_rows
        line_step = table.row_step
        line_length = n_columns
        value_step = table.column_step
    else:
        window.row_step = 1
        window.column_step = n_rows
        n_lines = n_columns
        line_step = table.column_step
        line_length = n_rows
        value_step = table.row_step
    if line_step == line_length * value_step:  # Each line continues the one before, so treat them all as one.
        line_length *= n_lines
        n_lines = 1
    for line in range(n_lines):
        _round_line(source[line * line_step :], value_step, window.values[line * line_length :], line_length)


@inline
def move_to(window: Window, first_row: int, n_rows: int) -> None:
    """Make the window show `n_rows` rows of its table, from `first_row` on."""
    table = window.table
    window.first_row = first_row
    if table.is_double:
        call(window.round_rows, window, n_rows)
    else:
        window.values = table.singles[first_row * table.row_step :]
        window.row_step = table.row_step
        window.column_step = table.column_step


def new_window(table: Matrix, most_rows: int) -> Window:
    """Make a window that can show up to `most_rows` rows of a dense table at a time."""
    if not table.is_double:
        return Window(table=table)
    copy = np.empty(most_rows * table.n_columns + LANES, np.float32)
    return Window(table=table, values=copy, round_rows=round_rows)
