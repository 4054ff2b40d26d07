"""A chunk of a table's rows as float32, which is all that a packed tree compares.

float64 values are rounded up into a copy. That halves the room that the chunk takes in cache, and a rounded value is
above a float32 exactly when the value itself is.
"""

import numpy as np

from jitree.kernels.runtime.compile import Routine, inline, routine
from jitree.kernels.runtime.simd import Vector, convert, counting, gather, load, store, view, where
from jitree.kernels.runtime.spans import F32, F64
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.table.matrix import Matrix

SPARE_VALUES = 16


class Window(Struct):
    table: Matrix
    first_row: int
    values: F32  # from the first row on: the table's own, or room for the copy
    row_step: int
    column_step: int
    round_rows: Routine


@inline
def _rounded_up(exact: Vector) -> Vector:
    nearest = convert(exact, np.float32)
    word = view(nearest, np.int32)
    return where(convert(nearest, np.float64) < exact, view(word + (word >> 31 | 1), np.float32), nearest)


@inline
def _round_line(source: F64, step: int, target: F32, count: int) -> None:
    whole = count & -16 if step == 1 else 0
    for block in range(0, whole, 16):
        store(target, block, _rounded_up(load(source, block, 16)))
    for block in range(whole, count, 16):
        store(target, block, _rounded_up(gather(source, min(counting(np.int64, 16) + block, count - 1) * step)))


@routine
def round_rows(window: Window, n_rows: int) -> None:
    """The copy keeps the table's order, so that both are passed through once."""
    table = window.table
    n_columns = window.table.n_columns
    source = table.doubles[window.first_row * table.row_step :]
    if table.column_step <= table.row_step:
        window.row_step = n_columns
        window.column_step = 1
        n_lines = n_rows
        line_step = table.row_step
        length = n_columns
        step = table.column_step
    else:
        window.row_step = 1
        window.column_step = n_rows
        n_lines = n_columns
        line_step = table.column_step
        length = n_rows
        step = table.row_step
    if line_step == length * step:
        n_lines, length = 1, n_lines * length
    for line in range(n_lines):
        _round_line(source[line * line_step :], step, window.values[line * length :], length)


@inline
def move_to(window: Window, first_row: int, n_rows: int) -> None:
    table = window.table
    window.first_row = first_row
    if table.is_double:
        call(window.round_rows, window, n_rows)
    else:
        window.values = table.singles[first_row * table.row_step :]
        window.row_step = table.row_step
        window.column_step = table.column_step


def new_window(table: Matrix, most_rows: int) -> Window:
    if not table.is_double:
        return Window(table=table)
    copy = np.empty(most_rows * table.n_columns + SPARE_VALUES, np.float32)
    return Window(table=table, values=copy, round_rows=round_rows)
